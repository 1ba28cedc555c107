"""From step functions in log odds to the record of a card in whole points."""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit import _checks
from whyfit._additive.bins import grouped_cells
from whyfit._additive.card import ScorecardFit, ScorecardTerm
from whyfit._additive.cells import AdditiveAxis, axis_with_cuts
from whyfit._additive.evidence import Fit
from whyfit._arrays import Array, Floats, Ints
from whyfit._linear.table.base import Training
from whyfit._linear.table.encoding import LinearEncoding
from whyfit._losses.guess import constant_log_odds
from whyfit._table.privacy import FEWEST_ROWS

_COARSE = 0.01  # the variance of the log odds that rounding may cost without a warning


class Scale(NamedTuple):
    good: int  # its place in the classes
    points: float
    odds: float
    double: float


def scored(
    fit: Fit, tables: list[Floats], given: Training, encoding: LinearEncoding, scale: Scale
) -> ScorecardFit:
    """`tables` has each curve's steps. A column whose bins all round to one number is left out."""
    rows, loss = fit.rows, fit.rows.loss
    card = ScorecardFit(
        schema=given.table.schema,
        encoding=encoding,
        intercept=np.zeros(1),
        classes=given.target.classes,
        axes=(),
        parts=(),
        good=scale.good,
        base_points=0,
        even_points=scale.points - scale.double * math.log2(scale.odds),
        double=scale.double,
        bad_rate=float(loss.weights @ (loss.targets != scale.good)),
    )
    totals, lost, axes, terms = np.zeros(rows.count), 0.0, list[AdditiveAxis](), []
    for term, table in enumerate(tables, 1):
        at = fit.layout[term][0]
        points = np.rint(table * card.points_per_unit).astype(np.intp)
        lost += float(rows.axes[at].shares @ (table - points / card.points_per_unit) ** 2)
        if np.ptp(points[rows.axes[at].counts > 0]):
            axis, merged = _merged(rows.axes[at], encoding, points)
            terms.append(replace(_term(card, fit, term, points, axis, merged), axes=(len(axes),)))
            axes.append(axis)
            totals += points[rows.cells[at]]
    if lost > _COARSE:
        _checks.warn(
            f"With double={scale.double:g}, whole points are so coarse that rounding moves the log "
            f"odds by about {math.sqrt(lost):.2f}. Pass a larger double, such as 20."
        )
    constant = constant_log_odds(loss.targets, loss.weights, totals / card.points_per_unit)
    base = round(card.even_points + constant * card.points_per_unit)
    return replace(
        card,
        intercept=np.array([card.log_odds(base + loss.weights @ totals)]),
        axes=tuple(axes),
        parts=tuple(sorted(terms, key=lambda term: -term.spread)),
        base_points=base,
    )


def _merged(
    fine: AdditiveAxis, encoding: LinearEncoding, points: Ints
) -> tuple[AdditiveAxis, Ints]:
    """The axis of the card, and the cell that it has for each fine one.

    Neighbouring steps with equal points become one. Levels keep a cell each, and share a bin.
    """
    axis, merged, steps = fine, np.arange(len(points)), fine.steps
    if fine.factor is None:
        kept = np.diff(points[:steps]) != 0
        merged = np.append(0, np.append(kept, np.ones(len(points) - steps, bool)).cumsum())
        axis = axis_with_cuts(
            fine.position, fine.cuts[kept], fine.points, fine.counts[:steps] + 0.0
        )
        bins = np.arange(merged[-1] + 1)
    else:
        keys, levels = points.max() + 1 + merged, grouped_cells(fine, encoding)
        keys[levels] = points[levels]
        bins = np.unique(keys, return_inverse=True)[1]
    shares: Array = np.bincount(merged, fine.shares)
    counts = np.bincount(merged, fine.counts).astype(np.intp)
    return replace(axis, shares=shares, counts=counts, coarse=bins), merged


def _term(
    card: ScorecardFit, fit: Fit, term: int, points: Ints, axis: AdditiveAxis, merged: Ints
) -> ScorecardTerm:
    """`points` is for the fit's fine cells, which `merged` maps to those of `axis`."""
    at, loss, bins = fit.layout[term][0], fit.rows.loss, axis.coarse[merged]
    members = (np.arange(axis.coarse_size)[:, None] == bins) * fit.rows.axes[at].shares
    weights, counts = members.sum(axis=1).clip(1e-300), np.bincount(axis.coarse, axis.counts)
    bad = np.bincount(fit.rows.cells[at], loss.weights * (loss.targets != card.good), len(bins))
    rates = (np.bincount(bins, bad) / weights).clip(0, 1)
    # A bin's error is that of the smooth curve's mean over it.
    means, prior = copy.copy(fit), fit.priors[term]
    means.priors = list(fit.priors)
    means.priors[term] = prior._replace(basis=members @ prior.basis / weights[:, None])
    points = points[np.unique(merged, return_index=True)[1]]
    return ScorecardTerm(
        axes=(),
        values=(points - axis.shares @ points)[:, None] / card.points_per_unit,
        std_error=means.std_error(term)[axis.coarse],
        shares=axis.shares,
        counts=axis.counts,
        freedom=np.count_nonzero(counts) - 1.0,
        points=points,
        bad_rates=np.where(counts < FEWEST_ROWS, np.nan, rates),
    )
