"""A Dask DataFrame and its target, read as `TableModel._read` reads them in memory.

A column's type and levels follow from its specimen. The target's scale and best constant follow
from a few weighted rows that stand in for each partition.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._estimates import numbered
from whyfit._linear.table.base import AmountsModel, TableModel
from whyfit._linear.table.reading import read_later_rows, read_training_rows
from whyfit._linear.table.target import (
    Target,
    checked_amounts,
    name_of,
    numeric_target,
    read_target,
)
from whyfit._predictor.adapter import Offsets
from whyfit._predictor.offsets import read_offsets
from whyfit._settings import settings
from whyfit._solver.family import TweedieLoss
from whyfit._table import Schema, Table, make_frame, read_table, read_vector, read_weights
from whyfit._table.partitions import is_dask, is_frame, map_rows, reduce_in_order, require_same_rows
from whyfit._table.specimens import joined, specimens_of


@dataclass(frozen=True)
class _Given:
    """One partition of each argument."""

    X: Any
    y: Any
    sample_weight: Any = None
    cv_groups: Any = None


class Partition(NamedTuple):
    table: Table
    y: Array
    weights: Floats  # as they were given
    shifts: Floats  # what the offset and the exposure add
    clusters: Ints | None  # numbered within the partition


@dataclass(frozen=True)
class Reader:
    """What a worker must know to read its partition as a part of the whole."""

    schema: Schema
    text_dates: tuple[int, ...]
    offsets: Offsets
    power: float | None  # None for classes
    name: str  # the target's

    @contextmanager
    def read(self, given: _Given, number: int) -> Iterator[Partition]:
        try:
            with settings(threads=1):  # Dask already runs a task on every core
                yield self._read(given)
        except (TypeError, ValueError) as error:  # which name positions within the partition
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"In partition {number}: {error}") from error

    def _read(self, given: _Given) -> Partition:
        table = read_later_rows(given.X, self.schema, self.text_dates)
        for known, own in zip(self.schema.columns, table.schema.columns, strict=True):
            if len(own.levels) > len(known.levels):
                raise ValueError(
                    f"Column {own.name!r} has labels that an earlier reading lacked. Give it one "
                    "type, and persist() a frame whose source changes."
                )
        rows, weights, groups = len(table), None, given.cv_groups
        y = read_target(given.y, rows)
        y = y if self.power is None else checked_amounts(y, self.power)
        if given.sample_weight is not None:
            vector = read_vector(given.sample_weight, rows, "sample_weight")
            weights = read_weights(vector, rows) if vector.any() else np.zeros(rows)
        shifts = self.offsets.terms(self.schema, table.values, "X").sum(axis=1)
        clusters = None if groups is None else numbered(groups, rows, "cv_groups")
        return Partition(table, y, np.ones(rows) if weights is None else weights, shifts, clusters)


def few_targets(y: Any) -> Any:
    """Enough of the target to tell classes from amounts."""
    if not (is_dask(y) and is_frame(y)):
        raise TypeError(
            "X is a Dask collection, so y must be a column of the same Dask frame; got "
            f"{type(y).__name__}."
        )
    return y.map_partitions(_three_values, meta=y._meta, enforce_metadata=False).compute()


def _three_values(y: Any) -> Any:
    return y.dropna().drop_duplicates().head(3)


def read_partitions(
    model: TableModel[Any], X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[Reader, dict[int, Any], Ints]:
    """One pass. With the partitions that have rows, delayed and by number, and their sizes."""
    from dask.delayed import delayed

    if not is_frame(X) or X.ndim != 2:
        raise TypeError(
            "X must be a Dask DataFrame, not an array or a Series; convert it with "
            "dask.dataframe.from_dask_array or to_frame."
        )
    optional = {"sample_weight": sample_weight, "cv_groups": groups}
    given = {"X": X, "y": y} | {name: own for name, own in optional.items() if own is not None}
    parts = map_rows(partial(_together, tuple(given)), given)
    # The checks of names and options need no real rows.
    blank = make_frame({str(at): [0.0] for at in range(len(X.columns))}).set_axis(X.columns, axis=1)
    schema = read_table(blank, categorical=model.categorical, what="X", shown=False).schema
    named = [column.is_categorical for column in schema.columns]
    take = delayed(lambda given: specimens_of(named, given.X, given.y))
    found = reduce_in_order(partial(joined, named), [take(part) for part in parts])
    if not any(found.sizes):
        raise ValueError("X is empty: none of its partitions has a row. Pass at least one.")
    read = [
        read_training_rows(cells.to_frame(), [cells.name] if is_named else None)
        for cells, is_named in zip(found.columns, named, strict=True)
    ]
    schema = replace(schema, columns=tuple(table.schema.columns[0] for table, *_ in read))
    text_dates = tuple(at for at, (_, dates, _) in enumerate(read) if dates)
    values, power = read_target(found.y.dropna(), found.y.count()), None
    if isinstance(model, AmountsModel):
        power = model._power(values)
    else:  # too many classes are refused before any partition lists its own
        model._target(values, np.ones(len(values)), None)
    offsets = read_offsets(schema, model.offset, model.exposure)
    filled = np.flatnonzero(found.sizes).tolist()
    reader = Reader(schema, text_dates, offsets, power, name_of(found.y))
    return reader, {at: parts[at] for at in filled}, np.array(found.sizes)[filled]


def _together(names: tuple[str, ...], *parts: Any) -> _Given:
    require_same_rows(*parts)
    return _Given(**dict(zip(names, parts, strict=True)))


def stand_ins(part: Partition, power: float | None) -> tuple[Array, Floats, Floats]:
    """A few targets, weights and offsets with the partition's mean, spread and best constant."""
    y, weights, total = part.y, part.weights, part.weights.sum()
    shares = weights / (total or 1.0)
    if power is None:
        classes, codes = np.unique(y, return_inverse=True)
        totals = np.bincount(codes, weights).astype(np.float64)
        return classes, totals, np.full(len(classes), shares @ part.shifts)
    if not total:
        return np.empty(0), np.empty(0), np.empty(0)
    if power:
        TweedieLoss(y, shares, offsets=part.shifts, power=power).refuse_overflow()
        y, weights, shifts = (own[weights > 0] for own in (y, weights, part.shifts))
        up = weights @ np.exp((2 - power) * shifts)
        down = (weights * y) @ np.exp((1 - power) * shifts)
        return np.array([down / up]), np.array([up]), np.zeros(1)
    y = y - part.shifts
    origin = y[weights.argmax()]
    mean = origin + shares @ (y - origin)
    spread = np.sqrt(shares @ (y - mean) ** 2)
    return np.array([mean - spread, mean + spread]), np.full(2, total / 2), np.zeros(2)


def target_of(
    model: TableModel[Any], power: float | None, parts: list[tuple[Array, Floats, Floats]]
) -> Target:
    """From each partition's `stand_ins`, which its loss holds in place of the rows."""
    y, weights, shifts = map(np.concatenate, zip(*parts, strict=True))
    if power is None:
        return model._target(y, weights / weights.sum(), shifts if shifts.any() else None)
    return numeric_target(y, weights / weights.sum(), None, power)
