"""A cheap change for any model, found by asking it about batches of rows.

If the budget covers every allowed row, they are tried in order of cost, which proves the answer.
Otherwise there are four stages: local search on a coarse grid; line searches that draw the best row
back towards the start; the same from real rows that meet the goal, in case the first basin was a
poor one; and random trades of one column against another.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._counterfactuals.gaps import gaps_from
from whyfit._counterfactuals.local_search import CandidateGrid, LocalSearch
from whyfit._counterfactuals.profile import Profile
from whyfit._counterfactuals.score_goal import Found
from whyfit._counterfactuals.space import SearchSpace
from whyfit._predictor.goals import Goal, Range

_MOST_CELLS = 4_000_000  # in one batch of candidates
_LINE = np.linspace(0, 1, 17)[:-1]
_SEEDS = 2
_JITTERS = 8
_MOST_POLISHES = 20


class BlackBoxSearch:
    """One search. Every row that is tried passes through `_gaps`, which keeps the cheapest."""

    name = "batched search"

    def __init__(
        self, space: SearchSpace, profile: Profile, goal: Goal, budget: int, seed: int
    ) -> None:
        self._space, self._profile, self._goal = space, profile, goal
        self._budget = self._left = budget
        self._random = np.random.default_rng(seed)
        self._best: Floats | None = None
        self._cost = math.inf
        self._batch = max(16, min(budget // 10, _MOST_CELLS // len(space.row)))

    def cheapest(self, hints: Sequence[Floats], candidates: Mapping[int, Floats]) -> Found:
        """`hints` are rows to start from, and `candidates` are values known to matter."""
        space = self._space
        sizes = (space.axes[at].size + (space.axes[at].levels is not None) for at in space.movable)
        if math.prod(min(size, 1e9) * 1.0 for size in sizes) <= self._left and self._enumerate():
            return Found(self._best, True)
        grid = CandidateGrid(
            space, {at: self._candidates(at, candidates.get(at)) for at in space.movable}
        )
        goal = self._goal
        if isinstance(goal, Range) and math.isfinite(goal.high - goal.low) and not goal.leave:
            # A coarse grid can jump over a narrow range, so pass its near edge and come back.
            rises = goal.answers(space.start[None])[0] < goal.low
            passing = replace(goal, high=math.inf) if rises else replace(goal, low=-math.inf)
            beyond = BlackBoxSearch(space, self._profile, passing, self._left // 2, 0)
            row = beyond.cheapest(hints, candidates).row
            self._left -= beyond._budget - beyond._left + 1
            hints = [*hints, *([] if row is None else [row])]
        self._gaps(np.array([space.start, *hints]))
        LocalSearch(
            grid, lambda point, options: self._sweep(grid, point, options), self._cost
        ).run()
        self._polish(self._best)
        polished = self._cost
        for row in self._seeds(grid):
            self._polish(row)
        for turn in range(_JITTERS):
            self._jitter(grid, hints, 0.6**turn)
        if self._cost < polished:
            self._polish(self._best)
        return Found(self._best, False)

    def _gaps(self, rows: Floats) -> Floats:
        """Infinite for rows that are not allowed, or for which no budget is left."""
        space, gaps = self._space, np.full(len(rows), np.inf)
        asked = np.flatnonzero(space.fits(rows))
        asked = asked[space.obeys_rule(rows[asked])][: max(0, self._left)]
        self._left -= max(1, len(asked))
        if len(asked):
            gaps[asked] = gaps_from(self._goal, rows[asked])
            costs = np.where(gaps <= 0, space.costs(rows), np.inf)
            if costs.min() < self._cost:
                self._best, self._cost = rows[costs.argmin()].copy(), float(costs.min())
        return gaps

    def _enumerate(self) -> bool:
        """Try every allowed row, cheapest first; returns whether the budget sufficed."""
        space = self._space
        grid = CandidateGrid(space, {at: space.axes[at].values(self._left) for at in space.movable})
        total = math.prod(grid.counts.tolist())
        if total > self._left:
            return False
        # Count through the grid in mixed radix.
        strides = np.cumprod(np.append(1, grid.counts))[:-1]
        points = grid.origin + np.arange(total)[:, None] // strides % grid.counts
        points = points[np.argsort(grid.cost[points].sum(axis=1), kind="stable")]
        for start in range(0, total, self._batch):
            if self._best is None:
                self._gaps(grid.rows(points[start : start + self._batch]))
        return True

    def _candidates(self, at: int, known: Floats | None) -> Floats:
        """A coarse grid for one column, denser near its cell, with the cheapest `known` values."""
        axis = self._space.axes[at]
        count = int(np.clip(self._budget // (30 * len(self._space.movable)), 4, 24))
        if axis.levels is not None or axis.size <= count:
            return axis.values(count)
        shares = np.geomspace(0.03, 1, count // 2)
        ends = np.array([axis.low, axis.high]) - axis.anchor
        values = [axis.anchor + np.outer(ends, shares).ravel(), np.array([axis.anchor])]
        if known is not None:
            values.append(known[np.argsort(axis.costs(known), kind="stable")[:count]])
        return np.asarray(axis.nearest(np.concatenate(values)))

    def _sweep(
        self, grid: CandidateGrid, point: Ints, options: Ints
    ) -> tuple[float, Floats] | None:
        """The `Sweep` of a local search, with the model called on each neighbour."""
        reserve = self._budget * (0.4 if self._cost < math.inf else 0.2)  # for the later stages
        if not len(point) or self._left - len(options) < reserve:
            return None
        gaps, options = [], np.append(point[0], options)
        for start in range(0, len(options), self._batch * 4):
            part = options[start : start + self._batch * 4]
            rows = np.repeat(grid.rows(point[None]), len(part), axis=0)
            rows[np.arange(len(part)), grid.columns[grid.owner[part]]] = grid.value[part]
            gaps.append(self._gaps(rows))
        every = np.minimum(np.concatenate(gaps), 1e300)
        return float(every[0]), every[1:]

    def _seeds(self, grid: CandidateGrid) -> Floats:
        """Rows that reach the goal, drawn from the data or else at random, cheapest first."""
        space, data, random = self._space, self._goal.model.data, self._random
        size = self._batch // 2
        rows = self._allowed(data[random.permutation(len(data))[:size]])
        for _ in range(8):
            rows = self._thinned(rows)
            rows = rows[self._gaps(rows) <= 0]
            if len(rows) or self._best is not None or self._left <= 0:
                break
            rows = grid.rows(
                grid.origin + random.integers(grid.counts, size=(size, len(grid.counts)))
            )
        return np.asarray(rows[np.argsort(space.costs(rows), kind="stable")[:_SEEDS]])

    def _allowed(self, rows: Floats) -> Floats:
        """Each cell moved to an allowed value nearby, or else back to its start."""
        space, allowed = self._space, np.tile(self._space.start, (len(rows), 1))
        for at in np.flatnonzero(((rows != space.start) & np.isfinite(rows)).any(axis=0)).tolist():
            axis, cells = space.axes[at], rows[:, at]
            if axis.levels is not None:
                allowed[:, at] = np.where(np.isin(cells, axis.levels), cells, space.start[at])
            elif axis.size:
                moved = np.isfinite(cells) & (cells != space.start[at])
                allowed[moved, at] = axis.nearest(cells[moved])
        return allowed

    def _thinned(self, rows: Floats) -> Floats:
        """Undo changes at random, until rows have few enough and no avoided set."""
        space = self._space
        luck = np.where(space.changed(rows), self._random.random(rows.shape), 2.0)
        for columns in space.avoided:
            luck[np.arange(len(rows)), columns[luck[:, columns].argmax(axis=1)]] = 2.0
        luck[:, space.forced] = -1.0
        last = np.partition(luck, space.max_changes - 1, axis=1)[:, [space.max_changes - 1]]
        return np.where((luck <= last) & (luck < 2), rows, space.start)

    def _polish(self, row: Floats | None) -> None:
        """Draw a row that reaches the goal back towards the start, for as long as it still does."""
        space, reach, matters = self._space, 1.0, np.zeros(len(self._space.row))
        for _ in range(_MOST_POLISHES):
            if row is None or self._left <= 0 or reach < 1e-6:
                return
            changed = np.flatnonzero(space.changed(row) & (row != space.start))
            before = space.costs(row)
            if not len(changed) or (reach < 0.05 and before > 1.2 * self._cost):
                return
            shares = 1 - reach * (1 - _LINE if len(changed) <= 16 else np.ones(1))
            # Each change alone, then many at once, beginning with those that mattered least.
            ranks = np.argsort(np.argsort(matters[changed], kind="stable"))
            counts = np.unique(np.geomspace(2, len(changed), 12).round())
            singles = self._drawn_back(row, np.eye(len(changed), dtype=bool), changed, shares)
            several = self._drawn_back(row, ranks < counts[:, None], changed, shares[:1])
            tried = np.vstack([singles, several])
            costs, gaps = space.costs(tried), np.full(len(tried), np.inf)
            if not (costs < before).any():
                return
            gaps[costs < before] = self._gaps(tried[costs < before])
            alone = gaps[: len(singles)].reshape(len(changed), -1)
            matters[changed] = alone[:, 0]
            if (gaps <= 0).any():
                row = tried[np.where(gaps <= 0, costs, np.inf).argmin()]
            # Once at most one column can still give way, look closer to the row.
            if (alone <= 0).any(axis=1).sum() < 2:
                reach /= len(shares) - 1 if len(shares) > 1 else 2

    def _drawn_back(self, row: Floats, masks: Bools, changed: Ints, shares: Floats) -> Floats:
        """For each mask and share, the row with only that share of the masked changes kept."""
        space = self._space
        kept = np.where(masks[:, None, :], shares[None, :, None], 1.0).reshape(-1, len(changed))
        rows = np.tile(row, (len(kept), 1))
        for at, share in zip(changed, kept.T, strict=True):
            axis, less = space.axes[at], share < 1
            if axis.levels is None:
                rows[less, at] = axis.nearest(axis.anchor + share[less] * (row[at] - axis.anchor))
            rows[share <= (0 if axis.levels is None else shares[0]), at] = space.start[at]
        return rows

    def _jitter(self, grid: CandidateGrid, hints: Sequence[Floats], size: float) -> None:
        """Try cheaper rows around the best, which trade one column against another."""
        space, random = self._space, self._random
        centre = self._best if self._best is not None else hints[0] if hints else None
        count = min(self._batch, self._left // 3)
        if centre is None or count < 4:
            return
        rows = np.tile(centre, (count, 1))
        for at in np.flatnonzero(space.changed(centre)).tolist():
            axis = space.axes[at]
            if axis.levels is None:
                rows[:, at] += (centre[at] - axis.anchor) * size * random.normal(size=count)
            rows[random.random(count) < 0.2 * size, at] = space.start[at]
        cheap = np.flatnonzero(grid.cost < self._cost)
        for share in (0.5, 0.15):
            picked = np.flatnonzero(random.random(count) < share)
            options = random.choice(cheap, len(picked)) if len(cheap) else picked[:0]
            rows[picked[: len(options)], grid.columns[grid.owner[options]]] = grid.value[options]
        rows = self._allowed(rows)
        self._gaps(rows[space.costs(rows) < self._cost][: count // 3 + 1])
