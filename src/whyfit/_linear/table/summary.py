"""A fitted model's effects, in the table's own columns, levels and units."""

import calendar
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._linear.table.encoding import POOLED, LinearFactor
from whyfit._linear.table.record import LinearFit, block_effects
from whyfit._table import DAY, Column, make_frame

INTERCEPT = "(intercept)"


class _Term(NamedTuple):
    block: int
    level: Any
    unit: str
    effect: Floats  # one for each score
    spread: float
    rows: int


def summarise(fit: LinearFit, dropped: bool) -> Any:
    """One row for each term and score. The strongest column comes first, the intercept last."""
    encoding, width = fit.encoding, fit.weights.shape[1]
    effects = block_effects(encoding, fit.weights)
    strength = np.bincount(encoding.owners, effects**2, len(fit.schema))
    terms = [term for term in _terms(fit) if dropped or effects[term.block]]
    owners = [int(encoding.owners[term.block]) for term in terms]
    if dropped:
        unusable = sorted(set(range(len(fit.schema))) - {*owners, *fit.offsets.columns})
        terms += [_Term(-1, "", "not usable", np.zeros(width), 0.0, 0)] * len(unusable)
        owners += unusable
    order = sorted(range(len(terms)), key=lambda at: (-strength[owners[at]], owners[at]))
    names = [*(fit.schema.names[owners[at]] for at in order), INTERCEPT]
    unit = "at zero and the reference levels"
    if fit.exposure is not None:
        unit += f", per unit of {fit.schema.names[fit.exposure]}"
    terms = [*(terms[at] for at in order), _Term(-1, "", unit, origin(fit), 0.0, fit.rows)]
    rows = [term for term in terms for _ in range(width)]
    effect = np.array([term.effect for term in terms]).ravel() + 0.0
    columns: dict[str, Any] = {
        "column": [name for name in names for _ in range(width)],
        "level": [term.level for term in rows],
    }
    if fit.classes is not None and width > 1:
        columns["class"] = np.tile(fit.classes, len(terms))
    columns["effect"] = effect
    if fit.classes is not None or fit.power:
        with np.errstate(over="ignore"):
            columns["factor" if fit.power else "odds_ratio"] = np.exp(effect)
    columns["unit"] = [term.unit for term in rows]
    columns["standardized_effect"] = effect * np.array([term.spread for term in rows])
    columns["rows"] = np.array([term.rows for term in rows], int)
    if fit.selected is not None:
        blocks = np.array([term.block for term in rows], int)
        columns["selection_frequency"] = np.append(fit.selected, 0.0)[blocks]
        columns["selection_frequency"][-width:] = 1.0
    return make_frame(columns)


def _terms(fit: LinearFit) -> Iterator[_Term]:
    encoding, columns = fit.encoding, fit.schema.columns
    for at, position in enumerate(encoding.numbers):
        temporal = columns[position].is_temporal
        spread = encoding.spreads[at] / (DAY if temporal else 1)
        unit = "per day" if temporal else "per unit"
        yield _Term(at, "", unit, fit.weights[at] / spread, spread, encoding.present[at])
    first = len(encoding.numbers)
    marks = encoding.gaps, encoding.marked, encoding.gap_spreads, encoding.gap_counts
    for at, (position, code, spread, rows) in enumerate(zip(*marks, strict=True), first):
        name = _mark_name(columns[position], code)
        yield _Term(at, name, "against the mean", fit.weights[at] / spread, spread, rows)
    first += len(encoding.gaps)
    for block, factor in enumerate(encoding.factors, first):
        own = fit.weights[first : (first := first + len(factor.codes))] / factor.scale
        yield from _levels(block, factor, columns[factor.position], own)


def _reference_level(factor: LinearFactor, column: Column) -> int:
    """Levels are compared with the commonest one, and True with False."""
    if column.kind == "boolean" and 1 in factor.codes:
        return int(np.argmax(factor.codes == 1))
    return int(np.where(factor.codes > 0, factor.shares, 0).argmax())


def _levels(block: int, factor: LinearFactor, column: Column, own: Floats) -> Iterator[_Term]:
    names = [level_name(factor.part, column, code) for code in factor.codes]
    base = _reference_level(factor, column)
    spreads = np.sqrt(factor.shares * (1 - factor.shares))
    for at in sorted(range(len(names)), key=lambda at: (at != base, factor.codes[at] <= 0)):
        unit = "reference" if at == base else f"against {names[base]}"
        yield _Term(block, names[at], unit, own[at] - own[base], spreads[at], factor.counts[at])


def _mark_name(column: Column, code: float) -> str:
    if np.isnan(code):
        return "(missing)"
    return f"(code {column.show(code) if column.is_temporal else format(code, '.15g')})"


def level_name(part: str, column: Column, code: int) -> str:
    if code <= 0:
        return "(rare)" if code == POOLED else "(missing)"
    if part == "level":
        return column.show(float(code - 1))
    if part == "hour":
        return f"{code - 1:02d}:00"
    return calendar.day_name[code - 1] if part == "weekday" else calendar.month_name[code]


def origin(fit: LinearFit) -> Floats:
    """The scores of a row whose numbers are all 0 and whose levels are the references."""
    encoding, first = fit.encoding, len(fit.encoding.numbers)
    scores = fit.intercept - (encoding.means / encoding.spreads) @ fit.weights[:first]
    columns = fit.schema.columns
    bases = [_reference_level(f, columns[f.position]) for f in encoding.factors]
    for effects, slot in zip(fit.slot_effects, [0] * len(encoding.gaps) + bases, strict=True):
        scores = scores + effects[slot]
    return np.asarray(scores)


def block_labels(fit: LinearFit) -> list[str]:
    names, encoding = fit.schema.names, fit.encoding
    labels = [names[at] for at in encoding.numbers]
    for at, code in zip(encoding.gaps, encoding.marked, strict=True):
        labels.append(f"{names[at]} {_mark_name(fit.schema.columns[at], code)}")
    for factor in encoding.factors:
        column = fit.schema.columns[factor.position]
        if len(factor.codes) == 2 and len(fit.intercept) == 1:
            labels.append(f"{column.name} = {level_name(factor.part, column, factor.codes[1])}")
        elif factor.part == "level":
            labels.append(f"{column.name} ({len(factor.codes)} levels)")
        else:
            labels.append(f"{column.name} ({factor.part})")
    return labels
