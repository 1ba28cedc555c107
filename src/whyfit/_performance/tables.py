"""The tables beside the metrics, each for one part of the rows: a list of entries for each line."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyfit._estimates import quantiles
from whyfit._performance.intervals import Part, share
from whyfit._performance.outcomes import Outcomes, predicts_y
from whyfit._performance.predictions import Predictions

Lines = Iterator[tuple[Any, ...]]

COLUMNS = {
    "sizes": ("rows", "share", "expected", "actual"),
    "calibration": ("rows", "expected", "actual", "low", "high"),
    "curve": ("flagged", "recall", "false_positive_rate", "lift"),
    "confusion": ("actual", "decided", "rows", "weight", "share", "low", "high"),
    "swaps": ("flagged_by", "rows", "share", "actual", "low", "high"),
}
SWAPS = ("both", "model", "against", "neither")

_MOST_BANDS, _EVENTS_PER_BAND = 10, 15
_CURVE_POINTS = 100
_CLASSES_IN_FULL = 20  # with more, the confusion leaves out its empty cells


def sizes(said: Predictions, part: Part, total: float) -> Lines:
    known = None if said.has_many_classes else said.rates
    expected, actual = (np.nan, np.nan) if known is None else known.means(part)[:2]
    if known is None and said.decisions and said.decisions.actual is not None:
        actual = np.nan if said.has_many_classes else said.decisions.means(part)[1]
    yield len(part.weights), part.weights.sum() / total, expected, actual


def calibration(said: Predictions, part: Part) -> Lines:
    """Bands of equal weight, with enough events each. Rows with the same prediction share one."""
    if (rates := said.rates) is None or rates.actual is None:
        return
    own, actual = rates.said[part.at], rates.actual[part.at]
    events = len(own) if actual.dtype == bool else np.count_nonzero(actual)
    count = int(np.clip(events // _EVENTS_PER_BAND, 1, _MOST_BANDS))
    cuts = quantiles(own, np.arange(1, count) / count, rates.weighted(part).weights)
    band = np.searchsorted(cuts, own)
    for at in range(count):
        rows = part.take(np.flatnonzero(band == at))
        if rates.weighted(rows).weights.any():
            yield len(rows.weights), rates.means(rows)[0], *rates.mean_actual(rows)[:3]


def curve(said: Predictions, part: Part) -> Lines:
    """Exact points of the ROC and lift curves, as rows are flagged from the highest score down.

    For amounts, `recall` is the share of the actual total, and `flagged` that of the exposure.
    """
    ranked = said.rates if predicts_y(said.model) else None
    if "auc" in said.losses:
        ranked = Outcomes(said.losses["auc"].outputs[:, 0], said.losses["auc"].loss.target)
    if ranked is None or ranked.actual is None or said.has_many_classes:
        return
    actual, weights = ranked.actual[part.at], ranked.weighted(part).weights
    if not actual.any() or actual.min() < 0 or (actual.dtype == bool and actual.all()):
        return
    level = np.unique(-ranked.said[part.at], return_inverse=True)[1]
    others = ~actual if actual.dtype == bool else np.nan
    totals = np.array([np.bincount(level, weights * own).cumsum() for own in (1, actual, others)])
    flagged, recall, alarms = totals / totals[:, -1:]
    # Even steps along the curve, so that a rare class's steep start is not one straight line.
    steps = np.arange(1, _CURVE_POINTS + 1) * (2 / _CURVE_POINTS) - 1e-10
    for at in np.unique(np.searchsorted(flagged + recall, steps)):
        yield flagged[at], recall[at], alarms[at], recall[at] / flagged[at]


def confusion(said: Predictions, part: Part, unit: float) -> Lines:
    """`share` is of the rows of that actual class. `unit` turns the weights back to the user's."""
    if said.decisions is None or said.decisions.actual is None:
        return
    names = _class_names(said)
    decided, actual = (
        own[part.at].astype(np.intp) for own in (said.decisions.said, said.decisions.actual)
    )
    in_full = len(names) <= _CLASSES_IN_FULL
    order = range(len(names)) if said.has_many_classes else (1, 0)
    for truth in order if in_full else np.unique(actual):
        at = np.flatnonzero(actual == truth)
        own, calls = part.take(at), decided[at]
        for call in order if in_full else np.unique(calls):
            hits = calls == call
            ends = share(hits, own)[:3]
            yield names[truth], names[call], int(hits.sum()), unit * (own.weights @ hits), *ends


def _class_names(said: Predictions) -> list[str]:
    """By position; or where one thing is decided, for no and for yes."""
    model, rule = said.model, said.model.threshold()
    classes = [str(name) for name in model.adapter.classes]
    if said.has_many_classes:
        return classes
    if len(classes) == 2:
        return [classes[1 - model.position], classes[model.position]]
    if rule is not None and rule.units == "prediction":
        return [f"up to {rule.shown}", f"above {rule.shown}"]
    return [f"not {model.label}", str(model.label)]


def swap_cells(said: Predictions, other: Predictions) -> Any:
    """For each row, its position in `SWAPS`; None unless both models decide one thing."""
    if said.decisions is None or other.decisions is None or said.has_many_classes:
        return None
    return 2 * ~said.decisions.said + ~other.decisions.said


def swaps(said: Predictions, cells: Any, part: Part) -> Lines:
    """Who flags a row, and the share of such rows that really are cases."""
    assert said.decisions is not None
    for cell, name in enumerate(SWAPS):
        rows = part.take(np.flatnonzero(cells[part.at] == cell))
        is_known = said.decisions.actual is not None
        ends = said.decisions.mean_actual(rows)[:3] if is_known else (np.nan,) * 3
        yield name, len(rows.weights), rows.weights.sum() / part.weights.sum(), *ends
