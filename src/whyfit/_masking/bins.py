"""Each column's own distribution, and the bins that rows fall in."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from whyfit._arrays import Floats, Ints
from whyfit._estimates import std_of
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._results.conditions import Condition, readable_cut
from whyfit._table import Schema

_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True)
class Marginals:
    """The reference rows with every column sorted, so that a bin is a run of ranks."""

    schema: Schema
    ordered: Floats  # [columns, rows]; missing cells come last

    @property
    def size(self) -> int:
        return int(self.ordered.shape[1])

    def present(self, at: int) -> Floats:
        return self.ordered[at, : np.searchsorted(self.ordered[at], np.nan)]

    def cut_above(self, at: int, cell: float) -> float:
        """A readable cut that parts `cell` from the next larger value in the data."""
        present = self.present(at)
        rank = np.searchsorted(present, cell, "right")
        above = present[rank] if rank < len(present) else math.inf
        return readable_cut(self.schema.columns[at], cell, above)

    def cuts(self, at: int, shares: Floats) -> Floats:
        """The distinct cuts at these quantiles that leave some of the data on each side."""
        present = self.present(at)
        if not present.size:
            return present
        cells = np.unique(present[(shares * (len(present) - 1)).astype(np.intp)])
        cells = cells[np.isfinite(cells) & (cells < present[-1])]
        return np.array([self.cut_above(at, cell) for cell in cells])

    def span(self, condition: Condition) -> tuple[int, int]:
        """The ranks that meet a condition: an interval, one level, or just the missing cells."""
        present = self.present(condition.position)
        if condition.missing:
            return len(present), self.size
        low, high = condition.low, condition.high
        if condition.column.is_categorical:
            low, high = condition.codes[0] - 0.5, condition.codes[0]
        start, stop = np.searchsorted(present, [low, high], "right")
        return 0 if low == -math.inf else int(start), int(stop)


@per_predictor
def marginals_of(model: BoundModel) -> Marginals:
    ordered = np.array(model.data.T, order="C")
    ordered.sort(axis=1)
    return Marginals(model.schema, ordered)


@dataclass(frozen=True)
class Bins:
    """For each cell of some rows, its bin: the ranks ``start:stop`` of its sorted column.

    A cell whose bin holds none of the data, such as an unseen level, is a bin to itself, at the
    rank just past the end.
    """

    marginals: Marginals
    draws: Floats  # [d, data rows]: the cell that a neighbour gets for each rank
    rows: Floats  # [n, d]
    conditions: list[list[Condition]]  # for each column, the distinct bins that occur
    which: Ints  # [n, d]: positions in `conditions`
    start: Ints
    stop: Ints

    def share(self, rows: int | slice) -> Floats:
        """How much of the data lies in each bin."""
        size = self.marginals.size
        return (np.minimum(self.stop[rows], size) - self.start[rows]) / size


def quartile_bins(model: BoundModel, rows: Floats) -> Bins:
    """Numbers and times go by quartile; each level is a bin, and so are the missing cells."""
    marginals = marginals_of(model)
    cuts, draws = _quartiles(model)
    which, start, stop = np.empty((3, *rows.shape), np.int32)
    conditions = []
    for at in range(rows.shape[1]):
        distinct, which[:, at] = _bins_of_column(marginals, at, cuts[at], rows[:, at])
        spans = np.array([marginals.span(condition) for condition in distinct])
        spans[spans[:, 0] == spans[:, 1]] = marginals.size, marginals.size + 1
        start[:, at], stop[:, at] = spans[which[:, at]].T
        conditions.append(distinct)
    return Bins(marginals, draws, rows, conditions, which, start, stop)


@per_predictor
def _quartiles(model: BoundModel) -> tuple[list[Floats], Floats]:
    marginals = marginals_of(model)
    cuts = [_quartile_cuts(marginals, at) for at in range(len(model.schema))]
    return cuts, np.array([_bell_shaped(marginals, at, own) for at, own in enumerate(cuts)])


def _quartile_cuts(marginals: Marginals, at: int) -> Floats:
    if marginals.schema.columns[at].is_categorical:
        return np.empty(0)
    cuts, present = marginals.cuts(at, _QUARTILES), marginals.present(at)
    if cuts.size:
        return cuts
    below_top = present[present < present[-1:]][-1:]  # of a flag that is mostly set
    return np.array([marginals.cut_above(at, cell) for cell in below_top])


def _bell_shaped(marginals: Marginals, at: int, cuts: Floats) -> Floats:
    """A sorted column in which each quartile follows a truncated normal, as in the lime package.

    The normal has the quartile's own mean and spread. Each of its quantiles moves to the nearest
    value in the quartile, so the model meets no value that the column never held.
    """
    draws, present = np.array(marginals.ordered[at]), marginals.present(at)
    if marginals.schema.columns[at].is_categorical or not present.size:
        return draws
    edges = np.searchsorted(present, cuts, "right").tolist()
    for start, stop in pairwise([0, *edges, len(present)]):
        cells, ends = present[start:stop], present[[max(start - 1, 0), stop - 1]]
        with np.errstate(all="ignore"):
            mean, spread = cells.mean(), std_of(cells)
        if 0 < spread < math.inf:
            low, high = special.ndtr((ends - mean) / spread)
            shares = low + (high - low) * (np.arange(len(cells)) + 0.5) / len(cells)
            quantiles = mean + spread * special.ndtri(shares)
            draws[start:stop] = cells[np.searchsorted((cells[:-1] + cells[1:]) / 2, quantiles)]
    return draws


def _bins_of_column(
    marginals: Marginals, at: int, cuts: Floats, cells: Floats
) -> tuple[list[Condition], Ints]:
    column, present = marginals.schema.columns[at], marginals.present(at)
    intervals: list[Condition] = []
    which = np.full(len(cells), -1)
    if present.size and not column.is_categorical:
        edges = [-math.inf, *cuts.tolist(), math.inf]
        falls = np.where(np.isnan(cells), -1, np.searchsorted(cuts, cells))
        for position in np.unique(falls[falls >= 0]):
            interval = Condition(column, at, edges[position], edges[position + 1])
            start, stop = marginals.span(interval)
            if start < stop and present[start] != present[stop - 1]:
                which[falls == position] = len(intervals)
                intervals.append(interval)
    alone = which < 0
    distinct, positions = np.unique(cells[alone], return_inverse=True)
    which[alone] = len(intervals) + positions
    return [*intervals, *(Condition.equal_to(column, at, cell) for cell in distinct)], which
