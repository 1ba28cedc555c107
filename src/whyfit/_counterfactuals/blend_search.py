"""The cheapest change for trees with linear terms beside them, as in a blend of two models.

The score no longer stands still between the trees' cuts, so each option is a stretch of values on
which the terms are straight. Branch and bound lets a column stop anywhere along its stretch, which
relaxes the problem: its optimum is a lower bound. That optimum is rounded to values that the
columns can hold, and put to the model. Where rounding costs something, as it does in a column of
whole numbers, the stretch is cut in two at that place and the search is run again.
"""

import math

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._counterfactuals.axis import Axis
from whyfit._counterfactuals.knapsack import first_probes, least_hidden, pieces_of
from whyfit._counterfactuals.local_search import LocalSearch
from whyfit._counterfactuals.margin import Margin
from whyfit._counterfactuals.profile import Profile
from whyfit._counterfactuals.score_goal import Found, ScoreGoal
from whyfit._counterfactuals.search_state import Terms
from whyfit._counterfactuals.space import SearchSpace
from whyfit._counterfactuals.tree_search import NODES_PER_UNIT, TreeSearch
from whyfit._predictor.goals import Goal

_MOST_ROUNDS = 24
_INSIDE = np.array([0.0, 0.01, 0.1, 1.0])  # how far inside the goal to aim, in rounding errors
_REFINEMENT = 9


class BlendSearch(TreeSearch):
    """`moving` are the movable columns that have a term."""

    def __init__(
        self, goal: Goal, restated: ScoreGoal, space: SearchSpace, profile: Profile, moving: Ints
    ) -> None:
        self._linear = restated.scores.structure.parts()[1]
        self._probes = first_probes(space, profile, moving.tolist())
        self._goal = goal
        self._row: Floats | None = None  # the cheapest that the model has accepted
        self._cost = math.inf
        super().__init__(goal, restated, space, profile)

    def _lay_out(self) -> Floats:
        """The terms' pieces cut the trees' stretches further."""
        space, linear = self._space, self._linear
        pieces = pieces_of(linear, space, self._probes)[0]
        self._rough = [piece for piece in pieces if not piece.straight]
        for at, probes in self._probes.items():
            axis, cells = space.axes[at], probes
            if len(probes) < axis.size:
                ends = [(piece.near, piece.far) for piece in pieces if piece.column == at]
                beside = [axis.lattice.past(axis.start, way) for way in (-1, 1) if not axis.stays]
                cells = np.clip(np.append(ends, beside), axis.low, axis.high)
            cells = np.union1d(self.candidates.get(at, cells), cells)
            self.candidates[at] = cells[~np.isin(cells, axis.codes)]
        inputs, grid = super()._lay_out(), self._grid
        # A column that no tree tests has no splits.
        splits = self._forest.first_split
        splits = np.pad(splits, (0, len(grid.columns) + 1 - len(splits)), "edge")
        self._forest = self._forest._replace(first_split=splits)
        self._far, length = grid.value.copy(), np.zeros(len(grid.cost))
        spans = [slice(*grid.offsets[place : place + 2]) for place in range(len(grid.columns))]
        for at, span in zip(self.candidates, spans, strict=True):
            axis, others = space.axes[at], slice(span.start + 1, span.stop)
            if at in self._probes and len(self._probes[at]) < axis.size:
                self._far[others] = _far_ends(axis, self.candidates[at], grid.value[others])
                length[others] = axis.weight * np.abs(self._far - grid.value)[others]
        near, far = (self._terms_at(ends, spans) for ends in (grid.value, self._far))
        self._terms = Terms(near, (far - near) / np.where(length, length, np.inf)[:, None], length)
        return inputs

    def _terms_at(self, values: Floats, spans: list[slice]) -> Floats:
        """Each option's terms at one of its values, less those at the start."""
        linear, space = self._linear, self._space
        each = [values[span] for span in spans]
        inputs = linear.inputs.of(space.side_by_side(list(self.candidates), each, space.row))
        terms = np.zeros((len(values), linear.n_scores))
        for at, span, cells in zip(self.candidates, spans, each, strict=True):
            own = linear.inputs.owner == at
            terms[span] = (inputs[: len(cells), own] - inputs[0, own]) @ linear.weights[own]
        return terms

    def cheapest(self, goal: Goal, budget: int) -> Found:
        """The cheapest row that the model itself agrees to meet the goal."""
        if self._space.avoided:
            self._lay_out()
        self._row, self._cost, work = None, math.inf, budget * NODES_PER_UNIT
        self._inset, finished = -self._rounding, False  # ties get the benefit of the doubt at first
        local = self._first_tries(self._margin.narrowed(self._inset), work)
        if local.best is not None:
            self._offer(self._grid.rows(local.best[None]))
        for turn in range(_MOST_ROUNDS):
            left = max(0 if turn else work // 10, work - self._work)
            margin, every = self._margin.narrowed(self._inset), np.ones(len(self.candidates), bool)
            finished, point, rates = self._branch(margin, self._cost, every, left)
            if point is None or self._complete_row(point, rates) or not finished:
                break
            finished = False
            if not self._refine(point, rates):
                if self._inset > 0:
                    break
                self._inset = self._rounding
        least = min(self._grid.cheapest_dropped, least_hidden(self._space, self._rough))
        return Found(self._row, finished and self._complete and bool(self._cost <= least))

    def _bound(self, margin: Margin, local: LocalSearch, movable: Bools, work: int) -> bool:
        finished, point, rates = self._branch(margin, min(local.cost, self._cost), movable, work)
        if point is not None:
            self._complete_row(point, rates)
        return finished

    def _offer(self, rows: Floats) -> bool:
        """Keep the cheapest of these that the model accepts. Returns whether it accepts any."""
        rows = rows[self._goal.met(rows)]
        if len(rows) and (costs := self._space.costs(rows)).min() < self._cost:
            self._row, self._cost = rows[costs.argmin()], float(costs.min())
        return bool(len(rows))

    def _completed(self, point: Ints, rates: Floats, need: float) -> tuple[Floats, int]:
        """The point's row once it has gained `need`; and the place of a column that stops midway,
        or -1. That column's value is not rounded.
        """
        grid, row = self._grid, self._grid.rows(point[None])[0]
        for place in np.argsort(-rates, kind="stable").tolist():
            option, at = point[place], grid.columns[place]
            whole = rates[place] * self._terms.length[option]
            if need <= 0 or whole <= 0:
                break
            if whole > need:
                row[at] += (self._far[option] - row[at]) * need / whole
                return row, place
            row[at], need = self._far[option], need - whole
        return row, -1

    def _complete_row(self, point: Ints, rates: Floats) -> bool:
        """Offer the point's completions. Returns whether one is as cheap as the relaxed optimum,
        but for rounding.
        """
        relaxed = rates[-1]
        needs = np.maximum(relaxed, relaxed - self._inset + self._rounding * _INSIDE)
        rows, is_exact = [], True
        for need in (relaxed, *needs):
            row, place = self._completed(point, rates[:-1], need)
            if place >= 0:
                at, option = self._grid.columns[place], point[place]
                axis, ends = self._space.axes[at], (self._grid.value[option], self._far[option])
                is_exact &= axis.lattice.fine
                row[at] = np.clip(axis.nearest(row[at]), min(ends), max(ends))
            rows.append(row)
        return self._offer(np.array(rows)) and is_exact and not self._on_rough(rows[0])

    def _on_rough(self, row: Floats) -> list[int]:
        """The interpolated pieces that the row lies within."""
        return [
            place
            for place, piece in enumerate(self._rough)
            if min(piece.near, piece.far) < row[piece.column] < max(piece.near, piece.far)
        ]

    def _refine(self, point: Ints, rates: Floats) -> bool:
        """Cut the stretches where the relaxed optimum lies. Returns whether any was cut."""
        row = self._completed(point, rates[:-1], rates[-1])[0]
        before = len(self._grid.cost)
        for piece in (self._rough[at] for at in self._on_rough(row)):
            more = np.linspace(piece.near, piece.far, _REFINEMENT)
            more = self._space.axes[piece.column].nearest(more)
            self._probes[piece.column] = np.union1d(self._probes[piece.column], more)
        for at in self._grid.columns[row[self._grid.columns] != self._grid.value[point]].tolist():
            if np.isfinite(row[at]):
                cut = self._space.axes[at].nearest(row[[at]])
                self.candidates[at] = np.union1d(self.candidates[at], cut)
        self._lay_out()
        return len(self._grid.cost) > before


def _far_ends(axis: Axis, cuts: Floats, near: Floats) -> Floats:
    """From each of `near` away from the anchor: the last value before the next of `cuts`."""
    padded = np.concatenate([[axis.low], cuts, [axis.high]])
    place = np.searchsorted(cuts, near) + 1
    up = np.where(place < len(cuts), axis.lattice.past(padded[place + 1], -1), axis.high)
    down = np.where(place > 1, axis.lattice.past(padded[place - 1], 1), axis.low)
    return np.where(near >= axis.anchor, np.maximum(up, near), np.minimum(down, near))
