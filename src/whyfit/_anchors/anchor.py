"""Anchors: if-then rules, with their precision certified on fresh samples."""

import bisect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._anchors.perturbation import Perturbations, RuleSpace
from whyfit._anchors.result import Anchor
from whyfit._anchors.search import BeamSearch
from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import Notes, counted, goal_ends, real_number, seed, whole_number
from whyfit._estimates import effective_size, halves, numbered, read_clusters
from whyfit._masking.background import reference_clusters
from whyfit._predictor.bound import BoundModel, provenance_of, quantity_of
from whyfit._predictor.goals import Decision, Goal, Memoized, Range, outcomes_of, show_answer
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.routing import choose_route
from whyfit._results.conditions import Condition, meeting
from whyfit._table import Table, show_number

_RISK = 0.01  # that a bound is wrong, shared among the attempts to certify a rule
_ATTEMPTS = 3
_SMALLEST_BUDGET = 2_000
_MOST_CELLS = 5_000_000  # in one sample


class _SampleSizes(NamedTuple):
    """How the budget is spent, in rows."""

    target: float
    data: float  # how many independent rows the predictor's are worth
    real: int  # each of the two sets of real rows
    trial: int  # for each rule that the search tries
    check: int  # for each attempt to certify
    steps: int  # for the precision of the rule's first conditions

    def bound(self, wins: Any) -> Floats:
        """A check's lower bound, widened because the data are themselves only a sample."""
        share, exact = wins / self.check, _clopper_pearson(wins, self.check, _RISK / _ATTEMPTS)
        of_data = special.ndtri(_RISK) * np.sqrt(share * (1 - share) / self.data)
        return np.asarray(np.maximum(0.0, share - np.hypot(share - exact, of_data)))

    @property
    def bar(self) -> float:
        """The precision to look for in the search, so that the check is likely to pass."""
        wins = range(self.check + 1)
        needed = (
            bisect.bisect_left(wins, self.target, key=lambda k: float(self.bound(k))) / self.check
        )
        return float(min(1.0, needed + 1.5 * math.sqrt(needed * (1 - needed) / self.trial)))


class _Tested(NamedTuple):
    """A rule's precision on held-out real rows, with a one-sided bound on each side."""

    rows: int
    precision: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: Bools, weights: Floats, clusters: Ints) -> "_Tested":
        """A cluster counts as one draw, and draws of unequal weight as fewer (Kish's size)."""
        if not len(hits):
            return cls(0, math.nan, 0.0, 1.0)
        share = float(np.average(hits, weights=weights))
        size = effective_size(np.bincount(clusters, weights))
        low, failing = _clopper_pearson(size * np.array([share, 1 - share]), size, _RISK)
        return cls(len(hits), share, float(low), float(1 - failing))


def anchor(
    p: Predictor,
    row: Any,
    *,
    precision: float = 0.95,
    goal: tuple[float | None, float | None] | None = None,
    budget: int | None = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Anchor:
    """Find a short rule that the row meets, under which the model nearly always says the same.

    Precision is measured on mixed rows: rows of the data, changed just where they break the rule.
    One-hot dummies are changed together, so that they stay a valid set.
    The rule found is then certified on a fresh sample of them, by a Clopper-Pearson bound with 99%
    confidence that is widened for the data's own sampling error. It is also checked on real rows
    that were kept from the search. All of these have the row's own offset or exposure, if there is
    one, and count by the predictor's weights.

    The search is greedy, so a broader rule may exist, and another seed may find a different one. A
    row near the model's boundary gets a long rule that covers almost nothing: read `coverage`.

    Parameters
    ----------
    p, row
        The predictor, and the one row to explain.
    precision
        The share of rows under the rule that must get the same outcome; below 1.
    goal
        A ``(low, high)`` range in the predictor's units that holds the row's prediction, with None
        for an open end. The default outcome is the model's decision for the row, at the threshold
        in force and whatever the predictor's label. A regressor needs a threshold or a goal.
    budget
        The most rows to send to the model: by default 100,000, and more for a precision over 0.95.
    cv_groups
        A label for each row of the predictor's data. Rows with one label, such as a customer's,
        count as one in the bounds. By default such rows are looked for in the data.

    References
    ----------
    Ribeiro, Singh and Guestrin (2018), "Anchors: high-precision model-agnostic explanations".

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> loans = pd.DataFrame({"debts": [0, 1, 2, 3, 4] * 40, "job": ["fixed", "casual"] * 100})
    >>> p = wf.Predictor(lambda t: (t["debts"] > 2) & (t["job"] == "casual"), loans)
    >>> rule = wf.anchor(p, {"debts": 4, "job": "casual"})
    >>> rule.conditions, rule.precision, rule.coverage
    (('debts > 2', 'job = casual'), 1.0, 0.2)
    """
    rng = np.random.default_rng(seed(random_state))
    model, table = bind(p).read_row(row)
    clusters, space = _clusters(model, cv_groups), RuleSpace.around(model, table.values[0])
    worth = effective_size(np.bincount(clusters, space.weights))
    plan, budget = _plan(precision, budget, worth, len(model.schema))
    outcome, text = _outcome(model, table.values, goal)
    searched, held_out = (half[: _MOST_CELLS // len(space.row)] for half in halves(clusters, rng))
    real, real_weights = space.data[searched[: plan.real]], space.weights[searched[: plan.real]]
    real_hits = outcome.met(real)
    reserved = _ATTEMPTS * plan.check + min(plan.real, len(held_out)) + plan.steps
    trials = (budget - model.sent.rows - reserved) // plan.trial
    sample = Perturbations.draw(space, searched, plan.trial, rng)
    quick = Memoized(_through_structure(outcome, real, real_hits))
    search = BeamSearch(sample, quick, real, real_weights, real_hits, plan.target, trials)
    rule, hits = _certified(search, plan, outcome, rng)

    count = min(plan.trial, plan.steps // max(1, 2 * len(rule)))
    rule = _by_importance(rule, quick, sample, count)
    met = held_out[meeting(rule, space.data[held_out])][: plan.real]
    steps, wins = _measured(rule, hits.mean(), outcome, sample, count, space.data[met])
    bound = float(plan.bound(hits.sum()))
    tested = _Tested.of(wins, space.weights[met], clusters[met])
    _add_notes(model.notes, plan.target, bound, steps, tested, search.left == 0)
    held = (Condition.equal_to(model.schema.columns[j], j, space.row[j]) for j in model.offsets)
    proviso = " at " + " and ".join(map(str, held)) if model.offsets else ""
    return Anchor(
        conditions=tuple(map(str, rule)),
        outcome=text + proviso,
        precision=float(hits.mean()),
        lower_bound=bound,
        certified=bound >= plan.target,
        real_precision=tested.precision,
        real_lower_bound=tested.low,
        real_rows=len(met),
        coverage=float(steps[-1, 1]),
        provenance=provenance_of(outcome.model, "anchor", exact=False, seed=seed(random_state)),
        _rule=tuple(rule),
        _schema=model.schema,
        _steps=steps,
    )


def _clusters(model: BoundModel, cv_groups: Any) -> Ints:
    if cv_groups is None:
        return reference_clusters(model)
    if model.kept is not None:  # rows of no weight have left the data
        cv_groups = numbered(cv_groups, len(model.kept), "cv_groups")[model.kept]
    given = read_clusters(Table(model.data, model.schema), cv_groups, model.notes, "count as one")
    return np.arange(len(model.data)) if given is None else given


def _outcome(model: BoundModel, row: Floats, goal: Any) -> tuple[Goal, str]:
    """What the rule must hold in place, and that in words."""
    if goal is not None:
        kept, quantity = Range(model, *goal_ends(goal)), quantity_of(model)
        if not kept.met(row)[0]:
            raise ValueError(
                f"goal asks that the {quantity} be {kept.span}, but this row's is "
                f"{show_answer(model, kept.answers(row)[0])}. An anchor explains what the model "
                "does say, so give a range that holds it."
            )
        return kept, f"the {quantity} is {kept.span}"
    own, adapter = outcomes_of(model, row)[0], model.adapter
    if isinstance(own, Range) and own.low == own.high:
        return own, f"the model predicts {show_number(own.low)}"
    if isinstance(own, Range):
        return own, f"the {quantity_of(own.model)} is {own.span}"
    label, decides = adapter.classes[own.position], adapter.predict and adapter.outputs == 1
    name = repr(label) if isinstance(label, str) else f"label {label}"
    labelled = model.in_units("prediction" if decides else "probability", label)
    return Decision(labelled, own.position), f"the model predicts {name}{own.rule}"


def _through_structure(outcome: Goal, rows: Floats, known: Bools) -> Callable[[Floats], Bools]:
    """`outcome.met`, through the model's parts if they give the `known` outcomes of these rows.

    That spares a search the model's overhead on each call. Nothing is certified this way.
    """
    side = outcome.side() if isinstance(outcome, Decision) else outcome
    if side is None or not (parts := choose_route(side.model, joint=True, quiet=True).structure):
        return outcome.met

    def met(values: Floats) -> Bools:
        return side.holds(parts.predict(values))

    return met if np.array_equal(met(rows), known) else outcome.met


def _clopper_pearson(wins: Any, count: float, risk: float) -> Floats:
    """Clopper and Pearson's one-sided bound on a chance of winning."""
    return np.where(
        wins > 0, special.betaincinv(np.where(wins > 0, wins, 1), count - wins + 1, risk), 0.0
    )


def _plan(precision: Any, budget: Any, rows: float, columns: int) -> tuple[_SampleSizes, int]:
    """The sample sizes and the budget, or an error if they could not certify `precision`."""
    target = real_number("precision", precision, high=1.0, above=True)
    most = _MOST_CELLS // columns
    # Even a sample with no failure in it must be this large.
    fewest = math.inf if target == 1 else math.log(_RISK / _ATTEMPTS) // math.log(target) + 1
    if fewest > most:
        reachable = math.floor(1e6 * (_RISK / _ATTEMPTS) ** (1 / (most - 1))) / 1e6
        raise ValueError(
            f"No sample can certify precision={precision}; ask for at most {reachable}."
        )
    unit = round(50 / min(0.05, 1 - target))  # enough rows to see 50 failures
    least = max(_SMALLEST_BUDGET, 12 * int(fewest))
    if budget is None:
        budget = max(least, min(100 * unit, 1_000_000))
    budget = whole_number(f"budget, to certify precision={target:g},", budget, least)
    trial, check = min(unit, budget // 40, most), min(6 * unit, budget // 12, most)
    return _SampleSizes(target, rows, budget // 20, trial, check, budget // 16), budget


def _certified(
    search: BeamSearch, plan: _SampleSizes, outcome: Goal, rng: np.random.Generator
) -> tuple[list[Condition], Bools]:
    """A rule, and the outcomes of the fresh rows that it was last checked on.

    The search's own estimate is biased upwards, since it chose the rule. A rule that fails the
    check sends the search back with a higher bar.
    """
    space, bar, checked = search.sample.space, plan.bar, None
    for _ in range(_ATTEMPTS):
        found = search.find(bar)
        if found == checked:
            break
        rule, checked = space.conditions(found), found
        fresh = Perturbations.draw(space, np.arange(len(space.data)), plan.check, rng)
        hits = outcome.met(fresh.mixed(rule))
        if plan.bound(hits.sum()) >= plan.target:
            break
        bar = (1 + max(bar, search.hits[found].mean())) / 2
    return rule, hits


def _by_importance(
    rule: list[Condition], holds: Callable[[Floats], Bools], sample: Perturbations, count: int
) -> list[Condition]:
    """The conditions, by the precision on `count` mixed rows that is left without each."""
    if len(rule) < 2 or count == 0:
        return rule
    rows = np.vstack([sample.mixed(rule[:at] + rule[at + 1 :], count) for at in range(len(rule))])
    without = holds(rows).reshape(len(rule), count).mean(axis=1)
    return [rule[at] for at in np.argsort(without, kind="stable")]


def _measured(
    rule: list[Condition],
    precision: float,
    outcome: Goal,
    sample: Perturbations,
    count: int,
    met: Floats,
) -> tuple[Floats, Bools]:
    """The precision and coverage after each condition, and the hits among the real rows `met`."""
    firsts = [rule[:at] for at in range(len(rule))]
    rows = np.vstack([met, *(sample.mixed(each, count) for each in firsts)])
    real, mixed = np.split(outcome.met(rows) if len(rows) else np.empty(0, bool), [len(met)])
    shares = mixed.reshape(len(rule), count).mean(axis=1) if count else np.full(len(rule), np.nan)
    data, weights = sample.space.data, sample.space.weights
    coverage = [np.average(meeting(each, data), weights=weights) for each in (*firsts, rule)]
    return np.column_stack([[*shares, precision], coverage]), real


def _add_notes(
    notes: Notes, target: float, bound: float, steps: Floats, real: _Tested, spent: bool
) -> None:
    asked = f"{100 * target:g}%"
    if bound < target:
        cure = "Raise budget, or lower precision." if spent else "Lower precision."
        notes.warn(
            f"No rule was certified at a precision of {asked}; this one is only sure of "
            f"{bound:.1%}. {cure}"
        )
    elif len(steps) == 1:
        notes.add(
            f"The anchor is empty: {steps[0, 0]:.1%} of all rows get this outcome, so no condition "
            f"is needed to reach {asked}, and the rule says nothing about this row in particular. "
            "Ask for a higher precision to learn what rules out the rest."
        )
    elif spent:
        notes.add("The budget ended the search, so a larger one may give a broader rule.")
    if steps[-1, 1] == 0:
        notes.add("No row of the data meets the rule: the row is unusual, or near a boundary.")
    if bound >= target > real.high:
        notes.warn(
            f"The rule holds for only {real.precision:.1%} of the "
            f"{counted(real.rows, 'held-out real row')} that meet it, which is clearly below "
            f"{asked}. The model treats real rows differently "
            "from mixed ones, so trust real_lower_bound."
        )
