"""The kinds of cell on which the model was seen to agree with its structure.

Each kind (beyond either end of a column, a gap, a fraction among whole numbers, an unseen level, a
float with more digits than the column's) is put into mixed rows and sent to the model. A kind is
covered in the columns where the model took it, gave no warning, and answered as its structure does.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from whyfit._arrays import GAP_BITS, Bools, Floats
from whyfit._checks import Notes, listing
from whyfit._predictor import parts
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.readers import probing
from whyfit._predictor.structure import Structure
from whyfit._shapley.explainer.trials import complaints, passing
from whyfit._table import Column, Schema, Table, amounts

_ROWS = 128
_REACH = 10  # how far beyond a column's ends it is tried, in widths of the column
UNSEEN = "an unseen level"


@dataclass(frozen=True)
class Coverage:
    """Each array has an entry for each column of `schema`."""

    schema: Schema
    low: Floats
    high: Floats
    gaps: Bools
    steps: Floats  # only multiples of it are covered; 0 if fractions are too
    widening: Bools  # whether a later row may add a level, or widen the dtype

    def covers(self, table: Table) -> bool:
        values, high = table.values, self.high
        if table.schema is not self.schema:
            pairs = zip(table.schema.columns, self.schema.columns, self.widening, strict=True)
            if not all(new is old or (may and _as_tried(new, old)) for new, old, may in pairs):
                return False
            high = np.where([column.is_categorical for column in self.schema.columns], np.inf, high)
        return bool(self.of_cells(values, high).all())

    def of_cells(self, values: Floats, high: Floats) -> Bools:
        inside: Bools = (self.low <= values) & (values <= high)
        if np.count_nonzero(self.steps):
            with np.errstate(invalid="ignore"):
                inside &= ~(values % self.steps > 0)
        if np.count_nonzero(inside) == inside.size:
            return inside
        usual_gaps = np.isnan(values) & (values.view(np.int64) & GAP_BITS == 0)
        return np.asarray(inside | usual_gaps & self.gaps)

    def summary(self, open_columns: list[int], has_clip: bool) -> str:
        """`open_columns` take any level, whatever `widening` says."""
        columns = self.schema.columns
        gaps = [c.name for c, covered in zip(columns, self.gaps, strict=True) if not covered]
        closed = np.setdiff1d(np.flatnonzero(~self.widening), open_columns).astype(int)
        levels = [columns[at].name for at in closed if columns[at].kind == "category"]
        kinds = ["a number far outside the reference rows"]
        kinds += [f"a gap in {listing(gaps)}"] * bool(gaps)
        whole = [columns[at].name for at in np.flatnonzero(self.steps)]
        kinds += [f"a finer value than the reference rows have in {listing(whole)}"] * bool(whole)
        kinds += [f"an unseen level of {listing(levels)}"] * bool(levels)
        kinds += ["cells that may reach its calibrator's clip"] * has_clip
        return f"The model is called only for a row with {', or '.join(kinds)}."


def _as_tried(new: Column, old: Column) -> bool:
    if not old.is_categorical:
        return new.originals is old.originals
    return all(type(level) is type(old.levels[0]) for level in new.levels[len(old.levels) :])


def _widened(column: Column) -> Column:
    """The column with a level that no model knows, or with a wider dtype, if it can have either."""
    if amounts.narrow_float(column) and not column.is_categorical:
        return amounts.widened(column)
    types = set(map(type, column.levels))
    if types == {str} and UNSEEN not in column.levels:
        return replace(column, levels=(*column.levels, UNSEEN))
    if types == {int}:
        return replace(column, levels=(*column.levels, max(column.levels) + 101))
    return column


def widened_rows(schema: Schema, rows: Floats, columns: list[int]) -> Table:
    """The rows, with half of the cells in these columns such that `schema` cannot hold them."""
    wider, cells = list(schema.columns), {}
    for at in columns:
        wider[at] = column = _widened(wider[at])
        cells[at] = len(column.levels) - 1 if column.levels else rows[:, at] * (1 + 2.0**-30)
    return Table(_with_cells(rows, cells), replace(schema, columns=tuple(wider)))


def can_widen(schema: Schema) -> list[int]:
    return [at for at, column in enumerate(schema.columns) if _widened(column) is not column]


def _with_cells(rows: Floats, cells: Mapping[int, Floats | float]) -> Floats:
    rows, generator = rows.copy(), np.random.default_rng(0)
    for at, own in cells.items():
        rows[:, at] = np.where(generator.random(len(rows)) < 0.5, own, rows[:, at])
    return rows


def find_coverage(model: BoundModel, structure: Structure, widening: list[int]) -> Coverage:
    """Try each kind of cell on the model. A warning that all rows get is no objection."""
    schema, rows = model.schema, probing.varied(model.data, seed=3)[:_ROWS]
    model, count = replace(model, notes=Notes()), len(schema)
    usual = complaints(lambda: model.predict_all(rows)) or set()

    def agrees(table: Table) -> bool:
        def attempt() -> None:
            own = structure
            if table.schema is not schema and (under := structure.inputs.under) is not None:
                own = replace(structure, inputs=under(table.schema))
            replace(model, schema=table.schema).verify(own, table.values)

        return (found := complaints(attempt)) is not None and found <= usual

    def taking(columns: list[int], cells: Callable[[int], Floats | float]) -> Bools:
        def passes(group: list[int]) -> bool:
            return agrees(Table(_with_cells(rows, {at: cells(at) for at in group}), schema))

        return np.isin(np.arange(count), passing(columns, passes))

    finite = np.where(np.isfinite(model.data), model.data, np.nan)
    low, high = np.fmin.reduce(finite), np.fmax.reduce(finite)
    measured = []
    for at, column in enumerate(schema.columns):
        if column.is_categorical:
            low[at], high[at] = 0, len(column.levels) - 1
        elif column.originals is None and low[at] <= high[at]:
            measured.append(at)
    with np.errstate(over="ignore", invalid="ignore"):
        reach = _REACH * np.where(high > low, high - low, np.maximum(np.abs(low), 1))
        below, above = low - reach, high + reach
    measured = [at for at in measured if np.isfinite([below[at], above[at]]).all()]
    share = np.linspace(1, 0, len(rows))

    def beyond(ends: Floats, far: Floats) -> Floats:
        def cells(at: int) -> Floats:
            return schema.columns[at].snap(ends[at] + share**2 * (far[at] - ends[at]))

        return np.where(taking(measured, cells), far, ends)

    steps = np.array([0.0 if c.is_categorical else c.step for c in schema.columns])
    whole = [at for at, column in enumerate(schema.columns) if column.kind == "integer"]
    steps[taking(whole, lambda at: np.minimum(rows[:, at] + 0.5, high[at]))] = 0
    if parts.warns_of_levels(model.adapter.model):
        widening = [at for at in widening if not schema.columns[at].is_categorical]
    widening = passing(widening, lambda group: agrees(widened_rows(schema, rows, group)))
    gaps = taking(list(range(count)), lambda at: np.nan)
    ends = beyond(low, below), beyond(high, above)
    return Coverage(schema, *ends, gaps, steps, np.isin(np.arange(count), widening))
