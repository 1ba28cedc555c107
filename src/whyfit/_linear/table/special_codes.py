"""Values in a column of amounts that are codes, such as -8 for "no record" or 999 for "never"."""

import re
from collections.abc import Mapping
from statistics import median
from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import Notes
from whyfit._table import Column, Schema, Table, conform, make_frame

Special = Mapping[int, tuple[float, ...]]  # a column's position to its codes

_MOST_CODES = 6  # at one end of a column
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.001
_NEIGHBOURS = 10
_MANY_AMOUNTS = 10  # distinct ones; among fewer, every value is heavily repeated
_CONVENTIONAL = re.compile(r"9+[4-8]?|99+0|77+|88+")  # the digits of 99, 998, 99.9 or 7777


def read_special(special: Any, table: Table, rows: Ints) -> Special:
    """The codes that were stated, and the evident ones of the other columns in these rows."""
    if special is False:
        return {}
    if not (special is None or isinstance(special, Mapping)):
        raise TypeError(
            "special must map columns to their codes, such as {'months': [-7, -8]}, or be None to "
            f"find them, or False for none; got {special!r}."
        )
    schema = table.schema
    codes = {}
    for name, values in (special or {}).items():
        at = schema.position(name, "special")
        codes[at] = _stated(schema.columns[at], values)
    for at, column in enumerate(schema.columns):
        if at not in codes and not column.is_categorical:
            codes[at] = evident_codes(table.values[rows, at], column.is_temporal)
    return {at: codes[at] for at in sorted(codes) if codes[at]}


def _stated(column: Column, values: Any) -> tuple[float, ...]:
    values = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not values:
        return ()
    if column.is_categorical:
        raise ValueError(
            f"special: column {column.name!r} holds levels, and each has its own effect already. "
            "Leave it out of special, or convert it to numbers."
        )
    try:
        given = make_frame({column.name: values})
        cells = conform(given, Schema((column,), "pandas"), Notes(), exact=False).values[:, 0]
    except ValueError:
        raise ValueError(
            f"special: the codes of {column.name!r} must be values of that column; got {values!r}."
        ) from None
    return tuple(np.unique(cells[~np.isnan(cells)]).tolist())


def is_code(cells: Floats, code: float) -> Bools:
    """NaN stands for a gap. A code such as -999.9 is known in single precision too."""
    if np.isnan(code):
        return np.isnan(cells)
    if code % 1:
        with np.errstate(over="ignore"):
            return np.asarray(cells.astype(np.float32) == np.float32(code))
    return np.asarray(cells == code)


def without_codes(cells: Floats, codes: tuple[float, ...]) -> Floats:
    """The amounts, with a gap for each code."""
    for code in codes:
        cells = np.where(is_code(cells, code), np.nan, cells)
    return cells


def evident_codes(cells: Floats, temporal: bool = False) -> tuple[float, ...]:
    """The few heavily repeated values at either end that are set apart from the rest."""
    cells = np.sort(cells)
    if not (cells[_FEWEST_ROWS - 1 :] == cells[: 1 - _FEWEST_ROWS]).any():  # nothing repeats enough
        return ()
    cells = cells[: np.searchsorted(cells, np.nan)]
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    return codes_among(cells[starts], np.diff(starts, append=len(cells)), temporal)


def codes_among(values: Floats, counts: Ints, temporal: bool) -> tuple[float, ...]:
    """As `evident_codes`, from the distinct amounts, ascending, and the rows that have each."""
    fewest, codes = max(_FEWEST_ROWS, _LEAST_SHARE * counts.sum()), []
    # Codes at one end stretch the range that the other end is judged by, so that is tried twice.
    for _ in range(3):
        values, counts = values[::-1], counts[::-1]
        for size in range(min(_MOST_CODES, len(values) - 2), 0, -1):
            run = counts[:size].tolist()
            heavy = sum(run) >= fewest and median(run) >= _FEWEST_ROWS
            if heavy and _set_apart(values, counts, size, temporal):
                codes += values[:size].tolist()
                values, counts = values[size:], counts[size:]
                break
    return tuple(sorted(codes))


def _set_apart(values: Floats, counts: Ints, size: int, temporal: bool) -> bool:
    """Whether the first `size` of these values, which run inwards from one end, are codes."""
    run, rest = values[:size], values[size:]
    gap, span = abs(rest[0] - run[-1]), abs(rest[-1] - rest[0])
    steps = np.abs(np.diff(rest[: _NEIGHBOURS + 1]))
    step, many = median(steps.tolist()), len(rest) >= _MANY_AMOUNTS
    # A heap of zeros is no measure of how often an amount repeats.
    beside = counts[size:][:4][rest[:4] != 0].max()
    heap = counts[:size].max()
    spike = many and heap - 3 * np.sqrt(heap) > 2 * beside
    far = gap > 2 * span and gap > 5 * steps.max()
    if temporal:
        return bool(far and spike)
    if (run < 0).all() and rest[0] >= 0 and not (run % 1).any():
        # They are the only negative values. A real tail would carry on the steps, and thin out.
        abrupt = size <= 2 and len(rest) >= 2 * _MANY_AMOUNTS and 2 * counts[:size].min() >= beside
        return bool(gap > 2 * step or gap < step / 4 or spike or abrupt)
    conventional = [bool(_CONVENTIONAL.fullmatch(_digits(value))) for value in run]
    if all(conventional) and (np.abs(run) > np.abs(rest[0])).all():
        return bool(gap > 3 * steps.max() or (spike and gap > 2 * steps.max()))
    # Zero, a limit of 50,000 or a term of 360 months is an amount, however far out it lies.
    round_amount = (run % 5 == 0) & (run * np.sign(rest[0] or 1) >= 0) & ~np.array(conventional)
    return bool(far and spike and not round_amount.any())


def _digits(value: float) -> str:
    return f"{abs(value):.7g}".replace(".", "") if 9 <= abs(value) < 1e7 else f"{abs(value):.0f}"
