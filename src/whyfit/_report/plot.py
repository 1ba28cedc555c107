"""Axes, and the figures that several sections share. matplotlib only chooses round numbers."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator

from whyfit._arrays import Floats
from whyfit._plots.style import tick_texts
from whyfit._report import marks
from whyfit._report.blocks import Bar, Bars, Chart, Legend, Ticks
from whyfit._report.marks import SIDE, Mark, Span

# "amount" and "factor" are of logarithms, which are shown as what they stand for.
Form = Literal["number", "share", "amount", "factor"]
# How many letters fit along a chart, and along a bar, on a phone.
CHART_ROOM, BAR_ROOM = 36, 19
INTERVAL = ("range", "95% interval")


class Axis(NamedTuple):
    words: str
    span: Span
    ticks: Ticks
    is_even: bool = False  # whether ticks may be left out


def axis(words: str, span: Span, form: Form = "number") -> Axis:
    low, high = sorted(span)
    if in_logs := form in ("amount", "factor"):
        low, high = np.exp(np.clip([low, high], -700, 700))
    locator: MaxNLocator | LogLocator = MaxNLocator(6, steps=[1, 2, 5, 10])
    if in_logs and high > 8 * low:
        locator = LogLocator(subs=(1.0, 2.0, 5.0) if high < 200 * low else (1.0,), numticks=7)
    values = np.array([tick for tick in locator.tick_values(low, high) if low <= tick <= high])
    texts = tick_texts((values * (100 if form == "share" else 1)).tolist())
    texts = ["×" * (form == "factor") + text + "%" * (form == "share") for text in texts]
    places = span(np.log(values) if in_logs else values)
    return Axis(words, span, list(zip(places.tolist(), texts, strict=True)), True)


def thinned(ticks: Ticks, room: int = CHART_ROOM) -> Ticks:
    """Every nth tick, so that none touches the next. Zero stays, if it is there."""
    zero = next((at for at, (_, text) in enumerate(ticks) if text in ("0", "×1", "0%")), 0)
    for step in range(1, len(ticks)):
        kept = ticks[zero % step :: step]
        if all(map(lambda a, b: are_apart(a, b, room), kept, kept[1:])):
            return kept
    return ticks[zero : zero + 1]


def are_apart(one: tuple[float, str], other: tuple[float, str], room: int = CHART_ROOM) -> bool:
    return abs(one[0] - other[0]) * room / SIDE >= len(one[1] + other[1]) / 2 + 0.5


def chart(
    caption: str, x: Axis, y: Axis, description: str, drawn: Sequence[Mark], legend: Legend = ()
) -> Chart:
    heights = [place for place, _ in y.ticks]
    rules = marks.strokes("rule", 0, heights, SIDE, heights)
    description = f"{caption}: {y.words} against {x.words}. {description}"
    ticks = thinned(x.ticks) if x.is_even else x.ticks
    return Chart(caption, y.words, x.words, description, [rules, *drawn], ticks, y.ticks, legend)


def bars(
    caption: str,
    measure: str,
    names: Sequence[str],
    values: Floats,
    reach: Floats,
    show: Callable[[float], str],
    *,
    span: Span | None = None,
    signed: bool = False,
    notes: Sequence[str] = (),
) -> Bars:
    """A bar from zero for each name, with a line that goes `reach` either way."""
    place, rows = span or Span.of(0, values - reach, values + reach), []
    for at, (value, own) in enumerate(zip(values, reach, strict=True)):
        kind = "up" if signed and value > 0 else "down"
        drawn = [marks.upright("zero", place(0)), marks.bar(kind, place(0), place(value))]
        drawn += [interval(place, value - own, value + own)] * bool(own > 0)
        rows.append(Bar(names[at], show(value), drawn, notes[at] if notes else ""))
    return Bars(caption, measure, rows, legend=[INTERVAL] * bool((reach > 0).any()))


def interval(place: Span, low: float, high: float, height: float = SIDE / 2) -> Mark:
    return marks.strokes("range", place(low), height, place(high), height)
