"""Standard errors of a difference between two tables, each of which is a sample of its population.

A *contribution* is what one row adds to the error: its share of its table, times how far its term
lies from the mean. Those of one group are added up, across both tables if they share its label. So
customers who are in both are compared with themselves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._drift.sample import Sample
from whyfit._estimates import for_own_mean, standard_error, std_of, totals_by


class Side(NamedTuple):
    """A table's sample, and the whole table's standard errors as a share of the sample's."""

    rows: Sample
    scale: float


def contributions(rows: Sample, terms: Floats) -> Floats:
    """Of the terms ``[rows, k]`` to the error of their mean."""
    moves = terms - terms[0]  # so that a constant has no error at all
    return np.asarray(rows.shares[:, None] * (moves - rows.shares @ moves))


def spreads_of(shares: Floats, terms: Floats) -> Floats:
    """The standard deviations of the terms ``[rows, k]``."""
    return np.array([std_of(own, weights=shares) for own in terms.T])


def draws(samples: Sequence[Sample], contributed: Sequence[Floats]) -> Floats:
    """``[groups, k]``: the independent sums of both tables' contributions."""
    labels, terms = [], []
    for at, (rows, own) in enumerate(zip(samples, contributed, strict=True)):
        # Rows without groups have nothing to do with the other table's at the same position.
        labels.append(rows.labels + np.uint64(at * (rows.groups is None)))
        numbers = np.unique(rows.labels, return_inverse=True)[1]
        shares = np.bincount(numbers, rows.shares).astype(float)
        terms.append(np.multiply(own, for_own_mean(shares)[numbers, None]))
    return totals_by(np.concatenate(labels), np.vstack(terms))


def error_of_sum(independent: Floats) -> Floats:
    """From `draws`, which have already paid for each table's own mean."""
    count = len(independent)
    return np.asarray(standard_error(independent) * np.sqrt(count * (count - 1)))


def error_of_change(sides: Sequence[Side], terms: Sequence[Floats]) -> Floats:
    """Of the mean of the later table's `terms` ``[rows, k]``, less that of the earlier's."""
    contributed = [
        sign * side.scale * contributions(side.rows, own)
        for sign, side, own in zip((-1, 1), sides, terms, strict=True)
    ]
    return error_of_sum(draws([side.rows for side in sides], contributed))
