"""How a linear model's coefficients move when one row is left out: one Newton step per row."""

from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats
from whyfit._estimates import unit_of
from whyfit._influence.objective import Objective
from whyfit._predictor.structure import Unreadable

_MOST_INPUTS = 2000
_MOST_PIVOTS = 50
_SLACK = 1e-9
_MOST_COEFFICIENTS = 4000
_SINGULAR = 1e-13
_ALONE = 1e-8  # of one minus a leverage: below it, the row alone fixes some coefficient


class Steps(NamedTuple):
    changes: Floats  # [rows, inputs, scores]
    holds: Bools  # whether the step is defined, and has the right coefficients at zero


class LeaveOneOut:
    """The Hessian of the objective, factorised once for the coefficients that are not zero.

    Without row i the gradient is no longer zero, and the Hessian loses that row's part, which has
    the rank of the number of scores. So each row's Newton step needs only a tiny system.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = own = objective
        self.slopes, self.curvatures = _derivatives(own)
        norms = np.zeros(own.block.max() + 1)
        np.hypot.at(norms, own.block, own.coefs)
        norms = norms[own.block]
        self.active = (norms > 0) | ((own.lasso == 0) & (not own.positive))
        self.active[0] = True
        if self.active.sum() > _MOST_COEFFICIENTS:
            raise Unreadable(f"it has more than {_MOST_COEFFICIENTS:,} coefficients in use")
        self.input, self.score = np.nonzero(self.active)
        self.multiple = own.weights.sum() if own.per_row else 1.0
        self.penalty_gradient, penalty_hessian = self._penalty_derivatives(norms[self.active])
        self.cross = self._loss_curvature()
        left = self.multiple - own.per_row * own.weights.mean()
        self.inverse = _pseudo_inverse(self.cross[self.active] + left * penalty_hessian)
        self.gradient = own.inputs.T @ self.slopes
        self.lasso = _ActiveSetSearch(own) if _ActiveSetSearch.serves(own) else None

    def _penalty_derivatives(self, norms: Floats) -> tuple[Floats, Floats]:
        own = self.objective
        coefs, lasso, ridge, block = (
            part[self.active] for part in (own.coefs, own.lasso, own.ridge, own.block)
        )
        norms = np.where(norms > 0, norms, 1.0)
        unit = coefs / norms
        across = np.eye(len(unit)) - np.outer(unit, unit) * (block[:, None] == block)
        return lasso * unit + ridge * coefs, across * (lasso / norms) + np.diag(ridge)

    def _loss_curvature(self) -> Floats:
        """``[inputs, scores, active]``: the Hessian's columns for the active coefficients."""
        inputs, scores = self.objective.inputs, self.active.shape[1]
        cross = np.empty((*self.active.shape, len(self.input)))
        for other in range(scores):
            mine = self.score == other
            used = inputs[:, self.input[mine]]
            for one in range(scores):
                cross[:, one, mine] = inputs.T @ (used * self.curvatures[:, one, other, None])
        return cross

    def misfit(self) -> float:
        """How far the coefficients are from the minimum: near 0 if fitted to these rows.

        It is the squared length of the gradient, over what fresh rows would give on average.
        """
        unit = unit_of(self.objective.targets)
        total = (self.gradient[self.active] + self.multiple * self.penalty_gradient) / unit
        each = self.objective.inputs[:, self.input] * (self.slopes / unit)[:, self.score]
        usual = float(((each.T @ each) * self.inverse).sum())
        rounding = 1e-10 * float(np.square(self.objective.targets / unit).sum())
        return float(total @ self.inverse @ total) / (usual + rounding + 1e-300)

    def steps(self, rows: slice) -> Steps:
        own, scores = self.objective, self.active.shape[1]
        slopes, curvatures = self.slopes[rows], self.curvatures[rows]
        design = own.inputs[rows][:, None, self.input] * (np.arange(scores)[:, None] == self.score)
        solved = (design.reshape(-1, len(self.input)) @ self.inverse).reshape(design.shape)
        first = np.einsum("nk,nka->na", slopes, solved)
        if own.per_row:
            first += own.weights[rows, None] * (self.inverse @ self.penalty_gradient)
        # Woodbury's identity takes the row's own curvature out of the Hessian.
        room = np.eye(scores) - curvatures @ (design @ solved.swapaxes(1, 2))
        defined = np.abs(np.linalg.det(room)) > _ALONE
        room[~defined] = np.eye(scores)
        extra = np.linalg.solve(room, curvatures @ (design @ first[:, :, None]))
        moves = first + (extra * solved).sum(axis=1)
        changes = np.zeros((len(moves), *self.active.shape))
        changes[:, self.active] = moves
        if not (own.lasso.any() or own.positive):
            return Steps(changes, defined)
        holds = defined & self._same_zeros(rows, design, moves)
        for at in np.flatnonzero(defined & ~holds):
            if self.lasso and (change := self.lasso.change(rows.start + at)) is not None:
                changes[at, :, 0], holds[at] = change, True
        return Steps(changes, holds)

    def _same_zeros(self, rows: slice, design: Floats, moves: Floats) -> Bools:
        """The KKT conditions: no sign changes, and no gradient at a zero exceeds its penalty."""
        own, idle = self.objective, ~self.active
        coefs = own.coefs[self.active]
        nonsmooth = (own.lasso[self.active] > 0) | (own.positive & (self.input > 0))
        flips = (nonsmooth & (coefs * (coefs + moves) < 0)).any(axis=1)
        own_slopes = (
            self.slopes[rows] + (self.curvatures[rows] @ design @ moves[:, :, None])[..., 0]
        )
        at, score = np.nonzero(idle)
        gradient = self.gradient[idle] + moves @ self.cross[idle].T
        gradient -= own.inputs[rows][:, at] * own_slopes[:, score]
        left = self.multiple - own.per_row * own.weights[rows, None]
        enters = (-gradient if own.positive else np.abs(gradient)) > left * own.lasso[idle]
        return np.asarray(~flips & ~enters.any(axis=1))


def _derivatives(own: Objective) -> tuple[Floats, Floats]:
    """Each row's weighted loss, differentiated once ``[n, k]`` and twice by its scores."""
    scores, weights = own.inputs @ own.coefs, own.weights[:, None]
    if not own.classifies:
        return weights * (scores - own.targets), weights[:, None]
    chances = special.expit(scores) if scores.shape[1] == 1 else special.softmax(scores, axis=1)
    curvatures = chances[:, :, None] * (np.eye(scores.shape[1]) - chances[:, None, :])
    return weights * (chances - own.targets), weights[:, None] * curvatures


def _pseudo_inverse(matrix: Floats) -> Floats:
    """Scaled first, so that the columns' units do not decide what counts as singular."""
    scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1.0))
    lengths, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    kept = lengths > _SINGULAR * lengths[-1]
    axes = axes[:, kept] / scale[:, None]
    return np.asarray(axes / lengths[kept] @ axes.T)


class _ActiveSetSearch:
    """The exact lasso fit without a row. It starts from the full fit, so it needs few pivots."""

    def __init__(self, own: Objective) -> None:
        self.own, weighted = own, own.inputs.T * own.weights
        self.gram, self.moment = weighted @ own.inputs, weighted @ own.targets[:, 0]
        self.total = float(own.weights.sum())
        self.nonsmooth = (own.lasso[:, 0] > 0) | (own.positive & (np.arange(len(own.coefs)) > 0))
        self.free = ~self.nonsmooth & (np.diag(self.gram) > 0)
        self.slack = _SLACK * np.sqrt(np.diag(self.gram)) * np.hypot.reduce(own.targets[:, 0])

    @staticmethod
    def serves(own: Objective) -> bool:
        ungrouped = len(np.unique(own.block)) == own.block.size
        is_nonsmooth = own.positive or bool(own.lasso.any())
        return is_nonsmooth and ungrouped and not own.classifies and len(own.coefs) <= _MOST_INPUTS

    def change(self, row: int) -> Floats | None:
        """How the coefficients move; None if the search does not end at a minimum."""
        own = self.own
        x, weight = own.inputs[row], own.weights[row]
        multiple = self.total - weight if own.per_row else 1.0
        lasso, ridge = multiple * own.lasso[:, 0], multiple * own.ridge[:, 0]
        moment, coefs = self.moment - weight * own.targets[row, 0] * x, own.coefs[:, 0].copy()
        signs = np.sign(coefs) * self.nonsmooth
        for _ in range(_MOST_PIVOTS):
            used = self.free | (signs != 0)
            cross = self.gram[:, used] - weight * np.outer(x, x[used])
            goal = np.zeros(len(coefs))
            try:
                curvature = cross[used] + np.diag(ridge[used])
                goal[used] = np.linalg.solve(curvature, (moment - lasso * signs)[used])
            except np.linalg.LinAlgError:
                return None
            crossing = np.flatnonzero(goal * signs < 0)
            if len(crossing):  # go only as far as the first sign change, and drop that input
                shares = coefs[crossing] / (coefs[crossing] - goal[crossing])
                coefs += shares.min() * (goal - coefs)
                first = crossing[shares.argmin()]
                coefs[first] = signs[first] = 0.0
                continue
            coefs, descent = goal, moment - cross @ goal[used]
            excess = np.where(
                used, 0, (descent if own.positive else abs(descent)) - lasso - self.slack
            )
            if excess.max() <= 0:
                return np.asarray(coefs - own.coefs[:, 0])
            # The input that most violates the KKT conditions enters.
            signs[excess.argmax()] = np.sign(descent[excess.argmax()])
        return None
