"""The driver for any model: build the game, run an estimator on it, and draw more to meet `tol`.

A game gives the worth of coalitions, as a mean over draws of the unknown features: background rows,
or samples from a conditional distribution.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._masking.background import Background
from whyfit._masking.conditional import Conditioner
from whyfit._masking.game import Game
from whyfit._masking.interventional import interventional_game
from whyfit._masking.rare_rows import allow_for_unseen_rows
from whyfit._parallel import spans
from whyfit._predictor.routing import choose_route
from whyfit._settings import rows_per_batch
from whyfit._shapley.request import Request, ShapleyValues

# What one row may cost by default. It does not depend on how many rows are explained.
PREDICTIONS_PER_ROW = 2**17
_FEWEST_DRAWS = 128
_MOST_DRAWS = 2**15
_MOST_PREDICTIONS_PER_ROW = 2**32  # over an hour, at a million a second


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


def play(
    request: Request,
    estimator: Estimator,
    coalitions: int,
    sampler: str | None = None,
    tol: float | None = None,
) -> ShapleyValues:
    """Estimate every row, and again with four times the draws wherever `tol` is not yet reached."""
    model, whole, rows, seed = request.model, request.background, request.table.values, request.seed
    conditional = request.removal == "conditional"
    conditioner = Conditioner(model, whole, sampler, seed) if conditional else None
    backgrounds: dict[int, Background] = {}  # by size

    def game_with(draws: int, rows: Floats) -> Game:
        """With that many draws, where their number is ours to choose."""
        if conditioner:
            return conditioner.game(request.players, draws)
        background = whole.balanced(model.schema, draws, seed)
        backgrounds[len(background)] = background
        structure = choose_route(model, rows, background.rows).structure
        return interventional_game(model, request.players, background, seed, structure)

    prediction = model.predict(rows)
    draws = max(_FEWEST_DRAWS, PREDICTIONS_PER_ROW // coalitions)
    game = game_with(draws, rows)
    _require_affordable(coalitions, game.cost)
    values, error, exact = estimator(game, rows, prediction)
    baseline, fewest = np.full(len(rows), game.baseline), game.draws
    useful = conditioner.useful_draws if conditioner else len(whole) * whole.is_default
    while tol is not None and draws < min(useful, _MOST_DRAWS) and (error > tol).any():
        short = np.flatnonzero((error > tol).any(axis=1))
        draws = min(4 * draws, _MOST_DRAWS)
        game = game_with(draws, rows[short])
        values[short], error[short], settled = estimator(game, rows[short], prediction[short])
        baseline[short], exact = game.baseline, settled and len(short) == len(rows)
        fewest = game.draws if len(short) == len(rows) else fewest
    size = conditioner.size if conditioner else game.draws
    if not conditioner:
        smallest = backgrounds[fewest]
        if smallest is not whole:
            smallest.note_thinning(model.notes)
        if not exact:
            smallest.allow_for_rare_values(error, model, request.players)
            sizes = np.abs(prediction) + np.abs(baseline)
            allow_for_unseen_rows(error, sizes, model, smallest, request.players)
        if fewest < size:
            model.notes.add(f"To reach tol, some rows got up to {size:,} background rows.")
    return ShapleyValues(values, None if exact else error, baseline, prediction, size)
