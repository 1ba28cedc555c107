"""Which coalitions to evaluate: complementary pairs, evenly over sizes, none twice."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints


class Design(NamedTuple):
    """Each row stands for a coalition and its complement."""

    present: Bools  # [pairs, players]
    weight: Floats  # [pairs]: the part of the Shapley kernel's mass that the pair stands for
    unseen: Floats  # [pairs]: the share of pairs of its size that were not drawn


def minimum_budget(players: int) -> int:
    """A pair for each free value, two more to see the error, and the empty and full coalitions."""
    return min(2 * players + 4, 2**players)


def _pairs_of_size(players: int, size: int) -> int:
    return math.comb(players, size) // (2 if 2 * size == players else 1)


def _draw(players: int, size: int, count: int, rng: np.random.Generator) -> Bools:
    """Distinct pairs of one size. A larger count continues the same sequence."""
    halves = 2 * size == players
    if _pairs_of_size(players, size) <= 512:
        members = [c for c in itertools.combinations(range(players), size) if not halves or 0 in c]
        present = np.zeros((len(members), players), bool)
        np.put_along_axis(present, np.array(members), True, axis=1)
        return rng.permutation(present)[:count]
    found: dict[bytes, Bools] = {}
    while len(found) < count:
        for row in rng.permuted(np.tile(np.arange(players) < size, (count, 1)), axis=1):
            row = row ^ ~row[0] if halves else row
            found.setdefault(row.tobytes(), row)
    return np.array(list(found.values())[:count], bool).reshape(count, players)


def _sizes_in_turn(players: int, pairs: int) -> Ints:
    """The size of each pair: every size takes its turn until it has run out."""
    left = {size: _pairs_of_size(players, size) for size in range(1, players // 2 + 1)}
    sizes: list[int] = []
    for turn in itertools.count():
        # A pair of halves brings two coalitions of its size, so it sits out every other turn.
        for size in [s for s in left if 2 * s < players or turn % 2 == 0]:
            sizes.append(size)
            left[size] -= 1
            if not left[size]:
                del left[size]
        if len(sizes) >= pairs or not left:
            break
    return np.array(sizes[:pairs])


def _attempt(players: int, pairs: int, seed: list[int]) -> Design:
    sizes = _sizes_in_turn(players, pairs)
    present, (weight, unseen) = np.empty((len(sizes), players), bool), np.empty((2, len(sizes)))
    for size in np.unique(sizes).tolist():
        at = np.flatnonzero(sizes == size)
        present[at] = _draw(players, size, len(at), np.random.default_rng([*seed, size]))
        weight[at] = (1 if 2 * size == players else 2) / (size * (players - size) * len(at))
        unseen[at] = 1 - len(at) / _pairs_of_size(players, size)
    return Design(present, weight, unseen)


def draw_design(players: int, budget: int, seed: int) -> Design:
    """A design that identifies the values. That of a larger budget begins with the same pairs."""
    for attempt in itertools.count():
        least = _attempt(players, minimum_budget(players) // 2 - 1, [seed, 2, attempt]).present
        if np.linalg.matrix_rank(np.vstack([least, np.ones(players)])) == players:
            break
    return _attempt(players, budget // 2 - 1, [seed, 2, attempt])
