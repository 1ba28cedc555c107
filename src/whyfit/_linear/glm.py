"""Poisson, gamma and Tweedie regression under an elastic net."""

import numbers
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from whyfit._arrays import Floats
from whyfit._checks import counted, one_of
from whyfit._linear.base import keep_options
from whyfit._linear.inputs import read_data
from whyfit._linear.net import Net, NetBase, NetCV, NetProblem
from whyfit._linear.table.target import POWERS, numeric_target, power_of, shares_of
from whyfit._solver.family import Datafit, GaussianLoss, TweedieLoss
from whyfit._table import read_vector, read_weights

_LARGEST_SCORE = 700.0  # its exponential is still finite


def _read_numbers(vector: Any, rows: int, what: str) -> Floats:
    given = read_vector(vector, rows, what)
    with suppress(TypeError, ValueError):
        if given.dtype.kind not in "mMc":
            return given.astype(np.float64)
    raise TypeError(f"{what} must hold numbers; got {given[0]!r}. Convert it.")


def _read_offset(offset: Any, rows: int) -> Floats | None:
    if offset is None:
        return None
    if isinstance(offset, str):
        raise TypeError(
            f"offset must hold one number for each row; got the text {offset!r}. Pass the numbers "
            "and leave them out of X, or use fit_linear, which takes a column's name."
        )
    given = np.full(rows, offset) if isinstance(offset, numbers.Real) else offset
    offsets = _read_numbers(given, rows, "offset")
    if len(bad := np.flatnonzero(~np.isfinite(offsets))):
        raise ValueError(
            f"offset is infinite in {counted(len(bad), 'row')}, first at position {bad[0]}. The "
            "log of an exposure of 0 is; drop those rows."
        )
    return offsets


def _loss(y: Floats, weights: Floats | None, offset: Any, power: float) -> Datafit:
    shares, offsets = shares_of(weights, len(y)), _read_offset(offset, len(y))
    if power:
        return numeric_target(y, shares, offsets, power).loss
    return GaussianLoss(y, shares, offsets=offsets)


class GLMBase(RegressorMixin, NetBase):  # type: ignore[misc]
    def _problem(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, *, reset: bool = True
    ) -> NetProblem:
        if self.family in ("binomial", "multinomial"):
            raise ValueError(f"family={self.family!r} is for classes; use LogisticNet for those.")
        family = one_of("family", self.family, tuple(POWERS))
        power = power_of(family, self.power)
        data = read_data(self, X, y, sample_weight, self.penalty_factor, reset=reset)
        y = data.y[:, 0] if data.y_is_vector else column_or_1d(data.y, warn=True)
        loss = _loss(y, data.weights, offset, power)
        if isinstance(loss, TweedieLoss):
            loss.refuse_overflow(self.fit_intercept)
        if reset:
            self.family_, self.power_, self.fitted_with_offset_ = family, power, offset is not None
        return NetProblem(self, data, loss)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The expected y. Without an offset, that is for one unit of exposure."""
        scores = self._scores(X)[:, 0]
        if (offsets := _read_offset(offset, len(scores))) is not None:
            scores += offsets
        return np.exp(np.minimum(scores, _LARGEST_SCORE)) if self.power_ else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D²: the share of the deviance explained, against an intercept with the same offset."""
        scores = self._scores(X)
        y, weights = _read_numbers(y, len(scores), "y"), read_weights(sample_weight, len(scores))
        loss = _loss(y, weights, offset, self.power_)
        missed, total = loss.at(scores)[0], loss.at(0 * scores + loss.best_constant())[0]
        return 1 - missed / total if total > 0 else float(missed == 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


class GLMNet(GLMBase, Net):
    """Poisson, gamma or Tweedie regression, with a log link and the penalty of `ElasticNet`.

    The expected y is ``exp(X @ coef_ + intercept_ + offset)``, so one more unit of a column
    multiplies it by the exponential of its coefficient. As in glum, the fit minimises the weighted
    mean half deviance plus::

        alpha * sum_j penalty_factor[j] * (l1_ratio * |w_j| + (1 - l1_ratio) * w_j**2 / 2)

    The deviance grows as ``y ** (2 - power)``, so except for the gamma family a good alpha depends
    on the units of y. Coefficients are shrunk towards zero, and of several correlated columns the
    lasso may keep any one.

    Parameters
    ----------
    alpha, l1_ratio
        The strength of the penalty, where 0 gives maximum likelihood, and the lasso's share of it.
    family
        ``"poisson"`` for counts, ``"gamma"`` for amounts above 0, or ``"tweedie"`` for amounts
        with zeros. ``"gaussian"`` is least squares, with no link. For classes, see `LogisticNet`.
    power
        For ``"tweedie"``: the variance grows as the mean to this power, from 1 (Poisson) to 2
        (gamma).
    positive
        Keep every coefficient at or above zero.
    fit_intercept, standardize, penalty_factor, tol, max_iter, warm_start
        As for `LogisticNet`.

    Attributes
    ----------
    coef_, intercept_
        A coefficient for each column, and a number.
    dual_gap_
        A proven bound on how far the objective is above its minimum.
    family_, power_, fitted_with_offset_
        What was fitted. The power is 0 for ``"gaussian"``.
    n_nonzero_, n_iter_
        How many coefficients are not zero, and the Newton steps taken at `alpha`.

    References
    ----------
    Friedman, Hastie and Tibshirani (2010), Regularization paths for generalized linear models via
    coordinate descent.

    Examples
    --------
    >>> import numpy as np
    >>> import whyfit as wf
    >>> young, claims, years = [[0], [0], [1], [1]], [1, 2, 2, 4], [10, 20, 5, 15]
    >>> model = wf.GLMNet(0.0).fit(young, claims, offset=np.log(years))
    >>> model.predict([[0], [1]]).round(6).tolist()
    [0.1, 0.3]
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 0.5,
        family: str = "poisson",
        power: float = 1.5,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int = 200,
        warm_start: bool = False,
    ) -> None:
        keep_options(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to a dense or sparse matrix. For an exposure, pass its logarithm as `offset`."""
        self._fit(self._problem(X, y, sample_weight, offset))
        return self

    def plot_path(
        self, X: Any, y: Any, *, sample_weight: Any = None, offset: Any = None, ax: Any = None
    ) -> Any:
        """Draw the coefficients that other alphas would give on the training data."""
        check_is_fitted(self, "coef_")
        if self.fitted_with_offset_ and offset is None:
            raise ValueError("The model was fitted with an offset; pass the same one as offset=.")
        return self._plot_path(self._problem(X, y, sample_weight, offset, reset=False), ax)


class GLMNetCV(GLMBase, NetCV):
    """`GLMNet`, with alpha and `l1_ratio` chosen by cross-validated deviance.

    It costs `cv` paths for each `l1_ratio` and one more, run on threads. The least held-out
    deviance is optimistic as an estimate of future deviance, since it was used to choose.

    Parameters
    ----------
    cv
        A number of folds, any scikit-learn splitter, or pairs of row positions.
    l1_ratio, alphas, eps, rule, n_jobs
        As for `LogisticNetCV`.
    family, power, fit_intercept, standardize, penalty_factor, positive, tol, max_iter
        As for `GLMNet`. Standardising is done inside each fold, and weights and offsets count in
        the held-out deviance too.

    Attributes
    ----------
    alpha_, l1_ratio_
        What was chosen.
    alphas_, loss_path_
        The grid, descending, and the held-out mean deviance ``[alpha, fold]``. With several values
        of `l1_ratio`, both have a first axis for those.
    coef_path_
        The coefficients ``[alpha, column]`` on all rows, for the chosen `l1_ratio`.
    coef_, intercept_, dual_gap_, family_, power_, fitted_with_offset_, n_nonzero_, n_iter_
        As for `GLMNet`.

    Examples
    --------
    >>> import whyfit as wf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = wf.GLMNetCV(family="gamma", l1_ratio=1.0, rule="1se").fit(X, y)
    >>> model.n_nonzero_, model.dual_gap_ < 1e-9
    (5, True)
    """

    _loss_name = "mean deviance"

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        family: str = "poisson",
        power: float = 1.5,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int = 200,
        n_jobs: int | None = None,
    ) -> None:
        keep_options(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Choose the penalty, then fit all rows. Rows with one label in `groups` share a fold."""
        problem = self._problem(X, y, sample_weight, offset)
        self._fit(problem, problem.loss.targets, groups)
        return self
