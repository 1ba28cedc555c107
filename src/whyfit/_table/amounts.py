"""Numbers and times to float64, with the originals of those that it cannot hold."""

import datetime
import decimal
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Floats
from whyfit._table import originals
from whyfit._table.column import DAY, SECOND, Column, Kind
from whyfit._table.frames import DATE_OBJECTS, holds_objects

KINDS: dict[str, Kind] = {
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
_NARROW = {"float16": "f2", "halffloat": "f2", "float32": "f4", "float": "f4"}
_SURE_DIGITS = 15  # a float gives back any decimal of so many
# If cells must move by more than this share of their range, their sizes mean nothing.
_MOST_MOVED = 0.01


def cell_type_of(series: Any) -> str:
    """pandas' name for the type of the cells that are present."""
    cell_type = str(pd.api.types.infer_dtype(series, skipna=True))
    if series.dtype == object and cell_type not in ("string", "floating", "integer"):
        return str(pd.api.types.infer_dtype(series.dropna()))  # it skips only some kinds of gap
    return cell_type


def learn(column: Column, series: Any, exact: bool) -> tuple[Column, Floats] | None:
    """None if the cells are better kept as labels, as are consecutive 64-bit identifiers."""
    if column.kind == "date":
        zones = [getattr(series.dtype, "tz", None)]
        if not isinstance(series.dtype, np.dtype | pd.DatetimeTZDtype) or series.dtype == object:
            zones = [getattr(cell, "tzinfo", None) for cell in series.dropna()] or zones
        if len({zone is None for zone in zones}) > 1:
            return None
        column = replace(column, zone=zones[0])
    if column.is_temporal:
        times = _as_times(column, series)
        column, nearest = replace(column, step=_step(times)), _microseconds(column, times)
    else:
        column = replace(column, step=float(column.kind == "integer"))
        times, nearest = None, _numbers(column, series)
    if not exact:
        return column, nearest
    types = set(map(type, series.dropna())) if _keeps_objects(column) else set()
    if types in ({float}, {int}, {datetime.date}):  # which their cells give back
        types = set()
    column, cells = _placed(column, series, times, nearest, types)
    if column.originals is not None and not types:
        moved, span = np.fmax.reduce(cells - nearest), np.ptp(nearest[np.isfinite(nearest)])
        if moved > _MOST_MOVED * span:
            return None
    return column, cells


def match(column: Column, series: Any, exact: bool) -> tuple[Column, Floats]:
    times = _as_times(column, series) if column.is_temporal else None
    cells = _numbers(column, series) if times is None else _microseconds(column, times)
    if not exact:
        return column, cells
    if column.kind == "number" and not holds_objects(column.dtype):
        _refuse_rounding(column, series, cells)
    known = column.originals if _keeps_objects(column) else None
    types = known.types if known is not None and known.values.dtype == object else set()
    if types and column.is_temporal:
        types = types | {pd.Timestamp, pd.Timedelta, datetime.datetime, datetime.timedelta}
    column = _fitting(column, cells, times)
    return _placed(column, series, times, cells, types)


def _keeps_objects(column: Column) -> bool:
    return holds_objects(column.dtype) or column.dtype == np.dtype(np.longdouble) != np.float64


def _placed(
    column: Column, series: Any, times: Any, nearest: Floats, types: set[type]
) -> tuple[Column, Floats]:
    """Give a cell of its own to each value that needs one: all that are objects of `types`."""
    stride, sizes = 1, np.where(np.isfinite(nearest), np.abs(nearest), -1.0)
    if types:
        cells = series.to_numpy(object)
        needed = (sizes >= 0) & np.fromiter((type(cell) in types for cell in cells), bool)
        values = cells[needed]
    elif times is not None:
        needed, stride = (sizes >= 0) & (nearest.view(np.int64) & 1 == 1), 2
        values = times[needed]
    elif column.kind == "integer":
        needed = sizes >= originals.LARGE
        values = _integers(series[needed]) if needed.any() else nearest[needed]
    elif (places := decimal_places(column)) is not None:
        needed = sizes >= 10.0 ** (_SURE_DIGITS - places)
        values = np.array([decimal.Decimal(str(cell)) for cell in series[needed]], object)
    else:
        return column, nearest
    known, placed = originals.place(column.originals, values, nearest[needed], stride)
    if len(placed):
        nearest = nearest.copy()
        nearest[needed] = placed
    return column if known is column.originals else replace(column, originals=known), nearest


def _integers(series: Any) -> Array:
    dtype = getattr(series.dtype, "numpy_dtype", series.dtype)
    if isinstance(dtype, np.dtype) and dtype.kind in "iu":
        return np.asarray(series.to_numpy(dtype))
    return np.array([int(cell) for cell in series], object)


def decimal_places(column: Column) -> int | None:
    """The scale of a decimal dtype of polars or Arrow."""
    return getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "scale", None)


def _fitting(column: Column, cells: Floats, times: Any) -> Column:
    """The column, with a wider dtype if its own would round these cells."""
    present = ~np.isnan(cells)
    narrow: Any = None
    with np.errstate(over="ignore"):
        if times is not None and (unit := time_unit(column)) is not None:
            cells, narrow = times, times.astype(f"{times.dtype.kind}8[{unit}]").astype(times.dtype)
        elif (stored := narrow_float(column)) is not None:
            narrow = cells.astype(stored)
        elif (places := decimal_places(column)) is not None:
            narrow = np.array([round(cell, places) for cell in cells.tolist()])
    return column if narrow is None or (narrow == cells)[present].all() else widened(column)


def widened(column: Column) -> Column:
    """The column with a dtype that rounds no cell."""
    if isinstance(column.dtype, np.dtype) and not column.is_temporal:
        return replace(column, dtype=np.dtype(np.float64))
    return replace(column, dtype=np.dtype(object) if _dtype_name(column) == DATE_OBJECTS else None)


def _dtype_name(column: Column) -> str:
    return str(column.dtype).lower().removesuffix("[pyarrow]")


def narrow_float(column: Column) -> str | None:
    """NumPy's name for the column's floats, if they have fewer digits than float64."""
    return _NARROW.get(_dtype_name(column))


def time_unit(column: Column) -> str | None:
    if re.match(r"date(32|64|$| )", name := _dtype_name(column)):
        return "D"
    unit = re.search(r"[\['](s|ms|us|ns)\b", name)
    return unit and unit[1]


def _numbers(column: Column, series: Any) -> Floats:
    if KINDS.get(cell_type_of(series)) not in ("number", "integer", "boolean"):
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
    return cells


def _refuse_rounding(column: Column, series: Any, cells: Floats) -> None:
    large = np.abs(cells) >= 2.0**53
    if (
        large.any()
        and decimal_places(column) is None
        and series[large].tolist() != cells[large].tolist()
    ):
        raise ValueError(
            f"Column {column.name!r} has whole numbers beyond 2**53, which the floats of the "
            "reference data cannot hold; convert them to floats, or the reference to integers."
        )


def _microseconds(column: Column, times: Array) -> Floats:
    """A time that is no float with an even last bit gets an odd one, which marks it as rounded."""
    coarse = times.astype("M8[us]" if column.kind == "date" else "m8[us]")
    missing, whole = np.isnat(times), coarse.view(np.int64)
    rest = np.where(missing, 0, (times - coarse).astype("m8[ns]").view(np.int64))
    cells = np.where(missing, 0, whole) + rest / 1000
    inexact = (rest != 0) | (cells.astype(np.int64) != whole)
    return np.where(missing, np.nan, np.where(inexact, originals.odd(cells), cells))


def _step(times: Array) -> float:
    present = times[~np.isnat(times)]
    for step, unit in ((DAY, "D"), (SECOND, "s"), (1, "us")):
        if (present.astype(f"{times.dtype.kind}8[{unit}]") == present).all():
            return float(step)
    return 0.0


def _as_times(column: Column, series: Any) -> Array:
    """Times without a zone: in UTC if the column has one."""
    if series.isna().all():
        return column.times(np.full(len(series), np.nan))
    cell_type = cell_type_of(series)
    converter = "datetime" if column.kind == "date" else "timedelta"
    wrong = ValueError(
        f"Column {column.name!r} should hold {column.kind}s, but has {series.dropna().iloc[0]!r}; "
        f"convert it, for instance with pandas.to_{converter}."
    )
    if KINDS.get(cell_type) != column.kind and cell_type != "string":
        raise wrong
    aware = False
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind in "Mm":
        zoned = getattr(series.dtype.pyarrow_dtype, "tz", None) is not None
        series = pd.Series(series.array.__arrow_array__().to_numpy())
        series = series.dt.tz_localize("UTC") if zoned else series
    elif series.dtype == object or not isinstance(series.dtype, np.dtype | pd.DatetimeTZDtype):
        series = series.astype(object).where(series.notna(), None)
        aware = all(getattr(cell, "tzinfo", None) is not None for cell in series.dropna())
    try:
        if column.kind == "duration":
            return np.asarray(pd.to_timedelta(series))
        # Text is taken only in ISO form, the one spelling that cannot swap day and month.
        times = pd.to_datetime(series, format="ISO8601", utc=aware)
    except pd.errors.OutOfBoundsDatetime:  # pandas 2 reads objects as nanoseconds, up to 2262
        if aware or cell_type == "string":
            raise wrong from None
        times = pd.Series(np.array(series.tolist(), "M8[us]"))
    except ValueError:
        raise wrong from None
    if times.dt.tz is None and column.zone is not None:
        times = times.dt.tz_localize(column.zone)
    if times.dt.tz is not None and column.zone is None:
        raise ValueError(
            f"Column {column.name!r} has a time zone, but the reference data have none; "
            "remove it with .dt.tz_localize(None)."
        )
    return np.asarray(times if times.dt.tz is None else times.dt.tz_convert(None))
