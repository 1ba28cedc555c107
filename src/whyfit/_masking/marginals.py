"""Each column's own distribution in the predictor's data, by its weights."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from whyfit._arrays import Array, Floats
from whyfit._estimates import quantiles
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._results.conditions import Condition, readable_cut
from whyfit._table import Column


@dataclass(frozen=True)
class Marginal:
    """One column. Its weights have a mean of 1, so that a sum of them is on the scale of rows."""

    column: Column
    values: Floats  # distinct and ascending, without the gaps
    mass: Floats  # each value's weight
    missing: float  # the weight of the gaps

    @cached_property
    def below(self) -> Floats:
        """``[values + 1]``: the weight of the cells below each value, and then of all."""
        return np.append(0.0, self.mass.cumsum())

    def up_to(self, cuts: Floats | float) -> Floats:
        """The weight of the cells at or below each cut."""
        return np.asarray(self.below[np.searchsorted(self.values, cuts, "right")])

    def ranks(self, condition: Condition) -> tuple[int, int]:
        """The run of values that meets an interval or one level. The gaps rank after them all."""
        if condition.missing:
            return len(self.values), len(self.values) + bool(self.missing)
        low, high = condition.low, condition.high
        if self.column.is_categorical:
            low, high = condition.codes[0] - 0.5, condition.codes[0]
        start, stop = np.searchsorted(self.values, [low, high], "right")
        return 0 if low == -math.inf else int(start), int(stop)

    def span(self, condition: Condition) -> tuple[float, float]:
        """Where those `ranks` lie along the cumulative weight."""
        start, stop = self.ranks(condition)
        end = self.below[-1] + self.missing if condition.missing else self.below[stop]
        return float(self.below[start]), float(end)

    def cut_above(self, cell: float) -> float:
        """A readable cut that parts `cell` from the next larger value in the data."""
        rank = np.searchsorted(self.values, cell, "right")
        above = self.values[rank] if rank < len(self.values) else math.inf
        return readable_cut(self.column, cell, above)

    def cuts_at(self, levels: ArrayLike) -> Floats:
        """The distinct cuts at these quantiles that leave some of the data on each side."""
        cells = np.unique(quantiles(self.values, levels, self.mass))
        cells = cells[np.isfinite(cells) & (cells < self.values[-1])]
        return np.array([self.cut_above(cell) for cell in cells])

    @cached_property
    def percentile_cuts(self) -> Floats:
        return self.cuts_at(np.arange(1, 100) / 100)


@per_predictor
def marginals_of(model: BoundModel) -> list[Marginal]:
    marginals, weights = [], scaled_weights(model)
    for column, cells in zip(
        model.schema.columns, map(np.ascontiguousarray, model.data.T), strict=True
    ):
        present = ~np.isnan(cells)
        masses: Array
        if model.weights is None:  # counting is several times quicker
            values, masses = np.unique(cells[present], return_counts=True)
        else:
            values, place = np.unique(cells[present], return_inverse=True)
            masses = np.bincount(place, weights[present])
        marginals.append(Marginal(column, values, 1.0 * masses, float(weights[~present].sum())))
    return marginals


def scaled_weights(model: BoundModel) -> Floats:
    weights = model.weights
    return np.ones(len(model.data)) if weights is None else np.asarray(weights / weights.mean())
