"""The one form of a linear, additive or scorecard model: terms over the cells of its columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints

if TYPE_CHECKING:
    from whyfit._additive.cells import AdditiveAxis
    from whyfit._additive.record import AdditiveFit
    from whyfit._linear.table.record import LinearFit, TableFit

Codes = tuple[tuple[float, float], ...]  # the least and the greatest cell that is each special code
_CYCLES = {"hour": 24, "weekday": 7, "month": 12}


@dataclass(frozen=True, eq=False)
class Steps:
    """A cell below, between and above the cuts, then one for each code, then one for gaps."""

    position: int
    cuts: Floats  # an amount that equals a cut lies below it
    codes: Codes = ()

    def cells(self, values: Floats) -> Array:
        own = values[:, self.position]
        cells = np.searchsorted(self.cuts, own)
        for cell, (low, high) in enumerate(self.codes, len(self.cuts) + 1):
            cells[(low <= own) & (own <= high)] = cell
        return np.where(np.isnan(own), len(self.cuts) + 1 + len(self.codes), cells)


@dataclass(frozen=True, eq=False)
class Levels:
    """The cells of a column's levels, or of the hour, weekday or month of its dates."""

    position: int
    part: str
    slots: Ints  # the cell of each level, then of any other level, then of a gap
    codes: Codes  # which count as gaps
    cells: Callable[[Floats], Array]


@dataclass(frozen=True, eq=False)
class Coarse:
    """Another axis with its cells merged, as pairs use it."""

    position: int
    fine: Steps | Levels
    merged: Ints

    def cells(self, values: Floats) -> Array:
        return np.asarray(self.merged[self.fine.cells(values)])


Axis = Steps | Levels | Coarse


class Line(NamedTuple):
    """``slope * (amount - centre)``, which a term adds wherever the cell is no gap or code."""

    slope: Floats  # [scores]
    centre: float = 0.0
    role: str | None = None  # "offset"; or "exposure", whose logarithm is the amount


class Term(NamedTuple):
    axes: tuple[Axis, ...]  # one or two; with a line, one Steps without cuts
    values: Floats  # [cells, scores] or [cells, cells, scores]
    line: Line | None = None

    def mean(self, rows: Floats, score: int) -> float:
        cells = tuple(axis.cells(rows) for axis in self.axes)
        own = self.values[..., score][cells]
        if self.line is not None:
            amounts = rows[cells[0] == 0, self.axes[0].position]
            amounts = np.log(amounts) if self.line.role == "exposure" else amounts
            own[cells[0] == 0] += self.line.slope[score] * (amounts - self.line.centre)
        return float(own.mean())


def terms_of(fit: Any) -> list[Term]:
    terms = list(_additive_terms(fit) if hasattr(fit, "parts") else _linear_terms(fit))
    for role, at in (("offset", fit.offset), ("exposure", fit.exposure)):
        if at is not None:
            line = Line(np.ones(1), role=role)
            terms.append(Term((Steps(at, np.empty(0)),), np.zeros((2, 1)), line))
    return terms


def _linear_terms(fit: "LinearFit") -> Iterator[Term]:
    encoding = fit.encoding
    marks, effects = encoding.marked, fit.slot_effects
    for at in np.union1d(encoding.numbers, encoding.gaps).tolist():
        codes = encoding.special.get(at, ())
        values: Floats = np.zeros((len(codes) + 2, len(fit.intercept)))
        for block in np.flatnonzero(encoding.gaps == at):
            marked = [code == marks[block] for code in codes]
            values += effects[block][np.array([False, *marked, np.isnan(marks[block])], np.intp)]
        line = Line(np.zeros(len(fit.intercept)))
        for block in np.flatnonzero(encoding.numbers == at):
            line = Line(fit.weights[block] / encoding.spreads[block], encoding.means[block])
        if values.any() or line.slope.any():
            yield Term((Steps(at, np.empty(0), tuple(map(_span, codes))),), values, line)
    for factor, table in enumerate(effects[len(marks) :]):
        if table.any():
            yield Term((_levels(fit, factor),), table)


def _additive_terms(fit: "AdditiveFit") -> Iterator[Term]:
    fine = [_additive_axis(fit, axis) for axis in fit.axes]
    coarse = [Coarse(a.position, own, a.coarse) for a, own in zip(fit.axes, fine, strict=True)]
    for part in fit.parts:
        axes = fine if len(part.axes) == 1 else coarse
        yield Term(tuple(axes[at] for at in part.axes), part.values)


def _additive_axis(fit: "AdditiveFit", axis: "AdditiveAxis") -> Steps | Levels:
    if axis.factor is not None:
        return _levels(fit, axis.factor)
    codes = fit.encoding.special.get(axis.position, ())
    return Steps(axis.position, axis.cuts, tuple(map(_span, codes)))


def _levels(fit: "TableFit", which: int) -> Levels:
    encoding, factor = fit.encoding, fit.encoding.factors[which]
    column = fit.schema.columns[factor.position]
    every = np.append(np.arange(_CYCLES.get(factor.part, len(column.levels)) + 1.0), np.nan)
    slots = replace(factor, part="level").slots(column, every)
    codes = tuple(map(_span, encoding.special.get(factor.position, ())))
    alone = replace(encoding, gaps=encoding.gaps[:0], gap_codes=None, factors=(factor,))
    return Levels(
        factor.position, factor.part, slots, codes, lambda rows: alone.slots(rows, fit.schema)[0]
    )


def _span(code: float) -> tuple[float, float]:
    """A code with a fraction stands for every double that is the same in single precision."""
    if not code % 1:
        return code, code
    single, ends = np.float32(code), []
    for away in (-np.inf, np.inf):
        end = (float(single) + float(np.nextafter(single, np.float32(away)))) / 2
        ends.append(end if np.float32(end) == single else float(np.nextafter(end, -away)))
    return ends[0], ends[1]
