"""The elastic net (Zou and Hastie, 2005), on blocks of coefficients (Yuan and Lin, 2006)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints


class PenaltyArrays(NamedTuple):
    """What a kernel needs of a `Penalty` whose blocks are single coefficients."""

    l1: Floats
    l2: Floats
    positive: bool


@dataclass(frozen=True, eq=False)
class Penalty:
    """The sum over blocks of ``l1 * norm + l2 * norm**2 / 2``. Each array has one entry a block.

    Blocks are runs of the flattened coefficients. With blocks of one this is the plain elastic
    net; a longer block is kept or dropped whole. A block that is not `allowed` stays at zero.
    A block of one may have a sign of 1 or -1, and then never takes the other; 0 leaves it open.
    """

    l1: Floats
    l2: Floats
    sizes: Ints
    allowed: Bools
    signs: Floats | None = None

    @classmethod
    def of(cls, factors: Floats, spread: Floats | None = None, positive: bool = False) -> "Penalty":
        """A block for each penalty factor, to be shared between l1 and l2 by `times`.

        With `spread` the penalty falls on ``b * spread``. That standardises the columns, yet
        leaves the matrix and the coefficients in their own units.
        """
        l1 = l2 = factors
        if spread is not None:
            scale = np.where(spread > 0, spread, 1.0)
            l1, l2 = factors * scale, factors * scale**2
        signs = np.ones(len(l1)) if positive else None
        return cls(l1, l2, np.ones(len(l1), np.intp), np.ones(len(l1), bool), signs)

    def after_intercepts(self, width: int, fitted: bool) -> "Penalty":
        """With `width` unpenalised blocks in front, for coefficients ``[1 + columns, scores]``."""
        return Penalty(
            l1=np.concatenate((np.zeros(width), self.l1)),
            l2=np.concatenate((np.zeros(width), self.l2)),
            sizes=np.concatenate((np.ones(width, np.intp), self.sizes)),
            allowed=np.concatenate((np.full(width, fitted), self.allowed)),
            signs=None if self.signs is None else np.concatenate((np.zeros(width), self.signs)),
        )

    def times(self, alpha: float, l1_ratio: float) -> "Penalty":
        l1, l2 = alpha * l1_ratio * self.l1, alpha * (1 - l1_ratio) * self.l2
        return Penalty(l1, l2, self.sizes, self.allowed, self.signs)

    def take(self, blocks: Bools | Ints) -> "Penalty":
        sizes, allowed = self.sizes[blocks], self.allowed[blocks]
        signs = None if self.signs is None else self.signs[blocks]
        return Penalty(self.l1[blocks], self.l2[blocks], sizes, allowed, signs)

    @property
    def positive(self) -> bool:
        """For the kernels of least squares, which keep every coefficient positive or none."""
        return self.signs is not None

    @cached_property
    def arrays(self) -> PenaltyArrays:
        return PenaltyArrays(self.l1, self.l2, self.positive)

    @cached_property
    def directions(self) -> Floats:
        """`signs`, with zeros for None."""
        return np.zeros(len(self.l1)) if self.signs is None else self.signs

    @cached_property
    def starts(self) -> Ints:
        """Where each block begins among the flattened coefficients, and where the last ends."""
        return np.concatenate(([0], self.sizes.cumsum()))

    @cached_property
    def free(self) -> Bools:
        """The blocks that move without penalty, as far as their signs let them."""
        return np.asarray(self.allowed & (self.l1 == 0) & (self.l2 == 0))

    def members(self, blocks: Bools) -> Ints:
        """The flat positions of those blocks' coefficients."""
        return np.flatnonzero(blocks.repeat(self.sizes))

    def sums(self, cells: Floats) -> Floats:
        flat = cells.ravel()
        return flat if len(flat) == len(self.sizes) else np.add.reduceat(flat, self.starts[:-1])

    def norms(self, coefs: Floats) -> Floats:
        if coefs.size == len(self.sizes):
            return np.abs(coefs.ravel())
        return np.sqrt(self.sums(coefs**2))

    def pull(self, descent: Floats) -> Floats:
        """How hard minus the gradient pulls each block from zero, in a direction it may take."""
        if self.signs is None:
            return self.norms(descent)
        return np.where(self.signs, self.signs * self.sums(descent), self.norms(descent))

    def project(self, coefs: Floats) -> Floats:
        """With zero for each coefficient that has the wrong sign."""
        if self.signs is None:
            return coefs
        return np.where(self.signs.repeat(self.sizes).reshape(coefs.shape) * coefs < 0, 0.0, coefs)

    def value(self, coefs: Floats) -> float:
        norms = self.norms(coefs)
        return float(self.l1 @ norms + self.l2 @ norms**2 / 2)

    def change(self, before: Floats, after: Floats) -> float:
        """``value(after) - value(before)``, accurate even when the two are close."""
        growth = self.sums((after - before) * (after + before))
        lengths = self.norms(before) + self.norms(after) + 1e-300
        return float(self.l1 @ (growth / lengths) + self.l2 @ growth / 2)
