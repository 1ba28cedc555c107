"""Argument checks, and the notes and warnings that travel with a result."""

import difflib
import math
import numbers
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

_PACKAGE = str(Path(__file__).parent)


class ReliabilityWarning(UserWarning):
    """An answer was given, but there is a reason to distrust it.

    The same text is kept in the result's ``provenance.notes``.
    """

    __module__ = "whyfit"


def warn(text: str, category: type[Warning] = ReliabilityWarning) -> None:
    """Issue a warning that points at the caller's own line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)


class Notes:
    """What one call has to tell its user, in order and without repeats."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._texts = dict.fromkeys(texts)

    def add(self, text: str) -> None:
        self._texts[text] = None

    def warn(self, text: str) -> None:
        """Keep the note, and issue it as a `ReliabilityWarning`."""
        if text not in self._texts:
            self.add(text)
            warn(text)

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)


class QuietNotes(Notes):
    """Keeps warnings without issuing them, where the user hears of them elsewhere or need not."""

    def warn(self, text: str) -> None:
        self.add(text)


def listing(values: Iterable[object], limit: int = 8) -> str:
    """``'a', 'b', 'c' and 5 more``."""
    values = list(values)
    shown = ", ".join(repr(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """``1 row`` or ``1,200 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(value: object, known: Iterable[T], cutoff: float = 0.6) -> T | None:
    """The known value that is spelled most like `value`, whatever the letter case."""
    by_spelling = {str(item).casefold(): item for item in known}
    matches = difflib.get_close_matches(str(value).casefold(), by_spelling, n=1, cutoff=cutoff)
    return by_spelling[matches[0]] if matches else None


def suggestion(value: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known value, or else lists the choices."""
    known = list(known)
    match = nearest(value, known)
    return f"The choices are {listing(known)}." if match is None else f"Did you mean {match!r}?"


def one_of(name: str, value: T, choices: Iterable[Any]) -> T:
    choices = list(choices)
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {listing(choices, 20)}; got {value!r}.")
    return value


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number; got {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum:,}; got {value}.")
    return int(value)


def real_number(
    name: str, value: object, low: float = 0.0, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number from `low` to `high`; with `above`, `low` itself is refused."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number; got {value!r}.")
    number = float(value)
    if not (math.isfinite(number) and low <= number <= high) or (above and number == low):
        upper = "" if high == math.inf else f" and at most {high:g}"
        lower = "above" if above else "of at least"
        raise ValueError(f"{name} must be a finite number {lower} {low:g}{upper}; got {value}.")
    return number


def goal_ends(goal: Any, hint: str = "") -> tuple[float, float]:
    """The ends of a range of predictions, an open one being infinite. `hint` ends a TypeError."""
    ordered = isinstance(goal, tuple | list) or getattr(goal, "ndim", 0) == 1
    ends = list(goal) if ordered else []
    if len(ends) != 2 or not all(isinstance(end, numbers.Real | None) for end in ends):
        raise TypeError(
            "goal must be (low, high) in the predictor's units, with None for an open end; "
            f"got {goal!r}.{hint}"
        )
    low = -math.inf if ends[0] is None else float(ends[0])
    high = math.inf if ends[1] is None else float(ends[1])
    if not low <= high or (math.isinf(low) and math.isinf(high)):
        raise ValueError(f"goal needs low <= high, and at least one finite end; got {goal!r}.")
    return low, high


def seed(random_state: object) -> int:
    """Seeds are whole numbers, so that a result can record the one that made it."""
    return whole_number("random_state", random_state, minimum=0)


def refuse_options(reason: str, **options: object) -> None:
    """Raise if any of the options was given, since it would have no effect."""
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} does not apply {reason}; leave it out.")
