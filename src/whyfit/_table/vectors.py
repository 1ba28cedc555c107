"""Values that go with a table's rows: targets, weights and labels of groups."""

import decimal
import numbers
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Floats
from whyfit._checks import Notes, counted
from whyfit._table.partitions import refuse_dask


def read_vector(vector: Any, rows: int, what: str = "y") -> Array:
    """One value per row, such as a target or weights, as a 1-D array with no gaps."""
    if vector is None:
        raise TypeError(f"{what} is needed: pass one value per row.")
    if isinstance(vector, str):
        raise TypeError(f"{what} takes a value for each row, not a name; pass table[{vector!r}].")
    refuse_dask(vector, what)
    array = np.asarray(vector)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.shape != (rows,):
        raise ValueError(
            f"{what} must have one value for each of the {counted(rows, 'row')}; "
            f"got shape {array.shape}."
        )
    gaps = np.flatnonzero(pd.isna(array))
    if gaps.size:
        raise ValueError(
            f"{what} is missing in {counted(gaps.size, 'row')}, first at position {gaps[0]}; "
            "drop those rows."
        )
    return (
        np.array(pd.Series(array, dtype=object).infer_objects()) if array.dtype == object else array
    )


def read_weights(sample_weight: Any, rows: int) -> Floats | None:
    """A float64 copy of the rows' weights, which are finite, not negative and not all zero."""
    if sample_weight is None:
        return None
    given = read_vector(sample_weight, rows, "sample_weight")
    if given.dtype.kind not in "biuf":
        for cell in given.tolist():
            if not isinstance(cell, numbers.Real | decimal.Decimal):
                raise TypeError(f"sample_weight must hold numbers; got {cell!r}. Convert it.")
    weights = given.astype(np.float64)
    bad = weights[np.isinf(weights) | (weights < 0)]
    if bad.size:
        raise ValueError(f"sample_weight must be finite, and 0 or more; got {bad[0]:g}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; give some row a positive weight.")
    return weights


def warn_if_reordered(index: Any, notes: Notes, **vectors: Any) -> None:
    """Warn of a pandas vector that has the table's row labels, `index`, in another order."""
    for name, vector in vectors.items():
        if index is None or not isinstance(vector, pd.Series | pd.DataFrame):
            continue
        labels = vector.index
        if len(labels) > len(index) and labels.nlevels == index.nlevels:
            labels = labels[labels.isin(index)]  # a predictor drops its rows of no weight
        same_shape = len(labels) == len(index) and labels.nlevels == index.nlevels
        if same_shape and not labels.equals(index) and labels.isin(index).all():
            notes.warn(
                f"{name} has the table's row labels in another order, and was matched by position. "
                f"Pass {name}.loc[X.index] to match by label, or {name}.to_numpy() to keep it so."
            )


def holds_classes(values: Array, *, categorical: bool = False) -> bool:
    """Whether a target is of classes: text, booleans, a category, or exactly two whole numbers.

    Counts and ratings look just like numbered classes, so three or more numbers are amounts.
    """
    if categorical or values.dtype.kind not in "iufmM":
        return True
    distinct = np.unique(values)
    return values.dtype.kind in "iuf" and len(distinct) == 2 and not (distinct % 1).any()
