"""One number per row, in the units and for the label that were asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats
from whyfit._checks import listing, one_of, suggestion
from whyfit._model.adapter import UNITS, Adapter, Output, Units


def choose_units(adapter: Adapter, units: Any) -> Units:
    if units is None:
        return adapter.default_units
    chosen: Units = one_of("units", units, UNITS)
    if chosen not in adapter.available_units:
        raise ValueError(
            f"This model has no {chosen!r} units; it offers {listing(adapter.available_units)}."
        )
    return chosen


def choose_label(adapter: Adapter, label: Any) -> Any:
    """The label as the model spells it. None if there is none, or several and no choice yet."""
    labels = adapter.labels
    if label is None:
        return adapter.classes[1] if len(adapter.classes) == 2 else None
    if not labels:
        raise ValueError(f"label={label!r} does not apply: the model has one output. Leave it out.")
    if label not in labels:
        raise ValueError(f"The model has no label {label!r}. {suggestion(label, labels)}")
    return labels[labels.index(label)]


def call(adapter: Adapter, output: Output | None, rows: Any, width: int) -> Array:
    """Call one of the model's outputs, and insist on the shape ``[rows, width]``."""
    assert output is not None
    count = len(rows)
    answer = np.asarray(ask(adapter.model, output, rows))
    if answer.shape != (count, width) and not (width == 1 and answer.shape == (count,)):
        expected = (count,) if width == 1 else (count, width)
        raise ValueError(
            f"The model returned shape {answer.shape} for {count:,} rows; expected {expected}. "
            "It must give one answer per row."
        )
    return answer.reshape(count, width)


def require_one_per_row(answer: Array, rows: Any) -> Array:
    if answer.ndim not in (1, 2) or len(answer) != len(rows):
        raise ValueError(
            f"The model returned shape {answer.shape} for {len(rows):,} rows. It must take a "
            "table and give one answer per row."
        )
    return answer


def ask(model: Any, output: Callable[[Any], Any], rows: Any) -> Any:
    try:
        return output(rows)
    except MemoryError:
        raise
    except Exception as error:
        text = str(error).partition("\nStack trace:")[0]  # XGBoost appends its C++ frames
        raise ValueError(
            f"The model ({model_name(model)}) raised {type(error).__name__} on a "
            f"{type(rows).__name__} of shape {rows.shape}: {text}\n"
            "Check that it is fitted, and that it takes a table like the predictor's data."
        ) from error


def model_name(model: Any) -> str:
    return str(getattr(model, "__name__", type(model).__name__))


def as_numbers(answer: Any) -> Floats:
    try:
        return np.array(answer, np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"The model returned {np.ravel(answer)[:1].tolist()[0]!r} where a number was expected. "
            "Have it return a score or a probability for each row."
        ) from None


def evaluate(adapter: Adapter, units: Units, position: int, rows: Any) -> Floats:
    classes, labels = len(adapter.classes), max(1, len(adapter.labels))
    if units == "prediction":
        answer = call(adapter, adapter.predict, rows, adapter.outputs)
        if classes and adapter.outputs == 1:
            return np.asarray(answer[:, 0] == adapter.classes[position], np.float64)
        return as_numbers(answer[:, position])
    if units == "probability":
        return as_numbers(call(adapter, adapter.probability, rows, labels)[:, position])
    if units == "log_odds" and adapter.link not in ("sigmoid", "softmax", "logistic"):
        shares = as_numbers(call(adapter, adapter.probability, rows, labels))
        return _log_odds(shares, position, exclusive=bool(classes))
    # Log-odds come from the raw score where they can: a probability near 1 has lost their digits.
    raw = as_numbers(call(adapter, adapter.raw, rows, 1 if classes == 2 else labels))
    if classes == 2:
        scale = adapter.scale if units == "log_odds" else 1.0
        return np.asarray(raw[:, 0] * (scale if position else -scale))
    if units == "log_odds" and adapter.link == "logistic":
        return np.asarray(raw[:, position] * adapter.scale)
    if units == "log_odds":
        return np.asarray(raw[:, position] - special.logsumexp(np.delete(raw, position, 1), axis=1))
    return raw[:, position]


def _log_odds(probabilities: Floats, position: int, exclusive: bool) -> Floats:
    own = probabilities[:, position]
    rest = np.delete(probabilities, position, 1).sum(axis=1) if exclusive else 1 - own
    if ((own == 0) | (rest == 0)).any():
        raise ValueError(
            "The model gave a probability of exactly 0 or 1, whose log-odds are infinite; "
            "use units='probability'."
        )
    with np.errstate(invalid="ignore"):
        return np.asarray(np.log(own) - np.log(rest))
