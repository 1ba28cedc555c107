"""Penalised linear models: ridge, the lasso and the elastic net, for amounts, classes and counts.

Ridge shrinks every coefficient (Hoerl and Kennard, 1970), the lasso sets some to zero (Tibshirani,
1996), and the elastic net mixes the two (Zou and Hastie, 2005). This package checks the input,
chooses the penalty and presents the result; the fitting itself is in `whyfit._solver`.

The scikit-learn estimators on arrays, in reading order:

- `inputs`, `base`: the checks and the prediction that they share.
- `paths`, `lasso`, `ridge`: least squares at given penalties.
- `folds`, `selection`, `search`: cross-validation, and the choice of alpha from its losses.
- `lasso_cv`, `ridge_cv`: the least-squares estimators that make that choice.
- `net`: what `LogisticNet`, `GLMNet` and their cross-validated forms share. It turns X into a
  design and the options into a penalty, and runs `_solver.path.Solver`.
- `logistic`, `glm`: those estimators. Each turns y into a family's loss, with the checks of
  `table.target`.
- `partitioned`: least squares on a Dask collection, in one pass.
- `plots`, `plot_paths`: coefficients and held-out loss against alpha.

The package `table` holds `fit_linear`, which takes a raw table.
"""
