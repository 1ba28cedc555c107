"""Shuffles: for each row, the other row that it takes a player's values, or its target, from."""

from collections.abc import Sequence

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from whyfit._arrays import Floats, Ints
from whyfit._estimates import Embedding, effective_size, one_each, random_places, standardised
from whyfit._losses.concordance import run_bounds
from whyfit._table import Schema

_LEVELS_CODED = 12
_ROWS_FITTED = 4000
_CLUES_KEPT = 12
_ROWS_PER_LEAF = 8
_RIDGE = 1e-3
_TINY = np.finfo(np.float64).tiny
_CLUSTERS_PER_BAND = 12


def shuffles(
    strata: Ints,
    repeats: int,
    seed: int,
    clusters: Ints | None = None,
    weights: Floats | None = None,
) -> Ints:
    """Donors ``[repeats, n]``: each stratum's rows pass their values round a random circle.

    So no row keeps its own value unless it is alone, and every other donor is equally likely.
    With `weights`, which are positive, a donor is as likely as it is heavy.
    """
    rng, rows = np.random.default_rng(seed), len(strata)
    if weights is not None and np.ptp(weights):
        own = np.arange(rows) if clusters is None else clusters
        return np.array([_by_weight(strata, own, weights, rng) for _ in range(repeats)])
    if clusters is not None:
        return np.array([_between_clusters(strata, clusters, rng) for _ in range(repeats)])
    ends = np.cumsum(np.unique(strata, return_counts=True)[1])
    following = np.arange(1, rows + 1)
    following[ends - 1] = [0, *ends[:-1]]
    donors = np.empty((repeats, rows), np.intp)
    for repeat in donors:
        order = rng.permutation(rows)
        order = order[np.argsort(strata[order], kind="stable")]
        repeat[order] = order[following]
    return donors


def _between_clusters(strata: Ints, clusters: Ints, rng: np.random.Generator) -> Ints:
    """Each cluster's rows stand together in the circle, which turns far enough to part them."""
    place = random_places(clusters, rng)
    order = np.lexsort((rng.permutation(len(strata)), place, strata))
    starts, stratum, sizes = np.unique(
        strata[order], return_index=True, return_inverse=True, return_counts=True
    )[1:]
    runs = np.flatnonzero(np.diff(stratum * len(order) + place[order], prepend=-1))
    largest = np.zeros(len(sizes), np.intp)
    np.maximum.at(largest, stratum[runs], np.diff(runs, append=len(order)))
    least = np.minimum(largest, sizes // 2)
    turn: Ints = rng.integers(least, sizes - least, endpoint=True)[stratum]
    first: Ints = starts[stratum]
    donors = np.empty(len(order), np.intp)
    steps: Ints = np.arange(len(order)) - first + turn
    donors[order] = order.take(first + steps % sizes[stratum])
    return donors


def _by_weight(strata: Ints, clusters: Ints, weights: Floats, rng: np.random.Generator) -> Ints:
    """Each row is an arc as long as its weight, and points into the circle outside its cluster.

    All point equally far round, so that a row donates about as much weight as it has.
    """
    place = random_places(clusters, rng)
    key = strata * len(strata) + place
    order = rng.permutation(len(key))
    order = order[np.argsort(key[order], kind="stable")]
    (first, end), (own_first, own_end) = (
        run_bounds(np.diff(labels[order], prepend=-1) != 0) for labels in (strata, key)
    )
    edges = np.append(0.0, (weights[order] / weights.max()).cumsum())
    circle, own = edges[end] - edges[first], edges[own_end] - edges[own_first]
    outside = np.where(own_end - own_first < end - first, circle - own, circle)
    reach = (rng.random() * outside + edges[:-1] - edges[own_first]) % np.maximum(outside, _TINY)
    point = edges[own_end] + reach
    point -= circle * (point >= edges[end])
    donors = np.empty_like(order)
    donors[order] = order[(np.searchsorted(edges, point, "right") - 1).clip(first, end - 1)]
    return donors


def exchanged(clusters: Ints, rng: np.random.Generator) -> Ints:
    """For each row, the row whose target it takes, when whole clusters exchange targets.

    That keeps the likeness of one cluster's targets, which a plain shuffle would destroy. They
    exchange within bands of similar size. A donor's rows are used again if it has too few.
    """
    sizes = np.bincount(clusters)
    by_size = np.lexsort((rng.permutation(len(sizes)), sizes))
    donor = np.empty(len(sizes), np.intp)
    for band in np.split(by_size, _band_starts(sizes[by_size])):
        donor[band] = rng.permutation(band)
    order = np.lexsort((rng.permutation(len(clusters)), clusters))
    starts, own = np.cumsum(sizes) - sizes, clusters[order]
    place = (np.arange(len(order)) - starts[own]) % sizes[donor[own]]
    taken = np.empty(len(order), np.intp)
    taken[np.argsort(clusters, kind="stable")] = order[starts[donor[own]] + place]
    return taken


def _band_starts(sizes: Ints) -> list[int]:
    """Clusters of one size share a band, which grows until it has enough of them."""
    starts = [0]
    for edge in np.flatnonzero(np.diff(sizes)) + 1:
        if min(edge - starts[-1], len(sizes) - edge) >= _CLUSTERS_PER_BAND:
            starts.append(int(edge))
    return starts[1:]


class Subgroups:
    """Conditional subgroups: strata in which the other columns say about the same of a player.

    They are the leaves of a regression tree that predicts the player from the other columns and
    from their best linear combination. Each half of the rows is sorted by the tree of the other
    half: a tree's own rows would be alike in the player by mere chance.
    """

    def __init__(
        self,
        schema: Schema,
        values: Floats,
        seed: int,
        clusters: Ints | None,
        weights: Floats | None,
    ) -> None:
        embedding = Embedding(schema, values, "normal", levels=_LEVELS_CODED, weights=weights)
        weights = np.ones(len(values)) if weights is None else weights / weights.max()
        points = embedding.points
        varies = np.ptp(points, axis=0) > 0
        self._owner, self._coded = embedding.owner[varies], standardised(points[:, varies], weights)
        places = random_places(len(values) if clusters is None else clusters, seed)
        sides = fitted = np.split(places.argsort(), [(places <= places.max() // 2).sum()])
        if clusters is not None:  # a cluster counts once in its tree, so a leaf holds several
            fitted = [side[one_each(clusters[side], seed)] for side in sides]
        self._halves = [
            (_Half(self._coded[rows[:_ROWS_FITTED]], weights[rows[:_ROWS_FITTED]]), sorted_rows)
            for rows, sorted_rows in zip(fitted, sides[::-1], strict=True)
        ]

    def strata(self, columns: Sequence[int]) -> Ints:
        own = np.isin(self._owner, columns)
        strata = np.zeros(len(self._coded), np.intp)
        if own.any() and not own.all():
            for side, (half, rows) in enumerate(self._halves):
                strata[rows] = 2 * half.leaves(np.flatnonzero(own), self._coded, rows) + side
        return strata


class _Half:
    def __init__(self, coded: Floats, weights: Floats) -> None:
        self._coded, self._weights = coded, weights
        rows, width = effective_size(weights), coded.shape[1]
        # Uneven weights need larger leaves to leave as many donors to choose from.
        self._leaf = round(_ROWS_PER_LEAF * len(coded) / rows)
        weighted = coded * (weights / weights.sum())[:, None]
        products = coded.T @ weighted
        self._precision = np.linalg.inv(products + (_RIDGE + 0.1 * width / rows) * np.eye(width))
        # Distance from the middle finds U-shaped links, which have no correlation.
        bends = np.abs(standardised(np.square(coded), weights).T @ weighted)
        self._closeness = np.maximum(np.abs(products), np.maximum(bends, bends.T))

    def leaves(self, own: Ints, coded: Floats, rows: Ints) -> Ints:
        closeness = self._closeness[own].max(axis=0)
        closeness[own] = -1
        kept = min(_CLUES_KEPT, len(closeness) - len(own))
        nearest = np.argsort(-closeness, kind="stable")[:kept]
        slopes = -np.linalg.solve(self._precision[np.ix_(own, own)], self._precision[own])
        slopes[:, own] = 0
        tree = DecisionTreeRegressor(min_samples_leaf=self._leaf, random_state=0)
        known = np.hstack([self._coded[:, nearest], self._coded @ slopes.T])
        tree.fit(known, self._coded[:, own], sample_weight=self._weights)
        clues = np.hstack([coded[np.ix_(rows, nearest)], (coded @ slopes.T)[rows]])
        return np.asarray(tree.apply(clues))
