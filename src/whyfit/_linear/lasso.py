"""`ElasticNet` and `Lasso`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils.metadata_routing import UNUSED

from whyfit._arrays import Floats
from whyfit._checks import real_number
from whyfit._linear.base import LinearRegressor, keep_options, warn_of_shortfall
from whyfit._linear.inputs import Data, check_hints, read_data, read_stopping
from whyfit._linear.partitioned import fit_in_one_pass
from whyfit._linear.paths import enet_path, fit_each_target, lasso_path, penalty_for
from whyfit._linear.plots import Trace, path_plot
from whyfit._linear.selection import alpha_grid
from whyfit._solver.least_squares.active_set import Solutions
from whyfit._solver.least_squares.elastic_net import LeastSquares
from whyfit._solver.least_squares.ridge import fit_ridge
from whyfit._table.partitions import is_dask


class ElasticNet(LinearRegressor):
    """Linear regression with l1 and l2 penalties. A drop-in for scikit-learn's.

    Minimises, with n the number of rows or their total weight::

        |y - Xb - c|² / (2n) + alpha * l1_ratio * |b|₁ + alpha * (1 - l1_ratio) * |b|² / 2

    With many more rows than columns, a fit costs one product XᵀX. The coefficients are shrunk
    towards zero and depend on the columns' units unless `standardize` is set, so they are not
    unbiased effects.

    Parameters
    ----------
    alpha, l1_ratio
        The strength of the penalty, and the share of it that is l1. Alpha 0 is least squares.
    tol, max_iter
        The duality gap to reach, as a share of the objective at ``b = 0``, and the rounds
        allowed. Falling short gives a `ConvergenceWarning`.
    positive
        Keep every coefficient at or above zero.
    warm_start
        Start from the previous fit.
    standardize
        Penalise each coefficient per standard deviation of its column. `coef_` stays in the
        original units.
    penalty_factor
        Multiplies each column's penalty; 0 leaves it unpenalised. One number for each column, or
        a dict by column name in which the others count 1.
    precompute, copy_X, random_state, selection
        Accepted as in scikit-learn. The solver chooses its own route and never changes X.

    Attributes
    ----------
    coef_, intercept_, n_iter_, sparse_coef_
        As in scikit-learn.
    dual_gap_
        The objective is at most this far above its minimum.
    n_nonzero_
        How many coefficients are not zero.

    References
    ----------
    Zou and Hastie (2005), Regularization and variable selection via the elastic net.

    Examples
    --------
    >>> import whyfit as wf
    >>> model = wf.ElasticNet(alpha=2).fit([[1, 1], [1, -1], [-1, 1], [-1, -1]], [4, 2, -2, -4])
    >>> model.coef_.round(6).tolist(), model.n_nonzero_
    ([1.0, 0.0], 1)
    """

    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012
    path: Any = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-7,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: Any = None,
    ) -> None:
        keep_options(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each target on its own. A whole-number weight acts as that many copies of its row."""
        alpha = real_number("alpha", self.alpha)
        real_number("l1_ratio", self.l1_ratio, high=1.0)
        stopping = read_stopping(self.tol, self.max_iter)
        if is_dask(X):
            return fit_in_one_pass(self, X, y, sample_weight)
        data = read_data(self, X, y, sample_weight, self.penalty_factor)
        check_hints(self.precompute, self.selection, data.X.shape[1])
        if self.positive or (alpha > 0 and data.factors.any()):
            problem = LeastSquares.of(*data[:3], intercept=self.fit_intercept)
            penalty = penalty_for(problem, data, self.l1_ratio, self.standardize, self.positive)
            starts = np.atleast_2d(getattr(self, "coef_", [])) if self.warm_start else None
            fits, intercepts = fit_each_target(problem, alpha, penalty, stopping, starts)
        else:
            fits, intercepts = self._least_squares(data)
        self._store(data, fits.coefs, intercepts)
        single = len(fits.gaps) == 1
        self.dual_gap_ = float(fits.gaps[0]) if single else fits.gaps
        self.n_iter_ = int(fits.rounds[0]) if single else fits.rounds.tolist()
        return self

    def _least_squares(self, data: Data) -> tuple[Solutions, Floats]:
        """With no penalty a direct solve is more accurate, and leaves no gap."""
        X, y, weights, factors, _ = data
        fit = fit_ridge(X, y, 0.0, factors, weights=weights, intercept=self.fit_intercept, tol=0.0)
        gaps = np.full(y.shape[1], 0.0 if fit.converged else np.inf)
        if not fit.converged:
            warn_of_shortfall("Least squares did not converge on this sparse X; raise alpha.")
        return Solutions(fit.coefs, gaps, np.ones(y.shape[1], np.int64)), fit.intercepts

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix with one row for each target."""
        as_array = get_config().get("sparse_interface") == "sparray"
        return (sparse.csr_array if as_array else sparse.csr_matrix)(np.atleast_2d(self.coef_))

    def plot_path(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        target: int | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the coefficients that other alphas would give on the training data."""
        target = self._target(target)
        data = read_data(self, X, y, sample_weight, self.penalty_factor, reset=False)
        problem = LeastSquares.of(*data[:3], intercept=self.fit_intercept, n_alphas=100)
        penalty = penalty_for(problem, data, self.l1_ratio, self.standardize, self.positive)
        # With no l1 part no alpha removes everything, so the path starts a decade above this one.
        least_start = self.alpha if self.l1_ratio else 10 * self.alpha
        largest = max(problem.largest_alpha(penalty, target), least_start)
        eps = min(1e-3, self.alpha / largest) if self.alpha else 1e-4
        alphas = alpha_grid(largest, eps, 100)
        coefs = problem.path(alphas, penalty, target=target).coefs
        return path_plot(self, Trace(alphas, coefs, problem.spread, self.alpha), ax)


class Lasso(ElasticNet):
    """Linear regression with an l1 penalty. A drop-in for scikit-learn's.

    Minimises ``|y - Xb - c|² / (2n) + alpha * |b|₁``, which sets some coefficients to exactly
    zero (Tibshirani, 1996). This is `ElasticNet` with ``l1_ratio=1``; see there for the options
    and the cost. Among strongly correlated columns the lasso keeps one almost arbitrarily, so a
    zero does not show that a column is unrelated to y.

    Examples
    --------
    >>> import whyfit as wf
    >>> model = wf.Lasso(alpha=2).fit([[1, 1], [1, -1], [-1, 1], [-1, -1]], [4, 2, -2, -4])
    >>> model.coef_.round(6).tolist(), model.n_nonzero_
    ([1.0, 0.0], 1)
    """

    l1_ratio = 1.0
    path = staticmethod(lasso_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-7,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: Any = None,
    ) -> None:
        keep_options(locals())
