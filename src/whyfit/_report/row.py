"""One row: its score, the decision, the waterfall and the reasons."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.decisions import decided_classes, decided_for
from whyfit._reasons.reasons import reasons
from whyfit._report.blocks import Bars
from whyfit._report.brief import Brief, Rows, Subject, percent, without_offsets
from whyfit._report.recourse import Recourse, RecourseFinder, amount, exposures
from whyfit._report.waterfall import waterfall
from whyfit._results.attribution import Attribution
from whyfit._table import Table, show_number


class Account(NamedTuple):
    """One model's account of one row."""

    subject: Subject
    label: Any
    why: Attribution
    prediction: float  # in the subject's readable units


class Verdict(NamedTuple):
    model: str
    score: str  # such as "93% chance of Status = bad"
    decision: str  # such as "called bad"; empty if the model decides nothing
    flagged: bool  # whether the decision is for the label, or above the cut-off


class Case(NamedTuple):
    name: str
    group: str  # why the report shows it
    actual: str
    verdicts: Sequence[Verdict]  # the first is of the model that gives the reasons and recourse
    waterfalls: Sequence[Bars]
    reasons: Sequence[str]
    recourse: Recourse


def case(
    brief: Brief, rows: Rows, at: int, accounts: Sequence[Account], finder: RecourseFinder
) -> Case:
    """The first account gives the reasons and the recourse."""
    lead, label, why, prediction = accounts[0]
    row, outcome, actual = rows.table.take(slice(at, at + 1)), rows.outcomes[at], ""
    if outcome is not None and lead.predicts_y:
        actual = str(outcome) if lead.classes else show_number(float(outcome))
        actual = f"{brief.event(None)} = {actual}" if brief.target else actual
    taken = [column for column in brief.protected or () if column in lead.p.features]
    plain = replace(why, provenance=brief.plain(why.provenance), _typical=_quotable(brief, why))
    worded = reasons(without_offsets(lead, plain), wording=brief.wording, protected=taken)
    made = replace(worded.provenance, label=why.provenance.label)  # or it is spelled out twice
    brief.made("Reasons", lead, replace(worded, provenance=made))
    return Case(
        rows.names[at],
        rows.groups[at],
        actual,
        [_verdict(brief, one.subject, row, one.label, one.prediction) for one in accounts],
        [waterfall(brief, *one) for one in accounts],
        worded.sentences[0],
        finder.recourse(row, label, prediction),
    )


def _verdict(brief: Brief, subject: Subject, row: Table, label: Any, prediction: float) -> Verdict:
    model, cells = subject.model.read(row)
    rule = model.threshold(label)
    score = (
        f"predicted {brief.event(None) + ' of ' if brief.target else ''}{amount(prediction, rule)}"
    )
    if model.exposure is not None:
        rate = show_number(prediction / exposures(subject, row)[0])
        score += f" ({rate}{brief.per_unit(subject)})"
    if subject.readable(label).units == "probability":
        chance = percent(prediction, subject.cutoff_chance(label))
        score = f"{chance} chance of {brief.event(label)}"
    elif subject.classes:
        score = f"a score of {show_number(prediction)} for {brief.event(label)}"
    if subject.classes:
        called = subject.classes[decided_classes(model, cells.values)[0]]
        is_flagged = subject.p.label is not None and bool(called == label)
        called = called if isinstance(called, str) else brief.event(called)
        return Verdict(subject.name, score, f"called {called}", is_flagged)
    if rule is None:
        return Verdict(subject.name, score, "", False)
    is_above = bool(decided_for(model, cells.values)[0])
    return Verdict(subject.name, score, f"{'not ' * (not is_above)}above the cut-off", is_above)


def _quotable(brief: Brief, why: Attribution) -> Floats | None:
    """The typical cells, less any level that is common only as one customer's many rows."""
    if why._typical is None:
        return None
    typical = why._typical.copy()
    for at, column in enumerate(why._rows.schema.columns):
        if column.is_categorical and not np.isnan(typical[at]):
            typical[at] = typical[at] if brief.rare.may_name(column)[int(typical[at])] else np.nan
    return typical
