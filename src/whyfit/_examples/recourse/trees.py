"""The cheapest change for a tree ensemble: local search, then branch and bound."""

from functools import partial
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._examples.recourse.cuts import CutFinder
from whyfit._examples.recourse.descent import Descent
from whyfit._examples.recourse.goals import Goal
from whyfit._examples.recourse.insides import Found, Insides
from whyfit._examples.recourse.menu import Menu
from whyfit._examples.recourse.profile import Profile
from whyfit._examples.recourse.space import Space
from whyfit._kernels.recourse import bounding, routes
from whyfit._kernels.recourse.margin import Margin
from whyfit._kernels.trees.ensemble import LEAF
from whyfit._model.structure import TreeModel

_NODES_PER_UNIT = 2_000  # what one unit of the budget buys
_MOST_OPTIONS = 2_048
_MOST_ROUTES = 40_000_000
_FEW_COLUMNS = (4, 8)
_DESCENT_SHARE = 0.3  # of the budget, before the first bound


class _Prepared(NamedTuple):
    forest: routes.Forest
    nodes: Ints  # one for each split
    columns: list[int]  # those that the trees test; the forest numbers them from 0
    finder: CutFinder


def _prepare(model: TreeModel, profile: Profile) -> _Prepared:
    trees = model.trees
    inner = np.flatnonzero(trees.feature != LEAF)
    feature = trees.feature[inner]
    keys = np.array(
        [
            *(trees.bitset[inner], trees.missing_left[inner]),
            *(np.nan_to_num(trees.threshold[inner]), feature, model.inputs.owner[feature]),
        ]
    )
    order = np.lexsort(keys)
    is_first = np.ones(len(order), bool)
    is_first[1:] = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
    split = np.full(len(trees.feature), LEAF, np.int32)
    split[inner[order]] = np.cumsum(is_first) - 1
    nodes = inner[order[is_first]]
    columns, column = np.unique(model.inputs.owner[trees.feature[nodes]], return_inverse=True)
    extremes = routes.extremes_below(trees)
    first_split = np.searchsorted(column, np.arange(len(columns) + 1))
    forest = routes.Forest(
        trees.starts, trees.score, split, trees.right, extremes, trees.base, column, first_split
    )
    return _Prepared(forest, nodes, columns.tolist(), CutFinder(model, nodes, profile))


class TreeSearch:
    name = "branch and bound"

    def __init__(self, model: TreeModel, insides: Insides, space: Space, profile: Profile) -> None:
        if "trees" not in insides.kept:
            insides.kept["trees"] = _prepare(model, profile)
        prepared: _Prepared = insides.kept["trees"]
        self._space, self._margin, self._forest = space, insides.margin, prepared.forest
        self._rounding = model.precision * model.size
        axes = {at: space.axes[at] for at in prepared.columns}
        numeric = [at for at, axis in axes.items() if axis.levels is None and axis.size > 2]
        cuts = prepared.finder.cuts(space, numeric)
        self._complete = all(found.complete for found in cuts.values())
        self.offered = {
            at: cuts[at].offers(axis) if at in cuts else axis.values(2) for at, axis in axes.items()
        }
        self._most = int(np.clip(_MOST_ROUTES // max(1, len(prepared.nodes)), 64, _MOST_OPTIONS))
        self._menu = menu = Menu(space, self.offered, self._most)
        values = np.split(menu.value, menu.offsets[1:-1])[: len(axes)]
        inputs = model.inputs.of(space.side_by_side(prepared.columns, values, space.row))
        self.start_inputs = inputs[:1].copy()
        self._left = routes.left_options(model.trees, prepared.nodes, inputs)
        self._work, self._limit = 0, 0.0
        self._guesses: dict[tuple[int, int], Found] = {}

    def guess(self, budget: int) -> Found:
        """The cheapest row, with ties and rounding given the benefit of the doubt."""
        key = budget, len(self._space.avoided)
        if key not in self._guesses:
            if self._space.avoided:
                self._menu = Menu(self._space, self.offered, self._most)
            margin = self._margin.narrowed(-self._rounding)
            self._guesses[key] = self._search(margin, budget * _NODES_PER_UNIT)
        return self._guesses[key]

    def cheapest(self, goal: Goal, budget: int) -> Found:
        """Ties and rounding are for the model itself to settle; if it disagrees, they are out."""
        found = self.guess(budget)
        if found.row is None or goal.met(found.row[None])[0]:
            return found
        found = self._search(self._margin.narrowed(self._rounding), budget * _NODES_PER_UNIT)
        return found if found.row is None or goal.met(found.row[None])[0] else Found(None, False)

    def _search(self, margin: Margin, work: int) -> Found:
        menu = self._menu
        self._work = 0
        self._limit = work * _DESCENT_SHARE
        descent = Descent(menu, partial(self._sweep, margin))
        descent.run()
        # A search of all columns that runs out of budget has seen one corner; a search of the few
        # most promising ones may finish.
        self._limit = work
        for few in _FEW_COLUMNS:
            if 1.5 * few <= (menu.counts > 1).sum():
                chosen = np.zeros(len(menu.columns), bool)
                chosen[np.argsort(-descent.promise, kind="stable")[:few]] = True
                if descent.best is not None:
                    chosen |= descent.best != menu.origin
                self._bound(margin, descent, chosen, work // 6)
        everything = np.ones(len(menu.columns), bool)
        finished = self._bound(margin, descent, everything, max(work // 10, work - self._work))
        proved = finished and self._complete and bool(descent.cost <= menu.horizon)
        return Found(None if descent.best is None else menu.rows(descent.best[None])[0], proved)

    def _sweep(self, margin: Margin, point: Ints, options: Ints) -> tuple[float, Floats] | None:
        if self._work >= self._limit:
            return None
        menu, scores = self._menu, self._forest.base.copy()
        wanted, shifts = np.zeros(len(menu.cost), bool), np.zeros((len(menu.cost), len(scores)))
        wanted[options] = True
        ranks, seen = point - menu.origin, np.full(len(point), -1)
        visited = routes.add_single_moves(
            self._forest, self._left, menu.offsets, ranks, wanted, seen, scores, shifts
        )
        self._work += visited + 10 * _NODES_PER_UNIT + 4 * len(wanted)
        gaps = margin.gaps(np.vstack([scores, scores + shifts[options]]))
        return float(gaps[0]), gaps[1:]

    def _bound(self, margin: Margin, descent: Descent, movable: Bools, work: int) -> bool:
        menu, words = self._menu, self._left.shape[1]
        bits = np.arange(64 * words) < np.where(movable, menu.counts, 1)[:, None]
        allowed = np.packbits(bits, axis=1, bitorder="little").view("<i8").astype(np.int64)
        choices = bounding.Choices(
            self._left,
            menu.offsets,
            menu.cost,
            menu.free.astype(np.int64),
            menu.avoided,
            menu.spare,
        )
        scratch, best = bounding.scratch_for(self._forest, choices, allowed), np.full(len(bits), -1)
        ceiling = float(descent.cost)
        finished = bounding.search(self._forest, choices, margin, scratch, ceiling, work, best)
        self._work += int(scratch.work[0])
        if (best >= 0).all() and len(best):
            descent.trim(menu.origin + best)
        return finished
