"""Which rows the report explains: those asked for, then the most extreme, typical and wrong."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product, zip_longest
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._checks import whole_number
from whyfit._estimates import median
from whyfit._parallel import track
from whyfit._predictor.decisions import decided_classes
from whyfit._report.brief import (
    Brief,
    Subject,
)
from whyfit._report.recourse import RecourseFinder, exposures
from whyfit._report.row import Account, Case, case
from whyfit._table import Table, show_number

_MOST_CASES = 200
_CHOSEN = "Chosen rows"
_ROWS_SEARCHED = 50_000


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
    explained: dict[int, list[Account]] = {at: [] for at, _ in picks}
    for label, subject in product(dict.fromkeys(labels[at] for at in explained), brief.subjects):
        alike = np.array([at for at in explained if labels[at] == label])
        why = brief.explain(subject, [label], table.take(alike))[label]
        for own, plain in enumerate(subject.readable(label).predict(table.take(alike))):
            explained[alike[own]].append(Account(subject, label, why[own], plain))
    finder = RecourseFinder(brief, lead, said / exposures(lead, table), weights)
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
    accounts: list[Account],
    finder: RecourseFinder,
) -> Case:
    row, actual = brief.table.take(slice(at, at + 1)), ""
    accounts = sorted(accounts, key=lambda one: one.subject != lead)
    if brief.y is not None and lead.predicts_y:
        actual = str(brief.y[at]) if lead.classes else show_number(float(brief.y[at]))
    found = case(brief, f"Row {at if row.index is None else row.index[0]}", row, accounts)
    recourse = finder.recourse(row, accounts[0].label, accounts[0].prediction)
    return replace(found, recourse=recourse, actual=actual, group=group)
