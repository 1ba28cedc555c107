"""What a counterfactual may change, and at what cost."""

import datetime
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from whyfit._checks import listing, real_number, whole_number

_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


@dataclass(frozen=True, kw_only=True, repr=False)
class Constraints:
    """What a counterfactual may change, and at what cost. Columns go by name.

    An offset or exposure is always fixed.

    Parameters
    ----------
    fixed
        Columns that must stay as they are.
    bounds
        For a column of numbers or dates, ``(low, high)``; None leaves an end at the data's own
        extreme, which is the default. For a category, the list of levels that it may have. A row
        that starts outside its bounds is moved inside them.
    relative
        For a column of numbers or durations, ``(low, high)`` as multiples of the row's own value:
        ``(1, 1.2)`` lets 100 rise to 120, and -100 fall to -120. So 0 stays 0, unless an end is
        None, and a gap stays a gap. A column that also has `bounds` must keep to both.
    keep_missing
        If true, no gap is filled in, nor is a special code replaced.
    increase_only, decrease_only
        Columns that may move one way. For a boolean, an increase is from False to True.
    steps
        A column changes by whole multiples of its step. For dates and durations, in days. The
        default is the grid that the data lies on, such as halves or multiples of 25.
    costs
        The cost of changing a column by one unit (a day, for dates and durations), or of changing
        a category. The default is one over the column's robust spread, and 1 for a category.
    fee
        Changing a number at all costs as much again as moving it by this many of its deviations.
        With 0.1, a large change is not topped up with a trifling one in another column.
    max_changes
        The most columns that one counterfactual may change. A set of one-hot dummies counts as
        one.
    rule
        A function that takes a table like the predictor's data and returns, for each row, whether
        it is allowed.

    Examples
    --------
    >>> import whyfit as wf
    >>> wf.Constraints(fixed=["age"], bounds={"debt": (0, None)}, max_changes=2)
    Constraints(fixed=('age',), bounds={'debt': (0, None)}, max_changes=2)
    """

    fixed: Iterable[Any] = ()
    bounds: Mapping[Any, Any] = field(default_factory=dict)
    relative: Mapping[Any, Any] = field(default_factory=dict)
    keep_missing: bool = False
    increase_only: Iterable[Any] = ()
    decrease_only: Iterable[Any] = ()
    steps: Mapping[Any, Any] = field(default_factory=dict)
    costs: Mapping[Any, float] = field(default_factory=dict)
    fee: float | None = None
    max_changes: int | None = None
    rule: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        for option in ("fixed", "increase_only", "decrease_only"):
            object.__setattr__(self, option, _names(getattr(self, option)))
        checks = {"bounds": _bound, "relative": _multiples, "steps": _step, "costs": _positive}
        for option, check in checks.items():
            given = getattr(self, option)
            if not isinstance(given, Mapping | None):
                raise TypeError(f"{option} must be a dict by column name; got {given!r}.")
            checked = {k: check(f"{option}[{k!r}]", v) for k, v in (given or {}).items()}
            object.__setattr__(self, option, checked)
        if not isinstance(self.keep_missing, bool | np.bool_):
            raise TypeError(f"keep_missing must be True or False; got {self.keep_missing!r}.")
        if self.fee is not None:
            object.__setattr__(self, "fee", real_number("fee", self.fee))
        if self.max_changes is not None:
            whole_number("max_changes", self.max_changes)
        if self.rule is not None and not callable(self.rule):
            raise TypeError(
                f"rule must be a function from a table to True or False for each row; "
                f"got {self.rule!r}."
            )
        if both := [name for name in self.increase_only if name in self.decrease_only]:
            raise ValueError(
                f"{listing(both)} cannot be both increase_only and decrease_only; "
                "to hold a column still, put it in fixed."
            )

    def __repr__(self) -> str:
        given = ((option.name, getattr(self, option.name)) for option in fields(self))
        return f"Constraints({', '.join(f'{name}={value!r}' for name, value in given if value)})"


def _names(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _positive(name: str, value: Any) -> float:
    return real_number(name, value, above=True)


def _step(name: str, value: Any) -> float:
    if isinstance(value, datetime.timedelta):
        value = value / datetime.timedelta(days=1)
    elif isinstance(value, np.timedelta64):
        value = value / np.timedelta64(1, "D")
    return _positive(name, value)


def _multiples(name: str, value: Any) -> tuple[float | None, float | None]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(
            f"{name} must be (low, high) in multiples of the row's value, such as (1, 1.2) for up "
            f"to 20% more; got {value!r}."
        )
    low, high = (
        None if end in (None, far) else real_number(f"Each end of {name}", end, -math.inf)
        for end, far in zip(value, (-math.inf, math.inf), strict=True)
    )
    if low is not None and high is not None and low > high:
        raise ValueError(f"{name} must have low <= high; got {value!r}.")
    return low, high


def _bound(name: str, value: Any) -> Any:
    """A list is kept as one: only the column's kind tells whether it holds levels or two ends."""
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be (low, high), or a list of levels; got {value!r}.")
    cells = tuple(value)
    if not cells:
        raise ValueError(f"{name} allows nothing; give (low, high), or at least one level.")
    if not isinstance(value, tuple):
        return list(cells)
    ordered = all(isinstance(end, (numbers.Real, *_TIMES)) for end in cells)
    if len(cells) == 2 and ordered and cells[0] > cells[1]:
        raise ValueError(f"{name} must have low <= high; got {value!r}.")
    return cells
