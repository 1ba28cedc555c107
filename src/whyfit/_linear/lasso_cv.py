"""`ElasticNetCV` and `LassoCV`."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, column_or_1d

from whyfit._arrays import Floats
from whyfit._checks import one_of
from whyfit._linear.base import LinearRegressor, shortfall, warn_of_shortfall
from whyfit._linear.folds import Folds, read_splits, route, splitter_router
from whyfit._linear.inputs import Data, check_hints, read_data, read_stopping, read_threads
from whyfit._linear.partitioned import fit_in_one_pass
from whyfit._linear.paths import derived_grid, enet_path, lasso_path, penalty_for
from whyfit._linear.plots import Trace, cv_plot, path_plot
from whyfit._linear.selection import RULES, Curve, best_ratio, checked_numbers, read_alphas
from whyfit._parallel import on_blas_threads, serial_blas
from whyfit._settings import settings
from whyfit._solver.least_squares.active_set import Solutions, Stopping
from whyfit._solver.least_squares.elastic_net import LeastSquares, gram_pays
from whyfit._solver.penalty import Penalty
from whyfit._table.partitions import is_dask


class _Search(NamedTuple):
    """The l1 ratios to try and each one's alphas, with all else that a path needs."""

    data: Data
    ratios: list[float]
    grids: Floats
    stopping: Stopping
    standardize: bool
    positive: bool

    def penalty(self, problem: LeastSquares, index: int) -> Penalty:
        return penalty_for(problem, self.data, self.ratios[index], self.standardize, self.positive)

    def path(self, problem: LeastSquares, index: int) -> tuple[Solutions, str | None]:
        """Held-out errors differ by far more than a loose tolerance moves them."""
        tol, alphas = self.stopping.tol, self.grids[index]
        loose = self.stopping._replace(tol=max(tol, min(1e3 * tol, 1e-4)))
        path = problem.path(alphas, self.penalty(problem, index), loose)
        return path, shortfall(path, alphas, float(problem.totals[0]), loose)

    def finish(self, problem: LeastSquares, index: int, path: Solutions, chosen: int) -> None:
        """Bring the chosen point of the path to the full tolerance."""
        total, alphas = float(problem.totals[0]), self.grids[index, [chosen]]
        if path.gaps[chosen] > self.stopping.gap(total):
            penalty = self.penalty(problem, index)
            final = problem.path(alphas, penalty, self.stopping, path.coefs[chosen])
            path.coefs[chosen], path.gaps[chosen], path.rounds[chosen] = (part[0] for part in final)
            warn_of_shortfall(shortfall(final, alphas, total, self.stopping))

    def run(self, folds: Folds, whole: LeastSquares) -> tuple[Floats, int, Solutions]:
        """``errors[ratio, alpha, fold]``, the best ratio's position, and its path on all rows."""
        errors = np.empty((*self.grids.shape, len(folds.splits)))
        final: list[Solutions] = []

        def work(fold: int | None, best: int = 0) -> list[str | None]:
            if fold is None:
                path, message = self.path(whole, best)
                final.append(path)
                return [message]
            problem, messages = LeastSquares(folds.training(fold), folds.intercept), []
            for index in range(len(self.ratios)):
                path, message = self.path(problem, index)
                errors[index, :, fold] = folds.errors(
                    fold, path.coefs, problem.intercepts(path.coefs)
                )
                messages.append(message)
            return messages

        # With one ratio the final path need not wait for the folds.
        tasks: list[int | None] = [None] if len(self.ratios) == 1 else []
        said = on_blas_threads(work, [*tasks, *range(len(folds.splits))], "Cross-validating")
        best = best_ratio(errors)
        if not final:
            said.insert(0, work(None, best))
        warn_of_shortfall(*(message for messages in said for message in messages))
        return errors, best, final[0]


class _PathCV(LinearRegressor):
    _several_targets = False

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
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.rule = rule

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
            self._search(data._replace(y_is_vector=True), splits)
        return self

    def _search(self, data: Data, splits: list[Any]) -> None:
        ratios = checked_numbers("l1_ratio", getattr(self, "l1_ratio", 1.0), 1.0).tolist()
        given = read_alphas(self.alphas)
        stopping = read_stopping(self.tol, self.max_iter)
        options = self.standardize, self.positive
        count = given if isinstance(given, int) else len(given)
        folds = Folds(data, splits, intercept=self.fit_intercept, moments=gram_pays(data.X, count))
        whole = LeastSquares(folds.whole, self.fit_intercept)
        if isinstance(given, int):
            tops = [whole.largest_alpha(penalty_for(whole, data, r, *options)) for r in ratios]
            pairs = zip(tops, ratios, strict=True)
            grids = np.array([derived_grid(top, ratio, self.eps, given) for top, ratio in pairs])
        else:
            grids = np.tile(given, (len(ratios), 1))
        search = _Search(data, ratios, grids, stopping, *options)
        errors, best, path = search.run(folds, whole)
        self._curve = Curve.of_folds(grids[best], errors[best])
        chosen = self._curve.choose(self.rule)
        search.finish(whole, best, path, chosen)
        self.alpha_ = float(grids[best, chosen])
        self.alphas_ = grids if isinstance(given, int) and len(ratios) > 1 else grids[0]
        self.mse_path_ = np.squeeze(errors)
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        self.dual_gap_, self.n_iter_ = float(path.gaps[chosen]), int(path.rounds[chosen])
        self._store(data, path.coefs[[chosen]], whole.intercepts(path.coefs[[chosen]]))
        self._trace = Trace(grids[best], sparse.csr_array(path.coefs), whole.spread, self.alpha_)
        cure = "Lower eps" if isinstance(given, int) else "Add smaller alphas"
        varying = whole.spread[whole.spread > 0]
        if not self.standardize and varying.max(initial=0) > 100 * varying.min(initial=np.inf):
            cure = f"The columns' scales differ widely, so try standardize=True. {cure}"
        self._curve.warn_at_edge(
            lower=f"{cure} to see whether a weaker penalty does better.",
            higher="Add larger alphas."
            if path.coefs[0, data.factors > 0].any() and not isinstance(given, int)
            else "It leaves out every penalised column: none improved the held-out error.",
        )

    def plot_path(self, *, ax: Any = None) -> Any:
        """Draw each coefficient against alpha, per standard deviation of its column."""
        check_is_fitted(self, "coef_")
        return path_plot(self, self._trace, ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Draw the held-out error against alpha, with its standard error over the folds."""
        check_is_fitted(self, "coef_")
        return cv_plot(self, self._curve, self._trace.coefs, "mean squared error", ax)

    def get_metadata_routing(self) -> Any:
        """Where scikit-learn's metadata routing sends the keywords of `fit`."""
        return splitter_router(self)


class ElasticNetCV(_PathCV):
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
        self.l1_ratio = l1_ratio
        super().__init__(
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            copy_X=copy_X,
            cv=cv,
            verbose=verbose,
            n_jobs=n_jobs,
            positive=positive,
            random_state=random_state,
            selection=selection,
            standardize=standardize,
            penalty_factor=penalty_factor,
            rule=rule,
        )


class LassoCV(_PathCV):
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
