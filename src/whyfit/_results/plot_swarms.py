"""A dot per row: the beeswarm of several features, and the dependence plot of one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from whyfit._arrays import Floats, Ints
from whyfit._confidence import Z_95
from whyfit._plots import style

_MOST_DOTS = 1500
_MOST_LEVELS = 24
_MARGIN = 0.08


class Cells(NamedTuple):
    """What the rows have in a feature: numbers, or positions in `levels`; NaN where missing."""

    name: str
    values: Floats | None  # None for a group, which has no single value
    levels: Sequence[str] = ()
    are_dates: bool = False  # as days since 1970


def _thinned(values: Floats) -> Ints:
    """The rows to draw: evenly spread through the sorted values, so both extremes are there."""
    picks = np.linspace(0, len(values) - 1, min(len(values), _MOST_DOTS)).round().astype(int)
    # Drawn in sorted order, later dots would always cover earlier ones.
    return np.random.default_rng(0).permutation(np.argsort(values, kind="stable")[picks])


def spread(values: Floats, width: float) -> Floats:
    """Offsets across a row, wider where dots are dense."""
    bins = np.round(values / (width or 1.0) * 90).astype(int)
    order = np.argsort(bins, kind="stable")
    rank = np.empty(len(values))
    rank[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(rank / 2) * np.where(rank % 2, 1, -1)
    return np.asarray(0.34 * offsets / max(4.0, np.abs(offsets).max()))


def _shades(values: Floats) -> Any:
    """Colours by rank, so that one outlier does not wash out the rest."""
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return style.LOW_TO_HIGH(
        (ranks - ranks.min()) / np.ptp(ranks) if np.ptp(ranks) else ranks * 0 + 0.5
    )


def _dots(ax: Any, x: Floats, y: Floats, colours: Any, marker: str = "o") -> None:
    size = 22 if len(x) < 60 else 9
    edge = 0.8 if marker == "x" else 0
    ax.scatter(x, y, size, colours, marker=marker, linewidths=edge, alpha=0.8, rasterized=True)


def _key(label: str, colour: Any, marker: str = "o") -> Line2D:
    return Line2D(
        [], [], color=colour, marker=marker, markersize=5, ls="", label=style.plain(label, 24)
    )


def _legend(ax: Any, keys: list[Line2D], title: str | None = None) -> None:
    if keys:
        ax.legend(
            keys,
            [f" {key.get_label()}" for key in keys],  # a leading underscore would hide a label
            title=title and style.plain(title, 40),
            title_fontsize=style.TEXT_SIZE,
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=4,
            frameon=False,
            fontsize=style.TEXT_SIZE - 1,
            handletextpad=0,
            columnspacing=0.6,
            borderaxespad=0,
        )


def beeswarm(
    features: Sequence[Cells], values: Floats, *, axis: str, factors: bool = False, ax: Any = None
) -> Any:
    """`values` is ``[rows, features]``. Levels are named in place."""
    ax = style.axes(ax, height=1.5 + 0.42 * len(features))
    keys: dict[str, Line2D] = {}
    span, width = (float(values.min()), float(values.max())), float(np.ptp(values))
    for row, feature in enumerate(features):
        shown = _thinned(values[:, row])
        x = values[shown, row]
        y = row + spread(x, width) * (0.6 if feature.levels else 1) + (0.1 if feature.levels else 0)
        if feature.values is None:
            _dots(ax, x, y, style.MUTED)
            keys["group"] = _key("group", style.MUTED)
            continue
        cells = feature.values[shown]
        known = ~np.isnan(cells)
        if feature.levels and known.any():
            _dots(ax, x[known], y[known], style.LEVELS[2])
            _name_levels(ax, row, feature.levels, cells[known], x[known], span)
            keys["level"] = _key("category", style.LEVELS[2])
        elif known.any():
            _dots(ax, x[known], y[known], _shades(cells[known]))
            keys = {
                "low": _key("low value", style.DOWN),
                "high": _key("high value", style.UP),
            } | keys
        if not known.all():
            _dots(ax, x[~known], y[~known], style.INK, "x")
            keys["missing"] = _key("missing", style.INK, "x")
    ax.axvline(0, color=style.MUTED, linewidth=0.8, zorder=0.9)
    ax.margins(x=_MARGIN)
    _legend(ax, list(keys.values()))
    style.name_axes(ax, x=axis)
    style.name_rows(ax, [feature.name for feature in features])
    style.effect_ticks(ax.xaxis, factors)
    return ax


def _name_levels(
    ax: Any, row: int, levels: Sequence[str], cells: Floats, x: Floats, span: tuple[float, float]
) -> None:
    """Name the levels at both ends, and then the commonest of those that there is room for."""
    codes, inverse, counts = np.unique(cells.astype(int), return_inverse=True, return_counts=True)
    means = np.bincount(inverse, x) / counts
    common = np.argsort(-counts, kind="stable")
    texts = dict(enumerate(style.distinct((levels[code] for code in codes), 18)))
    # A rough width for a letter, in the axis's units; the layout is not known until it is drawn.
    letter = (span[1] - span[0] or 1.0) * 0.09 / max(2.0, ax.bbox.width / ax.figure.dpi - 1)
    half = {at: letter * (len(text) + 1.5) / 2 for at, text in texts.items()}
    low, high = common[means[common].argmin()], common[means[common].argmax()]
    places, sides = {low: means[low], high: means[high]}, {}
    if low != high and (overlap := half[low] + half[high] - means[high] + means[low]) > 0:
        places = {low: means[low] - overlap / 2, high: means[high] + overlap / 2}
        sides = {low: 1, high: -1}  # held by their inner ends, which keeps them near their dots
    slack = _MARGIN * (span[1] - span[0])
    inwards = max(0.0, span[0] - slack - places[low] + half[low])
    inwards -= max(0.0, places[high] + half[high] - span[1] - slack)
    places = {at: place + inwards for at, place in places.items()}
    for at in common:
        if all(abs(means[at] - place) > half[at] + half[n] for n, place in places.items()):
            places.setdefault(at, means[at])
    for at, place in places.items():
        side = sides.get(at, 0)
        look = {"ha": ("center", "right", "left")[side], "fontsize": style.TEXT_SIZE - 2}
        ax.text(place + side * (half[at] - letter / 2), row - 0.14, texts[at], c=style.INK, **look)


def dependence(
    feature: Cells,
    values: Floats,
    std_error: Floats,
    *,
    color: Cells | None,
    axis: str,
    factors: bool = False,
    ax: Any = None,
) -> Any:
    """Each row's value against what it has in the feature. Missing gets its own place."""
    assert feature.values is not None
    shown = _thinned(values)
    cells, values, errors = feature.values[shown], values[shown], Z_95 * std_error[shown]
    colours, keys = _colours(color, shown)
    if feature.levels:
        rows, labels = _level_rows(feature.levels, cells, values)
        ax = style.axes(ax, height=style.height_for(len(labels)) + 0.4)
        x, y = values, rows.astype(float)
        for row in range(len(labels)):
            y[rows == row] += spread(values[rows == row], float(np.ptp(values)))
        ax.axvline(0, color=style.MUTED, linewidth=0.8)
        style.name_rows(ax, labels)
        style.effect_ticks(ax.xaxis, factors)
        style.name_axes(ax, x=axis, y=feature.name)
    else:
        ax = style.axes(ax, grid="y")
        x, y = _place_missing(ax, cells, feature.are_dates), values
        ax.axhline(0, color=style.MUTED, linewidth=0.8)
        style.effect_ticks(ax.yaxis, factors)
        style.name_axes(ax, x=feature.name, y=axis)
    if errors.any():
        along = {"xerr" if feature.levels else "yerr": errors}
        ax.errorbar(x, y, fmt="none", ecolor=style.FAINT, zorder=0.9, rasterized=True, **along)
        keys.append(_key("95% interval", style.MISSING, "_" if feature.levels else "|"))
    _dots(ax, x, y, colours)
    _legend(ax, keys, color and color.name)
    return ax


def _colours(color: Cells | None, shown: Ints) -> tuple[Any, list[Line2D]]:
    if color is None or color.values is None:
        return style.MAIN, []
    cells = color.values[shown]
    known = ~np.isnan(cells)
    colours = np.full(len(cells), style.MISSING, object)
    keys = []
    if color.levels:
        codes, counts = np.unique(cells[known], return_counts=True)
        for code, colour in zip(codes[np.argsort(-counts)], style.LEVELS[:6], strict=False):
            colours[cells == code] = colour
            keys.append(_key(color.levels[int(code)], colour))
    elif known.any():
        for at, shade in zip(np.flatnonzero(known), _shades(cells[known]), strict=True):
            colours[at] = tuple(shade)
        keys = [_key("low", style.DOWN), _key("high", style.UP)]
    if any(colour == style.MISSING for colour in colours):
        keys.append(_key("other or missing" if color.levels else "missing", style.MISSING))
    return colours.tolist(), keys


def _level_rows(levels: Sequence[str], cells: Floats, values: Floats) -> tuple[Ints, list[str]]:
    """Each dot's row, with the levels ordered by their mean value and the rarest pooled."""
    names = [*levels, "missing", "(rarer levels)"]
    codes = np.where(np.isnan(cells), len(levels), cells).astype(int)
    common = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_LEVELS]
    codes = np.where(np.isin(codes, common), codes, len(levels) + 1)
    present, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    order = np.argsort(-np.bincount(inverse, values) / counts)
    return np.argsort(order)[inverse], [names[present[at]] for at in order]


def _place_missing(ax: Any, cells: Floats, are_dates: bool) -> Floats:
    known = cells[np.isfinite(cells)]
    low, high = (known.min(), known.max()) if known.size else (0.0, 0.0)
    span = high - low or 1.0
    x = np.clip(cells, low, high)
    if are_dates:
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        ax.xaxis.set(major_locator=locator, major_formatter=formatter)
    else:
        style.number_ticks(ax.xaxis, whole=bool((known % 1 == 0).all()))
    if np.isnan(cells).any():
        place = high + 0.2 * span
        ax.set_xlim(low - 0.04 * span, place + 0.08 * span)
        ticks = [
            tick for tick in ax.get_xticks() if known.size and low - 0.04 * span <= tick <= high
        ]
        labels = ax.xaxis.get_major_formatter().format_ticks(ticks) if ticks else []
        ax.set_xticks([*ticks, place], [*labels, "missing"])
        ax.axvline(high + 0.1 * span, color=style.MUTED, linewidth=0.8, linestyle=":")
        jitter = np.random.default_rng(0).uniform(-0.03, 0.03, len(x)) * span
        x = np.where(np.isnan(cells), place + jitter, x)
    return np.asarray(x)
