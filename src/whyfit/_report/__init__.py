"""The report: the standard set of explanations, as one offline HTML page.

In reading order:

- report.py: the public function, which checks its arguments and makes a `Brief`.
- brief.py: the models and rows that the page is about, and how each figure was made.
- rare_levels.py: the levels that the page must not name, since they point at a person.
- naming.py: rows by their identifiers.
- page.py: runs the sections in turn, and fills templates/page.html.
- scores.py: gathers the `Performance` and `WeakSpots` results, and picks the model that leads.
- performance.py, calibration.py, decisions.py, segments.py, weak_spots.py: put those into words,
  tables and figures. They compute nothing.
- reliance.py with swarms.py, curves.py, shapes.py, coefficients.py, checks.py: one section each.
- cases.py: picks the single rows. row.py explains one, with waterfall.py and recourse.py, which
  the app shares.
- blocks.py: the tables and figures that sections are made of, as plain values.
- marks.py, plot.py, effect_figures.py: the shapes and axes of those figures.
- plain_words.py: takes the advice on flags and keywords out of notes and the audit.
- rendering.py and templates/: from those values to HTML. The browser lays out all the text.
- result.py: the `Report`.
- drift_page.py: the page of `whyfit drift`, from the same pieces.
"""
