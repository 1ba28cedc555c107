"""Any model's structure, from the reader of blends or that of single models, and its checks."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.adapter import Adapter, Units
from whyfit._predictor.adapters.pytorch import is_module
from whyfit._predictor.readers import dispatch, sums
from whyfit._predictor.structure import Kind, Structure, Unreadable
from whyfit._predictor.wrappers import owner_of
from whyfit._table import Schema

_FUNCTION = "it is a function, of which only the answers can be seen"
_METHOD = "only one of its methods was given (pass the model itself, with units=, to have it read)"
_MEAN_MISS = 5e-5  # of a probability


def read(
    adapter: Adapter,
    schema: Schema,
    data: Floats,
    units: Units,
    position: int | None,
    parsed: dispatch.Parsed,
) -> Structure:
    """Not yet checked. With no `position` there is a score for each label."""
    if sums.is_blend(adapter.model):
        return sums.read(adapter, schema, data, units, position)
    if _is_function(adapter.model):
        is_plain = owner_of(adapter.model) is adapter.model
        raise Unreadable(_FUNCTION if is_plain else _METHOD, expected=True)
    return dispatch.read_any(adapter, schema, data, units, position, parsed)


def _is_function(model: Any) -> bool:
    return not (hasattr(model, "predict") or is_module(model))


def of_kind(found: Structure | Unreadable, kind: Kind | None) -> Structure:
    """Raises `Unreadable` unless a structure was found, and is of that kind if one is given."""
    if isinstance(found, Structure):
        if kind in (None, found.kind):
            return found
    elif kind is None or str(found) not in (dispatch.NO_KIND, _FUNCTION, _METHOD):
        raise Unreadable(str(found), expected=found.expected)
    raise Unreadable(f"it is not a {kind} model", expected=True)


def check(structure: Structure, values: Floats, theirs: Floats) -> None:
    for batch in structure.inputs.batches(len(values)):
        structure.check(values[batch], theirs[batch])


def has_table(structure: Structure) -> bool:
    return any(step.operation == "table" for step in structure.link.steps)


def require_close_on_average(structure: Structure, values: Floats, theirs: Floats) -> None:
    """`check` lets rounding move a row up a steep step. That must be too rare to show in a mean."""
    if has_table(structure):
        miss = np.abs(structure.predict(values) - theirs).mean()
        if miss > _MEAN_MISS * max(1.0, np.ptp(theirs)):
            raise Unreadable("its calibration has steps that are finer than its scores' rounding")
