"""Shapley values (SHAP): each feature's fair share of one prediction.

The features are the players of a game, in which a coalition is worth the expected prediction when
only its features are known. A player's Shapley value is what it adds on joining, averaged over all
orders of joining (Shapley, 1953, A value for n-person games; Lundberg and Lee, 2017, A unified
approach to interpreting model predictions).

Start with ``shapley``, which has the two public functions, and ``routes``, which chooses among the
algorithms. Every route takes the `Request` of ``request`` and returns its `ShapleyValues`. A
request holds the model (from `_predictor`), and the players and background (from `_masking`).

Two routes work on the `Structure` that `_predictor.routing` reads from the model:

- ``linear_shap``: LinearSHAP, a closed form.
- ``tree_shap/``: TreeSHAP, path-dependent and interventional. ``joint_shap/`` adds the terms that
  take several columns at once, and ``sparse_shap`` runs both routes on a large sparse matrix.

The others ask any model for the worth of coalitions, through ``games``:

- ``exact``: all coalitions.
- ``sampled``: some of them, with standard errors. Its estimators are ``kernel_shap`` (KernelSHAP,
  which ``gaussian_process`` refines) and ``permutation`` (PermutationSHAP).
- ``control``: for a curve over sums, their exact values as a control variate.

``kept`` holds work on a background between calls.
``explainer/`` serves single rows by the same routes, and spares them the call of the model.
``partitioned`` maps all this over a Dask DataFrame. ``result`` and ``plot`` show interactions.
"""
