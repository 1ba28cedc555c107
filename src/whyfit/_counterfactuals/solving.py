"""Choose a goal for each row and a search for the model, and check what it returns."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import goal_ends
from whyfit._counterfactuals.black_box import BlackBoxSearch
from whyfit._counterfactuals.knapsack import LinearSearch
from whyfit._counterfactuals.profile import Profile
from whyfit._counterfactuals.score_goal import Found, ScoreGoal, reproduces
from whyfit._counterfactuals.space import SearchSpace
from whyfit._counterfactuals.tree_search import TreeSearch
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.goals import Decision, Goal, Range, outcomes_of

_FIRST_SHARE = 0.6  # of the budget, for the cheapest row where several are asked for


class Answers(NamedTuple):
    rows: Floats  # cheapest first
    proved: bool  # that the first is the cheapest or, with none, that none exists
    exhausted: bool  # whether it was proved that no further row exists
    algorithm: str


def goals_of(model: BoundModel, rows: Floats, goal: Any, *, towards_label: bool) -> list[Goal]:
    """With `towards_label`, a row that lacks the predictor's label is to get that one."""
    if goal is not None:
        ends = goal_ends(goal, " To aim at a class, use p.replace(label=...).")
        return [Range(model, *ends)] * len(rows)
    goals: list[Goal] = [replace(own, leave=True) for own in outcomes_of(model, rows)]
    if towards_label and model.label is not None and model.adapter.classes:
        has_label = Decision(model, model.position, leave=True)
        return [aim if aim == has_label else Decision(model, model.position) for aim in goals]
    return goals


def solve(
    goal: Goal,
    restated: ScoreGoal | None,
    space: SearchSpace,
    profile: Profile,
    count: int,
    budget: int,
    seed: int,
) -> Answers:
    """Up to `count` rows, each of which leaves alone a column that each earlier one changes.

    The exact searches know nothing of the user's `rule`. If their answer breaks it, or they find
    none and prove nothing, the black-box search takes over from there.
    """
    budget = max(1, budget - 4 * count - 2)  # the checks call the model too
    first = budget if count == 1 else max(1, int(budget * _FIRST_SHARE))
    exact = None if restated is None else _exact_search(goal, restated, space, profile, first)
    # Any goal but a range was chosen as one that the row does not meet.
    may_suffice = (isinstance(goal, Range) and not goal.leave) or space.forced.any()
    if may_suffice and space.allows(space.start) and goal.met(space.start[None])[0]:
        return Answers(space.start[None], True, True, "no search")
    names = [] if exact is None else [exact.name]
    rows: list[Floats] = []
    proofs: list[bool] = []
    for turn in range(count):
        share = max(1, (budget - first) // (count - 1) if turn else first)
        found = Found(None, False) if exact is None else exact.cheapest(goal, share)
        allowed = found.row is not None and space.allows(found.row)
        if exact is None or not (allowed or (found.row is None and found.proved)):
            hints = [] if found.row is None else [found.row]
            search = BlackBoxSearch(space, profile, goal, share, seed)
            found = search.cheapest(hints, {} if exact is None else exact.candidates)
            names.append(search.name)
            if found.row is not None and not (
                space.allows(found.row) and goal.met(found.row[None])
            ):
                found = Found(None, False)
        proofs.append(found.proved)
        if found.row is None:
            break
        rows.append(found.row)
        changed = np.flatnonzero(space.changed(found.row) & ~space.forced)
        if not len(changed):
            break
        # The next row may not change all of these columns.
        space.avoided.append(changed)
    matrix = np.array(rows).reshape(len(rows), len(space.row))
    matrix = matrix[np.argsort(space.costs(matrix), kind="stable")]
    return Answers(matrix, proofs[0], proofs[-1], " and ".join(dict.fromkeys(names)))


def _exact_search(
    goal: Goal, restated: ScoreGoal, space: SearchSpace, profile: Profile, budget: int
) -> TreeSearch | LinearSearch | None:
    """The search that suits the model's structure; None if that is misread."""
    structure = restated.scores.structure
    search: TreeSearch | LinearSearch
    if structure.kind == "tree":
        search = TreeSearch(goal, restated, space, profile)
        if isinstance(goal, Range) and (guess := search.guess(budget).row) is not None:
            goal.answers(np.array([space.row, space.start, guess]))  # one call for every check
    else:
        search = LinearSearch(restated, space, profile)
    return search if reproduces(structure, goal, space.start, search.start_inputs) else None
