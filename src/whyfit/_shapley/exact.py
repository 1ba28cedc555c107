"""Exact Shapley values and interactions of any model, from all ``2**d`` coalitions.

Both are weighted sums of the coalitions' worth. A coalition counts for a player in it, and against
one outside it, by the chance that its other members are just those who precede that player.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._masking.game import Game
from whyfit._parallel import spans, track
from whyfit._shapley.games import GameValues, play, row_batches
from whyfit._shapley.request import Request, ShapleyValues

MAX_PLAYERS = 20
# Fixed, so that sums are taken in one order whatever the memory setting.
_COALITIONS_AT_ONCE = 512


def _require_few(players: int, what: str, cure: str) -> None:
    if players > MAX_PLAYERS:
        raise ValueError(
            f"{what} would take all 2**{players} coalitions of {players} players, and the limit is "
            f"{MAX_PLAYERS} players. {cure}"
        )


def _chance(others: int, joined: Ints) -> Floats:
    """The chance that a given set of `joined` among `others` precedes a player; 0 if none can."""
    sets = special.comb(others, joined)
    return np.asarray(np.divide(1, (others + 1) * sets, out=np.zeros(sets.shape), where=sets > 0))


def value_weights(present: Bools) -> Floats:
    """``[coalitions, players]``: the weight of each coalition's worth in each value."""
    others, size = present.shape[1] - 1, present.sum(axis=1, keepdims=True)
    return np.where(present, _chance(others, size - 1), -_chance(others, size))


def _pair_weights(present: Bools) -> Floats:
    """``[coalitions, players**2]``: the same for interactions, whose rows sum to the values."""
    players, size = present.shape[1], present.sum(axis=1, keepdims=True)
    by_members = _chance(players - 2, size - np.arange(3)) * [0.5, -0.5, 0.5]
    members = present[:, :, None].astype(np.intp) + present[:, None, :]
    weights = by_members[np.arange(len(present))[:, None, None], members]
    own = np.arange(players)
    weights[:, own, own] = 0
    weights[:, own, own] = value_weights(present) - weights.sum(axis=2)
    return np.asarray(weights.reshape(len(present), -1))


def _enumerate(
    game: Game,
    rows: Floats,
    prediction: Floats,
    weights_of: Callable[[Bools], Floats] = value_weights,
) -> GameValues:
    """Weighted sums over all coalitions, and their errors from the draws."""
    players, panels = game.players, len(game.sizes)
    of_all = weights_of(np.ones((1, players), bool))[0]
    sums, error = np.empty((len(rows), len(of_all))), np.empty((len(rows), len(of_all)))
    chunks = spans(2**players - 2, _COALITIONS_AT_ONCE)
    width = min(2**players, _COALITIONS_AT_ONCE) + len(of_all)
    batches = row_batches(len(rows), game, 2**players, panels * width)
    for batch in track(batches, "Shapley values" if len(batches) > 1 else None):
        # The weights of all coalitions add up to zero, so worth can be counted from the baseline.
        total = (prediction[batch, None] - game.baselines)[:, :, None] * of_all
        for chunk in track(chunks, "Coalitions" if len(batches) == 1 else None):
            masks = np.arange(chunk.start, chunk.stop) + 1
            present = (masks[:, None] >> np.arange(players) & 1).astype(bool)
            worth = game.values(rows[batch], present[None]) - game.baselines[:, None]
            total += worth @ weights_of(present)
        sums[batch], error[batch] = game.mean(total), game.draw_error(total)
    return GameValues(sums, error, not game.is_sampled)


def _enumerate_pairs(game: Game, rows: Floats, prediction: Floats) -> GameValues:
    sums, error, exact = _enumerate(game, rows, prediction, _pair_weights)
    shape = (len(rows), game.players, game.players)
    return GameValues(sums.reshape(shape), error.reshape(shape), exact)


def values(request: Request, sampler: str | None, tol: float | None) -> ShapleyValues:
    players = len(request.players)
    _require_few(players, "method='exact'", "Use method='kernel', or join columns with groups=.")
    return play(request, _enumerate, 2**players, sampler, tol)


def pairs(request: Request, budget: int | None) -> ShapleyValues:
    """Interaction values ``[n, d, d]``, with half a pair's index on each side of the diagonal."""
    players = len(request.players)
    _require_few(players, "Interactions of this model", "Join columns with groups=.")
    if budget is not None and budget < 2**players:
        raise ValueError(
            f"Interactions of this model take every coalition of its {players} players, so budget "
            f"must be at least {2**players:,}; got {budget:,}. Or join columns with groups=."
        )
    return play(request, _enumerate_pairs, 2**players, paired=True)
