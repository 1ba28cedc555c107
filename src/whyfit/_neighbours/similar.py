"""The real rows that are most like a given one."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted, goal_ends, real_number, whole_number
from whyfit._estimates import numbered, quantiles
from whyfit._predictor.bound import BoundModel, per_predictor, provenance_of
from whyfit._predictor.decisions import decided_for
from whyfit._predictor.predictor import Predictor, bind
from whyfit._results.examples import Examples
from whyfit._results.importance import Importance
from whyfit._table import Schema, Table, read_vector, read_weights, warn_if_reordered

_ROWS_AT_ONCE = 2048


def similar(
    p: Predictor,
    row: Any,
    *,
    n: int = 5,
    among: Any = None,
    y: Any = None,
    weights: Any = None,
    goal: Any = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
) -> Examples:
    """The `n` real rows nearest to `row`, and what the model says of them.

    The distance is Gower's: the mean over the columns of a difference from 0 to 1. Numbers and
    dates differ by their gap over the span of the middle 90% of the predictor's weighted data,
    capped at 1. Unequal categories differ by 1, and so do a missing cell and a present one. Every
    row is compared, in one pass. Near rows need not be alike in what the model looks at, unless
    `weights` says what that is. With a threshold that was set, each row's decision is shown.

    Parameters
    ----------
    p, row
        The predictor, and one row. If it is among the rows searched it finds itself, at distance 0.
    n
        How many rows to return.
    among, y
        The rows to search, by default the predictor's data, and their true outcomes to show.
    weights
        A mapping from column to weight (1 for a column that it leaves out), or an `Importance`.
    goal
        A ``(low, high)`` range in the predictor's units; either end may be None. Only rows that
        are predicted within it count, which finds the nearest cases that went the other way.
    sample_weight
        A weight for each row searched. A row of no weight is never returned, and no row twice.
        Without `among` it replaces the predictor's weights in the spans.
    cv_groups
        A label for each row searched. Of the rows with one label, only the nearest is returned.

    References
    ----------
    Gower (1971), A general coefficient of similarity and some of its properties.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> flats = pd.DataFrame({"area": [50.0, 60.0, 90.0]}, index=["a", "b", "c"])
    >>> near = wf.similar(wf.Predictor(lambda t: 2 * t["area"], flats), {"area": 80.0}, n=2)
    >>> near.rows.index.tolist(), near.prediction
    (['c', 'b'], array([180., 120.]))
    """
    n, limits = whole_number("n", n), None if goal is None else goal_ends(goal)
    model, one = bind(p).read_row(row)
    pool, kept = Table(model.data, model.schema, model.index), model.kept
    if among is not None:
        (model, pool), kept = model.read(among, "among"), None
    # The user's vectors also cover the rows that the predictor dropped for having no weight.
    count = len(pool) if kept is None else len(kept)
    positions = np.arange(count) if kept is None else np.flatnonzero(kept)
    outcomes = None if y is None else read_vector(y, count)
    row_weights = read_weights(sample_weight, count)
    warn_if_reordered(
        pool.index, model.notes, y=y, sample_weight=sample_weight, cv_groups=cv_groups
    )
    if row_weights is not None and among is None:
        model = replace(model, weights=row_weights[positions], cache={})
    groups = np.arange(count) if cv_groups is None else numbered(cv_groups, count, "cv_groups")
    if count > 1 and not groups.any():
        raise ValueError("cv_groups gives every row the same label; it needs at least 2 groups.")
    shares = _shares(model.schema, weights)
    distances = np.zeros(len(pool))
    for at in np.flatnonzero(shares).tolist():
        distances += shares[at] * _differences(model, at, pool.values[:, at], one.values[0, at])
    order = np.argsort(distances, kind="stable")
    if row_weights is not None:
        order = order[row_weights[positions[order]] > 0]
    chosen, prediction = _first_within(model, pool.values, order, n, limits, groups[positions])
    if len(chosen) < n:
        which = "to choose from" if goal is None else f"with a prediction within {goal}"
        model.notes.add(f"The search had {counted(len(chosen), 'row')} {which}.")
    details: dict[str, Array] = {"position": positions[chosen]}
    if outcomes is not None:
        details["actual"] = outcomes[positions[chosen]]
    rule = model.threshold()
    if rule is not None and len(chosen) and (model.given_threshold or not rule.is_even):
        details["decision"] = decided_for(replace(model, label=rule.label), pool.values[chosen])
        model.notes.add(f"The decision is whether the row has a {rule}.")
    return Examples(
        pool.take(chosen),
        prediction,
        distances[chosen],
        np.ones(len(chosen), bool),
        provenance_of(model, "nearest rows by Gower distance", exact=True),
        "mean difference per column, from 0 (the same) to 1",
        details=details,
        _title="Nearest rows" + ("" if one.index is None else f" to row {one.index[0]}"),
        _score_name="distance",
        _shown=tuple(np.argsort(-shares, kind="stable")[:5].tolist()),
    )


def _shares(schema: Schema, weights: Any) -> Floats:
    shares = np.ones(len(schema))
    if isinstance(weights, Importance):
        shares[:] = 0.0
        shares[schema.positions(weights.features, "weights")] = weights.values.clip(0)
    elif isinstance(weights, Mapping):
        for name, weight in weights.items():
            shares[schema.position(name, "weights")] = real_number(f"weights[{name!r}]", weight)
    elif weights is not None:
        raise TypeError(
            f"weights must map columns to numbers, or be an Importance; got {weights!r}."
        )
    if not shares.max() > 0:
        raise ValueError("Every weight is zero; give some column a weight above 0.")
    shares /= shares.max()
    return np.asarray(shares / shares.sum())


def _differences(model: BoundModel, at: int, cells: Floats, own: float) -> Array:
    if math.isnan(own):
        return ~np.isnan(cells)
    span = _middle_span(model, at)
    if not span or math.isinf(own):
        return np.asarray(cells != own)
    return np.asarray(np.fmin(np.abs(cells - own) / span, 1.0))


@per_predictor
def _middle_span(model: BoundModel, at: int) -> float:
    """Of the middle 90% of a column of numbers; 0 for a category."""
    cells = model.data[:, at]
    if model.schema.columns[at].is_categorical or not np.isfinite(cells).any():
        return 0.0
    finite = np.where(np.isfinite(cells), cells, np.nan)
    least, low, high, most = quantiles(finite, [0, 0.05, 0.95, 1], model.weights)
    return float(np.nan_to_num(high - low or most - least))


def _first_within(
    model: BoundModel,
    values: Floats,
    order: Ints,
    n: int,
    limits: tuple[float, float] | None,
    groups: Ints,
) -> tuple[Ints, Floats]:
    """The first `n` rows in `order` that are predicted within the limits, one from each group."""
    low, high = limits or (-math.inf, math.inf)
    chosen, prediction, done = order[:0], np.empty(0), 0
    while len(chosen) < n and done < len(order):
        batch = order[done : done + (_ROWS_AT_ONCE if done or limits else n)]
        said, done = model.predict(values[batch]), done + len(batch)
        within = (low <= said) & (said <= high)
        chosen, prediction = np.append(chosen, batch[within]), np.append(prediction, said[within])
        firsts = np.sort(np.unique(groups[chosen], return_index=True)[1])[:n]
        chosen, prediction = chosen[firsts], prediction[firsts]
    return chosen, prediction
