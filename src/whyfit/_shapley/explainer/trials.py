"""Trying cells on code that may refuse them, without a call for every column."""

import warnings
from collections.abc import Callable, Iterable

import numpy as np

_MOST_TRIALS = 200


def complaints(attempt: Callable[[], object]) -> set[str] | None:
    """The warnings that the attempt gives, which the user is not shown; None if it raises."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn", under="ignore"):
        warnings.simplefilter("always")
        try:
            attempt()
        except Exception:  # the model's code may raise anything
            return None
    return {str(warning.message) for warning in caught}


def passing(columns: Iterable[int], passes: Callable[[list[int]], bool]) -> list[int]:
    """The columns that pass, by halving each group that fails. One not reached has failed."""
    passed: list[int] = []
    groups = [list(columns)]
    for _ in range(_MOST_TRIALS):
        if not groups or not (group := groups.pop(0)):
            break
        if passes(group):
            passed += group
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return sorted(passed)
