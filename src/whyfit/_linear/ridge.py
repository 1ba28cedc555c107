"""`Ridge`, and its fits over a grid of alphas by the cheapest route that is accurate."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._checks import one_of
from whyfit._linear.base import LinearRegressor, keep_options, warn_of_shortfall
from whyfit._linear.inputs import Data, read_data, read_stopping
from whyfit._linear.partitioned import fit_in_one_pass
from whyfit._linear.paths import fit_each_target, penalty_for
from whyfit._linear.plots import Trace, path_plot
from whyfit._linear.selection import checked_numbers
from whyfit._solver.least_squares.elastic_net import LeastSquares
from whyfit._solver.least_squares.moments import Moments
from whyfit._solver.least_squares.ridge import RidgeFit, by_lsqr, fit_ridge, ridge_factors
from whyfit._solver.least_squares.rows import CentredRows
from whyfit._solver.least_squares.spectrum import ColumnSpectrum, RowSpectrum, Spectrum
from whyfit._table.partitions import is_dask

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
LARGEST_SPARSE_SIDE = 8000
_GRID_SIZE = 100


class Ridge(LinearRegressor):
    """Linear regression with an l2 penalty. A drop-in for scikit-learn's.

    Minimises ``|y - Xb - c|² + alpha * |b|²`` (Hoerl and Kennard, 1970). The cost is one product
    of X with itself, on its shorter side; an ill-conditioned problem takes an SVD instead. The
    coefficients are shrunk towards zero, and depend on the columns' units unless `standardize`
    is set.

    Parameters
    ----------
    alpha
        The strength of the penalty, or one for each target. Alpha 0 gives least squares, and the
        shortest solution if there are several.
    solver
        ``"svd"`` forces an SVD of a dense X. scikit-learn's other names are accepted and act as
        ``"auto"``.
    tol, max_iter
        For the iterative routes: a large sparse X, and `positive`.
    positive, standardize, penalty_factor
        As in `ElasticNet`.
    copy_X, random_state
        Accepted as in scikit-learn. X is never changed, and nothing is random.

    Attributes
    ----------
    coef_, intercept_
        As in scikit-learn.
    solver_, n_iter_
        The method that ran, and its steps for each target: 1 for a direct solve.
    n_nonzero_
        How many coefficients are not zero.

    Examples
    --------
    >>> import whyfit as wf
    >>> wf.Ridge(alpha=2).fit([[-1], [0], [1]], [-3, 0, 3]).coef_.round(6).tolist()
    [1.5]
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-10,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        standardize: bool = False,
        penalty_factor: Any = None,
    ) -> None:
        keep_options(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each target on its own. A whole-number weight acts as that many copies of its row."""
        one_of("solver", self.solver, _SOLVERS)
        read_stopping(self.tol, self.max_iter)
        if is_dask(X):
            return fit_in_one_pass(self, X, y, sample_weight)
        data = read_data(self, X, y, sample_weight, self.penalty_factor)
        alphas = self._alphas(data.y.shape[1])
        coefs, intercepts = np.empty((len(alphas), data.X.shape[1])), np.empty(len(alphas))
        self.n_iter_ = np.ones(len(alphas), np.int32)
        for alpha in set(alphas.tolist()):
            sharing = alphas == alpha
            part = data._replace(y=data.y[:, sharing])
            fit = self._fit_positive(part, alpha) if self.positive else self._fit(part, alpha)
            coefs[sharing], intercepts[sharing] = fit.coefs, fit.intercepts
            self.n_iter_[sharing], self.solver_ = np.maximum(fit.iterations or 1, 1), fit.solver
        self._store(data, coefs, intercepts)
        return self

    def _alphas(self, targets: int) -> Floats:
        alphas = checked_numbers("alpha", self.alpha)
        if len(alphas) not in (1, targets):
            raise ValueError(
                f"alpha has {len(alphas)} values, but y has {targets}; give one alpha, or one for "
                "each target. To choose among alphas, use RidgeCV."
            )
        return np.resize(alphas, targets)

    def _fit(self, data: Data, alpha: float) -> RidgeFit:
        fit = fit_ridge(
            data.X,
            data.y,
            alpha,
            data.factors,
            weights=data.weights,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            svd=self.solver == "svd",
            tol=self.tol,
            max_iter=self.max_iter,
        )
        if not fit.converged:
            warn_of_shortfall(
                f"The fit did not converge to tol={self.tol:.2g}. Raise max_iter, tol or alpha."
            )
        return fit

    def _fit_positive(self, data: Data, alpha: float) -> RidgeFit:
        problem = LeastSquares.of(*data[:3], intercept=self.fit_intercept)
        penalty = penalty_for(problem, data, 0.0, self.standardize, True)
        stopping = read_stopping(self.tol, self.max_iter)
        # The solver's loss is a mean, where this one is a sum.
        mean = penalty.times(1 / problem.weight, 0.0)
        fits, intercepts = fit_each_target(problem, alpha, mean, stopping)
        return RidgeFit(fits.coefs, intercepts, "active_set", fits.rounds.tolist())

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
        path = RidgePath(data, intercept=self.fit_intercept, standardize=self.standardize)
        alphas, chosen = path.grid(), float(self._alphas(data.y.shape[1])[target])
        if self.positive:
            single = data._replace(y=data.y[:, [target]])
            coefs = np.vstack([self._fit_positive(single, alpha).coefs for alpha in alphas])
        else:
            coefs = path.fits(alphas)[0][:, target]
        return path_plot(self, Trace(alphas, coefs, path.spread, chosen), ax)


def too_large_to_decompose(X: Any) -> bool:
    return bool(sparse.issparse(X) and min(X.shape) > LARGEST_SPARSE_SIDE)


def by_columns(X: Any) -> bool:
    return X.shape[1] < X.shape[0] and not too_large_to_decompose(X)


class RidgePath:
    """One decomposition of the rows (all, by default) that is accurate down to alpha `smallest`.

    `source` is those rows' moments or design, if they are at hand.
    """

    def __init__(
        self,
        data: Data,
        rows: Ints | None = None,
        source: Moments | CentredRows | None = None,
        *,
        intercept: bool,
        standardize: bool,
        smallest: float = 0.0,
        svd: bool = False,
    ) -> None:
        if source is None and by_columns(data.X):
            source = Moments.of(*data[:3], rows)
        self._source = source or CentredRows(*data[:3], rows, intercept=intercept)
        self.spread = self._source.spread
        self._factors = factors = ridge_factors(data.factors, self.spread, standardize)
        self.spectrum: Spectrum | None = None
        if too_large_to_decompose(data.X):
            return
        if isinstance(self._source, Moments):
            self.spectrum = ColumnSpectrum(self._source, factors, intercept)
        else:
            self.spectrum = RowSpectrum(self._source, factors, svd=False)
        if not sparse.issparse(data.X) and (svd or not self.spectrum.resolves(smallest)):
            design = CentredRows(*data[:3], rows, intercept=intercept)
            self.spectrum = RowSpectrum(design, factors, svd=True)

    def grid(self) -> Floats:
        """Alphas that run from almost no shrinkage of any component to almost total shrinkage."""
        if self.spectrum is None:
            held = self._factors > 0
            strengths = self._source.weight * self.spread[held] ** 2 / self._factors[held]
        else:
            strengths = self.spectrum.strengths
        strengths = strengths[np.isfinite(strengths) & (strengths > 0)]
        if not len(strengths):
            return np.ones(1)
        # Without a decomposition each fit is iterative, and slow at a tiny alpha.
        low = 1e-2 * np.median(strengths) if self.spectrum is None else 1e-6 * strengths.min()
        return np.geomspace(low, 1e3 * strengths.max(), _GRID_SIZE)

    def fits(self, alphas: Floats) -> tuple[Floats, Floats]:
        """``coefs[alpha, target, column]`` and ``intercepts[alpha, target]``."""
        if self.spectrum is not None:
            return self.spectrum.fits(alphas)
        design = self._source
        assert isinstance(design, CentredRows)
        fits = [by_lsqr(design, alpha / design.weight * self._factors) for alpha in alphas]
        if not all(fit.converged for fit in fits):
            warn_of_shortfall("Some ridge fits did not converge; leave out the smallest alphas.")
        return np.array([fit.coefs for fit in fits]), np.array([fit.intercepts for fit in fits])
