"""The values at which a column's effect is shown."""

import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import Notes, whole_number
from whyfit._predictor.bound import BoundModel
from whyfit._table import Column, Schema, conform

_RUG_MARKS = 200
# The default grid leaves out this share of rows at each end, so that outliers cannot stretch it.
_TAIL = 0.01


def one_or_two(schema: Schema, feature: Any) -> list[int]:
    """The positions of one column or a pair."""
    is_key = isinstance(feature, tuple) and any(feature == column.key for column in schema.columns)
    columns = schema.positions([feature] if is_key else feature, "feature")
    if len(columns) not in (1, 2) or len(set(columns)) != len(columns):
        raise ValueError(f"feature must be one column or two different ones; got {feature!r}.")
    return columns


def per_feature(name: str, option: Any, count: int) -> list[Any]:
    """An option for each feature. For a pair it is one number for both, or two entries."""
    if count == 1 or option is None or isinstance(option, numbers.Number):
        return [option] * count
    entries = list(option) if isinstance(option, Iterable) and not isinstance(option, str) else []
    if len(entries) != count:
        raise ValueError(
            f"For a pair, {name} must be one number, or two entries, one for each feature; "
            f"got {option!r}."
        )
    return entries


def read_grid(
    model: BoundModel, at: int, grid: Any, cells: Floats, default: int
) -> tuple[BoundModel, Floats]:
    """The grid of column `at`, as cells. Go on with the model returned: it knows unseen levels."""
    column = model.schema.columns[at]
    if grid is None or isinstance(grid, numbers.Number):
        size = default if grid is None else whole_number("grid", grid, minimum=2)
        if column.is_categorical:
            return model, common_levels(column, cells, size, model.notes)
        return model, with_missing(_spread(cells, size), cells)
    values = list(grid) if isinstance(grid, Iterable) and not isinstance(grid, str) else []
    if not values or np.ndim(np.array(values, object)) != 1:
        raise ValueError(
            f"grid must be a number of points, or a list of values of {column.name!r}; "
            f"got {grid!r}."
        )
    table = conform({column.name: values}, model.schema.select([at]), model.notes, "grid")
    if table.schema.columns[0] is not column:
        columns = list(model.schema.columns)
        columns[at] = table.schema.columns[0]
        model = replace(model, schema=replace(model.schema, columns=tuple(columns)), cache={})
    return model, table.values[:, 0]


def common_levels(column: Column, cells: Floats, limit: int, notes: Notes) -> Floats:
    """The levels that occur, up to the `limit` most frequent, and then missing if it occurs."""
    levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if len(levels) > limit:
        notes.add(
            f"Only the {limit:,} most frequent of the {len(levels):,} levels of {column.name!r} "
            "are shown."
        )
        levels = np.sort(levels[np.argsort(-counts, kind="stable")[:limit]])
    return with_missing(levels, cells)


def with_missing(points: Floats, cells: Floats) -> Floats:
    if np.isnan(cells).any() or len(points) == 0:
        return np.append(points, np.nan)
    return points


def quantiles(cells: Floats, size: int, tail: float = 0.0) -> Floats:
    """`size` real values among the finite cells at evenly spaced ranks, or all if as few."""
    ordered = np.sort(cells[np.isfinite(cells)])
    if len(ordered) <= size:
        return ordered
    ranks = np.linspace(tail, 1 - tail, size) * (len(ordered) - 1)
    return ordered[np.round(ranks).astype(np.intp)]


def _spread(cells: Floats, size: int) -> Floats:
    distinct = np.unique(cells[np.isfinite(cells)])
    if len(distinct) <= size:
        return distinct
    points = np.unique(quantiles(cells, size, _TAIL))
    # Where many rows share one value, the quantiles coincide; spend the spare points elsewhere.
    spare = quantiles(np.setdiff1d(distinct, points), size - len(points) + 2)[1:-1]
    return np.union1d(points, spare)


def rug(cells: Floats) -> Floats:
    """Marks that are dense where the data are."""
    return quantiles(cells, _RUG_MARKS)


def nearest_point(column: Column, points: Floats, cells: Floats) -> Ints:
    """The grid point that each cell counts toward; -1 for a level or gap that the grid lacks."""
    order = np.argsort(points, kind="stable")
    present = order[~np.isnan(points[order])]
    found = np.full(len(cells), -1)
    if len(present):
        middles = points[present[:-1]] / 2 + points[present[1:]] / 2
        found = present[np.searchsorted(middles, cells)]
        if column.is_categorical:
            found[points[found] != cells] = -1
    found[np.isnan(cells)] = order[len(present)] if len(present) < len(points) else -1
    return found


def count_rows(points_of_rows: list[Ints], shape: tuple[int, ...]) -> Ints:
    """How many rows belong to each point of a grid, given their points along each axis."""
    kept = np.all([points >= 0 for points in points_of_rows], axis=0)
    flat = np.ravel_multi_index([points[kept] for points in points_of_rows], shape)
    return np.bincount(flat, minlength=int(np.prod(shape))).reshape(shape)
