"""Each column's own distribution in the predictor's data, by its weights."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._results.conditions import Condition, readable_cut
from whyfit._table import Column

_PERCENTILES = np.arange(1, 100) / 100 - 1e-9  # as in `quantiles`, so that rounding breaks no tie


@dataclass(frozen=True)
class Marginal:
    """One column. Its weights have a mean of 1, so that a sum of them is on the scale of rows."""

    column: Column
    values: Floats  # distinct and ascending, without the gaps
    below: Floats  # [values + 1]: the weight of the cells below each value, and then of all
    missing: float  # the weight of the gaps

    def up_to(self, cuts: Floats | float) -> Floats:
        """The weight of the cells at or below each cut."""
        return np.asarray(self.below[np.searchsorted(self.values, cuts, "right")])

    def span(self, condition: Condition) -> tuple[float, float]:
        """Where an interval, one level or just the gaps lie, along the cumulative weight."""
        if condition.missing:
            return self.below[-1], self.below[-1] + self.missing
        low, high = condition.low, condition.high
        if self.column.is_categorical:
            low, high = condition.codes[0] - 0.5, condition.codes[0]
        return 0.0 if low == -math.inf else float(self.up_to(low)), float(self.up_to(high))

    def cut_above(self, cell: float) -> float:
        """A readable cut that parts `cell` from the next larger value in the data."""
        rank = np.searchsorted(self.values, cell, "right")
        above = self.values[rank] if rank < len(self.values) else math.inf
        return readable_cut(self.column, cell, above)

    @cached_property
    def cuts(self) -> Floats:
        """The distinct cuts at the percentiles that leave some of the data on each side."""
        cells = np.unique(
            self.values[np.searchsorted(self.below, _PERCENTILES * self.below[-1]) - 1]
        )
        cells = cells[np.isfinite(cells) & (cells < self.values[-1])]
        return np.array([self.cut_above(cell) for cell in cells])


@per_predictor
def marginals_of(model: BoundModel) -> list[Marginal]:
    marginals, weights = [], scaled_weights(model)
    for column, cells in zip(
        model.schema.columns, map(np.ascontiguousarray, model.data.T), strict=True
    ):
        present = ~np.isnan(cells)
        if model.weights is None:  # counting is several times quicker
            values, masses = np.unique(cells[present], return_counts=True)
        else:
            values, place = np.unique(cells[present], return_inverse=True)
            masses = np.bincount(place, weights[present])
        below = np.append(0.0, masses.cumsum())
        marginals.append(Marginal(column, values, below, float(weights[~present].sum())))
    return marginals


def scaled_weights(model: BoundModel) -> Floats:
    weights = model.weights
    return np.ones(len(model.data)) if weights is None else np.asarray(weights / weights.mean())
