"""`lasso_path` and `enet_path`."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import real_number
from whyfit._linear.base import shortfall, warn_of_shortfall
from whyfit._linear.inputs import Data, check_flags, check_hints, read_data, read_stopping
from whyfit._linear.selection import alpha_grid, read_alphas
from whyfit._parallel import on_blas_threads
from whyfit._solver.least_squares.active_set import Solutions, Stopping
from whyfit._solver.least_squares.elastic_net import LeastSquares
from whyfit._solver.least_squares.rows import CentredRows
from whyfit._solver.least_squares.sweeps import multi_task_path
from whyfit._solver.optimality import largest_alpha
from whyfit._solver.penalty import Penalty


def derived_grid(largest: float, l1_ratio: float, eps: object, count: int) -> Floats:
    if l1_ratio == 0:
        raise ValueError(
            "With l1_ratio=0 no alpha makes the coefficients zero, so a grid cannot be derived; "
            "pass alphas, or use RidgeCV."
        )
    return alpha_grid(largest, real_number("eps", eps, high=1.0, above=True), count)


def penalty_for(
    problem: LeastSquares, data: Data, l1_ratio: float, standardize: bool, positive: bool
) -> Penalty:
    return Penalty.of(data.factors, problem.spread if standardize else None, positive).times(
        1.0, l1_ratio
    )


def fit_each_target(
    problem: LeastSquares, alpha: float, penalty: Penalty, stopping: Stopping, starts: Any = None
) -> tuple[Solutions, Floats]:
    """The solutions, by target, and their intercepts. `starts` count if they have that shape."""
    warm = np.shape(starts) == problem.moments.T.shape
    alphas, totals = np.array([alpha]), problem.totals.tolist()
    paths = on_blas_threads(
        lambda t: problem.path(alphas, penalty, stopping, starts[t] if warm else None, t),
        range(len(totals)),
    )
    warn_of_shortfall(*(shortfall(paths[t], alphas, own, stopping) for t, own in enumerate(totals)))
    fits = Solutions(*map(np.concatenate, zip(*paths, strict=True)))
    return fits, problem.y_mean - fits.coefs @ problem.x_mean


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = 100,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    tol: float = 1e-7,
    max_iter: int = 1000,
    sample_weight: Any = None,
    standardize: bool = False,
    penalty_factor: Any = None,
    random_state: Any = None,
    selection: str = "cyclic",
    do_screening: bool = True,
    early_stopping: bool = True,
) -> tuple[Any, ...]:
    """The solutions of `ElasticNet` over a grid of alphas, with no intercept.

    As in scikit-learn, nothing is centred: centre X and y first, or the path is that of a model
    through the origin. With several targets the l1 penalty falls on the length of each column's
    coefficients, so all targets use the same columns. A path costs little more than one fit at
    its smallest alpha.

    Parameters
    ----------
    alphas, eps
        The alphas, or how many to take between the least that leaves every coefficient zero and
        `eps` times that.
    coef_init
        Where to start.
    l1_ratio, positive, tol, max_iter, standardize, penalty_factor
        As in `ElasticNet`.
    sample_weight
        A weight for each row.
    precompute, Xy, copy_X, verbose, check_input
        Accepted as in scikit-learn. The solver chooses its own route and never changes X.
    random_state, selection, do_screening, early_stopping
        Options of scikit-learn's solver, which are accepted and have no effect.

    Returns
    -------
    alphas, coefs, gaps
        The alphas, largest first; ``coefs[column, alpha]``, or ``coefs[target, column, alpha]``;
        and the duality gap at each alpha. `return_n_iter` adds the rounds that each took.

    References
    ----------
    Friedman, Hastie and Tibshirani (2010), Regularization paths for generalized linear models via
    coordinate descent.

    Examples
    --------
    >>> import whyfit as wf
    >>> alphas, coefs, gaps = wf.enet_path([[1, 1], [1, -1]], [4, 2], alphas=[2, 0])
    >>> coefs.round(6).tolist()
    [[1.0, 3.0], [0.0, 1.0]]
    """
    check_flags({"positive": positive, "standardize": standardize})
    l1_ratio, stopping = real_number("l1_ratio", l1_ratio, high=1.0), read_stopping(tol, max_iter)
    grid, data = read_alphas(alphas), read_data(None, X, y, sample_weight, penalty_factor)
    check_hints(precompute, selection, data.X.shape[1])
    if positive and not data.y_is_vector:
        raise ValueError("positive=True needs a one-dimensional y; fit one target at a time.")
    if data.y.shape[1] > 1:
        problem = LeastSquares(CentredRows(*data[:3], intercept=False), False)
    else:
        count = grid if isinstance(grid, int) else len(grid)
        problem = LeastSquares.of(*data[:3], intercept=False, n_alphas=count)
    penalty = penalty_for(problem, data, l1_ratio, standardize, positive)
    if isinstance(grid, int):
        grid = derived_grid(_largest_alpha(problem, penalty), l1_ratio, eps, grid)
    path = _solve(problem, grid, penalty, stopping, coef_init)
    warn_of_shortfall(shortfall(path, grid, float(problem.totals.sum()), stopping))
    coefs = np.moveaxis(path.coefs, 0, -1).astype(data.X.dtype, copy=False)
    result = grid, coefs[0] if data.y_is_vector else coefs, path.gaps
    return (*result, path.rounds.tolist()) if return_n_iter else result


def _largest_alpha(problem: LeastSquares, penalty: Penalty) -> float:
    design = problem.source
    if not isinstance(design, CentredRows) or design.y.shape[1] == 1:
        return problem.largest_alpha(penalty)
    penalised = penalty.l1 > 0
    free = design.dense_columns(np.flatnonzero(~penalised))
    residuals = design.y - free @ np.linalg.lstsq(free, design.y, rcond=None)[0]
    pulls = np.linalg.norm(design.correlate(residuals.T), axis=0)
    return largest_alpha(penalty, pulls)


def _solve(
    problem: LeastSquares, alphas: Floats, penalty: Penalty, stopping: Stopping, coef_init: Any
) -> Solutions:
    """The path as ``coefs[alpha, target, column]``."""
    shape, start = problem.moments.T.shape, None
    if coef_init is not None:
        start = np.array(coef_init, np.float64, ndmin=2)
        if start.shape != shape or not np.isfinite(start).all():
            raise ValueError(
                f"coef_init must hold a finite number for each of {shape[1]:,} columns and each "
                f"target; got shape {np.shape(coef_init)}."
            )
    if isinstance(problem.source, CentredRows) and shape[0] > 1:
        start = np.zeros(shape) if start is None else start
        return multi_task_path(problem.source, alphas, penalty, stopping, start)
    path = problem.path(alphas, penalty, stopping, None if start is None else start[0])
    return path._replace(coefs=path.coefs[:, None])


def lasso_path(
    X: Any,
    y: Any,
    *,
    eps: float = 1e-3,
    alphas: Any = 100,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    tol: float = 1e-7,
    max_iter: int = 1000,
    sample_weight: Any = None,
    standardize: bool = False,
    penalty_factor: Any = None,
    random_state: Any = None,
    selection: str = "cyclic",
    do_screening: bool = True,
    early_stopping: bool = True,
) -> tuple[Any, ...]:
    """The solutions of `Lasso` over a grid of alphas, with no intercept.

    This is `enet_path` with ``l1_ratio=1``, and takes the same options.

    Examples
    --------
    >>> import whyfit as wf
    >>> alphas, coefs, gaps = wf.lasso_path([[1, 1], [1, -1]], [4, 2], alphas=[2, 0.5])
    >>> coefs.round(6).tolist()
    [[1.0, 2.5], [0.0, 0.5]]
    """
    return enet_path(**locals(), l1_ratio=1.0)
