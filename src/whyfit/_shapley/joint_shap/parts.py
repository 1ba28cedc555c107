"""Joint terms as parts of a game, and what they cost against a background of a given size."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._masking.background import sample_rows
from whyfit._parallel import on_threads
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._predictor.joint import CountingTrees, Joint, Products
from whyfit._predictor.structure import Structure
from whyfit._shapley.joint_shap.counter_trees import (
    Allowance,
    TreeRun,
    every_nth,
    runs_of,
    teams_of,
)
from whyfit._shapley.joint_shap.enumeration import CalledTerm, Reference
from whyfit._shapley.joint_shap.products import ProductTerms

# Each adds to totals [cells, folds, rows], for the rows' columns [reads, rows].
_Game = CalledTerm | ProductTerms | TreeRun

_TREES_TRIED, _ROWS_TRIED = 48, 1024  # to estimate the cost of all


def parts_of(
    joint: Sequence[Joint],
    score: int,
    players: Ints,
    count: int,
    background: Floats,
    fold: Ints,
    mass: Floats,
) -> list[tuple[Callable[[Floats, bool, Floats], None], float]]:
    """For each part of one score, what adds its values, and the CPU cycles for a row.

    `players` gives each input's, of `count` in all. Each row of the `background` ``[rows, inputs]``
    has a `fold` and a `mass`. A part takes the rows' ``[inputs, rows]``, whether to add pairs, and
    totals ``[cells, folds, rows]``, to which it adds values summed over each fold.
    """
    parts, allowance = [], Allowance()
    for terms in _of_score(joint, score):
        games = _games(terms, players, count, _reference(terms, background, fold, mass), allowance)
        parts += [(terms.reads, game) for game in games]
    # Asking for the cost has a run of trees summarise its background.
    costs = on_threads(lambda part: part[1].cost, parts)
    return [(partial(_add, *part), cost) for part, cost in zip(parts, costs, strict=True)]


def _reference(terms: Joint, inputs: Floats, fold: Ints, mass: Floats) -> Reference:
    columns = np.ascontiguousarray(inputs[:, terms.reads].T)
    return Reference(columns, np.array(fold, np.int64), np.array(mass, np.float64))


def _of_score(joint: Sequence[Joint], score: int) -> list[Joint]:
    feeding = (terms for terms in joint if terms.mix[:, score].any())
    return [terms.times(np.eye(terms.mix.shape[1])[:, [score]]) for terms in feeding]


def _games(
    terms: Joint, players: Ints, count: int, background: Reference, allowance: Allowance
) -> list[_Game]:
    own = players[terms.reads]
    if isinstance(terms, Products):
        return [ProductTerms(terms, own, count, background)]
    if not isinstance(terms, CountingTrees):
        return [CalledTerm(terms, own, count, background)]
    teams = teams_of(terms.mixed, own)
    runs = runs_of(teams, len(background.mass))
    return [TreeRun(terms.mixed, teams, run, count, background, allowance) for run in runs]


def _add(reads: Ints, game: _Game, columns: Floats, paired: bool, totals: Floats) -> None:
    game.add(columns[reads], paired, totals)


class Growth(NamedTuple):
    """CPU cycles for a row, as a power of the background's size. Repeated cells cost nothing."""

    cycles: float = 0.0
    rows: int = 1
    power: float = 0.0

    def at(self, rows: int, folds: int = 1) -> float:
        return float(folds * self.cycles * (rows / folds / self.rows) ** self.power)


def growth_of(model: BoundModel, structure: Structure, players: Ints, count: int) -> Growth:
    """Of one score's joint terms, against the predictor's data."""
    if not structure.joint:
        return Growth()
    known, key = _known(model), (model.units, model.label, structure.n_scores, players.tobytes())
    if key not in known:
        sample = structure.inputs.of(sample_rows(model.data, _ROWS_TRIED, 0))
        known[key] = _measured(structure.joint, players, count, sample)
    return known[key]


@per_predictor
def _known(model: BoundModel) -> dict[Hashable, Growth]:
    return {}


def _measured(joint: Sequence[Joint], players: Ints, count: int, sample: Floats) -> Growth:
    """On the inputs of a `sample` of the background, and on every second row of it."""
    sizes, costs = (len(sample), len(sample[::2])), np.zeros(2)
    for terms in joint:
        terms, each = terms.times(np.ones((terms.mix.shape[1], 1))), 1.0
        if isinstance(terms, CountingTrees):
            every = -(-(len(terms.trees.starts) - 1) // _TREES_TRIED)
            terms, each = replace(terms, trees=every_nth(terms.trees, every)), every
        for at, rows in enumerate((sample, sample[::2])):
            whole = _reference(terms, rows, np.zeros(len(rows), int), np.ones(len(rows)))
            games = _games(terms, players, count, whole, Allowance())
            costs[at] += each * sum(game.cost for game in games)
    if sizes[0] == sizes[1] or not costs.all():
        return Growth(costs[0])
    return Growth(costs[0], sizes[0], math.log(costs[0] / costs[1], sizes[0] / sizes[1]))
