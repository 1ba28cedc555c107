"""The grid of penalties, and the choice among them from held-out losses."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from whyfit._arrays import Floats
from whyfit._checks import one_of, warn, whole_number
from whyfit._estimates import standard_error

RULES = ("min", "1se")
LEAST_LASSO = 1e-3  # ridge has no alpha that removes everything, so its grid starts as for this
_SMALLEST_ALPHA = 1e-15


def alpha_grid(largest: float, eps: float, count: int) -> Floats:
    """`count` alphas from `largest` down to ``eps * largest``, evenly spaced in the logarithm."""
    if not largest > 0:
        return np.full(count, _SMALLEST_ALPHA)
    return np.geomspace(largest, largest * eps, count)


def checked_numbers(name: str, values: ArrayLike, high: float = np.inf) -> Floats:
    """One or more finite numbers from 0 to `high`, as a vector in the order given."""
    try:
        numbers = np.array(values, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be numbers; got {values!r}.") from None
    if numbers.ndim != 1 or numbers.size == 0:
        raise ValueError(f"{name} must be a flat list of numbers; got shape {numbers.shape}.")
    bad = numbers[~(np.isfinite(numbers) & (numbers >= 0) & (numbers <= high))]
    if bad.size:
        allowed = "at least 0" if high == np.inf else f"from 0 to {high:g}"
        raise ValueError(f"{name} must be finite and {allowed}; got {bad[0]:g}.")
    return numbers


def read_alphas(alphas: Any) -> int | Floats:
    """A count, which is 100 for None, or the alphas in descending order."""
    if alphas is None or isinstance(alphas, Integral):
        return 100 if alphas is None else whole_number("alphas", alphas)
    return np.sort(checked_numbers("alphas", alphas))[::-1].copy()


def best_ratio(losses: Iterable[Floats]) -> int:
    """The position of the l1_ratio whose ``losses[alpha, fold]`` reach the least mean."""
    return int(np.argmin([own.mean(axis=1).min() for own in losses]))


class Curve(NamedTuple):
    """Held-out loss at each alpha, in any order, and the standard error of that loss."""

    alphas: Floats
    mean: Floats
    std_error: Floats

    @classmethod
    def of_folds(cls, alphas: Floats, losses: Floats) -> "Curve":
        """From ``losses[alpha, fold]``."""
        error = standard_error(losses.T, widen="none") if losses.shape[1] > 1 else 0 * alphas
        return cls(alphas, losses.mean(axis=1), error)

    @property
    def best(self) -> int:
        if np.isnan(self.mean).all():
            raise ValueError(
                "The held-out score is undefined at every alpha; use folds with more rows."
            )
        return int(np.nanargmin(self.mean))

    def choose(self, rule: str) -> int:
        """The position of the best alpha, or of the largest within a standard error of it."""
        best = self.best
        if one_of("rule", rule, RULES) == "min":
            return best
        close = np.flatnonzero(self.mean <= self.mean[best] + self.std_error[best])
        return int(close[np.argmax(self.alphas[close])])

    def warn_at_edge(self, *, lower: str, higher: str) -> None:
        """Warn if the loss is least at an end of the grid. The two sentences say what to do."""
        alpha, low, high = self.alphas[self.best], self.alphas.min(), self.alphas.max()
        if low == high or alpha == 0 or low < alpha < high:
            return
        end, advice = ("smallest", lower) if alpha == low else ("largest", higher)
        warn(f"The best alpha, {alpha:.3g}, is at the edge of the grid: the {end} tried. {advice}")
