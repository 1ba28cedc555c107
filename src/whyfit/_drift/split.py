"""Split the change among the players: exactly where that can be afforded, and else by sampling.

Exact parts are means of Shapley values: of the later rows against the earlier. The same values give
the later table's share of the error, and those of the earlier rows against the later give the rest.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._drift import leaves, pairs
from whyfit._drift.errors import Side, error_of_change, spreads_of
from whyfit._drift.tally import Job, Tally, leaf_layout, structure_sums
from whyfit._masking.background import Background
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Structure, Unreadable, require_agreement
from whyfit._shapley.joint_shap.parts import Growth, growth_of
from whyfit._shapley.shapley import shapley
from whyfit._shapley.tree_shap.game import kernel_costs
from whyfit._shapley.tree_shap.plan import Plan

_CYCLES_FOR_PARTS, _CYCLES_FOR_ERRORS = 3e10, 1e9
_FEWEST_ROWS = 1024
_MOST_PLAYERS = 11  # for all coalitions, as in `shapley`


class Split(NamedTuple):
    parts: Floats
    std_error: Floats
    spreads: Floats  # the standard deviation of each player's effect on single rows
    algorithm: str
    exact: bool


def split(model: BoundModel, job: Job, tallies: Sequence[Tally], budget: int) -> Split:
    """`model` knows the levels of both samples."""
    samples, count = [one.rows for one in tallies], len(job.players)
    structure = choose_route(model, additive=True, joint=True).structure
    if structure is not None:
        try:
            if found := _from_structure(model, job, tallies, structure):
                return found
            model.notes.add(
                "Exact parts would take too long for so large a model and tables, so pairs of rows "
                "were sampled. The standard errors count that."
            )
        except Unreadable as reason:
            model.note_black_box(reason)
    predictions = len(samples[0]) * len(samples[1]) * 2**count
    if all(rows.is_whole for rows in samples) and count <= _MOST_PLAYERS and predictions <= budget:
        sides = [Side(rows, 1.0) for rows in samples]
        return Split(*_by_rows(model, job, sides, "exact"), "exact", True)
    parts, error, spreads = figures = np.zeros((3, count))
    if len(playing := _playing(model, job, tallies)):
        figures[:, playing] = pairs.estimate(model, job, tallies, playing, budget)
    return Split(parts, error, spreads, "permutation", False)


def _playing(model: BoundModel, job: Job, tallies: Sequence[Tally]) -> Ints:
    """The players that the model may use. The others get nothing, and change no one's part."""
    matrices = (one.rows.table.values[:_FEWEST_ROWS] for one in tallies)
    structure = choose_route(model, *matrices, joint=True, quiet=True).structure
    used = model.columns_read() if structure is None else structure.columns_used()
    return np.unique(job.players.of_column[used])


def _from_structure(
    model: BoundModel, job: Job, tallies: Sequence[Tally], structure: Structure
) -> Split | None:
    """None if it would take too long. Raises `Unreadable`."""
    plan, starts = leaf_layout(structure, job.players)
    players = job.players.of_column[structure.inputs.owner]
    joint = growth_of(model, structure, players, len(job.players))

    def cycles(size: int) -> float:
        rows, others = (min(size, len(one.rows)) for one in tallies)
        return rows * _cycles(plan, joint, others) + others * _cycles(plan, joint, rows)

    limit = _CYCLES_FOR_PARTS if starts is None else _CYCLES_FOR_ERRORS
    if all(one.rows.is_whole for one in tallies) and cycles(job.size) <= 2 * limit:
        sides = [one.side(job.size) for one in tallies]
        return Split(*_by_rows(model, job, sides, structure.kind), structure.kind, True)
    if starts is None:
        return None
    means = []
    for one in tallies:
        sums = one.for_structure
        if sums is None and one.rows.is_whole:
            sums = structure_sums(structure, job.players, one.rows)
        if sums is None:
            return None
        means.append(np.split(sums / one.weight, [len(job.players)]))
    (old_terms, old), (new_terms, new) = means
    parts = new_terms - old_terms
    if structure.kind == "tree":
        parts += leaves.parts_of(plan, starts, old, new, len(parts))
    # The model has answered for every row, so this checks the reader on all of them at once.
    scale = structure.size + np.abs([old_terms, new_terms]).sum() + abs(tallies[0].mean)
    change = np.array([tallies[1].mean - tallies[0].mean])
    require_agreement(parts.sum(keepdims=True), change, 2 * structure.precision + 1e-12, scale)
    size = job.size
    while size > _FEWEST_ROWS and cycles(size) > 2 * _CYCLES_FOR_ERRORS:
        size //= 2
    _, error, spreads = _by_rows(model, job, [one.side(size) for one in tallies], structure.kind)
    return Split(parts, error, spreads, structure.kind, True)


def _cycles(plan: Plan, joint: Growth, background: int) -> float:
    """Roughly what one row's Shapley values cost."""
    of_trees = np.minimum(*kernel_costs(plan, background, sampled=False)).sum()
    return float(of_trees + joint.at(background))


def _by_rows(
    model: BoundModel, job: Job, sides: Sequence[Side], method: str
) -> tuple[Floats, Floats, Floats]:
    """The samples' own parts, the tables' errors, and the spreads. Raises `Unreadable`."""
    p, players, values = copy.copy(job.p), job.players, []
    # A cache of its own, so that the user's predictor does not hold on to these rows.
    p._bound = replace(model, cache=dict(model.cache))
    groups = {
        name: [model.schema.names[at] for at in columns]
        for name, columns in zip(players.names, players.columns, strict=True)
        if len(columns) > 1 or name != model.schema.names[columns[0]]
    }
    for (rows, _), (others, _) in (sides, sides[::-1]):
        background = Background(
            others.table.values, others.shares if np.ptp(others.shares) else None
        )
        try:
            why = shapley(p, rows.table, method=method, background=background, groups=groups)
        except ValueError as error:
            if method == "exact":
                raise
            raise Unreadable("what was read from it does not hold on these rows") from error
        model.sent.rows += why.provenance.evaluations
        values.append(why.values)
    shares = [side.rows.shares for side in sides]
    spreads = np.hypot(*map(spreads_of, shares, values)) / np.sqrt(2)
    return shares[1] @ values[1], error_of_change(sides, values), spreads
