"""Fit a raw table: encode it inside each fold, choose alpha, refit, and bootstrap."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._linear.base import warn_if_unsettled
from whyfit._linear.selection import LEAST_LASSO, Curve, alpha_grid, best_ratio
from whyfit._linear.table.encoding import EncodingRules, LinearEncoding, learn_encoding
from whyfit._linear.table.record import LinearFit, block_effects
from whyfit._linear.table.target import Target
from whyfit._parallel import on_blas_threads, spans
from whyfit._settings import current, settings
from whyfit._solver.coded import Coded
from whyfit._solver.design import Dense, Design
from whyfit._solver.least_squares.condensed import condense
from whyfit._solver.path import Solver
from whyfit._solver.penalty import Penalty
from whyfit._table import Table

TOL, MAX_STEPS = 1e-6, 200
_SEARCH_TOL = 1e-4  # a Newton step that gains this little leaves an error far below it
_SMALL = 2**21  # cells; up to here plain indicators are quicker than slots
_CELLS_AT_ONCE = 2**19
_LARGEST_HESSIAN = 1_200  # coefficients; the solver forms none for more
_SHARE_OF_TABLE = 3  # the memory of the fits that run side by side, in tables
ALPHAS_PER_DECADE, DECADES = 15, 4
_PATIENCE = 8  # alphas without progress, after which weaker penalties are not tried
_PROGRESS = 1e-3
_OVERFIT = 1e-2  # a loss this far above its least, and rising steadily, ends the search sooner


@dataclass(frozen=True)
class TableProblem:
    table: Table
    target: Target
    rules: EncodingRules
    factors: Floats  # of the penalty, for each column
    groups: Ints | None  # rows with one label are resampled together

    def solver(self, rows: Ints) -> tuple[LinearEncoding, Solver]:
        """A solver that has seen these rows, and nothing of the others."""
        loss = self.target.loss.take(rows)
        encoding = learn_encoding(self.table, rows, loss.weights, self.rules)
        sizes = encoding.sizes
        penalty = self._penalty(encoding).after_intercepts(loss.width, True)
        design = self.design(encoding, rows)
        inputs, held = sizes.sum(), sizes.sum() if isinstance(design, Dense) else len(sizes)
        if loss.is_quadratic and 0 < 6 * inputs**2 < len(rows) * held:
            design, loss = condense(design, loss)
        return encoding, Solver(
            design, loss, penalty, TOL if loss.is_quadratic else _SEARCH_TOL, MAX_STEPS
        )

    def _penalty(self, encoding: LinearEncoding) -> Penalty:
        factors, sizes, signs = self.factors[encoding.owners], encoding.sizes, None
        if self.rules.signs:
            own = [self.rules.signs.get(at, 0.0) for at in encoding.numbers.tolist()]
            signs = np.append(own, np.zeros(len(sizes) - len(own)))
        # A block without effect has a gradient as long as the root of its degrees of freedom.
        lasso = factors * np.sqrt((sizes - 1).clip(1))
        sizes = sizes * self.target.loss.width
        return replace(Penalty.of(factors), l1=lasso, sizes=sizes, signs=signs)

    def design(self, encoding: LinearEncoding, rows: Ints) -> Design:
        values, schema = self.table.values, self.table.schema
        if len(rows) * encoding.sizes.sum() <= _SMALL:
            return Dense.of(encoding.encode(values[rows], schema))
        patterns = encoding.patterns()
        numbers = np.empty((len(rows), len(encoding.numbers)))
        slots = np.empty((len(patterns), len(rows)), np.uint8)
        for span in spans(len(rows), max(1, _CELLS_AT_ONCE // len(schema))):
            part = values[rows[span]]
            numbers[span], slots[:, span] = (
                encoding.standardised(part),
                encoding.slots(part, schema),
            )
        return Coded(Dense.of(numbers), slots, patterns) if patterns else Dense.of(numbers)

    def threads(self, encoding: LinearEncoding) -> int:
        """How many fits may run side by side, so that memory follows the table, not the cores."""
        scores, inputs = self.target.loss.width, int(encoding.sizes.sum())
        per_row = 2 * len(encoding.numbers) + len(encoding.sizes) // 4 + 12 * scores + 6
        hessians = 8 * min(inputs * scores, _LARGEST_HESSIAN) ** 2
        each = 8 * (len(self.table) * per_row + hessians + min(len(self.table) * inputs, _SMALL))
        room = current().memory + _SHARE_OF_TABLE * self.table.values.nbytes
        return max(1, min(current().threads, room // each))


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
        with settings(threads=problem.threads(encoding)):
            losses = held_out_losses(problem, splits, alphas, l1_ratio).T
        searches.append((l1_ratio, alphas[: len(losses)], losses))
    l1_ratio, alphas, losses = searches[best_ratio(search[2] for search in searches)]
    chosen = Curve.of_folds(alphas, losses).choose(rule)
    path = [solver.follow(alpha, l1_ratio) for alpha in alphas]
    solver.restart(path[chosen])
    solver.tol = TOL
    solution = solver.finish(alphas[chosen], l1_ratio, polish=target.loss.power > 0)
    warn_if_unsettled(solution, "Try rule='1se' or a lower l1_ratio.")
    path[chosen] = solution.coefs
    intercept = solution.coefs[0] - (solution.coefs[0].mean() if target.loss.width > 1 else 0)
    selected = None
    if resamples:
        down = alphas[: chosen + 1]
        with settings(threads=problem.threads(encoding)):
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
        held = problem.design(encoding, fold.test)
        loss = problem.target.loss.take(fold.test)
        if fold.coefs is not None:
            solver.restart(fold.coefs)
        for alpha in alphas[len(fold.losses) :]:
            fold.coefs = coefs = solver.follow(alpha, l1_ratio)
            fold.losses.append(loss.at(held.scores(coefs))[0])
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
    """How often each block is kept at the last alpha, when rows, or groups, are drawn again."""
    pool = np.flatnonzero(problem.target.loss.weights)
    labels = pool if problem.groups is None else problem.groups[pool]
    distinct, unit = np.unique(labels, return_inverse=True)

    def kept(draw: int) -> Floats:
        drawn = np.random.default_rng([seed, draw]).choice(len(distinct), len(distinct))
        encoding, solver = problem.solver(
            pool.repeat(np.bincount(drawn, None, len(distinct))[unit])
        )
        for alpha in alphas[::-3][::-1]:
            coefs = solver.follow(alpha, l1_ratio)
        names = dict(zip(encoding.block_names, kept_blocks(encoding, coefs[1:]), strict=True))
        return np.array([names.get(name, False) for name in whole.block_names], float)

    return np.asarray(np.mean(on_blas_threads(kept, range(resamples), "Resampling"), axis=0))
