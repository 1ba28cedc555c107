"""The families of generalised linear models: each one's loss, curvature and convex conjugate.

The solver knows a family only through `Datafit`. A new one is a subclass here, and a branch of
`passes.row_losses`, which is the one place where a row's score becomes its loss.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from whyfit._arrays import Floats, Ints
from whyfit._solver.passes import (
    BINOMIAL,
    GAUSSIAN,
    LARGEST_EXPONENT,
    MULTINOMIAL,
    TWEEDIE,
    row_losses,
)

_LEAST_SHARE = 1e-12  # a fold may lack a class


class Iterate(NamedTuple):
    """The loss at some coefficients. Row 0 of `coefs` and `gradient` is the intercept's."""

    coefs: Floats  # [1 + columns, scores]
    value: float
    gradient: Floats  # as coefs
    scores: Floats  # [rows, scores], without the offsets
    fitted: Floats  # as scores: the means, or for a Tweedie loss its second derivatives


@dataclass(frozen=True, eq=False)
class Datafit(ABC):
    """A family's half deviance on some rows, as a weighted mean."""

    targets: Floats  # a class's position, or a number
    weights: Floats  # they sum to one
    classes: int = 0
    offsets: Floats | None = field(default=None, kw_only=True)  # [rows], or [rows, scores]
    power: float = field(default=0.0, kw_only=True)  # of a Tweedie loss

    code: ClassVar[int]  # its branch of `row_losses`
    is_quadratic: ClassVar[bool] = False  # so that one Hessian serves everywhere

    @property
    def width(self) -> int:
        """How many scores a row has."""
        return self.classes if self.classes > 2 else 1

    @cached_property
    def observed(self) -> Floats:
        """The targets as ``[rows, scores]``, in the units of the loss's derivative."""
        column = self.targets[:, None]
        return column if self.width == 1 else (column == np.arange(self.width)).astype(float)

    @cached_property
    def shifts(self) -> Floats:
        """The offsets as ``[rows, scores]``."""
        shape = len(self.targets), self.width
        return np.zeros(shape) if self.offsets is None else np.reshape(self.offsets, shape) + 0.0

    @cached_property
    def arrays(self) -> tuple[int, float | None, Floats, Floats, Floats]:
        """What `row_losses` needs."""
        return self.code, None, self.targets, self.weights, self.shifts

    @cached_property
    def usual(self) -> float:
        """About the most that the loss of a sensible model without columns could be."""
        return np.inf

    @cached_property
    def rounding(self) -> float:
        """A duality gap this small may be all rounding, even where the loss is smaller still."""
        return 1e-28 * float(self.weights @ self.targets**2)

    def take(self, rows: Ints) -> Self:
        weights, offsets = self.weights[rows], None if self.offsets is None else self.offsets[rows]
        weights /= weights.sum()
        return replace(self, targets=self.targets[rows], weights=weights, offsets=offsets)

    def at(self, scores: Floats) -> tuple[float, Floats, Floats]:
        """The value, `Iterate.fitted`, and the derivative by each score. It adds the offsets."""
        scores = np.ascontiguousarray(scores)
        fitted, slopes = np.empty_like(scores), np.empty_like(scores)
        return row_losses(*self.arrays, scores, fitted, slopes, 0, len(scores)), fitted, slopes

    def curvature(self, fitted: Floats) -> Floats:
        """The second derivative by each score."""
        return self.weights[:, None] * self.variance(fitted)

    def errors(self, point: Iterate, move: Floats) -> Floats:
        """Each row's derivative after a small move of the scores: to first order, and in range."""
        return point.fitted + self.variance(point.fitted) * move - self.observed

    def is_separated(self, value: float, move: Floats) -> bool:
        """Whether a loss and Newton's `move`, both where a fit ended, show no finite minimum."""
        return False

    @abstractmethod
    def best_constant(self) -> Floats:
        """The intercepts of the best model without columns; for classes with offsets, a guess."""

    @abstractmethod
    def variance(self, fitted: Floats) -> Floats:
        """The second derivative of each row's loss by each of its scores."""

    @abstractmethod
    def dual(self, errors: Floats, point: Iterate) -> float:
        """Minus the convex conjugate at `errors`, or a lower bound that is tight at `point`."""


class GaussianLoss(Datafit):
    """Half the squared error."""

    code, is_quadratic = GAUSSIAN, True

    def best_constant(self) -> Floats:
        return self.weights @ (self.observed - self.shifts)

    def variance(self, fitted: Floats) -> Floats:
        return np.ones_like(fitted)

    def dual(self, errors: Floats, point: Iterate) -> float:
        return -float(self.weights @ (errors * (self.observed - self.shifts + errors / 2))[:, 0])


class BinomialLoss(Datafit):
    """The log loss of two classes, whose one score is the log odds of the second."""

    code = BINOMIAL

    def best_constant(self) -> Floats:
        shares = (self.weights @ self.observed).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        scores = special.logit(shares) if self.width == 1 else np.log(shares)
        return np.asarray(scores - self.weights @ self.shifts)

    def variance(self, fitted: Floats) -> Floats:
        return fitted * (1 - fitted)

    def errors(self, point: Iterate, move: Floats) -> Floats:
        return np.asarray(super().errors(point, move).clip(-self.observed, 1 - self.observed))

    def is_separated(self, value: float, move: Floats) -> bool:
        return bool(value < 1e-8 or np.abs(move).max() > 0.5)

    def dual(self, errors: Floats, point: Iterate) -> float:
        shares = (self.observed + errors).clip(0, 1)
        entropy = special.entr(shares) + (special.entr(1 - shares) if self.width == 1 else 0)
        return float(self.weights @ (entropy + errors * self.shifts).sum(axis=1))


class MultinomialLoss(BinomialLoss):
    """The log loss of a softmax. A row's Hessian is ``diag(fitted) - outer(fitted, fitted)``."""

    code = MULTINOMIAL

    def errors(self, point: Iterate, move: Floats) -> Floats:
        centred = move - np.einsum("ik,ik->i", point.fitted, move)[:, None]
        shares = (point.fitted + point.fitted * centred).clip(0, 1)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True) - self.observed)

    def is_separated(self, value: float, move: Floats) -> bool:
        return super().is_separated(value, np.ptp(move, axis=1))


class TweedieLoss(Datafit):
    """Half the Tweedie deviance, with a log link. Power 1 is Poisson's, and 2 is the gamma's.

    A row's derivative by its score is ``up - down``, with ``up = mean**(2 - power)`` and
    ``down = y * mean**(1 - power)``. One rises with the score and the other falls, so the loss is
    convex for these powers and those between. Targets are at least 0, and above it for power 2.
    """

    code = TWEEDIE

    @cached_property
    def observed(self) -> Floats:
        sizes = self.targets[:, None] ** (2 - self.power)
        # So far below the others y acts as 0, and its mean over it could overflow.
        return np.where(sizes > 1e-60 * sizes.max(), sizes, 0.0)

    @cached_property
    def arrays(self) -> tuple[int, float | None, Floats, Floats, Floats]:
        # Scores are measured from log y, or the deviance of a large count would lose its digits.
        shifts = self.shifts - np.log(np.where(self.observed > 0, self.targets[:, None], 1.0))
        return self.code, float(self.power), self.observed[:, 0], self.weights, shifts

    @cached_property
    def usual(self) -> float:
        return float(self.weights @ self.observed[:, 0])

    @cached_property
    def rounding(self) -> float:
        return 1e-13 * self.usual

    def best_constant(self) -> Floats:
        """Where the weighted sums of `up` and `down` are equal."""
        shifts, weighted = self.shifts[:, 0], self.weights * self.targets
        if not weighted.any():  # a resample may lack a count
            return np.array([np.log(_LEAST_SHARE) - shifts.max()])
        down = _log_sum_exp((1 - self.power) * shifts, weighted)
        return np.array([down - _log_sum_exp((2 - self.power) * shifts, self.weights)])

    def refuse_overflow(self, intercept: bool = True) -> None:
        """Raise if a fit would start so far from some y that `row_losses` cuts exponents short."""
        scores = (self.arrays[4] + self.best_constant() * intercept)[:, 0]
        exponents = np.maximum((2 - self.power) * scores, -scores * (self.targets > 0))
        if exponents[self.weights > 0].max() > 0.8 * LARGEST_EXPONENT:
            raise ValueError(
                f"With offsets from {self.shifts.min():g} to {self.shifts.max():g} and y up to "
                f"{self.targets.max():g}, the deviance overflows. An offset adds to log(y), so "
                "for an exposure pass its logarithm. Divide a huge y by a constant."
            )

    def variance(self, fitted: Floats) -> Floats:
        return fitted

    def _parts(self, point: Iterate) -> list[tuple[float, Floats]]:
        """`up` and `down`, each after its rate of growth with the score."""
        scores, sizes = point.scores + self.arrays[4], self.observed
        return [
            (rate, size * np.exp((rate * scores).clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)))
            for rate, size in ((2 - self.power, sizes + (sizes == 0)), (1 - self.power, sizes))
        ]

    def errors(self, point: Iterate, move: Floats) -> Floats:
        up, down = (part * (1 + rate * move).clip(0) for rate, part in self._parts(point))
        return np.asarray(up - down)

    def is_separated(self, value: float, move: Floats) -> bool:
        return bool(move[self.targets == 0].min(initial=0.0) < -0.5)

    def dual(self, errors: Floats, point: Iterate) -> float:
        """The conjugate has no closed form, but those of the loss's two exponentials have.

        Any split of the errors between them gives a bound. This is the split that a small move
        of the scores would make, and `slack` is the two Fenchel-Young gaps.
        """
        (_, up), (_, down) = parts = self._parts(point)
        move, slack = (errors - (up - down)) / (point.fitted + 1e-300), np.zeros_like(errors)
        for rate, part in parts:
            if rate:
                change = np.where(part > 0, rate * move, 0.0).clip(-1)
                slack += part / abs(rate) * (special.xlog1py(1 + change, change) - change)
        return point.value - float(self.weights @ (errors * point.scores + slack)[:, 0])


def _log_sum_exp(exponents: Floats, factors: Floats) -> float:
    exponents, factors = exponents[factors > 0], factors[factors > 0]
    return float(exponents.max() + np.log(factors @ np.exp(exponents - exponents.max())))


def log_loss(
    codes: Floats, weights: Floats, classes: int, offsets: Floats | None = None
) -> Datafit:
    """The family for this many classes."""
    family = BinomialLoss if classes == 2 else MultinomialLoss
    return family(codes, weights, classes, offsets=offsets)
