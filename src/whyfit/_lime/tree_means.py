"""The mean of a sum of trees over independent columns, each tilted towards one bin.

Column ``j`` follows ``keep * P + (1 - keep) * P(. | bin)``, where ``P`` is its distribution in the
data. The mean is linear in each column's `keep`, and one walk down and up a tree gives every slope.

Since columns are independent, the chance of going left at a node depends only on which of its own
column's values can still get there. The invariant is that `live` holds those values, for every
column, at the node being visited. A lane is one explained row at one kernel width; all lanes share
the walk, and the work of dividing the values.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._compiling import kernel
from whyfit._trees.ensemble import LEAF, Trees, goes_left
from whyfit._trees.no_refcount import entry, inner

# Chances are multiples of this, so that they add up to the very same sum in any order.
GRAIN = 2.0**-52


class Runs(NamedTuple):
    """Each column's distinct values, cut into runs that any test divides in at most one place.

    So the values that reach a node are one stretch of each run. A run lies in one bin. Values are
    numbered through all columns, and input ``i`` has ``inputs[shift[i] + value]`` for one of them.
    """

    owner: Ints  # [inputs]: the column
    shift: Ints  # [inputs]
    inputs: Floats
    before: Ints  # [values + 1]: the running total of chances, in grains; it may wrap around
    first: Ints  # [columns + 1]: the column's runs
    edges: Ints  # [runs + 1]: the run's values
    bin: Ints  # [runs]: numbered within the column
    in_data: Bools  # [runs]: false for a value that only an explained row has


@kernel
def _greatest_depth(trees: Trees) -> int:
    depth = np.zeros(len(trees.feature), np.int64)
    deepest = 0
    for node in range(len(depth)):
        if trees.feature[node] != LEAF:
            depth[node + 1] = depth[trees.right[node]] = depth[node] + 1
            deepest = max(deepest, depth[node] + 1)
    return deepest


@inner
def _divide(trees: Trees, runs: Runs, node: int, live: Ints, sides: Ints, counts: Floats) -> None:
    """Part the live stretches into ``sides[0]`` (left) and ``sides[1]``, and weigh both by bin.

    The last of the `counts` is of all the data.
    """
    tested = trees.feature[node]
    column, shift = runs.owner[tested], runs.shift[tested]
    first, last = runs.first[column], runs.first[column + 1]
    counts[0, -1] = counts[1, -1] = 0.0
    for run in range(first, last):
        counts[0, runs.bin[run]] = counts[1, runs.bin[run]] = 0.0
    for run in range(first, last):
        start, stop = live[run, 0], live[run, 1]
        side, cut = 0, stop
        if start < stop:
            left = goes_left(trees, node, runs.inputs[shift + start])
            side = 0 if left else 1
            if goes_left(trees, node, runs.inputs[shift + stop - 1]) != left:
                # The ends go different ways, so bisect for the place where that changes.
                same, cut = start, stop - 1
                while cut - same > 1:
                    middle = (same + cut) // 2
                    if goes_left(trees, node, runs.inputs[shift + middle]) == left:
                        same = middle
                    else:
                        cut = middle
        for to, low, high in ((side, start, cut), (1 - side, cut, stop)):
            sides[to, run - first, 0], sides[to, run - first, 1] = low, high
            count = (runs.before[high] - runs.before[low]) * GRAIN
            counts[to, runs.bin[run]] += count
            if runs.in_data[run]:
                counts[to, -1] += count


@inner
def _branch(
    counts: Floats, bins: Ints, per_value: Floats, per_match: Floats, level: Floats
) -> None:
    """Fill in the chance of going left, of going right, and the slope of the first."""
    all_left, all_right, rows = counts[0, -1], counts[1, -1], len(bins)
    own_left, own_right = level[3], level[4]
    for row in range(rows):
        own_left[row], own_right[row] = counts[0, bins[row]], counts[1, bins[row]]
    for first in range(0, len(per_value), rows):
        anywhere, in_bin = per_value[first:], per_match[first:]
        to_left, to_right, slope = level[0, first:], level[1, first:], level[2, first:]
        for row in range(rows):
            left = anywhere[row] * all_left + in_bin[row] * own_left[row]
            right = anywhere[row] * all_right + in_bin[row] * own_right[row]
            scale = 1.0 / (left + right + 1e-300)  # a node may be out of reach
            to_left[row], to_right[row] = left * scale, right * scale
            slope[row] = (own_left[row] * all_right - all_left * own_right[row]) * scale * scale


class _DepthStack(NamedTuple):
    """What the walk keeps for each depth."""

    nodes: Ints
    visits: Ints  # one place later: how many of the node's children have been entered
    sides: Ints  # [depths, 2, runs of a column, 2]
    levels: Floats  # [depths, 5, lanes], from `_branch`
    reach: Floats  # [depths, lanes]: the chance of reaching the node
    below: Floats  # [depths + 1, 2, lanes], one place later: the means of its two subtrees


class Tilts(NamedTuple):
    """Every pair of a tilt and a row, with the rows changing fastest."""

    bins: Ints  # [columns, rows]
    per_value: Floats  # [columns, lanes]: keep
    per_match: Floats  # [columns, lanes]: (1 - keep) / the bin's chance


@entry
def _walk(
    trees: Trees,
    runs: Runs,
    tilts: Tilts,
    stack: _DepthStack,
    live: Ints,
    counts: Floats,
    means: Floats,
    slopes: Floats,
) -> None:
    """Add every tree to `means` ``[lanes]`` and `slopes` ``[columns, lanes]``.

    `live` is ``[runs, 2]``: the start and stop of each run's values that reach the node.
    """
    nodes, visits, sides, levels, reach, below = stack
    count = len(means)
    for tree in range(len(trees.score)):
        depth, nodes[0], visits[0], visits[1] = 0, trees.starts[tree], 1, 0
        while depth >= 0:
            node, visit, mean = nodes[depth], visits[depth + 1], below[depth, visits[depth] - 1]
            if trees.feature[node] == LEAF:
                value = trees.value[node]
                for lane in range(count):
                    mean[lane] = value
                depth -= 1
                continue
            column, level, ends = runs.owner[trees.feature[node]], levels[depth], sides[depth]
            # A node is visited three times: to go left, to go right, and to leave.
            if visit == 0:
                _divide(trees, runs, node, live, ends, counts)
                bins, per_value = tilts.bins[column], tilts.per_value[column]
                _branch(counts, bins, per_value, tilts.per_match[column], level)
            # Narrow the column's live values to the child's, or on leaving, restore them.
            for at in range(runs.first[column + 1] - runs.first[column]):
                run = runs.first[column] + at
                if visit < 2:
                    live[run, 0], live[run, 1] = ends[visit, at, 0], ends[visit, at, 1]
                else:
                    live[run, 0] = min(ends[0, at, 0], ends[1, at, 0])
                    live[run, 1] = max(ends[0, at, 1], ends[1, at, 1])
            if visit < 2:
                child = trees.right[node] if visit else node + 1
                if trees.feature[child] != LEAF:
                    for lane in range(count):
                        reach[depth + 1, lane] = reach[depth, lane] * level[visit, lane]
                depth += 1
                nodes[depth], visits[depth], visits[depth + 1] = child, visit + 1, 0
                continue
            # The slope is P(reaching the node) * slope of P(left) * (left mean - right mean).
            left, right, slope = below[depth + 1, 0], below[depth + 1, 1], slopes[column]
            for lane in range(count):
                slope[lane] += reach[depth, lane] * level[2, lane] * (left[lane] - right[lane])
            for lane in range(count):
                mean[lane] = level[0, lane] * left[lane] + level[1, lane] * right[lane]
            depth -= 1
        for lane in range(count):
            means[lane] += below[0, 0, lane]


def means_and_slopes(trees: Trees, runs: Runs, tilts: Tilts) -> tuple[Floats, Floats]:
    """Each lane's mean, and its slopes ``[columns, lanes]`` in ``1 - keep``.

    The slopes come multiplied by the bin's chance.
    """
    depths, count = _greatest_depth(trees) + 1, tilts.per_value.shape[1]
    stack = _DepthStack(
        np.empty(depths, np.int64),
        np.empty(depths + 1, np.int64),
        np.empty((depths, 2, np.diff(runs.first).max(), 2), np.int64),
        np.empty((depths, 5, count)),
        np.ones((depths, count)),
        np.empty((depths + 1, 2, count)),
    )
    live, counts = (
        np.column_stack([runs.edges[:-1], runs.edges[1:]]),
        np.zeros((2, runs.bin.max() + 2)),
    )
    means, slopes = np.full(count, trees.base[0]), np.zeros(tilts.per_value.shape)
    _walk(trees, runs, tilts, stack, live, counts, means, slopes)
    return means, slopes
