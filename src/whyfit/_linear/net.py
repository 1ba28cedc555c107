"""An elastic net of any family, as an estimator: at one alpha, or with alpha cross-validated.

`logistic` and `glm` add only their ways of reading y and of predicting.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted, one_of, real_number, whole_number
from whyfit._linear.base import warn_if_unsettled, warn_of_shortfall
from whyfit._linear.folds import splits_for, usable_splits
from whyfit._linear.inputs import Data, numbers_only, read_threads
from whyfit._linear.plots import Trace, path_plot
from whyfit._linear.search import PathCV, Searched
from whyfit._linear.selection import LEAST_LASSO, RULES, alpha_grid
from whyfit._parallel import serial_blas, spans
from whyfit._settings import settings
from whyfit._solver.design import design_of, is_mostly_zero, moments
from whyfit._solver.family import Datafit
from whyfit._solver.newton import MOST_DENSE
from whyfit._solver.path import Solver
from whyfit._solver.penalty import Penalty

_ALPHAS_PER_DECADE = 3  # on the way down to a single alpha
_SCORES_AT_ONCE = 20


class NetProblem:
    """An estimator's data and options, from which a solver is made for any of the rows."""

    def __init__(self, options: Any, data: Data, loss: Datafit) -> None:
        self.options, self.loss, self.factors = options, loss, data.factors
        self.tol = real_number("tol", options.tol, above=True)
        self.max_iter = whole_number("max_iter", options.max_iter)
        X = data.X
        if not sparse.issparse(X) and X.shape[1] * loss.width <= MOST_DENSE and is_mostly_zero(X):
            X = sparse.csr_array(X)
        self.matrix: Any
        if sparse.issparse(X):
            self.matrix = sparse.csr_array(X, dtype=np.float64, copy=not X.has_canonical_format)
            self.matrix.sum_duplicates()
        else:
            self.matrix = np.ascontiguousarray(X, np.float64)

    def solver(self, rows: Ints | None = None) -> tuple[Solver, Floats]:
        """A solver that has seen these rows only, and their columns' standard deviations."""
        rows = np.flatnonzero(self.loss.weights) if rows is None else rows
        loss, intercept = self.loss.take(rows), bool(self.options.fit_intercept)
        mean, spread = moments(self.matrix, rows, loss.weights)
        if not np.isfinite(spread).all():
            raise ValueError(
                f"Column {np.argmin(np.isfinite(spread))} of X contains NaN, infinity or values "
                "too large to square; replace them, or use fit_linear, which takes gaps."
            )
        allowed = (spread > 0) | ((mean != 0) & (not intercept))
        scales = spread if self.options.standardize else None
        penalty = Penalty.of(self.factors, scales, getattr(self.options, "positive", False))
        penalty = replace(penalty, allowed=allowed)
        # Each class's coefficient of a column is a block by itself.
        penalty = penalty.take(np.arange(len(mean)).repeat(loss.width))
        penalty = penalty.after_intercepts(loss.width, intercept)
        design = design_of(self.matrix, rows, mean * intercept)
        return Solver(design, loss, penalty, self.tol, self.max_iter), spread

    def uncentred(self, solver: Solver, coefs: Floats) -> tuple[Floats, Any]:
        """``coef_`` and ``intercept_``. What could shift freely across classes sums to zero."""
        slopes = coefs[1:].copy()
        intercept = coefs[0] - solver.design.centre @ slopes
        if not self.loss.classes:
            return slopes[:, 0] + 0.0, float(intercept[0])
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


class NetBase(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _finish(self, problem: NetProblem, solver: Solver, alpha: float, l1_ratio: float) -> None:
        solution = solver.finish(alpha, l1_ratio, polish=not problem.loss.classes)
        cure = "Raise max_iter." if solution.steps >= problem.max_iter else "Raise tol or alpha."
        if not self.standardize:
            cure += " If the columns differ much in scale, set standardize=True."
        warn_if_unsettled(solution, cure)
        self.coef_, self.intercept_ = problem.uncentred(solver, solution.coefs)
        self.dual_gap_, self.n_iter_ = solution.gap, solution.steps
        self.n_nonzero_ = int(np.atleast_2d(self.coef_).any(axis=0).sum())

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        with numbers_only():
            X = validate_data(
                self, X, accept_sparse="csr", dtype=np.float64, order="C", reset=False
            )
        coefs = np.atleast_2d(self.coef_)
        if sparse.issparse(X):
            return np.asarray(X @ coefs.T + self.intercept_)
        # Unlike BLAS, einsum adds in the same order for a row alone and in a batch.
        return np.asarray(np.einsum("ij,kj->ik", X, coefs) + self.intercept_)


class Net(NetBase):
    """At a given alpha."""

    def _fit(self, problem: NetProblem) -> None:
        alpha = real_number("alpha", self.alpha)
        l1_ratio = real_number("l1_ratio", self.l1_ratio, high=1.0)
        solver, _ = problem.solver()
        shape = (problem.loss.width, problem.matrix.shape[1])
        if self.warm_start and (last := np.atleast_2d(getattr(self, "coef_", []))).shape == shape:
            solver.restart(np.vstack((self.intercept_ + last @ solver.design.centre, last.T)))
        elif alpha * l1_ratio > 0 and problem.matrix.shape[0] < 10 * problem.matrix.shape[1]:
            # From afar, a Newton step lets in many columns that must then leave one by one.
            largest = max(alpha, solver.largest_alpha() / l1_ratio)
            count = int(_ALPHAS_PER_DECADE * min(8, np.log10(largest / alpha)))
            for stronger in np.geomspace(largest, alpha, count + 1)[1:-1]:
                solver.follow(stronger, l1_ratio)
        self._finish(problem, solver, alpha, l1_ratio)

    def _plot_path(self, problem: NetProblem, ax: Any) -> Any:
        solver, spread = problem.solver()
        alphas = derived_alphas(solver, self.l1_ratio, 1e-3, 100)
        if self.alpha > 0:
            ends = max(alphas[0], self.alpha), min(alphas[-1], self.alpha)
            alphas = np.union1d(np.geomspace(*ends, 100), [self.alpha])[::-1]
        path = [problem.uncentred(solver, at)[0] for at in solver.path(alphas, self.l1_ratio)]
        coefs = np.reshape(path, (len(alphas), -1))
        return path_plot(self, Trace(alphas, coefs, spread, self.alpha), ax)


class _NewtonPaths:
    """The `Paths` of the general solver."""

    costly_folds = False

    def __init__(self, problem: NetProblem, splits: list[tuple[Ints, Ints]]) -> None:
        self.problem, self.splits = problem, splits
        self.whole, self.spread = problem.solver()
        self.unfinished: list[int] = []

    def grid(self, l1_ratio: float, eps: object, count: int) -> Floats:
        eps = real_number("eps", eps, high=1.0, above=True)
        return derived_alphas(self.whole, l1_ratio, eps, count)

    def held_out(self, fold: int, tries: list[tuple[float, Floats]]) -> list[Floats]:
        [(l1_ratio, alphas)], (train, test) = tries, self.splits[fold]
        solver, _ = self.problem.solver(train)
        path, loss, losses = solver.path(alphas, l1_ratio), self.problem.loss.take(test), []
        self.unfinished.append(solver.unfinished)
        design = design_of(self.problem.matrix, test, solver.design.centre)
        for span in spans(len(path), max(1, _SCORES_AT_ONCE // loss.width)):
            scores = design.scores(np.hstack(list(path[span])))
            losses += [loss.at(own)[0] for own in np.hsplit(scores, len(path[span]))]
        return [np.array(losses) * (1 if loss.classes else 2)]  # the log loss, or the deviance

    def follow(self, l1_ratio: float, alphas: Floats) -> None:
        self.path = self.whole.path(alphas, l1_ratio)
        self.unfinished.append(self.whole.unfinished)


class NetCV(NetBase, PathCV):
    """With alpha and `l1_ratio` chosen by the family's held-out loss."""

    def _fit(self, problem: NetProblem, y: Array, groups: Any) -> None:
        """`y` and `groups` are for the splitter."""
        one_of("rule", self.rule, RULES)
        classifier = problem.loss.classes > 0
        splits = splits_for(self.cv, problem.matrix, y, classifier=classifier, groups=groups)
        with settings(threads=read_threads(self.n_jobs)), serial_blas():
            paths = _NewtonPaths(problem, usable_splits(splits, problem.loss))
            found = self._search(paths, len(paths.splits))
            if unfinished := sum(paths.unfinished):
                warn_of_shortfall(
                    f"{counted(unfinished, 'fit')} along the paths did not converge, so the "
                    "held-out losses may be off. Raise max_iter or eps, or set standardize=True."
                )
            paths.whole.restart(paths.path[found.chosen])
            self._finish(problem, paths.whole, self.alpha_, found.l1_ratio)
        self.coef_path_ = np.array([problem.uncentred(paths.whole, at)[0] for at in paths.path])
        self.coef_path_[found.chosen] = self.coef_
        coefs = sparse.csr_array(self.coef_path_.reshape(len(paths.path), -1))
        self._trace = Trace(self._curve.alphas, coefs, paths.spread, self.alpha_)
        several = slice(None) if len(found.grids) > 1 else 0
        self.alphas_, self.loss_path_ = found.grids[several], found.losses[several]
        self._warn_at_edge(found)

    def _warn_at_edge(self, found: Searched) -> None:
        """Only where going further could help: the loss still falls, or columns remain."""
        curve = self._curve
        if found.chosen == 0 and (found.derived or self.n_nonzero_ == 0):
            return
        if curve.best == len(curve.alphas) - 1:
            recent = curve.mean[curve.alphas <= max(2 * curve.alphas[-1], *curve.alphas[-2:])]
            if recent[0] - recent[-1] < 1e-3 * curve.mean.max():
                return
        lower = "Lower eps" if found.derived else "Add smaller alphas"
        if not self.standardize:
            lower += ", or set standardize=True if the columns differ much in scale"
        curve.warn_at_edge(lower=f"{lower}.", higher="Add larger alphas.")
