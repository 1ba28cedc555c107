"""A column as a form's control: its cells as text, and what was typed as a cell again."""

import datetime
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, Literal

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import nearest
from whyfit._report.brief import Brief
from whyfit._server.identifiers import folded
from whyfit._table import DAY, Column, ColumnError
from whyfit._table.amounts import narrow_float
from whyfit._table.files.values import number

Control = Literal["number", "select", "text", "date", "datetime-local"]

_MOST_OPTIONS = 300
_MOST_CODES = 12
_WHOLE = re.compile(r"[-+]?\d{1,40}", re.ASCII)
_YEARS = range(1700, 2200)  # which every library can hold


@dataclass(frozen=True)
class Field:
    key: str  # in the form. The column's own name could be any text, such as "action".
    column: Column
    label: str
    unit: str
    control: Control
    options: dict[str, str]  # the levels that may be listed, and the reader's words for each
    ends: tuple[float, float] | None  # the smallest and largest cell that was looked at

    def text(self, value: Any) -> str:
        """A value in full, as the control holds it. A gap is empty."""
        column = self.column
        if value is None:
            return ""
        if column.is_categorical:
            return str(value)
        if column.kind == "date":
            clock = "" if self.control == "date" else f"T{value:%H:%M:%S}"
            return f"{value.year:04}-{value:%m-%d}{clock}"
        if column.kind == "duration":
            value = value / datetime.timedelta(days=1)
        elif isinstance(value, float) and (narrow := narrow_float(column)) is not None:
            value = np.dtype(narrow).type(value)  # or 0.1 would be 0.10000000149011612
        return str(value).removesuffix(".0")

    def shown(self, text: str) -> str:
        if not text:
            return "missing"
        if text in self.options or self.column.is_categorical:
            return self.options.get(text, text)
        if self.column.kind == "date":
            return text.replace("T", " ")
        if "{value}" in self.unit:
            return self.unit.format(value=text)
        return f"{text} {self.unit}".strip()

    def read(self, typed: str) -> Any:
        """The value that a text stands for. Raises `ColumnError`, with words for a clerk."""
        if self.column.is_categorical and (typed.strip() or typed in self.options):
            return self._level(typed)
        if not (typed := typed.strip()):
            return None
        return self._moment(typed) if self.column.kind == "date" else self._amount(typed)

    def remark(self, value: Any) -> str:
        """A caution about a value that the model answers for, but has seen nothing like."""
        column = self.column
        if value is None or value in column.levels or column.withheld:
            return ""
        if column.is_categorical:
            return f"This value is new to the model.{self.hint(value)}"
        if self.ends is None or column.value(self.ends[0]) <= value <= column.value(self.ends[1]):
            return ""
        return "Unusual: nearly all rows lie from {} to {}.".format(*map(column.show, self.ends))

    def hint(self, unknown: str) -> str:
        close = nearest(unknown, self.options)
        return "" if close is None else f" Did you mean “{close}”?"

    def _refusal(self, words: str) -> ColumnError:
        return ColumnError(words, self.column.name)

    def _level(self, typed: str) -> Any:
        levels, wanted = self.column.levels, folded(typed)
        same = (level for level in levels if str(level) == typed)
        alike = (level for level in levels if folded(str(level)) == wanted)
        return next(chain(same, alike), typed.strip())

    def _moment(self, typed: str) -> Any:
        try:
            moment = datetime.datetime.fromisoformat(typed)
        except ValueError:
            moment = None
        if moment is None or moment.tzinfo is not None or moment.year not in _YEARS:
            what = "date" if self.control == "date" else "date and time"
            raise self._refusal(f"Enter a whole {what}, in the years 1700 to 2199.")
        if self.column.zone is None:
            return moment
        return moment.replace(tzinfo=self.column.value(0.0).tzinfo)

    def _amount(self, typed: str) -> Any:
        column = self.column
        if column.kind == "integer" and _WHOLE.fullmatch(typed) and abs(int(typed)) < 2**63:
            return int(typed)
        if "%" in typed or "％" in typed:  # the column may hold either 12 or 0.12
            raise self._refusal("Enter the number without %, on the scale of the original.")
        value = number(typed, ".")
        if value is None or math.isinf(value):
            example = "1200" if column.kind == "integer" else "1200 or 3.5"
            raise self._refusal(f"Enter a number, such as {example}.")
        if abs(value) >= {"duration": 100_000, "integer": 2**53}.get(column.kind, math.inf):
            raise self._refusal("Enter a smaller number.")
        if column.kind == "duration":
            return datetime.timedelta(days=value)
        if column.kind != "integer":
            return value
        if not value.is_integer():
            raise self._refusal("Enter a whole number.")
        return int(value)


def fields_of(brief: Brief, known: Sequence[Column]) -> list[Field]:
    """One for each column. The model may know levels that its reference rows lack."""
    model, fields = brief.subjects[0].model, []
    levels = {column.name: column.levels for column in known}
    for at, column in enumerate(model.schema.columns):
        if column.kind == "category":
            every = tuple(dict.fromkeys([*column.levels, *levels.get(column.name, ())]))
            column = replace(column, levels=every, common=None)
        cells = np.append(model.data[:, at], brief.table.values[:, at])
        fields.append(_field(brief, f"c{at}", column, cells))
    return fields


def _field(brief: Brief, key: str, column: Column, cells: Floats) -> Field:
    words, label = brief.levels(column.name), brief.friendly(column.name)
    unit = (brief.wording or {}).get("units", {}).get(column.name, "")
    if column.is_categorical:
        named = list(map(str, compress(column.levels, brief.rare.may_name(column))))
        usual = {"True": "yes", "False": "no"} if column.kind == "boolean" else {}
        options = {text: words.get(text, usual.get(text, text)) for text in named[:_MOST_OPTIONS]}
        # Where most levels may not be listed, the caller's own can still be typed.
        most_listed = 2 * len(options) > len(column.levels) + column.withheld
        control: Control = "select" if most_listed and len(named) == len(options) else "text"
        return Field(key, column, label, "", control, options, None)
    cells = cells[np.isfinite(cells)]
    ends = (float(cells.min()), float(cells.max())) if len(cells) else None
    if column.kind == "date":
        control = "date" if column.step == DAY and column.zone is None else "datetime-local"
        return Field(key, column, label, "", control, {}, ends)
    if column.kind == "duration":
        return Field(key, column, label, "days", "number", {}, ends)
    codes = [int(text) for text in words if _WHOLE.fullmatch(text)][:_MOST_CODES]
    for only in (codes, [0, 1]):
        if ends and ends[0] < ends[1] and np.isin(cells, only).all():
            options = {str(code): words.get(str(code), str(code)) for code in only}
            return Field(key, column, label, "", "select", options, ends)
    return Field(key, column, label, unit, "number", words, ends)
