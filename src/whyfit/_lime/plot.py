"""A local fit's values as the kernel width changes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._confidence import Z_95
from whyfit._plots import style

_MARKERS = "osD^vP"


def widths(
    widths: Floats,
    chosen: int,
    labels: Sequence[str],
    values: Floats,
    std_error: Floats,
    axis: str,
    title: str,
    ax: Any,
) -> Any:
    """One line per label through ``values[width, label]``, which is NaN where it is unknown."""
    ax = style.axes(ax, height=4.2, grid="y")
    lines = []
    for at in range(len(labels)):
        colour, margin = style.LEVELS[at % len(style.LEVELS)], Z_95 * std_error[:, at]
        line, marker = values[:, at], _MARKERS[at % len(_MARKERS)]
        lines += ax.plot(widths, line, color=colour, marker=marker, markersize=4)
        ax.fill_between(widths, line - margin, line + margin, color=colour, alpha=0.15, linewidth=0)
    ax.axhline(0, color=style.MUTED, linewidth=0.8)
    ax.axvline(widths[chosen], color=style.MUTED, linewidth=0.8, linestyle=":")
    ticks = [f"{width:.3g}" for width in widths]
    ticks[chosen] += "\nchosen"
    for at in np.flatnonzero(np.isnan(values).all(axis=1)).tolist():
        ticks[at] += "\ntoo few\nsamples"
    ax.set_xscale("log")
    ax.set_xticks(widths, ticks)
    ax.set_xticks([], minor=True)
    ax.set_xlim(widths[0] / 1.1, widths[-1] * 1.1)
    bands = " (bands: 95% intervals)" if np.any(std_error > 0) else ""
    style.name_axes(ax, x="kernel width" + bands, y=axis, title=title)
    texts = style.distinct(labels, 28)
    ax.legend(
        lines,
        texts,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=style.TEXT_SIZE,
    )
    return ax
