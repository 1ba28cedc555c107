"""The round numbers and calendar dates at which a column may be cut."""

import numpy as np

from whyfit._arrays import Floats
from whyfit._table import DAY, Column
from whyfit._table.column import SECOND

_STEPS = (10.0, 5.0, 1.0, 0.5)  # in units of a window's first digit
_TIME_UNITS = (DAY, 3600 * SECOND, 60 * SECOND, SECOND, 1)
_YEAR_START = {"month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0, "microsecond": 0}


def round_cuts(column: Column, marks: Floats, distinct: Floats) -> Floats:
    """The roundest cut from each mark up to the next. Marks are some of the `distinct` amounts."""
    low, high = marks[:-1], marks[1:]
    if column.kind == "date":
        cuts = np.array([_last_moment(column, *ends) for ends in zip(low, high, strict=True)])
    elif column.kind == "duration":
        largest = max(float(np.ptp(distinct)) / 10, column.step, 1)
        unit = next(unit for unit in _TIME_UNITS if unit <= largest)
        cuts = roundest(low / unit, high / unit) * unit
    else:
        cuts = roundest(low, high)
        # In single precision, 0.1 is a little more than 0.1, yet belongs in "up to 0.1".
        with np.errstate(over="ignore"):
            single = cuts.astype(np.float32).astype(np.float64)
        held = distinct[np.searchsorted(distinct, single).clip(0, len(distinct) - 1)] == single
        cuts = np.where(held & (single > cuts), single, cuts)
    return np.where((low <= cuts) & (cuts < high), cuts, low)


def roundest(low: Floats, high: Floats) -> Floats:
    """From `low` up to but not at `high`: the multiple of the largest of 1, 5, 10, 50 and so on."""
    middle, best = low / 2 + high / 2, low
    with np.errstate(all="ignore"):
        digits = np.floor(np.log10(high - low))
        # Dividing by a whole power of ten gives the float that the decimal is read as.
        up, down = 10 ** np.maximum(-digits, 0), 10 ** np.maximum(digits, 0)
        for step in reversed(_STEPS):
            rounded = np.ceil(middle * up / down / step - 0.5 - 1e-9) * step * down / up
            best = np.where((low <= rounded) & (rounded < high), rounded, best)
    return best + 0.0


def _last_moment(column: Column, low: float, high: float) -> float:
    """Just before the start of a year, or else of a month, a day and so on, in local time."""
    moment, fields = column.value(high), list(_YEAR_START.items())
    for first in range(len(fields)):
        start = float(moment.replace(**dict(fields[first:])).as_unit("us").asm8.astype(np.int64))
        if low < start <= high:
            return float(np.floor(np.nextafter(start, -np.inf)))
    return low


def extra_digits(column: Column, cuts: Floats) -> Floats:
    """How much less round each cut is than the column's roundest. A final 5 is half a digit."""
    if column.kind == "date":
        starts = [column.value(cut + 1) for cut in cuts]
        digits = [(start.month > 1) / 2 + (start.day > 1) for start in starts]
    else:
        amounts = np.abs(cuts) / (DAY if column.is_temporal else 1)
        texts = [f"{amount:.5e}"[:7].replace(".", "").rstrip("0") for amount in amounts.tolist()]
        digits = [max(len(text) - text.endswith("5") / 2, 1) for text in texts]
    return np.array(digits, np.float64) - min(digits, default=0)
