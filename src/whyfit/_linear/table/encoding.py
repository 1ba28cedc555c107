"""A raw table's columns as centred, scaled inputs of a linear model, in penalised blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._kernels.logistic.design import moments
from whyfit._results.saving import savable
from whyfit._table import DAY, Column, Schema

MOST_LEVELS = 100
POOLED, AVERAGE = -2, -1

_HOUR = DAY // 24
# A cycle is fitted only if the dates go round it about twice; otherwise it mimics the trend.
_SPAN_NEEDED = {"hour": 2 * DAY, "weekday": 13 * DAY, "month": 700 * DAY}


@savable
@dataclass(frozen=True, eq=False)
class LinearFactor:
    """A set of indicators, kept or dropped together: a column's levels, or a cycle of its dates."""

    position: int
    part: str  # "level", "hour", "weekday" or "month"
    codes: Ints  # what each indicator marks: 0 is missing, POOLED the rare levels (always last)
    counts: Ints
    shares: Floats
    gaps_pooled: bool

    @property
    def scale(self) -> float:
        """It gives the indicators a variance of one per degree of freedom."""
        return float(np.sqrt((1 - self.shares @ self.shares) / (len(self.shares) - 1)))

    def slots(self, column: Column, cells: Floats) -> Ints:
        """Each cell's indicator, or AVERAGE for a level that has none."""
        codes, pool = _codes(self.part, column, cells), self.codes[-1] == POOLED
        own = self.codes[: len(self.codes) - pool]
        lookup = np.full(max(codes.max(), own.max()) + 1, len(own) if pool else AVERAGE)
        lookup[0] = len(own) if self.gaps_pooled else AVERAGE
        lookup[own] = np.arange(len(own))
        return np.asarray(lookup[codes])


@savable
@dataclass(frozen=True, eq=False)
class LinearEncoding:
    """The inputs are the numbers, then the indicators of their gaps, then each factor's."""

    numbers: Ints  # positions in the table
    means: Floats
    spreads: Floats
    present: Ints  # how many rows each number's effect rests on
    gaps: Ints
    gap_shares: Floats
    gap_counts: Ints
    factors: tuple[LinearFactor, ...]

    @cached_property
    def sizes(self) -> Ints:
        """How many inputs each block has."""
        singles = [1] * (len(self.numbers) + len(self.gaps))
        return np.array(singles + [len(factor.codes) for factor in self.factors], np.intp)

    @cached_property
    def owners(self) -> Ints:
        """The table's column behind each block."""
        positions = np.array([factor.position for factor in self.factors], np.intp)
        return np.concatenate((self.numbers, self.gaps, positions))

    @cached_property
    def block_names(self) -> list[tuple[int, str]]:
        """Each block's column and part, which identify it from one set of rows to another."""
        parts = ["value"] * len(self.numbers) + ["missing"] * len(self.gaps)
        parts += [factor.part for factor in self.factors]
        return list(zip(self.owners.tolist(), parts, strict=True))

    @property
    def gap_spreads(self) -> Floats:
        return np.sqrt(self.gap_shares * (1 - self.gap_shares))

    def encode(self, values: Floats, schema: Schema) -> Floats:
        inputs = np.empty((len(values), self.sizes.sum()))
        first, last = len(self.numbers), len(self.numbers) + len(self.gaps)
        inputs[:, :first] = (values[:, self.numbers] - self.means) / self.spreads
        np.copyto(inputs[:, :first], 0.0, where=np.isnan(inputs[:, :first]))
        inputs[:, first:last] = (
            np.isnan(values[:, self.gaps]) - self.gap_shares
        ) / self.gap_spreads
        for factor in self.factors:
            first, last = last, last + len(factor.codes)
            patterns = np.zeros((len(factor.codes) + 1, len(factor.codes)))
            patterns[:-1] = (np.eye(len(factor.codes)) - factor.shares) / factor.scale
            slots = factor.slots(schema.columns[factor.position], values[:, factor.position])
            inputs[:, first:last] = patterns[slots]
        return inputs


def learn_encoding(
    values: Floats, schema: Schema, weights: Floats, min_rows: int
) -> LinearEncoding:
    """Learn from these rows alone. The weights are positive and sum to one."""
    measured = np.array([at for at, c in enumerate(schema.columns) if not c.is_categorical], int)
    cells = np.take(values, measured, axis=1)
    missing = np.isnan(cells)
    counts, shares = missing.sum(axis=0), weights @ missing
    present = len(cells) - counts
    # A flag, or an amount that is mostly zero, rests on the rows that differ from the rest.
    alike = np.maximum(*((cells == end.reduce(cells)).sum(axis=0) for end in (np.fmin, np.fmax)))
    present -= alike * (2 * alike > present)
    if counts.any():
        # A gap stands at the mean. Going by way of a real cell keeps a constant column constant.
        origin = np.nan_to_num(np.fmax.reduce(cells, axis=0))
        shift = weights @ np.where(missing, 0.0, cells - origin) / (1 - shares).clip(1e-300)
        np.copyto(cells, origin + shift, where=missing)
    means, spreads = moments(cells, np.arange(len(cells)), weights)
    varying = spreads > 0
    marked = (counts >= min_rows) & (len(cells) - counts >= min_rows)
    factors = (
        _learn_factor(at, part, _codes(part, column, values[:, at]), weights, min_rows)
        for at, column in enumerate(schema.columns)
        for part in _parts(column, values[:, at])
    )
    return LinearEncoding(
        numbers=measured[varying],
        means=means[varying],
        spreads=spreads[varying],
        present=present[varying],
        gaps=measured[marked],
        gap_shares=shares[marked],
        gap_counts=counts[marked],
        factors=tuple(factor for factor in factors if factor is not None),
    )


def _parts(column: Column, cells: Floats) -> list[str]:
    if column.kind != "date":
        return ["level"] if column.is_categorical else []
    span = np.fmax.reduce(cells) - np.fmin.reduce(cells)
    return [part for part, needed in _SPAN_NEEDED.items() if span >= needed]


def _codes(part: str, column: Column, cells: Floats) -> Ints:
    """Zero for a gap; otherwise one more than the position of the level, hour, day or month."""
    missing = np.isnan(cells)
    codes: Ints = np.where(missing, 0, cells).astype(np.int64)
    if part != "level":
        hours = _wall_clock(column, codes) // _HOUR
        if part == "month":
            codes = hours.astype("M8[h]").astype("M8[M]").astype(np.int64) % 12
        else:  # 1970 began on a Thursday
            codes = hours % 24 if part == "hour" else (hours // 24 + 3) % 7
    return np.where(missing, 0, codes + 1)


def _wall_clock(column: Column, moments: Ints) -> Ints:
    if column.zone is None:
        return moments
    days, back = np.unique(moments // DAY, return_inverse=True)
    offsets, later = (_offsets(column, (days + ahead) * DAY)[back] for ahead in (0, 1))
    changing = offsets != later
    offsets[changing] = _offsets(column, moments[changing])
    return moments + offsets


def _offsets(column: Column, moments: Ints) -> Ints:
    seconds = [column.value(float(moment)).utcoffset().total_seconds() for moment in moments]
    return np.array(seconds, np.int64) * 1_000_000


def _learn_factor(
    position: int, part: str, codes: Ints, weights: Floats, min_rows: int
) -> LinearFactor | None:
    counts, shares = np.bincount(codes), np.bincount(codes, weights)
    if part != "level":  # a missing date has an indicator of its own
        counts[0] = 0
    common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    own = np.sort(common[counts[common] >= min_rows])
    rare = counts > 0
    rare[own] = False
    marked, sizes, parts = own, counts[own], shares[own]
    pool = bool(counts[rare].sum() >= min_rows)
    if pool:
        marked = np.append(own, POOLED)
        sizes, parts = np.append(sizes, counts[rare].sum()), np.append(parts, shares[rare].sum())
    if len(marked) < 2:
        return None
    return LinearFactor(position, part, marked, sizes, parts / parts.sum(), pool and bool(rare[0]))
