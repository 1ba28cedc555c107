"""Any model's structure, from the reader of blends or that of single models, and its checks."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.adapters.pytorch import is_module
from whyfit._predictor.readers import dispatch, probing, sums
from whyfit._predictor.structure import FINE_STEPS, Inputs, Kind, Structure, Unreadable
from whyfit._predictor.wrappers import is_unaltered_throughout, owner_of

if TYPE_CHECKING:
    from whyfit._predictor.bound import BoundModel

_FUNCTION = "it is a function, of which only the answers can be seen"
_METHOD = "only one of its methods was given (pass the model itself, with units=, to have it read)"
_MEAN_MISS = 5e-5  # of a probability


def read(
    model: "BoundModel", position: int | None, parsed: dispatch.Parsed
) -> Structure | Unreadable:
    """Checked on mixed rows. With no `position` there is a score for each label."""
    own, given = model.adapter.model, (model.adapter, model.schema, model.data, model.units)
    try:
        if sums.is_blend(own):
            structure = sums.read(*given, position)
        elif hasattr(own, "predict") or is_module(own):
            structure = dispatch.read_any(*given, position, parsed)
        else:
            return Unreadable(_FUNCTION if owner_of(own) is own else _METHOD, expected=True)
        model._verify_on_mixtures(structure)
    except Unreadable as reason:
        # A copy, since the one that was raised holds on to the reader's frames.
        return Unreadable(str(reason), expected=reason.expected)
    return structure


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


def verify_mixing(model: "BoundModel", inputs: Inputs, matrices: Iterable[Floats]) -> None:
    for values in matrices:
        probing.require_separate(inputs, values, model.data)
    model.notes.add(
        f"The Pipeline's {inputs.tested} was taken to work column by column, as it did on every "
        "mixed row that was tried."
    )


def answers_for(model: "BoundModel", structure: Structure, values: Floats) -> Floats:
    has_every_label = structure.link.is_identity and structure.n_scores > 1
    return model.predict_all(values) if has_every_label else model.predict(values)


def verify_on_mixtures(model: "BoundModel", structure: Structure) -> None:
    """A model may clip, sort or overrule its parts on rows that only mixing makes."""
    if not (model.difference or is_unaltered_throughout(model.adapter.model)):
        model.verify(structure, probing.varied(model.data, seed=0))
    elif not _has_table(structure):
        _try(model, structure, probing.mixtures(model.data))
    if _has_table(structure):  # whose steps lie at the scores of real rows
        rows = np.vstack([probing.mixtures(model.data), probing.scattered(model.data)])
        # `check` lets rounding move a row up a steep step. That must be too rare to show in a mean.
        if (theirs := _try(model, structure, rows)) is not None:
            miss = np.abs(structure.predict(rows) - theirs).mean()
            if miss > _MEAN_MISS * max(1.0, float(np.ptp(theirs))):
                raise Unreadable(FINE_STEPS)


def _has_table(structure: Structure) -> bool:
    return any(step.operation == "table" for step in structure.link.steps)


def _try(model: "BoundModel", structure: Structure, rows: Floats) -> Floats | None:
    try:
        theirs = answers_for(replace(model, sent=type(model.sent)()), structure, rows)
    except ValueError:  # rows that the user did not ask about need have no answer
        return None
    check(structure, rows, theirs)
    return theirs
