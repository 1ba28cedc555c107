"""Proximal Newton steps on a working set, with a Hessian that is kept while it stays good.

Each step minimises the penalty plus a quadratic model of the loss, then searches along the way
there (Lee, Sun and Saunders, 2014). Only blocks that are not zero, or that violate the KKT
conditions, take part.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._solver import matrix_free, quadratic
from whyfit._solver.design import Design, Sparse, hessian
from whyfit._solver.family import Datafit, Iterate
from whyfit._solver.optimality import kkt_ratios, strongest
from whyfit._solver.penalty import Penalty

# Above this many coefficients, forming and factoring the Hessian costs more than it saves.
MOST_DENSE, _MOST_SPARSE = 1_200, 400
_MOST_CROWDED, _COSTLY = 500, 2e9  # coefficients, and multiplications for their Hessian
_PER_STORED_CELL = 20  # entries of the Hessian; up to here a sparse X repays a larger one
_NEARLY_WANTED = 0.75
_SCORE_DRIFT, _LONG_STEP = 3.0, 10.0
_CURVATURE_DRIFT = 0.2


class Step(NamedTuple):
    coefs: Floats
    gain: float  # how much the objective would fall if the loss were linear; about twice the truth


class _Kept(NamedTuple):
    blocks: Bools
    members: Ints
    matrix: Floats
    scores: Floats
    curvature: Floats


class Newton:
    def __init__(self, design: Design, loss: Datafit) -> None:
        self.design, self.loss = design, loss
        self._kept: _Kept | None = None
        self.steps = 0

    def run(self, penalty: Penalty, point: Iterate, tol: float, steps: int) -> tuple[Floats, bool]:
        """Step until the next step gains under `tol`. Also returns whether that happened."""
        last_gain, fresh = np.inf, False
        for _ in range(steps):
            step = self.propose(penalty, point, tol, fresh)
            if step.gain <= tol:
                return step.coefs, True
            reached = self.advance(penalty, point, step)
            if reached is None and fresh:
                break
            fresh = reached is None or step.gain > 0.1 * last_gain
            point, last_gain = reached or point, step.gain
        return point.coefs, False

    def advance(self, penalty: Penalty, point: Iterate, step: Step) -> Iterate | None:
        """Go as much of the way as lowers the objective; None if none of it does."""
        length, coefs = 1.0, step.coefs
        for _ in range(40):
            reached = self.design.evaluate(self.loss, coefs)
            change = reached.value - point.value + penalty.change(point.coefs, coefs)
            if change <= 1e-13 * point.value - 1e-3 * length * step.gain:
                return reached
            # Where an exponential is nearly flat, the step can be too long by many powers of ten.
            reach = float(np.abs(reached.scores - point.scores).max())
            length /= max(2.0, (reach / _LONG_STEP) ** 0.5)
            coefs = point.coefs + length * (step.coefs - point.coefs)
        return None

    def propose(self, penalty: Penalty, point: Iterate, tol: float, fresh: bool) -> Step:
        """The minimum of the penalty plus a quadratic model of the loss."""
        self.steps += 1
        ratios = kkt_ratios(penalty, point.coefs, point.gradient)
        support, wanted = int(np.isinf(ratios).sum()), ratios > 1
        if wanted.sum() > 2 * support + 20:
            wanted = strongest(ratios, 2 * support + 20)
        if not wanted.any():
            return Step(point.coefs, 0.0)
        design, size = self.design, penalty.sizes[wanted].sum()
        problem = self.loss, penalty, point, wanted, 1e-3 * tol
        most = MOST_DENSE
        if isinstance(design, Sparse) and size > _MOST_SPARSE:
            stored = np.diff(design.matrix.indptr)[penalty.members(wanted) // self.loss.width]
            most = min(most, int((_PER_STORED_CELL * stored.sum()) ** 0.5))
        # With many scores, one product with the matrix serves them all.
        crowded = self.loss.width > 1 and len(point.scores) * size**2 > _COSTLY
        if size <= (min(most, _MOST_CROWDED) if crowded else most):
            kept = self._kept
            if kept is None or (wanted & ~kept.blocks).any() or self._is_stale(kept, point, fresh):
                kept = self._kept = self._measure(penalty, point, ratios, wanted)
            return self._by_hessian(kept, penalty, point, tol)
        if isinstance(design, Sparse):
            coefs = matrix_free.by_coordinates(design, *problem)
        else:
            coefs = matrix_free.accelerated(design, *problem)
        fall = -float(np.vdot(point.gradient, coefs - point.coefs))
        return Step(coefs, abs(fall - penalty.change(point.coefs, coefs)))

    def _by_hessian(self, kept: _Kept, penalty: Penalty, point: Iterate, tol: float) -> Step:
        part, members = penalty.take(kept.blocks), kept.members
        before, slope = point.coefs.ravel()[members], point.gradient.ravel()[members]
        ridge = part.l2.repeat(part.sizes)
        matrix, after = kept.matrix, before.copy()
        if ridge.any():
            matrix = matrix.copy()
            matrix.ravel()[:: len(matrix) + 1] += ridge
        quadratic.minimise(matrix, slope + ridge * before, after, part, 1e-3 * tol)
        coefs = point.coefs.copy()
        coefs.ravel()[members] = after = part.project(after)
        return Step(coefs, -float(slope @ (after - before)) - part.change(before, after))

    def _is_stale(self, kept: _Kept, point: Iterate, fresh: bool) -> bool:
        if self.loss.is_quadratic:
            return False
        if fresh or np.abs(point.scores - kept.scores).max() > _SCORE_DRIFT:
            return True
        now = self.loss.curvature(point.fitted)
        return bool(np.abs(now - kept.curvature).sum() > _CURVATURE_DRIFT * now.sum())

    def _measure(self, penalty: Penalty, point: Iterate, ratios: Floats, wanted: Bools) -> _Kept:
        """The Hessian of the wanted blocks, and of those likely to be wanted soon."""
        count, size = int(wanted.sum()), int(penalty.sizes[wanted].sum())
        spare = size // 2 + 24 if len(point.scores) > 20 * size else size // 6 + 8
        near = np.flatnonzero(strongest(ratios, count + spare) & ~wanted)
        near = near[np.argsort(-ratios[near], kind="stable")]
        within = penalty.sizes[near].cumsum() <= spare
        soon = (ratios[near] > _NEARLY_WANTED) | (size < 300 or isinstance(self.design, Sparse))
        blocks = wanted.copy()
        blocks[near[within & soon]] = True
        members = penalty.members(blocks)
        matrix = hessian(self.design, self.loss, point.fitted, members)
        # The intercept of a class that these rows lack has no curvature, and would run away.
        intercepts = np.flatnonzero(members < self.loss.width)
        matrix[intercepts, intercepts] += 1e-9 * matrix[intercepts, intercepts].max(initial=0.0)
        return _Kept(blocks, members, matrix, point.scores, self.loss.curvature(point.fitted))
