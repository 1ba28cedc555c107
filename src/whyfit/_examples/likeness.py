"""A Gaussian kernel between rows of mixed types, computed block by block."""

from dataclasses import dataclass

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._parallel import on_blas_threads, spans
from whyfit._removal.spread import std_of
from whyfit._table import Table

_LIMIT = 4.0  # standard deviations, so that one wild cell does not flatten its column
_LEVELS_AS_FLAGS = 32
_CELLS_AT_ONCE = 2**19  # fixed, so that no setting changes the rounding
_MISMATCH = 2.0  # the mean squared gap between two standardised numbers


@dataclass(frozen=True)
class Points:
    """The squared distance adds the numbers' squared gaps, and 2 for each unequal code."""

    numbers: Floats  # [n, a], standardised; 0 where missing
    codes: Array  # [n, b]: categories, and whether each number with gaps is missing

    @classmethod
    def of(cls, table: Table) -> "Points":
        columns, values = table.schema.columns, table.values
        numeric = [at for at, column in enumerate(columns) if not column.is_categorical]
        numbers = np.empty((len(table), len(numeric)))
        codes = [c.codes(values[:, at]) for at, c in enumerate(columns) if c.is_categorical]
        for place, at in enumerate(numeric):
            numbers[:, place] = _standardised(values[:, at])
            if (gaps := np.isnan(values[:, at])).any():
                codes.append(gaps)
        return cls(numbers, np.array(codes, np.int32).reshape(len(codes), len(table)).T.copy())

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Ints | slice) -> "Points":
        return Points(self.numbers[rows], self.codes[rows])

    def squared_distances(self, row: int) -> Floats:
        """From one row to all."""
        squares = np.empty(len(self))
        for block in spans(len(self), max(1, _CELLS_AT_ONCE // (1 + self.numbers.shape[1]))):
            gaps = self.numbers[block] - self.numbers[row]
            unequal = (self.codes[block] != self.codes[row]).sum(axis=1)
            squares[block] = np.einsum("ij,ij->i", gaps, gaps) + _MISMATCH * unequal
        return squares

    def mean_likeness(self, others: "Points", width: float) -> Floats:
        """Each row's mean of ``exp(-(distance / width)**2)`` over `others`."""
        levels = self.codes.max(axis=0) + 1
        few = levels <= _LEVELS_AS_FLAGS
        starts = np.cumsum(levels[few]) - levels[few]

        def embedded(points: Points) -> Floats:
            flags = np.zeros((len(points), levels[few].sum()))
            np.put_along_axis(flags, points.codes[:, few] + starts, 1.0, axis=1)
            return np.asarray(np.hstack([points.numbers, flags]) / width)

        theirs = embedded(others)
        theirs = np.vstack([2 * theirs.T, -(theirs**2).sum(axis=1), -np.ones(len(others))])

        def mean(block: slice) -> Floats:
            ours = embedded(self.take(block))
            powers = np.column_stack([ours, np.ones(len(ours)), (ours**2).sum(axis=1)]) @ theirs
            for at in np.flatnonzero(~few):
                unequal = self.codes[block, at, None] != others.codes[:, at]
                powers -= _MISMATCH / width**2 * unequal
            return np.asarray(np.exp(powers, out=powers).mean(axis=1))

        blocks = spans(len(self), max(1, _CELLS_AT_ONCE // max(theirs.shape)))
        return np.concatenate(on_blas_threads(mean, blocks, "Comparing rows"))


def _standardised(cells: Floats) -> Floats:
    finite = cells[np.isfinite(cells)]
    if not len(finite) or not np.ptp(finite):
        return np.zeros(len(cells))
    middle = finite.clip(*np.quantile(finite, [0.01, 0.99], method="nearest"))
    middle = middle if np.ptp(middle) else finite
    standard = (cells - middle.mean()) / std_of(middle)
    return np.asarray(np.nan_to_num(standard.clip(-_LIMIT, _LIMIT)))
