"""A regression tree on the raw table: it splits levels as sets, and treats missing as a value."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._results.conditions import Condition, readable_cut
from whyfit._surrogates.terms import Node
from whyfit._table import Column
from whyfit._table.privacy import common_levels

# Bins find the column to split; a number's cut is then placed among its real values.
_BINS = 48
_RARE, _MISSING = _BINS - 2, _BINS - 1
_ROWS_PER_COUNT = 2048
_COLUMNS_REFINED = 2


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
    """Grows trees on one table, for any target. No leaf has under `smallest` rows."""

    def __init__(self, columns: tuple[Column, ...], matrix: Floats, smallest: int) -> None:
        self.columns, self.matrix, self.smallest = columns, np.asfortranarray(matrix), smallest
        self._is_level = np.array([column.is_categorical for column in columns])
        self._levels: dict[int, Ints] = {}
        self._bins = np.empty(matrix.shape, np.uint8)
        for at, cells in enumerate(self.matrix.T):
            self._bins[:, at] = np.where(np.isnan(cells), _MISSING, self._bin(at, cells))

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
        centred = target[rows] - target[rows].mean()
        counts, sums = self._histograms(centred, rows)
        # Levels are ranked by their means, which makes the best set a run (Fisher, 1958).
        order = np.tile(np.arange(_BINS), (len(counts), 1))
        means = sums[self._is_level] / np.maximum(counts[self._is_level], 1)
        order[self._is_level] = np.argsort(means, axis=1, kind="stable")
        below, total = (np.take_along_axis(a, order, 1).cumsum(axis=1) for a in (counts, sums))
        gap_count, gap_sum = (a[:, _MISSING:] * ~self._is_level[:, None] for a in (counts, sums))
        gains = np.maximum(
            self._gains(below, total, len(rows)),
            self._gains(below + gap_count, total + gap_sum, len(rows)),
        )
        splits = []
        for at in np.argsort(-gains.max(axis=1), kind="stable")[:_COLUMNS_REFINED].tolist():
            best = int(gains[at].argmax())
            if self._is_level[at] and gains[at, best] > 0:
                sides = self._level_sides(
                    at, np.isin(np.arange(_BINS), order[at, : best + 1]), counts[at]
                )
                splits.append(BestSplit(gains[at, best], sides))
            elif gains[at, best] > 0:
                splits.append(self._number_split(at, self.matrix[rows, at], centred))
        return max(splits, key=lambda split: split.gain, default=None)

    def _histograms(self, centred: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """The count of rows and the sum of the target in each bin: ``[columns, bins]`` each."""
        width = len(self.columns)
        counts, sums = np.zeros((2, width * _BINS))
        for start in range(0, len(rows), _ROWS_PER_COUNT):
            some = slice(start, start + _ROWS_PER_COUNT)
            cells = (self._bins[rows[some]] + np.arange(width) * _BINS).ravel()
            counts += np.bincount(cells, minlength=len(counts))
            sums += np.bincount(cells, np.repeat(centred[some], width), len(counts))
        return counts.reshape(width, _BINS), sums.reshape(width, _BINS)

    def _gains(self, count: Floats, total: Floats, rows: int) -> Floats:
        """The fall in squared error if `count` rows, whose centred sum is `total`, go left."""
        allowed = (count >= self.smallest) & (rows - count >= self.smallest)
        return np.where(allowed, total**2 * rows / np.maximum(count * (rows - count), 1), 0.0)

    def _level_sides(self, at: int, left: Bools, counts: Floats) -> tuple[Condition, Condition]:
        """One side lists its levels. The other takes all the rest, rare and unseen ones too."""
        levels, seen = self._levels[at], counts > 0
        is_smaller = counts[left].sum() <= counts[~left].sum()
        listed = left if (not left[_RARE] if seen[_RARE] else is_smaller) else ~left
        missing = listed[_MISSING] if seen[_MISSING] else 2 * counts[listed].sum() > counts.sum()
        codes = levels[(listed & seen)[: len(levels)]]
        named = Condition.among(self.columns[at], at, codes, missing=bool(missing))
        return named, replace(named, negated=True, missing=not missing)

    def _number_split(self, at: int, cells: Floats, centred: Floats) -> BestSplit:
        """The best cut between two real values, with the missing cells on the better side."""
        column, order = self.columns[at], np.argsort(cells)
        present = len(cells) - int(np.isnan(cells).sum())
        ordered, total = cells[order[:present]], centred[order[:present]].cumsum()
        count, gaps = np.arange(1.0, present + 1), len(cells) - present
        gains = np.stack(
            [
                self._gains(count, total, len(cells)),
                self._gains(count + gaps, total - total[-1], len(cells)) * (gaps > 0),
            ]
        )
        gains[:, :-1] *= ordered[:-1] < ordered[1:]
        with_gaps, last = np.unravel_index(gains.argmax(), gains.shape)
        gain = float(gains[with_gaps, last])
        if last == present - 1:
            return BestSplit(
                gain, (Condition(column, at), Condition.equal_to(column, at, math.nan))
            )
        cut = readable_cut(column, float(ordered[last]), float(ordered[last + 1]))
        missing = bool(with_gaps if gaps else 2 * count[last] >= present)
        low = Condition(column, at, high=cut, missing=missing)
        return BestSplit(gain, (low, Condition(column, at, low=cut, missing=not missing)))


def fit_tree(grower: Grower, target: Floats, leaves: int) -> tuple[Node, ...]:
    """The nodes in preorder, without the last splits that gain no more than noise would."""
    root = grower.grow(target, np.arange(len(target)), leaves)
    branches = root.preorder()
    error = sum(target[end.rows].var() * len(end.rows) for end in branches if not end.children)
    noise = 2 * math.log(len(target) * len(grower.columns)) * error / len(target)
    for branch in reversed(branches):
        is_last = not any(child.children for child in branch.children)
        if is_last and branch.split is not None and branch.split.gain <= noise:
            branch.children = []
    return tuple(
        Node(b.path, float(target[b.rows].mean()), len(b.rows) / len(target), not b.children)
        for b in root.preorder()
    )
