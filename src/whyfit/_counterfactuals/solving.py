"""Choose a search for the model, run it, and check what it returns."""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._counterfactuals.black_box import BlackBoxSearch
from whyfit._counterfactuals.blend_search import BlendSearch
from whyfit._counterfactuals.knapsack import LinearSearch
from whyfit._counterfactuals.profile import Profile
from whyfit._counterfactuals.score_goal import Found, ScoreGoal, reproduces
from whyfit._counterfactuals.space import SearchSpace
from whyfit._counterfactuals.tree_search import TreeSearch
from whyfit._predictor.goals import Goal, Range

_FIRST_SHARE = 0.6  # of the budget, for the cheapest row where several are asked for


class Answers(NamedTuple):
    rows: Floats  # cheapest first
    proved: bool  # that the first is the cheapest or, with none, that none exists
    exhausted: bool  # whether it was proved that no further row exists
    algorithm: str


def solve(
    goal: Goal,
    restated: ScoreGoal | None,
    space: SearchSpace,
    profile: Profile,
    count: int,
    budget: int,
    seed: int,
    *,
    may_be_met: bool,
) -> Answers:
    """Up to `count` rows, each of which leaves alone a column that each earlier one changes.

    The exact searches know nothing of the user's `rule`. If their answer breaks it, or they find
    none and prove nothing, the black-box search takes over from there. `may_be_met` is false
    if the row itself is known to miss the goal.
    """
    budget = max(1, budget - 4 * count - 2)  # the checks call the model too
    first = budget if count == 1 else max(1, int(budget * _FIRST_SHARE))
    exact = None if restated is None else _exact_search(goal, restated, space, profile, first)
    may_suffice = may_be_met or space.forced.any()
    if may_suffice and space.allows(space.start) and goal.met(space.start[None])[0]:
        return Answers(space.start[None], True, True, "no search")
    names = [] if exact is None else [exact.name]
    rows: list[Floats] = []
    proofs: list[bool] = []
    for turn in range(count):
        share = max(1, (budget - first) // (count - 1) if turn else first)
        found = Found(None, False) if exact is None else exact.cheapest(goal, share)
        if not (found.proved if found.row is None else space.allows(found.row)):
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
    """The search that suits the model's structure; None if there is none, or it is misread."""
    structure = restated.scores.structure
    search: TreeSearch | LinearSearch
    in_terms = structure.inputs.owner[np.flatnonzero(structure.weights.any(axis=1))]
    if structure.kind == "tree" and len(moving := np.intersect1d(in_terms, space.movable)):
        search = BlendSearch(goal, restated, space, profile, moving)
    elif structure.kind == "tree":
        search = TreeSearch(goal, restated, space, profile)
        if isinstance(goal, Range) and (guess := search.guess(budget).row) is not None:
            goal.answers(np.array([space.row, space.start, guess]))  # one call for every check
    else:
        search = LinearSearch(restated, space, profile)
    return search if reproduces(structure, goal, space.start, search.start_inputs) else None
