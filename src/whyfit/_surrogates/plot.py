"""A small tree as an outline, and the terms of a rule model or linear model as bars."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import Normalize

from whyfit._arrays import Floats
from whyfit._plots import style
from whyfit._plots.bars import bars

_BARS_SHOWN = 16
_INDENT = 0.04


class Line(NamedTuple):
    depth: int
    condition: str
    outcome: str
    value: float
    is_leaf: bool


def outline(lines: Sequence[Line], heading: str, title: str, ax: Any = None) -> Any:
    """One line for each node, in preorder. `heading` says what the outcomes are."""
    ax = style.axes(ax, height=style.height_for(len(lines)) - 0.4, grid=None)
    ax.spines[:].set_visible(False)
    shade = Normalize(min(line.value for line in lines), max(line.value for line in lines))
    letters = 13 * (ax.bbox.width / ax.figure.dpi - 0.7)
    room = letters * (1 - _INDENT * max(line.depth for line in lines))
    conditions = style.distinct((line.condition for line in lines), max(16, int(room)))
    row_at_depth: dict[int, int] = {}
    for row, (line, words) in enumerate(zip(lines, conditions, strict=True)):
        x, row_at_depth[line.depth] = line.depth * _INDENT, row
        if line.depth:
            elbow = [x - _INDENT, x - _INDENT, x], [row_at_depth[line.depth - 1], row, row]
            ax.plot(*elbow, color=style.MISSING, linewidth=0.9)
        colour = style.LOW_TO_HIGH(shade(line.value)) if line.is_leaf else style.MISSING
        ax.plot(x, row, "o", color=colour, ms=9 if line.is_leaf else 4, zorder=3)
        beside = {
            "xytext": (8, 0),
            "textcoords": "offset points",
            "va": "center",
            "in_layout": False,
        }
        ax.annotate(words, (x, row), color=style.INK, fontsize=style.TEXT_SIZE - 1, **beside)
        ax.axhline(row - 0.5, color=style.FAINT, linewidth=0.5, zorder=0)
    ax.set(xlim=(-0.03, 1), ylim=(len(lines) - 0.5, -0.5), xticks=[])
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    ax.tick_params(length=0)
    ax.set_yticks(range(len(lines)), [line.outcome for line in lines])
    for label, line in zip(ax.get_yticklabels(), lines, strict=True):
        label.set(color=style.INK if line.is_leaf else style.MUTED)
        label.set_fontweight("bold" if line.is_leaf else "normal")
    style.name_axes(ax, y=heading, title=title)
    return ax


def term_bars(
    labels: Sequence[Sequence[str]], sizes: Floats, axis: str, title: str, ax: Any, **look: Any
) -> Any:
    """The first terms as bars, each named by its clauses, one to a line. `look` goes to `bars`."""
    if len(labels) > _BARS_SHOWN:
        title += f", {_BARS_SHOWN} of {len(labels)} terms"
    labels, sizes = labels[:_BARS_SHOWN], sizes[:_BARS_SHOWN]
    if not labels:
        labels, sizes = [["no term helps"]], np.zeros(1)
    tallest = max(map(len, labels))
    ax = style.axes(ax, height=1.3 + len(labels) * (0.14 + 0.15 * tallest))
    bars([""] * len(labels), sizes, axis=axis, title=title, ax=ax, **look)
    cut = iter(style.distinct((clause for clauses in labels for clause in clauses), 40))
    texts = ["\n".join(next(cut) for _ in clauses) for clauses in labels]
    ax.set_yticklabels(texts, fontsize=style.TEXT_SIZE - 1, linespacing=1.0)
    return ax
