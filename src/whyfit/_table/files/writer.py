"""Frames to CSV, JSON or Parquet, a part at a time."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from whyfit._parallel import spans
from whyfit._table.files.grid import extra

FORMATS = ("csv", "tsv", "json", "parquet")
_ROWS_AT_ONCE = 10_000
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_text(parts: Iterable[Any], stream: TextIO, form: str) -> None:
    if form == "json":
        _write_json(parts, stream)
    else:
        write_delimited(parts, stream, "\t" if form == "tsv" else ",")


def write_delimited(parts: Iterable[Any], stream: TextIO, sep: str = ",") -> None:
    """As pandas writes it, but a text that repeats is quoted only once."""
    for at, frame in enumerate(parts):
        if at == 0:
            stream.write(sep.join(_field(name, sep) for name in frame) + "\n")
        for rows in spans(len(frame), _ROWS_AT_ONCE):
            columns = (_fields(cells, sep) for _, cells in frame.iloc[rows].items())
            stream.write("\n".join(map(sep.join, zip(*columns, strict=True))) + "\n")


def _fields(cells: Any, sep: str) -> list[str]:
    if cells.dtype in (np.float64, np.int64) and not cells.hasnans:
        return list(map(repr, cells.tolist()))
    if not pd.api.types.is_string_dtype(cells):
        return [_field(cell, sep) for cell in cells.array]
    which, distinct = pd.factorize(cells)  # -1 where a cell is missing
    texts = [*(_field(text, sep) for text in distinct.tolist()), ""]
    return [texts[at] for at in which.tolist()]


def _field(cell: Any, sep: str) -> str:
    if not isinstance(cell, str):
        text = "" if pd.isna(cell) else str(cell)
    elif cell.lstrip().startswith(_FORMULA_STARTS) or cell[:1] in ("\t", "\r"):
        text = "'" + cell  # or a spreadsheet would run it as a formula
    else:
        text = cell
    if sep in text or '"' in text or "\n" in text or "\r" in text:
        return '"' + text.replace('"', '""') + '"'
    return text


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
