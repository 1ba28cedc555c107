"""Samplers that fill unknown columns from real rows which resemble the known ones."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, product

import numpy as np
from scipy import sparse

from whyfit._arrays import Bools, Floats, Ints
from whyfit._kernels.conditioning import BINS, grow_leaves, squared_distances
from whyfit._parallel import on_threads, spans
from whyfit._removal.association import centred_ranks, indicators
from whyfit._removal.spread import std_of
from whyfit._settings import rows_per_batch
from whyfit._table import Column, Schema

_MAX_NEIGHBORS = 50
_MAX_TARGETS = 16
_TARGET_LEVELS = 8
_TREES_AT_ONCE = 64
_LEVEL = 0.05  # the chance, at most, of splitting a node whose columns are independent


class Neighbors:
    """The nearest rows in standardised distance, and every row that ties with the last of them."""

    def __init__(self, schema: Schema, reference: Floats) -> None:
        self.by_column = np.array(reference.T, order="C")
        self.count = min(_MAX_NEIGHBORS, math.ceil(math.sqrt(len(reference))))
        self.scale = np.zeros(len(schema))
        for at, column in enumerate(schema.columns):
            cells = reference[np.isfinite(reference[:, at]), at]
            if not column.is_categorical and len(cells) and np.ptp(cells) > 0:
                self.scale[at] = 1 / std_of(cells)

    def donors(self, rows: Floats, coalitions: Bools) -> Iterator[Ints]:
        """For each coalition and then each row, the positions of its donors, ascending."""
        rows = np.array(rows, order="C")
        for columns, row in product(map(np.flatnonzero, coalitions), rows):
            distances = squared_distances(self.by_column, row, self.scale, columns)
            reach = np.partition(distances, self.count - 1)[self.count - 1]
            yield np.flatnonzero(distances <= reach * (1 + 1e-9))


class Leaves:
    """The rows in the same leaf of a tree that predicts the unknown columns from the known.

    A node is split only on a significant dependence, so unrelated columns narrow nothing.
    """

    def __init__(self, schema: Schema, reference: Floats) -> None:
        self.is_level = np.array([column.is_categorical for column in schema.columns])
        self.leaf = min(max(5, len(reference) // 40), 20)
        pairs = list(zip(schema.columns, reference.T, strict=True))
        self.marks = [_marks(column, cells) for column, cells in pairs]
        self.codes = self._encode(reference)
        parts = [_targets(column, cells) for column, cells in pairs]
        self.owner = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        self.targets = np.hstack(parts)
        self.explained = np.array([self._explained(codes) for codes in self.codes])

    def _encode(self, rows: Floats) -> Ints:
        codes = np.empty(rows.shape[::-1], np.uint8)
        for at, (marks, cells) in enumerate(zip(self.marks, rows.T, strict=True)):
            found = np.searchsorted(marks, cells)
            if self.is_level[at]:
                found[~np.isin(cells, marks)] = BINS - 1
            codes[at] = np.where(np.isnan(cells), BINS, found)
        return codes

    def _explained(self, codes: Ints) -> Floats:
        """How much of each target's sum of squares a column's bins explain, beyond chance."""
        sizes, count = np.bincount(codes), len(codes)
        members = sparse.csr_array((np.ones(count), (codes, np.arange(count))))
        between = (1 / np.maximum(sizes, 1)) @ (members @ self.targets) ** 2
        return np.asarray(between - (np.count_nonzero(sizes) - 1) * self.targets.var(axis=0))

    def donors(self, rows: Floats, coalitions: Bools) -> Iterator[Ints]:
        """For each coalition and then each row, the positions of its donors, ascending."""
        grow = partial(self._leaves, self._encode(rows))
        numbers = 4 * _MAX_TARGETS * len(self.targets) + 4 * len(rows)  # to grow one tree
        at_once = min(_TREES_AT_ONCE, rows_per_batch(numbers))
        for block in spans(len(coalitions), at_once):
            yield from chain.from_iterable(on_threads(grow, coalitions[block]))

    def _leaves(self, queries: Ints, known: Bools) -> Iterator[Ints]:
        columns, wanted = np.flatnonzero(known), np.flatnonzero(~known[self.owner])
        # Bonferroni on a Gaussian tail bound, whose slack allows for the many cuts of a column.
        bar = 2 * math.log(2 * max(1, len(columns) * len(wanted)) / _LEVEL) + 3
        # In a wide table, the tree aims at the targets that the known columns say most about.
        reach = self.explained[np.ix_(columns, wanted)].max(axis=0, initial=0)
        kept = wanted[np.argsort(-reach, kind="stable")[:_MAX_TARGETS]]
        targets = self.targets.take(kept, axis=1)
        order, bounds = grow_leaves(
            self.codes, queries, self.is_level, columns, targets, self.leaf, bar
        )
        return (order[start:stop] for start, stop in bounds)


def _marks(column: Column, cells: Floats) -> Floats:
    """The commonest levels of a category, or the upper edges of a number's bins; ascending."""
    seen = np.sort(cells[~np.isnan(cells)])
    distinct, counts = np.unique(seen, return_counts=True)
    if len(distinct) < BINS:
        return distinct
    if column.is_categorical:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[: BINS - 1]])
    return np.unique(seen[np.arange(1, BINS) * len(seen) // BINS])


def _targets(column: Column, cells: Floats) -> Floats:
    """What the tree is to predict of a column, centred and with a total variance of 1."""
    if column.is_categorical:
        parts = indicators(column, cells, _TARGET_LEVELS)
    else:
        parts = np.column_stack([centred_ranks(cells) / len(cells), np.isnan(cells)])
    parts = parts[:, np.ptp(parts, axis=0) > 0]
    return np.asarray((parts - parts.mean(axis=0)) / np.sqrt(parts.var(axis=0).sum()))
