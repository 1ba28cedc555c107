"""Spreads of numbers too large or small to square, and of too few to be sure of."""

import numpy as np
from scipy import special

from whyfit._arrays import Floats


def unit_of(values: float | Floats, axis: int | None = None) -> Floats:
    """A power of two near the largest size. Dividing by it is exact, and keeps squares in range."""
    return np.asarray(np.ldexp(0.5, np.frexp(np.abs(values).max(axis=axis))[1]))


def std_of(values: Floats, ddof: int = 0) -> Floats:
    """The standard deviation along the first axis, for numbers of any size."""
    unit = unit_of(values, axis=0)
    return np.asarray(unit * (values / unit).std(axis=0, ddof=ddof))


def freedom_of(terms: int, kurtosis: Floats) -> Floats:
    """A variance's degrees of freedom: one that rests on a few outlying terms is less sure."""
    return np.asarray(2 * terms / (np.maximum(kurtosis, 3) - (terms - 3) / (terms - 1)))


def widening(freedom: float | Floats) -> Floats:
    """The factor by which a variance from few terms must grow for 1.96 errors to cover 95%."""
    ratio = special.stdtrit(np.maximum(freedom, 1), 0.975) / special.ndtri(0.975)
    return np.asarray(ratio**2)
