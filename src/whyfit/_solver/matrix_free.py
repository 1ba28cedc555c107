"""Products with the Hessian, for when it is too large to form.

Single precision halves the memory traffic. It only blurs a step's direction, which the next step
corrects from an exact gradient.
"""

from collections.abc import Callable

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._kernels.logistic.design import Dense
from whyfit._kernels.logistic.loss import Loss

_FEWEST_THIN = 32  # columns; fewer do not repay the sparse calls


class _Columns:
    """Columns of a design, times the roots of the weights and scaled to length one."""

    def __init__(self, design: Dense, columns: Ints, weights: Floats) -> None:
        self.roots = np.sqrt(weights).astype(np.float32)
        is_thin = np.isin(columns, design.thin.columns)
        is_thin &= is_thin.sum() >= _FEWEST_THIN
        self.full, self.thin = np.flatnonzero(~is_thin), np.flatnonzero(is_thin)
        self.lengths = np.empty(len(columns))
        cells = design.cells(columns[self.full], factors=np.sqrt(weights))
        lengths = self.lengths[self.full] = np.sqrt(np.einsum("ij,ij->j", cells, cells)) + 1e-300
        self.cells = np.empty(cells.shape, np.float32)
        np.divide(cells, lengths, out=self.cells, casting="same_kind")
        if len(self.thin):
            self._take_thin(design, columns[self.thin], weights)

    def _take_thin(self, design: Dense, columns: Ints, weights: Floats) -> None:
        places = np.searchsorted(design.thin.columns, columns)
        usual, rest = design.thin.usual[places], design.thin.rest[:, places]
        owner = np.arange(len(places)).repeat(np.diff(rest.indptr))
        extra = weights[rest.indices] * rest.data * (rest.data + 2 * usual[owner])
        squares = usual**2 * weights.sum() + np.bincount(owner, extra, len(places))
        lengths = self.lengths[self.thin] = np.sqrt(squares.clip(0)) + 1e-300
        rest.data *= self.roots[rest.indices] / lengths[owner]
        self.usual, self.rest = (usual / lengths).astype(np.float32), rest.astype(np.float32)
        self.turned, self.extra = self.rest.T, rest
        self.extra.data = extra / lengths[owner] ** 2

    def times(self, coefs: Floats) -> Floats:
        """``[scores, rows]`` from ``coefs[scores, columns]``."""
        scores = self.cells @ coefs[:, self.full].T
        if not len(self.thin):
            return np.ascontiguousarray(scores.T)
        scores += self.rest @ coefs[:, self.thin].T
        common = np.outer(coefs[:, self.thin] @ self.usual, self.roots)
        return np.asarray(np.add(common, scores.T, out=common))

    def correlate(self, scores: Floats) -> Floats:
        total = np.empty((len(scores), len(self.lengths)))
        total[:, self.full] = scores @ self.cells
        if len(self.thin):
            common = np.outer(scores @ self.roots, self.usual)
            total[:, self.thin] = (self.turned @ scores.T).T + common
        return total

    def squares(self, factors: Floats) -> Floats:
        """As `correlate`, with every cell squared."""
        total = np.empty((len(factors), len(self.lengths)))
        total[:, self.full] = factors @ np.square(self.cells)
        if len(self.thin):
            common = np.outer(factors @ self.roots**2, self.usual**2)
            # The floor keeps rounding from cancelling a sum that is positive.
            total[:, self.thin] = np.maximum(factors @ self.extra + common, 1e-6 * common)
        return total


def hessian_product(
    design: Dense, loss: Loss, fitted: Floats, members: Ints
) -> tuple[Callable[[Floats], Floats], Floats]:
    """The Hessian at these flat positions as a function of a vector, and its diagonal."""
    columns, back = np.unique(members // loss.width, return_inverse=True)
    inside = members % loss.width * len(columns) + back
    cells = _Columns(design, columns, loss.weights)
    lengths, shares = cells.lengths[back], fitted.T.clip(1e-15).astype(np.float32, order="C")
    spread = (fitted * (1 - fitted)).T.clip(1e-15).astype(np.float32, order="C")
    if not loss.classes:
        spread[:] = 1

    def product(move: Floats) -> Floats:
        scaled = np.zeros((loss.width, len(columns)), np.float32)
        size = np.abs(move * lengths).max()
        scaled.ravel()[inside] = move * lengths / (size or 1.0)
        scores = cells.times(scaled)
        if loss.width == 1:
            scores *= spread
        else:
            scores -= np.einsum("ki,ki->i", shares, scores)
            scores *= shares
        return np.asarray(cells.correlate(scores).ravel()[inside] * lengths * size)

    return product, cells.squares(spread).ravel()[inside] * lengths**2
