"""The values at which a column's effect is shown."""

import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import Notes, whole_number
from whyfit._estimates import quantiles
from whyfit._masking.background import Background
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
    model: BoundModel, at: int, grid: Any, rows: Background, default: int
) -> tuple[BoundModel, Floats]:
    """The grid of column `at`, as cells. Go on with the model returned: it knows unseen levels."""
    column, cells = model.schema.columns[at], rows.rows[:, at]
    if grid is None or isinstance(grid, numbers.Number):
        size = default if grid is None else whole_number("grid", grid, minimum=2)
        if column.is_categorical:
            return model, common_levels(column, cells, rows.weights, size, model.notes)
        return model, with_missing(_spread(cells, rows.weights, size), cells)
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


def common_levels(
    column: Column, cells: Floats, weights: Floats | None, limit: int, notes: Notes
) -> Floats:
    """The levels that occur, up to the `limit` most frequent, and then missing if it occurs."""
    mass = np.bincount(column.codes(cells), weights)[: len(column.levels)]
    levels = np.flatnonzero(mass).astype(np.float64)
    if len(levels) > limit:
        notes.add(
            f"Only the {limit:,} most frequent of the {len(levels):,} levels of {column.name!r} "
            "are shown."
        )
        shares = np.round(mass[mass > 0] / mass.max(), 12)  # so that rounding breaks no tie
        levels = np.sort(levels[np.argsort(-shares, kind="stable")[:limit]])
    return with_missing(levels, cells)


def with_missing(points: Floats, cells: Floats) -> Floats:
    if np.isnan(cells).any() or len(points) == 0:
        return np.append(points, np.nan)
    return points


def at_even_ranks(cells: Floats, weights: Floats | None, size: int, tail: float = 0.0) -> Floats:
    """`size` evenly spaced quantiles of the finite cells, or none if there are no such cells."""
    finite = np.where(np.isfinite(cells), cells, np.nan)
    found = quantiles(finite, np.linspace(tail, 1 - tail, size), weights)
    return found[~np.isnan(found)]


def _spread(cells: Floats, weights: Floats | None, size: int) -> Floats:
    distinct = np.unique(cells[np.isfinite(cells)])
    if len(distinct) <= size:
        return distinct
    points = np.unique(at_even_ranks(cells, weights, size, _TAIL))
    # Where many rows share one value, the quantiles coincide; spend the spare points elsewhere.
    spare = at_even_ranks(np.setdiff1d(distinct, points), None, size - len(points) + 2)[1:-1]
    return np.union1d(points, spare)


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


def count_rows(
    points_of_rows: list[Ints], shape: tuple[int, ...], weights: Floats | None = None
) -> Array:
    """How many rows, or how much weight, each point of a grid has, given each row's points."""
    kept = np.all([points >= 0 for points in points_of_rows], axis=0)
    flat = np.ravel_multi_index([points[kept] for points in points_of_rows], shape)
    weights = None if weights is None else weights[kept]
    return np.bincount(flat, weights, int(np.prod(shape))).reshape(shape)


def density_of(model: BoundModel, rows: Background) -> Floats | None:
    """What each row adds to a picture of where the data lie: its weight times its exposure."""
    if model.exposure is None:
        return rows.weights
    return np.asarray(rows.rows[:, model.exposure] * rows.shares)


def support(
    model: BoundModel,
    rows: Background,
    columns: list[int],
    axes: list[Floats],
    points_of_rows: list[Ints],
) -> dict[str, Any]:
    """The fields of an `Effect` that describe its grid, and the data behind each point."""
    shape, density = tuple(map(len, axes)), density_of(model, rows)
    shares = None if density is None else count_rows(points_of_rows, shape, density / density.sum())
    return {
        "counts": count_rows(points_of_rows, shape),
        "_columns": tuple(model.schema.columns[at] for at in columns),
        "_points": tuple(axes),
        "_rugs": tuple(at_even_ranks(rows.rows[:, at], density, _RUG_MARKS) for at in columns),
        "_shares": shares,
        "_exposure": None if model.exposure is None else model.schema.names[model.exposure],
    }
