"""The Kolmogorov-Smirnov distance between the scores of two classes, with its interval.

At its best cut it is a difference of two shares, which has Newcombe's interval. But it is the
largest of many noisy gaps, so it comes out too high: with 50 events, by most of a standard error.
Near its peak the gap is a parabola plus Brownian motion, whose expected maximum is known
(Chernoff's problem), and the interval is moved down by that much.
"""

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._performance.intervals import Estimate, Part, error_of, reaches

# The limit's constants are 0.996 and 0.513. It is reached only as the sixth root of the rows, so
# these smaller ones are from simulations of 10 to 600 events.
_PEAK, _BLUR = 0.75, 0.2
_FLAT, _FLAT_95 = 0.869, 1.358  # the largest size of a Brownian bridge: its mean and 95th centile
_OVERSHOOT = 0.583  # what a walk's maximum lacks of the Brownian one, in steps


def ks_distance(truth: Bools, scores: Floats, part: Part) -> Estimate:
    if truth.all() or not truth.any():
        return Estimate()
    if (scores == scores[0]).all():
        return Estimate(0.0, 0.0, 0.0, np.zeros(len(truth)))
    weights, level = part.weights, np.unique(scores, return_inverse=True)[1]
    shares = weights / np.where(truth, weights[truth].sum(), weights[~truth].sum())
    signed = np.where(truth, -shares, shares)
    gaps = np.bincount(level, signed).cumsum()
    peak = int(np.abs(gaps).argmax())
    value = min(abs(float(gaps[peak])), 1.0)
    sides = np.array([truth, ~truth] if gaps[peak] < 0 else [~truth, truth]) * shares

    def influence(below: Floats) -> Floats:
        """Of the share of the first class that is below the cut, less that of the second."""
        own = sides * (below - (sides @ below)[:, None])
        return np.asarray(len(truth) * (own[0] - own[1]))

    # Levels are placed by the mean of the two distributions. There the gap's noise grows evenly.
    steps, noise = np.bincount(level, shares) / 2, _noise(signed, level, part.clusters)
    places, lacking = steps.cumsum(), _OVERSHOOT * noise * float(np.sqrt(steps @ steps))
    bias, blur = _bias(value, noise, lacking)
    below = 1.0 * (level <= peak)
    sizes = 1 / np.square(sides).sum(axis=1)
    falls, rises = reaches(sides @ below, sizes, error_of(influence(below), part))
    down, up = np.hypot(falls[0], rises[1]), np.hypot(rises[0], falls[1])
    low = 0.0 if value < _FLAT_95 * noise - lacking else value - bias - down
    ends = np.clip([low, value - bias + up], [0, value], [value, 1])
    if np.isnan(up):  # one cluster shows no error
        ends[:] = np.nan
    # Two models peak apart by luck, so in a pair a row near the peak counts in part.
    blurred = special.ndtr((places[peak] - (places - steps / 2)) / blur)[level]
    return Estimate(value, float(ends[0]), float(ends[1]), influence(blurred), noise**2 / 2, bias)


def _noise(signed: Floats, level: Ints, clusters: Ints | None) -> float:
    """The root of the gap's quadratic variation. A cluster's like rows make one jump."""
    if clusters is not None:
        cells = 2 * (clusters.astype(np.int64) * (level.max() + 1) + level) + (signed > 0)
        signed = np.bincount(np.unique(cells, return_inverse=True)[1], signed).astype(float)
    return float(np.sqrt(signed @ signed))


def _bias(value: float, noise: float, lacking: float) -> tuple[float, float]:
    """The expected excess of the largest gap, and how far around its place rows count in part.

    The parabola is that of two normal classes this far apart. It matters only by its cube root.
    """
    half = special.ndtri((1 + np.clip(value, 1e-3, 0.999)) / 2)
    width = np.cbrt(noise / (half * np.sqrt(2 * np.pi) * np.exp(half**2 / 2)))
    excess = min(_PEAK * noise * width, _FLAT * noise)
    return max(float(excess - lacking), 0.0), float(_BLUR * min(width**2, 0.4))
