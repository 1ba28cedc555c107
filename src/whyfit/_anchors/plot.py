"""A rule's precision and coverage, one condition at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from whyfit._arrays import Floats
from whyfit._plots import style


def rule_steps(
    labels: Sequence[str], precision: Floats, coverage: Floats, title: str, ax: Any
) -> Any:
    ax = style.axes(ax, height=style.height_for(len(labels)) + 0.15 * len(labels) + 0.2)
    series = (
        ("precision", precision, style.MAIN, -0.18),
        ("coverage", coverage, style.LEVELS[1], 0.18),
    )
    for name, shares, colour, shift in series:
        marks = ax.barh(np.arange(len(labels)) + shift, shares, 0.34, color=colour, label=name)
        texts = [f"{100 * share:.3g}%" for share in shares]
        ax.bar_label(marks, texts, padding=2, fontsize=style.TEXT_SIZE - 1, color=style.INK)
    style.name_rows(ax, labels)
    style.name_axes(ax, x="share of rows", title=title)
    ax.set_xlim(0, 1.14)
    ax.set_xticks(np.linspace(0, 1, 5))
    ax.xaxis.set_major_formatter(PercentFormatter(1.0))
    ax.set_ylim(len(labels) - 0.4, -1.2)  # room for the legend
    ax.legend(loc="upper left", ncols=2, frameon=False, fontsize=style.TEXT_SIZE, borderaxespad=0)
    return ax
