"""polars frames and Arrow tables, through narwhals."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from whyfit._arrays import Floats
from whyfit._table import gaps
from whyfit._table.column import Column
from whyfit._table.frames import decimals_of, whole_numbers


def container_of(data: Any) -> Any:
    """``"polars"`` or ``"pyarrow"`` for a frame of theirs, else None."""
    if nw.dependencies.is_polars_lazyframe(data):
        raise TypeError("Got a polars LazyFrame; call .collect() on it first.")
    if nw.dependencies.is_polars_dataframe(data):
        return "polars"
    return "pyarrow" if nw.dependencies.is_pyarrow_table(data) else None


def named_series(data: Any) -> Iterator[tuple[str, Any]]:
    for series in nw.from_native(data, eager_only=True).iter_columns():
        yield series.name, series


def native_dtype(series: Any) -> Any:
    native = series.to_native()
    return getattr(native, "dtype", None) or native.type


def is_float(dtype: Any) -> bool:
    """Whether it is a float dtype of polars or Arrow, which hold null and NaN side by side."""
    ours = type(dtype).__module__.startswith(("polars", "pyarrow"))
    return ours and str(dtype).lower().startswith(("float", "double", "halffloat"))


def to_pandas(series: Any) -> Any:
    """The same cells as a pandas Series, without needing pyarrow for polars."""
    dtype, missing = series.dtype, series.is_null().to_numpy()
    if dtype.is_nested():
        raise TypeError(
            f"Column {series.name!r} holds {dtype} values; unnest it into plain columns or drop it."
        )
    if dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128):
        return pd.Series(pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), missing))
    if dtype == nw.Boolean:
        return pd.Series(pd.arrays.BooleanArray(series.fill_null(False).to_numpy(), missing))
    if dtype == nw.Datetime and dtype.time_zone is not None:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.Series(utc.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return pd.Series(series.to_numpy())
    refuse_fine_clock_times(series.name, series.to_native())
    cells = pd.Series(series.to_list(), dtype=object)
    if dtype == nw.Enum:
        return cells.astype(pd.CategoricalDtype(list(dtype.categories)))
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return cells.astype(pd.CategoricalDtype(series.cat.get_categories().to_list()))
    return cells


def refuse_fine_clock_times(name: str, native: Any) -> None:
    """Python's times of day, which become the levels, would drop the nanoseconds."""
    if str(getattr(native, "type", None) or native.dtype) in ("Time", "time64[ns]"):
        ticks = nw.from_native(native, series_only=True).cast(nw.Int64).drop_nulls().to_numpy()
        if (ticks % 1000).any():
            raise TypeError(
                f"Column {name!r} holds times of day finer than a microsecond; cast it to a "
                "duration or to integers."
            )


def build(columns: Sequence[Column], values: Floats, container: Any) -> Any:
    library = importlib.import_module(container)
    by_column = np.asfortranarray(values)
    parts = {c.name: _native(c, by_column[:, at], library) for at, c in enumerate(columns)}
    return library.DataFrame(parts) if container == "polars" else library.table(parts)


def _native(column: Column, cells: Floats, library: Any) -> Any:
    dtype, missing = column.dtype, np.isnan(cells)
    name = str(dtype).lower()
    if column.is_categorical:
        return _levels(column, cells, library)
    if column.is_temporal:
        return _times(column.times(cells), column, library)
    if name.endswith("int128") and (cells == np.round(cells))[~missing].all():
        return library.Series([column.value(cell) for cell in cells.tolist()], dtype=dtype)
    if column.kind == "integer":
        numbers = None if name.endswith("128") else whole_numbers(column, cells, name)
        return _with_nulls(cells.copy() if numbers is None else numbers, missing, library)
    if name.startswith("decimal"):  # not by a cast, which in older polars cuts 0.29 to 0.28
        decimals, codes = decimals_of(column, cells, dtype.scale)
        if library.__name__ == "polars":
            return library.Series(decimals, dtype=dtype).gather(codes)
        return library.array(decimals, dtype).take(codes)
    if missing.any():
        missing &= ~gaps.spelled_nan(cells, column.gap)
    series = _with_nulls(cells.copy(), missing, library)
    return series if dtype is None else series.cast(dtype)


def _with_nulls(cells: Any, null: Any, library: Any) -> Any:
    if library.__name__ != "polars":
        return library.chunked_array([library.array(cells, mask=null)])
    series = library.Series(cells)
    return series.scatter(np.flatnonzero(null), None) if null.any() else series


def _times(times: Any, column: Column, library: Any) -> Any:
    if np.datetime_data(times.dtype)[0] == "s":  # which polars does not take
        times = times.astype(f"{times.dtype.kind}8[ms]")
    series = _with_nulls(times, np.isnat(times), library)
    if column.dtype is not None:
        return series.cast(column.dtype)
    if column.zone is None:
        return series
    utc = nw.from_native(series, series_only=True).dt.replace_time_zone("UTC")
    return utc.dt.convert_time_zone(str(column.zone)).to_native()


def _levels(column: Column, cells: Floats, library: Any) -> Any:
    dtype, codes = column.dtype, column.codes(cells)
    levels: Any = [*column.levels, None]
    if isinstance(levels[0], pd.Timestamp | pd.Timedelta):  # Python's own times drop nanoseconds
        ticks = [level.to_numpy() for level in column.levels]
        return _times(np.array([*ticks, None], np.array(ticks).dtype)[codes], column, library)
    if is_float(dtype) and all(isinstance(level, int | float) for level in column.levels):
        numbers = np.array(levels, np.float64)[codes]
        null = np.isnan(cells) & ~gaps.spelled_nan(cells, column.gap)
        return _with_nulls(numbers, null, library).cast(dtype)
    if library.__name__ == "polars":
        if dtype == library.Enum:
            dtype = library.Enum(column.levels)
        return library.Series(levels, dtype=dtype).gather(codes)
    if library.types.is_dictionary(dtype):
        indices = library.array(codes, mask=np.isnan(cells)).cast(dtype.index_type)
        labels = library.array(column.levels, dtype.value_type)
        return library.DictionaryArray.from_arrays(indices, labels, ordered=dtype.ordered)
    if library.types.is_string_view(dtype):  # Arrow cannot take from a view
        return library.array(levels, library.string()).take(codes).cast(dtype)
    return library.array(levels, dtype).take(codes)
