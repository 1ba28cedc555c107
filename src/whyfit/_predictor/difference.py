"""``p - q``: the checks that two predictors can be compared, and one table that serves both.

A difference of log-odds is no log-odds, and decides nothing. So to every method it is a regressor,
with an output for each label. Only its results name the units that the two models share.
"""

import copy
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._checks import Notes, listing
from whyfit._predictor.adapter import Adapter, Offsets, Units
from whyfit._predictor.adapters.difference import Difference, Side
from whyfit._predictor.bound import BoundModel, quantity_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.thresholds import read_threshold
from whyfit._table import Table, read_table

_SINGLE_ROUNDING = 2.0**-23  # one model may have been given the same rows in float32


class DifferencePredictor(Predictor):
    """What ``p - q`` gives."""

    def __init__(self, first: Predictor, second: Predictor, threshold: float | None = None) -> None:
        self._pair, self._amount = (first, second), threshold
        self._made_from: tuple[BoundModel, ...] = ()
        self._current()

    def _current(self) -> BoundModel:
        now = tuple(one._current() for one in self._pair)
        if not self._made_from or any(map(operator.is_not, now, self._made_from)):
            bound = _subtracted(*map(bind, self._pair))
            rule = read_threshold(bound.adapter, self._amount, bound.label)
            self._bound, self._made_from = replace(bound, given_threshold=rule), now
        return self._bound

    @property
    def units(self) -> str:
        return self._pair[0].units

    def replace(
        self, *, units: str | None = None, label: Any = None, threshold: float | None = None
    ) -> Predictor:
        """`threshold` is an amount of the difference, so it does not outlast its units or label."""
        if units in (None, self.units) and label in (None, self.label):
            if threshold is None:
                return copy.copy(self)
            return DifferencePredictor(*self._pair, threshold)
        first, second = (one.replace(units=units, label=label) for one in self._pair)
        return DifferencePredictor(first, second, threshold)

    def __reduce__(self) -> tuple[Any, ...]:
        return DifferencePredictor, (*self._pair, self._amount)


def _subtracted(first: BoundModel, second: BoundModel) -> BoundModel:
    _require_one_quantity(first, second)
    notes = Notes([*first.notes, *second.notes])
    tables = _named_alike(first, second)
    lead, table = _shared_table(first, second, tables, notes)
    one, other = (
        Side(model, tuple(table.schema.names.index(name) for name in own.schema.names))
        for model, own in zip((first, second), tables, strict=True)
    )
    labels = tuple(label for label in first.adapter.labels if label in second.adapter.labels)
    link_name = first.stated_link or second.stated_link
    model = Difference((one, other), table.schema, first.stated_units, link_name, labels)
    adapter = Adapter(
        model,
        "prediction",
        model.predict,
        link="identity",
        outputs=max(1, len(labels)),
        output_names=labels,
        offsets=_offsets(model),
    )
    return BoundModel(
        adapter,
        table.schema,
        table.values,
        "prediction",
        first.label,
        notes,
        index=table.index,
        reordered=lead.reordered or len(table.schema) > len(lead.schema),
        weights=lead.weights,
        kept=lead.kept,
    )


def _require_one_quantity(first: BoundModel, second: BoundModel) -> None:
    if first.stated_units != second.stated_units:
        shared = [units for units in _offered(first) if units in _offered(second)]
        cure = "They have none in common; for a function, state what it returns with units=."
        if shared:
            best = ("probability", first.stated_units, second.stated_units, *shared)
            units = next(units for units in best if units in shared)
            cure = f"Put both in the same, as with p.replace(units={units!r})."
        raise ValueError(
            f"p - q needs the same units, but p is in {first.stated_units!r} and q in "
            f"{second.stated_units!r}. {cure}"
        )
    shared = [label for label in first.adapter.labels if label in second.adapter.labels]
    if first.label != second.label or (
        (first.adapter.labels or second.adapter.labels) and not shared
    ):
        cure = "They have none in common, so fit both to a target that is spelled the same way."
        if shared:
            cure = f"Give both one of {listing(shared)}, with p.replace(label=...)."
        raise ValueError(
            f"p - q needs the same label, but p has {_label_of(first)} and q has "
            f"{_label_of(second)}. {cure}"
        )
    if first.stated_link != second.stated_link and not any(map(_is_function, (first, second))):
        raise ValueError(
            f"p - q needs the same units, but p's raw score is the {_scale_of(first)} and q's is "
            f"the {_scale_of(second)}. Compare their predictions: p.replace(units='prediction')."
        )
    if _decides(first) != _decides(second):
        raise ValueError(
            "p - q needs the same units, but one model's prediction is a decision and the other's "
            "is a number. Compare their probabilities: p.replace(units='probability')."
        )


def _offered(model: BoundModel) -> tuple[Units, ...]:
    if model.difference is None:
        return model.adapter.available_units
    first, second = (_offered(side.model) for side in model.difference.sides)
    return tuple(units for units in first if units in second)


def _label_of(model: BoundModel) -> str:
    if model.label is not None:
        return repr(model.label)
    return f"none chosen of {listing(model.adapter.labels)}" if model.adapter.labels else "none"


def _scale_of(model: BoundModel) -> str:
    return quantity_of(model) if model.stated_link else "prediction itself, or of unknown scale,"


def _is_function(model: BoundModel) -> bool:
    """It cannot name its link, so the user's word that it gives a raw score has to do."""
    return not hasattr(model.adapter.model, "predict")


def _decides(model: BoundModel) -> bool:
    if model.difference is not None:
        return _decides(model.difference.sides[0].model)
    return (
        model.units == "prediction" and bool(model.adapter.classes) and model.adapter.outputs == 1
    )


def _named_alike(first: BoundModel, second: BoundModel) -> tuple[Table, Table]:
    """Each one's reference rows. A bare array takes the other's names, by position."""
    models = (first, second)
    tables = [Table(model.data, model.schema, model.index) for model in models]
    if not (first.schema.named and second.schema.named):
        if len(first.schema) != len(second.schema) or first.reordered or second.reordered:
            raise ValueError(
                "p - q cannot match the two models' columns, since one has no names for them and "
                "the other takes more, fewer or reordered ones. Give the array's Predictor "
                "feature_names=."
            )
        names = (first if first.schema.named else second).schema.names
        for at, table in enumerate(tables):
            if not table.schema.named:
                pairs = zip(table.schema.columns, names, strict=True)
                columns = tuple(replace(column, name=name) for column, name in pairs)
                tables[at] = replace(table, schema=replace(table.schema, columns=columns))
    theirs = {column.name: column for column in tables[1].schema.columns}
    for ours in tables[0].schema.columns:
        kinds = ours.kind, theirs.get(ours.name, ours).kind
        if kinds[0] != kinds[1] and not set(kinds) <= {"number", "integer"}:
            raise ValueError(
                f"p - q needs one table for both models, but {ours.name!r} is a {kinds[0]} in p's "
                f"data and a {kinds[1]} in q's. Give both the same table and the same "
                "categorical=, and let a Pipeline or function convert the column."
            )
    return tables[0], tables[1]


def _shared_table(
    first: BoundModel, second: BoundModel, tables: tuple[Table, Table], notes: Notes
) -> tuple[BoundModel, Table]:
    """The reference rows with both models' columns, and the model whose weights they keep."""
    ours, theirs = tables
    same = _same_rows(ours, theirs)
    for name, lead, own, other in (("p", first, ours, theirs), ("q", second, theirs, ours)):
        has_all = set(own.schema.names) >= set(other.schema.names)
        if has_all and (own.schema.named or not other.schema.named):
            if not (same and _same_weights(first, second)):
                what = "weights" if same else "reference rows"
                notes.add(f"In p - q the two have different {what}, and {name}'s serve for both.")
            return lead, own
    if not (same and _same_weights(first, second)):
        lacking = [name for name in theirs.schema.names if name not in ours.schema.names]
        raise ValueError(
            "p - q needs reference rows with both models' columns, but p's lack "
            f"{listing(lacking)}, and q's are other rows or have other weights. Give both the same "
            "data."
        )
    if ours.schema.container != theirs.schema.container:
        ours, theirs = map(_in_pandas, tables)
    extra = [at for at, name in enumerate(theirs.schema.names) if name not in ours.schema.names]
    columns = ours.schema.columns + theirs.schema.select(extra).columns
    values = np.hstack([ours.values, theirs.values[:, extra]])
    return first, Table(
        np.ascontiguousarray(values), replace(ours.schema, columns=columns), ours.index
    )


def _same_rows(ours: Table, theirs: Table) -> bool:
    if len(ours) != len(theirs):
        return False
    shared = [name for name in ours.schema.names if name in theirs.schema.names]
    if not shared:
        return ours.index is None or theirs.index is None or bool(ours.index.equals(theirs.index))
    for name in shared:
        places = [table.schema.names.index(name) for table in (ours, theirs)]
        one, other = ours.schema.columns[places[0]], theirs.schema.columns[places[1]]
        cells = theirs.values[:, places[1]]
        if one.is_categorical:
            codes = {level: code for code, level in enumerate(one.levels)}
            recoded = [*(codes.get(level, -1) for level in other.levels), np.nan]
            cells = np.array(recoded)[other.codes(cells)]
        rounding = _SINGLE_ROUNDING * (one.kind == "number")
        if not np.allclose(ours.values[:, places[0]], cells, rounding, 0, equal_nan=True):
            return False
    return True


def _same_weights(first: BoundModel, second: BoundModel) -> bool:
    if first.weights is None or second.weights is None:
        return first.weights is second.weights
    return np.allclose(
        first.weights / first.weights.sum(), second.weights / second.weights.sum(), atol=0
    )


def _in_pandas(table: Table) -> Table:
    labels = [column.name for column in table.schema.columns if column.kind == "category"]
    return read_table(table.to_frame(), categorical=labels)


def _offsets(model: Difference) -> Offsets | None:
    """Each model applies its own. They are named so that no method changes or blanks them."""
    places: list[int | None] = []
    for role in ("offset", "exposure"):
        own = ((side, getattr(side.model.adapter.offsets, role, None)) for side in model.sides)
        found = sorted({side.columns[at] for side, at in own if at is not None})
        if len(found) > 1:
            names = listing(model.schema.names[at] for at in found)
            raise ValueError(
                f"p - q takes one {role}, but the two models have {names}. Pass one of them as a "
                f"function that applies its {role} itself."
            )
        places.append(found[0] if found else None)
    offset, exposure = places
    if offset is None and exposure is None:
        return None
    return Offsets(
        tuple(range(len(model.schema))), None if offset == exposure else offset, exposure
    )
