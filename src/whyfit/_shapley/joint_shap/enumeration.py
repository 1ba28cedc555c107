"""A term's values from the worth of all of its own coalitions."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._parallel import spans
from whyfit._predictor.joint import Joint
from whyfit._predictor.structure import Unreadable
from whyfit._settings import rows_per_batch
from whyfit._trees.counters import offsets

_MOST_PLAYERS = 12  # of one term; with more, sampling the whole model is quicker
_CYCLES_PER_CELL = 30
_MIXED_AT_ONCE = 2**17


class Reference(NamedTuple):
    """The background. A term's values are summed over each fold, with each row's mass."""

    columns: Floats  # [reads, rows]
    fold: Ints
    mass: Floats

    def folds(self) -> list[tuple[Floats, Floats]]:
        """Each one's columns and masses."""
        members = self.fold == np.arange(self.fold.max() + 1)[:, None]
        return [(self.columns[:, own], self.mass[own]) for own in members]


def require_few(players: int) -> None:
    if players > _MOST_PLAYERS:
        raise Unreadable(f"one of its terms joins {players} columns, too many to enumerate")


def coalitions(players: int) -> Bools:
    """``[2**players, players]``. Player j is in the coalitions whose bit j is set."""
    return np.asarray(np.arange(1 << players)[:, None] >> np.arange(players) & 1 == 1)


@cache
def worth_weights(players: int, paired: bool) -> Floats:
    """``[coalitions, cells]``: the weight of each worth in each value, then each pair's index.

    For a set T of players the weight of S is the chance that, of the others, just those in S come
    before T in a random order; negative if S lacks an odd number of T.
    """
    present = coalitions(players).astype(np.int64)
    high, low = np.tril_indices(players, -1)
    blocks = []
    for size, inside in ((1, present), (2, present[:, high] + present[:, low]))[: 1 + paired]:
        others, before = players - size, present.sum(axis=1, keepdims=True) - inside
        blocks.append((-1.0) ** (size - inside) / ((others + 1) * special.comb(others, before)))
    return np.ascontiguousarray(np.hstack(blocks))


def cells_of(teams: Ints, count: int, paired: bool) -> Ints:
    """Where the columns of `worth_weights` go among all `count` players and their pairs.

    `teams` is ``[terms, players]``, and the pairs follow the players as a lower triangle.
    """
    if not paired:
        return teams
    one, other = (teams[:, at] for at in np.tril_indices(teams.shape[1], -1))
    high, low = np.maximum(one, other), np.minimum(one, other)
    return np.hstack([teams, count + high * (high - 1) // 2 + low])


class CalledTerm:
    """Any term with one score. Each call of it serves all of the background's folds."""

    def __init__(self, term: Joint, players: Ints, count: int, background: Reference) -> None:
        self._term, self._count = term, count
        self._team, place = np.unique(players, return_inverse=True)
        require_few(len(self._team))
        self._known = coalitions(len(self._team))[:, place]
        self._others = []  # for each coalition: distinct cells, their mass, where each fold starts
        folds = background.folds()
        for known in self._known:
            cells, masses = [], []
            for columns, mass in folds:
                distinct, which = _distinct(np.where(known, 0.0, columns.T))
                cells.append(distinct)
                masses.append(np.bincount(which, mass))
            starts = offsets([len(mass) for mass in masses])[:-1]
            self._others.append((np.vstack(cells), np.concatenate(masses), starts))
        self._nothing = self._worth(0, np.zeros((1, len(players))))
        mixed = sum(len(mass) for _, mass, _ in self._others[1:])
        self.cost = float(_CYCLES_PER_CELL * len(players) * mixed)

    def add(self, columns: Floats, paired: bool, totals: Floats) -> None:
        cells = cells_of(self._team[None], self._count, paired)[0]
        # Each column of weights adds up to 0, so worth can be counted from the empty coalition's.
        for coalition, weights in enumerate(worth_weights(len(self._team), paired)[1:], 1):
            rows, which = _distinct(np.where(self._known[coalition], columns.T, 0.0))
            worth = (self._worth(coalition, rows) - self._nothing)[which]
            totals[cells] += weights[:, None, None] * worth.T

    def _worth(self, coalition: int, rows: Floats) -> Floats:
        """``[rows, folds]``, summed over each fold."""
        known, (others, mass, starts) = self._known[coalition], self._others[coalition]
        worth = np.empty((len(rows), len(starts)))
        at_once = min(rows_per_batch(32 * len(known)), _MIXED_AT_ONCE)
        for batch in spans(len(rows), max(1, at_once // len(mass))):
            mixed = np.where(known, rows[batch, None], others).reshape(-1, len(known))
            each = self._term.scores_of_cells(mixed).reshape(-1, len(mass))
            worth[batch] = np.add.reduceat(each * mass, starts, axis=1)
        if not np.isfinite(worth).all():
            raise Unreadable("one of its terms has no value for some mixed rows")
        return worth


def _distinct(rows: Floats) -> tuple[Floats, Ints]:
    """The distinct rows, gaps alike, and which of them each row is."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, which = np.unique(whole, return_index=True, return_inverse=True)
    return rows[first], which
