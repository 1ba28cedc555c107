"""Further columns of the user's rows, which the model need not take."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._checks import suggestion
from whyfit._table.reading import read_table
from whyfit._table.schema import Table


def column_of(X: Any, table: Table, name: Any, what: str) -> Table:
    """A column of the model's, or any other of `X`. The rest are not read: they may hold lists."""
    others = X.schema.names if isinstance(X, Table) else getattr(X, "column_names", None)
    keys = {str(key): key for key in (getattr(X, "columns", ()) if others is None else others)}
    if str(name) in table.schema.names:
        return table.select([table.schema.names.index(str(name))])
    if str(name) not in keys:
        if not isinstance(name, str):
            return table.select([table.schema.position(name, what)])
        known = dict.fromkeys([*table.schema.names, *keys])
        raise ValueError(f"{what}: X has no column {name!r}. {suggestion(name, known)}")
    if isinstance(X, Table):
        return X.select([X.schema.position(name)])
    key = [keys[str(name)]]
    return read_table(X[key] if others is None else X.select(key), what="X")


def with_columns(table: Table, other: Table) -> Table:
    """The table, and then those of the other columns that it lacks."""
    names = other.schema.names
    more = other.select(at for at, name in enumerate(names) if name not in table.schema.names)
    if not more.schema.columns:
        return table
    schema = replace(table.schema, columns=table.schema.columns + more.schema.columns)
    return Table(np.hstack([table.values, more.values]), schema, table.index)
