"""A search's goal, its changes and its shortcomings, in words."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np

from whyfit._arrays import Floats, differs
from whyfit._checks import listing
from whyfit._counterfactuals.axis import Lattice
from whyfit._counterfactuals.dummies import Folding
from whyfit._counterfactuals.profile import Profile
from whyfit._counterfactuals.solving import Answers
from whyfit._counterfactuals.space import SearchSpace
from whyfit._predictor.bound import quantity_of
from whyfit._predictor.goals import Goal, Range
from whyfit._results.conditions import shortest_decimal
from whyfit._results.examples import Change
from whyfit._table import Column, Schema, show_number

_DIGITS = 4
_LEAST_SHOWN = 0.01  # of a column's deviation
ALREADY_MET = "The row already meets the goal."


def wish(goal: Goal) -> str:
    """What a change is to do, as in "changes that ..."."""
    if isinstance(goal, Range):
        if goal.leave:
            return f"make the model say anything but {show_number(goal.low)}"
        span = f"to {goal.span}" if goal.span.startswith("at") else goal.span
        return f"bring the {quantity_of(goal.model)} {span}"
    classes = goal.model.adapter.classes
    if goal.leave and len(classes) > 2:
        return f"make the model decide anything but {classes[goal.position]!r}{goal.rule}"
    wanted = classes[1 - goal.position if goal.leave else goal.position]
    return f"make the model decide {wanted!r}{goal.rule}"


def shortage(
    goal: Goal, space: SearchSpace, answers: Answers, count: int, budget: int
) -> tuple[str | None, str | None]:
    """The `Examples.reason`, and a note on why there are fewer rows than were asked for."""
    found = len(answers.rows)
    if found and not space.changed(answers.rows[0]).any():
        return "already_met", ALREADY_MET
    if found:
        verb = "exists" if answers.exhausted else "was found"
        return None, None if found == count else (
            f"{found} of the {count} rows asked for: no other {verb} that does not change all the "
            "columns of one of these."
        )
    if not space.movable:
        return "impossible", (
            "No column may change: each is fixed, or has no other value within its bounds."
        )
    if answers.proved:
        return "impossible", (
            f"The goal is impossible: no allowed change can {wish(goal)}. Loosen the "
            "constraints; a column without bounds stays within the range of the data, and one "
            "without steps on the data's grid."
        )
    return "not_found", (
        f"No allowed change was found within the budget of {budget:,}, though one may exist. "
        "Raise the budget, or loosen the goal or the constraints."
    )


def strangeness(schema: Schema, own: Floats, profile: Profile, rows: Floats) -> list[str]:
    """A note for each row that lies far from the data, where the model has learned nothing."""
    if not len(rows):
        return []
    notes, beyond = [], differs(rows, own) & ((rows < profile.low) | (rows > profile.high))
    for at, remoteness in enumerate(profile.remoteness(rows)):
        names = [schema.names[column] for column in np.flatnonzero(beyond[at])]
        if names or remoteness > 1:
            how = "its nearest real row is further off than for 99% of real rows"
            if names:
                how = f"it takes {listing(names)} beyond every real value"
            notes.append(
                f"Option {at + 1} lies far from the data: {how}. The model may be unreliable there."
            )
    return notes


def changes_of(
    space: SearchSpace, folding: Folding, profile: Profile, row: Floats
) -> tuple[Change, ...]:
    """The dearest change of a folded row first. A switch of level is listed dummy by dummy."""
    changed = np.flatnonzero(space.changed(row)).tolist()
    changed.sort(key=lambda at: -float(space.axes[at].costs(row[at])))
    before, after = folding.unfold(np.array([space.row, row]))
    members, moved = (
        {each.columns[0]: each.columns for each in folding.sets},
        differs(after, before),
    )
    plain = [at for first in changed for at in members.get(first, [first]) if moved[at]]
    columns, spread = folding.schema.columns, profile.spread
    return tuple(
        _change(columns[at], before[at], after[at], spread[at], space.axes[at].lattice)
        for at in plain
    )


def _change(column: Column, before: float, after: float, spread: float, grid: Lattice) -> Change:
    """A number is rounded in the direction of its change, so that the text does not fall short."""
    if column.kind != "number":
        return column.name, column.show(before), column.show(after)
    exact = shortest_decimal(column, float(after))
    shown, digits = after, _DIGITS
    if math.isfinite(before):
        # Enough digits to show the first two of the change itself. A row that sits on a tree's cut
        # moves by a hair, which is shown as the least step that means something in that column.
        digits, fewer = (
            max(_DIGITS, min(15, exact.adjusted() + 2 - Decimal(change).adjusted()))
            for change in (after - before, max(abs(after - before), _LEAST_SHOWN * spread))
        )
        unit = Decimal(1).scaleb(min(0, exact.adjusted() + 1 - fewer))
        rounding = ROUND_CEILING if after > before else ROUND_FLOOR
        shown = after if abs(after) > 1e15 else float(exact.quantize(unit, rounding))
    # Nor may the text leave the grid, as 12.13 would one of eighths.
    written = grid.stored(show_number(shown, digits).replace(",", ""))
    if grid.decimals and not grid.fine and not grid.has(float(written)):
        shown, digits = float(exact), max(digits, len(exact.as_tuple().digits))
    return column.name, column.show(before, digits), column.show(shown, digits)
