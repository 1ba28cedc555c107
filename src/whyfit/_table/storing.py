"""Schemas, tables and cell values as plain JSON data, and back."""

import datetime
import decimal
import importlib
import importlib.util
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import GAP_BITS, Array
from whyfit._table import gaps
from whyfit._table.column import Column
from whyfit._table.frames import DATE_OBJECTS, DECIMAL_OBJECTS
from whyfit._table.originals import Originals
from whyfit._table.privacy import is_vocabulary
from whyfit._table.schema import Schema

_FROM_TEXT: dict[str, Any] = {
    "float": float,
    "decimal": decimal.Decimal,
    "bytes": bytes.fromhex,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "duration": pd.Timedelta,
}


def value_to_json(value: Any) -> Any:
    """A cell, level or label. What JSON lacks becomes ``{"type": ..., "value": ...}``."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Series([value]).iloc[0]
    elif isinstance(value, np.generic):
        value = float(value) if isinstance(value, np.floating) else value.item()
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    kind, content = _tagged(value)
    return {"type": kind, "value": content}


def _tagged(value: Any) -> tuple[str, Any]:
    if isinstance(value, float | decimal.Decimal):
        return "float" if isinstance(value, float) else "decimal", str(value)
    if isinstance(value, datetime.datetime):
        return "timestamp", [value.isoformat(), zone_to_json(value.tzinfo)]
    if isinstance(value, datetime.date | datetime.time):
        return "date" if isinstance(value, datetime.date) else "time", value.isoformat()
    if isinstance(value, datetime.timedelta):
        return "duration", pd.Timedelta(value).isoformat()
    if isinstance(value, bytes):
        return "bytes", value.hex()
    if isinstance(value, tuple):
        return "tuple", [value_to_json(part) for part in value]
    if isinstance(value, pd.Interval):
        return "interval", [value_to_json(value.left), value_to_json(value.right), value.closed]
    if isinstance(value, pd.Period):
        return "period", [str(value), value.freqstr]
    raise TypeError(f"A {type(value).__name__} value cannot be saved; convert it to text first.")


def value_from_json(stored: Any) -> Any:
    if isinstance(stored, list):
        raise ValueError("a list stands where a single value belongs")
    if not isinstance(stored, dict):
        return stored
    kind, content = stored["type"], stored["value"]
    if kind == "timestamp":
        moment = pd.Timestamp(content[0])
        return moment if content[1] is None else moment.tz_convert(zone_from_json(content[1]))
    if kind == "tuple":
        return tuple(value_from_json(part) for part in content)
    if kind == "interval":
        return pd.Interval(*(value_from_json(part) for part in content))
    return pd.Period(*content) if kind == "period" else _FROM_TEXT[kind](content)


def index_to_json(index: Any) -> Any:
    if index is None:
        return None
    names = [value_to_json(name) for name in index.names]
    return {"names": names, "labels": [value_to_json(label) for label in index]}


def index_from_json(stored: Any) -> Any:
    if stored is None:
        return None
    index = pd.Index([value_from_json(label) for label in _listed(stored["labels"])])
    return index.set_names([value_from_json(name) for name in _listed(stored["names"])])


def schema_to_json(schema: Schema) -> dict[str, Any]:
    columns = list(map(_column_to_json, schema.columns))
    return {"container": schema.container, "named": schema.named, "columns": columns}


def _column_to_json(column: Column) -> dict[str, Any]:
    entry = {
        "name": column.name,
        "kind": column.kind,
        "levels": [value_to_json(level) for level in column.levels],
        "step": column.step,
        "zone": zone_to_json(column.zone),
        "key": value_to_json(column.key),
        "dtype": _dtype_name(column.dtype),
        "gap": column.gap,
    }
    if column.kind == "category":
        entry["rare"] = [] if column.common is None else np.flatnonzero(~column.common).tolist()
        entry["withheld"] = column.withheld
    if (originals := column.originals) is not None:
        entry["originals"] = {
            "cells": originals.cells.tolist(),
            "dtype": originals.values.dtype.name,
            "values": [value_to_json(value) for value in _as_saved(originals.values)],
        }
    return entry


def _as_saved(values: Array) -> Array:
    return values.view(np.int64) if values.dtype.kind in "Mm" else values


def schema_from_json(stored: dict[str, Any]) -> Schema:
    """Where the container's library is not installed, the table opens as a pandas frame."""
    container = stored["container"]
    if container not in ("numpy", "pandas", "polars", "pyarrow"):
        raise ValueError(f"unknown container {container!r}")
    installed = importlib.util.find_spec(container) is not None
    columns = []
    for entry in _listed(stored["columns"]):
        column = _column_from_json(entry)
        if installed and entry["dtype"] is not None:
            column = replace(column, dtype=_DTYPE_READERS[container](entry["dtype"], column))
        columns.append(replace(column, gap=entry["gap"]) if installed else column)
    return Schema(tuple(columns), container if installed else "pandas", stored["named"])


def _column_from_json(entry: dict[str, Any]) -> Column:
    levels = tuple(value_from_json(level) for level in _listed(entry["levels"]))
    zone, key = zone_from_json(entry["zone"]), value_from_json(entry["key"])
    column = Column(entry["name"], entry["kind"], levels, entry["step"], zone, key)
    if column.kind == "category":
        # Format 1 lists every level, and does not say which are rare.
        common = np.full(len(levels), "rare" in entry or is_vocabulary(levels))
        common[_listed(entry.get("rare", []))] = False
        column = replace(column, common=common, withheld=entry.get("withheld", 0))
    if "originals" in entry:
        stored = entry["originals"]
        values = np.fromiter(map(value_from_json, _listed(stored["values"])), object)
        if pd.isna(values).any():
            raise ValueError(f"column {column.name!r} lacks an exact cell")
        originals = Originals(np.array(stored["cells"], np.float64), values.astype(stored["dtype"]))
        column = replace(column, originals=originals)
    return column


def _listed(stored: Any) -> list[Any]:
    """A text or a mapping could be iterated too, and would be misread."""
    if not isinstance(stored, list):
        raise TypeError(f"a list is expected in place of {stored!r:.40}")
    return stored


def gaps_to_json(values: Array) -> list[list[int]]:
    """The position in row order, and the number, of each gap that is not spelled as usual."""
    at = np.flatnonzero(np.isnan(values))
    numbers = values.ravel()[at].view(np.int64) & GAP_BITS
    return np.column_stack([at, numbers])[numbers > 0].tolist()  # type: ignore[no-any-return]


def with_gaps(values: Array, stored: Any) -> Array:
    for at, number in _listed(stored):
        if not np.isnan(values.flat[at]):
            raise ValueError(f"cell {at} is spelled as a gap, and is none")
        values.flat[at] = gaps.MARKS[number]
    return values


def _dtype_name(dtype: Any) -> str | None:
    if isinstance(dtype, pd.CategoricalDtype):
        return "ordered category" if dtype.ordered else "category"
    if type(dtype).__name__ in ("Enum", "Categorical"):
        return type(dtype).__name__
    return None if dtype is None else str(dtype)


def _pandas_dtype(name: str, column: Column) -> Any:
    if name in (DATE_OBJECTS, DECIMAL_OBJECTS):
        return name
    if name.endswith("category"):
        return pd.CategoricalDtype(list(column.levels), name.startswith("ordered"))
    if zoned := re.match(r"datetime64\[(\w+), ", name):  # not every zone can be read from its text
        zone = column.zone or (column.levels[0].tzinfo if column.levels else "UTC")
        return pd.DatetimeTZDtype(zoned[1], zone)
    if name.endswith("[pyarrow]") and name != "string[pyarrow]":
        installed = importlib.util.find_spec("pyarrow") is not None
        return pd.ArrowDtype(_arrow_dtype(name[:-9], column)) if installed else None
    try:
        dtype = pd.api.types.pandas_dtype(name)
    except (TypeError, ValueError, ImportError, NotImplementedError):  # another library's dtype
        return None
    # pandas 2 takes the "str" of pandas 3 for NumPy's text of length 0.
    return np.dtype(object) if name == "str" and isinstance(dtype, np.dtype) else dtype


def _polars_dtype(name: str, column: Column) -> Any:
    polars = importlib.import_module("polars")
    family, _, arguments = name.partition("(")
    if family == "Enum":
        return polars.Enum(column.levels)
    if family == "Decimal":
        return polars.Decimal(*map(int, re.findall(r"\d+", arguments)))
    types = {kind.__name__: kind for kind in vars(polars.datatypes).values() if _is_dtype(kind)}
    return types[family](*re.findall(r"'([^']*)'", arguments))


def _is_dtype(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, importlib.import_module("polars").DataType)


def _arrow_dtype(name: str, column: Column) -> Any:
    arrow = importlib.import_module("pyarrow")
    if parts := re.fullmatch(r"dictionary<values=(.+), indices=(\w+), ordered=(\d)>", name):
        values = _arrow_dtype(parts[1], column)
        return arrow.dictionary(arrow.type_for_alias(parts[2]), values, parts[3] == "1")
    if parts := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return arrow.timestamp(parts[1], parts[2])
    if parts := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)", name):
        return getattr(arrow, parts[1])(int(parts[2]), int(parts[3]))
    return arrow.type_for_alias(name)


_DTYPE_READERS = {
    "numpy": _pandas_dtype,
    "pandas": _pandas_dtype,
    "polars": _polars_dtype,
    "pyarrow": _arrow_dtype,
}


def zone_to_json(zone: Any) -> Any:
    """A time zone's name where it has one, and otherwise its offset."""
    if zone is None or isinstance(zone, str):
        return zone
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo and pytz
        return name
    if zone == datetime.UTC and zone.tzname(None) == "UTC":
        return "UTC"
    if type(zone).__name__ == "tzlocal":
        return "tzlocal()"
    if path := getattr(zone, "_filename", None):
        return "dateutil/" + re.sub(r".*zoneinfo[\\/]", "", path)
    offset = zone.utcoffset(None)
    if offset is None:
        raise TypeError(
            f"The time zone {zone!r} has no name to save it by; convert the times first, as in "
            ".dt.tz_convert('Europe/Paris')."
        )
    return {"seconds": offset.total_seconds(), "name": zone.tzname(None)}


def zone_from_json(stored: Any) -> Any:
    if stored is None:
        return None
    if isinstance(stored, str):
        return pd.DatetimeTZDtype(tz=stored).tz
    offset, name = datetime.timedelta(seconds=stored["seconds"]), stored["name"]
    plain = datetime.timezone(offset)
    return plain if name in (None, plain.tzname(None)) else datetime.timezone(offset, name)
