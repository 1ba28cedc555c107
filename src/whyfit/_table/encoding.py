"""One column's cells to float64: first to learn the column, later to match it.

Categories are coded here, and numbers and times in `amounts`. A last step writes into the matrix
how each missing cell was spelled (see `gaps`).
"""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._table import amounts, columnar, gaps
from whyfit._table.column import Column
from whyfit._table.frames import DATE_OBJECTS, DECIMAL_OBJECTS, holds_objects, is_nullable_float

_OBJECT_DTYPES = {"decimal": DECIMAL_OBJECTS, "date": DATE_OBJECTS}
_NAN, _NONE = gaps.NUMBERS["nan"], gaps.NUMBERS["none"]


def learn(
    name: str, series: Any, dtype: Any, categorical: bool, exact: bool
) -> tuple[Column, Floats]:
    """Describe a pandas Series, and encode it. `dtype` is the container's own, if that differs."""
    if isinstance(series.dtype, pd.SparseDtype):
        column, cells = learn(name, series.sparse.to_dense(), None, categorical, exact)
        return replace(column, dtype=series.dtype), cells
    cell_type = amounts.cell_type_of(series)
    if cell_type == "complex":
        raise TypeError(f"Column {name!r} holds complex numbers; split it into two real columns.")
    if dtype is None:
        dtype = (
            _OBJECT_DTYPES.get(cell_type, series.dtype) if series.dtype == object else series.dtype
        )
    column = Column(name, amounts.KINDS.get(cell_type, "category"), dtype=dtype)
    if column.kind == "boolean":
        return _coded(replace(column, levels=(False, True)), series)
    if column.kind != "category" and not categorical:
        measured = amounts.learn(column, series, exact)
        if measured is not None:
            return measured
    declared = series.cat.categories.tolist() if cell_type == "categorical" else ()
    return _coded(replace(column, kind="category", levels=tuple(declared)), series, learning=True)


def match(column: Column, series: Any, exact: bool) -> tuple[Column, Floats]:
    """Encode a Series as a known column, which is widened if it has to be."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if not column.is_categorical:
        return amounts.match(column, series, exact)
    widened, cells = _coded(column, series)
    # A boolean's cells are taken for its numbers, which a third level's are not.
    return column if widened is column else replace(widened, kind="category"), cells


def _coded(column: Column, series: Any, learning: bool = False) -> tuple[Column, Floats]:
    try:
        codes, found = _distinct(series)
    except TypeError:
        raise TypeError(
            f"Column {column.name!r} holds lists or other nested values; "
            "split it into plain columns or drop it."
        ) from None
    # Where a column mixes types, 1, 1.0 and True are three levels. Elsewhere one stands for all.
    known = column.levels or (found if learning else ())
    mixed = len(set(map(type, known))) > 1
    keys = _typed(found) if mixed else found
    position = {key: at for at, key in enumerate(_typed(column.levels) if mixed else column.levels)}
    unseen = {key: value for key, value in zip(keys, found, strict=True) if key not in position}
    if unseen:
        added = _in_order(list(unseen.values()))
        position |= {
            k: at for at, k in enumerate(_typed(added) if mixed else added, len(column.levels))
        }
        column = replace(column, levels=(*column.levels, *added))
    return column, np.array([*(position[key] for key in keys), np.nan])[codes]


def _typed(values: Any) -> list[tuple[type, Any]]:
    return [(type(value), value) for value in values]


def _distinct(series: Any) -> tuple[Array, list[Any]]:
    """Each cell's position among the distinct values, or -1 for a gap, and those values."""
    if series.dtype != object and getattr(series.dtype, "storage", None) != "python":
        codes, distinct = pd.factorize(series)
        values = list(map(_plain, distinct.tolist()))
        # In a nullable float column NaN is not NA, and pandas takes it for a value.
        kept = np.array([*(value == value for value in values), False])
        return np.where(kept, kept.cumsum() - 1, -1)[codes], list(compress(values, kept))
    if pd.api.types.infer_dtype(series, skipna=True) == "string":
        cells = np.asarray(series, object)
        codes, distinct = pd.factorize(cells)
        if (distinct[codes[codes >= 0]] == cells[codes >= 0]).all():
            return codes, list(map(_plain, distinct))
    # pandas would merge 1, 1.0 and True, and texts that agree up to a null character.
    present = series.notna().to_numpy()
    keys = _typed(map(_plain, series.to_numpy(object)[present]))
    position = {key: at for at, key in enumerate(dict.fromkeys(keys))}
    codes = np.full(len(series), -1)
    codes[present] = np.fromiter(map(position.__getitem__, keys), np.intp, len(keys))
    return codes, [value for _, value in position]


def _plain(value: Any) -> Any:
    is_time = isinstance(value, np.datetime64 | np.timedelta64)  # whose item() may be an integer
    return value.item() if isinstance(value, np.generic) and not is_time else value


def _in_order(values: list[Any]) -> list[Any]:
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda value: (type(value).__name__, str(value)))


def learn_gaps(column: Column, source: Any, cells: Floats) -> Column:
    """The column with its usual spelling. Gaps that are spelled otherwise are marked in `cells`."""
    if not isinstance(source, pd.Series | np.ndarray):
        column = replace(column, gap="none")
    elif is_nullable_float(column.dtype):
        column = replace(column, gap="na")
    if has_a_choice(column) and (missing := np.isnan(cells)).any():
        numbers = _spellings(source, missing)
        column = replace(column, gap=gaps.usual(numbers))
        if is_nullable_float(column.dtype):
            column = replace(column, gap="na")
        cells[missing] = gaps.marked(numbers, column.gap)
    return column


def match_gaps(column: Column, source: Any, cells: Floats, typed_in: bool) -> None:
    """Mark the gaps of later rows. Those from another kind of container get the usual spelling.

    In rows that were `typed_in` as lists or mappings, so does None.
    """
    if not (has_a_choice(column) and (missing := np.isnan(cells)).any()):
        return
    numbers, foreign = _spellings(source, missing), not isinstance(source, pd.Series | np.ndarray)
    if holds_objects(column.dtype):
        alike = not foreign
    elif columnar.is_float(column.dtype):
        alike = foreign or typed_in or is_nullable_float(source.dtype)
    else:
        alike = foreign or is_nullable_float(source.dtype)
    if typed_in:
        numbers[numbers == _NONE] = 0
    cells[missing] = gaps.marked(numbers * alike, column.gap)


def has_a_choice(column: Column) -> bool:
    """Whether the column's dtype can spell a gap in several ways."""
    dtype = column.dtype
    return holds_objects(dtype) or is_nullable_float(dtype) or columnar.is_float(dtype)


def _spellings(source: Any, missing: Bools) -> Ints:
    if not isinstance(source, pd.Series | np.ndarray):
        return np.where(source.is_null().to_numpy()[missing], _NONE, _NAN)
    if is_nullable_float(source.dtype):
        return np.where(np.asarray(pd.isna(source))[missing], gaps.NUMBERS["na"], _NAN)
    cells = source.array if isinstance(source, pd.Series) else source
    if source.dtype == object:
        return np.fromiter(map(gaps.number_of, np.asarray(cells)[missing]), np.intp)
    return np.full(missing.sum(), gaps.number_of(cells[int(missing.argmax())]))
