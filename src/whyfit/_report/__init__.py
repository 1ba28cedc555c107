"""The report: the standard set of explanations, as one offline HTML page.

In reading order:

- report.py: the public function, which checks its arguments and makes a `Brief`.
- brief.py: the models and rows that the page is about, and how each figure was made.
- rare_levels.py: the levels that the page must not name, since they point at a person.
- page.py: runs the sections in turn, and fills templates/page.html.
- scores.py: gathers the `Performance` and `WeakSpots` results, and picks the model that leads.
- performance.py, calibration.py, decisions.py, segments.py, weak_spots.py: put those into words,
  tables and figures. They compute nothing.
- coefficients.py, reliance.py, curves.py, shapes.py, cases.py: one section each.
- blocks.py, plot.py, svg.py, waterfall.py: the tables and figures that sections are made of.
- result.py: the `Report`.
"""
