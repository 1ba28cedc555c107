"""The `whyfit` command: flags and files in, calls of the library, and files out.

In reading order:

- app.py: the commands and their help. It imports nothing heavy, so that --help is quick.
- flags.py, description.py: every flag, and the TOML file that --columns names.
- console.py: notes and one-line errors on standard error.
- roles.py: the columns of weights, groups, times, offsets and exposures.
- screening.py: from a file to the rows and columns that may be modelled, and those held out.
- kinds.py: the linear model, additive model or scorecard that the flags ask for.
- models.py, reference.py: the model that --model names, and the rows that it is compared with.
- fitting.py, explaining.py, reporting.py, serving.py, drifting.py, querying.py: one command each.
- notices.py: from the flags of `explain` and `serve` to what is said of each row.
- challenger.py: the boosted trees that a report sets against the readable models.
- compiling_ahead.py: a second process that shortens the first report.
"""
