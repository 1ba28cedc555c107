"""Any supported container to a `Table`.

`read_table` learns a schema from the reference data, and `conform` encodes later rows under it.
"""

import operator
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Floats
from whyfit._checks import Notes, counted, listing, nearest
from whyfit._table import columnar, encoding, frames, privacy, records
from whyfit._table.column import Column
from whyfit._table.errors import CellTypeError, ColumnError
from whyfit._table.partitions import refuse_dask
from whyfit._table.schema import Container, Schema, Table
from whyfit._table.sparse import SparseSchema, is_sparse

_NAMED, _LOOKED_AT = 5, 100  # of the levels that the reference data lack
_MISSPELLED = 0.85  # how much of a text must match a common level


def read_table(
    data: Any,
    *,
    categorical: Any = None,
    feature_names: Any = None,
    what: str = "data",
    exact: bool = True,
    shown: bool = True,
) -> Table:
    """Learn a table's schema and encode it. `what` is the argument's name, for errors.

    `categorical` lists numeric columns whose numbers are only labels. Without `exact`, cells
    that float64 cannot hold are rounded: for whyfit's own models, which need no more. Unless the
    table may be `shown`, no time is spent on finding its rare levels.
    """
    if isinstance(data, Table):
        return data
    container, data = _recognise(data, what)
    if categorical is None and (schema := _float_schema(container, data, feature_names, what)):
        return Table(np.array(data, np.float64, order="C"), schema, _index(data))
    given = _series_by_key(container, data, what)
    names = column_names(container, list(given), feature_names)
    placeholders = (Column(name, "number", key=key) for name, key in zip(names, given, strict=True))
    named = container != "numpy" or feature_names is not None
    schema = Schema(tuple(placeholders), container, named)
    as_levels = set(() if categorical is None else schema.positions(categorical, "categorical"))
    values, columns = np.empty((len(data), len(names)), order="F"), []
    for at, (key, source) in enumerate(given.items()):
        series, dtype = _pandas(source), None
        if container in ("polars", "pyarrow"):
            dtype = columnar.native_dtype(source)
        elif container == "numpy" and data.dtype.kind in "US":
            dtype = data.dtype
        column, values[:, at] = encoding.learn(names[at], series, dtype, at in as_levels, exact)
        columns.append(encoding.learn_gaps(replace(column, key=key), source, values[:, at]))
    schema = replace(schema, columns=tuple(columns))
    table = Table(np.ascontiguousarray(values), schema, _index(data))
    return privacy.judged(table) if shown else table


def conform(
    data: Any,
    schema: Schema,
    notes: Notes,
    what: str = "X",
    *,
    by_name_only: bool = False,
    exact: bool = True,
) -> Table:
    """Encode later rows under a known schema: frames by column name, arrays by position.

    The table's schema is `schema` itself, or a copy with unseen levels added at the end, so that
    matrices encoded earlier keep their meaning. A row may come as a mapping, record or 1-D array.
    """
    if isinstance(data, Table):
        if data.schema is schema:
            return data
        if _is_coded_alike(data.schema, schema):
            return Table(data.values, schema, data.index)
        data = data.to_frame() if data.schema.container in ("numpy", "pandas") else data.decode()
    if isinstance(schema, SparseSchema) and schema.reads(data):
        return schema.read(data, what)
    data = records.as_mappings(data, schema.named)
    typed_in = isinstance(data, dict | list | tuple | Mapping)
    if (few := records.read_records(data, schema.names, what)) is not None:
        values, columns, left = records.code_records(few, schema.coders, typed_in, exact)
        sources, index = _left_over(few, left, schema, what), few.index
    else:
        container, data = _recognise(_as_rows(data, schema, what), what)
        if by_name_only and container == "numpy":
            raise ValueError(
                f"{what} has no column names, and its order is in doubt: the predictor's data have "
                f"another order than the model's, which is {listing(schema.names)}. Pass a frame, "
                "or give the predictor its data in the model's order."
            )
        if _is_plain_floats(container, data, schema):
            return Table(np.array(data, np.float64, order="C"), schema, _index(data))
        values, columns = np.empty((len(data), len(schema)), order="F"), list(schema.columns)
        sources, index = _by_columns(container, data, schema, values, what), _index(data)
    for at, source in sources.items():
        columns[at] = _match(columns[at], source, values[:, at], typed_in, exact)
    if not all(map(operator.is_, columns, schema.columns)):
        for at, known in enumerate(schema.columns):
            if len(columns[at].levels) > len(known.levels):
                columns[at] = _with_unseen(known, columns[at], values[:, at], notes, what)
        schema = replace(schema, columns=tuple(columns))
    return Table(np.ascontiguousarray(values), schema, index)


def _left_over(few: records.Records, left: list[int], schema: Schema, what: str) -> dict[int, Any]:
    """By position, the columns that have a cell that is not ordinary."""
    if few.frame is None or not left:
        return {at: few.series(at) for at in left}
    given = _matched("pandas", _series_by_key(*_recognise(few.frame, what), what), schema, what)
    return {at: given[at] for at in left}


def _by_columns(
    container: Container, data: Any, schema: Schema, values: Floats, what: str
) -> dict[int, Any]:
    """Copy into `values` what can be copied in blocks, and give the other columns by position."""
    if container == "pandas" and (copied := frames.copy_runs(data, schema.columns, values)):
        return {at: data.iloc[:, at] for at in range(len(schema)) if at not in copied}
    return dict(enumerate(_matched(container, _series_by_key(container, data, what), schema, what)))


def _match(known: Column, source: Any, cells: Floats, typed_in: bool, exact: bool) -> Column:
    """Fill in the column's `cells`, and return the column, which is widened if it has to be."""
    try:
        column, cells[:] = encoding.match(known, _pandas(source), exact)
    except OverflowError:
        text = f"Column {known.name!r} has a value that is too large to hold; correct it."
        raise ColumnError(text, known.name) from None
    except (TypeError, ValueError) as error:
        kind = CellTypeError if isinstance(error, TypeError) else ColumnError
        prefix = "" if repr(known.name) in str(error) else f"Column {known.name!r}: "
        raise kind(f"{prefix}{error}", known.name) from None
    encoding.match_gaps(known, source, cells, typed_in)
    return column


def _is_coded_alike(one: Schema, other: Schema) -> bool:
    # Columns are equal whatever their dtypes, but a number may not fit a narrower one.
    return one.columns == other.columns and all(
        ours.gap == theirs.gap and (ours.is_categorical or str(ours.dtype) == str(theirs.dtype))
        for ours, theirs in zip(one.columns, other.columns, strict=True)
    )


def _recognise(data: Any, what: str) -> tuple[Container, Any]:
    refuse_dask(data, what)
    data = _with_names(data)
    container: Container = columnar.container_of(data) or "numpy"
    if isinstance(data, pd.DataFrame):
        container = "pandas"
    elif is_sparse(data):
        raise TypeError(
            f"{what} is a sparse matrix; pass {what}.toarray(). For XGBoost, which takes absent "
            "entries as missing, put NaN in their place. A Predictor whose data is sparse takes "
            "sparse rows as they are."
        )
    elif container == "numpy":
        data = _as_array(data, what)
    if 0 in data.shape:
        lacking = "columns" if data.shape[0] else "rows"
        raise ValueError(f"{what} is empty: it has no {lacking}. Pass at least one.")
    return container, data


def _with_names(data: Any) -> Any:
    """Other holders of named columns, which as arrays would be taken by position."""
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data) if data.dtype.names and data.ndim == 1 else data
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(data, arrow.RecordBatch):
        return arrow.Table.from_batches([data])
    if isinstance(data, list) and data and hasattr(data[0], "_asdict"):
        return pd.DataFrame(data)
    return data


def _as_array(data: Any, what: str) -> Array:
    array = np.asarray(data)
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.array(data, object)  # a list that mixes numbers and text keeps its numbers
    if array.shape == (0,):  # a list of no rows
        return array.reshape(0, 0)
    if array.ndim != 2:
        got = f"shape {array.shape}" if array.ndim else type(data).__name__
        raise (ValueError if array.ndim else TypeError)(
            f"{what} must be a table of rows and columns (a pandas, polars or Arrow frame, or a "
            f"2-D array); got {got}."
        )
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.where(
            data.mask, np.nan, array.astype(object) if array.dtype.kind in "US" else array
        )
    return array


def _as_rows(data: Any, schema: Schema, what: str) -> Any:
    data = _with_names(data)
    if isinstance(data, Mapping):
        if schema.named and not data:
            raise ColumnError(
                f"{what} is empty. It needs {listing(schema.names)}.", schema.names[0]
            )
        if not any(np.ndim(cells) for cells in data.values()):
            return pd.DataFrame([dict(data)])
        return pd.DataFrame({name: _as_typed(cells) for name, cells in data.items()})
    if isinstance(data, pd.Series) and (len(schema) > 1 or data.index.tolist() == [*schema.names]):
        return pd.DataFrame([data.to_dict()], index=None if data.name is None else [data.name])
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return pd.DataFrame(list(data), dtype=object)
    if isinstance(data, list | tuple | np.ndarray | pd.Series) and np.ndim(data) == 1 and len(data):
        cells = np.asarray(data) if hasattr(data, "dtype") else np.array(data, object)
        return cells.reshape(-1, 1) if len(schema) == 1 else cells.reshape(1, -1)
    return data


def _as_typed(cells: Any) -> Any:
    """Left to itself, pandas turns None into NaN, and the integers beside it into floats."""
    if not isinstance(cells, list | tuple):
        return cells
    return pd.arrays.NumpyExtensionArray(np.fromiter(cells, object, len(cells)))


def _float_schema(container: Container, data: Any, feature_names: Any, what: str) -> Schema | None:
    """The schema of a table of NumPy floats alone, which needs no look at its cells."""
    if container not in ("numpy", "pandas"):
        return None
    dtypes = _dtypes(container, data)
    if not all(map(frames.is_plain, dtypes)):
        return None
    keys = data.columns.tolist() if container == "pandas" else list(range(len(dtypes)))
    _refuse_repeats([str(key) for key in keys], what)
    described = zip(column_names(container, keys, feature_names), keys, dtypes, strict=True)
    columns = tuple(Column(name, "number", key=key, dtype=dtype) for name, key, dtype in described)
    return Schema(columns, container, container != "numpy" or feature_names is not None)


def _dtypes(container: Container, data: Any) -> list[Any]:
    return list(data.dtypes) if container == "pandas" else [data.dtype] * data.shape[1]


def _is_plain_floats(container: Container, data: Any, schema: Schema) -> bool:
    """Whether the data can be copied whole, which matters when one row is explained at a time."""
    if data.shape[1] != len(schema) or container not in ("numpy", "pandas"):
        return False
    if container == "pandas" and data.columns.tolist() != [c.key for c in schema.columns]:
        return False
    dtypes = _dtypes(container, data)
    return all(
        column.kind == "number" and frames.is_plain(dtype) and dtype == column.dtype
        for column, dtype in zip(schema.columns, dtypes, strict=True)
    )


def _series_by_key(container: Container, data: Any, what: str) -> dict[Any, Any]:
    if container == "numpy":
        return dict(enumerate(data.T))
    pairs = list(data.items() if container == "pandas" else columnar.named_series(data))
    _refuse_repeats([str(key) for key, _ in pairs], what)
    return dict(pairs)


def _pandas(source: Any) -> Any:
    if isinstance(source, np.ndarray):
        return pd.Series(source, dtype=object if source.dtype.kind in "OUS" else None)
    if not isinstance(source, pd.Series):
        return columnar.to_pandas(source)
    if isinstance(source.dtype, pd.ArrowDtype):
        columnar.refuse_fine_clock_times(source.name, source.array.__arrow_array__())
    return source


def _index(data: Any) -> Any:
    return data.index if isinstance(data, pd.DataFrame) else None


def _refuse_repeats(names: Sequence[str], what: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"{what} has the name {listing(repeated)} more than once; rename them.")


def column_names(container: Container, keys: list[Any], feature_names: Any) -> list[str]:
    if feature_names is None:
        return [f"x{key}" if container == "numpy" else str(key) for key in keys]
    names = [str(name) for name in feature_names]
    if container != "numpy" and names != [str(key) for key in keys]:
        raise ValueError("feature_names is for arrays; rename a frame's own columns instead.")
    if isinstance(feature_names, str) or len(names) != len(keys):
        raise ValueError(
            f"feature_names must list one name for each of the {counted(len(keys), 'column')}; "
            f"got {feature_names!r}."
        )
    _refuse_repeats(names, "feature_names")
    return names


def _matched(container: Container, given: dict[Any, Any], schema: Schema, what: str) -> list[Any]:
    by_name = {str(key): source for key, source in given.items()}
    absent = [name for name in schema.names if name not in by_name]
    if container != "numpy" and not absent:
        return [by_name[name] for name in schema.names]
    if container != "numpy" and schema.named:
        similar = nearest(absent[0], [name for name in by_name if name not in schema.names])
        cure = "Add it." if similar is None else f"Is {absent[0]!r} the one called {similar!r}?"
        raise ColumnError(f"{what} lacks the column {listing(absent)}. {cure}", absent[0])
    if len(given) != len(schema):
        raise ValueError(
            f"{what} has {counted(len(given), 'column')}, but {len(schema)} are expected: "
            f"{listing(schema.names)}."
        )
    return list(given.values())


def _with_unseen(known: Column, widened: Column, cells: Floats, notes: Notes, what: str) -> Column:
    """Warn of the levels that `widened` adds to `known`, and judge whether they are common."""
    first, common = len(known.levels), known.common
    common = np.ones(first, bool) if common is None else common
    ordinary = 2 * common.sum() >= first
    added = privacy.judge(widened, cells)[first:] & ordinary
    widened = replace(widened, common=np.append(common, added))
    if known.withheld:  # they may be the very levels that were left out
        return widened
    levels = widened.levels[first:]
    # The note is kept in the result, so it names no text of a row that the result does not show.
    asked = what in ("row", "grid", "bounds") or (what == "X" and len(cells) == 1)
    spellings = [known.levels[at] for at in np.flatnonzero(common)[:_LOOKED_AT]]
    named = [
        level
        for level, is_common in zip(levels[:_LOOKED_AT], added, strict=False)
        if asked or is_common or nearest(level, spellings, _MISSPELLED) is not None
    ][:_NAMED]
    text = (
        f"Column {known.name!r} has {counted(len(levels), 'level')} that the reference data lack."
    )
    if named:
        more = f" and {len(levels) - len(named):,} more" if len(levels) > len(named) else ""
        text = (
            f"Column {known.name!r} has levels that the reference data lack: "
            f"{listing(named)}{more}.{known.level_hint(named[0])}"
        )
    notes.warn(f"{text} They are passed on as they are; correct them if they are misspelled.")
    return widened
