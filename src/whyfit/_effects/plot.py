"""Plots of effects: a curve or dots for one feature, and a heat map or lines for a pair."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from whyfit._arrays import Floats, Ints
from whyfit._confidence import Z_95
from whyfit._plots import style
from whyfit._plots.bars import error_bars

_POINTS_MARKED = 25
_TAIL = 0.01  # of the rows
_LETTER = 0.08  # inches

# How far apart codes and missing stand, beyond the last value, and how wide their strips are, as
# shares of the range.
_GAP, _STRIP = 0.17, 0.08
_MARK, _STACK = 0.02, 0.25  # the heights of one mark of a rug, and of all, as shares of the axes
_TURNED = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}


class GridAxis(NamedTuple):
    name: str
    points: Floats  # ascending, then NaN for each of `marks`; dates are days since 1970
    rug: Floats
    kind: str
    labels: Sequence[str] | None = None  # of levels
    sizes: Sequence[str] = ()  # how much of the data each level has, in words
    marks: Sequence[str] = ()  # the points that are no amounts: special codes, and missing
    cuts: Floats | None = None  # of a step function: one between each two amounts
    ticks: tuple[list[float], list[str]] | None = None  # if the points are ranks

    @classmethod
    def of_levels(cls, name: str, labels: Sequence[str], sizes: Sequence[str]) -> "GridAxis":
        return cls(name, np.arange(len(labels), dtype=float), np.empty(0), "level", labels, sizes)

    @property
    def present(self) -> int:
        """How many points come before the marks."""
        return int(np.isfinite(self.points).sum())

    @property
    def ends(self) -> tuple[float, float]:
        low, high = float(self.points[0]), float(self.points[self.present - 1])
        margin = 0.0 if low < high else max(0.5, abs(low) * 1e-3)
        return low - margin, high + margin

    @property
    def places(self) -> Floats:
        low, high = self.ends
        beyond = high + _GAP * (high - low) * np.arange(1, len(self.marks) + 1)
        return np.append(self.points[: self.present], beyond)

    def by_rank(self) -> "GridAxis":
        """The steps at equal widths. They hold like shares of the rows, however long a tail."""
        count, cuts = self.present, self.cuts
        if cuts is None or not np.ptp(np.diff(self.points[:count])):
            return self
        ranks = np.append(np.arange(count, dtype=np.float64), self.points[count:])
        last = (count - 1) * (0.85 if self.marks else 1)  # which leaves room for their names
        at = np.unique(np.linspace(0, last, 5).round()).astype(int)
        points = self.points[at]
        if self.kind == "date":
            texts = [f"{moment:%Y-%m-%d}" for moment in dates.num2date(points)]  # type: ignore[no-untyped-call]
        else:
            # The shortest number in each of these steps names it. The outer two have no end, so
            # they are taken to reach as far past their points as they do before them.
            edges = np.r_[2 * self.points[0] - cuts[0], cuts, 2 * self.points[count - 1] - cuts[-1]]
            for digits in range(6, 1, -1):
                short = np.array([float(f"{point:.{digits}g}") for point in self.points[at]])
                points = np.where(np.searchsorted(edges, short) == at + 1, short, points)
            texts = style.tick_texts(points.tolist())
        ticks = at.astype(float).tolist(), texts
        name, cuts = f"{self.name}, by rank", np.arange(count - 1) + 0.5
        return self._replace(name=name, points=ranks, cuts=cuts, ticks=ticks)

    def without_tails(self) -> tuple["GridAxis", Ints]:
        """Without a thin tail of steps that would squeeze the rest; and the points that stay."""
        every, points = np.arange(len(self.points)), self.points[: self.present]
        if self.cuts is None or not len(self.rug):
            return self, every
        low, high = np.quantile(self.rug, [_TAIL, 1 - _TAIL], method="nearest")
        first = int(np.searchsorted(points, low)) if low - points[0] > (high - low) / 2 else 0
        is_long = points[-1] - high > (high - low) / 2
        last = int(np.searchsorted(points, high, "right")) if is_long else len(points)
        if not 5 < last - first < len(points):
            return self, every
        kept = np.append(every[first:last], every[len(points) :])
        name = f"{self.name}, without the outer {_TAIL * ((first > 0) + is_long):.0%}"
        cuts = self.cuts[first : last - 1]
        return self._replace(name=name, points=self.points[kept], cuts=cuts), kept

    def strips(self) -> tuple[Floats, Ints]:
        """The edges of a strip around each point, and each strip's point: -1 for a blank."""
        points, (low, high) = self.points[: self.present], self.ends
        edges = np.array([low, high])
        if len(points) > 1:
            middles = (points[:-1] + points[1:]) / 2 if self.cuts is None else self.cuts
            edges = np.array([2 * low - middles[0], *middles, 2 * high - middles[-1]])
        if self.labels is None and self.ticks is None and len(points) > 5:
            edges[[0, -1]] = low, high
        owners = list(range(len(points)))
        for mark in range(len(points), len(self.points)):
            edges = np.append(edges, edges[-1] + np.array([_GAP - _STRIP, _GAP]) * (high - low))
            owners += [-1, mark]
        return edges, np.array(owners)

    def mark(self, axis: Any, edges: Floats | None = None) -> None:
        """Set the ticks of a matplotlib axis. `edges` are those of the strips, if it has any."""
        if self.labels is not None:
            texts = style.distinct(self.labels, 30)
            crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 40
            axis.set_ticks(self.points, texts, **(_TURNED if crowded else {}))
            return
        ticks, texts = self.ticks or self._ticks(6)
        is_long = len(self.marks) > 1
        if self.ticks is None and self.kind != "date" and axis.axis_name == "x":
            room = axis.axes.bbox.width / axis.axes.figure.dpi / (1 + _GAP * len(self.marks))
            for fewer in (4, 2):
                if len(texts) * (max(map(len, texts)) + 1) * _LETTER > room:
                    ticks, texts = self._ticks(fewer)
            if len(self.marks) == 1:
                apart = (self.places[-1] - ticks[-1]) / np.ptp(self.ends) * room
                is_long = 2 * apart < len(texts[-1] + self.marks[0]) * _LETTER
                if is_long and len(ticks) > 2:  # one tick alone would give no scale
                    ticks, texts, is_long = ticks[:-1], texts[:-1], False
        places = self.places[self.present :]
        if edges is not None:
            places = ((edges[:-1] + edges[1:]) / 2)[self.present + 1 :: 2]
        ticks, texts = [*ticks, *places], [*texts, *self.marks]
        is_long = is_long or (self.kind == "date" and len("".join(texts)) > 24)
        axis.set_ticks(ticks, texts, **(_TURNED if is_long and axis.axis_name == "x" else {}))

    def _ticks(self, most: int) -> tuple[list[float], list[str]]:
        low, high = self.ends
        if self.kind == "date":
            locator: Any = dates.AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
            ticks = locator.tick_values(dates.num2date(low), dates.num2date(high))  # type: ignore[no-untyped-call]
        else:
            locator = MaxNLocator(most, steps=[1, 2, 5, 10], integer=self.kind == "integer")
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
        """Marks along the bottom, each for the same share of the data. Those at one value stack."""
        low, high = self.ends
        marks, times = np.unique(
            self.rug[(self.rug >= low) & (self.rug <= high)], return_counts=True
        )
        heights = _MARK + _STACK * (times - 1) / max(len(self.rug), 1)
        look = {"color": style.INK, "alpha": 0.4, "lw": 0.8, "transform": ax.get_xaxis_transform()}
        ax.add_collection(
            LineCollection(
                [[(x, 0), (x, top)] for x, top in zip(marks, heights, strict=True)], **look
            ),
            autolim=False,
        )


class Scale(NamedTuple):
    """What the values are."""

    words: str
    title: str
    is_level: bool  # predictions, and not changes in them
    in_logs: bool
    threshold: float | None = None
    decision: str | None = None
    reach: float | None = None  # of a map's colours, where several maps share them

    def mark(self, axis: Any) -> None:
        """Set the ticks of the matplotlib axis that holds the values."""
        if self.in_logs:
            style.exp_ticks(axis, factors=not self.is_level)
        else:
            style.number_ticks(axis)

    def draw_threshold(self, ax: Any, line: Any) -> None:
        """`line` draws across the axes that hold the values. Its name goes above `ax`."""
        if self.threshold is not None:
            line(self.threshold, color=style.UP, linewidth=1.1, linestyle="--")
            title = ax.get_title(loc="left")
            text = style.plain(f"Threshold: {self.decision} (dashed line)", 90)
            ax.set_title(
                f"{title}\n{text}", loc="left", fontsize=style.TEXT_SIZE + 1, color=style.INK
            )


def _trace(
    ax: Any, axis: GridAxis, values: Floats, std_error: Floats, colour: Any, label: str = ""
) -> None:
    """A line with its 95% band, and a point of its own for each mark."""
    x, end, reach = axis.places, axis.present, Z_95 * std_error
    marker = "o" if end <= _POINTS_MARKED else ""
    line = "-" if axis.labels is None else ":"
    along, at, dots = x[:end], np.arange(end), {}
    if axis.cuts is not None:  # each step runs from a cut, through its point, to the next cut
        edges = np.array([x[0], *axis.cuts, x[end - 1]])
        along, at = np.column_stack([edges[:-1], x[:end], edges[1:]]).ravel(), at.repeat(3)
        dots = {"markevery": (1, 3)}
    ax.plot(along, values[at], line, color=colour, lw=1.8, marker=marker, ms=3, label=label, **dots)
    if reach.any():
        low, high = (values - reach)[at], (values + reach)[at]
        ax.fill_between(along, low, high, color=colour, alpha=0.18, linewidth=0)
    if end < len(x):
        ax.errorbar(x[end:], values[end:], reach[end:], fmt="D", color=colour, ms=5, lw=1.2)


def _finish(ax: Any, axis: GridAxis, scale: Scale, has_bands: bool) -> None:
    ax.margins(y=0.09)
    axis.draw_rug(ax)
    axis.mark(ax.xaxis)
    scale.mark(ax.yaxis)
    bands = " (95% band)" if has_bands else ""
    style.name_axes(ax, x=axis.name + bands, y=scale.words, title=scale.title)
    scale.draw_threshold(ax, ax.axhline)


def effect(
    axis: GridAxis, values: Floats, std_error: Floats, curves: Floats | None, scale: Scale, ax: Any
) -> Any:
    """A curve over a number, or a dot for each level, with the rows' own `curves` behind."""
    faint: dict[str, Any] = {"color": style.MUTED, "lw": 0.6}
    if curves is not None:
        faint["alpha"] = min(0.7, 0.08 + 8 / len(curves))
    if axis.labels is None:
        axis, kept = axis.without_tails()
        values, std_error = values[kept], std_error[kept]
        ax, x, end = style.axes(ax, grid="y"), axis.places, axis.present
        if curves is not None:
            ax.plot(x[:end], curves[:, :end].T, marker="_" if end == 1 else "", **faint)
            if end < len(x):
                ax.plot(np.full(len(curves), x[end]), curves[:, end], "_", ms=12, **faint)
        _trace(ax, axis, values, std_error, style.MAIN)
        _finish(ax, axis, scale, bool(std_error.any()))
        return ax
    ax = style.axes(ax, height=style.height_for(len(axis.labels)))
    if curves is not None:
        ax.plot(curves.T, axis.points, marker="|", **faint)
    words = scale.words + error_bars(ax, values, std_error)
    ax.plot(values, axis.points, "o", color=style.MAIN, ms=6, zorder=3)
    style.name_rows(ax, [""] * len(axis.labels))
    texts = style.distinct(axis.labels, 28)
    ax.set_yticklabels([f"{text} ({n})" for text, n in zip(texts, axis.sizes, strict=True)])
    ax.grid(axis="y", color=style.FAINT, linewidth=0.7, linestyle=":")
    scale.mark(ax.xaxis)
    style.name_axes(ax, x=words, y=axis.name, title=scale.title)
    scale.draw_threshold(ax, ax.axvline)
    return ax


def heatmap(
    across: GridAxis, down: GridAxis, values: Floats, counts: Ints, scale: Scale, ax: Any
) -> Any:
    """`values` and `counts` are ``[across, down]``. Points with no rows are crossed out."""
    rows, signed = len(down.labels or ()), not scale.is_level
    ax = style.axes(ax, height=max(4.2, 1.5 + 0.2 * rows), grid=None)
    across, down = across.by_rank(), down.by_rank()
    (x, columns), (y, lines) = across.strips(), down.strips()
    blank = (columns[:, None] < 0) | (lines < 0)
    cells = np.ma.masked_array(values[np.ix_(columns, lines)], blank)
    reach = scale.reach or float(np.abs(values).max()) or 1.0
    colours = {"cmap": style.DIVERGING, "vmin": -reach, "vmax": reach} if signed else {}
    # Drawn as shapes, the cells would show seams.
    mesh = ax.pcolormesh(x, y, cells.T, rasterized=True, **(colours or {"cmap": "viridis"}))
    is_empty = (counts[np.ix_(columns, lines)] == 0) & ~blank
    at, line = np.nonzero(is_empty)
    if len(at):
        middles = (x[at] + x[at + 1]) / 2, (y[line] + y[line + 1]) / 2
        ax.plot(*middles, "x", color=style.MUTED if signed else "white", ms=3, mew=0.6)
    style.colour_bar(ax, mesh, scale.words, "both" if np.abs(values).max() > reach else None)
    scale.mark(mesh.colorbar.ax.yaxis)
    across.mark(ax.xaxis, x)
    down.mark(ax.yaxis, y)
    if rows:
        ax.invert_yaxis()
    style.name_axes(
        ax, x=across.name + " (×: no rows)" * bool(is_empty.any()), y=down.name, title=scale.title
    )
    if scale.threshold is not None and values.min() < scale.threshold < values.max():
        scale.draw_threshold(ax, mesh.colorbar.ax.axhline)
        # Dashes go between each two cells that lie on different sides.
        above, look = cells > scale.threshold, {"color": style.UP, "lw": 1.4, "linestyle": "--"}
        at, line = np.nonzero((above[1:] != above[:-1]).filled(False))
        ax.vlines(x[at + 1], y[line], y[line + 1], **look)
        at, line = np.nonzero((above[:, 1:] != above[:, :-1]).filled(False))
        ax.hlines(y[line + 1], x[at], x[at + 1], **look)
    return ax


def lines(
    across: GridAxis,
    down: GridAxis,
    labels: Sequence[str],
    values: Floats,
    std_error: Floats,
    scale: Scale,
    ax: Any,
) -> Any:
    """`values` is ``[lines, across]``, for the values of `down` that `labels` name."""
    ax = style.axes(ax, grid="y")
    colours: list[Any] = list(style.LEVELS[: len(labels)])
    if down.labels is None:
        marks = sum(label in down.marks for label in labels)
        colours = [*colormaps["viridis"](np.linspace(0, 0.9, len(labels) - marks))]
        colours += [style.MISSING, style.UP, style.INK, *style.LEVELS][:marks][::-1]
    for at, (line, error) in enumerate(zip(values, std_error, strict=True)):
        _trace(ax, across, line, error, colours[at], str(at))
    ax.legend(
        ax.get_legend_handles_labels()[0][-len(labels) :],
        style.distinct(labels, 20),
        title=style.plain(down.name, 20),
        title_fontsize=style.TEXT_SIZE,
        fontsize=style.TEXT_SIZE,
        frameon=False,
        alignment="left",
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    _finish(ax, across, scale, bool(std_error.any()))
    return ax
