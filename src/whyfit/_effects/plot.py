"""One feature's grid laid along an axis: numbers, dates or levels, with a place for missing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.markers import TICKUP
from matplotlib.ticker import MaxNLocator

from whyfit._arrays import Floats, Ints
from whyfit._draw import style

# Where missing stands beyond the last value, and how wide its strip is, as shares of the range.
_GAP, _STRIP = 0.17, 0.08
_TURNED = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}


class GridAxis(NamedTuple):
    name: str
    points: Floats  # ascending, then NaN for missing; dates are days since 1970
    rug: Floats
    kind: str
    labels: Sequence[str] | None = None  # of levels
    counts: Ints | None = None

    @classmethod
    def of_levels(cls, name: str, labels: Sequence[str], counts: Ints) -> "GridAxis":
        return cls(name, np.arange(len(labels), dtype=float), np.empty(0), "level", labels, counts)

    @property
    def present(self) -> int:
        """How many points come before missing."""
        return int(np.isfinite(self.points).sum())

    @property
    def ends(self) -> tuple[float, float]:
        low, high = float(self.points[0]), float(self.points[self.present - 1])
        margin = 0.0 if low < high else max(0.5, abs(low) * 1e-3)
        return low - margin, high + margin

    @property
    def places(self) -> Floats:
        low, high = self.ends
        return np.where(np.isnan(self.points), high + _GAP * (high - low), self.points)

    def strips(self) -> tuple[Floats, Ints]:
        """The edges of a strip around each point, and each strip's point: -1 for a blank."""
        points, (low, high) = self.points[: self.present], self.ends
        edges = np.array([low, high])
        if len(points) > 1:
            middles = (points[:-1] + points[1:]) / 2
            edges = np.array([2 * low - middles[0], *middles, 2 * high - middles[-1]])
        if self.labels is None and len(points) > 5:
            edges[[0, -1]] = low, high
        if self.present == len(self.points):
            return edges, np.arange(len(points))
        start = edges[-1] + (_GAP - _STRIP) * (high - low)
        edges = np.append(edges, [start, start + _STRIP * (high - low)])
        return edges, np.array([*range(len(points)), -1, len(points)])

    def mark(self, axis: Any, missing_at: float | None = None) -> None:
        """Set the ticks of a matplotlib axis."""
        if self.labels is not None:
            texts = style.distinct(self.labels, 30)
            crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 40
            axis.set_ticks(self.points, texts, **(_TURNED if crowded else {}))
            return
        ticks, texts = self._ticks()
        if self.present < len(self.points):
            ticks.append(self.places[-1] if missing_at is None else missing_at)
            texts.append("missing")
        crowded = self.kind == "date" and axis.axis_name == "x" and len("".join(texts)) > 24
        axis.set_ticks(ticks, texts, **(_TURNED if crowded else {}))

    def _ticks(self) -> tuple[list[float], list[str]]:
        low, high = self.ends
        if self.kind == "date":
            locator: Any = dates.AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
            ticks = locator.tick_values(dates.num2date(low), dates.num2date(high))  # type: ignore[no-untyped-call]
        else:
            locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=self.kind == "integer")
            ticks = locator.tick_values(low, high)
        slack = 1e-9 * (high - low)
        inside = [float(tick) for tick in ticks if low - slack <= tick <= high + slack] or [low]
        if self.kind != "date":
            return inside, style.tick_texts(inside)
        moments = dates.num2date(inside)  # type: ignore[no-untyped-call]
        form = "%Y-%m-%d %H:%M:%S" if any(tick % 1 for tick in inside) else "%Y-%m-%d"
        if high - low > 31 and all(moment.day == 1 for moment in moments):
            form = "%Y" if all(moment.month == 1 for moment in moments) else "%Y-%m"
        return inside, [moment.strftime(form) for moment in moments]

    def draw_rug(self, ax: Any) -> None:
        """Marks along the bottom, each for the same number of rows."""
        low, high = self.ends
        marks = self.rug[(self.rug >= low) & (self.rug <= high)]
        where = ax.get_xaxis_transform()
        look = {"color": style.INK, "alpha": 0.35, "ms": 6, "mew": 0.7, "ls": ""}
        ax.plot(marks, 0 * marks, marker=TICKUP, transform=where, scaley=False, **look)
