"""The least-squares estimators on a Dask frame or array, in one pass.

Each fold is condensed to a few weighted rows with the same moments. Every fit and held-out squared
error depends on the moments alone, so the estimator's ordinary `fit` does the rest.
"""

import copy
import functools
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn import config_context
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.validation import check_array

from whyfit._arrays import Floats, Ints
from whyfit._checks import listing, refuse_options, whole_number
from whyfit._linear.inputs import numbers_only
from whyfit._linear.selection import checked_numbers
from whyfit._settings import settings
from whyfit._solver.least_squares.condensed import Condensed
from whyfit._table import fingerprints, make_frame
from whyfit._table.partitions import is_frame, map_rows, reduce_in_order, require_same_rows, shared

Estimator = TypeVar("Estimator")

_MOST_NUMBERS = 2**25
_SCORINGS = ("r2", "explained_variance", "neg_mean_squared_error", "neg_root_mean_squared_error")


def fit_in_one_pass(estimator: Estimator, X: Any, y: Any, weights: Any, **params: Any) -> Estimator:
    refuse_options("to a Dask collection, whose rows go to the folds at random", **params)
    folds = _fold_count(estimator)
    if X.ndim != 2 or np.ndim(y) not in (1, 2):
        raise ValueError(
            f"X must have 2 dimensions and y 1 or 2; got {X.ndim} and {np.ndim(y)}. "
            "Pass a table and a column."
        )
    width, is_vector = _width(X), np.ndim(y) == 1
    size = width + (1 if is_vector else _width(y))
    if folds * size**2 > _MOST_NUMBERS:
        raise ValueError(
            f"A Dask fit with cv={folds} takes at most {int((_MOST_NUMBERS / folds) ** 0.5):,} "
            f"columns of X and y; got {size:,}. Use fewer columns or folds, or fit in memory."
        )
    dealt = _in_one_pass(functools.partial(_deal, folds, size), X, y, weights, folds)
    _fit_condensed(estimator, dealt, width, list(getattr(X, "columns", ())), is_vector)
    return estimator


def score_in_one_pass(estimator: Any, X: Any, y: Any, weights: Any) -> float:
    """R², from rows that stay side by side. Computed apart, a shuffled X and y would not."""
    task = functools.partial(_with_residuals, copy.copy(estimator))
    [both] = _in_one_pass(task, X, y, weights, 1)
    total, missed = np.split(np.square(both.root).sum(axis=0), 2)
    missed += both.weight * np.split(both.mean, 2)[1] ** 2
    return float(np.mean(np.where(total > 0, 1 - missed / total.clip(1e-300), missed == 0)))


def _in_one_pass(
    task: Callable[..., list[Condensed]], X: Any, y: Any, weights: Any, folds: int
) -> list[Condensed]:
    """The folds that have rows. Among a few dozen rows, chance may leave one empty."""
    given = {"X": X, "y": y}
    if weights is None or isinstance(weights, numbers.Real):
        task = functools.partial(task, weights=1.0 if weights is None else weights)
    else:
        given["sample_weight"] = weights
    filled = [fold for fold in reduce_in_order(_join, map_rows(task, given)) if fold.weight > 0]
    if len(filled) < min(2, folds):
        raise ValueError("X has too few rows with a weight above zero; pass more.")
    return filled


def _width(table: Any) -> int:
    return len(table.columns) if hasattr(table, "columns") else int(np.shape(table)[1])


def _fold_count(estimator: Any) -> int:
    if not hasattr(estimator, "cv"):
        return 1
    cv, scoring = estimator.cv, getattr(estimator, "scoring", None)
    if cv is None and hasattr(estimator, "gcv_mode"):
        raise ValueError(
            "Leave-one-out (cv=None) needs every row a second time, and a Dask collection is read "
            "once. Pass a number of folds, such as cv=5."
        )
    if not (cv is None or isinstance(cv, numbers.Integral)):
        raise ValueError(
            f"With a Dask collection, cv must be a number of folds; got a {type(cv).__name__}, "
            "which needs the rows in memory."
        )
    if scoring is not None and scoring not in _SCORINGS:
        raise ValueError(
            f"With a Dask collection, scoring must follow from sums of squares: "
            f"{listing(_SCORINGS)}; got {scoring!r}."
        )
    return 5 if cv is None else whole_number("cv", cv, minimum=2)


def _targets_and_weights(X: Any, y: Any, weights: Any) -> tuple[Floats, Floats]:
    y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y").reshape(len(X), -1)
    weights = np.full(len(X), weights) if isinstance(weights, numbers.Real) else weights
    return y, checked_numbers("sample_weight", weights)


def _with_residuals(fitted: Any, X: Any, y: Any, weights: Any) -> list[Condensed]:
    require_same_rows(X, y, weights)
    if not len(X):
        return [Condensed.empty(0)]
    y, weights = _targets_and_weights(X, y, weights)
    with settings(threads=1):
        return [Condensed.of(y, y - _predict(X, fitted).reshape(y.shape), weights)]


def _deal(folds: int, size: int, X: Any, y: Any, weights: Any) -> list[Condensed]:
    require_same_rows(X, y, weights)
    if not len(X):
        return [Condensed.empty(size)] * folds
    with numbers_only():
        X = check_array(X, dtype=[np.float64, np.float32], input_name="X")
    y, weights = _targets_and_weights(X, y, weights)
    with settings(threads=1):  # Dask already runs a task on every core
        if folds == 1:
            return [Condensed.of(X, y, weights)]
        fold = fold_of_rows(np.column_stack((X, y)), folds)
        turns = (np.flatnonzero(fold == at) for at in range(folds))
        return [Condensed.of(X[turn], y[turn], weights[turn]) for turn in turns]


def fold_of_rows(rows: Floats, folds: int) -> Ints:
    """A hash of each row's cells, so that no order or period of the rows can line up with it.

    Equal rows take turns from there; else a table of few distinct rows would hold each out whole.
    """
    prints = fingerprints(rows)
    order, turns = np.argsort(prints, kind="stable"), np.empty(len(rows), np.int64)
    turns[order] = np.arange(len(rows)) - np.searchsorted(prints[order], prints[order])
    return np.asarray(((prints >> np.uint64(32)).astype(np.int64) + turns) % folds)


def _join(first: list[Condensed], then: list[Condensed]) -> list[Condensed]:
    return [ours + theirs for ours, theirs in zip(first, then, strict=True)]


def _fit_condensed(
    estimator: Any, folds: list[Condensed], width: int, names: list[Any], is_vector: bool
) -> None:
    # With an intercept the origin is free, and rows near it lose no digits to a large mean.
    origin = folds[0].mean * bool(estimator.fit_intercept)
    blocks, weights = zip(*(fold.rows(origin) for fold in folds), strict=True)
    rows, stand_in = np.vstack(blocks), copy.copy(estimator)
    X, y = rows[:, :width], rows[:, width] if is_vector else rows[:, width:]
    if len(folds) > 1:
        stand_in.cv = PredefinedSplit(np.repeat(range(len(folds)), list(map(len, blocks))))
    with config_context(enable_metadata_routing=False):
        table = make_frame(dict(zip(names, X.T, strict=True))) if names else X
        stand_in.fit(table, y, np.concatenate(weights))
    if estimator.fit_intercept:
        shift = origin[width:] - stand_in.coef_ @ origin[:width]
        stand_in.intercept_ = stand_in.intercept_ + shift.reshape(np.shape(stand_in.intercept_))
    if len(folds) > 1:
        stand_in.cv = estimator.cv
    estimator.__dict__ = stand_in.__dict__


def lazy_predictions(estimator: Any, X: Any) -> Any:
    """A Dask Series or frame for a frame, and a Dask array for an array."""
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions; got {X.ndim}. Pass a table.")
    fitted, targets = copy.copy(estimator), estimator.coef_.shape[:-1]
    if is_frame(X):
        return X.map_partitions(
            _predict_frame, shared(fitted), meta=_predict_frame(X._meta, fitted)
        )
    shape = {"chunks": (X.chunks[0], targets)} if targets else {"drop_axis": 1}
    meta = np.empty((0, *targets))
    return X.rechunk({1: -1}).map_blocks(_predict, shared(fitted), meta=meta, **shape)


def _predict(part: Any, fitted: Any) -> Any:
    if not len(part):
        return np.empty((0, *fitted.coef_.shape[:-1]))
    return fitted.predict(part).astype(np.float64)


def _predict_frame(part: Any, fitted: Any) -> Any:
    made = _predict(part, fitted)
    if made.ndim == 1:
        return make_frame({"prediction": made}, part.index)["prediction"]
    return make_frame({f"prediction_{at}": cells for at, cells in enumerate(made.T)}, part.index)
