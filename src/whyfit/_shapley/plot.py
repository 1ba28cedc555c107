"""A heat map of pairs of features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from whyfit._arrays import Floats
from whyfit._plots import style

_SIZES = LinearSegmentedColormap.from_list("sizes", ["#F7F7F7", style.MAIN])
_MOST_NUMBERED = 14
_POINTS_PER_NUMBER = 3.4  # the width of a cell's text, in font sizes


def heatmap(
    labels: Sequence[str], matrix: Floats, *, measure: str, signed: bool, among: int, ax: Any = None
) -> Any:
    """The lower triangle of a symmetric matrix, for some of `among` features.

    The diagonal is left uncoloured, since the features' own effects would outshine every pair.
    """
    count = len(labels)
    ax = style.axes(ax, height=min(2.4 + 0.36 * count, 9.0), grid=None)
    pairs = np.ma.masked_array(matrix, ~np.tri(count, k=-1, dtype=bool))
    largest = float(np.abs(pairs.filled(0.0)).max())
    limit, edges = largest or 1.0, np.arange(count + 1) - 0.5
    cells = ax.pcolormesh(
        edges,
        edges,
        pairs,
        cmap=style.DIVERGING if signed else _SIZES,
        vmin=-limit if signed else 0.0,
        vmax=limit,
        edgecolors="white",
        linewidth=1.0 if count <= 40 else 0.0,
    )
    style.name_rows(ax, labels, 28)
    names = style.distinct(labels, 20)
    ax.set_xticks(range(count), names, rotation=40, ha="right", rotation_mode="anchor")
    ax.tick_params(axis="x", length=0)
    ax.spines["bottom"].set_visible(False)
    title = "Pairs of features" if largest else "No features interact"
    title += f" ({count} of {among:,})" if count < among and largest else ""
    note = None
    if count <= _MOST_NUMBERED:
        _write_numbers(ax, matrix, limit)
        note = "on the diagonal: the feature on its own"
    style.name_axes(ax, x=note, title=title)
    style.colour_bar(ax, cells, measure)
    return ax


def _write_numbers(ax: Any, matrix: Floats, limit: float) -> None:
    # The labels and the scale have yet to take their share of the width.
    cell_points = 0.8 * 72 * ax.bbox.width / ax.figure.dpi / len(matrix)
    size = min(style.TEXT_SIZE - 1, cell_points / _POINTS_PER_NUMBER)
    decimals = int(max(0, 1 - np.floor(np.log10(limit))))
    for row, column in zip(*np.tril_indices(len(matrix)), strict=True):
        value, own = matrix[row, column], row == column
        colour = style.MUTED if own else "white" if abs(value) > 0.7 * limit else style.INK
        text = _short(value, decimals)
        ax.text(column, row, text, ha="center", va="center", fontsize=size, color=colour)


def _short(value: float, decimals: int) -> str:
    if round(value, decimals) == 0:
        return "0"
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 1 <= abs(value) / unit < 1000:
            return f"{float(f'{value / unit:.2g}'):g}{suffix}".replace("-", "−")
    plain = decimals <= 4 and abs(value) < 1000
    return (f"{value:.{decimals}f}" if plain else f"{value:.0e}").replace("-", "−")
