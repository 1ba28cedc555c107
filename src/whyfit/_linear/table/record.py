"""All that a model fitted on a raw table knows, and its summary in the table's own terms."""

import calendar
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._linear.selection import Curve
from whyfit._linear.table_encoding import POOLED, LinearEncoding, LinearFactor
from whyfit._results.saving import savable
from whyfit._table import DAY, Column, Schema, make_frame


@savable
@dataclass(frozen=True, eq=False)
class LinearFit:
    schema: Schema
    encoding: LinearEncoding
    weights: Floats  # [inputs, scores], in the target's units or as scores of classes
    intercept: Floats
    classes: Array | None
    alpha: float
    l1_ratio: float
    dual_gap: float
    alphas: Floats
    cv_losses: Floats  # [alphas, folds]
    path: Floats  # [alphas, blocks], from `block_effects`
    selected: Floats | None  # each block's share of the bootstrap's resamples
    target: str = "y"
    options: Mapping[str, Any] = field(default_factory=dict)  # the estimator's, once it is saved

    @property
    def curve(self) -> Curve:
        return Curve.of_folds(self.alphas, self.cv_losses)

    @property
    def quantity(self) -> str:
        """What the effects add up to."""
        if self.classes is None:
            return self.target
        if len(self.classes) > 2:
            return f"the class scores of {self.target}"
        return f"log odds of {self.target} = {self.classes[1]}"

    def columns_kept(self) -> list[int]:
        owners = self.encoding.owners.repeat(self.encoding.sizes)
        return sorted(set(owners[self.weights.any(axis=1)].tolist()))

    def block_labels(self) -> list[str]:
        names, singles = self.schema.names, len(self.encoding.numbers) + len(self.encoding.gaps)
        labels = [
            names[at] if part == "value" else f"{names[at]} ({part})"
            for at, part in self.encoding.block_names
        ]
        for block, factor in enumerate(self.encoding.factors, singles):
            column = self.schema.columns[factor.position]
            if len(factor.codes) == 2 and len(self.intercept) == 1:
                labels[block] = (
                    f"{column.name} = {_level_name(factor.part, column, factor.codes[1])}"
                )
            elif factor.part == "level":
                labels[block] = f"{column.name} ({len(factor.codes)} levels)"
        return labels


def block_effects(encoding: LinearEncoding, weights: Floats) -> Floats:
    """The standard deviation of each block's term. It has a sign where it has a direction."""
    first = len(encoding.numbers) + len(encoding.gaps)
    effects = (
        weights[:first, 0] if weights.shape[1] == 1 else np.linalg.norm(weights[:first], axis=1)
    )
    spreads = []
    for factor in encoding.factors:
        own = weights[first : (first := first + len(factor.codes))] / factor.scale
        spread = np.sqrt((factor.shares @ (own - factor.shares @ own) ** 2).sum())
        spreads.append(-spread if own.size == 2 and own[1, 0] < own[0, 0] else spread)
    return np.concatenate((effects, spreads))


class _Term(NamedTuple):
    block: int
    level: Any
    unit: str
    effect: Floats  # one for each score
    spread: float
    rows: int


def summarise(fit: LinearFit, dropped: bool) -> Any:
    """One row for each term and score. The strongest column comes first."""
    encoding, width = fit.encoding, fit.weights.shape[1]
    effects = block_effects(encoding, fit.weights)
    strength = np.bincount(encoding.owners, effects**2, len(fit.schema))
    terms = [term for term in _terms(fit) if dropped or effects[term.block]]
    owners = [int(encoding.owners[term.block]) for term in terms]
    if dropped:
        unusable = sorted(set(range(len(fit.schema))) - set(owners))
        terms += [_Term(-1, "", "not usable", np.zeros(width), 0.0, 0)] * len(unusable)
        owners += unusable
    order = sorted(range(len(terms)), key=lambda at: (-strength[owners[at]], owners[at]))
    rows = [terms[at] for at in order for _ in range(width)]
    effect = np.array([terms[at].effect for at in order]).ravel() + 0.0
    columns: dict[str, Any] = {
        "column": [fit.schema.names[owners[at]] for at in order for _ in range(width)],
        "level": [term.level for term in rows],
    }
    if fit.classes is not None and width > 1:
        columns["class"] = np.tile(fit.classes, len(terms))
    columns["effect"] = effect
    if fit.classes is not None:
        with np.errstate(over="ignore"):
            columns["odds_ratio"] = np.exp(effect)
    columns["unit"] = [term.unit for term in rows]
    columns["standardized_effect"] = effect * np.array([term.spread for term in rows])
    columns["rows"] = np.array([term.rows for term in rows], int)
    if fit.selected is not None:
        blocks = np.array([term.block for term in rows], int)
        columns["selection_frequency"] = np.append(fit.selected, 0.0)[blocks]
    return make_frame(columns)


def _terms(fit: LinearFit) -> Iterator[_Term]:
    encoding, columns = fit.encoding, fit.schema.columns
    for at, position in enumerate(encoding.numbers):
        temporal = columns[position].is_temporal
        spread = encoding.spreads[at] / (DAY if temporal else 1)
        unit = "per day" if temporal else "per unit"
        yield _Term(at, "", unit, fit.weights[at] / spread, spread, encoding.present[at])
    first = len(encoding.numbers)
    for at, (spread, rows) in enumerate(
        zip(encoding.gap_spreads, encoding.gap_counts, strict=True), first
    ):
        yield _Term(at, "(missing)", "against the mean", fit.weights[at] / spread, spread, rows)
    first += len(encoding.gaps)
    for block, factor in enumerate(encoding.factors, first):
        own = fit.weights[first : (first := first + len(factor.codes))] / factor.scale
        yield from _levels(block, factor, columns[factor.position], own)


def _levels(block: int, factor: LinearFactor, column: Column, own: Floats) -> Iterator[_Term]:
    """Levels are compared with the commonest one, and True with False."""
    names = [_level_name(factor.part, column, code) for code in factor.codes]
    base = int(np.where(factor.codes > 0, factor.counts, 0).argmax())
    if column.kind == "boolean" and "False" in names:
        base = names.index("False")
    spreads = np.sqrt(factor.shares * (1 - factor.shares))
    for at in sorted(range(len(names)), key=lambda at: (at != base, factor.codes[at] <= 0)):
        unit = "reference" if at == base else f"against {names[base]}"
        yield _Term(block, names[at], unit, own[at] - own[base], spreads[at], factor.counts[at])


def _level_name(part: str, column: Column, code: int) -> str:
    if code <= 0:
        return "(rare)" if code == POOLED else "(missing)"
    if part == "level":
        return column.show(float(code - 1))
    if part == "hour":
        return f"{code - 1:02d}:00"
    return calendar.day_name[code - 1] if part == "weekday" else calendar.month_name[code]
