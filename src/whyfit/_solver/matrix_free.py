"""Newton's subproblem when it has too many coefficients for a Hessian to be worth forming.

Sparse designs take coordinate descent. The others take FISTA (Beck and Teboulle, 2009), which
needs only products with the Hessian. Single precision halves their memory traffic, and only blurs
a step's direction, which the next step corrects from an exact gradient.
"""

from collections.abc import Callable

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._compiling import kernel
from whyfit._solver.coded import Coded
from whyfit._solver.design import Dense, Design, Sparse
from whyfit._solver.family import Datafit, Iterate
from whyfit._solver.passes import LEAN
from whyfit._solver.penalty import Penalty

_MOST_ROUNDS = 500
_FORCING = 1e-3  # stop once a round gains this share of what the first did
_FEWEST_THIN = 32  # columns; fewer do not repay the sparse calls


def accelerated(
    design: Design, loss: Datafit, penalty: Penalty, point: Iterate, wanted: Bools, tol: float
) -> Floats:
    """Proximal gradient steps with momentum and restarts, scaled by the Hessian's diagonal."""
    part, members = penalty.take(wanted), penalty.members(wanted)
    bend, diagonal = hessian_product(design, loss, point.fitted, members)
    metric = np.maximum.reduceat(diagonal, part.starts[:-1]) + 1e-300
    spread_metric = metric.repeat(part.sizes)
    at = ahead = point.coefs.ravel()[members]
    slope = slope_ahead = point.gradient.ravel()[members]
    stiffness, run = 1.0, 0
    for _ in range(_MOST_ROUNDS):
        pulls = part.project(stiffness * spread_metric * ahead - slope_ahead)
        kept = (1 - part.l1 / (part.norms(pulls) + 1e-200)).clip(0)
        new = pulls * (kept / (stiffness * metric + part.l2)).repeat(part.sizes)
        move = new - ahead
        turn, length = bend(move), float(move @ (spread_metric * move))
        if move @ turn > stiffness * length:
            stiffness = 1.5 * float(move @ turn) / length
            continue
        run = 0 if (spread_metric * move) @ (new - at) < 0 else run + 1
        momentum, new_slope = max(0, run - 1) / (run + 2), slope_ahead + turn
        ahead, slope_ahead = new + momentum * (new - at), new_slope + momentum * (new_slope - slope)
        at, slope = new, new_slope
        if stiffness * length <= tol:
            break
        tol = max(tol, _FORCING * stiffness * length)
        stiffness *= 0.95
    coefs = point.coefs.copy()
    coefs.ravel()[members] = at
    return coefs


def by_coordinates(
    design: Sparse, loss: Datafit, penalty: Penalty, point: Iterate, wanted: Bools, tol: float
) -> Floats:
    """Coordinate descent on the stored cells. Every block is one coefficient."""
    coefs, gradient, matrix = point.coefs.copy(), point.gradient.copy(), design.matrix
    # Centring would fill the columns in, so the intercept carries it meanwhile.
    coefs[0] -= design.centre @ coefs[1:]
    gradient[1:] += design.centre[:, None] * gradient[0]
    stored = matrix.indptr, matrix.indices, matrix.data
    coupling = float(loss.width > 1)
    diagonal = np.ascontiguousarray((point.fitted if coupling else loss.variance(point.fitted)).T)
    moved = np.zeros((loss.width + 1, len(loss.weights)))
    order, generator = np.flatnonzero(wanted), np.random.default_rng(0)
    for _ in range(_MOST_ROUNDS):
        # In a fixed order, columns that share a mean undo each other's steps.
        generator.shuffle(order)
        state = coefs.ravel(), gradient.ravel(), penalty.l1, penalty.l2, penalty.directions
        gain = _sweep(*stored, loss.weights, diagonal, coupling, moved, order, *state)
        if gain <= tol:
            break
        tol = max(tol, _FORCING * gain)
    coefs[0] += design.centre @ coefs[1:]
    return coefs


@kernel(**LEAN)
def _sweep(
    starts: Ints,
    rows: Ints,
    cells: Floats,
    weights: Floats,
    diagonal: Floats,
    coupling: float,
    moved: Floats,
    order: Ints,
    coefs: Floats,
    gradient: Floats,
    lasso: Floats,
    ridge: Floats,
    signs: Floats,
) -> float:
    """Minimise the quadratic model in each coefficient in turn; return twice the total gain.

    `starts`, `rows` and `cells` are a CSC matrix. Row i's Hessian by its scores is
    ``diag(d) - coupling * outer(d, d)``, with ``d = diagonal[:, i]``. Throughout,
    ``moved[k, i]`` is how far score k has gone, and ``moved[-1, i]`` is ``coupling * d`` times
    those moves, so a coefficient's slope costs only its column's cells.
    """
    width, gain = len(diagonal), 0.0
    for at in order:
        column, k = at // width, at % width
        slope, bend = gradient[at], 0.0
        for cell in range(starts[column], starts[column + 1]):
            i = np.uint64(rows[cell])
            share = weights[i] * diagonal[k, i] * cells[cell]
            slope += share * (moved[k, i] - moved[width, i])
            bend += share * cells[cell] * (1 - coupling * diagonal[k, i])
        pull = bend * coefs[at] - slope  # soft-thresholded next
        excess, new = abs(pull) - lasso[at], 0.0
        if excess > 0 and bend + ridge[at] > 0 and signs[at] * pull >= 0:
            new = (excess if pull > 0 else -excess) / (bend + ridge[at])
        move, coefs[at] = new - coefs[at], new
        if move != 0:
            gain += (bend + ridge[at]) * move * move
            for cell in range(starts[column], starts[column + 1]):
                i = np.uint64(rows[cell])
                moved[k, i] += move * cells[cell]
                moved[width, i] += coupling * move * cells[cell] * diagonal[k, i]
    return gain


class _ScaledColumns:
    """Columns of a design, times the roots of the weights and scaled to length one."""

    def __init__(self, design: Dense, columns: Ints, weights: Floats) -> None:
        self.roots = np.sqrt(weights).astype(np.float32)
        is_thin = np.isin(columns, design.thin.columns)
        is_thin &= is_thin.sum() >= _FEWEST_THIN
        self.full, self.thin = np.flatnonzero(~is_thin), np.flatnonzero(is_thin)
        self.lengths = np.empty(len(columns))
        cells = design.cells(columns[self.full], factors=np.sqrt(weights))
        lengths = self.lengths[self.full] = np.sqrt(np.einsum("ij,ij->j", cells, cells)) + 1e-300
        self.cells = np.empty(cells.shape, np.float32)
        np.divide(cells, lengths, out=self.cells, casting="same_kind")
        if len(self.thin):
            self._take_thin(design, columns[self.thin], weights)

    def _take_thin(self, design: Dense, columns: Ints, weights: Floats) -> None:
        places = np.searchsorted(design.thin.columns, columns)
        usual, rest = design.thin.usual[places], design.thin.rest[:, places]
        owner = np.arange(len(places)).repeat(np.diff(rest.indptr))
        extra = weights[rest.indices] * rest.data * (rest.data + 2 * usual[owner])
        squares = usual**2 * weights.sum() + np.bincount(owner, extra, len(places))
        lengths = self.lengths[self.thin] = np.sqrt(squares.clip(0)) + 1e-300
        rest.data *= self.roots[rest.indices] / lengths[owner]
        self.usual, self.rest = (usual / lengths).astype(np.float32), rest.astype(np.float32)
        self.turned, self.extra = self.rest.T, rest
        self.extra.data = extra / lengths[owner] ** 2

    def times(self, coefs: Floats) -> Floats:
        """``[scores, rows]`` from ``coefs[scores, columns]``."""
        scores = self.cells @ coefs[:, self.full].T
        if not len(self.thin):
            return np.ascontiguousarray(scores.T)
        scores += self.rest @ coefs[:, self.thin].T
        common = np.outer(coefs[:, self.thin] @ self.usual, self.roots)
        return np.asarray(np.add(common, scores.T, out=common))

    def correlate(self, scores: Floats) -> Floats:
        total = np.empty((len(scores), len(self.lengths)))
        total[:, self.full] = scores @ self.cells
        if len(self.thin):
            common = np.outer(scores @ self.roots, self.usual)
            total[:, self.thin] = (self.turned @ scores.T).T + common
        return total

    def squares(self, factors: Floats) -> Floats:
        """As `correlate`, with every cell squared."""
        total = np.empty((len(factors), len(self.lengths)))
        total[:, self.full] = factors @ np.square(self.cells)
        if len(self.thin):
            common = np.outer(factors @ self.roots**2, self.usual**2)
            # The floor keeps rounding from cancelling a sum that is positive.
            total[:, self.thin] = np.maximum(factors @ self.extra + common, 1e-6 * common)
        return total


def hessian_product(
    design: Design, loss: Datafit, fitted: Floats, members: Ints
) -> tuple[Callable[[Floats], Floats], Floats]:
    """The Hessian at these flat positions as a function of a vector, and its diagonal."""
    if isinstance(design, Coded):
        return _coded_product(design, loss, fitted, members)
    assert isinstance(design, Dense)
    columns, back = np.unique(members // loss.width, return_inverse=True)
    inside = members % loss.width * len(columns) + back
    cells = _ScaledColumns(design, columns, loss.weights)
    variance = loss.variance(fitted)
    top = float(variance.max()) + 1e-300  # taken out, since single precision has a short range
    spread = (variance.T / top).clip(1e-15).astype(np.float32, order="C")
    shares = fitted.T.clip(1e-15).astype(np.float32, order="C") if loss.width > 1 else spread
    lengths, unit = cells.lengths[back], top if loss.width == 1 else 1.0

    def product(move: Floats) -> Floats:
        scaled = np.zeros((loss.width, len(columns)), np.float32)
        size = np.abs(move * lengths).max()
        scaled.ravel()[inside] = move * lengths / (size or 1.0)
        scores = cells.times(scaled)
        if loss.width > 1:
            scores -= np.einsum("ki,ki->i", shares, scores)
        scores *= shares
        return np.asarray(cells.correlate(scores).ravel()[inside] * lengths * (size * unit))

    return product, cells.squares(spread).ravel()[inside] * lengths**2 * top


def _coded_product(
    design: Coded, loss: Datafit, fitted: Floats, members: Ints
) -> tuple[Callable[[Floats], Floats], Floats]:
    """Slots take a byte each already, so this one is in double precision."""
    columns = np.union1d(0, members // loss.width)
    inside = np.searchsorted(columns, members // loss.width) * loss.width + members % loss.width
    narrow, weights = design.narrow(columns), loss.weights[:, None]
    curvature = np.maximum(loss.curvature(fitted), 1e-15 * fitted.max().clip(0, 1) * weights)
    weighted = curvature if loss.width == 1 else weights * fitted

    def product(move: Floats) -> Floats:
        coefs = np.zeros((len(columns), loss.width))
        coefs.ravel()[inside] = move
        scores = narrow.scores(coefs)
        if loss.width > 1:
            scores -= np.einsum("ik,ik->i", fitted, scores)[:, None]
        scores *= weighted
        return np.asarray(narrow.correlate(scores).ravel()[inside])

    return product, narrow.correlate(curvature, squared=True).ravel()[inside]
