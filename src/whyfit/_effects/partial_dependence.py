"""Partial dependence, and the individual curves that it averages."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes, one_of, seed
from whyfit._effects.grid import count_rows, nearest_point, one_or_two, per_feature, read_grid, rug
from whyfit._effects.ice import checked_structure, probes, provenance_over, sweep
from whyfit._effects.result import Effect
from whyfit._estimates import unit_of
from whyfit._masking.background import Background, read_background
from whyfit._predictor.predictor import Predictor, bind

_POINTS = {1: 50, 2: 20}  # along each axis, by the number of features
_MOST_POINTS = 100_000
_MOST_CURVE_NUMBERS = 2**28
# The default background is thinned so that rows times points stay within these.
_CALLED_ANSWERS, _READ_ANSWERS = 1_000_000, 20_000_000
_FEWEST_ROWS = 100


def partial_dependence(
    p: Predictor,
    feature: Any,
    *,
    grid: Any = None,
    background: Any = None,
    centered: bool = False,
    random_state: int = 0,
) -> Effect:
    """The average prediction when every background row is given each value of a feature.

    For one feature the result also holds each row's own curve (ICE). Trees and linear models are
    swept directly, in any units, for about the cost of a few predictions of the background. Other
    models are called on rows x points.

    It misleads when the feature is correlated with others, since the model is then asked about
    rows that never occur: use `ale`. A flat average can hide opposite effects in different rows:
    look at ``plot(kind="centered")``.

    Parameters
    ----------
    feature
        A column, or a pair of columns.
    grid
        The values to try, in the column's own terms, with None for missing; or how many. The
        default is 50, or 20 for each of a pair: every value if there are no more, and otherwise
        real values at even ranks from the 1st to the 99th percentile, or the most frequent levels.
        Missing is added if it occurs. For a pair, give one number or an entry for each feature.
    background
        The rows to average over: a table, or the size of a sample of the predictor's data. The
        default is all of those, or a sample if that would take over a million predictions.
    centered
        Subtract from each row's curve its value at the first grid point.

    References
    ----------
    Friedman (2001), Greedy function approximation. Goldstein, Kapelner, Bleich and
    Pitkin (2015), Peeking inside the black box.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> flats = pd.DataFrame({"area": [50.0, 80.0], "town": ["Leeds", "York"]})
    >>> p = wf.Predictor(lambda t: t["area"] * (1 + (t["town"] == "York")), flats)
    >>> effect = wf.partial_dependence(p, "area", grid=[40, 100])
    >>> effect.values
    array([ 60., 150.])
    >>> effect.individual
    array([[ 40., 100.],
           [ 80., 200.]])
    """
    one_of("centered", centered, (True, False))
    model, rows = read_background(bind(p), background, seed(random_state))
    columns = one_or_two(model.schema, feature)
    # A sample of rows has the grid of the data that it was drawn from.
    population = model.data if rows.is_sampled else rows.rows
    axes = []
    for at, option in zip(columns, per_feature("grid", grid, len(columns)), strict=True):
        model, points = read_grid(model, at, option, population[:, at], _POINTS[len(columns)])
        axes.append(points)
    shape = tuple(map(len, axes))
    size = _checked_size(shape, rows)

    most = rows.affordable(max(_FEWEST_ROWS, _READ_ANSWERS // size), random_state, Notes())
    structure = checked_structure(model, most.rows, probes(most.rows, columns, axes))
    answers = _CALLED_ANSWERS if structure is None else _READ_ANSWERS
    rows = rows.affordable(max(_FEWEST_ROWS, answers // size), random_state, model.notes)
    blocks = sweep(model, structure, rows.rows, columns, axes)
    values, std_error, individual = _average(blocks, rows, shape, centered)

    described = tuple(model.schema.columns[at] for at in columns)
    cells = [population[:, at] for at in columns]
    nearest = list(map(nearest_point, described, axes, cells))
    return Effect(
        values,
        std_error,
        count_rows(nearest, shape),
        individual,
        "centred partial dependence" if centered else "partial dependence",
        provenance_over(rows, model, structure, random_state),
        described,
        tuple(axes),
        tuple(map(rug, cells)),
    )


def _checked_size(shape: tuple[int, ...], rows: Background) -> int:
    size = int(np.prod(shape))
    if size > _MOST_POINTS:
        raise ValueError(
            f"The grid has {size:,} points, and the limit is {_MOST_POINTS:,}; pass a smaller grid."
        )
    if len(shape) == 1 and not rows.is_default and size * len(rows) > _MOST_CURVE_NUMBERS:
        raise ValueError(
            f"{len(rows):,} curves of {size:,} points are more than the {_MOST_CURVE_NUMBERS:,} "
            "numbers that a result may hold; pass a smaller background or grid."
        )
    return size


def _average(
    blocks: Iterator[Floats], rows: Background, shape: tuple[int, ...], centered: bool
) -> tuple[Floats, Floats, Floats | None]:
    """The mean curve, its standard error, and for one feature the curves themselves."""
    individual = np.empty((len(rows), *shape)) if len(shape) == 1 else None
    mean, done = None, 0
    for curves in blocks:
        if centered:
            curves -= curves[:, :1] if len(shape) == 1 else curves[:, :1, :1]
        if individual is not None:
            individual[done : done + len(curves)] = curves
        mean = mean or rows.running_mean(unit_of(curves) if rows.is_sampled else 1.0)
        mean.add(curves)
        done += len(curves)
    assert mean is not None
    return mean.mean, mean.std_error, individual
