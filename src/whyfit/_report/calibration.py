"""Actual against expected: over all rows, and in bands of rows with a similar prediction."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._performance.result import Performance
from whyfit._performance.segments import ALL
from whyfit._predictor.adapters.objectives import quantile_level, variance_power
from whyfit._report import marks, plot
from whyfit._report.blocks import Block, Chart, Section
from whyfit._report.brief import Brief, Subject, dots, percent
from whyfit._report.marks import SIDE, Mark, Span
from whyfit._report.scores import Scores
from whyfit._table import show_number

_ROWS_PLOTTED = 2000


def _is_banded(subject: Subject) -> bool:
    """Single outcomes say little of a chance, a hazard or a skewed mean."""
    adapter = subject.model.adapter
    return bool(adapter.probability or adapter.family == "cox" or variance_power(adapter))


def overall(brief: Brief, subject: Subject, found: Performance) -> str:
    """The end of a sentence on the model's general level; empty where it has none."""
    model = subject.model
    if "coverage" in found.metrics and (level := quantile_level(model.adapter, model.position)):
        share = found.get("coverage")
        return (
            f"aims to have {percent(level)} of the actual values at or below its prediction, and "
            f"{percent(share.value)} are ({percent(share.low)} to {percent(share.high)})."
        )
    if not _is_banded(subject) or "actual_to_expected" not in found.metrics:
        return ""
    expected, actual = found.sizes.loc[0, ["expected", "actual"]]
    if "brier" in found.metrics:
        what = f"{brief.event(subject.p.label)} in {expected:.1%} of rows, against {actual:.1%}"
    else:
        what = f"{brief.event(None)} to average {show_number(expected, 3)}{brief.per_unit(subject)}"
        what += f", against {show_number(actual, 3)}"
    ratio, low, high = found.get("actual_to_expected")
    if not np.isfinite(high):
        return f"expects {what} in fact."
    return (
        f"expects {what} in fact (actual ÷ expected is {ratio:.2f}, from {low:.2f} to {high:.2f})."
    )


def section(brief: Brief, scores: Scores) -> Section:
    if not scores.each or len(scores.lead.classes) > 2:
        return Section()
    shown = brief.explaining(scores.lead) if brief.prefers_readable else brief
    subjects = shown.subjects
    each = [(one, scores.each[one.name]) for one in subjects]
    levels = {one.name: overall(brief, one, found) for one, found in each}
    text = "".join(f"The {name} {end} " for name, end in levels.items() if end)
    if any(map(_is_banded, subjects)) and all(found.calibration is not None for _, found in each):
        tables = [found._lines("calibration", ALL, "model") for _, found in each]
        ends = [own[name] for own in tables for name in ("expected", "low", "high")]
        span = Span.of(*ends, margin=0.03)
        drawn = [_bands(brief, *own, span) for own in zip(subjects, tables, strict=True)]
        text += (
            "Each dot is a band of rows with a similar prediction, and its line is a 95% interval. "
            "Dots on the dashed line are predicted well."
        )
        if not subjects[0].predicts_y:
            text += " Hazards are relative to a baseline that is fitted to these rows."
    elif not subjects[0].classes and all(one.predicts_y for one in subjects):
        at, times = brief.drawn(_ROWS_PLOTTED)
        rows = brief.every_row.take(at[dots(times)], None)
        actual = np.asarray(rows.y, np.float64)
        said = [one.readable().predict(rows.table) for one in subjects]
        span = Span.of(actual, *said, margin=0.03)
        drawn = [_rows(brief, *own, actual, span) for own in zip(subjects, said, strict=True)]
        is_quantile = subjects[0].model.adapter.family == "quantile"
        text += brief.each_dot + " Dots on the dashed line are predicted well." * (not is_quantile)
    else:
        return Section()
    return Section(blocks=[Block("Predicted and actual", text, figures=drawn)])


def _bands(brief: Brief, subject: Subject, bands: dict[str, Any], span: Span) -> Chart:
    x, up, is_chance = span(bands["expected"]), span.upright, subject.model.adapter.probability
    what = brief.event(None) + brief.per_unit(subject) if subject.predicts_y else "hazard ratio"
    words = f"expected {what}", f"actual {what}"
    drawn = [marks.strokes("range", x, up(bands["low"]), x, up(bands["high"]))]
    if is_chance:
        event = brief.event(subject.p.label)
        words = f"predicted chance of {event}", f"share that really had {event}"
        cut = subject.cutoff_chance(subject.p.label)
        if cut is not None and span.start < cut < span.end:
            drawn.append(marks.upright("range s1", span(cut)))
    drawn.append(marks.dots("", x, up(bands["actual"])))
    show = percent if is_chance else partial(show_number, digits=3)
    pairs = zip(bands["expected"], bands["actual"], strict=True)
    said = "; ".join(f"{show(actual)} against {show(expected)}" for expected, actual in pairs)
    found = _chart(subject, words, span, "share" if is_chance else "number", f"{said}.", drawn)
    return replace(found, legend=[plot.INTERVAL, *[("range s1", "cut-off")] * (len(drawn) > 2)])


def _rows(brief: Brief, subject: Subject, said: Floats, actual: Floats, span: Span) -> Chart:
    words = f"predicted {brief.event(None)}", f"actual {brief.event(None)}"
    miss = show_number(float(np.median(np.abs(said - actual))), 3)
    drawn = [marks.dots("small", span(said), span.upright(actual))]
    return _chart(subject, words, span, "number", f"Half the rows are within {miss}.", drawn)


def _chart(
    subject: Subject,
    words: tuple[str, str],
    span: Span,
    form: plot.Form,
    said: str,
    drawn: list[Mark],
) -> Chart:
    x, y = plot.axis(words[0], span, form), plot.axis(words[1], span.upright, form)
    diagonal = marks.strokes("cut", 0, SIDE, SIDE, 0)
    return plot.chart(subject.name.capitalize(), x, y, said, [diagonal, *drawn])
