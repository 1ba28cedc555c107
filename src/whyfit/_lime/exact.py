"""Quartile LIME with no sampling, for a sum of trees and linear terms.

The conditions are independent under the kernel's weights, so the fit to endless neighbours gives
each one ``E[f | it holds] - E[f | it fails]``. That is linear in ``f``, so the trees and the terms
are taken apart and their results added.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._estimates import unit_of
from whyfit._lime.bins import Bins
from whyfit._lime.sampling import CHOSEN, Proximity
from whyfit._lime.tree_means import GRAIN, Runs, Tilts, means_and_slopes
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


class _Values(NamedTuple):
    """What a neighbour can have in one column: the data's values, then the rows' unseen ones."""

    cells: Floats
    chances: Floats  # 1 for an unseen value, which is all of its bin
    bin: Ints  # one past the last for a value in no row's bin
    in_data: Bools


def limit(model: Structure, bins: Bins, proximity: Proximity) -> ExactEffects:
    """The fit to endless neighbours."""
    values = [_values(bins, at) for at in range(len(bins.columns))]
    first, *others = (
        (_of_trees if part.kind == "tree" else _of_terms)(part, values, bins, proximity)
        for part in model.parts()
    )
    for other in others:
        first = ExactEffects(first.effects + other.effects, first.mean + other.mean, None)
    return first


def _of_terms(
    model: Structure, values: list[_Values], bins: Bins, proximity: Proximity
) -> ExactEffects:
    """Each column's term has its own mean inside and outside the bin."""
    terms = model.terms(_side_by_side(values, slice(0, max(len(own.cells) for own in values))))
    share = bins.share
    inside, outside = np.zeros((2, 2, *share.shape))
    centres, units = np.empty((2, len(values)))
    for at, own in enumerate(values):
        term, known = terms[: len(own.cells), at].copy(), len(bins.columns[at].values)
        centres[at] = own.chances[:known] @ term[:known]
        term -= centres[at]
        units[at] = unit_of(term)
        term /= units[at]
        starts = np.flatnonzero(np.append(True, own.bin[1:] != own.bin[:-1]))
        for power, moments in enumerate([own.chances * term, own.chances * term * term]):
            within = np.bincount(own.bin[starts], np.add.reduceat(moments, starts))[
                bins.which[:, at]
            ]
            inside[power, :, at] = within
            outside[power, :, at] = moments[:known].sum() - within * (share[:, at] > 0)
    inside /= np.where(share > 0, share, 1)
    outside /= np.where(share < 1, 1 - share, np.inf)
    first, second = inside + proximity.mismatch(share)[CHOSEN] * (outside - inside)
    effects = units * np.where(share < 1, inside[0] - outside[0], 0.0)
    return ExactEffects(
        np.repeat(effects[:, None], len(proximity.widths), axis=1),
        model.intercept[0] + (centres + units * first).sum(axis=1),
        np.hypot.reduce(units * np.sqrt((second - first**2).clip(0)), axis=1),
    )


def _of_trees(
    model: Structure, values: list[_Values], bins: Bins, proximity: Proximity
) -> ExactEffects:
    """The slope of the trees' mean in a column's tilt is, up to a factor, that difference."""
    runs, widths = _runs(model, values), len(proximity.widths)
    (n, d), groups = bins.rows.shape, _tree_groups(model.trees)
    effects, mean = np.empty((n, widths, d)), np.full(n, model.trees.base[0] + model.intercept[0])

    def explain(rows: slice) -> None:
        share = bins.share[rows]
        varies, held = share < 1, np.where(share > 0, share, 1)
        # After weighting, a column is the data's with chance `keep`, and otherwise from the bin.
        keep = np.ones((widths, *share.shape))
        np.divide(proximity.mismatch(share), 1 - share, out=keep, where=varies)
        chances = (part.reshape(-1, d).T.copy() for part in (keep, (1 - keep) / held))
        tilts = Tilts(bins.which[rows].T.copy(), *chances)
        parts = on_threads(lambda group: means_and_slopes(group, runs, tilts), groups)
        means, slopes = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        by_width = slopes.T.reshape(keep.shape) / np.where(varies, held * (1 - share), np.inf)
        effects[rows] = by_width.swapaxes(0, 1)
        mean[rows] += means.reshape(widths, -1)[CHOSEN]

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


def _values(bins: Bins, at: int) -> _Values:
    own = bins.columns[at]
    labels, rows = np.unique(bins.which[:, at], return_index=True)
    of_value, new = np.full(len(own.values), len(labels)), bins.share[rows, at] == 0
    for label, row in enumerate(rows.tolist()):
        of_value[bins.start[row, at] : bins.stop[row, at]] = label
    return _Values(
        np.append(own.values, bins.rows[rows[new], at]),
        np.append(np.diff(own.places), np.ones(new.sum())),
        np.append(of_value, labels[new]),
        np.arange(len(of_value) + new.sum()) < len(of_value),
    )


def _side_by_side(values: list[_Values], some: slice) -> Floats:
    """A table of every column's values. A column that runs out repeats its last."""
    positions = np.arange(some.start, some.stop)
    return np.column_stack([own.cells.take(positions, mode="clip") for own in values])


def _inputs_of(model: Structure, values: list[_Values], tested: Ints) -> list[Floats]:
    """What each tested input makes of the values of its column."""
    owner, lengths = model.inputs.owner, np.array([len(own.cells) for own in values])
    parts: list[list[Floats]] = [[] for _ in tested]
    longest = int(lengths[owner[tested]].max(initial=0))
    for batch in spans(longest, rows_per_batch(4 * (len(owner) + len(values)))):
        inputs = model.inputs.of(_side_by_side(values, batch))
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


def _runs(model: Structure, values: list[_Values]) -> Runs:
    """Cut each column's sorted values wherever the bin changes, or a tested input turns."""
    trees, owner = model.trees, np.array(model.inputs.owner, np.int64)
    _, chances, label, real = map(np.concatenate, zip(*values, strict=True))
    tested = np.unique(trees.feature[trees.feature != LEAF])
    as_levels = set(np.unique(trees.feature[trees.bitset >= 0]).tolist())
    inputs = _inputs_of(model, values, tested)
    offsets = np.cumsum([0, *(len(own.cells) for own in values)])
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
        np.append(0, np.cumsum((chances / GRAIN).astype(np.int64))),
        np.searchsorted(edges, offsets),
        edges,
        label[edges[:-1]],
        real[edges[:-1]],
    )
