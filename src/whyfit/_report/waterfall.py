"""One row's Shapley values as bars that the browser lays out."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from whyfit._confidence import Z_95
from whyfit._report.brief import Brief, Subject, are_offsets, percent
from whyfit._report.reliance import ROUNDING
from whyfit._results.attribution import Attribution, signed, top_effects
from whyfit._table import show_number

_STEPS = 9


class Bar(NamedTuple):
    label: str
    text: str
    left: float  # this and the width are percentages of the track
    width: float
    up: bool


class Waterfall(NamedTuple):
    caption: str
    start: Bar
    steps: list[Bar]
    ends: list[Bar]  # the row, and the cut-off if there is one


def waterfall(
    brief: Brief, subject: Subject, label: Any, why: Attribution, prediction: float
) -> Waterfall:
    """`why` is of one row, and `prediction` is in the subject's readable units."""
    offsets = list(compress(why.features, are_offsets(subject, why)))

    def name(feature: str, text: str) -> str:
        role = " (exposure)" if feature == subject.exposure else " (offset)" * (feature in offsets)
        return f"{brief.friendly(feature)} = {brief.cell(feature, text)}{role}"

    labels, values, errors = top_effects(why, 0, _STEPS, name)
    levels = why.baseline[0] + np.concatenate([[0], np.cumsum(values)])
    made, readable = brief.plain(why.provenance), subject.readable(label)
    cut, factors = made.threshold_in_units, made.in_factors
    marks = levels if cut is None else np.append(levels, cut)
    places = 100 * (marks - marks.min()) / (np.ptp(marks) or 1.0)

    def level(name: str, value: float, place: float) -> Bar:
        return Bar(name, show_number(np.exp(value) if factors else value, 3), place, 0, False)

    def effect(at: int) -> str:
        error = Z_95 * errors[at]
        margin = f"{100 * np.expm1(error):.2g}%" if factors else show_number(error, 2)
        return signed(values[at], factors) + f" ± {margin}" * bool(error)

    steps = [
        Bar(labels[at], effect(at), min(places[at : at + 2]), np.ptp(places[at : at + 2]), up)
        for at, up in enumerate(values > 0)
        if abs(values[at]) > ROUNDING * np.abs(values).max()
    ]
    end, rule = "This row", subject.model.threshold(label)
    if readable.units == "probability" != made.units:
        end += f" ({percent(prediction, subject.cutoff_chance(label))} chance)"
    elif made.link is not None and not factors and readable.units == "prediction":
        end += f" (predicted {show_number(prediction)})"
    ends = [level(end, why.prediction[0], places[len(values)])]
    if cut is not None and rule is not None:
        words = f" ({rule.shown}{' chance' * (rule.units == 'probability')})"
        ends.append(
            level("Cut-off" + words * (rule.units != made.units and not factors), cut, places[-1])
        )
    quantity = "predicted amounts" if made.quantity == "prediction" else made.quantity
    quantity = f"factors on the {made.amount}" if factors else quantity
    start = level("A typical row" if factors else "On average", why.baseline[0], places[0])
    return Waterfall(f"{subject.name.capitalize()}, in {quantity}", start, steps, ends)
