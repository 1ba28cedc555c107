"""Enough of each column of a Dask frame to learn its type: a few cells, or its distinct labels."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MOST_LABELS = 100_000  # in a column; the client holds them all


class Specimens(NamedTuple):
    sizes: list[int]  # of the partitions
    columns: list[Any]
    y: Any


def specimens_of(named: list[bool], X: Any, y: Any) -> Specimens:
    """Of one partition. `named` marks the columns whose numbers are only labels."""
    if not len(X):  # its dtypes may be anything
        return Specimens([0], [], None)
    y = y if isinstance(y, pd.Series) else pd.DataFrame(y).iloc[:, 0]
    columns = [cells for _, cells in X.items()]
    return Specimens([len(y)], list(map(_specimen, columns, named)), _target_specimen(y))


def joined(named: list[bool], first: Specimens, then: Specimens) -> Specimens:
    from dask.dataframe.dispatch import concat  # which unites categories as `compute` does

    sizes = first.sizes + then.sizes
    if not (first.columns and then.columns):
        return (first if first.columns else then)._replace(sizes=sizes)
    both = (concat(list(pair)) for pair in zip(first.columns, then.columns, strict=True))
    y = _target_specimen(concat([first.y, then.y]))
    return Specimens(sizes, list(map(_specimen, both, named)), y)


def _specimen(cells: Any, is_named: bool) -> Any:
    cells = cells.reset_index(drop=True)
    if cells.dtype.kind in "iufmM" and not is_named:
        return cells[~cells.isna().duplicated()]
    cells = cells.drop_duplicates()
    if len(getattr(cells.dtype, "categories", cells)) > MOST_LABELS:
        raise ValueError(
            f"Column {cells.name!r} has more than {MOST_LABELS:,} different labels, the limit for "
            "a Dask frame. Leave an identifier out of X (if it repeats, pass it as cv_groups), and "
            "convert texts that are dates or numbers."
        )
    return cells


def _target_specimen(y: Any) -> Any:
    """Of many amounts, those come first that show whether they are counts."""
    y = y.drop_duplicates().reset_index(drop=True)
    if len(y) > MOST_LABELS and y.dtype.kind in "iuf":
        amounts = y.to_numpy(np.float64, na_value=np.inf)
        y = y.iloc[[amounts.argmin(), (np.floor(amounts) < amounts).argmax(), *range(MOST_LABELS)]]
    return y.head(MOST_LABELS)


def distinct_labels(labels: Any) -> Any:
    """A pandas Index, which takes labels of any type."""
    return pd.Index(np.ravel(labels)).unique()
