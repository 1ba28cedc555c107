"""The cheapest changes to a row that reach a goal."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import listing, seed, whole_number
from whyfit._examples.constraints import Constraints
from whyfit._examples.recourse.goals import Decision, Goal, Range, goal_of
from whyfit._examples.recourse.limits import Limits
from whyfit._examples.recourse.profile import Profile, profile_of
from whyfit._examples.recourse.solving import Answers, solve
from whyfit._examples.recourse.space import Space
from whyfit._examples.recourse.telling import changes_of, cost_in_words
from whyfit._model.bound import BoundModel
from whyfit._model.predictor import Predictor, bind
from whyfit._removal.record import provenance_of
from whyfit._results.examples import Examples
from whyfit._table import Table, show_number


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
    such deviation, plus its distance from the median.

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
    model, table = bind(p).read_row(row)
    profile = profile_of(model)
    space = Space(model.schema, table.values[0], Limits(constraints, model.schema, profile))
    aim = goal_of(model, space.row, goal, towards_label=True)
    if isinstance(aim, Decision) and model.label is None:
        model = replace(model, label=model.adapter.classes[aim.position])
    answers = solve(aim, space, profile, count, work, state)
    rows, costs = answers.rows, space.costs(answers.rows)
    both = np.vstack([space.row, rows])
    said = aim.answers(both) if isinstance(aim, Range) else model.predict(both)
    _note_shortage(model, aim, space, answers, count, work)
    _note_strangeness(model, space, profile, rows)
    provenance = provenance_of(model, answers.algorithm, exact=answers.proved, seed=state)
    name = "This row" if table.index is None else f"Row {table.index[0]}"
    return Examples(
        Table(rows, model.schema),
        said[1:],
        costs,
        answers.proved & (costs <= costs[:1] * (1 + 1e-9)),
        provenance,
        cost_in_words(constraints),
        tuple(changes_of(space, changed) for changed in rows),
        _title=f"Changes that {aim}\n{name} now has {provenance.quantity} {show_number(said[0])}.",
        _score_name="cost",
    )


def _note_shortage(
    model: BoundModel, aim: Goal, space: Space, answers: Answers, count: int, budget: int
) -> None:
    found, notes = len(answers.rows), model.notes
    if found and not space.changed(answers.rows[0]).any():
        notes.add("The row already meets the goal.")
    elif not found and not space.movable:
        notes.add("No column may change: each is fixed, or has no other value within its bounds.")
    elif not found and answers.proved:
        notes.add(
            f"The goal is impossible: no allowed change can {aim}. Loosen the constraints; a "
            "column without bounds stays within the range of the data."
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


def _note_strangeness(model: BoundModel, space: Space, profile: Profile, rows: Floats) -> None:
    if not len(rows):
        return
    beyond = space.changed(rows) & ((rows < profile.low) | (rows > profile.high))
    for at, remoteness in enumerate(profile.remoteness(rows)):
        names = [model.schema.names[column] for column in np.flatnonzero(beyond[at])]
        if names or remoteness > 1:
            how = "its nearest real row is further off than for 99% of real rows"
            if names:
                how = f"it takes {listing(names)} beyond every real value"
            model.notes.add(
                f"Option {at + 1} lies far from the data: {how}. The model may be unreliable there."
            )
