"""Single rows: the waterfall, the reasons, what would change it, and the nearest cases."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._attribution.shapley import shapley
from whyfit._checks import whole_number
from whyfit._confidence import Z_95
from whyfit._examples.counterfactuals import counterfactuals
from whyfit._examples.similar import similar
from whyfit._model.decisions import decided_classes
from whyfit._parallel import track
from whyfit._report.blocks import Grid
from whyfit._report.brief import Brief, Subject, amount, percent
from whyfit._report.reliance import ROUNDING
from whyfit._results.attribution import Attribution
from whyfit._results.attribution_plots import signed, steps_of
from whyfit._review.reasons import reasons
from whyfit._table import Table, show_number

_MOST_CASES = 200
CHANGES = "Changes"  # their notes stand beside each row
_CHOSEN = "Chosen rows"
_STEPS = 9
_COLUMNS_COMPARED = 6
_ROWS_SEARCHED = 50_000


class Bar(NamedTuple):
    label: str
    text: str
    left: float  # this and the width are percentages of the track
    width: float
    up: bool


class Waterfall(NamedTuple):
    caption: str
    start: Bar
    steps: list[Bar]
    end: Bar


class _Recourse(NamedTuple):
    goal: str
    changes: Grid | None
    notes: list[str]


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    verdict: str
    waterfalls: list[Waterfall]
    reasons: tuple[str, ...]
    recourse: _Recourse
    neighbours: Grid


class _Told(NamedTuple):
    """One model's account of one row."""

    subject: Subject
    label: Any
    why: Attribution
    prediction: float  # in the subject's readable units


def cases(brief: Brief, lead: Subject) -> list[Case]:
    searched = np.union1d(brief.sample(_ROWS_SEARCHED), np.array(brief.positions, int))
    table = brief.table.take(searched)
    labels, said = _predictions(lead, table)
    rankings = _rankings(lead, labels, said, None if brief.y is None else brief.y[searched])
    picks = _picks(np.searchsorted(searched, brief.positions), dict(rankings), brief.n_rows)
    explained: dict[int, list[_Told]] = {at: [] for at, _ in picks}
    for label in dict.fromkeys(labels[at] for at in explained):
        alike = np.array([at for at in explained if labels[at] == label])
        for subject in brief.subjects:
            for at, told in zip(
                alike, _told(brief, subject, table.take(alike), label), strict=True
            ):
                explained[at].append(told)
    return [
        _case(brief, lead, int(searched[at]), group, explained[at], said)
        for at, group in track(picks, "Explaining rows")
    ]


def _told(brief: Brief, subject: Subject, rows: Table, label: Any) -> list[_Told]:
    why = shapley(subject.about(label), rows, groups=brief.groups, random_state=brief.seed)
    brief.made("Shapley values", subject, why)
    predictions = subject.readable(label).predict(rows).tolist()
    return [_Told(subject, label, why[at], plain) for at, plain in enumerate(predictions)]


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
    lead: Subject, labels: list[Any], said: Floats, y: Array | None
) -> Iterator[tuple[str, Array]]:
    rising = np.argsort(said, kind="stable")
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
    if is_chance and said.max() > 0.5 > said.min():
        yield "Close calls", np.argsort(np.abs(said - 0.5), kind="stable")
    else:
        yield "Typical predictions", np.argsort(np.abs(said - np.median(said)), kind="stable")
    if y is not None and (is_chance or not lead.classes):
        actual = y == lead.p.label if lead.classes else y
        yield "Largest misses", np.argsort(-np.abs(said - actual), kind="stable")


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
    brief: Brief, lead: Subject, at: int, group: str, accounts: list[_Told], said: Floats
) -> Case:
    row = brief.table.take(slice(at, at + 1))
    _, label, why, prediction = accounts[brief.subjects.index(lead)]
    readable = lead.readable(label)
    name = f"Row {at if row.index is None else row.index[0]}"
    verdict = f"predicted {show_number(prediction)}"
    if readable.units == "probability":
        verdict = f"{percent(prediction)} chance of {brief.event(label)}"
    elif lead.classes:
        verdict = f"a score of {show_number(prediction)} for {brief.event(label)}"
    if brief.y is not None:
        actual = brief.y[at]
        verdict += f"; actually {actual if lead.classes else show_number(float(actual))}"
    taken = [name for name in brief.protected or () if name in lead.p.features]
    plain = replace(why, provenance=brief.plain(why.provenance))
    told = reasons(plain, wording=brief.wording, protected=taken)
    return Case(
        group,
        name,
        verdict,
        [_waterfall(brief, account) for account in accounts],
        brief.made("Reasons", lead, told).sentences[0],
        _recourse(brief, lead, row, label, prediction, said),
        _neighbours(brief, lead, row, label, why, prediction),
    )


def _waterfall(brief: Brief, account: _Told) -> Waterfall:
    subject, label, why, prediction = account
    labels, values, errors = steps_of(
        why, 0, _STEPS, lambda name, text: f"{brief.friendly(name)} = {brief.cell(name, text)}"
    )
    levels = why.baseline[0] + np.concatenate([[0], np.cumsum(values)])
    places = 100 * (levels - levels.min()) / (np.ptp(levels) or 1.0)
    steps = [
        Bar(
            labels[at],
            signed(values[at]) + (f" ± {show_number(Z_95 * errors[at], 2)}" if errors[at] else ""),
            min(places[at : at + 2]),
            abs(places[at + 1] - places[at]),
            values[at] > 0,
        )
        for at in np.flatnonzero(np.abs(values) > ROUNDING * np.abs(values).max())
    ]
    readable, end = subject.readable(label), "This row"
    if readable.units == "probability" != why.provenance.units:
        end += f" ({percent(prediction)} chance)"
    quantity = brief.plain(why.provenance).quantity
    return Waterfall(
        f"{subject.title}, in {'predicted amounts' if quantity == 'prediction' else quantity}",
        Bar("On average", show_number(why.baseline[0], 3), places[0], 0, False),
        steps,
        Bar(end, show_number(why.prediction[0], 3), places[-1], 0, False),
    )


def _recourse(
    brief: Brief, lead: Subject, row: Table, label: Any, prediction: float, said: Floats
) -> _Recourse:
    p, goal, aim = lead.readable(label), None, "change the decision"
    if not lead.classes:
        # A regressor has no decision, so ask for a clear step towards the middle.
        step = float(np.std(said)) / 2 or abs(prediction) / 10 or 1.0
        falls = prediction > np.median(said)
        edge = float(f"{prediction - step if falls else prediction + step:.4g}")
        goal = (-np.inf, edge) if falls else (edge, np.inf)
        aim = f"bring the prediction to {show_number(edge)} or {'less' if falls else 'more'}"
    found = counterfactuals(
        p, row, goal=goal, constraints=brief.constraints, n=1, random_state=brief.seed
    )
    brief.made(CHANGES, lead, found)
    notes = [note.replace("Option 1", "The changed row") for note in found.provenance.notes]
    if not len(found):
        return _Recourse(f"No way was found to {aim}.", None, notes)
    if len(lead.classes) > 2:
        model, changed = lead.model.read(found._table)
        aim += f" to {lead.classes[decided_classes(model, changed.values)[0]]}"
    best = "The smallest change" if found.optimal[0] else "The smallest change found"
    rows = [
        [brief.friendly(name), brief.cell(name, before), brief.cell(name, after)]
        for name, before, after in found.changes[0]
    ]
    assert found.prediction is not None
    result = amount(float(found.prediction[0]), p)
    what = "the score" if lead.classes else "the prediction"
    if p.units == "probability":
        what = f"the chance of {brief.event(label)}"
    text = f"{best} that would {aim} ({what} becomes {result}):"
    return _Recourse(text, Grid(["Column", "Now", "Instead"], rows, 3), notes)


def _neighbours(
    brief: Brief, lead: Subject, row: Table, label: Any, why: Attribution, prediction: float
) -> Grid:
    p = lead.readable(label)
    near = brief.made("Similar cases", lead, similar(p, row, n=4))
    others = np.arange(len(near))[int(near.scores[0] == 0) :][:3]  # a row may find itself
    order = np.argsort(-np.abs(why.values[0]), kind="stable")
    positions = [at for player in order for at in why._columns[player]][:_COLUMNS_COMPARED]
    tables = [why._rows, near._table.take(others)]
    rows = [
        [brief.friendly(p.features[at])]
        + [
            brief.cell(p.features[at], table.schema.columns[at].show(cell))
            for table in tables
            for cell in table.values[:, at]
        ]
        for at in positions
    ]
    assert near.prediction is not None
    rows.append(["Prediction", *(amount(one, p) for one in (prediction, *near.prediction[others]))])
    return Grid(["Column", "This row", *("Nearest", "2nd", "3rd")[: len(others)]], rows)
