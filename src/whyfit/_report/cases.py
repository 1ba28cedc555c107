"""Single rows: the waterfall, the reasons, and what would change the prediction.

No change that is offered touches a protected column, or moves to a rare level.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product, zip_longest
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._audit.protected import sparing_protected
from whyfit._checks import whole_number
from whyfit._counterfactuals.constraints import Constraints
from whyfit._counterfactuals.counterfactuals import counterfactuals
from whyfit._estimates import median, std_of
from whyfit._parallel import track
from whyfit._performance.outcomes import exposure_of
from whyfit._predictor.decisions import decided_classes, decided_for
from whyfit._predictor.route_notes import is_on_route
from whyfit._predictor.thresholds import Threshold
from whyfit._reasons.reasons import reasons
from whyfit._report.blocks import Grid
from whyfit._report.brief import (
    MORE_ROWS,
    Brief,
    Subject,
    percent,
    without_offsets,
)
from whyfit._report.waterfall import Waterfall, waterfall
from whyfit._results.attribution import Attribution
from whyfit._table import Table, show_number

CHANGES = "Changes"  # their notes stand beside each row
_MOST_CASES = 200
_CHOSEN = "Chosen rows"
_ROWS_SEARCHED = 50_000


class Recourse(NamedTuple):
    goal: str
    changes: Grid | None
    notes: list[str]


class RecourseFinder:
    """`rates` are the predictions for each unit of exposure, which set a regressor's goals."""

    def __init__(self, brief: Brief, lead: Subject, rates: Floats, weights: Floats) -> None:
        self._brief, self._lead = brief, lead
        self._in_logs = lead.model.adapter.link == "exp" and bool((rates > 0).all())
        self._middle = median(rates, weights)
        self._spread = float(std_of(np.log(rates) if self._in_logs else rates, weights=weights))
        self._constraints = sparing_protected(
            brief.constraints, brief.protected, lead.model, brief.table, brief.customers
        )
        self._choices = _common_choices(brief, lead, self._constraints)

    def recourse(self, row: Table, label: Any, prediction: float) -> Recourse:
        brief, lead = self._brief, self._lead
        p, goal, aim = lead.readable(label), None, "change the decision"
        rule = lead.model.threshold(label)
        at = "" if rule is None or rule.units == "raw" else f" at the cut-off of {rule.shown}"
        if rule is None and not lead.classes:
            goal, aim = self._towards_middle(row, prediction)
        found = counterfactuals(
            p, row, goal=goal, constraints=self._limits(row), n=1, random_state=brief.seed
        )
        brief.made(CHANGES, lead, found)
        made = found.provenance
        notes = [note for note in made.notes if not is_on_route(note)]  # that is under Methods
        notes = [note.replace("Option 1", "The changed row") for note in notes]
        notes = [note.replace(made.quantity, brief.plain(made).quantity) for note in notes]
        if brief.made_up:
            notes = [note.replace("real row", "made-up reference row") for note in notes]
        notes = brief.discreet(notes)
        if not len(found) and lead.lacks_reference:
            return Recourse(MORE_ROWS, None, [])
        if not len(found):
            return Recourse(f"No way was found to {aim}{at}.", None, notes)
        if len(lead.classes) > 2:
            model, changed = lead.model.read(found._table)
            aim += f" to {lead.classes[decided_classes(model, changed.values)[0]]}"
        best = "The smallest change" if found.optimal[0] else "The smallest change found"
        rows = [
            [brief.friendly(name), brief.cell(name, before), brief.cell(name, after)]
            for name, before, after in found.changes[0]
        ]
        assert found.prediction is not None
        after = float(found.prediction[0])
        result = f"the {'score' if lead.classes else 'prediction'} becomes {_amount(after, rule)}"
        if p.units == "probability":
            chance = percent(after, lead.cutoff_chance(label))
            result = f"the chance of {brief.event(label)} becomes {chance}"
        text = f"{best} that would {aim}{at} ({result}):"
        return Recourse(text, Grid(["Column", "Now", "Instead"], rows, 3), notes)

    def _towards_middle(self, row: Table, prediction: float) -> tuple[tuple[float, float], str]:
        """A regressor with no threshold decides nothing, so it is asked for a clear step."""
        falls = prediction > self._middle * _exposures(self._lead, row)[0]
        step = -self._spread / 2 if falls else self._spread / 2
        step = abs(prediction * np.expm1(step) if self._in_logs else step)
        step = step or abs(prediction) / 10 or 1.0
        digits = next((n for n in range(4, 15) if step >= abs(prediction) * 10.0 ** (2 - n)), 15)
        edge = float(f"{prediction - step if falls else prediction + step:.{digits}g}")
        bound = f"{show_number(edge, digits)} or {'less' if falls else 'more'}"
        return (-np.inf, edge) if falls else (edge, np.inf), f"bring the prediction to {bound}"

    def _limits(self, row: Table) -> Constraints:
        """A row may keep a rare level of its own, but not take another's."""
        bounds, fixed = dict(self._constraints.bounds), list(self._constraints.fixed)
        for name, common in self._choices.items():
            at = row.schema.position(name)
            own = row.schema.columns[at].value(row.values[0, at])
            if common:
                bounds[name] = common if own is None or own in common else [*common, own]
            else:
                fixed.append(name)
        return replace(self._constraints, bounds=bounds, fixed=fixed)


def _exposures(subject: Subject, rows: Table) -> Floats:
    model, table = subject.model.read(rows)
    return exposure_of(model, table.values)


def _amount(value: float, rule: Threshold | None) -> str:
    """Near a regressor's threshold, it says on which side the value is."""
    text = show_number(value)
    if rule is None or value == rule.value or text != show_number(rule.value):
        return text
    return f"just {'over' if value > rule.value else 'under'} {rule.shown}"


def _common_choices(brief: Brief, lead: Subject, given: Constraints) -> dict[str, list[Any]]:
    """The levels to choose from, for each free column that has rare ones."""
    model, choices = lead.model, {}
    settled = set(model.schema.positions([*given.fixed, *given.bounds], "constraints"))
    for at, column in enumerate(model.schema.columns):
        if at not in settled and not (named := brief.rare.may_name(column)).all():
            present = np.isin(np.arange(len(named)), model.data[:, at])
            choices[column.name] = [column.levels[at] for at in np.flatnonzero(named & present)]
    return choices


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    verdict: str
    waterfalls: list[Waterfall]
    reasons: tuple[str, ...]
    recourse: Recourse


class _Account(NamedTuple):
    """One model's account of one row."""

    subject: Subject
    label: Any
    why: Attribution
    prediction: float  # in the subject's readable units


def cases(brief: Brief, lead: Subject) -> list[Case]:
    drawn, times = brief.drawn(_ROWS_SEARCHED)
    searched = np.union1d(drawn, np.array(brief.positions, int))
    table, weights = brief.table.take(searched), np.zeros(len(searched))
    weights[np.searchsorted(searched, drawn)] = times
    labels, said = _predictions(lead, table)
    chosen = np.searchsorted(searched, brief.positions if len(table) > 1 else searched)
    y = brief.y[searched] if brief.y is not None and lead.predicts_y else None
    rankings = _rankings(lead, table, labels, said, y, weights)
    picks = _picks(chosen, dict(rankings), brief.n_rows)
    explained: dict[int, list[_Account]] = {at: [] for at, _ in picks}
    for label, subject in product(dict.fromkeys(labels[at] for at in explained), brief.subjects):
        alike = np.array([at for at in explained if labels[at] == label])
        why = brief.explain(subject, [label], table.take(alike))[label]
        for own, plain in enumerate(subject.readable(label).predict(table.take(alike))):
            explained[alike[own]].append(_Account(subject, label, why[own], plain))
    finder = RecourseFinder(brief, lead, said / _exposures(lead, table), weights)
    return [
        _case(brief, lead, int(searched[at]), group, explained[at], finder)
        for at, group in track(picks, "Explaining rows")
    ]


def _predictions(lead: Subject, table: Table) -> tuple[list[Any], Floats]:
    """The label to explain for each row, and the row's prediction for it."""
    if lead.p.label is not None or not lead.classes:
        return [lead.p.label] * len(table), lead.readable().predict(table)
    model, rows = lead.model.read(table)
    decided, said = decided_classes(model, rows.values), np.empty(len(table))
    for at in np.unique(decided):
        said[decided == at] = lead.readable(lead.classes[at]).predict(table.take(decided == at))
    return [lead.classes[at] for at in decided], said


def _rankings(
    lead: Subject, table: Table, labels: list[Any], said: Floats, y: Array | None, weights: Floats
) -> Iterator[tuple[str, Array]]:
    rates = said / _exposures(lead, table)  # or the extremes would be those of the exposure
    rising = np.argsort(rates, kind="stable")
    is_chance = lead.readable(labels[0]).units == "probability"
    if lead.classes and lead.p.label is None:
        by_class = [[at for at in rising[::-1] if labels[at] == c] for c in dict.fromkeys(labels)]
        turns = [at for turn in zip_longest(*by_class) for at in turn if at is not None]
        yield "Most certain", np.array(turns)
        yield "Least certain", rising
        if y is not None:
            yield "Wrong", np.array([at for at in rising[::-1] if labels[at] != y[at]], int)
        return
    yield "Highest predictions", rising[::-1]
    yield "Lowest predictions", rising
    margins = _margins(lead, table)
    if margins is not None and margins.max() > 0 > margins.min():
        yield "Close calls", np.argsort(np.abs(margins), kind="stable")
    else:
        yield (
            "Typical predictions",
            np.argsort(np.abs(rates - median(rates, weights)), kind="stable"),
        )
    if y is not None and (is_chance or not lead.classes):
        actual = y == lead.p.label if lead.classes else y
        yield "Largest misses", np.argsort(-np.abs(said - actual), kind="stable")


def _margins(lead: Subject, table: Table) -> Floats | None:
    """How far each row is from the cut-off; None if there is none."""
    if (rule := lead.model.threshold()) is None:
        return None
    return lead.p.replace(units=rule.units, label=rule.label).predict(table) - rule.value


def _picks(chosen: Array, rankings: dict[str, Array], count: int) -> list[tuple[int, str]]:
    """The chosen rows, then the rankings' first rows in turn until there are `count`."""
    picked = dict.fromkeys(chosen.tolist(), _CHOSEN)
    for turn in zip_longest(*(ranking[:_MOST_CASES] for ranking in rankings.values())):
        for group, at in zip(rankings, turn, strict=True):
            if at is not None and len(picked) < count:
                picked.setdefault(int(at), group)
    return sorted(picked.items(), key=lambda pick: [_CHOSEN, *rankings].index(pick[1]))


def checked_count(name: str, count: object) -> int:
    if (checked := whole_number(name, count)) > _MOST_CASES:
        raise ValueError(
            f"{name} asks for {checked:,} rows, and a report shows at most {_MOST_CASES}; "
            "explain more with whyfit.shapley or the explain command."
        )
    return checked


def _case(
    brief: Brief,
    lead: Subject,
    at: int,
    group: str,
    accounts: list[_Account],
    finder: RecourseFinder,
) -> Case:
    row = brief.table.take(slice(at, at + 1))
    _, label, why, prediction = accounts[brief.subjects.index(lead)]
    readable = lead.readable(label)
    name = f"Row {at if row.index is None else row.index[0]}"
    model, cells = lead.model.read(row)
    rule = model.threshold(label)
    verdict = f"predicted {_amount(prediction, rule)}"
    if model.exposure is not None:
        verdict += f" ({show_number(prediction / _exposures(lead, row)[0])}{brief.per_unit(lead)})"
    if readable.units == "probability":
        verdict = f"{percent(prediction, lead.cutoff_chance(label))} chance of {brief.event(label)}"
    elif lead.classes:
        verdict = f"a score of {show_number(prediction)} for {brief.event(label)}"
    if lead.classes and rule is not None and lead.cutoff_chance(label) != 0.5:
        verdict += f"; called {lead.classes[decided_classes(model, cells.values)[0]]}"
    elif not lead.classes and rule is not None:
        verdict += (
            f"; {'above' if decided_for(model, cells.values)[0] else 'not above'} the cut-off"
        )
    if brief.y is not None and lead.predicts_y:
        actual = brief.y[at]
        verdict += f"; actually {actual if lead.classes else show_number(float(actual))}"
    taken = [name for name in brief.protected or () if name in lead.p.features]
    plain = replace(why, provenance=brief.plain(why.provenance), _typical=_quotable(brief, why))
    worded = reasons(without_offsets(lead, plain), wording=brief.wording, protected=taken)
    return Case(
        group,
        name,
        verdict,
        [waterfall(brief, *account) for account in accounts],
        brief.made("Reasons", lead, worded).sentences[0],
        finder.recourse(row, label, prediction),
    )


def _quotable(brief: Brief, why: Attribution) -> Floats | None:
    """The typical cells, less any level that is common only as one customer's many rows."""
    if why._typical is None:
        return None
    typical = why._typical.copy()
    for at, column in enumerate(why._rows.schema.columns):
        if column.is_categorical and not np.isnan(typical[at]):
            typical[at] = typical[at] if brief.rare.may_name(column)[int(typical[at])] else np.nan
    return typical
