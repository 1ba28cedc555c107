"""Horizontal bars, with error bars where values are estimates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._confidence import Z_95
from whyfit._plots import style


def error_bars(ax: Any, ends: Floats, std_error: Floats | None) -> str:
    """Draw 95% intervals on rows 0, 1, ...; returns the words that the axis label owes them."""
    if std_error is None or not np.any(std_error > 0):
        return ""
    rows = np.arange(len(ends))
    ax.errorbar(ends, rows, xerr=Z_95 * std_error, fmt="none", ecolor=style.INK, lw=1, capsize=2)
    return " (lines: 95% intervals)"


def bars(
    labels: Sequence[str],
    values: Floats,
    *,
    axis: str,
    std_error: Floats | None = None,
    signed: bool = False,
    factors: bool = False,
    title: str = "",
    ax: Any = None,
) -> Any:
    """One bar per label, from the top down.

    `signed` colours them by direction. With `factors` the values are logarithms, shown as factors.
    """
    ax = style.axes(ax, height=style.height_for(len(labels)))
    colours = [style.UP if value > 0 else style.DOWN for value in values] if signed else style.MAIN
    ax.barh(np.arange(len(values)), values, height=0.65, color=colours)
    ax.axvline(0, color=style.MUTED, linewidth=0.8)
    style.name_axes(ax, x=axis + error_bars(ax, values, std_error), title=title)
    style.name_rows(ax, labels)
    style.effect_ticks(ax.xaxis, factors)
    return ax
