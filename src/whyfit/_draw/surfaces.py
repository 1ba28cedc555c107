"""The effect of a pair of features: a heat map, or a line for each value of the second."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps

from whyfit._arrays import Floats, Ints
from whyfit._draw import style
from whyfit._draw.effects import finish, trace
from whyfit._draw.grid_axis import GridAxis


def heatmap(
    across: GridAxis,
    down: GridAxis,
    values: Floats,
    counts: Ints,
    *,
    signed: bool,
    quantity: str,
    title: str,
    ax: Any = None,
) -> Any:
    """`values` and `counts` are ``[across, down]``. Points with no rows are crossed out."""
    rows = len(down.labels or ())
    ax = style.axes(ax, height=max(4.2, 1.5 + 0.2 * rows), grid=None)
    (x, columns), (y, lines) = across.strips(), down.strips()
    blank = (columns[:, None] < 0) | (lines < 0)
    cells = np.ma.masked_array(values[np.ix_(columns, lines)], blank)
    reach = float(np.abs(values).max()) or 1.0
    colours = {"cmap": style.DIVERGING, "vmin": -reach, "vmax": reach} if signed else {}
    # Drawn as shapes, the cells would show seams.
    mesh = ax.pcolormesh(x, y, cells.T, rasterized=True, **(colours or {"cmap": "viridis"}))
    at, line = np.nonzero((counts[np.ix_(columns, lines)] == 0) & ~blank)
    if len(at):
        middles = (x[at] + x[at + 1]) / 2, (y[line] + y[line + 1]) / 2
        ax.plot(*middles, "x", color=style.MUTED if signed else "white", ms=3, mew=0.6)
    style.colour_bar(ax, mesh, quantity)
    across.mark(ax.xaxis, (x[-2] + x[-1]) / 2)
    down.mark(ax.yaxis, (y[-2] + y[-1]) / 2)
    if rows:
        ax.invert_yaxis()
    style.name_axes(ax, x=across.name + " (×: no rows)" * bool(len(at)), y=down.name, title=title)
    return ax


def lines(
    across: GridAxis,
    down: GridAxis,
    labels: Sequence[str],
    values: Floats,
    std_error: Floats,
    *,
    quantity: str,
    title: str,
    ax: Any = None,
) -> Any:
    """`values` is ``[lines, across]``, for the values of `down` that `labels` name."""
    ax = style.axes(ax, grid="y")
    colours: list[Any] = list(style.LEVELS[: len(labels)])
    if down.labels is None:
        present = len(labels) - (down.present < len(down.points))
        colours = [*colormaps["viridis"](np.linspace(0, 0.9, present)), style.MISSING]
    for at, (line, error) in enumerate(zip(values, std_error, strict=True)):
        trace(ax, across, line, error, colours[at], str(at))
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
    finish(ax, across, quantity, title, bool(std_error.any()))
    return ax
