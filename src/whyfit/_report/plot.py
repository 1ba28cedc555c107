"""Predictions against what happened."""

from typing import Any

from whyfit._arrays import Floats
from whyfit._performance.plot import diagonal
from whyfit._plots import style


def predicted_and_actual(predicted: Floats, actual: Floats, *, target: str, ax: Any = None) -> Any:
    low, high = min(predicted.min(), actual.min()), max(predicted.max(), actual.max())
    ax = diagonal(ax, low, high, f"predicted {target}", f"actual {target}")
    ax.scatter(predicted, actual, 10, style.MAIN, alpha=0.6, linewidths=0, rasterized=True)
    return ax
