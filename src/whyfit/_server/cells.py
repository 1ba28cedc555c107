"""The cells of a request, typed by the model just as those of a file are."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from whyfit._checks import Notes
from whyfit._predictor.model_files.untaken import refuse_untaken, takes_gaps
from whyfit._table import Column, make_frame
from whyfit._table.errors import CellError
from whyfit._table.files.cells import as_text
from whyfit._table.files.layout import same_column
from whyfit._table.files.options import FileOptions
from whyfit._table.files.spelling import Spelling, settle
from whyfit._table.files.typed import typed

Row = Mapping[str, Any]

_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_UNREADABLE = re.compile("[\0\ud800-\udfff]")  # no file of text holds these
_LONGEST_TEXT = 10_000
_EXACT = 2**53


class CellReader:
    """A cell that the model can take as it is needs no typing, which is most of the time."""

    def __init__(self, columns: Sequence[Column], options: FileOptions) -> None:
        self.columns, self._options = tuple(columns), options
        self._levels = {one.name: {level: level for level in one.levels} for one in columns}
        self._exact = {same_column(name, self._levels) for name in options.categorical}

    def read(self, rows: Sequence[Row], notes: Notes) -> list[dict[str, Any]]:
        """The model's columns of each row. Raises `CellError`."""
        columns = [self._column(one, cells_of(one.name, rows), notes) for one in self.columns]
        return [dict(zip(self._levels, row, strict=True)) for row in zip(*columns, strict=True)]

    def _column(self, column: Column, cells: list[Any], notes: Notes) -> list[Any]:
        texts = {}
        for at, cell in enumerate(cells):
            if cell is not None and (plain := self._plain(column, cell)) is None:
                texts[at] = _text(cell, column.name, at)
            elif cell is not None:
                cells[at] = plain
        if texts:
            how = Spelling(column.name, column, column.name in self._exact)
            how.add(written := list(texts.values()))
            settle([how], self._options, "", notes)
            found = make_frame({"": typed(written, list(texts), how, notes)})[""]
            for at, cell, is_gap in zip(texts, found.tolist(), found.isna(), strict=True):
                cells[at] = None if is_gap else cell
        if texts or (None in cells and not takes_gaps(column)):
            refuse_untaken(make_frame({"": cells})[""], column)
        return cells

    def _plain(self, column: Column, cell: Any) -> Any:
        kind = type(cell)
        if column.is_categorical:
            return self._levels[column.name].get(cell) if kind in (str, int, float, bool) else None
        if column.kind in ("number", "integer"):
            return cell if kind in (int, float) and abs(cell) < _EXACT else None
        if column.kind == "date" and column.zone is None and kind is str and _DAY.fullmatch(cell):
            with suppress(ValueError):
                return date.fromisoformat(cell)
        return None


def cells_of(name: str, rows: Sequence[Row]) -> list[Any]:
    """As in a file, a name may differ in letter case and spacing."""
    cells, key = [], name
    for at, row in enumerate(rows):
        key = name if name in row else key if key in row else same_column(name, row) or name
        if key not in row:
            raise CellError(at, name, "is absent, and the model needs it. Give null for a gap.")
        cells.append(row[key])
    return cells


def _text(cell: Any, name: str, row: int) -> str:
    if isinstance(cell, list | dict):
        problem = "is a list or an object. Give a number, a text, true, false or null."
    elif isinstance(cell, float) and not math.isfinite(cell):
        problem = "is not a finite number. Correct it, or give null for a gap."
    elif len(text := as_text(cell)) > _LONGEST_TEXT:
        problem = f"is longer than {_LONGEST_TEXT:,} characters. Shorten it."
    elif _UNREADABLE.search(text):
        problem = "holds a NUL, or half of a surrogate pair. Remove it."
    else:
        return text
    raise CellError(row, name, problem)
