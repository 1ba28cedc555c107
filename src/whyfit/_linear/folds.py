"""Cross-validation: which rows each fold holds out, and least squares on its two sides.

The estimators on arrays take scikit-learn's folds (`splits_for`), and `fit_linear` deals its own
(`splits_of`). `Folds` reads X once for all the folds of a least-squares search.
"""

import functools
import numbers
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted, listing, warn, whole_number
from whyfit._estimates import deal, numbered, rarity, splits_by
from whyfit._linear.inputs import Data
from whyfit._parallel import on_blas_threads, spans
from whyfit._solver.family import Datafit
from whyfit._solver.least_squares.moments import Moments, centre
from whyfit._solver.least_squares.rows import CentredRows

_ROWS_EXAMINED, _FEWEST_MARKED = 1_000, 4
_MOST_STORED_NUMBERS = 2**25
_BLOCK_NUMBERS = 2**20


def splitter_router(estimator: Any) -> Any:
    router = MetadataRouter(owner=type(estimator).__name__).add_self_request(estimator)
    mapping = MethodMapping().add(caller="fit", callee="split")
    return router.add(splitter=estimator.cv, method_mapping=mapping)


def route(
    estimator: Any, sample_weight: Any, params: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `fit` that go to the splitter, and those that go to the scorer."""
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", sample_weight=sample_weight, **params)
        scoring = dict(routed["scorer"]["score"]) if "scorer" in routed else {}
        return dict(routed["splitter"].get("split", {})), scoring
    if unknown := set(params) - {"groups"}:
        raise ValueError(
            f"fit takes sample_weight and groups; got {listing(sorted(unknown))}. Other keywords "
            "need sklearn.set_config(enable_metadata_routing=True)."
        )
    return params, {}


def splits_for(
    cv: Any, X: Any, y: Any, *, classifier: bool = False, **params: Any
) -> list[tuple[Ints, Ints]]:
    """scikit-learn's folds. A number gives consecutive rows, unless those are sorted by category.

    Each fold would then hold out categories that it never trained on, and every effect would look
    like noise. With groups, which scikit-learn would ignore, a number deals out whole groups.
    """
    is_count = cv is None or isinstance(cv, numbers.Integral)
    if is_count and params.get("groups") is not None:
        classes = np.unique(y, return_inverse=True)[1] if classifier else None
        return list(_dealt(5 if cv is None else cv, len(y), classes, params["groups"], 0))
    # Any labels are classes here, which scikit-learn would not stratify unless they looked so.
    splitter = check_cv(cv, np.arange(2) if classifier else None, classifier=classifier)
    splits = list(splitter.split(X, y, **params))
    if is_count and _hold_out_categories(X, splits):
        splits = list(type(splitter)(len(splits), shuffle=True, random_state=0).split(X, y))
    return splits


def _hold_out_categories(X: Any, splits: list[tuple[Ints, Ints]]) -> bool:
    """Whether many rows have an indicator that is set in their own fold alone."""
    generator, each = np.random.default_rng(0), max(_FEWEST_MARKED, _ROWS_EXAMINED // len(splits))
    picks = [generator.choice(test, min(each, len(test)), replace=False) for _, test in splits]
    rows = np.concatenate(picks)
    if sparse.issparse(X):
        marks = sparse.csr_array(X[rows] != 0)
    else:
        # An indicator may have been scaled, so its usual value need not be zero.
        usual = np.sort(X[generator.choice(rows, 15)], axis=0)[7]
        marks = X[rows] != usual
    folds = np.arange(len(picks)).repeat([len(own) for own in picks])
    counts = np.array([marks[np.flatnonzero(folds == at)].sum(axis=0) for at in range(len(picks))])
    totals = counts.sum(axis=0)
    marked = totals >= _FEWEST_MARKED
    confined = np.flatnonzero(marked & (counts.max(axis=0) == totals))
    by_chance = totals[marked] @ float(len(picks)) ** (1 - totals[marked])
    return bool((marks[:, confined].sum(axis=1) > 0).sum() > 0.3 * len(rows) + 3 * by_chance)


def read_splits(cv: Any, data: Data, params: dict[str, Any]) -> list[tuple[Ints, Ints]]:
    everything = np.arange(len(data.y))
    splits: list[tuple[Ints, Ints]] = []
    y = data.y[:, 0] if data.y.shape[1] == 1 else data.y
    for number, (train, test) in enumerate(splits_for(cv, data.X, y, **params)):
        split = everything[train], everything[test]
        for rows, side in zip(split, ("training", "held-out"), strict=True):
            if not (len(rows) if data.weights is None else data.weights[rows].any()):
                raise ValueError(
                    f"Fold {number} has no {side} row with a weight above zero; "
                    "drop the rows of zero weight, or pass other folds as cv."
                )
        splits.append(split)
    if not splits:
        raise ValueError("cv gave no folds. A generator is empty after one use; pass a list.")
    return splits


def splits_of(cv: Any, X: Any, values: Array, loss: Datafit, groups: Any, seed: int) -> Any:
    """A number of folds deals out shuffled rows, or whole groups, class by class."""
    cv = 5 if cv is None else cv
    if not isinstance(cv, numbers.Number):
        return check_cv(cv).split(X, values, groups)
    classes = loss.targets.astype(np.intp) if loss.classes else None
    return _dealt(cv, len(values), classes, groups, seed)


def _dealt(cv: object, rows: int, classes: Ints | None, groups: Any, seed: int) -> Any:
    count = whole_number("cv", cv, minimum=2)
    clusters = np.arange(rows) if groups is None else numbered(groups, rows, "groups")
    if (distinct := int(clusters.max()) + 1) < count:
        have = counted(distinct, "row" if groups is None else "group")
        raise ValueError(f"{have} cannot fill cv={count} folds; pass more, or a smaller cv.")
    if classes is not None and groups is not None:
        classes = rarity(np.bincount(classes))[classes]
    return splits_by(deal(clusters, count, seed, classes))


def usable_splits(splits: Any, loss: Datafit) -> list[tuple[Ints, Ints]]:
    """The splits without rows of no weight, or held-out rows of a class that was not trained on.

    Such a row would add the same huge loss at every alpha. So would a count, after only zeros.
    """
    usable, every = [], np.arange(len(loss.targets))
    for split in splits:
        train, test = (rows[loss.weights[rows] > 0] for rows in (every[part] for part in split))
        if loss.classes:
            trained = np.unique(loss.targets[train])
            test = test[np.isin(loss.targets[test], trained) & (len(trained) > 1)]
        if len(train) and len(test) and (not loss.power or loss.targets[train].any()):
            usable.append((train, test))
    if not usable:
        raise ValueError(
            "cv gave no split with held-out rows to score and something to train on: two classes, "
            "or a count above 0. Use more rows or a stratified splitter."
        )
    if loss.classes and np.ptp(loss.targets[np.concatenate([test for _, test in usable])]) == 0:
        warn(
            "All the held-out rows that can be scored are of one class, so cross-validation "
            "cannot choose alpha and the fit may be far too confident. Each class needs at least "
            "two rows, in different folds."
        )
    return usable


class Folds:
    """With `moments`, a training set is the whole less what it leaves out; else a copy of rows."""

    def __init__(
        self, data: Data, splits: list[tuple[Ints, Ints]], *, intercept: bool, moments: bool
    ) -> None:
        self.data, self.splits, self.intercept = data, splits, intercept
        self._parts: list[Moments] = []
        self.whole: Moments | CentredRows
        if not moments:
            self.whole = CentredRows(*data[:3], intercept=intercept)
        elif self._tile_the_rows() and len(splits) * data.X.shape[1] ** 2 <= _MOST_STORED_NUMBERS:
            self._parts = on_blas_threads(self._moments, [test for _, test in splits])
            self.whole = functools.reduce(Moments.__add__, self._parts)
        else:
            self.whole = self._moments(None)

    def _moments(self, rows: Ints | None) -> Moments:
        return Moments.of(*self.data[:3], rows)

    def _uses(self, rows: Ints) -> Ints:
        return np.bincount(rows, minlength=len(self.data.y))

    def _tile_the_rows(self) -> bool:
        return bool((self._uses(np.concatenate([test for _, test in self.splits])) == 1).all())

    def training(self, fold: int) -> Moments | CentredRows:
        train, test = self.splits[fold]
        if isinstance(self.whole, CentredRows):
            return CentredRows(*self.data[:3], train, intercept=self.intercept)
        uses, remainder = self._uses(train), None
        left_out = np.flatnonzero(uses == 0)
        if uses.max() == 1 and len(left_out) <= len(train):
            known = self._parts and np.array_equal(left_out, np.sort(test))
            remainder = self.whole.without(self._parts[fold] if known else self._moments(left_out))
        return self._moments(train) if remainder is None else remainder

    def errors(self, fold: int, coefs: Floats, intercepts: Floats, target: int = 0) -> Floats:
        """The weighted mean squared error of each model ``coefs[k]`` on the held-out rows."""
        if self._parts:
            return self._parts[fold].squared_error(coefs, intercepts, target)
        X, y, weights = self.data[:3]
        test, total = self.splits[fold][1], np.zeros(len(coefs))
        shares = np.ones(len(test)) if weights is None else weights[test]
        used = np.flatnonzero(coefs.any(axis=0))
        by_column, per_row = coefs.T[used], len(coefs) + X.size // len(y)
        for span in spans(len(test), max(1, _BLOCK_NUMBERS // per_row)):
            rows = test[span]
            fitted = X[rows][:, used] @ by_column + intercepts
            total += shares[span] @ (fitted - y[rows, target, None]) ** 2
        return total / float(shares.sum())

    def r_squared(self, fold: int, coefs: Floats, intercepts: Floats) -> Floats:
        """Held-out R² of ``coefs[k, target]``, as `sklearn.metrics.r2_score` averages it."""
        test, scores = self.splits[fold][1], []
        if len(test) < 2:
            return np.full(len(coefs), np.nan)
        shares = np.ones(len(test)) if self.data.weights is None else self.data.weights[test]
        centred = self.data.y[test]
        centre(centred, shares)
        for target, variance in enumerate(shares @ centred**2 / shares.sum()):
            errors = self.errors(fold, coefs[:, target], intercepts[:, target], target)
            scores.append(1 - errors / variance if variance > 0 else errors == 0)
        return np.asarray(np.mean(scores, axis=0))
