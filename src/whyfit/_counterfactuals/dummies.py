"""One-hot dummies folded back into one category, so that no search can break a set apart.

A folded matrix keeps its width. The first column of a set holds the level, and the others hold 0.
The searches see only folded rows, and the model and the user only plain ones.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._predictor.bound import BoundModel, dummy_sets_of, per_predictor
from whyfit._predictor.structure import Inputs, Kind, Structure
from whyfit._table import Column, Schema


class DummySet(NamedTuple):
    columns: Ints
    patterns: Floats  # [levels, columns]: the cells that stand for each level
    real: int  # the first so many occur in the data; the rest only in the rows to explain


@dataclass(frozen=True, eq=False)
class Folding:
    schema: Schema  # of plain rows
    sets: tuple[DummySet, ...]

    def fold(self, rows: Floats) -> Floats:
        folded = rows.copy()
        for columns, patterns, _ in self.sets:
            known = _keys(patterns)
            order = np.argsort(known)
            folded[:, columns] = 0.0
            folded[:, columns[0]] = order[np.searchsorted(known[order], _keys(rows[:, columns]))]
        return folded

    def unfold(self, folded: Floats) -> Floats:
        rows = folded.copy()
        for columns, patterns, _ in self.sets:
            rows[..., columns] = patterns[folded[..., columns[0]].astype(np.intp)]
        return rows

    def inputs(self, plain: Inputs) -> Inputs:
        """A model's inputs from folded rows, with each set's first column owning all of its."""
        first = np.arange(len(self.schema))
        for columns, _, _ in self.sets:
            first[columns] = columns[0]
        return replace(plain, of=lambda rows: plain.of(self.unfold(rows)), owner=first[plain.owner])


@dataclass(frozen=True, kw_only=True)
class _FoldedSchema(Schema):
    folding: Folding

    def decode(self, values: Floats, index: Any = None) -> Any:
        return self.folding.schema.decode(self.folding.unfold(values), index)


@dataclass(frozen=True, eq=False, kw_only=True)
class _FoldedModel(BoundModel):
    """The same model for folded rows."""

    plain: BoundModel
    folding: Folding

    @property
    def _unfolded(self) -> BoundModel:
        return replace(
            self.plain, units=self.units, label=self.label, notes=self.notes, sent=self.sent
        )

    def predict(self, values: Floats) -> Floats:
        return self._unfolded.predict(self.folding.unfold(values))

    def probabilities(self, values: Floats) -> Floats:
        return self._unfolded.probabilities(self.folding.unfold(values))

    def for_model(self, values: Floats) -> Any:
        return self.plain.for_model(self.folding.unfold(values))

    def read_structure(self, kind: Kind | None = None, every_label: bool = False) -> Structure:
        structure = self._unfolded.read_structure(kind, every_label)
        return replace(structure, inputs=self.folding.inputs(structure.inputs))


@per_predictor
def _folded_data(model: BoundModel) -> tuple[Folding, Floats, dict[Any, Any]]:
    """The folding of the data's own levels, the folded data, and the folded model's cache."""
    sets = dummy_sets_of(model)
    patterns = [_distinct(model.data[:, columns]) for columns in sets]
    real = Folding(model.schema, tuple(map(DummySet, sets, patterns, map(len, patterns))))
    return real, real.fold(model.data) if patterns else model.data, {}


def folded(model: BoundModel, rows: Floats) -> tuple[BoundModel, Folding]:
    """The model for folded rows, and a folding that has a level for each of `rows` too."""
    real, data, cache = _folded_data(model)
    if not real.sets:
        return model, real
    folding = replace(real, sets=tuple(_extended(each, rows) for each in real.sets))
    if any(len(each.patterns) > each.real for each in folding.sets):
        cache = {}  # what is kept there knows the levels of one folding
    columns = list(model.schema.columns)
    for (first, *others), levels, _ in folding.sets:
        columns[first] = Column(columns[first].name, "category", tuple(range(len(levels))))
        for at in others:
            columns[at] = Column(columns[at].name, "number")
    schema = _FoldedSchema(tuple(columns), model.schema.container, folding=folding)
    shared = {field.name: getattr(model, field.name) for field in fields(model)}
    own: dict[str, Any] = {"schema": schema, "data": data, "cache": cache, "given": []}
    return _FoldedModel(**shared | own, plain=model, folding=folding), folding


def _keys(cells: Floats) -> Any:
    """Each row's bytes, by which gaps are equal too."""
    return np.ascontiguousarray(cells).view(f"V{8 * cells.shape[1]}")[:, 0]


def _distinct(cells: Floats) -> Floats:
    return cells[np.unique(_keys(cells), return_index=True)[1]]


def _extended(known: DummySet, rows: Floats) -> DummySet:
    own = _distinct(rows[:, known.columns])
    new = own[~np.isin(_keys(own), _keys(known.patterns))]
    return known._replace(patterns=np.vstack([known.patterns, new]))
