"""Shapley values of a game from a Gaussian process on its odd part.

With players coded z = +1 (present) or -1, only the odd products of z bear on Shapley values. The
prior gives the product over a set T the variance ``prod(r[T])``, which sums to the kernel
``sinh(z diag(atanh r) z')`` up to a factor. Linear terms get a wide variance on top.
"""

import functools
import threading

import numpy as np

from whyfit._arrays import Floats
from whyfit._kernels.compiling import kernel

_JITTER = 1e-5
_LINEAR_WEIGHT = 10.0
_TUNING_ROWS = 256
# Rows that tuned the prior look better than they are. This factor was set by measuring coverage.
_OPTIMISM = 1.6
# With a larger sum of r, nearly all the prior mass would lie on terms that no sample can reach.
_MAX_TOTAL = 6.0
_LARGEST_UNHALVED = 40
_STRIP = 32
_MAX_NODES = 16  # exact to 31 players; beyond, the terms that it misses have next to no prior mass


@functools.cache
def _quadrature(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(count)


def _linear_variance(relevance: Floats) -> Floats:
    return np.asarray(_LINEAR_WEIGHT * relevance + relevance.sum() / len(relevance))


def _shapley_of_kernel(signs: Floats, relevance: Floats) -> Floats:
    """``[rows, players]``: the Shapley values of the kernel centred at each row."""
    nodes, weights = _quadrature(min(len(relevance) // 2 + 1, _MAX_NODES))
    along = relevance[:, None] * nodes
    logs = (np.log1p(-(along**2)).sum(axis=0) - np.log1p(-(relevance**2)).sum()) / 2
    products = np.exp(signs @ np.arctanh(along) + logs)
    shares = weights * relevance[:, None] / (1 - along**2)
    own = products @ shares.T + 2 * _linear_variance(relevance)
    return np.asarray(signs * own - products @ (shares * along).T)


@kernel
def _small_inverse_factor(matrix: Floats, start: int, stop: int) -> bool:
    """`_to_inverse_factor` by elimination. False if the block is not positive definite."""
    size = stop - start
    left, factor = np.empty((size, size)), np.zeros((size, size))
    for row in range(size):
        factor[row, row] = 1.0
        for column in range(size):
            left[row, column] = matrix[start + row, start + column]
    for pivot in range(size):
        if not left[pivot, pivot] > 0:
            return False
        for row in range(pivot + 1, size):
            share = left[pivot, row] / left[pivot, pivot]
            own, other = left[row, row:], left[pivot, row:]
            for column in range(len(own)):
                own[column] -= share * other[column]
            for column in range(pivot + 1):
                factor[row, column] -= share * factor[pivot, column]
        scale = 1 / np.sqrt(left[pivot, pivot])
        for column in range(size):
            matrix[start + pivot, start + column] = scale * factor[pivot, column]
    return True


def _to_inverse_factor(matrix: Floats, start: int, stop: int) -> None:
    """Overwrite a diagonal block of a covariance with the inverse of its lower Cholesky factor.

    Going by halves puts the work in matrix products, which outrun LAPACK's routines at these sizes
    and, unlike SciPy's wrappers of those, let other threads run.
    """
    if stop - start <= _LARGEST_UNHALVED:
        if not _small_inverse_factor(matrix, start, stop):
            raise np.linalg.LinAlgError("The coalitions' covariance is not positive definite.")
        return
    middle = (start + stop) // 2
    early, late = slice(start, middle), slice(middle, stop)
    _to_inverse_factor(matrix, start, middle)
    below = matrix[late, early] @ matrix[early, early].T
    matrix[late, late] -= below @ below.T
    _to_inverse_factor(matrix, middle, stop)
    np.matmul(matrix[late, late], -below @ matrix[early, early], out=matrix[late, early])
    matrix[early, late] = 0


def _gram_of_triangle(lower: Floats, out: Floats) -> Floats:
    """``lower.T @ lower``, in strips that leave out the zeros, which are two thirds of the work."""
    for start in range(0, len(lower), _STRIP):
        strip = slice(start, start + _STRIP)
        np.matmul(lower[start:, strip].T, lower[start:, : strip.stop], out=out[strip, : strip.stop])
        out[:start, strip] = out[strip, :start].T
    return out


@kernel
def _add_sinh(twice_linear: Floats, rising: Floats) -> None:
    """Given exp(x) as `rising`, leave linear + sinh(x) in the first and 2 cosh(x) in the second."""
    for row in range(rising.shape[0]):
        for column in range(rising.shape[1]):
            up = rising[row, column]
            down = 1 / up
            twice_linear[row, column] = (twice_linear[row, column] + up - down) / 2
            rising[row, column] = up + down


@kernel
def _shared_errors(precision: Floats, variance: Floats, unseen: Floats, sums: Floats) -> None:
    """Add up each row's squared partial correlations, and their odds, weighted by `unseen`."""
    shares, odds = sums[0], sums[1]
    for other in range(len(precision)):
        scale, weight = variance[other], unseen[other]
        for row in range(len(precision)):
            shared = precision[other, row] ** 2 * variance[row] * scale * (row != other)
            shares[row] += weight * shared
            odds[row] += weight * shared / (1 + 1e-9 - shared)


class OddProcess(threading.local):
    """Fits up to `rows` coalitions, of which the first is that of all players.

    Each thread keeps its own three matrices, since fresh memory would cost as much as the fit.
    """

    def __init__(self, rows: int) -> None:
        self.rows, self._memory = rows, np.empty((3, rows * rows))

    def _matrix(self, which: int, left: Floats, right: Floats) -> Floats:
        return self._memory[which, : len(left) * len(right)].reshape(len(left), len(right))

    def _covariance(self, left: Floats, right: Floats, relevance: Floats) -> tuple[Floats, Floats]:
        """The kernel, and twice the cosh that its derivative needs. `np.exp` outruns `np.sinh`."""
        covariance, rising = self._matrix(0, left, right), self._matrix(1, left, right)
        np.exp(np.matmul(left * np.arctanh(relevance), right.T, out=rising), out=rising)
        np.matmul(left * (2 * _linear_variance(relevance)), right.T, out=covariance)
        _add_sinh(covariance, rising)
        return covariance, rising

    def _precision(self, covariance: Floats, relevance: Floats) -> Floats:
        """The inverse, at the cost of `covariance`. The first row is taken to be free of noise."""
        size = len(covariance)
        covariance.ravel()[size + 1 :: size + 1] += _JITTER * np.sinh(np.arctanh(relevance).sum())
        _to_inverse_factor(covariance, 0, size)
        return _gram_of_triangle(covariance, self._matrix(2, covariance, covariance))

    def tune(self, signs: Floats, odd: Floats, strength: Floats) -> Floats:
        """Each player's r: a guess from its `strength`, moved to raise the marginal likelihood.

        One or two fixed-point steps are taken, since more would fit the sample and hide the error.
        """
        relevance = (strength / strength.max() + 0.005) ** 1.3
        relevance = np.minimum(1.5 * relevance / relevance.sum(), 0.7)
        count = min(self.rows, _TUNING_ROWS)
        signs, odd = signs[:count], odd[:count]
        for _ in range(2 if count > 192 else 1):
            covariance, slope = self._covariance(signs, signs, relevance)
            precision = self._precision(covariance, relevance)
            weights = precision @ odd
            weighted, scale = signs * weights[:, None], weights @ odd / count
            if not scale > 0:
                break
            slope += 2 * _LINEAR_WEIGHT
            seen = ((slope @ weighted) * weighted).sum(axis=0) / scale
            slope *= precision
            expected = ((slope @ signs) * signs).sum(axis=0)
            relevance = np.minimum(relevance * np.clip(seen / expected, 0.1, 10), 0.9)
            relevance *= min(1.0, _MAX_TOTAL / relevance.sum())
        return np.asarray(relevance)

    def _overlap(self, precision: Floats, unseen: Floats) -> Floats:
        """How many times a plain jackknife counts each row's error.

        Leaving a row out also worsens its neighbours' fit, by their squared partial correlation.
        Rows that all but repeat each other leave no residual to scale, so they are counted in bulk.
        """
        variance, sums = 1 / precision.diagonal(), np.ones((2, self.rows))
        _shared_errors(precision, variance, unseen, sums)
        (overlap, odds), weight = sums, unseen * variance + 1e-300
        return np.asarray(overlap * (weight @ odds) / (weight @ overlap))

    def estimate(
        self, signs: Floats, odd: Floats, unseen: Floats, relevance: Floats, rest: Floats
    ) -> tuple[Floats, Floats]:
        """Shapley values and their jackknife variance.

        The process is fitted to the leading rows. `rest` ``[players, later rows]`` turns what it
        misses on the others into a correction. `unseen` is each row's finite-population factor.
        """
        fitted = self.rows
        known, later, drawn = signs[:fitted], signs[fitted:], unseen[:fitted]
        precision = self._precision(self._covariance(known, known, relevance)[0], relevance)
        weights = precision @ odd[:fitted]
        targets, missed = _shapley_of_kernel(known, relevance), odd[fitted:].copy()
        left_out = (weights / precision.diagonal()) ** 2 * drawn / self._overlap(precision, drawn)
        left_out[:_TUNING_ROWS] *= _OPTIMISM
        # The correction removes the process's own error, but for the share of rows that it saw.
        variance = left_out @ (precision @ targets) ** 2 * (fitted / len(signs)) ** 2
        for start in range(0, len(later), fitted):
            block = slice(start, start + fitted)
            missed[block] -= self._covariance(later[block], known, relevance)[0] @ weights
        variance += rest**2 @ (missed**2 * unseen[fitted:])
        return weights @ targets + rest @ missed, variance
