"""A goal restated in the scores of a model's trees or linear terms.

A link is monotone, so a range of the prediction is a range of the score before it. A decision
between two classes is one side of a cut in the score, and among more it is having the largest
score. The model's own answers on a sample confirm the restatement before it is used.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._counterfactuals.goals import ROWS_TRIED, Decision, Goal, Range, sampled_decisions
from whyfit._counterfactuals.margin import Margin
from whyfit._masking.background import sample_rows
from whyfit._predictor.bound import BoundModel, per_output, per_predictor
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Structure, Unreadable, side_by_side
from whyfit._trees.links import Link


class ScoreGoal(NamedTuple):
    """The goal is met where the scores of `structure` are within `margin`."""

    structure: Structure
    margin: Margin
    cache: dict[Any, Any]  # for what a search derives from the structure, between calls


class Found(NamedTuple):
    """`proved` says that no row is cheaper or, with no row, that none exists."""

    row: Floats | None
    proved: bool


def score_goal_of(goal: Goal, row: Floats) -> ScoreGoal | None:
    """None if the model must be treated as a black box."""
    if isinstance(goal, Range):
        return _for_range(goal, row)
    return _for_decision(goal, row) if isinstance(goal, Decision) else None


def reproduces(structure: Structure, goal: Goal, row: Floats, inputs: Floats) -> bool:
    """Whether a range's structure gives the model's own answer for a row with these inputs."""
    if not isinstance(goal, Range) or _is_of_decision(goal):
        return True  # a decision's structure was checked on the row when it was read
    known = replace(structure, inputs=replace(structure.inputs, of=lambda _: inputs))
    try:
        known.check(row[None], goal.answers(row[None]))
    except Unreadable as reason:
        goal.model.note_black_box(reason)
        return False
    return True


def _is_of_decision(goal: Range) -> bool:
    """Whether the range is one of a classifier's 0 or 1, and so a decision in disguise."""
    adapter = goal.model.adapter
    return goal.model.units == "prediction" and bool(adapter.classes) and adapter.outputs == 1


@per_output
def _output_cache(model: BoundModel) -> dict[str, Any]:
    return {}


@per_predictor
def _decision_cache(model: BoundModel) -> dict[str, Any]:
    return {}


def _read(model: BoundModel, *matrices: Floats) -> Structure | None:
    """The structure, checked on these rows and, the first time, on a sample of the data."""
    cache = _output_cache(model)
    if not cache.get("checked"):
        matrices = (np.vstack([*matrices, sample_rows(model.data, ROWS_TRIED, 0)]),)
    structure = choose_route(model, *matrices).structure
    if structure is not None:
        cache["checked"] = True
    return structure


def _for_range(goal: Range, row: Floats) -> ScoreGoal | None:
    model = goal.model
    if _is_of_decision(goal):
        no, yes = (goal.low <= answer <= goal.high for answer in (0, 1))
        return None if no == yes else _for_decision(Decision(model, model.position, no), row)
    structure = _read(model)
    if structure is None:
        return None
    low, high = (_before_link(structure.link, end) for end in (goal.low, goal.high))
    return ScoreGoal(
        structure, Margin(structure.link.position, low, high, False), _output_cache(model)
    )


def _before_link(link: Link, end: float) -> float:
    """One end of a range on the score's scale; for a softmax, on that of the class's lead."""
    if link.name in ("sigmoid", "softmax"):
        return float(special.logit(np.clip(end, 0, 1)))
    if link.name == "exp":
        return math.log(end) if end > 0 else -math.inf
    return float(special.expit(end)) if link.name == "logit" else end


def _for_decision(goal: Decision, row: Floats) -> ScoreGoal | None:
    model, classes = goal.model, goal.model.adapter.classes
    units: Any = "probability" if model.adapter.probability is not None else "raw"
    if units not in model.adapter.available_units:
        return None
    cutoff = model.cutoff()
    if model.adapter.raw is not None and model.adapter.link not in ("sigmoid", "softmax"):
        units = "raw"
    if cutoff is not None and cutoff.units == "raw":
        units = "raw"
    first = _read(model.in_units(units, classes[-1]), row[None])
    if first is None:
        return None
    cache = _decision_cache(model)
    cut = 0.5 if units == "probability" and first.link.is_identity else 0.0
    if cutoff is not None and cutoff.units == units:
        cut = _before_link(first.link, cutoff.value)
    if not math.isfinite(cut):
        return None
    if "structure" not in cache:
        cache["structure"] = _deciding(model, units, first, cut, row)
    if cache["structure"] is None:
        return None
    if len(classes) == 2:
        position, rises = 0, (goal.position == 1) != goal.leave
    else:
        position, rises, cut = goal.position, not goal.leave, 0.0
    low, high = (cut, math.inf) if rises else (-math.inf, cut)
    return ScoreGoal(cache["structure"], Margin(position, low, high, True), cache)


def _deciding(
    model: BoundModel, units: Any, last: Structure, cut: float, row: Floats
) -> Structure | None:
    """Scores whose largest is the model's decision (one score: its side of `cut`), if any."""
    classes, structure = model.adapter.classes, last
    if len(classes) > 2 and last.link.name != "softmax":
        parts = [_read(model.in_units(units, label), row[None]) for label in classes]
        read = [part for part in parts if part is not None]
        if len(read) < len(parts) or (stacked := side_by_side(read)) is None:
            return None
        structure = stacked
    rows, decided = sampled_decisions(model)
    scores = structure.scores(rows)
    if len(classes) == 2:
        scores = np.column_stack([np.full(len(rows), cut), scores[:, 0]])
    behind = scores.max(axis=1) - scores[np.arange(len(rows)), decided]
    if (behind > 10 * structure.precision * (1 + np.abs(scores).max())).any():
        model.notes.add(
            "The model was treated as a black box, because its scores do not give its decisions."
        )
        return None
    return structure
