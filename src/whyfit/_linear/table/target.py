"""The target of a raw table: whether it is a number or a class, and its weights."""

import decimal
import numbers
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._checks import listing
from whyfit._kernels.logistic.loss import Loss
from whyfit._table import read_vector

MOST_CLASSES = 100
LARGEST = 1e150
_MOST_NUMBERED_CLASSES, _ROWS_PER_NUMBERED_CLASS = 10, 5


class Target(NamedTuple):
    loss: Loss
    classes: Array | None
    mean: float = 0.0  # what was taken out of a numeric target
    spread: float = 1.0


def read_target(y: Any, rows: int) -> Array:
    if isinstance(y, str):
        raise TypeError(
            f"y must hold one value for each row; got the text {y!r}. Pass that column as y, and "
            "leave it out of X."
        )
    values = read_vector(y, rows)
    # A database's amounts arrive as Decimal objects, which are numbers and not labels.
    exact = values.dtype == object and any(isinstance(value, decimal.Decimal) for value in values)
    if exact and all(isinstance(value, decimal.Decimal | numbers.Real) for value in values):
        return values.astype(np.float64)
    return values


def _column(y: Any) -> Any:
    """The column of a frame that has only one."""
    names = list(getattr(y, "columns", ()))
    return y[names[0]] if len(names) == 1 and isinstance(names[0], str | int) else y


def name_of(y: Any) -> str:
    return str(getattr(_column(y), "name", None) or "y")


def holds_classes(y: Any) -> bool:
    """Text, booleans, categories, two whole numbers, or a few well-filled codes from 0 or 1 up."""
    values = read_target(y, len(y) if hasattr(y, "__len__") else 0)
    if values.dtype.kind not in "iufmM" or str(getattr(_column(y), "dtype", "")) == "category":
        return True
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 2:
        return values.dtype.kind != "f" or bool((distinct == distinct.round()).all())
    return bool(
        values.dtype.kind in "iu"
        and 2 < len(distinct) <= _MOST_NUMBERED_CLASSES
        and distinct[0] in (0, 1)
        and distinct[-1] - distinct[0] == len(distinct) - 1
        and counts.min() >= _ROWS_PER_NUMBERED_CLASS
    )


def shares_of(weights: Floats | None, rows: int) -> Floats:
    """Weights that sum to one."""
    return np.full(rows, 1 / rows) if weights is None else np.asarray(weights / weights.sum())


def class_target(values: Array, weights: Floats) -> Target:
    try:
        classes, codes = np.unique(values, return_inverse=True)
    except TypeError:
        raise TypeError("y mixes text and numbers; convert it to one or the other.") from None
    weighted = classes[np.unique(codes[weights > 0])].tolist()
    if len(weighted) < 2:
        raise ValueError(
            f"y has only one class, {listing(weighted)}; a classifier needs at least two."
        )
    return Target(Loss(len(classes), codes.astype(np.float64), weights), classes)


def numeric_target(values: Array, weights: Floats) -> Target:
    if values.dtype.kind not in "biuf":
        raise TypeError(
            f"y must hold numbers for regression; got {listing(values[:3].tolist())}. Convert "
            "it, or pass task='classification'."
        )
    values = values.astype(np.float64)
    if not np.isfinite(values).all():
        first = np.flatnonzero(~np.isfinite(values))[0]
        raise ValueError(f"y is infinite at position {first}; drop such rows.")
    if (largest := np.abs(values).max()) > LARGEST:
        raise ValueError(f"y is too large to square ({largest:g}); divide it by a constant.")
    origin = values[weights.argmax()]
    mean = float(origin + weights @ (values - origin))
    spread = float(np.sqrt(weights @ (values - mean) ** 2))
    if spread == 0:
        raise ValueError(f"y has only one value, {mean:g}; there is nothing to fit.")
    return Target(Loss(0, (values - mean) / spread, weights), None, mean, spread)
