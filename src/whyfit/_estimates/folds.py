"""Folds and hold-outs: clusters are put in a random order, and dealt out in turn.

`clusters` is a label from 0 up for each row, or the number of rows if all stand alone. `classes`
are numbers from 0 up too. Weights play no part, since a heavy row is still one observation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._estimates.clusters import by_appearance

Seed = int | Sequence[int] | np.random.Generator


class Split(NamedTuple):
    train: Ints
    test: Ints


def random_places(clusters: Ints | int, seed: Seed, classes: Ints | None = None) -> Ints:
    """For each row, its cluster's place in a random order of the clusters.

    With `classes`, that order runs class by class, so dealing in turn stratifies. A cluster with
    rows of several classes goes with the rarest, which most needs spreading.
    """
    labels = np.arange(clusters) if isinstance(clusters, int) else clusters
    order = np.random.default_rng(seed).permutation(int(labels.max()) + 1)
    if classes is not None:
        rank = rarity(class_counts(labels, classes))
        rarest = np.full(len(order), len(rank) - 1)
        np.minimum.at(rarest, labels, rank[classes])
        order = order[np.argsort(np.argsort(rank)[rarest[order]], kind="stable")]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places[labels]


def class_counts(clusters: Ints, classes: Ints, width: int = 0) -> Ints:
    """How many clusters hold each class, of at least `width` classes."""
    width = max(width, int(classes.max()) + 1)
    if clusters.max() + 1 < len(clusters):
        classes = np.unique(clusters * width + classes) % width
    return np.bincount(classes, minlength=width)


def rarity(counts: Ints) -> Ints:
    """Each count's rank, with 0 for the smallest."""
    return np.argsort(np.argsort(counts, kind="stable"))


def deal(clusters: Ints | int, folds: int, seed: Seed, classes: Ints | None = None) -> Ints:
    """Each row's fold. Folds get equally many clusters, and their share of every class."""
    return random_places(clusters, seed, classes) % folds


def splits_by(fold: Ints) -> list[Split]:
    """Each fold in turn as the test rows."""
    sides = (fold == at for at in range(int(fold.max()) + 1))
    return [Split(np.flatnonzero(~test), np.flatnonzero(test)) for test in sides]


def hold_out(clusters: Ints, every: int, seed: Seed, classes: Ints | None = None) -> Bools:
    """The rows of one in `every` clusters. Every class keeps rows to fit on."""
    if classes is not None:
        classes = rarity(-np.bincount(classes))[classes]  # so that their names change nothing
    aside = deal(clusters, every, seed, classes) == every // 2  # which rounds the count fairly
    if classes is not None:
        aside &= ~np.isin(clusters, clusters[~np.isin(classes, classes[~aside])])
    return np.asarray(aside)


def hold_out_latest(times: Floats, clusters: Ints, every: int, seed: Seed = 0) -> Bools:
    """The latest rows, about one in `every`, with the other rows of their clusters.

    Clusters are ordered by their last time and then their first, so no row that is left to fit on
    comes after the end of a cluster that is held out. Those that tie stay together, unless that
    would halve or double the hold-out. A row with no time counts as early.
    """
    times = np.where(np.isnan(times), -np.inf, times)
    if times.min() == times.max():
        raise ValueError("Every row has the same time, so none is the latest. Use another column.")
    place = random_places(by_appearance(clusters), seed)
    if not place.any():
        raise ValueError("Every row is in the same group; a hold-out needs at least 2 groups.")
    ends = np.full((2, place.max() + 1), np.inf)
    np.minimum.at(ends[0], place, times)
    np.minimum.at(ends[1], place, -times)
    order = np.lexsort((-ends[0], ends[1]))  # the latest first
    taken = np.bincount(place)[order].cumsum()[:-1]  # by a cut after each cluster
    miss = np.abs(np.log2(taken * every / len(times)))
    clean = (ends[:, order[1:]] != ends[:, order[:-1]]).any(axis=0) & (miss < 1)
    cut = np.where(clean, miss, np.inf).argmin() if clean.any() else miss.argmin()
    return np.isin(place, order[: cut + 1])


def halves(clusters: Ints, seed: Seed) -> tuple[Ints, Ints]:
    """Two folds, each with its rows in random order, so that its first rows are a fair sample."""
    order = np.random.default_rng(seed).permutation(len(clusters))
    second = by_appearance(clusters[order]) % 2 == 1
    return order[~second], order[second]
