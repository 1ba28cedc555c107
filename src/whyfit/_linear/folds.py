"""The training and held-out sides of each fold, from as few passes over X as possible."""

import functools

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._kernels.least_squares.design import Design
from whyfit._kernels.least_squares.moments import Moments, centre
from whyfit._linear.inputs import Data
from whyfit._parallel import on_blas_threads, spans

_MOST_STORED_NUMBERS = 2**25
_BLOCK_NUMBERS = 2**20


class Folds:
    """With `moments`, a training set is the whole less what it leaves out; else a copy of rows."""

    def __init__(
        self, data: Data, splits: list[tuple[Ints, Ints]], *, intercept: bool, moments: bool
    ) -> None:
        self.data, self.splits, self.intercept = data, splits, intercept
        self._parts: list[Moments] = []
        self.whole: Moments | Design
        if not moments:
            self.whole = Design(*data[:3], intercept=intercept)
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

    def training(self, fold: int) -> Moments | Design:
        train, test = self.splits[fold]
        if isinstance(self.whole, Design):
            return Design(*self.data[:3], train, intercept=self.intercept)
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
