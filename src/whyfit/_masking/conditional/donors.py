"""Samplers that fill unknown columns from donors: real rows which resemble the known ones.

Donors only resemble the explained row, so their mean prediction is biased. A local linear
regression over them is much less so, and its distance from their mean goes into the error.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, product

import numpy as np
from scipy import sparse

from whyfit._arrays import Bools, Floats, Ints
from whyfit._estimates import Embedding, by_appearance, std_of
from whyfit._masking.conditional.kernels import BINS, grow_leaves, squared_distances
from whyfit._parallel import on_threads, spans
from whyfit._settings import rows_per_batch
from whyfit._table import Column, Schema

_MOST_LEVELS = 16
_NEARBY_POWER = 0.7  # of the number of rows: how many count as near
_MAX_NEIGHBORS = 50
_MAX_TARGETS = 16
_TARGET_LEVELS = 8
_TREES_AT_ONCE = 64
_LEVEL = 0.05  # the chance, at most, of splitting a node whose columns are independent


class Neighbors:
    """The nearest rows in standardised distance, and every row that ties with the last of them."""

    def __init__(self, schema: Schema, reference: Floats, count: int | None = None) -> None:
        self.by_column = np.array(reference.T, order="C")
        self.count = count or min(_MAX_NEIGHBORS, math.ceil(math.sqrt(len(reference))))
        self.scale = np.zeros(len(schema))
        for at, column in enumerate(schema.columns):
            cells = reference[np.isfinite(reference[:, at]), at]
            if not column.is_categorical and len(cells) and np.ptp(cells) > 0:
                self.scale[at] = 1 / std_of(cells)

    def donors(self, rows: Floats, coalitions: Bools) -> Iterator[Ints]:
        """For each coalition and then each row, the positions of its donors, ascending."""
        return (self.nearest(row, known) for known, row in product(coalitions, rows))

    def nearest(self, row: Floats, known: Bools, count: int | None = None) -> Ints:
        last = (count or self.count) - 1
        distances = squared_distances(self.by_column, row.copy(), self.scale, np.flatnonzero(known))
        reach = np.partition(distances, last)[last]
        return np.flatnonzero(distances <= reach * (1 + 1e-9))


class TreeLeaves:
    """The rows in the same leaf of a tree that predicts the unknown columns from the known.

    A node is split only on a significant dependence, so unrelated columns narrow nothing.
    """

    def __init__(self, schema: Schema, reference: Floats) -> None:
        self.is_level = np.array([column.is_categorical for column in schema.columns])
        self.leaf = min(max(5, len(reference) // 40), 20)
        self.marks = list(map(_marks, schema.columns, reference.T))
        self.codes = self._encode(reference)
        blocks = Embedding(schema, reference, "rank", levels=_TARGET_LEVELS, fewest=2).blocks
        parts = [_targets(block) for block in blocks]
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


def _targets(parts: Floats) -> Floats:
    """What the tree is to predict of a column, centred and with a total variance of 1."""
    parts = parts[:, np.ptp(parts, axis=0) > 0]
    return np.asarray((parts - parts.mean(axis=0)) / np.sqrt(parts.var(axis=0).sum()))


class LocalRegression:
    """Local linear regression on the reference rows, which must be in random order."""

    def __init__(self, schema: Schema, reference: Floats, clusters: Ints) -> None:
        self.rows = reference
        self.clusters = by_appearance(clusters)  # so that any run of labels is a fair sample
        self.neighbors = Neighbors(schema, reference, math.ceil(len(reference) ** _NEARBY_POWER))
        self.embedding = Embedding(schema, reference, "normal", levels=_MOST_LEVELS)
        self._points = self.embedding.points

    def weights(self, row: Floats, known: Bools, donors: Ints) -> Floats:
        """The weight of each donor in the regression's answer at an embedded row.

        Unlike the donors' mean, it follows the trend from their centre to the row. The ridge
        expects the known columns together to explain about half of the variance.
        """
        features = known[self.embedding.owner]
        offsets = self._points.take(donors, axis=0)[:, features] - row[features]
        centre = offsets.sum(axis=0) / len(donors)
        offsets -= centre
        spread = np.einsum("ij,ij->j", offsets, offsets)
        varies = spread > 1e-12
        if not varies.all():
            offsets, centre, spread = offsets[:, varies], centre[varies], spread[varies]
        ridge = (spread + centre**2) * len(spread) / len(donors)
        if len(spread) <= len(donors):
            gram = offsets.T @ offsets
            gram.flat[:: len(gram) + 1] += ridge
            return np.asarray(1 / len(donors) - offsets @ np.linalg.solve(gram, centre))
        scaled = offsets / ridge  # the same, solved in the smaller dimension
        trend = np.linalg.solve(scaled @ offsets.T + np.eye(len(donors)), scaled @ centre)
        return np.asarray(1 / len(donors) - trend)
