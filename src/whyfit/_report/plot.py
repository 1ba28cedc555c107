"""Predictions against what happened."""

from typing import Any

from whyfit._arrays import Floats
from whyfit._plots import style


def _diagonal(ax: Any, low: Any, high: Any, x: str, y: str) -> Any:
    ax = style.axes(ax, grid="both")
    ax.plot([low, high], [low, high], color=style.MUTED, linewidth=0.8, linestyle="--")
    style.name_axes(ax, x=x, y=y)
    style.number_ticks(ax.xaxis)
    style.number_ticks(ax.yaxis)
    return ax


def predicted_and_actual(predicted: Floats, actual: Floats, *, target: str, ax: Any = None) -> Any:
    low, high = min(predicted.min(), actual.min()), max(predicted.max(), actual.max())
    ax = _diagonal(ax, low, high, f"predicted {target}", f"actual {target}")
    ax.scatter(predicted, actual, 10, style.MAIN, alpha=0.6, linewidths=0, rasterized=True)
    return ax


def calibration(
    bands: Floats, *, x: str, y: str, cutoff: float | None = None, ax: Any = None
) -> Any:
    """For each band of rows: its mean prediction, its actual mean, and that one's interval."""
    said, seen, low, high = bands.T
    ax = _diagonal(ax, 0, max(said.max(), high.max()), x, y)
    if cutoff is not None:
        ax.axvline(cutoff, color=style.UP, linewidth=0.8)
        place = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points", "va": "top"}
        ax.annotate("cut-off", (cutoff, 1), (3, 0), c=style.UP, size=style.TEXT_SIZE, **place)
    ax.vlines(said, low, high, color=style.MAIN, linewidth=1)
    ax.plot(said, seen, "o", color=style.MAIN, markersize=5)
    return ax
