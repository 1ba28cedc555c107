"""The one place that decides whether a method works on a model's structure or calls the model."""

from dataclasses import replace
from typing import NamedTuple, cast

from whyfit._arrays import Floats
from whyfit._checks import Notes
from whyfit._predictor import route_notes
from whyfit._predictor.adapter import Units
from whyfit._predictor.bound import BoundModel, Tally
from whyfit._predictor.clips import clips_of
from whyfit._predictor.structure import Kind, Structure, Unreadable

_PARTS = {"tree": "trees", "linear": "terms", None: "parts"}


class Route(NamedTuple):
    """A structure that reproduces the model; or None, and why the model is a black box."""

    structure: Structure | None
    reason: Unreadable | None = None  # prints as a clause to follow "because"
    answers: tuple[Floats, ...] = ()  # with a structure: the model's own, for each matrix checked

    def require(self) -> Structure:
        """For a method that cannot do without the structure. Raises `Unreadable`."""
        if self.structure is None:
            raise cast(Unreadable, self.reason)
        return self.structure


def choose_route(
    model: BoundModel,
    *matrices: Floats,
    only: Kind | None = None,
    additive: bool = False,
    joint: bool = False,
    every_label: bool = False,
    quiet: bool = False,
) -> Route:
    """Read the model's structure, and accept it if it gives the model's answers for `matrices`.

    `only` is the one kind of structure that the method can use, `joint` says that it can use joint
    terms, and `additive` that it needs the parts to add up to the explained number, with no link.
    With `every_label` the structure has such a sum for each label, and each answer a column.

    Unless `quiet`, a model without a structure gets a note with the reason. Asking for one kind or
    for every label leaves none, since such a method has another route to try, or refuses. A method
    that meets `Unreadable` later, in a check of its own, reports that with `model.note_black_box`.
    """
    try:
        structure = model.read_structure(only, every_label)
        if additive and not structure.link.is_identity:
            text = route_notes.no_sum(model.stated_units).replace("parts", _PARTS[only])
            raise Unreadable(text, expected=True)
        if structure.joint and not joint:
            raise Unreadable(structure.joint[0].reason)
        if model.given and len(structure.weights):  # the model itself checks a row's own score
            clips_of(model, structure)
        answers = tuple(model.verify(structure, values) for values in matrices)
    except Unreadable as reason:
        if not (quiet or every_label or (only and reason.expected)):
            better = _additive_units(model) if route_notes.is_no_sum(reason) else None
            route_notes.note_black_box(model.notes, reason, better)
        return Route(None, Unreadable(str(reason), expected=reason.expected))
    if not structure.link.is_identity:
        route_notes.note_curve_followed(model.notes)
    return Route(structure, answers=answers)


def _additive_units(model: BoundModel) -> Units | None:
    """Other units, in which the model's parts add up."""
    tried: tuple[Units, ...] = ("log_odds", "raw", "probability")
    aside = replace(model, notes=Notes(), sent=Tally(), given=[])
    return next((u for u in tried if u != model.stated_units and _adds_up(aside, u)), None)


def _adds_up(model: BoundModel, units: Units) -> bool:
    if model.difference is not None:
        sides = [side.fresh(model.label) for side in model.difference.sides]
        alike = units != "raw" or len({side.adapter.link_name for side in sides}) == 1
        return alike and all(_adds_up(side, units) for side in sides)
    adapter = model.adapter
    if units not in adapter.available_units:
        return False
    if units == "log_odds" and adapter.link not in ("sigmoid", "logistic"):
        return False  # known without reading the model again
    try:
        return model.in_units(units).read_structure().link.is_identity
    except Unreadable:
        return False
