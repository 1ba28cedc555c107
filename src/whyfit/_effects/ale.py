"""Accumulated local effects, of one feature or a pair."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from whyfit._arrays import Floats, Ints
from whyfit._checks import refuse_options, seed, whole_number
from whyfit._effects import grid
from whyfit._effects.ale_axis import Axis, level_axis, numeric_axis
from whyfit._model.bound import BoundModel
from whyfit._model.lending import without_copies
from whyfit._model.predictor import Predictor, bind
from whyfit._parallel import spans, track
from whyfit._removal.background import read_background
from whyfit._removal.record import provenance_of
from whyfit._removal.spread import unit_of
from whyfit._results.effect import Effect
from whyfit._settings import rows_per_batch

_BINS = {1: 20, 2: 10}  # by the number of features
_MOST_BINS = {1: 1000, 2: 100}
_MOST_ROWS = 100_000
_RESAMPLES = 200
_ROUNDING = 1e-10


def ale(
    p: Predictor, feature: Any, *, bins: Any = None, background: Any = None, random_state: int = 0
) -> Effect:
    """Accumulated local effects: a feature's effect, measured only near rows that really occur.

    Each row is moved across its own bin. The mean changes in the prediction are added up from bin
    to bin, and shifted to average zero over the rows. For a pair, the result is what the two
    features do together beyond their separate effects. The model is called on twice the rows for
    a number, and up to four times for a category; for a pair the factors multiply.

    Unlike `partial_dependence` it holds up when features are correlated. It misleads where a bin
    has few rows, or is too wide for the model's detail. Points far apart were measured on different
    rows, so their difference is not what any one row would see. The standard error treats the rows
    in each bin as a sample.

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
    model, reference = read_background(bind(p), background, seed(random_state))
    columns = grid.one_or_two(model.schema, feature)
    described = tuple(model.schema.columns[at] for at in columns)
    if all(column.is_categorical for column in described):
        refuse_options("to a category, whose levels are its bins", bins=bins)
    rows = reference.affordable(_MOST_ROWS, random_state, model.notes).rows
    options = grid.per_feature("bins", bins, len(columns))
    axes = [
        _axis(model, rows, *choice, len(columns)) for choice in zip(columns, options, strict=True)
    ]
    shape = tuple(len(axis.points) for axis in axes)

    values: Floats = np.zeros(shape)
    std_error: Floats = np.zeros(shape)
    row, steps = _measurements(axes)
    if len(row):
        changes = _local_changes(without_copies(model), rows, columns, axes, row, steps)
        unit = unit_of(changes)
        values, std_error = _estimate(axes, row, steps, changes / unit, random_state)
        values, std_error = unit * values, unit * std_error
    provenance = provenance_of(
        model, "local differences", exact=False, background_size=len(rows), seed=random_state
    )
    return Effect(
        values,
        std_error,
        grid.count_rows([axis.point_of_row for axis in axes], shape),
        None,
        "accumulated local effect" if len(axes) == 1 else "joint accumulated local effect",
        provenance,
        described,
        tuple(axis.points for axis in axes),
        tuple(grid.rug(rows[:, at]) for at in columns),
    )


def _axis(model: BoundModel, rows: Floats, at: int, bins: Any, features: int) -> Axis:
    count = _BINS[features] if bins is None else whole_number("bins", bins)
    if count > _MOST_BINS[features]:
        raise ValueError(f"bins must be at most {_MOST_BINS[features]:,} here; got {count:,}.")
    if model.schema.columns[at].is_categorical:
        return level_axis(model.schema.columns, rows, at, model.notes)
    return numeric_axis(rows[:, at], count)


def _measurements(axes: list[Axis]) -> tuple[Ints, list[Ints]]:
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
    axes: list[Axis],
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
    axes: list[Axis], row: Ints, steps: list[Ints], changes: Floats, random_state: int
) -> tuple[Floats, Floats]:
    """The effect, and its standard error by a wild bootstrap, which needs no more predictions."""
    shape = tuple(len(axis.steps) for axis in axes)
    cell = np.ravel_multi_index(steps, shape)
    counts = np.bincount(cell, minlength=int(np.prod(shape)))

    def cell_means(terms: Floats) -> Floats:
        return (np.bincount(cell, terms, len(counts)) / np.maximum(counts, 1)).reshape(shape)

    accumulate = _single(*axes) if len(axes) == 1 else _joint(axes, counts.reshape(shape))
    means, peers = cell_means(changes), counts[cell]
    spread = (changes - means.ravel()[cell]) * np.sqrt(peers / np.maximum(peers - 1, 1))
    # A row alone in its cell shows no spread, so it is given the spread of the others.
    others = spread[peers > 1] if (peers > 1).any() else changes - changes.mean()
    spread[peers == 1] = np.sqrt(np.mean(others**2))
    spread[np.abs(spread) < _ROUNDING * np.abs(changes).max()] = 0
    generator, effect = np.random.default_rng(random_state), accumulate(means)
    squares = np.zeros(effect.shape)
    for _ in range(_RESAMPLES):
        flipped = generator.integers(2, size=int(row.max()) + 1, dtype=np.int8)[row]
        squares += accumulate(cell_means(spread * (1 - 2 * flipped))) ** 2
    return effect, np.sqrt(squares / _RESAMPLES)


def _single(axis: Axis) -> Callable[[Floats], Floats]:
    """The linear map from the mean change in each step to the centred effect."""
    leads, weights = axis.accumulation, axis.position.sum(axis=0)
    centred = leads - weights @ leads / weights.sum()
    return lambda means: centred @ means


def _joint(axes: list[Axis], counts: Ints) -> Callable[[Floats], Floats]:
    """Like `_single` for a pair: it also takes out each feature's own accumulated effect."""
    first, second = axes
    down, across = first.accumulation, second.accumulation
    area = np.outer(first.widths, second.widths)
    donor = tuple(ndimage.distance_transform_edt(counts == 0, None, False, True))

    def others_in_step(own: Axis, other: Axis) -> Floats:
        weights = (own.takes.T @ other.position).toarray()
        return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))

    first_weights, second_weights = others_in_step(first, second), others_in_step(second, first)
    weights = (first.position.T @ second.position).toarray()

    def accumulate(means: Floats) -> Floats:
        # An empty cell takes the curvature of the nearest one that has rows.
        filled = (means / area)[donor] * area
        surface = down @ filled @ across.T
        surface -= (down @ (first_weights * (filled @ across.T)).sum(axis=1))[:, None]
        surface -= across @ (second_weights * (down @ filled).T).sum(axis=1)
        return np.asarray(surface - (weights * surface).sum() / weights.sum())

    return accumulate
