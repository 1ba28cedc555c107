"""A table's columns as Python reads them, and the terms over those, as SQL expressions."""

import numbers
from collections import defaultdict
from decimal import Decimal
from typing import Any

import numpy as np

from whyfit._sql.dates import Moment, cycle, read_moment
from whyfit._sql.query import FAN, ROW, Query, case, joined, search
from whyfit._sql.terms import Axis, Coarse, Codes, Levels, Steps, Term
from whyfit._table import Column, Schema

_LARGEST = 1e150  # of the amounts that a model takes


class Columns:
    """Writes expressions into a query, and keeps the conditions under which Python would raise."""

    def __init__(self, query: Query, schema: Schema) -> None:
        self.query, self.schema, self._sql = query, schema, query.dialect
        self._refusals: dict[str, None] = {}
        self._cells: dict[Axis, str] = {}
        self._spellings = defaultdict(list)
        for name in schema.names:
            self._spellings[self._sql.fold(name)].append(name)

    def refused(self) -> list[str]:
        """Conditions, any of which leaves a row without a score. Ask once all terms are written."""
        by_stage = defaultdict(list)  # so that no column is carried through the dates' stages
        for condition in self._refusals:
            by_stage[self.query.stage_of(condition)].append(condition)
        return [self.query.let("refused", joined(" OR ", own)) for own in by_stage.values()]

    def term(self, term: Term, score: int) -> str:
        values, sql = term.values[..., score], self._sql
        if term.line is None:
            index = self.cell(term.axes[0])
            if len(term.axes) == 2:
                index = f"{index} * {values.shape[1]} + {self.cell(term.axes[1])}"
                index = self.query.let("cell", index)
            return self.query.lookup(values.ravel(), index)
        axis, (slope, centre, role) = term.axes[0], term.line
        assert isinstance(axis, Steps)
        amount = self.value(axis.position)
        if role is not None:
            self._refusals[f"{amount} IS NULL" + f" OR {amount} <= 0" * (role == "exposure")] = None
            return amount if role == "offset" else case([(f"{amount} > 0", f"LN({amount})")])
        line, *others = map(sql.literal, values)
        line += f" + {sql.literal(slope[score])} * ({amount} - {sql.compared(centre)})"
        return case(zip(self._codes_and_gap(amount, axis.codes), others, strict=True), line)

    def cell(self, axis: Axis) -> str:
        """Each row's cell on an axis, counting from 0."""
        if axis not in self._cells:
            if isinstance(axis, Coarse):
                expression = self.query.lookup(axis.merged, self.cell(axis.fine))
            else:
                expression = self._step(axis) if isinstance(axis, Steps) else self._level(axis)
            self._cells[axis] = self.query.let("cell", expression)
        return self._cells[axis]

    def value(self, position: int) -> str:
        """A column as a double, or as text if its levels are compared so. A gap is NULL."""
        column, sql = self.schema.columns[position], self._sql
        if column.kind == "date":
            return self._moment(column).microseconds
        template: str | None = sql.amount
        if column.kind == "duration":
            template = sql.duration
        elif column.kind == "boolean":
            template = sql.boolean or template
        elif column.kind == "category" and _is_text(column):
            template = sql.level
        if template is None:
            raise ValueError(
                f"Column {column.name!r} holds durations, for which {sql.title} has no type. "
                "Convert it to a number, such as days, before fitting."
            )
        value = self.query.read(template.format(self._named(column)))
        if column.kind != "category":
            self._refusals[f"ABS({value}) > {sql.literal(_LARGEST)}"] = None
        return value

    def _named(self, column: Column) -> str:
        if len(alike := self._spellings[self._sql.fold(column.name)]) > 1:
            raise ValueError(
                f"{self._sql.title} cannot tell the columns {alike[0]!r} and {alike[1]!r} apart; "
                "rename one of them before fitting."
            )
        # Unqualified, a column that the table lacks would be a text to SQLite.
        return f"{ROW}.{self._sql.name(column.name)}"

    def _moment(self, column: Column) -> Moment:
        moment = read_moment(self.query, column, self._named(column))
        self._refusals[moment.refused] = None
        return moment

    def _codes_and_gap(self, amount: str, codes: Codes) -> list[str]:
        spans = (tuple(map(self._sql.compared, span)) for span in codes)
        tests = (f"= {low}" if low == high else f"BETWEEN {low} AND {high}" for low, high in spans)
        return [f"{amount} {test}" for test in (*tests, "IS NULL")]

    def _step(self, axis: Steps) -> str:
        amount, sql, steps = self.value(axis.position), self._sql, len(axis.cuts) + 1
        if sql.bucket is None or steps <= FAN:
            step = search(amount, list(map(sql.compared, axis.cuts)), list(map(str, range(steps))))
        else:
            starts = map(sql.compared, np.nextafter(axis.cuts, np.inf))
            halves = (str(2**bit) for bit in reversed(range(len(axis.cuts).bit_length())))
            step = sql.bucket.format(amount, ", ".join(starts), ", ".join(halves))
        others = enumerate(self._codes_and_gap(amount, axis.codes), steps)
        return case(((condition, cell) for cell, condition in others), step)

    def _level(self, axis: Levels) -> str:
        column, value = self.schema.columns[axis.position], self.value(axis.position)
        *slots, other, gap = axis.slots.tolist()
        branches = [(condition, gap) for condition in self._codes_and_gap(value, axis.codes)]
        if axis.part == "level":
            levels = [self._sql.compared(level) for level in _comparable_levels(column)]
        else:
            value = cycle(self.query, column, self._moment(column).seconds, axis.part)
            levels = list(map(str, range(len(slots))))
        own = ((f"{value} = {level}", slot) for level, slot in zip(levels, slots, strict=True))
        return case([*branches, *(branch for branch in own if branch[1] != other)], other)


def _is_text(column: Column) -> bool:
    """Whether levels are compared as text. So are whole numbers that a double would confuse."""
    if all(isinstance(level, int) for level in column.levels):
        return not column.levels or max(map(abs, column.levels)) >= 2**53
    return not all(isinstance(level, numbers.Real | Decimal) for level in column.levels)


def _comparable_levels(column: Column) -> list[Any]:
    kinds = set(map(type, column.levels))
    levels = list(map(str if _is_text(column) else float, column.levels))
    plain = kinds in ({str}, {int}, {bool}) or not (_is_text(column) or bool in kinds)
    if not plain or len(set(levels)) < len(levels):
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(
            f"Column {column.name!r} has levels of the type {names}, which a database would not "
            "compare as Python does. Convert them to text before fitting."
        )
    return levels
