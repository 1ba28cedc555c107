"""The elastic net on a Gram matrix, solved exactly.

Each round solves for the non-zero coefficients with a Cholesky factor, dropping any that reach
zero, and then lets greedy coordinate descent bring in new ones. The factor is carried from round
to round and from alpha to alpha.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._compiling import kernel
from whyfit._solver.least_squares.cholesky import FAST, append, inner, remove, solve, subtract
from whyfit._solver.optimality import ROUNDING, least_squares_gap
from whyfit._solver.penalty import Penalty, PenaltyArrays

# Places in `ActiveSet.state`: columns in the factor, the alpha whose squared penalty it holds,
# and the extra solves that this alpha's being out of date has cost.
SIZE, FACTORED_AT, EXTRA_SOLVES = 0, 1, 2
_STALLED_ROUNDS = 4
_DEPENDENT = 1e-7


class Gram(NamedTuple):
    """The loss ``total / 2 - moment @ b + b @ gram @ b / 2``: means of XᵀX, Xᵀy and y²."""

    gram: Floats
    moment: Floats
    total: float


class Stopping(NamedTuple):
    """The duality gap to reach, as a share of the objective at zero, and the rounds allowed.

    Only sweeps stop at the gap. The exact solver goes on until the KKT conditions hold to
    the relative error `precision`, which costs it almost nothing more.
    """

    tol: float = 1e-7
    max_iter: int = 1000
    precision: float = 1e-9

    def gap(self, total: float) -> float:
        """The gap to reach when y has this mean square. Rounding sets a floor."""
        return max(self.tol, 1e-13) * total / 2

    @classmethod
    def at(cls, tol: float, max_iter: int) -> "Stopping":
        return cls(tol, max_iter, 1e-2 * min(tol, 1e-4))


class Solutions(NamedTuple):
    """``coefs[alpha, column]``, with the duality gap and the rounds taken at each alpha."""

    coefs: Floats
    gaps: Floats
    rounds: Ints

    @classmethod
    def empty(cls, count: int, width: int) -> "Solutions":
        return cls(np.zeros((count, width)), np.zeros(count), np.zeros(count, np.int64))

    def after(self, count: int) -> "Solutions":
        """A view without the first `count` alphas."""
        return Solutions(self.coefs[count:], self.gaps[count:], self.rounds[count:])


class ActiveSet(NamedTuple):
    """The coefficients, and the factor of the Hessian on the columns ``order[:size]``."""

    coef: Floats
    factor: Floats
    order: Ints
    state: Floats

    @classmethod
    def starting_at(cls, coef: Floats) -> "ActiveSet":
        width = len(coef)
        # An odd row length keeps the rows of the factor from competing for the same cache sets.
        factor = np.empty((width, width | 1))
        return cls(np.array(coef, np.float64), factor, np.empty(width, np.int64), np.zeros(3))

    def moved_to(self, places: Ints, width: int) -> "ActiveSet":
        """The same state among `width` columns, where old column j is now ``places[j]``."""
        size, support = int(self.state[SIZE]), np.flatnonzero(self.coef)
        moved = ActiveSet.starting_at(np.zeros(width))
        moved.coef[places[support]] = self.coef[support]
        moved.factor[:size, :size] = self.factor[:size, :size]
        moved.order[:size] = places[self.order[:size]]
        moved.state[:] = self.state
        return moved


@inner(fastmath=FAST)
def _refresh(gram: Floats, moment: Floats, coef: Floats, gradient: Floats, support: Ints) -> None:
    """gradient = moment - gram @ coef, from scratch so that no error builds up."""
    count = 0
    for j in range(len(coef)):
        gradient[j] = moment[j]
        if coef[j] != 0:
            support[count] = j
            count += 1
    for i in range(0, count - 3, 4):
        a, b, c, d = support[i], support[i + 1], support[i + 2], support[i + 3]
        wa, wb, wc, wd = coef[a], coef[b], coef[c], coef[d]
        first, second, third, fourth = gram[a], gram[b], gram[c], gram[d]
        for j in range(len(gradient)):
            gradient[j] -= wa * first[j] + wb * second[j] + wc * third[j] + wd * fourth[j]
    for i in range(count - count % 4, count):
        subtract(gradient, coef[support[i]], gram[support[i]])


@inner()
def _extend(gram: Floats, l2: Floats, alpha: float, active: ActiveSet, scratch: Floats) -> bool:
    """Put the non-zero coefficients in the factor, and say whether all of them are in.

    It stops after a column that depends on the others, since rounding errors would grow without
    bound over a run of such columns.

    A factor made for a larger alpha still gives steps that descend. It is rebuilt once the extra
    steps have cost as much as rebuilding would.
    """
    coef, factor, order, state = active
    size, squared = int(state[SIZE]), False
    for i in range(size):
        squared |= l2[order[i]] > 0
    behind = alpha < state[FACTORED_AT] and state[EXTRA_SOLVES] + 8 > size / 6
    if not squared or behind or alpha > state[FACTORED_AT]:
        state[FACTORED_AT], state[EXTRA_SOLVES] = alpha, 0.0
        if squared:
            size = 0
    for j in range(len(coef)):
        scratch[j] = coef[j]
    for i in range(size):
        scratch[order[i]] = 0.0
    end = size
    for j in range(len(coef)):
        if scratch[j] != 0:
            order[end] = j
            end += 1
    for position in range(size, end):
        j = order[position]
        for i in range(position):
            scratch[i] = gram[j, order[i]]
        append(factor, position, scratch, gram[j, j] + state[FACTORED_AT] * l2[j])
        state[SIZE] = position + 1
        if factor[position, position] * factor[position, position] < _DEPENDENT * gram[j, j]:
            return position + 1 == end
    return True


@inner()
def _newton(
    alpha: float, penalty: PenaltyArrays, active: ActiveSet, work: Floats, most_steps: int
) -> None:
    """Minimise over the active coefficients, keeping their signs. Those that reach zero leave."""
    coef, factor, order, state = active
    gradient, slack, slope, step = work[0], work[1], work[2], work[3]
    size, lag = int(state[SIZE]), state[FACTORED_AT] - alpha
    for i in range(size):
        j = order[i]
        l1 = penalty.l1[j] if coef[j] > 0 else -penalty.l1[j]
        slope[i] = gradient[j] - alpha * (l1 + penalty.l2[j] * coef[j])
    while most_steps > 0:
        for i in range(size):
            step[i] = slope[i]
        solve(factor, size, step)
        length, blocking = 1.0, -1  # the step stops where a first coefficient would change sign
        for i in range(size):
            j = order[i]
            signed = penalty.positive or alpha * penalty.l1[j] > 0
            if signed and coef[j] * (coef[j] + length * step[i]) < 0:
                length, blocking = -coef[j] / step[i], i
        settled = True
        for i in range(size):
            j = order[i]
            moved = coef[j] + length * step[i]
            signed = penalty.positive or alpha * penalty.l1[j] > 0
            coef[j] = 0.0 if i == blocking or (signed and moved * coef[j] < 0) else moved
            slope[i] += length * (lag * penalty.l2[j] * step[i] - slope[i])
            settled &= abs(slope[i]) <= slack[j] / 2
        for i in range(size - 1, -1, -1):
            if coef[order[i]] == 0:
                remove(factor, size, i, step)
                size -= 1
                for later in range(i, size):
                    order[later], slope[later] = order[later + 1], slope[later + 1]
        if blocking < 0:
            most_steps = 0 if settled else most_steps - 1
            state[EXTRA_SOLVES] += 0.0 if settled else 1.0
    state[SIZE] = size


@inner()
def _admit(
    gram: Floats, alpha: float, penalty: PenaltyArrays, coef: Floats, work: Floats, most: int
) -> int:
    """Coordinate steps on the zero coefficients that gain most. Returns how many moved."""
    gradient, slack, curvature = work[0], work[1], work[4]
    for admitted in range(most):
        best, best_gain, best_step = -1, 0.0, 0.0
        for j in range(len(coef)):
            pull = gradient[j] if penalty.positive else abs(gradient[j])
            excess = pull - alpha * penalty.l1[j]
            if excess > slack[j] and coef[j] == 0 and curvature[j] > 0:
                step = excess / (curvature[j] + alpha * penalty.l2[j])
                if step * excess > best_gain:
                    best, best_gain, best_step = j, step * excess, step
        if best < 0:
            return admitted
        coef[best] = best_step if gradient[best] > 0 else -best_step
        subtract(gradient, coef[best], gram[best])
    return most


@kernel(_nrt=False, no_cfunc_wrapper=True)
def descend(
    gram: Floats,
    moment: Floats,
    y_norm: float,
    alpha: float,
    penalty: PenaltyArrays,
    precision: float,
    max_rounds: int,
    active: ActiveSet,
    work: Floats,
    support: Ints,
) -> int:
    """Move `active` to the solution at `alpha`, and return the number of rounds.

    It ends when every KKT condition holds to `precision` times the column's penalty, or to
    rounding. No round raises the objective, and each column in the factor has a non-zero
    coefficient. `gram` is ``[p, p]``; ``work[5, p]`` and ``support[p]`` are scratch space.
    Minus the gradient of the loss is left in ``work[0]``.
    """
    coef, gradient, slack, curvature = active.coef, work[0], work[1], work[4]
    for j in range(len(coef)):
        curvature[j], slack[j] = gram[j, j], 0.0
    _refresh(gram, moment, coef, gradient, support)
    lowest, stalled, admitted = np.inf, 0, 1
    for rounds in range(max_rounds):
        # Polishing with an outdated factor is wasted while columns are still coming in.
        complete, most_steps = False, 1 if admitted else 30
        while not complete:
            complete = _extend(gram, penalty.l2, alpha, active, work[2])
            _newton(alpha, penalty, active, work, most_steps)
            _refresh(gram, moment, coef, gradient, support)
        # The KKT conditions of the support, with the slack that rounding calls for.
        size, noise, objective, settled = int(active.state[SIZE]), y_norm, 0.0, True
        for j in range(len(coef)):
            noise += np.sqrt(curvature[j]) * abs(coef[j])
        for j in range(len(coef)):
            l1, l2 = alpha * penalty.l1[j], alpha * penalty.l2[j]
            slack[j] = precision * l1 + ROUNDING / 2 * noise * np.sqrt(curvature[j])
            if coef[j] != 0:
                cost = (l1 if coef[j] > 0 else -l1) + l2 * coef[j]
                settled &= abs(gradient[j] - cost) <= slack[j]
                objective += coef[j] * (cost - (l2 * coef[j] + moment[j] + gradient[j]) / 2)
        # Those of the other columns: the worst violators enter.
        admitted = _admit(gram, alpha, penalty, coef, work, 10 + size // 2)
        stalled = 0 if objective < lowest else stalled + 1
        lowest = min(lowest, objective)
        if (admitted == 0 and settled) or stalled == _STALLED_ROUNDS:
            return rounds + 1
        if stalled == _STALLED_ROUNDS - 2:
            active.state[SIZE] = 0  # in case rounding errors in the factor are to blame
    return max_rounds


def follow(
    loss: Gram, alphas: Floats, penalty: Penalty, stopping: Stopping, active: ActiveSet
) -> Solutions:
    """Solve at each alpha in turn, moving `active` along."""
    gram = np.ascontiguousarray(loss.gram, np.float64)
    moment = np.array(loss.moment, np.float64)
    width, y_norm = len(moment), float(np.sqrt(loss.total))
    path, norms = Solutions.empty(len(alphas), width), np.sqrt(gram.diagonal())
    work, support = np.empty((5, width)), np.empty(width, np.int64)
    coef, gradient = active.coef, work[0]
    limits = float(stopping.precision), int(stopping.max_iter)
    for k, alpha in enumerate(map(float, alphas)):
        path.rounds[k] = descend(
            gram, moment, y_norm, alpha, penalty.arrays, *limits, active, work, support
        )
        path.coefs[k] = coef
        error = loss.total - float(coef @ (moment + gradient))
        path.gaps[k] = least_squares_gap(coef, gradient, error, alpha, penalty, norms, y_norm)
    return path


def gram_path(
    gram: Floats, moment: Floats, total: float, alphas: Floats, *, l1_ratio: float = 1.0
) -> Solutions:
    """The path for the loss ``total / 2 - moment @ b + b @ gram @ b / 2``; `alphas` descend."""
    penalty = Penalty.of(np.ones(len(moment))).times(1.0, l1_ratio)
    active = ActiveSet.starting_at(np.zeros(len(moment)))
    return follow(Gram(gram, moment, total), alphas, penalty, Stopping(), active)
