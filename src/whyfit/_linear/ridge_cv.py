"""`RidgeCV`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MethodMapping

from whyfit._arrays import Floats
from whyfit._checks import one_of, refuse_options, warn
from whyfit._linear.base import LinearRegressor, keep_options
from whyfit._linear.folds import Folds, read_splits, route, splitter_router
from whyfit._linear.inputs import Data, read_data
from whyfit._linear.partitioned import fit_in_one_pass
from whyfit._linear.plots import Trace, path_plot
from whyfit._linear.ridge import (
    LARGEST_SPARSE_SIDE,
    Ridge,
    RidgePath,
    by_columns,
    too_large_to_decompose,
)
from whyfit._linear.selection import RULES, Curve, checked_numbers
from whyfit._parallel import on_blas_threads
from whyfit._solver.least_squares.spectrum import leave_one_out
from whyfit._table.partitions import is_dask


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


def _takes_weights(scoring: Any) -> bool:
    """Whether the scorer, or the metric inside it, can be given the rows' weights."""
    if scoring is None:
        return True
    scorer = check_scoring(Ridge(), scoring)
    taken = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    if "sample_weight" in taken or any(one.kind is one.VAR_KEYWORD for one in taken.values()):
        return True
    warn("The scorer takes no sample_weight, so the fits are weighted but their scores are not.")
    return False


class RidgeCV(LinearRegressor):
    """`Ridge` with alpha chosen by cross-validation. A drop-in for scikit-learn's.

    By default every row is left out in turn, exactly and for every alpha, at the cost of about
    five fits. Leaving out single rows flatters the model when rows come in groups or in time
    order; pass a suitable `cv` then.

    Parameters
    ----------
    alphas
        The alphas to try. By default 100 are derived from the data, from almost no shrinkage to
        almost total shrinkage. If the best is at an end, a `ReliabilityWarning` says so.
    cv
        None leaves out one row at a time; otherwise a number of folds or any splitter.
    scoring
        A scikit-learn scorer. The default is squared error for leave-one-out and R² for folds.
    rule
        ``"min"`` takes the best alpha, ``"1se"`` the largest within a standard error of it.
    gcv_mode
        ``"svd"`` forces an SVD of a dense X, which otherwise runs when accuracy needs it.
    store_cv_results, alpha_per_target
        For leave-one-out: keep each row's result, and choose an alpha for each target.
    standardize, penalty_factor
        As in `ElasticNet`. Each fold is standardised by its own training rows; leave-one-out
        takes the scale from all rows.

    Attributes
    ----------
    alpha_, best_score_, cv_results_, coef_, intercept_
        As in scikit-learn.
    alphas_
        The alphas that were tried.
    n_nonzero_
        How many coefficients are not zero.

    References
    ----------
    Rifkin and Lippert (2007), Notes on regularized least squares.

    Examples
    --------
    >>> import whyfit as wf
    >>> from sklearn.datasets import load_diabetes
    >>> wf.RidgeCV([0.0001, 0.01, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        standardize: bool = False,
        penalty_factor: Any = None,
        rule: str = "min",
    ) -> None:
        keep_options(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha and fit on all rows. ``groups=`` goes to `cv`."""
        if is_dask(X):
            return fit_in_one_pass(self, X, y, sample_weight, **params)
        data = read_data(self, X, y, sample_weight, self.penalty_factor)
        given = None if self.alphas is None else checked_numbers("alphas", self.alphas)
        self._check_options(data, given)
        splitting, scoring = route(self, sample_weight, params)
        if data.weights is not None and not get_config()["enable_metadata_routing"]:
            scoring = {"sample_weight": data.weights} if _takes_weights(self.scoring) else {}
        decompose = functools.partial(
            RidgePath,
            data,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            smallest=0.0 if given is None else float(given.min()),
            svd=self.gcv_mode == "svd",
        )
        folds = None
        if self.cv is None:
            refuse_options("without cv", **params if self.scoring is None else splitting)
        else:
            splits = read_splits(self.cv, data, splitting)
            folds = Folds(data, splits, intercept=self.fit_intercept, moments=by_columns(data.X))
        whole = decompose(None, folds.whole if folds else None)
        self.alphas_ = whole.grid() if given is None else given
        if folds is None:
            curves = self._leave_one_out(data, whole, scoring)
        else:
            curves = [self._cross_validate(folds, decompose, scoring)]
        self._choose(data, whole, curves)
        return self

    def _check_options(self, data: Data, given: Floats | None) -> None:
        one_of("rule", self.rule, RULES)
        one_of("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        if self.cv is not None:
            for name in ("store_cv_results", "alpha_per_target"):
                if getattr(self, name):
                    raise ValueError(f"cv!=None and {name}=True are incompatible; drop one.")
        elif given is not None and not given.all():
            raise ValueError("Leave-one-out needs alphas above 0; got 0. Drop it, or pass cv.")
        elif self.rule == "1se" and self.scoring is not None:
            raise ValueError("With scoring, rule='1se' needs folds for its error bar; pass cv.")
        elif len(data.y) == 1:
            raise ValueError("Leave-one-out needs at least 2 rows; got 1 sample.")
        elif too_large_to_decompose(data.X):
            raise ValueError(
                f"Leave-one-out on a sparse X needs at most {LARGEST_SPARSE_SIDE:,} rows or at "
                f"most that many columns; got shape {data.X.shape}. Pass cv=5 and a few alphas."
            )

    def _leave_one_out(self, data: Data, whole: RidgePath, params: dict[str, Any]) -> list[Curve]:
        """One curve for all targets, or one for each."""
        assert whole.spectrum is not None
        X, y, alphas = data.X, data.y, self.alphas_
        weights = np.ones(len(y)) if data.weights is None else data.weights
        keep = self.store_cv_results or self.scoring is not None
        mean, std_error, residuals = leave_one_out(
            whole.spectrum, X, y, weights, alphas, intercept=self.fit_intercept, keep_residuals=keep
        )
        parts: list[int] = list(range(y.shape[1])) if self.alpha_per_target else [-1]
        curves = [Curve(alphas, mean[part], std_error[part]) for part in parts]
        # scikit-learn divides the weighted errors by the number of rows, not the total weight.
        self._score_per_loss = -float(weights.mean()) if self.scoring is None else -1.0
        if residuals is None:
            return curves
        if self.scoring is None:
            results = weights[:, None, None] * residuals**2
        else:
            results, scorer = y[:, :, None] - residuals, check_scoring(self, self.scoring)
            for position, part in enumerate(parts):
                targets: Any = part if part >= 0 or data.y_is_vector else slice(None)
                each = np.moveaxis(results[:, targets], -1, 0)
                scores = np.array([scorer(_Echo(), made, y[:, targets], **params) for made in each])
                curves[position] = Curve(alphas, -scores, np.zeros(len(alphas)))
        if self.store_cv_results:
            self.cv_results_ = (results[:, 0] if data.y_is_vector else results).astype(X.dtype)
        return curves

    def _cross_validate(
        self, folds: Folds, decompose: Callable[..., RidgePath], params: dict[str, Any]
    ) -> Curve:
        def scores(fold: int) -> Floats:
            fits = decompose(folds.splits[fold][0], folds.training(fold)).fits(self.alphas_)
            if self.scoring is None:
                return folds.r_squared(fold, *fits)
            data, test = folds.data, folds.splits[fold][1]
            X, y = data.X[test], data.y[test, 0] if data.y_is_vector else data.y[test]
            held_out = {name: np.asarray(value)[test] for name, value in params.items()}
            scorer, found = check_scoring(self, self.scoring), []
            for alpha, coefs, intercepts in zip(self.alphas_, *fits, strict=True):
                model = Ridge(alpha, fit_intercept=self.fit_intercept)
                model._store(data, coefs, intercepts)
                found.append(scorer(model, X, y, **held_out))
            return np.array(found)

        self._score_per_loss = -1.0
        by_fold = on_blas_threads(scores, range(len(folds.splits)), "Cross-validating")
        return Curve.of_folds(self.alphas_, -np.transpose(by_fold))

    def _choose(self, data: Data, whole: RidgePath, curves: list[Curve]) -> None:
        picks = np.array([curve.choose(self.rule) for curve in curves])
        scores = self._score_per_loss * np.array([curve.mean for curve in curves])
        alphas, scores = self.alphas_[picks], scores[np.arange(len(picks)), picks]
        self.alpha_ = alphas if len(curves) > 1 else float(alphas[0])
        self.best_score_ = (
            scores if self.alpha_per_target and not data.y_is_vector else float(scores[0])
        )
        targets = np.arange(data.y.shape[1])
        picks, (coefs, intercepts) = np.resize(picks, len(targets)), whole.fits(self.alphas_)
        self._store(data, coefs[picks, targets], intercepts[picks, targets])
        self._curves = [curves[target % len(curves)] for target in targets]
        self._traces = [
            Trace(self.alphas_, coefs[:, t].astype(np.float32), whole.spread, self.alphas_[pick])
            for t, pick in enumerate(picks)
        ]
        lower = "It hardly shrinks at all: these data are best fitted with no penalty."
        higher = "It shrinks the coefficients to almost zero: no column improved the fit."
        if self.alphas is not None:
            cure = "Add {} alphas, or leave alphas out to derive them from the data."
            lower, higher = cure.format("smaller"), cure.format("larger")
        for curve in curves:
            curve.warn_at_edge(lower=lower, higher=higher)

    def plot_path(self, *, target: int | None = None, ax: Any = None) -> Any:
        """Draw each coefficient against alpha, per standard deviation of its column."""
        target = self._target(target)
        return path_plot(self, self._traces[target], ax)

    def plot_cv(self, *, target: int | None = None, ax: Any = None) -> Any:
        """Draw the held-out error or score against alpha, with its standard error."""
        from whyfit._linear.plot_paths import draw_cv

        target = self._target(target if self.alpha_per_target else target or 0)
        curve, sign, label = self._curves[target], 1, "mean squared error"
        if self.cv is not None or self.scoring is not None:
            name = self.scoring if isinstance(self.scoring, str) else "score"
            sign, label = -1, f"{'R²' if self.scoring is None else name} (higher is better)"
        return draw_cv(
            curve.alphas,
            sign * curve.mean,
            curve.std_error,
            chosen=self._traces[target].chosen,
            best=curve.alphas[curve.best],
            y_label=f"Held-out {label}",
            title=f"RidgeCV: {'leave-one-out' if self.cv is None else 'cross-validation'}",
            ax=ax,
        )

    def get_metadata_routing(self) -> Any:
        """Where scikit-learn's metadata routing sends the keywords of `fit`."""
        router = splitter_router(self)
        if self.scoring is None:
            return router
        mapping = MethodMapping().add(caller="fit", callee="score")
        return router.add(scorer=check_scoring(self, self.scoring), method_mapping=mapping)
