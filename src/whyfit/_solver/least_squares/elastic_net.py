"""The elastic-net path, by whichever route suits the shape of the data."""

from typing import Any

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._solver.least_squares.active_set import ActiveSet, Gram, Solutions, Stopping, follow
from whyfit._solver.least_squares.moments import Moments
from whyfit._solver.least_squares.rows import CentredRows
from whyfit._solver.least_squares.sweeps import follow_by_sweeps
from whyfit._solver.least_squares.working_set import RowProblem, follow_on_working_sets
from whyfit._solver.optimality import largest_alpha
from whyfit._solver.penalty import Penalty

_FEW_COLUMNS = 100
_LARGEST_FACTOR = 4000
_LEAD_IN_RATIO = 0.6
_DEFAULT_STOPPING = Stopping()


def gram_pays(X: Any, n_alphas: int) -> bool:
    """Whether to form the whole Gram matrix, and not just the parts that the solver asks for."""
    n, p = X.shape
    if sparse.issparse(X):
        return bool(p <= 600)
    if n_alphas > 1:
        return bool(p <= max(400, min(2 * n, 3000)))
    return bool(p <= max(_FEW_COLUMNS, min(n, 600), min(n // 20, 3000)))


class LeastSquares:
    """Weighted least squares on some rows, held as moments or as the rows themselves."""

    x_mean: Floats
    y_mean: Floats
    moments: Floats
    totals: Floats

    def __init__(self, source: Moments | CentredRows, intercept: bool) -> None:
        self.source, self.spread, self.weight = source, source.spread, source.weight
        if isinstance(source, CentredRows):
            self.x_mean, self.y_mean = source.x_mean, source.y_mean
            self.moments, self.totals = source.correlate(source.y.T).T, (source.y**2).sum(axis=0)
            self.norms = source.norms
        else:
            mean = source.mean * intercept
            self.x_mean, self.y_mean = mean[: source.n_features], mean[source.n_features :]
            self.gram, self.moments, self.totals = source.products(intercept)
            self.norms = np.sqrt(self.gram.diagonal())

    @classmethod
    def of(
        cls,
        X: Any,
        y: Floats,
        weights: Floats | None = None,
        rows: Ints | None = None,
        *,
        intercept: bool = True,
        n_alphas: int = 1,
    ) -> "LeastSquares":
        if gram_pays(X, n_alphas):
            return cls(Moments.of(X, y, weights, rows), intercept)
        return cls(CentredRows(X, y, weights, rows, intercept=intercept), intercept)

    def intercepts(self, coefs: Floats, target: int = 0) -> Floats:
        return np.asarray(self.y_mean[target] - coefs @ self.x_mean)

    def largest_alpha(self, penalty: Penalty, target: int = 0) -> float:
        """The least alpha at which every coefficient with an l1 penalty is zero."""
        gradient, penalised = self.moments[:, target], penalty.l1 > 0
        if not penalised.any():
            return 0.0
        if not penalised.all():
            # Only the unpenalised columns can enter at an alpha beyond any possible pull.
            bound = np.sqrt(self.totals[target]) * (self.norms[penalised] / penalty.l1[penalised])
            coef = self.path(np.array([2 * bound.max()]), penalty, target=target).coefs[0]
            if isinstance(self.source, CentredRows):
                gradient = gradient - self.source.correlate(self.source.times(coef))
            else:
                gradient = gradient - self.gram @ coef
        return largest_alpha(penalty, gradient)

    def path(
        self,
        alphas: Floats,
        penalty: Penalty,
        stopping: Stopping = _DEFAULT_STOPPING,
        start: Floats | None = None,
        target: int = 0,
    ) -> Solutions:
        """The solutions at `alphas`, which descend."""
        moment, width = self.moments[:, target], len(self.norms)
        lead_in: Floats = np.empty(0)
        if start is None and width > _FEW_COLUMNS:
            lead_in = _lead_in(largest_alpha(penalty, moment), float(alphas[0]))
        alphas = np.concatenate([lead_in, alphas])
        start = np.zeros(width) if start is None else np.where(self.norms > 0, start, 0.0)
        start = np.asarray(np.maximum(start, 0) if penalty.positive else start, np.float64)
        if isinstance(self.source, Moments):
            loss = Gram(self.gram, moment, float(self.totals[target]))
            path = follow(loss, alphas, penalty, stopping, ActiveSet.starting_at(start))
            return path.after(len(lead_in))
        problem = RowProblem(self.source, self.source.y[:, target].copy(), penalty, stopping)
        return _on_rows(problem, alphas, start).after(len(lead_in))


def _on_rows(problem: RowProblem, alphas: Floats, start: Floats) -> Solutions:
    """Exact solves while the support is small, then sweeps, then exact solves if those stall."""
    small = min(max(600, 3 * len(problem.y)), _LARGEST_FACTOR)
    if problem.design.is_sparse:
        small = 600 if problem.design.matrix.nnz < 100_000 else -1
    routes = [
        (follow_on_working_sets, small),
        (follow_by_sweeps, _LARGEST_FACTOR * 3 // 4),
        (follow_on_working_sets, _LARGEST_FACTOR),
        (follow_by_sweeps, 0),
    ]
    path, done = Solutions.empty(len(alphas), len(start)), 0
    for route, support in routes:
        if done < len(alphas):
            last = path.coefs[done - 1] if done else start
            done += route(problem, alphas[done:], last, path.after(done), support)
    return path


def _lead_in(largest: float, alpha: float) -> Floats:
    """A few larger alphas to pass through, which keeps the support small on the way."""
    steps = largest * _LEAD_IN_RATIO ** np.arange(1.0, 25.0)
    return steps.compress(steps * _LEAD_IN_RATIO**0.5 > alpha)
