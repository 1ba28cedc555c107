"""Shuffles: for each row, the other row that it takes a player's values from."""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from whyfit._arrays import Floats, Ints
from whyfit._table import Column, Schema

_LEVELS_CODED = 12
_ROWS_FITTED = 4000
_CLUES_KEPT = 12
_ROWS_PER_LEAF = 8
_RIDGE = 1e-3


def shuffles(strata: Ints, repeats: int, seed: int) -> Ints:
    """Donors ``[repeats, n]``: each stratum's rows pass their values round a random circle.

    So no row keeps its own value unless it is alone, and every other donor is equally likely.
    """
    rng, rows = np.random.default_rng(seed), len(strata)
    ends = np.cumsum(np.unique(strata, return_counts=True)[1])
    following = np.arange(1, rows + 1)
    following[ends - 1] = [0, *ends[:-1]]
    donors = np.empty((repeats, rows), np.intp)
    for repeat in donors:
        order = rng.permutation(rows)
        order = order[np.argsort(strata[order], kind="stable")]
        repeat[order] = order[following]
    return donors


class Lookalikes:
    """Strata of rows in which the other columns say about the same of a player.

    They are the leaves of a regression tree that predicts the player from the other columns and
    from their best linear combination. Each half of the rows is sorted by the tree of the other
    half: a tree's own rows would be alike in the player by mere chance.
    """

    def __init__(self, schema: Schema, values: Floats, seed: int) -> None:
        coded = [_coded(column, values[:, at]) for at, column in enumerate(schema.columns)]
        self._owner = np.repeat(np.arange(len(coded)), [part.shape[1] for part in coded])
        self._coded = np.hstack(coded)
        first, second = np.array_split(np.random.default_rng(seed).permutation(len(values)), 2)
        self._halves = [
            (_Half(self._coded[fitted[:_ROWS_FITTED]]), sorted_rows)
            for fitted, sorted_rows in ((first, second), (second, first))
        ]

    def strata(self, columns: Sequence[int]) -> Ints:
        own = np.isin(self._owner, columns)
        strata = np.zeros(len(self._coded), np.intp)
        if own.any() and not own.all():
            for side, (half, rows) in enumerate(self._halves):
                strata[rows] = 2 * half.leaves(np.flatnonzero(own), self._coded, rows) + side
        return strata


class _Half:
    def __init__(self, coded: Floats) -> None:
        self._coded = coded
        rows, width = coded.shape
        products = coded.T @ coded / rows
        self._precision = np.linalg.inv(products + (_RIDGE + 0.1 * width / rows) * np.eye(width))
        # Distance from the middle finds U-shaped links, which have no correlation.
        bends = np.abs(_standardised(np.square(coded)).T @ coded) / rows
        self._closeness = np.maximum(np.abs(products), np.maximum(bends, bends.T))

    def leaves(self, own: Ints, coded: Floats, rows: Ints) -> Ints:
        closeness = self._closeness[own].max(axis=0)
        closeness[own] = -1
        kept = min(_CLUES_KEPT, len(closeness) - len(own))
        nearest = np.argsort(-closeness, kind="stable")[:kept]
        slopes = -np.linalg.solve(self._precision[np.ix_(own, own)], self._precision[own])
        slopes[:, own] = 0
        tree = DecisionTreeRegressor(min_samples_leaf=_ROWS_PER_LEAF, random_state=0)
        tree.fit(np.hstack([self._coded[:, nearest], self._coded @ slopes.T]), self._coded[:, own])
        clues = np.hstack([coded[np.ix_(rows, nearest)], (coded @ slopes.T)[rows]])
        return np.asarray(tree.apply(clues))


def _coded(column: Column, cells: Floats) -> Floats:
    """Normal scores and a mark for gaps, or a mark for each common level; constants are dropped."""
    if column.is_categorical:
        codes = column.codes(cells)
        common = np.argsort(-np.bincount(codes), kind="stable")[:_LEVELS_CODED]
        parts = (codes[:, None] == common).astype(np.float64)
    else:
        missing = np.isnan(cells)
        parts = np.column_stack([np.zeros(len(cells)), missing])
        ranks = stats.rankdata(cells[~missing])
        parts[~missing, 0] = stats.norm.ppf(ranks / (len(ranks) + 1))
    return _standardised(parts[:, np.ptp(parts, axis=0) > 0])


def _standardised(parts: Floats) -> Floats:
    return np.asarray((parts - parts.mean(axis=0)) / np.maximum(parts.std(axis=0), 1e-9))
