"""The one place that decides whether a method works on a model's structure or calls the model."""

from typing import NamedTuple, cast

from whyfit._arrays import Floats
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.structure import Kind, Structure, Unreadable

_KINDS: tuple[Kind, ...] = ("tree", "linear")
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
    quiet: bool = False,
) -> Route:
    """Read the model's structure, and accept it if it gives the model's answers for `matrices`.

    `only` is the one kind of structure that the method can use, and `additive` says that it needs
    the parts to add up to the explained number, with no link. Unless `quiet`, a model that one
    would expect to be readable, and is not, gets a note with the reason. A method that meets
    `Unreadable` later, in a check of its own, reports that with `model.note_black_box`.
    """
    reasons, expected = [], True
    for kind in _KINDS if only is None else (only,):
        try:
            structure = model.read_structure(kind)
            if structure.joint and not joint:
                raise Unreadable(structure.joint[0].reason)
            if additive and not structure.link.is_identity:
                text = f"its {_PARTS[only]} do not add up in {model.units} units"
                raise Unreadable(text, expected=True)
            answers = tuple(model.verify(structure, values) for values in matrices)
            return Route(structure, answers=answers)
        except Unreadable as reason:
            reasons.append(str(reason))
            expected &= reason.expected
            if not quiet:
                model.note_black_box(reason)
    return Route(None, Unreadable(" and ".join(dict.fromkeys(reasons)), expected=expected))
