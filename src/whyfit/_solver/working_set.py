"""A path over many columns: solve on a few, then check the KKT conditions of all the rest.

Most coefficients of a wide problem stay at zero. So a few neighbouring alphas are solved on the
columns whose gradient is near its l1 penalty, in the spirit of the strong rules (Tibshirani et al.,
2012). One product with X then checks them all, and the columns that were missed join the set.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._solver.penalty import Penalty

_MOST_MISSED = 150  # blocks that join at once, or half as many as the set holds if that is more


class WorkingSetLoop(ABC):
    """The outer loop, whatever the family. A subclass solves on the set and keeps the answers."""

    # At most this many alphas share a set, and the last is at least this share of the first.
    batch_size: ClassVar[int]
    batch_ratio: ClassVar[float]

    def _start_at(self, descent: Floats) -> None:
        """Take minus the gradient where the path begins, or has gone by other means."""
        self._descent, self._alpha = descent, 0.0
        self._trend: Floats | float = 0.0

    @abstractmethod
    def _solve_on_set(
        self, ratios: Floats, missed: Ints, alphas: Floats
    ) -> tuple[Ints, list[Floats]] | None:
        """Solve on the support, the `missed` blocks and some of those with the largest `ratios`.

        Returns the blocks used, and at each alpha minus the gradient of all coefficients; or
        None if the set would be too large to pay.
        """

    @abstractmethod
    def _accept(self, k: int, alpha: float, descent: Floats, violated: bool) -> bool:
        """Keep the batch's solution `k`, or refuse it for `violated` KKT conditions."""

    def follow_on_sets(self, penalty: Penalty, alphas: Floats, precision: float = 0.0) -> int:
        """How many alphas were done. `penalty` is that of alpha 1."""
        inverse = penalty.allowed / np.maximum(penalty.l1, 1e-150)
        missed: Ints = np.empty(0, np.intp)
        done = failures = 0
        while done < len(alphas):
            batch = alphas[done : done + self.batch_size]
            batch = batch[batch >= self.batch_ratio * batch[0]]
            # Between changes of the support the gradient is about linear in alpha.
            foreseen = self._descent + self._trend * (batch[-1] - self._alpha)
            ratios = np.maximum(penalty.pull(self._descent), penalty.pull(foreseen)) * inverse
            if (solved := self._solve_on_set(ratios, missed, batch)) is None:
                break
            members, descents = solved
            excess = np.array([penalty.pull(descent) for descent in descents])
            excess *= inverse
            excess -= batch[:, None] * (1 + precision)
            excess[:, members] = 0
            missed = missed[:0]
            for k, violated in enumerate((excess.max(axis=1) > 0).tolist()):
                if not self._accept(k, alpha := float(batch[k]), descents[k], violated):
                    missed, failures = _worst(excess.max(axis=0), len(members)), failures + 1
                    # While one alpha keeps failing the set only grows, so the search must end.
                    missed = np.union1d(missed, members) if failures > 1 else missed
                    break
                if alpha < self._alpha:
                    self._trend = (descents[k] - self._descent) / (alpha - self._alpha)
                self._descent, self._alpha, done, failures = descents[k], alpha, done + 1, 0
        return done


def _worst(excess: Floats, held: int) -> Ints:
    violators = np.flatnonzero(excess > 0)
    return violators[np.argsort(-excess[violators])[: max(_MOST_MISSED, held // 2)]]
