"""Shapley values from some of the coalitions, by KernelSHAP or PermutationSHAP, with errors.

An error has two sources: the sampled coalitions, and the sampled background rows. The game keeps
its background in several groups, and the spread of their answers measures the second. With `tol`,
the budget doubles for each row until its errors are small enough; a larger budget begins with the
same coalitions, so no prediction is wasted.
"""

from dataclasses import dataclass

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._estimates import unit_of, widening
from whyfit._masking.game import Game
from whyfit._parallel import on_threads, serial_blas, spans, track
from whyfit._settings import rows_per_batch
from whyfit._shapley import exact
from whyfit._shapley.games import PREDICTIONS_PER_ROW, GameValues, play, row_batches
from whyfit._shapley.kernel_shap import KernelSHAP
from whyfit._shapley.permutation import PermutationSHAP
from whyfit._shapley.request import Request, ShapleyValues

ALL_BY_DEFAULT = 2**11
_BUDGET_WITH_TOL = 2**15
_MAX_DESIGN_CELLS = 2**24
_MAX_PLAYERS = 3_000  # the design grows with their square, to about 1 GB


def values(
    request: Request, method: str, budget: int | None, tol: float | None, sampler: str | None
) -> ShapleyValues:
    """`method` is "kernel" or "permutation"."""
    players, notes = len(request.players), request.model.notes
    if players > _MAX_PLAYERS:
        raise ValueError(
            f"method={method!r} takes at most {_MAX_PLAYERS:,} players; got {players:,}. "
            "Join columns with groups=."
        )
    least = (KernelSHAP if method == "kernel" else PermutationSHAP).minimum_budget(players)
    least = 2**players if players <= 2 else least
    if budget is not None and budget < least:
        raise ValueError(
            f"budget must be at least {least:,} for method={method!r} to estimate {players:,} "
            f"players' values and their errors; got {budget:,}."
        )
    if players <= 2 or (method == "kernel" and covers_all(players, budget)):
        return exact.values(request, sampler, tol)
    usual = max(_usual_budget(request), 3 * least)
    most = budget or (usual if tol is None else max(_BUDGET_WITH_TOL, usual))
    limit = max(3 * least, _MAX_DESIGN_CELLS // players)
    if most > limit and budget is not None:
        notes.add(f"At most {limit:,} coalitions of the budget were used, to bound the memory.")
    budgets = [min(most, limit) if tol is None else min(most, max(256, 3 * least))]
    while budgets[-1] < min(most, limit):
        budgets.append(min(2 * budgets[-1], most, limit))
    if most < 2 * least:
        notes.add(f"The standard errors are rough with a budget under {2 * least:,}.")
    estimator = _AdaptiveEstimator(method, tuple(budgets), tol, request.seed)
    return play(request, estimator, budgets[0], sampler, tol)


def covers_all(players: int, budget: int | None) -> bool:
    return players <= exact.MAX_PLAYERS and 2**players <= (budget or ALL_BY_DEFAULT)


def _usual_budget(request: Request) -> int:
    """Where the background must be thinned its error dominates, so rows come before coalitions."""
    if request.removal == "conditional":
        return 512
    if not request.background.is_default:
        return 1024
    return min(max(256, PREDICTIONS_PER_ROW // len(request.background)), 1024)


@dataclass(frozen=True)
class _AdaptiveEstimator:
    """Works through `budgets` for each row, until its errors are within `tol`."""

    method: str
    budgets: tuple[int, ...]
    tol: float | None
    seed: int

    def __call__(self, game: Game, rows: Floats, prediction: Floats) -> GameValues:
        shape = (len(rows), game.players)
        result = GameValues(np.empty(shape), np.empty(shape), False)
        plans: dict[int, KernelSHAP | PermutationSHAP] = {}
        # Each panel plays the coalitions with its players shuffled, so that their errors cancel.
        shuffles = np.tile(np.arange(game.players), (len(game.sizes) if game.separable else 1, 1))
        shuffles = np.random.default_rng([self.seed, 5]).permuted(shuffles, axis=1)
        numbers = len(game.sizes) * (self.budgets[-1] + 2 * game.players)
        batches = row_batches(len(rows), game, self.budgets[0], numbers)
        complete = not game.is_sampled
        for batch in track(batches, "Shapley values"):
            pending = np.arange(batch.start, batch.stop)
            worth: Floats = np.empty((len(pending), len(game.sizes), 0))
            for budget in self.budgets:
                if budget not in plans:
                    plans[budget] = self._plan(game, budget)
                plan = plans[budget]
                worth = _extend(worth, game, rows[pending], plan, shuffles)
                found, error, own = _fit(
                    game, plan, shuffles, rows[pending], prediction[pending], worth
                )
                result.values[pending], result.std_error[pending] = found, error
                going = self._worth_going_on(error, own) & (not plan.is_complete)
                complete &= plan.is_complete or (bool(going.all()) and budget < self.budgets[-1])
                pending, worth = pending[going], worth[going]
                if not len(pending):
                    break
        return result._replace(exact=complete)

    def _plan(self, game: Game, budget: int) -> KernelSHAP | PermutationSHAP:
        if self.method == "permutation":
            return PermutationSHAP(game.players, budget, self.seed)
        # Higher-order terms do not pay where the error of a sampled background would drown them.
        fits = 1 if not game.separable else None if game.is_sampled else len(game.sizes)
        return KernelSHAP(game.players, budget, self.seed, fits)

    def _worth_going_on(self, error: Floats, own: Floats) -> Bools:
        """More coalitions shrink only their `own` part of the error."""
        if self.tol is None:
            return np.zeros(len(error), bool)
        floor = (np.sqrt(error - own) * np.sqrt(error + own)).max(axis=1)
        futile = (floor > self.tol) & (own.max(axis=1) < floor / 2)
        return np.asarray((error > self.tol).any(axis=1) & ~futile)


def _extend(
    worth: Floats, game: Game, rows: Floats, plan: KernelSHAP | PermutationSHAP, shuffles: Ints
) -> Floats:
    """`worth` ``[rows, panels, coalitions]``, with the plan's coalitions that it still lacks."""
    new, parts = plan.coalitions[worth.shape[2] :], [worth]
    for block in spans(len(new), rows_per_batch(4 * shuffles.size)):
        parts.append(game.values(rows, new[block][:, shuffles].swapaxes(0, 1)))
    return np.concatenate(parts, axis=2)


def _fit(
    game: Game,
    plan: KernelSHAP | PermutationSHAP,
    shuffles: Ints,
    rows: Floats,
    prediction: Floats,
    worth: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Values, their standard errors, and the part of those that comes from sampling coalitions."""
    inverse = shuffles.argsort(axis=1)

    def by_panel(row: int, worth: Floats, gains: Floats) -> Floats:
        idle = np.take_along_axis(game.idle(rows[row]), inverse, axis=1)
        shuffled = plan.estimate(worth, gains, idle)
        found, variance = (np.take_along_axis(part, shuffles, axis=1) for part in shuffled)
        parts = variance * game.shares[:, None] ** 2
        own = parts.sum(axis=0)
        # Satterthwaite: where one panel holds most of a variance, the others lend it no precision.
        concentration = ((parts / np.where(own > 0, own, 1)) ** 2).sum(axis=0)
        # A heavy panel's variance may have come out low by luck, so its weight counts regardless.
        by_weight = (game.shares**4).sum() / (game.shares**2).sum() ** 2
        own *= widening(plan.freedom / np.maximum(concentration, by_weight))
        # The spread among panels already holds their coalitions' error, but for the sampled share.
        error = np.hypot(game.draw_error(found), np.sqrt(own * game.draws / game.population))
        return np.stack([game.mean(found), error, np.minimum(np.sqrt(own), error)])

    def together(worth: Floats, gains: Floats) -> Floats:
        nobody = np.zeros((1, game.players), bool)
        (found,), (variance,) = plan.estimate(
            game.mean(worth)[None], game.mean(gains[:, None]), nobody
        )
        own = np.sqrt(variance * widening(plan.freedom))
        drawn = game.draw_error(plan.plain(worth, gains))
        return np.stack([found, np.hypot(drawn, own), own])[:, shuffles[0]]

    def fit_row(row: int) -> Floats:
        gains = prediction[row] - game.baselines
        unit = unit_of(np.append(worth[row], gains))
        scaled = worth[row] / unit, gains / unit
        return np.asarray(unit * (by_panel(row, *scaled) if game.separable else together(*scaled)))

    with serial_blas():
        fits = np.array(on_threads(fit_row, range(len(rows))))
    return fits[:, 0], fits[:, 1], fits[:, 2]
