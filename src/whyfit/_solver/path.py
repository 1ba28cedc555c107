"""A family, a design and a penalty, solved at one alpha after another.

Each solution starts from the last ones. With many columns, Newton's method runs on a narrow copy
of the design, which `working_set` chooses and checks.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._solver.design import Design
from whyfit._solver.family import Datafit, Iterate
from whyfit._solver.newton import Newton
from whyfit._solver.optimality import duality_gap, largest_alpha, strongest
from whyfit._solver.penalty import Penalty
from whyfit._solver.working_set import WorkingSetLoop

_SPARE_CANDIDATES = 300
_SMALL = 1e7  # rows times squared coefficients: solving to rounding error is then almost free

_History = list[tuple[float, Floats]]  # the last two alphas, with their coefficients
_Attempt = tuple[Floats, bool, int]  # coefficients, whether Newton's method ended, and its steps


class CertifiedFit(NamedTuple):
    coefs: Floats  # [1 + columns, scores], for the centred design
    gap: float
    goal: float  # the gap that the tolerance asks for
    steps: int
    separated: bool


class _Screen(NamedTuple):
    """A problem cut down to the columns that are likely to matter."""

    blocks: Bools
    columns: Ints
    newton: Newton


class Solver(WorkingSetLoop):
    """Each call starts from where the last ones ended, so go from strong penalties to weak."""

    batch_size, batch_ratio = 10, 0.5

    def __init__(
        self, design: Design, loss: Datafit, penalty: Penalty, tol: float, max_steps: int
    ) -> None:
        self.design, self.loss, self.penalty = design, loss, penalty
        self.tol, self.max_steps = tol, max_steps
        self.unfinished = 0  # how many alphas ran out of steps
        self._whole = Newton(design, loss)
        self._screen: _Screen | None = None
        coefs = np.zeros((1 + len(design.centre), loss.width))
        coefs[0] = loss.best_constant() * penalty.allowed[: loss.width]
        self._point = design.evaluate(loss, coefs)
        self._null = max(self._point.value, loss.rounding, 1e-150)
        self._is_new = True
        self._history: _History = []
        self._found: list[Floats] = []
        self._resume: Floats | None = None  # where the attempts at this alpha have got to
        self._start_at(-self._point.gradient)

    def largest_alpha(self) -> float:
        """The weakest lasso penalty that keeps every penalised coefficient at zero."""
        self._fit_free_columns()
        return largest_alpha(self.penalty, -self._point.gradient)

    def _fit_free_columns(self) -> None:
        """Before anything else, so that a path starts from exact zeros in the other columns."""
        guessed = self.loss.classes and self.loss.offsets is not None  # the intercepts, so far
        if self._is_new and (guessed or self.penalty.free[self.loss.width :].any()):
            only_free = replace(self.penalty, allowed=self.penalty.free)
            coefs, _ = self._whole.run(only_free, self._point, 1e-14 * self._null, 50)
            self.restart(coefs)
        self._is_new = False

    def restart(self, coefs: Floats) -> None:
        coefs = coefs * self.penalty.allowed.repeat(self.penalty.sizes).reshape(coefs.shape)
        self._point, self._history = (
            self.design.evaluate(self.loss, self.penalty.project(coefs)),
            [],
        )
        self._is_new = False
        self._start_at(-self._point.gradient)

    def follow(self, alpha: float, l1_ratio: float) -> Floats:
        """The coefficients, once a Newton step gains under `tol` of the objective."""
        self._fit_free_columns()
        return self._solve(np.array([alpha]), l1_ratio)[0]

    def path(self, alphas: Floats, l1_ratio: float) -> Floats:
        """`follow` at each alpha: ``[alpha, 1 + columns, scores]``."""
        self._fit_free_columns()
        return np.array(self._solve(alphas, l1_ratio))

    def finish(self, alpha: float, l1_ratio: float, *, polish: bool = False) -> CertifiedFit:
        """The coefficients, once the duality gap is under `tol` of the objective.

        That may leave them off by the root of `tol`. So with `polish`, and on a small problem,
        the steps go on for as long as the gap falls quickly.
        """
        penalty, newton = self.penalty.times(alpha, l1_ratio), self._whole
        [coefs] = self._solve(np.array([alpha]), l1_ratio)
        newton.steps = self._last_steps
        point = self._point = self.design.evaluate(self.loss, coefs)
        small = len(point.scores) * int(np.count_nonzero(coefs)) ** 2 < _SMALL
        share = min(self.tol, 1e-15 if polish else 1e-13 if small else 1.0)
        proof, last_gain, fresh = duality_gap(self.design, self.loss, penalty, point), np.inf, False
        while (
            proof.gap > (aim := self._goal(penalty, point, share)) and newton.steps < self.max_steps
        ):
            step = newton.propose(penalty, point, aim * (aim / self._null), fresh or small)
            reached = newton.advance(penalty, point, step)
            if reached is None or (fresh and step.gain <= 1e-28 * self._null):
                break
            point, fresh, last_gain = reached, step.gain > 0.01 * last_gain, step.gain
            last_gap, proof = proof.gap, duality_gap(self.design, self.loss, penalty, point)
            stalled = proof.gap > last_gap / 4 or proof.separated
            if stalled and proof.gap <= self._goal(penalty, point):
                break
        goal = self._goal(penalty, point)
        return CertifiedFit(point.coefs, proof.gap, goal, newton.steps, proof.separated)

    def _goal(self, penalty: Penalty, point: Iterate, share: float | None = None) -> float:
        """That share of the objective; by default `tol` of it, or as much as rounding allows."""
        objective = point.value + penalty.value(point.coefs)
        # An exact fit has an objective of zero. A bad start, as from wild offsets, is no yardstick.
        scale = min(self._null, max(objective, 1e-3 * min(self._null, self.loss.usual)))
        return max(self.tol * scale, self.loss.rounding) if share is None else share * scale

    def _solve(self, alphas: Floats, l1_ratio: float) -> list[Floats]:
        """On working sets while most columns are far from entering, and otherwise on all."""
        self._l1_ratio, self._steps, found = l1_ratio, 0, self._found
        is_wide = len(self._point.coefs) >= 3 * _SPARE_CANDIDATES and l1_ratio > 0
        while len(found) < len(alphas):
            if is_wide:
                self.follow_on_sets(self.penalty.times(1.0, l1_ratio), alphas[len(found) :])
            if len(found) < len(alphas):
                alpha = float(alphas[len(found)])
                penalty = self.penalty.times(alpha, l1_ratio)
                goal = self._goal(penalty, self._point)
                self._point = self.design.evaluate(self.loss, self._start(alpha))
                self._keep(alpha, *self._run(self._whole, penalty, self._point, goal))
                self._start_at(-self._point.gradient)
        self._found = []
        return found

    def _run(self, newton: Newton, penalty: Penalty, start: Iterate, goal: float) -> _Attempt:
        before = newton.steps
        coefs, finished = newton.run(penalty, start, goal, self.max_steps - self._steps)
        return coefs, finished, newton.steps - before

    def _keep(self, alpha: float, coefs: Floats, finished: bool, steps: int) -> None:
        self._found.append(coefs)
        self.unfinished += not finished
        self._history = [*self._history[-1:], (alpha, coefs)] if alpha > 0 else []
        self._last_steps, self._steps, self._resume = self._steps + steps, 0, None

    def _start(self, alpha: float) -> Floats:
        if self._resume is not None:
            return self._resume
        return _guess(self._history, self.penalty, alpha) if self._history else self._point.coefs

    def _solve_on_set(
        self, ratios: Floats, missed: Ints, alphas: Floats
    ) -> tuple[Ints, list[Floats]] | None:
        start = self._start(alphas[0])
        if alphas[0] == 0 or (screen := self._screened(ratios, missed, start)) is None:
            self._resume = start
            return None
        design, penalty = screen.newton.design, self.penalty.take(screen.blocks)
        history = [(alpha, coefs[screen.columns]) for alpha, coefs in self._history[-1:]]
        self._batch: list[_Attempt] = []
        for k, alpha in enumerate(alphas.tolist()):
            guess = _guess(history, penalty, alpha) if k else start[screen.columns]
            point, scaled = design.evaluate(self.loss, guess), penalty.times(alpha, self._l1_ratio)
            self._batch.append(self._run(screen.newton, scaled, point, self._goal(scaled, point)))
            history = [*history[-1:], (alpha, self._batch[-1][0])]
        if len(alphas) == 1:  # one pass gives both the scores and the gradient
            gradients = [self.design.evaluate(self.loss, self._widened(0)).gradient]
        else:
            scores = design.scores(np.hstack([attempt[0] for attempt in self._batch]))
            slopes = np.hstack([self.loss.at(own)[2] for own in np.hsplit(scores, len(alphas))])
            gradients = np.hsplit(self.design.correlate(slopes), len(alphas))
        return np.flatnonzero(screen.blocks), [-gradient for gradient in gradients]

    def _accept(self, k: int, alpha: float, descent: Floats, violated: bool) -> bool:
        _, finished, steps = self._batch[k]
        if violated and finished:
            self._resume, self._steps = self._widened(k), self._steps + steps
            return False
        self._keep(alpha, self._widened(k), finished, steps)
        return True

    def _widened(self, k: int) -> Floats:
        """The batch's solution `k`, with zeros in the columns outside the working set."""
        assert self._screen is not None
        coefs = np.zeros_like(self._point.coefs)
        coefs[self._screen.columns] = self._batch[k][0]
        return coefs

    def _screened(self, ratios: Floats, missed: Ints, coefs: Floats) -> _Screen | None:
        """A narrow copy of the problem. It is kept, with its Hessian, until it misses a block."""
        penalty, screen = self.penalty, self._screen
        support = penalty.allowed & ((penalty.norms(coefs) > 0) | (penalty.l1 == 0))
        if screen is not None and not len(missed) and not (support & ~screen.blocks).any():
            return screen
        ratios[support], ratios[~penalty.allowed], self._screen = np.inf, -1.0, None
        ratios[missed] = np.inf
        blocks = strongest(ratios, 2 * int(support.sum()) + _SPARE_CANDIDATES)
        used = np.asarray(blocks.repeat(penalty.sizes).reshape(coefs.shape).any(axis=1))
        used[0] = True
        if 3 * used.sum() <= len(coefs):
            columns, blocks = np.flatnonzero(used), used[penalty.starts[:-1] // self.loss.width]
            self._screen = _Screen(blocks, columns, Newton(self.design.narrow(columns), self.loss))
        return self._screen


def _guess(history: _History, penalty: Penalty, alpha: float) -> Floats:
    """Carry the last two solutions on in the logarithm of alpha, but not through zero."""
    if len(history) < 2 or alpha == 0:
        return history[-1][1]
    (older, before), (newer, last) = history
    ahead = np.log(alpha / newer) / np.log(newer / older) if newer != older else 0.0
    guess = last + np.clip(ahead, 0, 1) * (last - before)
    kept = (penalty.sums(guess * last) > 0) | penalty.free
    return penalty.project(guess * kept.repeat(penalty.sizes).reshape(guess.shape))
