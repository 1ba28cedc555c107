"""Frames to CSV, JSON or Parquet, a part at a time."""

import json
import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from whyfit._checks import Notes
from whyfit._table.files.grid import extra

FORMATS = ("csv", "tsv", "json", "parquet")
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
# A signed number, and an identifier such as "+44 20 7946-0958" or "@ann", can call nothing.
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")
_SIGNED_NAME = re.compile(r"[-+@]\w[\w.@ -]*|-")


def _inert(cell: Any, harmless: re.Pattern[str] = _SIGNED_NUMBER) -> Any:
    """Text that a spreadsheet would run as a formula, marked as text."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not harmless.fullmatch(cell)
    return "'" + cell if risky else cell


def write(
    parts: Iterable[Any], stream: BinaryIO, form: str, ids: Collection[str], notes: Notes
) -> None:
    """`ids` names the columns of identifiers, which are changed only if they could run."""
    if form == "parquet":
        _write_parquet(parts, stream)
    elif form == "json":
        _write_json(parts, stream)
    else:
        _write_delimited(parts, stream, "\t" if form == "tsv" else ",", ids, notes)


def _write_delimited(
    parts: Iterable[Any], stream: BinaryIO, sep: str, ids: Collection[str], notes: Notes
) -> None:
    names = None
    for frame in parts:
        header = [_inert(name) for name in frame] if names is None else False
        names = list(frame) if names is None else names
        if list(frame) != names:
            raise ValueError("The file's parts gave different columns; use --format json.")
        frame = frame.copy(deep=False)
        for name in frame:
            if not pd.api.types.is_numeric_dtype(frame[name]):
                harmless = _SIGNED_NAME if name in ids else _SIGNED_NUMBER
                # Not Series.map, which would turn whole numbers beside a gap into floats.
                given = frame[name].tolist()
                cells = [_inert(cell, harmless) for cell in given]
                frame[name] = pd.Series(cells, frame.index, object)
                if name in ids and any(map(operator.is_not, cells, given)):
                    notes.add(
                        f"Cells of {name!r} that a spreadsheet would run as formulas got a leading "
                        "apostrophe. JSON and Parquet output hold them unchanged."
                    )
        frame.to_csv(stream, mode="wb", sep=sep, index=False, header=header, lineterminator="\n")


def _json_cell(cell: Any) -> Any:
    if pd.isna(cell):
        return None
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    return str(cell) if isinstance(cell, float) and math.isinf(cell) else cell


def json_records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The object of each line. The first column is an array, and others may be one cell for all."""
    lines = len(next(iter(columns.values())))
    each = [
        map(_json_cell, cells.tolist())
        if hasattr(cells, "take") and cells.ndim
        else [cells] * lines
        for cells in columns.values()
    ]
    return [dict(zip(columns, line, strict=True)) for line in zip(*each, strict=True)]


def _write_json(parts: Iterable[Any], stream: BinaryIO) -> None:
    """An array with one object per row, and per line."""
    before = b"[\n"
    for frame in parts:
        for cells in json_records(dict(frame.items())):
            stream.write(before + json.dumps(cells, ensure_ascii=False, default=str).encode())
            before = b",\n"
    stream.write(b"\n]\n")


def _for_all_parts(arrow: Any, kind: Any) -> Any:
    """A type that holds later parts too, which have their own levels, digits and gaps."""
    if arrow.types.is_dictionary(kind):
        return kind.value_type
    if arrow.types.is_decimal128(kind):
        return arrow.decimal128(38, kind.scale)
    return arrow.string() if arrow.types.is_null(kind) else kind


def _write_parquet(parts: Iterable[Any], stream: BinaryIO) -> None:
    arrow, parquet = extra("pyarrow", "parquet"), extra("pyarrow.parquet", "parquet")
    writer = None
    try:
        for frame in parts:
            table = arrow.Table.from_pandas(frame, preserve_index=False)
            # Measured values seldom repeat, and trying a dictionary on them is most of the work.
            repeating = [name for name, dtype in frame.dtypes.items() if dtype.kind != "f"]
            if writer is None:
                fields = [one.with_type(_for_all_parts(arrow, one.type)) for one in table.schema]
                schema = arrow.schema(fields, table.schema.metadata)
                writer = parquet.ParquetWriter(stream, schema, use_dictionary=repeating)
            writer.write_table(table.cast(writer.schema))
    finally:
        if writer is not None:
            writer.close()
