"""KernelSHAP: Shapley values as a weighted regression on sampled coalitions.

Regress the worth of a coalition on which players are in it, giving the coalitions of size s the
total weight ``1 / (s (d - s))``, and make the slopes add up to the prediction less the baseline.
On all coalitions the slopes are the Shapley values (Lundberg and Lee, 2017); on a sample they
estimate them. Three things make the sample go further:

- Each coalition comes with its complement (Covert and Lee, 2021, Improving KernelSHAP). Only the
  odd part of the game, ``(v(S) - v(not S)) / 2``, bears on the values, so a pair is one row.
- Every size gets as many pairs, drawn without replacement (Musco and Witter, 2025, Provably
  accurate Shapley value estimation via leverage score sampling).
- Where it pays, `gaussian_process` fits the interactions that a straight line would take as noise.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._parallel import spans
from whyfit._shapley.gaussian_process import OddProcess

# The process costs the cube of its pairs, for each panel.
_PROCESS_WORK = 12 * 512**3
_MAX_PROCESS_PAIRS = 1023


class KernelSHAP:
    """The coalitions to evaluate, and the regression on them, solved once for all rows."""

    @staticmethod
    def minimum_budget(players: int) -> int:
        """A pair for each free value, two to see the error, and the empty and full coalitions."""
        return min(2 * players + 4, 2**players)

    def __init__(self, players: int, budget: int, seed: int, fits: int | None) -> None:
        """`fits` is how many games share a row's effort on higher-order terms; None fits none."""
        design = draw_design(players, budget, seed)
        affordable = 0 if fits is None else round((_PROCESS_WORK / fits) ** (1 / 3))
        self.process_pairs = min(len(design.weight), _MAX_PROCESS_PAIRS, affordable)
        self.process = OddProcess(self.process_pairs + 1)
        self.coalitions = np.stack([design.present, ~design.present], axis=1).reshape(-1, players)
        self.unseen, self.weight = design.unseen, design.weight
        self.is_complete = not design.unseen.any()
        self.freedom = len(design.weight) - players + 1
        self.signs = np.where(design.present, 1.0, -1.0)
        # Centring solves for the departures from an equal split, so the sum is held exactly.
        self.tilt = self.signs.mean(axis=1)
        centred = self.signs - self.tilt[:, None]
        gram = (centred.T * design.weight) @ centred
        self.operator = np.linalg.solve(gram + gram.trace() / players**2, centred.T * design.weight)
        self.squared = self.operator**2
        self.leverage = np.einsum("rj,jr->r", centred, self.operator)

    def estimate(self, worth: Floats, gains: Floats, idle: Bools) -> tuple[Floats, Floats]:
        """Values and their variance, each ``[games, players]``.

        `worth` ``[games, coalitions]`` is that of `coalitions`, `gains` ``[games]`` is what the
        values must add up to, and `idle` ``[games, players]`` marks known null players.
        """
        odd = (worth[:, 0::2] - worth[:, 1::2]) / 2
        values, variance, misfit = self._linear(odd, gains)
        # Games that the line misses go to the process, together if their null players agree.
        alike: dict[bytes, list[int]] = {}
        for game in np.flatnonzero(misfit[:, 0] > 1e-12 * np.abs(odd).max(axis=1)).tolist():
            alike.setdefault(idle[game].tobytes(), []).append(game)
        for games in () if self.is_complete else alike.values():
            active = np.flatnonzero(~idle[games[0]])
            has_room = len(active) > 2 and self.process_pairs >= 2 * len(active) + 16
            for some in spans(len(games) if has_room else 0, self.process.games_at_once()):
                at = np.array(games[some])
                cells = np.ix_(at, active)
                worths = np.column_stack([gains[at] / 2, odd[at]])
                found = self._by_process(worths, active, values[at], variance[at], misfit[at])
                values[cells], variance[cells] = found
        # Null players get zero. What the sum then lacks goes to the least certain values.
        values[idle] = variance[idle] = 0
        spread = np.where(variance.any(axis=1, keepdims=True), variance, ~idle)
        total = spread.sum(axis=1, keepdims=True)
        values += (gains - values.sum(axis=1))[:, None] * spread / np.where(total > 0, total, 1)
        return values, variance

    def _by_process(
        self, odd: Floats, active: Ints, values: Floats, variance: Floats, misfit: Floats
    ) -> tuple[Floats, Floats]:
        """The `active` players' values, from the linear fit. `odd` starts with all players'."""
        # In a nearly additive game the process should see only what the linear fit left.
        size = np.maximum(10 * misfit, np.linalg.norm(values, axis=1, keepdims=True))
        # Indexing would lay several games out otherwise than one, and change the order of sums.
        start = values.take(active, axis=1) * (1 - 10 * misfit / size)
        strength = np.sqrt(values**2 + variance).take(active, axis=1) + 1e-9 * misfit
        signs = np.vstack([np.ones(len(active)), self.signs[:, active]])
        left = odd - (signs @ start[:, :, None])[:, :, 0] / 2
        found, variance = self.process.estimate(
            signs,
            left,
            np.append(0, self.unseen),
            self.process.tune(signs, left, strength),
            2 * self.operator[active, self.process_pairs :],
        )
        return start + found, variance

    def plain(self, worth: Floats, gains: Floats) -> Floats:
        """Values alone, and linear in the worth."""
        return self._linear((worth[:, 0::2] - worth[:, 1::2]) / 2, gains)[0]

    def _linear(self, odd: Floats, gains: Floats) -> tuple[Floats, Floats, Floats]:
        """Values, their sandwich variance, and the size ``[games, 1]`` of a typical residual."""
        half = gains[:, None] / 2
        slopes = (odd - half * self.tilt) @ self.operator.T + half / len(self.operator)
        squares, slack = (odd - slopes @ self.signs.T) ** 2, 1 - self.leverage
        typical = (squares @ self.weight)[:, None] / max(float(self.weight @ slack), 1e-12)
        # A pair that alone decides a value leaves no residual, so it is given the typical one.
        noise = np.where(slack > 1e-6, squares / np.maximum(slack, 1e-6), typical)
        return 2 * slopes, 4 * (noise * self.unseen) @ self.squared.T, np.sqrt(typical)


class PairedSample(NamedTuple):
    """Each row stands for a coalition and its complement."""

    present: Bools  # [pairs, players]
    weight: Floats  # [pairs]: the part of the Shapley kernel's mass that the pair stands for
    unseen: Floats  # [pairs]: the share of pairs of its size that were not drawn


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


def _attempt(players: int, pairs: int, seed: list[int]) -> PairedSample:
    """A design of that many pairs, which may fail to identify the values."""
    sizes = _sizes_in_turn(players, pairs)
    present, (weight, unseen) = np.empty((len(sizes), players), bool), np.empty((2, len(sizes)))
    for size in np.unique(sizes).tolist():
        at = np.flatnonzero(sizes == size)
        present[at] = _draw(players, size, len(at), np.random.default_rng([*seed, size]))
        weight[at] = (1 if 2 * size == players else 2) / (size * (players - size) * len(at))
        unseen[at] = 1 - len(at) / _pairs_of_size(players, size)
    return PairedSample(present, weight, unseen)


@functools.lru_cache(maxsize=4)
def draw_design(players: int, budget: int, seed: int) -> PairedSample:
    """A design that identifies the values. That of a larger budget begins with the same pairs."""
    fewest = KernelSHAP.minimum_budget(players)
    for attempt in itertools.count():
        least = _attempt(players, fewest // 2 - 1, [seed, 2, attempt]).present
        if np.linalg.matrix_rank(np.vstack([least, np.ones(players)])) == players:
            break
    return _attempt(players, budget // 2 - 1, [seed, 2, attempt])
