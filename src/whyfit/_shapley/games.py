"""The driver for any model: build the game, run an estimator on it, and draw more to meet `tol`.

A game gives the worth of coalitions, as a mean over draws of the unknown features: background rows,
or samples from a conditional distribution. Where the model is a curve over sums that can be read,
the game is played on those, and only what `control` leaves of it is sampled.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._masking.background import Background, sample_rows
from whyfit._masking.conditional import Conditioner
from whyfit._masking.game import Game
from whyfit._masking.interventional import BlackBoxGame, StructureGame
from whyfit._masking.rare_rows import allow_for_unseen_rows
from whyfit._parallel import spans
from whyfit._predictor.routing import Route, choose_route
from whyfit._predictor.structure import Structure, Unreadable
from whyfit._settings import rows_per_batch
from whyfit._shapley.control import Control, Remainder, control_for
from whyfit._shapley.kept import fingerprint, remembered
from whyfit._shapley.request import Request, ShapleyValues

# What one row may cost by default. It does not depend on how many rows are explained.
PREDICTIONS_PER_ROW = 2**17
_FEWEST_DRAWS = 128
_MOST_DRAWS = 2**15
_MOST_PREDICTIONS_PER_ROW = 2**32  # over an hour, at a million a second
_ROWS_CHECKED = 128

# The control cuts the variance by five or more, which a model of many trees spends on fewer draws.
_TREES_AT_ALL_DRAWS, _LEAST_SHARE_OF_DRAWS = 160, 5 / 16


class GameValues(NamedTuple):
    values: Floats  # [rows, players], or [rows, players, players] for interactions
    std_error: Floats
    exact: bool


# Of the game, the rows and their predictions.
Estimator = Callable[[Game, Floats, Floats], GameValues]


def row_batches(rows: int, game: Game, coalitions: int, numbers: int) -> list[slice]:
    """Batches that end in seconds, and fit the memory if each row holds that many `numbers`."""
    quick = 2**22 // (game.cost * coalitions)
    return spans(rows, max(1, min(quick, rows_per_batch(8 * numbers))))


def _require_affordable(coalitions: int, draws: int) -> None:
    most = _MOST_PREDICTIONS_PER_ROW // coalitions
    if draws > most:
        raise ValueError(
            f"{coalitions:,} coalitions with {draws:,} background rows would take "
            f"{coalitions * draws:,} predictions for each row, and the limit is "
            f"{_MOST_PREDICTIONS_PER_ROW:,}. Use at most {most:,} background rows, or fewer "
            "coalitions."
        )


def checked(request: Request) -> Request:
    """The request with its route for an interventional game, from one call of the model."""
    if request.checked is not None:
        return request
    model, background = request.model, request.background
    route = choose_route(model, request.table.values, joint=True)
    # Columns that the structure ignores will be dropped, so the background must agree first.
    if (structure := route.structure) and len(structure.columns_used()) < len(model.schema):
        key = "checked", model.units, model.position, fingerprint(model, background)
        rows = sample_rows(background.rows, _ROWS_CHECKED, 0)
        try:
            remembered(request, key, lambda: len(model.verify(structure, rows)))
        except Unreadable as reason:
            model.note_black_box(reason)
            route = Route(None, reason)
    return replace(request, checked=route)


class _Stage(NamedTuple):
    """A game with some number of draws."""

    game: Game
    background: Background | None = None  # the draws, unless they are conditional
    structure: Structure | None = None
    control: Control | None = None  # if `game` is only the remainder

    @property
    def kept_bytes(self) -> int:
        cells = 0 if self.background is None else self.background.rows.nbytes
        return 4 * cells + (0 if self.control is None else self.control.strata.kept_bytes)

    @property
    def baseline(self) -> float:
        return (self.control or self.game).baseline

    def estimate(self, estimator: Estimator, rows: Floats, prediction: Floats) -> GameValues:
        if self.control is None:
            return estimator(self.game, rows, prediction)
        straight = self.control.straight(rows, prediction)
        values, error, _ = estimator(self.game, straight.rows, np.zeros(len(rows)))
        return GameValues(straight.values + values, np.hypot(straight.std_error, error), False)


def _stage(request: Request, draws: int, paired: bool) -> _Stage:
    """For interventional removal: on the structure if there is one, and else on the model."""
    model, whole, players, seed = request.model, request.background, request.players, request.seed

    def on(structure: Structure) -> _Stage:
        control, count = None, draws
        if whole.is_default and len(whole) > draws and not paired:
            control = control_for(request, structure)
        if control is not None:
            share = _TREES_AT_ALL_DRAWS / max(_TREES_AT_ALL_DRAWS, len(structure.trees.score))
            count = max(_FEWEST_DRAWS, int(draws * max(share, _LEAST_SHARE_OF_DRAWS)))
        background = whole.balanced(model.schema, count, seed)
        answers = model.verify(structure, background.rows)
        game = StructureGame(structure, players, background, seed, answers)
        return _Stage(Remainder(game, control) if control else game, background, structure, control)

    if request.checked and (structure := request.checked.structure):
        options = whole.is_default, draws, seed, paired
        key = "game", model.units, model.position, fingerprint(model, whole), options
        try:
            return remembered(request, key, lambda: on(structure))
        except Unreadable as reason:
            model.note_black_box(reason)
    background = whole.balanced(model.schema, draws, seed)
    return _Stage(BlackBoxGame(model, players, background, seed), background)


def play(
    request: Request,
    estimator: Estimator,
    coalitions: int,
    sampler: str | None = None,
    tol: float | None = None,
    paired: bool = False,
) -> ShapleyValues:
    """Estimate every row, and again with four times the draws wherever `tol` is not yet reached."""
    model, whole, rows, seed = request.model, request.background, request.table.values, request.seed
    conditional = request.removal == "conditional"
    conditioner = Conditioner(model, whole, sampler, seed) if conditional else None
    request = request if conditional else checked(request)

    def stage_with(draws: int) -> _Stage:
        """With that many draws, where their number is ours to choose."""
        if conditioner:
            return _Stage(conditioner.game(request.players, draws))
        return _stage(request, draws, paired)

    answers = request.checked.answers if request.checked else ()
    prediction = answers[0] if answers else model.predict(rows)
    draws = max(_FEWEST_DRAWS, PREDICTIONS_PER_ROW // coalitions)
    stage = fewest = stage_with(draws)
    _require_affordable(coalitions, stage.game.cost)
    values, error, exact = stage.estimate(estimator, rows, prediction)
    baseline = np.full(len(rows), stage.baseline)
    useful = conditioner.useful_draws if conditioner else len(whole) * whole.is_default
    while tol is not None and draws < min(useful, _MOST_DRAWS) and (error > tol).any():
        short = np.flatnonzero((error > tol).any(axis=1))
        draws = min(4 * draws, _MOST_DRAWS)
        stage = stage_with(draws)
        found = stage.estimate(estimator, rows[short], prediction[short])
        values[short], error[short], baseline[short] = found.values, found.std_error, stage.baseline
        exact = found.exact and len(short) == len(rows)
        fewest = stage if len(short) == len(rows) else fewest
    size = conditioner.size if conditioner else stage.game.draws
    if (smallest := fewest.background) is not None:
        _note_sampling(request, fewest, smallest)
        if not exact:
            smallest.allow_for_rare_values(error, model, request.players)
            sizes = np.abs(prediction) + np.abs(baseline)
            allow_for_unseen_rows(error, sizes, model, smallest, request.players, fewest.structure)
        if len(smallest) < size:
            model.notes.add(f"To reach tol, some rows got up to {size:,} background rows.")
    return ShapleyValues(values, None if exact else error, baseline, prediction, size)


def _note_sampling(request: Request, stage: _Stage, background: Background) -> None:
    if len(background) < len(request.background):
        background.note_thinning(request.model.notes)
    if stage.control is not None:
        pool = stage.control.pool
        request.model.notes.add(
            "That sample serves only for what the model's curve adds. The rest of each value, and "
            f"the baseline, come from {'' if pool.is_sampled else 'all '}{len(pool):,} rows."
        )
