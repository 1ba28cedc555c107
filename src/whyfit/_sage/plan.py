"""How a budget of mixed rows is spent: on which rows, how often, and with how many draws each."""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._losses.losses import Loss
from whyfit._sage.removal import Removal

_FEWEST_ROWS = 32
_FEWEST_ORDERS = 8  # of a loss of the whole table, whose spread gives the error
_MOST_EXACT_PLAYERS, _MOST_EXACT_DRAWS = 12, 2**24
# By default each row is played once, within these limits on the mixed rows of them all.
_LEAST_WORK, _MOST_WORK, _MOST_TABLE_WORK = 2**22, 2**25, 2**24
_MOST_ROWS, _MOST_ROUNDS = 2**13, 64
_MOST_RARITY = 64


class Plan(NamedTuple):
    rows: Ints  # those that are played
    chances: Floats  # [rows]: with which each was chosen
    orders: int  # for each row; 0 if all coalitions are played against the whole background
    pieces: int  # independent samples of the background, for each order
    draws: Ints  # [rows]: in each piece


def planned(removal: Removal, loss: Loss, by_rows: bool, budget: int | None, seed: int) -> Plan:
    """`by_rows` says whether the loss has a value for each row."""
    count, players, background = len(removal.rows), len(removal.playing), len(removal.background)
    exact = (2 ** min(players, _MOST_EXACT_PLAYERS + 1) - 1) * background
    fits = exact * count <= (_LEAST_WORK if budget is None else budget * count)
    if fits and players <= _MOST_EXACT_PLAYERS and exact <= _MOST_EXACT_DRAWS:
        return Plan(np.arange(count), np.ones(count), 0, 1, np.full(count, background))
    rarity, orders = _rarity(loss), 1
    if not by_rows:  # all rows share their draws
        pieces, draws, orders = 2, np.full(count, 16), _FEWEST_ORDERS
    elif loss.name == "mse":  # two pieces leave it no bias at all
        pieces, draws = 2, np.full(count, 4)
    else:
        pieces = 4
        draws = (32 if removal.scale.decides else 8) * 2 ** np.log2(rarity).round().astype(int)
    costs = orders * (2 * players - 1) * np.minimum(pieces * draws, background)
    whole = int(costs.sum())
    work = _usual_work(whole, count, by_rows) if budget is None else budget * count
    if work < whole:
        fewest = -(-whole * min(_FEWEST_ROWS, count) // count**2)
        if budget is not None and budget < fewest:
            raise ValueError(
                f"budget={budget:,} is too small for {count:,} rows and {players:,} features; "
                f"pass at least {fewest:,}."
            )
        sizes = np.ones(count) if loss.weights is None else loss.weights / loss.weights.max()
        # A function of the whole table may take no weights, so its rows must have equal chances.
        chances = _chances(
            sizes * np.sqrt(rarity) if by_rows or loss.name else 1 + 0 * sizes, costs, work
        )
        rows = _systematic(chances, seed)
        return Plan(rows, chances[rows], orders, pieces, draws[rows])
    # More draws lessen the bias, and more orders the effect of their luck. Both lessen the noise.
    rounds = work // whole
    larger = 2 ** (rounds.bit_length() // 3) if pieces * draws.min() < background else 1
    return Plan(
        np.arange(count), np.ones(count), orders * (rounds // larger), pieces, draws * larger
    )


def _usual_work(whole: int, count: int, by_rows: bool) -> int:
    most = min(_MOST_WORK if by_rows else _MOST_TABLE_WORK, whole * _MOST_ROWS // count)
    most = max(most, whole * 8 * _FEWEST_ROWS // count)
    return max(min(whole, most), min(_LEAST_WORK, _MOST_ROUNDS * whole))


def _rarity(loss: Loss) -> Floats:
    """How many times the usual draws a row needs.

    The log loss of a rare event is steep, and rests on the few background rows that predict it.
    """
    target, rarity = loss.target, np.ones(len(loss.target))
    if loss.name in ("log_loss", "auc") and target.dtype == bool:
        own = target if target.ndim == 2 else np.column_stack([~target, target])
        rarity = 1 / (own @ np.average(own, axis=0, weights=loss.weights))
    elif loss.name == "deviance" and target.any():
        rarity = target / np.average(target, weights=loss.weights)
    return (rarity / 4).clip(1, _MOST_RARITY)


def _chances(sizes: Floats, costs: Ints, work: int) -> Floats:
    """In proportion to `sizes` but at most 1, such that the expected cost is `work`."""
    sure = np.zeros(len(sizes), bool)
    while True:
        chances = np.where(
            sure, 1.0, sizes * (work - costs[sure].sum()) / (sizes @ (costs * ~sure))
        )
        if not (chances > 1).any():
            return chances
        sure |= chances > 1


def _systematic(chances: Floats, seed: int) -> Ints:
    """Madow's sampling, in a random order: each row has its chance, and their number is fixed."""
    random = np.random.default_rng([seed, 1])
    order = random.permutation(len(chances))
    passed = np.floor(chances[order].cumsum() + random.random())
    return np.sort(order[np.diff(passed, prepend=0) > 0])
