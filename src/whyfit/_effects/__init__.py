"""Feature effects: how the prediction moves with one feature or a pair.

Set a feature to each value of a grid, in every background row. One row's predictions are its ICE
curve (Goldstein, Kapelner, Bleich and Pitkin, 2015), and their mean is the partial dependence
(Friedman, 2001). Accumulated local effects (ALE; Apley and Zhu, 2020) move each row only across its
own bin, and so stay near the data. Differences of partial dependences split the prediction into
main and joint effects, a functional decomposition, and Friedman's H (Friedman and Popescu, 2008) is
the relative size of the joint ones.

In reading order:

- ``partial_dependence``, on the values of ``grid`` and the curves of ``ice``, whose kernel for
  trees is ``tree_ice``.
- ``ale``.
- ``decompose`` and ``h_statistic``, both on the effects of ``components``, whose kernel for trees
  is ``fast_pd``.
- ``result``, ``decomposition`` and ``plot`` show them.
"""
