"""The decisions at the cut-off: how many cases are caught and missed."""

import numpy as np

from whyfit._arrays import Bools
from whyfit._estimates import share_of
from whyfit._losses.losses import class_positions
from whyfit._predictor.decisions import decided_classes, decided_for
from whyfit._report.blocks import Block, Grid
from whyfit._report.brief import Brief, Subject, percent
from whyfit._report.performance import Performance
from whyfit._table import show_number

_CLASSES_TABULATED = 8
_MEASURES = (
    "Caught: cases that it flags",
    "Missed: cases that it lets pass",
    "False alarms: others that it flags",
    "Others that it lets pass",
    "Share of all rows flagged",
    "Share of the cases caught (recall)",
    "Share of the others flagged",
    "Share of those flagged that are cases (precision)",
)


def measure(brief: Brief, lead: Subject) -> Performance:
    rows, rule = brief.rows, lead.model.threshold()
    is_scored = rows.y is not None and lead.predicts_y
    blocks = [_confusions(brief, lead)] if is_scored and len(lead.classes) > 2 else []
    if rule is None and len(lead.classes) != 2:
        return Performance(lead, [], blocks)
    label = lead.p.label if rule is None else rule.label
    flagged = {}
    for one in brief.subjects:
        model, table = one.model.read(rows.table)
        flagged[one.name] = decided_for(model.in_units(model.units, label), table.values)
    own, outcome = flagged[lead.name], brief.outcome(lead)
    opening = brief.decision(lead) or f"The {lead.name} decides for {outcome} by a rule of its own."
    text = f"{opening} That flags {percent(np.average(own, weights=rows.weights))} of the rows"
    if rows.y is None or not is_scored:
        return Performance(lead, [f"{text}."], blocks)
    is_case = rows.y == (label if lead.classes else 1)
    if rule is not None and rule.units == "prediction":
        is_case = rule.holds(rows.y)
    if is_case.any() and not is_case.all():
        caught, alarms = (
            np.average(own[at], weights=rows.weights[at]) for at in (is_case, ~is_case)
        )
        text += f": {percent(caught)} of those with {outcome}, and {percent(alarms)} of the others"
    columns = [_column(brief, own, is_case) for own in flagged.values()]
    grid = Grid(["", *brief.titles], [list(row) for row in zip(_MEASURES, *columns, strict=True)])
    words = " ".join(filter(None, map(brief.decision, brief.subjects)))
    if len(flagged) > 1 and all(one.model.threshold() == rule for one in brief.subjects):
        words = brief.decision(lead).replace(f"The {lead.name}", "Each model", 1)
    words += f" Such a row is “flagged”, and a “case” is a row that really has {outcome}."
    if len(lead.classes) == 2:
        right = percent(np.average(own == is_case, weights=rows.weights))
        words += f" The {lead.name} picks the right class {right} of the time."
    words += " The counts are sums of weights." * brief.is_weighted + " Ranges are 95% intervals."
    return Performance(lead, [f"{text}."], [*blocks, Block("Caught and missed", words, grid)])


def _column(brief: Brief, flagged: Bools, is_case: Bools) -> list[str]:
    """One model's figure for each of `_MEASURES`."""
    rows = brief.rows

    def count(at: Bools) -> str:
        seen = f" ({at.sum():,} seen)" * brief.is_weighted
        return show_number(float(rows.weights[at].sum())) + seen

    def share(hits: Bools, at: Bools) -> str:
        if not at.any():
            return "none"
        value, low, high, _ = share_of(hits[at], rows.weights[at], rows.customers[at])
        return f"{value:.1%} ({low:.1%} to {high:.1%})"

    return [
        *(count(one & other) for one in (is_case, ~is_case) for other in (flagged, ~flagged)),
        *(share(flagged, at) for at in (np.ones(len(rows), bool), is_case, ~is_case)),
        share(is_case, flagged),
    ]


def _confusions(brief: Brief, lead: Subject) -> Block:
    rows, classes = brief.rows, lead.classes
    assert rows.y is not None
    model, table = lead.model.read(rows.table)
    counts = np.zeros((len(classes), len(classes)))
    cells = class_positions(model, rows.y), decided_classes(model, table.values)
    np.add.at(counts, cells, rows.weights)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_CLASSES_TABULATED])
    header = ["Actual class", *(f"called {classes[at]}" for at in shown)]
    body = [[str(classes[at]), *map(show_number, counts[at, shown])] for at in shown]
    text = f"How many rows of each class the {lead.name} put in each class"
    text += ", as sums of weights" * brief.is_weighted + f". {brief.decision(lead)}"
    text += f" These are the {len(shown)} commonest classes." * (len(shown) < len(classes))
    return Block("Predicted and actual", text, Grid(header, body))
