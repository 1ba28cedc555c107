"""How strongly some rows show a fault, and the part of it that all rows share.

A t-test fails on skewed terms: a segment that happens to lack its rare large values shows a gap
and too small a variance at once. So the variance is taken as it would be with no gap, as in a
score test. It grows with the gap at the rate of the third moment, up to what rows like these have.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._confidence import Z_95
from whyfit._estimates import effective_size, quantiles, standard_error, totals_by, unit_of
from whyfit._estimates.spread import moments_of
from whyfit._weak_spots.faults import Fault

_ROUNDING = 1e-12
_FEWEST_DRAWS, _FEWEST_DEGREES = 8, 15
_MARGIN = 1.2  # a spot's gap must be this many times the trend's, which is only approximate
_CLEAR_TREND = 1e-3  # the p-value below which a trend gets more terms than its level
_TREND_ROWS = 2**16
_BACKGROUND_SHARE = 0.6
_STANDS_OUT = (1.645, 2.33, 3.0)  # standard errors: from a level, from a trend, and in the search


class Evidence(NamedTuple):
    gap: float  # the mean of ``sign * (actual - expected)``
    reach: float  # from there to the top of its 95% interval
    depth: float  # and to its bottom, which is above zero if the test is passed
    p_value: float  # one-sided


class Judge:
    """Tests one fault on any subset of a table's rows. Its own numbers are in units of `unit`."""

    def __init__(self, fault: Fault, weights: Floats | None, clusters: Ints | None) -> None:
        gaps = fault.sign * (fault.actual - fault.expected)
        sizes = np.abs(fault.expected)
        gaps[np.abs(gaps) <= _ROUNDING * (sizes + sizes.mean())] = 0
        self.fault, self.clusters, self.unit = fault, clusters, float(unit_of(gaps))
        self.gaps: Floats = gaps / self.unit
        self.weights: Floats = np.ones(len(gaps)) if weights is None else weights / weights.mean()
        terms = self.weights * (self.gaps - np.average(self.gaps, weights=self.weights))
        usual = self.weights**2 * fault.variance
        dispersion = terms @ terms / (usual.sum() or 1.0)
        if fault.knows_variance:  # but events may be the light rows, as after undersampling
            light, heavy = np.quantile(self.weights, [0.001, 0.999])
            dispersion = max(dispersion, light / heavy / self.unit / self.unit)
        self.usual: Floats = dispersion * usual  # each weighted term's variance, for a true model
        # Losses of two models are skewed either way, row by row.
        totals = totals_by(clusters, terms)
        self.skew: float = _skew(-np.abs(totals) if fault.kind == "loss" else totals)
        if fault.is_discrete:
            self.skew = np.inf

    def _totals(self, terms: Floats, rows: Ints) -> Floats:
        return totals_by(None if self.clusters is None else self.clusters[rows], terms)

    def test(self, among: Bools, times: Floats | float = 1.0) -> Evidence:
        """Whether the mean gap of these rows, each multiplied by `times`, is above zero."""
        rows = np.flatnonzero(among)
        weights, gaps = self.weights[rows], self.gaps[rows] * times
        sizes = self._totals(weights, rows)
        if len(sizes) < _FEWEST_DRAWS:
            return Evidence(0.0, np.inf, np.inf, 1.0)
        total, mass = float(weights @ gaps), float(weights.sum())
        terms = self._totals(weights * (gaps - total / mass), rows)
        draws = effective_size(sizes)
        seen = float(terms @ terms) * draws / max(draws - 1, 0.1)
        usual = float(np.sum(self.usual[rows] * np.square(times)))
        floor = min(usual, seen + self.skew * total) if total > 0 else 0.0
        variance = max(seen + _skew(terms) * max(total, 0.0), floor)
        # Heavy tails cost degrees of freedom, but huge terms already swell their own variance.
        freedom = max(float(moments_of(terms / unit_of(terms))[1]), _FEWEST_DEGREES)
        freedom = min(freedom, max(draws - 1, 1))
        p_value = float(total <= 0)
        if variance > 0:
            p_value = float(special.stdtr(freedom, -total / np.sqrt(variance)))
        reach = depth = Z_95 * max(float(standard_error(terms)) * len(terms), math.sqrt(floor))
        if total > 0:  # a huge term casts doubt on how large the gap is, but not on its being there
            depth = math.sqrt(variance) * float(special.stdtrit(freedom, 0.975))
        gap, reach, depth = (self.unit * (one / mass) for one in (total, reach, depth))
        return Evidence(gap, reach, depth, p_value)

    def slope(self, among: Bools, sign: float = 1.0) -> Evidence:
        """Whether the gap grows with the prediction, or with a `sign` of -1, falls."""
        if self.fault.score is None or not among.any():
            return Evidence(0.0, np.inf, np.inf, 1.0)
        score, weights = self.fault.score[among], (self.weights * self.fault.scale)[among]
        score = score / unit_of(score) - score[0] / unit_of(score)
        return self.test(among, sign * (score - (weights @ score) / (weights.sum() or 1.0)))

    def has_trend(self, among: Bools) -> bool:
        """Whether these rows are clearly off as a whole, or the gap clearly follows the score."""
        among = _thinned(among)
        tests = self.test(among), self.slope(among), self.slope(among, -1.0)
        return min(test.p_value for test in tests) < _CLEAR_TREND

    def _basis(self, rows: Ints, full: bool) -> Floats:
        """The trend's terms. They are the first step of Cox's recalibration, and a constant."""
        fault, scale = self.fault, self.fault.scale[rows]
        if not full:
            return scale[:, None] / unit_of(fault.scale)
        terms: list[Floats] = [scale / unit_of(fault.scale), np.ones(len(rows))]
        if fault.score is not None:
            terms.append(terms[0] * fault.score[rows] / unit_of(fault.score))
        if fault.shapes is not None:
            terms.append(fault.shapes(rows))
        return np.column_stack(terms)

    def _fit(self, among: Bools, full: bool) -> tuple[Floats, Floats, Ints]:
        """The trend's coefficients by least squares, and each row's part in their error."""
        rows = np.flatnonzero(_thinned(among))
        basis, scale = self._basis(rows, full), self.fault.scale[rows]
        root = np.sqrt(self.weights[rows] / (scale + 0.1 * scale.mean() + 1e-300))
        design = basis * (root / root.max())[:, None]
        sizes = unit_of(design, axis=0)
        solution = np.linalg.pinv(design / sizes, 1e-9) / sizes[:, None] * (root / root.max())
        coefficients = solution @ self.gaps[rows]
        return coefficients, solution * (self.gaps[rows] - basis @ coefficients), rows

    def trend(self, among: Bools, rows: Ints) -> Floats:
        """The gap that the trend of the rows `among` gives to `rows`, in units of `unit`."""
        return self._basis(rows, True) @ self._fit(among, True)[0]

    def excess(self, inside: Bools, outside: Bools, full: bool) -> float:
        """By how many standard errors the gap `inside` exceeds the trend of the rows `outside`."""
        own, rows = self.test(inside), np.flatnonzero(_thinned(inside))
        if own.gap <= 0:
            return 0.0
        coefficients, parts, fitted = self._fit(outside, full)
        middle = _MARGIN * np.average(self._basis(rows, full), axis=0, weights=self.weights[rows])
        totals = self._totals(middle @ parts, fitted)
        error = math.hypot(own.depth / self.unit / Z_95, math.sqrt(totals @ totals))
        return float((own.gap / self.unit - middle @ coefficients) / max(error, _ROUNDING))

    def typical_square(self, rows: Ints) -> float:
        """A weighted term's variance, as far as the middle of these rows shows it."""
        terms = self.weights[rows] * self.gaps[rows]
        spread = quantiles(np.abs(terms - np.median(terms)), 0.5) / special.ndtri(0.75)
        return float(min(spread**2, self.usual[rows].mean()))


def stands_out(
    judges: list[Judge], fault: int, inside: Bools, outside: Bools, share: float, searched: bool
) -> bool:
    """Whether the gap `inside` is more than the rows `outside` would lead one to expect.

    Where those have a trend, in this class or in another, nearly any rule has a real gap. It must
    then stand out further, from the full trend and not only from its level; further still on rows
    that were `searched`. A rule with a large `share` of the table is only the background, if the
    rest has the same fault or lies in other spots.
    """
    if outside.sum() < max(_FEWEST_DRAWS, inside.sum() / 20):
        return share < _BACKGROUND_SHARE
    judge = judges[fault]
    if share >= _BACKGROUND_SHARE:
        rest = judge.test(outside)
        if rest.gap > max(rest.depth, judge.test(inside).gap / 5):
            return False
    full = any(one.has_trend(outside) for one in judges)
    return judge.excess(inside, outside, full) > _STANDS_OUT[2 if searched else int(full)]


def _skew(terms: Floats) -> float:
    """The rate at which a sum's variance grows as its mean falls; 0 if it shrinks."""
    squares = terms * terms
    return max(0.0, -float(squares @ terms) / (float(squares.sum()) or 1.0))


def _thinned(among: Bools) -> Bools:
    """A trend has few terms, so an even spread of the rows is enough."""
    if (count := int(np.count_nonzero(among))) <= _TREND_ROWS:
        return among
    kept = np.zeros(len(among), bool)
    kept[np.flatnonzero(among)[np.random.default_rng(0).integers(count, size=_TREND_ROWS)]] = True
    return kept
