"""The decisions at the cut-off: the cases caught and missed, and where two models differ."""

import math

from whyfit._checks import counted
from whyfit._performance.result import Interval, Performance
from whyfit._report.blocks import Block, Grid, Headline, Section
from whyfit._report.brief import Brief, percent
from whyfit._report.performance import cell
from whyfit._report.scores import Scores
from whyfit._table import show_number

_CLASSES_TABULATED = 8
_COUNTS = ("caught", "missed", "false alarms", "rightly passed")
_MEASURES = (
    *map(str.capitalize, _COUNTS),
    "Share of all rows flagged",
    "Share of the cases caught (recall)",
    "Share of the others flagged",
    "Share of those flagged that are cases (precision)",
)


def section(brief: Brief, scores: Scores) -> Section:
    lead, rule = scores.lead, scores.lead.model.threshold()
    blocks = [_confusions(brief, scores)] if scores.each and len(lead.classes) > 2 else []
    if scores.flagged is None:
        return Section(blocks=blocks)
    outcome = brief.outcome(lead)
    opening = brief.decision(lead) or f"The {lead.name} decides for {outcome} by a rule of its own."
    text = f"{opening} That flags {percent(scores.flagged)} of the rows"
    if not scores.each or any(one.confusion is None for one in scores.decided.values()):
        return Section([f"{text}."], blocks)
    own = scores.decided[lead.name]
    if own.confusion["share"].notna().all():
        caught, _, alarms, _ = own.confusion["share"]
        text += f": {percent(caught)} of those with {outcome}, and {percent(alarms)} of the others"
    columns = [_column(brief, found) for found in scores.decided.values()]
    rows = [list(row) for row in zip(_MEASURES, *columns, strict=True)]
    grid = Grid(["", *brief.titles], rows[len(_COUNTS) * (len(columns) == 1) :])
    words = " ".join(filter(None, map(brief.decision, brief.subjects)))
    if len(columns) > 1 and all(one.model.threshold() == rule for one in brief.subjects):
        words = brief.decision(lead).replace(f"The {lead.name}", "Each model", 1)
    words += f" Such a row is “flagged”, and a “case” is a row that really has {outcome}."
    if len(lead.classes) == 2:
        right = percent(own.get("accuracy").value)
        words += f" The {lead.name} picks the right class {right} of the time."
    words += " The counts are sums of weights." * brief.is_weighted + " Ranges are 95% intervals."
    swapped = _swaps(brief, scores)
    counts = [
        f"{count} ({name})" for count, name in zip(_column(brief, own), _COUNTS, strict=False)
    ]
    header = [lead.name.capitalize(), "Flagged", "Not flagged"]
    confusion = Grid(header, [[f"Really {outcome}", *counts[:2]], ["All others", *counts[2:]]])
    blocks += [Block("Caught and missed", words, confusion), Block(grid=grid), *swapped.blocks]
    return Section([f"{text}.", *swapped.sentences], blocks, _headline(own, outcome))


def _headline(found: Performance, outcome: str) -> Headline | None:
    rate, recall, precision = (found.get(n).value for n in ("decision_rate", "recall", "precision"))
    if math.isnan(recall):
        return None
    caught, _, alarms, _ = found.confusion["rows"]
    detail = f"It flags {percent(rate)} of all rows ({caught + alarms:,} here)."
    detail += f" Of those, {percent(precision)} really have it." if rate else ""
    title = f"It catches {percent(recall)} of the rows with {outcome}"
    return Headline("skip", title, detail, "performance")


def _column(brief: Brief, found: Performance) -> list[str]:
    """One model's figure for each of `_MEASURES`."""
    lines = list(found.confusion.itertuples())
    counts = [
        show_number(one.weight) + f", from {one.rows:,} seen" * brief.is_weighted for one in lines
    ]
    alarms = Interval(lines[2].share, lines[2].low, lines[2].high)
    shares = found.get("decision_rate"), found.get("recall"), alarms, found.get("precision")
    return [*counts, *(cell("share", share) for share in shares)]


def _swaps(brief: Brief, scores: Scores) -> Section:
    if scores.detail is None or (swaps := scores.detail.swaps) is None:
        return Section()
    [(lead, other)], outcome = scores.pairs, brief.outcome(scores.lead)
    lines = list(swaps.itertuples())[:4]
    who = ("Both", f"Only the {lead}", f"Only the {other}", "Neither")
    rows = [
        [name, f"{one.rows:,}", f"{one.share:.1%}", cell("share", Interval(*one[-3:]))]
        for name, one in zip(who, lines, strict=True)
    ]
    sentence = "The two models make the same decision on every row."
    if parts := [
        f"{name} flags {counted(one.rows, 'row')}, of which {percent(one.actual)} have {outcome}."
        for name, one in zip(who[1:3], lines[1:3], strict=True)
        if one.rows
    ]:
        share = percent(lines[1].share + lines[2].share)
        sentence = " ".join([f"The two decide differently on {share} of the rows.", *parts])
    text = (
        "The middle two lines are the rows whose decision would change with the model. The one "
        "whose own rows are more often cases makes the better swaps."
    ) + " The shares are weighted." * brief.is_weighted
    grid = Grid(["Flagged by", "Rows", "Share of all", "Share that are cases"], rows)
    return Section([sentence], [Block("The swap set", text, grid)])


def _confusions(brief: Brief, scores: Scores) -> Block:
    lead, table = scores.lead, scores.each[scores.lead.name].confusion
    counts = table.pivot_table("weight", "actual", "decided", "sum")
    commonest = counts.sum(axis=1).nlargest(_CLASSES_TABULATED).index
    shown = [name for name in map(str, lead.classes) if name in commonest]
    actual, called = counts.sum(axis=1), counts.sum()
    counts = counts.reindex(index=shown, columns=shown).fillna(0)

    def right(name: str, of: float) -> str:
        return percent(counts.loc[name, name] / of) if of else "none"

    body = [
        [n, *map(show_number, counts.loc[n]), right(n, actual[n]), right(n, called.get(n, 0))]
        for n in shown
    ]
    text = f"How many rows of each class the {lead.name} put in each class"
    text += ", as sums of weights" * brief.is_weighted + f". {brief.decision(lead)}"
    text += f" These are the {len(shown)} commonest classes." * (len(shown) < len(lead.classes))
    text += " Recall is the share of a class that it finds."
    text += " Precision is how often it is right when it calls that class."
    header = [f"Actual {brief.event(None) if brief.target else 'class'}"]
    grid = Grid([*header, *(f"Called {name}" for name in shown), "Recall", "Precision"], body)
    return Block("Predicted and actual", text, grid)
