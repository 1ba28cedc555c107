"""What a model is made of, for judging how far a trial on some rows speaks for others."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.adapters.difference import Difference
from whyfit._predictor.wrappers import inner_of, is_a, is_stock, members_of, overrides_predictions


def _parts(model: Any) -> Iterator[Any]:
    """The model, and every step, wrapper and member within it."""
    if model is None or isinstance(model, str):  # "drop" or "passthrough"
        return
    yield model
    if isinstance(model, Difference):
        inner = [side.model.adapter.model for side in model.sides]
    elif is_a(model, "Pipeline", "FeatureUnion", "ColumnTransformer"):
        lists = (
            getattr(model, name, ()) for name in ("steps", "transformer_list", "transformers_")
        )
        inner = [entry[1] for entries in lists for entry in entries]
    else:
        wrapped = inner_of(model)
        inner = members_of(model) if wrapped is None else [wrapped]
    for part in inner:
        yield from _parts(part)


def may_overrule(model: Any) -> bool:
    """Whether the user's code has a say in the answers, so that it could change any one of them."""
    return any(map(overrides_predictions, _parts(model)))


def is_all_stock(model: Any) -> bool:
    """Whether every part is a known library's, and so treats no number apart but its markers."""
    return all(
        is_stock(part)
        and not (is_a(part, "FunctionTransformer") and not isinstance(part.func, np.ufunc | None))
        for part in _parts(model)
    )


def warns_of_levels(model: Any) -> bool:
    """whyfit's own models warn of some unseen levels and not of others."""
    return any(hasattr(part, "_reference") for part in _parts(model))


def is_on_levels(warning: str) -> bool:
    """Whether it is that warning, which the predictor's own about the same level makes needless."""
    return "has levels that the model has no effect for" in warning


def markers(model: Any) -> Floats:
    """The numbers that some part takes for missing, or for a special code."""
    found: list[Any] = []
    for part in _parts(model):
        found += [getattr(part, name, None) for name in ("missing", "missing_values")]
        if hasattr(part, "_reference"):
            found += [code for codes in part._fitted().encoding.special.values() for code in codes]
    marks = np.array([mark for mark in found if isinstance(mark, numbers.Real)], np.float64)
    with np.errstate(over="ignore"):
        marks = np.union1d(marks, marks.astype(np.float32))
    return marks[np.isfinite(marks)]
