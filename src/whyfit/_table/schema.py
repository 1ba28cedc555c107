"""A schema and a table: the columns, and the matrix that goes with them."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._checks import suggestion
from whyfit._parallel import spans
from whyfit._settings import rows_per_batch
from whyfit._table import columnar, frames
from whyfit._table.column import Column
from whyfit._table.records import CellCoder

Container = Literal["numpy", "pandas", "polars", "pyarrow"]


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    container: Container
    named: bool = True  # false when the names are made up, as for a bare array

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        by_name: dict[Any, int] = {name: at for at, name in enumerate(self.names)}
        return by_name | {column.key: at for at, column in enumerate(self.columns)}

    @cached_property
    def coders(self) -> tuple[CellCoder, ...]:
        return tuple(map(CellCoder, self.columns))

    def position(self, feature: Any, option: str = "feature") -> int:
        """Where a column is, given its name or its position. `option` is named in the error."""
        if not isinstance(feature, list | set | dict) and feature in self._positions:
            return self._positions[feature]
        if isinstance(feature, numbers.Integral) and 0 <= int(feature) < len(self):
            return int(feature)
        raise ValueError(
            f"{option}: there is no column {feature!r}. {suggestion(feature, self.names)}"
        )

    def positions(self, features: Any, option: str = "features") -> list[int]:
        """Like `position`, for one column or several."""
        several = isinstance(features, Iterable) and not isinstance(features, str)
        return [self.position(feature, option) for feature in (features if several else [features])]

    def select(self, positions: Iterable[int]) -> "Schema":
        return replace(self, columns=tuple(self.columns[at] for at in positions))

    def decode(self, values: Floats, index: Any = None) -> Any:
        """A fresh container with the dtypes and category order that were read."""
        if self.container == "pandas":
            return frames.build_frame(self.columns, values, index)
        if self.container == "numpy":
            return frames.build_array(self.columns, values)
        return columnar.build(self.columns, values, self.container)


@dataclass(frozen=True, eq=False)
class Table:
    values: Floats  # float64 [rows, columns], C-ordered, never shared with the caller's data
    schema: Schema
    index: Any = None  # the row labels of a pandas frame

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice | Array) -> "Table":
        index = None if self.index is None else self.index[rows]
        return Table(np.ascontiguousarray(self.values[rows]), self.schema, index)

    def select(self, positions: Iterable[int]) -> "Table":
        positions = list(positions)
        values = np.take(self.values, positions, axis=1)
        return Table(values, self.schema.select(positions), self.index)

    def labels_only(self) -> "Table":
        empty = Schema((), self.schema.container, self.schema.named)
        return Table(np.empty((len(self.values), 0)), empty, self.index)

    def trimmed(self) -> "Table":
        """The same rows, under a schema that holds nothing of any other row."""
        values, columns = self.values.copy(), []
        for at, whole in enumerate(self.schema.columns):
            column, recode = whole.trimmed(values[:, at])
            values[:, at] = recode(values[:, at])
            columns.append(column)
        schema = replace(self.schema, columns=tuple(columns))
        return Table(values, schema, frames.own_labels(self.index))

    def decode(self) -> Any:
        return self.schema.decode(self.values, self.index)

    def to_frame(self) -> Any:
        """The table as a pandas frame with text names, whatever container it came from."""
        columns = tuple(replace(column, key=column.name) for column in self.schema.columns)
        if self.schema.container in ("polars", "pyarrow"):
            columns = tuple(
                replace(c, dtype=np.dtype(object) if _is_huge(c) else None, gap="nan")
                for c in columns
            )
        return frames.build_frame(columns, self.values, self.index)


def _is_huge(column: Column) -> bool:
    return column.kind == "integer" and column.originals is not None


def typical_row(schema: Schema, values: Floats) -> Floats:
    """Each column's commonest level or its (lower) median; NaN where every cell is missing."""
    ordered = np.sort(values, axis=0)
    present = len(values) - np.isnan(ordered).sum(axis=0)
    row: Floats = ordered[np.maximum(present - 1, 0) // 2, np.arange(len(schema))]
    for at, column in enumerate(schema.columns):
        if column.is_categorical and present[at]:
            row[at] = np.bincount(ordered[: present[at], at].astype(np.intp)).argmax()
    return row


def fingerprints(rows: Floats) -> Array:
    """A hash of each row: equal for rows with the same bits, and all but never for others."""
    multipliers = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64)
    prints = np.empty(len(rows), np.uint64)
    for span in spans(len(rows), rows_per_batch(3 * rows.shape[1])):
        bits = rows[span].view(np.uint64)
        prints[span] = (bits ^ (bits >> np.uint64(32))) @ (multipliers | np.uint64(1))
    return prints
