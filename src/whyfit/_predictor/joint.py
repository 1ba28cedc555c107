"""Joint terms: the part of a model in which one number is made from several columns at once."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from whyfit._arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Joint(ABC):
    """A sum of terms, each a function of a few inputs that is neither a tree nor a weight.

    A formula's ``age:income`` is one, and so is a CatBoost tree that counts pairs of levels. Each
    input still belongs to one column, so mixing inputs is still mixing rows.
    """

    reads: Ints  # the structure's inputs that it takes. Subclasses number them by their place here.
    mix: Floats  # [own scores, k]: from what the terms add up to, to the structure's scores
    reason: str  # why a method for trees and weights cannot use it, as a clause

    @property
    @abstractmethod
    def size(self) -> float:
        """The most that its terms can add up to, signs aside; 0 if there is no bound."""

    @abstractmethod
    def own_scores(self, cells: Floats) -> Floats:
        """``[n, own scores]``, for the inputs that it reads, ``[n, reads]``."""

    def scores(self, inputs: Floats) -> Floats:
        """What it adds to the structure's scores, ``[n, k]``."""
        return self.own_scores(inputs.take(self.reads, axis=1)) @ self.mix

    def mixed_scores(self, row: Floats, others: Floats, taken: Bools) -> Floats:
        """``[coalitions, others, k]``: the inputs `taken` are the row's, and the rest another's."""
        row, others = row[self.reads], others.take(self.reads, axis=1)
        scores = [self.own_scores(np.where(own, row, others)) for own in taken[:, self.reads]]
        return np.asarray(np.stack(scores) @ self.mix)

    def times(self, mix: Floats) -> Self:
        """The same terms, for scores that are ``scores @ mix``."""
        return replace(self, mix=self.mix @ mix)

    def moved(self, place: Ints) -> Self:
        """The same terms, in a structure where input ``i`` has become input ``place[i]``."""
        return replace(self, reads=place[self.reads])
