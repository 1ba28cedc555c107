"""What a model may say of a row: a range of its prediction, or a decision.

An anchor holds such a goal in place, and a counterfactual reaches one. `met` is always the model's
own verdict.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Array, Bools, Floats
from whyfit._predictor.bound import BoundModel, quantity_of
from whyfit._predictor.decisions import are_verdicts, decided_classes
from whyfit._predictor.readers import probing
from whyfit._predictor.thresholds import Threshold
from whyfit._table import fingerprints, show_number


class Memoized:
    """A function of rows that is asked about each distinct row once."""

    def __init__(self, function: Callable[[Floats], Array], dtype: Any = bool) -> None:
        self._function = function
        self._prints, self._answers = np.empty(0, np.uint64), np.empty(0, dtype)  # sorted by print

    def __call__(self, rows: Floats) -> Array:
        prints, example, print_of = np.unique(fingerprints(rows), True, True)
        start, stop = (np.searchsorted(self._prints, prints, side) for side in ("left", "right"))
        new = start == stop
        if new.any():
            self._answers = np.insert(self._answers, start[new], self._function(rows[example[new]]))
            self._prints = np.insert(self._prints, start[new], prints[new])
        return self._answers[np.searchsorted(self._prints, prints)][print_of]


@dataclass(frozen=True)
class Range:
    """That the prediction lie between `low` and `high`; or, if `leave`, not.

    Both ends belong to it, unless it is `strict`, as one side of a threshold is.
    """

    model: BoundModel
    low: float
    high: float
    leave: bool = False
    strict: bool = False

    @classmethod
    def above(cls, model: BoundModel, rule: Threshold) -> "Range":
        """The side on which the model decides for the threshold's label."""
        own = model.in_units(rule.units, rule.label)
        return cls(own, rule.value, math.inf, strict=not rule.inclusive)

    @cached_property
    def answers(self) -> Memoized:
        """The model's predictions, kept: a call through a Pipeline takes longer than a search."""
        return Memoized(self.model.predict, np.float64)

    def holds(self, answers: Floats) -> Bools:
        before = np.less if self.strict else np.less_equal
        return np.asarray((before(self.low, answers) & before(answers, self.high)) != self.leave)

    def met(self, rows: Floats) -> Bools:
        return self.holds(self.answers(rows))

    def opposite(self) -> "Range":
        if math.isfinite(self.low) and math.isfinite(self.high):
            return replace(self, leave=not self.leave)
        low, high = (-math.inf, self.low) if math.isinf(self.high) else (self.high, math.inf)
        return Range(self.model, low, high, strict=not self.strict)

    @property
    def span(self) -> str:
        """Such as ``at most 8%``."""
        low, high = (show_answer(self.model, end, 6) for end in (self.low, self.high))
        if math.isinf(self.low):
            return f"{'below' if self.strict else 'at most'} {high}"
        if math.isinf(self.high):
            return f"{'above' if self.strict else 'at least'} {low}"
        return f"between {low} and {high}"


@dataclass(frozen=True)
class Decision:
    """That the class at `position` be decided on, or, if `leave`, that any other be."""

    model: BoundModel
    position: int
    leave: bool = False

    def met(self, rows: Floats) -> Bools:
        return np.asarray((decided_classes(self.model, rows) == self.position) != self.leave)

    def opposite(self) -> "Decision":
        return replace(self, leave=not self.leave)

    def side(self) -> Range | None:
        """The side of the threshold that meets the goal, if the threshold alone settles it."""
        rule, classes = self.model.threshold(), self.model.adapter.classes
        if rule is None:
            return None
        is_its_label = classes[self.position] == rule.label
        if len(classes) > 2 and not is_its_label:
            return None
        above = Range.above(self.model, rule)
        return above if is_its_label != self.leave else above.opposite()

    @property
    def rule(self) -> str:
        """The threshold in force, in brackets to follow the decision's own words."""
        if (side := self.side()) is not None:
            return f" ({quantity_of(side.model)} {side.span})"
        return f" (threshold: {rule})" if (rule := self.model.threshold()) else ""


Goal = Range | Decision


def outcomes_of(model: BoundModel, rows: Floats) -> list[Goal]:
    """What the model decides for each row: a class, a threshold's side, or one of two numbers."""
    if model.adapter.classes:
        return [Decision(model, at) for at in decided_classes(model, rows).tolist()]
    if (rule := model.threshold()) is not None:
        above = Range.above(model, rule)
        return [above if is_above else above.opposite() for is_above in above.met(rows)]
    decides = replace(model, units="prediction")
    answers = decides.predict(np.vstack([rows, probing.scattered(model.data)]))
    if not are_verdicts(answers):
        raise ValueError(
            f"The model predicts a number, such as {show_number(answers[0])}, and no decision. "
            "Give a range of it, as goal=(low, high) with None for an open end, or the amount "
            "above which it decides, as p.replace(threshold=...)."
        )
    return [Range(decides, own, own) for own in answers[: len(rows)].tolist()]


def show_answer(model: BoundModel, value: float, digits: int = 4) -> str:
    """A number in the model's units. A score is followed by its probability or amount."""
    if model.units == "probability":
        return f"{show_number(100 * value, digits)}%"
    text = show_number(value, digits)
    if model.link_name == "log":
        return f"{text} (a prediction of {show_number(math.exp(min(value, 700)))})"
    if model.units == "raw" and model.adapter.probability and model.adapter.link == "sigmoid":
        value *= model.adapter.scale
    elif model.units != "log_odds":
        return text
    return f"{text} (a probability of {show_number(100 * special.expit(value), 3)}%)"
