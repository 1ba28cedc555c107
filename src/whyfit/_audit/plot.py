"""A list of checks, each with its status and a line of text."""

import textwrap
from collections.abc import Sequence
from typing import Any

from whyfit._plots import style

_COLOURS = {"pass": style.DOWN, "warn": "#8A6100", "fail": "#B03A00", "skip": style.MUTED}
_POINTS_PER_LETTER = 4.7


def checklist(
    names: Sequence[str], statuses: Sequence[str], texts: Sequence[str], title: str, ax: Any = None
) -> Any:
    ax = style.axes(ax, height=0.7 + 0.55 * len(names), grid=None)
    style.name_rows(ax, [name.replace("_", " ") for name in names])
    style.name_axes(ax, title=title)
    ax.set_xticks([])
    ax.spines["bottom"].set_visible(False)
    points = ax.get_window_extent().width * 72 / ax.figure.dpi
    letters = max(20, int((points - 45) / _POINTS_PER_LETTER))
    shared = {"textcoords": "offset points", "va": "center", "fontsize": style.TEXT_SIZE - 1}
    for row, (status, text) in enumerate(zip(statuses, texts, strict=True)):
        box = {"boxstyle": "round", "facecolor": _COLOURS[status], "linewidth": 0}
        ax.annotate(status, (0, row), (20, 0), color="white", ha="center", bbox=box, **shared)
        lines = textwrap.wrap(text, letters, max_lines=3, placeholder="…")
        words = "\n".join(map(style.plain, lines))
        ax.annotate(words, (0, row), (42, 0), color=style.INK, **shared).set_in_layout(False)
    return ax
