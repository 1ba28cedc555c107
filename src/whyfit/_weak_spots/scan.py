"""Histograms of the rows' terms, and the condition that picks the most telling of their bins.

A row has four terms, and a bin or a segment has their sums: the weighted gap, its square, its
variance under a true model, and 1. A segment's merit is the squared z-score of its gap, less a cost
for each choice that was made in stating it. Large squares count by their logarithm, so that even in
a huge table a further condition or digit must add a fair share of what the rule shows.
"""

import math
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._compiling import kernel

BINS, COARSE_BINS = 256, 32
_MOST_LEVELS = 12  # that one condition lists
_SET_COST, _LEVEL_COST = 3.5, 1.5  # the second, times the log of the number of such lists
_GAP_COST = 2.0
_AMPLE = 150.0  # the squared z-score beyond which only its logarithm grows
_FLOOR = 0.02  # of the usual variance, so that a segment with no noise has a finite merit


class Axes(NamedTuple):
    sizes: Ints  # [columns]: how many codes each has
    unordered: Bools  # [columns]
    costs: Floats  # [columns, BINS]: of cutting just below each code


class Limits(NamedTuple):
    fewest: float  # rows in a segment
    most: float
    skew: float  # the rate at which a segment's variance may be drawn up to the usual one
    trust: float  # the usual variance's part in a larger one: a gap in a rate adds its own
    prior: float  # a variance that every segment has, which keeps small ones from luck


@kernel
def strength(gap: float, squares: float, usual: float, rows: float, limits: Limits) -> float:
    """The merit of these sums before costs; minus infinity if out of bounds or with no gap."""
    if gap <= 0 or rows < limits.fewest or rows > limits.most:
        return -np.inf
    seen = max(squares - gap * gap / rows, 0.0)
    hidden = min(max(usual - seen, 0.0), limits.skew * gap)
    seen -= limits.trust * max(seen - usual, 0.0)
    squared_z = gap * gap / (seen + hidden + _FLOOR * usual + limits.prior)
    return _AMPLE * math.log(1 + squared_z / _AMPLE)


@kernel
def _best_interval(
    sums: Floats, size: int, costs: Floats, limits: Limits, chosen: Bools
) -> tuple[float, float]:
    """The merit and the cost of the best run of steps, with or without the gaps in code 0.

    `sums` is ``[codes, 4]``. Every run is tried, by extending each start one step at a time.
    """
    merit = strength(sums[0, 0], sums[0, 1], sums[0, 2], sums[0, 3], limits) - _GAP_COST
    cost, first, last, with_gaps = _GAP_COST, 1, 0, 1
    for gaps in range(2 if sums[0, 3] > 0 else 1):
        for low in range(1, size):
            gap, squares = gaps * sums[0, 0], gaps * sums[0, 1]
            usual, rows = gaps * sums[0, 2], gaps * sums[0, 3]
            opening = gaps * _GAP_COST + (costs[low] if low > 1 else 0.0)
            for high in range(low, size):
                gap, squares = gap + sums[high, 0], squares + sums[high, 1]
                usual, rows = usual + sums[high, 2], rows + sums[high, 3]
                price = opening + (costs[high + 1] if high + 1 < size else 0.0)
                own = strength(gap, squares, usual, rows, limits) - price
                if own > merit:
                    merit, cost, first, last, with_gaps = own, price, low, high, gaps
    for code in range(size):
        chosen[code] = first <= code <= last
    chosen[0] = with_gaps == 1
    return merit, cost


@kernel
def _best_levels(sums: Floats, size: int, limits: Limits, chosen: Bools) -> tuple[float, float]:
    """Likewise for a set of levels: the few with the highest mean, or all but the few lowest.

    Code 1, the pool of unnamed levels, can only be among "all but".
    """
    merit, cost = -np.inf, 0.0
    listed, held = np.empty(size, np.bool_), np.empty(4)
    for negated in range(2):
        sign, lists = 1.0 - 2 * negated, 0.0
        held[:], listed[:] = 0.0, False
        for code in range(size * negated):
            for term in range(4):
                held[term] += sums[code, term]
        for count in range(_MOST_LEVELS):
            pick, highest = -1, -np.inf
            for code in range(size):
                mean = sign * sums[code, 0] / (sums[code, 3] + limits.fewest)
                if code != 1 and sums[code, 3] > 0 and not listed[code] and mean > highest:
                    pick, highest = code, mean
            if pick < 0:
                break
            listed[pick] = True
            for term in range(4):
                held[term] += sign * sums[pick, term]
            # The log of a binomial coefficient, up to its peak.
            lists += max(math.log(max(size - 2 - count, 1) / (count + 1)), 0.2)
            price = _SET_COST + negated + _LEVEL_COST * lists
            own = strength(held[0], held[1], held[2], held[3], limits) - price
            if own > merit:
                merit, cost = own, price
                for code in range(size):
                    chosen[code] = listed[code] != (negated == 1)
                chosen[0] &= sums[0, 3] > 0
    return merit, cost


@kernel
def _best(sums: Floats, axes: Axes, at: int, limits: Limits, chosen: Bools) -> tuple[float, float]:
    if axes.unordered[at]:
        return _best_levels(sums, axes.sizes[at], limits, chosen)
    return _best_interval(sums, axes.sizes[at], axes.costs[at], limits, chosen)


@kernel
def best_condition(
    codes: Array, axes: Axes, at: int, rows: Ints, terms: Floats, limits: Limits, chosen: Bools
) -> tuple[float, float]:
    """The merit and the cost of column `at`'s best condition among `rows`, put in `chosen`.

    `codes` is ``[columns, n]``, `terms` ``[n, 4]`` and `chosen` ``[BINS]``.
    """
    sums = np.zeros((BINS, 4))
    for row in rows:
        for term in range(4):
            sums[codes[at, row], term] += terms[row, term]
    return _best(sums, axes, at, limits, chosen)


@kernel
def best_box(
    codes: Array, axes: Axes, one: int, other: int, terms: Floats, limits: Limits
) -> tuple[float, int, int]:
    """The merit of the best rule on two columns, and the first and last code of `one` in it.

    It sees a segment that neither column shows alone. The joint histogram is cut into every strip
    of `one` (a run of steps, or a single level or the gaps), and each strip gets its best condition
    on `other`. `codes` are below COARSE_BINS.
    """
    cells = np.zeros(COARSE_BINS * COARSE_BINS * 4)
    down, across = codes[one], codes[other]
    for row in range(len(terms)):
        cell = np.uint64(4 * (COARSE_BINS * np.int64(down[row]) + np.int64(across[row])))
        for term in range(4):
            cells[cell + np.uint64(term)] += terms[row, term]
    strip, chosen = np.empty((COARSE_BINS, 4)), np.empty(COARSE_BINS, np.bool_)
    size, merit, first, last = axes.sizes[one], -np.inf, 0, 0
    for low in range(size):
        is_single = low == 0 or axes.unordered[one]
        if axes.unordered[one] and low == 1:
            continue
        strip[:] = 0.0
        for high in range(low, low + 1 if is_single else size):
            for code in range(axes.sizes[other]):
                for term in range(4):
                    strip[code, term] += cells[4 * (COARSE_BINS * high + code) + term]
            cuts = 1 if is_single else int(low > 1) + int(high + 1 < size)
            own = _best(strip, axes, other, limits, chosen)[0] - cuts * axes.costs[one, 0]
            if own > merit:
                merit, first, last = own, low, high
    return merit, first, last
