"""Frames to arrays and back. A table is a float64 matrix and a schema."""

from whyfit._table.column import DAY, Column, show_number
from whyfit._table.frames import make_frame
from whyfit._table.reading import conform, read_table
from whyfit._table.schema import Schema, Table, typical_row
from whyfit._table.vectors import read_vector, read_weights, warn_if_reordered

__all__ = [
    "DAY",
    "Column",
    "Schema",
    "Table",
    "conform",
    "make_frame",
    "read_table",
    "read_vector",
    "read_weights",
    "show_number",
    "typical_row",
    "warn_if_reordered",
]
