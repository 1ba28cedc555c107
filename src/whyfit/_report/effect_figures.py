"""An `Effect` as a figure: a curve, a bar for each level, or for a pair several lines or a map.

What is drawn is the effect's own choice, as in its `plot`. Only the drawing differs.
"""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._confidence import Z_95
from whyfit._effects.plot import GridAxis, Scale
from whyfit._effects.result import Effect
from whyfit._report import marks, plot
from whyfit._report.blocks import Bar, Bars, Chart, Figure, Legend
from whyfit._report.brief import ROUNDING, Brief
from whyfit._report.marks import SIDE, Mark, Span
from whyfit._results.attribution import signed
from whyfit._table import show_number

_MOST_LINES, _SHADES, _LONGEST_MARK = 6, 4, 9


class _View(NamedTuple):
    axes: list[GridAxis]  # of a pair, the one that runs across comes first
    values: Floats
    reach: Floats
    counts: Ints
    scale: Scale

    def show(self, value: float) -> str:
        if not self.scale.is_level:
            return signed(value, self.scale.in_logs)
        return show_number(np.exp(value) if self.scale.in_logs else value, 3)

    def heights(self, span: Span) -> plot.Axis:
        form: plot.Form = "amount" if self.scale.is_level else "factor"
        return plot.axis(self.scale.words, span.upright, form if self.scale.in_logs else "number")

    @property
    def level(self) -> float | None:
        """What the values are read against: no change, or the cut-off."""
        return self.scale.threshold if self.scale.is_level else 0.0

    @property
    def key(self) -> list[tuple[str, str]]:
        return [] if self.scale.threshold is None else [("cut", f"cut-off: {self.scale.decision}")]


def figures(brief: Brief, captions: Sequence[str], effects: Sequence[Effect]) -> list[Figure]:
    """On one scale, with room for every band unless that would dwarf the curves."""
    views = [_view(brief, effect) for effect in effects]
    singles = [view for view in views if len(view.axes) == 1] or views
    levels = [view.level for view in singles if view.level is not None]
    low, high = Span.of(levels, *(view.values for view in singles))
    ends = [view.values + side * view.reach for view in singles for side in (-1, 1)]
    room = (high - low) / 4
    shared = Span.of(
        low, high, *(np.clip(end, low - room, high + room) for end in ends), margin=0.05
    )
    each = zip(captions, views, strict=True)
    return [
        _figure(name, one, shared) for name, one in each if one.counts.any() or not one.axes[1:]
    ]


def _view(brief: Brief, effect: Effect) -> _View:
    kept = [effect._points_drawn(at) for at in range(len(effect.features))]
    axes = [effect._drawn_axis(*each) for each in enumerate(kept)]
    if len(axes) == 1 and axes[0].labels is None:
        axes[0], inner = axes[0].without_tails()
        kept = [kept[0][inner]]
    order = sorted(range(len(axes)), key=lambda at: len(axes[at].labels or ()))
    values, errors = (effect.values, effect.std_error) if effect._rates is None else effect._rates
    arrays = (one[np.ix_(*kept)].transpose(order) for one in (values, errors, effect._support()))
    values, errors, counts = arrays
    scale = effect._scale(effect._is_level, effect._rates is not None)
    scale = scale._replace(words=brief.named(scale.words, effect.provenance))
    if scale.threshold is not None:
        scale = scale._replace(decision=brief.named(str(scale.decision), effect.provenance))
    values = np.where(np.abs(values) < ROUNDING * np.abs(values).max(), 0.0, values)
    return _View([axes[at] for at in order], values, Z_95 * errors, counts.astype(int), scale)


def _figure(caption: str, view: _View, span: Span) -> Figure:
    across, down = view.axes[0], view.axes[-1]
    if len(view.axes) == 1:
        return _levels(caption, view, span) if across.labels else _curves(caption, view, span)
    if view.scale.is_level and not across.labels and 0 < len(down.labels or ()) <= _MOST_LINES:
        return _curves(caption, view, span)
    return _map(caption, view, span)


def _levels(caption: str, view: _View, span: Span) -> Bars:
    [own], words = view.axes, view.scale.words
    names, cut = own.labels or (), view.scale.threshold
    if own.name not in caption:  # it says that levels are left out
        words += f", by {own.name}"
    if not view.scale.is_level:
        shown = names, view.values, view.reach, view.show
        return plot.bars(caption, words, *shown, span=span, signed=True, notes=own.sizes)
    rows = []
    for name, size, value, reach in zip(names, own.sizes, view.values, view.reach, strict=True):
        drawn = [marks.strokes("rule", 0, SIDE / 2, SIDE, SIDE / 2), marks.dots("", span(value))]
        drawn += [] if cut is None else [marks.upright("cut", span(cut))]
        drawn += [plot.interval(span, value - reach, value + reach)] * bool(reach)
        rows.append(Bar(name, view.show(value), drawn, size))
    return Bars(caption, words, rows, legend=view.key + [plot.INTERVAL] * bool(view.reach.any()))


def _along(
    own: GridAxis, span: Span, places: Floats, room: int = plot.CHART_ROOM
) -> tuple[plot.Axis, Legend]:
    """Ticks for the amounts, and at `places` for what has a name: a letter, if it would not fit."""
    names, key = list(own.labels or own.marks), []
    if own.labels or len(names) > 1 or any(len(name) > _LONGEST_MARK for name in names):
        letters = [ascii_uppercase[at % 26] for at in range(len(names))]
        key = [("words", f"{letter}: {name}") for letter, name in zip(letters, names, strict=True)]
        names = letters
    named = list(zip(span(places[len(places) - len(names) :]).tolist(), names, strict=True))
    values, texts = ([], []) if own.labels else own.ticks or own._ticks(6)
    ticks = plot.thinned(list(zip(span(values).tolist(), texts, strict=True)), room)
    ticks = [tick for tick in ticks if all(plot.are_apart(tick, one, room) for one in named)]
    return plot.Axis(own.name, span, [*ticks, *named]), key


def _curves(caption: str, view: _View, span: Span) -> Chart:
    own, names = view.axes[0], view.axes[-1].labels or [""]
    x, key = _along(own, Span.of(own.places, own.ends, margin=0.03), own.places)
    y = view.heights(span)
    low, high = own.ends
    rug, times = np.unique(own.rug[(own.rug >= low) & (own.rug <= high)], return_counts=True)
    tops = SIDE * (0.975 - 0.25 * (times - 1) / max(len(own.rug), 1))
    drawn = [marks.strokes("zero", x.span(rug), SIDE, x.span(rug), tops)]
    if view.level is not None:
        level = y.span(view.level)
        drawn.append(marks.strokes("cut" if view.key else "zero", 0, level, SIDE, level))
    values, reach = (one.reshape(len(own.points), -1).T for one in (view.values, view.reach))
    said = []
    for at, name in enumerate(names):
        drawn += _trace(f"s{at}", own, x.span, y.span, values[at], reach[at])
        said.append(f"For {name}: " * bool(name) + _described(view, own, values[at]))
    legend = [(f"s{at}", name) for at, name in enumerate(names) if name]
    legend += [("band", "95% band")] * bool(reach.any())
    return plot.chart(caption, x, y, " ".join(said), drawn, [*legend, *view.key, *key])


def _trace(kind: str, own: GridAxis, x: Span, y: Span, values: Floats, reach: Floats) -> list[Mark]:
    """A line with its band, and a dot of its own for each code and for missing."""
    end, places = own.present, x(own.places)
    along, at = places[:end], np.arange(end)
    if own.cuts is not None:  # each step runs from one cut to the next
        along, at = np.array([along[0], *x(own.cuts).repeat(2), along[-1]]), at.repeat(2)
    low, high, apart = y(values - reach), y(values + reach), slice(end if end > 2 else 0, None)
    return [
        *[marks.band(kind, along, low[at], high[at])] * bool(reach.any()),
        marks.line(kind, along, y(values[at])),
        marks.strokes("range", places[end:], low[end:], places[end:], high[end:]),
        marks.dots(kind, places[apart], y(values[apart])),
    ]


def _point(own: GridAxis, at: int) -> str:
    if own.labels or at >= own.present:
        return (own.labels or [*[""] * own.present, *own.marks])[at]
    point = own.points[at]
    return str(np.datetime64(int(point), "D")) if own.kind == "date" else show_number(point, 4)


def _described(view: _View, own: GridAxis, values: Floats) -> str:
    amounts = values[: own.present]
    turns = sorted({0, int(amounts.argmin()), int(amounts.argmax()), len(amounts) - 1})
    each = [*turns, *range(len(amounts), len(values))]
    return (
        "It is " + ", ".join(f"{view.show(values[at])} at {_point(own, at)}" for at in each) + "."
    )


def _map(caption: str, view: _View, span: Span) -> Figure:
    """Shades of one colour above the level, and of the other below. Levels get a line each.

    A cell without rows has no colour, and no part in the scale or the ranges.
    """
    across, down = (one.by_rank() for one in view.axes)
    held, middle, widest = view.counts > 0, view.level, max(map(abs, span))
    values, seen = np.where(held, view.values, np.nan), view.values[held]
    if middle is None or (view.scale.is_level and not seen.min() < middle < seen.max()):
        middle = float(np.median(seen))
    step = float(np.abs(seen - middle).max())
    step = (step if view.scale.is_level else min(step, widest)) / _SHADES or 1.0
    shades = np.clip(np.round((values - middle) / step), -_SHADES, _SHADES)
    kinds = {n: f"{'up' if n > 0 else 'down'} t{abs(n)}" for n in range(-_SHADES, _SHADES + 1)}
    keys = np.unique(np.linspace(np.nanmin(shades), np.nanmax(shades), 5).round().astype(int))
    legend = [(kinds[n], view.show(middle + n * step)) for n in keys]
    legend += [("words", "• no rows")] * (not held.all())

    def strips(own: GridAxis, is_upright: bool) -> tuple[Span, Floats, Floats, Floats]:
        edges, owners = own.strips()
        whole = Span.of(edges).upright if is_upright else Span.of(edges)
        start, end = edges[:-1][owners >= 0], edges[1:][owners >= 0]
        return whole, (start + end) / 2, whole(start), whole(end)

    def cells(lines: Ints, top: Floats, bottom: Floats) -> list[Mark]:
        drawn = []
        for shade, kind in kinds.items():
            at, line = np.nonzero(shades[:, lines] == shade)
            drawn.append(marks.boxes(kind, left[at], right[at], top[line], bottom[line]))
        at, line = np.nonzero(~held[:, lines])
        middles = (left + right)[at] / 2, (top + bottom)[line] / 2
        return [*drawn, marks.dots("small grey", *middles)]

    whole, middles, left, right = strips(across, False)
    x, key = _along(across, whole, middles, plot.BAR_ROOM if down.labels else plot.CHART_ROOM)
    if down.labels:
        band = np.array([40.0]), np.array([960.0])
        each = (np.sort(own[~np.isnan(own)]) for own in values.T)
        ranges = (" to ".join(dict.fromkeys(map(view.show, [*own[:1], *own[-1:]]))) for own in each)
        rows = [
            Bar(name, "", cells(np.array([at]), *band), note)
            for at, (name, note) in enumerate(zip(down.labels, ranges, strict=True))
        ]
        words = f"{view.scale.words}. Across: {across.name}"
        return Bars(caption, words, rows, x.ticks, [*legend, *key])
    whole, middles, top, bottom = strips(down, True)
    y, _ = _along(down._replace(marks=()), whole, middles, 3 * plot.CHART_ROOM)
    named = zip(whole(middles[down.present :]).tolist(), down.marks, strict=True)
    y = plot.Axis(f"{view.scale.words}. Upwards: {down.name}", whole, [*y.ticks, *named])
    ends = (tuple(np.argwhere(values == end)[0].tolist()) for end in (seen.min(), seen.max()))
    said = [f"{view.show(values[at])} at {' and '.join(map(_point, view.axes, at))}" for at in ends]
    drawn = cells(np.arange(len(top)), top, bottom)
    description = f"A map of {caption}: {view.scale.words}. It runs from {said[0]} to {said[1]}."
    return Chart(caption, y.words, x.words, description, drawn, x.ticks, y.ticks, [*legend, *key])
