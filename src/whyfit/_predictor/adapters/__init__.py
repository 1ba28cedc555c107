"""An `Adapter` for each kind of model: its outputs, its classes and its link.

A link is never guessed from the numbers. It is taken from the objective that the model declares,
and kept only if the model's own answers follow it. In reading order:

- ``recognise``: picks the adapter for a model.
- ``functions``: a plain function, the simplest case.
- ``links``: a declared link, and its check.
- ``scikit_learn``: estimators and Pipelines.
- ``regressors``: the links of scikit-learn's, glum's and statsmodels' regressors.
- ``boosters`` and ``objectives``: XGBoost, LightGBM and CatBoost.
- ``calibrated``: the link of a calibrated or stacked classifier.
- ``difference``: two predictors as one model.
- ``statsmodels_results`` and ``pytorch``: those libraries' models.
"""
