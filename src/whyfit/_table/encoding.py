"""One column's cells to float64: first to learn the column, later to match it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Floats
from whyfit._checks import Notes, listing
from whyfit._table.column import DAY, SECOND, Column, Gap, Kind
from whyfit._table.frames import DATE_OBJECTS, DECIMAL_OBJECTS

_KIND_OF_CELLS: dict[str, Kind] = {
    "floating": "number",
    "mixed-integer-float": "number",
    "decimal": "number",
    "integer": "integer",
    "boolean": "boolean",
    "datetime64": "date",
    "datetime": "date",
    "date": "date",
    "timedelta64": "duration",
    "timedelta": "duration",
}
_OBJECT_DTYPES = {"decimal": DECIMAL_OBJECTS, "date": DATE_OBJECTS}


class _TooPrecise(ValueError):
    """The cells have more digits than float64 holds."""


def learn(key: Any, series: Any, categorical: bool) -> tuple[Column, Floats]:
    """Describe a pandas Series, and encode it."""
    if isinstance(series.dtype, pd.SparseDtype):
        column, cells = learn(key, series.sparse.to_dense(), categorical)
        return replace(column, dtype=series.dtype), cells
    cell_type = pd.api.types.infer_dtype(series, skipna=True)
    if cell_type == "complex":
        raise TypeError(f"Column {key!r} holds complex numbers; split it into two real columns.")
    kind = _KIND_OF_CELLS.get(cell_type, "category")
    column = Column(str(key), kind, key=key, dtype=series.dtype)
    if series.dtype == object:
        dtype = _OBJECT_DTYPES.get(cell_type, series.dtype)
        column = replace(column, dtype=dtype, gap=_gap_of(series))
    if kind == "boolean":
        return _coded(replace(column, levels=(False, True)), series)
    if kind != "category" and not categorical:
        try:
            return _measured(column, series)
        except _TooPrecise:
            pass
    declared = series.cat.categories.tolist() if cell_type == "categorical" else ()
    return _coded(replace(column, kind="category", levels=tuple(declared)), series)


def match(column: Column, series: Any, notes: Notes) -> tuple[Column, Floats]:
    """Encode a Series as a known column, which is widened if it has to be."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if column.is_categorical:
        widened, cells = _coded(column, series)
        if len(widened.levels) > len(column.levels):
            notes.warn(_unseen_message(column, widened.levels[len(column.levels) :]))
            # A boolean's cells are taken for its numbers, which a third level's are not.
            widened = replace(widened, kind="category")
        return widened, cells
    cells = _microseconds(column, series) if column.is_temporal else _numbers(column, series)
    if str(column.dtype).lower() in ("float32", "float16"):
        with np.errstate(over="ignore"):
            rounded = cells.astype(str(column.dtype).lower())
        if isinstance(column.dtype, np.dtype) and not np.array_equal(rounded, cells, True):
            column = replace(column, dtype=np.dtype(np.float64))
    return column, cells


def _gap_of(series: Any) -> Gap:
    gaps = series[series.isna()]
    if len(gaps) and gaps.iloc[0] is None:
        return "none"
    return "na" if len(gaps) and gaps.iloc[0] is pd.NA else "nan"


def _measured(column: Column, series: Any) -> tuple[Column, Floats]:
    if not column.is_temporal:
        return replace(column, step=float(column.kind == "integer")), _numbers(column, series)
    if column.kind == "date":
        first = series.dropna().iloc[:1].tolist()
        zone = getattr(first[0] if first else None, "tzinfo", getattr(series.dtype, "tz", None))
        column = replace(column, zone=None if zone is None else str(zone))
    cells = _microseconds(column, series)
    present = cells[~np.isnan(cells)]
    step = next(step for step in (DAY, SECOND, 1) if not (present % step).any())
    return replace(column, step=float(step)), cells


def _coded(column: Column, series: Any) -> tuple[Column, Floats]:
    try:
        codes, distinct = pd.factorize(series)
    except TypeError:
        raise TypeError(
            f"Column {column.name!r} holds lists or other nested values; "
            "split it into plain columns or drop it."
        ) from None
    found = [
        value.item() if isinstance(value, np.generic) else value for value in distinct.tolist()
    ]
    position = {level: at for at, level in enumerate(column.levels)}
    unseen = _in_order([value for value in found if value not in position])
    if unseen:
        position |= {level: at for at, level in enumerate(unseen, len(column.levels))}
        column = replace(column, levels=(*column.levels, *unseen))
    return column, np.array([*(position[value] for value in found), np.nan])[codes]


def _in_order(values: list[Any]) -> list[Any]:
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda value: (type(value).__name__, str(value)))


def _unseen_message(column: Column, unseen: tuple[Any, ...]) -> str:
    text = f"Column {column.name!r} has levels that the reference data lack: {listing(unseen, 5)}."
    cure = "They are passed on as they are; correct them if they are misspelled."
    return f"{text}{column.level_hint(unseen[0])} {cure}"


def _numbers(column: Column, series: Any) -> Floats:
    cell_type = pd.api.types.infer_dtype(series, skipna=True)
    if _KIND_OF_CELLS.get(cell_type) not in ("number", "integer", "boolean"):
        series = series.astype(object)
        for label, cell in series.dropna().items():
            if not pd.api.types.is_number(cell):
                raise ValueError(
                    f"Column {column.name!r} should hold numbers, but row {label} has {cell!r}; "
                    "convert the column to numbers."
                )
    if series.dtype == object:
        series = series.where(series.notna(), np.nan)
    cells: Floats = series.to_numpy(np.float64, na_value=np.nan)
    if cell_type == "integer":
        large = np.abs(cells) >= 2.0**53
        if large.any() and series[large].tolist() != cells[large].tolist():
            raise _too_precise(column, "whole numbers beyond 2**53")
    return cells


def _microseconds(column: Column, series: Any) -> Floats:
    times = _as_times(column, series).to_numpy()
    missing = np.isnat(times)
    coarse = times.astype("M8[us]" if column.kind == "date" else "m8[us]")
    cells: Floats = np.where(missing, np.nan, coarse.view(np.int64))
    if not ((column.times(cells) == times) | missing).all():
        raise _too_precise(column, "times finer than a microsecond")
    return cells


def _as_times(column: Column, series: Any) -> Any:
    """Times without a zone: in UTC if the column has one."""
    if series.isna().all():
        return pd.Series(column.times(np.full(len(series), np.nan)))
    cell_type = pd.api.types.infer_dtype(series, skipna=True)
    converter = "datetime" if column.kind == "date" else "timedelta"
    wrong = ValueError(
        f"Column {column.name!r} should hold {column.kind}s, but has {series.dropna().iloc[0]!r}; "
        f"convert it, for instance with pandas.to_{converter}."
    )
    if _KIND_OF_CELLS.get(cell_type) != column.kind and cell_type != "string":
        raise wrong
    if not isinstance(series.dtype, np.dtype | pd.DatetimeTZDtype):
        series = series.astype(object).where(series.notna(), None)
    try:
        if column.kind == "duration":
            return pd.to_timedelta(series)
        # Text is taken only in ISO form, the one spelling that cannot swap day and month.
        times = pd.to_datetime(series, format="ISO8601")
    except ValueError:
        raise wrong from None
    if times.dt.tz is None and column.zone is not None:
        times = times.dt.tz_localize(column.zone)
    if times.dt.tz is not None and column.zone is None:
        raise ValueError(
            f"Column {column.name!r} has a time zone, but the reference data have none; "
            "remove it with .dt.tz_localize(None)."
        )
    return times if times.dt.tz is None else times.dt.tz_convert(None)


def _too_precise(column: Column, what: str) -> _TooPrecise:
    return _TooPrecise(
        f"Column {column.name!r} has {what}, which the reference data lack and float64 cannot "
        "hold; round them."
    )
