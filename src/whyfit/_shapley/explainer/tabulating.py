"""Find each column's pieces by sending cells through `Inputs.of`, the model's own steps and coding.

An input depends on one column, so one matrix probes all columns at once. A column is tabulated
between the cells that were tried only if it is regular: each input of a tree only rises or only
falls with it, so that bisection finds every cut exactly, and each input of a weight is a straight
line. Of any other column, such as a category, the tables hold just the cells that were tried.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._predictor.structure import Structure
from whyfit._shapley.explainer.coverage import Coverage
from whyfit._shapley.explainer.tables import LOG, LOG1P, PLAIN, UNKNOWN, InputTables
from whyfit._shapley.explainer.trials import complaints, passing
from whyfit._table import Column, Schema
from whyfit._table.amounts import narrow_float
from whyfit._trees.ensemble import LEAF

_CELLS_TRIED = 512  # of a column's own, to judge whether it is regular
_MOST_POINTS, _MOST_NUMBERS = 8192, 2**22  # in the table of one irregular column
_ROWS_PER_ROUND = 2048
_ROUNDING = 1e-13
_CURVES = {PLAIN: np.positive, LOG: np.log, LOG1P: np.log1p}


class _Ranks(NamedTuple):
    """Counts off the cells that a column can hold, so that neighbours differ by one."""

    step: float
    stored: str

    @classmethod
    def of(cls, column: Column) -> "_Ranks":
        return cls(1.0 if column.is_categorical else column.step, narrow_float(column) or "f8")

    def rank(self, cells: Floats) -> Ints:
        if self.step:
            return np.asarray(np.rint(cells / self.step), np.int64)
        with np.errstate(over="ignore"):
            sizes = np.abs(cells).astype(self.stored).view(self.stored.replace("f", "i"))
        return np.where(cells < 0, -sizes, sizes).astype(np.int64)

    def cell(self, ranks: Ints) -> Floats:
        if self.step:
            return np.asarray(ranks * self.step)
        sizes = np.abs(ranks).astype(self.stored.replace("f", "i")).view(self.stored)
        return np.where(ranks < 0, -sizes, sizes).astype(np.float64)


@dataclass
class _Probed:
    """One column: the cells tried so far, and its inputs at each."""

    scale: _Ranks
    members: Ints
    marked: Ints  # ranks at which the model may do something apart, such as a code for missing
    ranks: Ints
    inputs: Floats  # [ranks, members]
    regular: bool = False
    curve: int = PLAIN
    origin: float = 0.0
    line: Floats | None = None  # [2, members]: the value at the origin, and the slope

    def add(self, ranks: Ints, inputs: Floats) -> None:
        self.ranks, first = np.unique(np.append(self.ranks, ranks), return_index=True)
        self.inputs = np.vstack([self.inputs, inputs])[first]


class Tabulator:
    """`marked` are numbers that the model may take for codes.

    Unless the steps are `stock` code, no column is taken to be regular.
    """

    def __init__(
        self,
        structure: Structure,
        schema: Schema,
        data: Floats,
        coverage: Coverage,
        marked: Floats,
        stock: bool,
    ) -> None:
        self._inputs, self._data, self._coverage = structure.inputs, data, coverage
        self._read_uses(structure, np.append(marked, 0.0))
        self._columns: dict[int, _Probed] = {}
        for at in np.unique(self._inputs.owner).tolist():
            scale, own = _Ranks.of(schema.columns[at]), np.flatnonzero(self._inputs.owner == at)
            codes = scale.rank(self._within(at, marked))
            self._columns[at] = _Probed(scale, own, codes, codes[:0], np.empty((0, len(own))))
        plain = [c.originals is None and not c.is_categorical for c in schema.columns]
        amounts = [at for at in self._columns if plain[at] and stock]
        for at in self._probe({at: self._spread(at) for at in amounts}):
            self._columns[at].regular = self._judge(self._columns[at])
        self._probe({at: self._beside_cuts(at) for at, c in self._columns.items() if c.regular})
        self._bisect()
        others = [at for at, column in self._columns.items() if not column.regular]
        others = [at for at in others if schema.columns[at].originals is None]
        self._probe({at: self._seen(at) for at in others})
        self._probe({at: self._every_step(at) for at in others})

    def _read_uses(self, structure: Structure, marked: Floats) -> None:
        """Each input's cuts; whether it has a weight; and whether only its very value will do."""
        trees, count = structure.trees, len(structure.inputs.owner)
        self._weighted = np.zeros(count, bool)
        self._weighted[np.flatnonzero(structure.weights.any(axis=1))] = True
        nodes = np.flatnonzero((trees.feature != LEAF) & (trees.bitset < 0))
        nodes = nodes[np.argsort(trees.feature[nodes], kind="stable")]
        bounds = np.searchsorted(trees.feature[nodes], np.arange(1, count))
        # A library may take zero or a marker for missing, so these count as cuts too.
        apart = np.append(marked, np.nextafter(marked, -np.inf))
        self._cuts = [
            np.union1d(own, apart) if len(own) else own
            for own in np.split(trees.threshold[nodes], bounds)
        ]
        self._tested = np.array([len(own) > 0 for own in self._cuts])
        self._verbatim = self._tested & self._weighted
        self._verbatim[trees.feature[trees.bitset >= 0]] = True
        for part in structure.joint:
            self._verbatim[part.reads] = True

    def _within(self, at: int, cells: Floats) -> Floats:
        return np.asarray(
            cells[(self._coverage.low[at] <= cells) & (cells <= self._coverage.high[at])]
        )

    def _seen(self, at: int) -> Ints:
        column = self._columns[at]
        ranks = np.unique(column.scale.rank(self._within(at, self._data[:, at])))
        return ranks if len(ranks) <= self._room(column) else ranks[:0]

    def _room(self, column: _Probed) -> int:
        return min(_MOST_POINTS, _MOST_NUMBERS // len(column.members))

    def _every_step(self, at: int) -> Ints:
        """All levels, or all whole numbers or days, as far around the data as there is room."""
        column, ends = (
            self._columns[at],
            np.array([self._coverage.low[at], self._coverage.high[at]]),
        )
        if not (column.scale.step and len(seen := self._seen(at))):
            return column.ranks[:0]
        spare, (low, high) = self._room(column) - int(np.ptp(seen)), column.scale.rank(ends)
        if spare < 0:
            return seen[:0]
        return np.arange(max(low, seen[0] - spare // 2), min(high, seen[-1] + spare // 2) + 1)

    def _spread(self, at: int) -> Ints:
        """Cells of the data, cells between and beyond them, and those at and beside the codes."""
        column, low, high = self._columns[at], self._coverage.low[at], self._coverage.high[at]
        own = np.unique(self._within(at, self._data[:, at]))
        if not len(own):
            return column.ranks
        own = own[np.linspace(0, len(own) - 1, _CELLS_TRIED).astype(int)]
        between = [own[:-1] / 2 + own[1:] / 2, np.linspace(own[0], own[-1], _CELLS_TRIED // 4)]
        cells = np.concatenate([own, *between, np.linspace(low, high, 64), [0.0]])
        ranks = np.append(column.scale.rank(cells), column.marked + np.array([[-1], [0], [1]]))
        return self._covered(at, ranks)

    def _covered(self, at: int, ranks: Ints) -> Ints:
        scale = self._columns[at].scale
        return np.unique(scale.rank(self._within(at, scale.cell(ranks))))

    def _beside_cuts(self, at: int) -> Ints:
        """Where the cuts lie if an input is the cell itself, or its float32. That spares rounds."""
        column = self._columns[at]
        cells, found = column.scale.cell(column.ranks), [self._cuts[0][:0]]
        for member, own in zip(column.members, column.inputs.T, strict=True):
            if np.isclose(own, cells, rtol=1e-6).mean() > 0.5:
                cuts = self._within(at, self._cuts[member])
                with np.errstate(over="ignore"):
                    below = cuts.astype(np.float32)
                below = np.where(below > cuts, np.nextafter(below, np.float32(-np.inf)), below)
                above = np.nextafter(below, np.float32(np.inf))
                found += [cuts, (below.astype(np.float64) + above) / 2]
        ranks = column.scale.rank(self._within(at, np.concatenate(found)))
        return self._covered(at, (ranks + np.array([[-1], [0], [1]])).ravel())

    def _inputs_at(self, cells: Mapping[int, Floats]) -> dict[int, Floats]:
        found: dict[int, Floats] = {
            at: np.empty((len(cells[at]), len(self._columns[at].members))) for at in cells
        }
        for batch in self._inputs.batches(max(map(len, cells.values()))):
            rows = np.tile(self._data[0], (batch.stop - batch.start, 1))
            for at, own in cells.items():
                rows[: len(own[batch]), at] = own[batch]
            inputs = self._inputs.of(rows)
            for at, own in found.items():
                own[batch] = inputs[: len(own[batch]), self._columns[at].members]
        return found

    def _accepted(self, cells: Mapping[int, Floats]) -> dict[int, Floats]:
        """The inputs at these cells, for the columns whose cells the steps accept."""
        found: dict[int, Floats] = {}

        def passes(group: list[int]) -> bool:
            some = {at: cells[at] for at in group}
            return complaints(lambda: found.update(self._inputs_at(some))) is not None

        passing((at for at in cells if len(cells[at])), passes)
        return found

    def _probe(self, ranks: Mapping[int, Ints]) -> list[int]:
        found = self._accepted({at: self._columns[at].scale.cell(ranks[at]) for at in ranks})
        for at, inputs in found.items():
            self._columns[at].add(ranks[at], inputs)
        return list(found)

    def _judge(self, column: _Probed) -> bool:
        """Whether the column is regular. If it has weights, this finds their line."""
        ordinary = ~np.isin(column.ranks, column.marked)
        cells, inputs = column.scale.cell(column.ranks[ordinary]), column.inputs[ordinary]
        members = column.members
        if self._verbatim[members].any() or len(cells) < 2 or np.isinf(inputs).any():
            return False
        for own in inputs.T[self._tested[members]]:
            moves = np.diff(own[~np.isnan(own)])
            if (moves < 0).any() and (moves > 0).any():
                return False
        # An encoder that takes numbers for labels is flat between those that it knows.
        if not (np.abs(np.diff(inputs, axis=0)) > 0).mean(axis=0).max() > 0.5:
            return False
        weighted = self._weighted[members]
        return not weighted.any() or _fit_line(column, cells, inputs, weighted)

    def _changes(self, column: _Probed) -> Bools:
        """For each cell tried but the last, whether the next belongs to another piece."""
        marked = np.isin(column.ranks, column.marked)
        changes = marked[:-1] | marked[1:]
        for member, own in zip(column.members, column.inputs.T, strict=True):
            if self._tested[member]:
                sides = np.where(np.isnan(own), -1, np.searchsorted(self._cuts[member], own))
                changes |= sides[:-1] != sides[1:]
        return np.asarray(changes)

    def _bisect(self) -> None:
        """Narrow every change down to two neighbouring cells."""
        open_columns = [at for at, column in self._columns.items() if column.regular]
        while open_columns:
            wanted: dict[int, Ints] = {}
            for at in open_columns:
                column = self._columns[at]
                changes = self._changes(column)
                kept = np.append(True, changes) | np.append(changes, True)
                wide = changes & (np.diff(column.ranks) > 1)
                low, high = column.ranks[:-1][wide, None], column.ranks[1:][wide, None]
                column.ranks, column.inputs = column.ranks[kept], column.inputs[kept]
                if len(low):
                    ways = int(np.clip(_ROWS_PER_ROUND // len(low), 2, 64))
                    cells = low + np.maximum((high - low) // ways, 1) * np.arange(1, ways)
                    wanted[at] = cells[cells < high].astype(np.int64)
            open_columns = self._probe(wanted)
            for at in wanted.keys() - set(open_columns):
                self._columns[at].regular = False

    def edges(self) -> dict[int, Floats]:
        """For each column, the cells on both sides of every cut, or else all that were tried."""
        return {at: c.scale.cell(c.ranks) for at, c in self._columns.items() if len(c.ranks)}

    def tables(self) -> InputTables:
        with_gaps = [at for at in self._columns if self._coverage.gaps[at]]
        gaps = self._accepted(dict.fromkeys(with_gaps, np.array([np.nan])))
        count = self._data.shape[1]
        steps, origins, curves = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
        sizes, ends, rows, sloped, cells, slopes = np.zeros(count, int), [], [], [], [], []
        filled = 0
        for at, column in self._columns.items():
            own_ends, known, on_line, inputs = self._pieces(column)
            known, width = np.append(known, at in gaps), len(column.members)
            ends += [own_ends, np.array([np.inf])]
            rows.append(np.where(known, filled + (known.cumsum() - 1) * width, UNKNOWN))
            sloped.append(np.append(on_line, False))
            cells += [inputs.ravel(), gaps.get(at, inputs[:0]).ravel()]
            slopes.append(np.zeros(width) if column.line is None else column.line[1])
            sizes[at], filled = len(known), filled + int(known.sum()) * width
            steps[at], origins[at], curves[at] = column.scale.step, column.origin, column.curve
        owner = self._inputs.owner
        return InputTables(
            starts=np.append(0, sizes.cumsum()),
            ends=np.concatenate(ends),
            rows=np.concatenate(rows),
            sloped=np.concatenate(sloped),
            cells=np.concatenate(cells),
            steps=steps,
            curves=curves,
            origins=origins,
            firsts=np.append(0, np.bincount(owner, minlength=count).cumsum()),
            members=np.argsort(owner, kind="stable"),
            slopes=np.concatenate(slopes),
        )

    def _pieces(self, column: _Probed) -> tuple[Floats, Bools, Bools, Floats]:
        """Each piece's end, whether it is known and whether sloped; and the known ones' inputs."""
        cells, inputs = column.scale.cell(column.ranks), column.inputs
        if not column.regular:  # each cell is a piece, after an unknown one
            ends = np.column_stack([np.nextafter(cells, -np.inf), cells]).ravel()
            known = np.arange(len(ends) + 1) % 2 == 1
            return np.append(ends, np.inf), known, np.zeros(len(known), bool), inputs
        last = np.append(self._changes(column), True)
        inputs, on_line = inputs[last], np.zeros(last.sum(), bool)
        if column.line is not None:
            on_line = ~np.isin(column.ranks[last], column.marked)
            inputs = np.where(
                on_line[:, None] & self._weighted[column.members], column.line[0], inputs
            )
        ends = np.concatenate([[np.nextafter(cells[0], -np.inf)], cells[last], [np.inf]])
        return ends, np.pad(np.ones(len(inputs), bool), 1), np.pad(on_line, 1), inputs


def _fit_line(column: _Probed, cells: Floats, inputs: Floats, weighted: Bools) -> bool:
    """Whether the weighted inputs are a straight line of the cell or its log, up to rounding."""
    inputs, middle = np.where(weighted, inputs, 0.0), len(cells) // 2
    for curve, function in _CURVES.items():
        with np.errstate(all="ignore"):
            x = function(cells)[:, None]
            start, slope = inputs[middle], (inputs[-1] - inputs[0]) / (x[-1] - x[0])
            size = np.abs(start) + np.abs(slope) * (np.abs(x) + np.abs(x[middle]))
            fits = np.abs(start + slope * (x - x[middle]) - inputs) <= _ROUNDING * size
        if fits.all():
            column.curve, column.origin = curve, float(x[middle, 0])
            column.line = np.array([start, slope])
            return True
    return False
