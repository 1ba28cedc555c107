"""Dask frames and arrays, one partition at a time. Dask is imported only once one is given."""

import itertools
import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Array
from whyfit._checks import listing
from whyfit._table.column import Column
from whyfit._table.schema import Schema

# Tasks whose rows come out in the order of their arrival, which differs from run to run.
_UNORDERED = re.compile(r"diskshuffle|(shuffle|join)-transfer")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def is_dask(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] in ("dask", "dask_expr")


def refuse_dask(data: Any, what: str) -> None:
    if is_dask(data):
        raise TypeError(f"{what} is a Dask collection; pass {what}.compute(), or a sample of it.")


def is_frame(data: Any) -> bool:
    """Whether a Dask collection is a DataFrame or Series, and not an array."""
    return hasattr(data, "map_partitions")


def shared(value: Any) -> Any:
    """One node of the graph, which each worker fetches once however many tasks need it."""
    from dask.delayed import delayed

    return delayed(value, name=f"whyfit-{uuid.uuid4().hex}", traverse=False)


def map_rows(task: Callable[..., Any], collections: dict[str, Any]) -> list[Any]:
    """``task(*parts)``, delayed, for each run of rows of the collections. The first is X."""
    from dask.delayed import delayed

    X, *others = (_like(collections["X"], data, name) for name, data in collections.items())
    if all(map(is_frame, (X, *others))):
        # As one expression, Dask reads their common source once, and only the columns in use.
        options = {"enforce_metadata": False, "align_dataframes": False}
        return list(X.map_partitions(task, *others, meta=(None, object), **options).to_delayed())
    blocks = [np.ravel(data.to_delayed(optimize_graph=False)) for data in (X, *others)]
    # Dask gives the arrays of one frame a shuffle each, and arrays have no labels to match by.
    for name, parts in zip(collections, blocks, strict=True):
        if _shuffles(parts[0]) != _shuffles(blocks[0][0]):
            raise ValueError(
                f"X and {name} do not come from one and the same shuffle (as in set_index, "
                "sort_values or merge), so their rows would be in different orders. Pass columns "
                "of the Dask frame itself, not their .values, or persist() it first."
            )
    return [delayed(task)(*parts) for parts in zip(*blocks, strict=True)]


def _shuffles(part: Any) -> set[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in part.__dask_graph__()}
    return set(filter(_UNORDERED.search, names))


def _like(X: Any, data: Any, name: str) -> Any:
    """`data` in whole rows, and cut where X is."""
    heights = None if is_frame(X) or np.isnan(X.shape[0]) else X.chunks[0]
    if not is_dask(data):
        if heights is None or np.ndim(data) == 0:
            raise TypeError(
                f"X is a Dask collection, so {name} must be one with the same partitions, such as "
                f"a column of the same frame; got {type(data).__name__}."
            )
        from dask.array import from_array

        data = from_array(np.asarray(data))
    if not is_frame(data):
        data = data.rechunk({1: -1}) if data.ndim == 2 else data
        if heights is not None and not np.isnan(data.shape[0]):
            if data.shape[0] != X.shape[0]:
                raise ValueError(f"{name} has {data.shape[0]:,} rows, but X has {X.shape[0]:,}.")
            data = data.rechunk({0: heights})
    ours, theirs = (c.npartitions if is_frame(c) else c.numblocks[0] for c in (data, X))
    if ours != theirs:
        raise ValueError(
            f"{name} has {ours:,} partitions, but X has {theirs:,}; take both from one Dask frame."
        )
    return data


def require_same_rows(X: Any, *others: Any) -> None:
    for other in filter(np.ndim, others):  # a single weight serves every row
        labelled = hasattr(X, "iloc") and hasattr(other, "iloc")
        if len(other) != len(X) or (labelled and not X.index.equals(other.index)):
            raise ValueError(
                f"A partition of X ({len(X):,} rows) and the same partition of y, weights or "
                f"groups ({len(other):,}) hold different rows; take them all from one Dask frame."
            )


def reduce_in_order(merge: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    return merged_in_order(merge, parts).compute()


def merged_in_order(merge: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    """Merge neighbours in pairs, so that the result does not depend on which task ends first."""
    from dask.delayed import delayed

    while len(parts) > 1:
        merged = [delayed(merge)(*pair) for pair in zip(parts[::2], parts[1::2], strict=False)]
        parts = merged + parts[2 * len(merged) :]
    return parts[0]


def map_with_starts(task: Callable[..., Any], parts: list[Any], *more: Any) -> list[Any]:
    """``task(part, rows before it, *more)``, delayed. Counting reads no partition again."""
    from dask.delayed import delayed

    starts = itertools.accumulate((delayed(len)(part) for part in parts[:-1]), initial=0)
    return [delayed(task)(part, start, *more) for part, start in zip(parts, starts, strict=True)]


def used_columns(X: Any, schema: Schema, what: str = "X", also: Sequence[str] = ()) -> Any:
    """Choosing them here lets Dask leave the others unread."""
    keys = {str(key): key for key in X.columns}
    absent = [name for name in schema.names if name not in keys]
    if not absent:
        return X[[keys[name] for name in (*schema.names, *also)]]
    if schema.named:
        raise ValueError(f"{what} lacks the column {listing(absent)}. Add it.")
    return X


def label_hashes(labels: Any) -> Array:
    """A uint64 for each label, which is the same in any partition and as 7, 7.0 or ``"7"``."""
    codes, distinct = pd.factorize(np.asarray(labels))
    if distinct.dtype.kind in "Mm":
        distinct = distinct.astype(f"{distinct.dtype.kind}8[us]").view(np.int64)
    elif distinct.dtype.kind == "f" and (np.abs(distinct) < 2**63).all():
        distinct = distinct if (distinct % 1).any() else distinct.astype(np.int64)
    if distinct.dtype.kind in "iu":
        hashes = pd.util.hash_array(distinct.astype(np.int64))
    else:
        texts = np.array([str(label).removesuffix(".0") for label in distinct.tolist()], object)
        hashes = pd.util.hash_array(texts, categorize=False)
        whole = np.array([bool(_WHOLE.fullmatch(text)) for text in texts], bool)
        hashes[whole] = pd.util.hash_array(texts[whole].astype(np.int64))
    return np.asarray(np.append(hashes | np.uint64(1), np.uint64(0))[codes])  # only a gap gets 0


def undo_string_conversion(frame: Any, schema: Schema) -> Any:
    """Dask turns every object column into text, even one of booleans, numbers or dates."""
    restored, known = frame.copy(deep=False), dict(zip(schema.names, schema.columns, strict=True))
    for key, series in frame.items():
        if isinstance(series.dtype, pd.StringDtype) and (read := _reader(known.get(str(key)))):
            codes, texts = pd.factorize(series)
            restored[key] = np.array([*map(read, texts), None], object)[codes]
    return restored


def _reader(column: Column | None) -> Callable[[str], Any] | None:
    """From a cell's text to the cell. What it cannot read is left for the encoder to report."""
    if column is None:
        return None
    if column.is_categorical:
        if all(isinstance(level, str) for level in column.levels):
            return None
        levels = {str(level): level for level in column.levels}
        return lambda text: levels.get(text, text)
    parse = {"date": pd.Timestamp, "duration": pd.Timedelta}.get(column.kind, float)

    def read(text: str) -> Any:
        try:
            return text == "True" if text in ("True", "False") else parse(text)
        except ValueError:
            return text

    return read
