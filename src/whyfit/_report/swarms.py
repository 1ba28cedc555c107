"""In which direction each column acts: a dot for each row's effect, and that in words."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.stats import rankdata

from whyfit._arrays import Floats
from whyfit._report import marks, plot
from whyfit._report.blocks import Bar, Bars
from whyfit._report.brief import Brief
from whyfit._report.marks import SIDE, Span
from whyfit._results.attribution import Attribution
from whyfit._results.plot_swarms import spread
from whyfit._table import Column

_COLUMNS, _DOTS = 8, 250
_ONE_WAY = 0.5  # the share of the effects' variance by which one direction must fit better
_KINDS = {
    "down": "low value",
    "grey": "middling, or a category",
    "up": "high value",
    "none": "missing",
}


def swarms(brief: Brief, caption: str, why: Attribution) -> Bars:
    made, sizes = why.provenance, np.abs(why.values).mean(axis=0)
    span, rows, used = Span.of(0, why.values, margin=0.02), [], set()
    for at in np.argsort(-sizes, kind="stable")[: min(_COLUMNS, np.count_nonzero(sizes) or 1)]:
        effects, kinds, note = why.values[:, at], np.full(len(why), "grey"), ""
        if len(why._columns[at]) == 1:
            [position] = why._columns[at]
            column, cells = why._rows.schema.columns[position], why._rows.values[:, position]
            known = ~np.isnan(cells)
            kinds[~known] = "none"
            if column.is_categorical or _is_coded(brief, column, cells[known]):
                note = _extremes(brief, column, cells[known], effects[known])
            elif len(np.unique(cells[known])) > 1:
                ranks = rankdata(cells[known])
                thirds = np.digitize((ranks - ranks.min()) / np.ptp(ranks), [1 / 3, 2 / 3])
                kinds[known] = np.array([*_KINDS])[thirds]
                note = _direction(ranks, effects[known])
        # Evenly through the sorted effects, so that both extremes are there.
        shown = np.argsort(effects)[np.linspace(0, len(why) - 1, min(len(why), _DOTS)).astype(int)]
        shown = np.random.default_rng(0).permutation(shown)
        x, kinds = span(effects[shown]), kinds[shown]
        y = SIDE * (0.5 + spread(x, 2 * SIDE))
        drawn = [marks.dots(f"small {kind}", x[kinds == kind], y[kinds == kind]) for kind in _KINDS]
        name, zero = brief.friendly(why.features[at]), marks.upright("zero", span(0))
        rows.append(Bar(name, "", [zero, *drawn], note, "swarm"))
        used |= set(kinds)
    axis = plot.axis(
        brief.named(made.effect_on, made), span, "factor" if made.in_factors else "number"
    )
    legend = [key for key in _KINDS.items() if key[0] in used]
    return Bars(caption, axis.words, rows, plot.thinned(axis.ticks, plot.BAR_ROOM), legend)


def _direction(ranks: Floats, effects: Floats) -> str:
    """By the effects' sizes. Their ranks would let a flat stretch's ripples hide a steep rise."""
    if not np.ptp(effects):
        return ""
    effects = (effects - effects.mean()) / np.ptp(effects)
    _, which, rows = np.unique(ranks, return_inverse=True, return_counts=True)
    means = np.bincount(which, effects) / rows
    rising, falling = (
        rows @ isotonic_regression(means, weights=rows, increasing=way).x ** 2 / (effects @ effects)
        for way in (True, False)
    )
    if abs(rising - falling) < _ONE_WAY:
        return "no single direction"
    return f"high values tend to {'raise' if rising > falling else 'lower'} it"


def _is_coded(brief: Brief, column: Column, cells: Floats) -> bool:
    """Whether the reader has a word for each of these numbers."""
    words = brief.levels(column.name)
    return bool(words) and all(column.show(cell) in words for cell in np.unique(cells))


def _extremes(brief: Brief, column: Column, cells: Floats, effects: Floats) -> str:
    if column.is_categorical:
        named = brief.rare.may_name(column)[cells.astype(np.intp)]
        cells, effects = cells[named], effects[named]
    values, which, rows = np.unique(cells, return_inverse=True, return_counts=True)
    means = np.bincount(which, effects) / rows
    if len(values) < 2 or not np.ptp(means):
        return ""
    ends = values[[means.argmin(), means.argmax()]]
    low, high = (brief.cell(column.name, column.show(cell)) for cell in ends)
    return f"lowest for {low}; highest for {high}"
