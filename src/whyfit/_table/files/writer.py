"""Frames to CSV, JSON or Parquet, a part at a time."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from whyfit._table.files.grid import extra

FORMATS = ("csv", "tsv", "json", "parquet")
_FORMULA_STARTS = ("=", "+", "-", "@")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula, marked as text."""
    risky = isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell[:1] in ("\t", "\r")
    )
    return "'" + cell if risky else cell


def write_text(parts: Iterable[Any], stream: TextIO, form: str) -> None:
    if form == "json":
        _write_json(parts, stream)
    else:
        write_delimited(parts, stream, "\t" if form == "tsv" else ",")


def write_delimited(parts: Iterable[Any], stream: TextIO, sep: str = ",") -> None:
    for at, frame in enumerate(parts):
        frame = frame.copy(deep=False)
        for name in frame:
            if not pd.api.types.is_numeric_dtype(frame[name]):
                frame[name] = frame[name].astype(object).map(_inert)
        header = [_inert(name) for name in frame] if at == 0 else False
        frame.to_csv(stream, sep=sep, index=False, header=header, lineterminator="\n")


def _json_cell(cell: Any) -> Any:
    if pd.isna(cell):
        return None
    return str(cell) if isinstance(cell, float) and math.isinf(cell) else cell


def _write_json(parts: Iterable[Any], stream: TextIO) -> None:
    """An array with one object per row, and per line."""
    before = "[\n"
    for frame in parts:
        for record in frame.to_dict("records"):
            cells = {name: _json_cell(cell) for name, cell in record.items()}
            stream.write(before + json.dumps(cells, ensure_ascii=False, default=str))
            before = ",\n"
    stream.write("\n]\n")


def write_parquet(parts: Iterable[Any], path: Path) -> None:
    arrow, parquet = extra("pyarrow", "parquet"), extra("pyarrow.parquet", "parquet")
    writer = None
    try:
        for frame in parts:
            # Each part has its own levels, so they are written as plain values.
            levels = frame.select_dtypes("category")
            frame = frame.astype(dict.fromkeys(levels, "string"))
            table = arrow.Table.from_pandas(frame, preserve_index=False)
            # Measured values seldom repeat, and trying a dictionary on them is most of the work.
            repeating = [name for name, dtype in frame.dtypes.items() if dtype.kind != "f"]
            writer = writer or parquet.ParquetWriter(path, table.schema, use_dictionary=repeating)
            writer.write_table(table.cast(writer.schema))
    finally:
        if writer is not None:
            writer.close()
