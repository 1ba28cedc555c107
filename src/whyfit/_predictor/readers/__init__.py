"""Reading a model's `Structure` from its library's own records.

A reader gives trees or weights over the inputs that the final estimator receives. Each input is
traced back through a Pipeline's steps to one raw column, so that results are in the user's columns.
Whatever cannot be read exactly raises `Unreadable` with the reason. In reading order:

- ``dispatch``: picks the reader, and puts its result in the predictor's units.
- ``base``: what a tree reader returns, and how a library codes its inputs.
- ``lightgbm_trees``, ``xgboost_trees`` (with ``ubjson``), ``catboost_trees`` (with
  ``catboost_counters`` and ``city_hash``), ``scikit_trees``, ``step_tables``, ``ebm`` and
  ``linear``: the readers.
- ``formulas`` (with ``formula_designs``) and ``polynomials``: linear models that make terms of
  their own from the columns, some of which are joint terms.
- ``pipeline``: the inputs of the final estimator. ``lineage`` traces them through known steps, and
  ``probing`` through unknown code.
- ``sums``: blends of models. Each of their ``members`` gives ``expressions`` in its scores, and
  ``joining`` makes those one structure. ``calibrations`` reads a calibrated classifier.
- ``importances``, ``gradients``, ``catboost_shap``, ``labels`` and ``offset_traces``: other things
  that a model shows of itself.
"""
