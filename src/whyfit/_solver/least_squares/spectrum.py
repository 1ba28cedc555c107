"""Ridge regression at every alpha from one decomposition."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._parallel import on_blas_threads, spans
from whyfit._solver.least_squares.elastic_net import LeastSquares
from whyfit._solver.least_squares.moments import Moments, as_slice
from whyfit._solver.least_squares.ridge import least_squares, thin_svd
from whyfit._solver.least_squares.rows import CentredRows

# Eigenvalues are accurate to about 1e-16 of the largest, so a wider range calls for an SVD.
_WIDEST_RANGE = 1e9
_NOISE = 4e-15
_BLOCK_ROWS = 1024
# Least squares passes through a row whose leverage is this close to 1.
_INTERPOLATED = 1e-9


class Spectrum(ABC):
    """Uncorrelated components of X, of which ridge keeps ``strength / (strength + alpha)`` each.

    Attributes
    ----------
    strengths
        In the units of alpha; infinite for the components of unpenalised columns.
    loadings
        ``[component, target]``: y's least-squares coefficient on each score.
    expected_rank
        How many components there should be, if rounding has hidden none.
    """

    strengths: Floats
    loadings: Floats
    expected_rank: int
    x_mean: Floats
    y_mean: Floats
    weight: float

    @abstractmethod
    def scores(self, X: Any, rows: Ints) -> Floats:
        """The components at these training rows, scaled to a weighted mean square of 1."""

    @abstractmethod
    def _coefs(self, amounts: Floats, target: int) -> Floats:
        """The coefficients whose fit is ``scores @ amounts[:, k]``, one row for each k."""

    def lost(self, alphas: Floats) -> Floats:
        """``[component, alpha]``: the share that the penalty takes away."""
        return np.asarray(alphas / (self.strengths[:, None] + alphas))

    def fits(self, alphas: Floats) -> tuple[Floats, Floats]:
        """``coefs[alpha, target, column]`` and ``intercepts[alpha, target]``."""
        kept = 1 / (1 + alphas / self.strengths[:, None])
        each = [self._coefs(kept * c[:, None], t) for t, c in enumerate(self.loadings.T)]
        coefs = np.stack(each, axis=1)
        return coefs, self.y_mean - coefs @ self.x_mean

    def resolves(self, alpha: float) -> bool:
        """Whether eigenvalues of a product matrix are accurate enough down to this alpha."""
        finite = self.strengths[np.isfinite(self.strengths)]
        weakest = finite.min(initial=np.inf) if len(self.strengths) >= self.expected_rank else 0.0
        return bool((weakest + alpha) * _WIDEST_RANGE > finite.max(initial=0.0))


def _eigen(matrix: Floats, scale: float = 0.0) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix)
    real = values > _NOISE * values.max(initial=scale)
    return values[real], vectors[:, real]


class ColumnSpectrum(Spectrum):
    """From the Gram matrix of the columns."""

    def __init__(self, moments: Moments, factors: Floats, intercept: bool) -> None:
        problem = LeastSquares(moments, intercept)
        gram, usable = problem.gram, problem.norms > 0
        free, held = usable & (factors == 0), usable & (factors > 0)
        norms = problem.norms[free]
        values, vectors = _eigen(gram[np.ix_(free, free)] / np.outer(norms, norms))
        unpenalised = vectors / np.sqrt(values) / norms[:, None]
        scale = 1 / np.sqrt(factors[held])
        overlap = unpenalised.T @ gram[np.ix_(free, held)] * scale
        scaled = gram[np.ix_(held, held)] * np.outer(scale, scale)
        values, vectors = _eigen(scaled - overlap.T @ overlap, scaled.max(initial=0.0))
        vectors, count = vectors / np.sqrt(values), unpenalised.shape[1]
        self._basis = np.zeros((len(gram), count + len(values)))
        self._basis[free] = np.hstack([unpenalised, -unpenalised @ (overlap @ vectors)])
        self._basis[held, count:] = scale[:, None] * vectors
        self.strengths = np.concatenate([np.full(count, np.inf), values * moments.weight])
        self.loadings, self.expected_rank = self._basis.T @ problem.moments, int(usable.sum())
        if len(self.strengths) < self.expected_rank:
            # Columns may depend on each other, as one-hot ones do, or just differ widely in units.
            norms = problem.norms[usable]
            correlations = gram[np.ix_(usable, usable)] / np.outer(norms, norms)
            self.expected_rank = len(_eigen(correlations)[0])
        self.x_mean, self.y_mean, self.weight = problem.x_mean, problem.y_mean, moments.weight

    def scores(self, X: Any, rows: Ints) -> Floats:
        block = X[as_slice(rows)]
        if sparse.issparse(block):
            return np.asarray(block @ self._basis - self.x_mean @ self._basis)
        return np.asarray((block - self.x_mean) @ self._basis)

    def _coefs(self, amounts: Floats, target: int) -> Floats:
        return amounts.T @ self._basis.T


class RowSpectrum(Spectrum):
    """From the products of the rows with each other, or from an SVD of a dense X."""

    def __init__(self, design: CentredRows, factors: Floats, *, svd: bool) -> None:
        self._design, usable = design, design.norms > 0
        self._free = np.flatnonzero(usable & (factors == 0))
        self._scale = 1 / np.sqrt(np.where(usable & (factors > 0), factors, np.inf))
        self._right: Floats | None = None
        basis = thin_svd(design.dense_columns(self._free) / design.norms[self._free])[0]
        if svd:
            scaled = design.matrix * self._scale
            vectors, singular, self._right = thin_svd(scaled - basis @ (basis.T @ scaled))
            self._values = singular**2
        else:
            self._values, vectors = self._eigen_of_rows(basis)
        self._left, self._count = np.hstack([basis, vectors]), basis.shape[1]
        self.strengths = np.append(np.full(self._count, np.inf), self._values * design.weight)
        self.loadings = self._left.T @ design.y
        self.expected_rank = min(len(design.y) - design.intercept, int(usable.sum()))
        self.x_mean, self.y_mean, self.weight = design.x_mean, design.y_mean, design.weight

    def _eigen_of_rows(self, basis: Floats) -> tuple[Floats, Floats]:
        design = self._design
        scaled = design.matrix * self._scale
        products = scaled @ scaled.T
        products = products.toarray() if design.is_sparse else products
        size = float(products.trace())
        if design.intercept:
            basis = np.column_stack([basis, design.root])
        products -= basis @ (basis.T @ products)
        products -= (products @ basis) @ basis.T
        return _eigen(products, size)

    def scores(self, X: Any, rows: Ints) -> Floats:
        at = np.searchsorted(self._design.rows, rows)
        return self._left[at] / self._design.root[at, None]

    def _coefs(self, amounts: Floats, target: int) -> Floats:
        design, amounts = self._design, amounts[self._count :].T
        if self._right is None:
            dual = (amounts / self._values) @ self._left[:, self._count :].T
            coefs = design.correlate(dual) * self._scale**2
        else:
            coefs = (amounts / np.sqrt(self._values)) @ self._right * self._scale
        if len(self._free):
            left = design.y[:, [target]] - design.times(coefs.T)
            columns = design.dense_columns(self._free)
            coefs[:, self._free] = least_squares(columns, design.norms[self._free], left).T
        return coefs


class LeftOut(NamedTuple):
    """Weighted mean squared errors and their standard errors, as ``[target, alpha]``.

    A last row describes the mean over targets. `residuals` is ``[row, target, alpha]``.
    """

    mean: Floats
    std_error: Floats
    residuals: Floats | None


def leave_one_out(
    spectrum: Spectrum,
    X: Any,
    y: Floats,
    weights: Floats,
    alphas: Floats,
    *,
    intercept: bool,
    keep_residuals: bool,
) -> LeftOut:
    """Weights that are all whole numbers count repeated rows, so one copy is left out at a time."""
    counts = bool((weights == np.round(weights)).all())
    taken_out = (np.minimum(weights, 1) if counts else weights) / spectrum.weight
    lost, rows = spectrum.lost(alphas), np.flatnonzero(weights)
    lost_fits = [lost * loading[:, None] for loading in spectrum.loadings.T]
    kept = np.empty((*y.shape, len(alphas))) if keep_residuals else None

    def sums_over(block: Ints) -> Floats:
        # Each quantity is its least-squares value plus the penalty's part, so that nothing cancels
        # where the fit nearly interpolates.
        scores = spectrum.scores(X, block)
        squares = scores * scores
        slack = 1 - taken_out[block] * (intercept + squares.sum(axis=1))
        unexplained = y[block] - spectrum.y_mean - scores @ spectrum.loadings
        through = np.abs(slack) < _INTERPOLATED
        slack[through], unexplained[through] = 0, 0
        divisor = slack[:, None] + taken_out[block, None] * (squares @ lost)
        divisor[divisor == 0] = np.nan
        residuals = np.stack([scores @ fit for fit in lost_fits])
        residuals += unexplained.T[:, :, None]
        residuals /= divisor
        if kept is not None:
            kept[block] = residuals.transpose(1, 0, 2)
        errors = residuals**2
        errors = np.concatenate([errors, errors.mean(axis=0, keepdims=True)])
        return np.array([weights[block] @ errors, weights[block] @ errors**2])

    blocks = [rows[span] for span in spans(len(rows), max(16, _BLOCK_ROWS // y.shape[1]))]
    mean, second = np.sum(on_blas_threads(sums_over, blocks), axis=0) / spectrum.weight
    if kept is not None and len(rows) < len(y):
        coefs, intercepts = spectrum.fits(alphas)
        absent = weights == 0
        for target in range(y.shape[1]):
            fitted = X[absent] @ coefs[:, target].T + intercepts[:, target]
            kept[absent, target] = y[absent, target, None] - fitted
    size = spectrum.weight if counts else spectrum.weight**2 / (weights @ weights)
    return LeftOut(mean, np.sqrt(np.maximum(second - mean**2, 0) / max(size - 1, 1e-9)), kept)
