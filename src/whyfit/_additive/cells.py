"""A column as a few hundred cells at most. Every term is a table over one or two such axes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._linear.table.encoding import LinearEncoding
from whyfit._linear.table.special_codes import is_code, without_codes
from whyfit._table import Schema
from whyfit._table.privacy import FEWEST_ROWS

MOST_STEPS = 250
_FEWEST_IN_A_PAIR = 20  # rows of a level or code that has a coarse cell of its own


@dataclass(frozen=True, eq=False)
class AdditiveAxis:
    """The cells of a column's amounts, of its levels, or of one cycle of its dates.

    Amounts have a step below, between and above the cuts, then a cell for each special code, and
    last one for gaps. Levels have the slots of their `LinearFactor`, whose last is for the unseen.
    """

    position: int  # in the schema
    factor: int | None  # in the encoding's factors; None for amounts
    cuts: Floats  # an amount that equals a cut lies below it
    points: Floats  # a value that stands for each step
    shares: Floats  # of the training weight, in each cell
    counts: Ints  # of the training rows
    coarse: Ints  # each cell's place on the shorter axis that pairs use

    @property
    def steps(self) -> int:
        return len(self.points)

    @property
    def coarse_size(self) -> int:
        return int(self.coarse.max()) + 1

    def cells(self, values: Floats, encoding: LinearEncoding, schema: Schema) -> Array:
        """The cell of each row of a table's matrix."""
        own, codes = values[:, self.position], encoding.special.get(self.position, ())
        if self.factor is not None:
            column = schema.columns[self.position]
            slots = encoding.factors[self.factor].slots(column, without_codes(own, codes))
            return slots.astype(np.uint16)
        cells = np.searchsorted(self.cuts, own).astype(np.uint16)
        for cell, code in enumerate(codes, self.steps):
            cells[is_code(own, code)] = cell
        cells[np.isnan(own)] = self.steps + len(codes)
        return cells


def tally(amounts: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The distinct amounts, ascending, and the weight of each. The weights average 1."""
    if weights is None:
        distinct, counts = np.unique(amounts, return_counts=True)
        totals: Floats = counts.astype(np.float64)
    else:
        distinct, which = np.unique(amounts, return_inverse=True)
        totals = _settled(np.bincount(which, weights).astype(np.float64))
    return distinct[~np.isnan(distinct)], totals[~np.isnan(distinct)]


def _settled(totals: Floats) -> Floats:
    """Without the last bits, which depend on the order of adding and would decide ties."""
    fractions, exponents = np.frexp(totals)
    return np.asarray(np.ldexp(np.round(fractions * 2.0**40), exponents - 40))


def runs_of(totals: Floats, most: int, places: Floats | None = None) -> Ints:
    """Where each of at most `most` runs of neighbours starts.

    Runs have like weights. With `places`, a quarter of the cuts go by distance instead, so that a
    long tail is not one step. A heavy value uses up no more than one run.
    """
    if len(totals) <= most:
        return np.arange(len(totals))
    cap = totals.sum() / most
    for _ in range(3):
        cap = np.minimum(totals, cap).sum() / most
    capped = np.minimum(totals, cap)
    ranks = (capped.cumsum() - capped / 2) / capped.sum()
    if places is not None:
        low, high = places[np.searchsorted(ranks, [0.001, 0.999]).clip(0, len(places) - 1)]
        ranks = 0.75 * ranks + 0.25 * (places.clip(low, high) - low) / (high - low or 1.0)
    return np.flatnonzero(np.diff(np.floor(ranks * most).clip(0, most - 1), prepend=-1))


def round_between(low: Floats, high: Floats, margin: float = 0.25) -> Floats:
    """The shortest decimals from `low` up to but not at `high`, that far in from either end."""
    middle, reach = low / 2 + high / 2, (high / 2 - low / 2) * (1 - 2 * margin)
    best = middle
    with np.errstate(all="ignore"):
        finest = np.floor(np.log10(2 * reach))
        for digits in (finest, finest + 1):
            # Dividing by a whole power of ten gives the float that the decimal is read as.
            up, down = 10 ** np.maximum(-digits, 0), 10 ** np.maximum(digits, 0)
            rounded = np.round(middle * up / down) * down / up
            best = np.where(np.abs(rounded - middle) <= reach, rounded, best)
    return np.where((low <= best) & (best < high), best, low)


def amounts_axis(position: int, distinct: Floats, totals: Floats) -> AdditiveAxis:
    """From a `tally`. It still has to be `counted`."""
    if not len(distinct):  # every row has a gap or a code
        return _uncounted(position, None, distinct, np.zeros(1))
    starts = runs_of(totals, MOST_STEPS, distinct)
    cuts = round_between(distinct[starts[1:] - 1], distinct[starts[1:]])
    return axis_with_cuts(position, cuts, distinct, totals)


def axis_with_cuts(position: int, cuts: Floats, distinct: Floats, totals: Floats) -> AdditiveAxis:
    """Each step must hold one of the distinct amounts. Its middle one stands for it."""
    starts = np.append(0, np.searchsorted(distinct, cuts, "right"))
    return _uncounted(position, None, cuts, distinct[middles_of(totals, starts)])


def middles_of(totals: Floats, starts: Ints) -> Ints:
    """The weighted median of each run."""
    passed, ends = np.append(0, totals.cumsum()), np.append(starts[1:], len(totals))
    middles = np.searchsorted(passed, (passed[starts] + passed[ends]) / 2 * (1 - 1e-12)) - 1
    return np.asarray(middles.clip(starts, ends - 1))


def blurred(axis: AdditiveAxis, amounts: Floats, cells: Array, copies: Ints | None) -> AdditiveAxis:
    """A point that few rows have, whatever they weigh, could be someone's account number."""
    if not len(cuts := axis.cuts):
        return axis
    points, held = axis.points, amounts == axis.points.take(cells, mode="clip")
    rows = np.bincount(cells[held], None if copies is None else copies[held], len(points))
    reach = np.minimum(points - np.append(-np.inf, cuts), np.append(cuts, np.inf) - points) / 8
    rounded = round_between(points - reach, points + reach, 0.0)
    return replace(axis, points=np.where(rows[: len(points)] < FEWEST_ROWS, rounded, points))


def levels_axis(encoding: LinearEncoding, factor: int) -> AdditiveAxis:
    return _uncounted(encoding.factors[factor].position, factor, np.empty(0), np.empty(0))


def _uncounted(position: int, factor: int | None, cuts: Floats, points: Floats) -> AdditiveAxis:
    none = np.empty(0, np.intp)
    return AdditiveAxis(position, factor, cuts, points, np.empty(0), none, none)


def size_of(axis: AdditiveAxis, encoding: LinearEncoding) -> int:
    if axis.factor is not None:
        return len(encoding.factors[axis.factor].codes) + 1
    return axis.steps + len(encoding.special.get(axis.position, ())) + 1


def counted(axis: AdditiveAxis, totals: Floats, counts: Ints) -> AdditiveAxis:
    """With the weight and the rows in each cell, and with its coarse cells.

    Those are runs of steps, then the commonest other cells, then a pool of the rest. Empty cells
    come last.
    """
    most, steps = coarse_steps(int(counts.sum())), axis.steps
    shares, totals, coarse = totals / totals.sum(), _settled(totals), np.full(len(totals), -1)
    starts = runs_of(totals[:steps], most)
    coarse[:steps] = np.searchsorted(starts, np.arange(steps), "right") - 1
    others = steps + np.argsort(-totals[steps:], kind="stable")[: np.count_nonzero(totals[steps:])]
    common = min(most - 1, int(np.count_nonzero(counts[others] >= _FEWEST_IN_A_PAIR)))
    coarse[others] = len(starts) + np.minimum(np.arange(len(others)), common)
    coarse[coarse < 0] = coarse.max() + 1
    return replace(axis, shares=shares, counts=counts, coarse=coarse)


def coarse_steps(rows: int) -> int:
    """A histogram's best number of bins grows with the cube root of its rows."""
    return int(np.clip(math.ceil(1.5 * rows ** (1 / 3)), 8, 32))
