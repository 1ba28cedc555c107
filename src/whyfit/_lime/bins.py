"""The distribution that each column's neighbours are drawn from, and the bins that rows fall in.

A column is held as its distinct values and their chances, so nothing depends on the number of rows:
a whole weight acts as that many copies. The chances lie end to end from 0 to 1, where a number is
a *place*, so a uniform place draws a value. A bin is a run of the values' ranks.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats, Ints
from whyfit._estimates import std_of
from whyfit._lime.tree_means import GRAIN
from whyfit._masking.marginals import Marginal, marginals_of
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._results.conditions import Condition
from whyfit._table import Column

_GUIDES_PER_VALUE, _MOST_GUIDES = 2, 2**20
_QUARTILES = (0.25, 0.5, 0.75)


class Distribution(NamedTuple):
    """One column of the predictor's data."""

    marginal: Marginal
    values: Floats  # distinct and ascending; missing comes last
    places: Floats  # [values + 1]: where each value's chance of being drawn starts
    guide: Ints  # the rank at each of evenly spaced places from 0 to 1
    cuts: Floats  # between the quartiles

    def ranks(self, places: Floats) -> Ints:
        """The values at these places. Most lie at or just after the guide's, and need no search."""
        ends = self.places[1:]
        ranks = self.guide.take((places * (len(self.guide) - 1)).astype(np.intp))
        ranks += places >= ends.take(ranks)
        unsure = np.flatnonzero(places >= ends.take(ranks, mode="clip"))
        ranks[unsure] = np.searchsorted(ends[:-1], places[unsure], "right")
        return ranks


class Bins(NamedTuple):
    """For each cell of some rows, its bin: the ranks ``start:stop`` of its column's values.

    A cell whose bin holds none of the data, such as an unseen level, is a bin to itself, at the
    rank just past the end.
    """

    columns: list[Distribution]
    rows: Floats  # [n, d]
    conditions: list[list[Condition]]  # for each column, the distinct bins that occur
    which: Ints  # [n, d]: positions in `conditions`
    start: Ints
    stop: Ints
    share: Floats  # how much of the data lies in the bin


def quartile_bins(model: BoundModel, rows: Floats) -> Bins:
    """Numbers and times go by quartile; each level is a bin, and so are the missing cells."""
    columns, conditions = _distributions(model), []
    (which, start, stop), share = np.empty((3, *rows.shape), np.int32), np.empty(rows.shape)
    for at, own in enumerate(columns):
        distinct, which[:, at] = _bins_of_column(model.schema.columns[at], at, own, rows[:, at])
        spans = np.array([own.marginal.ranks(condition) for condition in distinct])
        shares = own.places[spans[:, 1]] - own.places[spans[:, 0]]
        spans[shares == 0] = len(own.values), len(own.values) + 1
        share[:, at] = shares[which[:, at]]
        start[:, at], stop[:, at] = spans[which[:, at]].T
        conditions.append(distinct)
    return Bins(columns, rows, conditions, which, start, stop, share)


@per_predictor
def _distributions(model: BoundModel) -> list[Distribution]:
    found = []
    for own in marginals_of(model):
        present, count = own.values, len(own.values) + bool(own.missing)
        values, chances = np.append(present, np.nan), np.append(own.mass, own.missing)
        values, chances = values[:count], chances[:count]
        cuts: Floats = np.empty(0)
        if not own.column.is_categorical and len(present) > 1:
            cuts = own.cuts_at(_QUARTILES)
            if not len(cuts):  # as for a flag that is mostly set
                cuts = np.array([own.cut_above(present[-2])])
            ends = np.searchsorted(present, cuts, "right").tolist()
            for start, stop in pairwise([0, *ends, len(present)]):
                _shape_as_bell(present[max(start - 1, 0)], present[start:stop], chances[start:stop])
        places = np.append(0.0, chances.cumsum())
        places = np.rint(places / places[-1] / GRAIN) * GRAIN
        # A power of two, so that a place is scaled to its entry with no rounding.
        size = min(_GUIDES_PER_VALUE << len(values).bit_length(), _MOST_GUIDES)
        firsts = np.append(np.ceil(places[:-1] * size).astype(np.intp), size + 1)
        guide = np.repeat(np.arange(len(values), dtype=np.int32), np.diff(firsts))
        found.append(Distribution(own, values, places, guide, cuts))
    return found


def _shape_as_bell(low: float, values: Floats, chances: Floats) -> None:
    """Spread a quartile's chance as a truncated normal, as the lime package does.

    The normal has the quartile's own mean and spread, and runs from `low` to the last value. Each
    value gets the part that is nearest to it, so the model meets none that the column never held.
    """
    with np.errstate(all="ignore"):
        shares = chances / chances.sum()
        mean, spread = shares @ values, std_of(values, weights=shares)
    if 0 < spread < math.inf:
        edges = np.concatenate([[low], values[:-1] / 2 + values[1:] / 2, values[-1:]])
        bell = np.diff(special.ndtr((edges - mean) / spread))
        chances[:] = bell * (chances.sum() / bell.sum())


def _bins_of_column(
    column: Column, at: int, own: Distribution, cells: Floats
) -> tuple[list[Condition], Ints]:
    intervals: list[Condition] = []
    which = np.full(len(cells), -1)
    if not column.is_categorical:
        edges = [-math.inf, *own.cuts.tolist(), math.inf]
        falls = np.where(np.isnan(cells), -1, np.searchsorted(own.cuts, cells))
        for position in np.unique(falls[falls >= 0]):
            interval = Condition(column, at, edges[position], edges[position + 1])
            start, stop = own.marginal.ranks(interval)
            if stop - start > 1:
                which[falls == position] = len(intervals)
                intervals.append(interval)
    alone = which < 0
    distinct, positions = np.unique(cells[alone], return_inverse=True)
    which[alone] = len(intervals) + positions
    return [*intervals, *(Condition.equal_to(column, at, cell) for cell in distinct)], which
