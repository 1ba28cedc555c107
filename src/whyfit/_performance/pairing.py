"""Two models at one cut-off, since unlike decisions cannot be compared."""

import numpy as np

from whyfit._checks import Notes
from whyfit._predictor.predictor import Predictor, bind


def at_one_cut_off(p: Predictor, other: Predictor, notes: Notes) -> tuple[Predictor, Predictor]:
    """Both with the first one's label and threshold, or the challenger's if the first has none."""
    bind(other)
    if other.labels == p.labels and p.label is not None:
        other = other.replace(label=p.label)
    if (other.labels, other.label) != (p.labels, p.label):
        raise ValueError(
            f"The challenger must have the same labels and label; it has {other.label!r} of "
            f"{other.labels}, and the model {p.label!r} of {p.labels}."
        )
    if bind(p).threshold() is None:
        return _moved(p, other, ("model", "challenger"), notes), other
    return p, _moved(other, p, ("challenger", "model"), notes)


def _moved(p: Predictor, to: Predictor, names: tuple[str, str], notes: Notes) -> Predictor:
    model, other = bind(p), bind(to)
    own, rule = model.threshold(), other.threshold()
    if rule is None or own == rule or (own is not None and own.is_even and rule.is_even):
        return p
    value = other.in_units(other.units, rule.label).threshold_in("probability")
    value = rule.value if rule.units == "prediction" else value
    if value is None or (model.adapter.classes and model.adapter.probability is None):
        notes.warn(
            "One of the two models gives no probabilities, so they cannot be put at one cut-off. "
            "Each decides by its own rule, and their decisions are not like for like."
        )
        return p
    value = float(np.nextafter(value, 0)) if rule.inclusive else value
    text = f"Both models are judged at the {names[1]}'s cut-off ({rule})"
    if own is None or own.is_even or str(own) == str(rule):
        notes.add(f"{text}.")
    else:
        notes.warn(f"{text}, and not at the {names[0]}'s own ({own}).")
    return p.replace(label=rule.label, threshold=value).replace(label=p.label)
