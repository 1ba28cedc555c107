"""The one reader of text files, workbooks and Parquet: a pass to settle, then a pass to type."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from whyfit._checks import Notes, one_of, refuse_options, suggestion
from whyfit._table.files import grid, layout
from whyfit._table.files.cells import as_text
from whyfit._table.files.layout import Part
from whyfit._table.files.layout import same_column as same_column
from whyfit._table.files.options import FileOptions
from whyfit._table.files.sampling import joined
from whyfit._table.files.spelling import Spelling, settle
from whyfit._table.files.totals import refusing_totals
from whyfit._table.files.typed import as_known, typed

T = TypeVar("T")

_CELLS_PER_PART = 1_000_000
_CELLS_PER_BLOCK = 50_000  # few enough to stay in the processor's cache
_BYTES_PER_READ = 1 << 18  # unbuffered, Arrow reads a whole row group, however long
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_READ = (".numbers", ".json", ".zip", ".gz", ".feather", ".pkl", ".pdf")
_DTYPE_KINDS = {"number": "iuf", "integer": "iuf", "boolean": "b", "date": "M", "duration": "m"}


def find_column(wanted: str, names: Iterable[str], option: str) -> str:
    if (found := same_column(wanted, names := list(names))) is None:
        raise ValueError(f"{option}: there is no column {wanted!r}. {suggestion(wanted, names)}")
    return found


def read_file(path: Path, options: FileOptions, notes: Notes) -> Any:
    """The whole table as a pandas frame. Its index is the row numbers that an editor shows."""
    frame, options = survey_file(path, options, notes, lambda parts, _: joined(list(parts)))
    for name, how in (options.spellings or {}).items():
        if frame[name].dtype == "category" and not how.known:
            frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    return frame


def survey_file(
    path: Path, options: FileOptions, notes: Notes, use: Callable[[Iterator[Any], Notes], T]
) -> tuple[T, FileOptions]:
    """What `use` makes of all the table's parts, and the options that stream those parts again."""
    settled = _settled(path, options, notes)
    return use(stream_file(path, settled, notes), notes), settled


def stream_file(path: Path, options: FileOptions, notes: Notes) -> Iterator[Any]:
    """The table a part at a time. A fault may be raised as late as after the last part."""
    settled = _settled(path, options, notes) if options.spellings is None else options
    with _named(path):
        parts = _parts(path, options, _CELLS_PER_PART, Notes())[0]
        yield from refusing_totals((_frame(part, settled, notes) for part in parts), notes)


def column_names(path: Path, options: FileOptions) -> list[str]:
    """Every column of the file, whether or not `options` keeps it."""
    with _named(path):
        return list(dict(next(_parts(path, options, 1, Notes())[0])[1]))


@contextmanager
def _named(path: Path) -> Iterator[None]:
    if not path.is_file():
        cause = "is a folder or a pipe, not a file" if path.exists() else "does not exist"
        raise FileNotFoundError(f"{path} {cause}; check the path.")
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _settled(path: Path, options: FileOptions, notes: Notes) -> FileOptions:
    with _named(path):
        one_of("--decimal", options.decimal or ".", ".,")
        found: dict[str, Spelling] = {}
        parts, sep = _parts(path, options, _CELLS_PER_BLOCK, notes)
        for _, given in parts:
            columns, resolved = _chosen(given, options)
            for name, cells in columns.items():
                if name not in found and _needs_typing(name, cells, resolved):
                    found[name] = Spelling(name, resolved)
                if name in found:
                    found[name].add(_texts(cells))
        settle(found.values(), resolved, sep == ";", notes)
        return replace(options, spellings=found)


def _frame(part: Part, options: FileOptions, notes: Notes) -> tuple[Any, list[Any]]:
    """The chosen columns with their types, and every column of text as it is written."""
    rows, given = part
    columns, options = _chosen(given, options)
    for name, cells in columns.items():
        how = (options.spellings or {}).get(name)
        if how is None and not isinstance(cells, tuple):
            values = _as_stored(cells, name, options)
        else:
            values = typed(name, _texts(cells), rows, how, notes)
            if how and "" in how.column.levels and not isinstance(cells, tuple):
                values[cells.isna().to_numpy()] = np.nan
        columns[name] = as_known(values, options.known.get(name))
    texts = [cells for _, cells in given if _is_text(cells, "categorical")]
    return pd.DataFrame(columns).set_axis(pd.Index(rows, name="row")), texts


def _chosen(
    part: list[tuple[str, Any]], options: FileOptions
) -> tuple[dict[str, Any], FileOptions]:
    """The columns to read, and the options in terms of those columns' names."""
    given = dict(part)
    dropped = {find_column(name, given, "--drop") for name in options.drop}
    # Of two spellings of one column, the first is kept.
    renamed = {same_column(name, given): name for name in reversed([*options.known, *options.only])}
    if options.only and all(same_column(name, given) for name in options.only):
        dropped |= given.keys() - renamed.keys()
    for name, cells in part:
        if name not in dropped and cells is not given[name] and list(cells) != list(given[name]):
            raise ValueError(f"it has the name {name!r} twice, over different cells; rename one.")
    columns = {renamed.get(name, name): given[name] for name in given if name not in dropped}
    labels = (find_column(name, given, "--categorical") for name in options.categorical)
    copied = (same_column(name, columns) for name in options.verbatim)
    return columns, replace(
        options,
        categorical=tuple(renamed.get(name, name) for name in labels),
        verbatim=tuple(name for name in copied if name and name not in options.known),
        target=same_column(options.target or "", columns),
    )


def _is_text(cells: Any, *also: str) -> bool:
    return isinstance(cells, tuple) or pd.api.types.infer_dtype(cells) in ("string", *also)


def _needs_typing(name: str, cells: Any, options: FileOptions) -> bool:
    """Whether the column is text, or is stored as another kind than the model takes."""
    if name in options.known and not isinstance(cells, tuple):
        return cells.dtype.kind not in _DTYPE_KINDS.get(options.known[name].kind, "")
    return name not in options.verbatim and _is_text(cells)


def _texts(cells: Any) -> tuple[str, ...]:
    if isinstance(cells, tuple):
        return cells
    codes, distinct = pd.factorize(cells)
    # A float32 is the level that its own shortest text names.
    values = distinct.astype(str).astype(float) if cells.dtype == "float32" else distinct
    return tuple(np.array([*map(as_text, values.tolist()), ""], object)[codes])


def _as_stored(cells: Any, name: str, options: FileOptions) -> Any:
    if name in options.categorical and name not in options.known:
        return cells.astype("category").array
    if cells.dtype.kind in "iu" and name not in options.verbatim:
        if not cells.hasnans:
            return cells.to_numpy(getattr(cells.dtype, "numpy_dtype", None))
        if not (cells.abs() >= 2**53).any():
            return cells.to_numpy(float, na_value=np.nan)
    return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array


def _parts(path: Path, options: FileOptions, size: int, notes: Notes) -> tuple[Iterator[Part], str]:
    """The parts, and the separator if the file is text."""
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        raise ValueError(f"{suffix} files are not read; save it as CSV, xlsx or Parquet.")
    if suffix in (".parquet", ".pq"):
        return _parquet_parts(path, options, size), ""
    if suffix in _WORKBOOKS:
        return layout.parts(grid.sheet_rows(path, options), size, options, notes), ""
    sep = grid.separator(path, options)
    return layout.parts(grid.text_rows(path, sep, options), size, options, notes), sep


def _parquet_parts(path: Path, options: FileOptions, size: int) -> Iterator[Part]:
    flags = ("sep", "encoding", "sheet", "header")
    refuse_options("to Parquet", **{f"--{flag}": getattr(options, flag) for flag in flags})
    parquet = grid.extra("pyarrow.parquet", "parquet")

    def nullable(kind: Any) -> Any:
        """Or a whole number beside a null would pass through a float."""
        name = str(kind).replace("uint", "UInt").replace("int", "Int")
        return pd.api.types.pandas_dtype(name) if name.startswith(("Int", "UInt")) else None

    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=_BYTES_PER_READ) as file:
        if not file.metadata.num_rows:
            raise ValueError("the table is empty: it has column names but no rows.")
        first, saved = 1, file.schema_arrow.pandas_metadata or {}
        # pandas saves an evenly spaced index as its ends, which Arrow drops from a part of a file.
        ranges = [i for i in saved.get("index_columns", ()) if isinstance(i, dict) and i["name"]]
        for batch in file.iter_batches(max(1000, size // file.metadata.num_columns)):
            frame = batch.to_pandas(date_as_object=False, types_mapper=nullable)
            for index in ranges:
                whole = pd.RangeIndex(index["start"], index["stop"], index["step"])
                if len(whole) == file.metadata.num_rows:
                    frame.index = whole[first - 1 :][: len(frame)].rename(index["name"])
            frame = frame.reset_index(drop=not any(frame.index.names))
            yield range(first, first + len(frame)), [(str(k), cells) for k, cells in frame.items()]
            first += len(frame)
