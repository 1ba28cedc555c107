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

from whyfit._arrays import Array, Bools, Floats
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.decisions import are_verdicts, decided_classes
from whyfit._predictor.readers import probing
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
    """That the prediction lie between `low` and `high`, both included; or, if `leave`, not."""

    model: BoundModel
    low: float
    high: float
    leave: bool = False

    @cached_property
    def answers(self) -> Memoized:
        """The model's predictions, kept: a call through a Pipeline takes longer than a search."""
        return Memoized(self.model.predict, np.float64)

    def holds(self, answers: Floats) -> Bools:
        return np.asarray(((self.low <= answers) & (answers <= self.high)) != self.leave)

    def met(self, rows: Floats) -> Bools:
        return self.holds(self.answers(rows))

    @property
    def span(self) -> str:
        low, high = show_number(self.low), show_number(self.high)
        if math.isinf(self.low) or math.isinf(self.high):
            return f"at most {high}" if math.isinf(self.low) else f"at least {low}"
        return f"between {low} and {high}"


@dataclass(frozen=True)
class Decision:
    """That the class at `position` be decided on, or, if `leave`, that any other be."""

    model: BoundModel
    position: int
    leave: bool = False

    def met(self, rows: Floats) -> Bools:
        return np.asarray((decided_classes(self.model, rows) == self.position) != self.leave)

    def side(self) -> Range | None:
        """The side of the cut-off that meets the goal, if the model has two classes and one."""
        if (cutoff := self.model.cutoff()) is None:
            return None
        second = self.model.in_units(cutoff.units, self.model.adapter.classes[1])
        if (self.position == 1) != self.leave:
            return Range(second, math.nextafter(cutoff.value, math.inf), math.inf)
        return Range(second, -math.inf, cutoff.value)


Goal = Range | Decision


def outcomes_of(model: BoundModel, rows: Floats) -> list[Goal]:
    """What the model decides for each row. A function of two whole answers decides too."""
    if model.adapter.classes:
        return [Decision(model, at) for at in decided_classes(model, rows).tolist()]
    decides = replace(model, units="prediction")
    answers = decides.predict(np.vstack([rows, probing.scattered(model.data)]))
    if not are_verdicts(answers):
        raise ValueError(
            f"The model predicts a number ({show_number(answers[0])} for this row), not a "
            "decision, so give a range of it: goal=(low, high), with None for an open end."
        )
    return [Range(decides, own, own) for own in answers[: len(rows)].tolist()]
