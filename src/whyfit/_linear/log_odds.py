"""What every classifier here shares: probabilities from scores, and the warning of a poor fit."""

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from whyfit._arrays import Array, Floats
from whyfit._checks import counted, warn
from whyfit._kernels.logistic.solver import Solution


class LogOddsClassifier(ClassifierMixin):  # type: ignore[misc]
    """Subclasses give `classes_` and `_scores`: one column for two classes, or one for each."""

    _has_logistic_link = True
    classes_: Array

    def _scores(self, X: Any) -> Floats:
        raise NotImplementedError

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


def warn_if_unsettled(solution: Solution, cure: str) -> None:
    if solution.runaway:
        warn(
            "The unpenalised columns separate the classes, so their coefficients have no finite "
            "best value and those returned are arbitrary in size. Use an alpha above 0, and a "
            "penalty_factor above 0 for those columns.",
            ConvergenceWarning,
        )
    elif solution.gap > solution.goal:
        warn(
            f"The fit stopped after {counted(solution.steps, 'Newton step')} with a duality gap of "
            f"{solution.gap:.2e}, above the {solution.goal:.2e} that was asked for. {cure}",
            ConvergenceWarning,
        )
