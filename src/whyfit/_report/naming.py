"""Rows by their identifiers, for `id` and `show`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Array, Ints
from whyfit._checks import whole_number
from whyfit._table import Table

MOST_ROWS = 200


def checked_count(name: str, count: object) -> int:
    if (checked := whole_number(name, count, minimum=0)) > MOST_ROWS:
        raise ValueError(
            f"{name} asks for {checked:,} rows, and a report shows at most {MOST_ROWS}; "
            "explain more with whyfit.shapley or the explain command."
        )
    return checked


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():  # whole numbers with gaps come as floats
        return str(int(cell))
    return "" if (text := str(cell)) in ("nan", "<NA>", "NaT") or cell is None else text


def identifiers(columns: Sequence[Iterable[Any]]) -> Array | None:
    """``[rows, columns]`` of texts, which are empty where a cell is missing."""
    return np.array([[*map(_text, cells)] for cells in columns], object).T if columns else None


def _labels(table: Table) -> Array:
    return np.arange(len(table)) if table.index is None else np.asarray(table.index)


def names(table: Table, ids: Array | None, at: Ints) -> list[str]:
    """Several rows can share an identifier, so each keeps its number too."""
    known = [""] * len(at) if ids is None else [", ".join(filter(None, own)) for own in ids[at]]
    each = zip(known, at if table.index is None else table.index[at], strict=True)
    return [f"{name} (row {row})" if name else f"Row {row}" for name, row in each]


def find(table: Table, ids: Array | None, wanted: Iterable[Any], option: str) -> Ints:
    """The positions of every row with one of these identifiers; without any, of these labels."""
    found: list[int] = []
    for text in map(_text, wanted):
        known = identifiers([_labels(table).tolist()]) if ids is None else ids
        assert known is not None
        if not text or not len(at := np.flatnonzero((known == text).any(axis=1))):
            id_option = option.replace("show", "id")
            cure = f"Write it exactly as it stands in the {id_option} column."
            if ids is None:
                cure = f"Give a row's number, or name the column of identifiers with {id_option}."
            raise ValueError(f"{option}: no row is called {text!r}. {cure}")
        found += at.tolist()
    checked_count(option, len(set(found)))
    return np.array(list(dict.fromkeys(found)), np.intp)
