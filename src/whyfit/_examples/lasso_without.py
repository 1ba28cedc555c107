"""The exact lasso fit without one row, where that changes which coefficients are zero."""

import numpy as np

from whyfit._arrays import Floats
from whyfit._model.objective import Objective

_MOST_INPUTS = 2000
_MOST_PIVOTS = 50
_SLACK = 1e-9


class LassoWithout:
    """An active-set search that starts from the full fit, and so needs only a few pivots."""

    def __init__(self, own: Objective) -> None:
        self.own, weighted = own, own.inputs.T * own.weights
        self.gram, self.moment = weighted @ own.inputs, weighted @ own.targets[:, 0]
        self.total = float(own.weights.sum())
        self.kinked = (own.lasso[:, 0] > 0) | (own.positive & (np.arange(len(own.coefs)) > 0))
        self.free = ~self.kinked & (np.diag(self.gram) > 0)
        self.slack = _SLACK * np.sqrt(np.diag(self.gram)) * np.hypot.reduce(own.targets[:, 0])

    @staticmethod
    def serves(own: Objective) -> bool:
        ungrouped = len(np.unique(own.block)) == own.block.size
        has_kinks = own.positive or bool(own.lasso.any())
        return has_kinks and ungrouped and not own.classifies and len(own.coefs) <= _MOST_INPUTS

    def change(self, row: int) -> Floats | None:
        """How the coefficients move; None if the search does not end at a minimum."""
        own = self.own
        x, weight = own.inputs[row], own.weights[row]
        multiple = self.total - weight if own.per_row else 1.0
        lasso, ridge = multiple * own.lasso[:, 0], multiple * own.ridge[:, 0]
        moment, coefs = self.moment - weight * own.targets[row, 0] * x, own.coefs[:, 0].copy()
        signs = np.sign(coefs) * self.kinked
        for _ in range(_MOST_PIVOTS):
            used = self.free | (signs != 0)
            cross = self.gram[:, used] - weight * np.outer(x, x[used])
            goal = np.zeros(len(coefs))
            try:
                curvature = cross[used] + np.diag(ridge[used])
                goal[used] = np.linalg.solve(curvature, (moment - lasso * signs)[used])
            except np.linalg.LinAlgError:
                return None
            crossing = np.flatnonzero(goal * signs < 0)
            if len(crossing):
                shares = coefs[crossing] / (coefs[crossing] - goal[crossing])
                coefs += shares.min() * (goal - coefs)
                first = crossing[shares.argmin()]
                coefs[first] = signs[first] = 0.0
                continue
            coefs, pull = goal, moment - cross @ goal[used]
            excess = np.where(used, 0, (pull if own.positive else abs(pull)) - lasso - self.slack)
            if excess.max() <= 0:
                return np.asarray(coefs - own.coefs[:, 0])
            signs[excess.argmax()] = np.sign(pull[excess.argmax()])
        return None
