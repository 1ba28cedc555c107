"""The values that one column may take, and what each costs."""

import math
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._table import Column
from whyfit._table.amounts import narrow_float

_DIGITS_OF_SPREAD = 6
_MOST_DECIMALS = 15
# Each cell lies on a coarser grid by a chance of at most a half, so these by one in a million.
_CELLS_FOR_A_GRID = 20


class Lattice(NamedTuple):
    """The values ``origin + k * step``, as the column stores them.

    Even a continuous column gets a lattice, with six digits of its spread. So "the first value past
    this threshold" is always a definite number, which prints briefly and survives a round trip
    through the column's dtype.
    """

    origin: float
    step: float
    fine: bool  # whether the step is only the resolution of a continuous column
    stored: Any = np.float64
    decimals: int | None = None  # rounding that removes the noise of the multiplication

    def stepping(self, origin: float, step: float) -> "Lattice":
        """The lattice of a step that the user gave, counted from the row's cell."""
        decimals = 9 - math.floor(math.log10(step))
        tidy = step % 1 and round(origin, decimals) == origin
        return Lattice(origin, step, False, self.stored, decimals if tidy else None)

    def at(self, k: Any) -> Any:
        """The `k`-th values, with no negative zero."""
        values = self.origin + k * self.step
        if self.decimals is not None:
            values = np.round(values, self.decimals)
        return np.asarray(values, self.stored).astype(np.float64) + 0.0

    def rounded(self, values: Any) -> Any:
        return self.at(np.rint((values - self.origin) / self.step))

    def has(self, value: float) -> bool:
        return bool(self.rounded(value) == value)

    def storable(self, values: Any, way: int) -> Any:
        """The nearest values that the dtype holds, upwards if `way` is 1 and downwards if -1."""
        if self.stored is np.float64:
            return values
        near = self.stored(values)
        short = way * (near.astype(np.float64) - values) < 0
        beyond = np.nextafter(near, self.stored(way * np.inf))
        return np.where(short, beyond, near).astype(np.float64)[()]

    def snap(self, values: Any, way: int) -> Any:
        """Like `storable`, for the nearest values of the lattice."""
        k = np.rint((values - self.origin) / self.step)
        near = self.at(k)
        beyond = way * np.maximum(way * self.at(k + way), way * self.storable(values, way))
        return np.where(way * (near - values) >= 0, near, beyond) + 0.0

    def past(self, values: Any, way: int) -> Any:
        """Like `snap`, but never the value itself."""
        return self.snap(np.nextafter(values, way * np.inf), way)


def lattices_of(column: Column, cells: Floats, centre: float, spread: float) -> list[Lattice]:
    """Those that hold a column's cells, coarsest first: their grid, whole numbers, the dtype's."""
    stored = np.dtype(narrow_float(column) or "f8").type
    found = [Lattice(0.0, column.step, False, stored)]
    if not column.step:
        decimals = min(300, _DIGITS_OF_SPREAD - math.floor(math.log10(spread)))
        found = [Lattice(0.0, 10.0**-decimals, True, stored, decimals)]
        if len(cells) and (cells == np.floor(cells)).all():
            found.insert(0, Lattice(0.0, 1.0, False, stored))
    # A heap of equal cells, such as zeros, says nothing about the steps between the others.
    if np.count_nonzero(cells != centre) >= _CELLS_FOR_A_GRID:
        # A row that is typed as 2.1 widens a float32 column, whose cells keep their rounding.
        grid = _grid(cells, stored, found[-1]) or _grid(cells, np.float32, found[-1])
        found = [grid, *found] if grid else found
    return found


def _grid(cells: Floats, precision: Any, finest: Lattice) -> Lattice | None:
    """The greatest common divisor of the cells' differences, if they have few enough decimals."""
    resolution = np.abs(cells).max() * float(np.finfo(precision).eps)
    for decimals in range(min(_MOST_DECIMALS, max(1, finest.decimals or 0))):
        scale = 10.0**decimals
        if resolution > 1 / scale:
            break
        parts = cells[:_CELLS_FOR_A_GRID], cells  # the first few rule out most columns
        if all((precision(np.round(some, decimals)) == some).all() for some in parts):
            units = np.rint(cells * scale).astype(np.int64)
            step = int(np.gcd.reduce(units - units[0]))
            origin = int(units[0]) % step
            return Lattice(origin / scale, step / scale, False, finest.stored, decimals or None)
    return None


class Axis(NamedTuple):
    """What one cell of the row may be changed to: other `levels`, or numbers on a `lattice`.

    A changed cell costs ``fee + weight * abs(value - anchor)``, and an unchanged one nothing. A
    category has only a fee. A number has a weight, and a fee if it is missing or one was asked for.
    """

    cell: float  # the row's own
    stays: bool  # whether that is allowed
    fee: float
    levels: Floats | None = None  # the other levels that a category may take
    weight: float = 0.0
    anchor: float = 0.0  # the cell; the column's median where that is missing
    low: float = math.inf  # `low` and `high` are themselves allowed
    high: float = -math.inf
    lattice: Lattice = Lattice(0.0, 1.0, False)
    fees: Floats | None = None  # by level, in place of `fee`; `levels` then ascend by it
    codes: tuple[float, ...] = ()  # numbers that the model takes for codes; never proposed

    @property
    def size(self) -> float:
        """How many values there are to change to; for numbers, the cell's own may be among them."""
        if self.levels is not None:
            return len(self.levels)
        if self.low >= self.high:
            return int(self.low == self.high != self.cell)
        return (
            math.inf if self.lattice.fine else round((self.high - self.low) / self.lattice.step) + 1
        )

    def holds(self, value: float) -> bool:
        """Whether the cell may be changed to this value."""
        if self.levels is not None:
            return bool(value in self.levels)
        if value in self.codes or not (math.isfinite(value) and self.low <= value <= self.high):
            return False
        return self.lattice.fine or bool(self.lattice.snap(value, 1) == value)

    def costs(self, values: Floats) -> Floats:
        if self.fees is not None:
            return np.asarray(self.fees[np.asarray(values, np.intp)])
        return np.asarray(self.fee + self.weight * np.abs(values - self.anchor))

    def nearest(self, values: Any) -> Any:
        """Allowed numbers close to these, rounded away from the anchor."""
        inside = np.clip(values, self.low, self.high)
        up, down = self.lattice.snap(inside, 1), self.lattice.snap(inside, -1)
        rounded = np.where(inside == self.cell, inside, np.where(inside >= self.anchor, up, down))
        return np.clip(rounded, self.low, self.high)

    def values(self, count: int) -> Floats:
        """Every allowed value if they are levels or at most `count`; else that many, evenly."""
        if self.levels is not None:
            return self.levels
        if self.size > count:
            return np.unique(self.nearest(np.linspace(self.low, self.high, count)))
        if self.size <= 1:
            return np.full(int(self.size), self.low)
        first = round((self.low - self.lattice.origin) / self.lattice.step)
        return np.asarray(self.lattice.at(first + np.arange(self.size)))

    @property
    def start(self) -> float:
        """The cheapest allowed value."""
        if self.stays:
            return self.cell
        return float(self.nearest(self.anchor) if self.levels is None else self.levels[0])
