"""Logistic and multinomial regression under an elastic net."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from whyfit._arrays import Array
from whyfit._checks import listing, real_number
from whyfit._linear.base import LogOddsClassifier, keep_options
from whyfit._linear.inputs import read_data
from whyfit._linear.net import Net, NetBase, NetCV, NetProblem
from whyfit._linear.table.target import class_target, shares_of
from whyfit._solver.family import Datafit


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


class LogisticBase(LogOddsClassifier, NetBase):
    def _problem(self, X: Any, y: Any, sample_weight: Any, *, reset: bool = True) -> NetProblem:
        y = validate_data(self, y=y) if reset else column_or_1d(y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if not (reset or np.array_equal(classes, self.classes_)):
            raise ValueError(
                f"y has the classes {listing(classes.tolist())}, but the model was fitted on "
                f"{listing(self.classes_.tolist())}; pass the training data."
            )
        data = read_data(self, X, codes, sample_weight, self.penalty_factor, reset=reset)
        loss = class_target(y, shares_of(data.weights, len(y))).loss
        loss = weighted_by_class(loss, classes, self.class_weight)
        self.classes_: Array = classes
        return NetProblem(self, data, loss)


class LogisticNet(LogisticBase, Net):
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
        keep_options(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense or sparse matrix. Whole weights give the fit of repeated rows."""
        self._fit(self._problem(X, y, sample_weight))
        return self

    def plot_path(self, X: Any, y: Any, *, sample_weight: Any = None, ax: Any = None) -> Any:
        """Draw the coefficients that other alphas would give on the training data."""
        check_is_fitted(self, "coef_")
        return self._plot_path(self._problem(X, y, sample_weight, reset=False), ax)


class LogisticNetCV(LogisticBase, NetCV):
    """`LogisticNet`, with alpha and `l1_ratio` chosen by cross-validated log loss.

    It costs `cv` paths for each `l1_ratio` and one more, run on threads. The least held-out loss is
    optimistic as an estimate of future loss, since it was used to choose.

    Parameters
    ----------
    l1_ratio
        The lasso's share of the penalty, or a list to choose from.
    alphas
        The alphas to try, or how many, starting at the weakest that removes every column.
    eps
        The smallest alpha of that grid, as a share of the largest.
    cv
        A number of stratified folds, any scikit-learn splitter, or pairs of row positions.
    rule
        ``"min"`` takes the alpha with the least held-out loss, ``"1se"`` the largest within one
        standard error of that.
    fit_intercept, standardize, penalty_factor, class_weight, tol, max_iter
        As for `LogisticNet`. Standardising is done inside each fold, and the weights count in the
        held-out loss too.
    n_jobs
        Threads, by default those of `settings`.

    Attributes
    ----------
    alpha_, l1_ratio_
        What was chosen.
    alphas_, loss_path_
        The grid, descending, and the held-out loss ``[alpha, fold]``. With several values of
        `l1_ratio`, both have a first axis for those.
    coef_path_
        The coefficients ``[alpha, score, column]`` on all rows, for the chosen `l1_ratio`.
    coef_, intercept_, dual_gap_, n_nonzero_, n_iter_
        As for `LogisticNet`.

    Examples
    --------
    >>> import whyfit as wf
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = wf.LogisticNetCV(l1_ratio=1.0, standardize=True, rule="1se").fit(X, y)
    >>> model.coef_.shape, model.score(X, y) > 0.98
    ((3, 13), True)
    """

    _loss_name = "log loss"

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        class_weight: Any = None,
        tol: float = 1e-6,
        max_iter: int = 200,
        n_jobs: int | None = None,
    ) -> None:
        keep_options(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, then fit all rows. `groups` goes to the splitter."""
        problem = self._problem(X, y, sample_weight)
        self._fit(problem, self.classes_[problem.loss.targets.astype(np.intp)], groups)
        return self
