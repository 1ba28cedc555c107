"""One problem, solved at one penalty after another."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._kernels.logistic.certificate import certify
from whyfit._kernels.logistic.design import Design
from whyfit._kernels.logistic.loss import Loss, Point
from whyfit._kernels.logistic.newton import Newton, strongest
from whyfit._kernels.logistic.penalty import Penalty

_SPARE_CANDIDATES = 300
_UNCHECKED_ALPHAS, _UNCHECKED_FALL = 10, 0.5  # how far a path goes on one screen before a check
_SMALL = 1e7  # rows times squared coefficients: solving to rounding error is then almost free


class Solution(NamedTuple):
    coefs: Floats  # [1 + columns, scores], for the centred design
    gap: float
    goal: float  # the gap that the tolerance asks for
    steps: int
    runaway: bool


class _Screen(NamedTuple):
    """A problem cut down to the columns that are likely to matter."""

    blocks: Bools
    columns: Ints
    newton: Newton


class Solver:
    """Each call starts from where the last ones ended, so go from strong penalties to weak."""

    def __init__(
        self, design: Design, loss: Loss, penalty: Penalty, tol: float, max_steps: int
    ) -> None:
        self.design, self.loss, self.penalty = design, loss, penalty
        self.tol, self.max_steps = tol, max_steps
        self.unfinished = 0  # how many calls of `follow` ran out of steps
        self._whole = Newton(design, loss)
        self._screen: _Screen | None = None
        coefs = np.zeros((1 + len(design.centre), loss.width))
        coefs[0] = loss.best_constant() * penalty.allowed[: loss.width]
        self._point = design.evaluate(loss, coefs)
        self._null = self._point.value
        self._is_new = True
        self._history: list[tuple[float, Floats]] = []

    def largest_alpha(self) -> float:
        """The weakest lasso penalty that keeps every penalised coefficient at zero."""
        self._fit_free_columns()
        penalty, point = self.penalty, self._point
        held = penalty.allowed & ~penalty.free
        return float((penalty.norms(point.gradient)[held] / penalty.lasso[held]).max(initial=0.0))

    def _fit_free_columns(self) -> None:
        """Before anything else, so that a path starts from exact zeros in the other columns."""
        if self._is_new and self.penalty.free[self.loss.width :].any():
            only_free = replace(self.penalty, allowed=self.penalty.free)
            coefs, _ = self._whole.run(only_free, self._point, 1e-14 * self._null, 50)
            self.restart(coefs)
        self._is_new = False

    def restart(self, coefs: Floats) -> None:
        coefs = coefs * self.penalty.allowed.repeat(self.penalty.sizes).reshape(coefs.shape)
        self._point, self._history = self.design.evaluate(self.loss, coefs), []
        self._is_new = False

    def follow(self, alpha: float, l1_ratio: float) -> Floats:
        """The coefficients, once a Newton step gains under `tol` of the objective."""
        self._fit_free_columns()
        penalty = self.penalty.times(alpha, l1_ratio)
        coefs, finished = self._solve(penalty, self._guess(alpha), self.max_steps)
        self.unfinished += not finished
        self._history = [*self._history[-1:], (alpha, coefs)] if alpha > 0 else []
        return coefs

    def path(self, alphas: Floats, l1_ratio: float) -> Floats:
        """`follow` at each alpha: ``[alpha, 1 + columns, scores]``."""
        found: list[Floats] = []
        while len(found) < len(alphas):
            found.append(self.follow(alphas[len(found)], l1_ratio))
            near = alphas[len(found) :][:_UNCHECKED_ALPHAS]
            near = near[near > _UNCHECKED_FALL * alphas[len(found) - 1]]
            if self._screen is not None and len(near) > 2 and self._history:
                found += self._run_ahead(self._screen, near, l1_ratio)
        return np.array(found)

    def _run_ahead(self, screen: _Screen, alphas: Floats, l1_ratio: float) -> list[Floats]:
        """Solve these on the screen's columns, then check all of them in one pass over the rest."""
        design, penalty = screen.newton.design, self.penalty.take(screen.blocks)
        inner = Solver(design, self.loss, penalty, self.tol, self.max_steps)
        inner.restart(self._history[-1][1][screen.columns])
        inner._whole = screen.newton
        inner._history = [(alpha, coefs[screen.columns]) for alpha, coefs in self._history]
        found = [inner.follow(alpha, l1_ratio) for alpha in alphas]
        self.unfinished += inner.unfinished
        scores = np.hsplit(design.scores(np.hstack(found)), len(found))
        slopes = np.hstack([self.loss.at(own)[2] for own in scores])
        gradients, kept = np.hsplit(self.design.correlate(slopes), len(found)), []
        outside = self.penalty.allowed & ~screen.blocks
        for alpha, narrow, gradient in zip(alphas, found, gradients, strict=True):
            coefs = np.zeros_like(gradient)
            coefs[screen.columns] = narrow
            self._point = self._point._replace(gradient=gradient)  # what the next screen goes by
            over = self.penalty.norms(gradient) > alpha * l1_ratio * self.penalty.lasso
            if (over & outside).any():
                self._screen = None
                break
            self._history = [self._history[-1], (alpha, coefs)]
            kept.append(coefs)
        return kept

    def finish(self, alpha: float, l1_ratio: float) -> Solution:
        """The coefficients, once the duality gap is under `tol` of the objective."""
        penalty, newton = self.penalty.times(alpha, l1_ratio), self._whole
        newton.steps = 0
        coefs, _ = self._solve(penalty, self._guess(alpha), self.max_steps)
        point = self._point = self.design.evaluate(self.loss, coefs)
        goal, last_gain, fresh = self._goal(penalty, point), np.inf, False
        small = len(point.scores) * int(np.count_nonzero(coefs)) ** 2 < _SMALL
        aim = min(goal, 1e-13 * self._null) if small else goal
        proof = certify(self.design, self.loss, penalty, point)
        while proof.gap > aim and newton.steps < self.max_steps:
            step = newton.propose(penalty, point, aim**2 / self._null, fresh or small)
            reached = newton.advance(penalty, point, step)
            if reached is None or (fresh and step.gain <= 1e-28 * self._null):
                break
            point, fresh, last_gain = reached, step.gain > 0.01 * last_gain, step.gain
            last_gap, proof = proof.gap, certify(self.design, self.loss, penalty, point)
            if proof.gap <= goal and (proof.gap > last_gap / 4 or proof.runaway):
                break
        return Solution(point.coefs, proof.gap, goal, newton.steps, proof.runaway)

    def _goal(self, penalty: Penalty, point: Point) -> float:
        objective = point.value + penalty.value(point.coefs)
        return self.tol * min(self._null, max(objective, 1e-3 * self._null))

    def _guess(self, alpha: float) -> Floats:
        """Carry the last two solutions on in the logarithm of alpha, but not through zero."""
        if len(self._history) < 2 or alpha == 0:
            return self._history[-1][1] if self._history else self._point.coefs
        (older, before), (newer, last) = self._history
        ahead = np.log(alpha / newer) / np.log(newer / older) if newer != older else 0.0
        guess = last + np.clip(ahead, 0, 1) * (last - before)
        kept = (self.penalty.sums(guess * last) > 0) | self.penalty.free
        return np.asarray(guess * kept.repeat(self.penalty.sizes).reshape(guess.shape))

    def _solve(self, penalty: Penalty, coefs: Floats, steps: int) -> tuple[Floats, bool]:
        tol = self._goal(penalty, self._point)
        while screen := self._screened(penalty, coefs):
            newton, before = screen.newton, screen.newton.steps
            start = newton.design.evaluate(self.loss, coefs[screen.columns])
            found, finished = newton.run(penalty.take(screen.blocks), start, tol, steps)
            steps -= newton.steps - before
            self._whole.steps += newton.steps - before
            coefs = np.zeros_like(coefs)
            coefs[screen.columns] = found
            self._point = self.design.evaluate(self.loss, coefs)
            missed = (penalty.pressure(coefs, self._point.gradient) > 1) & ~screen.blocks
            if not (finished and missed.any()):
                return coefs, finished
            self._screen = None
        self._point = self.design.evaluate(self.loss, coefs)
        return self._whole.run(penalty, self._point, tol, steps)

    def _screened(self, penalty: Penalty, coefs: Floats) -> _Screen | None:
        """A narrow copy of the problem, if most columns are far from entering."""
        if len(coefs) < 3 * _SPARE_CANDIDATES:
            return None
        pressure = penalty.pressure(coefs, self._point.gradient)
        support = np.isinf(pressure)
        if self._screen is not None and not (support & ~self._screen.blocks).any():
            return self._screen
        blocks = strongest(pressure, 2 * int(support.sum()) + _SPARE_CANDIDATES)
        used = np.asarray(blocks.repeat(penalty.sizes).reshape(coefs.shape).any(axis=1))
        used[0] = True
        if 3 * used.sum() > len(coefs):
            self._screen = None
            return None
        columns, blocks = np.flatnonzero(used), used[penalty.starts[:-1] // self.loss.width]
        self._screen = _Screen(blocks, columns, Newton(self.design.narrow(columns), self.loss))
        return self._screen
