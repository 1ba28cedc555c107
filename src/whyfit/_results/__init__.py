"""The result types that several methods give. A type of one method is in that method's package.

- `attribution`: a value for each row and feature (Shapley values, integrated gradients).
- `importance`: one number for each feature.
- `examples`: rows (counterfactuals, neighbours, prototypes, influential rows).
- `conditions`: the conditions on one column that anchors, surrogates and weak spots are made of.
- `cuts`: the round numbers and dates at which scorecards and weak spots cut a column.
- `wording`: the templates and codes of reasons, which `_reasons` and `_sql` both read.

`plot` and `plot_swarms` draw them, and are imported only when a plot is asked for.
"""
