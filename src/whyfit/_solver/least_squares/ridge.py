"""Ridge regression and least squares at one alpha."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, lsqr

from whyfit._arrays import Floats
from whyfit._solver.least_squares.elastic_net import LeastSquares
from whyfit._solver.least_squares.moments import Moments
from whyfit._solver.least_squares.rows import CentredRows
from whyfit._solver.penalty import Penalty

# The normal equations lose as many digits as their condition number has; past these limits an SVD
# runs. Plain least squares is held to the stricter one, since it has exact values to meet.
_WORST_CONDITION = 1e7
_WORST_UNPENALISED_CONDITION = 1e4
_LARGEST_SPARSE_GRAM = 1000
_LSQR_OUT_OF_STEPS = 7


class RidgeFit(NamedTuple):
    """``coefs[target, column]``, their intercepts and the method that found them."""

    coefs: Floats
    intercepts: Floats
    solver: str
    iterations: list[int] | None = None
    converged: bool = True


def ridge(
    X: Floats, y: Floats, alpha: float, *, weights: Floats | None = None, intercept: bool = True
) -> tuple[Floats, float]:
    """(b, c) that minimise ``sum(weights * (y - X b - c)**2) + alpha * |b|²``, for one target."""
    fit = fit_ridge(X, y, alpha, np.ones(X.shape[1]), weights=weights, intercept=intercept)
    return fit.coefs[0], float(fit.intercepts[0])


def ridge_factors(factors: Floats, spread: Floats, standardize: bool) -> Floats:
    """What multiplies each squared coefficient in the penalty."""
    return Penalty.of(factors, spread).l2 if standardize else factors


def fit_ridge(
    X: Any,
    y: Floats,
    alpha: float,
    factors: Floats,
    *,
    weights: Floats | None = None,
    intercept: bool = True,
    standardize: bool = False,
    svd: bool = False,
    tol: float = 1e-10,
    max_iter: int | None = None,
) -> RidgeFit:
    """Cholesky where that is accurate, else an SVD; LSQR for a large sparse X."""
    n, p = X.shape
    is_sparse = sparse.issparse(X)
    if p <= _LARGEST_SPARSE_GRAM if is_sparse else (p <= n and not svd):
        problem = LeastSquares(Moments.of(X, y, weights), intercept)
        penalty = alpha / problem.weight * ridge_factors(factors, problem.spread, standardize)
        worst = _WORST_CONDITION if is_sparse or penalty.any() else _WORST_UNPENALISED_CONDITION
        solution = solve_normal_equations(problem.gram, penalty, problem.moments, worst)
        if solution is not None:
            return RidgeFit(solution.T, problem.y_mean - problem.x_mean @ solution, "cholesky")
    design = CentredRows(X, y, weights, intercept=intercept)
    penalty = alpha / design.weight * ridge_factors(factors, design.spread, standardize)
    if is_sparse:
        return by_lsqr(design, penalty, tol, max_iter)
    solution = _by_rows(design, penalty) if p > n and not svd else None
    solver = "svd" if solution is None else "cholesky"
    solution = _by_svd(design, penalty) if solution is None else solution
    return RidgeFit(solution.T, design.y_mean - design.x_mean @ solution, solver)


def solve_normal_equations(
    gram: Floats, penalty: Floats, right: Floats, worst: float = _WORST_CONDITION
) -> Floats | None:
    """``(gram + diag(penalty))⁻¹ right``, or None if that would lose too many digits."""
    diagonal = gram.diagonal() + penalty
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))[:, None]
    scaled = gram * scale * scale.T
    np.fill_diagonal(scaled, 1.0)
    norm = np.abs(scaled).sum(axis=0).max()
    factor, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
    if failed or not lapack.dpocon(factor, norm)[0] * worst > 1:
        return None
    return np.asarray(scale * lapack.dpotrs(factor, scale * right)[0])


def _by_rows(design: CentredRows, penalty: Floats) -> Floats | None:
    """The dual form, which has one equation for each row."""
    if not penalty.all():
        return None
    scale = 1 / np.sqrt(penalty)
    scaled = design.matrix * scale
    dual = solve_normal_equations(scaled @ scaled.T, np.ones(len(scaled)), design.y)
    return None if dual is None else np.asarray(scale[:, None] * (scaled.T @ dual))


def thin_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular triplets that stand above rounding error."""
    if matrix.size == 0:
        return np.empty((len(matrix), 0)), np.empty(0), np.empty((0, matrix.shape[1]))
    try:
        left, values, right = linalg.svd(matrix, full_matrices=False, check_finite=False)
    except linalg.LinAlgError:
        left, values, right = linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
    rank = np.count_nonzero(values > values[0] * 4e-16 * np.sqrt(sum(matrix.shape)) * 4)
    return left[:, :rank], values[:rank], right[:rank]


def least_squares(columns: Floats, norms: Floats, y: Floats) -> Floats:
    """The shortest solution. Rank is judged on columns of equal length, whatever their units."""
    left, values, right = thin_svd(columns / norms)
    solution: Floats = right.T @ (left.T @ y / values[:, None]) / norms[:, None]
    if len(values) < len(norms):
        basis = np.linalg.qr(right.T * norms[:, None])[0]
        shortest = basis @ (basis.T @ solution)
        # With wildly different units the projection is inexact, and the fit matters more.
        if np.linalg.norm(columns @ (shortest - solution)) <= 1e-10 * np.linalg.norm(y):
            return np.asarray(shortest)
    return solution


def _by_svd(design: CentredRows, penalty: Floats) -> Floats:
    X, y, usable = design.matrix, design.y, design.norms > 0
    solution = np.zeros((X.shape[1], y.shape[1]))
    free, held = usable & (penalty == 0), usable & (penalty > 0)
    if held.any() and usable.sum() <= len(X):
        stacked = np.vstack([X[:, usable], np.diag(np.sqrt(penalty[usable]))])
        padded = np.vstack([y, np.zeros((usable.sum(), y.shape[1]))])
        solution[usable] = least_squares(stacked, np.linalg.norm(stacked, axis=0), padded)
        return solution
    if held.any():
        basis = thin_svd(X[:, free] / design.norms[free])[0]
        scale = 1 / np.sqrt(penalty[held])
        scaled = X[:, held] * scale
        left, values, right = thin_svd(scaled - basis @ (basis.T @ scaled))
        shrunk = (values / (values**2 + 1))[:, None] * (left.T @ y)
        solution[held] = scale[:, None] * (right.T @ shrunk)
    if free.any():
        solution[free] = least_squares(X[:, free], design.norms[free], y - X @ solution)
    return solution


def by_lsqr(
    design: CentredRows, penalty: Floats, tol: float = 1e-10, max_iter: int | None = None
) -> RidgeFit:
    n, p = design.matrix.shape
    root, lengths = np.sqrt(penalty), np.sqrt(design.norms**2 + penalty)
    # Equal column lengths speed LSQR up, but only unscaled does it find the shortest solution.
    scale = 1 / np.where(lengths > 0, lengths, 1.0) if penalty.any() else np.ones(p)
    stacked = LinearOperator(
        (n + p, p),
        matvec=lambda b: np.concatenate([design.times(scale * b), root * scale * b]),
        rmatvec=lambda r: scale * (design.correlate(r[:n]) + root * r[n:]),
        dtype=np.float64,
    )
    limits = {"atol": tol, "btol": tol, "conlim": 0, "iter_lim": max_iter or 10 * p + 100}
    runs = [lsqr(stacked, np.concatenate([y, np.zeros(p)]), **limits) for y in design.y.T]
    coefs = scale * np.array([run[0] for run in runs])
    converged = all(run[1] != _LSQR_OUT_OF_STEPS for run in runs)
    intercepts = design.y_mean - coefs @ design.x_mean
    return RidgeFit(coefs, intercepts, "lsqr", [run[2] for run in runs], converged)
