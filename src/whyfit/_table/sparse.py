"""SciPy sparse matrices: some of their rows and columns as a table, and back.

A cell that the matrix does not store is 0 in the table, or NaN for a model that takes it for
missing. A zero that is stored is -0.0, so that decoding stores it again.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Bools, Floats
from whyfit._checks import counted
from whyfit._table.column import Column
from whyfit._table.schema import Schema, Table

_MOST_CELLS = 2**25  # of one table: 256 MB


def is_sparse(data: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(data))


@dataclass(frozen=True, kw_only=True)
class SparseSchema(Schema):
    """Some or all columns of a sparse matrix. Each one's `key` is its position in the matrix."""

    width: int
    absent: float = 0.0
    dtype: Any = np.float64  # of the matrix that the model is given
    is_array: bool = False  # a ``csr_array``, as opposed to a ``csr_matrix``
    counts: bool = False  # whether the cells are whole numbers

    @classmethod
    def of(cls, matrix: Any, absent: float, named: bool) -> "SparseSchema":
        """With no columns yet. Whole numbers become floats, the only kind that LightGBM takes."""
        from scipy import sparse

        return cls(
            *((), "numpy", named),
            width=matrix.shape[-1],
            absent=absent,
            dtype=np.float32 if matrix.dtype == np.float32 else np.float64,
            is_array=not sparse.isspmatrix(matrix),
            counts=matrix.dtype.kind in "iub",
        )

    def with_columns(self, places: Iterable[int], names: Sequence[str]) -> "SparseSchema":
        """For the matrix's columns at `places`, which ascend. `names` are those of them all."""
        kind: Any = "integer" if self.counts else "number"
        step, dtype = float(self.counts), np.dtype(self.dtype)
        columns = (Column(names[at], kind, step=step, key=int(at), dtype=dtype) for at in places)
        return replace(self, columns=tuple(columns))

    @cached_property
    def places(self) -> Any:
        if len(self) == self.width:
            return np.arange(self.width)
        return np.array([column.key for column in self.columns], np.int64)

    def position(self, feature: Any, option: str = "feature") -> int:
        """A number is a position in the matrix, whichever of its columns are here."""
        numbered = isinstance(feature, int | np.integer) and feature not in self._positions
        return super().position(str(feature) if numbered else feature, option)

    def compressed(self, data: Any, what: str) -> Any:
        """Rows of the whole matrix in any format, or dense, as a CSR matrix of our own."""
        from scipy import sparse

        if not is_sparse(data):
            try:
                data = np.atleast_1d(np.asarray(data, np.float64))
            except (TypeError, ValueError):
                raise TypeError(
                    f"{what} must be a sparse matrix, as the predictor's data is, or an array of "
                    f"numbers; got {type(data).__name__}."
                ) from None
        rows = data.reshape(1, -1) if data.ndim == 1 else data
        if rows.ndim != 2 or rows.shape[1] != self.width or 0 in rows.shape:
            raise ValueError(
                f"{what} has shape {data.shape}, but must have at least one row of "
                f"{counted(max(self.width, 1), 'column')}."
            )
        if rows.dtype.kind not in "fiub":
            raise TypeError(f"{what} must hold real numbers; got {rows.dtype}.")
        if not is_sparse(rows):
            return self._stored(rows, np.arange(self.width))
        matrix = sparse.csr_array(rows, copy=True)
        matrix.sum_duplicates()
        return self.matrix(matrix.data, matrix.indices, matrix.indptr)

    def cells(self, matrix: Any) -> Floats:
        """Our columns of a CSR matrix, as a table's values."""
        entries = (matrix if len(self) == self.width else matrix[:, self.places]).tocoo()
        values = np.full(entries.shape, self.absent)
        values[entries.row, entries.col] = np.where(entries.data == 0, -0.0, entries.data)
        return values

    def reads(self, data: Any) -> bool:
        """Whether `read` is for these rows: sparse ones, or any that are wider than our table."""
        return is_sparse(data) or (len(self) < self.width and not isinstance(data, Mapping))

    def read(self, data: Any, what: str) -> Table:
        matrix = self.compressed(data, what)
        if matrix.shape[0] * len(self) > _MOST_CELLS:
            raise ValueError(
                f"This method would make {counted(len(self), 'column')} of {what} dense, which "
                f"for {matrix.shape[0]:,} rows takes {matrix.shape[0] * len(self) / 2**27:,.1f} "
                f"GB. Pass at most {counted(_MOST_CELLS // len(self), 'row')} at a time."
            )
        return Table(self.cells(matrix), self)

    def decode(self, values: Floats, index: Any = None) -> Any:
        return self._stored(values, self.places)

    def is_stored(self, values: Floats) -> Bools:
        return ~np.isnan(values) if np.isnan(self.absent) else (values != 0) | np.signbit(values)

    def _stored(self, values: Floats, places: Any) -> Any:
        rows, columns = np.nonzero(self.is_stored(values))
        starts = np.searchsorted(rows, np.arange(len(values) + 1))
        return self.matrix(values[rows, columns] + 0.0, places[columns], starts)

    def matrix(self, cells: Any, columns: Any, starts: Any) -> Any:
        """From the three arrays of the CSR format. scikit-learn's trees insist on 32 bits."""
        from scipy import sparse

        index = np.int32 if max(len(cells), self.width) < 2**31 else np.int64
        with np.errstate(over="ignore"):
            cells = cells.astype(self.dtype, copy=False)
        parts = cells, columns.astype(index, copy=False), starts.astype(index, copy=False)
        kind = sparse.csr_array if self.is_array else sparse.csr_matrix
        return kind(parts, shape=(len(starts) - 1, self.width))


@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix that counts and slices its rows as an array does."""

    matrix: Any

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, rows: Any) -> "SparseRows":
        return SparseRows(self.matrix[rows])


def frame_of_matrix(values: Floats, names: Sequence[str]) -> Any:
    """One block, which for 100,000 columns is far quicker than a column at a time."""
    return pd.DataFrame(values, columns=list(names), copy=False)
