"""The effect of one feature: a curve over numbers, or a dot for each level."""

from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted
from whyfit._confidence import Z_95
from whyfit._draw import style
from whyfit._draw.bars import error_bars
from whyfit._draw.grid_axis import GridAxis

_CURVES_DRAWN = 150
_POINTS_MARKED = 25


class Line(NamedTuple):
    """An effect at each point of a grid, with the rows' own curves if they are to be drawn."""

    values: Floats
    std_error: Floats
    curves: Floats | None


def trace(
    ax: Any, axis: GridAxis, values: Floats, std_error: Floats, colour: Any, label: str = ""
) -> None:
    """A line with its 95% band, and a point of its own for missing."""
    x, end, reach = axis.places, axis.present, Z_95 * std_error
    marker = "o" if end <= _POINTS_MARKED else ""
    line = "-" if axis.labels is None else ":"
    ax.plot(x[:end], values[:end], line, color=colour, lw=1.8, marker=marker, ms=3, label=label)
    if reach.any():
        low, high = (values - reach)[:end], (values + reach)[:end]
        ax.fill_between(x[:end], low, high, color=colour, alpha=0.18, linewidth=0)
    if end < len(x):
        ax.errorbar(x[end:], values[end:], reach[end:], fmt="D", color=colour, ms=5, lw=1.2)


def finish(ax: Any, axis: GridAxis, quantity: str, title: str, has_bands: bool) -> None:
    ax.margins(y=0.09)
    axis.draw_rug(ax)
    axis.mark(ax.xaxis)
    style.number_ticks(ax.yaxis)
    bands = " (95% band)" if has_bands else ""
    style.name_axes(ax, x=axis.name + bands, y=quantity, title=title)


def effect(axis: GridAxis, line: Line, *, quantity: str, title: str, ax: Any = None) -> Any:
    faint: dict[str, Any] = {"color": style.MUTED, "lw": 0.6}
    if line.curves is not None:
        chosen = np.random.default_rng(0).permutation(len(line.curves))[:_CURVES_DRAWN]
        line = line._replace(curves=line.curves[chosen])
        faint["alpha"] = min(0.7, 0.08 + 8 / len(chosen))
        title += f" (grey: {counted(len(chosen), 'row')})"
    draw = _curve if axis.labels is None else _levels
    return draw(axis, line, faint, quantity, title, ax)


def _curve(
    axis: GridAxis, line: Line, faint: dict[str, Any], quantity: str, title: str, ax: Any
) -> Any:
    ax = style.axes(ax, grid="y")
    if line.curves is not None:
        x, end = axis.places, axis.present
        ax.plot(x[:end], line.curves[:, :end].T, marker="_" if end == 1 else "", **faint)
        if end < len(x):
            ax.plot(np.full(len(line.curves), x[end]), line.curves[:, end], "_", ms=12, **faint)
    trace(ax, axis, line.values, line.std_error, style.MAIN)
    finish(ax, axis, quantity, title, bool(line.std_error.any()))
    return ax


def _levels(
    axis: GridAxis, line: Line, faint: dict[str, Any], quantity: str, title: str, ax: Any
) -> Any:
    assert axis.labels is not None and axis.counts is not None
    ax = style.axes(ax, height=style.height_for(len(axis.labels)))
    if line.curves is not None:
        ax.plot(line.curves.T, axis.points, marker="|", **faint)
    quantity += error_bars(ax, line.values, line.std_error)
    ax.plot(line.values, axis.points, "o", color=style.MAIN, ms=6, zorder=3)
    style.name_rows(ax, [""] * len(axis.labels))
    counts = (counted(int(count), "row") for count in axis.counts)
    texts = style.distinct(axis.labels, 28)
    ax.set_yticklabels([f"{text} ({n})" for text, n in zip(texts, counts, strict=True)])
    ax.grid(axis="y", color=style.FAINT, linewidth=0.7, linestyle=":")
    style.number_ticks(ax.xaxis)
    style.name_axes(ax, x=quantity, y=axis.name, title=title)
    return ax
