"""A goal restated in the scores of a model's trees or linear terms."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._examples.recourse.goals import ROWS_TRIED, Decision, Goal, Range, sampled_decisions
from whyfit._kernels.links import Link
from whyfit._kernels.recourse.margin import Margin
from whyfit._kernels.trees import walk
from whyfit._kernels.trees.ensemble import Trees
from whyfit._model.bound import BoundModel
from whyfit._model.structure import LinearModel, TreeModel, Unreadable
from whyfit._removal.background import sample_rows

Structure = TreeModel | LinearModel


class Insides(NamedTuple):
    structure: Structure
    margin: Margin
    kept: dict[Any, Any]  # the solver's own cache for this structure


class Found(NamedTuple):
    """`proved` says that no row is cheaper or, with no row, that none exists."""

    row: Floats | None
    proved: bool


def insides_of(goal: Goal, row: Floats) -> Insides | None:
    """None if the model must be treated as a black box."""
    if isinstance(goal, Range):
        return _for_range(goal, row)
    return _for_decision(goal, row) if isinstance(goal, Decision) else None


def scores_of(structure: Structure, rows: Floats) -> Floats:
    inputs = structure.inputs.of(rows)
    if isinstance(structure, TreeModel):
        return walk.scores(structure.trees, inputs)
    return inputs @ structure.weights + structure.intercept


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
    adapter = goal.model.adapter
    return goal.model.units == "prediction" and bool(adapter.classes) and adapter.outputs == 1


def _read(model: BoundModel, *matrices: Floats) -> Structure | None:
    key = ("recourse checked", model.units, model.position)
    if key not in model.cache:
        matrices = (np.vstack([*matrices, sample_rows(model.data, ROWS_TRIED, 0)]),)
    structure = model.trees(*matrices) or model.linear(*matrices)
    if structure is not None:
        model.cache[key] = True
    return structure


def _for_range(goal: Range, row: Floats) -> Insides | None:
    model = goal.model
    if _is_of_decision(goal):
        no, yes = (goal.low <= answer <= goal.high for answer in (0, 1))
        return None if no == yes else _for_decision(Decision(model, model.position, no), row)
    structure = _read(model)
    if structure is None:
        return None
    low, high = (_before_link(structure.link, end) for end in (goal.low, goal.high))
    kept = model.cache.setdefault(("recourse", model.units, model.position), {})
    return Insides(structure, Margin(structure.link.position, low, high, False), kept)


def _before_link(link: Link, end: float) -> float:
    if link.name in ("sigmoid", "softmax"):
        return float(special.logit(np.clip(end, 0, 1)))
    if link.name == "exp":
        return math.log(end) if end > 0 else -math.inf
    return float(special.expit(end)) if link.name == "logit" else end


def _for_decision(goal: Decision, row: Floats) -> Insides | None:
    model, classes = goal.model, goal.model.adapter.classes
    units: Any = "probability" if model.adapter.probability is not None else "raw"
    if units not in model.adapter.available_units:
        return None
    if model.adapter.raw is not None and model.adapter.link not in ("sigmoid", "softmax"):
        units = "raw"
    first = _read(model.in_units(units, classes[-1]), row[None])
    if first is None:
        return None
    kept = model.cache.setdefault(("recourse", "decision"), {})
    cut = 0.5 if units == "probability" and first.link.is_identity else 0.0
    if "structure" not in kept:
        kept["structure"] = _deciding(model, units, first, cut, row)
    if kept["structure"] is None:
        return None
    if len(classes) == 2:
        position, rises = 0, (goal.position == 1) != goal.leave
    else:
        position, rises, cut = goal.position, not goal.leave, 0.0
    low, high = (cut, math.inf) if rises else (-math.inf, cut)
    return Insides(kept["structure"], Margin(position, low, high, True), kept)


def _deciding(
    model: BoundModel, units: Any, last: Structure, cut: float, row: Floats
) -> Structure | None:
    """Scores whose largest is the model's decision (one score: its side of `cut`), if any."""
    classes, structure = model.adapter.classes, last
    if len(classes) > 2 and last.link.name != "softmax":
        parts = [_read(model.in_units(units, label), row[None]) for label in classes]
        stacked = _stacked(parts)
        if stacked is None:
            return None
        structure = stacked
    rows, decided = sampled_decisions(model)
    scores = scores_of(structure, rows)
    if len(classes) == 2:
        scores = np.column_stack([np.full(len(rows), cut), scores[:, 0]])
    behind = scores.max(axis=1) - scores[np.arange(len(rows)), decided]
    if (behind > 10 * structure.precision * (1 + np.abs(scores).max())).any():
        model.notes.add(
            "The model was treated as a black box, because it does not decide on its likeliest "
            "class; give its threshold as goal=(low, high) for an exact search."
        )
        return None
    return structure


def _stacked(parts: list[Any]) -> Structure | None:
    """One structure with a score for each class, where all take the same inputs."""
    first: Structure | None = parts[0]
    if first is None or any(type(part) is not type(first) for part in parts):
        return None
    if not all(np.array_equal(part.inputs.owner, first.inputs.owner) for part in parts):
        return None
    if isinstance(first, LinearModel):
        weights = np.hstack([part.weights for part in parts])
        return replace(first, weights=weights, intercept=np.hstack([p.intercept for p in parts]))
    each: list[Trees] = [part.trees for part in parts]
    if not all(np.array_equal(trees.feature, each[0].feature) for trees in each):
        return None
    if len(each[0].words) or any(not np.array_equal(t.threshold, each[0].threshold) for t in each):
        return None
    size = each[0].starts[-1]
    shifts = size * np.arange(len(each), dtype=np.int32)[:, None]
    joined = Trees(*(np.concatenate(arrays) for arrays in zip(*each, strict=True)))._replace(
        starts=np.append(each[0].starts[:-1] + shifts, size * len(each)).astype(np.int32),
        score=np.repeat(np.arange(len(each), dtype=np.int32), len(each[0].score)),
        right=(each[0].right + shifts).ravel(),
    )
    return replace(first, trees=joined)
