"""One prediction, built up from the baseline a feature at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._confidence import Z_95
from whyfit._draw import style
from whyfit._draw.bars import error_bars


def waterfall(
    labels: Sequence[str],
    steps: Floats,
    std_error: Floats,
    *,
    texts: Sequence[str],
    baseline: float,
    axis: str,
    ax: Any = None,
) -> Any:
    """`labels` and `texts` have a first entry for the baseline and a last for the prediction."""
    ax = style.axes(ax, height=style.height_for(len(labels)))
    levels = baseline + np.concatenate([[0], np.cumsum(steps)])
    rows = np.arange(1, len(steps) + 1)
    colours = [style.UP if step > 0 else style.DOWN for step in steps]
    ax.barh(rows, steps, left=levels[:-1], height=0.65, color=colours)
    ax.vlines(levels, np.arange(len(levels)), np.arange(len(levels)) + 1, style.MUTED, lw=0.8)
    ax.plot(levels[[0, -1]], [0, len(labels) - 1], "o", color=style.INK, markersize=5)

    ends, errors = np.append(levels, levels[-1]), np.pad(std_error, 1)
    starts = np.concatenate([levels[:1], levels[:-1], levels[-1:]])
    rightmost = np.maximum(starts, ends + Z_95 * errors)
    for row, text in enumerate(texts):
        ax.annotate(
            text.replace("-", "−"),
            (rightmost[row], row),
            xytext=(6, 0),
            textcoords="offset points",
            va="center",
            fontsize=style.TEXT_SIZE,
            color=style.INK,
        )
    style.name_axes(ax, x=axis + error_bars(ax, ends, errors))
    low, high = (ends - Z_95 * errors).min(), rightmost.max()
    span = high - low or abs(high) or 1.0
    ax.set_xlim(low - 0.04 * span, high + 0.2 * span)
    style.name_rows(ax, labels)
    for label in ax.get_yticklabels()[:: len(labels) - 1]:
        label.set_fontweight("bold")
    style.number_ticks(ax.xaxis)
    return ax
