"""A plain function as a model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats
from whyfit._checks import Notes
from whyfit._predictor.adapter import Adapter, as_numbers, ask, require_one_per_row


def adapt(
    function: Any, sample: Any, probe: Callable[[], Any], units: Any, notes: Notes
) -> Adapter:
    """A function returns one number per row, in the `units` that the caller states, or several.

    Several that are shares of 1, as from ``predict_proba``, are class probabilities.
    """
    answer = require_one_per_row(as_numbers(ask(function, function, sample)), sample)
    outputs = 1 if answer.ndim == 1 else answer.shape[1]
    shares = bool(((answer >= 0) & (answer <= 1)).all())
    if outputs > 1 and _add_up(answer) and _add_up(as_numbers(ask(function, function, probe()))):
        classes = getattr(getattr(function, "__self__", None), "classes_", np.arange(outputs))
        labels = tuple(np.asarray(classes).tolist())
        return Adapter(function, "prediction", function, function, classes=labels, outputs=outputs)
    if units not in ("probability", "log_odds"):
        raw = function if units == "raw" else None
        return Adapter(function, "prediction", function, raw=raw, link="identity", outputs=outputs)
    if outputs > 1 or (units == "probability" and not shares):
        raise ValueError(
            f"units={units!r} does not fit what the function returns ({answer[0]} for the first "
            "row): return one probability or log-odds per row, or leave units out."
        )
    if units == "probability":
        return Adapter(
            function, units, None, partial(both_classes, function, False), classes=(0, 1)
        )
    if shares and len(np.unique(answer)) > 8:
        notes.warn(
            "units='log_odds' says that the function returns log-odds, but its answers look like "
            "probabilities. If they are, pass units='probability', then .replace(units='log_odds')."
        )
    probability = partial(both_classes, function, True)
    return Adapter(function, units, None, probability, function, "sigmoid", classes=(0, 1))


def _add_up(answer: Floats) -> bool:
    """Whether the rows that have an answer are shares of 1."""
    answer = answer[~np.isnan(answer).any(axis=1)]
    return bool(len(answer) and (answer >= 0).all() and np.allclose(answer.sum(axis=1), 1, 0, 2e-5))


def both_classes(function: Any, from_log_odds: bool, rows: Any) -> Array:
    answer: Floats = as_numbers(function(rows))
    second = special.expit(answer) if from_log_odds else answer
    if (outside := np.abs(second - 0.5) > 0.5 + 1e-9).any():
        raise ValueError(
            f"{second[outside][0]} is no probability. Keep its answers between 0 and 1, or leave "
            "units out."
        )
    return np.column_stack([1 - second, second])
