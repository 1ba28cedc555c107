"""What LOCO and PIMP share: the folds that a model is refitted on, and the players tested."""

import numbers
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted, listing, whole_number
from whyfit._estimates import Split, deal, splits_by
from whyfit._estimates.folds import class_counts
from whyfit._losses.losses import class_positions
from whyfit._losses.observed import Observed
from whyfit._masking.players import Players
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.wrappers import is_a
from whyfit._table import Schema, Table


def learned_players(model: BoundModel, players: Players) -> Ints:
    """The positions of all players but an offset or exposure, which is given and never learned."""
    given, columns = np.unique(players.of_column[list(model.offsets)]), players.columns
    for at in given:
        if not set(columns[at]) <= set(model.offsets):
            raise ValueError(
                f"groups[{players.names[at]!r}] holds the offset or exposure, which every refit "
                "keeps. Take it out of the group."
            )
    if len(given):
        names = listing(players.names[at] for at in given)
        model.notes.add(f"Every refit keeps the offset or exposure ({names}), so it is not tested.")
    return np.setdiff1d(np.arange(len(players)), given)


def random_folds(data: Observed, folds: int) -> list[Split]:
    """Stratified for a classifier, and refused where some fold's refit would lack a class."""
    seen, data = data.seen, data.without_weightless()
    rows, names, classes = len(seen), data.model.adapter.classes, None
    if rows < 2 * folds:
        raise ValueError(f"{folds} folds need at least {2 * folds} rows; X has {rows}.")
    if (count := data.people) < folds:
        raise ValueError(f"{folds} folds need at least {folds} groups of rows; X has {count}.")
    if names:
        classes = class_positions(data.model, data.y)
        counts = class_counts(data.labels, classes, len(names))
        if counts.min() < 2:
            few = counted(int(counts.min()), "row" if data.clusters is None else "group")
            raise ValueError(
                f"y has {few} of class {names[counts.argmin()]!r}; refitting needs at least 2 of "
                "each."
            )
    splits = splits_by(deal(data.labels, folds, data.seed, classes))
    return [Split(seen[train], seen[test]) for train, test in splits]


def read_splits(data: Observed, cv: Any) -> list[Split]:
    """A number of folds, a scikit-learn splitter, or pairs of row positions."""
    if isinstance(cv, numbers.Number):
        return random_folds(data, whole_number("cv", cv, 2))
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            f"cv must be a number of folds, a splitter or (train, test) pairs; got {cv!r}."
        )
    model, table, y, _, clusters, _ = data
    pairs = _pairs_of(cv, table, y, clusters) if hasattr(cv, "split") else cv
    rows = np.arange(len(y))
    try:
        splits = [Split(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
    except (IndexError, TypeError) as error:
        raise ValueError(f"cv must give (train, test) pairs of row positions: {error}") from error
    splits = [Split(*(side[np.isin(side, data.seen)] for side in split)) for split in splits]
    splits = [split for split in splits if len(split.test)]
    tested = np.concatenate([np.empty(0, np.intp), *(split.test for split in splits)])
    leaks = any(np.isin(split.test, split.train).any() for split in splits)
    if leaks or len(tested) < 2 or len(np.unique(tested)) < len(tested):
        raise ValueError(
            "cv must test at least 2 rows, each of them once, and never one that it trains on; "
            "use folds, such as KFold or TimeSeriesSplit."
        )
    if clusters is not None and any(
        np.isin(clusters[split.test], clusters[split.train]).any() for split in splits
    ):
        model.notes.warn(
            "cv trains and tests on rows of the same group, so a feature that only tells groups "
            "apart looks useful. A number of folds, or GroupKFold, keeps each group together."
        )
    return splits


def _pairs_of(splitter: Any, table: Table, y: Array, clusters: Ints | None) -> list[Any]:
    by_group = clusters is not None and is_a(splitter, "GroupsConsumerMixin")
    try:
        return list(splitter.split(table.decode(), y, *[clusters] * by_group))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cv ({type(splitter).__name__}) cannot split the rows: {error}\nIf it needs groups of "
            "rows, pass cv=splitter.split(X, y, row_groups), or give them as cv_groups=; groups= "
            "is for columns."
        ) from error


@contextmanager
def explaining_new_levels(schema: Schema, train: Floats, test: Floats) -> Iterator[None]:
    """If the refitted model fails on the test rows, name a column whose rare level may be why."""
    try:
        yield
    except ValueError as error:
        for column, tested, trained in zip(schema.columns, test.T, train.T, strict=True):
            new = np.setdiff1d(np.nan_to_num(tested, nan=-1), np.nan_to_num(trained, nan=-1))
            if column.is_categorical and len(new) and error.__cause__ is not None:
                raise ValueError(
                    f"{error}\nThe held-out rows have a level of {column.name!r} that the rows of "
                    "the refit lack. If that is the cause, let the encoder accept new levels "
                    "(handle_unknown=), or drop the rows with rare levels."
                ) from error
        raise
