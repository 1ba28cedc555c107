"""What the searches from some rows share, set up once: constraints, goals and the model's parts."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes, goal_ends, listing
from whyfit._counterfactuals.constraints import Constraints
from whyfit._counterfactuals.describing import ALREADY_MET, changes_of, shortage, strangeness
from whyfit._counterfactuals.dummies import Folding, folded
from whyfit._counterfactuals.profile import Profile, profile_of
from whyfit._counterfactuals.score_goal import score_goal_of
from whyfit._counterfactuals.solving import solve
from whyfit._counterfactuals.space import Contradiction, Limits, SearchSpace
from whyfit._predictor.bound import BoundModel, Tally
from whyfit._predictor.decisions import label_is_wanted
from whyfit._predictor.goals import Decision, Goal, Range, outcomes_of
from whyfit._results.examples import Change

_REACH = 10.0  # lengths of a column's range, beyond each end of it


class SearchRequest(NamedTuple):
    """The checked arguments of one of the three public functions."""

    kind: Literal["counterfactual", "recourse", "adversarial"]
    goal: Any
    constraints: Constraints | None
    n: int
    budget: int
    seed: int


class Solved(NamedTuple):
    """What came of one row, in plain numbers and text."""

    rows: Floats  # cheapest first
    said: Floats  # the prediction for the row itself, and then for each of those
    costs: Floats
    changes: tuple[tuple[Change, ...], ...]
    proved: bool
    algorithm: str
    reason: str | None
    notes: tuple[str, ...]  # on the model
    remarks: tuple[str, ...]  # on this row's answer
    evaluations: int


class Problem:
    """A row's answer depends on no other row, so any process may give it, in any order."""

    def __init__(self, plain: BoundModel, rows: Floats, request: SearchRequest) -> None:
        self.plain, self._rows, self.request = plain, rows, request
        self._profile, (model, self._folding) = profile_of(plain), folded(plain, rows)
        self._limits = Limits(request.constraints, self._folding, self._profile)
        if request.kind == "adversarial":
            reach = _reach(model, self._folding, self._profile)
            self._limits = Limits(request.constraints, self._folding, self._profile, reach)
        if names := self._limits.withheld():
            model.notes.add(
                f"The rare levels of {listing(names)} were not allowed, since they could identify "
                "someone. To allow one, list it in bounds."
            )
        self._model, self._starts = model, self._folding.fold(rows)
        self.goals = _goals(model, self._starts, request)
        self._restated = {
            aim: score_goal_of(aim, self._starts) for aim in dict.fromkeys(self.goals)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """What is read from a model cannot be pickled, so another process sets itself up."""
        return Problem, (replace(self.plain, cache={}), self._rows, self.request)

    def model_for(self, at: int) -> BoundModel:
        """With notes and a tally of its own. With no label, the row's own class stands for one."""
        model, goal = replace(self._model, notes=Notes(), sent=Tally()), self.goals[at]
        if isinstance(goal, Decision) and model.label is None:
            return replace(model, label=model.adapter.classes[goal.position])
        return model

    def already_met(self) -> dict[int, Solved]:
        """For one goal that all rows share: those that need no search, by position."""
        places = np.flatnonzero(self.goals[0].met(self._starts))
        said = self._model.predict(self._starts[places]) if len(places) else np.empty(0)
        return {
            at: self._unsearched(said[[place]], "already_met", ALREADY_MET)
            for place, at in enumerate(places.tolist())
        }

    def _unsearched(self, said: Floats, reason: str, remark: str) -> Solved:
        return Solved(
            self._rows[:0], said, said[:0], (), True, "no search", reason, (), (remark,), 1
        )

    def solve(self, at: int) -> Solved:
        kind, given, _, count, budget, seed = self.request
        model, shared = self.model_for(at), self.goals[at]
        try:
            space = SearchSpace(model.schema, self._starts[at], self._limits)
        except Contradiction as error:
            if kind != "recourse":
                raise
            return self._unsearched(model.predict(self._starts[[at]]), "out_of_bounds", str(error))
        goal = replace(shared, model=replace(shared.model, notes=model.notes, sent=model.sent))
        restated, unsure = self._restated[shared], given is not None and kind != "recourse"
        answers = solve(
            goal, restated, space, self._profile, count, budget, seed, may_be_met=unsure
        )
        both, rows = np.vstack([space.row, answers.rows]), self._folding.unfold(answers.rows)
        if isinstance(goal, Range) and goal.model.units == model.units:
            said = goal.answers(both)
        else:
            said = model.predict(both)
        reason, note = shortage(goal, space, answers, count, budget)
        remarks = [note] if note else []
        if kind != "adversarial":
            remarks += strangeness(self.plain.schema, self._rows[at], self._profile, rows)
        changes = tuple(changes_of(space, self._folding, self._profile, r) for r in answers.rows)
        return Solved(
            *(rows, said, space.costs(answers.rows), changes, answers.proved, answers.algorithm),
            *(reason, tuple(model.notes), tuple(remarks), model.sent.rows),
        )


def _goals(model: BoundModel, rows: Floats, request: SearchRequest) -> list[Goal]:
    """Each row's goal: the one that was given, or else the method's own."""
    if request.goal is not None:
        ends = goal_ends(request.goal, " For a class, leave it out and set the predictor's label.")
        return [Range(model, *ends)] * len(rows)
    if request.kind == "recourse":
        return [_favourable(model, rows)] * len(rows)
    goals = [own.opposite() for own in outcomes_of(model, rows)]
    if request.kind == "counterfactual" and model.label is not None and model.adapter.classes:
        label = Decision(model, model.position)
        return [goal if goal == label.opposite() else label for goal in goals]
    return goals


def _favourable(model: BoundModel, rows: Floats) -> Goal:
    """To be rid of the label, unless the names of the classes say that people want it.

    It never depends on the rows, since a batch may hold only accepted ones.
    """
    if model.adapter.classes:
        return Decision(model, model.position, leave=not label_is_wanted(model))
    if (rule := model.threshold()) is not None:
        return Range.above(model, rule).opposite()
    answers = {own.low for own in outcomes_of(model, rows) if isinstance(own, Range)}
    if not answers <= {0, 1}:
        raise ValueError(
            f"The model answers {listing(sorted(answers))}, and whyfit cannot tell which answer "
            "people want. Say so, as in goal=(1, 1)."
        )
    return Range(replace(model, units="prediction"), 1, 1, leave=True)


def _reach(model: BoundModel, folding: Folding, profile: Profile) -> float:
    """How far beyond the data numbers may go: nowhere, if the model fails there, as one that takes
    logarithms does.
    """
    space = SearchSpace(model.schema, model.data[0], Limits(None, folding, profile, _REACH))
    ends: Floats = np.tile(space.row, (2, 1))
    for at in space.movable:
        if space.axes[at].levels is None:
            ends[:, at] = space.axes[at].low, space.axes[at].high
    if model.label is None and model.adapter.labels:
        model = replace(model, label=model.adapter.labels[0])
    try:
        with np.errstate(all="ignore"):
            model.predict(ends)
    except ValueError:
        model.notes.add(
            "The model fails far outside the data, so numbers kept to the data's range."
        )
        return 0.0
    return _REACH
