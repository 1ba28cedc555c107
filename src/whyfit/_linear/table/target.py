"""The target of a raw table: whether it is a number or a class, and its weights."""

import decimal
import numbers
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._checks import counted, listing
from whyfit._solver.family import Datafit, GaussianLoss, TweedieLoss, log_loss
from whyfit._table import read_vector

MOST_CLASSES = 100
LARGEST = 1e150
POWERS = {"gaussian": 0.0, "poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}  # of the variance
OF_CLASSES = ("binomial", "multinomial")


class Target(NamedTuple):
    loss: Datafit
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


def is_categorical(y: Any) -> bool:
    """Whether its container declares that it holds categories."""
    dtype = str(getattr(_column(y), "dtype", getattr(y, "type", "")))
    return dtype.lower().startswith(("categor", "dictionary"))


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
    return Target(log_loss(codes.astype(np.float64), weights, len(classes)), classes)


def evident_family(values: Array, has_offset: bool, has_exposure: bool) -> str:
    if has_exposure:
        return "poisson"
    if has_offset and values.dtype.kind in "iuf" and values.min() == 0 and not (values % 1).any():
        raise ValueError(
            "y looks like counts, so the offset could add to their log or to the counts. Pass "
            "family='poisson' for the first, or family='gaussian' for the second."
        )
    return "gaussian"


def power_of(family: str, power: Any) -> float:
    if family != "tweedie":
        if power not in (POWERS["tweedie"], POWERS.get(family)):
            raise ValueError(f"power applies only to family='tweedie'; got family={family!r}.")
        return POWERS.get(family, 0.0)
    if not (isinstance(power, numbers.Real) and 1 <= float(power) <= 2):
        raise ValueError(f"power must be from 1 (Poisson) to 2 (gamma); got {power!r}.")
    return float(power)


def checked_amounts(values: Array, power: float) -> Floats:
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
    if power:
        _require_range(values, power)
    return values


def numeric_target(
    values: Array, weights: Floats, offsets: Floats | None = None, power: float = 0.0
) -> Target:
    values = checked_amounts(values, power)
    if power:
        if not weights @ values:
            raise ValueError("y is 0 in every row that has weight; there is nothing to fit.")
        loss = TweedieLoss(values, weights, offsets=offsets, power=power)
        loss.refuse_overflow()
        return Target(loss, None)
    values = values if offsets is None else values - offsets
    origin = values[weights.argmax()]
    mean = float(origin + weights @ (values - origin))
    spread = float(np.sqrt(weights @ (values - mean) ** 2))
    if spread == 0:
        raise ValueError(f"y has only one value, {mean:g}; there is nothing to fit.")
    return Target(GaussianLoss((values - mean) / spread, weights), None, mean, spread)


def _require_range(values: Floats, power: float) -> None:
    outside = np.flatnonzero((values <= 0) if power == 2 else (values < 0))
    if len(outside):
        need, cure = "0 or more under a log link", "family='gaussian'"
        if power == 2 and values.min() == 0:
            need, cure = "above 0 for the gamma family", "family='tweedie', which allows zeros"
        raise ValueError(
            f"y must be {need}, but is not in {counted(len(outside), 'row')}: at position "
            f"{outside[0]} it is {values[outside[0]]:g}. Leave those rows out, or use {cure}."
        )
