"""The rule by which a score becomes a decision: the user's threshold, or the model's own."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import listing, real_number
from whyfit._predictor.adapter import Adapter, Units, model_name
from whyfit._predictor.wrappers import (
    booster_library,
    final_step,
    is_a,
    is_unaltered,
    threshold_layer,
)
from whyfit._records.provenance import Provenance
from whyfit._table import show_number

_RISING_LINKS: dict[str | None, Callable[[float], float]] = {
    "log": np.log,
    "log1p": np.log1p,
    "logit": special.logit,
    "probit": special.ndtri,
    "square root": np.sqrt,
}


class Threshold(NamedTuple):
    """The model decides for `label` where that label's number, in `units`, is above `value`.

    For a regressor the units are ``"prediction"``, and `label` is the output's, or None.
    """

    units: Units
    value: float
    label: Any = None
    inclusive: bool = False  # whether a row exactly at the value gets the label too

    @property
    def is_even(self) -> bool:
        """Whether it is the usual one, which picks the likelier of two classes."""
        return self[:2] in (("probability", 0.5), ("raw", 0.0))

    def holds(self, answers: Floats) -> Bools:
        return answers >= self.value if self.inclusive else answers > self.value

    def for_label(self, label: Any, classes: tuple[Any, ...]) -> "Threshold":
        """The same decision as the other of two classes sees it. Any other rule stays as it is."""
        if len(classes) != 2 or label is None or label == self.label:
            return self
        # Rounded, so that the opposite of 0.92 is 0.08 again.
        value = round(1 - self.value, 15) if self.units == "probability" else 0.0 - self.value
        return Threshold(self.units, value, label, not self.inclusive)

    def decide(self, shares: Floats, classes: tuple[Any, ...]) -> Ints:
        """The label's position where its probability passes, else the likeliest other class's."""
        own = np.arange(len(classes)) == classes.index(self.label)
        others = np.where(own, -np.inf, shares).argmax(axis=1)
        return np.asarray(np.where(self.holds(shares[:, own.argmax()]), own.argmax(), others))

    def in_units(self, units: Units, adapter: Adapter) -> float | None:
        """The value on another of the model's scales; None where no one number stands for it."""
        if units == "prediction" and adapter.classes and adapter.outputs > 1:
            units = "probability"  # which is what such a model predicts
        if units == self.units or (self.units, adapter.link) == ("prediction", "identity"):
            return self.value
        if self.units == "prediction":
            link = _RISING_LINKS.get(adapter.link_name)
            return float(link(self.value)) if link and units == "raw" else None
        scale = adapter.scale if adapter.link in ("sigmoid", "logistic") else math.nan
        log_odds = self.value * scale if self.units == "raw" else special.logit(self.value)
        each = {"log_odds": log_odds, "raw": log_odds / scale}
        value = special.expit(log_odds) if units == "probability" else each.get(units, math.nan)
        return float(value) if math.isfinite(value) else None

    @property
    def shown(self) -> str:
        """The value alone, such as ``8%``."""
        is_share = self.units == "probability"
        return f"{100 * self.value:.6g}%" if is_share else show_number(self.value, 6)

    def __str__(self) -> str:
        quantity = Provenance(algorithm="", units=self.units, label=self.label).quantity
        return f"{quantity} {'at or above' if self.inclusive else 'above'} {self.shown}"


def read_threshold(adapter: Adapter, value: Any, label: Any) -> Threshold | None:
    """The user's threshold: a probability of `label`, or an amount of a regressor's prediction."""
    if value is None:
        return None
    is_amount = adapter.probability is None
    if is_amount and (adapter.classes or is_a(final_step(adapter.model), "OutlierMixin")):
        raise ValueError(
            f"threshold is a probability, and the model ({model_name(adapter.model)}) gives none. "
            "Calibrate it, or pass a function that returns its score, with a threshold for that."
        )
    if adapter.labels and label is None:
        raise ValueError(
            f"threshold belongs to one label, so pass label= too: one of {listing(adapter.labels)}."
        )
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"threshold must be a finite number; got {value}.")
    number = real_number("threshold", value, -math.inf)
    if (not is_amount or adapter.link == "logistic") and not 0 < number < 1:
        hint = f" For {number:g}%, pass {number / 100:g}." if 1 < number < 100 else ""
        raise ValueError(
            f"threshold is a probability, so it must be above 0 and below 1; got {value}.{hint}"
        )
    if adapter.link == "exp" and number <= 0:
        raise ValueError(
            "threshold is an amount of the prediction, not of its log, and this model predicts "
            f"only positive amounts; got {value}."
        )
    return Threshold("prediction" if is_amount else "probability", number, label)


def declared_threshold(adapter: Adapter) -> Threshold | None:
    """The own rule of a model of two classes, not yet checked against its decisions."""
    if len(adapter.classes) != 2:
        return None
    found = set_threshold(adapter.model)
    if found is None and adapter.raw_cutoff is not None:
        found = Threshold("raw", adapter.raw_cutoff)
    if found is None:
        by_sign = adapter.probability is None or is_a(final_step(adapter.model), "BaseSVC")
        found = Threshold("raw", 0.0) if by_sign else Threshold("probability", 0.5)
    offered = found.units in adapter.available_units
    return found._replace(label=adapter.classes[1]) if offered else None


def decides_as_declared(adapter: Adapter) -> bool:
    """Whether that needs no trial, which would slow the first call of every method."""
    if adapter.predict is None or adapter.outputs > 1:
        return True  # it decides nothing itself
    by_share = is_a(final_step(adapter.model), "BaseForest", "BaseDecisionTree", "MLPClassifier")
    return (by_share or adapter.link == "sigmoid") and is_unaltered(adapter.model)


def set_threshold(model: Any) -> Threshold | None:
    """The second class's, if it was tuned or set. It can be changed without fitting again."""
    layer, last = threshold_layer(model), final_step(model)
    if layer is not None:
        return _of_wrapper(layer)
    if is_a(last, "StackingClassifier"):
        return set_threshold(last.final_estimator_)
    if booster_library(last) == "catboost":
        stored = last.get_metadata().get("binclass_probability_threshold")
        return None if stored is None else Threshold("probability", float(stored))
    return None


def _of_wrapper(wrapper: Any) -> Threshold:
    by_share = wrapper.response_method != "decision_function" and hasattr(wrapper, "predict_proba")
    if is_a(wrapper, "TunedThresholdClassifierCV"):
        value, positive = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        value, positive = wrapper.threshold, wrapper.pos_label
    value = (0.5 if by_share else 0.0) if isinstance(value, str) else float(value)
    is_first = positive is not None and positive == wrapper.classes_[0]
    if is_first:
        value = 1 - value if by_share else -value
    return Threshold("probability" if by_share else "raw", value, inclusive=not is_first)
