"""The rows that are kept of a table: all of a small one, and a sample of a large one.

Each row has a random key from its position, divided by its weight, and the least keys stay. This is
priority sampling (Duffield, Lund and Thorup, 2007). Grouped rows stay as whole groups, by the hash
of their label, since errors need those; a very large group is sampled within. What would be dropped
from a part would be dropped from the whole, so the sample does not depend on how a table is cut.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import QuietNotes
from whyfit._table import Table, conform

_FEWEST_GROUPS = 128


def scrambled(numbers: Array, seed: int) -> Array:
    """A random uint64 for each whole number, by the SplitMix64 generator."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of some weight, in the table's order. Every array has an entry for each."""

    table: Table
    weights: Floats
    lots: Array  # uint64, at random
    groups: Array | None  # uint64, at random but the same for one label in both tables
    identifiers: Floats  # [rows, k]: columns outside the model that may show who is who
    predictions: Floats
    decided: Floats  # 1 or 0
    seen: int  # rows in the whole table
    most: int = 0  # rows of one group, once there is a limit

    def __len__(self) -> int:
        return len(self.table)

    @property
    def is_whole(self) -> bool:
        return len(self) == self.seen

    @property
    def is_one_group(self) -> bool:
        return self.groups is not None and self.seen > 1 and not self.numbers.any()

    @property
    def labels(self) -> Array:
        """Rows with one label are not independent."""
        return self.lots if self.groups is None else self.groups

    @cached_property
    def _keys(self) -> Floats:
        return np.asarray((self.lots / 2.0**64 + 2.0**-64) / self.weights)

    @cached_property
    def numbers(self) -> Ints:
        """Of the groups, in the order of their hashes. Without any, the table is one group."""
        if self.groups is None:
            return np.zeros(len(self), np.intp)
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def shares(self) -> Floats:
        """How much of the table each row stands for."""
        weights, numbers = self.weights, self.numbers
        if not self.is_whole:
            limit = np.zeros(numbers.max() + 1)
            np.maximum.at(limit, numbers, self._keys)
            # Where rows were dropped, a light row stayed with a chance of its weight times that.
            least = (np.bincount(numbers) == self.most) * (1 - 1 / self.most) / limit
            weights = np.maximum(weights, least[numbers])
        return np.asarray(weights / weights.sum())

    def thinned(self, size: int) -> "Sample":
        """About `size` rows of a table that has more."""
        if self.seen <= size:
            return self
        numbers, sizes = self.numbers, np.bincount(self.numbers)
        most = max(2, size // min(len(sizes), _FEWEST_GROUPS))
        capped = np.minimum(sizes, most)
        rows = np.flatnonzero((capped.cumsum() - capped < size)[numbers])
        rows = rows[np.lexsort((self._keys[rows], numbers[rows]))]
        ranks = np.arange(len(rows)) - (sizes.cumsum() - sizes)[numbers[rows]]
        kept = np.sort(rows[ranks < most])
        return Sample(
            self.table.take(kept),
            self.weights[kept],
            self.lots[kept],
            None if self.groups is None else self.groups[kept],
            self.identifiers[kept],
            self.predictions[kept],
            self.decided[kept],
            self.seen,
            most,
        )

    def followed_by(self, other: "Sample") -> "Sample":
        """The two parts as one. Each may have met levels that the other has not."""
        later = conform(other.table, self.table.schema, QuietNotes())
        fields = ["weights", "lots", "identifiers", "predictions", "decided"]
        fields += ["groups"] * (self.groups is not None)
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in fields
        }
        table = Table(np.vstack([self.table.values, later.values]), later.schema)
        return replace(self, table=table, seen=self.seen + other.seen, **joined)

    def ungrouped(self) -> "Sample":
        """The same rows with the same shares, each standing alone."""
        if self.is_whole:
            return replace(self, groups=None)
        return replace(self, groups=None, weights=self.shares, most=len(self) + 1)
