"""The families of generalised linear models: each one's loss, curvature and convex conjugate.

The solver knows a family only through `Datafit`. A new one is a subclass here, and a branch of
`passes.row_losses`, which is the one place where a row's score becomes its loss.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from whyfit._arrays import Floats, Ints
from whyfit._solver.passes import BINOMIAL, GAUSSIAN, MULTINOMIAL, row_losses

_LEAST_SHARE = 1e-12  # a fold may lack a class


class Iterate(NamedTuple):
    """The loss at some coefficients. Row 0 of `coefs` and `gradient` is the intercept's."""

    coefs: Floats  # [1 + columns, scores]
    value: float
    gradient: Floats  # as coefs
    scores: Floats  # [rows, scores]
    fitted: Floats  # the means, as scores


@dataclass(frozen=True, eq=False)
class Datafit(ABC):
    """A family's half deviance on some rows, as a weighted mean."""

    targets: Floats  # a class's position, or a number
    weights: Floats  # they sum to one
    classes: int = 0

    code: ClassVar[int]  # its branch of `row_losses`
    is_quadratic: ClassVar[bool] = False  # so that one Hessian serves everywhere

    @property
    def width(self) -> int:
        """How many scores a row has."""
        return self.classes if self.classes > 2 else 1

    @cached_property
    def observed(self) -> Floats:
        """The targets in the form of `Iterate.fitted`."""
        column = self.targets[:, None]
        return column if self.width == 1 else (column == np.arange(self.width)).astype(float)

    def take(self, rows: Ints) -> Self:
        weights = self.weights[rows]
        return replace(self, targets=self.targets[rows], weights=weights / weights.sum())

    def at(self, scores: Floats) -> tuple[float, Floats, Floats]:
        """The value, the fitted means, and the derivative by each score."""
        scores = np.ascontiguousarray(scores)
        fitted, slopes = np.empty_like(scores), np.empty_like(scores)
        arrays = self.targets, self.weights, scores, fitted, slopes
        return row_losses(self.code, *arrays, 0, len(scores)), fitted, slopes

    def best_constant(self) -> Floats:
        """The scores of the best model that has only an intercept."""
        return self.link(self.weights @ self.observed)

    def curvature(self, fitted: Floats) -> Floats:
        """The second derivative by each score."""
        return self.weights[:, None] * self.variance(fitted)

    def moved(self, fitted: Floats, move: Floats) -> Floats:
        """The means after a small move of the scores, to first order and kept within range."""
        return fitted + self.variance(fitted) * move

    def is_separated(self, value: float, move: Floats) -> bool:
        """Whether a loss and Newton's `move`, both where a fit ended, show no finite minimum."""
        return False

    @abstractmethod
    def link(self, means: Floats) -> Floats:
        """The scores that give these means."""

    @abstractmethod
    def variance(self, fitted: Floats) -> Floats:
        """The derivative of each mean by its own score."""

    @abstractmethod
    def dual(self, errors: Floats) -> float:
        """Minus the convex conjugate, where the fitted means miss the targets by `errors`."""


class GaussianLoss(Datafit):
    """Half the squared error."""

    code, is_quadratic = GAUSSIAN, True

    def link(self, means: Floats) -> Floats:
        return means

    def variance(self, fitted: Floats) -> Floats:
        return np.ones_like(fitted)

    def dual(self, errors: Floats) -> float:
        return -float(self.weights @ (errors[:, 0] * (self.targets + errors[:, 0] / 2)))


class BinomialLoss(Datafit):
    """The log loss of two classes, whose one score is the log odds of the second."""

    code = BINOMIAL

    def link(self, means: Floats) -> Floats:
        return np.asarray(special.logit(means.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)))

    def variance(self, fitted: Floats) -> Floats:
        return fitted * (1 - fitted)

    def moved(self, fitted: Floats, move: Floats) -> Floats:
        return np.asarray(super().moved(fitted, move).clip(0, 1))

    def is_separated(self, value: float, move: Floats) -> bool:
        return bool(value < 1e-8 or np.abs(move).max() > 0.5)

    def dual(self, errors: Floats) -> float:
        shares = (self.targets + errors[:, 0]).clip(0, 1)
        return float(self.weights @ (special.entr(shares) + special.entr(1 - shares)))


class MultinomialLoss(BinomialLoss):
    """The log loss of a softmax. A row's Hessian is ``diag(fitted) - outer(fitted, fitted)``."""

    code = MULTINOMIAL

    def link(self, means: Floats) -> Floats:
        return np.asarray(np.log(means.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)))

    def moved(self, fitted: Floats, move: Floats) -> Floats:
        centred = move - np.einsum("ik,ik->i", fitted, move)[:, None]
        shares = (fitted + fitted * centred).clip(0, 1)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def is_separated(self, value: float, move: Floats) -> bool:
        return super().is_separated(value, np.ptp(move, axis=1))

    def dual(self, errors: Floats) -> float:
        return float(self.weights @ special.entr((self.observed + errors).clip(0, 1)).sum(axis=1))


def log_loss(codes: Floats, weights: Floats, classes: int) -> Datafit:
    """The family for this many classes."""
    return (BinomialLoss if classes == 2 else MultinomialLoss)(codes, weights, classes)
