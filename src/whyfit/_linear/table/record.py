"""All that a model fitted on a raw table knows, and the record that saves it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._linear.selection import Curve
from whyfit._linear.table.encoding import POOLED, LinearEncoding, LinearFactor
from whyfit._linear.table.reference import ColumnSummary, DummyColumns, LinearReference
from whyfit._linear.table.target import POWERS
from whyfit._parallel import spans
from whyfit._predictor.adapter import Offsets
from whyfit._records.record import (
    Key,
    record,
    require,
    require_cells,
    require_positions,
    require_shape,
)
from whyfit._settings import rows_per_batch
from whyfit._table import Column, Schema

CYCLES = {"hour": 24, "weekday": 7, "month": 12}


@dataclass(frozen=True, eq=False, kw_only=True)
class TableFit(ABC):
    """What every model of a raw table knows. The encoding says how its columns are read."""

    schema: Schema
    encoding: LinearEncoding
    intercept: Floats
    classes: Array | None
    target: str = "y"
    options: Mapping[str, Any] = field(default_factory=dict)  # the estimator's, once it is saved
    text_dates: tuple[int, ...] = ()  # the columns of dates that came as text
    reference: LinearReference | None = None
    power: float = 0.0  # of the Tweedie deviance, if the link is the logarithm
    offset: int | None = None  # positions in the schema
    exposure: int | None = None
    rows: int = 0  # how many it was fitted on, where that is known

    @property
    def family(self) -> str:
        if self.classes is not None:
            return "binomial" if len(self.classes) == 2 else "multinomial"
        return next((name for name, power in POWERS.items() if power == self.power), "tweedie")

    @property
    def offsets(self) -> Offsets:
        return Offsets(tuple(range(len(self.schema))), self.offset, self.exposure)

    @property
    def quantity(self) -> str:
        """What the effects add up to."""
        if self.classes is None:
            return f"log of {self.target}" if self.power else self.target
        if len(self.classes) > 2:
            return f"the class scores of {self.target}"
        return f"log odds of {self.target} = {self.classes[1]}"

    @abstractmethod
    def columns_kept(self) -> list[int]:
        """The positions of the columns that have an effect."""

    @abstractmethod
    def scores(self, values: Floats) -> Floats:
        """``[rows, scores]``, offsets included, for a table's matrix."""

    @abstractmethod
    def terms(self, values: Floats) -> Floats:
        """What each column adds to the score; of several, to the mix of them that varies most."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearFit(TableFit):
    weights: Floats  # [inputs, scores], in the target's units or as scores of classes
    alpha: float
    l1_ratio: float
    dual_gap: float
    alphas: Floats
    cv_losses: Floats  # [alphas, folds]
    path: Floats  # [alphas, blocks], from `block_effects`
    selected: Floats | None  # each block's share of the bootstrap's resamples

    @property
    def curve(self) -> Curve:
        return Curve.of_folds(self.alphas, self.cv_losses)

    def columns_kept(self) -> list[int]:
        owners = self.encoding.owners.repeat(self.encoding.sizes)
        return sorted(set(owners[self.weights.any(axis=1)].tolist()))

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
        offsets = self.offsets.terms(self.schema, values, "X").sum(axis=1, keepdims=True)
        return np.asarray(scores + self.intercept + offsets)

    def terms(self, values: Floats) -> Floats:
        encoding, terms = self.encoding, np.zeros(values.shape)
        mix = np.linalg.eigh(self.weights.T @ self.weights)[1][:, -1]
        mix *= np.sign(mix[np.abs(mix).argmax()])
        first = len(encoding.numbers)
        terms[:, encoding.numbers] = encoding.standardised(values) * (self.weights[:first] @ mix)
        slots = encoding.slots(values, self.schema)
        for at, effects, own in zip(encoding.owners[first:], self.slot_effects, slots, strict=True):
            terms[:, at] += (effects @ mix)[own]
        terms[:, self.offsets.columns] = self.offsets.terms(self.schema, values)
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


def _check(fit: LinearFit) -> None:
    check_table_fit(fit)
    encoding = fit.encoding
    require_shape(fit, (int(encoding.sizes.sum()), len(fit.intercept)), "weights")
    require_shape(fit, (fit.alphas.size, len(encoding.sizes)), "path")
    require(np.isfinite(np.append(fit.weights, fit.intercept)).all(), "a weight is no number")


def check_table_fit(fit: TableFit) -> None:
    schema, encoding = fit.schema, fit.encoding
    _check_encoding(encoding, schema)
    classes = 2 if fit.classes is None else len(fit.classes)
    require(classes > 1, "it has too few classes")
    require(fit.classes is None or len(set(fit.classes) - {None}) == classes, "a class is missing")
    require_shape(fit, (1 if classes == 2 else classes,), "intercept")
    require_positions(fit.text_dates, len(schema), "text_dates")
    require_positions(fit.offsets.columns, len(schema), "the offset")
    require(fit.power == 0 or (1 <= fit.power <= 2 and fit.classes is None), "its power is wrong")
    by_column = [fit.options.get(name) or {} for name in ("special", "monotone", "penalty_factor")]
    require(all(isinstance(option, Mapping) for option in by_column), "an option is no mapping")
    for option in (fit.options.get("categorical"), *by_column):
        schema.positions([] if option is None else option, "options")
    if fit.reference is not None:
        _check_reference(fit.reference, schema)


def _check_encoding(encoding: LinearEncoding, schema: Schema) -> None:
    require_positions([*encoding.owners, *encoding.special], len(schema), "the encoding")
    require(np.isfinite(encoding.means).all() and (encoding.spreads > 0).all(), "a scale is wrong")
    require(((encoding.gap_shares > 0) & (encoding.gap_shares < 1)).all(), "a share is wrong")
    for at in (*encoding.numbers, *encoding.gaps, *encoding.special):
        require(schema.columns[at].kind != "category", f"{schema.names[at]!r} is no amount")
    for factor in encoding.factors:
        _check_factor(factor, schema.columns[factor.position])


def _check_factor(factor: LinearFactor, column: Column) -> None:
    counts = CYCLES if column.kind == "date" else {"level": len(column.levels)}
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
    power=float,
    offset=int | None,
    exposure=int | None,
    rows=int,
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
