"""What an anchor holds in place: a class, or a range of the prediction."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._checks import goal_ends
from whyfit._masking.background import sample_rows
from whyfit._predictor.bound import BoundModel, quantity_of
from whyfit._predictor.decisions import are_verdicts, decided_classes
from whyfit._predictor.routing import choose_route
from whyfit._table import fingerprints, show_number

_ROWS_TRIED = 200


class Outcome(NamedTuple):
    model: BoundModel  # in the units, and with the label, that the outcome speaks of
    text: str
    holds: Callable[[Floats], Bools]
    ends: tuple[float, float] | None = None  # of a goal

    def through_trees(self, rows: Floats, known: Bools) -> Callable[[Floats], Bools]:
        """`holds`, through the model's trees if they give the `known` outcomes of these rows.

        That spares a search the model's overhead on each call. Nothing is certified this way.
        """
        model, cutoff = self.model, self.model.cutoff()
        if self.ends is not None:
            low, high = self.ends
        elif cutoff is None:
            return self.holds
        else:
            above = math.nextafter(cutoff.value, math.inf)
            low, high = (above, math.inf) if model.position else (-math.inf, cutoff.value)
            model = model.in_units(cutoff.units, model.adapter.classes[1])
        if (trees := choose_route(model, only="tree", quiet=True).structure) is None:
            return self.holds

        def holds(values: Floats) -> Bools:
            answers = trees.predict(values)
            return (answers >= low) & (answers <= high)

        return holds if np.array_equal(holds(rows), known) else self.holds


class Memoized:
    """Asks about each distinct row once. Rules that are alike share most of their mixed rows."""

    def __init__(self, holds: Callable[[Floats], Bools]) -> None:
        self._holds = holds
        self._prints, self._hits = np.empty(0, np.uint64), np.empty(0, bool)  # sorted by print

    def __call__(self, rows: Floats) -> Bools:
        prints, example, print_of = np.unique(fingerprints(rows), True, True)
        start, stop = (np.searchsorted(self._prints, prints, side) for side in ("left", "right"))
        new = start == stop
        if new.any():
            self._hits = np.insert(self._hits, start[new], self._holds(rows[example[new]]))
            self._prints = np.insert(self._prints, start[new], prints[new])
        return self._hits[np.searchsorted(self._prints, prints)][print_of]


def outcome_of(model: BoundModel, row: Floats, goal: Any) -> Outcome:
    if goal is not None:
        return _in_range(model, row, *goal_ends(goal))
    adapter = model.adapter
    if not adapter.classes:
        return _same_number(model, row)
    position = int(decided_classes(model, row)[0])
    if adapter.predict is None or adapter.outputs > 1:
        model = model.in_units("probability", adapter.classes[position])
        return _predicts(model, lambda rows: decided_classes(model, rows) == position)
    decides = model.in_units("prediction", adapter.classes[position])
    return _predicts(decides, lambda rows: decides.predict(rows) == 1)


def _predicts(model: BoundModel, holds: Callable[[Floats], Bools]) -> Outcome:
    label = repr(model.label) if isinstance(model.label, str) else f"label {model.label}"
    return Outcome(model, f"the model predicts {label}", holds)


def _same_number(model: BoundModel, row: Floats) -> Outcome:
    """For a function that answers with one of two whole numbers."""
    answers = model.predict(np.vstack([row, sample_rows(model.data, _ROWS_TRIED, 0)]))
    own = answers[0]
    if not are_verdicts(answers):
        raise ValueError(
            f"The model predicts a number ({show_number(own)} for this row), so say which range "
            "the rule should keep it in: goal=(low, high), with None for an open end."
        )
    text = f"the model predicts {show_number(own)}"
    return Outcome(model, text, lambda rows: model.predict(rows) == own)


def _in_range(model: BoundModel, row: Floats, low: float, high: float) -> Outcome:
    quantity = quantity_of(model)
    if math.isinf(low) or math.isinf(high):
        span = f"at most {show_number(high)}" if math.isinf(low) else f"at least {show_number(low)}"
    else:
        span = f"from {show_number(low)} to {show_number(high)}"
    own = model.predict(row)[0]
    if not low <= own <= high:
        raise ValueError(
            f"goal asks that the {quantity} be {span}, but this row's is {show_number(own)}. An "
            "anchor explains what the model does say, so give a range that holds it."
        )

    def holds(rows: Floats) -> Bools:
        answers = model.predict(rows)
        return (answers >= low) & (answers <= high)

    return Outcome(model, f"the {quantity} is {span}", holds, (low, high))
