"""The rows that stand in for a feature that is unknown."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfit._arrays import Floats, differs
from whyfit._checks import Notes, listing, whole_number
from whyfit._model.bound import BoundModel
from whyfit._removal.players import Players
from whyfit._removal.spread import freedom_of, unit_of, widening


@dataclass(frozen=True)
class Background:
    rows: Floats
    population: int  # how many rows the quantity is defined over; more than `rows` if sampled
    is_default: bool  # only then may a method thin it

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_sampled(self) -> bool:
        return len(self.rows) < self.population

    def affordable(self, limit: int, seed: int, notes: Notes) -> "Background":
        """The default background thinned to `limit` rows. One that the user chose is kept whole."""
        if not self.is_default or len(self) <= limit:
            return self
        notes.add(
            f"The background is a random sample of {limit:,} of the {len(self):,} reference rows, "
            "and the standard errors count that. Pass background= to choose its size or its rows."
        )
        return Background(sample_rows(self.rows, limit, seed), self.population, False)

    def std_error(self, per_row: Floats) -> Floats:
        """The sampling error of a mean over the background, from its terms ``[rows, n]``."""
        if not self.is_sampled:
            return np.zeros(per_row.shape[1])
        count, deviations = len(self), per_row - per_row.mean(axis=0)
        unit = unit_of(deviations, axis=0)
        squares = np.square(deviations / unit)
        spread = squares.mean(axis=0)
        kurtosis = np.square(squares / np.where(spread > 0, spread, 1)).mean(axis=0)
        return unit * self.error_of_mean(spread * count / (count - 1), freedom_of(count, kurtosis))

    def error_of_mean(self, variance: Floats, freedom: float | Floats | None = None) -> Floats:
        """Like `std_error`, from the terms' sample variance, widened to Student's t.

        If the variance was estimated from groups of rows, `freedom` is their number less one.
        """
        factor = widening(len(self) - 1 if freedom is None else freedom)
        return np.asarray(np.sqrt(variance * factor * (1 / len(self) - 1 / self.population)))

    def allow_for_rare_values(self, error: Floats, model: BoundModel, players: Players) -> None:
        """Raise the errors of values or interactions where a player varies only outside the sample.

        The sample's spread says nothing of such a player, so it gets the median of the others'
        errors. So do its interactions, whose fellows may have no error at all.
        """
        if not self.is_sampled:
            return
        first = self.rows[0]
        varies, hidden = np.zeros((2, len(players)), bool)
        varies[players.of_column[differs(self.rows, first).any(axis=0)]] = True
        for at in np.flatnonzero(~varies[players.of_column]):
            hidden[players.of_column[at]] |= differs(model.data[:, at], first[at]).any()
        if not hidden.any():
            return
        names = listing(players.names[at] for at in np.flatnonzero(hidden))
        model.notes.add(
            f"The sampled background misses the rare values of {names}, so the standard errors "
            "there are borrowed from the other features. A larger background would show them."
        )
        own, unsure = error, hidden
        if error.ndim == 3:
            own, pairs = error.diagonal(axis1=1, axis2=2), np.outer(hidden, hidden | varies)
            unsure = pairs | pairs.T
        typical = np.median(own[:, varies], axis=1) if varies.any() else np.full(len(own), np.inf)
        error[:, unsure] = np.maximum(error[:, unsure], typical[:, None])


def sample_rows(rows: Floats, count: int, seed: int) -> Floats:
    """At most `count` rows, drawn without replacement and kept in their order."""
    if len(rows) <= count:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), count, replace=False))]


def read_background(model: BoundModel, background: Any, seed: int) -> tuple[BoundModel, Background]:
    """None is all of the predictor's data, a number a sample of them, and a table is used whole."""
    if background is None:
        return model, Background(model.data, len(model.data), True)
    if isinstance(background, numbers.Number):
        # One row would leave the sampling error unknown.
        rows = sample_rows(model.data, whole_number("background", background, minimum=2), seed)
        return model, Background(rows, len(model.data), False)
    model, table = model.read(background, "background")
    return model, Background(table.values, len(table), False)
