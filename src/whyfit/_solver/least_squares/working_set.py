"""Least squares on a working set, whose Gram matrix and Cholesky factor are kept up to date."""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._solver.least_squares.active_set import ActiveSet, Gram, Solutions, Stopping, follow
from whyfit._solver.least_squares.rows import CentredRows
from whyfit._solver.optimality import least_squares_gap
from whyfit._solver.penalty import Penalty
from whyfit._solver.working_set import WorkingSetLoop

_CANDIDATES = 150


class _WorkingGram:
    """Some columns, their Gram matrix and the solver's state on them."""

    def __init__(self, design: CentredRows, start: Floats) -> None:
        self.design = design
        self.members: Ints = np.empty(0, np.int64)
        self.gram: Floats = np.empty((0, 0))
        self.active = ActiveSet.starting_at(np.empty(0))
        self.become(np.flatnonzero(start))
        self.active.coef[:] = start[self.members]

    @property
    def support(self) -> Ints:
        return self.members.compress(self.active.coef != 0)

    def become(self, wanted: Ints) -> None:
        """Hold these columns, which include the support. Only new products are computed."""
        stays = np.isin(self.members, wanted)
        kept, old = np.flatnonzero(stays), int(stays.sum())
        members = np.concatenate([self.members[kept], np.setdiff1d(wanted, self.members)])
        self.columns = self.design.columns(members)
        cross = self.columns[old:] @ self.columns.T
        if self.design.is_sparse:
            offset = self.design.offset[members]
            cross = cross.toarray() - np.outer(offset[old:], offset)
        gram = np.empty((len(members), len(members)))
        gram[:old, :old] = self.gram[kept].take(kept, axis=1)
        gram[old:], gram[:old, old:] = cross, cross[:, :old].T
        self.active = self.active.moved_to(np.cumsum(stays) - 1, len(members))
        self.members, self.gram = members, gram

    def residuals(self, y: Floats, coefs: Floats) -> Floats:
        fitted: Floats = coefs @ self.columns
        if self.design.is_sparse:
            fitted -= np.multiply.outer(coefs @ self.design.offset[self.members], self.design.root)
        return y - fitted


class RowProblem(NamedTuple):
    design: CentredRows
    y: Floats
    penalty: Penalty
    stopping: Stopping


class _LeastSquaresLoop(WorkingSetLoop):
    batch_size, batch_ratio = 16, 0.65

    def __init__(self, problem: RowProblem, start: Floats, path: Solutions, most: int) -> None:
        design, y, self.penalty, self.stopping = problem
        self.design, self.y, self.left, self.largest_support = design, y, path, most
        self.working = _WorkingGram(design, start)
        self.moment, self.total = design.correlate(y), float(y @ y)
        self._start_at(design.correlate(y - design.times(start)) if start.any() else self.moment)

    def _solve_on_set(
        self, ratios: Floats, missed: Ints, alphas: Floats
    ) -> tuple[Ints, list[Floats]] | None:
        working = self.working
        if len(support := working.support) > self.largest_support:
            return None
        ratios[support], count = -np.inf, _CANDIDATES + len(support) // 2
        likely = np.argpartition(-ratios, min(count, len(ratios) - 1))[:count]
        working.become(np.unique(np.concatenate((support, likely, missed))))
        loss = Gram(working.gram, self.moment[working.members], self.total)
        penalty = self.penalty.take(working.members)
        self.batch = follow(loss, alphas, penalty, self.stopping, working.active)
        self.residuals = working.residuals(self.y, self.batch.coefs)
        return working.members, list(self.design.correlate(self.residuals))

    def _accept(self, k: int, alpha: float, descent: Floats, violated: bool) -> bool:
        (coefs, gaps, rounds), most = self.left, self.stopping.max_iter
        coefs[0], coefs[0, self.working.members] = 0, self.batch.coefs[k]
        rounds[0] = min(rounds[0] + self.batch.rounds[k], most)
        error, lengths = float(self.residuals[k] @ self.residuals[k]), self.design.norms
        gaps[0] = least_squares_gap(
            coefs[0], descent, error, alpha, self.penalty, lengths, self.total**0.5
        )
        if violated and gaps[0] > 1e-14 * self.total and rounds[0] < most:
            return False
        self.left = self.left.after(1)
        return True


def follow_on_working_sets(
    problem: RowProblem, alphas: Floats, start: Floats, path: Solutions, largest_support: int
) -> int:
    """Fill in `path` until the support passes `largest_support`. Returns the alphas done."""
    if np.count_nonzero(start) > largest_support:
        return 0
    loop = _LeastSquaresLoop(problem, start, path, largest_support)
    return loop.follow_on_sets(problem.penalty, alphas, problem.stopping.precision)
