"""Columns that are no features: --weight, --group, --time, --offset and --exposure."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._cli.flags import Flags
from whyfit._table import Column, Table
from whyfit._table.files.reader import find_column, same_column
from whyfit._table.files.values import periods
from whyfit._table.repeats import Repeats

ROLES = ("weight", "group", "time", "offset", "exposure")
_NEEDS = {
    "weight": "a weight of 0 or more",
    "offset": "a finite offset",
    "exposure": "an exposure above 0",
    "group": "a group",
    "time": "a date or a number as its time",
}


class Roles(NamedTuple):
    """For each row."""

    weights: Floats | None = None
    repeats: Repeats | None = None
    times: Floats | None = None


def named(flags: Flags, *roles: str) -> dict[str, str]:
    """The column of each of these roles that has one; by default of all."""
    return {role: name for role in roles or ROLES if (name := getattr(flags, role)) is not None}


def resolved(flags: Flags, names: Sequence[str], taken: Sequence[str] = ()) -> Flags:
    """The flags with each role's column spelled as in `taken`, or else as in the file."""
    found: dict[str, Any] = {}
    for role, wanted in named(flags).items():
        found[role] = same_column(wanted, taken) or find_column(wanted, names, f"--{role}")
        if flags.target and same_column(flags.target, [found[role]]):
            raise ValueError(f"{found[role]!r} cannot be both the target and --{role}.")
    return replace(flags, **found)


def typing(flags: Flags, known: dict[str, Column]) -> dict[str, Any]:
    """The reader's options that keep these columns, and type those that are not `known`."""
    numbers = named(flags, "weight", "offset", "exposure").values()
    labels = [name for name in named(flags, "group").values() if name not in known]
    return {
        "known": {name: Column(name, "number", key=name) for name in numbers} | known,
        "categorical": [*(flags.categorical or ()), *labels],
        "drop": [name for name in flags.drop or () if not same_column(name, named(flags).values())],
    }


def checked(role: str, name: str, cells: Floats, rows: Any) -> Floats:
    bad: Bools = ~np.isfinite(cells)
    bad |= (cells < 0) if role == "weight" else (cells <= 0) & (role == "exposure")
    if bad.any():
        cell = cells[bad][0]
        raise ValueError(
            f"row {rows[bad][0]}, column {name!r} is {'empty' if np.isnan(cell) else f'{cell:g}'}, "
            f"but each row needs {_NEEDS[role]}. Correct the cell, or remove the row."
        )
    return cells


def weights_of(name: str, cells: Floats, rows: Any) -> Floats:
    if not checked("weight", name, cells, rows).any():
        raise ValueError(f"--weight: column {name!r} is 0 in every row; give some row a weight.")
    return cells


def read(table: Table, flags: Flags) -> Roles:
    found = Roles()
    for role, name in named(flags).items():
        at = table.schema.position(name)
        column = table.schema.columns[at]
        cells = checked(role, name, table.values[:, at].copy(), table.index)
        if role in ("group", "time") and not np.ptp(cells):
            raise ValueError(f"--{role}: column {name!r} is the same in every row; it needs two.")
        if role == "weight":
            found = found._replace(weights=weights_of(name, cells, table.index))
        elif role == "group":
            found = found._replace(repeats=Repeats(np.unique(cells, return_inverse=True)[1], name))
        elif role == "time":
            found = found._replace(times=_times(column, cells, table.index))
    return found


def _times(column: Column, cells: Floats, rows: Any) -> Floats:
    """Months and quarters, such as 2024-03, are labels to the reader, and 03.2024 is a number."""
    if column.is_temporal or column.kind == "integer":
        return cells
    distinct, codes = np.unique(cells, return_inverse=True)
    if not column.is_categorical:
        months = periods([f"{cell:.4f}" for cell in distinct[:2000]])
        return cells if np.isnan(months).any() else np.asarray(months[codes])
    texts = [str(column.value(cell)) for cell in distinct]
    if np.isnan(times := periods(texts)[codes]).any():
        first = np.isnan(times).argmax()
        raise ValueError(
            f"--time: row {rows[first]}, column {column.name!r} is {texts[codes[first]]!r}. Write "
            "a number, a date, a month such as 2024-03, or a quarter such as 2024Q1."
        )
    return np.asarray(times)


def without(table: Table, flags: Flags, taken: Collection[str]) -> Table:
    """The table less its weights, groups and times, unless they are `taken` as features too."""
    stays = [*taken, *named(flags, "offset", "exposure").values()]
    gone = set(named(flags).values()) - {same_column(name, table.schema.names) for name in stays}
    names = enumerate(table.schema.names)
    return table.select(at for at, name in names if name not in gone) if gone else table
