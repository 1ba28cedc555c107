"""A condition on one column, in the table's own terms."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._records.record import (
    record,
    require,
    require_cells,
)
from whyfit._table import Column, Schema
from whyfit._table.column import SECOND

_FEWEST_DIGITS, _MOST_DIGITS = 4, 17


@dataclass(frozen=True)
class Condition:
    """A set of values of one column. ``str`` gives it in words, such as ``amount > 2640``.

    For a number or a time the set is ``low < cell <= high``, in the matrix's coding. For a category
    it is the levels at `codes`, or with `negated` all others, unseen ones included. Either way a
    missing cell belongs if `missing` is true.
    """

    column: Column
    position: int  # of the column in the matrix
    low: float = -math.inf
    high: float = math.inf
    codes: tuple[int, ...] = ()
    negated: bool = False
    missing: bool = False

    @classmethod
    def among(
        cls, column: Column, position: int, codes: Iterable[int], *, missing: bool = False
    ) -> "Condition":
        """The category is one of the levels at `codes`."""
        return cls(column, position, codes=tuple(sorted(map(int, codes))), missing=missing)

    @classmethod
    def equal_to(cls, column: Column, position: int, cell: float) -> "Condition":
        """The column holds just this cell, which may be NaN."""
        if math.isnan(cell):
            return cls(column, position, low=math.inf, missing=True)
        if column.is_categorical:
            return cls.among(column, position, [int(cell)])
        return cls(column, position, math.nextafter(cell, -math.inf), float(cell))

    def holds(self, matrix: Floats) -> Bools:
        """Which rows of a table's matrix meet the condition."""
        cells = matrix[:, self.position]
        if self.column.is_categorical:
            inside = np.isin(cells, self.codes, invert=self.negated)
        elif self.low == -math.inf:
            inside = cells <= self.high
        else:
            inside = (cells > self.low) & (cells <= self.high)
        return np.where(np.isnan(cells), self.missing, inside)

    def __and__(self, other: "Condition") -> "Condition":
        """The values that meet both conditions, which must be on the same column."""
        assert self.position == other.position
        ours, theirs = set(self.codes), set(other.codes)
        if self.negated:
            codes = ours | theirs if other.negated else theirs - ours
        else:
            codes = ours - theirs if other.negated else ours & theirs
        return replace(
            self,
            low=max(self.low, other.low),
            high=min(self.high, other.high),
            codes=tuple(sorted(codes)),
            negated=self.negated and other.negated,
            missing=self.missing and other.missing,
        )

    def __str__(self) -> str:
        name = self.column.name
        if self.column.is_categorical:
            bare, every = not self.codes, self.negated
        else:
            every = self.low == -math.inf and self.high == math.inf
            bare = every or self.low >= self.high
        if bare and every:
            return f"{name} is anything" if self.missing else f"{name} is not missing"
        if bare:
            return f"{name} is missing" if self.missing else f"{name} has no possible value"
        text = self._levels_text() if self.column.is_categorical else self._interval_text()
        return f"{text} or missing" if self.missing else text

    def _levels_text(self) -> str:
        levels = ", ".join(self.column.show(code) for code in self.codes)
        if len(self.codes) == 1:
            return f"{self.column.name} {'!=' if self.negated else '='} {levels}"
        return f"{self.column.name} {'not in' if self.negated else 'in'} {{{levels}}}"

    def _interval_text(self) -> str:
        name, step = self.column.name, self.column.step
        low, high = self.low, self.high
        if step:
            low, high = (float(np.floor(end / step) * step) for end in (low, high))
        if low == -math.inf:
            return f"{name} <= {self._show(high)}"
        if high == math.inf:
            return f"{name} > {self._show(low)}"
        if high - low == step or math.nextafter(self.low, math.inf) == self.high:
            return f"{name} = {self._show(self.high if low == high else high)}"
        return f"{self._show(low)} < {name} <= {self._show(high)}"

    def _show(self, cell: float) -> str:
        """As few digits as give the cell back, so that the words say exactly what is tested."""
        if self.column.kind == "date" and cell % SECOND:
            return str(self.column.value(cell).tz_localize(None))
        if self.column.kind != "number":
            return self.column.show(cell)
        number = shortest_decimal(self.column, cell + 0.0).normalize()
        # As in `Column.show`, which spares a year its separator.
        style = "f" if abs(number) < 10_000 else ",f"
        return format(number, style) if -5 < number.adjusted() < 15 else f"{number:g}"


def meeting(conditions: Iterable[Condition], matrix: Floats) -> Bools:
    """Which rows meet every one of the conditions."""
    met = np.ones(len(matrix), bool)
    for condition in conditions:
        met &= condition.holds(matrix)
    return met


def trimming(
    schema: Schema, conditions: Iterable[Condition]
) -> tuple[Schema, Callable[[Iterable[Condition]], tuple[Condition, ...]]]:
    """The schema with only the rare cells that the conditions name, and how to move them to it."""
    named: list[list[float]] = [[] for _ in schema.columns]
    for one in conditions:
        named[one.position] += one.codes if one.column.is_categorical else (one.low, one.high)
    pairs = list(map(Column.trimmed, schema.columns, named))

    def moved(condition: Condition) -> Condition:
        column, recode = pairs[condition.position]
        codes = recode(np.array(condition.codes, np.float64))
        return replace(condition, column=column, codes=tuple(map(int, codes)))

    trimmed = replace(schema, columns=tuple(column for column, _ in pairs))
    return trimmed, lambda some: tuple(map(moved, some))


def require_column(schema: Schema, column: Column, position: int) -> None:
    """A term's own copy of its column agrees with the schema's."""
    require(0 <= position < len(schema), "a term points outside the columns")
    ours = schema.columns[position]
    agree = (ours.name, ours.kind) == (column.name, column.kind)
    agree = agree and ours.levels[: len(column.levels)] == column.levels
    require(agree, f"a term disagrees with the column {ours.name!r}")


def readable_cut(column: Column, below: float, above: float) -> float:
    """A cut with few digits such that ``below <= cut < above``, for two neighbouring values."""
    if column.is_temporal and column.step < SECOND:
        cuts = (math.ceil(below / unit) * unit for unit in (SECOND, 1000, 1))
        return float(next((cut for cut in cuts if cut < above), below))
    if column.kind != "number" or not math.isfinite(below):
        return float(below)
    exact = shortest_decimal(column, below)
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        unit = Decimal(1).scaleb(exact.adjusted() + 1 - digits)
        cut = float(_precision(column)(exact.quantize(unit, rounding="ROUND_CEILING")))
        if below <= cut < above:
            return cut
    return float(below)


def _precision(column: Column) -> type[np.float32] | type[np.float64]:
    return np.float32 if str(column.dtype).lower() in ("float32", "float") else np.float64


def shortest_decimal(column: Column, cell: float) -> Decimal:
    """The shortest decimal that the column's own precision reads as this cell."""
    narrow = _precision(column)(cell)
    return Decimal(str(narrow) if float(narrow) == cell else repr(float(cell)))


def _check(condition: Condition) -> None:
    ends = [end for end in (condition.low, condition.high) if not math.isinf(end)]
    require(not any(map(math.isnan, ends)), "a condition has no proper ends")
    require_cells(condition.column, condition.codes if condition.column.is_categorical else ends)


record(
    Condition,
    "Condition",
    check=_check,
    column=Column,
    position=int,
    low=float,
    high=float,
    codes=tuple[int, ...],
    negated=bool,
    missing=bool,
)
