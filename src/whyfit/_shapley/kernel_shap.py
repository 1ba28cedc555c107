"""The kernel estimator: Shapley values as a weighted regression on sampled coalitions."""

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._attribution.coalitions import draw_design, minimum_budget
from whyfit._kernels.odd_process import OddProcess
from whyfit._parallel import spans

# The process costs the cube of its pairs, for each panel.
_PROCESS_WORK = 12 * 512**3
_MAX_PROCESS_PAIRS = 1023


class Regression:
    """Fits the odd part of a game, ``(v(S) - v(not S)) / 2``, which alone bears on the values."""

    minimum_budget = staticmethod(minimum_budget)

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
        """Values and their variance, for some games: from the worth of `coalitions` in each."""
        odd = (worth[:, 0::2] - worth[:, 1::2]) / 2
        values, variance, misfit = self._linear(odd, gains)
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
