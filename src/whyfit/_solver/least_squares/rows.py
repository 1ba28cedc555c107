"""Centred and weighted rows, scaled so that the loss is ``|y - X b|² / 2``."""

from typing import Any

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._solver.least_squares.moments import centre, refuse_overflow, shifted_sparse


class CentredRows:
    """A float64 copy of some rows of X and y, whose weights are scaled to sum to 1.

    A sparse X stays sparse: the matrix meant is ``matrix - outer(root, offset)``.

    Attributes
    ----------
    x_mean, y_mean
        What was subtracted; zero without an intercept.
    spread, norms
        Each column's standard deviation, and its length in the matrix meant.
    """

    def __init__(
        self,
        X: Any,
        y: Floats,
        weights: Floats | None = None,
        rows: Ints | None = None,
        *,
        intercept: bool = True,
    ) -> None:
        rows = np.arange(len(y)) if rows is None else rows
        self.rows = rows if weights is None else rows[weights[rows] > 0]
        shares = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        self.weight = float(shares.sum())
        shares = shares / self.weight
        self.root = np.sqrt(shares)
        self.intercept = intercept
        self.is_sparse = bool(sparse.issparse(X))
        self.y = y.reshape(len(y), -1)[self.rows].astype(np.float64)
        self.y_mean = centre(self.y, shares) if intercept else np.zeros(self.y.shape[1])
        self.y *= self.root[:, None]
        self.x_mean, self.offset = np.zeros(X.shape[1]), np.zeros(X.shape[1])
        squares = (self._take_sparse if self.is_sparse else self._take_dense)(X, shares)
        refuse_overflow(np.append(squares, np.vdot(self.y, self.y)))
        self.spread = self.norms = np.sqrt(np.maximum(squares, 0))
        if not intercept:
            variance = squares - (self.root @ self.matrix) ** 2
            self.spread = np.sqrt(np.where(variance > 1e-13 * squares, variance, 0))

    @np.errstate(invalid="ignore", over="ignore")
    def _take_dense(self, X: Floats, shares: Floats) -> Floats:
        self.matrix: Any = X[self.rows].astype(np.float64, copy=False)
        if self.intercept:
            self.x_mean = centre(self.matrix, shares)
        self.matrix *= self.root[:, None]
        squares: Floats = np.einsum("ij,ij->j", self.matrix, self.matrix)
        return squares

    def _take_sparse(self, X: Any, shares: Floats) -> Floats:
        if self.intercept:
            self.matrix, shift = shifted_sparse(X[self.rows], shares)
            self.offset = shares @ self.matrix
            self.x_mean = shift + self.offset
        else:
            self.matrix = sparse.csc_array(X[self.rows], dtype=np.float64)
            self.matrix.sum_duplicates()
        self.matrix.data *= self.root[self.matrix.indices]
        squares: Floats = self.matrix.power(2).sum(axis=0) - self.offset**2
        return squares

    def columns(self, chosen: Ints) -> Any:
        """Those columns of `matrix`, as rows."""
        return self.matrix[:, chosen].T if self.is_sparse else self.matrix.T[chosen]

    def dense_columns(self, chosen: Ints) -> Floats:
        """Those columns of the matrix meant."""
        taken = self.matrix[:, chosen]
        if self.is_sparse:
            taken = taken.toarray() - np.outer(self.root, self.offset[chosen])
        return np.asarray(taken)

    def times(self, coef: Floats) -> Floats:
        """X @ coef, for a vector or a matrix."""
        product: Floats = self.matrix @ coef
        return product - np.multiply.outer(self.root, self.offset @ coef)

    def correlate(self, residuals: Floats) -> Floats:
        """residuals @ X, for a vector or for one residual in each row."""
        product = np.ascontiguousarray(residuals @ self.matrix)
        if self.is_sparse:
            product -= np.multiply.outer(residuals @ self.root, self.offset)
        return product
