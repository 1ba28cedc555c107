"""Each weak spot's gap, above that of all rows."""

from typing import Any

import numpy as np

from whyfit._plots import style
from whyfit._weak_spots.result import WeakSpots


def gaps(spots: WeakSpots, ax: Any) -> Any:
    shared = {"all rows": spots.overall}
    if spots._highest is not None:  # a wrong slope can leave the mean of all rows right
        shared["highest quarter of predictions"] = spots._highest
    measures = [*spots.measures, *[spots._overall_measure] * len(shared)]
    is_mixed, factor = len(set(measures)) > 1, 100 if spots._kind == "share" else 1
    own = np.column_stack([spots.gap, spots.low, spots.high])
    gap, low, high = factor * np.vstack([own, *shared.values()]).T
    rows = np.arange(len(gap))
    ax = style.axes(ax, height=style.height_for(len(rows)) + 0.12 * len(rows))
    colours = [style.UP if value > 0 else style.DOWN for value in gap]
    if not spots.off_everywhere or spots._highest is not None:
        colours[len(spots)] = style.MISSING
    ax.barh(rows, gap, height=0.6, color=colours)
    reach = np.abs([gap - low, high - gap])
    ax.errorbar(gap, rows, xerr=reach, fmt="none", ecolor=style.INK, lw=1, capsize=2)
    ax.axvline(0, color=style.MUTED, linewidth=0.8)
    style.name_rows(ax, [*spots.rules, *shared])
    remarks = [f"{100 * share:.3g}% of rows" for share in spots.share] + [""] * len(shared)
    for at, remark in enumerate(remarks):
        text = "\n".join(filter(None, (remark, style.plain(measures[at], 34) * is_mixed)))
        place = {"xycoords": ("axes fraction", "data"), "va": "center"}
        ax.annotate(text, (1.01, at), fontsize=style.TEXT_SIZE - 1, color=style.MUTED, **place)
    title = "Weak spots" if len(spots) else "No weak spot was confirmed"
    if spots.off_everywhere:
        title = "Worse overall" if spots._kind == "loss" else "Off everywhere"
        title += ", and more in these spots" if len(spots) else ""
    what = "extra loss" if spots._kind == "loss" else "actual less expected"
    axis = f"{what}{', in points' * (factor > 1)} (lines: 95% intervals)"
    style.name_axes(ax, x=axis, title=title)
    if not is_mixed:
        ax.set_xlabel(f"{style.plain(measures[0], 70)}\n{ax.get_xlabel()}")
    style.number_ticks(ax.xaxis)
    return ax
