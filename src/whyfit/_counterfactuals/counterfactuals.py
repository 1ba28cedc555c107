"""Counterfactuals for one row, and recourse and adversarial examples, the same search for many."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._checks import Notes, counted, listing, seed, whole_number
from whyfit._counterfactuals.constraints import Constraints
from whyfit._counterfactuals.describing import wish
from whyfit._counterfactuals.problem import Problem, SearchRequest, Solved
from whyfit._counterfactuals.processes import on_processes
from whyfit._predictor.bound import Tally, provenance_of
from whyfit._predictor.goals import show_answer
from whyfit._predictor.predictor import Predictor, bind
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
    of category, and numbers stay within the data's range and on its grid. Supplying a missing
    number costs one such deviation, plus its distance from the median. One-hot dummies move
    together, as one category. A text that is rare enough to identify someone is never proposed.

    Linear models are solved as a knapsack, trees by branch and bound, and other models by a batched
    search. Every row returned was predicted by the model itself and checked against every
    constraint. A counterfactual describes the model: it does not show that the change would cause
    the outcome in the world, nor that it would survive a refit.

    Parameters
    ----------
    goal
        ``(low, high)`` in the predictor's units, with None for an open end. The default is another
        decision: the predictor's label if the row lacks it, and otherwise any other class. For a
        regressor with a threshold, it is the other side of that.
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
    request = _request("counterfactual", goal, constraints, n, budget, random_state)
    model, table = bind(p).read_row(row)
    problem = Problem(model, table.values, request)
    solved = problem.solve(0)
    solved = solved._replace(evaluations=solved.evaluations + model.sent.rows)
    return _examples(
        problem, 0, solved, "This row" if table.index is None else f"Row {table.index[0]}"
    )


def recourse(
    p: Predictor,
    X: Any,
    *,
    goal: Any = None,
    constraints: Constraints | None = None,
    n: int = 1,
    budget: int = 20_000,
    random_state: int = 0,
) -> list[Examples]:
    """For each row, the cheapest change that would bring a favourable decision.

    This is the search of `counterfactuals`, with its costs, checks and proofs, but all rows have
    the same goal. So a row that was accepted is never told how it could be declined. A long batch
    is shared among processes, each with a copy of the model; ``settings(threads=1)`` keeps it in
    this one, and gives the same result.

    Parameters
    ----------
    goal
        ``(low, high)`` in the predictor's units, with None for an open end. By default the
        predictor's label is the adverse decision, and the goal is to be rid of it: to get under the
        threshold. A label that is plainly the wanted one, such as ``"good"`` or ``"approved"``, is
        aimed at instead. If label 1 means approved, pass ``p.replace(label=0)``.
    constraints
        What may change, and at what cost. Its `relative` bounds follow each row.
    n, budget
        How many changes to look for, and the cap on the work, for each row.

    Returns
    -------
    list of Examples
        One for each row of `X`, in order. A row with no answer, or that needs none, gets an empty
        one whose ``reason`` says why. ``reasons(..., recourse=)`` puts the list into sentences.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"debt": [10, 20, 31, 60]})
    >>> p = wf.Predictor(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X)
    >>> limits = wf.Constraints(relative={"debt": (0.5, 1)})
    >>> for found in wf.recourse(p, X[1:], constraints=limits):
    ...     print(found.reason or found.changes[0])
    already_met
    (('debt', '31', '25'),)
    impossible
    """
    request = _request("recourse", goal, constraints, n, budget, random_state)
    model, table = bind(p).read(X)
    problem = Problem(model, table.values, request)
    solved = problem.already_met()
    others = [at for at in range(len(table)) if at not in solved]
    solved |= on_processes(problem.solve, others, "Finding recourse")
    labels = range(len(table)) if table.index is None else table.index
    return [_examples(problem, at, solved[at], f"Row {label}") for at, label in enumerate(labels)]


def _request(
    kind: Any, goal: Any, limits: Any, n: int, budget: int, random_state: int
) -> SearchRequest:
    count, work = whole_number("n", n), whole_number("budget", budget)
    return SearchRequest(kind, goal, limits, count, work, seed(random_state))


def _examples(problem: Problem, at: int, solved: Solved, name: str) -> Examples:
    notes = Notes([*problem.plain.notes, *solved.notes, *solved.remarks])
    model = replace(problem.model_for(at), notes=notes, sent=Tally(solved.evaluations))
    made = provenance_of(model, solved.algorithm, exact=solved.proved, seed=problem.request.seed)
    return Examples(
        Table(solved.rows, problem.plain.schema),
        solved.said[1:],
        solved.costs,
        solved.proved & (solved.costs <= solved.costs[:1] * (1 + 1e-9)),
        made,
        _measure(problem.request.constraints),
        solved.changes,
        _title=f"Changes that {wish(problem.goals[at])}\n"
        f"{name} now has {made.quantity} {show_answer(model, solved.said[0])}.",
        _score_name="cost",
        reason=solved.reason,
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
    realism: numbers may go ten times the length of the data's range beyond it, though they stay on
    its grid, and dummies valid. The search, its `budget` for each row and the cost are the
    same. Where ``optimal`` is false a smaller perturbation may exist, so the decision may be more
    fragile than it looks.

    Parameters
    ----------
    goal
        For a model with no decision or threshold, the ``(low, high)`` that counts as flipped.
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
    request = _request("adversarial", goal, constraints, 1, budget, random_state)
    model, table = bind(p).read(X)
    problem = Problem(model, table.values, request)
    by_row = on_processes(problem.solve, range(len(table)), "Perturbing rows")
    solved = [by_row[at] for at in range(len(table))]
    flipped = np.array([len(one.rows) > 0 for one in solved])
    positions, proofs = np.flatnonzero(flipped), np.array([one.proved for one in solved])
    found = [solved[at] for at in positions]
    model.sent.rows += sum(one.evaluations for one in solved)
    for note in (note for one in solved for note in one.notes):
        model.notes.add(note)
    if model.label is None and model.adapter.classes:
        model.notes.add("Each prediction is for the class that the row had before.")
    if missed := np.flatnonzero(~flipped).tolist():
        model.notes.add(
            f"Left out: {counted(len(missed), 'row')} that could not be flipped (positions "
            f"{listing(missed)}); for {proofs[missed].sum():,} of them it was proved impossible."
        )
    flip = "flip each decision" + (f" (threshold: {rule})" if (rule := model.threshold()) else "")
    title = f"The smallest perturbations that {flip if goal is None else wish(problem.goals[0])}"
    sizes = np.concatenate([one.costs for one in solved])
    if found:
        middle, least = map(show_number, np.quantile(sizes, [0.5, 0]).tolist())
        title += f"\nMedian size {middle}; least {least}."
    names = dict.fromkeys(name for one in solved for name in one.algorithm.split(" and "))
    before, after = np.reshape([one.said for one in found], (-1, 2)).T
    return Examples(
        Table(np.vstack([one.rows for one in solved]), model.schema, table.take(positions).index),
        after,
        sizes,
        proofs[positions],
        provenance_of(model, " and ".join(names), exact=bool(proofs.all()), seed=request.seed),
        _measure(constraints),
        tuple(one.changes[0] for one in found),
        {"before": before, "position": positions},
        title,
        "size",
    )


def _measure(constraints: Constraints | None) -> str:
    limits = constraints or Constraints()
    fee = f", and {limits.fee:g} deviations more per number" if limits.fee else ""
    if limits.costs:
        return f"the changes, weighted by the costs given{fee}"
    return f"median absolute deviations moved, 1 per category{fee}"
