"""A raw table's columns as centred, scaled inputs of a linear model, in penalised blocks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._linear.table.special_codes import Special, is_code, without_codes
from whyfit._parallel import spans
from whyfit._solver.design import moments
from whyfit._table import DAY, Column, Schema, Table

MOST_LEVELS = 100
POOLED = -2

HOUR = DAY // 24
_CELLS_AT_ONCE = 2**20
# A cycle is fitted only if the dates go round it about twice; otherwise it mimics the trend.
_SPAN_NEEDED = {"hour": 2 * DAY, "weekday": 13 * DAY, "month": 700 * DAY}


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

    @property
    def patterns(self) -> Floats:
        """The inputs of each slot. The last slot has the average effect, so its inputs are zero."""
        own = (np.eye(len(self.codes)) - self.shares) / self.scale
        return np.vstack((own, np.zeros(len(own))))

    def slots(self, column: Column, cells: Floats) -> Ints:
        """Each cell's indicator, or the slot after them for a level that has none."""
        codes, pool = codes_of(self.part, column, cells), self.codes[-1] == POOLED
        own = self.codes[: len(self.codes) - pool]
        lookup = np.full(max(codes.max(), own.max()) + 1, len(own))
        lookup[0] += pool and not self.gaps_pooled
        lookup[own] = np.arange(len(own))
        return np.asarray(lookup[codes])


@dataclass(frozen=True, eq=False)
class LinearEncoding:
    """The inputs are the numbers, then the indicators of gaps and codes, then each factor's."""

    numbers: Ints  # positions in the table
    means: Floats
    spreads: Floats
    present: Ints  # how many rows each number's effect rests on
    gaps: Ints  # the column of each indicator of a gap, or of a special code
    gap_shares: Floats
    gap_counts: Ints
    factors: tuple[LinearFactor, ...]
    gap_codes: Floats | None = None  # the code that each marks, or NaN; None if all mark gaps
    special: Special = field(default_factory=dict)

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

    @property
    def marked(self) -> list[float]:
        """What each indicator in `gaps` marks: NaN, or a code."""
        return [np.nan] * len(self.gaps) if self.gap_codes is None else self.gap_codes.tolist()

    @cached_property
    def block_names(self) -> list[tuple[int, str]]:
        """Each block's column and part, which identify it from one set of rows to another."""
        parts = ["value"] * len(self.numbers) + [repr(code) for code in self.marked]
        parts += [factor.part for factor in self.factors]
        return list(zip(self.owners.tolist(), parts, strict=True))

    @property
    def gap_spreads(self) -> Floats:
        return np.sqrt(self.gap_shares * (1 - self.gap_shares))

    def standardised(self, values: Floats) -> Floats:
        """The inputs of the numbers. A gap or a code stands at the mean."""
        inputs = _amounts(np.take(values, self.numbers, axis=1), self.numbers, self.special)
        inputs -= self.means
        inputs /= self.spreads
        np.copyto(inputs, 0.0, where=np.isnan(inputs))
        return inputs

    def patterns(self) -> list[Floats]:
        """For each block after the numbers, the inputs that go with each of its slots."""
        marks = (np.array([[0.0], [1.0]]) - self.gap_shares) / self.gap_spreads
        return [*marks.T[:, :, None], *(factor.patterns for factor in self.factors)]

    def slots(self, values: Floats, schema: Schema) -> Ints:
        """Each row's slot in each block after the numbers: ``[blocks, rows]``, a byte each."""
        slots = np.empty((len(self.gaps) + len(self.factors), len(values)), np.uint8)
        for block, (at, code) in enumerate(zip(self.gaps, self.marked, strict=True)):
            slots[block] = is_code(values[:, at], code)
        for block, factor in enumerate(self.factors, len(self.gaps)):
            at = factor.position
            cells = without_codes(values[:, at], self.special.get(at, ()))
            slots[block] = factor.slots(schema.columns[at], cells)
        return slots

    def encode(
        self, values: Floats, schema: Schema, patterns: list[Floats] | None = None
    ) -> Floats:
        """Every input: by default, with a column for each level."""
        blocks = zip(patterns or self.patterns(), self.slots(values, schema), strict=True)
        return np.hstack([self.standardised(values), *(own[slots] for own, slots in blocks)])


class EncodingRules(NamedTuple):
    min_rows: int
    special: Special
    personal: Mapping[int, Ints]  # by column, the levels that are pooled however common they are
    signs: Mapping[int, float]  # the columns with a direction, which are one number each
    offsets: tuple[int, ...]  # the columns that get no coefficient


def learn_encoding(
    table: Table, rows: Ints, weights: Floats, rules: EncodingRules, copies: Ints | None = None
) -> LinearEncoding:
    """Learn from these rows alone. The weights are positive and sum to one.

    With `copies`, each row stands for so many, and its weight is theirs together.
    """
    columns, special = table.schema.columns, rules.special
    amounts = [at for at, c in enumerate(columns) if not c.is_categorical or at in rules.signs]
    measured = np.setdiff1d(amounts, rules.offsets).astype(int)
    means, spreads, present = np.empty((3, len(measured)))
    marks = []
    for span in spans(len(measured), max(1, _CELLS_AT_ONCE // len(rows))):
        some = measured[span]
        cells = table.values[np.ix_(rows, some)]
        gappy = np.isnan(cells).any(axis=0)
        for at, own, has_gaps in zip(some.tolist(), cells.T, gappy, strict=True):
            for code in (np.nan,) * bool(has_gaps) + special.get(at, ()):
                count = int(_count(held := is_code(own, code), copies))
                if min(count, int(_count(~held, copies))) >= rules.min_rows:
                    marks.append((at, code, weights @ held, count))
        means[span], spreads[span], present[span] = _moments(
            _amounts(cells, some, special), weights, copies
        )
    factors = []
    for at, column in enumerate(columns):
        if (column.is_categorical or column.kind == "date") and at not in rules.signs:
            cells = without_codes(table.values[rows, at], special.get(at, ()))
            for part in _parts(column, cells):
                factors.append(
                    _learn_factor(at, part, codes_of(part, column, cells), weights, rules, copies)
                )
    varying = spreads > 0
    gaps, codes, shares, counts = np.array(marks, float).reshape(-1, 4).T.copy()
    return LinearEncoding(
        numbers=measured[varying],
        means=means[varying],
        spreads=spreads[varying],
        present=present[varying].astype(int),
        gaps=gaps.astype(int),
        gap_shares=shares,
        gap_counts=counts.astype(int),
        factors=tuple(factor for factor in factors if factor is not None),
        gap_codes=codes,
        special=special,
    )


def _amounts(cells: Floats, positions: Ints, special: Special) -> Floats:
    """Turn the codes in these columns of the table into gaps, in place."""
    for place, at in enumerate(positions.tolist() if special else ()):
        if at in special:
            cells[:, place] = without_codes(cells[:, place], special[at])
    return cells


def _count(marked: Bools, copies: Ints | None) -> Ints:
    return np.asarray(marked.sum(axis=0) if copies is None else copies @ marked)


def _moments(cells: Floats, weights: Floats, copies: Ints | None) -> tuple[Floats, Floats, Ints]:
    """The means, the spreads once gaps are filled in place, and the rows that each rests on."""
    missing = np.isnan(cells)
    present = _count(~missing, copies)
    # A flag, or an amount that is mostly zero, rests on the rows that differ from the rest.
    alike = np.maximum(*(_count(cells == end.reduce(cells), copies) for end in (np.fmin, np.fmax)))
    present -= alike * (2 * alike > present)
    if missing.any():
        # A gap stands at the mean. Going by way of a real cell keeps a constant column constant.
        origin = np.nan_to_num(np.fmax.reduce(cells, axis=0))
        shift = weights @ np.where(missing, 0.0, cells - origin) / (weights @ ~missing).clip(1e-300)
        np.copyto(cells, origin + shift, where=missing)
    return *moments(cells, np.arange(len(cells)), weights), present


def _parts(column: Column, cells: Floats) -> list[str]:
    if column.kind != "date":
        return ["level"] if column.is_categorical else []
    span = np.fmax.reduce(cells) - np.fmin.reduce(cells)
    return [part for part, needed in _SPAN_NEEDED.items() if span >= needed]


def codes_of(part: str, column: Column, cells: Floats) -> Ints:
    """Zero for a gap; otherwise one more than the position of the level, hour, day or month."""
    missing = np.isnan(cells)
    codes: Ints = np.where(missing, 0, cells).astype(np.int64)
    if part != "level":
        hours = _wall_clock(column, codes) // HOUR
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
    position: int,
    part: str,
    codes: Ints,
    weights: Floats,
    rules: EncodingRules,
    copies: Ints | None,
) -> LinearFactor | None:
    counts, shares = np.bincount(codes, copies).astype(np.intp), np.bincount(codes, weights)
    if part != "level":  # a missing date has an indicator of its own
        counts[0] = 0
    eligible = counts * ~np.isin(np.arange(len(counts)) - 1, rules.personal.get(position, ()))
    common = np.argsort(-eligible, kind="stable")[:MOST_LEVELS]
    own = np.sort(common[eligible[common] >= rules.min_rows])
    rare = counts > 0
    rare[own] = False
    marked, sizes, parts = own, counts[own], shares[own]
    pool = bool(counts[rare].sum() >= rules.min_rows)
    if pool:
        marked = np.append(own, POOLED)
        sizes, parts = np.append(sizes, counts[rare].sum()), np.append(parts, shares[rare].sum())
    if len(marked) < 2:
        return None
    return LinearFactor(position, part, marked, sizes, parts / parts.sum(), pool and bool(rare[0]))
