"""Predictions against what happened."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._estimates import wilson_interval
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


def calibration(chance: Floats, happened: Floats, *, event: str, ax: Any = None) -> Any:
    """Rows in up to ten bands of predicted chance, with Wilson's 95% interval for each."""
    bands = np.array_split(np.argsort(chance), int(np.clip(len(chance) // 15, 1, 10)))
    count = np.array([len(band) for band in bands])
    said, seen = (np.array([side[band].mean() for band in bands]) for side in (chance, happened))
    low, high = wilson_interval(seen * count, count)
    top = max(said.max(), high.max())
    ax = _diagonal(ax, 0, top, f"predicted chance of {event}", "share that really were")
    ax.vlines(said, low, high, color=style.MAIN, linewidth=1)
    ax.plot(said, seen, "o", color=style.MAIN, markersize=5)
    return ax
