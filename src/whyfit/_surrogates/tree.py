"""A regression tree on the raw table: it splits levels as sets, and treats missing as a value."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._parallel import spans
from whyfit._results.conditions import Condition, readable_cut
from whyfit._surrogates.terms import Node
from whyfit._table import Column
from whyfit._table.privacy import common_levels

# Bins find the column to split; a number's cut is then placed among its real values.
_BINS = 48
_RARE, _MISSING = _BINS - 2, _BINS - 1
_ROWS_PER_COUNT = 2048
_COLUMNS_REFINED = 2
_TINY, _ROUNDING = 1e-300, 1e-12


class BestSplit(NamedTuple):
    gain: float
    sides: tuple[Condition, Condition]


@dataclass
class Branch:
    path: tuple[Condition, ...]
    rows: Ints
    split: BestSplit | None  # the best one, whether or not it was made
    children: list["Branch"] = field(default_factory=list)

    def preorder(self) -> list["Branch"]:
        return [self, *(branch for child in self.children for branch in child.preorder())]


def frequent_levels(column: Column, cells: Floats, fewest: int) -> Ints:
    """The levels that have enough rows for a term, and that identify nobody."""
    counts = np.bincount(column.codes(cells), minlength=len(column.levels) + 1)[:-1]
    counts *= common_levels(column, cells)
    leading = np.argsort(-counts, kind="stable")[:_RARE]
    return np.sort(leading[counts[leading] >= fewest])


class Grower:
    """Grows trees on one table, for any target. No leaf has under `smallest` real rows."""

    def __init__(
        self, columns: tuple[Column, ...], matrix: Floats, weights: Floats, smallest: int
    ) -> None:
        self.columns, self.matrix, self.smallest = columns, np.asfortranarray(matrix), smallest
        self.weights, self._is_weighted = weights / weights.mean(), np.ptp(weights) > 0
        # How much more a term gains from noise than it would with equal weights (Kish, 1965).
        self.design_effect = float(np.mean(self.weights**2))
        self._is_level = np.array([column.is_categorical for column in columns])
        self._levels: dict[int, Ints] = {}
        self._bins = np.empty(matrix.shape, np.uint8)
        for at, cells in enumerate(self.matrix.T):
            self._bins[:, at] = np.where(np.isnan(cells), _MISSING, self._bin(at, cells))

    def mean(self, cells: Floats, rows: Ints | slice = slice(None)) -> float:
        """The weighted mean over some rows. That of equal cells is exactly that cell."""
        own, weights = cells[rows], self.weights[rows]
        return float(own[0] + weights @ (own - own[0]) / weights.sum())

    def _bin(self, at: int, cells: Floats) -> Ints:
        if self._is_level[at]:
            levels = self._levels[at] = frequent_levels(self.columns[at], cells, self.smallest)
            return np.where(np.isin(cells, levels), np.searchsorted(levels, cells), _RARE)
        ordered = np.sort(cells[~np.isnan(cells)])
        edges = np.unique(ordered)
        if len(edges) > _RARE:
            edges = np.unique(ordered[np.arange(1, _RARE) * len(ordered) // _RARE])
        return np.searchsorted(edges, cells)

    def grow(self, target: Floats, rows: Ints, leaves: int, depth: float = math.inf) -> Branch:
        """Split whichever leaf gains most, until there are `leaves`."""
        root = Branch((), rows, self._best_split(target, rows) if leaves > 1 else None)
        ends = [root]
        while len(ends) < leaves:
            gains = [0.0 if end.split is None else end.split.gain for end in ends]
            branch = ends.pop(int(np.argmax(gains)))
            if branch.split is None:
                break
            goes_on = len(ends) + 2 < leaves and len(branch.path) + 1 < depth
            left = branch.split.sides[0].holds(self.matrix)[branch.rows]
            for side, mask in zip(branch.split.sides, (left, ~left), strict=True):
                some = branch.rows[mask]
                split = self._best_split(target, some) if goes_on else None
                branch.children.append(Branch((*branch.path, side), some, split))
            ends += branch.children
        return root

    def _best_split(self, target: Floats, rows: Ints) -> BestSplit | None:
        """Rank the columns by histograms, and find the exact cut of the best few."""
        if len(rows) < 2 * self.smallest or np.ptp(target[rows]) == 0:
            return None
        weights = self.weights[rows]
        centred = weights * (target[rows] - self.mean(target, rows))
        sums = self._histograms(weights, centred, rows)
        # Levels are ranked by their means, which makes the best set a run (Fisher, 1958).
        order = np.tile(np.arange(_BINS), (len(self.columns), 1))
        _, mass, total = sums[:, self._is_level]
        order[self._is_level] = np.argsort(total / np.maximum(mass, _TINY), axis=1, kind="stable")
        below = np.take_along_axis(sums, order[None], 2).cumsum(axis=2)
        gaps = sums[:, :, _MISSING:] * ~self._is_level[:, None]
        gains = np.maximum(self._gains(below, weights), self._gains(below + gaps, weights))
        splits = []
        for at in np.argsort(-gains.max(axis=1), kind="stable")[:_COLUMNS_REFINED].tolist():
            best = int(gains[at].argmax())
            if self._is_level[at] and gains[at, best] > 0:
                sides = self._level_sides(
                    at, np.isin(np.arange(_BINS), order[at, : best + 1]), sums[1, at]
                )
                splits.append(BestSplit(gains[at, best], sides))
            elif gains[at, best] > 0:
                splits.append(self._number_split(at, self.matrix[rows, at], weights, centred))
        return max(splits, key=lambda split: split.gain, default=None)

    def _histograms(self, weights: Floats, centred: Floats, rows: Ints) -> Floats:
        """``[3, columns, bins]``: each bin's rows, their weight, and their weighted target."""
        width = len(self.columns)
        sums = np.zeros((3, width * _BINS))
        for some in spans(len(rows), _ROWS_PER_COUNT):
            cells = (self._bins[rows[some]] + np.arange(width) * _BINS).ravel()
            add = partial(np.bincount, cells, minlength=width * _BINS)
            counts = add()
            mass = add(np.repeat(weights[some], width)) if self._is_weighted else counts
            sums += counts, mass, add(np.repeat(centred[some], width))
        return sums.reshape(3, width, _BINS)

    def _gains(self, left: Floats, weights: Floats) -> Floats:
        """The fall in squared error if rows with these three sums go left, of rows of `weights`."""
        (count, mass, total), whole = left, weights.sum()
        allowed = (count >= self.smallest) & (count <= len(weights) - self.smallest)
        balance = mass * (whole - mass) / whole
        return np.asarray(
            total**2 / np.where(allowed & (balance > _ROUNDING * whole), balance, np.inf)
        )

    def _level_sides(self, at: int, left: Bools, mass: Floats) -> tuple[Condition, Condition]:
        """One side lists its levels. The other takes all the rest, rare and unseen ones too."""
        levels, seen = self._levels[at], mass > 0
        is_smaller = mass[left].sum() <= mass[~left].sum()
        listed = left if (not left[_RARE] if seen[_RARE] else is_smaller) else ~left
        missing = listed[_MISSING] if seen[_MISSING] else 2 * mass[listed].sum() > mass.sum()
        codes = levels[(listed & seen)[: len(levels)]]
        named = Condition.among(self.columns[at], at, codes, missing=bool(missing))
        return named, replace(named, negated=True, missing=not missing)

    def _number_split(self, at: int, cells: Floats, weights: Floats, centred: Floats) -> BestSplit:
        """The best cut between two real values, with the missing cells on the better side."""
        column, order = self.columns[at], np.argsort(cells)
        present = len(cells) - int(np.isnan(cells).sum())
        ordered, gaps = cells[order[:present]], len(cells) - present
        sums = np.array([np.ones(len(cells)), weights[order], centred[order]])
        below, absent = sums[:, :present].cumsum(axis=1), sums[:, present:].sum(axis=1)[:, None]
        gains = np.zeros((2, present))
        gains[0] = self._gains(below, weights)
        if gaps:
            gains[1] = self._gains(below + absent, weights)
        gains[:, :-1] *= ordered[:-1] < ordered[1:]
        with_gaps, last = np.unravel_index(gains.argmax(), gains.shape)
        gain = float(gains[with_gaps, last])
        if last == present - 1:
            return BestSplit(
                gain, (Condition(column, at), Condition.equal_to(column, at, math.nan))
            )
        cut = readable_cut(column, float(ordered[last]), float(ordered[last + 1]))
        missing = bool(with_gaps if gaps else 2 * below[1, last] >= below[1, -1])
        low = Condition(column, at, high=cut, missing=missing)
        return BestSplit(gain, (low, Condition(column, at, low=cut, missing=not missing)))


def fit_tree(grower: Grower, target: Floats, leaves: int) -> tuple[Node, ...]:
    """The nodes in preorder, without the last splits that gain no more than noise would."""
    root = grower.grow(target, np.arange(len(target)), leaves)
    branches = root.preorder()
    fitted = np.empty(len(target))
    for branch in branches:  # parents first, so that the leaves have the last word
        fitted[branch.rows] = grower.mean(target, branch.rows)
    error = grower.design_effect * grower.mean((target - fitted) ** 2)
    noise = 2 * math.log(len(target) * len(grower.columns)) * error
    for branch in reversed(branches):
        is_last = not any(child.children for child in branch.children)
        if is_last and branch.split is not None and branch.split.gain <= noise:
            branch.children = []
    return tuple(
        Node(
            b.path,
            grower.mean(target, b.rows),
            float(grower.weights[b.rows].sum() / len(target)),
            not b.children,
        )
        for b in root.preorder()
    )
