"""Exact values without the model: earn that by a check, and take it for the rows it covers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes
from whyfit._masking.background import sample_rows
from whyfit._predictor import parts
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.clips import Clip, clips_of
from whyfit._predictor.readers import probing
from whyfit._predictor.reading import answers_for
from whyfit._predictor.structure import Inputs, Structure, Unreadable, require_agreement
from whyfit._predictor.wrappers import booster_library
from whyfit._shapley import routes
from whyfit._shapley.explainer.coverage import Coverage, can_widen, find_coverage, widened_rows
from whyfit._shapley.explainer.levels import LevelTables, tabulate_levels, with_added, without_added
from whyfit._shapley.explainer.tables import InputTables
from whyfit._shapley.explainer.tabulating import Tabulator
from whyfit._shapley.explainer.trials import complaints
from whyfit._shapley.request import Request, ShapleyValues
from whyfit._table import Schema, Table

_MOST_REFERENCE_ROWS = 10_000
_FEWEST_ROWS, _MIXED_ROWS = 1024, 512


@dataclass(frozen=True)
class Shortcut:
    """A route that is ready for any rows. Nothing in it changes, so threads can share it."""

    structure: Structure
    quick: Structure  # the same, with its inputs looked up wherever they can be
    ready: Any  # what the route's `prepare` gave
    coverage: Coverage
    widening: frozenset[int]  # the columns that a request may widen
    levels: LevelTables
    has_checked_data: bool  # whether every reference row went to the model
    clips: list[Clip]  # a calibrator's, if the structure leaves it out

    def has_checked(self, request: Request) -> bool:
        """Whether these are the reference rows, to the last bit, and the model has seen them."""
        ours, theirs = request.table.values, request.model.data
        same = self.has_checked_data and request.table.schema is self.coverage.schema
        return same and np.array_equal(ours.view(np.int64), theirs.view(np.int64))

    def values(self, request: Request) -> list[ShapleyValues] | None:
        """For each score. None if the model disagrees, or would have to be read anew."""
        structure, is_covered = self._structure_for(request.table)
        if structure is None:
            return None
        rows = request.table.values
        theirs = None if is_covered else answers_for(request.model, structure, rows)
        try:
            for clip in self.clips:
                clip.with_rows(structure, rows)
            found = routes.route_of(structure).unchecked(request, structure, self.ready)
            if theirs is not None:
                pairs = zip(found, theirs.reshape(len(rows), -1).T, strict=True)
                found = [self._checked(*pair) for pair in pairs]
        except (Unreadable, ValueError):  # the model will say what is wrong with the rows
            return None
        is_finite = all(np.isfinite(own.prediction).all() for own in found)
        return found if is_finite else None

    def _structure_for(self, table: Table) -> tuple[Structure | None, bool]:
        """With inputs for the table's schema; and whether the check covers all of its cells."""
        coverage, inputs = self.coverage, self.structure.inputs
        if table.schema is coverage.schema:
            return (self.quick, True) if coverage.covers(table) else (self.structure, False)
        if (added := self.levels.added(table.schema)) is not None:
            is_covered = coverage.covers(Table(without_added(added, table.values), coverage.schema))
            of = partial(
                with_added, added, (self.quick if is_covered else self.structure).inputs.of
            )
        else:
            pairs = enumerate(zip(table.schema.columns, coverage.schema.columns, strict=True))
            widened = {at for at, (new, old) in pairs if new is not old}
            if not inputs.under or widened - self.widening:
                return None, False
            is_covered, of = coverage.covers(table), partial(_finite, inputs.under(table.schema))
        return replace(self.quick, inputs=replace(inputs, of=of)), is_covered

    def _checked(self, found: ShapleyValues, theirs: Floats) -> ShapleyValues:
        size = self.structure.size + np.abs(found.values).sum(axis=1) + np.abs(found.baseline)
        require_agreement(found.prediction, theirs, self.structure.precision, size)
        return found._replace(prediction=theirs)


def earn_shortcut(request: Request, method: str, every_label: bool) -> Shortcut:
    """Raises `Unreadable` with the reason why every row has to go to the model."""
    model = request.model
    structure = routes.exact_structure(request, method, every_label)
    if parts.may_overrule(model.adapter.model):
        raise Unreadable("it has prediction code of its own, which could overrule any row")
    if structure.inputs.tested is not None:
        raise Unreadable(f"its Pipeline's {structure.inputs.tested} could mix any row's columns")
    if clips := clips_of(model, structure):
        if model.difference is not None:
            raise Unreadable("one of its two models has a calibrator's clip that a row could reach")
        # Each request is held against the clip, so the trials of far cells can do without it.
        model = replace(model, adapter=replace(model.adapter, log_odds_range=None))
    ready = routes.route_of(structure).prepare(request, structure, single_rows=True)
    widening = _widening(request, structure, method, every_label)
    coverage = find_coverage(model, structure, widening)
    is_stock, markers = parts.is_all_stock(model.adapter.model), parts.markers(model.adapter.model)
    tabulator = Tabulator(structure, model.schema, model.data, coverage, markers, is_stock)
    of = partial(_looked_up, tabulator.tables(), structure.inputs)
    quick = replace(structure, inputs=replace(structure.inputs, of=of))
    mixed = probing.varied(model.data, seed=4)[:_MIXED_ROWS]
    tried = {"rows beside its cuts": _with_edges(mixed, tabulator.edges(), coverage)}
    if not (has_checked_data := _has_checked_data(request, structure, ready)):
        tried["its reference rows"] = sample_rows(model.data, _MOST_REFERENCE_ROWS, 0)
    for what, rows in tried.items():
        if complaints(partial(_verify, model, quick, rows, coverage)) is None:
            raise Unreadable(f"it does not follow its structure on {what}")
    levels = LevelTables(model.schema)
    if not booster_library(model.adapter.model):  # on its own, it has no steps to spare
        under = structure.inputs.under or partial(_read_anew, request, method, every_label)
        levels = tabulate_levels(model, quick, under)
    return Shortcut(
        structure, quick, ready, coverage, frozenset(widening), levels, has_checked_data, clips
    )


def _read_anew(request: Request, method: str, every_label: bool, schema: Schema) -> Inputs:
    fresh = replace(request.model, schema=schema, cache={}, notes=Notes(), given=[])
    return routes.exact_structure(replace(request, model=fresh), method, every_label).inputs


def _has_checked_data(request: Request, structure: Structure, ready: Any) -> bool:
    """Whether the reference rows are the background, which the route has checked already."""
    data = request.model.data
    first = request.about(Table(data[:1], request.model.schema))
    found = routes.route_of(structure).unchecked(first, structure, ready)
    return request.background.rows is data and found[0].background_size == len(data)


def _widening(request: Request, structure: Structure, method: str, every_label: bool) -> list[int]:
    """The columns that later rows may widen without the model being read and prepared anew.

    The inputs must then be those of a fresh reading, and those of the reference rows must stay as
    they were. After a Pipeline's arithmetic in float32, they do not.
    """
    model, under = request.model, structure.inputs.under
    if under is None:
        return []
    rows = sample_rows(model.data, _MOST_REFERENCE_ROWS, 0)

    def holds(columns: list[int]) -> bool:
        table = widened_rows(model.schema, probing.mixtures(model.data), columns)
        try:
            theirs = _read_anew(request, method, every_label, table.schema)
        except Unreadable:
            return False
        ours = under(table.schema)
        pairs = (structure.inputs, rows), (theirs, table.values)
        return all(_digest(ours, cells) == _digest(other, cells) for other, cells in pairs)

    columns = can_widen(model.schema)
    levels = [at for at in columns if model.schema.columns[at].is_categorical]
    kinds = levels, [at for at in columns if at not in levels]
    return [at for kind in kinds if kind and holds(kind) for at in kind]


def _digest(inputs: Inputs, rows: Floats) -> list[int]:
    """Empty where the steps refuse the rows, as they may a made-up level."""
    found: list[int] = []
    batches = inputs.batches(len(rows))
    complaints(lambda: found.extend(hash(inputs.of(rows[batch]).tobytes()) for batch in batches))
    return found


def _with_edges(mixed: Floats, edges: dict[int, Floats], coverage: Coverage) -> Floats:
    """Mixed rows in which each column has every one of its `edges`, and a gap if it may."""
    generator = np.random.default_rng(0)
    count = max([_FEWEST_ROWS, *(len(cells) + 1 for cells in edges.values())])
    rows = np.resize(mixed, (count, mixed.shape[1]))
    for at, cells in edges.items():
        cells = np.append(cells, np.nan) if coverage.gaps[at] else cells
        rows[:, at] = generator.permutation(np.resize(cells, count))
    return np.vstack([mixed, rows])


def _verify(model: BoundModel, quick: Structure, rows: Floats, coverage: Coverage) -> None:
    covered = coverage.of_cells(rows, coverage.high).all(axis=1)
    if covered.any():
        model.verify(quick, rows[covered])


def _looked_up(tables: InputTables, inputs: Inputs, values: Floats) -> Floats:
    found, unknown = tables.inputs(values)
    if np.count_nonzero(unknown):
        found[unknown] = _finite(inputs, values[unknown])
    return found


def _finite(inputs: Inputs, values: Floats) -> Floats:
    """A step can make an infinity of a finite cell, and only the model knows what it then does."""
    found = inputs.of(values)
    if np.isinf(found).any():
        raise Unreadable("an input is infinite")
    return found
