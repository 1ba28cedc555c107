"""Minimise a quadratic plus a sum of norms of blocks, given the quadratic's matrix.

Coordinate descent finds out which blocks are zero. Newton steps on the others then finish the
job, however ill-conditioned it is. Every loop of a kernel delays a first fit, so they are kept few.

Throughout, `matrix` is ``[m, m]``, and `gradient` is the quadratic's at `coefs`, both ``[m]``.
`active` lists the coefficients of the blocks that are not zero, `owners` gives the block of each,
and `upper` is the Cholesky factor of their Hessian. Block ``b`` spans
``starts[b]:starts[b + 1]`` and costs ``limits[b]`` times its norm. It is `kinked` if that cost or
a sign can stop it at zero.
"""

import math

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._compiling import kernel
from whyfit._solver.passes import LEAN
from whyfit._solver.penalty import Penalty

_DAMPING = 1e-11  # of the diagonal; a flat direction then runs until a coefficient reaches zero
_ROUNDS = 60
_ROUNDING = 1e-30
_LEAN = {**LEAN, "fastmath": {"contract"}}
_INNER = {**_LEAN, "no_cpython_wrapper": True}


def minimise(matrix: Floats, gradient: Floats, coefs: Floats, penalty: Penalty, tol: float) -> None:
    """Move `coefs` to the minimum, in place, and keep the quadratic's `gradient` up to date.

    Of the penalty, only the l1 part and the signs count. The work ends when no block alone can
    gain `tol`.
    """
    starts, sizes, limits, signs = penalty.starts, penalty.sizes, penalty.l1, penalty.directions
    kinked = (limits > 0) | (signs != 0)
    work = np.empty((6, len(coefs)))
    for done in range(_ROUNDS):
        # A factorisation costs about as much as this many sweeps.
        sweeps = 3 + int(np.count_nonzero(coefs)) // 40
        if _descend(matrix, gradient, coefs, starts, limits, signs, work[0], work[1], sweeps, tol):
            return
        squares = np.add.reduceat(coefs * coefs, starts[:-1])
        active = ((squares > 0) | ~kinked).repeat(sizes).nonzero()[0]
        owners = np.arange(len(sizes)).repeat(sizes)[active]
        upper = np.empty((len(active), len(active)))
        _factorise(matrix, coefs, active, owners, limits, squares, upper)
        _newton_steps(matrix, upper, gradient, coefs, active, owners, limits, kinked, work)
        if done >= 8:  # rounding is all that moves by now
            tol *= 10


@kernel(**_INNER)
def _shrink(pulls: Floats, bounds: Floats, first: int, last: int, limit: float) -> None:
    """Replace a block of `pulls` by the x that minimises ``x'Bx/2 - pulls'x + limit |x|``."""
    squares, largest = 0.0, 0.0
    for i in range(first, last):
        squares += pulls[i] * pulls[i]
        largest = bounds[i] if bounds[i] > largest else largest
    norm = (math.sqrt(squares) - limit) / largest
    if norm <= 0 or largest <= 1e-300:
        for i in range(first, last):
            pulls[i] = 0.0
        return
    # Newton's method on a concave equation for the norm of x, from below.
    for _ in range(30 if last - first > 1 and limit > 0 else 0):
        value, slope = 0.0, 0.0
        for i in range(first, last):
            inverse = 1.0 / (bounds[i] * norm + limit)
            share = pulls[i] * pulls[i] * inverse * inverse
            value += share
            slope += share * bounds[i] * inverse
        move = value * (math.sqrt(value) - 1.0) / slope
        norm += move
        if move <= 1e-9 * norm:
            break
    for i in range(first, last):
        pulls[i] /= bounds[i] + limit / norm


@kernel(**_LEAN)
def _descend(
    matrix: Floats,
    gradient: Floats,
    coefs: Floats,
    starts: Ints,
    limits: Floats,
    signs: Floats,
    bounds: Floats,
    pulls: Floats,
    sweeps: int,
    tol: float,
) -> bool:
    """Sweep over the blocks. Returns whether a whole sweep gained less than `tol`."""
    size = 0.0
    for block in range(len(limits)):
        for i in range(starts[block], starts[block + 1]):
            bounds[i] = 1e-300  # a diagonal that dominates the block (Gershgorin)
            for j in range(starts[block], starts[block + 1]):
                bounds[i] += abs(matrix[i, j])
            size += bounds[i] * coefs[i] * coefs[i]
    for _ in range(sweeps):
        gain = 0.0
        for block in range(len(limits)):
            first, last = starts[block], starts[block + 1]
            for i in range(first, last):
                pulls[i] = bounds[i] * coefs[i] - gradient[i]
            if signs[block] * pulls[first] < 0:
                pulls[first] = 0.0
            _shrink(pulls, bounds, first, last, limits[block])
            for i in range(first, last):
                move = pulls[i] - coefs[i]
                if move != 0:
                    coefs[i] = pulls[i]
                    gain += bounds[i] * move * move
                    for j in range(len(gradient)):
                        gradient[j] += move * matrix[i, j]
        if (gain <= tol) | (gain <= _ROUNDING * size):
            return True
    return False


@kernel(**_LEAN)
def _factorise(
    matrix: Floats,
    coefs: Floats,
    active: Ints,
    owners: Ints,
    limits: Floats,
    squares: Floats,
    upper: Floats,
) -> None:
    """Cholesky's factor of the active Hessian. A pivot lost to rounding becomes the damping."""
    size = np.uint64(len(upper))
    for i in range(len(upper)):
        at, block = active[i], owners[i]
        for j in range(i, len(upper)):
            upper[i, j] = matrix[at, active[j]]
            if (owners[j] == block) & (limits[block] > 0):
                across = (i == j) - coefs[at] * coefs[active[j]] / squares[block]
                upper[i, j] += across * limits[block] / math.sqrt(squares[block])
        floor = _DAMPING * upper[i, i] + 1e-300
        for k in range(0, i - 3, 4):
            a, b, c, d = upper[k, i], upper[k + 1, i], upper[k + 2, i], upper[k + 3, i]
            for j in range(np.uint64(i), size):
                upper[i, j] -= (a * upper[k, j] + b * upper[k + 1, j]) + (
                    c * upper[k + 2, j] + d * upper[k + 3, j]
                )
        for k in range(i - i % 4, i):
            a = upper[k, i]
            for j in range(np.uint64(i), size):
                upper[i, j] -= a * upper[k, j]
        upper[i, i] = floor + (upper[i, i] if upper[i, i] > 0 else 0.0)
        inverse = 1.0 / math.sqrt(upper[i, i])
        for j in range(np.uint64(i), size):
            upper[i, j] *= inverse


@kernel(**_INNER | {"fastmath": {"reassoc", "contract"}})
def _solve(upper: Floats, vector: Floats) -> None:
    size = np.uint64(len(upper))
    for i in range(len(upper)):
        value = vector[i] = vector[i] / upper[i, i]
        for j in range(np.uint64(i + 1), size):
            vector[j] -= value * upper[i, j]
    for i in range(len(upper) - 1, -1, -1):
        value = vector[i]
        for j in range(np.uint64(i + 1), size):
            value -= upper[i, j] * vector[j]
        vector[i] = value / upper[i, i]


@kernel(**_INNER)
def _remove(upper: Floats, gone: int, spill: Floats) -> None:
    """Take a coefficient out of the factor, by rotating its row into the rows below."""
    size = np.uint64(len(upper))
    for j in range(len(upper)):
        spill[j] = upper[gone, j]
        upper[gone, j] = upper[j, gone] = 0.0
    upper[gone, gone] = 1.0
    for i in range(gone + 1, len(upper)):
        length = math.sqrt(upper[i, i] * upper[i, i] + spill[i] * spill[i])
        cosine, sine = upper[i, i] / length, spill[i] / length
        for j in range(np.uint64(i), size):
            kept = upper[i, j]
            upper[i, j] = cosine * kept + sine * spill[j]
            spill[j] = cosine * spill[j] - sine * kept


@kernel(**_LEAN)
def _newton_steps(
    matrix: Floats,
    upper: Floats,
    gradient: Floats,
    coefs: Floats,
    active: Ints,
    owners: Ints,
    limits: Floats,
    kinked: Bools,
    work: Floats,
) -> None:
    """Step, dropping each block that reaches zero, until a step goes its whole way."""
    step, turn = work[0], work[1]
    # Sums over each block: coefs², -coefs * Newton's step, coefs * the step once cut, that step².
    squares, inward, along, lengths = work[2], work[3], work[4], work[5]
    for _ in range(len(limits)):
        for j in range(len(turn)):
            turn[j] = squares[j] = inward[j] = along[j] = lengths[j] = 0.0
        for i in range(len(active)):
            squares[owners[i]] += coefs[active[i]] * coefs[active[i]]
        for i in range(len(active)):
            at, square, limit = active[i], squares[owners[i]], limits[owners[i]]
            pull = limit * coefs[at] / math.sqrt(square + 1e-300)
            step[i] = -gradient[at] - pull if (square > 0) | (not kinked[owners[i]]) else 0.0
        _solve(upper, step)
        for i in range(len(active)):
            inward[owners[i]] -= coefs[active[i]] * step[i]
        cut, blocking = 1.0, -1  # the step is cut where a first block reaches zero
        for block in range(len(limits)):
            if kinked[block] & (inward[block] * cut > squares[block]):
                cut, blocking = squares[block] / inward[block], block
        for i in range(len(active)):
            at, block = active[i], owners[i]
            move = step[i] = -coefs[at] if block == blocking else cut * step[i]
            along[block] += move * coefs[at]
            lengths[block] += move * move
            for j in range(len(turn)):
                turn[j] += move * matrix[at, j]
        length, change = 2.0, 1.0  # halved until the objective does not rise
        while not change <= 0:
            length, change = length / 2, 0.0
            if length < 1e-3:
                return
            for i in range(len(active)):
                change += length * step[i] * (gradient[active[i]] + length * turn[active[i]] / 2)
            for block in range(len(limits)):
                # The difference of two norms, without cancellation.
                growth = length * (2 * along[block] + length * lengths[block])
                norms = math.sqrt(squares[block]) + math.sqrt(abs(squares[block] + growth))
                change += limits[block] * growth / (norms + 1e-300)
        for j in range(len(turn)):
            gradient[j] += length * turn[j]
        blocking = blocking if length == 1 else -1
        for i in range(len(active)):
            coefs[active[i]] += length * step[i]
            if owners[i] == blocking:
                _remove(upper, i, turn)
        if blocking < 0:
            return
