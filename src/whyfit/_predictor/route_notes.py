"""What a result says of its route: that the model was a black box, and why. It says so once."""

from collections.abc import Iterable

from whyfit._checks import Notes

_BLACK_BOX = "The model was treated as a black box, because "
_NO_SUM = "its parts do not add up in "
_CURVED = "The result is an estimate, because the model's parts do not add up in "


def no_sum(units: str) -> str:
    return f"{_NO_SUM}{units} units"


def is_no_sum(reason: object) -> bool:
    return _NO_SUM in str(reason)


def note_black_box(notes: Notes, reason: object, better_units: str | None = None) -> None:
    cure = f" They do with p.replace(units={better_units!r}), which is exact and faster."
    notes.add(f"{_BLACK_BOX}{reason}.{cure if better_units else ''}")


def note_curve_followed(notes: Notes) -> None:
    """A method that found no plain sum has gone on with the parts and their link after all."""
    for text in [text for text in notes if text.startswith(_BLACK_BOX + _NO_SUM)]:
        notes.add(_CURVED + text.removeprefix(_BLACK_BOX + _NO_SUM))


def is_on_route(note: str) -> bool:
    return note.startswith((_BLACK_BOX, _CURVED))


def settled(notes: Iterable[str], exact: bool) -> tuple[str, ...]:
    """The other notes, and then the one on the route that was taken in the end."""
    notes = tuple(notes)
    curved = [text for text in notes if text.startswith(_CURVED)]
    boxed = [text for text in notes if text.startswith(_BLACK_BOX)]
    reasons = [text for text in boxed if not text.startswith(_BLACK_BOX + _NO_SUM)]
    kept = (reasons or (curved * (not exact) if curved else boxed))[:1]
    return (*(text for text in notes if not is_on_route(text)), *kept)
