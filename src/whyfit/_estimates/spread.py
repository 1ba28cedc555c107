"""Standard errors, widened so that 1.96 of them cover 95% even where few terms carry them.

A variance from few terms is itself unsure, which Student's t allows for. Heavy tails make it less
sure still, so its degrees of freedom are found from the terms' kurtosis. Everything is computed in
a unit near the terms' size, so that numbers too large or small to square are served too.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._confidence import Z_95
from whyfit._estimates.clusters import totals_by

_FEWEST_DEGREES = 3


def unit_of(values: float | Array, axis: int | None = None) -> Floats:
    """A power of two near the largest size. Dividing by it is exact, and keeps squares in range."""
    return np.asarray(np.ldexp(0.5, np.frexp(np.abs(values).max(axis=axis))[1]))


def effective_size(weights: Array) -> float:
    """Kish's: how many draws of equal weight would give as sure a mean."""
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def std_of(values: Floats, ddof: int = 0, weights: Floats | None = None) -> Floats:
    """The standard deviation along the first axis, for numbers of any size.

    With `weights`, `ddof` is taken from the number of rows that have any.
    """
    if weights is None:
        unit = unit_of(values, axis=0)
        return np.asarray(unit * (values / unit).std(axis=0, ddof=ddof))
    values, weights = values[weights > 0], weights[weights > 0]
    unit = unit_of(values, axis=0)
    scaled = values / unit - values[0] / unit  # so that a constant has no spread at all
    variance = np.average((scaled - np.average(scaled, 0, weights)) ** 2, 0, weights)
    return np.asarray(unit * np.sqrt(variance * len(values) / (len(values) - ddof)))


def standard_error(
    terms: Floats,
    clusters: Ints | None = None,
    *,
    weights: Floats | None = None,
    masses: Floats | None = None,
    sizes: Array | None = None,
    fraction: float = 0.0,
    widen: Literal["skew", "tails", "none"] = "skew",
) -> Floats:
    """The standard error of the mean of `terms` along the first axis; NaN from a single draw.

    For any other smooth statistic, pass its influence function as the terms.

    Parameters
    ----------
    clusters
        A label for each of the terms, which must then be a vector. A cluster counts as one draw.
    weights
        Each term's weight in the mean. A term of no weight was not seen.
    masses
        Instead: the weights that the terms already carry, as those of an influence function do.
    sizes
        Instead of all those: each term is itself the mean of so many independent draws.
    fraction
        The share of a finite population that was drawn, without replacement.
    widen
        ``"tails"`` allows for few terms and heavy tails, and ``"skew"`` for skew as well.
    """
    if weights is not None:  # the delta method, for a ratio of two sums
        seen = weights > 0
        terms, weights = terms[seen], weights[seen] / weights[seen].mean()
        terms = ((terms - np.average(terms, axis=0, weights=weights)).T * weights).T
        clusters, masses = None if clusters is None else clusters[seen], weights
    if clusters is not None:
        totals = totals_by(clusters, terms - terms.mean())
        terms = totals * (len(totals) / len(terms))
    count = len(terms)
    if count < 2:
        return np.full(terms.shape[1:], np.nan)
    most_freedom = np.inf
    if masses is not None and np.ptp(masses := totals_by(clusters, masses)):
        # Heavy draws hide some of the error, and leave it resting on a few. If those lie near the
        # mean by luck the terms show neither, so both come from the weights (Bell and McCaffrey).
        masses = masses / masses.sum()
        terms = (terms.T * for_own_mean(masses) * np.sqrt(1 - 1 / count)).T
        most_freedom = max(effective_size(masses**2), _FEWEST_DEGREES)
    shares = None if sizes is None else (sizes / sizes.sum()).reshape(-1, *[1] * (terms.ndim - 1))
    deviations = terms - _mean(terms, shares)
    unit = unit_of(deviations, axis=0)
    spread, freedom, for_skew = moments_of(deviations / unit, shares)
    variance = spread / (count - 1) * (1 - fraction)
    if widen != "none":
        freedom = np.minimum(freedom, most_freedom)
        variance = variance * widening(freedom) * (for_skew if widen == "skew" else 1)
    return np.asarray(unit * np.sqrt(variance))


def for_own_mean(shares: Floats) -> Floats:
    """A group draws the mean towards itself, the more so if it is heavy. This factor undoes that.

    For n equal shares it is the usual ``sqrt(n / (n - 1))``.
    """
    if len(shares) == 1:
        return np.full(1, np.nan)
    left = (1 - shares) ** 2 + (shares @ shares - shares**2)
    return np.asarray(1 / np.sqrt(np.maximum(left, 1e-12)))


class RunningMean:
    """A mean and its standard error, from terms that come in blocks and are too many to keep.

    `unit` is near the terms' size, and `fraction` is as in `standard_error`. Blocks are merged by
    their means and their squares about those, so a large common part costs no digits.
    """

    def __init__(self, unit: float | Floats, fraction: float = 0.0) -> None:
        self._unit, self._fraction = unit, fraction
        self.mean: Floats = np.zeros(())
        self._squares: Floats = np.zeros(())
        self._terms, self._draws = 0, 0.0

    def add(self, terms: Floats, size: float = 1.0, weights: Floats | None = None) -> None:
        """Take in ``[k, ...]``. Each of the `k` terms is the mean of `size` draws.

        `weights` are for the rows of a whole population. A sample is drawn by weight instead.
        """
        assert weights is None or self._fraction == 1
        draws = size * (len(terms) if weights is None else float(weights.sum()))
        if not draws:
            return
        own = terms[0]  # about the first term, so that the mean of equal terms is exactly that term
        if len(terms) > 1:
            deviations = terms - own
            offset = np.average(deviations, axis=0, weights=weights)
            own = own + offset
            if self._fraction < 1:
                deviations -= offset
                deviations /= self._unit
                within = np.einsum("i...,i...->...", deviations, deviations)
                self._squares = self._squares + size * within
        self._terms, self._draws = self._terms + len(terms), self._draws + draws
        step, share = own - self.mean, draws / self._draws
        self.mean = self.mean + step * share
        if self._fraction < 1 and share < 1:
            self._squares = self._squares + (step / self._unit) ** 2 * (draws * (1 - share))

    @property
    def std_error(self) -> Floats:
        """Widened to Student's t; 0 if the whole population was drawn."""
        if self._fraction == 1:
            return np.zeros(self.mean.shape)
        variance = self._squares / (self._terms - 1) / self._draws * (1 - self._fraction)
        return np.asarray(self._unit * np.sqrt(variance * widening(self._terms - 1)))


def widening(freedom: float | Floats) -> Floats:
    """The factor by which a variance with these degrees of freedom must grow: Student's t."""
    ratio = special.stdtrit(np.maximum(freedom, 1), 0.975) / special.ndtri(0.975)
    return np.asarray(ratio**2)


def moments_of(centred: Floats, shares: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """Of terms near 1 in size: the mean square, its degrees of freedom, and a factor for skew.

    The degrees are those of the chi-square that varies as much: for normal terms, their number
    less one. A skewed sum that comes out low also shows too little variance. To the order that an
    Edgeworth expansion gives, a 95% interval must then grow by the square of the sum's skewness.
    """
    count, squares = len(centred), centred * centred
    spread = _mean(squares, shares)
    scale = np.where(spread > 0, spread, 1)
    skew_squared = _mean(squares * centred, shares) ** 2 / scale**3 / count
    kurtosis = _mean(np.square(squares, out=squares), shares) / scale**2
    freedom = 2 * count / (np.maximum(kurtosis, 3) - (count - 3) / (count - 1))
    return spread, freedom, (1 + skew_squared) ** 2


def _mean(terms: Floats, shares: Floats | None) -> Floats:
    return np.asarray(terms.mean(axis=0) if shares is None else (terms * shares).sum(axis=0))


def wilson_interval(wins: Array, counts: Array, z: float = Z_95) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval for a chance of winning, `z` standard errors wide each way."""
    reach = z * np.sqrt(wins * (counts - wins) / np.maximum(counts, 1) + z**2 / 4)
    middle, size = wins + z**2 / 2, counts + z**2
    return (middle - reach) / size, (middle + reach) / size


class Share(NamedTuple):
    value: float
    low: float
    high: float
    size: float  # how many independent rows of equal weight would be as sure


def share_of(
    hits: Bools, weights: Floats | None = None, clusters: Ints | None = None, z: float = Z_95
) -> Share:
    """The weighted share of `hits`, with Wilson's interval on the effective number of rows.

    With no row of any weight, the share is NaN.
    """
    weights = np.ones(len(hits)) if weights is None else weights
    seen = weights > 0
    if not seen.any():
        return Share(np.nan, 0.0, 1.0, 0.0)
    value = float(np.average(hits, weights=weights))
    labels = np.flatnonzero(seen) if clusters is None else clusters[seen]
    shares, even = weights[seen] / weights.sum(), np.full(len(labels), 1 / len(labels))
    # Rare hits may all fall on light rows by luck, so the weights cost at least Kish's factor.
    size = min(
        _effective_rows(hits[seen], shares, labels),
        _effective_rows(hits[seen], even, labels) * effective_size(shares) / len(shares),
    )
    low, high = wilson_interval(np.array(value * size), np.array(size), z)
    return Share(value, max(float(low), 0.0), min(float(high), 1.0), size)


def _effective_rows(hits: Bools, shares: Floats, clusters: Ints) -> float:
    """The binomial variance over the clustered one, less for Student's t (Korn and Graubard)."""
    totals, value = totals_by(clusters, shares), shares @ hits
    count, alike = len(totals), effective_size(totals)
    if count == 1 or hits.all() or not hits.any():  # nothing shows that a cluster's rows differ
        return alike
    parts = totals_by(clusters, shares * (hits - value))
    variance = parts @ parts
    if count < len(hits) and variance > 0:
        freedom = min(alike - 1, float(moments_of(parts / unit_of(parts))[1]))
        variance *= widening(freedom) * count / (count - 1)
    return float(1 / max(variance / (value * (shares @ ~hits)), shares @ shares))
