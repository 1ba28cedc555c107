"""A game: what each coalition of known players is worth, for a row that is being explained."""

from abc import ABC, abstractmethod

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._estimates import standard_error

PANELS = 32  # enough to estimate a variance from


class Game(ABC):
    """A coalition is worth the mean prediction over draws that stand in for the other players.

    The draws are dealt into panels, and each panel is a game of its own. That bounds the memory,
    and the spread among the panels measures the error of having drawn so few (the method of random
    groups, in survey sampling).
    """

    players: int
    sizes: Floats  # [panels]: how many draws each holds
    shares: Floats  # [panels]: each one's part of the draws' weight
    population: float  # how many draws the quantity is defined over; may be infinite
    baselines: Floats  # [panels]: the worth of the empty coalition
    cost: int  # about how many predictions one coalition takes
    separable: bool  # whether each panel may be given its own coalitions

    @abstractmethod
    def values(self, rows: Floats, present: Bools) -> Floats:
        """The worth ``[rows, panels, k]`` of the coalitions ``[panels or 1, k, players]``."""

    def idle(self, row: Floats) -> Bools:
        """``[panels, players]``: who is known to change no coalition's worth."""
        return np.zeros((len(self.sizes), self.players), bool)

    @property
    def draws(self) -> int:
        return int(self.sizes.sum())

    @property
    def is_sampled(self) -> bool:
        return self.draws < self.population

    def mean(self, by_panel: Floats) -> Floats:
        """The mean over the draws, from ``[..., panels, n]``."""
        return np.asarray((by_panel * self.shares[:, None]).sum(axis=-2))

    @property
    def baseline(self) -> float:
        return float(self.mean(self.baselines[:, None])[0])

    def draw_error(self, by_panel: Floats) -> Floats:
        """The standard error of `mean` that comes from drawing only part of the population."""
        terms, fraction = np.moveaxis(by_panel, -2, 0), self.draws / self.population
        if not self.is_sampled or len(terms) < 2:
            return np.zeros(terms.shape[1:])
        return standard_error(terms, sizes=self.sizes, fraction=fraction, widen="tails")


def panel_sizes(draws: int, panels: int = PANELS) -> Floats:
    """As even as can be, the larger ones first."""
    panels = min(draws, panels)
    return np.asarray(draws // panels + (np.arange(panels) < draws % panels), np.float64)
