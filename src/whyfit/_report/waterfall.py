"""One row's Shapley values as bars that the browser lays out."""

from itertools import compress
from typing import Any

import numpy as np

from whyfit._checks import counted
from whyfit._confidence import Z_95
from whyfit._report import marks
from whyfit._report.blocks import Bar, Bars
from whyfit._report.brief import ROUNDING, Brief, Subject, are_offsets, percent
from whyfit._results.attribution import Attribution, signed, top_effects
from whyfit._table import show_number

_STEPS = 9


def waterfall(
    brief: Brief, subject: Subject, label: Any, why: Attribution, prediction: float
) -> Bars:
    """`why` is of one row, and `prediction` is in the subject's readable units."""
    offsets = list(compress(why.features, are_offsets(subject, why)))

    def labelled(feature: str, text: str) -> str:
        role = " (exposure)" if feature == subject.exposure else " (offset)" * (feature in offsets)
        return f"{brief.friendly(feature)} = {brief.cell(feature, text)}{role}"

    labels, values, errors = top_effects(why, 0, _STEPS, labelled)
    if len(labels) < len(why.features):
        labels[-1] = counted(len(why.features) - len(labels) + 1, "other column")
    levels = why.baseline[0] + np.concatenate([[0], np.cumsum(values)])
    made, readable = why.provenance, subject.readable(label)
    cut, factors = made.threshold_in_units, made.in_factors
    place = marks.Span.of(levels, [] if cut is None else cut, margin=0.01)
    places = place(levels)
    behind = [] if cut is None else [marks.upright("cut", place(cut))]

    def level(name: str, value: float, kind: str = "total") -> Bar:
        text = show_number(np.exp(value) if factors else value, 3)
        own = [marks.upright("end", place(value))] * (kind == "total")
        return Bar(name, text, behind + own, kind=kind)

    def step(at: int) -> Bar:
        error = Z_95 * errors[at]
        margin = f"{100 * np.expm1(error):.2g}%" if factors else show_number(error, 2)
        bar = marks.bar("up" if values[at] > 0 else "down", places[at], places[at + 1])
        text = signed(values[at], factors) + f" ± {margin}" * bool(error)
        return Bar(labels[at], text, [*behind, bar])

    start = "A typical row" if factors else "On average"
    rows = [level("Borderline rows" if made.borderline else start, why.baseline[0])]
    rows += map(step, np.flatnonzero(np.abs(values) > ROUNDING * np.abs(values).max()).tolist())
    end, rule = "This row", subject.model.threshold(label)
    if readable.units == "probability" != made.units:
        end += f" ({percent(prediction, subject.cutoff_chance(label))} chance)"
    elif made.link is not None and not factors and readable.units == "prediction":
        end += f" (predicted {show_number(prediction)})"
    rows.append(level(end, why.prediction[0]))
    if cut is not None and rule is not None:
        words = f" ({rule.shown}{' chance' * (rule.units == 'probability')})"
        name = "Cut-off" + words * (rule.units != made.units and not factors)
        rows.append(level(name, cut, kind="aside"))
    words = f"factors on the {made.amount}" if factors else f"parts of the {made.quantity}"
    measure = brief.named(words, made)
    legend = [("up", "raises it"), ("down", "lowers it")]
    return Bars(f"How the {subject.name} got there", measure, rows, legend=legend)
