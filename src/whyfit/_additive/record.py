"""All that a fitted additive model knows, and the record that saves it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfit._additive.cells import AdditiveAxis, size_of
from whyfit._arrays import Array, Floats, Ints
from whyfit._linear.table.encoding import LinearEncoding
from whyfit._linear.table.record import TableFit, check_table_fit
from whyfit._linear.table.reference import LinearReference
from whyfit._parallel import spans
from whyfit._records.record import Key, record, require, require_positions, require_shape
from whyfit._settings import rows_per_batch
from whyfit._table import Schema


@dataclass(frozen=True, eq=False)
class AdditiveTerm:
    """A table over the cells of one axis, or over the coarse cells of two."""

    axes: tuple[int, ...]  # in the fit's axes
    values: Floats  # [cells, scores] or [cells, cells, scores], on the scale of the link
    std_error: Floats  # as values: the posterior's standard deviation
    shares: Floats  # [cells] or [cells, cells], of the training weight
    counts: Ints  # as shares, of the training rows
    freedom: float  # how many free numbers it amounts to

    @property
    def spread(self) -> float:
        """Its standard deviation over the training rows, summed in square over the scores."""
        return float(np.sqrt((self.shares * (self.values**2).sum(axis=-1)).sum()))


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditiveFit(TableFit):
    axes: tuple[AdditiveAxis, ...]  # only those that a term uses
    parts: tuple[AdditiveTerm, ...]  # strongest first

    def columns_kept(self) -> list[int]:
        return sorted({axis.position for axis in self.axes})

    def _looked_up(self, values: Floats) -> Iterator[Floats]:
        """What each term adds to these rows, ``[rows, scores]``."""
        cells = [axis.cells(values, self.encoding, self.schema) for axis in self.axes]
        for term in self.parts:
            if len(term.axes) == 1:
                yield term.values[cells[term.axes[0]]]
            else:
                yield term.values[tuple(self.axes[at].coarse[cells[at]] for at in term.axes)]

    def scores(self, values: Floats) -> Floats:
        scores = self.intercept + self.offsets.terms(self.schema, values, "X").sum(1, keepdims=True)
        for span in spans(len(values), rows_per_batch(values.shape[1] + 4 * scores.shape[1])):
            for own in self._looked_up(values[span]):
                scores[span] += own
        return np.asarray(scores)

    def terms(self, values: Floats) -> Floats:
        terms, width = np.zeros(values.shape), len(self.intercept)
        spreads = np.zeros((width, width))
        for term in self.parts:
            flat = term.values.reshape(-1, width)
            spreads += (flat.T * term.shares.ravel()) @ flat
        mix = np.linalg.eigh(spreads)[1][:, -1]
        mix *= np.sign(mix[np.abs(mix).argmax()])
        for term, own in zip(self.parts, self._looked_up(values), strict=True):
            if len(term.axes) == 1:
                terms[:, self.axes[term.axes[0]].position] += own @ mix
        terms[:, self.offsets.columns] = self.offsets.terms(self.schema, values)
        return terms


def check_additive_fit(fit: AdditiveFit) -> None:
    check_table_fit(fit)
    require(np.isfinite(fit.intercept).all(), "its intercept is no number")
    factors = fit.encoding.factors
    for axis in fit.axes:
        require_positions([axis.position], len(fit.schema), "an axis")
        if axis.factor is None:
            require(fit.schema.columns[axis.position].kind != "category", "an axis has no amounts")
            in_order = (np.diff(axis.cuts) > 0).all() and np.isfinite(axis.cuts).all()
            require(in_order and axis.steps == len(axis.cuts) + 1, "an axis's cuts are wrong")
        else:
            require_positions([axis.factor], len(factors), "an axis")
            own = factors[axis.factor].position == axis.position and not axis.steps
            require(own, "an axis has another column's levels")
        require_shape(axis, (size_of(axis, fit.encoding),), "shares", "counts", "coarse")
        require_positions(axis.coarse, len(axis.coarse), "a coarse cell")
    for term in fit.parts:
        require(len(term.axes) in (1, 2), "a term has no axis, or too many")
        require_positions(term.axes, len(fit.axes), "a term")
        axes = [fit.axes[at] for at in term.axes]
        shape = tuple(len(a.shares) if len(axes) == 1 else a.coarse_size for a in axes)
        require_shape(term, shape, "shares", "counts")
        require_shape(term, (*shape, len(fit.intercept)), "values", "std_error")
        require(np.isfinite(term.values).all(), "an effect is no number")


record(
    AdditiveFit,
    "AdditiveFit",
    check=check_additive_fit,
    schema=Schema,
    encoding=LinearEncoding,
    intercept=Key(Floats, "scores"),
    classes=Key(Array | None, "_"),
    axes=tuple[AdditiveAxis, ...],
    parts=tuple[AdditiveTerm, ...],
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
    AdditiveAxis,
    "AdditiveAxis",
    position=int,
    factor=int | None,
    cuts=Key(Floats, "_"),
    points=Key(Floats, "_"),
    shares=Key(Floats, "cells"),
    counts=Key(Ints, "cells"),
    coarse=Key(Ints, "cells"),
)
record(
    AdditiveTerm,
    "AdditiveTerm",
    axes=tuple[int, ...],
    values=Floats,
    std_error=Floats,
    shares=Floats,
    counts=Ints,
    freedom=float,
)
