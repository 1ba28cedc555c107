"""TreeSHAP: exact Shapley values and interactions of a sum of trees, in polynomial time.

Shapley values add over trees and over leaves, and a leaf involves only the few players on its path.
Two games can be played, which differ in what a split does when its player is unknown:

- path-dependent TreeSHAP follows both branches, in the proportions that training saw (the covers);
- interventional TreeSHAP follows a background row, and averages over the background.

Lundberg et al. (2020), From local explanations to global understanding with explainable AI for
trees, define both. The kernels here reach the same values by other algorithms.

In reading order:

- ``explain``: the entry point. It keeps what was prepared for a predictor, and checks that the
  values add up to the model's own predictions.
- ``prepared``: the work that does not depend on the rows, for each of a model's scores.
- ``game``: one score's trees. It chooses a kernel for each, and runs them on threads.
- ``plan``: what all kernels share: the splits labelled by player, and rows as patterns of bits.
- ``path_dependent``: that game's kernel, by Gauss-Legendre quadrature.
- ``interventional_masks``: the kernel for short paths, linear in rows plus background rows.
- ``interventional_tables``: the same values for a lone row, looked up.
- ``interventional_walk``: the kernel for deep trees, linear in rows times background rows.
- ``wide``: forests that test very many inputs, a few trees at a time.
- ``training_counts``: the command's use of path-dependent values, when it has no reference rows.
"""
