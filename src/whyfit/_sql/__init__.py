"""A linear, additive or scorecard model as one SQL query, with its reason codes.

Each of those models is an intercept plus terms, and a term is a table over the cells of one or two
columns, perhaps with a slope. The query finds each row's cells, looks the terms up, and adds them.
A term's Shapley values have a closed form, so the reasons need no more than that.

In reading order:

- `export`: `to_sql`, and the columns that it adds.
- `terms`: the one form that every model is brought to.
- `columns`, `dates`: a table's columns as Python reads them, and the terms over those.
- `reasons`: Shapley values, pooled by code and ranked.
- `query`: named values, laid out in stages so that each is computed once.
- `dialects`: all that differs between the databases, and how text and numbers are written.
"""
