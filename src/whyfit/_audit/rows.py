"""The real rows on which a model is judged, and what goes with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Ints
from whyfit._checks import suggestion
from whyfit._table import Table, read_table


class RealRows(NamedTuple):
    table: Table  # it may hold protected columns that the model does not take
    y: Array | None
    customers: Ints
    protected: Sequence[str]


def with_protected(X: Any, table: Table, protected: Any) -> tuple[Table, list[str]]:
    """The table with any protected columns of `X` that it lacks, and all of their names."""
    several = np.iterable(protected) and not isinstance(protected, str)
    names = list(protected) if several else [] if protected is None else [protected]
    for name in names:
        if isinstance(name, str) and name not in table.schema.names:
            whole = read_table(X, what="X")
            if name not in whole.schema.names:
                known = dict.fromkeys([*table.schema.names, *whole.schema.names])
                raise ValueError(f"protected: X has no column {name!r}. {suggestion(name, known)}")
            table = with_columns(table, whole.select([whole.schema.position(name)]))
    positions = dict.fromkeys(table.schema.positions(names, "protected"))
    return table, [table.schema.names[at] for at in positions]


def with_columns(table: Table, other: Table) -> Table:
    """The table, and then those of the other columns that it lacks."""
    names = other.schema.names
    more = other.select(at for at, name in enumerate(names) if name not in table.schema.names)
    if not more.schema.columns:
        return table
    schema = replace(table.schema, columns=table.schema.columns + more.schema.columns)
    return Table(np.hstack([table.values, more.values]), schema, table.index)
