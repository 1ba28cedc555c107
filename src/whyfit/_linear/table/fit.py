"""Fit a raw table: encode it inside each fold, choose alpha, refit, and bootstrap."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._kernels.logistic.design import Dense
from whyfit._kernels.logistic.loss import Loss
from whyfit._kernels.logistic.penalty import Penalty
from whyfit._kernels.logistic.solver import Solver
from whyfit._linear.log_odds import warn_if_unsettled
from whyfit._linear.selection import LEAST_LASSO, Curve, alpha_grid, best_ratio
from whyfit._linear.table_encoding import LinearEncoding, learn_encoding
from whyfit._linear.table_record import LinearFit, block_effects
from whyfit._linear.table_target import Target
from whyfit._parallel import on_blas_threads
from whyfit._table import Table

TOL, MAX_STEPS = 1e-6, 200
_SEARCH_TOL = 1e-4  # a Newton step that gains this little leaves an error far below it
ALPHAS_PER_DECADE, DECADES = 15, 4
_PATIENCE = 8  # alphas without progress, after which weaker penalties are not tried
_PROGRESS = 1e-3
_OVERFIT = 1e-2  # a loss this far above its least, and rising steadily, ends the search sooner


@dataclass(frozen=True)
class TableProblem:
    table: Table
    target: Target
    min_rows: int

    def solver(self, rows: Ints) -> tuple[LinearEncoding, Solver]:
        """A solver that has seen these rows, and nothing of the others."""
        values, loss = self.table.values[rows], self.target.loss.take(rows)
        encoding = learn_encoding(values, self.table.schema, loss.weights, self.min_rows)
        sizes = encoding.sizes
        # A block without effect has a gradient as long as the root of its degrees of freedom.
        lasso = np.sqrt((sizes - 1).clip(1))
        ones = np.ones(len(sizes))
        penalty = Penalty.after_intercepts(
            loss.width, True, sizes * loss.width, lasso, ones, ones > 0
        )
        design = self.design(encoding, values)
        if not loss.classes and len(values) > 6 * sizes.sum() > 0:
            design, loss = _condensed(design, loss)
        return encoding, Solver(
            design, loss, penalty, _SEARCH_TOL if loss.classes else TOL, MAX_STEPS
        )

    def design(self, encoding: LinearEncoding, values: Floats) -> Dense:
        inputs = encoding.encode(values, self.table.schema)
        return Dense(inputs, np.arange(len(inputs)), np.zeros(inputs.shape[1]))


def _condensed(design: Dense, loss: Loss) -> tuple[Dense, Loss]:
    """A few made-up rows with the same means and covariances, and so the same squared error."""
    cells = np.column_stack((design.matrix, loss.targets))
    mean = loss.weights @ cells
    cells -= mean
    cells *= np.sqrt(loss.weights)[:, None]
    variances, axes = np.linalg.eigh(cells.T @ cells)
    half = (axes * np.sqrt(len(mean) * variances.clip(0))).T
    rows = mean + np.vstack((half, -half))
    return (
        Dense(rows[:, :-1].copy(), np.arange(len(rows)), design.centre),
        Loss(0, rows[:, -1].copy(), np.full(len(rows), 1 / len(rows))),
    )


@dataclass
class _Fold:
    train: Ints
    test: Ints
    losses: list[float] = field(default_factory=list)
    coefs: Floats | None = None


def fit_table(
    problem: TableProblem,
    splits: list[tuple[Ints, Ints]],
    l1_ratios: list[float],
    rule: str,
    resamples: int,
    seed: int,
) -> LinearFit:
    target = problem.target
    encoding, solver = problem.solver(np.flatnonzero(target.loss.weights))
    largest, searches = solver.largest_alpha(), []
    for l1_ratio in l1_ratios:
        alphas = _grid(largest, l1_ratio)
        losses = held_out_losses(problem, splits, alphas, l1_ratio).T
        searches.append((l1_ratio, alphas[: len(losses)], losses))
    l1_ratio, alphas, losses = searches[best_ratio(search[2] for search in searches)]
    chosen = Curve.of_folds(alphas, losses).choose(rule)
    path = [solver.follow(alpha, l1_ratio) for alpha in alphas]
    solver.restart(path[chosen])
    solver.tol = TOL
    solution = solver.finish(alphas[chosen], l1_ratio)
    warn_if_unsettled(solution, "Try rule='1se' or a lower l1_ratio.")
    path[chosen] = solution.coefs
    intercept = solution.coefs[0] - (solution.coefs[0].mean() if target.loss.width > 1 else 0)
    selected = None
    if resamples:
        down = alphas[: chosen + 1]
        selected = selection_frequency(problem, encoding, down, l1_ratio, resamples, seed)
    return LinearFit(
        schema=problem.table.schema,
        encoding=encoding,
        weights=solution.coefs[1:] * target.spread,
        intercept=intercept * target.spread + target.mean,
        classes=target.classes,
        alpha=float(alphas[chosen]),
        l1_ratio=l1_ratio,
        dual_gap=solution.gap,
        alphas=alphas,
        cv_losses=losses * (2 * target.spread**2 if target.classes is None else 1),
        path=np.array([block_effects(encoding, coefs[1:] * target.spread) for coefs in path]),
        selected=selected,
    )


def _grid(largest: float, l1_ratio: float) -> Floats:
    # Just above the largest, so that rounding lets nothing in at the first alpha.
    first = (largest or 1.0) * (1 + 1e-9) / max(l1_ratio, LEAST_LASSO)
    decades = DECADES + _extra_decades(l1_ratio)
    return alpha_grid(first, 10.0**-decades, decades * ALPHAS_PER_DECADE + 1)


def _extra_decades(l1_ratio: float) -> int:
    """With little lasso in it, a grid starts this far above where the loss begins to move."""
    return round(-float(np.log10(max(l1_ratio, LEAST_LASSO))))


def held_out_losses(
    problem: TableProblem, splits: list[tuple[Ints, Ints]], alphas: Floats, l1_ratio: float
) -> Floats:
    """``[folds, alphas tried]``. The search ends once the mean loss has stopped falling.

    Each fold first goes as far as its own curve asks, and is taken up again if the mean asks for
    more. So only the folds that are running hold an encoded table.
    """
    folds, needed = [_Fold(*split) for split in splits], 0

    def extend(fold: _Fold) -> None:
        encoding, solver = problem.solver(fold.train)
        held = problem.design(encoding, problem.table.values[fold.test])
        loss = problem.target.loss.take(fold.test)
        if fold.coefs is not None:
            solver.restart(fold.coefs)
        for alpha in alphas[len(fold.losses) :]:
            fold.coefs = coefs = solver.follow(alpha, l1_ratio)
            fold.losses.append(loss.at(held.matrix @ coefs[1:] + coefs[0])[0])
            if len(fold.losses) >= needed and _has_levelled(fold.losses, l1_ratio):
                break

    while True:
        on_blas_threads(
            extend, [f for f in folds if len(f.losses) < max(1, needed)], "Choosing alpha"
        )
        tried = min(len(fold.losses) for fold in folds)
        losses = np.array([fold.losses[:tried] for fold in folds])
        if tried == len(alphas) or _has_levelled(losses.mean(axis=0), l1_ratio):
            return losses
        needed = min(len(alphas), tried + _PATIENCE // 2)


def _has_levelled(curve: Any, l1_ratio: float) -> bool:
    if len(curve) <= ALPHAS_PER_DECADE * (1 + _extra_decades(l1_ratio)):
        return False
    if curve[-1] > (1 + _OVERFIT) * min(curve) and (np.diff(curve[-4:]) > 0).all():
        return True
    return bool(min(curve[-_PATIENCE:]) >= (1 - _PROGRESS) * min(curve[:-_PATIENCE]))


def kept_blocks(encoding: LinearEncoding, coefs: Floats) -> Bools:
    """Which blocks have a coefficient that is not zero. `coefs` has no intercept row."""
    block_of = np.arange(len(encoding.sizes)).repeat(encoding.sizes)
    return np.bincount(block_of, coefs.any(axis=1), len(encoding.sizes)) > 0


def selection_frequency(
    problem: TableProblem,
    whole: LinearEncoding,
    alphas: Floats,
    l1_ratio: float,
    resamples: int,
    seed: int,
) -> Floats:
    """How often each block is kept at the last alpha, when the rows are drawn with replacement."""
    pool = np.flatnonzero(problem.target.loss.weights)

    def kept(draw: int) -> Floats:
        rows = np.sort(np.random.default_rng([seed, draw]).choice(pool, len(pool)))
        encoding, solver = problem.solver(rows)
        for alpha in alphas[::-3][::-1]:
            coefs = solver.follow(alpha, l1_ratio)
        names = dict(zip(encoding.block_names, kept_blocks(encoding, coefs[1:]), strict=True))
        return np.array([names.get(name, False) for name in whole.block_names], float)

    return np.asarray(np.mean(on_blas_threads(kept, range(resamples), "Resampling"), axis=0))
