"""What a model decided or expected for each row, beside what happened."""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._losses.formulas import Score, mean_of
from whyfit._losses.losses import class_positions
from whyfit._performance.intervals import Estimate, Part, share, skewed
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.decisions import decided_for
from whyfit._predictor.wrappers import final_step, is_a


class Outcomes(NamedTuple):
    """Both are for each unit of exposure, which is then a part of the weights."""

    said: Array  # booleans, for decisions
    actual: Array | None  # booleans, for a class; None if it is not known, or on another scale
    exposure: Floats | None = None

    def weighted(self, part: Part) -> Part:
        exposure = self.exposure
        return part if exposure is None else part._replace(weights=part.weights * exposure[part.at])

    def means(self, part: Part) -> tuple[float, ...]:
        """What was said, and if it is known, what happened and how far apart the two are."""
        said, weights = 1.0 * self.said[part.at], self.weighted(part).weights
        actual = None if self.actual is None else 1.0 * self.actual[part.at]
        each = [said] if actual is None else [said, actual, np.abs(said - actual)]
        return tuple(float(own @ weights / (weights.sum() or np.nan)) for own in each)

    def mean_actual(self, part: Part) -> Estimate:
        assert self.actual is not None
        actual, own = self.actual[part.at], self.weighted(part)
        if actual.dtype == bool:
            return share(actual, own)
        least = -np.inf if (actual < 0).any() else 0.0
        return skewed(mean_of(actual, own.weights), own, lean=self._unseen(part), least=least)

    def actual_to_expected(self, part: Part) -> Estimate:
        assert self.actual is not None
        (expected, mean, _), own = self.means(part), self.weighted(part)
        if not expected > 0:
            return Estimate()
        # The predictions come from the same rows, so only the misses make the ratio unsure.
        ratio, actual = mean / expected, self.actual[part.at]
        misses = mean_of((actual - ratio * self.said[part.at]) / expected, own.weights)
        lean = self._unseen(part) / expected
        if actual.dtype == bool and actual.all():
            lean = -1 / (part.size * expected)
        return skewed(Score(ratio, misses.influence), own, lean=lean)

    def _unseen(self, part: Part) -> float:
        """Rows with no event show no variance. This is how far one event would move their mean."""
        assert self.actual is not None
        if self.actual[part.at].any():
            return 0.0
        totals = np.abs(self.actual * (1.0 if self.exposure is None else self.exposure))
        event = float(np.average(totals, weights=totals / totals.max())) if totals.any() else 1.0
        own = self.weighted(part)
        return float(event * part.weights.sum() / own.weights.sum() / part.size)


def predicts_y(model: BoundModel) -> bool:
    """A hazard, a rank or an outlier's score is not on y's scale, nor is a censored time."""
    finds_outliers = is_a(final_step(model.adapter.model), "OutlierMixin")
    return model.adapter.family not in ("cox", "aft", "ranking") and not finds_outliers


def exposure_of(model: BoundModel, values: Floats) -> Floats:
    """What each row's prediction is in proportion to: its exposure, or else 1."""
    return np.ones(len(values)) if model.exposure is None else values[:, model.exposure]


def cases_of(model: BoundModel, y: Array) -> Array:
    """The rows that really have the label or, for a regressor, are above the threshold."""
    if model.adapter.classes:
        return np.asarray(class_positions(model, y) == model.position)
    rule = model.threshold()
    return rule.holds(y) if rule is not None and rule.units == "prediction" else np.asarray(y == 1)


def decisions_of(model: BoundModel, values: Floats, y: Array | None) -> Outcomes:
    is_known = y is not None and predicts_y(model)
    return Outcomes(decided_for(model, values), cases_of(model, y) if is_known else None)  # type: ignore[arg-type]


def rates_of(model: BoundModel, values: Floats, said: Floats, y: Array | None) -> Outcomes:
    """Amounts. A group that is exposed for longer is not taken to be riskier for that."""
    exposure = exposure_of(model, values)
    actual = y / exposure if y is not None and predicts_y(model) else None
    return Outcomes(said / exposure, actual, None if model.exposure is None else exposure)


def hazards_of(risks: Floats, y: Floats, weights: Floats) -> Outcomes:
    """With the baseline's cumulative hazard as the exposure, Cox's is a Poisson model of events."""
    exposure = breslow(y, risks, weights)
    return Outcomes(risks, (y > 0) / np.where(exposure > 0, exposure, 1.0), exposure)


def breslow(y: Floats, risks: Floats, weights: Floats) -> Floats:
    """The baseline's cumulative hazard at each row's time, which is negative if censored."""
    time = np.unique(np.abs(y), return_inverse=True)[1]
    at_risk = np.bincount(time, weights * risks)[::-1].cumsum()[::-1]
    return np.asarray((np.bincount(time, weights * (y > 0)) / at_risk).cumsum()[time])
