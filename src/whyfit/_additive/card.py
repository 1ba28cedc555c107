"""All that a fitted scorecard knows: an additive model whose terms are whole points."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfit._additive.record import AdditiveFit, AdditiveTerm, check_additive_fit
from whyfit._arrays import Floats, Ints
from whyfit._records.record import BY_CLASS, record, require, require_shape


@dataclass(frozen=True, eq=False)
class ScorecardTerm(AdditiveTerm):
    """Its values are its points as log odds, less their mean. Its axis's coarse cells are bins."""

    points: Ints  # [cells]
    bad_rates: Floats  # [bins], by weight; NaN where there are too few rows to tell


@dataclass(frozen=True, eq=False, kw_only=True)
class ScorecardFit(AdditiveFit):
    parts: tuple[ScorecardTerm, ...]
    good: int  # its place in the classes
    base_points: int
    even_points: float  # the total at which both classes are as likely
    double: float  # the points that double the odds of the good class
    bad_rate: float  # of all the rows

    @property
    def points_per_unit(self) -> float:
        """Of the second class's log odds."""
        return (1 if self.good else -1) * self.double / math.log(2)

    def log_odds(self, total: Any) -> Any:
        """The second class's, at this total of points."""
        return (total - self.even_points) / self.points_per_unit

    def scores(self, values: Floats) -> Floats:
        """From the whole total, so that rows with the same points have the very same score."""
        total = np.full(len(values), self.base_points, np.int64)
        for term in self.parts:
            total += term.points[self.axes[term.axes[0]].cells(values, self.encoding, self.schema)]
        return np.asarray(self.log_odds(total)[:, None])


def _check(fit: ScorecardFit) -> None:
    check_additive_fit(fit)
    require(fit.family == "binomial" and fit.good in (0, 1), "it has no good class of two")
    require(not fit.offsets.columns and 0 < fit.double < math.inf, "its scale is wrong")
    mean_total = float(fit.base_points)
    for term in fit.parts:
        require(len(term.axes) == 1, "a scorecard has no pairs")
        require_shape(term, term.shares.shape, "points")
        require_shape(term, (fit.axes[term.axes[0]].coarse_size,), "bad_rates")
        mean_total += (mean := float(term.shares @ term.points))
        effects = (term.points - mean) / fit.points_per_unit
        require(np.allclose(term.values[:, 0], effects), "its points and its effects disagree")
    require(np.allclose(fit.intercept, fit.log_odds(mean_total)), "its base points are wrong")


record(
    ScorecardFit,
    "ScorecardFit",
    check=_check,
    **{**BY_CLASS[AdditiveFit].keys, "parts": tuple[ScorecardTerm, ...]},
    good=int,
    base_points=int,
    even_points=float,
    double=float,
    bad_rate=float,
)
record(
    ScorecardTerm,
    "ScorecardTerm",
    None,
    **BY_CLASS[AdditiveTerm].keys,
    points=Ints,
    bad_rates=Floats,
)
