"""Coefficients and held-out loss against the strength of the penalty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from whyfit._arrays import Floats, Ints
from whyfit._plots import style

_NAMED = len(style.LEVELS)
_LONGEST_NAME = 28
_COUNT_TICKS = 8


def draw_path(
    alphas: Floats,
    coefs: Floats,
    names: Sequence[object],
    *,
    chosen: float,
    y_label: str,
    title: str = "Coefficient path",
    factors: bool = False,
    ax: Any = None,
) -> Axes:
    """One line for each column of ``coefs[alpha, term]``; the largest at `chosen` are named."""
    drawn = style.axes(ax, height=4.0, grid="y")
    order = np.argsort(alphas)
    alphas, coefs = alphas[order], coefs[order]
    at_chosen = coefs[np.argmin(np.abs(alphas - chosen))]
    reach = np.abs(coefs).max(axis=0)
    ranked = np.lexsort((-reach, -np.abs(at_chosen)))[: np.count_nonzero(reach)]
    _alpha_axis(drawn, alphas)
    drawn.axhline(0, color=style.MUTED, linewidth=0.8)
    marker = "o" if len(alphas) == 1 else None
    labels = style.distinct((names[term] for term in ranked[:_NAMED]), _LONGEST_NAME)
    for term, colour, name in zip(ranked, style.LEVELS, labels, strict=False):
        # A leading underscore would hide the name from the legend.
        label = "\u200b" * name.startswith("_") + name
        drawn.plot(alphas, coefs[:, term], color=colour, marker=marker, label=label, zorder=3)
    if len(others := ranked[_NAMED:]):
        lines = [np.column_stack([alphas, coefs[:, term]]) for term in others]
        grey = LineCollection(lines, colors=style.MISSING, linewidths=0.6, alpha=0.6)
        grey.set_label(f"{len(others):,} more")
        drawn.add_collection(grey)
        drawn.autoscale_view()
    _mark(drawn, chosen, "chosen", "--")
    _count_axis(drawn, alphas, np.count_nonzero(coefs, axis=1))
    style.effect_ticks(drawn.yaxis, factors)
    style.name_axes(drawn, y=y_label, title=title)
    _legend(drawn)
    return drawn


def draw_cv(
    alphas: Floats,
    mean: Floats,
    std_error: Floats,
    *,
    chosen: float,
    n_nonzero: Ints | None = None,
    y_label: str,
    title: str = "Cross-validation",
    best: float | None = None,
    ax: Any = None,
) -> Axes:
    """The held-out loss with a band of one standard error. `best` defaults to its minimum."""
    drawn = style.axes(ax, height=4.0, grid="y")
    best = float(alphas[np.nanargmin(mean)]) if best is None else best
    order = np.argsort(alphas)
    alphas, mean, std_error = alphas[order], mean[order], std_error[order]
    _alpha_axis(drawn, alphas)
    drawn.plot(alphas, mean, color=style.MAIN, marker="o", markersize=2.5, label="mean")
    low, high = mean - std_error, mean + std_error
    drawn.fill_between(
        alphas, low, high, color=style.MAIN, alpha=0.18, linewidth=0, label="± 1 standard error"
    )
    _mark(drawn, chosen, "chosen", "--")
    if best != chosen:
        _mark(drawn, best, "best", ":")
    if n_nonzero is not None:
        _count_axis(drawn, alphas, n_nonzero[order])
    style.number_ticks(drawn.yaxis)
    style.name_axes(drawn, y=y_label, title=title)
    _legend(drawn)
    return drawn


def _alpha_axis(ax: Axes, alphas: Floats) -> None:
    if alphas[0] > 0:
        ax.set_xscale("log")
        if alphas[-1] < 100 * alphas[0]:
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif alphas[-1] > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0][0], linscale=0.4)
    # The default labels are set as mathematics, whose parser takes half a second to build.
    ax.xaxis.set_major_formatter(FuncFormatter(_alpha_tick))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.margins(x=0.02)
    style.name_axes(ax, x="alpha (a stronger penalty to the right)")


def _alpha_tick(alpha: float, _position: int | None) -> str:
    if alpha == 0 or 1e-3 <= abs(alpha) < 1e4:
        return f"{alpha:g}"
    digits, exponent = f"{alpha:e}".split("e")
    return f"{float(digits):g}e{int(exponent)}"


def _mark(ax: Axes, alpha: float, word: str, dashes: str) -> None:
    label = f"{word}: alpha = {float(f'{alpha:.3g}'):,.9g}"
    ax.axvline(alpha, color=style.INK, linestyle=dashes, linewidth=1, label=label)


def _count_axis(ax: Axes, alphas: Floats, counts: Ints) -> None:
    # A secondary axis cannot follow the scale that makes room for alpha 0.
    if counts.min() == counts.max() or alphas[0] == 0:
        return
    shown = np.unique(np.linspace(0, len(alphas) - 1, _COUNT_TICKS).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(alphas[shown], [f"{count:,}" for count in counts[shown]])
    top.minorticks_off()
    top.tick_params(length=0, labelcolor=style.MUTED, labelsize=style.TEXT_SIZE)
    top.spines["top"].set_visible(False)
    top.set_xlabel("Non-zero coefficients", fontsize=style.TEXT_SIZE, color=style.MUTED)


def _legend(ax: Axes) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=style.TEXT_SIZE)
