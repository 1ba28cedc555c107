"""Rows to refit on, and rows to judge the refit by."""

import numbers
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted, whole_number
from whyfit._model.bound import BoundModel
from whyfit._removal.losses import class_positions
from whyfit._table import Schema, Table


class Split(NamedTuple):
    train: Ints
    test: Ints


def random_folds(model: BoundModel, y: Array, folds: int, seed: int) -> list[Split]:
    """Folds of equal size. A classifier's each get their share of every class."""
    if len(y) < 2 * folds:
        raise ValueError(f"{folds} folds need at least {2 * folds} rows; X has {len(y)}.")
    order = np.random.default_rng(seed).permutation(len(y))
    if model.adapter.classes:
        classes = class_positions(model, y)
        counts = np.bincount(classes, minlength=len(model.adapter.classes))
        if counts.min() < 2:
            raise ValueError(
                f"y has {counted(int(counts.min()), 'row')} of class "
                f"{model.adapter.classes[counts.argmin()]!r}; refitting needs at least 2 of each."
            )
        order = order[np.argsort(classes[order], kind="stable")]
    fold = np.empty(len(y), np.intp)
    fold[order] = np.arange(len(y)) % folds
    return [Split(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in range(folds)]


def read_splits(model: BoundModel, cv: Any, table: Table, y: Array, seed: int) -> list[Split]:
    """A number of folds, a scikit-learn splitter, or pairs of row positions."""
    if isinstance(cv, numbers.Number):
        return random_folds(model, y, whole_number("cv", cv, 2), seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            f"cv must be a number of folds, a splitter or (train, test) pairs; got {cv!r}."
        )
    pairs, rows = _pairs_of(cv, table, y) if hasattr(cv, "split") else cv, np.arange(len(y))
    try:
        splits = [Split(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
    except (IndexError, TypeError) as error:
        raise ValueError(f"cv must give (train, test) pairs of row positions: {error}") from error
    tested = np.concatenate([np.empty(0, np.intp), *(split.test for split in splits)])
    leaks = any(np.isin(split.test, split.train).any() for split in splits)
    if leaks or len(tested) < 2 or len(np.unique(tested)) < len(tested):
        raise ValueError(
            "cv must test at least 2 rows, each of them once, and never one that it trains on; "
            "use folds, such as KFold or TimeSeriesSplit."
        )
    return splits


def _pairs_of(splitter: Any, table: Table, y: Array) -> list[Any]:
    try:
        return list(splitter.split(table.decode(), y))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cv ({type(splitter).__name__}) cannot split the rows: {error}\nIf it needs groups of "
            "rows, pass cv=splitter.split(X, y, row_groups); groups= is for columns."
        ) from error


@contextmanager
def explaining_new_levels(schema: Schema, train: Floats, test: Floats) -> Iterator[None]:
    """If the refitted model fails on the test rows, name a rare level that may be the cause."""
    try:
        yield
    except ValueError as error:
        for column, tested, trained in zip(schema.columns, test.T, train.T, strict=True):
            new = np.setdiff1d(np.nan_to_num(tested, nan=-1), np.nan_to_num(trained, nan=-1))
            if column.is_categorical and len(new) and error.__cause__ is not None:
                level = column.show(new[0] if new[0] >= 0 else np.nan)
                raise ValueError(
                    f"{error}\nThe held-out rows have {column.name} = {level}, which the rows of "
                    "the refit lack. If that is the cause, let the encoder accept new levels "
                    "(handle_unknown=), or drop the rows with rare levels."
                ) from error
        raise
