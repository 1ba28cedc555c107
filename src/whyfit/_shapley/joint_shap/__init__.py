"""Exact interventional Shapley values and interactions of a structure's joint terms.

Shapley values add over terms, and a player that a term does not read gets nothing from it. So a
term of m players needs only its own ``2**m`` coalitions, however many players the model has. What
differs between the kinds of term is how a coalition's worth, a mean over the background, is found
without building every mixed row.

In reading order:

- ``enumeration``: the weights that turn worths into values, and the way that suits any term: call
  it on each distinct pair of the row's cells and a background row's.
- ``products``: for products of inputs, whose worth is the known factors times a mean of the rest.
- ``counter_trees``, with ``counter_kernel``: for CatBoost's trees that count combinations.
- ``parts``: the entry point. It deals the background into folds, and estimates the cost.
"""
