"""From a figure's influence function to the ends of its 95% interval.

A figure that rests on a few events, or on a few large misses, shows too little variance just when
it comes out low. So, as in Wilson's interval, each end uses the variance that would hold there.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._confidence import Z_95
from whyfit._estimates import (
    effective_size,
    share_of,
    standard_error,
    totals_by,
    unit_of,
    wilson_interval,
)
from whyfit._losses.formulas import Score, mean_of

_PRIOR_ROWS = 3
_MANY = 10  # hits, and misses, that show their own weights to be no accident
_SURER = 1.1  # a smaller gain than this is the luck of the estimate


class Part(NamedTuple):
    """Some of the rows, such as a segment."""

    at: Ints | slice
    weights: Floats  # of those rows
    clusters: Ints | None

    def take(self, rows: Ints) -> "Part":
        """`rows` count from the start of this part."""
        at = rows if isinstance(self.at, slice) else self.at[rows]
        return Part(at, self.weights[rows], None if self.clusters is None else self.clusters[rows])

    @property
    def size(self) -> float:
        """How many independent rows it is worth, if a cluster's rows are all alike."""
        return effective_size(totals_by(self.clusters, self.weights))

    @property
    def people(self) -> int:
        return len(totals_by(self.clusters, self.weights))


class Estimate(NamedTuple):
    value: float = np.nan  # NaN where the rows cannot give one
    low: float = np.nan
    high: float = np.nan
    influence: Floats | None = None  # for each of the part's rows
    step: float = 0.0  # of a share of rows or pairs: how far one more row would move it
    excess: float = 0.0  # by how much the value is expected to be too high
    of_ranks: bool = False  # if so, models that rank alike are moved alike by that row

    def scaled(self, factor: float, shift: float = 0.0) -> "Estimate":
        ends = (self.low, self.high)[:: 1 if factor > 0 else -1]
        value, low, high = (factor * one + shift for one in (self.value, *ends))
        influence = None if self.influence is None else factor * self.influence
        step, excess = abs(factor) * self.step, factor * self.excess
        return Estimate(value, low, high, influence, step, excess, self.of_ranks)


def error_of(
    influence: Floats, part: Part, widen: Literal["tails", "skew", "none"] = "tails"
) -> float:
    return float(standard_error(influence, part.clusters, masses=part.weights, widen=widen))


def skewed(score: Score, part: Part, *, lean: float = 0.0, least: float = 0.0) -> Estimate:
    """For a mean, or a ratio of two: the values t with (t - value)² < z² (variance at t).

    The variance is taken to grow by `lean` for each unit of t. Tilting the rows towards a larger
    mean shows that to be their third moment over their second, unless more is known.
    """
    assert score.influence is not None
    error = error_of(score.influence, part)
    if not lean and error > 0:
        draws = totals_by(part.clusters, score.influence)
        unit = float(unit_of(draws))
        squares = np.square(draws / unit)
        lean = float(squares @ draws / squares.sum()) / len(score.influence)
    middle, reach = score.value + Z_95**2 * lean / 2, Z_95 * float(np.hypot(error, Z_95 * lean / 2))
    low, high = np.minimum(middle - reach, score.value), np.maximum(middle + reach, score.value)
    if least == 0 and score.value > 0:  # one huge miss makes the mean unsure, but not perhaps 0
        least = score.value * float(np.exp(-Z_95 * error / score.value))
    return Estimate(score.value, float(np.maximum(low, least)), float(high), score.influence)


def bounded(score: Score, part: Part, size: float) -> Estimate:
    """For a share of pairs, such as the AUC, on the scale of its log-odds.

    The rarer side of the pairs has `size` independent rows. A few of them may look alike by luck,
    so their variance is raised towards Hanley and McNeil's (1982). At 0 or 1 it is all that counts.
    """
    assert score.influence is not None
    value, error = score.value, error_of(score.influence, part)
    if 1e-12 < value < 1 - 1e-12:
        usual = _of_one_row(value) / size
        variance = error**2 + max(usual - error**2, 0.0) * _PRIOR_ROWS / (size + _PRIOR_ROWS)
        reach = Z_95 * np.sqrt(variance) / (value * (1 - value))
        low, high = special.expit(special.logit(value) + np.array([-reach, reach]))
    else:
        low, high = np.clip(wilson_interval(np.array(round(value) * size), np.array(size)), 0, 1)
    ends = float(np.minimum(low, value)), float(np.maximum(high, value))
    step = np.sqrt(_of_one_row((value * size + 0.5) / (size + 1))) / size
    return Estimate(value, *ends, score.influence, float(step), of_ranks=True)


def _of_one_row(value: float) -> float:
    """The variance of a row's own share of pairs, where their mean is `value`."""
    return value * (1 - value) * ((1 - value) / (2 - value) + value / (1 + value)) / 2


def reaches(shares: Floats, sizes: Floats, error: float) -> tuple[Floats, Floats]:
    """How far down and up Wilson's intervals reach, for shares of distinct sets of rows.

    Their squares add up to those of a sum or a difference (Newcombe, 1998). `error` is that sum's
    own, which tells what clusters cost. A share of no rows may be anything.
    """
    shares = shares.clip(0, 1)
    plain = float((shares * (1 - shares))[sizes > 0] @ (1 / sizes[sizes > 0]))
    sizes = sizes * (plain / error**2 if plain > 1e-12 and not error < 1e-12 else 1.0)
    low, high = wilson_interval(shares * sizes, sizes)
    return shares - low, high - shares


def step_of(share: Floats | float, size: Floats | float) -> Floats:
    """How far a share moves as a row joins it. Half a row each way keeps that above 0."""
    usual = (share * size + 0.5) / (size + 1)
    return np.asarray(np.sqrt(usual * (1 - usual)) / np.maximum(size, 1))


def share(hits: Bools, part: Part, among: Bools | None = None, joins: bool = False) -> Estimate:
    """The share of `hits` in the part, or `among` some rows. `joins` if the model picks those."""
    weights = part.weights if among is None else part.weights * among
    if not weights.any():
        return Estimate()
    value, influence = mean_of(1.0 * hits, weights)
    assert influence is not None
    low, high, size = share_of(hits, weights, part.clusters)[1:]
    # That allows for rare hits falling on light rows by luck. If many do, it was the design.
    sides = [weights[side & (weights > 0)] for side in (hits, ~hits)]
    if all(len(own) and effective_size(own) >= _MANY for own in sides):
        error = error_of(influence, part)
        if error > 0 and (plain := value * (1 - value) / error**2) > _SURER * size:
            size = plain
            low, high = map(float, wilson_interval(np.array(value * size), np.array(size)))
    # A row that joins or leaves those `among` moves their share by less than one that turns.
    step = step_of(value, size) if joins else 1 / size
    return Estimate(value, min(low, value), max(high, value), influence, float(step))


def difference(one: Estimate, other: Estimate, part: Part, are_same: bool = False) -> Estimate:
    """The first less the second on the same rows, where their shared luck cancels.

    Two shares that agree on every row seen may still differ on the next, so half a disagreement
    each way is added (Agresti and Min, 2005), unless the two `are_same` model.
    """
    if one.influence is None or other.influence is None:
        return Estimate()
    value, step = one.value - other.value, 0.0 if are_same else max(one.step, other.step)
    if not other.influence.any() and (other.low == other.high or not (step or one.influence.any())):
        # Nothing cancels against a sure figure. Two that saw no event will move with the same one.
        ends = one.low - other.low, one.high - other.high
    else:
        apart = one.influence - other.influence
        if one.of_ranks and one.influence.any():
            step *= min(float(np.linalg.norm(apart) / np.linalg.norm(one.influence)), 1.0)
        error = error_of(apart, part, "none" if step else "tails")
        middle, reach = value - one.excess + other.excess, Z_95 * float(np.hypot(error, step))
        ends = middle - reach, middle + reach
    return Estimate(value, float(np.min([value, *ends])), float(np.max([value, *ends])))
