"""Joint terms as parts of a game, and what they cost against a background of a given size."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._masking.background import sample_rows
from whyfit._parallel import on_threads
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._predictor.joint import CountingTrees, Joint, Products
from whyfit._predictor.structure import Structure
from whyfit._shapley.joint_shap.counter_trees import Allowance, TreeRun, runs_of, teams_of
from whyfit._shapley.joint_shap.enumeration import CalledTerm
from whyfit._shapley.joint_shap.products import ProductTerms

Piece = CalledTerm | ProductTerms | TreeRun
Reference = tuple[Floats, Floats]  # a background's inputs [reads, rows], and each row's mass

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
        columns = background[:, terms.reads].T
        folds = [
            (np.ascontiguousarray(columns[:, fold == at]), mass[fold == at])
            for at in range(fold.max() + 1)
        ]
        parts += [(terms.reads, own) for own in _pieces(terms, players, count, folds, allowance)]
    # Asking for the cost has a run of trees summarise its background.
    costs = on_threads(lambda part: sum(piece.cost for piece in part[1]), parts)
    return [(partial(_add, *part), cost) for part, cost in zip(parts, costs, strict=True)]


def _of_score(joint: Sequence[Joint], score: int) -> list[Joint]:
    feeding = (terms for terms in joint if terms.mix[:, score].any())
    return [terms.times(np.eye(terms.mix.shape[1])[:, [score]]) for terms in feeding]


def _pieces(
    terms: Joint, players: Ints, count: int, folds: list[Reference], allowance: Allowance
) -> list[list[Piece]]:
    """For each part, a piece for each fold."""
    own = players[terms.reads]
    if isinstance(terms, Products):
        return [[ProductTerms(terms, own, count, *fold) for fold in folds]]
    if not isinstance(terms, CountingTrees):
        return [[CalledTerm(terms, own, count, *fold) for fold in folds]]
    teams = teams_of(terms.mixed, own)
    return [
        [TreeRun(terms.mixed, teams, run, count, fold, allowance) for fold in folds]
        for run in runs_of(teams, sum(len(mass) for _, mass in folds))
    ]


def _add(reads: Ints, folds: list[Piece], columns: Floats, paired: bool, totals: Floats) -> None:
    columns = columns[reads]
    for at, piece in enumerate(folds):
        piece.add(columns, paired, totals[:, at])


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
        terms, own = terms.times(np.ones((terms.mix.shape[1], 1))), players[terms.reads]
        references = [
            (np.ascontiguousarray(rows[:, terms.reads].T), np.ones(len(rows)))
            for rows in (sample, sample[::2])
        ]
        if not isinstance(terms, CountingTrees):
            costs += [
                one.cost for one in _pieces(terms, players, count, references, Allowance())[0]
            ]
            continue
        teams = teams_of(terms.mixed, own)
        every = -(-len(teams.linked) // _TREES_TRIED)
        for run in runs_of(teams, len(sample)):
            tried = run[::every].copy()
            pieces = (
                TreeRun(terms.mixed, teams, tried, count, at, Allowance()) for at in references
            )
            costs += [piece.cost * len(run) / len(tried) for piece in pieces]
    if sizes[0] == sizes[1] or not costs.all():
        return Growth(costs[0])
    return Growth(costs[0], sizes[0], math.log(costs[0] / costs[1], sizes[0] / sizes[1]))
