"""One term as an `Effect`, over the column's own amounts and levels."""

from typing import Any, NamedTuple

import numpy as np

from whyfit._additive.cells import AdditiveAxis
from whyfit._additive.record import AdditiveFit
from whyfit._additive.terms import Side, factor_side, find, name_of, score_of, sides_of
from whyfit._arrays import Floats, Ints
from whyfit._checks import listing
from whyfit._effects.grid import at_even_ranks
from whyfit._effects.result import Effect
from whyfit._estimates import quantiles
from whyfit._linear.table.encoding import POOLED, LinearFactor
from whyfit._linear.table.summary import level_name
from whyfit._records.provenance import Provenance
from whyfit._table import Column
from whyfit._table.column import column_of_levels

_RUG_MARKS = 200
_NONE = np.empty(0)


class _Grid(NamedTuple):
    """The cells of one side that have rows. Amounts come first, then codes, and last a gap."""

    column: Column
    cells: Ints  # of the term
    points: Floats
    cuts: Floats = _NONE
    codes: tuple[float, ...] = ()
    rug: Floats = _NONE
    notes: tuple[str, ...] = ()


def effect_of(fit: AdditiveFit, asked: Any, label: Any) -> Effect:
    sides, term = find(fit, asked)
    label, score, sign = score_of(fit, label)
    values: Any
    errors: Any
    counts: Any
    shares: Any
    if term is None:
        grid, counts, shares = _without_term(fit, sides[0])
        grids, values, errors = [grid], np.zeros(len(counts)), np.zeros(len(counts))
    else:
        grids = [_grid(fit, fit.axes[at], len(sides) == 2) for at in term.axes]
        tables = sign * term.values[..., score] + 0.0, term.std_error[..., score]
        cells = np.ix_(*(grid.cells for grid in grids))
        values, errors, counts, shares = (own[cells] for own in (*tables, term.counts, term.shares))
        if sides != sides_of(fit, term):
            grids, values, errors, counts, shares = (
                grids[::-1],
                *(own.T.copy() for own in (values, errors, counts, shares)),
            )
    made = Provenance(
        algorithm="additive model",
        units={"gaussian": "prediction", "binomial": "log_odds"}.get(fit.family, "raw"),
        label=label,
        link="log" if fit.power else None,
        target=None if fit.target == "y" else fit.target,
        notes=tuple(note for grid in grids for note in grid.notes),
    )
    return Effect(
        values=values,
        std_error=errors,
        counts=counts,
        individual=None,
        measure="fitted effect",
        provenance=made,
        _columns=tuple(grid.column for grid in grids),
        _points=tuple(grid.points for grid in grids),
        _rugs=tuple(grid.rug for grid in grids),
        _shares=None if np.allclose(shares * counts.sum(), counts) else shares,
        _cuts=tuple(grid.cuts for grid in grids),
        _codes=tuple(grid.codes for grid in grids),
    )


def _grid(fit: AdditiveFit, axis: AdditiveAxis, paired: bool) -> _Grid:
    owner = axis.coarse if paired else np.arange(len(axis.shares))
    if axis.factor is not None:
        return _levels(fit, axis.factor, owner[: len(owner) - (axis.counts[-1] == 0)])
    column, steps = fit.schema.columns[axis.position], axis.steps
    codes = fit.encoding.special.get(axis.position, ())
    snapped = column.snap(axis.points)  # such as to a whole day
    inside = np.searchsorted(axis.cuts, snapped) == np.arange(steps)
    amounts = np.where(inside & ~np.isin(snapped, codes), snapped, axis.points)
    every, seen = np.concatenate([amounts, codes, [np.nan]]), np.flatnonzero(axis.counts)
    chosen, notes = [], []  # the fine cell that stands for each of the term's
    for cell in np.unique(owner[seen]):
        own = seen[owner[seen] == cell]
        if own[0] < steps:
            chosen.append(int(quantiles(own.astype(np.float64), 0.5, axis.shares[own])))
            continue
        chosen.append(int(own[axis.shares[own].argmax()]))
        if len(own) > 1:
            texts = listing(column.show(mark) for mark in every[own])
            notes.append(f"In {column.name!r}, {texts} share one effect, shown at the commonest.")
    chosen.sort()
    density = amounts, axis.shares[:steps]
    if fit.reference and len((summary := fit.reference.columns[axis.position]).amounts) > steps:
        density = summary.amounts, summary.amount_shares  # finer than a scorecard's few bins
    return _Grid(
        column,
        owner[chosen],
        every[chosen],
        _NONE if column.is_categorical else axis.cuts[np.diff(owner[:steps]) > 0],
        tuple(codes[at - steps] for at in chosen if steps <= at < steps + len(codes)),
        _rug(*density),
        tuple(notes),
    )


def _rug(amounts: Floats, shares: Floats) -> Floats:
    return at_even_ranks(amounts, shares, _RUG_MARKS) if shares.any() else _NONE


def _levels(fit: AdditiveFit, at: int, owner: Ints) -> _Grid:
    """`owner` is the term's cell for each of the factor's slots. The last may be left out."""
    factor = fit.encoding.factors[at]
    column = fit.schema.columns[factor.position]
    rest = "(rare)" if 0 in factor.codes else "(rare or missing)"
    names = [*_level_names(factor, column), rest]
    cells, first, sizes = np.unique(owner, return_index=True, return_counts=True)
    is_gap, is_pool = (np.append(factor.codes, POOLED)[first] == 0) & (sizes == 1), sizes > 1
    order = np.lexsort((first, is_pool, is_gap))
    levels = ["(other)" if is_pool[i] else names[first[i]] for i in order if not is_gap[i]]
    ordered = factor.part != "level" or bool(getattr(column.dtype, "ordered", False))
    shown = column_of_levels(factor_side(fit, at).name(fit), levels, ordered)
    return _Grid(shown, cells[order], np.where(is_gap[order], np.nan, np.arange(len(order))))


def _level_names(factor: LinearFactor, column: Column) -> list[Any]:
    """A level that has an effect of its own may still be too rare to name."""
    names, unnamed = [], 0
    for code in factor.codes.tolist():
        if factor.part != "level" or code in (0, POOLED):
            names.append(level_name(factor.part, column, code))
        elif column.is_common(code - 1):
            names.append(column.levels[code - 1])
        else:
            names.append(f"(rare {(unnamed := unnamed + 1)})")
    return names


def _without_term(fit: AdditiveFit, side: Side) -> tuple[_Grid, Ints, Floats]:
    """The grid, counts and shares of a side that has no effect of its own."""
    others = [sides_of(fit, term) for term in fit.parts]
    others = [own for own in others if any(one.position == side.position for one in own)]
    note = f"{side.name(fit)!r} has no effect of its own in the model"
    note += f", but see {listing(name_of(fit, own) for own in others)}." if others else "."
    factors = [factor_side(fit, at) for at in range(len(fit.encoding.factors))]
    axes = [axis for axis in fit.axes if axis.position == side.position and axis.factor is None]
    if side in factors:
        factor = fit.encoding.factors[factors.index(side)]
        grid = _levels(fit, factors.index(side), np.arange(len(factor.codes)))
        counts, shares = factor.counts[grid.cells], factor.shares[grid.cells]
    elif axes:
        grid = _grid(fit, axes[0], paired=False)
        counts, shares = axes[0].counts[grid.cells], axes[0].shares[grid.cells]
    else:
        grid, shares = _summarised(fit, side.position)
        counts = np.diff(np.round(shares.cumsum() * fit.rows), prepend=0).astype(np.intp)
        note += " Its counts are the rows in proportion to their weights."
    return grid._replace(notes=(note,)), counts, shares


def _summarised(fit: AdditiveFit, at: int) -> tuple[_Grid, Floats]:
    """A column of which the model keeps no more than the summary for its reference rows."""
    column, only = fit.schema.columns[at], np.zeros(1, np.intp)
    if column.is_categorical or fit.reference is None:
        return _Grid(column_of_levels(column.name, ["(all)"], False), only, 0.0 * only), 1.0 + only
    summary = fit.reference.columns[at]
    amounts, which = np.unique(column.snap(summary.amounts), return_inverse=True)
    shares = np.bincount(which, summary.amount_shares).astype(np.float64)
    codes = tuple(summary.labels[~np.isnan(summary.labels)].tolist())
    points = np.append(amounts, summary.labels)
    grid = _Grid(column, np.arange(len(points)), points, _NONE, codes, _rug(amounts, shares))
    return grid, np.append(shares, summary.label_shares)
