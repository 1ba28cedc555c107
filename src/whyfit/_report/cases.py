"""Which rows the report explains: those asked for, then the most extreme, typical and wrong."""

from collections.abc import Iterator
from itertools import product, zip_longest
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._estimates import median
from whyfit._parallel import track
from whyfit._predictor.decisions import decided_classes
from whyfit._report import naming
from whyfit._report.brief import Brief, Rows, Subject
from whyfit._report.recourse import RecourseFinder, exposures
from whyfit._report.row import Account, Case, case
from whyfit._table import Table

_ROWS_SEARCHED = 50_000


def cases(brief: Brief, lead: Subject) -> list[Case]:
    drawn, weights = brief.drawn(_ROWS_SEARCHED)
    table = brief.table.take(drawn)
    labels, said = _predictions(lead, table)
    y = brief.y[drawn] if brief.y is not None and lead.predicts_y else None
    rankings = dict(_rankings(lead, table, labels, said, y, weights))
    each = [brief.asked, _picked(brief, drawn, rankings)]
    finder = RecourseFinder(brief, lead, said / exposures(lead, table), weights)
    return [
        one for rows in each if rows and rows.names for one in _cases(brief, lead, rows, finder)
    ]


def _cases(brief: Brief, lead: Subject, rows: Rows, finder: RecourseFinder) -> Iterator[Case]:
    labels = _predictions(lead, rows.table)[0]
    accounts: list[list[Account]] = [[] for _ in labels]
    lead_first = sorted(brief.subjects, key=lambda one: one != lead)
    for label, subject in product(dict.fromkeys(labels), lead_first):
        alike = np.array([at for at, own in enumerate(labels) if own == label])
        why = brief.explain(subject, [label], rows.table.take(alike))[label]
        for own, said in enumerate(subject.readable(label).predict(rows.table.take(alike))):
            accounts[alike[own]].append(Account(subject, label, why[own], said))
    for at in track(range(len(labels)), "Explaining rows"):
        yield case(brief, rows, at, accounts[at], finder)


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
    rates = said / exposures(lead, table)  # or the extremes would be those of the exposure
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
        apart = np.abs(rates - median(rates, weights))
        yield "Typical predictions", np.argsort(apart, kind="stable")
    if y is not None and (is_chance or not lead.classes):
        actual = y == lead.p.label if lead.classes else y
        yield "Largest misses", np.argsort(-np.abs(said - actual), kind="stable")


def _margins(lead: Subject, table: Table) -> Floats | None:
    """How far each row is from the cut-off; None if there is none."""
    if (rule := lead.model.threshold()) is None:
        return None
    return lead.p.replace(units=rule.units, label=rule.label).predict(table) - rule.value


def _picked(brief: Brief, drawn: Ints, rankings: dict[str, Array]) -> Rows:
    """The rankings' first rows in turn, but for those that were asked for."""
    asked, picked = set(brief.asked.names if brief.asked else ()), dict[int, str]()
    for turn in zip_longest(
        *(drawn[ranking[: 2 * naming.MOST_ROWS]] for ranking in rankings.values())
    ):
        for group, at in zip(rankings, turn, strict=True):
            is_wanted = at is not None and len(picked) < brief.n_rows
            if is_wanted and asked.isdisjoint(naming.names(brief.table, brief.ids, np.array([at]))):
                picked.setdefault(int(at), group)
    order = sorted(picked, key=lambda at: [*rankings].index(picked[at]))
    return rows_at(brief, np.array(order, np.intp), [picked[at] for at in order])


def rows_at(brief: Brief, at: Ints, groups: list[str]) -> Rows:
    outcomes = [None] * len(at) if brief.y is None else brief.y[at].tolist()
    return Rows(brief.table.take(at), naming.names(brief.table, brief.ids, at), outcomes, groups)
