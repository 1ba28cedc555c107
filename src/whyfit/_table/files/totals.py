"""Rows that hold the sums of other rows. They are refused, because they could also be records."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Bools, Floats
from whyfit._checks import Notes

TOTAL = r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|(gesamt)?ergebnis|[合总小]计)"
_LABEL = re.compile(rf"(?i)\s*({TOTAL}\b.*|.*\b{TOTAL}:?)\s*")
_STEMS = ("tota", "sum", "gesamt", "ergebnis", "计")  # a quick test before the pattern
_MOST_LABELLED = 10_000  # past this, "total" is an ordinary level


def refusing_totals(parts: Iterable[tuple[Any, list[Any]]], notes: Notes) -> Iterator[Any]:
    """The frames. Each comes with all the file's columns of text, where a label may stand."""
    numbers: list[int] = []
    rows: list[Floats] = []  # those labelled like "North total"
    sums: list[Floats] = []  # of the other rows, above each of those
    amounts, total, largest = None, np.zeros(1), np.zeros(1)
    for frame, columns in parts:
        named = np.zeros(len(frame), bool)
        for cells in columns:
            texts = cells if isinstance(cells, list) else list(map(str, cells.unique()))
            if any(map("\n".join(texts).lower().__contains__, _STEMS)):
                named |= pd.Index(cells).isin(list(filter(_LABEL.fullmatch, set(texts))))
        amounts = amounts or [name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"]
        values = frame[amounts].to_numpy(float, na_value=np.nan)
        plain = np.where(np.isfinite(values) & ~named[:, None], values, 0.0)
        running = total + plain.cumsum(axis=0)
        at = np.flatnonzero(named)[: _MOST_LABELLED - len(numbers)]
        numbers.extend(frame.index[at])
        rows.extend(values[at])
        sums.extend(running[at])
        total, largest = running[-1], np.maximum(largest, np.abs(plain[:-1]).max(0, initial=0))
        yield frame
    others = total + np.nansum(rows, axis=0) - np.nan_to_num(values[-1])
    if _add_up(values[-1], np.where(np.abs(others) > 2 * largest, others, 0.0)):
        cure = "Delete it, or move it up if it is a record."
        raise ValueError(f"row {frame.index[-1]} holds the sums of the rows above it. {cure}")
    if numbers and (found := _totals(np.array(rows), np.array([0 * total, *sums, total]))).any():
        cure = "Delete every such row, or reword its label if it is a record."
        raise ValueError(f"row {numbers[found.argmax()]} holds the sums of other rows. {cure}")
    if 0 < len(numbers) < min(frame.index[-1] / 4, _MOST_LABELLED):
        notes.add(f"Kept rows named like a total, first row {numbers[0]}: they hold no sums.")


def _totals(rows: Floats, sums: Floats) -> Bools:
    """Which rows add up the run of rows above them, the run below, or the whole table."""
    runs, filled = np.diff(sums, axis=0), np.nan_to_num(rows)
    joined = runs[:-1] + filled + runs[1:]  # two runs around a record such as "Total Wine"
    whole = _add_up(rows, sums[-1]) | _add_up(rows, sums[-1] + filled.sum(axis=0) - filled)
    found = whole | _add_up(rows, runs[:-1]) | _add_up(rows, runs[1:])
    found[1:] |= _add_up(rows[1:], joined[:-1])
    found[:-1] |= _add_up(rows[:-1], joined[1:])
    # Where "total" is an ordinary level, a few of its rows add up by chance.
    return found if 2 * found.sum() >= len(found) else whole


def _add_up(rows: Floats, sums: Floats) -> Bools:
    """Whether each row holds most of the sums that it has a cell for, allowing for rounding."""
    telling = ~np.isnan(rows) & (sums != 0)
    equal = telling & np.isclose(rows, sums, rtol=1e-3, atol=0)
    return np.asarray(2 * equal.sum(axis=-1) > telling.sum(axis=-1))
