"""All that a model fitted on a raw table knows, its summary, and the record that saves it."""

import calendar
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._linear.selection import Curve
from whyfit._linear.table.encoding import POOLED, LinearEncoding, LinearFactor
from whyfit._linear.table.reference import ColumnSummary, DummyColumns, LinearReference
from whyfit._parallel import spans
from whyfit._records.record import (
    Key,
    record,
    require,
    require_cells,
    require_positions,
    require_shape,
)
from whyfit._settings import rows_per_batch
from whyfit._table import DAY, Column, Schema, make_frame

_CYCLES = {"hour": 24, "weekday": 7, "month": 12}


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
    text_dates: tuple[int, ...] = ()  # the columns of dates that came as text
    reference: LinearReference | None = None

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
        names, encoding = self.schema.names, self.encoding
        labels = [names[at] for at in encoding.numbers]
        for at, code in zip(encoding.gaps, encoding.marked, strict=True):
            labels.append(f"{names[at]} {_mark_name(self.schema.columns[at], code)}")
        for factor in encoding.factors:
            column = self.schema.columns[factor.position]
            if len(factor.codes) == 2 and len(self.intercept) == 1:
                labels.append(
                    f"{column.name} = {_level_name(factor.part, column, factor.codes[1])}"
                )
            elif factor.part == "level":
                labels.append(f"{column.name} ({len(factor.codes)} levels)")
            else:
                labels.append(f"{column.name} ({factor.part})")
        return labels

    @cached_property
    def slot_effects(self) -> list[Floats]:
        """For each block after the numbers, what each of its slots adds: ``[slots, scores]``."""
        weights = np.split(self.weights, self.encoding.sizes.cumsum())[
            len(self.encoding.numbers) : -1
        ]
        return [own @ part for own, part in zip(self.encoding.patterns(), weights, strict=True)]

    def scores(self, values: Floats) -> Floats:
        encoding, effects = self.encoding, self.slot_effects
        by_score = self.weights[: len(encoding.numbers)].T.copy()
        scores = np.empty((len(values), len(self.intercept)))
        for span in spans(len(values), rows_per_batch(8 * (values.shape[1] + scores.shape[1]))):
            # Unlike BLAS, einsum adds in the same order for a row alone and in a batch.
            scores[span] = np.einsum("ij,kj->ik", encoding.standardised(values[span]), by_score)
            for own, slots in zip(effects, encoding.slots(values[span], self.schema), strict=True):
                scores[span] += own[slots]
        return np.asarray(scores + self.intercept)

    def terms(self, values: Floats) -> Floats:
        """What each column adds to the score; of several, to the mix of them that varies most."""
        encoding, terms = self.encoding, np.zeros(values.shape)
        mix = np.linalg.eigh(self.weights.T @ self.weights)[1][:, -1]
        mix *= np.sign(mix[np.abs(mix).argmax()])
        first = len(encoding.numbers)
        terms[:, encoding.numbers] = encoding.standardised(values) * (self.weights[:first] @ mix)
        slots = encoding.slots(values, self.schema)
        for at, effects, own in zip(encoding.owners[first:], self.slot_effects, slots, strict=True):
            terms[:, at] += (effects @ mix)[own]
        return terms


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
    marks = encoding.gaps, encoding.marked, encoding.gap_spreads, encoding.gap_counts
    for at, (position, code, spread, rows) in enumerate(zip(*marks, strict=True), first):
        name = _mark_name(columns[position], code)
        yield _Term(at, name, "against the mean", fit.weights[at] / spread, spread, rows)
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


def _mark_name(column: Column, code: float) -> str:
    if np.isnan(code):
        return "(missing)"
    return f"(code {column.show(code) if column.is_temporal else format(code, '.15g')})"


def _level_name(part: str, column: Column, code: int) -> str:
    if code <= 0:
        return "(rare)" if code == POOLED else "(missing)"
    if part == "level":
        return column.show(float(code - 1))
    if part == "hour":
        return f"{code - 1:02d}:00"
    return calendar.day_name[code - 1] if part == "weekday" else calendar.month_name[code]


def _check(fit: LinearFit) -> None:
    schema, encoding = fit.schema, fit.encoding
    _check_encoding(encoding, schema)
    classes = 2 if fit.classes is None else len(fit.classes)
    require(classes > 1, "it has too few classes")
    require(fit.classes is None or len(set(fit.classes) - {None}) == classes, "a class is missing")
    require_shape(fit, (int(encoding.sizes.sum()), 1 if classes == 2 else classes), "weights")
    require_shape(fit, (fit.alphas.size, len(encoding.sizes)), "path")
    require(np.isfinite(np.append(fit.weights, fit.intercept)).all(), "a weight is no number")
    require_positions(fit.text_dates, len(schema), "text_dates")
    special = fit.options.get("special") or {}
    require(isinstance(special, Mapping), "special is no mapping")
    for option in (fit.options.get("categorical"), special):
        schema.positions([] if option is None else option, "options")
    if fit.reference is not None:
        _check_reference(fit.reference, schema)


def _check_encoding(encoding: LinearEncoding, schema: Schema) -> None:
    require_positions([*encoding.owners, *encoding.special], len(schema), "the encoding")
    require(np.isfinite(encoding.means).all() and (encoding.spreads > 0).all(), "a scale is wrong")
    require(((encoding.gap_shares > 0) & (encoding.gap_shares < 1)).all(), "a share is wrong")
    for at in (*encoding.numbers, *encoding.gaps, *encoding.special):
        require(not schema.columns[at].is_categorical, f"{schema.names[at]!r} is no amount")
    for factor in encoding.factors:
        _check_factor(factor, schema.columns[factor.position])


def _check_factor(factor: LinearFactor, column: Column) -> None:
    counts = _CYCLES if column.kind == "date" else {"level": len(column.levels)}
    require(factor.part in counts and len(factor.codes) > 1, f"{column.name!r} has no such part")
    own = factor.codes[: len(factor.codes) - (factor.codes[-1] == POOLED)]
    require_positions(own, counts[factor.part] + 1, f"a level of {column.name!r}")
    sound = len(set(own)) == len(own) and (factor.shares >= 0).all()
    require(sound and np.isclose(factor.shares.sum(), 1), f"the levels of {column.name!r} disagree")


def _check_reference(reference: LinearReference, schema: Schema) -> None:
    require(0 < reference.rows <= 10**6, "its reference has no proper size")
    require_shape(reference, (len(schema),), "columns")
    require_positions(reference.correlated, len(schema), "correlated")
    require((np.abs(reference.correlation) < 1.001).all(), "a correlation is wrong")
    for dummies in reference.dummies:
        require_positions(dummies.columns, len(schema), "a dummy")
    for summary, column in zip(reference.columns, schema.columns, strict=True):
        shares = np.append(summary.label_shares, summary.amount_shares)
        sound = (shares >= 0).all() and np.isclose(shares.sum(), 1)
        require(sound, f"the shares of {column.name!r} do not add up")
        labels = summary.labels[summary.labels != len(column.levels)]
        require_cells(column, np.append(labels, summary.amounts))


record(
    LinearFit,
    "LinearFit",
    check=_check,
    schema=Schema,
    encoding=LinearEncoding,
    weights=Key(Floats, "_ scores"),
    intercept=Key(Floats, "scores"),
    classes=Key(Array | None, "_"),
    alpha=float,
    l1_ratio=float,
    dual_gap=float,
    alphas=Key(Floats, "alphas"),
    cv_losses=Key(Floats, "alphas _"),
    path=Key(Floats, "alphas blocks"),
    selected=Key(Floats | None, "blocks"),
    target=str,
    options=Mapping[str, Any],
    text_dates=tuple[int, ...],
    reference=LinearReference | None,
)
record(
    LinearEncoding,
    "LinearEncoding",
    numbers=Key(Ints, "numbers"),
    means=Key(Floats, "numbers"),
    spreads=Key(Floats, "numbers"),
    present=Key(Ints, "numbers"),
    gaps=Key(Ints, "gaps"),
    gap_shares=Key(Floats, "gaps"),
    gap_counts=Key(Ints, "gaps"),
    factors=tuple[LinearFactor, ...],
    gap_codes=Key(Floats | None, "gaps"),
    special=Mapping[int, tuple[float, ...]],
)
record(
    LinearFactor,
    "LinearFactor",
    position=int,
    part=str,
    codes=Key(Ints, "levels"),
    counts=Key(Ints, "levels"),
    shares=Key(Floats, "levels"),
    gaps_pooled=bool,
)
record(
    LinearReference,
    "LinearReference",
    rows=int,
    columns=tuple[ColumnSummary, ...],
    correlated=Key(Ints, "k"),
    correlation=Key(Floats, "k k"),
    dummies=tuple[DummyColumns, ...],
)
record(
    ColumnSummary,
    "ColumnSummary",
    labels=Key(Floats, "labels"),
    label_shares=Key(Floats, "labels"),
    amounts=Key(Floats, "bins"),
    amount_shares=Key(Floats, "bins"),
    median=float,
    step=float,
)
record(DummyColumns, "DummyColumns", columns=Key(Ints, "_"), full=bool)
