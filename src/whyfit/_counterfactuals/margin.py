"""A goal as a range for one score's lead over the others."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats


class Margin(NamedTuple):
    """That the lead of one score lie between `low` and `high`.

    The lead is the score at `position`, less the others' maximum if `hard` (which decides the
    class), or else their log-sum-exp (which gives the class's log-odds). A lone score is its own
    lead.
    """

    position: int
    low: float
    high: float
    hard: bool

    def gaps(self, scores: Floats) -> Floats:
        """How far scores ``[n, k]`` are from the goal; zero or less where they reach it."""
        lead = scores[:, self.position]
        if scores.shape[1] > 1:
            others = np.delete(scores, self.position, axis=1)
            lead = lead - (others.max(axis=1) if self.hard else special.logsumexp(others, axis=1))
        return np.asarray(np.maximum(self.low - lead, lead - self.high))

    def narrowed(self, by: float) -> "Margin":
        """Both ends moved inwards, to be safe from rounding; outwards if `by` is negative."""
        if math.isfinite(self.low) and math.isfinite(self.high):
            by = min(by, (self.high - self.low) / 2)
        return self._replace(low=self.low + by, high=self.high - by)
