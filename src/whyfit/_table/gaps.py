"""The ways in which a table spells a missing cell, which a model may tell apart.

In the matrix every gap is NaN. The plain NaN stands for the column's usual spelling, and any other
spelling is a NaN that has its number in the low bits. Copying keeps those.
"""

import decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyfit._arrays import GAP_BITS, Array, Floats, Ints

Gap = Literal["nan", "none", "na", "nat", "decimal"]  # in polars and Arrow, "none" is null

GAPS: dict[Gap, Any] = {
    "none": None,
    "nan": np.nan,
    "na": pd.NA,
    "nat": pd.NaT,
    "decimal": decimal.Decimal("NaN"),
}
NUMBERS: dict[Gap, int] = {gap: at for at, gap in enumerate(GAPS, 1)}
MARKS = (np.array(np.nan).view(np.int64) + np.arange(GAP_BITS + 1)).view(np.float64)


def number_of(missing: Any) -> int:
    """The number of a missing object's spelling."""
    if missing is None or missing is pd.NA:
        return NUMBERS["none" if missing is None else "na"]
    if isinstance(missing, decimal.Decimal):
        return NUMBERS["decimal"]
    return NUMBERS["nan" if isinstance(missing, float | np.floating) else "nat"]


def usual(numbers: Ints) -> Gap:
    """The first of the spellings that occur. None leads, since it is how users write any gap."""
    return list(GAPS)[int(numbers.min()) - 1]


def marked(numbers: Ints, own: Gap) -> Floats:
    """Cells for gaps so spelled, in a column that usually writes `own`. Zero stands for that."""
    return MARKS[np.where(numbers == NUMBERS[own], 0, numbers)]


def spellings(gaps: Floats, own: Gap) -> Ints:
    """The reverse of `marked`."""
    numbers = np.asarray(gaps, np.float64).view(np.int64) & GAP_BITS
    return np.where((numbers == 0) | (numbers > len(GAPS)), NUMBERS[own], numbers)


def spelled_nan(cells: Floats, own: Gap) -> Array:
    """Which cells are NaN as opposed to null, in a column of floats that can hold both."""
    return np.asarray(np.isnan(cells) & (spellings(cells, own) == NUMBERS["nan"]))


def objects(gaps: Floats, own: Gap) -> Array:
    return np.array([None, *GAPS.values()], object)[spellings(gaps, own)]
