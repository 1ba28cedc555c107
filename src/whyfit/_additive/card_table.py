"""The table that a lender prints: each bin in words, with its rows, bad rate and points."""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from whyfit._additive.card import ScorecardFit
from whyfit._additive.cells import AdditiveAxis
from whyfit._additive.terms import name_of, sides_of
from whyfit._linear.table.encoding import POOLED, LinearFactor
from whyfit._linear.table.record import CYCLES
from whyfit._linear.table.summary import level_name
from whyfit._table import DAY, Column, make_frame

BASE = "(base points)"
_MISSING, _OTHER = "(missing)", "(other)"
_UNCLEAR = re.compile(r",|^[(\s]|\s$|^$")  # in a list of levels, unless it is quoted


def card_table(fit: ScorecardFit, dropped: bool) -> Any:
    """The base points, and then the bins of each column, strongest column first."""
    lines: list[tuple[Any, ...]] = [(BASE, "(all)", fit.rows, fit.bad_rate, fit.base_points)]
    for term in fit.parts:
        axis, name = fit.axes[term.axes[0]], name_of(fit, sides_of(fit, term))
        words = _cell_names(fit, axis)
        for at, rate in enumerate(term.bad_rates):
            cells = np.flatnonzero(axis.coarse == at)
            if label := ", ".join(word for cell in cells for word in words[cell]):
                lines.append((name, label, term.counts[cells].sum(), rate, term.points[cells[0]]))
    if dropped:
        unused = sorted(set(range(len(fit.schema))) - set(fit.columns_kept()))
        lines += [(fit.schema.names[at], "(all)", fit.rows, fit.bad_rate, 0) for at in unused]
    names, labels, rows, rates, points = zip(*lines, strict=True)
    return make_frame(
        {
            "column": list(names),
            "bin": list(labels),
            "rows": np.array(rows, np.int64),
            "bad_rate": np.array(rates),
            "points": np.array(points, np.int64),
        }
    )


def _cell_names(fit: ScorecardFit, axis: AdditiveAxis) -> list[list[str]]:
    """For each cell, all that falls in it."""
    column = fit.schema.columns[axis.position]
    if axis.factor is not None:
        return _level_names(fit.encoding.factors[axis.factor], column)
    codes = [
        f"(code {_amount(column, code)})" for code in fit.encoding.special.get(axis.position, ())
    ]
    return [[name] for name in (*_step_names(column, axis), *codes, _MISSING)]


def _step_names(column: Column, axis: AdditiveAxis) -> list[str]:
    if not len(axis.cuts):
        return ["(any value)"]
    if column.kind == "boolean":
        return ["False", "True"]
    above, below, cuts = "over", "up to", axis.cuts
    if column.kind == "date":  # its cuts are the last moments before a round one
        above, below, cuts = "from", "before", np.ceil(np.nextafter(cuts, np.inf))
    ends = [_amount(column, cut) for cut in cuts.tolist()]
    between = (f"{above} {low}, {below} {high}" for low, high in pairwise(ends))
    return [f"{below} {ends[0]}", *between, f"{above} {ends[-1]}"]


def _amount(column: Column, cell: float) -> str:
    """With every digit that it has."""
    if column.kind == "date":
        return str(column.value(cell)).removesuffix(" 00:00:00")
    if column.kind == "duration":
        return f"{cell / DAY:.15g} days" if cell % (DAY / 2) == 0 else str(column.value(cell))
    if cell.is_integer() and abs(cell) < 2**53:
        return f"{cell:.0f}"
    short = f"{cell:.6g}"
    if float(np.float32(short)) == cell:  # the decimal, in single precision
        return short
    return f"{cell:.15g}" if float(f"{cell:.15g}") == cell else repr(cell)


def _level_names(factor: LinearFactor, column: Column) -> list[list[str]]:
    codes, names = factor.codes.tolist(), []
    for code in codes:
        name = level_name(factor.part, column, code)
        unclear = code > 0 and _UNCLEAR.search(name)
        names.append([_OTHER if code == POOLED else repr(name) if unclear else name])
    names.append([])
    possible = 2 if column.kind == "boolean" else CYCLES.get(factor.part)
    if POOLED not in codes and np.count_nonzero(codes) != possible:
        names[-1].append(_OTHER)
    if 0 not in codes:
        names[-1 - factor.gaps_pooled].append(_MISSING)
    return names
