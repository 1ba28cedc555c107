"""Ridge fits over a grid of alphas, by the cheapest route that is accurate."""

from typing import Any

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._kernels.least_squares.design import Design
from whyfit._kernels.least_squares.moments import Moments
from whyfit._kernels.least_squares.ridge import by_lsqr, ridge_factors
from whyfit._kernels.least_squares.spectrum import ColumnSpectrum, RowSpectrum, Spectrum
from whyfit._linear.convergence import warn_of_shortfall
from whyfit._linear.inputs import Data

LARGEST_SPARSE_SIDE = 8000
_GRID_SIZE = 100


def too_large_to_decompose(X: Any) -> bool:
    return bool(sparse.issparse(X) and min(X.shape) > LARGEST_SPARSE_SIDE)


def by_columns(X: Any) -> bool:
    return X.shape[1] < X.shape[0] and not too_large_to_decompose(X)


class RidgePath:
    """One decomposition of the rows (all, by default) that is accurate down to alpha `smallest`.

    `source` is those rows' moments or design, if they are at hand.
    """

    def __init__(
        self,
        data: Data,
        rows: Ints | None = None,
        source: Moments | Design | None = None,
        *,
        intercept: bool,
        standardize: bool,
        smallest: float = 0.0,
        svd: bool = False,
    ) -> None:
        if source is None and by_columns(data.X):
            source = Moments.of(*data[:3], rows)
        self._source = source or Design(*data[:3], rows, intercept=intercept)
        self.spread = self._source.spread
        self._factors = factors = ridge_factors(data.factors, self.spread, standardize)
        self.spectrum: Spectrum | None = None
        if too_large_to_decompose(data.X):
            return
        if isinstance(self._source, Moments):
            self.spectrum = ColumnSpectrum(self._source, factors, intercept)
        else:
            self.spectrum = RowSpectrum(self._source, factors, svd=False)
        if not sparse.issparse(data.X) and (svd or not self.spectrum.resolves(smallest)):
            design = Design(*data[:3], rows, intercept=intercept)
            self.spectrum = RowSpectrum(design, factors, svd=True)

    def grid(self) -> Floats:
        """Alphas that run from almost no shrinkage of any component to almost total shrinkage."""
        if self.spectrum is None:
            held = self._factors > 0
            strengths = self._source.weight * self.spread[held] ** 2 / self._factors[held]
        else:
            strengths = self.spectrum.strengths
        strengths = strengths[np.isfinite(strengths) & (strengths > 0)]
        if not len(strengths):
            return np.ones(1)
        # Without a decomposition each fit is iterative, and slow at a tiny alpha.
        low = 1e-2 * np.median(strengths) if self.spectrum is None else 1e-6 * strengths.min()
        return np.geomspace(low, 1e3 * strengths.max(), _GRID_SIZE)

    def fits(self, alphas: Floats) -> tuple[Floats, Floats]:
        """``coefs[alpha, target, column]`` and ``intercepts[alpha, target]``."""
        if self.spectrum is not None:
            return self.spectrum.fits(alphas)
        design = self._source
        assert isinstance(design, Design)
        fits = [by_lsqr(design, alpha / design.weight * self._factors) for alpha in alphas]
        if not all(fit.converged for fit in fits):
            warn_of_shortfall("Some ridge fits did not converge; leave out the smallest alphas.")
        return np.array([fit.coefs for fit in fits]), np.array([fit.intercepts for fit in fits])
