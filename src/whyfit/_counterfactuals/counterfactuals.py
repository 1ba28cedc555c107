"""Counterfactuals for one row, and adversarial examples, which are the same search for many."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any

import numpy as np

from whyfit._arrays import Floats, differs
from whyfit._checks import Notes, counted, listing, seed, whole_number
from whyfit._counterfactuals.constraints import Constraints
from whyfit._counterfactuals.dummies import Folding, folded
from whyfit._counterfactuals.profile import Profile, profile_of
from whyfit._counterfactuals.score_goal import score_goal_of
from whyfit._counterfactuals.solving import Answers, goals_of, solve
from whyfit._counterfactuals.space import Limits, SearchSpace
from whyfit._parallel import track
from whyfit._predictor.bound import BoundModel, provenance_of, quantity_of
from whyfit._predictor.goals import Decision, Goal, Range
from whyfit._predictor.predictor import Predictor, bind
from whyfit._results.conditions import shortest_decimal
from whyfit._results.examples import Change, Examples
from whyfit._table import Column, Table, show_number

_REACH = 10.0  # lengths of a column's range, beyond each end of it
_DIGITS = 4


def counterfactuals(
    p: Predictor,
    row: Any,
    *,
    goal: Any = None,
    constraints: Constraints | None = None,
    n: int = 3,
    budget: int = 20_000,
    random_state: int = 0,
) -> Examples:
    """The cheapest changes to one row that make the model reach a goal.

    The cost is the sum, over changed columns, of ``costs[column]`` times the absolute change (once,
    for a category). By default a change of one median absolute deviation costs 1, as does a change
    of category, and numbers stay within the data's range. Supplying a missing number costs one
    such deviation, plus its distance from the median. One-hot dummies move together, as one
    category. A text that is rare enough to identify someone is never proposed.

    Linear models are solved as a knapsack, trees by branch and bound, and other models by a batched
    search. Every row returned was predicted by the model itself and checked against every
    constraint. A counterfactual describes the model: it does not show that the change would cause
    the outcome in the world, nor that it would survive a refit.

    Parameters
    ----------
    goal
        ``(low, high)`` in the predictor's units, with None for an open end. The default is another
        decision: the predictor's label if the row lacks it, and otherwise any other class.
    constraints
        What may change, and at what cost.
    n
        How many rows to look for. Each leaves alone at least one column that each earlier one
        changes, so there may be fewer.
    budget
        Caps the work of the search: rows sent to a black box, or steps of like size through trees.

    Returns
    -------
    Examples
        Cheapest first, with costs in ``scores``. ``optimal`` is true where it was proved that no
        allowed row is cheaper. If the goal was not reached there are no rows, and a note says why.

    References
    ----------
    Wachter, Mittelstadt and Russell (2018), "Counterfactual explanations without opening the black
    box". Ustun, Spangher and Liu (2019), "Actionable recourse in linear classification".

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> from sklearn.linear_model import LinearRegression
    >>> flats = pd.DataFrame({"area": [40, 60, 80, 100], "rooms": [1, 3, 2, 4]})
    >>> model = LinearRegression().fit(flats, 2 * flats["area"] + 10 * flats["rooms"])
    >>> found = wf.counterfactuals(wf.Predictor(model, flats), flats[:1], goal=(105, None), n=2)
    >>> found.changes
    ((('area', '40', '48'),), (('rooms', '1', '3'),))
    """
    count, work, state = whole_number("n", n), whole_number("budget", budget), seed(random_state)
    plain, table = bind(p).read_row(row)
    profile, (model, folding) = profile_of(plain), folded(plain, table.values)
    limits = Limits(constraints, folding, profile)
    space = SearchSpace(model.schema, folding.fold(table.values)[0], limits)
    aim = goals_of(model, space.row[None], goal, towards_label=True)[0]
    if isinstance(aim, Decision) and model.label is None:
        model = replace(model, label=model.adapter.classes[aim.position])
    answers = solve(aim, score_goal_of(aim, space.row[None]), space, profile, count, work, state)
    rows, costs = answers.rows, space.costs(answers.rows)
    both = np.vstack([space.row, rows])
    said = aim.answers(both) if isinstance(aim, Range) else model.predict(both)
    _note_shortage(model, aim, space, answers, count, work)
    _note_strangeness(plain, table.values[0], profile, folding.unfold(rows))
    note_withheld(model.notes, limits)
    provenance = provenance_of(model, answers.algorithm, exact=answers.proved, seed=state)
    name = "This row" if table.index is None else f"Row {table.index[0]}"
    return Examples(
        Table(folding.unfold(rows), plain.schema),
        said[1:],
        costs,
        answers.proved & (costs <= costs[:1] * (1 + 1e-9)),
        provenance,
        cost_in_words(constraints),
        tuple(changes_of(space, folding, changed) for changed in rows),
        _title=f"Changes that {_wish(aim)}\n"
        f"{name} now has {provenance.quantity} {show_number(said[0])}.",
        _score_name="cost",
    )


def _wish(goal: Goal) -> str:
    """What a change is to do, as in "changes that ..."."""
    if isinstance(goal, Range):
        if goal.leave:
            return f"make the model say anything but {show_number(goal.low)}"
        span = goal.span if goal.span.startswith("between") else f"to {goal.span}"
        return f"bring the {quantity_of(goal.model)} {span}"
    classes = goal.model.adapter.classes
    if goal.leave and len(classes) > 2:
        return f"make the model decide anything but {classes[goal.position]!r}"
    return f"make the model decide {classes[1 - goal.position if goal.leave else goal.position]!r}"


def _note_shortage(
    model: BoundModel, aim: Goal, space: SearchSpace, answers: Answers, count: int, budget: int
) -> None:
    """Say why there are fewer rows than were asked for, and whether that was proved."""
    found, notes = len(answers.rows), model.notes
    if found and not space.changed(answers.rows[0]).any():
        notes.add("The row already meets the goal.")
    elif not found and not space.movable:
        notes.add("No column may change: each is fixed, or has no other value within its bounds.")
    elif not found and answers.proved:
        notes.add(
            f"The goal is impossible: no allowed change can {_wish(aim)}. Loosen the "
            "constraints; a column without bounds stays within the range of the data."
        )
    elif not found:
        notes.add(
            f"No allowed change was found within the budget of {budget:,}, though one may exist. "
            "Raise the budget, or loosen the goal or the constraints."
        )
    elif found < count:
        verb = "exists" if answers.exhausted else "was found"
        notes.add(
            f"{found} of the {count} rows asked for: no other {verb} that does not change all the "
            "columns of one of these."
        )


def _note_strangeness(model: BoundModel, own: Floats, profile: Profile, rows: Floats) -> None:
    """Warn of each row that lies far from the data, where the model has learned nothing."""
    if not len(rows):
        return
    beyond = differs(rows, own) & ((rows < profile.low) | (rows > profile.high))
    for at, remoteness in enumerate(profile.remoteness(rows)):
        names = [model.schema.names[column] for column in np.flatnonzero(beyond[at])]
        if names or remoteness > 1:
            how = "its nearest real row is further off than for 99% of real rows"
            if names:
                how = f"it takes {listing(names)} beyond every real value"
            model.notes.add(
                f"Option {at + 1} lies far from the data: {how}. The model may be unreliable there."
            )


def adversarial_examples(
    p: Predictor,
    X: Any,
    *,
    goal: Any = None,
    constraints: Constraints | None = None,
    budget: int = 5_000,
    random_state: int = 0,
) -> Examples:
    """For each row, the smallest perturbation that flips the model's decision.

    Its size measures how robust the decision is. This is `counterfactuals` with no regard for
    realism: numbers may go ten times the length of the data's range beyond it, though whole
    numbers stay whole and dummies valid. The search, its `budget` for each row and the cost are the
    same. Where ``optimal`` is false a smaller perturbation may exist, so the decision may be more
    fragile than it looks.

    Parameters
    ----------
    goal
        For a model with no decision, the ``(low, high)`` that counts as flipped.
    constraints
        What an adversary could change, and at what cost.

    Returns
    -------
    Examples
        In the order of `X`, with sizes in ``scores``. Rows that were not flipped are left out and
        named in a note; ``details["position"]`` places the others in `X`.

    References
    ----------
    Kantchelian, Tygar and Joseph (2016), "Evasion and hardening of tree ensemble classifiers".

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"age": [20, 30, 41, 50]})
    >>> p = wf.Predictor(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X)
    >>> wf.adversarial_examples(p, X).rows["age"].tolist()
    [36, 36, 35, 35]
    """
    work, state = whole_number("budget", budget), seed(random_state)
    plain, table = bind(p).read(X)
    profile, (model, folding) = profile_of(plain), folded(plain, table.values)
    limits = Limits(constraints, folding, profile, _reach(model, folding, profile))
    note_withheld(model.notes, limits)
    starts = folding.fold(table.values)
    aims = goals_of(model, starts, goal, towards_label=False)
    restated = {aim: score_goal_of(aim, starts) for aim in dict.fromkeys(aims)}
    found, names, missed, proved = [], [], [], []
    for at in track(range(len(table)), "Perturbing rows"):
        aim, space = aims[at], SearchSpace(model.schema, starts[at], limits)
        answers = solve(aim, restated[aim], space, profile, 1, work, state)
        names += answers.algorithm.split(" and ")
        proved.append(answers.proved)
        if not len(answers.rows):
            missed.append(at)
            continue
        row, labelled = answers.rows[0], model
        if isinstance(aim, Decision) and model.label is None:
            labelled = replace(model, label=model.adapter.classes[aim.position])
            model.notes.add("Each prediction is for the class that the row had before.")
        before, after = labelled.predict(np.array([space.row, row]))
        text = changes_of(space, folding, row)
        found.append((at, folding.unfold(row), float(space.costs(row)), before, after, text))
    places, rows, sizes, before, after, changes = zip(*found, strict=True) if found else [()] * 6
    positions, proofs = np.array(places, np.int64), np.array(proved)
    if missed:
        model.notes.add(
            f"Left out: {counted(len(missed), 'row')} that could not be flipped (positions "
            f"{listing(missed)}); for {proofs[missed].sum():,} of them it was proved impossible."
        )
    title = (
        f"The smallest perturbations that {'flip each decision' if goal is None else _wish(aim)}"
    )
    if found:
        title += f"\nMedian size {show_number(np.median(sizes))}; least {show_number(min(sizes))}."
    algorithm = " and ".join(dict.fromkeys(names))
    return Examples(
        Table(np.reshape(rows, (-1, len(plain.schema))), plain.schema, table.take(positions).index),
        np.array(after),
        np.array(sizes),
        proofs[positions],
        provenance_of(model, algorithm, exact=bool(proofs.all()), seed=state),
        cost_in_words(constraints),
        changes,
        {"before": np.array(before), "position": positions},
        title,
        "size",
    )


def _reach(model: BoundModel, folding: Folding, profile: Profile) -> float:
    """How far beyond the data numbers may go: nowhere, if the model fails there, as one that takes
    logarithms does.
    """
    space = SearchSpace(model.schema, model.data[0], Limits(None, folding, profile, _REACH))
    ends: Floats = np.tile(space.row, (2, 1))
    for at in space.movable:
        if space.axes[at].levels is None:
            ends[:, at] = space.axes[at].low, space.axes[at].high
    if model.label is None and model.adapter.labels:
        model = replace(model, label=model.adapter.labels[0])
    try:
        with np.errstate(all="ignore"):
            model.predict(ends)
    except ValueError:
        model.notes.add(
            "The model fails far outside the data, so numbers kept to the data's range."
        )
        return 0.0
    return _REACH


def cost_in_words(constraints: Constraints | None) -> str:
    if constraints is not None and constraints.costs:
        return "the changes, weighted by the costs given"
    return "median absolute deviations moved, 1 per category"


def note_withheld(notes: Notes, limits: Limits) -> None:
    if names := limits.withheld():
        notes.add(
            f"The rare levels of {listing(names)} were not allowed, since they could identify "
            "someone. To allow one, list it in bounds."
        )


def changes_of(space: SearchSpace, folding: Folding, row: Floats) -> tuple[Change, ...]:
    """The dearest change of a folded row first. A switch of level is listed dummy by dummy."""
    changed = np.flatnonzero(space.changed(row)).tolist()
    changed.sort(key=lambda at: -float(space.axes[at].costs(row[at])))
    before, after = folding.unfold(np.array([space.row, row]))
    members, moved = (
        {each.columns[0]: each.columns for each in folding.sets},
        differs(after, before),
    )
    plain = [at for first in changed for at in members.get(first, [first]) if moved[at]]
    return tuple(_change(folding.schema.columns[at], before[at], after[at]) for at in plain)


def _change(column: Column, before: float, after: float) -> Change:
    """A number is rounded in the direction of its change, so that the text does not fall short."""
    if column.kind != "number" or not math.isfinite(before):
        return column.name, column.show(before), column.show(after)
    rounding = ROUND_CEILING if after > before else ROUND_FLOOR
    exact = shortest_decimal(column, float(after))
    # Enough digits to show the first two of the change itself.
    digits = max(_DIGITS, min(15, exact.adjusted() + 2 - Decimal(after - before).adjusted()))
    unit = Decimal(1).scaleb(min(0, exact.adjusted() + 1 - digits))
    shown = after if abs(after) > 1e15 else float(exact.quantize(unit, rounding))
    return column.name, column.show(before, digits), column.show(shown, digits)
