"""The rows that a table model is fitted on, and the later rows that it is asked about."""

import datetime
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from whyfit import _checks
from whyfit._arrays import Floats
from whyfit._linear.table.target import LARGEST
from whyfit._table import DAY, Column, Schema, Table, conform, read_table
from whyfit._table.column import SECOND
from whyfit._table.privacy import judged
from whyfit._table.repeats import Repeats, find_repeats

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d.*)?")
_ISO_MONTH = re.compile(r"\d{4}-(0[1-9]|1[0-2])")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_LEVELS_TRIED, _MOSTLY = 50, 0.8


def read_training_rows(
    X: Any, categorical: Any
) -> tuple[Table, tuple[int, ...], Callable[[], Repeats | None]]:
    """The table, the positions of the dates that came as text, and one search for its repeats."""
    table = read_table(X, categorical=categorical, what="X", exact=False, shown=False)
    named = () if categorical is None else table.schema.positions(categorical)
    columns = list(table.schema.columns)
    dates = tuple(at for at, c in enumerate(columns) if at not in named and _are_dates(c))
    values = table.values.copy() if dates and table is X else table.values
    for at in dates:
        column = columns[at]
        zone = next((m.tzinfo for m in map(_moment, column.levels) if m and m.tzinfo), None)
        dated = Column(column.name, "date", zone=zone, key=column.key)
        values[:, at] = cells = _times(column, values[:, at], dated)
        step = next(step for step in (DAY, SECOND, 1) if not np.nansum(cells % step))
        columns[at] = replace(dated, step=float(step))
    schema = replace(table.schema, columns=tuple(columns))
    dated_table = _finite(Table(values, schema, table.index))
    repeats = cache(partial(find_repeats, dated_table))
    return dated_table if table is X else judged(dated_table, repeats), dates, repeats


def read_later_rows(X: Any, schema: Schema, text_dates: tuple[int, ...]) -> Table:
    """Levels that the schema lacks are added at the end of a copy of it."""
    if not text_dates:
        return _finite(conform(X, schema, _checks.QuietNotes(), exact=False))
    columns = list(schema.columns)
    for at in text_dates:
        columns[at] = Column(columns[at].name, "category", key=columns[at].key)
    table = conform(X, replace(schema, columns=tuple(columns)), _checks.QuietNotes(), exact=False)
    values, columns = table.values.copy(), list(table.schema.columns)
    for at in text_dates:
        values[:, at] = _times(columns[at], values[:, at], schema.columns[at])
        columns[at] = schema.columns[at]
    return _finite(Table(values, replace(schema, columns=tuple(columns)), table.index))


def _are_dates(column: Column) -> bool:
    return spells_dates(column) and str(column.dtype) != "category"


def spells_dates(column: Column) -> bool:
    """Text in ISO form, the one spelling that cannot swap day and month. Periods count too."""
    if column.kind != "category" or not column.levels:
        return False
    some = column.levels[:: 1 + len(column.levels) // _LEVELS_TRIED]
    if all(isinstance(level, str) and _ISO_MONTH.fullmatch(level) for level in some):
        return any(int(level[5:]) != (int(level[:4]) + 1) % 100 for level in some)  # not 2010-11
    return sum(_moment(level) is not None for level in some) >= _MOSTLY * len(some)


def _moment(level: Any) -> datetime.datetime | None:
    if hasattr(level, "to_timestamp"):  # a period
        level = level.to_timestamp()
    text = level.isoformat() if isinstance(level, datetime.date) else str(level).strip()
    if _ISO_MONTH.fullmatch(text):
        text += "-01"
    try:
        return datetime.datetime.fromisoformat(text) if _ISO_DATE.fullmatch(text) else None
    except ValueError:
        return None


def _times(text: Column, cells: Floats, dated: Column) -> Floats:
    """The cells of a column of levels as those of a column of dates. Blank text is a gap."""
    zone = dated.value(0.0).tzinfo or datetime.UTC
    times = np.full(len(text.levels) + 1, np.nan)
    for at, level in enumerate(text.levels):
        if (moment := _moment(level)) is None:
            if not str(level).strip():
                continue
            raise ValueError(
                f"Column {text.name!r} holds dates, but has {level!r} at position "
                f"{np.argmax(cells == at)}. Write it like 2024-01-31 or leave it missing, or fit "
                f"with categorical=[{text.name!r}] to take the texts as levels."
            )
        if moment.tzinfo and dated.zone is None:
            raise ValueError(
                f"Column {text.name!r} has a time zone in {level!r}, but the model was fitted on "
                "times without one; remove it."
            )
        moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        times[at] = (moment - _EPOCH) // datetime.timedelta(microseconds=1)
    return np.asarray(times[text.codes(cells)])


def _finite(table: Table) -> Table:
    infinite = (table.values > LARGEST) | (table.values < -LARGEST)
    if infinite.any():
        row, at = np.argwhere(infinite)[0]
        raise ValueError(
            f"Column {table.schema.names[at]!r} is infinite or too large to square at position "
            f"{row} ({table.values[row, at]:g}); rescale it, or use NaN for missing."
        )
    return table
