"""Accumulated local effects (ALE), of one feature or a pair.

Each feature is cut into steps between quantiles or levels. Every row is moved across the steps that
it is near, and the mean changes in the prediction are accumulated from step to step and centred.
The effect is linear in those means, so its standard error needs no more predictions.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, sparse

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import Notes, refuse_options, seed, whole_number
from whyfit._effects import grid
from whyfit._effects.result import Effect
from whyfit._estimates import (
    by_appearance,
    effective_size,
    quantiles,
    read_clusters,
    unit_of,
    widening,
)
from whyfit._masking.background import Background, read_background, sample_positions
from whyfit._parallel import spans, track
from whyfit._predictor.bound import BoundModel, provenance_of, without_copies
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.sparse_structure import on_used_columns
from whyfit._settings import rows_per_batch
from whyfit._table import Column, Table, read_vector

_BINS = {1: 20, 2: 10}  # by the number of features
_MOST_BINS = {1: 1000, 2: 100}
_MOST_ROWS = 100_000
_RESAMPLES = 200
_ROUNDING, _TINY = 1e-10, 1e-300

_MOST_LEVELS = 100
_PROFILE_BINS = 16
_PROFILE_ROWS = 20_000


def ale(
    p: Predictor,
    feature: Any,
    *,
    bins: Any = None,
    background: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Effect:
    """Accumulated local effects: a feature's effect, measured only near rows that really occur.

    Each row is moved across its own bin. The mean changes in the prediction are added up from bin
    to bin, and shifted to average zero over the rows. For a pair, the result is what the two
    features do together beyond their separate effects. The model is called on twice the rows for
    a number, and up to four times for a category; for a pair the factors multiply.

    Unlike `partial_dependence` it holds up when features are correlated. It misleads where a bin
    has few rows, or is too wide for the model's detail. Points far apart were measured on different
    rows, so their difference is not what any one row would see. The standard error treats the rows
    in each bin as a sample. Bins, means and the centring follow the predictor's ``sample_weight``.

    Parameters
    ----------
    feature
        A column, or a pair of columns.
    bins
        How many bins of equal count to cut a numeric feature into: 20 by default, or 10 for each
        of a pair. For a pair, one number or two. A category steps from level to level, in its own
        order if it has one, and otherwise between levels whose rows are alike.
    background
        The rows to measure on: a table, or the size of a sample of the predictor's data. The
        default is all of those, up to 100,000.
    cv_groups
        A label for each row of the background table, or else of the predictor's data. Rows with one
        label count as one in the errors. By default, a customer's rows are found in the table.

    References
    ----------
    Apley and Zhu (2020), Visualizing the effects of predictor variables in black box supervised
    learning models.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> flats = pd.DataFrame({"rooms": [1, 2, 2, 3], "area": [30.0, 50.0, 60.0, 90.0]})
    >>> effect = wf.ale(wf.Predictor(lambda t: 10 * t["rooms"] + t["area"], flats), "rooms")
    >>> effect.grid, effect.values, effect.counts
    (array([1, 2, 3]), array([-10.,   0.,  10.]), array([1, 2, 1]))
    """
    p = on_used_columns(p, feature)
    model, rows, clusters = _read_rows(bind(p), background, cv_groups, seed(random_state))
    columns = grid.one_or_two(model.schema, feature)
    described = tuple(model.schema.columns[at] for at in columns)
    if all(column.is_categorical for column in described):
        refuse_options("to a category, whose levels are its bins", bins=bins)
    options = grid.per_feature("bins", bins, len(columns))
    axes = [
        _axis(model, rows, *choice, len(columns)) for choice in zip(columns, options, strict=True)
    ]
    shape = tuple(len(axis.points) for axis in axes)

    values: Floats = np.zeros(shape)
    std_error: Floats = np.zeros(shape)
    row, steps = _measurements(axes)
    if len(row):
        changes = _local_changes(without_copies(model), rows.rows, columns, axes, row, steps)
        unit = unit_of(changes)
        found = _Changes(changes / unit, steps, rows.shares[row], clusters[row])
        values, std_error = _estimate(axes, rows.shares, found, random_state)
        values, std_error = unit * values, unit * std_error
    more = {"background_size": len(rows), "borderline": rows.borderline, "seed": random_state}
    points, point_of_row = [axis.points for axis in axes], [axis.point_of_row for axis in axes]
    return Effect(
        values=values,
        std_error=std_error,
        individual=None,
        measure="accumulated local effect" if len(axes) == 1 else "joint accumulated local effect",
        provenance=provenance_of(model, "local differences", exact=False, **more),
        **grid.support(model, rows, columns, points, point_of_row),
    )


def _read_rows(
    model: BoundModel, background: Any, cv_groups: Any, seed: int
) -> tuple[BoundModel, Background, Ints]:
    """The rows to measure on, and the cluster of each."""
    size = whole_number("background", background, 2) if isinstance(background, Number) else None
    model, rows = read_background(model, None if size else background, seed)
    if rows.borderline:
        refuse_options("to the borderline, whose rows whyfit picks", cv_groups=cv_groups)
    if cv_groups is not None and rows.rows is model.data and model.kept is not None:
        cv_groups = read_vector(cv_groups, len(model.kept), "cv_groups")[model.kept]
    table = Table(rows.rows, model.schema)
    clusters = read_clusters(table, cv_groups, model.notes, "count as one in the errors")
    clusters = np.arange(len(rows)) if clusters is None else clusters
    if not rows.is_default or len(rows) <= (size or _MOST_ROWS):
        return model, rows, clusters
    drawn = sample_positions(len(rows), size or _MOST_ROWS, seed, rows.weights)
    drawn, times = np.unique(drawn, return_counts=True)
    sample = replace(rows, rows=rows.rows[drawn], weights=None if times.max() == 1 else 1.0 * times)
    if not size:
        replace(sample, source=rows).note_thinning(model.notes)
    return model, sample, by_appearance(clusters[drawn])


class _Changes(NamedTuple):
    """What moving rows across steps did to their predictions; every array is ``[measurements]``."""

    sizes: Floats
    steps: list[Ints]  # along each axis
    weights: Floats
    clusters: Ints


class _AleAxis(NamedTuple):
    """Grid points, the steps that join them, and the rows that measure each step."""

    points: Floats
    steps: Ints  # [steps, 2]: from one point to another; a step starts where an earlier one reached
    widths: Floats  # [steps]
    takes: Any  # sparse [rows, steps]: 1 where the row is near enough to measure the step
    position: Any  # sparse [rows, points]: the weights that read a curve at the row's own value
    point_of_row: Ints  # for counting; -1 for a level that is left out

    @property
    def accumulation(self) -> Floats:
        """``[points, steps]``: which steps lead to each point from where the first one starts."""
        leads = np.zeros((len(self.points), len(self.steps)))
        for step, (start, end) in enumerate(self.steps):
            leads[end] = leads[start]
            leads[end, step] = 1
        return leads


def _axis(model: BoundModel, rows: Background, at: int, bins: Any, features: int) -> _AleAxis:
    count = _BINS[features] if bins is None else whole_number("bins", bins)
    if count > _MOST_BINS[features]:
        raise ValueError(f"bins must be at most {_MOST_BINS[features]:,} here; got {count:,}.")
    if model.schema.columns[at].is_categorical:
        return _level_axis(model.schema.columns, rows, at, model.notes)
    return _numeric_axis(rows.rows[:, at], rows.weights, count)


def _incidence(rows: Ints, columns: Ints, weights: Any, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.broadcast_to(weights, len(rows)), (rows, columns)), shape=shape)


def _numeric_axis(cells: Floats, weights: Floats | None, bins: int) -> _AleAxis:
    """Steps between quantiles. Missing is one more step, from the median."""
    edges = np.unique(cells[np.isfinite(cells)])
    if len(edges) > bins + 1:
        edges = np.unique(grid.at_even_ranks(cells, weights, bins + 1))
    points, last = grid.with_missing(edges, cells), max(0, len(edges) - 1)
    absent = np.isnan(cells) | (len(edges) == 0)
    present, gaps = np.flatnonzero(~absent), np.flatnonzero(absent)
    point_of_row = np.where(
        absent, len(points) - 1, np.minimum(np.searchsorted(edges, cells), last)
    )

    upper = np.maximum(point_of_row[present], min(1, last))
    lower = np.maximum(upper - 1, 0)
    along = np.interp(cells[present], edges, np.arange(len(edges))) - lower if last else 0.0 * lower
    position = _incidence(
        np.concatenate([present, present, gaps]),
        np.concatenate([lower, upper, point_of_row[gaps]]),
        np.concatenate([1 - along, along, np.ones(len(gaps))]),
        (len(cells), len(points)),
    )

    steps, widths = [(at, at + 1) for at in range(last)], np.diff(edges)
    rows, taken = (present, lower) if last else (present[:0], lower[:0])
    if len(gaps) and len(present):
        median = int(quantiles(np.where(absent, np.nan, point_of_row), 0.5, weights))
        near = np.concatenate([gaps, np.flatnonzero(point_of_row == median)])
        rows, taken = np.concatenate([rows, near]), np.append(taken, np.full(len(near), last))
        steps.append((median, last + 1))
        widths = np.append(widths, np.median(widths) if last else 1.0)
    takes = _incidence(rows, taken, 1.0, (len(cells), len(steps)))
    joined = np.array(steps, np.intp).reshape(-1, 2)
    return _AleAxis(points, joined, widths, takes, position, point_of_row)


def _level_axis(columns: tuple[Column, ...], rows: Background, at: int, notes: Notes) -> _AleAxis:
    """Steps between neighbouring levels, each measured on the rows of both."""
    matrix = rows.rows
    points = grid.common_levels(columns[at], matrix[:, at], rows.weights, _MOST_LEVELS, notes)
    point_of_row = grid.nearest_point(columns[at], points, matrix[:, at])
    kept = np.flatnonzero(point_of_row >= 0)
    position = _incidence(kept, point_of_row[kept], 1.0, (len(matrix), len(points)))
    order: Ints = np.arange(len(points))
    if len(points) > 2 and not getattr(columns[at].dtype, "ordered", False):
        some = kept[:: 1 + len(kept) // _PROFILE_ROWS]
        profile = Background(matrix[some], None if rows.weights is None else rows.weights[some])
        order = _by_similarity(columns, profile, at, point_of_row[some], len(points))
    steps = np.column_stack([order[:-1], order[1:]])
    takes = position[:, steps[:, 0]] + position[:, steps[:, 1]]
    return _AleAxis(points, steps, np.ones(len(steps)), takes, position, point_of_row)


def _by_similarity(
    columns: tuple[Column, ...], rows: Background, own: int, level: Ints, levels: int
) -> Ints:
    """An order in which neighbouring levels have alike rows, so that steps stay near the data.

    The distance between two levels adds up, over the other columns, how much their distributions
    differ. The order is that of the first principal coordinate (Apley and Zhu, 2020).
    """
    distance = np.zeros((levels, levels))
    for at, column in enumerate(columns):
        if at == own:
            continue
        cells, weights = rows.rows[:, at], rows.weights
        if column.is_categorical:
            marks = grid.common_levels(column, cells, weights, _PROFILE_BINS, Notes())
            bin_of = grid.nearest_point(column, marks, cells) + 1
        else:
            marks = grid.at_even_ranks(cells, weights, _PROFILE_BINS)
            bin_of = np.searchsorted(np.append(marks, np.inf), cells)
        counts = grid.count_rows([level, bin_of], (levels, _PROFILE_BINS + 2), weights)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), _TINY)
        gaps = shares[:, None] - shares
        if column.is_categorical:
            distance += np.abs(gaps).sum(axis=2) / 2
        else:
            distance += np.abs(gaps.cumsum(axis=2)).max(axis=2)
    centre = np.eye(levels) - 1 / levels
    coordinate = np.linalg.eigh(-centre @ distance**2 @ centre)[1][:, -1]
    # An eigenvector's sign is arbitrary, and so is the order of coordinates that tie to rounding.
    coordinate = np.round(coordinate * np.sign(coordinate[np.abs(coordinate) > 1e-6][0]), 9)
    return np.argsort(coordinate, kind="stable")


def _measurements(axes: list[_AleAxis]) -> tuple[Ints, list[Ints]]:
    """Every row with every step that it takes, or with every pair of them."""
    row, first = axes[0].takes.nonzero()
    if len(axes) == 1:
        return row, [first]
    entry, second = axes[1].takes[row].nonzero()
    return row[entry], [first[entry], second]


def _local_changes(
    model: BoundModel,
    rows: Floats,
    columns: list[int],
    axes: list[_AleAxis],
    row: Ints,
    steps: list[Ints],
) -> Floats:
    """Each measurement's difference across its step, or for a pair its second difference."""
    changes = np.zeros(len(row))
    corners = list(product((0, 1), repeat=len(axes)))
    jobs = list(product(spans(len(row), rows_per_batch(4 * rows.shape[1])), corners))
    for some, corner in track(jobs, "Calling the model"):
        moved = rows[row[some]]
        for column, axis, step, end in zip(columns, axes, steps, corner, strict=True):
            moved[:, column] = axis.points[axis.steps[step[some], end]]
        changes[some] += (-1) ** corner.count(0) * model.predict(moved)
    return changes


def _estimate(
    axes: list[_AleAxis], shares: Floats, changes: _Changes, random_state: int
) -> tuple[Floats, Floats]:
    """The effect, and its standard error by a wild bootstrap that flips whole clusters."""
    shape = tuple(len(axis.steps) for axis in axes)
    cell, cells = np.ravel_multi_index(changes.steps, shape), int(np.prod(shape))
    mass = np.bincount(cell, changes.weights, cells)
    weights = changes.weights / mass[cell]
    means = np.bincount(cell, weights * changes.sizes, cells)
    is_empty = mass.reshape(shape) == 0
    accumulate = _single(axes[0], shares) if len(axes) == 1 else _joint(axes, shares, is_empty)
    effect = accumulate(np.asarray(means, np.float64).reshape(shape))

    # The rows of one cluster in one cell are a single observation of that cell's mean.
    pairs, pair_of = np.unique(changes.clusters * cells + cell, return_inverse=True)
    (cluster, cell), leverage = np.divmod(pairs, cells), np.bincount(pair_of, weights)
    own = np.bincount(pair_of, weights * changes.sizes) / leverage
    # An observation pulls the mean towards itself, so its residual keeps only this much variance.
    kept = 1 - 2 * leverage + np.bincount(cell, leverage**2)[cell]
    alone = kept < _ROUNDING
    spread = (own - means[cell]) / np.sqrt(np.where(alone, 1, kept))
    # One that is alone in its cell shows no spread, so it is given the spread of the others.
    spread[alone] = np.sqrt(np.mean((own - own.mean() if alone.all() else spread[~alone]) ** 2))
    spread[np.abs(spread) < _ROUNDING * np.abs(changes.sizes).max()] = 0
    spread *= leverage
    generator, squares = np.random.default_rng(random_state), np.zeros(effect.shape)
    for _ in range(_RESAMPLES):
        flipped = generator.integers(2, size=int(cluster[-1]) + 1, dtype=np.int8)[cluster]
        shifts: Array = np.bincount(cell, spread * (1 - 2 * flipped), cells)
        squares += accumulate(shifts.reshape(shape)) ** 2
    freedom = effective_size(np.bincount(changes.clusters, changes.weights)) - 1
    return effect, np.sqrt(squares / _RESAMPLES * widening(freedom))


def _single(axis: _AleAxis, shares: Floats) -> Callable[[Floats], Floats]:
    """The linear map from the mean change in each step to the centred effect."""
    leads, weights = axis.accumulation, axis.position.T @ shares
    centred = leads - weights @ leads / weights.sum()
    return lambda means: centred @ means


def _joint(axes: list[_AleAxis], shares: Floats, is_empty: Bools) -> Callable[[Floats], Floats]:
    """Like `_single` for a pair: it also takes out each feature's own accumulated effect."""
    first, second = axes
    down, across = first.accumulation, second.accumulation
    area = np.outer(first.widths, second.widths)
    nearest = tuple(ndimage.distance_transform_edt(is_empty, None, False, True))

    def others_in_step(own: _AleAxis, other: _AleAxis) -> Floats:
        weights = (own.takes.T @ (other.position * shares[:, None])).toarray()
        return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), _TINY))

    first_weights, second_weights = others_in_step(first, second), others_in_step(second, first)
    weights = (first.position.T @ (second.position * shares[:, None])).toarray()

    def accumulate(means: Floats) -> Floats:
        # An empty cell takes the curvature of the nearest one that has rows.
        filled = (means / area)[nearest] * area
        surface = down @ filled @ across.T
        surface -= (down @ (first_weights * (filled @ across.T)).sum(axis=1))[:, None]
        surface -= across @ (second_weights * (down @ filled).T).sum(axis=1)
        return np.asarray(surface - (weights * surface).sum() / weights.sum())

    return accumulate
