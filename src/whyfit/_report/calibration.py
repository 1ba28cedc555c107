"""Actual against expected: over all rows, and in bands of rows with a similar prediction."""

from functools import partial

import numpy as np

from whyfit._performance.plot import calibration
from whyfit._performance.result import Performance
from whyfit._predictor.adapters.objectives import quantile_level, variance_power
from whyfit._report import plot
from whyfit._report.blocks import Block, Section
from whyfit._report.brief import Brief, Subject, dots, percent
from whyfit._report.scores import Scores
from whyfit._report.svg import figures
from whyfit._table import show_number

_ROWS_PLOTTED = 3000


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
    ends = {one.name: overall(brief, one, found) for one, found in each}
    text = "".join(f"The {name} {end} " for name, end in ends.items() if end)
    if any(map(_is_banded, subjects)) and all(found.calibration is not None for _, found in each):
        plots = [partial(calibration, found, **_axes(brief, one)) for one, found in each]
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
        plots = [
            partial(plot.predicted_and_actual, s, actual, target=brief.event(None)) for s in said
        ]
        is_quantile = subjects[0].model.adapter.family == "quantile"
        text += brief.each_dot + " Dots on the dashed line are predicted well." * (not is_quantile)
    else:
        return Section()
    drawn = figures(shown.titles, plots, "xy")
    return Section(blocks=[Block("Predicted and actual", text, figures=drawn)])


def _axes(brief: Brief, subject: Subject) -> dict[str, str]:
    if subject.model.adapter.probability:
        return {"x": f"predicted chance of {brief.event(subject.p.label)}"}
    what = brief.event(None) + brief.per_unit(subject)
    return {"x": f"expected {what}", "y": f"actual {what}"} if subject.predicts_y else {}
