"""Compiled loops of the conditional samplers: distances, a regression tree, and quantiles."""

from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._compiling import kernel

_SLOTS_PER_RANK = 4
BINS = 64  # codes run below it, and a missing cell has the code BINS
# Twice the mean squared gap between two standardised numbers, so that levels are matched first.
_MISMATCH = 4.0


@kernel
def squared_distances(by_column: Floats, row: Floats, scale: Floats, known: Ints) -> Floats:
    """From `row`, ``[d]``, to each reference row of `by_column`, ``[d, n]``, on the known columns.

    A gap counts in units of ``1 / scale``. A column with a scale of 0 either matches or does not.
    """
    total = np.zeros(by_column.shape[1])
    for column in known:
        own, cells, factor = row[column], by_column[column], scale[column]
        if np.isnan(own):
            for at in range(len(total)):
                total[at] += 0.0 if np.isnan(cells[at]) else _MISMATCH
        elif factor == 0 or np.isinf(own):
            for at in range(len(total)):
                total[at] += 0.0 if cells[at] == own else _MISMATCH
        else:
            for at in range(len(total)):
                gap = (cells[at] - own) * factor
                total[at] += gap * gap if np.isfinite(gap) else _MISMATCH
    return total


@kernel(inline="always")
def _goes_left(code: int, cut: int, missing_left: bool, is_level: bool) -> bool:
    if is_level:
        return code == cut
    return missing_left if code == BINS else code <= cut


@kernel
def _best_split(
    codes: Ints, is_level: Bools, known: Ints, centred: Floats, members: Ints, leaf: int, bar: float
) -> tuple[int, int, bool]:
    """The split that explains most, of those where some target's chi-square passes `bar`.

    `centred`, ``[members, targets]``, sums to zero, so the left side's sums fix the gain. Returns
    the column, or -1 for no split, the cut, and whether missing cells go left.
    """
    count, width = centred.shape
    variance = np.full(width, 1e-12)
    for at in range(count):
        for target in range(width):
            variance[target] += centred[at, target] ** 2 / count
    best, chosen = 0.0, (-1, 0, False)
    for column in known:
        # A histogram of the targets over the column's codes.
        sums, sizes = np.zeros((BINS + 1, width)), np.zeros(BINS + 1)
        for at in range(count):
            code = codes[column, members[at]]
            sizes[code] += 1
            for target in range(width):
                sums[code, target] += centred[at, target]
        level = is_level[column]
        for cut in range(BINS + 1 if level else BINS):
            empty = sizes[cut] == 0
            if cut > 0 and not level:  # a number sends all lower bins left too
                sizes[cut] += sizes[cut - 1]
                for target in range(width):
                    sums[cut, target] += sums[cut - 1, target]
            for missing in range(1 if level or sizes[BINS] == 0 else 2):
                left = sizes[cut] + missing * sizes[BINS]
                if empty or left < leaf or count - left < leaf:
                    continue
                gain, strongest = 0.0, 0.0
                for target in range(width):
                    shift = sums[cut, target] + missing * sums[BINS, target]
                    explained = shift * shift * count / (left * (count - left))
                    gain += explained
                    strongest = max(strongest, explained / variance[target])
                if strongest > bar and gain > best:
                    best, chosen = gain, (int(column), cut, missing == 1)
    return chosen


@kernel
def _centred(targets: Floats, members: Ints) -> Floats:
    centred, mean = np.empty((len(members), targets.shape[1])), np.zeros(targets.shape[1])
    for member in members:
        for target in range(len(mean)):
            mean[target] += targets[member, target]
    for at in range(len(members)):
        for target in range(len(mean)):
            centred[at, target] = targets[members[at], target] - mean[target] / len(members)
    return centred


@kernel
def _partition(order: Ints, codes: Ints, cut: int, missing_left: bool, is_level: bool) -> int:
    """Move those who go left to the front, keeping their order, and count them."""
    right, lefts, rights = np.empty(len(order), np.int64), 0, 0
    for at in range(len(order)):
        if _goes_left(codes[order[at]], cut, missing_left, is_level):
            order[lefts] = order[at]
            lefts += 1
        else:
            right[rights] = order[at]
            rights += 1
    for at in range(rights):
        order[lefts + at] = right[at]
    return lefts


@kernel
def grow_leaves(
    codes: Ints,
    queries: Ints,
    is_level: Bools,
    known: Ints,
    targets: Floats,
    leaf: int,
    bar: float,
) -> tuple[Ints, Ints]:
    """Grow a tree that predicts `targets` from the `known` columns, wherever a query goes.

    `codes` and `queries` are ``[columns, rows]``. Query ``q`` shares its leaf with the reference
    rows ``order[bounds[q, 0]:bounds[q, 1]]``, which ascend. No tree is stored: a node is a
    range of `order` and a range of the queries, and a split partitions both in place.
    """
    order, asking = np.arange(codes.shape[1]), np.arange(queries.shape[1])
    bounds = np.zeros((len(asking), 2), np.int64)
    pending = [(0, len(order), 0, len(asking))]
    while len(pending) > 0:
        start, stop, first, last = pending.pop()
        members, column, cut, missing_left = order[start:stop], -1, 0, False
        if first < last and len(members) >= 2 * leaf:
            centred = _centred(targets, members)
            column, cut, missing_left = _best_split(
                codes, is_level, known, centred, members, leaf, bar
            )
        if column < 0:
            for query in asking[first:last]:
                bounds[query, 0], bounds[query, 1] = start, stop
            continue
        level = is_level[column]
        middle = start + _partition(members, codes[column], cut, missing_left, level)
        between = first + _partition(asking[first:last], queries[column], cut, missing_left, level)
        pending.append((start, middle, first, between))
        pending.append((middle, stop, between, last))
    return order, bounds


class GuideTable(NamedTuple):
    """The scores that part `count` equally likely ranks, and an even grid that points into them.

    A look-up in it is several times quicker than the normal distribution function.
    """

    tops: Floats  # [count]: where each rank ends
    guide: Ints  # for each slot of the grid, the rank at its start
    start: float
    density: float  # slots per unit of score


def guide_table(count: int) -> GuideTable:
    tops, slots = special.ndtri(np.arange(1, count + 1) / count), _SLOTS_PER_RANK * count
    start = float(special.ndtri(0.25 / count))
    density = slots / (-2 * start)
    guide = np.searchsorted(tops, start + np.arange(slots) / density).astype(np.int32)
    return GuideTable(tops, guide, start, density)


@kernel
def to_cells(scores: Floats, columns: Ints, ordered: Floats, table: GuideTable) -> None:
    """Overwrite finite ``scores[i]`` with the cells of those ranks in ``ordered[columns[i]]``.

    `scores` is ``[columns, draws]``. The guide gives a rank that is never too high, and seldom more
    than one too low.
    """
    tops, guide, start, density = table
    for at in range(len(columns)):
        for draw in range(scores.shape[1]):
            score = scores[at, draw]
            rank = guide[int(min(max((score - start) * density, 0.0), len(guide) - 1.0))]
            rank += score >= tops[rank]  # often enough, and with no branch to mispredict
            while score >= tops[rank]:
                rank += 1
            scores[at, draw] = ordered[columns[at], rank]
