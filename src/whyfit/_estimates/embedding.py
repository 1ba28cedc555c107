"""Rows of mixed types as plain numbers, on a scale that no outlier or unit can upset."""

from typing import Literal

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._estimates.spread import unit_of
from whyfit._table import Schema


class Embedding:
    """Learns from reference rows how to turn any row into coordinates.

    A number becomes its rank among the reference's: from -1/2 to 1/2 if `scale` is ``"rank"``, or
    its normal score. A category becomes a flag for each of its `levels` commonest levels. A column
    with gaps ends with a flag for them, and a missing number lies in the middle. A level or a gap
    needs `fewest` rows to get a flag, and a flag that is set has the value `flag`. Ranks and
    commonness follow `weights`, while `fewest` counts the rows that have any.

    Attributes
    ----------
    points
        ``[rows, coordinates]``: the reference rows themselves.
    owner
        ``[coordinates]``: the column that each comes from.
    """

    def __init__(
        self,
        schema: Schema,
        reference: Floats,
        scale: Literal["rank", "normal"],
        *,
        levels: int,
        fewest: int = 1,
        flag: float = 1.0,
        weights: Floats | None = None,
    ) -> None:
        self._scale, self._flag = scale, flag
        weights = np.ones(len(reference)) if weights is None else weights
        real = weights > 0
        weights = weights * (real.sum() / (weights.sum() or 1))
        self._has_gaps = np.isnan(reference)[real].sum(axis=0) >= fewest
        # For a category its flagged levels; for a number its distinct values, then for each of
        # those, and one past the end, how many cells lie below.
        self._margins: list[tuple[Floats, Floats | None]] = []
        self.blocks: list[Floats] = []  # each column's part of `points`
        for at, (column, cells) in enumerate(zip(schema.columns, reference.T, strict=True)):
            seen = real & ~np.isnan(cells)
            values, place, counts = np.unique(cells[seen], return_inverse=True, return_counts=True)
            totals = np.bincount(place, weights[seen])
            if column.is_categorical:
                common = np.argsort(-totals.round(6), kind="stable")[:levels]
                self._margins.append((values[common[counts[common] >= fewest]], None))
                self.blocks.append(self._block(at, cells))
            else:
                below = np.append(0.0, totals.cumsum())
                self._margins.append((values, below))
                numbers = np.zeros(len(cells))
                numbers[seen] = self._scaled(below[:-1] + below[1:], below[-1])[place]
                numbers[~real] = self._block(at, cells[~real])[:, 0]
                self.blocks.append(self._with_gaps(at, cells, numbers[:, None]))
        self.owner = np.repeat(np.arange(len(schema)), [block.shape[1] for block in self.blocks])

    @property
    def points(self) -> Floats:
        return np.hstack(self.blocks)

    def of(self, rows: Floats) -> Floats:
        """``[rows, coordinates]``."""
        return np.hstack([self._block(at, cells) for at, cells in enumerate(rows.T)])

    def _block(self, at: int, cells: Floats) -> Floats:
        values, below = self._margins[at]
        if below is None:
            return self._with_gaps(at, cells, self._flag * (cells[:, None] == values))
        ends = (
            below[np.searchsorted(values, cells)] + below[np.searchsorted(values, cells, "right")]
        )
        if self._scale == "rank" and (finite := np.isfinite(values)).any():
            # A value that the reference lacks keeps its place between its neighbours.
            ends = np.interp(cells, values[finite], (below[:-1] + below[1:])[finite])
        numbers = np.where(np.isnan(cells), 0.0, self._scaled(ends, below[-1]))
        return self._with_gaps(at, cells, numbers[:, None])

    def _scaled(self, ends: Floats, count: float) -> Floats:
        """`ends` adds the cells below a value to those at or below it, so ties share a rank."""
        if self._scale == "normal":
            return np.asarray(special.ndtri((ends + 1) / (2 * count + 2)))
        return np.asarray((ends - count) / (2 * count or 1))

    def _with_gaps(self, at: int, cells: Floats, block: Floats) -> Floats:
        gaps = self._flag * np.isnan(cells)
        return np.column_stack([block, gaps]) if self._has_gaps[at] else block


def standardised(columns: Floats, weights: Floats | None = None) -> Floats:
    """Z-scores along the first axis. They are 0 for a cell that is not finite, or a constant."""
    known = np.isfinite(columns)
    scaled = np.where(known, columns, 0.0)
    scaled /= unit_of(scaled, axis=0)
    present = np.average(known, 0, weights)
    centred = (scaled - np.average(scaled, 0, weights) / np.where(present > 0, present, 1)) * known
    spread = np.sqrt(np.average(centred**2, 0, weights))
    return np.asarray(centred / np.where(spread > 1e-12, spread, np.inf))
