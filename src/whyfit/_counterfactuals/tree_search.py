"""The cheapest change for a tree ensemble: local search, then branch and bound.

Along any column the trees are constant between thresholds, so only one value of each stretch needs
trying: the one nearest to the row. That makes the problem finite. Thresholds are in the units of
the model's inputs, so `CutFinder` first locates them in the column's own.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._counterfactuals import branch_and_bound
from whyfit._counterfactuals.axis import Axis, Lattice
from whyfit._counterfactuals.forest import Forest, add_single_moves, extremes_below, left_options
from whyfit._counterfactuals.local_search import CandidateGrid, LocalSearch
from whyfit._counterfactuals.margin import Margin
from whyfit._counterfactuals.profile import Profile
from whyfit._counterfactuals.score_goal import Checked, Found, ScoreGoal
from whyfit._counterfactuals.search_state import Choices, Terms, scratch_for
from whyfit._counterfactuals.space import SearchSpace
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._predictor.goals import Goal
from whyfit._predictor.structure import Structure
from whyfit._trees.ensemble import LEAF

_ALL_PROBED = 4_096
_PROBES = 128
_MOST_PROBES = 100_000
_MOST_ROUNDS = 64
NODES_PER_UNIT = 2_000  # what one unit of the budget buys
_MOST_OPTIONS = 2_048
_MOST_ROUTES = 40_000_000
_FEW_COLUMNS = (4, 8)
_LOCAL_SHARE = 0.3  # of the budget, before the first bound


class Cuts(NamedTuple):
    """Between `low` and `high`, the trees tell each of `below` from the next value, `above`."""

    low: float
    high: float
    lattice: Lattice
    below: Floats
    above: Floats
    complete: bool  # false if an input turns back on itself, so that cuts may hide between probes

    def candidates(self, axis: Axis) -> Floats:
        """The allowed value nearest to the anchor in each stretch between cuts."""
        lattice, anchor = axis.lattice, axis.anchor
        rising, falling = self.above > anchor, self.below < anchor
        values = [lattice.past(self.below[rising], 1), lattice.past(self.above[falling], -1)]
        if lattice != self.lattice:
            values += [lattice.snap(self.above[rising], 1), lattice.snap(self.below[falling], -1)]
        if axis.fee:  # a gap may be filled with the anchor itself
            values.append(np.array([axis.nearest(anchor)]))
        cells = np.concatenate(values)
        return np.asarray(np.clip(cells, axis.low, axis.high))


class CutFinder:
    """Finds cuts by calling the model's own preprocessing, all columns at once, and keeps them.

    Preprocessing cannot be inverted in general, so this is a root search. Wherever two neighbouring
    probes fall on different sides of a threshold, more are put between them, by interpolation and
    by bisection, until the two are neighbours on the lattice.
    """

    def __init__(self, model: Structure, nodes: Ints, profile: Profile) -> None:
        """`nodes` has one node for each distinct split, sorted by input within a column."""
        self._model, self._profile = model, profile
        trees, owner = model.trees, model.inputs.owner
        self._known: dict[int, Cuts] = {}
        self._tests: dict[int, list[tuple[int, Floats | None]]] = {}
        for group in np.split(nodes, np.flatnonzero(np.diff(trees.feature[nodes])) + 1):
            if len(group):
                at, coded = int(trees.feature[group[0]]), (trees.bitset[group] >= 0).any()
                thresholds = None if coded else np.unique(trees.threshold[group])
                self._tests.setdefault(int(owner[at]), []).append((at, thresholds))

    def cuts(self, space: SearchSpace, columns: list[int]) -> dict[int, Cuts]:
        """The cuts of these columns, over at least the range that `space` allows."""
        # Another thread may store cuts for its own span meanwhile, so this call keeps a copy.
        known = self._known.copy()
        spans = {
            at: span
            for at in columns
            if (span := self._unsearched(space, at, known.get(at))) is not None
        }
        probes = {at: self._first_probes(at, span) for at, span in spans.items()}
        for turn in range(_MOST_ROUNDS):
            if not probes:
                break
            matrix = space.side_by_side(list(probes), list(probes.values()), space.row)
            inputs = self._model.inputs.of(matrix)
            for at, points in list(probes.items()):
                span = spans[at]
                differs, guesses, steady = self._compare(at, points, inputs[: len(points)])
                below, above = points[:-1][differs], points[1:][differs]
                wide = span.lattice.past(below, 1) < above
                if wide.any() and len(points) < _MOST_PROBES and turn < _MOST_ROUNDS - 1:
                    near = np.concatenate([guesses, (below[wide] + above[wide]) / 2])
                    ends = [span.lattice.snap(near, 1), span.lattice.past(near, -1)]
                    more = np.clip(np.concatenate(ends), span.low, span.high)
                    # Probes inside a stretch have done their work, unless the input turns.
                    kept = np.concatenate([below, above]) if steady else points
                    probes[at] = np.union1d(kept, more)
                    continue
                complete = not wide.any() and (steady or span.size <= _ALL_PROBED)
                known[at] = Cuts(span.low, span.high, span.lattice, below, above, complete)
                del probes[at]
        self._known.update({at: known[at] for at in spans})
        return {at: known[at] for at in columns}

    def _unsearched(self, space: SearchSpace, at: int, known: Cuts | None) -> Axis | None:
        """The span to search, on the column's own lattice; None if its cuts are known."""
        axis, profile = space.axes[at], self._profile
        low, high = min(axis.low, axis.anchor), max(axis.high, axis.anchor)
        lattice = profile.lattice(at, axis.anchor, *axis.lattice.at(np.arange(2)))
        low, high = min(low, profile.low[at]), max(high, profile.high[at])
        # Cuts from a wider span would serve, but the answer would then depend on earlier rows.
        if known is not None and (known.low, known.high, known.lattice) == (low, high, lattice):
            return None
        return Axis(np.nan, True, 0.0, None, 0.0, low, low, high, lattice)

    def _first_probes(self, at: int, span: Axis) -> Floats:
        if span.size <= _ALL_PROBED:
            return span.values(_ALL_PROBED)
        # Zero is special to sparse matrices and to LightGBM.
        marks = np.nan_to_num(np.append(self._profile.marks[:, at], 0.0))
        return np.union1d(span.values(_PROBES), np.clip(marks, span.low, span.high))

    def _compare(self, at: int, points: Floats, inputs: Floats) -> tuple[Bools, Floats, bool]:
        """What the `inputs` at a column's probes show.

        Returns which neighbours the trees tell apart, where cuts would lie if inputs were straight
        between probes, and whether every input only rises or only falls.
        """
        differs, guesses, steady = np.zeros(len(points) - 1, bool), [np.empty(0)], True
        for place, thresholds in self._tests[at]:
            cells = inputs[:, place]
            known = np.isfinite(cells)
            bins = cells if thresholds is None else np.searchsorted(thresholds, cells)
            differs |= np.diff(np.where(np.isnan(cells), -1, bins)) != 0
            rises = np.diff(cells[known])
            way = 1 if (rises >= 0).all() else -1
            if thresholds is None or (way * rises < 0).any() or np.isnan(cells).sum() > 1:
                steady = False
            elif known.any() and len(thresholds) < _MOST_PROBES:
                guesses.append(np.interp(way * thresholds, way * cells[known], points[known]))
        return differs, np.concatenate(guesses), steady


class _IndexedTrees(NamedTuple):
    forest: Forest
    nodes: Ints  # one for each split
    columns: list[int]  # those that the trees test; the forest numbers them from 0
    finder: CutFinder


@per_predictor
def _indexed(_: BoundModel, scores: Checked, profile: Profile) -> _IndexedTrees:
    """Number the distinct splits by column, so that each is evaluated once for all its nodes."""
    model, trees = scores.structure, scores.structure.trees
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
    extremes = extremes_below(trees)
    first_split = np.searchsorted(column, np.arange(len(columns) + 1))
    forest = Forest(
        trees.starts, trees.score, split, trees.right, extremes, trees.base, column, first_split
    )
    return _IndexedTrees(forest, nodes, columns.tolist(), CutFinder(model, nodes, profile))


class TreeSearch:
    """One row's grid of candidates, with the way that each goes at each split.

    The model may have linear terms too, such as an offset, but only on columns that cannot move.
    `BlendSearch` is for those that can.
    """

    name = "branch and bound"

    def __init__(
        self, goal: Goal, restated: ScoreGoal, space: SearchSpace, profile: Profile
    ) -> None:
        model, indexed = restated.scores.structure, _indexed(goal.model, restated.scores, profile)
        self._space, self._margin = space, restated.margin
        axes = {at: space.axes[at] for at in indexed.columns}
        numeric = [at for at, axis in axes.items() if axis.levels is None and axis.size > 2]
        cuts = indexed.finder.cuts(space, numeric)
        self._complete = all(found.complete for found in cuts.values())
        self.candidates: dict[int, Floats] = {}
        for at, axis in axes.items():
            cells = cuts[at].candidates(axis) if at in cuts else axis.values(2)
            self.candidates[at] = cells[~np.isin(cells, axis.codes)] if axis.codes else cells
        self._most = int(np.clip(_MOST_ROUTES // max(1, len(indexed.nodes)), 64, _MOST_OPTIONS))
        self._model, self._indexed = model, indexed
        self._work, self._limit = 0, 0.0
        self._guesses: dict[tuple[int, int], Found] = {}
        self._lay_out()

    def _lay_out(self) -> Floats:
        """Make the grid of the candidates. Returns the inputs of its options, by rank."""
        model, indexed, space = self._model, self._indexed, self._space
        self._grid = grid = CandidateGrid(space, self.candidates, self._most)
        values = np.split(grid.value, grid.offsets[1:-1])[: len(self.candidates)]
        inputs = model.inputs.of(space.side_by_side(list(self.candidates), values, space.row))
        self.start_inputs = inputs[:1].copy()
        # The linear terms at the start are a constant of this row.
        weighted = np.flatnonzero(model.weights.any(axis=1))
        terms = np.vstack([inputs[0, weighted, None] * model.weights[weighted], model.intercept])
        self._forest = indexed.forest._replace(base=indexed.forest.base + terms.sum(axis=0))
        self._rounding = model.precision * (model.size + np.abs(terms).sum(axis=0).max())
        self._left = left_options(model.trees, indexed.nodes, inputs)
        self._terms = Terms.none(model.n_scores)
        return inputs

    def guess(self, budget: int) -> Found:
        """The cheapest row, with ties and rounding given the benefit of the doubt."""
        key = budget, len(self._space.avoided)
        if key not in self._guesses:
            if self._space.avoided:
                self._grid = CandidateGrid(self._space, self.candidates, self._most)
            margin = self._margin.narrowed(-self._rounding)
            self._guesses[key] = self._search(margin, budget * NODES_PER_UNIT)
        return self._guesses[key]

    def cheapest(self, goal: Goal, budget: int) -> Found:
        """Ties and rounding are for the model itself to settle; if it disagrees, they are out."""
        found = self.guess(budget)
        if found.row is None or goal.met(found.row[None])[0]:
            return found
        found = self._search(self._margin.narrowed(self._rounding), budget * NODES_PER_UNIT)
        return found if found.row is None or goal.met(found.row[None])[0] else Found(None, False)

    def _search(self, margin: Margin, work: int) -> Found:
        """The cheapest row within `margin` that `work` visits of nodes can find."""
        grid, local = self._grid, self._first_tries(margin, work)
        everything = np.ones(len(grid.columns), bool)
        finished = self._bound(margin, local, everything, max(work // 10, work - self._work))
        proved = finished and self._complete and bool(local.cost <= grid.cheapest_dropped)
        return Found(None if local.best is None else grid.rows(local.best[None])[0], proved)

    def _first_tries(self, margin: Margin, work: int) -> LocalSearch:
        grid = self._grid
        self._work = 0
        self._limit = work * _LOCAL_SHARE
        local = LocalSearch(grid, partial(self._sweep, margin))
        local.run()
        # A search of all columns that runs out of budget has seen one corner; a search of the few
        # most promising ones may finish.
        self._limit = work
        for few in _FEW_COLUMNS:
            if 1.5 * few <= (grid.counts > 1).sum():
                chosen = np.zeros(len(grid.columns), bool)
                chosen[np.argsort(-local.promise, kind="stable")[:few]] = True
                if local.best is not None:
                    chosen |= local.best != grid.origin
                self._bound(margin, local, chosen, work // 6)
        return local

    def _sweep(self, margin: Margin, point: Ints, options: Ints) -> tuple[float, Floats] | None:
        """The `Sweep` of a local search, from one pass over the trees."""
        if self._work >= self._limit:
            return None
        grid, scores = self._grid, self._forest.base.copy()
        wanted, shifts = np.zeros(len(grid.cost), bool), np.zeros((len(grid.cost), len(scores)))
        wanted[options] = True
        ranks, seen = point - grid.origin, np.full(len(point), -1)
        visited = add_single_moves(
            self._forest, self._left, grid.offsets, ranks, wanted, seen, scores, shifts
        )
        if len(near := self._terms.near):
            scores += near[point].sum(axis=0)
            shifts += near - near[point][grid.owner]
        self._work += visited + 10 * NODES_PER_UNIT + 4 * len(wanted)
        gaps = margin.gaps(np.vstack([scores, scores + shifts[options]]))
        return float(gaps[0]), gaps[1:]

    def _bound(self, margin: Margin, local: LocalSearch, movable: Bools, work: int) -> bool:
        """Improve on the best point by moving only some columns; returns whether that was
        exhaustive.
        """
        finished, point, _ = self._branch(margin, float(local.cost), movable, work)
        if point is not None:
            local.trim(point)
        return finished

    def _branch(
        self, margin: Margin, ceiling: float, movable: Bools, work: int
    ) -> tuple[bool, Ints | None, Floats]:
        """Whether it finished, its best point below `ceiling`, and `Scratch.best_rates`."""
        grid, words = self._grid, self._left.shape[1]
        bits = np.arange(64 * words) < np.where(movable, grid.counts, 1)[:, None]
        allowed = np.packbits(bits, axis=1, bitorder="little").view("<i8").astype(np.int64)
        free = grid.free.astype(np.int64)
        choices = Choices(
            self._left, grid.offsets, grid.cost, free, grid.avoided, grid.spare, self._terms
        )
        scratch, best = scratch_for(self._forest, choices, allowed), np.full(len(bits), -1)
        finished = branch_and_bound.search(
            self._forest, choices, margin, scratch, ceiling, work, best
        )
        self._work += int(scratch.work[0])
        found = (best >= 0).all() and len(best)
        return finished, grid.origin + best if found else None, scratch.best_rates
