"""Partial dependence, and the individual curves that it averages."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes, one_of, seed
from whyfit._effects.grid import (
    density_of,
    nearest_point,
    one_or_two,
    per_feature,
    read_grid,
    support,
)
from whyfit._effects.ice import checked_structure, probes, provenance_over, sweep
from whyfit._effects.result import CURVES_DRAWN, Effect
from whyfit._estimates import RunningMean, unit_of
from whyfit._masking.background import Background, read_background, sample_positions
from whyfit._masking.typical import special_codes
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.sparse_structure import on_used_columns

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

    The average and the default grid follow the predictor's ``sample_weight``. With an exposure,
    the plot and ``per_exposure`` give the prediction for one unit of it.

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
    p = on_used_columns(p, feature)
    model, rows = read_background(bind(p), background, seed(random_state))
    columns = one_or_two(model.schema, feature)
    population = rows.whole  # a sample has the grid of the rows that it was drawn from
    axes = []
    for at, option in zip(columns, per_feature("grid", grid, len(columns)), strict=True):
        model, points = read_grid(model, at, option, population, _POINTS[len(columns)])
        axes.append(points)
    shape = tuple(map(len, axes))
    size = _checked_size(shape, rows)

    most = rows.affordable(max(_FEWEST_ROWS, _READ_ANSWERS // size), random_state, Notes())
    structure = checked_structure(model, most.rows, probes(most.rows, columns, axes))
    answers = _CALLED_ANSWERS if structure is None else _READ_ANSWERS
    rows = rows.affordable(max(_FEWEST_ROWS, answers // size), random_state, model.notes)
    blocks = sweep(model, structure, rows.rows, columns, axes)
    has_rates = not centered and model.exposure not in (None, *columns)
    in_logs = has_rates and model.link_name == "log"
    means, individual = _average(blocks, rows, shape, centered, in_logs)
    drawn = sample_positions(len(rows), CURVES_DRAWN, 0, density_of(model, rows))
    rates = exposures = None
    if has_rates:
        rates = means[-1] / population.mean(population.rows[:, model.exposure])
        exposures = rows.rows[drawn, model.exposure]
    nearest = [
        nearest_point(model.schema.columns[at], points, population.rows[:, at])
        for at, points in zip(columns, axes, strict=True)
    ]
    special = special_codes(model)
    codes = tuple(tuple(code for own, code in special if own == at) for at in columns)
    return Effect(
        values=means[0][0],
        std_error=means[0][1],
        individual=individual,
        measure="centred partial dependence" if centered else "partial dependence",
        provenance=provenance_over(rows, model, structure, random_state),
        _codes=codes if any(codes) else None,
        _rates=rates,
        _drawn=None if individual is None else drawn,
        _drawn_exposures=None if individual is None else exposures,
        **support(model, population, columns, axes, nearest),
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
    blocks: Iterator[Floats],
    rows: Background,
    shape: tuple[int, ...],
    centered: bool,
    in_logs: bool,
) -> tuple[list[Floats], Floats | None]:
    """The mean curve above its standard error; and for one feature, the curves themselves.

    With `in_logs`, the mean and error of the curves' exponentials follow.
    """
    individual = np.empty((len(rows), *shape)) if len(shape) == 1 else None
    means: list[RunningMean] = []
    done = 0
    for curves in blocks:
        if centered:
            curves -= curves[:, :1] if len(shape) == 1 else curves[:, :1, :1]
        block, done = slice(done, done + len(curves)), done + len(curves)
        if individual is not None:
            individual[block] = curves
        forms = [curves, np.exp(curves)] if in_logs else [curves]
        means = means or [rows.running_mean(unit_of(f) if rows.is_sampled else 1.0) for f in forms]
        for mean, form in zip(means, forms, strict=True):
            mean.add(form, weights=None if rows.weights is None else rows.weights[block])
    return [np.array([mean.mean, mean.std_error]) for mean in means], individual
