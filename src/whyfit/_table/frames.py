"""pandas frames and NumPy arrays, built from the matrix.

Numeric columns of one dtype are moved as a block. One by one, a wide table takes far longer.
"""

import decimal
import importlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Floats
from whyfit._table import gaps
from whyfit._table.column import Column
from whyfit._table.originals import LARGE

# Object columns have no dtype to tell these cells from floats and timestamps.
DECIMAL_OBJECTS, DATE_OBJECTS = "decimal objects", "date objects"
_FEWEST_WORTH_A_BLOCK = 12


def make_frame(columns: Mapping[str, Any], index: Any = None) -> Any:
    """A pandas frame from named columns: what a result's ``to_frame()`` returns."""
    frame = pd.DataFrame(dict(columns))
    return frame if index is None else frame.set_axis(index)


def own_labels(index: Any) -> Any:
    """A copy of an index without the labels of other rows, which a part of one still refers to."""
    if index is None or isinstance(index, pd.RangeIndex):
        return index
    if isinstance(index, pd.MultiIndex):
        parts = [own_labels(index.get_level_values(at)) for at in range(index.nlevels)]
        return pd.MultiIndex.from_arrays(parts, names=index.names)
    if isinstance(index, pd.CategoricalIndex):
        return index.remove_unused_categories()
    if not isinstance(index.dtype, np.dtype):  # Arrow's slices and dictionaries share buffers
        return pd.Index(index.tolist(), dtype=index.dtype, name=index.name)
    return index


def holds_objects(dtype: Any) -> bool:
    return isinstance(dtype, str) or (isinstance(dtype, np.dtype) and dtype.kind in "OUS")


def is_nullable_float(dtype: Any) -> bool:
    """Whether it is one of pandas' dtypes that can hold NA and NaN side by side."""
    return (
        isinstance(dtype, pd.Float32Dtype | pd.Float64Dtype | pd.ArrowDtype) and dtype.kind == "f"
    )


def build_frame(columns: Sequence[Column], values: Floats, index: Any = None) -> Any:
    keys = pd.Index([column.key for column in columns])
    if _all_plain_floats(columns):
        frame = pd.DataFrame(values.astype(columns[0].dtype, order="F"), copy=False)
    else:
        frame = _mixed_frame(columns, np.asfortranarray(values))
    frame.columns = keys
    if index is not None:
        frame.index = index
    return frame


def _mixed_frame(columns: Sequence[Column], values: Floats) -> Any:
    """A frame whose columns are named by their positions."""
    blocks, single = [], dict(enumerate(columns))
    for dtype, run in runs(columns).items():
        if (block := narrowed(values[:, run], dtype)) is not None:
            blocks.append(pd.DataFrame(block, columns=run, copy=False))
            for at in run:
                del single[at]
    if single:
        parts = {at: _series(column, values[:, at]) for at, column in single.items()}
        blocks.append(pd.DataFrame(parts, copy=False))
    return blocks[0] if len(blocks) == 1 else pd.concat(blocks, axis=1).sort_index(axis=1)


def build_array(columns: Sequence[Column], values: Floats) -> Array:
    if _all_plain_floats(columns):
        return values.astype(columns[0].dtype, order="C")
    parts = [np.asarray(_cells(column, values[:, at])) for at, column in enumerate(columns)]
    array: Array = np.column_stack(parts)
    text = all(isinstance(c.dtype, np.dtype) and c.dtype.kind in "US" for c in columns)
    return array.astype(columns[0].dtype.kind) if text and not np.isnan(values).any() else array


def _all_plain_floats(columns: Sequence[Column]) -> bool:
    dtype = columns[0].dtype
    return is_plain(dtype) and all(c.kind == "number" and dtype == c.dtype for c in columns)


def _series(column: Column, cells: Floats) -> Any:
    stored = _cells(column, cells)
    return pd.Series(stored, dtype=stored.dtype, copy=False)


def _cells(column: Column, cells: Floats) -> Any:
    """An array of NumPy's or pandas', or a Series where that is needed to make one."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        dense = _series(replace(column, dtype=dtype.subtype), cells)
        return dense.astype(pd.SparseDtype(dense.dtype, dtype.fill_value))
    if holds_objects(dtype):
        return _objects(column, cells)
    if is_nullable_float(dtype) and all(isinstance(x, int | float) for x in column.levels):
        return _nullable_floats(column, cells, dtype)
    if column.is_categorical:
        return pd.Series(_levels(column, cells), copy=False)
    if column.is_temporal:
        times = pd.Series(column.times(cells))
        if column.zone is not None:
            times = times.dt.tz_localize("UTC").dt.tz_convert(column.zone)
        return times if dtype is None else times.astype(dtype)
    if dtype is None:
        dtype = np.dtype(np.int64 if column.kind == "integer" else np.float64)
    if column.kind == "integer":
        return _integers(column, cells, dtype)
    found, exact = column.exact(cells)
    if isinstance(dtype, np.dtype):
        numbers = cells.astype(dtype)
        numbers[found] = exact
        return numbers
    decimals, codes = decimals_of(column, cells, dtype.pyarrow_dtype.scale)
    return pd.array(decimals, dtype=dtype).take(codes)


def _integers(column: Column, cells: Floats, dtype: Any) -> Any:
    """In `dtype` if it can hold them, and otherwise as floats."""
    numbers, missing = (
        whole_numbers(column, cells, getattr(dtype, "numpy_dtype", dtype)),
        np.isnan(cells),
    )
    if numbers is None or (isinstance(dtype, np.dtype) and missing.any()):
        return cells.copy()
    if isinstance(dtype, np.dtype):
        return numbers
    return pd.Series(pd.arrays.IntegerArray(numbers, missing)).astype(dtype)


def _nullable_floats(column: Column, cells: Floats, dtype: Any) -> Any:
    numbers = np.append(column.levels, np.nan)[column.codes(cells)] if column.levels else cells
    numbers = numbers.astype(dtype.numpy_dtype)
    null = np.isnan(cells) & ~gaps.spelled_nan(cells, column.gap)
    if isinstance(dtype, pd.ArrowDtype):
        arrow = importlib.import_module("pyarrow")
        return pd.arrays.ArrowExtensionArray(arrow.array(numbers, mask=null))
    return pd.arrays.FloatingArray(numbers, null)


def decimals_of(column: Column, cells: Floats, places: int) -> tuple[list[Any], Array]:
    """The distinct cells as Decimals with so many places or as None, and each cell's position."""
    distinct, codes = np.unique(cells, return_inverse=True)
    found, exact = column.exact(distinct)
    made = ~found & ~np.isnan(distinct)
    values = np.full(len(distinct), None)
    values[found] = exact
    rounded = (decimal.Decimal(f"{cell:.{max(places, 0)}f}") for cell in distinct[made].tolist())
    values[made] = list(rounded)
    return values.tolist(), codes


def _levels(column: Column, cells: Floats) -> Any:
    codes = np.where(np.isnan(cells), -1, cells).astype(np.intp)
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if len(dtype.categories) != len(column.levels):
            dtype = pd.CategoricalDtype(list(column.levels), dtype.ordered)
        return pd.Categorical.from_codes(codes, dtype=dtype)
    try:
        levels = pd.Series(list(column.levels), dtype=dtype)
    except (TypeError, ValueError, OverflowError):  # an unseen level that the dtype cannot hold
        levels = pd.Series(list(column.levels))
    if levels.tolist() != list(column.levels):
        levels = pd.Series(list(column.levels))
    stored = levels.to_numpy() if isinstance(levels.dtype, np.dtype) else levels.array
    return pd.api.extensions.take(stored, codes, allow_fill=True)


def _objects(column: Column, cells: Floats) -> Array:
    missing, values = np.isnan(cells), np.empty(len(cells), object)
    values[missing] = gaps.objects(cells[missing], column.gap)
    found, exact = column.exact(cells)
    if exact.dtype == object:
        values[found] = exact
        missing |= found
    distinct, codes = np.unique(cells[~missing], return_inverse=True)
    made = np.fromiter((_object(column, cell) for cell in distinct.tolist()), object, len(distinct))
    values[~missing] = made[codes]
    return values


def _object(column: Column, cell: float) -> Any:
    value = column.value(cell)
    if isinstance(column.dtype, str) and not column.is_categorical:
        return value.date() if column.dtype == DATE_OBJECTS else decimal.Decimal(repr(value))
    return value


def is_plain(dtype: Any, kinds: str = "f") -> bool:
    """Whether it is a NumPy dtype of one of these kinds, and no wider than float64."""
    return isinstance(dtype, np.dtype) and dtype.kind in kinds and dtype.itemsize <= 8


def whole_numbers(column: Column, cells: Floats, dtype: Any) -> Any:
    """The cells as NumPy integers, with 0 for a gap; None if that dtype cannot hold them all."""
    found, exact = column.exact(cells)
    plain, limits = np.where(found | np.isnan(cells), 0.0, cells), np.iinfo(dtype)
    if not holds(dtype, plain):
        return None
    numbers = plain.astype(dtype)
    if len(exact):
        if int(exact.min()) < limits.min or int(exact.max()) > limits.max:
            return None
        numbers[found] = exact
    return numbers


def holds(dtype: Any, cells: Floats) -> bool:
    """Whether a NumPy integer dtype can hold every cell that is present."""
    present = cells[~np.isnan(cells)]
    if present.size == 0:
        return True
    limits = np.iinfo(dtype)
    in_range = limits.min <= float(present.min()) and float(present.max()) <= limits.max
    return in_range and bool((present == np.round(present)).all())


def runs(columns: Sequence[Column]) -> dict[Any, list[int]]:
    """The positions of the plain numeric columns, for each dtype that enough of them share."""
    found = defaultdict(list)
    for at, column in enumerate(columns):
        dtype = column.dtype
        if is_plain(dtype, "fiu") and not column.is_categorical:
            found[dtype].append(at)
    return {dtype: run for dtype, run in found.items() if len(run) >= _FEWEST_WORTH_A_BLOCK}


def narrowed(cells: Floats, dtype: Any) -> Any:
    """The cells in that dtype; None if it is of integers and they do not all fit."""
    with np.errstate(invalid="ignore", over="ignore"):
        block = cells.astype(dtype)
    exact = dtype.kind == "f" or ((block == cells).all() and np.abs(cells).max(initial=0) < LARGE)
    return block if exact else None


def copy_runs(frame: Any, columns: Sequence[Column], values: Floats) -> set[int]:
    """Fill in the runs that a pandas frame holds just as the columns say. Returns which."""
    copied: set[int] = set()
    if frame.columns.tolist() != [column.key for column in columns]:
        return copied
    dtypes = frame.dtypes.tolist()
    for dtype, run in runs(columns).items():
        run = [at for at in run if dtypes[at] == dtype]
        cells = frame.take(run, axis=1).to_numpy(np.float64)
        if dtype.kind == "f" or np.abs(cells).max(initial=0) < LARGE:
            values[:, run] = cells
            copied.update(run)
    return copied


def levels_of(stored: Any) -> tuple[Any, ...]:
    """Levels that another library has stored, as plain Python values without any gap."""
    values = pd.Series(stored, dtype=getattr(stored, "dtype", object)).dropna().tolist()
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


def category_dtype(stored: Any) -> Any:
    """pandas' dtype for these levels, which keeps the width of an array's integers."""
    return pd.CategoricalDtype(pd.Index(stored))
