"""All that a fit learns from one column alone, from a tally of its values that partitions add up.

The functions that learn it in memory are given a table of the distinct values, and the number of
rows that each stands for. A tally of amounts can be long, so it stays on the workers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._additive.cells import AdditiveAxis, amounts_axis
from whyfit._additive.fit import axes_of
from whyfit._arrays import Array, Floats, Ints
from whyfit._linear.table.encoding import EncodingRules, LinearEncoding, learn_encoding
from whyfit._linear.table.levels import is_one_customers, personal_levels
from whyfit._linear.table.reference import ColumnSummary, summarise_columns
from whyfit._linear.table.special_codes import Special, codes_among
from whyfit._table import DAY, Column, Schema, Table
from whyfit._table.column import SECOND
from whyfit._table.privacy import judge_counts
from whyfit._table.repeats import is_repeated_identifier


@dataclass(frozen=True, eq=False)
class Tally:
    values: Floats  # distinct and ascending, with NaN last
    counts: Ints  # [4, values]: rows and people, and then those of them that have weight
    weights: Floats

    @classmethod
    def of(cls, cells: Floats, weights: Floats, clusters: Ints | None) -> "Tally":
        """People are rows or clusters. Their counts add up if no cluster spans partitions."""
        values, which = np.unique(cells, return_inverse=True)
        counts, size = [], len(values)
        for rows in (slice(None), weights > 0):
            holders = own = which[rows]
            if clusters is not None:
                holders = np.unique(clusters[rows].astype(np.int64) * size + own) % size
            counts += [np.bincount(own, None, size), np.bincount(holders, None, size)]
        return cls(values, _narrow(counts), np.bincount(which, weights).astype(np.float64))

    def __add__(self, other: "Tally") -> "Tally":
        values, which = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = [np.bincount(which, own) for own in np.hstack([self.counts, other.counts])]
        weights = np.bincount(which, np.append(self.weights, other.weights))
        return Tally(values, _narrow(counts), weights.astype(np.float64))

    def __sizeof__(self) -> int:
        return 2 * self.values.nbytes + self.counts.nbytes

    def summary(self, column: Column, special: Special, has_people: bool) -> ColumnSummary:
        used = np.flatnonzero(self.weights)
        shares = self.weights[used] / self.weights.sum()
        copies = self.counts[[2, 2 + has_people]][:, used]
        table = _alone(column, self.values)
        return summarise_columns(table, used, shares, None, special, copies)[0]


def _narrow(counts: Sequence[Array]) -> Ints:
    """Where values hardly repeat, and so a tally is long, a byte holds each count."""
    return np.array(counts, np.min_scalar_type(int(max(own.max() for own in counts))))


class Learnt(NamedTuple):
    """As for a table of that one column."""

    column: Column
    encoding: LinearEncoding
    axes: list[AdditiveAxis]
    summary: ColumnSummary | Tally  # levels are summarised once the fit has withheld some
    customers: int  # how many values it has, if it is a customer's identifier that repeats; else 0


class Whole(NamedTuple):
    """What a column's tally does not say of the table."""

    rules: EncodingRules  # with the stated codes only
    searched: frozenset[int]  # the columns in which codes are sought
    named: list[int]  # as categorical
    weighted: bool = False
    has_people: bool = False  # whether the groups are enough to be customers
    repeats: tuple[str | None, ...] = ()  # the `Repeats.column` of each sign that rows repeat


def _alone(column: Column, cells: Floats) -> Table:
    return Table(cells[:, None], Schema((column,), "pandas"))


def learn_column(at: int, column: Column, whole: Whole, tally: Tally) -> Learnt:
    tally = replace(tally, counts=tally.counts.astype(np.intp))
    column, personal = _judged(column, whole, tally, at in whole.named)
    used = np.flatnonzero(tally.weights)
    cells, copies = tally.values[used], tally.counts[2, used]
    known, codes = ~np.isnan(cells), whole.rules.special.get(at, ())
    if at in whole.searched:
        codes = codes_among(cells[known], copies[known], column.is_temporal)
    signs = {0: whole.rules.signs[at]} if at in whole.rules.signs else {}
    offsets = (0,) if at in whole.rules.offsets else ()
    special = {0: codes} if codes and not offsets else {}
    rules = EncodingRules(whole.rules.min_rows, special, personal, signs, offsets)
    table, shares = _alone(column, cells), tally.weights[used] / tally.weights.sum()
    encoding = learn_encoding(table, np.arange(len(used)), shares, rules, copies)
    weights = shares * copies.sum() if whole.weighted else copies.astype(np.float64)
    axes = axes_of(table, encoding, weights, amounts_axis, copies)[0]
    summary = tally if column.is_categorical else tally.summary(column, special, whole.has_people)
    repeats = is_repeated_identifier(column, tally.values, tally.counts[0])
    return Learnt(column, encoding, axes, summary, len(tally.values) * repeats)


def _judged(
    column: Column, whole: Whole, tally: Tally, named: bool
) -> tuple[Column, dict[int, Ints]]:
    """The column with what its specimen could not show, and its personal levels."""
    if column.is_temporal:
        steps = (step for step in (DAY, SECOND, 1) if not np.nansum(tally.values % step))
        column = replace(column, step=float(next(steps, 0)))
    if column.kind != "category":
        return column, {}
    counts = np.zeros((2, len(column.levels) + 1), np.intp)
    counts[:, column.codes(tally.values)] = tally.counts[:2]
    rows, people = counts[:, :-1]
    common = judge_counts(column, rows, counts[0].sum(), lambda: people if whole.repeats else None)
    column = replace(column, common=common)
    personal = personal_levels(_alone(column, tally.values), None, [0] if named else [])
    if personal and whole.has_people:
        personal[0] = np.union1d(personal[0], np.flatnonzero(is_one_customers(rows, people)))
    return column, personal


def side_by_side(columns: Sequence[Learnt]) -> tuple[LinearEncoding, list[AdditiveAxis]]:
    """The encoding and axes of the whole table."""
    parts = [
        replace(
            own,
            numbers=own.numbers + at,
            gaps=own.gaps + at,
            factors=tuple(replace(factor, position=at) for factor in own.factors),
        )
        for at, own in enumerate(column.encoding for column in columns)
    ]
    arrays: dict[str, Any] = {
        field.name: np.concatenate([getattr(part, field.name) for part in parts])
        for field in fields(LinearEncoding)
        if field.name not in ("factors", "special")
    }
    encoding = LinearEncoding(
        factors=tuple(factor for part in parts for factor in part.factors),
        special={at: part.special[0] for at, part in enumerate(parts) if part.special},
        **arrays,
    )
    axes = [replace(axis, position=at) for at, own in enumerate(columns) for axis in own.axes]
    levels = (axis for axis in axes if axis.factor is not None)
    amounts = [axis for axis in axes if axis.factor is None]
    return encoding, amounts + [replace(axis, factor=at) for at, axis in enumerate(levels)]
