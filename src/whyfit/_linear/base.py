"""What the estimators share: prediction, fitted attributes and warnings of a poor fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from whyfit._arrays import Array, Floats
from whyfit._checks import counted, warn, whole_number
from whyfit._linear.inputs import Data, numbers_only
from whyfit._linear.partitioned import lazy_predictions, score_in_one_pass
from whyfit._solver.least_squares.active_set import Solutions, Stopping
from whyfit._solver.path import CertifiedFit
from whyfit._table.partitions import is_dask


def keep_options(arguments: dict[str, Any]) -> None:
    """Store the ``locals()`` of an estimator's `__init__` unchanged, as scikit-learn asks."""
    vars(arguments["self"]).update({k: v for k, v in arguments.items() if k != "self"})


class LinearRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    _several_targets = True

    def predict(self, X: Any) -> Floats:
        """``X @ coef_.T + intercept_``; lazy for a Dask frame or array."""
        check_is_fitted(self, "coef_")
        if is_dask(X):
            return lazy_predictions(self, X)  # type: ignore[no-any-return]
        layouts, dtypes = ["csr", "csc", "coo"], [np.float64, np.float32]
        with numbers_only():
            X = validate_data(self, X, accept_sparse=layouts, dtype=dtypes, reset=False)
        predictions: Floats = X @ self.coef_.T + self.intercept_
        return predictions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions; in one pass if X and y are Dask collections."""
        if not (is_dask(X) and is_dask(y)):
            return float(super().score(X, y, sample_weight))
        check_is_fitted(self, "coef_")
        return score_in_one_pass(self, X, y, sample_weight)

    def _store(self, data: Data, coefs: Floats, intercepts: Floats) -> None:
        """Set the fitted attributes from ``coefs[target, column]``, in scikit-learn's shapes."""
        coefs, intercepts = coefs.astype(data.X.dtype), intercepts.astype(data.X.dtype)
        self.coef_ = coefs[0] if len(coefs) == 1 else coefs
        self.intercept_: Any = intercepts[0] if data.y_is_vector else intercepts
        if not self.fit_intercept:
            self.intercept_ = 0.0
        counts = np.count_nonzero(coefs, axis=1)
        self.n_nonzero_ = int(counts[0]) if len(coefs) == 1 else counts

    def _target(self, target: int | None) -> int:
        """The position of the target to draw."""
        check_is_fitted(self, "coef_")
        count = len(np.atleast_2d(self.coef_))
        if target is None and count == 1:
            return 0
        if target is None or whole_number("target", target, minimum=0) >= count:
            raise ValueError(f"Pass a target from 0 to {count - 1} to draw; got {target}.")
        return target

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags


class LogOddsClassifier(ClassifierMixin):  # type: ignore[misc]
    """Subclasses give `classes_` and `_scores`: one column for two classes, or one for each."""

    _has_logistic_link = True
    classes_: Array
    _scores: Callable[[Any], Floats]

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second class; with more than two classes, each class's score."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, accurate even where that rounds to 0 or 1."""
        scores = self._scores(X)
        if scores.shape[1] == 1:
            return np.asarray(special.log_expit(scores * [-1.0, 1.0]))
        return np.asarray(special.log_softmax(scores, axis=1))

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        scores = self._scores(X)
        if scores.shape[1] == 1:
            return np.asarray(special.expit(scores * [-1.0, 1.0]))
        return np.asarray(special.softmax(scores, axis=1))

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        scores = self._scores(X)
        best = (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[best])


def warn_if_unsettled(solution: CertifiedFit, cure: str) -> None:
    if solution.separated:
        warn(
            "The unpenalised columns separate the classes, or rows whose y is 0 from the rest, so "
            "their coefficients have no finite best value and those returned are arbitrary in "
            "size. Use an alpha above 0, and a penalty_factor above 0 for those columns.",
            ConvergenceWarning,
        )
    elif solution.gap > solution.goal:
        warn(
            f"The fit stopped after {counted(solution.steps, 'Newton step')} with a duality gap of "
            f"{solution.gap:.2e}, above the {solution.goal:.2e} that was asked for. {cure}",
            ConvergenceWarning,
        )


def shortfall(path: Solutions, alphas: Floats, total: float, stopping: Stopping) -> str | None:
    """What to tell the user if some duality gap is above the tolerance."""
    worst = int(np.argmax(path.gaps))
    # The floor spares a fit that is exact to rounding from a tolerance that is finer still.
    if path.gaps[worst] <= max(stopping.gap(total), 1e-10 * total):
        return None
    cure = (
        f"Raise max_iter above {stopping.max_iter:,}, or raise tol or alpha."
        if path.rounds[worst] >= stopping.max_iter
        else "The columns are too nearly collinear to do better; raise alpha or tol, or use Ridge."
    )
    return (
        f"The fit did not converge at alpha={alphas[worst]:.3g}: the duality gap is "
        f"{2 * path.gaps[worst] / total:.2g} of the objective at zero, and tol is "
        f"{stopping.tol:.2g}. {cure}"
    )


def warn_of_shortfall(*messages: str | None) -> None:
    """One warning for a whole call, from the caller's own thread."""
    if message := next(filter(None, messages), None):
        warn(message, ConvergenceWarning)
