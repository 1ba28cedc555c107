"""The trees and terms of a model of a large sparse matrix, without a dense copy of it.

The model is read as any other, for the full width, but is never run on more than a few such rows.
Those show what each input is: nearly always its own cell, perhaps scaled or rounded. Linear terms
can then be taken from the stored entries alone. Trees test few columns, and only those are made
dense. Whoever uses the result checks it against the model's answers for the sparse rows.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Bools, Floats, Ints, differs
from whyfit._checks import Notes, counted
from whyfit._predictor.adapter import Units
from whyfit._predictor.bound import BoundModel, Tally, per_output
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.readers.lineage import Lineage
from whyfit._predictor.routing import choose_route
from whyfit._predictor.sparse_data import SparseData, chains_in, on_sparse_rows
from whyfit._predictor.structure import Inputs, Structure, Unreadable, require_agreement
from whyfit._predictor.wrappers import is_a
from whyfit._table.sparse import SparseRows, SparseSchema
from whyfit._trees.ensemble import LEAF

MOST_CELLS = 3 * 2**22  # of the reference rows that are made dense: 100 MB, and a few copies
_PROBED = (1.0, 2.0, 0.1, 1 / 3, 1e3 / 7)
_WIDE_CELLS = 2**21  # of one batch of rows at full width
_STRAIGHT = 1e-6  # a step may scale in single precision


@dataclass(frozen=True, eq=False)
class _Wide(BoundModel):
    """The model at full width, only to be read."""

    def _verify_on_mixtures(self, structure: Structure) -> None:
        """That would take hundreds of dense rows."""


class _Codes(NamedTuple):
    """How each input follows from its cell."""

    absent: Floats
    zero: Floats  # for a zero that is stored
    gap: Floats
    slope: Floats  # any other cell gives ``zero + slope * cell``, if `is_straight`
    is_straight: Bools
    is_single: Bools  # whether it gives the cell rounded to float32
    is_same: Bools  # whether it gives the cell itself


@dataclass(frozen=True, eq=False)
class SparseStructure:
    wide: Structure
    layout: SparseSchema
    codes: _Codes

    @cached_property
    def tested(self) -> Ints:
        """The inputs that the trees test."""
        feature = self.wide.trees.feature
        return np.unique(feature[feature != LEAF])

    def on_columns(self, columns: Ints) -> Structure:
        """For a table of these columns, which include all that the model uses."""
        wide, every = self.wide, len(self.wide.inputs.owner)
        kept = np.union1d(self.tested, np.flatnonzero(wide.weights.any(axis=1))).astype(np.int64)
        place = np.searchsorted(columns, wide.inputs.owner[kept])
        trees = wide.trees._replace(feature=_renumbered(wide.trees.feature, kept, every))
        inputs = Inputs(lambda values: self._coded(values.take(place, axis=1), kept), place)
        weights = wide.weights[kept] if len(wide.weights) else wide.weights
        return replace(wide, inputs=inputs, trees=trees, weights=weights)

    def trees(self) -> Structure:
        """The trees alone, which take `tree_inputs` as their table."""
        wide, kept = self.wide, self.tested
        feature = _renumbered(wide.trees.feature, kept, len(wide.inputs.owner))
        inputs = Inputs(np.ascontiguousarray, np.arange(len(kept)))
        trees = wide.trees._replace(feature=feature)
        return Structure.of_trees(trees, inputs, wide.link, wide.precision)

    def tree_inputs(self, matrix: Any) -> Floats:
        kept = self.tested
        entries = matrix[:, self.wide.inputs.owner[kept]].tocoo()
        if not (self.codes.is_same | self.codes.is_single)[kept].all():
            cells = np.full(entries.shape, self.layout.absent)
            cells[entries.row, entries.col] = np.where(entries.data == 0, -0.0, entries.data)
            return self._at_full_width(cells, kept)
        inputs = np.tile(self.codes.absent[kept], (entries.shape[0], 1))
        inputs[entries.row, entries.col] = self._of_cells(entries.data, kept[entries.col])
        return inputs

    def terms(self, matrix: Any) -> tuple[Any, Floats]:
        """What each stored entry adds to the first score, and what its column adds without it."""
        owner, width = self.wide.inputs.owner, self.layout.width
        used = np.flatnonzero(self.wide.weights.any(axis=1))
        weights, absent = self.wide.weights[used, 0], self._absent_terms[used]
        own = sparse.csr_array(matrix[:, owner[used]], dtype=np.float64)
        own.data = self._of_cells(own.data, used[own.indices]) - absent[own.indices]
        by_column = sparse.csr_array(
            (weights, (np.arange(len(used)), owner[used])), (len(used), width)
        )
        return own @ by_column, absent @ by_column

    @property
    def _absent_terms(self) -> Floats:
        """Beside XGBoost an absent cell is NaN, which a linear member takes for 0."""
        return np.where(np.isnan(self.codes.absent), self.codes.zero, self.codes.absent)

    def _of_cells(self, cells: Floats, at: Ints) -> Floats:
        """Input ``at[i]`` for the stored cell ``cells[..., i]``."""
        codes, cells = self.codes, cells.astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            coded = np.where(codes.is_same[at], cells, codes.zero[at] + codes.slope[at] * cells)
            coded = np.where(codes.is_single[at], cells.astype(np.float32), coded)
        return np.where(cells == 0, codes.zero[at], np.where(np.isnan(cells), codes.gap[at], coded))

    def _coded(self, cells: Floats, kept: Ints) -> Floats:
        """From a table's cell for each of the inputs `kept`."""
        is_tested = np.isin(kept, self.tested)
        if not (self.codes.is_same | self.codes.is_single)[kept[is_tested]].all():
            return self._at_full_width(cells, kept)
        absent = np.where(is_tested, self.codes.absent[kept], self._absent_terms[kept])
        inputs = np.tile(absent, (len(cells), 1))
        rows, places = np.nonzero(self.layout.is_stored(cells))
        own = cells[rows, places].astype(self.layout.dtype)
        inputs[rows, places] = self._of_cells(own, kept[places])
        return inputs

    def _at_full_width(self, cells: Floats, kept: Ints) -> Floats:
        """Slow, but right for any coding, such as that of categories."""
        inputs, step = np.empty(cells.shape), max(1, _WIDE_CELLS // self.layout.width)
        for start in range(0, len(cells), step):
            some = cells[start : start + step]
            rows = np.full((len(some), self.layout.width), self.layout.absent)
            rows[:, self.wide.inputs.owner[kept]] = some
            inputs[start : start + step] = self.wide.inputs.of(rows)[:, kept]
        return inputs

    def check(self, model: BoundModel, rows: Any) -> Floats:
        """The model's own answers for `SparseRows`, once the parts have given them."""
        wide, theirs, kept, trees = self.wide, model.predict(rows), self.tested, self.trees()
        for batch in Inputs(np.asarray, np.append(kept, 0)).batches(len(rows)):
            matrix = rows.matrix[batch]
            stored, absent = self.terms(matrix)
            ours = stored.sum(axis=1) + absent.sum() + self.constant
            size = abs(stored).sum(axis=1) + np.abs(absent).sum() + abs(wide.intercept[0])
            ours += trees.scores(self.tree_inputs(matrix))[:, 0] if len(kept) else 0.0
            require_agreement(ours, theirs[batch], self.precision, size + wide.size)
        return theirs

    @property
    def constant(self) -> float:
        """The intercept, and the trees too if they never split."""
        trees = self.wide.trees
        idle = 0.0 if len(self.tested) else trees.base[0] + trees.value.sum()
        return float(self.wide.intercept[0] + idle)

    @property
    def precision(self) -> float:
        """Of the model's own arithmetic, which on float32 rows may be single."""
        is_single = self.layout.dtype == np.float32 and len(self.wide.weights)
        return max(self.wide.precision, _STRAIGHT) if is_single else self.wide.precision


def _renumbered(feature: Ints, kept: Ints, count: int) -> Ints:
    place = np.full(count + 1, LEAF, np.int32)
    place[kept] = np.arange(len(kept))
    return place[feature]


def read_sparse_structure(model: BoundModel, data: SparseData) -> SparseStructure:
    """In the model's units and for its label. Raises `Unreadable`."""
    found = _read(model, data)
    if isinstance(found, Unreadable):
        raise Unreadable(str(found), expected=found.expected)
    return found


@per_output
def _read(model: BoundModel, data: SparseData) -> SparseStructure | Unreadable:
    layout = data.layout
    for chain in chains_in(model.adapter.model):
        if is_a(chain.final, "_BaseStacking") and chain.final.passthrough:
            return Unreadable("its final estimator takes every column too, which is read densely")
        lineage = Lineage()
        if np.min(lineage.through(chain.steps, np.arange(layout.width))) < 0:
            return Unreadable(f"its Pipeline's {lineage.opaque[0]} may mix columns")
    # Readers ask only what kind each column is, so one stands for them all.
    column = replace(model.schema.columns[0], dtype=np.dtype(np.float64))
    schema = replace(layout, columns=(column,) * layout.width)
    own: dict[str, Any] = {
        "schema": schema,
        "data": schema.cells(data.matrix[:2]),
        "weights": None,
        "given": [],
    }
    own |= {"cache": {}, "notes": Notes(), "sent": Tally()}
    wide = _Wide(**{field.name: getattr(model, field.name) for field in fields(BoundModel)} | own)
    structure, reason, _ = choose_route(wide, quiet=True)
    if structure is None:
        return Unreadable(str(reason))
    codes = _probed(structure.inputs, data)
    if not codes.is_straight[np.flatnonzero(structure.weights.any(axis=1))].all():
        return Unreadable("its Pipeline's steps do more than pick and scale columns")
    return SparseStructure(structure, layout, codes)


def _probed(inputs: Inputs, data: SparseData) -> _Codes:
    """Each input depends on one cell, so a row that is the same throughout tries them all."""
    layout, stored = data.layout, data.matrix.data
    finite = stored[np.isfinite(stored) & (stored != 0)]
    # The extremes would show clipping, and a marker for gaps such as -999.
    cells = np.append(_PROBED, [finite.min(), finite.max()] if len(finite) else [])
    cells = cells.astype(layout.dtype).astype(np.float64)[:, None]

    def of(cell: float) -> Floats:
        return np.array(inputs.of(np.full((1, layout.width), cell))[0])

    absent, zero, found = of(layout.absent), of(-0.0), np.array([of(c) for c in cells[:, 0]])
    try:
        gap = of(np.nan)
    except ValueError:  # a step refuses gaps, as it will in any row that has one
        gap = np.full(len(zero), np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        slope = found[0] - zero
        line = zero + slope * cells
        is_straight = np.abs(found - line) <= _STRAIGHT * (np.abs(zero) + np.abs(slope * cells))
        is_single = ~differs(found, cells.astype(np.float32).astype(np.float64)).any(axis=0)
    is_same = ~differs(found, cells).any(axis=0)
    kinds = np.array([is_straight.all(axis=0), is_single, is_same])
    return _Codes(absent, zero, gap, slope, *kinds)


@dataclass(frozen=True, eq=False, kw_only=True)
class _OnUsedColumns(BoundModel):
    """The model as a function of the columns that it uses."""

    whole: SparseData
    corner: BoundModel

    def _read(self, units: Units, position: int | None) -> Structure | Unreadable:
        if position is None:
            return Unreadable("its labels are read one at a time", expected=True)
        label = self.adapter.labels[position] if self.adapter.labels else None
        found = _read(replace(self.corner, units=units, label=label), self.whole)
        assert isinstance(self.schema, SparseSchema)
        return found if isinstance(found, Unreadable) else found.on_columns(self.schema.places)


def on_used_columns(p: Predictor, also: Any = None) -> Predictor:
    """For a method to which the columns that a model ignores are nothing.

    A predictor of a large sparse matrix becomes one of a table: the columns that its model uses,
    and those that `also` names or groups. Any other is returned as it is.
    """
    if not isinstance(p, Predictor) or (data := p._sparse) is None:
        return p
    corner = bind(p, corner=True)
    labels = corner.adapter.labels if len(corner.adapter.labels) > 2 else (corner.label,)
    views = [corner.in_units(corner.adapter.default_units, label) for label in labels]
    try:
        used = [read_sparse_structure(view, data).wide.columns_used() for view in views]
    except Unreadable as reason:
        raise data.refusal(f"The model's columns are not known, because {reason}") from None
    columns, rows = np.unique(np.concatenate(used)), data.matrix.shape[0]
    if len(columns) * rows <= MOST_CELLS:
        columns = np.union1d(columns, _named(data, also) or columns[:1].tolist() or [0])
    if len(columns) * rows > MOST_CELLS:
        raise data.refusal(
            f"This method makes the {counted(len(columns), 'column')} that it needs dense, "
            f"which it does for at most {counted(MOST_CELLS // len(columns), 'reference row')}"
        )
    schema, notes = data.schema(columns), Notes(corner.notes)
    notes.add(
        f"Only {len(columns):,} of the sparse matrix's {data.layout.width:,} columns were looked "
        "at. The model ignores the others."
    )
    own: dict[str, Any] = {
        "schema": schema,
        "data": schema.cells(data.matrix),
        "weights": data.weights,
    }
    own |= {"notes": notes, "cache": {}, "whole": data, "corner": corner}
    narrow = copy.copy(p)
    shared = {field.name: getattr(corner, field.name) for field in fields(BoundModel)}
    narrow._sparse, narrow._bound = None, _OnUsedColumns(**shared | own)
    some = np.linspace(0, rows - 1, min(rows, 256)).astype(np.intp)
    theirs = on_sparse_rows(views[-1]).predict(SparseRows(data.matrix[some]))
    ours = narrow._bound.in_units(views[-1].units, views[-1].label).predict(own["data"][some])
    if not np.allclose(ours, theirs, rtol=1e-5, atol=1e-6 * np.abs(theirs).max()):
        raise data.refusal("The model reads more columns than its trees and terms show")
    return narrow


def _named(data: SparseData, also: Any) -> list[int]:
    if also is None or (isinstance(also, str) and also == "auto"):
        return []
    every = data.schema(range(data.layout.width))
    each = also.values() if isinstance(also, Mapping) else [also]
    return [at for some in each for at in every.positions(some)]
