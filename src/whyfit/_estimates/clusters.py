"""Clusters: rows that are not independent, such as those of one customer.

They are held as a label from 0 up for each row. The user gives them as ``cv_groups``, or they are
found in the table. Where a function takes None for them, every row stands alone.
"""

import contextlib
from typing import Any

import numpy as np
from scipy import sparse

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import Notes
from whyfit._table import Table, read_table, read_vector
from whyfit._table.repeats import Repeats, find_repeats


def read_clusters(
    table: Table, cv_groups: Any, notes: Notes, effect: str, X: Any = None
) -> Ints | None:
    """Those that the user gave, or else those found. `effect` ends the note that says which.

    If `table` was read from `X`, and that is given, its other columns are searched too.
    """
    if cv_groups is None:
        repeats = repeats_in(X, table)
        if repeats is None:
            return None
        notes.add(f"{repeats.words} {effect}. To group rows otherwise, pass cv_groups=.")
        return repeats.groups
    clusters = by_appearance(numbered(cv_groups, len(table), "cv_groups"))
    count = int(clusters.max()) + 1
    if count == len(table):
        return None
    if count == 1:
        raise ValueError("cv_groups gives every row the same label; it needs at least 2 groups.")
    notes.add(f"Rows with the same cv_groups label ({count:,} groups) {effect}.")
    return clusters


def numbered(labels: Any, rows: int, what: str) -> Ints:
    """The user's labels, of any type, as numbers from 0 up in their sorted order."""
    vector = read_vector(labels, rows, what)
    try:
        return np.unique(vector, return_inverse=True)[1]
    except TypeError:  # numbers beside text have no order
        known: dict[Any, int] = {}
        return np.array([known.setdefault(label, len(known)) for label in vector.tolist()])


def repeats_in(X: Any, table: Table) -> Repeats | None:
    """`table` has the model's columns of `X`. The identifier is often among the others."""
    if len(getattr(X, "columns", ())) > len(table.schema):
        # Columns that the model does not take may hold anything, such as lists.
        with contextlib.suppress(TypeError, ValueError):
            return find_repeats(read_table(X, what="X")) or find_repeats(table)
    return find_repeats(table)


def labels_of(repeats: Repeats | None, rows: int) -> Ints:
    """Each row's cluster. A row that repeats no other has its own."""
    return np.arange(rows) if repeats is None else repeats.groups


def clusters_of(table: Table) -> Ints:
    """Each row's cluster, as far as the table shows it."""
    return labels_of(find_repeats(table), len(table))


def among(clusters: Ints | None, rows: Ints) -> Ints | None:
    """The labels of some rows, from 0 up again."""
    return None if clusters is None else np.unique(clusters[rows], return_inverse=True)[1]


def totals_by(labels: Array | None, terms: Floats) -> Floats:
    """The sums of `terms` ``[rows, ...]`` for each label that occurs. Labels may be hashes."""
    if labels is None:
        return terms
    numbers = np.unique(labels, return_inverse=True)[1] if labels.dtype == np.uint64 else labels
    if terms.ndim == 1:
        totals = np.bincount(numbers, terms)
    else:
        totals = sparse.csr_array((np.ones(len(terms)), (numbers, np.arange(len(terms))))) @ terms
    return np.asarray(totals[np.bincount(numbers) > 0], np.float64)


def by_appearance(clusters: Ints) -> Ints:
    """The same clusters, numbered in the order of their first rows."""
    _, first, own = np.unique(clusters, return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort()[own])


def one_each(clusters: Ints, seed: int = 0) -> Ints:
    """The position of one random row of each cluster, ascending."""
    order = np.random.default_rng([seed, 7]).permutation(len(clusters))
    return np.sort(order[np.unique(clusters[order], return_index=True)[1]])
