"""The cheapest change for a linear model, as a mixed-integer program that SciPy's HiGHS solves.

The score is a sum of one term per column, but preprocessing (bins, splines, logarithms) can bend
each term. So the terms are probed, and cut into straight *pieces*. Choosing at most one piece per
column, and how far to go along it, so that the gains reach the goal at the least cost, is a
multiple-choice knapsack. Where the answer rests on an interpolated piece, that piece is probed more
finely and the program is solved again.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from whyfit._arrays import Floats, Ints
from whyfit._counterfactuals.axis import Axis
from whyfit._counterfactuals.margin import Margin
from whyfit._counterfactuals.profile import Profile
from whyfit._counterfactuals.score_goal import Found, ScoreGoal
from whyfit._counterfactuals.space import SearchSpace
from whyfit._predictor.goals import Goal
from whyfit._predictor.structure import Structure

_ALL_TRIED = 256
_PROBES = 13  # on each side of the anchor
_UNITS_PER_NODE = 10  # of the budget, for one node of the solver's tree
_MOST_ROUNDS = 16
_MOST_STEPS = 100_000  # beyond it, a column's steps are solved as continuous and rounded up
_SOLVER_TOLERANCE = 2e-6
_LEAST_ENTRY = 1e-5  # the solver takes a cheaper switch for free, and moves its column by a hair

Condition = tuple[Floats, float]  # weights for the scores, and the least that their sum may be


class Piece(NamedTuple):
    """Values from `near` to `far`, on one side of the anchor, with the scores' gains at both."""

    column: int
    near: float
    far: float
    first: Floats
    last: Floats
    straight: bool  # false if the term between the ends is only interpolated


def first_probes(space: SearchSpace, profile: Profile, columns: list[int]) -> dict[int, Floats]:
    """The values at which to try each column: all, or a spread on both sides of the cell."""
    probes = {}
    for at in columns:
        axis = space.axes[at]
        if axis.levels is not None or axis.size <= _ALL_TRIED:
            probes[at] = axis.values(_ALL_TRIED)
        else:
            closest = [axis.lattice.past(axis.anchor, way) for way in (-1, 1)]
            sides = np.linspace(axis.anchor, [axis.low, axis.high], _PROBES).ravel()
            marks = np.concatenate([profile.marks[:, at], closest, sides])
            probes[at] = np.unique(axis.nearest(marks[np.isfinite(marks)]))
    return probes


def pieces_of(
    model: Structure, space: SearchSpace, probes: dict[int, Floats]
) -> tuple[list[Piece], Floats]:
    """The pieces, with gains counted from the space's start, and the inputs of that start."""
    matrix = space.side_by_side(list(probes), list(probes.values()), space.start)
    inputs, pieces = model.inputs.of(np.vstack([space.start, matrix])), []
    for at, values in probes.items():
        axis, own = space.axes[at], np.flatnonzero(model.inputs.owner == at)
        cells = inputs[: len(values) + 1, own]
        gains = (cells[1:] - cells[0]) @ model.weights[own]
        other = (values != axis.cell) & ~np.isin(values, axis.codes)
        values, gains = values[other], gains[other]
        if axis.levels is not None or len(values) == 1:
            pieces += [Piece(at, v, v, g, g, True) for v, g in zip(values, gains, strict=True)]
            continue
        noise = 4 * model.precision * (np.abs(cells) @ np.abs(model.weights[own])).max()
        rising = values >= axis.anchor
        pieces += _runs(at, axis, values[rising], gains[rising], noise)
        pieces += _runs(at, axis, values[~rising][::-1], gains[~rising][::-1], noise)
    return pieces, inputs[:1].copy()


def _runs(at: int, axis: Axis, values: Floats, gains: Floats, noise: float) -> list[Piece]:
    """Join neighbouring probes, which run outwards from the anchor, while they lie on one line."""

    def in_line(first: int, last: int) -> bool:
        span = slice(first, last + 1)
        share = (values[span] - values[first]) / (values[last] - values[first])
        line = gains[first] + share[:, None] * (gains[last] - gains[first])
        return bool(np.abs(line - gains[span]).max() <= noise)

    count = len(values)
    if count == 1 or (count > 2 and in_line(0, count - 1)):
        return [Piece(at, values[0], values[-1], gains[0], gains[-1], True)]
    pieces, first = [], 0
    while first < count - 1:
        last = first + 1
        while last + 1 < count and in_line(first, last + 1):
            last += 1
        every_step = abs(values[last] - values[first]) < (last - first + 0.5) * axis.lattice.step
        straight = bool(every_step or last > first + 2)
        pieces.append(Piece(at, values[first], values[last], gains[first], gains[last], straight))
        first = last
    return pieces


def least_hidden(space: SearchSpace, pieces: list[Piece]) -> float:
    """A piece that is only interpolated could hide an answer, which would cost at least this."""
    rough = (space.axes[p.column].costs(np.array(p.near)) for p in pieces if not p.straight)
    return min(map(float, rough), default=math.inf)


class _Solution(NamedTuple):
    row: Floats | None
    proved: bool
    taken: tuple[Piece, ...] = ()


class LinearSearch:
    """The pieces of one row's columns, which are kept and refined from one answer to the next."""

    name = "knapsack"

    def __init__(self, restated: ScoreGoal, space: SearchSpace, profile: Profile) -> None:
        model = restated.scores.structure
        self._model, self._space, self._margin = model, space, restated.margin
        used = set(model.columns_used().tolist())
        self.candidates = first_probes(space, profile, [at for at in space.movable if at in used])
        self._pieces, self.start_inputs = pieces_of(model, space, self.candidates)
        self._scores = self.start_inputs[0] @ model.weights + model.intercept
        sizes = np.abs(self.start_inputs) @ np.abs(model.weights)
        self._rounding = model.precision * float((sizes + np.abs(model.intercept)).max())

    def cheapest(self, goal: Goal, budget: int) -> Found:
        """The cheapest row that the model itself agrees to meet the goal."""
        margin = self._margin
        gap = abs(float(margin.gaps(self._scores[None])[0]))
        if not math.isfinite(gap):  # the range is empty only where a curve never gets there
            return Found(None, bool(self._model.link.steps) and margin.low > margin.high)
        rounding = self._rounding + _SOLVER_TOLERANCE * gap
        # The goal's very edge comes first; if the model's own arithmetic disagrees, aim inside it.
        for by in (0.0, rounding, 30 * rounding):
            aim = margin.narrowed(by)
            tries = [self._refined(aim, way, budget) for way in _alternatives(aim, self._scores)]
            rows = [found.row for found in tries if found.row is not None]
            row = min(rows, key=self._space.costs, default=None)
            if row is None or goal.met(row[None])[0]:
                return Found(row, bool(tries) and all(found.proved for found in tries))
        return Found(None, False)

    def _refined(self, aim: Margin, conditions: list[Condition], budget: int) -> Found:
        """Solve again while the answer rests on an interpolated term or on a tangent.

        Adding a tangent at each answer that falls short is Kelley's cutting-plane method.
        """
        space, found = self._space, _Solution(None, False)
        for _ in range(_MOST_ROUNDS):
            found = _solve(space, self._pieces, self._scores, conditions, budget)
            if found.row is None:
                break
            rough = [piece for piece in found.taken if not piece.straight]
            soft = len(self._scores) > 1 and not aim.hard
            if not (rough or soft):
                break
            scores = self._model.scores(found.row[None])
            gap = aim.gaps(scores)[0]
            if abs(gap) <= self._rounding + _SOLVER_TOLERANCE or (gap <= 0 and not rough):
                break
            if soft:
                conditions = [*conditions, _tangent(aim, scores[0])]
            for piece in rough:
                at = piece.column
                more = np.append(np.linspace(piece.near, piece.far, 9), found.row[at])
                self.candidates[at] = np.union1d(self.candidates[at], space.axes[at].nearest(more))
            if rough:
                self._pieces = pieces_of(self._model, space, self.candidates)[0]
        cost = math.inf if found.row is None else space.costs(found.row)
        return Found(found.row, found.proved and bool(cost <= least_hidden(space, self._pieces)))


def _alternatives(aim: Margin, scores: Floats) -> list[list[Condition]]:
    """Sets of linear conditions, any one of which reaches the goal.

    To win, a class must beat every other; to lose, it must be beaten by any one. There are none for
    an upper limit on a softmax, which is not a convex set, so the black-box search gets that.
    """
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


def _undominated(space: SearchSpace, pieces: list[Piece], weights: Floats) -> list[Piece]:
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
    space: SearchSpace,
    pieces: list[Piece],
    scores: Floats,
    conditions: list[Condition],
    budget: int,
) -> _Solution:
    """Build and solve the program.

    Each piece has a binary switch that takes its near end, and an amount that moves along it. The
    variables are all the switches, and then all the amounts.
    """
    weights = np.array([w for w, _ in conditions])
    needs = np.array([least for _, least in conditions]) - weights @ scores
    if (needs <= 0).all():
        return _Solution(space.start, True)
    if len(conditions) == 1:
        pieces = _undominated(space, pieces, weights[0])
    if not pieces:
        return _Solution(None, True)
    # Costs: `entry` for the switch, and `price` for each of the column's units along the piece.
    count, axes = len(pieces), [space.axes[piece.column] for piece in pieces]
    column, near, far, first, last, _ = map(np.array, zip(*pieces, strict=True))
    steps, price = np.array([(axis.lattice.step, axis.weight or 1.0) for axis in axes]).T
    whole = np.array([not axis.lattice.fine for axis in axes])
    whole &= np.abs(far - near) <= _MOST_STEPS * steps
    entry = np.array([axis.costs(value) for axis, value in zip(axes, near, strict=True)])
    entry -= np.array([0.0 if axis.stays else axis.costs(np.array(axis.start)) for axis in axes])
    along = np.abs(far - near) * price
    scale = _typical_cost(entry + along, np.abs(last @ weights.T).max(axis=1), needs.max())
    # An amount counts whole steps, or else is scaled so that 1 costs about as much as the answer.
    unit = np.where(whole, steps, scale / price)
    length = np.where(whole, np.rint(np.abs(far - near) / unit), np.abs(far - near) / unit)
    gains = np.vstack([first, (last - first) / np.where(length, length, 1)[:, None]]) @ weights.T
    result = optimize.milp(
        np.append(np.maximum(entry / scale, _LEAST_ENTRY), unit * price / scale),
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
    # Back to the columns' values. `nearest` rounds outwards, so whole steps aim a little short.
    amounts, row = result.x[count:], space.start.copy()
    taken = np.flatnonzero((result.x[:count] > 0.5) | (amounts > 1e-7))
    for at in taken:
        amount = np.rint(amounts[at]) - 0.25 if whole[at] else amounts[at]
        value = near[at] + np.sign(far[at] - near[at]) * max(amount, 0) * unit[at]
        value = np.clip(value, *sorted((near[at], far[at])))
        row[column[at]] = value if value == near[at] else axes[at].nearest(value)
    return _Solution(row, result.status == 0, tuple(pieces[at] for at in taken))


def _switching(space: SearchSpace, column: Ints, length: Floats) -> list[optimize.LinearConstraint]:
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
