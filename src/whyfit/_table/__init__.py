"""Frames to arrays and back. Every method works on a float64 matrix, described by a schema.

A pandas, polars or Arrow frame, or a NumPy array, is read into a `Table`. Decoding gives back the
same container, dtypes and cells, so a model is always called on what it was fitted on.

In reading order:

- `column` and `schema`: what a table is. `gaps` and `originals` let a float stand for each spelling
  of a missing cell, and for values that float64 cannot hold.
- `reading`, `encoding` and `amounts`: a container to a table. `records` reads a few rows cell by
  cell, `errors` names a column at fault, and `vectors` reads targets and weights. `further` reads
  columns that the model does not take.
- `frames` and `columnar`: a table to a container. `partitions` is for Dask collections, and
  `specimens` for the types of their columns. `sparse` is for SciPy's matrices.
- `dummies`, `repeats` and `privacy`: which columns are one-hot sets, which rows belong together,
  and which levels are too rare to name.
- `storing`: tables as JSON. `files`: CSV and other files of the command.
"""

from whyfit._table.column import DAY, Column, show_number
from whyfit._table.errors import ColumnError
from whyfit._table.frames import make_frame
from whyfit._table.reading import conform, read_table
from whyfit._table.schema import Schema, Table, fingerprints, typical_row
from whyfit._table.vectors import holds_classes, read_vector, read_weights, warn_if_reordered

__all__ = [
    "DAY",
    "Column",
    "ColumnError",
    "Schema",
    "Table",
    "conform",
    "fingerprints",
    "holds_classes",
    "make_frame",
    "read_table",
    "read_vector",
    "read_weights",
    "show_number",
    "typical_row",
    "warn_if_reordered",
]
