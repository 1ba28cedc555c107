"""How a linear model's coefficients move when a row or a group is left out: one Newton step."""

from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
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
    changes: Floats  # [groups, inputs, scores]
    holds: Bools  # whether the step is defined, and has the right coefficients at zero


class LeaveOneOut:
    """The Hessian of the objective, factorised once for the coefficients that are not zero.

    Without row i the gradient is no longer zero, and the Hessian loses that row's part, which has
    the rank of the number of scores. So each row's Newton step needs only a tiny system. A group
    of rows loses the sum of their parts, and a row is a group of one.
    """

    def __init__(self, objective: Objective, weights_left_out: Floats) -> None:
        self.objective = own = objective
        self.slopes, self.curvatures = _derivatives(own)
        norms = np.zeros(own.block.max() + 1)
        np.hypot.at(norms, own.block, own.coefs)
        norms = norms[own.block]
        self.active = (norms > 0) | ((own.lasso == 0) & (own.signs == 0))
        self.active[0] = True
        if self.active.sum() > _MOST_COEFFICIENTS:
            raise Unreadable(f"it has more than {_MOST_COEFFICIENTS:,} coefficients in use")
        self.input, self.score = np.nonzero(self.active)
        self.multiple = own.weights.sum() if own.per_row else 1.0
        self.penalty_gradient, penalty_hessian = self._penalty_derivatives(norms[self.active])
        self.cross = self._loss_curvature()
        # Where the loss is a mean, the penalty shrinks by the weight that is left out.
        self._usual = own.per_row * float(np.median(weights_left_out))
        root = _inverse_root(
            self.cross[self.active] + (self.multiple - self._usual) * penalty_hessian
        )
        self.inverse, self._axes = root @ root.T, None
        if own.per_row and np.ptp(weights_left_out) and penalty_hessian.any():
            # On these axes both Hessians are diagonal, so each group can have its own mix of them.
            self._stiffness, turn = np.linalg.eigh(root.T @ penalty_hessian @ root)
            self._axes = root @ turn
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
        own = self.objective
        # Under a log link, errors are relative, and so is their rounding.
        sizes = np.sqrt(self.curvatures[:, 0]) if own.power else own.targets
        unit = unit_of(sizes)
        total = (self.gradient[self.active] + self.multiple * self.penalty_gradient) / unit
        each = own.inputs[:, self.input] * (self.slopes / unit)[:, self.score]
        usual = float(((each.T @ each) * self.inverse).sum())
        rounding = 1e-10 * float(np.square(sizes / unit).sum())
        return float(total @ self.inverse @ total) / (usual + rounding + 1e-300)

    def steps(self, groups: Ints) -> Steps:
        """`groups` is ``[groups, rows]``: the positions of the rows that are left out together."""
        own, scores, width = self.objective, self.active.shape[1], len(self.input)
        lost = own.per_row * own.weights[groups].sum(axis=1)
        design = own.inputs.take(groups, 0)[:, :, None, self.input] * (
            np.arange(scores)[:, None] == self.score
        )
        # From here on, a group's rows and scores share one axis.
        bent = (self.curvatures[groups] @ design).reshape(len(groups), -1, width)
        design, slopes = design.reshape(bent.shape), self.slopes[groups].reshape(len(groups), -1)
        solved = self._solve(design, lost)
        first = np.einsum("nk,nka->na", slopes, solved)
        if own.per_row:
            first += lost[:, None] * self._solve(self.penalty_gradient[None, None], lost)[:, 0]
        # Take the group's curvature out of the Hessian: by Woodbury's identity, if that is smaller.
        is_small, solved = bent.shape[1] <= width, solved.swapaxes(1, 2)
        leverage = bent @ solved if is_small else solved @ bent
        room = np.eye(leverage.shape[1]) - leverage
        least = (
            np.linalg.det(room)
            if groups.shape[1] == 1
            else abs(np.linalg.eigvals(room)).min(axis=1)
        )
        defined = np.abs(least) > _ALONE
        room[~defined] = np.eye(room.shape[1])
        if is_small:
            moves = first + (solved @ np.linalg.solve(room, bent @ first[:, :, None]))[..., 0]
        else:
            moves = np.linalg.solve(room, first[:, :, None])[..., 0]
        changes = np.zeros((len(moves), *self.active.shape))
        changes[:, self.active] = moves
        if not (own.lasso.any() or own.signs.any()):
            return Steps(changes, defined)
        slopes = (slopes + (bent @ moves[:, :, None])[..., 0]).reshape(*groups.shape, scores)
        holds = defined & self._same_zeros(groups, slopes, moves, self.multiple - lost)
        for at in np.flatnonzero(defined & ~holds):
            if self.lasso and (change := self.lasso.change(groups[at])) is not None:
                changes[at, :, 0], holds[at] = change, True
        return Steps(changes, holds)

    def _solve(self, vectors: Floats, lost: Floats) -> Floats:
        """``[groups, k, active]`` times the inverse Hessian, with each group's own penalty."""
        if self._axes is None:
            return _times(vectors, self.inverse)
        scale = 1 - (lost[:, None, None] - self._usual) * self._stiffness
        return _times(_times(vectors, self._axes) / scale, self._axes.T)

    def _same_zeros(self, groups: Ints, slopes: Floats, moves: Floats, multiple: Floats) -> Bools:
        """The KKT conditions: no sign changes, and no gradient at a zero exceeds its penalty."""
        own, idle = self.objective, ~self.active
        coefs, signs = own.coefs[self.active], own.signs[idle]
        nonsmooth = ((own.lasso > 0) | (own.signs != 0))[self.active]
        flips = (nonsmooth & (coefs * (coefs + moves) < 0)).any(axis=1)
        at, score = np.nonzero(idle)
        gradient = self.gradient[idle] + moves @ self.cross[idle].T
        gradient -= (own.inputs.take(groups, 0)[..., at] * slopes[..., score]).sum(axis=1)
        pull = np.where(signs != 0, -signs * gradient, np.abs(gradient))
        return np.asarray(~flips & ~(pull > multiple[:, None] * own.lasso[idle]).any(axis=1))


def _times(stack: Floats, matrix: Floats) -> Floats:
    """As one product, which is far quicker than one for each of the stack."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)


def _derivatives(own: Objective) -> tuple[Floats, Floats]:
    """Each row's weighted loss, differentiated once ``[n, k]`` and twice by its scores."""
    scores, weights = own.inputs @ own.coefs + own.offsets, own.weights[:, None]
    if own.power:
        fitted, seen = (
            np.exp((2 - own.power) * scores),
            own.targets * np.exp((1 - own.power) * scores),
        )
        curvatures = (2 - own.power) * fitted + (own.power - 1) * seen
        return weights * (fitted - seen), (weights * curvatures)[:, None]
    if not own.classifies:
        return weights * (scores - own.targets), weights[:, None]
    chances = special.expit(scores) if scores.shape[1] == 1 else special.softmax(scores, axis=1)
    curvatures = chances[:, :, None] * (np.eye(scores.shape[1]) - chances[:, None, :])
    return weights * (chances - own.targets), weights[:, None] * curvatures


def _inverse_root(matrix: Floats) -> Floats:
    """``root @ root.T`` is the pseudo-inverse, scaled so that no unit makes it singular."""
    scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1.0))
    lengths, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    kept = lengths > _SINGULAR * lengths[-1]
    return np.asarray(axes[:, kept] / scale[:, None] / np.sqrt(lengths[kept]))


class _ActiveSetSearch:
    """The exact lasso fit without some rows. It starts from the full fit, so pivots are few."""

    def __init__(self, own: Objective) -> None:
        self.own, weighted = own, own.inputs.T * own.weights
        self.gram, self.moment = weighted @ own.inputs, weighted @ own.targets[:, 0]
        self.total = float(own.weights.sum())
        self.nonsmooth = (own.lasso[:, 0] > 0) | (own.signs[:, 0] != 0)
        self.free = ~self.nonsmooth & (np.diag(self.gram) > 0)
        self.slack = _SLACK * np.sqrt(np.diag(self.gram)) * np.hypot.reduce(own.targets[:, 0])

    @staticmethod
    def serves(own: Objective) -> bool:
        ungrouped = len(np.unique(own.block)) == own.block.size
        is_nonsmooth = bool(own.signs.any() or own.lasso.any())
        is_quadratic = not (own.classifies or own.power)
        return is_nonsmooth and ungrouped and is_quadratic and len(own.coefs) <= _MOST_INPUTS

    def change(self, rows: Ints) -> Floats | None:
        """How the coefficients move; None if the search does not end at a minimum."""
        own = self.own
        x, weights, bound = own.inputs[rows], own.weights[rows], own.signs[:, 0]
        weighted = x.T * weights
        multiple = self.total - weights.sum() if own.per_row else 1.0
        lasso, ridge = multiple * own.lasso[:, 0], multiple * own.ridge[:, 0]
        moment, coefs = self.moment - weighted @ own.targets[rows, 0], own.coefs[:, 0].copy()
        signs = np.sign(coefs) * self.nonsmooth
        for _ in range(_MOST_PIVOTS):
            used = self.free | (signs != 0)
            cross = self.gram[:, used] - weighted @ x[:, used]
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
            pull = np.where(bound != 0, bound * descent, abs(descent))
            excess = np.where(used, 0, pull - lasso - self.slack)
            if excess.max() <= 0:
                return np.asarray(coefs - own.coefs[:, 0])
            # The input that most violates the KKT conditions enters.
            signs[excess.argmax()] = np.sign(descent[excess.argmax()])
        return None
