"""What a changed row must achieve: a range of the prediction, or another decision.

Each goal has `met`, the model's own verdict on a few rows, and `gaps`, which guides a search: it is
zero or less where the goal is met, and smaller for rows that are nearer to it.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import goal_ends
from whyfit._masking.background import sample_rows
from whyfit._predictor.bound import BoundModel, per_predictor, quantity_of
from whyfit._predictor.decisions import are_verdicts, decided_classes
from whyfit._predictor.wrappers import is_unaltered
from whyfit._table import show_number

ROWS_TRIED = 500
_TINY = 1e-300


@dataclass(frozen=True)
class Range:
    """That the prediction lie between `low` and `high`, both included."""

    model: BoundModel
    low: float
    high: float
    _answers: dict[bytes, float] = field(default_factory=dict)

    def answers(self, rows: Floats) -> Floats:
        """Predictions for a few rows, kept: on a wide table a call takes longer than a search."""
        if new := {row.tobytes(): row for row in rows if row.tobytes() not in self._answers}:
            said = self.model.predict(np.array(list(new.values())))
            self._answers.update(zip(new, said.tolist(), strict=True))
        return np.array([self._answers[row.tobytes()] for row in rows])

    def met(self, rows: Floats) -> Bools:
        answers = self.answers(rows)
        return (self.low <= answers) & (answers <= self.high)

    def gaps(self, rows: Floats) -> Floats:
        """How far rows are from the goal; zero or less where they reach it."""
        answers = self.model.predict(rows)
        return np.asarray(np.maximum(self.low - answers, answers - self.high))

    def __str__(self) -> str:
        low, high = show_number(self.low), show_number(self.high)
        span = f"between {low} and {high}"
        if math.isinf(self.low) or math.isinf(self.high):
            span = f"to at most {high}" if math.isinf(self.low) else f"to at least {low}"
        return f"bring the {quantity_of(self.model)} {span}"


@dataclass(frozen=True)
class Decision:
    """That the class at `position` be decided on, or, if `leave`, that any other be."""

    model: BoundModel
    position: int
    leave: bool

    def met(self, rows: Floats) -> Bools:
        return np.asarray((decided_classes(self.model, rows) == self.position) != self.leave)

    def gaps(self, rows: Floats) -> Floats:
        """The distance from the decision boundary, in the best units that the model offers."""
        if (cutoff := self.model.cutoff()) is not None and is_unaltered(self.model.adapter.model):
            return self._gaps_from_cutoff(rows, cutoff.units, cutoff.value)
        if self.model.adapter.probability is None:
            return self._gaps_without_probability(rows)
        shares = self.model.probabilities(rows)
        lead = shares[:, self.position] - np.delete(shares, self.position, axis=1).max(axis=1)
        if not _takes_likeliest(self.model):
            return np.where(self.met(rows), 0.0, 2 + (lead if self.leave else -lead))
        met = (shares.argmax(axis=1) == self.position) != self.leave
        # In log-odds a saturated model still shows which way to go.
        own = np.log(np.maximum(shares[:, self.position], 1e-12))
        lead = own - np.log(np.maximum(shares[:, self.position] - lead, 1e-12))
        return np.asarray(np.where(met, -np.abs(lead), np.abs(lead) + _TINY))

    def _gaps_from_cutoff(self, rows: Floats, units: Any, cut: float) -> Floats:
        answers = self.model.in_units(units, self.model.adapter.classes[1]).predict(rows)
        met = (answers > cut) == ((self.position == 1) != self.leave)
        # Ties and rounding are for the model itself to settle.
        if (tied := np.isclose(answers, cut, rtol=1e-7, atol=1e-12)).any():
            met[tied] = self.met(rows[tied])
        if units == "probability":  # in log-odds a saturated model still shows which way to go
            answers, cut = (special.logit(np.clip(x, 1e-12, 1 - 1e-12)) for x in (answers, cut))
        distance: Floats = np.abs(answers - cut)
        return np.where(met, -distance, distance + _TINY)

    def _gaps_without_probability(self, rows: Floats) -> Floats:
        met = self.met(rows)
        if self.model.adapter.raw is None:
            return np.where(met, 0.0, 1.0)
        own = self.model.in_units("raw", self.model.adapter.classes[self.position]).predict(rows)
        if len(self.model.adapter.classes) == 2:
            return np.where(met, 0.0, np.abs(own) + _TINY)
        return np.where(met, 0.0, np.logaddexp(0, own if self.leave else -own) + _TINY)

    def __str__(self) -> str:
        classes = self.model.adapter.classes
        if self.leave and len(classes) > 2:
            return f"make the model decide anything but {classes[self.position]!r}"
        wanted = classes[1 - self.position if self.leave else self.position]
        return f"make the model decide {wanted!r}"


@dataclass(frozen=True)
class Different:
    """That a function whose two answers stand for decisions give another one."""

    model: BoundModel
    own: float

    def met(self, rows: Floats) -> Bools:
        return np.asarray(self.model.predict(rows) != self.own)

    def gaps(self, rows: Floats) -> Floats:
        return np.where(self.met(rows), 0.0, 1.0)

    def __str__(self) -> str:
        return f"make the model say anything but {show_number(self.own)}"


Goal = Range | Decision | Different


@per_predictor
def sampled_decisions(model: BoundModel) -> tuple[Floats, Ints]:
    rows = sample_rows(model.data, ROWS_TRIED, 0)
    return rows, decided_classes(model, rows)


@per_predictor
def _takes_likeliest(model: BoundModel) -> bool:
    """Whether the model decided on its likeliest class for a sample of the data."""
    if model.adapter.predict is None or model.adapter.outputs > 1:
        return True
    if not is_unaltered(model.adapter.model):  # its own cut-off could lie between any two rows
        return False
    rows, decided = sampled_decisions(model)
    return np.array_equal(model.probabilities(rows).argmax(axis=1), decided)


def goal_of(model: BoundModel, row: Floats, goal: Any, *, towards_label: bool) -> Goal:
    """With `towards_label`, a row that lacks the predictor's label is to get that one."""
    if goal is not None:
        return Range(model, *goal_ends(goal, " To aim at a class, use p.replace(label=...)."))
    if model.adapter.classes:
        decided = int(decided_classes(model, row[None])[0])
        if towards_label and model.label is not None and model.position != decided:
            return Decision(model, model.position, leave=False)
        return Decision(model, decided, leave=True)
    decides = replace(model, units="prediction")
    answers = decides.predict(np.vstack([row, sample_rows(model.data, 100, 0)]))
    if not are_verdicts(answers):
        raise ValueError(
            f"The model predicts a number ({show_number(answers[0])} for this row), not a "
            "decision, so say where it should end up: goal=(low, high), with None for an open end."
        )
    return Different(decides, float(answers[0]))
