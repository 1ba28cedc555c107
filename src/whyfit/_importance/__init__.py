"""Global feature importance: how much a model relies on each column, over a whole table.

In reading order:

- `permutation`: the increase in loss when a column is shuffled (Breiman, 2001, "Random forests").
- `shuffling`: the shuffles, among all rows, between clusters, or in conditional subgroups.
- `swapping`: the model's outputs for shuffled rows; `tree_swaps` is its kernel for trees.
- `loss_increase`: the increase and its standard error.
- `refits`: the folds of the next two, which fit the model again.
- `loco`: the increase in loss when the model is refitted without a column (Lei et al., 2018).
- `pimp`: p-values from refits on a shuffled target (Altmann et al., 2010).
- `sobol`: each column's share of the prediction's variance (Saltelli et al., 2010).
- `model_importance`: what the model's own split gains or coefficients say.

The public functions' docstrings give the full references.
"""
