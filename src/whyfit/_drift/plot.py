"""One column's bins in both tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._plots import style


def shares_by_bin(labels: Sequence[str], shares: Floats, ax: Any = None) -> Any:
    """Two bars for each bin, from `shares` ``[2, bins]``."""
    ax = style.axes(ax, height=style.height_for(len(labels)))
    rows = np.arange(len(labels))
    ax.barh(rows - 0.19, 100 * shares[0], height=0.38, color=style.MISSING, label="before")
    ax.barh(rows + 0.19, 100 * shares[1], height=0.38, color=style.LEVELS[2], label="after")
    above = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "ncols": 2}
    ax.legend(frameon=False, fontsize=style.TEXT_SIZE, **above)
    style.name_axes(ax, x="share of the rows (%)")
    style.name_rows(ax, labels, 30)
    style.number_ticks(ax.xaxis)
    return ax
