"""Any model: sampled pairs of rows, each turned from the earlier into the later in a random order.

A round shuffles both tables and lays them side by side by weight, so every row is used for just its
share. The parts then add up to the change, and are exact for a model that adds up its columns: only
what columns do together is sampled. Each round has a mirror image, with the shuffles exchanged and
the orders reversed, so that swapping the tables flips every sign.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Array, Floats, Ints
from whyfit._drift.errors import draws, error_of_sum, spreads_of
from whyfit._drift.sample import Sample, scrambled
from whyfit._drift.tally import Job, Tally
from whyfit._estimates import totals_by, unit_of
from whyfit._parallel import spans, track
from whyfit._predictor.bound import BoundModel
from whyfit._settings import rows_per_batch

_FEWEST_ROWS = 128
_ROUNDS, _FEWEST_PAIRS = 8, 4096  # more would add little to what the tables themselves can show
_ROWS_PER_CALL = 2**16


class _Pairs(NamedTuple):
    before: Ints
    after: Ints
    mass: Floats
    turns: Ints  # [pairs, players]: when each player is changed
    place: Ints  # the same for a pair and its mirror image


def estimate(
    model: BoundModel, job: Job, tallies: Sequence[Tally], playing: Ints, budget: int
) -> tuple[Floats, Floats, Floats]:
    """The parts, their errors and the effects' spreads, for the players that are `playing`."""
    affordable = budget // max(1, len(playing) - 1)
    size = max(_FEWEST_ROWS, affordable // 4)
    sides = [one.side(min(size, job.size)) for one in tallies]
    before, after = samples = [side.rows for side in sides]
    per_round = 2 * (len(before) + len(after))
    rounds = max(1, min(affordable // per_round, max(_ROUNDS, _FEWEST_PAIRS // per_round)))
    pairs = _pairs(before, after, len(playing), rounds, job.seed)
    of_column = job.players.of_column
    steps = _steps(model, before, after, pairs, playing[:, None] == of_column)
    unit = unit_of(steps)
    effects = spreads_of(pairs.mass, steps) / np.sqrt(2)  # a step is the gap between two effects
    parts, moves = pairs.mass @ steps, (steps - steps[0]) / unit
    moves = pairs.mass[:, None] * (moves - pairs.mass @ moves)
    error, independent = _error(samples, pairs, moves)
    if before.is_whole and after.is_whole:
        return parts, unit * error, effects
    # The whole tables' change is known, so it serves as a control variate: what the samples miss of
    # it goes to the players whose errors go with that of the sum.
    of_sum = np.nan_to_num(independent).sum(axis=1)
    slopes = np.full(len(playing), 1 / len(playing))
    if of_sum.any():
        slopes = of_sum @ independent / (of_sum @ of_sum)
    parts = parts + slopes * (tallies[1].mean - tallies[0].mean - parts.sum())
    rest = _error(samples, pairs, moves - np.outer(moves.sum(axis=1), slopes))[0]
    # The rest of a part is as unsure as the samples are, and the sum only as the tables are.
    spreads = np.array([_variance_of_mean(rows, unit) for rows in samples])
    kept = spreads @ [side.scale**2 for side in sides] / spreads.sum() if spreads.any() else 1.0
    return parts, unit * np.sqrt(kept * error**2 + max(1 - kept, 0) * rest**2), effects


def _variance_of_mean(rows: Sample, unit: Floats) -> float:
    moves = rows.shares * (rows.predictions - rows.shares @ rows.predictions) / unit
    return float(np.square(totals_by(rows.labels, moves)).sum())


def _pairs(before: Sample, after: Sample, players: int, rounds: int, seed: int) -> _Pairs:
    found, most = [], len(before) + len(after)
    for number in range(rounds):
        turns = np.tile(np.arange(players, dtype=np.int32), (most, 1))
        turns = np.random.default_rng([seed, number, 2]).permuted(turns, axis=1)
        for mirrored in (0, 1):
            orders = [
                np.random.default_rng([seed, number, at ^ mirrored]).permutation(len(rows))
                for at, rows in enumerate((before, after))
            ]
            ends = [before.shares[orders[0]].cumsum(), after.shares[orders[1]].cumsum()]
            cuts = np.sort(np.concatenate([[0.0], *ends]))
            mass = np.diff(cuts)
            real = np.flatnonzero(mass > 1e-12)  # both tables may end a row at one point
            middles, mass = cuts[real] + mass[real] / 2, mass[real] / mass[real].sum()
            rows = [o[np.searchsorted(e[:-1], middles)] for o, e in zip(orders, ends, strict=True)]
            own = (players - 1 - turns if mirrored else turns)[: len(real)]
            place = number * most + np.arange(len(real))
            found.append((*rows, mass / (2 * rounds), own, place))
    return _Pairs(*map(np.concatenate, zip(*found, strict=True)))


def _steps(model: BoundModel, before: Sample, after: Sample, pairs: _Pairs, owns: Array) -> Floats:
    """``[pairs, players]``: what each player's turn changes. `owns` is ``[players, columns]``."""
    count, players = pairs.turns.shape
    steps = np.empty((count, players))
    at_once = min(_ROWS_PER_CALL, rows_per_batch(8 * owns.shape[1]))
    for batch in track(spans(count, max(1, at_once // players)), "Pairs of rows"):
        old, new = before.table.values[pairs.before[batch]], after.table.values[pairs.after[batch]]
        turns = pairs.turns[batch]
        # A turn in which no cell changes needs no prediction, and gives exactly nothing.
        changes = np.zeros(turns.shape, bool)
        changed = old.view(np.uint64) != new.view(np.uint64)
        np.put_along_axis(changes, turns, changed @ owns.T, axis=1)
        done = changes.cumsum(axis=1)
        pair, turn = np.nonzero(changes & (done < done[:, -1:]))
        taken = turns[:, owns.argmax(axis=0)][pair] <= turn[:, None]
        # Column k is the prediction after k changes.
        levels = np.tile(after.predictions[pairs.after[batch], None], players + 1)
        levels[:, 0] = before.predictions[pairs.before[batch]]
        if len(pair):
            levels[pair, done[pair, turn]] = model.predict(np.where(taken, new[pair], old[pair]))
        by_turn = np.diff(np.take_along_axis(levels, np.pad(done, ((0, 0), (1, 0))), axis=1))
        steps[batch] = np.take_along_axis(by_turn, turns, axis=1)
    return steps


def _error(samples: Sequence[Sample], pairs: _Pairs, moves: Floats) -> tuple[Floats, Floats]:
    """From each pair's contribution, the errors and the independent draws behind them.

    A pair counts for its row in each table, so its own noise is in there twice, and is taken out
    once: the two-way clustered variance of Cameron, Gelbach and Miller (2011).
    """
    by_row, key = [], scrambled(pairs.place, 0)
    for rows, own in zip(samples, pairs[:2], strict=True):
        cells = (np.ones(len(own)), (own, np.arange(len(own))))
        by_row.append(sparse.csr_array(cells, shape=(len(rows), len(own))) @ moves)
        if rows.groups is not None:
            key = key + rows.groups[own]
    # A pair and its mirror image are one draw if they join the same two groups.
    alone = moves if any(rows.groups is None for rows in samples) else totals_by(key, moves)
    independent = draws(samples, by_row)
    both, once = np.square(independent).sum(axis=0), np.square(alone).sum(axis=0)
    kept = np.maximum(1 - once / np.where(both > 0, both, np.inf), 0.5)
    return error_of_sum(independent) * np.sqrt(kept), independent
