"""PermutationSHAP: the definition of the Shapley value, averaged over a sample of orders.

Players join one by one, and each is credited with the change in worth. Every order is also walked
backwards (antithetic sampling), which is exact where players interact only in pairs. The orders
are independent, so their spread gives the standard error.
"""

import numpy as np

from whyfit._arrays import Bools, Floats


class PermutationSHAP:
    """The coalitions to evaluate, and the estimate from them. Shapes are as in `KernelSHAP`."""

    is_complete = False

    @staticmethod
    def minimum_budget(players: int) -> int:
        """Two orders with their reverses, to see the error, and the empty and full coalitions."""
        return 4 * (players - 1) + 2

    def __init__(self, players: int, budget: int, seed: int) -> None:
        orders = (budget - 2) // (2 * (players - 1))
        self.freedom = orders - 1
        draws = np.random.default_rng([seed, 3]).random((orders, players))
        self.place = draws.argsort(axis=1)
        joined = self.place[:, None, :] < np.arange(1, players)[:, None]
        walked = np.stack([joined, ~joined], axis=1).reshape(-1, players)
        # Each coalition is listed once, in order of first use, so a larger budget only adds more.
        _, first, same = np.unique(
            np.packbits(walked, axis=1), axis=0, return_index=True, return_inverse=True
        )
        self.coalitions = walked[np.sort(first)]
        self.steps = first.argsort().argsort()[same].reshape(orders, 2, players - 1)

    def _contributions(self, worth: Floats, gains: Floats) -> Floats:
        """``[games, orders, players]``, each the mean of an order and its reverse."""
        odd = (worth[:, self.steps[:, 0]] - worth[:, self.steps[:, 1]]) / 2
        half = np.broadcast_to(gains[:, None, None] / 2, (*odd.shape[:2], 1))
        in_turn = np.diff(odd, axis=2, prepend=-half, append=half)
        return np.take_along_axis(in_turn, self.place[None], axis=2)

    def plain(self, worth: Floats, gains: Floats) -> Floats:
        return np.asarray(self._contributions(worth, gains).mean(axis=1))

    def estimate(self, worth: Floats, gains: Floats, idle: Bools) -> tuple[Floats, Floats]:
        """Values and their variance. An idle player contributes nothing without being told."""
        found = self._contributions(worth, gains)
        return found.mean(axis=1), found.var(axis=1, ddof=1) / len(self.place)
