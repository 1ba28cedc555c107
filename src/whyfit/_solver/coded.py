"""A design whose categorical columns are held as a byte for each row, not as indicators."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._compiling import kernel
from whyfit._solver.design import Dense, chunks, gram_in_chunks
from whyfit._solver.family import Datafit, Iterate
from whyfit._solver.passes import LEAN

_SPAN = 2**13  # rows whose scores stay in the cache while each block passes over them
# Counting pairs of slots beats BLAS only for blocks this wide, and for this few scores.
_NARROWEST_COUNTED, _MOST_PARTS_COUNTED = 4, 8


@dataclass(frozen=True, eq=False)
class Coded:
    """The columns of `numbers`, then for each block ``b`` those of ``patterns[b][slots[b]]``."""

    numbers: Dense  # over all of its matrix's rows, in order, with a centre of zero
    slots: Ints  # uint8 [blocks, rows]
    patterns: list[Floats]  # [slots, columns] each

    @cached_property
    def _firsts(self) -> Ints:
        """Each block's first column, and the number of columns."""
        return np.cumsum([1 + len(self.numbers.centre), *(own.shape[1] for own in self.patterns)])

    @cached_property
    def _offsets(self) -> Ints:
        """Where each block begins in the list of all slots, and that list's length."""
        return np.cumsum([0, *map(len, self.patterns)])

    @cached_property
    def centre(self) -> Floats:
        return np.zeros(self._firsts[-1] - 1)

    def evaluate(self, loss: Datafit, coefs: Floats) -> Iterate:
        scores = self.scores(coefs)
        value, fitted, slopes = loss.at(scores)
        return Iterate(coefs, value, self.correlate(slopes), scores, fitted)

    def scores(self, coefs: Floats) -> Floats:
        first, *blocks = np.split(coefs, self._firsts[:-1])
        scores = first[1:].T @ self.numbers.matrix.T
        scores += first[0][:, None]
        if len(used := np.flatnonzero([block.any() for block in blocks])):
            effects = np.vstack(
                [own @ block for own, block in zip(self.patterns, blocks, strict=True)]
            )
            _add_effects(self.slots, self._offsets, used, effects.T.copy(), scores)
        return np.ascontiguousarray(scores.T)

    def correlate(self, slopes: Floats, *, squared: bool = False) -> Floats:
        """The columns' products with `slopes`; with `squared`, those of their squares."""
        turned, matrix = np.ascontiguousarray(slopes.T), self.numbers.matrix
        totals = np.zeros((len(turned), self._offsets[-1]))
        _total_by_slot(self.slots, self._offsets, 0, turned, totals)
        dense = np.einsum("ki,ij,ij->kj", turned, matrix, matrix) if squared else turned @ matrix
        return np.vstack((turned.sum(axis=1), dense.T, self._by_column(totals.T, squared)))

    def _by_column(self, totals: Floats, squared: bool = False) -> Floats:
        """From a row for each slot to a row for each of the blocks' columns."""
        pairs = zip(self.patterns, np.split(totals, self._offsets[1:]), strict=False)
        return np.vstack(
            [totals[:0], *((own * own if squared else own).T @ part for own, part in pairs)]
        )

    def cells(self, columns: Ints, span: slice, factors: Floats) -> Floats:
        """The cells in these columns, which ascend, with each row times its factor."""
        dense, picked = self._divide(columns)
        coded = (own[self.slots[block, span]] * factors[:, None] for block, own in picked.items())
        return np.hstack([self.numbers.cells(dense, span, factors), *coded])

    def gram(self, parts: list[Ints], factors: Floats) -> Floats:
        """The cross product of the columns in `parts`, where part k is scaled by factor k."""
        columns = np.union1d(0, np.concatenate(parts))
        dense, picked = self._divide(columns)
        narrow = len(columns) - len(dense) <= _NARROWEST_COUNTED * len(picked)
        if narrow or len(parts) > _MOST_PARTS_COUNTED:
            return gram_in_chunks(self.cells, parts, factors)
        design, places = self.narrow(columns), [np.searchsorted(columns, part) for part in parts]
        blocks: list[list[Floats]] = [[] for _ in parts]
        for k, own in enumerate(places):
            blocks[k] += [blocks[other][k].T for other in range(k)]
            for other in range(k, len(parts)):
                whole = design._weighted_gram(factors[:, k] * factors[:, other])
                blocks[k].append(whole[np.ix_(own, places[other])])
        return np.ascontiguousarray(np.block(blocks))

    def _weighted_gram(self, weights: Floats) -> Floats:
        every, slots = np.arange(self._firsts[0]), self._offsets[-1]
        dense, totals = np.zeros((len(every), len(every))), np.zeros((len(every), slots))
        for span in chunks(len(weights), len(every)):
            cells = self.numbers.cells(every, span)
            weighted = np.ascontiguousarray(cells.T * weights[span])
            dense += weighted @ cells
            _total_by_slot(self.slots, self._offsets, span.start, weighted, totals)
        pairs = np.zeros((slots, slots))
        _total_by_pair(self.slots, self._offsets, weights, pairs)
        np.fill_diagonal(pairs, totals[0] / 2)
        half, mixed = self._by_column(self._by_column(pairs).T), self._by_column(totals.T)
        return np.block([[dense, mixed.T], [mixed, half + half.T]])

    def narrow(self, columns: Ints) -> "Coded":
        """The design with only these columns. The first is 0, the intercept's."""
        dense, picked = self._divide(columns)
        numbers = self.numbers if len(dense) == self._firsts[0] else self.numbers.narrow(dense)
        return Coded(numbers, self.slots[list(picked)], list(picked.values()))

    def _divide(self, columns: Ints) -> tuple[Ints, dict[int, Floats]]:
        """The numbers among these columns, and by block the patterns of the others."""
        dense, *blocks = np.split(columns, np.searchsorted(columns, self._firsts[:-1]))
        return dense, {
            block: self.patterns[block][:, own - self._firsts[block]]
            for block, own in enumerate(blocks)
            if len(own)
        }


@kernel(**LEAN)
def _add_effects(slots: Ints, offsets: Ints, blocks: Ints, effects: Floats, scores: Floats) -> None:
    """Add each row's ``effects[score, slot]`` in these blocks to ``scores[score, row]``."""
    rows = slots.shape[1]
    for first in range(0, rows, _SPAN):
        last = first + _SPAN if first + _SPAN < rows else rows
        for k in range(len(scores)):
            for block in blocks:
                offset = np.uint64(offsets[block])
                for i in range(np.uint64(first), np.uint64(last)):
                    scores[k, i] += effects[k, offset + slots[block, i]]


@kernel(**LEAN)
def _total_by_slot(slots: Ints, offsets: Ints, first: int, cells: Floats, totals: Floats) -> None:
    """Add ``cells[k, i]`` to ``totals[k, slot]``, for each slot of row ``first + i``."""
    rows, start = cells.shape[1], np.uint64(first)
    for low in range(0, rows, _SPAN):
        high = low + _SPAN if low + _SPAN < rows else rows
        for k in range(len(cells)):
            for block in range(len(slots)):
                offset = np.uint64(offsets[block])
                for i in range(np.uint64(low), np.uint64(high)):
                    totals[k, offset + slots[block, start + i]] += cells[k, i]


@kernel(**LEAN)
def _total_by_pair(slots: Ints, offsets: Ints, weights: Floats, totals: Floats) -> None:
    """Add each row's weight to the cell of each pair of its slots, above the diagonal."""
    for one in range(len(slots)):
        for other in range(one + 1, len(slots)):
            down, across = np.uint64(offsets[one]), np.uint64(offsets[other])
            for i in range(np.uint64(len(weights))):
                totals[down + slots[one, i], across + slots[other, i]] += weights[i]
