"""Each metric on some of the rows, with its interval and its influence function."""

from collections.abc import Callable

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._confidence import Z_95
from whyfit._estimates import unit_of
from whyfit._losses import formulas
from whyfit._losses.formulas import Score
from whyfit._performance.intervals import (
    Estimate,
    Part,
    bounded,
    error_of,
    reaches,
    share,
    skewed,
    step_of,
)
from whyfit._performance.ks import ks_distance
from whyfit._performance.outcomes import predicts_y
from whyfit._performance.predictions import Judged, Predictions

# 1 where higher is better, -1 where lower is, and 0 where neither is. This is their order too.
DIRECTIONS = {
    "auc": 1,
    "gini": 1,
    "ks": 1,
    "concordance": 1,
    "log_loss": -1,
    "brier": -1,
    "deviance": -1,
    "pinball": -1,
    "coverage": 0,
    "rmse": -1,
    "mae": -1,
    "r2": 1,
    "actual_to_expected": 0,
    "accuracy": 1,
    "precision": 1,
    "recall": 1,
    "decision_rate": 0,
}


def estimates(said: Predictions, part: Part, *, is_guess: bool = False) -> dict[str, Estimate]:
    """The same names for every part. One that these rows cannot give is NaN."""
    found: dict[str, Estimate] = {}
    for name, judged in said.losses.items():
        found |= _OF_LOSS.get(name, _mean_loss)(name, judged, part)
    rates = said.rates
    if rates is not None and predicts_y(said.model) and not said.has_many_classes:
        assert rates.actual is not None
        if rates.actual.min() >= 0:  # a ratio of sums that may cancel says nothing
            found["actual_to_expected"] = rates.actual_to_expected(part)
    if said.decisions is None:
        return found
    decided, actual = said.decisions.said[part.at], said.decisions.actual
    if actual is not None:
        actual = actual[part.at]
        found["accuracy"] = share(decided == actual, part)
        if is_guess:  # it flags all rows or none, so the rest would say nothing
            return found
        if said.has_many_classes:
            found["precision"] = _macro(decided, actual, part)
            found["recall"] = _macro(actual, decided, part)
            return found
        found["precision"] = share(actual, part, among=decided, joins=True)
        found["recall"] = share(decided, part, among=actual)
    return found | {"decision_rate": share(decided, part)}


def _cut(judged: Judged, part: Part) -> tuple[Array, Floats]:
    return judged.loss.target[part.at], judged.outputs[part.at]


def _mean_loss(name: str, judged: Judged, part: Part) -> dict[str, Estimate]:
    target, outputs = _cut(judged, part)
    score, lean = judged.loss.rule(target, outputs, part.weights), 0.0
    if target.dtype == bool and target.ndim == 1 and (target.all() or not target.any()):
        # The rows show nothing of what one of the other class would cost, so it is tried.
        lean = (judged.loss.rule(~target, outputs, part.weights).value - score.value) / part.size
    found = {name: skewed(score, part, lean=lean)}
    if name == "pinball":
        found["coverage"] = share(target <= outputs[:, 0], part)
    return found


def _squares(name: str, judged: Judged, part: Part) -> dict[str, Estimate]:
    """The root mean squared error, and R² about these rows' own mean."""
    target, outputs = _cut(judged, part)
    unit = float(max(unit_of(target), unit_of(outputs)))  # so that squares stay in range
    target, weights = target / unit, part.weights
    misses = formulas.squared(target, outputs / unit, weights)
    spread = formulas.mean_of(np.square(target - np.average(target, weights=weights)), weights)
    assert misses.influence is not None and spread.influence is not None
    root, low, high = map(float, np.sqrt(skewed(misses, part)[:3]))
    rmse = Estimate(root, low, high, misses.influence / (2 * root or 1.0)).scaled(unit)
    if not np.ptp(target):
        return {name: rmse, "r2": Estimate()}
    left = misses.value / spread.value
    influence = (misses.influence - left * spread.influence) / spread.value
    reach = np.minimum(Z_95 * error_of(influence, part, "skew") / (left or 1.0), 700)  # of its log
    low, high = left * float(np.exp(-reach)), left * float(np.exp(reach))
    return {name: rmse, "r2": Estimate(left, low, high, influence).scaled(-1, 1)}


def _pairs(name: str, judged: Judged, part: Part) -> dict[str, Estimate]:
    """The share of pairs in the right order, and for two classes what else their order gives."""
    target, outputs = _cut(judged, part)
    try:
        wrong = judged.loss.rule(target, outputs, part.weights)
        if is_tied := (outputs == outputs[0]).all():  # exactly, where the sums leave some rounding
            wrong = Score(0.5, np.zeros(len(target)))
    except ValueError:  # these rows hold no such pair
        right = Estimate()
    else:
        sides = [target > 0] if name == "concordance" else [target, ~target]
        sides = sides if target.ndim == 1 else list(target.T[target.any(axis=0)])
        size = min(part.take(np.flatnonzero(side)).size for side in sides)
        # In a mean over the classes, the rarest counts for only its part.
        right = bounded(wrong, part, size * len(sides) ** (target.ndim - 1)).scaled(-1, 1)
        if is_tied and (judged.outputs == outputs[0]).all():  # a constant has no luck
            right = Estimate(0.5, 0.5, 0.5, wrong.influence)
    if name == "concordance" or target.ndim == 2:
        return {name: right}
    ks = ks_distance(target, outputs[:, 0], part)
    return {name: right, "gini": right.scaled(2, -1), "ks": ks}


def _macro(among: Ints, other: Ints, part: Part) -> Estimate:
    """The share of each class of `among` that `other` agrees with, averaged over the classes.

    As in scikit-learn, a class that only `other` has counts as 0, though it may have any share.
    """
    classes, hits = np.union1d(among, other), among == other
    own, count = np.searchsorted(classes, among), len(classes)
    weights = part.weights / np.bincount(own, part.weights)[own]
    shares, squares = np.array([np.bincount(own, weights * one, count) for one in (hits, weights)])
    sizes = 1 / np.where(squares > 0, squares, np.inf)
    influence = (hits - shares[own]) * weights * len(own)
    total = float(shares.sum())
    down, up = map(np.linalg.norm, reaches(shares, sizes, error_of(influence, part)))
    step = float(np.linalg.norm(step_of(shares, sizes)))
    return Estimate(total, total - float(down), total + float(up), influence, step).scaled(
        1 / count
    )


_OF_LOSS: dict[str, Callable[[str, Judged, Part], dict[str, Estimate]]] = {
    "rmse": _squares,
    "auc": _pairs,
    "concordance": _pairs,
}
