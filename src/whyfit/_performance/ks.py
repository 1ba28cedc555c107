"""The Kolmogorov-Smirnov distance between the scores of two classes, with an honest interval.

It is the largest of many noisy gaps, so it comes out too high: with 50 events, by most of a
standard error. Near its peak the gap is a parabola plus Brownian motion, whose expected maximum is
known (Janson, Louchard and Martin-Löf, 2010). The interval is centred that much lower.
"""

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._confidence import Z_95
from whyfit._estimates import wilson_interval
from whyfit._performance.intervals import Estimate, Part, error_of

_PEAK = 0.996  # the mean of the maximum of W(t) - t²
_PEAK_SPREAD = 0.513  # the standard deviation of where that lies
_FLAT = 0.869  # the mean of the largest size of a Brownian bridge, for scores that tell nothing
_OVERSHOOT = 0.583  # what a walk's maximum lacks of the Brownian one, in steps (Siegmund)


def ks_distance(truth: Bools, scores: Floats, part: Part) -> Estimate:
    weights = part.weights
    if truth.all() or not truth.any():
        return Estimate()
    level = np.unique(scores, return_inverse=True)[1]
    shares = weights / np.where(truth, weights[truth].sum(), weights[~truth].sum())
    signed = np.where(truth, -shares, shares)
    gaps = np.bincount(level, signed).cumsum()
    peak = int(np.abs(gaps).argmax())
    value = min(abs(float(gaps[peak])), 1.0) if len(gaps) > 1 else 0.0
    # Levels are placed by the mean of the two distributions. There the gap's noise grows evenly.
    steps = np.bincount(level, shares) / 2
    places, noise = steps.cumsum(), _noise(signed, level, part.clusters)
    bias, spread = _bias(value, noise, float(steps @ steps))
    # A fresh sample would peak a little to one side, so a row near the peak counts in part.
    below = special.ndtr((places[peak] - (places - steps / 2)) / spread)[level]
    below -= np.where(truth, below @ (shares * truth), below @ (shares * ~truth))
    influence = np.sign(gaps[peak]) * len(truth) * signed * below
    # (1 + distance) / 2 is the balanced accuracy at the best cut, so it is treated as a share.
    centre, error = (1 + max(value - bias, 0.0)) / 2, error_of(influence, part) / 2
    size = centre * (1 - centre) / error**2 if error > 1e-12 and centre < 1 else 4 / noise**2
    ends = 2 * np.array(wilson_interval(np.array(centre * size), np.array(size), Z_95)) - 1
    if np.isnan(error):
        return Estimate(value, influence=influence)
    return Estimate(
        value, float(np.clip(ends[0], 0, value)), float(np.clip(ends[1], value, 1)), influence
    )


def _noise(signed: Floats, level: Ints, clusters: Ints | None) -> float:
    """The root of the gap's quadratic variation. A cluster's rows at one level make one jump."""
    if clusters is not None:
        cells = clusters.astype(np.int64) * (level.max() + 1) + level
        signed = np.bincount(np.unique(2 * cells + (signed > 0), return_inverse=True)[1], signed)
    return float(np.sqrt(signed @ signed))


def _bias(value: float, noise: float, step: float) -> tuple[float, float]:
    """The expected excess of the largest gap, and the standard deviation of its place.

    The parabola is that of two normal classes this far apart. Its shape matters only by a cube root.
    """
    bias = curvature = 0.0
    for _ in range(2):  # the second time with the first bias taken off
        half = special.ndtri((1 + np.clip(value - bias, 1e-3, 0.999)) / 2)
        curvature = half * np.sqrt(2 * np.pi) * np.exp(half**2 / 2)
        smooth = 1 / np.hypot(1 / (_PEAK * np.cbrt(noise**4 / curvature)), 1 / (_FLAT * noise))
        bias = max(float(smooth - _OVERSHOOT * noise * np.sqrt(step)), 0.0)
    spread = min(_PEAK_SPREAD * np.cbrt(noise / curvature) ** 2, 0.2)
    return bias, float(spread)
