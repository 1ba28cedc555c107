"""The cheapest change for a linear model: a multiple-choice knapsack, solved by SciPy's HiGHS."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from whyfit._arrays import Floats, Ints
from whyfit._examples.recourse.goals import Goal
from whyfit._examples.recourse.insides import Found, Insides, scores_of
from whyfit._examples.recourse.pieces import Piece, first_probes, pieces_of
from whyfit._examples.recourse.profile import Profile
from whyfit._examples.recourse.space import Space
from whyfit._kernels.recourse.margin import Margin
from whyfit._model.structure import LinearModel

_UNITS_PER_NODE = 10  # of the budget, for one node of the solver's tree
_MOST_ROUNDS = 16
_MOST_STEPS = 100_000  # beyond it, a column's steps are solved as continuous and rounded up
_SOLVER_TOLERANCE = 2e-6

Condition = tuple[Floats, float]  # weights for the scores, and the least that their sum may be


class _Solution(NamedTuple):
    row: Floats | None
    proved: bool
    taken: tuple[Piece, ...] = ()


class LinearSearch:
    name = "knapsack"

    def __init__(
        self, model: LinearModel, insides: Insides, space: Space, profile: Profile
    ) -> None:
        self._model, self._space, self._margin = model, space, insides.margin
        used = set(model.inputs.owner[model.weights.any(axis=1)].tolist())
        self.offered = first_probes(space, profile, [at for at in space.movable if at in used])
        self._pieces, self.start_inputs = pieces_of(model, space, self.offered)
        self._scores = self.start_inputs[0] @ model.weights + model.intercept
        sizes = np.abs(self.start_inputs) @ np.abs(model.weights)
        self._rounding = model.precision * float((sizes + np.abs(model.intercept)).max())

    def cheapest(self, goal: Goal, budget: int) -> Found:
        margin = self._margin
        gap = abs(float(margin.gaps(self._scores[None])[0]))
        if not math.isfinite(gap):
            return Found(None, False)
        rounding = self._rounding + _SOLVER_TOLERANCE * gap
        # The goal's very edge comes first; if the model's own arithmetic disagrees, aim inside it.
        for by in (0.0, rounding, 30 * rounding):
            aim = margin.narrowed(by)
            tries = [self._refined(aim, way, budget) for way in _ways(aim, self._scores)]
            rows = [found.row for found in tries if found.row is not None]
            row = min(rows, key=self._space.costs, default=None)
            if row is None or goal.met(row[None])[0]:
                return Found(row, bool(tries) and all(found.proved for found in tries))
        return Found(None, False)

    def _refined(self, aim: Margin, conditions: list[Condition], budget: int) -> Found:
        """Solve again while the answer rests on an interpolated term or on a tangent."""
        space, found = self._space, _Solution(None, False)
        for _ in range(_MOST_ROUNDS):
            found = _solve(space, self._pieces, self._scores, conditions, budget)
            if found.row is None:
                break
            rough = [piece for piece in found.taken if not piece.straight]
            soft = len(self._scores) > 1 and not aim.hard
            if not (rough or soft):
                break
            scores = scores_of(self._model, found.row[None])
            gap = aim.gaps(scores)[0]
            if abs(gap) <= self._rounding + _SOLVER_TOLERANCE or (gap <= 0 and not rough):
                break
            if soft:
                conditions = [*conditions, _tangent(aim, scores[0])]
            for piece in rough:
                at = piece.column
                more = np.append(np.linspace(piece.near, piece.far, 9), found.row[at])
                self.offered[at] = np.union1d(self.offered[at], space.axes[at].nearest(more))
            if rough:
                self._pieces = pieces_of(self._model, space, self.offered)[0]
        cost = math.inf if found.row is None else space.costs(found.row)
        doubts = (
            space.axes[p.column].costs(np.array(p.near)) for p in self._pieces if not p.straight
        )
        return Found(found.row, found.proved and not any(doubt < cost for doubt in doubts))


def _ways(aim: Margin, scores: Floats) -> list[list[Condition]]:
    """Sets of linear conditions, any one of which reaches the goal; empty if it has none."""
    each = np.eye(len(scores))
    own, others = each[aim.position], np.delete(each, aim.position, axis=0)
    if len(scores) == 1:
        return [[(w, least) for w, least in ((own, aim.low), (-own, -aim.high)) if least > -np.inf]]
    if not aim.hard:
        return [] if math.isfinite(aim.high) else [[_tangent(aim, scores)]]
    if math.isfinite(aim.low):
        return [[(own - other, aim.low) for other in others]]
    return [[(other - own, -aim.high)] for other in others]


def _tangent(aim: Margin, scores: Floats) -> Condition:
    """A linear condition that every row with a large enough lead meets, tight at these scores."""
    shares = special.softmax(np.where(np.arange(len(scores)) == aim.position, -np.inf, scores))
    return np.eye(len(scores))[aim.position] - shares, aim.low + float(special.entr(shares).sum())


def _undominated(space: Space, pieces: list[Piece], weights: Floats) -> list[Piece]:
    """With one condition, a piece is of use only if it gains more than every cheaper one."""
    kept: list[Piece] = []
    record: dict[tuple[int, bool], float] = {}
    for piece in pieces:
        axis = space.axes[piece.column]
        gain = float(max(piece.first @ weights, piece.last @ weights))
        key = (piece.column, axis.levels is not None or bool(piece.near >= axis.anchor))
        if gain > record.get(key, 0.0):
            record[key] = gain
            kept.append(piece)
    return kept


def _solve(
    space: Space, pieces: list[Piece], scores: Floats, conditions: list[Condition], budget: int
) -> _Solution:
    """Each piece has a switch that takes its near end, and an amount that moves along it."""
    weights = np.array([w for w, _ in conditions])
    needs = np.array([least for _, least in conditions]) - weights @ scores
    if (needs <= 0).all():
        return _Solution(space.start, True)
    if len(conditions) == 1:
        pieces = _undominated(space, pieces, weights[0])
    if not pieces:
        return _Solution(None, True)
    count, axes = len(pieces), [space.axes[piece.column] for piece in pieces]
    column, near, far, first, last, _ = map(np.array, zip(*pieces, strict=True))
    steps, price = np.array([(axis.lattice.step, axis.weight or 1.0) for axis in axes]).T
    whole = np.array([not axis.lattice.fine for axis in axes])
    whole &= np.abs(far - near) <= _MOST_STEPS * steps
    entry = np.array([axis.costs(value) for axis, value in zip(axes, near, strict=True)])
    entry -= np.array([0.0 if axis.stays else axis.costs(np.array(axis.start)) for axis in axes])
    along = np.abs(far - near) * price
    scale = _typical_cost(entry + along, np.abs(last @ weights.T).max(axis=1), needs.max())
    unit = np.where(whole, steps, scale / price)
    length = np.where(whole, np.rint(np.abs(far - near) / unit), np.abs(far - near) / unit)
    gains = np.vstack([first, (last - first) / np.where(length, length, 1)[:, None]]) @ weights.T
    result = optimize.milp(
        np.append(entry, unit * price) / scale,
        integrality=np.append(np.ones(count), whole),
        bounds=optimize.Bounds(0, np.append(np.ones(count), length)),
        constraints=[
            optimize.LinearConstraint(gains.T / needs.max(), lb=needs / needs.max()),
            *_switching(space, column, length),
        ],
        options={
            "mip_rel_gap": 1e-9,
            "node_limit": max(1, budget // _UNITS_PER_NODE),
            "presolve": False,
        },
    )
    if result.x is None:
        return _Solution(None, result.status == 2)
    amounts, row = result.x[count:], space.start.copy()
    taken = np.flatnonzero((result.x[:count] > 0.5) | (amounts > 1e-7))
    for at in taken:
        amount = np.rint(amounts[at]) - 0.25 if whole[at] else amounts[at]
        value = near[at] + np.sign(far[at] - near[at]) * max(amount, 0) * unit[at]
        value = np.clip(value, *sorted((near[at], far[at])))
        row[column[at]] = value if value == near[at] else axes[at].nearest(value)
    return _Solution(row, result.status == 0, tuple(pieces[at] for at in taken))


def _switching(space: Space, column: Ints, length: Floats) -> list[optimize.LinearConstraint]:
    """One piece per column, few enough columns, and an amount only where the switch is on."""
    count, (columns, owner) = len(column), np.unique(column, return_inverse=True)
    chosen = sparse.csr_array((np.ones(count), (owner, range(count))), (len(columns), 2 * count))
    sets = [~space.forced[columns], *(np.isin(columns, c) for c in space.avoided)]
    most = [space.max_changes - space.forced.sum(), *(len(c) - 1 for c in space.avoided)]
    within = sparse.hstack([sparse.diags_array(-length), sparse.eye_array(count)])
    return [
        optimize.LinearConstraint(chosen, ub=1),
        optimize.LinearConstraint(sparse.csr_array(np.array(sets, float)) @ chosen, ub=most),
        optimize.LinearConstraint(within, ub=0),
    ]


def _typical_cost(costs: Floats, gains: Floats, need: float) -> float:
    """About what the answer costs. The solver's tolerances are absolute, so costs are scaled."""
    useful = (gains > 0) & (costs > 0)
    return float(need * (costs[useful] / gains[useful]).min()) if useful.any() else 1.0
