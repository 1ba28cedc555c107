"""The one reader of text files, workbooks and Parquet.

A `TableFile` has the cells, and parses them once unless the file is large. A `Reading` passes over
them to settle how each column is written, and then types them a part at a time.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whyfit._checks import Notes, listing, nearest, one_of, suggestion
from whyfit._table.files import grid, layout
from whyfit._table.files.cells import UNCALCULATED, as_text
from whyfit._table.files.layout import same_column as same_column
from whyfit._table.files.options import FileOptions
from whyfit._table.files.spelling import Spelling, settle
from whyfit._table.files.totals import refusing_totals
from whyfit._table.files.typed import as_known, typed

_CELLS_PER_PART = 1_000_000
_MOST_BYTES_HELD = 50_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_READ = (".numbers", ".json", ".zip", ".gz", ".feather", ".pkl", ".pdf")
_DTYPE_KINDS = {"number": "iuf", "integer": "iuf", "boolean": "b", "date": "M", "duration": "m"}


def find_column(wanted: str, names: Iterable[str], option: str) -> str:
    if (found := same_column(wanted, names := list(names))) is None:
        raise ValueError(f"{option}: there is no column {wanted!r}. {suggestion(wanted, names)}")
    return found


class TableFile:
    _stored: Callable[[], Iterable[grid.Part]]  # a column may be one text, with NULs between cells

    def __init__(self, path: Path, options: FileOptions, notes: Notes) -> None:
        if not path.is_file():
            cause = "is a folder or a pipe, not a file" if path.exists() else "does not exist"
            raise FileNotFoundError(f"{path} {cause}; check the path.")
        self.path, self.options, self.sep, size = path, options, "", _CELLS_PER_PART
        with named_errors(path):
            one_of("--decimal", options.decimal or ".", ".,")
            if (suffix := path.suffix.lower()) in _NOT_READ:
                raise ValueError(f"{suffix} files are not read; save it as CSV, xlsx or Parquet.")
            if suffix in grid.PARQUET:
                self._stored = lambda: grid.parquet_parts(path, options, size)
            elif suffix in _WORKBOOKS:
                held = list(layout.parts(grid.sheet_rows(path, options), size, options, notes))
                self._stored = lambda: held
            else:
                self.sep = sep = grid.separator(path, options)
                self._stored = lambda: layout.parts(
                    grid.text_rows(path, sep, options), size, options, notes
                )
                if options.held or path.stat().st_size <= _MOST_BYTES_HELD:
                    # Joined, the cells take no more memory than the file.
                    packed = [
                        (numbers, [(name, "\0".join(cells)) for name, cells in columns])
                        for numbers, columns in self._stored()
                    ]
                    self._stored = lambda: packed
            self.names = list(dict(next(iter(self._stored()))[1]))

    def parts(self, only: Container[str | None] | None = None) -> Iterator[grid.Part]:
        """Each call passes over the cells again, or `only` over those of some columns."""
        for numbers, columns in self._stored():
            wanted = (one for one in columns if only is None or one[0] in only)
            yield numbers, [(n, c.split("\0") if isinstance(c, str) else c) for n, c in wanted]

    def written(self, names: Sequence[str]) -> Iterator[Any]:
        return (written(part, names) for part in self.parts(names))

    def texts(self, names: Sequence[str]) -> dict[str, set[str]]:
        """The distinct cells of these columns, as they are written."""
        found: dict[str, set[str]] = {name: set() for name in names}
        with named_errors(self.path):
            for given in (dict(columns) for _, columns in self.parts()):
                for name in names:
                    cells = given.get(same_column(name, given) or "", [])
                    found[name].update(filter(str.strip, set(_texts(cells))))
        return found


@contextmanager
def named_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def written(part: grid.Part, names: Iterable[str]) -> Any:
    """Columns of a part without any typing, such as identifiers."""
    given, frame = dict(part[1]), {}
    for name in names:
        text = isinstance(cells := given[name], list)
        frame[name] = pd.array([cell or None for cell in cells], "string") if text else cells.array
    return pd.DataFrame(frame, pd.Index(part[0], name="row"))


class Reading:
    """Typed columns of a file, as frames whose index is the row numbers that an editor shows."""

    def __init__(self, file: TableFile, notes: Notes, **changes: Any) -> None:
        self.file, self.notes = file, notes
        self.options = options = replace(file.options, **changes)
        self._spellings: dict[str, Spelling] = {}
        with named_errors(file.path):
            self._names = _chosen(file.names, options)
            stated = (find_column(n, file.names, "--categorical") for n in options.categorical)
            self._labels = set(map(self._names.get, stated))
            used = {*self._names, *(same_column(name, file.names) for name in options.verbatim)}
            for part in file.parts(used):
                _refuse_unreadable(part)
                for name, cells in self._columns(part):
                    known = options.known.get(name)
                    if name not in self._spellings and _needs_typing(cells, known):
                        self._spellings[name] = Spelling(name, known, name in self._labels)
                    if name in self._spellings:
                        self._spellings[name].add(_texts(cells))
            target = same_column(options.target or "", self._names.values())
            settle(self._spellings.values(), replace(options, target=target), file.sep, notes)

    def _columns(self, part: grid.Part) -> Iterator[tuple[str, Any]]:
        given = dict(part[1])
        return ((ours, given[name]) for name, ours in self._names.items())

    def frame(self, part: grid.Part) -> Any:
        columns = {}
        for name, cells in self._columns(part):
            known = self.options.known.get(name)
            if (how := self._spellings.get(name)) is None:
                values = _as_stored(cells, name in self._labels and known is None)
            else:
                values = typed(_texts(cells), part[0], how, self.notes)
                if "" in how.column.levels and not isinstance(cells, list):
                    values[cells.isna().to_numpy()] = np.nan
            columns[name] = as_known(values, known)
        return pd.DataFrame(columns, range(len(part[0]))).set_axis(pd.Index(part[0], name="row"))

    def __iter__(self) -> Iterator[Any]:
        """The table a part at a time. A fault may be raised as late as after the last part."""
        with_texts = (
            (self.frame(part), [cells for _, cells in part[1] if _is_text(cells, "categorical")])
            for part in self.file.parts()
        )
        with named_errors(self.file.path):
            yield from refusing_totals(with_texts, self.notes)

    def whole(self, parts: Iterable[Any] | None = None) -> Any:
        """The table as one frame. `parts` are its own, on their way through a check."""
        frame = joined(list(parts or self))
        for name, how in self._spellings.items():
            if frame[name].dtype == "category" and not how.known:
                frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
        return frame


def sample_parts(parts: Iterable[Any], size: int, seed: int) -> tuple[Any, list[int]]:
    """At most `size` random rows in their order, with the levels of all; and each part's length."""
    rng = np.random.default_rng(seed)
    kept, keys, lengths = None, np.empty(0), []
    for part in parts:
        lengths.append(len(part))
        both = part if kept is None else joined([kept, part])
        keys = np.concatenate([keys, rng.random(len(part))])
        lowest = np.sort(np.argpartition(keys, min(size, len(keys)) - 1)[:size])
        kept, keys = both.iloc[lowest], keys[lowest]
    return kept, lengths


def joined(frames: Sequence[Any]) -> Any:
    shared = {}
    for name, dtype in frames[0].dtypes.items():
        if dtype == "category" and any(frame[name].dtype != dtype for frame in frames):
            levels = (v for frame in frames for v in frame[name].astype("category").cat.categories)
            shared[name] = pd.CategoricalDtype(list(dict.fromkeys(levels)), dtype.ordered)
    return pd.concat([frame.astype(shared) for frame in frames])


def _chosen(given: list[str], options: FileOptions) -> dict[str, str]:
    """The file's names of the columns to read, each with the name that it is read by."""
    dropped = {find_column(name, given, "--drop") for name in options.drop}
    names = dict.fromkeys(name for name in given if name not in dropped)
    if absent := [name for name in options.only if same_column(name, names) is None]:
        similar = nearest(absent[0], [name for name in names if name not in options.only])
        raise ValueError(
            f"it lacks the column {listing(absent)}, which the model needs. "
            + (f"Is {absent[0]!r} the one called {similar!r}?" if similar else "Add it.")
        )
    # Of two spellings of one column, the first is kept.
    ours = {same_column(name, names): name for name in reversed(options.only or [*options.known])}
    return {name: ours.get(name, name) for name in names if name in ours or not options.only}


def _refuse_unreadable(part: grid.Part) -> None:
    rows, given = part[0], dict(part[1])
    for name, cells in part[1]:
        if cells is not given[name] and list(cells) != list(given[name]):
            raise ValueError(f"it has the name {name!r} twice, over different cells; rename one.")
        if isinstance(cells, list) and UNCALCULATED in cells:
            raise ValueError(
                f"row {rows[cells.index(UNCALCULATED)]}, column {name!r} is a formula that was "
                "never calculated. Recalculate and save."
            )


def _is_text(cells: Any, *also: str) -> bool:
    return isinstance(cells, list) or pd.api.types.infer_dtype(cells) in ("string", *also)


def _needs_typing(cells: Any, known: Any) -> bool:
    """Whether the column is text, or is stored as another kind than the model takes."""
    if known is None or isinstance(cells, list):
        return _is_text(cells)
    return cells.dtype.kind not in _DTYPE_KINDS.get(known.kind, "")


def _texts(cells: Any) -> list[str]:
    if isinstance(cells, list):
        return cells
    codes, distinct = pd.factorize(cells)
    # A float32 is the level that its own shortest text names.
    values = distinct.astype(str).astype(float) if cells.dtype == "float32" else distinct
    return list(np.array([*map(as_text, values.tolist()), ""], object)[codes])


def _as_stored(cells: Any, labels: bool) -> Any:
    if labels:
        return cells.astype("category").array
    if cells.dtype.kind in "iu":
        if not cells.hasnans:
            return cells.to_numpy(getattr(cells.dtype, "numpy_dtype", None))
        if not (cells.abs() >= 2**53).any():
            return cells.to_numpy(float, na_value=np.nan)
    return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array
