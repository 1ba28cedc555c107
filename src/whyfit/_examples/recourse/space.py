"""The rows that constraints allow around one row."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats, Ints, differs
from whyfit._checks import counted, listing
from whyfit._examples.recourse.axis import Axis
from whyfit._examples.recourse.limits import Limits
from whyfit._table import Schema


class Space:
    """`avoided` holds sets of columns that a row may not all change: that makes rows diverse."""

    def __init__(self, schema: Schema, row: Floats, limits: Limits) -> None:
        self.schema, self.row, self.rule = schema, row, limits.rule
        self.axes = [limits.axis(at, cell) for at, cell in enumerate(row.tolist())]
        self.max_changes = min(limits.max_changes or len(row), len(row))
        self.start = np.array([axis.start for axis in self.axes])
        self.forced = self.changed(self.start)
        self.movable = [at for at, axis in enumerate(self.axes) if axis.size]
        self.avoided: list[Ints] = []
        self._fee, self._weight, self._anchor = np.array(
            [(axis.fee, axis.weight, axis.anchor) for axis in self.axes]
        ).T
        if self.forced.sum() > self.max_changes:
            names = [schema.names[at] for at in np.flatnonzero(self.forced)]
            raise ValueError(
                f"The row is outside the bounds of {listing(names)}, but max_changes allows "
                f"{counted(self.max_changes, 'change')}. Raise it, or widen the bounds."
            )

    def changed(self, rows: Floats) -> Bools:
        return differs(rows, self.row)

    def costs(self, rows: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            each = self._fee + self._weight * np.abs(rows - self._anchor)
        return np.asarray(np.where(self.changed(rows), each, 0.0).sum(axis=-1))

    def fits(self, rows: Floats) -> Bools:
        """Whether rows change few enough columns, and no avoided set."""
        changed = self.changed(rows)
        fits: Bools = changed.sum(axis=1) <= self.max_changes
        for columns in self.avoided:
            fits &= ~changed[:, columns].all(axis=1)
        return fits

    def obeys_rule(self, rows: Floats) -> Bools:
        if self.rule is None or not len(rows):
            return np.ones(len(rows), bool)
        answer: Any = np.asarray(self.rule(self.schema.decode(rows)))
        if answer.shape == (len(rows),) and answer.dtype == object:
            # A nullable column gives NA for a missing cell, which does not show that a row is fine.
            known = [isinstance(cell, bool | np.bool_) for cell in answer]
            answer = np.where(known, answer, False).astype(bool)
        if answer.shape != (len(rows),) or answer.dtype != bool:
            raise ValueError(
                f"rule must return True or False for each of the table's rows; for "
                f"{counted(len(rows), 'row')} it returned shape {answer.shape} of {answer.dtype}."
            )
        return np.asarray(answer)

    def allows(self, row: Floats) -> bool:
        """Check one row against every constraint, without trusting the search that made it."""
        changed = self.changed(row)
        cells = all(_holds(self.axes[at], row[at]) for at in np.flatnonzero(changed))
        rows = row[None]
        return bool(
            cells and changed[self.forced].all() and self.fits(rows) and self.obeys_rule(rows)
        )

    def side_by_side(
        self, columns: Sequence[int], values: Sequence[Floats], base: Floats
    ) -> Floats:
        """A matrix whose columns list their own values, and go on with those of `base`."""
        matrix = np.tile(base, (max(map(len, values), default=1), 1))
        for at, cells in zip(columns, values, strict=True):
            matrix[: len(cells), at] = cells
        return matrix


def _holds(axis: Axis, value: float) -> bool:
    if axis.levels is not None:
        return bool(value in axis.levels)
    if not (math.isfinite(value) and axis.low <= value <= axis.high):
        return False
    return axis.lattice.fine or bool(axis.lattice.snap(value, 1) == value)
