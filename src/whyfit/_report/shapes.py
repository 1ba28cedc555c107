"""How the prediction changes with the leading columns, alone and in pairs."""

from itertools import permutations
from typing import Any

import numpy as np

from whyfit._effects.h_statistic import h_statistic
from whyfit._effects.partial_dependence import partial_dependence
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._report.blocks import Block, Figure, Grid
from whyfit._report.brief import MORE_ROWS, Brief, Subject, in_words
from whyfit._report.effect_figures import figures
from whyfit._report.reliance import Reliance
from whyfit._results.attribution import signed
from whyfit._table import show_number

_CURVES = 5
_LEVELS = {1: 50, 2: 20}  # along each axis, by the number of columns
_COLUMNS_PAIRED = 8
_PAIRS_LISTED = 6
_PAIRS_DRAWN = 2
_BACKGROUND_FOR_PAIRS = 300


def effects(brief: Brief, lead: Reliance) -> list[Block]:
    if lead.subject.lacks_reference:
        return [Block(text=MORE_ROWS)]
    drawn: list[Figure] = []
    schema, unnamed, pooled = lead.subject.model.schema, [], False
    for column, label in lead.leading_columns(_CURVES):
        grid, name = _grid(brief, lead.subject, column, _LEVELS[1]), brief.friendly(column)
        if grid == []:
            unnamed.append(name)
            continue
        pooled |= grid is not None
        if keys := brief.codes(schema.columns[schema.position(column)]):
            name += f" ({'; '.join(keys)})"
        found = []
        for one in brief.subjects:
            p = one.readable(label)
            effect = partial_dependence(p, column, grid=grid, random_state=brief.seed)
            found.append(brief.worded(brief.made("Effects", one, effect)))
        drawn += figures(brief, [f"{name}, in the {one.name}" for one in brief.subjects], found)
    text = "Levels that only a few customers have are not shown." * pooled
    if unnamed:
        text += f" Too few reference rows share any level of {in_words(unnamed)} to name it."
    return [Block("", text.strip(), figures=drawn)]


def _grid(brief: Brief, subject: Subject, name: str, most: int) -> list[Any] | None:
    """The commonest levels that may be named; None if no model's usual grid has a rare one."""
    column = subject.model.schema.columns[subject.model.schema.position(name)]
    if not any(_has_rare(brief, one.model, name) for one in brief.subjects):
        return None
    cells = subject.model.data[:, subject.model.schema.position(name)]
    counts = np.bincount(column.codes(cells), subject.model.weights, len(column.levels) + 1)
    named = np.flatnonzero(brief.rare.may_name(column) & (counts[:-1] > 0))
    kept = np.sort(named[np.argsort(-counts[named], kind="stable")[:most]])
    return [column.levels[at] for at in kept] + [None] * bool(len(kept) and counts[-1])


def _has_rare(brief: Brief, model: BoundModel, name: str) -> bool:
    at = model.schema.position(name)
    rare = np.flatnonzero(~brief.rare.may_name(model.schema.columns[at]))
    return bool(np.isin(model.data[:, at], rare).any())


def interactions(brief: Brief, one: Reliance) -> Block:
    leading, subject = one.leading_columns(_COLUMNS_PAIRED), one.subject
    if subject.lacks_reference:
        return Block(text=MORE_ROWS)
    if len(leading) < 2:
        return Block(text=f"Fewer than two columns move the {subject.name}'s predictions here.")
    columns, label = [column for column, _ in leading], leading[0][1]
    p = subject.p.replace(label=label)
    model = bind(p)
    if choose_route(model, model.data[:64], only="linear", additive=True).structure:
        return Block(text=f"The {subject.name} has no interactions: each column acts on its own.")
    pairs = h_statistic(
        p,
        features=columns,
        pairwise=True,
        normalize=False,
        background=_BACKGROUND_FOR_PAIRS if len(model.data) > _BACKGROUND_FOR_PAIRS else None,
        random_state=brief.seed,
    )
    brief.made("Interactions", subject, pairs)
    strongest = one.sizes(label).max()
    order = np.argsort(-pairs.values)[:_PAIRS_LISTED]
    order = order[pairs.values[order] > 1e-6 * strongest]
    if not len(order):
        return Block(text=f"The {subject.name}'s leading columns do not interact.")
    by_name = {" × ".join(pair): pair for pair in permutations(columns, 2)}
    listed = [by_name[pairs.features[at]] for at in order]
    names = [" × ".join(map(brief.friendly, pair)) for pair in listed]
    made = pairs.provenance
    rows = [
        [
            name,
            signed(size, True) if made.in_factors else show_number(size, 2),
            f"{size / strongest:.0%}",
        ]
        for name, size in zip(names, pairs.values[order], strict=True)
    ]
    header = [
        "Pair",
        "Typical joint factor" if made.in_factors else f"Joint {brief.named(made.effect_on, made)}",
        "Against the top column's effect",
    ]
    drawn: list[Figure] = []
    for name, pair in zip(names[:_PAIRS_DRAWN], listed, strict=False):
        grids = [_grid(brief, subject, column, _LEVELS[2]) for column in pair]
        if [] not in grids:
            p = subject.readable(label)
            surface = partial_dependence(p, pair, grid=grids, random_state=brief.seed)
            surface = brief.worded(brief.made("Interactions", subject, surface))
            drawn += figures(brief, [f"{name}, in the {subject.name}"], [surface])
    text = (
        f"In the {subject.name}, these pairs of its {len(columns)} leading columns do most "
        "together, beyond what each does alone."
    )
    return Block("", text, Grid(header, rows), drawn)
