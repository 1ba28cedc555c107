"""Each loss's value, and each row's part in its sampling error."""

from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._losses.concordance import discordance
from whyfit._predictor.thresholds import Threshold

# A true class with probability 0 costs this much, as in scikit-learn.
_LARGEST_LOG_LOSS = -float(np.log(np.finfo(np.float64).eps))
_LEAST_MEAN = float(np.finfo(np.float32).tiny)  # for a booster's, if it has underflowed
_LARGEST_LOSS = 1e302  # which leaves room for sums over rows and repeats
_LEAST_AMOUNT = 1e-150  # whose square still has all its digits


class Score(NamedTuple):
    value: float
    # [n], summing to zero: the value's sampling error is that of their mean. None if unknown.
    influence: Floats | None


def mean_of(per_row: Floats, weights: Floats | None) -> Score:
    with np.errstate(over="ignore"):
        value = float(np.average(per_row, weights=weights))
    if abs(value) > _LARGEST_LOSS:
        raise ValueError(
            "The loss is too large to compute. Divide y and the model's predictions, or any very "
            "large weights, by a constant, or use a loss that squares nothing, such as 'mae'."
        )
    influence = per_row - value
    return Score(value, influence if weights is None else influence * (weights / weights.mean()))


def squared(target: Array, outputs: Floats, weights: Floats | None) -> Score:
    with np.errstate(over="ignore"):
        score = mean_of(np.square(outputs - target.reshape(outputs.shape)).sum(axis=1), weights)
    if score.value < _LEAST_AMOUNT**2 and 0 < np.abs(target).max() < _LEAST_AMOUNT:
        raise ValueError(
            "y is too small to square. Multiply it and the model's predictions by a constant, or "
            "use loss='mae'."
        )
    return score


def absolute(target: Array, outputs: Floats, weights: Floats | None) -> Score:
    return mean_of(np.abs(outputs[:, 0] - target), weights)


def pinball(level: float, target: Array, outputs: Floats, weights: Floats | None) -> Score:
    miss = target - outputs[:, 0]
    return mean_of(np.maximum(level * miss, (level - 1) * miss), weights)


def deviance(power: float, y: Array, outputs: Floats, weights: Floats | None) -> Score:
    mean = np.where(outputs > 0, outputs, _LEAST_MEAN)[:, 0]
    if power == 1:
        half = special.xlogy(y, y / mean) - y + mean
    elif power == 2:
        half = np.log(mean / y) + y / mean - 1
    else:
        one, two = 1 - power, 2 - power
        half = y**two / (one * two) - y * mean**one / one + mean**two / two
    return mean_of(2 * half, weights)


def discordant(sign: float, times: Array, outputs: Floats, weights: Floats | None) -> Score:
    weights = np.ones(len(times)) if weights is None else weights
    return Score(*discordance(times, sign * outputs[:, 0], weights))


def log_loss(truth: Bools, outputs: Floats, weights: Floats | None) -> Score:
    first = outputs[:, 0]
    chance = outputs[truth] if truth.ndim == 2 else np.where(truth, first, 1 - first)
    return mean_of(-np.log(np.maximum(chance, np.exp(-_LARGEST_LOG_LOSS))), weights)


def log_loss_of_odds(truth: Bools, outputs: Floats, weights: Floats | None) -> Score:
    per_row = np.logaddexp(0, np.where(truth, -outputs[:, 0], outputs[:, 0]))
    return mean_of(np.minimum(per_row, _LARGEST_LOG_LOSS), weights)


def wrong(position: int | None, classes: Ints, outputs: Floats, weights: Floats | None) -> Score:
    decided = outputs[:, 0]
    if position is None:
        return mean_of((decided != classes).astype(np.float64), weights)
    return mean_of(((decided == position) != (classes == position)).astype(np.float64), weights)


def wrong_side(rule: Threshold, truth: Bools, outputs: Floats, weights: Floats | None) -> Score:
    return mean_of((rule.holds(outputs[:, 0]) != truth).astype(np.float64), weights)


def auc_shortfall(truth: Bools, outputs: Floats, weights: Floats | None) -> Score:
    """One minus the AUC, averaged over the classes that are present if there are several."""
    weights = np.ones(len(truth)) if weights is None else weights
    parts = [
        _delong(is_class, scores, weights)
        for is_class, scores in zip(truth.reshape(outputs.shape).T, outputs.T, strict=True)
        if weights[is_class].any() and weights[~is_class].any()
    ]
    if not parts:
        raise ValueError(
            "The AUC needs rows of both classes, but the rows that are scored have only one; "
            "pass more rows, or choose another loss."
        )
    values, influences = zip(*parts, strict=True)
    return Score(float(np.mean(values)), np.mean(influences, axis=0))


def _delong(truth: Bools, scores: Floats, weights: Floats) -> tuple[float, Floats]:
    """The share of pairs in the wrong order, and each row's part in it (DeLong et al., 1988)."""
    level = np.unique(scores, return_inverse=True)[1]
    share = weights / np.where(truth, weights[truth].sum(), weights[~truth].sum())
    positive, negative = np.bincount(level, share * truth), np.bincount(level, share * ~truth)
    positive_below = np.cumsum(positive) - positive / 2
    negative_above = np.cumsum(negative[::-1])[::-1] - negative / 2
    value = float((positive * negative_above).sum())
    outranked = np.where(truth, negative_above[level], positive_below[level])
    return value, (outranked - value) * share * len(truth)
