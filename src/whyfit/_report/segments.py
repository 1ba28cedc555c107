"""The leading model's performance for each level or bin of one column."""

from scipy import special

from whyfit._checks import counted
from whyfit._confidence import Z_95
from whyfit._performance.result import Performance
from whyfit._performance.segments import OTHER
from whyfit._report import marks, plot
from whyfit._report.blocks import Bar, Bars, Block, Grid, Section
from whyfit._report.brief import Brief, in_words
from whyfit._report.marks import SIDE, Span
from whyfit._report.performance import cell, figure, name_of
from whyfit._report.scores import Scores

_READ_AT_A_GLANCE = ("actual_to_expected", "coverage", "decision_rate")
_FEWEST_QUOTED = 30  # rows of a segment that the summary names
_MOST_QUOTED = 3


def section(brief: Brief, scores: Scores) -> Section:
    found = scores.detail
    if found is None or found.by is None:
        return Section()
    column, lead = brief.friendly(found.by), scores.lead.name
    leading = "auc" if "auc" in found.metrics else found.main
    metrics = [leading, *(name for name in _READ_AT_A_GLANCE if name in found.metrics)]
    names = ["All rows", *(brief.cell(found.by, name) for name in found.segments[1:])]
    sizes = found._lines("sizes", segment=None)
    header = [column, "Rows", *(name_of(name, scores, capital=True) for name in metrics)]
    rows = [
        [name, f"{count:,}", *(cell(metric, found.get(metric, own)) for metric in metrics)]
        for name, own, count in zip(names, found.segments, sizes["rows"], strict=True)
    ]
    text = (
        f"The {lead} for each value of {column}. Ranges are 95% intervals, so one in twenty misses "
        "by chance. A segment that is harder to predict scores worse even under a true model."
    )
    text += f" “{OTHER}” pools the values that few people have." * (OTHER in found.segments)
    if found._is_paired:
        [(_, other)] = scores.pairs
        header.append(f"{name_of(leading, scores, capital=True)} less the {other}'s")
        for row, own in zip(rows, found.segments, strict=True):
            row.append(cell(leading, found.get(leading, own, of="difference"), signed=True))
    drawn = [_intervals(brief, scores, found, metric, names) for metric in metrics[:2]]
    block = Block("", text, Grid(header, rows), drawn)
    return Section([_outliers(found, scores, leading, column, names)], [block])


def _intervals(
    brief: Brief, scores: Scores, found: Performance, metric: str, names: list[str]
) -> Bars:
    models = next(iter(scores.pairs)) if found._is_paired else (scores.lead.name,)
    each = [
        [found.get(metric, own, of=of) for of in ("value", "against")[: len(models)]]
        for own in found.segments
    ]
    mark = 1.0 if metric == "actual_to_expected" else found.get(metric).value
    span, rows = Span.of(mark, each, margin=0.03), []
    for name, count, own in zip(
        names, found._lines("sizes", segment=None)["rows"], each, strict=True
    ):
        drawn = [marks.upright("cut", span(mark))]
        for at, (value, low, high) in enumerate(own):
            height = SIDE * (at + 1) / (len(own) + 1)
            drawn += [
                plot.interval(span, low, high, height),
                marks.dots(f"s{at}", span(value), height),
            ]
        rows.append(Bar(name, figure(metric, own[0].value), drawn, counted(int(count), "row")))
    legend = [*((f"s{at}", model) for at, model in enumerate(models)), plot.INTERVAL]
    measure = (
        f"in predicting {brief.event(scores.lead.p.label)}, by {brief.friendly(found.by or '')}"
    )
    return Bars(name_of(metric, scores, capital=True), measure, rows, legend=legend)


def _outliers(
    found: Performance, scores: Scores, metric: str, column: str, names: list[str]
) -> str:
    """The smallest segments have the most extreme figures, so only clear gaps are named."""
    each = zip(names, found.segments, found._lines("sizes", segment=None)["rows"], strict=True)
    quoted = [(found.get(metric, own), name) for name, own, n in each if n >= _FEWEST_QUOTED][1:]
    known = [(own, name) for own, name in quoted if own.low < own.high]
    if len(known) < 2:
        return f"Too few values of {column} have enough rows to compare them."
    # Bonferroni: among many segments, some intervals would miss by chance.
    whole, wider = found.get(metric).value, special.ndtri(1 - 0.025 / len(known)) / Z_95
    clear = [
        (own, name)
        for own, name in known
        if not wider * (own.low - own.value) <= whole - own.value <= wider * (own.high - own.value)
    ]
    what = f"the {scores.lead.name}'s {name_of(metric, scores)} of {figure(metric, whole)}"
    if not clear:
        return f"By {column}, no segment clearly differs from {what}."
    clear.sort(key=lambda one: -abs(one[0].value - whole))
    named = [f"{name} ({figure(metric, own.value)})" for own, name in clear[:_MOST_QUOTED]]
    named += [f"{len(clear) - _MOST_QUOTED} more"] * (len(clear) > _MOST_QUOTED)
    return f"By {column}, there is a clear difference from {what} for {in_words(named)}."
