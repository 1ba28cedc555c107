"""Example rows: a bar for each score, with the changes that it stands for."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._draw import style

_LINES_IN_ALL = 40
_TITLE_WIDTH = 62


def scores(
    names: Sequence[str], values: Floats, said: Sequence[str], axis: str, title: str, ax: Any
) -> Any:
    """One bar per row, from the top down, with the text `said` at its end."""
    ax = style.axes(ax, height=style.height_for(len(names)) + 0.3)
    _bars(ax, np.arange(len(names), dtype=float), values, said, axis, title)
    style.name_rows(ax, names)
    return ax


def changes(
    names: Sequence[str],
    lines: Sequence[Sequence[str]],
    values: Floats,
    said: Sequence[str],
    axis: str,
    title: str,
    ax: Any,
) -> Any:
    """Like `scores`, with each row's lines of text under its bar."""
    most = max(2, min(8, _LINES_IN_ALL // len(names)))
    shown = [
        [*row[: most - 1], f"and {len(row) - most + 1:,} more"] if len(row) > most else row
        for row in lines
    ]
    edges = np.cumsum([0, *(0.7 * max(1, len(row)) + 1.1 for row in shown)])
    ax = style.axes(ax, height=1.5 + 0.26 * edges[-1], grid=None)
    _bars(ax, edges[:-1], values, said, axis, title)
    for top, row in zip(edges, shown, strict=False):
        for at, line in enumerate(row or ["no change"]):
            ax.text(
                0.01,
                top + 0.75 + 0.7 * at,
                style.plain(line, 56),
                transform=ax.get_yaxis_transform(),
                va="center",
                fontsize=style.TEXT_SIZE,
                color=style.INK,
                in_layout=False,
            )
    style.name_rows(ax, [])
    ax.set_yticks(edges[:-1], style.distinct(names, 24))
    ax.set_ylim(edges[-1] - 0.4, -0.6)
    return ax


def nothing(title: str, reason: str, ax: Any) -> Any:
    ax = style.axes(ax, height=2.2, grid=None)
    text = textwrap.fill(style.plain(f"None found. {reason}", 400), 64)
    ax.text(0, 0.95, text, va="top", fontsize=style.TEXT_SIZE, color=style.INK)
    _entitle(ax, title)
    ax.set_axis_off()
    return ax


def _bars(
    ax: Any, places: Floats, values: Floats, said: Sequence[str], axis: str, title: str
) -> None:
    signed = bool((values < 0).any())
    colours = [style.UP if value > 0 else style.DOWN for value in values] if signed else style.MAIN
    marks = ax.barh(places, values, height=0.65, color=colours)
    ax.bar_label(marks, said, padding=3, fontsize=style.TEXT_SIZE - 1, color=style.MUTED)
    ax.axvline(0, color=style.MUTED, linewidth=0.8)
    ax.margins(x=0.3 if any(said) else 0.05)
    if not signed:
        ax.set_xlim(left=0)
    label = "\n".join(_wrapped(line) for line in axis.splitlines())
    ax.set_xlabel(label, fontsize=style.TEXT_SIZE, color=style.INK)
    _entitle(ax, title)
    style.number_ticks(ax.xaxis)


def _entitle(ax: Any, title: str) -> None:
    ax.set_title(_wrapped(title), fontsize=style.TEXT_SIZE + 1, color=style.INK, loc="left")


def _wrapped(text: str) -> str:
    return textwrap.fill(style.plain(text, 170), _TITLE_WIDTH)
