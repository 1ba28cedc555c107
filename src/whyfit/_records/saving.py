"""The file format: versioned JSON that holds data only."""

import json
import math
import re
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from whyfit._files import PathLike, write_text
from whyfit._records.record import BY_CLASS, BY_NAME, checked_schema, checked_table, require
from whyfit._table import Column, Schema, Table, storing
from whyfit._version import __version__

FORMAT = "whyfit"
FORMAT_VERSION = 2

_ARRAY_KINDS = "biuf"
_CELL_TYPES: dict[str, set[type]] = {
    "bool": {bool},
    "int": {int},
    "float": {int, float},
    "str": {str},
}


def save(value: Any, path: PathLike) -> None:
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "content": _to_json(value),
    }
    write_text(path, json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n")


def read(path: PathLike, opener: Callable[[Any], Any] | None = None) -> Any:
    """What `save` wrote. `opener` makes it from the file's content, in place of `from_json`."""
    text = Path(path).expanduser().read_bytes()
    if text[:64].lstrip().lower().startswith(b"<!doctype html"):
        raise ValueError(
            f"{path} is a web page; open it in a browser. To load a report, save it as .json."
        )
    try:
        document = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not complete JSON ({error}): it was cut short, or whyfit did not write it."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is JSON, but whyfit did not write it.")
    version, writer = document.get("format_version"), document.get("written_by")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from whyfit {writer}; "
            f"this release reads up to version {FORMAT_VERSION}. Upgrade whyfit."
        )
    try:
        require(type(version) is int and version > 0, "it has no format version")
        return (opener or from_json)(document["content"])
    except Exception as error:  # NumPy, pandas, polars and Arrow each have errors of their own
        cause = _cause(error)
        # A later release may add a type or a field without raising the format's version.
        if _release(writer) > _release(__version__):
            raise ValueError(
                f"{path} is from whyfit {writer}, and holds something that {__version__} does not "
                f"know ({cause}). Upgrade whyfit."
            ) from error
        raise ValueError(f"{path} is damaged ({cause}); save it again.") from error


def _refuse_constant(text: str) -> None:
    raise ValueError(f"{text} is not a JSON number")


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    text = textwrap.shorten(str(error), 200, placeholder="...")
    return text if type(error) is ValueError else f"{type(error).__name__}: {text}"


def _release(version: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(version))[:3]]


def _to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"type": "array", "value": _array_to_json(value)}
    if isinstance(value, Table):
        index = storing.index_to_json(value.index)
        parts = [_to_json(value.values), _to_json(value.schema), index]
        spelled = storing.gaps_to_json(value.values)
        return {"type": "table", "value": [*parts, spelled] if spelled else parts}
    if isinstance(value, Schema):
        return {"type": "schema", "value": storing.schema_to_json(value)}
    if isinstance(value, Column):
        return {"type": "column", "value": storing.schema_to_json(Schema((value,), "pandas"))}
    if isinstance(value, tuple):
        return [_to_json(part) for part in value]
    if isinstance(value, list):
        return {"type": "list", "value": [_to_json(part) for part in value]}
    if isinstance(value, Mapping):
        return {"type": "mapping", "value": [_to_json(pair) for pair in value.items()]}
    if (record := BY_CLASS.get(type(value))) is not None:
        entries = {key: _to_json(entry) for key, entry in record.entries(value).items()}
        return {"type": record.name, "value": entries}
    return storing.value_to_json(value)


def _array_to_json(array: Any) -> dict[str, Any]:
    cells, kind = array.ravel().tolist(), array.dtype.kind
    if kind == "f" and not np.isfinite(array).all():
        cells = [cell if math.isfinite(cell) else str(cell) for cell in cells]
    elif kind not in _ARRAY_KINDS:
        cells = [storing.value_to_json(cell) for cell in array.ravel()]
    dtype = array.dtype.name if kind in _ARRAY_KINDS else "str" if kind == "U" else "object"
    return {"dtype": dtype, "shape": list(array.shape), "cells": cells}


def _array_from_json(stored: dict[str, Any]) -> Any:
    cells, name, shape = stored["cells"], stored["dtype"], stored["shape"]
    require(isinstance(cells, list) and isinstance(shape, list), "an array lacks cells or a shape")
    require(all(type(size) is int and size >= 0 for size in shape), "an array has no proper shape")
    if name == "object":
        return np.fromiter(map(storing.value_from_json, cells), object, len(cells)).reshape(shape)
    # NumPy would read null as NaN, cut 1.5 to 1, and take any text for true.
    family = re.fullmatch(r"u?(bool|int|float|str)(?:(?<!str)\d+)?", name)
    require(family, f"an array has the dtype {name!r:.40}")
    found = set(map(type, cells))
    if name.startswith("float") and str in found:
        found = {type(cell) for cell in cells if cell not in ("nan", "inf", "-inf")}
    require(family and found <= _CELL_TYPES[family[1]], f"an array of {name} has other cells")
    return np.array(cells, name).reshape(shape)


def _table_from_json(parts: list[Any]) -> Table:
    values, schema, index, *spelled = parts
    values = storing.with_gaps(from_json(values), *spelled or [[]])
    return checked_table(Table(values, from_json(schema), storing.index_from_json(index)))


def _column_from_json(stored: dict[str, Any]) -> Column:
    [column] = checked_schema(storing.schema_from_json(stored)).columns
    return column


_READERS: dict[str, Callable[[Any], Any]] = {
    "array": _array_from_json,
    "table": _table_from_json,
    "schema": lambda stored: checked_schema(storing.schema_from_json(stored)),
    "column": _column_from_json,
    "list": lambda parts: list(from_json(parts)),
    "mapping": lambda pairs: dict(from_json(pairs)),
}


def from_json(stored: Any) -> Any:
    """The value that some JSON stands for. Its records' modules must have been imported."""
    if isinstance(stored, list):
        return tuple(from_json(part) for part in stored)
    if not isinstance(stored, dict):
        return stored
    kind, content = stored["type"], stored["value"]
    if kind in BY_NAME:
        return BY_NAME[kind].build({key: from_json(entry) for key, entry in content.items()})
    return _READERS[kind](content) if kind in _READERS else storing.value_from_json(stored)
