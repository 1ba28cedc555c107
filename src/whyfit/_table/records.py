"""A few rows, such as a request's dict, read cell by cell.

pandas takes a tenth of a millisecond for each column, however short. So ordinary cells (numbers,
texts, booleans, plain dates and gaps) are coded here, just as `encoding` would code them, and only
a column that has any other cell is handed on to it.
"""

import dataclasses
import datetime
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyfit._arrays import Floats
from whyfit._table import amounts, columnar, encoding
from whyfit._table.column import SECOND, Column
from whyfit._table.errors import ColumnError
from whyfit._table.frames import holds_objects
from whyfit._table.originals import LARGE

_FEW_ROWS, _FEW_CELLS = 64, 4096  # a larger frame is quicker by columns
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?", re.ASCII)
_EPOCH = datetime.datetime(1970, 1, 1)
_YEARS = range(1700, 2200)  # in which a float holds the microseconds, and pandas the nanoseconds


class Records(NamedTuple):
    cells: list[Sequence[Any]]  # for each of the schema's columns
    index: Any
    frame: Any = None  # the frame that they were taken from

    def series(self, at: int) -> Any:
        """One column, for rows that came in no frame."""
        cells = self.cells[at]
        if len(cells) == 1 and not (type(cells[0]) is int and abs(cells[0]) >= 2**64):
            return pd.Series([cells[0]], self.index)
        return pd.Series(np.fromiter(cells, object, len(cells)), self.index, object)


def as_mappings(data: Any, named: bool) -> Any:
    """A record, or each of a list of them, as a dict. Anything else stays as it is."""
    if type(data) in (list, tuple) and data and _as_mapping(data[0], named) is not data[0]:
        return [_as_mapping(row, named) for row in data]
    return _as_mapping(data, named)


def _as_mapping(row: Any, named: bool) -> Any:
    if isinstance(row, tuple) and hasattr(row, "_asdict"):
        return row._asdict() if named else row
    if isinstance(row, np.void) and row.dtype.names:
        return {name: row[name] for name in row.dtype.names}
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    return row


def read_records(data: Any, names: tuple[str, ...], what: str) -> Records | None:
    """The cells of a mapping, a list of them, a Series or a short frame, if it has every name."""
    if isinstance(data, dict | Mapping):
        return _of_row(data, names, pd.RangeIndex.from_range(range(1)))
    if isinstance(data, list | tuple):
        return _of_rows(data, names, what) if data and isinstance(data[0], Mapping) else None
    if isinstance(data, pd.Series):
        index = pd.RangeIndex(1) if data.name is None else pd.Index([data.name])
        return _of_row(dict(zip(data.index.tolist(), data.tolist(), strict=True)), names, index)
    container = "pandas" if isinstance(data, pd.DataFrame) else columnar.container_of(data)
    if container not in ("pandas", "polars") or not 0 < len(data) <= _FEW_ROWS:
        return None
    keys = data.columns.tolist() if container == "pandas" else data.columns
    places = {str(key): at for at, key in enumerate(keys)}
    is_small = len(data) * len(keys) <= _FEW_CELLS
    if not (is_small and len(places) == len(keys) and places.keys() >= set(names)):
        return None
    if container == "pandas":
        cells = data.to_numpy(object).T.tolist()
        return Records([cells[places[name]] for name in names], data.index, data)
    if any(dtype.is_temporal() for dtype in data.dtypes):  # Python's times drop nanoseconds
        return None
    return Records([data.get_column(name).to_list() for name in names], None, data)


def _of_row(row: Mapping[Any, Any], names: tuple[str, ...], index: Any) -> Records | None:
    cells: list[Sequence[Any]] = []
    for name in names:
        if name not in row:
            return None
        cell = row[name]
        if hasattr(cell, "__len__") and not isinstance(cell, str | bytes | Mapping):
            return None  # the mapping holds columns
        cells.append((cell,))
    return Records(cells, index)


def _of_rows(rows: Sequence[Any], names: tuple[str, ...], what: str) -> Records | None:
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"{what} mixes mappings with other things; give each row as a mapping.")
    cells: list[Sequence[Any]] = []
    for name in names:
        cells.append([row[name] for row in rows if name in row])
        if not cells[-1]:
            return None
        if len(cells[-1]) < len(rows):
            at = next(at for at, row in enumerate(rows) if name not in row)
            text = f"{what} lacks the column {name!r} in row {at}. Add it, with None for a gap."
            raise ColumnError(text, name)
    return Records(cells, pd.RangeIndex.from_range(range(len(rows))))


class CellCoder:
    """Codes the ordinary cells of one column."""

    def __init__(self, column: Column) -> None:
        self.column = column
        any_gap = not encoding.has_a_choice(column)
        self._takes_none = any_gap or column.gap == "none"
        self._takes_nan = any_gap or column.gap == "nan"
        self._codes: dict[Any, float] = {}
        self._kind, self._narrow, self._step = "", None, 0
        types = set(map(type, column.levels))
        if column.is_categorical and len(types) == 1:
            self._codes = {level: float(at) for at, level in enumerate(column.levels)}
            self._kind = "text" if types == {str} else "level"
        elif column.originals is None and column.kind in ("number", "integer"):
            self._kind = "number" if amounts.decimal_places(column) is None else ""
            self._narrow = amounts.narrow_float(column)
            self._wider = amounts.widened(column) if self._narrow else column
        elif column.originals is None and column.kind == "date" and column.zone is None:
            whole_days = holds_objects(column.dtype) or amounts.time_unit(column) == "D"
            self._kind, self._step = "date", 86_400 if whole_days else 1

    def code(
        self, cells: Sequence[Any], typed_in: bool, exact: bool
    ) -> tuple[Column, list[float]] | None:
        """The column, widened if it has to be, and the coded cells; None if any is not ordinary."""
        kind, coded, unseen = self._kind, [], set()
        for cell in cells:
            own, number = type(cell), None
            if cell is None:
                number = math.nan if typed_in or self._takes_none else None
            elif own in _NUMBERS:
                if cell != cell:
                    number = math.nan if self._takes_nan else None
                elif -LARGE < cell < LARGE:
                    number = float(cell) if kind == "number" else self._codes.get(cell)
            elif kind == "date":
                number = self._microseconds(cell)
            elif own is str and kind == "text" and (number := self._codes.get(cell)) is None:
                unseen.add(cell)
                number = -1.0
            if number is None:
                return None
            coded.append(number)
        if unseen:
            return self._with_levels(sorted(unseen), cells, coded)
        if self._narrow and exact:
            with np.errstate(over="ignore"):
                stored = np.array(coded, self._narrow).tolist()
            if any(ours != theirs == theirs for ours, theirs in zip(stored, coded, strict=True)):
                return self._wider, coded
        return self.column, coded

    def _with_levels(
        self, added: list[str], cells: Sequence[Any], coded: list[float]
    ) -> tuple[Column, list[float]]:
        codes = {level: float(at) for at, level in enumerate(added, len(self._codes))}
        column = dataclasses.replace(self.column, levels=(*self.column.levels, *added))
        return column, [codes.get(cell, code) for cell, code in zip(cells, coded, strict=True)]

    def _microseconds(self, cell: Any) -> float | None:
        if type(cell) is str and _ISO_DATE.fullmatch(cell):
            try:
                cell = datetime.datetime.fromisoformat(cell)
            except ValueError:
                return None
        elif type(cell) is datetime.date:
            cell = datetime.datetime(cell.year, cell.month, cell.day)
        elif type(cell) is pd.Timestamp and not cell.nanosecond and cell.year in _YEARS:
            cell = cell.to_pydatetime()
        if type(cell) is not datetime.datetime or cell.tzinfo or cell.year not in _YEARS:
            return None
        seconds = (cell - _EPOCH).total_seconds()
        return None if cell.microsecond or seconds % self._step else seconds * SECOND


def code_records(
    records: Records, coders: Sequence[CellCoder], typed_in: bool, exact: bool
) -> tuple[Floats, list[Column], list[int]]:
    """The matrix, its columns, and the positions of those that are still to be coded."""
    columns, coded, left = [], [], []
    for at, (coder, cells) in enumerate(zip(coders, records.cells, strict=True)):
        found = coder.code(cells, typed_in, exact)
        if found is None:
            left.append(at)
            found = coder.column, [math.nan] * len(cells)
        columns.append(found[0])
        coded.append(found[1])
    return np.array(coded, np.float64).T, columns, left
