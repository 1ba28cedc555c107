"""Coordinate descent on the residuals, for supports too large for a Cholesky factor.

A sweep sets each coefficient to its soft-thresholded optimum with the others fixed, and keeps the
residual equal to ``y - X @ coef`` (Friedman, Hastie and Tibshirani, 2010). For several targets
that share their columns, a column's coefficients shrink together as one vector.
"""

from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._compiling import kernel
from whyfit._solver.least_squares.active_set import Solutions, Stopping
from whyfit._solver.least_squares.cholesky import dot, inner, subtract
from whyfit._solver.least_squares.rows import CentredRows
from whyfit._solver.least_squares.working_set import RowProblem
from whyfit._solver.optimality import least_squares_gap
from whyfit._solver.penalty import Penalty, PenaltyArrays

_SWEEPS_PER_ROUND = 10
# After this many rounds at one alpha, a factor does better if the support is small enough.
_PATIENCE = 30
_MOST_UNPENALISED = 1000
_ANDERSON = 6  # sweeps of several targets between extrapolations


class Columns(NamedTuple):
    """Columns laid end to end. Dense ones have no `rows`."""

    values: Floats
    rows: Array
    starts: Array
    offset: Floats
    squares: Floats

    @classmethod
    def of(cls, taken: Any, offset: Floats, squares: Floats) -> "Columns":
        """From `CentredRows.columns`."""
        if isinstance(taken, np.ndarray):
            starts = (np.arange(len(taken) + 1) * taken.shape[1]).astype("u8")
            return cls(taken.ravel(), np.empty(0, "u4"), starts, offset, squares)
        # Unsigned positions spare numba the test for a negative index.
        rows = taken.indices.astype("i4", copy=False).view("u4")
        return cls(taken.data, rows, taken.indptr.astype("u8"), offset, squares)


@inner(fastmath={"contract"}, forceinline=True)
def column_dot(columns: Columns, j: int, vector: Floats) -> float:
    if len(columns.rows) == 0:
        return dot(columns.values[columns.starts[j] : columns.starts[j + 1]], vector)
    total = 0.0
    for entry in range(columns.starts[j], columns.starts[j + 1]):
        total += columns.values[entry] * vector[columns.rows[entry]]
    return total


@inner(fastmath={"contract"}, forceinline=True)
def subtract_column(columns: Columns, j: int, scale: float, vector: Floats) -> None:
    if len(columns.rows) == 0:
        subtract(vector, scale, columns.values[columns.starts[j] : columns.starts[j + 1]])
    else:
        for entry in range(columns.starts[j], columns.starts[j + 1]):
            vector[columns.rows[entry]] -= scale * columns.values[entry]


@kernel(_nrt=False)
def _subtract_fit(columns: Columns, coef: Floats, residual: Floats) -> None:
    for j in range(len(coef)):
        if coef[j] != 0:
            subtract_column(columns, j, coef[j], residual)


@kernel(_nrt=False)
def _correlate(columns: Columns, residual: Floats, gradient: Floats) -> None:
    for j in range(len(gradient)):
        gradient[j] = column_dot(columns, j, residual)


@kernel(_nrt=False, fastmath={"contract"})
def _sweep(
    columns: Columns, alpha: float, penalty: PenaltyArrays, coef: Floats, residual: Floats
) -> tuple[float, float]:
    """One pass over the columns.

    `residual` leaves out the centring of sparse columns, which is carried as one number. Returns
    the objective, and the largest change of a gradient relative to that column's penalty.
    """
    shift, cost, worst = dot(columns.offset, coef), 0.0, 0.0
    for j in range(len(coef)):
        l1, l2, square = alpha * penalty.l1[j], alpha * penalty.l2[j], columns.squares[j]
        target = column_dot(columns, j, residual) + shift * columns.offset[j] + square * coef[j]
        size = max((target if penalty.positive else abs(target)) - l1, 0.0) * (1 / (square + l2))
        moved = np.copysign(size, target) + 0.0
        change = moved - coef[j]
        if change != 0:
            subtract_column(columns, j, change, residual)
            shift += change * columns.offset[j]
            slope = l1 + l2 * max(size, abs(coef[j]))
            if abs(change) * (square + l2) > worst * slope and slope > 0:
                worst = abs(change) * (square + l2) / slope
        coef[j] = moved
        cost += size * (l1 + l2 * size / 2)
    return cost + (dot(residual, residual) - shift * shift) / 2, worst


class _CoordinateDescent:
    """The columns in order of their length, which lets the processor predict each loop's end."""

    def __init__(self, design: CentredRows, y: Floats, penalty: Penalty) -> None:
        usable = np.flatnonzero(design.norms > 0)
        lengths = np.diff(design.matrix.indptr)[usable] if design.is_sparse else usable
        self.order = usable[np.argsort(lengths, kind="stable")]
        self.design, self.y, self.norms = design, y, design.norms[self.order]
        self.taken, self.penalty = design.columns(self.order), penalty.take(self.order)
        self.columns = Columns.of(self.taken, design.offset[self.order], self.norms**2)

    def settle(
        self, members: Ints, alpha: float, coef: Floats, precision: float, most: int
    ) -> tuple[Floats, int]:
        """Sweep with Nesterov's momentum, restarted whenever it fails.

        `members` include the support. Returns the residual, computed afresh, and the rounds taken.
        """
        count, offset, squares = len(members), self.columns.offset, self.columns.squares
        # A packed copy streams through the cache, which more than pays for making it.
        columns = Columns.of(self.taken[members], offset[members], squares[members])
        penalty, state = self.penalty.take(members).arrays, np.concatenate([coef[members], self.y])
        _subtract_fit(columns, state[:count], state[count:])
        best, lowest, run, sweeps = state.copy(), np.inf, 0, 0
        while sweeps < most * _SWEEPS_PER_ROUND:
            objective, worst = _sweep(columns, alpha, penalty, state[:count], state[count:])
            sweeps += 1
            if objective > lowest * (1 + 1e-13) and run > 1:
                state[:], run = best, 0
                continue
            best, state, lowest, run = state, best, objective, run + 1
            if worst <= precision:
                break
            state -= best
            state *= (1 - run) / (run + 2)
            state += best
        coef[members] = best[:count]
        residual = self.y + self.design.root * (columns.offset @ best[:count])
        _subtract_fit(columns, best[:count], residual)
        return residual, -(-sweeps // _SWEEPS_PER_ROUND)

    def duality_gap(self, alpha: float, coef: Floats, residual: Floats) -> tuple[float, Floats]:
        """The duality gap and the gradient, after fitting the unpenalised columns exactly."""
        penalty, gradient = self.penalty, np.empty(len(coef))
        unpenalised = alpha * (penalty.l1 + penalty.l2) == 0
        free = np.flatnonzero(unpenalised & (coef > 0) if penalty.positive else unpenalised)
        if 0 < len(free) <= _MOST_UNPENALISED:
            block = self.design.dense_columns(self.order[free]) / self.norms[free]
            step = np.linalg.lstsq(block, residual, rcond=None)[0]
            if not penalty.positive or (coef[free] + step / self.norms[free] >= 0).all():
                coef[free] += step / self.norms[free]
                residual -= block @ step
        _correlate(self.columns, residual, gradient)
        error, y_norm = float(residual @ residual), float(np.linalg.norm(self.y))
        gap = least_squares_gap(coef, gradient, error, alpha, penalty, self.norms, y_norm)
        return gap, gradient


def follow_by_sweeps(
    problem: RowProblem, alphas: Floats, start: Floats, path: Solutions, give_up_below: int
) -> int:
    """Fill in `path`, until progress is slow on a support smaller than `give_up_below`.

    Returns how many alphas are done.
    """
    design, y, penalty, stopping = problem
    descent, wanted = _CoordinateDescent(design, y, penalty), stopping.gap(float(y @ y))
    coef, penalty = start[descent.order], descent.penalty
    gradient = design.correlate(y - design.times(start))[descent.order]
    last_coef, last_gradient = coef, gradient
    for k, alpha in enumerate(map(float, alphas)):
        # Between changes of the support, coefficients and gradient are linear in alpha.
        reach = 0.0
        if k >= 2 and alphas[k - 2] > alphas[k - 1]:
            reach = min((alphas[k - 1] - alpha) / (alphas[k - 2] - alphas[k - 1]), 1.0)
        ahead = coef + reach * (coef - last_coef)
        last_coef, coef = coef, np.where(ahead * coef > 0, ahead, 0.0)
        last_gradient, gradient = gradient, gradient + reach * (gradient - last_gradient)
        rounds, gap, tighten = 0, np.inf, 1.0
        while gap > wanted and rounds < stopping.max_iter:
            if rounds >= _PATIENCE and np.count_nonzero(coef) < give_up_below:
                return k
            near = penalty.pull(gradient) >= 0.96 * alpha * penalty.l1
            # The gap is about the penalty's value times the relative error of the gradient.
            precision = tighten * wanted / max(alpha * penalty.value(coef), 1e3 * wanted, 1e-300)
            most = min(stopping.max_iter - rounds, _PATIENCE)
            members = np.flatnonzero(near | (coef != 0))
            residual, taken = descent.settle(members, alpha, coef, precision, most)
            gap, gradient = descent.duality_gap(alpha, coef, residual)
            rounds, tighten = rounds + taken, tighten / 2
        path.coefs[k, descent.order], path.gaps[k], path.rounds[k] = coef, gap, rounds
    return len(alphas)


@kernel(_nrt=False)
def _sweep_targets(
    columns: Columns,
    alpha: float,
    penalty: PenaltyArrays,
    coef: Floats,
    residuals: Floats,
    row: Floats,
) -> None:
    """Shrink each column's coefficients, ``coef[:, j]``, as one vector. Nothing is centred."""
    for j in range(coef.shape[1]):
        length = 0.0
        for t in range(len(row)):
            row[t] = column_dot(columns, j, residuals[t]) + columns.squares[j] * coef[t, j]
            length += row[t] * row[t]
        length, l1, shrink = np.sqrt(length), alpha * penalty.l1[j], 0.0
        if length > l1:
            shrink = (1 - l1 / length) / (columns.squares[j] + alpha * penalty.l2[j])
        for t in range(len(row)):
            if shrink * row[t] != coef[t, j]:
                subtract_column(columns, j, shrink * row[t] - coef[t, j], residuals[t])
                coef[t, j] = shrink * row[t]


def _anderson_weights(iterates: Floats) -> Floats:
    """Weights on ``iterates[1:]`` that extrapolate to the limit of a linear recurrence."""
    steps = np.diff(iterates, axis=0)
    products = steps @ steps.T
    scale = products.trace()
    if not scale > 0:
        return np.full(len(steps), 1 / len(steps))
    weights = np.linalg.solve(products / scale + 1e-14 * np.eye(len(steps)), np.ones(len(steps)))
    return np.asarray(weights / weights.sum())


def _gap(
    design: CentredRows, alpha: float, penalty: Penalty, coef: Floats, residuals: Floats
) -> float:
    """The gap if each gradient pointed along its coefficients, plus what the angle costs."""
    gradient = design.correlate(residuals)
    sizes, pulls = np.linalg.norm(coef, axis=0), np.linalg.norm(gradient, axis=0)
    error, y_norm = float(np.sum(residuals**2)), float(np.linalg.norm(design.y))
    aligned = least_squares_gap(sizes, pulls, error, alpha, penalty, design.norms, y_norm)
    return aligned + max(float(sizes @ pulls - np.sum(coef * gradient)), 0.0)


def multi_task_path(
    design: CentredRows, alphas: Floats, penalty: Penalty, stopping: Stopping, start: Floats
) -> Solutions:
    """``coefs[alpha, target, column]`` by block coordinate descent, with no intercept."""
    columns = Columns.of(design.columns(np.arange(start.shape[1])), design.offset, design.norms**2)
    coef = np.array(start, order="C")
    path = Solutions.empty(len(alphas), coef.size)
    wanted, row = stopping.gap(float(np.sum(design.y**2))), np.empty(len(coef))
    iterates = np.empty((_ANDERSON + 1, coef.size))

    def residuals_of(candidate: Floats) -> Floats:
        return np.ascontiguousarray((design.y - design.times(candidate.T)).T)

    def objective(alpha: float, candidate: Floats) -> float:
        cost = alpha * penalty.value(np.linalg.norm(candidate, axis=0))
        return float(np.sum(residuals_of(candidate) ** 2)) / 2 + cost

    for k, alpha in enumerate(map(float, alphas)):
        while True:
            residuals, iterates[0] = residuals_of(coef), coef.ravel()
            for sweep in range(_ANDERSON):
                _sweep_targets(columns, alpha, penalty.arrays, coef, residuals, row)
                iterates[sweep + 1] = coef.ravel()
            path.rounds[k] += 1
            path.gaps[k] = _gap(design, alpha, penalty, coef, residuals_of(coef))
            if path.gaps[k] <= wanted or path.rounds[k] == stopping.max_iter:
                break
            ahead = (_anderson_weights(iterates) @ iterates[1:]).reshape(coef.shape)
            coef = ahead if objective(alpha, ahead) < objective(alpha, coef) else coef
        path.coefs[k] = coef.ravel()
    return path._replace(coefs=path.coefs.reshape(len(alphas), *coef.shape))
