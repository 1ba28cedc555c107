"""The statement of what a saved type writes, and the checks of a file against it.

A type's module ends with a call of `record`, which gives the type's name in files and each key with
its type and shape. That call is the file format; the class and its fields can be renamed freely::

    record(Curve, "Curve", title=str, x=Key(Floats, "n>0"), y=Key(Floats, "n", field="_heights"))

A file is held to the statement when it is opened, so that damage is not first met in use.
"""

import math
import re
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._table import Column, Schema, Table
from whyfit._table.column import Kind
from whyfit._table.gaps import Gap

T = TypeVar("T")
Texts = tuple[str, ...]

_ARRAY_KINDS: dict[Any, str] = {Floats: "fiu", Ints: "iu", Bools: "b", Array: "biufOU"}
_LONGEST_TIME = 2.0**63  # microseconds


class Key(NamedTuple):
    """One entry of a record.

    `shape` has a word for each axis of an array or table, or for each level of a tuple or mapping.
    A word stands for one size throughout the record: ``n``, ``n+1``, or ``n>0`` where it may not be
    zero. A number is that size, and ``_`` is any.
    """

    type: Any
    shape: str = ""
    field: str | None = None  # the class's name for it, where that is not the key


class Record(NamedTuple):
    cls: type
    name: str
    keys: Mapping[str, Key]
    check: Callable[[Any], None] | None

    def entries(self, value: Any) -> dict[str, Any]:
        """What is written of an instance."""
        return {name: getattr(value, key.field or name) for name, key in self.keys.items()}

    def build(self, entries: Mapping[str, Any]) -> Any:
        """The instance for a file's entries. One that an older file lacks takes its default."""
        for name in entries:
            require(name in self.keys, f"{self.name} has no entry {name!r:.40}")
        fields, sizes = {}, dict[str, int]()
        for name, key in self.keys.items():
            if name in entries:
                fields[key.field or name] = entry = entries[name]
                if not _is_a(entry, key.type):  # only then, as a large entry's repr is slow
                    raise ValueError(f"{self.name}.{name} cannot be {entry!r:.40}")
                _match_shape(name, entry, key.shape.split(), sizes)
        value = self.cls(**fields)
        if self.check is not None:
            self.check(value)
        return value


BY_NAME: dict[str, Record] = {}
BY_CLASS: dict[type, Record] = {}


def record(
    cls: type[T], name: str, /, check: Callable[[T], None] | None = None, **keys: Any
) -> None:
    """State that `cls` is saved as the type `name`, with these keys in this order.

    Each key is given as a `Key`, or as a type alone. `check` is called on a loaded instance, and
    raises `ValueError` for any disagreement that types and shapes cannot express.
    """
    stated = {label: key if isinstance(key, Key) else Key(key) for label, key in keys.items()}
    BY_NAME[name] = BY_CLASS[cls] = Record(cls, name, stated, check)


def _match_shape(name: str, value: Any, words: list[str], sizes: dict[str, int]) -> None:
    """A word takes its size from the first entry that has it, and `sizes` keeps those."""
    if value is None or not words:
        return
    if isinstance(value, np.ndarray | Table):
        found = (value.values if isinstance(value, Table) else value).shape
        require(len(found) == len(words), f"{name} has {len(found)} axes, not {len(words)}")
    else:
        found = (len(value),)
        if words[1:]:
            for part in value.values() if isinstance(value, Mapping) else value:
                _match_shape(name, part, words[1:], sizes)
    needed = []
    for word, size in zip(words, found, strict=False):
        require(size or not word.endswith(">0"), f"{name} is empty")
        label, extra = re.sub(r">0|\+1", "", word), word.endswith("+1")
        if label.isdigit():
            needed.append(int(label))
        else:
            needed.append(size if label == "_" else sizes.setdefault(label, size - extra) + extra)
    require(list(found) == needed, f"{name} has shape {found}, where {tuple(needed)} is needed")


def _is_a(value: Any, hint: Any) -> bool:
    if hint is Any:
        return True
    if hint in _ARRAY_KINDS:
        is_array = isinstance(value, np.ndarray) and value.ndim > 0
        return is_array and (value.dtype.kind in _ARRAY_KINDS[hint] or not value.size)
    if hint in (int, float):
        return isinstance(value, int | hint) and not isinstance(value, bool)
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is None:
        return isinstance(value, hint)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin in (typing.Union, types.UnionType):
        return any(_is_a(value, part) for part in parts)
    if not isinstance(value, origin):
        return False
    if issubclass(origin, Mapping):
        return all(_is_a(key, parts[0]) and _is_a(item, parts[1]) for key, item in value.items())
    if origin is not tuple or parts[-1] is Ellipsis:
        return all(_is_a(item, parts[0]) for item in value)
    return len(value) == len(parts) and all(map(_is_a, value, parts))


def require(holds: Any, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def require_shape(owner: Any, shape: tuple[int, ...], *fields: str) -> None:
    """Each of these fields is None, an array of this shape, or a sequence of this length."""
    for name in fields:
        value = getattr(owner, name)
        found = shape if value is None else getattr(value, "shape", None)
        found = (len(value),) if found is None else found
        require(found == shape, f"{name} has shape {found}, where {shape} is needed")


def require_positions(positions: Any, count: int, name: str) -> None:
    require(all(0 <= at < count for at in positions), f"{name} points outside its {count} items")


def require_cells(column: Column, cells: Any) -> None:
    """The cells are ones that the column can hold."""
    present = np.asarray(cells, np.float64)
    present = present[~np.isnan(present)]
    if column.is_categorical:
        fits = (present >= 0) & (present < len(column.levels)) & (present == np.round(present))
    else:
        fits = np.abs(present) <= (_LONGEST_TIME if column.is_temporal else math.inf)
    require(fits.all(), f"column {column.name!r} has a cell that it cannot hold")


def checked_schema(schema: Schema) -> Schema:
    require(isinstance(schema.named, bool), "a schema's 'named' is not true or false")
    for column in schema.columns:
        sound = (
            isinstance(column.name, str)
            and _is_a(column.kind, Kind)
            and _is_a(column.gap, Gap)
            and _is_a(column.withheld, int)
            and _is_a(column.step, float)
            and column.step >= 0
            and (column.kind != "boolean" or column.levels == (False, True))
            and (column.is_categorical or not column.levels)
            and (column.is_categorical or column.zone is None or column.kind == "date")
            and None not in column.levels
            and len({(type(level), level) for level in column.levels}) == len(column.levels)
        )
        require(sound, f"column {column.name!r:.40} is not described properly")
        if (known := column.originals) is not None:
            require_shape(known, (len(known.values),), "cells")
            ascending = len(known.cells) and (np.diff(known.cells) > 0).all()
            require(ascending, f"the exact cells of {column.name!r} are out of order")
    require(len(set(schema.names)) == len(schema), "two columns have one name")
    return schema


def checked_table(table: Table) -> Table:
    require(
        _is_a(table.values, Floats) and isinstance(table.schema, Schema), "a table lacks a part"
    )
    require_shape(table, (len(table), len(table.schema)), "values")
    require_shape(table, (len(table),), "index")
    for column, cells in zip(table.schema.columns, table.values.T, strict=True):
        require_cells(column, cells)
    if len(table.schema):
        table.decode()  # which fails if a dtype does not suit its column
    return table
