"""The texts that a model can tell apart, where it only ever compares a text with those it holds."""

import numbers
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from whyfit._predictor.adapters.difference import Difference
from whyfit._predictor.wrappers import booster_library, is_a, is_stock

_INERT = (str, numbers.Number, np.bool_, np.dtype, slice, range)


class _Unknown(Exception):
    """Some part may look inside a text, or keeps its levels where they cannot be read."""


def vocabularies(model: Any) -> list[frozenset[str]] | None:
    """Each list of texts that the model holds. It treats all other texts alike.

    None if that is not certain. A missed list would give a known level the effect of an unknown
    one, so every attribute is searched, and any object of an unknown kind ends the search.
    """
    found: set[frozenset[str]] = set()
    waiting: list[Any] = [model]
    visited: dict[int, Any] = {}  # holding on to each keeps its id from being used again
    try:
        while waiting:
            if id(part := waiting.pop()) not in visited:
                visited[id(part)], held = part, _held_by(part)
                found.add(frozenset(str(one) for one in held if isinstance(one, str)))
                waiting += [one for one in held if not isinstance(one, _INERT)]
    except _Unknown:
        return None
    return list(found)


def _held_by(part: Any) -> list[Any]:
    if part is None or is_a(part, "NAType", library="pandas") or _is_harmless(part):
        return []
    if isinstance(part, np.ndarray) or is_a(part, "Index", library="pandas"):
        return list(np.ravel(part)) if part.dtype.kind in "OUT" else []
    if isinstance(part, dict):
        return [*part, *part.values()]
    if isinstance(part, list | tuple | set | frozenset):
        return list(part)
    if isinstance(part, partial):
        return [part.func, part.args, part.keywords]
    if isinstance(part, Difference):
        return [side.model.adapter.model for side in part.sides]
    if not is_stock(part):
        raise _Unknown
    if is_a(part, "TableModel", library="whyfit") and not part._fitted().text_dates:
        return [list(map(str, column.levels)) for column in part._fitted().schema.columns]
    if library := booster_library(part):
        return _of_booster(part, library)
    package = type(part).__module__.split(".")[:2]
    if package[0] != "sklearn" or package[-1] == "feature_extraction":
        raise _Unknown
    return list(getattr(part, "__dict__", {}).values())


def _is_harmless(part: Any) -> bool:
    if isinstance(part, np.ufunc):  # but not one of `np.strings`, or one made by `np.frompyfunc`
        return getattr(np, part.__name__, None) is part
    if isinstance(part, type):
        return issubclass(part, np.generic | numbers.Number)
    if isinstance(part, FunctionType):  # a check of the input, or a selector's score
        return str(part.__module__).startswith(("sklearn.utils.valid", "sklearn.feature_selection"))
    return type(part).__module__.startswith(("numpy.random", "scipy.interpolate", "_loss"))


def _of_booster(model: Any, library: str) -> list[Any]:
    """CatBoost keeps hashes of its levels, and XGBoost may go by their codes."""
    if library == "lightgbm":
        # An ensemble also holds the unfitted model that it copied.
        booster = getattr(model, "_Booster", model)
        return [getattr(booster, "pandas_categorical", None)]
    if library == "xgboost":
        has_levels = "c" in (getattr(getattr(model, "_Booster", model), "feature_types", ()) or ())
    else:
        kinds = model.get_cat_feature_indices, model.get_text_feature_indices
        has_levels = model.is_fitted() and any(len(indices()) for indices in kinds)
    if has_levels:
        raise _Unknown
    return []
