"""Greedy local search over a finite grid of values, one column at a time.

From the start, it takes the move that closes most of the gap per unit of cost until the goal is
met, and then takes back whatever it can. That proves nothing, but it is usually near the optimum,
and so gives branch and bound a tight first incumbent.
"""

from collections.abc import Callable, Mapping

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._counterfactuals.space import SearchSpace

# The gaps of a point and of its taking each of some options; None once the budget is spent.
Sweep = Callable[[Ints, Ints], tuple[float, Floats] | None]

_MOST_STEPS = 60
_SHARES = (0.15, 0.5)  # of the gap, that a step should close
_CHEAPER = 1 - 1e-9


class CandidateGrid:
    """The *options* of the listed columns, end to end, and cheapest first within each.

    `value`, `cost` and `owner` have an entry for each option, and `offsets` says where each
    column's begin. A *point* is a row on the grid: the index of one option for each listed column.
    A column's first option is its start, so `origin` is the point that changes nothing. A column
    keeps at most `most` options; an answer is only proved if it costs no more than
    `cheapest_dropped`.
    """

    def __init__(
        self, space: SearchSpace, candidates: Mapping[int, Floats], most: int = 2**30
    ) -> None:
        self.space, self.columns = space, np.array(list(candidates), np.int64)
        self.cheapest_dropped = np.inf
        values, costs = [np.empty(0)], [np.empty(0)]
        for at, cells in candidates.items():
            axis, start = space.axes[at], space.start[at : at + 1]
            cells = np.unique(cells[cells != start[0]])
            prices = axis.costs(cells)
            order = np.argsort(prices, kind="stable")
            # Keep all of the cheapest, and an even spread of the rest.
            if len(order) >= most:
                near = most * 3 // 4
                self.cheapest_dropped = min(self.cheapest_dropped, prices[order[near]])
                far = np.linspace(near, len(order) - 1, most - near - 1).astype(int)
                order = np.concatenate([order[:near], order[far]])
            values.append(np.concatenate([start, cells[order]]))
            costs.append(np.append(0.0 if axis.stays else axis.costs(start), prices[order]))
        self.counts = np.array([len(cells) for cells in values[1:]], np.int64)
        self.offsets = np.append(0, np.cumsum(self.counts))
        self.value, self.cost = np.concatenate(values), np.concatenate(costs)
        self.owner = np.repeat(np.arange(len(candidates)), self.counts)
        self.free = ~space.forced[self.columns]
        self.spare = space.max_changes - int(space.forced.sum())
        self.origin: Ints = self.offsets[:-1]
        # For each option, whether taking it uses up one of the `spare` changes.
        self.moves = self.free[self.owner] & (np.arange(len(self.cost)) > self.origin[self.owner])
        listed = [c for c in space.avoided if np.isin(c, self.columns).all()]
        flags = np.array([np.isin(self.columns, c) for c in listed], np.int64)
        self.avoided = flags.reshape(len(listed), len(candidates))

    def rows(self, points: Ints) -> Floats:
        rows = np.tile(self.space.start, (len(points), 1))
        rows[:, self.columns] = self.value[points]
        return rows

    def neighbours(self, point: Ints) -> Floats:
        """For each option, the cost of the point if it took it; infinite where it may not."""
        moved = self.moves[point]
        costs: Floats = self.cost[point].sum() + self.cost - self.cost[point][self.owner]
        added = self.moves & ~moved[self.owner]
        barred = added & (moved.sum() >= self.spare)
        for columns in self.avoided.astype(bool):
            if (columns & ~moved).sum() == 1:
                barred |= added & columns[self.owner]
        costs[barred] = costs[point] = np.inf
        return costs

    def taking(self, point: Ints, option: int) -> Ints:
        """The point with one column moved to this option."""
        changed = point.copy()
        changed[self.owner[option]] = option
        return changed


class LocalSearch:
    """`best` is the cheapest point seen that reaches the goal, and `promise` ranks the columns."""

    def __init__(self, grid: CandidateGrid, sweep: Sweep, ceiling: float = np.inf) -> None:
        self._grid, self._sweep = grid, sweep
        self.best: Ints | None = None
        self.cost = ceiling
        self.promise = np.zeros(len(grid.columns))

    def run(self) -> None:
        """Climb from the start, then try to do without each change of the best point in turn."""
        grid = self._grid
        for share in _SHARES:
            self._climb(grid.origin, share)
        improved = True
        while improved and self.best is not None:
            before, point = self.cost, self.best
            changed = np.flatnonzero(point != grid.origin)
            for column in changed[np.argsort(-grid.cost[point[changed]], kind="stable")]:
                self._climb(grid.taking(point, grid.origin[column]), _SHARES[0], barred=column)
            improved = self.cost < before

    def trim(self, point: Ints) -> None:
        """Take a point that reaches the goal, and make it cheaper while it still does."""
        grid = self._grid
        for _ in range(_MOST_STEPS):
            cost = grid.cost[point].sum()
            if cost < self.cost * _CHEAPER or (self.best is None and cost <= self.cost):
                self.best, self.cost = point, cost
            costs = grid.neighbours(point)
            options = np.flatnonzero(costs < cost * _CHEAPER)
            swept = self._sweep(point, options)
            if swept is None or not (swept[1] <= 0).any():
                return
            options = options[swept[1] <= 0]
            point = grid.taking(point, options[costs[options].argmin()])

    def _climb(self, point: Ints, share: float, barred: int = -1) -> None:
        """Move greedily until the goal is met, and `trim` the result. The `barred` column stays.

        Small steps of good value can lead nowhere, so a step must close `share` of the gap, or
        nearly as much as the best step does.
        """
        grid, finished, ceiling = self._grid, None, self.cost * 1.5
        for _ in range(_MOST_STEPS):
            costs = grid.neighbours(point)
            options = np.flatnonzero((costs < ceiling) & (grid.owner != barred))
            swept = self._sweep(point, options)
            if swept is None:
                break
            (gap, gaps), costs = swept, costs[options]
            if gap <= 0:
                finished = point
                break
            # One move can finish. Keep it, and go on only with what could be cheaper.
            if (gaps <= 0).any():
                at = np.where(gaps <= 0, costs, np.inf).argmin()
                finished, ceiling = grid.taking(point, options[at]), costs[at] * _CHEAPER
            useful = (gaps > 0) & (gaps < gap) & (costs < ceiling)
            if not useful.any():
                break
            options, costs = options[useful], costs[useful]
            gains = 1 - gaps[useful] / gap
            worth = gains / np.maximum(costs - grid.cost[point].sum(), 1e-12 * costs + 1e-300)
            np.maximum.at(self.promise, grid.owner[options], gains / (costs + 1e-300))
            # With few changes left, each must close its share of the gap.
            least = max(share, 1 / max(1, grid.spare - int(grid.moves[point].sum())))
            large = gains >= min(least, gains.max() * (1 if least > share else 2 * share))
            point = grid.taking(point, options[np.where(large, worth, 0).argmax()])
        if finished is not None:
            self.trim(finished)
