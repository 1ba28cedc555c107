"""LIME: a weighted linear model that imitates the real one near a row.

Neighbours are drawn column by column from the data and weighted by their nearness to the row. The
model's answers for them are regressed on whether each column is in the row's quartile, or on its
step from the row (Ribeiro, Singh and Guestrin, 2016, "Why should I trust you?").

In reading order:

- ``lime``: the public function, the choice of route, and the warnings about a fit.
- ``bins``: the chances with which a column's values are drawn, and the quartile of a cell.
- ``sampling``: the proximity kernel, and the neighbours with their importance weights.
- ``regression``: the weighted fit and its standard errors.
- ``exact``: the limit of endless neighbours, for a sum of trees and linear terms. Its kernel for
  trees is ``tree_means``.
- ``result`` and ``plot``.
"""
