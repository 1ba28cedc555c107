"""A few bins for each curve: the step functions that lose least of a fit's log likelihood.

Bins that are chosen on the outcomes chase their noise, and a second fit on those bins takes the
noise for evidence. So bins and values are both fitted to the smooth fit's probabilities instead,
which is known as projection. The columns take turns, so that each makes up for what the others'
steps have lost.
"""

from collections.abc import Mapping

import numpy as np
from scipy import special

from whyfit._additive.cells import AdditiveAxis
from whyfit._additive.evidence import Fit
from whyfit._arrays import Array, Floats, Ints
from whyfit._linear.table.encoding import LinearEncoding
from whyfit._results.cuts import extra_digits
from whyfit._table import Schema
from whyfit._table.privacy import FEWEST_ROWS

# The log likelihood that a bin must save, and what each further digit of its cut adds to that.
_BIN_PRICE, _DIGIT_PRICE = 0.15, 0.25
# For each pass over the columns, the values that a bin may take, where its curve runs from 0 to 1.
_VALUES_TRIED = [np.linspace(-0.25, 1.25, count) for count in (49, 241)]
_SUREST = 1e-9  # no probability is taken to be nearer to 0 or 1


def fewest_rows(rows: int) -> int:
    """In a bin: a hundredth of the rows, from 20 to 500, or fewer in a very short table."""
    return int(np.clip(rows // 100, np.clip(rows // 20, FEWEST_ROWS, 20), 500))


def stepped(
    fit: Fit, schema: Schema, encoding: LinearEncoding, signs: Mapping[int, float], max_bins: int
) -> list[Floats]:
    """Each curve of the fit as centred values over its cells, which are equal within a bin."""
    rows, weights = fit.rows, fit.rows.loss.weights
    owners = [axes[0] for axes in fit.layout[1:]]
    curves = [fit.tables[0, own] for own in fit.cells[1:]]
    scores = np.full(rows.count, fit.tables[0, 0])
    for at, curve in zip(owners, curves, strict=True):
        scores += curve[rows.cells[at]]
    wanted, tables, fewest = weights * special.expit(scores), list(curves), fewest_rows(rows.count)
    rows_of_cells = [
        _in_a_row(rows.axes[at], schema, encoding, curve)
        for at, curve in zip(owners, curves, strict=True)
    ]
    for values in _VALUES_TRIED:
        for term, (at, (order, prices)) in enumerate(zip(owners, rows_of_cells, strict=True)):
            cells, table = rows.cells[at].astype(np.intp), tables[term]
            tried = curves[term].min() + np.ptp(curves[term]) * values
            losses = _losses(cells, weights, wanted, scores, tried - table[:, None])
            losses *= fit.scale / fit.design_effect[term + 1]
            chosen, counts = losses.argmin(axis=1), rows.axes[at].counts[order]
            sign = signs.get(at, 0.0)
            chosen[order] = best_steps(losses[order], counts, prices, max_bins, fewest, sign)
            tables[term] = tried[chosen]
            scores += (tables[term] - table)[cells]
    return [_centred(rows.axes[at], encoding, own) for at, own in zip(owners, tables, strict=True)]


def _in_a_row(
    axis: AdditiveAxis, schema: Schema, encoding: LinearEncoding, curve: Floats
) -> tuple[Ints, Floats]:
    """The cells to group, in their order, and the price of a bin that starts at each."""
    order = grouped_cells(axis, encoding)
    prices = np.full(len(order), _BIN_PRICE)
    if axis.factor is not None:
        return order[np.argsort(curve[order], kind="stable")], prices
    prices[1:] += _DIGIT_PRICE * extra_digits(schema.columns[axis.position], axis.cuts)
    return order, prices


def _centred(axis: AdditiveAxis, encoding: LinearEncoding, table: Floats) -> Floats:
    """A bin, such as that of gaps, that next to no row had is taken to be average."""
    known, grouped = axis.counts >= FEWEST_ROWS, grouped_cells(axis, encoding)
    known[grouped] = axis.counts[grouped].sum() >= FEWEST_ROWS
    shares = axis.shares * known
    return np.where(known, table - shares @ table / (shares.sum() or 1.0), 0.0)


def grouped_cells(axis: AdditiveAxis, encoding: LinearEncoding) -> Ints:
    """The cells that may share a bin with others: steps or levels, but no gap or code."""
    if axis.factor is None:
        return np.flatnonzero(axis.counts[: axis.steps])
    return np.flatnonzero(encoding.factors[axis.factor].codes)


def _losses(cells: Array, weights: Floats, wanted: Floats, scores: Floats, moves: Floats) -> Floats:
    """``[cells, moves]``: each cell's log loss if its rows' scores moved that far, but a constant.

    A cell's rows are taken as one binomial with the same slope, curvature and limits. A parabola
    would think it cheap to move a cell whose outcome is nearly certain.
    """
    fitted = special.expit(scores).clip(_SUREST, 1 - _SUREST)
    total, goal, expected, curvature = (
        np.bincount(cells, own, len(moves))[:, None]
        for own in (weights, wanted, weights * fitted, weights * fitted * (1 - fitted))
    )
    mean = (expected / total.clip(1e-300)).clip(_SUREST, 1 - _SUREST)
    flatter = (curvature / (total * mean * (1 - mean)).clip(1e-300)).clip(_SUREST)
    moved = np.log1p(mean * np.expm1((flatter * moves).clip(-500, 500)))
    return np.asarray(total / flatter * moved - goal * moves)


def best_steps(
    losses: Floats, counts: Ints, prices: Floats, most: int, fewest: int, sign: float
) -> Ints:
    """Each cell's column of `losses`, in the runs that minimise their loss plus their prices.

    A run has the price of its first cell. There are at most `most` runs, of at least `fewest` rows
    unless there is only one. With a sign, the columns never go against it. This is optimal
    segmentation by dynamic programming.
    """
    if not len(losses):
        return np.empty(0, np.intp)
    if sign < 0:
        mirrored = best_steps(losses[:, ::-1], counts, prices, most, fewest, 1)
        return np.arange(losses.shape[1])[::-1][mirrored]
    passed = np.vstack([np.zeros(losses.shape[1]), losses.cumsum(axis=0)])
    seen = np.append(0, counts.cumsum())
    # The last place at which a run may start, for each place at which it ends.
    latest = np.searchsorted(seen, seen - min(fewest, seen[-1]), "right") - 1
    # ends[k][j, v] is the least loss of the first j cells in k + 1 runs, the last with value v.
    before: Floats = np.where(np.arange(len(seen)) == 0, 0.0, np.inf)[:, None]
    entries, starts, ends = np.append(prices, 0.0)[:, None] - passed, [], []
    for _ in range(min(most, len(losses))):
        starts.append(before + entries)
        ends.append(end := passed + np.minimum.accumulate(starts[-1])[latest])
        end[latest < 0] = np.inf
        before = np.minimum.accumulate(end, axis=1) if sign else end.min(axis=1, keepdims=True)
    chosen, stop, top = np.empty(len(losses), np.intp), len(losses), losses.shape[1]
    for run in range(int(np.argmin([end[-1].min() for end in ends])), -1, -1):
        value = int(ends[run][stop, :top].argmin())
        start = int(starts[run][: latest[stop] + 1, value].argmin())
        chosen[start:stop] = value
        stop, top = start, value + 1 if sign else top
    return chosen
