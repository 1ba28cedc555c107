"""The file format: versioned JSON that holds data only."""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from whyfit._files import PathLike, write_text
from whyfit._table import Column, Schema, Table, storing
from whyfit._version import __version__

FORMAT = "whyfit"
FORMAT_VERSION = 1

T = TypeVar("T", bound=type)

_TYPES: dict[str, type] = {}
_ARRAY_KINDS = "biuf"


def savable(cls: T) -> T:
    """Let a dataclass be saved and loaded. Its name and field names become part of the format."""
    _TYPES[cls.__name__] = cls
    return cls


def save(value: Any, path: PathLike) -> None:
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "content": _to_json(value),
    }
    write_text(path, json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n")


def read(path: PathLike) -> Any:
    """What `save` wrote. The modules that define its types must have been imported."""
    text = Path(path).expanduser().read_bytes()
    if text[:64].lstrip().lower().startswith(b"<!doctype html"):
        raise ValueError(
            f"{path} is a web page; open it in a browser. To load a report, save it as .json."
        )
    try:
        document = json.loads(text)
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
        return _from_json(document["content"])
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{type(error).__name__}: {error}"
        # A later release may add a type or a field without raising the format's version.
        if _release(writer) > _release(__version__):
            raise ValueError(
                f"{path} is from whyfit {writer}, and holds something that {__version__} does not "
                f"know ({cause}). Upgrade whyfit."
            ) from error
        raise ValueError(f"{path} is damaged ({cause}); save it again.") from error


def _release(version: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(version))[:3]]


def _to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"type": "array", "value": _array_to_json(value)}
    if isinstance(value, Table):
        index = storing.index_to_json(value.index)
        return {"type": "table", "value": [_to_json(value.values), _to_json(value.schema), index]}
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
    if type(value) in _TYPES.values():
        names = [field.name for field in dataclasses.fields(value) if field.init]
        fields = {name: _to_json(getattr(value, name)) for name in names}
        return {"type": type(value).__name__, "value": fields}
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
    cells = stored["cells"]
    if stored["dtype"] == "object":
        array = np.fromiter(map(storing.value_from_json, cells), object, len(cells))
    else:
        array = np.array(cells, stored["dtype"])
    return array.reshape(stored["shape"])


_READERS: dict[str, Callable[[Any], Any]] = {
    "array": _array_from_json,
    "table": lambda parts: Table(
        _from_json(parts[0]), _from_json(parts[1]), storing.index_from_json(parts[2])
    ),
    "schema": storing.schema_from_json,
    "column": lambda stored: storing.schema_from_json(stored).columns[0],
    "list": lambda parts: list(_from_json(parts)),
    "mapping": lambda pairs: dict(_from_json(pairs)),
}


def _from_json(stored: Any) -> Any:
    if isinstance(stored, list):
        return tuple(_from_json(part) for part in stored)
    if not isinstance(stored, dict):
        return stored
    kind, content = stored["type"], stored["value"]
    if kind in _TYPES:
        return _TYPES[kind](**{name: _from_json(part) for name, part in content.items()})
    return _READERS[kind](content) if kind in _READERS else storing.value_from_json(stored)
