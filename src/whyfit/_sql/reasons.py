"""Reason codes in SQL: each column's Shapley value, pooled by code and ranked.

Against reference rows, a term of one column gives it the term less its mean. A pair ``f(a, b)``
gives ``a`` half of ``f(a, b) - E f + E f(a, .) - E f(., b)``, and ``b`` the rest.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._masking.players import Players
from whyfit._records.provenance import Provenance
from whyfit._results.wording import Wording
from whyfit._sql.columns import Columns
from whyfit._sql.query import Query, case, joined
from whyfit._sql.terms import Term

_ROUNDING = 1e-12  # of a row's effects and the baseline together, as in `whyfit.reasons`


class Request(NamedTuple):
    top: int
    direction: str
    score: int  # the one that is explained
    sign: int  # -1 for the first of two classes
    reference: Floats
    players: Players
    wording: Any


def reason_codes(
    columns: Columns, terms: Sequence[Term], named: Sequence[str], intercept: float, ask: Request
) -> list[str]:
    """An expression for each rank. `named` holds the terms' values for the explained score."""
    query, sql = columns.query, columns.query.dialect
    means = [term.mean(ask.reference, ask.score) for term in terms]
    effects = _shapley_values(columns, terms, named, means, ask)
    factors = _pooled(columns, effects, ask)
    if not factors:
        return [sql.level.format("NULL")] * ask.top
    total = joined(" + ", [f"ABS({effect})" for effect in effects.values()])
    baseline = sql.literal(abs(intercept + sum(means)))
    rounding = query.let("rounding", f"{sql.literal(_ROUNDING)} * ({total} + {baseline})")
    size = {"both": "ABS({})", "raises": "{}", "lowers": "-{}"}[ask.direction]
    sizes, codes = [size.format(factor) for factor in factors.values()], []
    for pick in _ranked(query, sizes, rounding, min(ask.top, len(factors))):
        codes.append(case((f"{pick} = {at}", sql.literal(code)) for at, code in enumerate(factors)))
    return codes + [sql.level.format("NULL")] * (ask.top - len(codes))


def _shapley_values(
    columns: Columns, terms: Sequence[Term], named: Sequence[str], means: list[float], ask: Request
) -> dict[int, str]:
    """By player, for those that have a term."""
    query, parts = columns.query, defaultdict(list)
    for term, name, mean in zip(terms, named, means, strict=True):
        owners = [int(ask.players.of_column[axis.position]) for axis in term.axes]
        centred = f"({name} - {query.dialect.literal(mean)})"
        if owners[0] == owners[-1]:
            parts[owners[0]].append(centred)
            continue
        table, margins = term.values[..., ask.score], []
        for axis, other, own in zip(term.axes, term.axes[::-1], (table, table.T), strict=True):
            shares = np.bincount(other.cells(ask.reference), minlength=own.shape[1])
            margins.append(query.lookup(own @ shares / shares.sum(), columns.cell(axis)))
        lean = query.let("lean", " - ".join(margins))
        parts[owners[0]].append(f"({centred} + {lean}) / 2")
        parts[owners[1]].append(f"({centred} - {lean}) / 2")
    sign = "-" * (ask.sign < 0)
    return {at: query.let("effect", f"{sign}({joined(' + ', parts[at])})") for at in sorted(parts)}


def _pooled(columns: Columns, effects: Mapping[int, str], ask: Request) -> dict[str, str]:
    """What each code stands for in a row. Features with the same two codes are netted first."""
    query, members = columns.query, ask.players.columns
    words = Wording(ask.wording, columns.schema, ask.players.names, Provenance(algorithm="sql"))
    twins: dict[tuple[str, str], list[str]] = defaultdict(list)
    parts: dict[str, list[str]] = {}
    for at, effect in effects.items():
        raises, lowers, missing = words.codes(ask.players.names[at])
        for code in (raises, lowers):  # in the columns' order, which breaks ties
            parts.setdefault(code, [])
        if missing is not None:
            gaps = [f"{columns.value(position)} IS NULL" for position in members[at]]
            empty = query.let("empty", joined(" AND ", gaps))
            parts.setdefault(missing, []).append(case([(empty, effect)], 0))
            effect = case([(empty, 0)], effect)
        twins[raises, lowers].append(effect)
    for (raises, lowers), own in twins.items():
        net = query.let("effect", joined(" + ", own))
        if raises == lowers:
            parts[raises].append(net)
        else:
            parts[raises].append(case([(f"{net} > 0", net)], 0))
            parts[lowers].append(case([(f"{net} < 0", net)], 0))
    return {code: query.let("factor", joined(" + ", own)) for code, own in parts.items()}


def _ranked(query: Query, sizes: Sequence[str], least: str, top: int) -> list[str]:
    """The positions of the largest sizes above `least`; -1 where a row has no more."""
    picks: list[str] = []
    for _ in range(top):
        taken = ", ".join(picks)
        left = [case([(f"{at} IN ({taken})", 0)] * bool(picks), s) for at, s in enumerate(sizes)]
        best = query.let("largest", joined(", ", left, query.dialect.greatest))
        found = ((f"{size} = {best}", at) for at, size in enumerate(left))
        picks.append(query.let("pick", case([(f"{best} <= {least}", -1), *found], -1)))
    return picks
