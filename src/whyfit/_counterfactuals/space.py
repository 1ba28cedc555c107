"""Constraints matched to a table's columns, and checked for contradictions."""

import math
import numbers
from typing import Any

import numpy as np

from whyfit._checks import Notes, suggestion
from whyfit._examples.constraints import Constraints
from whyfit._examples.recourse.axis import Axis, Lattice
from whyfit._examples.recourse.profile import Profile
from whyfit._table import DAY, Column, Schema, conform

_OPEN = (-math.inf, math.inf)


class Limits:
    """`reach` widens each column's default range at both ends, by that many times its length."""

    def __init__(self, given: Any, schema: Schema, profile: Profile, reach: float = 0.0) -> None:
        given = Constraints() if given is None else given
        if not isinstance(given, Constraints):
            raise TypeError(
                f"constraints must be a whyfit.Constraints; got {given!r}. "
                'For example: whyfit.Constraints(fixed=["age"]).'
            )
        self._schema, self._profile, self._reach = schema, profile, reach
        self.max_changes, self.rule = given.max_changes, given.rule
        self._fixed = set(schema.positions(given.fixed, "fixed"))
        self._rising = set(schema.positions(given.increase_only, "increase_only"))
        self._falling = set(schema.positions(given.decrease_only, "decrease_only"))
        bounds, steps, self._costs = (
            {schema.position(name, option): value for name, value in getattr(given, option).items()}
            for option in ("bounds", "steps", "costs")
        )
        self._bounds = {at: self._encoded(at, bound) for at, bound in bounds.items()}
        self._steps = {at: _checked_step(schema.columns[at], step) for at, step in steps.items()}
        for at in self._rising | self._falling:
            column = schema.columns[at]
            if column.kind == "category" and not getattr(column.dtype, "ordered", False):
                raise ValueError(
                    f"{column.name!r} is a category with no order, so it cannot move one way; "
                    f"list the levels it may take, as in bounds={{{column.name!r}: [...]}}."
                )

    def axis(self, at: int, cell: float) -> Axis:
        column = self._schema.columns[at]
        axis = self._category(at, cell) if column.is_categorical else self._number(at, cell)
        if not (axis.stays or axis.size):
            held = "is fixed" if at in self._fixed else "cannot get there by the moves allowed"
            raise ValueError(
                f"The constraints contradict each other: {column.name!r} is {column.show(cell)}, "
                f"outside its bounds, and it {held}. Widen the bounds or let it move."
            )
        return axis

    def _category(self, at: int, cell: float) -> Axis:
        levels = self._bounds.get(at, self._profile.levels[at])
        stays = at not in self._bounds or math.isnan(cell) or cell in levels
        barred = (levels == cell) | (at in self._fixed)
        barred |= (levels < cell) & (at in self._rising)
        barred |= (levels > cell) & (at in self._falling)
        return Axis(cell, stays, self._costs.get(at, 1.0), levels[~barred])

    def _number(self, at: int, cell: float) -> Axis:
        column, profile = self._schema.columns[at], self._profile
        least, most = self._bounds.get(at, _OPEN)
        stays, known = not (cell < least or cell > most), math.isfinite(cell)
        ends = [end for end in (profile.centre[at], least, most) if math.isfinite(end)]
        if at in self._fixed or not (known or ends):
            return Axis(cell, stays, 0.0)
        anchor, spread = cell if known else float(ends[0]), float(profile.spread[at])
        whole = bool(profile.whole[at]) and anchor.is_integer()
        lattice = Lattice.natural(column, spread, whole)
        if at in self._steps:
            lattice = lattice.stepping(anchor, self._steps[at])
        low, high = self._range(at, anchor, lattice)
        if known:
            low = max(low, cell) if at in self._rising else low
            high = min(high, cell) if at in self._falling else high
        unit = DAY if column.is_temporal else 1
        weight = self._costs[at] / unit if at in self._costs else 1 / spread
        return Axis(
            cell, stays, 0.0 if known else weight * spread, None, weight, anchor, low, high, lattice
        )

    def _range(self, at: int, anchor: float, lattice: Lattice) -> tuple[float, float]:
        low, high = min(anchor, self._profile.low[at]), max(anchor, self._profile.high[at])
        if not self._schema.columns[at].is_temporal:
            low, high = low - self._reach * (high - low), high + self._reach * (high - low)
        if lattice.step == 1 and at not in self._bounds and low % 1 == high % 1 == anchor % 1 == 0:
            return float(low), float(high)
        inward = lattice.storable if lattice.fine else lattice.snap
        least, most = self._bounds.get(at, _OPEN)
        first = float(inward(least if math.isfinite(least) else low, 1))
        last = float(inward(most if math.isfinite(most) else high, -1))
        # A bound beyond the data takes the open end along.
        return (
            first if math.isfinite(least) else min(first, last),
            last if math.isfinite(most) else max(first, last),
        )

    def _encoded(self, at: int, bound: Any) -> Any:
        column = self._schema.columns[at]
        name = f"bounds[{column.name!r}]"
        if column.is_categorical:
            for level in bound:
                if level not in column.levels:
                    raise ValueError(
                        f"{name} lists the levels that the category may take, and it has no level "
                        f"{level!r}. {suggestion(level, column.levels)}"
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
