"""Where a tree model's answer can change along each column, in the column's own units."""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._examples.recourse.axis import Axis, Lattice
from whyfit._examples.recourse.profile import Profile
from whyfit._examples.recourse.space import Space
from whyfit._model.structure import TreeModel

_ALL_TRIED = 4_096
_PROBES = 128
_MOST_PROBES = 100_000
_MOST_ROUNDS = 64


class Cuts(NamedTuple):
    """Between `low` and `high`, the trees tell each of `below` from the next value, `above`."""

    low: float
    high: float
    lattice: Lattice
    below: Floats
    above: Floats
    complete: bool  # false if an input turns back on itself, so that cuts may hide between probes

    def offers(self, axis: Axis) -> Floats:
        """The allowed value nearest to the anchor in each stretch between cuts."""
        lattice, anchor = axis.lattice, axis.anchor
        rising, falling = self.above > anchor, self.below < anchor
        values = [lattice.past(self.below[rising], 1), lattice.past(self.above[falling], -1)]
        if lattice != self.lattice:
            values += [lattice.snap(self.above[rising], 1), lattice.snap(self.below[falling], -1)]
        if axis.fee:
            values.append(np.array([axis.nearest(anchor)]))
        cells = np.concatenate(values)
        return np.asarray(np.clip(cells, axis.low, axis.high))


class CutFinder:
    """Finds cuts by calling the model's own preprocessing, all columns at once, and keeps them."""

    def __init__(self, model: TreeModel, nodes: Ints, profile: Profile) -> None:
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

    def cuts(self, space: Space, columns: list[int]) -> dict[int, Cuts]:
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
                complete = not wide.any() and (steady or span.size <= _ALL_TRIED)
                known[at] = Cuts(span.low, span.high, span.lattice, below, above, complete)
                del probes[at]
        self._known.update({at: known[at] for at in spans})
        return {at: known[at] for at in columns}

    def _unsearched(self, space: Space, at: int, known: Cuts | None) -> Axis | None:
        """The span to search, on the column's own lattice; None if its cuts are known."""
        axis, profile = space.axes[at], self._profile
        low, high = min(axis.low, axis.anchor), max(axis.high, axis.anchor)
        whole = not axis.lattice.fine and axis.anchor % 1 == axis.lattice.step % 1 == 0
        column = space.schema.columns[at]
        lattice = Lattice.natural(column, profile.spread[at], whole and profile.whole[at])
        if (
            known is not None
            and known.lattice == lattice
            and known.low <= low <= high <= known.high
        ):
            return None
        low, high = min(low, profile.low[at]), max(high, profile.high[at])
        return Axis(np.nan, True, 0.0, None, 0.0, low, low, high, lattice)

    def _first_probes(self, at: int, span: Axis) -> Floats:
        if span.size <= _ALL_TRIED:
            return span.values(_ALL_TRIED)
        # Zero is special to sparse matrices and to LightGBM.
        marks = np.nan_to_num(np.append(self._profile.marks[:, at], 0.0))
        return np.union1d(span.values(_PROBES), np.clip(marks, span.low, span.high))

    def _compare(self, at: int, points: Floats, inputs: Floats) -> tuple[Bools, Floats, bool]:
        """Which neighbours the trees tell apart, where cuts would lie if inputs were straight
        between probes, and whether every input only rises or only falls."""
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
