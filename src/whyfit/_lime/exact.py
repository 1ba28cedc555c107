"""Quartile LIME with no sampling, for sums of trees and linear models.

The conditions are independent under the kernel's weights, so the fit to endless neighbours gives
each one ``E[f | it holds] - E[f | it fails]``.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._estimates import unit_of
from whyfit._lime.sampling import CHOSEN, Proximity
from whyfit._lime.tree_means import Runs, Tilts, means_and_slopes
from whyfit._masking.bins import Bins
from whyfit._parallel import on_threads, spans
from whyfit._predictor.structure import Structure
from whyfit._settings import current, rows_per_batch
from whyfit._trees.ensemble import LEAF, Trees

_ROWS_PER_TASK = 128
# The walk is 40% of a call for one row of a forest, so threads share the trees too. The groups are
# fixed, so that sums are taken in one order whatever the threads.
_TREE_GROUPS = 4


class ExactEffects(NamedTuple):
    effects: Floats  # [n, widths, d]
    mean: Floats  # [n], at the chosen width
    spread: Floats | None  # [n], the standard deviation; trees' would take every pair of leaves


def of_linear(linear: Structure, bins: Bins, proximity: Proximity) -> ExactEffects:
    """Each column's term has its own mean inside and outside the bin, from running totals."""
    size, reference = bins.marginals.size, np.ascontiguousarray(bins.draws.T)
    terms, own = linear.terms(reference), linear.terms(bins.rows)
    centre, share = terms.mean(axis=0), bins.share(slice(None))
    unit = unit_of(terms - centre)
    terms, own = (terms - centre) / unit, (own - centre) / unit
    inside, outside = np.zeros((2, 2, *share.shape))
    for power in (1, 2):
        totals = np.zeros((size + 2, terms.shape[1]))
        np.cumsum(terms**power, axis=0, out=totals[1:-1])
        totals[-1] = totals[-2]
        within = np.take_along_axis(totals, bins.stop, 0)
        within -= np.take_along_axis(totals, bins.start, 0)
        inside[power - 1] = own**power
        np.divide(within, share * size, out=inside[power - 1], where=share > 0)
        np.divide(totals[-1] - within, (1 - share) * size, out=outside[power - 1], where=share < 1)
    fails = proximity.mismatch(share)[CHOSEN]
    first, second = inside + fails * (outside - inside)
    effects = unit * np.where(share < 1, inside[0] - outside[0], 0.0)
    return ExactEffects(
        np.repeat(effects[:, None], len(proximity.widths), axis=1),
        linear.intercept[0] + (centre + unit * first).sum(axis=1),
        unit * np.sqrt((second - first**2).sum(axis=1).clip(0)),
    )


def of_trees(model: Structure, bins: Bins, proximity: Proximity) -> ExactEffects:
    """The slope of the trees' mean in a column's tilt is, up to a factor, that difference."""
    runs, size, widths = _runs(model, bins), bins.marginals.size, len(proximity.widths)
    (n, d), groups = bins.rows.shape, _tree_groups(model.trees)
    effects, mean = np.zeros((n, widths, d)), np.empty(n)

    def explain(rows: slice) -> None:
        share = bins.share(rows)
        varies, held = share < 1, bins.stop[rows] - bins.start[rows]
        # After weighting, a column is the data's with chance `keep`, and otherwise from the bin.
        keep = np.ones((widths, *share.shape))
        np.divide(proximity.mismatch(share), 1 - share, out=keep, where=varies)
        chances = (part.reshape(-1, d).T.copy() for part in (keep / size, (1 - keep) / held))
        tilts = Tilts(bins.which[rows].T.copy(), *chances)
        parts = on_threads(lambda group: means_and_slopes(group, runs, tilts), groups)
        means, slopes = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        by_width = slopes.T.reshape(keep.shape) / (size * held.astype(np.float64))
        np.divide(by_width, 1 - share, out=effects[rows].swapaxes(0, 1), where=varies)
        mean[rows] = model.trees.base[0] + means.reshape(widths, -1)[CHOSEN]

    # Rows share the work of dividing a node, so a few of them stay together.
    at_once = n if n <= _ROWS_PER_TASK else min(_ROWS_PER_TASK, -(-n // current().threads))
    on_threads(explain, spans(n, at_once), "LIME")
    return ExactEffects(effects, mean, None)


def _tree_groups(trees: Trees) -> list[Trees]:
    """Consecutive trees, without the constant."""
    edges, base = np.arange(_TREE_GROUPS + 1) * len(trees.score) // _TREE_GROUPS, np.zeros(1)
    return [
        trees._replace(starts=trees.starts[low : high + 1], score=trees.score[low:high], base=base)
        for low, high in pairwise(edges)
    ]


def _distinct(bins: Bins, at: int) -> tuple[Floats, Ints, Ints, Bools]:
    """A column's values, with the count and bin of each, and whether it is from the data."""
    values, ranks, counts = np.unique(bins.draws[at], return_index=True, return_counts=True)
    labels, rows = np.unique(bins.which[:, at], return_index=True)
    of_value = np.full(len(values), len(labels))
    start, stop = bins.start[rows, at], bins.stop[rows, at]
    for label, (low, high) in enumerate(np.searchsorted(ranks, np.column_stack([start, stop]))):
        of_value[low:high] = label
    new = start == bins.marginals.size
    return (
        np.append(values, bins.rows[rows[new], at]),
        np.append(counts, np.ones(new.sum(), int)),
        np.append(of_value, labels[new]),
        np.arange(len(values) + new.sum()) < len(values),
    )


def _inputs_of(model: Structure, values: tuple[Floats, ...], tested: Ints) -> list[Floats]:
    """What each tested input makes of the values of its column."""
    owner, lengths = model.inputs.owner, np.array([len(part) for part in values])
    parts: list[list[Floats]] = [[] for _ in tested]
    longest = int(lengths[owner[tested]].max(initial=0))
    for batch in spans(longest, rows_per_batch(4 * (len(owner) + len(values)))):
        positions = np.arange(batch.start, batch.stop)
        rows = np.column_stack([part.take(positions, mode="clip") for part in values])
        inputs = model.inputs.of(rows)
        for pieces, at in zip(parts, tested, strict=True):
            pieces.append(inputs[: max(0, lengths[owner[at]] - batch.start), at].copy())
    return [np.concatenate(pieces) for pieces in parts]


def _turns(cells: Floats, as_levels: bool) -> Bools:
    """Between which neighbours an input changes course, so that a run has to end."""
    with np.errstate(invalid="ignore"):
        course = (cells[1:] > cells[:-1]).astype(np.int8) - (cells[1:] < cells[:-1])
    moves = np.flatnonzero(course)
    turns = np.diff(np.isnan(cells))
    turns[moves if as_levels else moves[1:][np.diff(course[moves]) != 0]] = True
    return turns


def _runs(model: Structure, bins: Bins) -> Runs:
    """Cut each column's sorted values wherever the bin changes, or a tested input turns."""
    trees, owner = model.trees, np.array(model.inputs.owner, np.int64)
    columns = (_distinct(bins, at) for at in range(bins.rows.shape[1]))
    values, counts, labels, in_data = zip(*columns, strict=True)
    tested = np.unique(trees.feature[trees.feature != LEAF])
    as_levels = set(np.unique(trees.feature[trees.bitset >= 0]).tolist())
    inputs = _inputs_of(model, values, tested)
    offsets = np.cumsum([0, *map(len, values)])
    label, real = np.concatenate(labels), np.concatenate(in_data)
    begins = np.concatenate([[True], (np.diff(label) != 0) | np.diff(real), [True]])
    begins[offsets] = True
    for at, cells in zip(tested, inputs, strict=True):
        begins[offsets[owner[at]] + 1 : offsets[owner[at] + 1]] |= _turns(cells, at in as_levels)
    edges, shift = np.flatnonzero(begins), np.zeros(len(owner), np.int64)
    shift[tested] = np.cumsum([0, *map(len, inputs)])[:-1] - offsets[owner[tested]]
    return Runs(
        owner,
        shift,
        np.concatenate([np.empty(0), *inputs]),
        np.append(0.0, np.cumsum(np.concatenate(counts))),
        np.searchsorted(edges, offsets),
        edges,
        label[edges[:-1]],
        real[edges[:-1]],
    )
