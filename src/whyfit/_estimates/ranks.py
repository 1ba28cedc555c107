"""Quantiles of weighted rows.

They depend on the distribution alone, so a whole weight acts as that many copies, and scaling all
weights changes nothing. NumPy's default, which interpolates by the number of rows, cannot do both.
"""

import numpy as np
from numpy.typing import ArrayLike

from whyfit._arrays import Floats, Ints

_ROUNDING = 1e-10  # a level this near to a step of the distribution is on it


def quantiles(values: Floats, levels: ArrayLike, weights: Floats | None = None) -> Floats:
    """For each level, the least of `values` with that share of the weight at or below it.

    This is NumPy's ``"inverted_cdf"``. Gaps and rows of no weight are left out; NaN if none remain.
    """
    seen = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    if not seen.any():
        return np.full(np.shape(levels), np.nan)
    if weights is None:
        ordered, below = np.sort(values[seen]), np.arange(1.0, seen.sum() + 1)
    else:
        order = np.argsort(values[seen])
        ordered, below = values[seen][order], weights[seen][order].cumsum()
    at = np.searchsorted(below[:-1], (np.asarray(levels) - _ROUNDING) * below[-1])
    return np.asarray(ordered[at])


def evenly_by_weight(weights: Floats, count: int, start: float = 0.5) -> Ints:
    """Systematic resampling: the positions at `count` even steps along the cumulative weight."""
    below = weights.cumsum()
    steps: Floats = (np.arange(count) + start) * (below[-1] / count)
    return np.searchsorted(below[:-1], steps)


def median(values: Floats, weights: Floats | None = None) -> float:
    """As `np.median`: midway between two values that split the weight in half."""
    low, high = quantiles(values, [0.5, 0.5 + 2 * _ROUNDING], weights)
    return float(low / 2 + high / 2)
