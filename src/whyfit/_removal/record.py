"""The record of how a method called its model."""

from typing import Any

from whyfit._model.bound import BoundModel
from whyfit._results.provenance import Provenance


def provenance_of(model: BoundModel, algorithm: str, *, exact: bool, **more: Any) -> Provenance:
    """Call it last, when the model's notes and tally are complete."""
    return Provenance(
        algorithm=algorithm,
        units=model.units,
        label=model.label,
        exact=exact,
        evaluations=model.sent.rows,
        notes=tuple(model.notes),
        **more,
    )


def quantity_of(model: BoundModel) -> str:
    """The model's units and label in words."""
    return provenance_of(model, "", exact=False).quantity
