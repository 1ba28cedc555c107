"""A finite choice of values for each column."""

from collections.abc import Mapping

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._examples.recourse.space import Space


class Menu:
    """Options of the listed columns, end to end, and cheapest first within each.

    A *point* holds one option for each listed column. A column's first option is its start. A
    column keeps at most `most` options, and none that was dropped costs less than `horizon`.
    """

    def __init__(self, space: Space, offered: Mapping[int, Floats], most: int = 2**30) -> None:
        self.space, self.columns = space, np.array(list(offered), np.int64)
        self.horizon = np.inf
        values, costs = [np.empty(0)], [np.empty(0)]
        for at, cells in offered.items():
            axis, start = space.axes[at], space.start[at : at + 1]
            cells = np.unique(cells[cells != start[0]])
            prices = axis.costs(cells)
            order = np.argsort(prices, kind="stable")
            if len(order) >= most:
                near = most * 3 // 4
                self.horizon = min(self.horizon, prices[order[near]])
                far = np.linspace(near, len(order) - 1, most - near - 1).astype(int)
                order = np.concatenate([order[:near], order[far]])
            values.append(np.concatenate([start, cells[order]]))
            costs.append(np.append(0.0 if axis.stays else axis.costs(start), prices[order]))
        self.counts = np.array([len(cells) for cells in values[1:]], np.int64)
        self.offsets = np.append(0, np.cumsum(self.counts))
        self.value, self.cost = np.concatenate(values), np.concatenate(costs)
        self.owner = np.repeat(np.arange(len(offered)), self.counts)
        self.free = ~space.forced[self.columns]
        self.spare = space.max_changes - int(space.forced.sum())
        self.origin: Ints = self.offsets[:-1]
        self.moves = self.free[self.owner] & (np.arange(len(self.cost)) > self.origin[self.owner])
        listed = [c for c in space.avoided if np.isin(c, self.columns).all()]
        flags = np.array([np.isin(self.columns, c) for c in listed], np.int64)
        self.avoided = flags.reshape(len(listed), len(offered))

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
        changed = point.copy()
        changed[self.owner[option]] = option
        return changed
