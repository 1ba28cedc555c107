"""What one column holds, and how its cells stand in the matrix."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Bools, Floats
from whyfit._checks import nearest
from whyfit._table.gaps import Gap
from whyfit._table.originals import Originals

Kind = Literal["number", "integer", "boolean", "category", "date", "duration"]

SECOND = 1_000_000
DAY = 86_400 * SECOND
_LEVELS_SEARCHED_FOR_NEAREST = 2_000


def show_number(number: float, digits: int = 4) -> str:
    """A number as people write it: ``12,500``, ``0.03142``, ``2.5e-07``."""
    if 10 ** (digits - 1) <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number + 0.0:,.{digits}g}"


@dataclass(frozen=True)
class Column:
    """A column of a table.

    In the matrix a missing cell is NaN, a category or boolean is its position in `levels`, and a
    date or duration is a count of microseconds (since 1970 in UTC). A cell that float64 cannot
    hold is a float close by, which `originals` maps back.
    """

    name: str
    kind: Kind
    levels: tuple[Any, ...] = ()
    step: float = 0.0  # real values are multiples of it: 1 for integers, DAY for dates; 0 if any
    zone: Any = field(default=None, hash=False)  # a tzinfo, or the name of one
    key: Hashable = None  # the container's own label, which need not be text
    dtype: Any = field(default=None, compare=False)  # the container's own dtype
    gap: Gap = field(default="nan", compare=False)  # how the container usually spells a gap
    originals: Originals | None = None
    common: Bools | None = field(default=None, compare=False)  # the levels that identify nobody
    withheld: int = field(default=0, compare=False)  # how many levels `trimmed` has dropped

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("category", "boolean")

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("date", "duration")

    def value(self, cell: float) -> Any:
        """The Python value that a cell of the matrix stands for; None if it is missing."""
        if math.isnan(cell):
            return None
        if self.is_categorical:
            return self.levels[int(cell)]
        if self.kind == "duration":
            return pd.Timedelta(self.times(np.array([cell]))[0])
        if self.kind == "date":
            moment = pd.Timestamp(self.times(np.array([cell]))[0])
            return moment if self.zone is None else moment.tz_localize("UTC").tz_convert(self.zone)
        if self.kind != "integer":
            return float(cell)
        if self.originals is not None and len(exact := self.exact(np.array([cell]))[1]):
            return int(exact[0])
        return int(cell) if float(cell).is_integer() else float(cell)

    def show(self, cell: float, digits: int = 4) -> str:
        """A cell of the matrix as text for a label or a sentence."""
        if self.kind in ("number", "integer") and -1e15 < cell < 1e15:
            text = show_number(float(cell), digits)
            # A year reads wrongly with a separator.
            return text.replace(",", "") if -10_000 < cell < 10_000 else text
        value = self.value(cell)
        if value is None:
            return "missing"
        if self.kind == "date":
            return str(value.strftime("%Y-%m-%d" if self.step == DAY else "%Y-%m-%d %H:%M:%S"))
        if self.kind == "duration":
            return f"{show_number(cell / DAY, digits)} days" if self.step == DAY else str(value)
        if self.is_categorical:
            return str(value)
        return f"{value:,}" if isinstance(value, int) else show_number(value, digits)

    def is_common(self, cell: float) -> bool:
        """Whether a cell may be named unasked: anything but a level that could point at someone."""
        return self.common is None or math.isnan(cell) or bool(self.common[int(cell)])

    def level_hint(self, unseen: Any) -> str:
        """A sentence, after a space, that names the level spelled most like `unseen`, if any.

        A rare level is named only if it is the same text but for letter case and spacing.
        """
        bare, levels = str(unseen).strip().casefold(), self.levels[:_LEVELS_SEARCHED_FOR_NEAREST]
        same = [level for level in levels if str(level).strip().casefold() == bare]
        common = self.levels if self.common is None else compress(self.levels, self.common)
        known = nearest(unseen, same or islice(common, _LEVELS_SEARCHED_FOR_NEAREST), cutoff=0.0)
        return "" if known is None else f" The known level nearest to {unseen!r} is {known!r}."

    def trimmed(self, kept: Any = ()) -> tuple["Column", Callable[[Floats], Floats]]:
        """The column with nothing of any one row, except for the cells in `kept`.

        The function gives the new cells for old ones; a level that was dropped becomes NaN.
        """
        cells = np.asarray(kept, np.float64)
        if self.originals is not None:
            return replace(self, originals=self.originals.among(cells)), np.array
        if self.common is None:
            return self, np.array
        stays = np.append(self.common, False)
        stays[self.codes(cells)] = True
        if (stays := stays[:-1]).all():
            return self, np.array
        levels = tuple(compress(self.levels, stays))
        column = replace(
            self,
            levels=levels,
            dtype=_with_levels(self.dtype, levels),
            common=self.common[stays],
            withheld=self.withheld + len(stays) - len(levels),
        )
        codes = np.append(np.where(stays, stays.cumsum() - 1, np.nan), np.nan)
        return column, lambda old: np.where(np.isnan(old), old, codes[self.codes(old)])

    def exact(self, cells: Floats) -> tuple[Bools, Array]:
        """Which of the cells stand for one of the `originals`, and those."""
        if self.originals is None:
            return np.zeros(len(cells), bool), np.empty(0, object)
        return self.originals.find(cells)

    def snap(self, cells: Floats) -> Floats:
        """The nearest values that the column can really hold."""
        return np.round(cells / self.step) * self.step if self.step else cells

    def times(self, cells: Floats) -> Array:
        """A temporal column's cells as datetime64 (in UTC) or timedelta64, NaT where missing."""
        times = np.round(cells).astype("M8[us]" if self.kind == "date" else "m8[us]")
        found, exact = self.exact(cells)
        if len(exact) and exact.dtype != object:
            times[found] = 0  # rounded, they might lie past the last nanosecond
            times = times.astype(exact.dtype)
            times[found] = exact
        return times

    def codes(self, cells: Floats) -> Array:
        """A categorical column's cells as positions, with ``len(levels)`` for missing."""
        return np.where(np.isnan(cells), len(self.levels), cells).astype(np.intp)


def column_of_levels(name: str, levels: Iterable[Any], ordered: bool) -> Column:
    """A category that is only for showing. A level that repeats another gets a prime."""
    distinct: list[Any] = []
    for level in levels:
        while level in distinct:
            level = f"{level}'"
        distinct.append(level)
    dtype = pd.CategoricalDtype(distinct, ordered)
    return Column(name, "category", tuple(distinct), key=name, dtype=dtype)


def _with_levels(dtype: Any, levels: tuple[Any, ...]) -> Any:
    """Two dtypes list the levels themselves: pandas' categories and polars' Enum."""
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.CategoricalDtype(list(levels), dtype.ordered)
    return type(dtype)(levels) if type(dtype).__name__ == "Enum" else dtype
