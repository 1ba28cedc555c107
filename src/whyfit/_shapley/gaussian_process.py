"""KernelSHAP's refinement: Shapley values from a Gaussian process on a game's odd part.

With players coded z = +1 (present) or -1, only the odd products of z bear on Shapley values. The
prior gives the product over a set T the variance ``prod(r[T])``, which sums to the kernel
``sinh(z diag(atanh r) z')`` up to a factor. Linear terms get a wide variance on top. The posterior
mean is a weighted sum of kernels, and the Shapley values of a kernel are one short integral.

Several games on the same coalitions are fitted together, along the first axis of each array. One at
a time, small fits would spend their time in Python, where threads cannot share the work.
"""

import ctypes
import functools
import math
import threading

import numpy as np
from numba.extending import get_cython_function_address

from whyfit._arrays import Floats
from whyfit._compiling import kernel
from whyfit._settings import rows_per_batch

_JITTER = 1e-5
_LINEAR_WEIGHT = 10.0
_TUNING_ROWS = 256
# Rows that tuned the prior look better than they are. This factor was set by measuring coverage.
_OPTIMISM = 1.6
# With a larger sum of r, nearly all the prior mass would lie on terms that no sample can reach.
_MAX_TOTAL = 6.0
_CELLS_AT_ONCE = 2**17  # of the games' covariances, so that they stay in the cache
_MAX_NODES = 16  # exact to 31 players; beyond, the terms that it misses have next to no prior mass

# SciPy's wrappers of LAPACK hold the GIL, and with `np.linalg.inv` in their place a whole call of
# `shapley` took 1.7 times as long (30 players, 4 background rows).
_Routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)
_CHOLESKY_INVERSE = [
    _Routine(get_cython_function_address("scipy.linalg.cython_lapack", name))
    for name in ("dpotrf", "dpotri")
]


@functools.cache
def _quadrature(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(count)


def _linear_variance(relevance: Floats) -> Floats:
    return np.asarray(_LINEAR_WEIGHT * relevance + relevance.mean(axis=1, keepdims=True))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[:, :, None])[:, :, 0])


def _shapley_of_kernel(signs: Floats, relevance: Floats) -> Floats:
    """``[games, rows, players]``: the Shapley values of the kernel centred at each row."""
    nodes, weights = _quadrature(min(relevance.shape[1] // 2 + 1, _MAX_NODES))
    whole = relevance[:, None]
    along = whole * nodes[:, None]
    logs = (np.log1p(-(along**2)) - np.log1p(-(whole**2))).sum(axis=2) / 2
    products = np.exp(signs @ np.arctanh(along).swapaxes(1, 2) + logs[:, None])
    shares = weights[:, None] * whole / (1 - along**2)
    own = products @ shares + 2 * _linear_variance(relevance)[:, None]
    return np.asarray(signs * own - products @ (shares * along))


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
    for game in range(len(precision)):
        shares, odds, own = sums[0, game], sums[1, game], variance[game]
        for other in range(len(unseen)):
            across, scale, weight = precision[game, other], own[other], unseen[other]
            for row in range(len(unseen)):
                shared = across[row] ** 2 * own[row] * scale * (row != other)
                shares[row] += weight * shared
                odds[row] += weight * shared / (1 + 1e-9 - shared)


@kernel
def _mirror(matrices: Floats) -> None:
    """Copy the upper triangle of each of ``[games, rows, rows]`` to the lower."""
    size = matrices.shape[1]
    for at in range(len(matrices)):
        for start in range(0, size, 8):  # a cache line of the upper triangle at a time
            for row in range(start, size):
                for column in range(start, min(start + 8, row)):
                    matrices[at, row, column] = matrices[at, column, row]


def _invert_in_place(matrices: Floats) -> None:
    """Each of the `matrices` is float64, C-ordered, symmetric and positive definite."""
    size, failure = ctypes.byref(ctypes.c_int(matrices.shape[1])), ctypes.c_int()
    for matrix in matrices:
        for routine in _CHOLESKY_INVERSE:
            routine(b"L", size, matrix.ctypes.data, size, ctypes.byref(failure))
            if failure.value:
                raise np.linalg.LinAlgError("The covariance is not positive definite.")
    _mirror(matrices)


def _to_precision(covariance: Floats, relevance: Floats) -> Floats:
    """The inverses, in the place of `covariance`. The first row is taken to be free of noise."""
    games, size, _ = covariance.shape
    jitter = _JITTER * np.sinh(np.arctanh(relevance).sum(axis=1, keepdims=True))
    covariance.reshape(games, -1)[:, size + 1 :: size + 1] += jitter
    _invert_in_place(covariance)
    return covariance


def _overlap(precision: Floats, variance: Floats, unseen: Floats) -> Floats:
    """How many times a plain jackknife counts each row's error.

    Leaving a row out also worsens its neighbours' fit, by their squared partial correlation.
    Rows that all but repeat each other leave no residual to scale, so they are counted in bulk.
    """
    sums = np.ones((2, *variance.shape))
    _shared_errors(precision, variance, unseen, sums)
    overlap, odds = (sums * (unseen * variance + 1e-300)).sum(axis=2, keepdims=True)
    return np.asarray(sums[0] * odds / overlap)


class OddProcess(threading.local):
    """Fits up to `rows` coalitions, of which the first is that of all players.

    Each thread keeps its own matrices, since fresh memory would cost as much as the fit.
    """

    def __init__(self, rows: int) -> None:
        self.rows, self._memory = rows, np.empty(0)

    def games_at_once(self) -> int:
        """Every product is taken game by game, so the number changes no result."""
        return min(max(1, _CELLS_AT_ONCE // self.rows**2), rows_per_batch(16 * self.rows**2))

    def _covariance(self, left: Floats, right: Floats, relevance: Floats) -> tuple[Floats, Floats]:
        """The kernel, and twice the cosh that its derivative needs. `np.exp` outruns `np.sinh`."""
        shape = 2, len(relevance), len(left), len(right)
        if len(self._memory) < math.prod(shape):
            self._memory = np.empty(2 * len(relevance) * self.rows**2)
        covariance, rising = self._memory[: math.prod(shape)].reshape(shape)
        np.exp(np.matmul(left * np.arctanh(relevance)[:, None], right.T, out=rising), out=rising)
        np.matmul(left * (2 * _linear_variance(relevance))[:, None], right.T, out=covariance)
        _add_sinh(covariance.reshape(-1, len(right)), rising.reshape(-1, len(right)))
        return covariance, rising

    def tune(self, signs: Floats, odd: Floats, strength: Floats) -> Floats:
        """Each player's r: a guess from its `strength`, moved to raise the marginal likelihood.

        One or two fixed-point steps are taken, since more would fit the sample and hide the error.
        """
        relevance = (strength / strength.max(axis=1, keepdims=True) + 0.005) ** 1.3
        relevance = np.minimum(1.5 * relevance / relevance.sum(axis=1, keepdims=True), 0.7)
        count = min(self.rows, _TUNING_ROWS)
        signs, odd = signs[:count], odd[:, :count]
        for _ in range(2 if count > 192 else 1):
            covariance, slope = self._covariance(signs, signs, relevance)
            precision = _to_precision(covariance, relevance)
            weights = _times(precision, odd)
            weighted, scale = signs * weights[:, :, None], (weights * odd).mean(1, keepdims=True)
            slope += 2 * _LINEAR_WEIGHT
            seen = ((slope @ weighted) * weighted).sum(axis=1)
            slope *= precision
            expected = ((slope @ signs) * signs).sum(axis=1) * scale
            step = np.divide(seen, expected, out=np.ones(seen.shape), where=scale > 0)
            relevance = np.minimum(relevance * np.clip(step, 0.1, 10), 0.9)
            relevance *= np.minimum(1.0, _MAX_TOTAL / relevance.sum(axis=1, keepdims=True))
        return np.asarray(relevance)

    def estimate(
        self, signs: Floats, odd: Floats, unseen: Floats, relevance: Floats, rest: Floats
    ) -> tuple[Floats, Floats]:
        """Shapley values and their jackknife variance, each ``[games, players]``.

        The process is fitted to the leading rows. `rest` ``[players, later rows]`` turns what it
        misses on the others into a correction. `unseen` is each row's finite-population factor.
        """
        fitted = self.rows
        known, later, drawn = signs[:fitted], signs[fitted:], unseen[:fitted]
        precision = _to_precision(self._covariance(known, known, relevance)[0], relevance)
        weights, own = _times(precision, odd[:, :fitted]), 1 / precision.diagonal(0, 1, 2)
        targets, missed = _shapley_of_kernel(known, relevance), odd[:, fitted:].copy()
        left_out = (weights * own) ** 2 * drawn / _overlap(precision, own, drawn)
        left_out[:, :_TUNING_ROWS] *= _OPTIMISM
        # The correction removes the process's own error, but for the share of rows that it saw.
        variance = _times((precision @ targets).swapaxes(1, 2) ** 2, left_out)
        variance *= (fitted / len(signs)) ** 2
        for start in range(0, len(later), fitted):
            block = slice(start, start + fitted)
            missed[:, block] -= _times(self._covariance(later[block], known, relevance)[0], weights)
        variance += _times(rest**2, missed**2 * unseen[fitted:])
        return _times(targets.swapaxes(1, 2), weights) + _times(rest, missed), variance
