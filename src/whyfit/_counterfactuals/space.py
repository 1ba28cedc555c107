"""The rows that the constraints allow around one row, and what each costs.

`Limits` checks the user's constraints against the table once. For each row it then gives one `Axis`
per column, and `SearchSpace` adds what concerns several columns at once.
"""

import math
import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats, Ints, differs
from whyfit._checks import Notes, counted, listing, suggestion
from whyfit._counterfactuals.axis import Axis, Lattice
from whyfit._counterfactuals.constraints import Constraints
from whyfit._counterfactuals.dummies import DummySet, Folding
from whyfit._counterfactuals.profile import Profile
from whyfit._table import DAY, Column, Schema, conform

_OPEN = (-math.inf, math.inf)


class Contradiction(ValueError):
    """The constraints cannot all hold for one row, though they may for others."""


class Limits:
    """Constraints matched to a table's columns, and checked for contradictions.

    `reach` widens each column's default range at both ends, by that many times its length.
    """

    def __init__(self, given: Any, folding: Folding, profile: Profile, reach: float = 0.0) -> None:
        given = Constraints() if given is None else given
        if not isinstance(given, Constraints):
            raise TypeError(
                f"constraints must be a whyfit.Constraints; got {given!r}. "
                'For example: whyfit.Constraints(fixed=["age"]).'
            )
        self.folding, schema = folding, folding.schema
        self._schema, self._profile, self._reach = schema, profile, reach
        self.max_changes, self.rule = given.max_changes, given.rule
        self._keep_missing, self._fee = given.keep_missing, given.fee or 0.0
        self._fixed = {*schema.positions(given.fixed, "fixed"), *profile.offsets}
        self._rising = set(schema.positions(given.increase_only, "increase_only"))
        self._falling = set(schema.positions(given.decrease_only, "decrease_only"))
        bounds, self._relative, steps, self._costs = (
            {schema.position(name, option): value for name, value in getattr(given, option).items()}
            for option in ("bounds", "relative", "steps", "costs")
        )
        self._bounds = {at: self._encoded(at, bound) for at, bound in bounds.items()}
        self._steps = {at: _checked_step(schema.columns[at], step) for at, step in steps.items()}
        for column in (schema.columns[at] for at in self._relative):
            if column.is_categorical or column.kind == "date":
                raise ValueError(
                    f"relative does not apply to {column.name!r}, since a {column.kind} has no "
                    "multiples; use bounds."
                )
        for at in self._rising | self._falling:
            column = schema.columns[at]
            if column.kind == "category" and not getattr(column.dtype, "ordered", False):
                raise ValueError(
                    f"{column.name!r} is a category with no order, so it cannot move one way; "
                    f"list the levels it may take, as in bounds={{{column.name!r}: [...]}}."
                )

    def axes(self, row: Floats) -> list[Axis]:
        """One for each column of a folded row."""
        axes = [self._axis(at, cell) for at, cell in enumerate(self.folding.unfold(row).tolist())]
        for each in self.folding.sets:
            first = each.columns[0]
            joint = self._dummies(each, [axes[at] for at in each.columns], int(row[first]))
            for at in each.columns:
                axes[at] = joint if at == first else Axis(0.0, True, 0.0)
        return axes

    def withheld(self) -> list[str]:
        """The columns that may move, but not to some levels that are too rare to be named."""
        free = self._profile.withheld - self._fixed - set(self._bounds)
        return [self._schema.names[at] for at in sorted(free)]

    def _dummies(self, each: DummySet, members: list[Axis], own: int) -> Axis:
        """A level is open if every dummy may have its cell of it.

        A switch costs 1, or else the costs that were given for the dummies that it changes.
        """
        changed = differs(each.patterns, each.patterns[own])
        allowed, fees = np.arange(len(changed)) < each.real, np.zeros(len(changed))
        for at, axis, cells, moves in zip(
            each.columns, members, each.patterns.T, changed.T, strict=True
        ):
            reachable = [cell for cell in np.unique(cells[moves]) if axis.holds(cell)]
            allowed &= np.where(moves, np.isin(cells, reachable), axis.stays)
            if at in self._costs:
                fees[moves] += axis.costs(cells[moves])
        fees[~(fees > 0)], allowed[own] = 1.0, False
        levels, stays = np.flatnonzero(allowed), all(axis.stays for axis in members)
        if not (stays or len(levels)):
            names = listing(self._schema.names[at] for at in each.columns)
            raise Contradiction(
                f"The constraints contradict each other: {names} are dummies of one category, and "
                "none of its levels in the data meets them all. Widen the bounds or let them move."
            )
        levels = levels[np.argsort(fees[levels], kind="stable")]
        return Axis(float(own), stays, 1.0, levels.astype(np.float64), fees=fees)

    def _axis(self, at: int, cell: float) -> Axis:
        column = self._schema.columns[at]
        axis = self._category(at, cell) if column.is_categorical else self._number(at, cell)
        if axis.levels is None and at in self._profile.levels:  # numbers that are only labels
            others = (level for level in self._profile.levels[at] if level != cell)
            levels = np.array([level for level in others if axis.holds(level)])
            axis = Axis(cell, axis.stays, self._costs.get(at, 1.0), levels)
        if not (axis.stays or axis.size):
            held = "is fixed" if at in self._fixed else "cannot get there by the moves allowed"
            raise Contradiction(
                f"The constraints contradict each other: {column.name!r} is {column.show(cell)}, "
                f"outside its bounds, and it {held}. Widen the bounds, let it move, or give it "
                "finer steps."
            )
        return axis

    def _category(self, at: int, cell: float) -> Axis:
        levels = self._bounds.get(at, self._profile.levels[at])
        stays = at not in self._bounds or math.isnan(cell) or cell in levels
        barred = (levels == cell) | (at in self._fixed or (self._keep_missing and math.isnan(cell)))
        barred |= (levels < cell) & (at in self._rising)
        barred |= (levels > cell) & (at in self._falling)
        return Axis(cell, stays, self._costs.get(at, 1.0), levels[~barred])

    def _number(self, at: int, cell: float) -> Axis:
        """A missing cell or a special code has no distance to anything, so it is anchored at the
        median.
        """
        column, profile = self._schema.columns[at], self._profile
        least, most = self._bounds.get(at, _OPEN)
        codes = profile.codes.get(at, ())
        known = math.isfinite(cell) and cell not in codes
        if known and at in self._relative:
            low, high = _times(cell, *self._relative[at])
            least, most = max(least, low), min(most, high)
        stays = cell in codes or not (cell < least or cell > most)
        if at in profile.labelled:  # there is no label beyond the data's
            least, most = max(least, profile.low[at]), min(most, profile.high[at])
        ends = [end for end in (profile.centre[at], least, most) if math.isfinite(end)]
        fillable = ends and not (self._keep_missing or at in self._relative)
        if at in self._fixed or not (known or fillable):
            return Axis(cell, stays, 0.0)
        anchor, spread = cell if known else float(ends[0]), float(profile.spread[at])
        lattice = profile.lattice(at, cell) if known else profile.lattice(at)
        if at in self._steps:
            lattice = lattice.stepping(anchor, self._steps[at])
        low, high = self._range(at, anchor, lattice, least, most)
        if known:
            low = max(low, cell) if at in self._rising else low
            high = min(high, cell) if at in self._falling else high
        unit = DAY if column.is_temporal else 1
        weight = self._costs[at] / unit if at in self._costs else 1 / spread
        fee = (self._fee + (not known)) * weight * spread
        return Axis(cell, stays, fee, None, weight, anchor, low, high, lattice, codes=codes)

    def _range(
        self, at: int, anchor: float, lattice: Lattice, least: float, most: float
    ) -> tuple[float, float]:
        """The least and greatest values on the lattice: within the bounds, or else the data."""
        low, high = min(anchor, self._profile.low[at]), max(anchor, self._profile.high[at])
        # A flag, such as the one dummy of two levels, means nothing beyond 0 and 1.
        if not (self._schema.columns[at].is_temporal or self._profile.is_flag(at)):
            low, high = low - self._reach * (high - low), high + self._reach * (high - low)
        if (least, most) == _OPEN and not lattice.fine and lattice.has(low) and lattice.has(high):
            return float(low), float(high)
        inward = lattice.storable if lattice.fine else lattice.snap
        first = float(inward(least if math.isfinite(least) else low, 1))
        last = float(inward(most if math.isfinite(most) else high, -1))
        # A bound beyond the data takes the open end along.
        return (
            first if math.isfinite(least) else min(first, last),
            last if math.isfinite(most) else max(first, last),
        )

    def _encoded(self, at: int, bound: Any) -> Any:
        """A bound in the table's numbers: a category's allowed codes, or ``(low, high)``."""
        column = self._schema.columns[at]
        name = f"bounds[{column.name!r}]"
        if column.is_categorical:
            for level in bound:
                if level not in column.levels:
                    common = [column.value(code) for code in self._profile.levels[at]]
                    raise ValueError(
                        f"{name} lists the levels that the category may take, and it has no level "
                        f"{level!r}. {suggestion(level, common)}"
                    )
            return np.unique([float(column.levels.index(level)) for level in bound])
        if len(bound) != 2:
            raise ValueError(f"{name} must be (low, high); got {bound!r}.")
        low, high = (self._end(at, end, far) for end, far in zip(bound, _OPEN, strict=True))
        if not low <= high or low == math.inf or high == -math.inf:
            raise ValueError(f"{name} must have low <= high; got {bound!r}.")
        return low, high

    def _end(self, at: int, end: Any, far: float) -> float:
        column = self._schema.columns[at]
        if end is None or (isinstance(end, float) and end == far):
            return far
        if column.is_temporal:
            cells = {column.name: [end]}
            return float(conform(cells, self._schema.select([at]), Notes(), "bounds").values[0, 0])
        if not isinstance(end, numbers.Real):
            raise TypeError(f"bounds[{column.name!r}] must hold numbers or None; got {end!r}.")
        return float(end)


def _times(cell: float, low: float | None, high: float | None) -> list[float]:
    """The least and greatest multiple. They are taken in decimals, where 1.15 * 100 is 115."""
    return sorted(
        (-far if cell < 0 else far)
        if by is None
        else float(Decimal(repr(cell)) * Decimal(repr(by)))
        for by, far in zip((low, high), _OPEN, strict=True)
    )


def _checked_step(column: Column, step: float) -> float:
    if column.is_categorical:
        raise ValueError(f"steps does not apply to {column.name!r}, a category; leave it out.")
    size = float(round(step * DAY)) if column.is_temporal else step
    if not size or (column.step and size % column.step):
        unit = "days" if column.step == DAY else "seconds" if column.is_temporal else "numbers"
        raise ValueError(
            f"{column.name!r} holds whole {unit}, so its step must be whole too; got {step:g}."
        )
    return size


class SearchSpace:
    """The feasible set. Rows and `schema` are folded, so a set of dummies is one column.

    `start` is the cheapest allowed row. It is `row` itself, except in the `forced` columns, whose
    cells are out of bounds. `avoided` holds sets of columns that a row may not all change: adding
    each answer's set to it makes the next answer differ.
    """

    def __init__(self, schema: Schema, row: Floats, limits: Limits) -> None:
        self.schema, self.row, self.rule = schema, row, limits.rule
        self.axes = limits.axes(row)
        self.max_changes = min(limits.max_changes or len(row), len(row))
        self.start = np.array([axis.start for axis in self.axes])
        self.forced = self.changed(self.start)
        self.movable = [at for at, axis in enumerate(self.axes) if axis.size]
        self.avoided: list[Ints] = []
        self._coded = [at for at, axis in enumerate(self.axes) if axis.codes]
        self._by_level = [at for at, axis in enumerate(self.axes) if axis.fees is not None]
        self._fee, self._weight, self._anchor = np.array(
            [(axis.fee, axis.weight, axis.anchor) for axis in self.axes]
        ).T
        if self.forced.sum() > self.max_changes:
            names = [schema.names[at] for at in np.flatnonzero(self.forced)]
            raise Contradiction(
                f"The row is outside the bounds of {listing(names)}, but max_changes allows "
                f"{counted(self.max_changes, 'change')}. Raise it, or widen the bounds."
            )

    def changed(self, rows: Floats) -> Bools:
        return differs(rows, self.row)

    def costs(self, rows: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            each = self._fee + self._weight * np.abs(rows - self._anchor)
        for at in self._by_level:
            each[..., at] = self.axes[at].costs(rows[..., at])
        return np.asarray(np.where(self.changed(rows), each, 0.0).sum(axis=-1))

    def fits(self, rows: Floats) -> Bools:
        """Whether rows change few enough columns, no avoided set, and no number to a code."""
        changed = self.changed(rows)
        fits: Bools = changed.sum(axis=1) <= self.max_changes
        for columns in self.avoided:
            fits &= ~changed[:, columns].all(axis=1)
        for at in self._coded:
            fits &= ~(changed[:, at] & np.isin(rows[:, at], self.axes[at].codes))
        return fits

    def obeys_rule(self, rows: Floats) -> Bools:
        """What the user's own `rule` says of each row."""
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
        cells = all(self.axes[at].holds(row[at]) for at in np.flatnonzero(changed))
        rows = row[None]
        return bool(
            cells and changed[self.forced].all() and self.fits(rows) and self.obeys_rule(rows)
        )

    def side_by_side(
        self, columns: Sequence[int], values: Sequence[Floats], base: Floats
    ) -> Floats:
        """A matrix whose columns list their own values, and go on with those of `base`.

        Each of a model's inputs depends on one column alone, so one pass of this matrix through its
        preprocessing shows the inputs for every value of every column.
        """
        matrix = np.tile(base, (max(map(len, values), default=1), 1))
        for at, cells in zip(columns, values, strict=True):
            matrix[: len(cells), at] = cells
        return matrix
