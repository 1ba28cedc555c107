"""The leading model's performance for each level or bin of one column."""

import math
from functools import partial

from whyfit._performance import plot
from whyfit._performance.result import Performance
from whyfit._performance.segments import OTHER
from whyfit._report.blocks import Block, Grid, Section
from whyfit._report.brief import Brief
from whyfit._report.performance import cell, figure, name_of
from whyfit._report.scores import Scores
from whyfit._report.svg import figures

_READ_AT_A_GLANCE = ("actual_to_expected", "coverage", "decision_rate")
_FEWEST_QUOTED = 30  # rows of a segment that the summary names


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
    titles = [name_of(name, scores, capital=True) for name in metrics[:2]]
    models = next(iter(scores.pairs), (lead,))
    plots = [
        partial(plot.segments, found, metric, axis=title, names=names, models=models)
        for metric, title in zip(metrics, titles, strict=False)
    ]
    block = Block("", text, Grid(header, rows), figures(titles, plots))
    return Section(_extremes(found, scores, leading, column, names), [block])


def _extremes(
    found: Performance, scores: Scores, metric: str, column: str, names: list[str]
) -> list[str]:
    each = zip(names, found.segments, found._lines("sizes", segment=None)["rows"], strict=True)
    quoted = [(found.get(metric, own), name) for name, own, n in each if n >= _FEWEST_QUOTED][1:]
    known = sorted(one for one in quoted if not math.isnan(one[0].value))
    if len(known) < 2:
        return [f"Too few values of {column} have enough rows to compare them."]
    (worst, one), (best, other) = known[0], known[-1]
    text = (
        f"By {column}, the {scores.lead.name}'s {name_of(metric, scores)} runs from "
        f"{figure(metric, worst.value)} ({one}) to {figure(metric, best.value)} ({other})"
    )
    return [text + (", and their intervals overlap." if worst.high >= best.low else ".")]
