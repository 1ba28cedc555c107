"""The coalitions that are played, and the credit that their losses give each player.

The coalition of all players is never played, since the model's own predictions are known.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._shapley.exact import value_weights


class Orders(NamedTuple):
    """Players join in a random order, and then in the reverse of it."""

    places: Ints  # [orders, players]

    @classmethod
    def drawn(cls, random: np.random.Generator, orders: int, players: int) -> "Orders":
        return cls(random.permuted(np.tile(np.arange(players), (orders, 1)), axis=1))

    @property
    def size(self) -> int:
        return int(2 * self.places.shape[1] - 1)

    def of_rows(self, some: slice) -> "Orders":
        return Orders(self.places[some]) if len(self.places) > 1 else self

    @property
    def present(self) -> Bools:
        """``[orders, 2 * players - 1, players]``: the first 0, 1, ..., then all but those."""
        first = self.places[:, None] < np.arange(self.places.shape[1])[:, None]
        return np.concatenate([first, ~first[:, 1:]], axis=1)

    def credit(self, losses: Floats, full: Floats) -> Floats:
        """``[n, players]``, from ``[n, coalitions]`` and ``[n]``. One order may serve all n."""
        players = self.places.shape[1]
        forwards = np.column_stack([losses[:, :players], full])
        backwards = np.column_stack([full, losses[:, players:], losses[:, 0]])
        by_place = (np.diff(backwards) - np.diff(forwards)) / 2
        return np.take_along_axis(by_place, self.places, axis=1)


class AllCoalitions:
    def __init__(self, players: int) -> None:
        present = np.arange(2**players)[:, None] >> np.arange(players) & 1 == 1
        self.present: Bools = present[None, :-1]
        self.size: int = 2**players - 1
        self._weights = -value_weights(present)  # a coalition is worth the loss that it lacks

    def of_rows(self, some: slice) -> "AllCoalitions":
        return self

    def credit(self, losses: Floats, full: Floats) -> Floats:
        # Each player's weights add up to zero, so the full loss can be taken off them all.
        return np.asarray((losses - full[:, None]) @ self._weights[:-1])
