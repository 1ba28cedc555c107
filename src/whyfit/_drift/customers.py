"""Whose rows are whose, where the user has not said.

The rows that a pass keeps show which columns tell a customer. Errors need whole customers, though,
and a sample of single rows has taken them apart. So a large table is then read again, by that key.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whyfit._checks import Notes
from whyfit._drift.sample import Sample
from whyfit._drift.tally import Job, Key, Tally, key_cells
from whyfit._table import Column, Table, fingerprints
from whyfit._table.repeats import Repeats, fillers, find_repeats

_FEWEST_CUSTOMERS = 5
_NOBODY = Key([], np.zeros(1, np.uint64))  # under which each row stands alone


def by_customer(read: Callable[[Job], Tally], job: Job, what: str, notes: Notes) -> Tally:
    """What `read` gives, with the groups that the user gave, or else those that the table shows."""
    first = read(job)
    rows = first.rows
    if first.customer is not None:
        if not rows.is_whole and _has_filler(first):
            first = read(replace(job, key=_NOBODY))
            rows = first.rows
        elif not rows.is_whole and rows.numbers.max() + 1 >= _FEWEST_CUSTOMERS:
            notes.add(f"Rows of {what} with one {first.customer!r} count as one in the errors.")
            return first
        rows = rows.ungrouped()  # the rows show more than a name does
    if rows.groups is not None or (found := _key(rows, first.identifiers)) is None:
        return replace(first, rows=rows)
    key, repeats = found
    if rows.is_whole:
        notes.add(f"{repeats.words} of {what} count as one in the errors.")
        groups = key.labels(rows.table, rows.identifiers, rows.lots, job.seed)
        return replace(first, rows=replace(rows, groups=groups))
    notes.add(
        f"Rows of {what} {repeats.alike} count as one in the errors. That took a second pass, "
        "which cv_groups= would spare."
    )
    again = read(replace(job, key=key))
    return replace(again, evaluations=first.evaluations + again.evaluations)


def _has_filler(read: Tally) -> bool:
    """Whether one label, such as 0 or "unknown", has too much of the table to be a customer's."""
    weights = read.folds[0][read.folds[0] > 0]
    return bool(fillers(weights, read.weight).any())


def _key(rows: Sample, identifiers: list[str]) -> tuple[Key, Repeats] | None:
    schema = rows.table.schema
    columns = (*schema.columns, *(Column(name, "integer", key=name) for name in identifiers))
    values = np.hstack([rows.table.values, rows.identifiers])
    repeats = find_repeats(Table(values, replace(schema, columns=columns)), len(rows) / rows.seen)
    if repeats is None:
        return None
    first = np.unique(repeats.groups, return_index=True)[1]
    named = [at for at, column in enumerate(columns) if repeats.column in (None, column.name)]
    cells = key_cells(rows.table, rows.identifiers, named)
    steady = (cells == cells[first][repeats.groups]).all(axis=0)
    prints = fingerprints(np.ascontiguousarray(cells[np.ix_(first, steady)]))
    # What several groups share is a gap, or a filler such as "unknown".
    distinct, times = np.unique(prints, return_counts=True)
    return Key(np.array(named)[steady].tolist(), distinct[times > 1]), repeats
