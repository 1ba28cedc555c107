"""Plots as SVG for a web page. Text stays text, so the browser finds a font for any script."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import FixedLocator

from whyfit._plots import style
from whyfit._report import blocks

# Narrow enough that 9-point text is still readable when the figure fills a phone's screen.
_WIDTH = 4.9
_OPTIONS: Any = {"svg.fonttype": "none", "svg.hashsalt": "whyfit"}
_OPTIONS |= {"figure.autolayout": False, "figure.constrained_layout.use": False}
_GLOBAL_OPTIONS_LOCK = threading.Lock()


def figures(
    captions: Sequence[str], plots: Sequence[Callable[..., Any]], same_scale: str = ""
) -> list[blocks.Figure]:
    """Call each ``plot(ax=...)``. `same_scale` names the axes, "x" or "y", that they share."""
    with _GLOBAL_OPTIONS_LOCK, matplotlib.rc_context(_OPTIONS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        drawn = [_drawn(plot) for plot in plots]
        for name in same_scale:
            limits = [getattr(ax, f"get_{name}lim")() for ax in drawn]
            if all(low < high for low, high in limits):  # rows of labels run downwards
                shared = min(low for low, _ in limits), max(high for _, high in limits)
                for ax in drawn:
                    getattr(ax, f"set_{name}lim")(shared)
        return [blocks.Figure(c, _markup(ax.figure)) for c, ax in zip(captions, drawn, strict=True)]


def _drawn(plot: Callable[..., Any]) -> Any:
    figure = Figure(figsize=(_WIDTH, 3.1), dpi=72, layout=TightLayoutEngine(pad=0.3))
    FigureCanvasSVG(figure)
    ax = figure.subplots()
    plot(ax=ax)
    if isinstance(ax.yaxis.get_major_locator(), FixedLocator) and ax.yaxis_inverted():
        is_swarm = any(isinstance(dots, PathCollection) for dots in ax.collections)
        per_row = (
            0.34 if is_swarm or any("\n" in t.get_text() for t in ax.get_yticklabels()) else 0.24
        )
        least = 1.9 if len(figure.axes) == 1 else 2.8  # a colour bar's label needs room
        figure.set_figheight(float(np.clip(1.0 + per_row * len(ax.get_yticks()), least, 5.2)))
        if len(ax.get_yticks()) > 12:
            ax.tick_params(axis="y", labelsize=style.TEXT_SIZE - 1.5)
    ax.set_title("", loc="left")  # the page gives a caption
    for label, width in ((ax.xaxis.label, 52), (ax.yaxis.label, 42)):
        if len(text := label.get_text()) > width:
            even = min(width, len(text) // 2 + 8)
            label.set_text(textwrap.fill(text, even, break_long_words=False))
    _move_legend_below(ax)
    return ax


def _move_legend_below(ax: Any) -> None:
    """A legend at the side would leave a narrow figure little room."""
    legend = ax.get_legend()
    if legend is None or legend.get_window_extent().x0 < ax.bbox.x1:
        return
    labels = [text.get_text() for text in legend.get_texts()]
    columns = 3 if max(map(len, labels)) < 22 else 2
    # This layout measures everything twice, but only it makes room for a legend of the figure.
    ax.figure.set_layout_engine("constrained")
    ax.figure.legend(
        legend.legend_handles,
        labels,
        title=legend.get_title().get_text(),
        title_fontsize=style.TEXT_SIZE,
        fontsize=style.TEXT_SIZE - 1,
        loc="outside lower center",
        ncols=columns,
        columnspacing=1,
        frameon=False,
    )
    legend.remove()
    ax.figure.set_figheight(ax.figure.get_figheight() + 0.17 * (1 + len(labels) // columns))


def _markup(figure: Figure) -> str:
    # Left to savefig, the layout would cost a whole drawing that is thrown away.
    for _ in figure.axes:  # a colour bar's share changes with the first pass, so it takes two
        cast("Any", figure.get_layout_engine()).execute(figure)
    figure.set_layout_engine(None)
    buffer = io.StringIO()
    figure.savefig(
        buffer, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
    )
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]  # without the XML prologue, which has no place in HTML
