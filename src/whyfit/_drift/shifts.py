"""How far one column's distribution moved: its PSI, gaps and new levels.

The population stability index is ``sum((after - before) * log(after / before))`` over the shares of
some bins. For numbers these are the earlier table's deciles, which one pass cannot know in advance.
So it counts each distinct value, and drops the last bits of all of them if there are too many.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats, Ints
from whyfit._drift.errors import Side
from whyfit._estimates import effective_size, for_own_mean, quantiles
from whyfit._table import Column
from whyfit._table.partitions import label_hashes

_MOST_VALUES = 2**14
_DECILES = np.arange(1, 10) / 10
_FEW_LEVELS, _SMALL_LEVEL = 20, 0.01  # among more levels, those under this share are one bin
_EMPTY = 1e-4  # the usual stand-in for a share of zero, whose logarithm would be infinite
_SIGN = np.uint64(1 << 63)


def _keys_of(column: Column, cells: Floats) -> Array:
    """A uint64 for each cell that is no gap. Those of numbers are in the numbers' order."""
    if column.is_categorical:
        return level_keys(column)[cells.astype(np.intp)]
    bits = (cells + 0.0).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def level_keys(column: Column) -> Array:
    """Unlike their positions, these are the same in every part of a table."""
    return label_hashes(np.fromiter(column.levels, object, len(column.levels)))


class Counts(NamedTuple):
    """The weight of each distinct value of a column."""

    keys: Array  # ascending, and without their last `lost` bits
    weights: Floats
    gaps: float
    lost: int | None  # None for levels, which have no neighbours to be joined with

    @classmethod
    def of(cls, column: Column, cells: Floats, weights: Floats) -> "Counts":
        if column.is_categorical:
            sums = np.bincount(column.codes(cells), weights, len(column.levels) + 1).astype(float)
            seen = np.flatnonzero(sums[:-1])
            return _tidied(level_keys(column)[seen], sums[seen], float(sums[-1]), None)
        cells = np.ascontiguousarray(cells)
        gaps = np.isnan(cells)
        return _tidied(
            _keys_of(column, cells[~gaps]), weights[~gaps], float(weights[gaps].sum()), 0
        )

    def without(self, lost: int | None) -> Array:
        """The keys, when so many bits are lost in all."""
        return self.keys >> np.uint64((lost or 0) - (self.lost or 0))

    def plus(self, other: "Counts") -> "Counts":
        lost = _coarser(self, other)
        keys = np.concatenate([self.without(lost), other.without(lost)])
        return _tidied(keys, np.append(self.weights, other.weights), self.gaps + other.gaps, lost)

    @property
    def total(self) -> float:
        return float(self.weights.sum() + self.gaps)


def _coarser(one: Counts, other: Counts) -> int | None:
    return None if one.lost is None or other.lost is None else max(one.lost, other.lost)


def _tidied(keys: Array, weights: Floats, gaps: float, lost: int | None) -> Counts:
    """Lose the fewest bits that leave few enough values. A part never loses more than the whole."""
    if not len(keys):
        return Counts(keys, weights, float(gaps), lost)
    if np.ptp(weights):
        order = np.argsort(keys)
        keys, weights = keys[order], weights[order]
    else:
        keys = np.sort(keys)
    changed: Array = keys[1:] ^ keys[:-1]
    if lost is not None and np.count_nonzero(changed) >= _MOST_VALUES:
        more = int(np.partition(changed, -_MOST_VALUES)[-_MOST_VALUES]).bit_length()
        keys, changed, lost = keys >> np.uint64(more), changed >> np.uint64(more), lost + more
    starts = np.append(0, np.flatnonzero(changed) + 1)
    return Counts(keys[starts], np.add.reduceat(weights, starts), float(gaps), lost)


class Shift(NamedTuple):
    """One column in both tables. The last bin holds the gaps."""

    keys: Array  # of all the values in either
    bins: Ints  # of each key
    lost: int | None
    weights: Floats  # [2, keys]: as shares of each table
    shares: Floats  # [2, bins]

    @classmethod
    def between(cls, before: Counts, after: Counts) -> "Shift":
        lost = _coarser(before, after)
        keys = np.union1d(before.without(lost), after.without(lost))
        weights, gaps = np.zeros((2, len(keys))), np.empty(2)
        for at, counts in enumerate((before, after)):
            places = np.searchsorted(keys, counts.without(lost))
            weights[at] = np.bincount(places, counts.weights, len(keys)) / counts.total
            gaps[at] = counts.gaps / counts.total
        bins = _level_bins(weights) if lost is None else _decile_bins(weights[0])
        shares = [np.append(np.bincount(bins, weights[at]), gaps[at]) for at in (0, 1)]
        return cls(keys, bins, lost, weights, np.array(shares))

    @property
    def psi(self) -> float:
        before, after = np.maximum(self.shares, _EMPTY)
        return float((after - before) @ np.log(after / before))

    @property
    def new_keys(self) -> Array:
        """Of the levels that only the later table has."""
        return np.asarray(self.keys[(self.weights[0] == 0) & (self.lost is None)])

    @property
    def new_share(self) -> float:
        return float(self.weights[1, self.weights[0] == 0].sum()) * (self.lost is None)

    def numbers(self, places: Ints) -> Floats:
        """The values of some keys, but for the bits that were lost."""
        lost = np.uint64(self.lost or 0)
        bits = self.keys[places] << lost
        bits = np.where(bits >= _SIGN, bits ^ _SIGN, ~bits >> lost << lost)
        return np.asarray(bits.view(np.float64), np.float64)

    def p_value(self, column: Column, at: int, sides: Sequence[Side]) -> float:
        """The chance of so large a shift between two samples of one population.

        It is the G-test, with Williams' correction for small counts. Weights and groups cost rows,
        and groups also degrees of freedom, since their bins move together (Rao and Scott, 1984).
        """
        used = self.shares.any(axis=0)
        shares = self.shares[:, used]
        if (freedom := shares.shape[1] - 1) == 0:
            return 1.0
        found = [self._worth(column, at, side) for side in sides]
        sizes = np.array([size for size, _ in found])
        pooled = sizes @ shares / sizes.sum()
        statistic = 2 * sizes @ special.xlogy(shares, shares / pooled).sum(axis=1)
        uneven = (sizes.sum() * (1 / sizes).sum() - 1) * ((1 / pooled).sum() - 1)
        # The correction is meant for bins that expect a row or so. One very rare bin must not let
        # it hide a shift in the others.
        statistic /= 1 + min(uneven / (6 * sizes.sum() * freedom), 0.25)
        of_one_row = np.diag(pooled) - np.outer(pooled, pooled)
        effects = sum(
            of_one_row / size if covariance is None else covariance[np.ix_(used, used)]
            for size, covariance in found
        ) / np.sqrt(np.outer(pooled, pooled))
        left = np.trace(effects) ** 2 / np.square(effects).sum()
        return float(special.chdtrc(left, max(statistic, 0) * left / freedom))

    def _worth(self, column: Column, at: int, side: Side) -> tuple[float, Floats | None]:
        """How many independent rows would give as sure shares; with groups, their covariance."""
        rows, covariance = side.rows, None
        size = effective_size(rows.shares)
        if rows.groups is not None and rows.numbers.max() + 1 < len(rows):
            cells, width = rows.table.values[:, at], self.shares.shape[1]
            bins, known = np.full(len(cells), width - 1), ~np.isnan(cells)
            keys = _keys_of(column, cells[known]) >> np.uint64(self.lost or 0)
            bins[known] = self.bins[np.searchsorted(self.keys, keys)]
            count = rows.numbers.max() + 1
            flat = np.bincount(rows.numbers * width + bins, rows.shares, count * width)
            sums = flat.reshape(count, width)
            shares, totals = sums.sum(axis=0), sums.sum(axis=1)
            moves = (sums - np.outer(totals, shares)) * for_own_mean(totals)[:, None]
            variance, of_one_row = np.square(moves).sum(), 1 - shares @ shares
            if np.count_nonzero(shares) == 1:  # nothing shows that a group's rows differ
                size = effective_size(totals)
            elif variance * size > of_one_row:
                size, covariance = of_one_row / variance, side.scale**2 * (moves.T @ moves)
        return max(1.0, min(size / side.scale**2, rows.seen)), covariance


def _decile_bins(before: Floats) -> Ints:
    """A value that fills a decile by itself, such as a zero, has a bin of its own."""
    places = np.arange(len(before))
    if not before.any():
        return np.zeros_like(places)
    tops = quantiles(1.0 * places, _DECILES, before).astype(np.intp)
    heavy = tops[before[tops] > (_DECILES[0] + 1e-9) * before.sum()]
    bins = np.searchsorted(np.union1d(tops, heavy - 1), places)
    return np.asarray(np.unique(bins, return_inverse=True)[1])


def _level_bins(weights: Floats) -> Ints:
    own = (weights.mean(axis=0) > _SMALL_LEVEL - 1e-9) | (weights.shape[1] <= _FEW_LEVELS)
    return np.asarray(np.where(own, own.cumsum() - 1, own.sum()))
