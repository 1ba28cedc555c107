"""The sufficient statistics of least squares, which can be merged and taken apart."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._parallel import on_blas_threads, spans

# Fixed sizes keep the order of summation, and so the result, the same under any settings.
_BLOCK_ROWS = 1024
_TASK_ROWS = 8 * _BLOCK_ROWS
_SAMPLED_ROWS = 64
# A difference this small beside its terms has lost too many digits.
_CANCELLED = 1e-4


@dataclass(frozen=True, eq=False)
class Moments:
    """Total weight, means and centred cross-products of the columns of X followed by those of y.

    ``a + b`` describes the rows of both. In a constant column the scatter is exactly zero.
    """

    weight: float
    mean: Floats
    scatter: Floats
    n_features: int

    @classmethod
    def of(
        cls, X: Any, y: Floats, weights: Floats | None = None, rows: Ints | None = None
    ) -> "Moments":
        """One pass over the chosen rows of a dense or sparse X, which is not copied."""
        y = y.reshape(len(y), -1)
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights) if rows is None else rows[weights[rows] > 0]
        count = len(y) if rows is None else len(rows)
        if count == 0:
            size = X.shape[1] + y.shape[1]
            return cls(0.0, np.zeros(size), np.zeros((size, size)), X.shape[1])
        if sparse.issparse(X):
            return _of_sparse(X, y, weights, rows)
        chosen = np.arange(count) if rows is None else rows
        tasks = spans(count, -(-count // _task_count(count, X.shape[1])))
        parts = on_blas_threads(lambda span: _of_dense(X, y, weights, chosen[span]), tasks)
        return functools.reduce(cls.__add__, parts)

    def __post_init__(self) -> None:
        refuse_overflow(self.scatter.diagonal())

    def __add__(self, other: "Moments") -> "Moments":
        if self.weight == 0 or other.weight == 0:
            return other if self.weight == 0 else self
        weight, apart = self.weight + other.weight, other.mean - self.mean
        scaled = apart * np.sqrt(self.weight / weight * other.weight)
        scatter = np.outer(scaled, scaled)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(
            weight, self.mean + apart * (other.weight / weight), scatter, self.n_features
        )

    def without(self, part: "Moments") -> "Moments | None":
        """The other rows' moments, or None if `part` holds nearly all of some column's variance."""
        weight = self.weight - part.weight
        if weight <= _CANCELLED * self.weight:
            return None
        apart = self.mean - part.mean
        scaled = apart * np.sqrt(self.weight / weight * part.weight)
        scatter = np.outer(-scaled, scaled)
        scatter += self.scatter
        scatter -= part.scatter
        if (scatter.diagonal() < _CANCELLED * self.scatter.diagonal()).any():
            return None
        return Moments(weight, self.mean + apart * (part.weight / weight), scatter, self.n_features)

    @property
    def spread(self) -> Floats:
        """The standard deviation of each column of X."""
        return np.asarray(np.sqrt(self.scatter.diagonal()[: self.n_features] / self.weight))

    def products(self, intercept: bool) -> tuple[Floats, Floats, Floats]:
        """Weighted means of XᵀX, Xᵀy and y², centred if there is an intercept."""
        p = self.n_features
        sums = self.scatter
        if not intercept:
            sums = sums + self.weight * np.outer(self.mean, self.mean)
        weight = self.weight
        return sums[:p, :p] / weight, sums[:p, p:] / weight, sums.diagonal()[p:] / weight

    def squared_error(self, coefs: Floats, intercepts: Floats, target: int = 0) -> Floats:
        """The weighted mean squared error, on these rows, of each model ``coefs[k]``."""
        p, column = self.n_features, self.n_features + target
        bias = self.mean[column] - coefs @ self.mean[:p] - intercepts
        explained = coefs @ self.scatter[:p, :p] - 2 * self.scatter[column, :p]
        left = self.scatter[column, column] + np.einsum("kj,kj->k", explained, coefs)
        errors: Floats = np.maximum(left, 0) / self.weight + bias**2
        return errors


def _task_count(rows: int, width: int) -> int:
    """A power of two, which shares out evenly among most numbers of threads."""
    return 1 << max(0, (rows // max(_TASK_ROWS, 16 * width)).bit_length() - 1)


def refuse_overflow(squares: Floats) -> None:
    if not np.isfinite(squares).all():
        raise ValueError(
            "X or y contains NaN, infinity or values whose squares overflow; "
            "fill in the gaps or use fit_linear, and divide huge columns by a constant."
        )


def centre(values: Floats, weights: Floats | None) -> Floats:
    """Subtract the column means in place and return them. A constant column becomes exactly 0."""
    first = values[0].copy()
    values -= first
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    rest = shares @ values
    values -= rest
    mean: Floats = first + rest
    return mean


def as_slice(rows: Ints) -> Ints | slice:
    """Consecutive rows as a slice, which indexes without a copy."""
    if rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows


@np.errstate(invalid="ignore", over="ignore")
def _of_dense(X: Floats, y: Floats, weights: Floats | None, rows: Ints) -> Moments:
    run, size = as_slice(rows), X.shape[1] + y.shape[1]
    if weights is None and isinstance(run, slice) and _needs_no_shift(X[run]):
        sums, shift = _sums_in_place(X[run], y[run])
    else:
        sums, shift = _shifted_sums(X, y, weights, rows)
    weight = float(sums[size, size])
    scaled = sums[size, :size] / np.sqrt(weight)
    scatter = np.outer(-scaled, scaled)
    scatter += sums[:size, :size]
    return Moments(weight, shift + sums[size, :size] / weight, scatter, X.shape[1])


def _needs_no_shift(X: Floats) -> bool:
    """Whether BLAS can read many rows where they lie, and no mean would swamp a variance."""
    if len(X) <= _BLOCK_ROWS or X.dtype != np.float64 or X.itemsize not in X.strides:
        return False
    sample = X[:: len(X) // _SAMPLED_ROWS]
    return bool((np.abs(sample.mean(axis=0)) <= 2 * sample.std(axis=0)).all())


def _sums_in_place(X: Floats, y: Floats) -> tuple[Floats, Floats]:
    """As `_shifted_sums`, but only y is shifted, so no block of X is copied."""
    rest = np.asfortranarray(np.column_stack((y, np.ones(len(y)))))
    shift = np.append(np.zeros(X.shape[1]), centre(rest[:, :-1], None))
    gram, cross = np.zeros((X.shape[1], X.shape[1])), np.zeros((rest.shape[1], X.shape[1]))
    # Short blocks stay in the cache between the products. In Fortran order they would splinter
    # the columns: at 60,000 x 300, blocks of 1,024 rows take 1.3 times as long as one product.
    height = _BLOCK_ROWS // 4 if X.shape[1] <= _BLOCK_ROWS // 4 else 4 * X.shape[1]
    for span in spans(len(X), height if X.strides[1] == X.itemsize else len(X)):
        gram += X[span].T @ X[span]
        if len(cross) == 2:  # for so few, a matrix product spends its time on packing X
            cross += [column @ X[span] for column in rest[span].T]
        else:
            cross += rest[span].T @ X[span]
    return np.block([[gram, cross.T], [cross, rest.T @ rest]]), shift


def _shifted_sums(
    X: Floats, y: Floats, weights: Floats | None, rows: Ints
) -> tuple[Floats, Floats]:
    """The cross-products of X, y and a column of ones, and what was first taken from X and y."""
    p, size = X.shape[1], X.shape[1] + y.shape[1]
    height = max(_BLOCK_ROWS, p)
    buffer = np.empty((min(height, len(rows)), size + 1), order="F" if np.isfortran(X) else "C")
    for span in spans(len(rows), height):
        chosen, block = as_slice(rows[span]), buffer[: span.stop - span.start]
        shares = None if weights is None else weights[chosen]
        if span.start == 0:
            block[:, :p], block[:, p:size] = X[chosen], y[chosen]
            shift = centre(block[:, :size], shares)
        else:
            np.subtract(X[chosen], shift[:p], out=block[:, :p])
            np.subtract(y[chosen], shift[p:], out=block[:, p:size])
        block[:, size] = 1
        if shares is not None:
            block *= np.sqrt(shares)[:, None]
        if span.start == 0:
            sums = block.T @ block
        else:
            sums += block.T @ block
    return sums, shift


def shifted_sparse(X: Any, weights: Floats) -> tuple[Any, Floats]:
    """A float64 CSC copy of X whose full columns are centred, and what was subtracted.

    Only a column with no zeros can have a mean that dwarfs its spread, and centring it in place
    fills nothing in.
    """
    X = sparse.csc_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    shift = np.zeros(X.shape[1])
    for j in np.flatnonzero(np.diff(X.indptr) == X.shape[0]):
        shift[j] = centre(X.data[X.indptr[j] : X.indptr[j + 1]], weights)
    return X, shift


def _of_sparse(X: Any, y: Floats, weights: Floats | None, rows: Ints | None) -> Moments:
    weights = np.ones(len(y)) if weights is None else weights
    if rows is not None:
        X, y, weights = X[rows], y[rows], weights[rows]
    weight, root = float(weights.sum()), np.sqrt(weights)
    X, shift = shifted_sparse(X, weights)
    mean = weights @ X / weight
    X.data *= root[X.indices]
    y = y.astype(np.float64)
    y_mean = centre(y, weights)
    y *= root[:, None]
    cross = X.T @ y
    gram = (X.T @ X).toarray() - weight * np.outer(mean, mean)
    scatter = np.block([[gram, cross], [cross.T, y.T @ y]])
    return Moments(weight, np.concatenate([shift + mean, y_mean]), scatter, X.shape[1])
