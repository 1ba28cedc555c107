"""A goal restated in the scores of a model's trees or linear terms.

A link is monotone, and so is the calibration of one score, so a range of the prediction is a range
of the score before it. A decision between two classes is one side of a cut in the score, and among
more it is having the largest score. The model's own answers on a sample confirm the restatement
before it is used.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._counterfactuals.gaps import ROWS_TRIED
from whyfit._counterfactuals.margin import Margin
from whyfit._masking.background import sample_rows
from whyfit._predictor.adapter import Units
from whyfit._predictor.bound import BoundModel, per_output, per_predictor
from whyfit._predictor.decisions import decided_classes
from whyfit._predictor.goals import Decision, Goal, Range
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Structure, Unreadable, side_by_side
from whyfit._predictor.thresholds import Threshold
from whyfit._trees.links import Link

# Probit, complementary log-log, and the straight line of a modified Huber loss.
_USUAL_LINKS: tuple[Callable[[Any], Any], ...] = (
    special.ndtri,
    lambda p: np.log(-np.log1p(-p)),
    np.asarray,
)
_CURVE_ROUNDING = 1e-13  # a flat part this near an end of the goal is taken to lie on it


@dataclass(frozen=True, eq=False)
class Checked:
    """A structure that gave the model's answers on a sample. Its identity can key a cache."""

    structure: Structure


class ScoreGoal(NamedTuple):
    """The goal is met where the scores of the structure are within `margin`."""

    scores: Checked
    margin: Margin


class Found(NamedTuple):
    """`proved` says that no row is cheaper or, with no row, that none exists."""

    row: Floats | None
    proved: bool


def score_goal_of(goal: Goal, rows: Floats) -> ScoreGoal | None:
    """For searches from these rows. None if the model must be treated as a black box."""
    try:
        return _for_range(goal, rows) if isinstance(goal, Range) else _for_decision(goal, rows)
    except Unreadable:  # whatever raised it has left a note
        return None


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
def _checked(model: BoundModel) -> Checked:
    return Checked(choose_route(model, sample_rows(model.data, ROWS_TRIED, 0)).require())


def _for_range(goal: Range, rows: Floats) -> ScoreGoal | None:
    model = goal.model
    if goal.leave:
        return None
    if _is_of_decision(goal):
        no, yes = goal.holds(np.arange(2.0)).tolist()
        return None if no == yes else _for_decision(Decision(model, model.position, no), rows)
    link = _invertible_link(model)
    low, high = _scores_between(link, goal.low, goal.high, goal.strict)
    return ScoreGoal(_checked(model), Margin(link.position, low, high, False))


def _invertible_link(model: BoundModel, *matrices: Floats) -> Link:
    structure = choose_route(model, *matrices).require()
    link, count = structure.link, structure.n_scores
    if link.steps and count > 1:
        _give_up(model, f"a curve joins {count} scores of its members, so no one cut is the goal")
    if link.steps and link.directions(1) != (1,):
        _give_up(model, "the curve that follows its score is not known to rise throughout")
    return link


def _give_up(model: BoundModel, why: str) -> NoReturn:
    reason = Unreadable(why)
    model.note_black_box(reason)
    raise reason


def _scores_between(link: Link, low: float, high: float, strict: bool) -> tuple[float, float]:
    """A calibration curve has flat parts, so there it matters whether the ends count."""
    if not link.steps:
        return _before_link(link, low), _before_link(link, high)

    def inset(end: float, way: int) -> float:
        if not math.isfinite(end):
            return end
        return end + (way if strict else -way) * max(_CURVE_ROUNDING * abs(end), math.ulp(0.0))

    return link.scores_between(inset(low, 1), inset(high, -1))


def _before_link(link: Link, end: float) -> float:
    """One end of a range on the score's scale; for a softmax, on that of the class's lead."""
    if link.name in ("sigmoid", "softmax"):
        return float(special.logit(np.clip(end, 0, 1)))
    if link.name == "exp":
        return math.log(end) if end > 0 else -math.inf
    return float(special.expit(end)) if link.name == "logit" else end


def _for_decision(goal: Decision, rows: Floats) -> ScoreGoal | None:
    adapter, cutoff = goal.model.adapter, goal.model.threshold(goal.model.adapter.classes[-1])
    by_score = adapter.raw is not None and adapter.link not in ("sigmoid", "softmax")
    if cutoff is not None and goal.model.given_threshold is not None:
        cutoff = _in_raw_score(goal.model, cutoff) if by_score else None
        if cutoff is None:  # then the decision is a range of the probability, or has no one margin
            if (side := goal.side()) is None:
                return None
            choose_route(side.model, rows).require()
            return _for_range(side, rows)
    by_score |= adapter.probability is None or (cutoff is not None and cutoff.units == "raw")
    units: Units = "raw" if by_score else "probability"
    if units not in adapter.available_units:
        return None
    model = goal.model.in_units(units, adapter.classes[-1])
    link = _invertible_link(model, rows)
    level, strict = 0.5 if units == "probability" else 0.0, True
    if cutoff is not None and cutoff.units == units:
        level, strict = cutoff.value, not cutoff.inclusive
    cut = _scores_between(link, level, math.inf, strict)[0]
    if link.steps and not math.isfinite(cut):
        _give_up(model, "the curve that follows its score never crosses the threshold")
    if not math.isfinite(cut):
        return None
    if len(adapter.classes) == 2:
        position, rises = 0, (goal.position == 1) != goal.leave
    else:
        position, rises, cut = goal.position, not goal.leave, 0.0
    low, high = (cut, math.inf) if rises else (-math.inf, cut)
    return ScoreGoal(_deciding(model, cut), Margin(position, low, high, True))


@per_predictor
def _in_raw_score(model: BoundModel, rule: Threshold) -> Threshold | None:
    """For two classes and no declared link: through a usual link that fits a sample exactly."""
    if len(model.adapter.classes) > 2:
        return None
    rows = sample_rows(model.data, ROWS_TRIED, 0)
    scores, shares = (model.in_units(u, rule.label).predict(rows) for u in ("raw", "probability"))
    inside = (shares > 1e-4) & (shares < 1 - 1e-4)  # the others have lost digits, or were clipped
    scores, shares = scores[inside], shares[inside]
    for link in _USUAL_LINKS if len(np.unique(shares)) > 3 else ():
        line = np.polynomial.Polynomial.fit(link(shares), scores, 1)
        if line.coef[1] > 0 and np.abs(line(link(shares)) - scores).max() < 1e-9 * np.ptp(scores):
            return rule._replace(units="raw", value=float(line(link(rule.value))))
    return None


@per_output
def _deciding(model: BoundModel, cut: float) -> Checked:
    """Scores whose largest is the model's decision; for two classes, one score's side of `cut`."""
    classes, checked = model.adapter.classes, _checked(model)
    if len(classes) > 2 and checked.structure.link.name != "softmax":
        each = [_checked(model.in_units(model.units, label)).structure for label in classes]
        if any(one.link.steps for one in each):
            _give_up(model, "each class has a curve of its own")
        if (stacked := side_by_side(each)) is None:
            _give_up(model, "each class has trees of its own")
        checked = Checked(stacked)
    rows = sample_rows(model.data, ROWS_TRIED, 0)
    scores = checked.structure.scores(rows)
    if len(classes) == 2:
        scores = np.column_stack([np.full(len(rows), cut), scores[:, 0]])
    behind = scores.max(axis=1) - scores[np.arange(len(rows)), decided_classes(model, rows)]
    if (behind > 10 * checked.structure.precision * (1 + np.abs(scores).max())).any():
        _give_up(model, "its scores do not give its decisions")
    return checked
