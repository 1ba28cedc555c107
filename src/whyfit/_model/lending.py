"""Handing a model our own matrix. It gets a copy otherwise, since it may overwrite what it gets."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._model.bound import BoundModel
from whyfit._model.wrappers import is_stock


def without_copies(model: BoundModel) -> BoundModel:
    """The same model, for matrices that it may keep or overwrite."""
    is_matrix = model.schema.container == "numpy" and all(
        column.kind == "number" and column.dtype == np.float64 for column in model.schema.columns
    )
    return replace(model, adapter=replace(model.adapter, takes_matrix=True)) if is_matrix else model


def only_reads(model: BoundModel) -> bool:
    """Whether the model is known to leave its input alone, and to accept a read-only array.

    scikit-learn's own estimators do, unless they run the user's code or are told not to copy.
    """
    return hasattr(model.adapter.model, "get_params") and _only_reads(model.adapter.model)


def _only_reads(part: Any) -> bool:
    if isinstance(part, dict):
        copies = all(value is True for name, value in part.items() if str(name).endswith("copy"))
        return copies and _only_reads(list(part.values()))
    if isinstance(part, list | tuple):
        return all(map(_only_reads, part))
    if isinstance(part, type):  # a dtype
        return True
    if hasattr(part, "get_params"):
        return is_stock(part) and _only_reads(part.get_params(deep=False))
    return isinstance(part, np.ufunc) or not (callable(part) or hasattr(part, "fit"))
