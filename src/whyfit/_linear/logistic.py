"""Logistic and multinomial regression under an elastic net."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import listing, real_number, whole_number
from whyfit._linear.base import LogOddsClassifier, warn_if_unsettled
from whyfit._linear.inputs import numbers_only, read_data
from whyfit._linear.plots import Trace, path_plot
from whyfit._linear.selection import LEAST_LASSO, alpha_grid
from whyfit._linear.table.target import class_target, shares_of
from whyfit._solver.design import design_of, moments
from whyfit._solver.family import Datafit
from whyfit._solver.path import Solver
from whyfit._solver.penalty import Penalty

_ALPHAS_PER_DECADE = 3  # on the way down to a single alpha


@dataclass(frozen=True)
class LogisticProblem:
    matrix: Any  # float64: C-ordered, or CSR
    loss: Datafit
    factors: Floats
    fit_intercept: bool
    standardize: bool
    tol: float
    max_iter: int

    def solver(self, rows: Ints | None = None) -> tuple[Solver, Floats]:
        """A solver that has seen these rows only, and their columns' standard deviations."""
        rows = np.flatnonzero(self.loss.weights) if rows is None else rows
        loss = self.loss.take(rows)
        mean, spread = moments(self.matrix, rows, loss.weights)
        if not np.isfinite(spread).all():
            raise ValueError(
                f"Column {np.argmin(np.isfinite(spread))} of X contains NaN, infinity or values "
                "too large to square; replace them, or use fit_linear, which takes gaps."
            )
        allowed = (spread > 0) | ((mean != 0) & (not self.fit_intercept))
        penalty = replace(
            Penalty.of(self.factors, spread if self.standardize else None), allowed=allowed
        )
        # Each class's coefficient of a column is a block by itself.
        penalty = penalty.take(np.arange(len(mean)).repeat(loss.width))
        penalty = penalty.after_intercepts(loss.width, self.fit_intercept)
        design = design_of(self.matrix, rows, mean * self.fit_intercept)
        return Solver(design, loss, penalty, self.tol, self.max_iter), spread

    def uncentred(self, solver: Solver, coefs: Floats) -> tuple[Floats, Floats]:
        """``coef_`` and ``intercept_``. What could shift freely across classes sums to zero."""
        slopes = coefs[1:].copy()
        intercept = coefs[0] - solver.design.centre @ slopes
        if self.loss.width > 1:
            slopes[self.factors == 0] -= slopes[self.factors == 0].mean(axis=1, keepdims=True)
            intercept -= intercept.mean()
        return slopes.T.copy() + 0.0, intercept


def derived_alphas(solver: Solver, l1_ratio: float, eps: float, count: int) -> Floats:
    """A grid down from the weakest penalty that removes every column. `solver` must be new."""
    # Just above the largest, so that rounding lets nothing in at the first alpha.
    largest, lasso = solver.largest_alpha() * (1 + 1e-9), max(l1_ratio, LEAST_LASSO)
    # With little lasso the grid starts far too high, so it must reach further down.
    return alpha_grid(largest / lasso, eps * min(1, 10 * lasso), count)


def weighted_by_class(loss: Datafit, classes: Array, class_weight: Any) -> Datafit:
    if class_weight is None:
        return loss
    codes, labels = loss.targets.astype(np.intp), classes.tolist()
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = 1 / np.bincount(codes, loss.weights).clip(1e-300)
    elif isinstance(class_weight, Mapping):
        unknown = [label for label in class_weight if label not in labels]
        # Inside a fold, a mapping may name a class that these rows lack.
        if unknown and any(label not in class_weight for label in labels):
            raise ValueError(
                f"class_weight names {listing(unknown)}, but the classes are {listing(labels)}."
            )
        factors = np.array(
            [real_number(f"class_weight[{c!r}]", class_weight.get(c, 1.0)) for c in labels]
        )
    else:
        raise ValueError(
            f"class_weight must be None, 'balanced' or a mapping; got {class_weight!r}."
        )
    weights = loss.weights * factors[codes]
    if len(np.unique(codes[weights > 0])) < 2:
        raise ValueError(
            f"class_weight={class_weight!r} leaves fewer than two classes with a weight above 0."
        )
    return replace(loss, weights=weights / weights.sum())


class LogisticBase(LogOddsClassifier, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    standardize: bool
    penalty_factor: Any
    class_weight: Any
    tol: float
    max_iter: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _problem(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool = True
    ) -> LogisticProblem:
        tol = real_number("tol", self.tol, above=True)
        max_iter = whole_number("max_iter", self.max_iter)
        y = validate_data(self, y=y) if reset else column_or_1d(y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if not (reset or np.array_equal(classes, self.classes_)):
            raise ValueError(
                f"y has the classes {listing(classes.tolist())}, but the model was fitted on "
                f"{listing(self.classes_.tolist())}; pass the training data."
            )
        data = read_data(self, X, codes, sample_weight, self.penalty_factor, reset=reset)
        if sparse.issparse(data.X):
            X = sparse.csr_array(data.X, dtype=np.float64, copy=not data.X.has_canonical_format)
            X.sum_duplicates()
        else:
            X = np.ascontiguousarray(data.X, np.float64)
        loss = class_target(y, shares_of(data.weights, len(y))).loss
        loss = weighted_by_class(loss, classes, self.class_weight)
        self.classes_: Array = classes
        flags = (bool(self.fit_intercept), bool(self.standardize))
        return LogisticProblem(X, loss, data.factors, *flags, tol, max_iter)

    def _finish(
        self, problem: LogisticProblem, solver: Solver, alpha: float, l1_ratio: float
    ) -> None:
        solution = solver.finish(alpha, l1_ratio)
        cure = "Raise max_iter." if solution.steps >= problem.max_iter else "Raise tol or alpha."
        if not problem.standardize:
            cure += " If the columns differ much in scale, set standardize=True."
        warn_if_unsettled(solution, cure)
        self.coef_, self.intercept_ = problem.uncentred(solver, solution.coefs)
        self.dual_gap_, self.n_iter_ = solution.gap, solution.steps
        self.n_nonzero_ = int(self.coef_.any(axis=0).sum())

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        with numbers_only():
            X = validate_data(
                self, X, accept_sparse="csr", dtype=np.float64, order="C", reset=False
            )
        if sparse.issparse(X):
            return np.asarray(X @ self.coef_.T + self.intercept_)
        # Unlike BLAS, einsum adds in the same order for a row alone and in a batch.
        return np.asarray(np.einsum("ij,kj->ik", X, self.coef_) + self.intercept_)


class LogisticNet(LogisticBase):
    """Logistic regression, binary or multinomial, with the penalty of `ElasticNet`.

    It minimises the weighted mean log loss plus::

        alpha * sum_j penalty_factor[j] * (l1_ratio * |w_j| + (1 - l1_ratio) * w_j**2 / 2)

    So scikit-learn's ``C`` is ``1 / (alpha * n_samples)``. A Newton step costs one pass over X,
    and now and then a cross product of the columns in use. Coefficients are shrunk towards zero,
    and of several correlated columns the lasso may keep any one.

    Parameters
    ----------
    alpha
        The strength of the penalty; 0 gives maximum likelihood.
    l1_ratio
        The lasso's share of the penalty, from 0 (ridge) to 1.
    fit_intercept
        Whether to fit an intercept, which is never penalised.
    standardize
        Penalise as if each column had unit variance. Coefficients keep their original units.
    penalty_factor
        A multiplier of the penalty for each column, as a list or a mapping by name; 0 leaves a
        column unpenalised.
    class_weight
        ``"balanced"``, or a mapping from class to weight. It multiplies ``sample_weight``.
    tol
        The fit ends when the duality gap is under this share of the objective.
    max_iter
        The most Newton steps at one alpha.
    warm_start
        Start from the coefficients of the previous fit.

    Attributes
    ----------
    coef_, intercept_
        One row for two classes (the log odds of the second), otherwise one for each class.
    dual_gap_
        A proven bound on how far the objective is above its minimum.
    n_nonzero_
        How many columns have a coefficient that is not zero.
    n_iter_
        The Newton steps taken at `alpha`.

    References
    ----------
    Friedman, Hastie and Tibshirani (2010), Regularization paths for generalized linear models via
    coordinate descent.

    Examples
    --------
    >>> import whyfit as wf
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = wf.LogisticNet(0.05, l1_ratio=1.0, standardize=True).fit(X, y)
    >>> model.n_nonzero_, model.dual_gap_ < 1e-9
    (4, True)
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        class_weight: Any = None,
        tol: float = 1e-6,
        max_iter: int = 200,
        warm_start: bool = False,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense or sparse matrix. Whole weights give the fit of repeated rows."""
        alpha = real_number("alpha", self.alpha)
        l1_ratio = real_number("l1_ratio", self.l1_ratio, high=1.0)
        problem = self._problem(X, y, sample_weight)
        solver, _ = problem.solver()
        shape = (problem.loss.width, problem.matrix.shape[1])
        if self.warm_start and hasattr(self, "coef_") and self.coef_.shape == shape:
            intercept = self.intercept_ + self.coef_ @ solver.design.centre
            solver.restart(np.vstack((intercept, self.coef_.T)))
        elif alpha * l1_ratio > 0 and problem.matrix.shape[0] < 10 * problem.matrix.shape[1]:
            # From afar, a Newton step lets in many columns that must then leave one by one.
            largest = max(alpha, solver.largest_alpha() / l1_ratio)
            count = int(_ALPHAS_PER_DECADE * min(8, np.log10(largest / alpha)))
            for stronger in np.geomspace(largest, alpha, count + 1)[1:-1]:
                solver.follow(stronger, l1_ratio)
        self._finish(problem, solver, alpha, l1_ratio)
        return self

    def plot_path(self, X: Any, y: Any, *, sample_weight: Any = None, ax: Any = None) -> Any:
        """Draw the coefficients that other alphas would give on the training data."""
        check_is_fitted(self, "coef_")
        problem = self._problem(X, y, sample_weight, reset=False)
        solver, spread = problem.solver()
        alphas = derived_alphas(solver, self.l1_ratio, 1e-3, 100)
        if self.alpha > 0:
            ends = max(alphas[0], self.alpha), min(alphas[-1], self.alpha)
            alphas = np.union1d(np.geomspace(*ends, 100), [self.alpha])[::-1]
        path = [problem.uncentred(solver, at)[0] for at in solver.path(alphas, self.l1_ratio)]
        coefs = np.reshape(path, (len(alphas), -1))
        return path_plot(self, Trace(alphas, coefs, spread, self.alpha), ax)
