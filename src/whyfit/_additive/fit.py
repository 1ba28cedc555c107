"""From training rows to axes, and from a finished search to the model's record."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from whyfit._additive import cells
from whyfit._additive.cells import AdditiveAxis
from whyfit._additive.evidence import Fit
from whyfit._additive.record import AdditiveFit, AdditiveTerm
from whyfit._additive.rows import Rows
from whyfit._additive.selection import DIGITS
from whyfit._arrays import Array, Floats, Ints
from whyfit._estimates import among
from whyfit._linear.table.base import Training
from whyfit._linear.table.encoding import LinearEncoding, learn_encoding
from whyfit._linear.table.special_codes import without_codes
from whyfit._linear.table.target import Target
from whyfit._parallel import on_threads
from whyfit._table import Schema, Table
from whyfit._table.schema import fingerprints

# From a column's position and its `cells.tally`.
MakeAxis = Callable[[int, Floats, Floats], AdditiveAxis]


def axes_of(
    table: Table,
    encoding: LinearEncoding,
    weights: Floats | None,
    make: MakeAxis,
    copies: Ints | None = None,
) -> tuple[list[AdditiveAxis], Array]:
    """The axes, and each row's cell on them. With `copies`, a row stands for so many."""
    values, amounts = table.values, np.union1d(encoding.numbers, encoding.gaps).tolist()
    codes = np.empty((len(amounts) + len(encoding.factors), len(table)), np.uint16)

    def axis_of(at: int) -> AdditiveAxis:
        if at < len(amounts):
            own = without_codes(values[:, amounts[at]], encoding.special.get(amounts[at], ()))
            axis = make(amounts[at], *cells.tally(own, weights))
        else:
            axis = cells.levels_axis(encoding, at - len(amounts))
        codes[at], size = axis.cells(values, encoding, table.schema), cells.size_of(axis, encoding)
        counts = np.bincount(codes[at], copies, size).astype(np.intp)
        totals: Array = counts if weights is None else np.bincount(codes[at], weights, size)
        axis = cells.blurred(axis, values[:, axis.position], codes[at], copies)
        return cells.counted(axis, totals.astype(np.float64), counts)

    return on_threads(axis_of, range(len(codes))), codes


def rows_of(given: Training, make: MakeAxis = cells.amounts_axis) -> tuple[LinearEncoding, Rows]:
    """The rows that have weight, as cells."""
    table, used = given.table, np.flatnonzero(given.target.loss.weights)
    loss = given.target.loss.take(used)
    encoding = learn_encoding(table, used, loss.weights, given.rules)
    values = table.values if len(used) == len(table) else table.values[used]
    weights = loss.weights * len(used) if np.ptp(loss.weights) else None
    axes, codes = axes_of(Table(values, table.schema), encoding, weights, make)
    clusters = among(given.clusters, used)
    if given.look_alike:
        # Rows of an experiment look alike too, and what they share is the very thing to be learnt.
        copies = fingerprints(np.column_stack([values, loss.targets]))
        clusters = np.unique(copies, return_inverse=True)[1]
    return encoding, Rows(axes, codes, loss, clusters)


def recorded(
    fit: Fit, schema: Schema, encoding: LinearEncoding, target: Target, signs: Mapping[int, float]
) -> AdditiveFit:
    """In the target's own units."""
    freedoms = fit.freedoms()
    terms = [_term(fit, at, target.spread, signs, freedoms) for at in range(1, len(fit.priors))]
    terms.sort(key=lambda term: (-round(term.spread / target.spread, DIGITS), term.axes))
    terms = [term for term in terms if term.spread > 1e-7 * target.spread]
    used = sorted({at for term in terms for at in term.axes})
    return AdditiveFit(
        schema=schema,
        encoding=encoding,
        intercept=fit.coefs[:, 0] * target.spread + target.mean,
        classes=target.classes,
        axes=tuple(fit.rows.axes[at] for at in used),
        parts=tuple(replace(term, axes=tuple(map(used.index, term.axes))) for term in terms),
    )


def _term(
    fit: Fit, at: int, unit: float, signs: Mapping[int, float], freedoms: Floats
) -> AdditiveTerm:
    prior, values = fit.priors[at], fit.tables[:, fit.cells[at]].T.copy()
    shares, steps = prior.shares, fit.rows.axes[prior.axes[0]].steps
    if sign := signs.get(prior.axes[0]):  # so that not even rounding goes against it
        values[:steps] = sign * np.maximum.accumulate(sign * values[:steps])
    values, errors = (unit * own.reshape(*shares.shape, -1) for own in (values, fit.std_error(at)))
    freedom = float(freedoms[fit.directions[at]].sum())
    return AdditiveTerm(prior.axes, values, errors, shares, prior.counts, freedom)
