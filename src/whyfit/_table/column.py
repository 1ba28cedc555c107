"""What one column holds, and how its cells stand in the matrix."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Floats
from whyfit._checks import nearest

Kind = Literal["number", "integer", "boolean", "category", "date", "duration"]
Gap = Literal["nan", "none", "na"]

SECOND = 1_000_000
DAY = 86_400 * SECOND
_LEVELS_SEARCHED_FOR_NEAREST = 2_000


def show_number(number: float, digits: int = 4) -> str:
    """A number as people write it: ``12,500``, ``0.03142``, ``2.5e-07``."""
    if math.isfinite(number) and 10 ** (digits - 1) <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number + 0.0:,.{digits}g}"


@dataclass(frozen=True)
class Column:
    """A column of a table.

    In the matrix a missing cell is NaN, a category or boolean is its position in `levels`, and a
    date or duration is a count of microseconds (since 1970 in UTC). Whole numbers and times that
    float64 cannot hold exactly are kept as categories, so that nothing is lost.
    """

    name: str
    kind: Kind
    levels: tuple[Any, ...] = ()
    step: float = 0.0  # real values are multiples of it: 1 for integers, DAY for dates; 0 if any
    zone: str | None = None
    key: Hashable = None  # the container's own label, which need not be text
    dtype: Any = field(default=None, compare=False)  # the container's own dtype
    gap: Gap = field(default="nan", compare=False)  # how the container spelled a missing cell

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
            return pd.Timedelta(np.timedelta64(round(cell), "us"))
        if self.kind == "date":
            moment = pd.Timestamp(np.datetime64(round(cell), "us"))
            return moment if self.zone is None else moment.tz_localize("UTC").tz_convert(self.zone)
        return int(cell) if self.kind == "integer" and float(cell).is_integer() else float(cell)

    def show(self, cell: float, digits: int = 4) -> str:
        """A cell of the matrix as text for a label or a sentence."""
        value = self.value(cell)
        if value is None:
            return "missing"
        if self.kind == "date":
            return str(value.strftime("%Y-%m-%d" if self.step == DAY else "%Y-%m-%d %H:%M:%S"))
        if self.kind == "duration":
            return f"{show_number(cell / DAY, digits)} days" if self.step == DAY else str(value)
        if self.is_categorical:
            return str(value)
        text = show_number(value, digits)
        # A year reads wrongly with a separator.
        return text.replace(",", "") if abs(value) < 10_000 else text

    def level_hint(self, unseen: Any) -> str:
        """A sentence, after a space, that names the level spelled most like `unseen`, if any."""
        known = nearest(unseen, self.levels[:_LEVELS_SEARCHED_FOR_NEAREST], cutoff=0.0)
        return "" if known is None else f" The known level nearest to {unseen!r} is {known!r}."

    def snap(self, cells: Floats) -> Floats:
        """The nearest values that the column can really hold."""
        return np.round(cells / self.step) * self.step if self.step else cells

    def times(self, cells: Floats) -> Array:
        """A temporal column's cells as datetime64 (in UTC) or timedelta64, NaT where missing."""
        return np.round(cells).astype("M8[us]" if self.kind == "date" else "m8[us]")

    def codes(self, cells: Floats) -> Array:
        """A categorical column's cells as positions, with ``len(levels)`` for missing."""
        return np.where(np.isnan(cells), len(self.levels), cells).astype(np.intp)
