"""Shapes as SVG paths in a box of 1000 by 1000, which the browser stretches over any area.

A mark has no colour or text of its own. Its kind is a class of the style sheet, so one page serves
both themes, and needs no inline style.
"""

from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats

SIDE = 1000


class Mark(NamedTuple):
    kind: str
    path: str


class Span(NamedTuple):
    """The values at the two ends of the box. An upright axis has its highest value first."""

    start: float
    end: float

    @classmethod
    def of(cls, *values: Any, margin: float = 0.0) -> "Span":
        every = np.concatenate([np.ravel(one) for one in values])
        every = every[np.isfinite(every)]
        low, high = (float(every.min()), float(every.max())) if len(every) else (0.0, 0.0)
        room = margin * (high - low) if low < high else abs(low) / 10 or 1.0
        return cls(low - room, high + room)

    @property
    def upright(self) -> "Span":
        return Span(self.end, self.start)

    def __call__(self, values: Any) -> Floats:
        shares = (np.asarray(values, np.float64) - self.start) / (self.end - self.start)
        return np.asarray(SIDE * np.clip(shares, 0, 1))


def _each(form: str, *coordinates: Any) -> str:
    """The form filled with each point's coordinates, less the points that have no place."""
    points = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, coordinates)))
    whole = points[np.isfinite(points).all(axis=1)].round().astype(int)
    return "".join(form.format(*point) for point in whole.tolist())


def boxes(kind: str, left: Any, right: Any, top: Any, bottom: Any) -> Mark:
    return Mark(f"box {kind}", _each("M{0} {2}H{1}V{3}H{0}z", left, right, top, bottom))


def strokes(kind: str, x0: Any, y0: Any, x1: Any, y1: Any) -> Mark:
    return Mark(kind, _each("M{} {} {} {}", x0, y0, x1, y1))


def bar(kind: str, start: Any, end: Any, height: float = SIDE / 2) -> Mark:
    """A thick stroke, which is as thick beside a long name as beside a short one."""
    return strokes(f"bar {kind}", start, height, end, height)


def upright(kind: str, x: Any) -> Mark:
    return strokes(kind, x, 0, x, SIDE)


def dots(kind: str, x: Any, y: Any = SIDE / 2) -> Mark:
    """Strokes of no length with round caps, which stay round however the box is stretched."""
    return Mark(f"dot {kind}", _each("M{} {}h0", x, y))


def line(kind: str, x: Any, y: Any) -> Mark:
    points = _each("{} {} ", x, y)
    return Mark(kind, points and f"M{points}")


def band(kind: str, x: Floats, low: Floats, high: Floats) -> Mark:
    return line(f"band {kind}", np.append(x, x[::-1]), np.append(low, high[::-1]))
