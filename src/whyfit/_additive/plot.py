"""The terms as panels on one scale, strongest first."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from whyfit._additive.effect import effect_of
from whyfit._additive.record import AdditiveFit
from whyfit._additive.terms import sides_of
from whyfit._checks import counted, whole_number
from whyfit._confidence import Z_95
from whyfit._effects.result import Effect
from whyfit._plots import style

_PANEL_WIDTH, _PANEL_HEIGHT, _ACROSS = 4.2, 2.9, 3
_LEVEL_HEIGHT, _LEVEL_LETTERS = 0.16, 18
_MOST_CLASSES = 4


class _Range(NamedTuple):
    low: float
    high: float
    reach: float  # of the maps' colours


def draw_term(fit: AdditiveFit, term: Any, label: Any, top: int, ax: Any) -> Any:
    """One term, on the scale of the `top` strongest."""
    effect = effect_of(fit, term, label)
    return _draw(effect, _range_of([effect, *_strongest(fit, [label], top)]), ax)


def draw_terms(fit: AdditiveFit, label: Any, top: int) -> Any:
    """The strongest terms in rows; or with several classes and no label, a class in each column."""
    from matplotlib import pyplot  # a report has figures of its own, and needs no backend

    if not fit.parts:
        raise ValueError("The model has no terms to draw: no column had evidence of an effect.")
    by_class = label is None and fit.classes is not None and 2 < len(fit.classes) <= _MOST_CLASSES
    labels = fit.classes.tolist() if by_class and fit.classes is not None else [label]
    effects = _strongest(fit, labels, top)
    across = len(labels) if by_class else 2 if len(effects) == 4 else min(_ACROSS, len(effects))
    rows = [effects[at : at + across] for at in range(0, len(effects), across)]
    heights = [max(map(_height, row)) for row in rows]
    size = _PANEL_WIDTH * across, sum(heights) + 0.5
    figure = pyplot.figure(figsize=size, layout="constrained")
    panels = figure.add_gridspec(len(rows), across, height_ratios=heights)
    shared, axes = _range_of(effects), np.empty(len(effects), object)
    for at, effect in enumerate(effects):
        # A grid of its own, so that one panel's long labels do not squeeze the others. In a
        # subfigure, `ax.figure` would have no `savefig`.
        axes[at] = ax = _draw(effect, shared, panels[at].subgridspec(1, 1).subplots())
        if len(effect.features) == 1:
            _shorten(effect, ax)
    shown = counted(len(fit.parts), "term")
    shown = f"the strongest {top} of {shown}" if top < len(fit.parts) else shown
    title = f"Model of {style.plain(fit.target, 24)}: {shown}"
    title += "\nOn one scale, with 95% intervals. Brackets count rows."
    figure.suptitle(title, x=0.005, ha="left", fontsize=style.TEXT_SIZE + 1, color=style.INK)
    return axes


def _strongest(fit: AdditiveFit, labels: Sequence[Any], top: int) -> list[Effect]:
    terms = fit.parts[: whole_number("top", top)]
    return [effect_of(fit, sides_of(fit, term), label) for term in terms for label in labels]


def _height(effect: Effect) -> float:
    sides = range(len(effect.features))
    levels = max(0 if effect._has_amounts(at) else len(effect._points_drawn(at)) for at in sides)
    return max(_PANEL_HEIGHT, 0.9 + _LEVEL_HEIGHT * levels)


def _range_of(effects: Sequence[Effect]) -> _Range:
    """Room for every curve and level, and for their bands unless those would dwarf them.

    The colours span the same, and most of each pair. A few thin cells do not set them.
    """
    singles = [effect for effect in effects if len(effect.features) == 1]
    values = np.concatenate([[0.0], *(effect.values for effect in singles)])
    reach = Z_95 * np.concatenate([[0.0], *(effect.std_error for effect in singles)])
    room = float(np.ptp(values)) or 1.0
    low = max((values - reach).min(), values.min() - room / 4)
    high = min((values + reach).max(), values.max() + room / 4)
    pairs = [effect for effect in effects if len(effect.features) == 2]
    sizes = [3 * np.sqrt((pair.shares * pair.values**2).sum()) for pair in pairs]
    # The rug lies below the lowest band.
    return _Range(low - 0.12 * room, high + 0.04 * room, max([np.abs(values).max(), *sizes]))


def _draw(effect: Effect, shared: _Range, ax: Any) -> Any:
    is_pair, zero = len(effect.features) == 2, {"color": style.MUTED, "lw": 0.8, "zorder": 1}
    ax = effect._draw("heatmap" if is_pair else None, ax, shared.reach)
    if not is_pair:
        is_curve = effect._has_amounts(0)
        (ax.axhline if is_curve else ax.axvline)(0, **zero)
        (ax.set_ylim if is_curve else ax.set_xlim)(shared.low, shared.high)
    title = " × ".join(style.plain(name, 48 // len(effect.features)) for name in effect.features)
    ax.set_title(title, fontsize=style.TEXT_SIZE + 1, color=style.INK, loc="left")
    return ax


def _shorten(effect: Effect, ax: Any) -> None:
    """A small panel leaves to the figure's title what its intervals and counts are."""
    if effect._has_amounts(0):
        ax.set_xlabel(ax.get_xlabel().removesuffix(" (95% band)"))
        return
    drawn = effect._points_drawn(0)
    texts = style.distinct(effect._shown(0, drawn), _LEVEL_LETTERS)
    ax.set_yticklabels([f"{t} ({n:,})" for t, n in zip(texts, effect.counts[drawn], strict=True)])
    style.name_axes(ax, x=effect._scale(is_level=False, is_rate=False).words)
    ax.set_ylabel(ax.get_ylabel().removeprefix(style.plain(effect.features[0])).strip(" ()"))
