"""`ElasticNetCV` and `LassoCV`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from whyfit._arrays import Floats, Ints
from whyfit._checks import one_of
from whyfit._linear.base import LinearRegressor, keep_options, shortfall, warn_of_shortfall
from whyfit._linear.folds import Folds, read_splits, route, splitter_router
from whyfit._linear.inputs import Data, check_hints, read_data, read_stopping, read_threads
from whyfit._linear.partitioned import fit_in_one_pass
from whyfit._linear.paths import derived_grid, enet_path, lasso_path, penalty_for
from whyfit._linear.plots import Trace
from whyfit._linear.search import PathCV
from whyfit._linear.selection import RULES, read_alphas
from whyfit._parallel import serial_blas
from whyfit._settings import settings
from whyfit._solver.least_squares.active_set import Solutions
from whyfit._solver.least_squares.elastic_net import LeastSquares, gram_pays
from whyfit._solver.penalty import Penalty
from whyfit._table.partitions import is_dask


class _LeastSquaresPaths:
    """The `Paths` of the fast solver for least squares."""

    costly_folds = True

    def __init__(self, options: Any, data: Data, splits: list[tuple[Ints, Ints]]) -> None:
        self.options, self.data = options, data
        self.stopping = read_stopping(options.tol, options.max_iter)
        given, intercept = read_alphas(options.alphas), options.fit_intercept
        moments = gram_pays(data.X, given if isinstance(given, int) else len(given))
        self.folds = Folds(data, splits, intercept=intercept, moments=moments)
        self.whole = LeastSquares(self.folds.whole, intercept)
        self.shortfalls: list[str | None] = [None] * (1 + len(splits))  # all rows', then by fold

    def _penalty(self, problem: LeastSquares, l1_ratio: float) -> Penalty:
        options = self.options
        return penalty_for(problem, self.data, l1_ratio, options.standardize, options.positive)

    def _path(self, problem: LeastSquares, l1_ratio: float, alphas: Floats, at: int) -> Solutions:
        """Held-out errors differ by far more than a loose tolerance moves them."""
        tol, total = self.stopping.tol, float(problem.totals[0])
        loose = self.stopping._replace(tol=max(tol, min(1e3 * tol, 1e-4)))
        path = problem.path(alphas, self._penalty(problem, l1_ratio), loose)
        self.shortfalls[at] = self.shortfalls[at] or shortfall(path, alphas, total, loose)
        return path

    def grid(self, l1_ratio: float, eps: object, count: int) -> Floats:
        largest = self.whole.largest_alpha(self._penalty(self.whole, l1_ratio))
        return derived_grid(largest, l1_ratio, eps, count)

    def held_out(self, fold: int, tries: list[tuple[float, Floats]]) -> list[Floats]:
        problem = LeastSquares(self.folds.training(fold), self.folds.intercept)
        paths = (self._path(problem, *one, 1 + fold).coefs for one in tries)
        return [self.folds.errors(fold, coefs, problem.intercepts(coefs)) for coefs in paths]

    def follow(self, l1_ratio: float, alphas: Floats) -> None:
        self.path = self._path(self.whole, l1_ratio, alphas, 0)

    def finish(self, l1_ratio: float, alpha: float, chosen: int) -> None:
        """Bring the chosen point of the path to the full tolerance."""
        path, total, alphas = self.path, float(self.whole.totals[0]), np.array([alpha])
        if path.gaps[chosen] > self.stopping.gap(total):
            penalty = self._penalty(self.whole, l1_ratio)
            final = self.whole.path(alphas, penalty, self.stopping, path.coefs[chosen])
            path.coefs[chosen], path.gaps[chosen], path.rounds[chosen] = (part[0] for part in final)
            warn_of_shortfall(shortfall(final, alphas, total, self.stopping))


class _LeastSquaresCV(LinearRegressor, PathCV):
    _several_targets, _loss_name = False, "mean squared error"

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-7,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: Any = None,
        rule: str = "min",
    ) -> None:
        keep_options(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha by cross-validation and fit on all rows. ``groups=`` goes to `cv`."""
        one_of("rule", self.rule, RULES)
        if is_dask(X):
            return fit_in_one_pass(self, X, y, sample_weight, **params)
        data = read_data(self, X, y, sample_weight, self.penalty_factor)
        if data.y.shape[1] > 1:
            raise ValueError(
                f"{type(self).__name__} takes one target; got {data.y.shape[1]}. Fit each on its "
                "own, or use enet_path for a multi-task path."
            )
        if not data.y_is_vector:
            column_or_1d(data.y, warn=True)
        check_hints(self.precompute, self.selection, data.X.shape[1])
        splits = read_splits(self.cv, data, route(self, sample_weight, params)[0])
        threads = read_threads(self.n_jobs)
        with settings(threads=threads, progress=True if self.verbose else None), serial_blas():
            self._choose(_LeastSquaresPaths(self, data._replace(y_is_vector=True), splits))
        return self

    def _choose(self, paths: _LeastSquaresPaths) -> None:
        grids, errors, l1_ratio, chosen, derived = self._search(paths, len(paths.folds.splits))
        warn_of_shortfall(*paths.shortfalls)
        paths.finish(l1_ratio, self.alpha_, chosen)
        data, whole, path = paths.data, paths.whole, paths.path
        self.alphas_ = grids if derived and len(grids) > 1 else grids[0]
        self.mse_path_ = np.squeeze(errors)
        self.dual_gap_, self.n_iter_ = float(path.gaps[chosen]), int(path.rounds[chosen])
        self._store(data, path.coefs[[chosen]], whole.intercepts(path.coefs[[chosen]]))
        coefs = sparse.csr_array(path.coefs)
        self._trace = Trace(self._curve.alphas, coefs, whole.spread, self.alpha_)
        cure = "Lower eps" if derived else "Add smaller alphas"
        varying = whole.spread[whole.spread > 0]
        if not self.standardize and varying.max(initial=0) > 100 * varying.min(initial=np.inf):
            cure = f"The columns' scales differ widely, so try standardize=True. {cure}"
        self._curve.warn_at_edge(
            lower=f"{cure} to see whether a weaker penalty does better.",
            higher="Add larger alphas."
            if path.coefs[0, data.factors > 0].any() and not derived
            else "It leaves out every penalised column: none improved the held-out error.",
        )

    def get_metadata_routing(self) -> Any:
        """Where scikit-learn's metadata routing sends the keywords of `fit`."""
        return splitter_router(self)


class ElasticNetCV(_LeastSquaresCV):
    """`ElasticNet` with alpha chosen by cross-validation. A drop-in for scikit-learn's.

    With more rows than columns, all the folds together cost one product XᵀX. The best held-out
    error flatters the model a little, since it was chosen for being best; judge the model on
    other rows.

    Parameters
    ----------
    l1_ratio
        One share of l1 penalty, or a list to choose from.
    alphas, eps
        The alphas, or how many to take between the least that leaves every coefficient zero and
        `eps` times that. If the best alpha is at an end of the grid, a `ReliabilityWarning` says
        so.
    cv
        A number of folds (5 by default), any splitter, or pairs of row numbers.
    rule
        ``"min"`` takes the alpha with the least held-out error. ``"1se"`` takes the largest one
        within a standard error of that, which gives a smaller model.
    standardize, penalty_factor, positive, tol, max_iter
        As in `ElasticNet`. Each fold is standardised by its own training rows.
    n_jobs, verbose
        Threads, by default those of `settings`; and whether long work shows a progress bar.

    Attributes
    ----------
    alpha_, l1_ratio_, alphas_, mse_path_, coef_, intercept_, dual_gap_, n_iter_
        As in scikit-learn.
    n_nonzero_
        How many coefficients are not zero.

    References
    ----------
    Friedman, Hastie and Tibshirani (2010), Regularization paths for generalized linear models via
    coordinate descent.

    Examples
    --------
    >>> import whyfit as wf
    >>> from sklearn.datasets import load_diabetes
    >>> wf.ElasticNetCV(l1_ratio=[0.5, 1]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-7,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: Any = None,
        rule: str = "min",
    ) -> None:
        keep_options(locals())


class LassoCV(_LeastSquaresCV):
    """`Lasso` with alpha chosen by cross-validation. A drop-in for scikit-learn's.

    This is `ElasticNetCV` with ``l1_ratio=1``; see there for the options, cost and cautions.

    Examples
    --------
    >>> import whyfit as wf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> wf.LassoCV().fit(X, y).n_nonzero_, wf.LassoCV(rule="1se").fit(X, y).n_nonzero_
    (9, 6)
    """

    path = staticmethod(lasso_path)
