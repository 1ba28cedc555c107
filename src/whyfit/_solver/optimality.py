"""The two tests of a solution: the KKT conditions and the duality gap.

The Karush-Kuhn-Tucker (KKT) conditions say that a block belongs at zero exactly when the gradient
pulls on it no harder than its l1 penalty. They choose the working sets, and show what one missed.

The duality gap is the objective less the value of a feasible point of the dual problem. No such
point lies above the minimum, so the gap bounds how far a fit is from it. The dual point is the
fit's own errors, shrunk if need be, as in Fercoq, Gramfort and Salmon (2015).
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._compiling import kernel
from whyfit._solver.design import Design, hessian
from whyfit._solver.family import Datafit, Iterate
from whyfit._solver.passes import LEAN
from whyfit._solver.penalty import Penalty, PenaltyArrays

ROUNDING = 2e-15  # the relative error that rounding leaves in a gradient
_ORTHOGONAL = 1e-11  # a gradient this small, per length of its column and of y, counts as zero
_MOST_FREE = 4_000


def kkt_ratios(penalty: Penalty, coefs: Floats, gradient: Floats) -> Floats:
    """Each block's pull over its l1 penalty: above one, it violates the KKT conditions at zero.

    The ratio is infinite for a block that is unpenalised or not zero, and -1 if it is not allowed.
    """
    ratios = penalty.pull(-gradient) / (penalty.l1 + 1e-200)
    ratios[(penalty.norms(coefs) > 0) | (penalty.l1 == 0)] = np.inf
    ratios[~penalty.allowed] = -1.0
    return ratios


def strongest(ratios: Floats, count: int) -> Bools:
    """The blocks with the largest KKT ratios: that many, and any that tie with the last."""
    place = max(0, len(ratios) - count)
    return ratios >= max(0.0, np.partition(ratios, place)[place])


def largest_alpha(penalty: Penalty, descent: Floats) -> float:
    """The least alpha at which zero meets the KKT conditions of every block with an l1 penalty.

    `descent` is minus the gradient of the loss, once the other blocks have been fitted.
    """
    held = penalty.allowed & (penalty.l1 > 0)
    return float((penalty.pull(descent)[held] / penalty.l1[held]).max(initial=0.0))


@kernel(**LEAN)
def _dual_point(
    coef: Floats,
    descent: Floats,
    alpha: float,
    penalty: PenaltyArrays,
    norms: Floats,
    y_norm: float,
) -> tuple[float, float, float, float]:
    """The penalty's side of the duality gap, for every family. Arrays have one entry a block.

    The errors are feasible in two ways: times `shrink`, so that no pull exceeds its l1 penalty,
    or as they are at the price `conjugate`, which is finite if there is an l2 penalty. An excess
    within the gradient's rounding error, which follows from the lengths of the columns (`norms`)
    and of the target, counts as none. Also returns the penalty's value and ``descent @ coef``.
    """
    noise = y_norm
    for j in range(len(coef)):
        noise += norms[j] * abs(coef[j])
    noise *= ROUNDING
    shrink, conjugate, cost, inner = 1.0, 0.0, 0.0, 0.0
    for j in range(len(coef)):
        l1, l2, slope = alpha * penalty.l1[j], alpha * penalty.l2[j], descent[j]
        pull = slope if penalty.positive else abs(slope)
        if pull > l1 + noise * norms[j]:
            shrink = l1 / pull if l1 < shrink * pull else shrink
            conjugate += (pull - l1) * (pull - l1) / (2 * l2)
        elif pull > l1:
            slope *= l1 / pull
        cost += l1 * abs(coef[j]) + l2 * coef[j] * coef[j] / 2
        inner += slope * coef[j]
    return shrink, conjugate, cost, inner


def least_squares_gap(
    coef: Floats,
    descent: Floats,
    error: float,
    alpha: float,
    penalty: Penalty,
    norms: Floats,
    y_norm: float,
) -> float:
    """The duality gap of least squares, which needs no pass over the rows.

    For the residual r, `descent` is Xᵀr and `error` is rᵀr. `norms` are the columns' lengths.
    """
    shrink, conjugate, cost, inner = _dual_point(
        coef, descent, alpha, penalty.arrays, norms, y_norm
    )
    shrunk = (1 - shrink) ** 2 * max(error, 0.0) / 2 + cost - shrink * inner
    return max(min(shrunk, cost + conjugate - inner), 0.0)


class DualityGap(NamedTuple):
    gap: float
    separated: bool  # unpenalised columns separate classes, so that no finite minimum exists


def duality_gap(design: Design, loss: Datafit, penalty: Penalty, point: Iterate) -> DualityGap:
    """The duality gap of any family.

    The dual also asks for errors that do not pull on any unpenalised column, the intercept's
    included, so they are first moved to meet that. Failing that, zero is feasible.
    """
    objective = point.value + penalty.value(point.coefs)
    free, sizes = penalty.members(penalty.free), penalty.norms(point.coefs)
    if len(free) > _MOST_FREE:
        return DualityGap(objective, False)
    resting = (sizes == 0) & (penalty.pull(-point.gradient) < 0)  # against its sign's bound
    moving = penalty.members(penalty.free & ~resting)
    lengths = _lengths(design, loss, free, point.coefs.size)
    move = _balancing_move(design, loss, point, moving, lengths[moving])
    separated = bool((moving >= loss.width).any()) and loss.is_separated(point.value, move)
    errors = loss.errors(point, move)
    pulls = penalty.pull(-design.correlate(loss.weights[:, None] * errors)).clip(0)
    unit = np.sqrt(loss.weights @ (loss.observed**2 + errors**2).sum(axis=1))
    if (pulls > _ORTHOGONAL * unit * penalty.norms(lengths))[penalty.free].any():
        return DualityGap(objective, separated)
    pulls *= penalty.allowed & ~penalty.free
    shrink, conjugate, _, _ = _dual_point(
        sizes, pulls, 1.0, penalty.arrays, np.zeros(len(sizes)), 0.0
    )
    best = max(0.0, loss.dual(shrink * errors, point), loss.dual(errors, point) - conjugate)
    return DualityGap(max(0.0, objective - best), separated)


def _lengths(design: Design, loss: Datafit, members: Ints, size: int) -> Floats:
    """The length of the column of each coefficient at these flat positions, and 0 elsewhere."""
    lengths = np.zeros(size)
    if len(members):
        columns, back = np.unique(members // loss.width, return_inverse=True)
        squares = design.gram([columns], np.sqrt(loss.weights)[:, None]).diagonal()
        lengths[members] = np.sqrt(squares)[back] + 1e-150
    return lengths


def _balancing_move(
    design: Design, loss: Datafit, point: Iterate, free: Ints, lengths: Floats
) -> Floats:
    """What a Newton step in the free coefficients does to the scores."""
    if not len(free):
        return np.zeros_like(point.scores)
    matrix = hessian(design, loss, point.fitted, free) / np.outer(lengths, lengths)
    step = np.zeros_like(point.coefs)
    slope = point.gradient.ravel()[free] / lengths
    step.ravel()[free] = -np.linalg.lstsq(matrix, slope, rcond=1e-14)[0] / lengths
    return design.scores(step)
