"""Columns as codes of one byte, and sets of codes as conditions in the user's terms.

Code 0 is a gap. An amount's other codes are the steps between round cuts. For a category, code 1
pools the levels that may not be named, and each other code is a level.
"""

import math
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._parallel import on_threads
from whyfit._results.conditions import Condition
from whyfit._results.cuts import extra_digits, round_cuts
from whyfit._table import Column, Schema
from whyfit._weak_spots.scan import BINS, COARSE_BINS, Axes

_FEWEST_OF_A_LEVEL = 10  # rows
_SORTED_ROWS = 2**14
_TAIL = np.array([0, 0.001, 0.002, 0.004])
_MARKS = np.concatenate([_TAIL, np.arange(1, 128) / 128, 1 - _TAIL])
_COARSE = (0.03, 0.07, 0.13, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.87, 0.93, 0.97)
# What a cut and each of its digits must add to the squared z-score, which noise alone raises too.
_CUT_COST, _DIGIT_COST = 6.5, 1.0


class Binning(NamedTuple):
    column: Column
    position: int
    edges: Array  # an amount's cuts, or the positions of a category's named levels

    def codes(self, cells: Floats) -> Array:
        if self.column.is_categorical:
            code = np.ones(len(self.column.levels) + 1, np.uint8)
            code[self.edges], code[-1] = np.arange(2, len(self.edges) + 2), 0
            return np.asarray(code[self.column.codes(cells)])
        return np.where(np.isnan(cells), 0, 1 + np.searchsorted(self.edges, cells)).astype(np.uint8)

    def condition(self, chosen: Bools) -> Condition:
        """The condition that holds for the `chosen` codes."""
        column, missing, inner = self.column, bool(chosen[0]), chosen[1 : len(self.edges) + 2]
        if column.is_categorical:
            codes = tuple(sorted(self.edges[inner[1:] != inner[0]].tolist()))
            return Condition(
                column, self.position, codes=codes, negated=bool(inner[0]), missing=missing
            )
        if not inner.any():
            return Condition.equal_to(column, self.position, math.nan)
        steps, ends = np.flatnonzero(inner), [-math.inf, *self.edges.tolist(), math.inf]
        return Condition(
            column, self.position, ends[steps[0]], ends[steps[-1] + 1], missing=missing
        )


class Binned(NamedTuple):
    binnings: list[Binning]
    axes: Axes
    fine: Array  # uint8 [columns, rows]
    coarse: Array  # the same, in at most COARSE_BINS codes, for pairs of columns
    coarse_axes: Axes
    coarse_of: Array  # [columns, BINS]: each fine code's coarse one


def binned(schema: Schema, values: Floats, positions: list[int]) -> Binned:
    """The columns at `positions`. Weights play no part, since it is rows that carry evidence."""
    width, by_column = len(positions), values.T[positions]
    fine, coarse = np.empty((2, width, len(values)), np.uint8)
    coarse_of, costs = np.zeros((width, BINS), np.uint8), np.zeros((width, BINS))

    def read(at: int) -> Binning:
        column, cells = schema.columns[positions[at]], np.ascontiguousarray(by_column[at])
        edges: Array = _levels(column, cells) if column.is_categorical else _cuts(column, cells)
        binning = Binning(column, positions[at], edges)
        fine[at] = binning.codes(cells)
        coarse_of[at] = _coarsened(column, np.bincount(fine[at], minlength=BINS), len(edges))
        coarse[at] = coarse_of[at].take(fine[at])
        if not column.is_categorical and len(edges):
            costs[at, 2 : len(edges) + 2] = _CUT_COST + _DIGIT_COST * extra_digits(column, edges)
        return binning

    binnings = on_threads(read, range(width))
    unordered = np.array([one.column.is_categorical for one in binnings])
    axes = Axes(np.array([len(one.edges) + 2 for one in binnings], np.int64), unordered, costs)
    coarse_sizes = coarse_of.max(axis=1).astype(np.int64) + 1
    coarse_axes = Axes(coarse_sizes, unordered, np.full_like(costs, _CUT_COST + _DIGIT_COST))
    return Binned(binnings, axes, fine, coarse, coarse_axes, coarse_of)


def _levels(column: Column, cells: Floats) -> Ints:
    """The commonest first. Ties go by name, so that the order of the levels does not matter."""
    counts = np.bincount(column.codes(cells), minlength=len(column.levels) + 1)[:-1]
    named = [
        at for at in np.flatnonzero(counts >= _FEWEST_OF_A_LEVEL).tolist() if column.is_common(at)
    ]
    named.sort(key=lambda at: (-counts[at], str(column.levels[at])))
    return np.array(named[: BINS - 2], np.int64)


def _cuts(column: Column, cells: Floats) -> Floats:
    if len(cells) > _SORTED_ROWS:
        cells = cells[np.random.default_rng(0).integers(len(cells), size=_SORTED_ROWS)]
    ordered = np.sort(cells[np.isfinite(cells)])
    marks = distinct = np.unique(ordered)
    if len(distinct) > len(_MARKS):
        marks = np.unique(ordered[(_MARKS * (len(ordered) - 1)).astype(np.intp)])
    return round_cuts(column, marks, distinct) if len(marks) > 1 else np.empty(0)


def _coarsened(column: Column, counts: Ints, edges: int) -> Array:
    codes = np.arange(BINS).clip(0, edges + 1)
    if column.is_categorical:
        return np.where(codes < COARSE_BINS, codes, 1)
    if edges <= len(_COARSE):
        return codes
    below = counts[1:].cumsum()
    last = np.unique(1 + np.searchsorted(below, np.multiply(_COARSE, below[-1])))
    return np.where(codes > 0, 1 + np.searchsorted(last, codes), 0)
