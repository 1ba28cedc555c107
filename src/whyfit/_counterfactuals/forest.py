"""Trees restated for a search: which way each candidate value goes, and what single moves do.

A column's *options* are the values that it may take, cheapest first; an option's *rank* is its
place among them. Nodes that ask the same question share one *split*. Each split's answers for all
options are a bitset, so the kernels never see a threshold, a missing value or a category.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._trees.ensemble import LEAF, Trees
from whyfit._trees.no_refcount import entry

_ROUTES_AT_ONCE = 1 << 16


class Forest(NamedTuple):
    """Trees over splits, which are sorted by column. Nodes are in the order of `Trees`."""

    starts: Ints  # int32 [trees + 1]
    score: Ints  # int32 [trees]: the score that each tree adds to
    split: Ints  # int32 [nodes], or LEAF
    right: Ints  # int32 [nodes]: the right child; the left is the next node
    extremes: Floats  # [nodes, 2]: the highest leaf below a node, and minus the lowest
    base: Floats  # [scores]
    column: Ints  # int64 [splits]: the column that each tests
    first_split: Ints  # int64 [columns + 1]


def extremes_below(trees: Trees) -> Floats:
    """`Forest.extremes`, filled in level by level from the deepest."""
    levels, nodes = [], trees.starts[:-1]
    while len(nodes := nodes[trees.feature[nodes] != LEAF]):
        levels.append(nodes)
        nodes = np.concatenate([nodes + 1, trees.right[nodes]])
    extremes: Floats = trees.value[:, None] * np.array([1.0, -1.0])
    for nodes in reversed(levels):
        extremes[nodes] = np.maximum(extremes[nodes + 1], extremes[trees.right[nodes]])
    return extremes


def left_options(trees: Trees, nodes: Ints, inputs: Floats) -> Ints:
    """Bit `rank` of row `split` is set where that option goes left, by `ensemble.goes_left`.

    `nodes` has one node for each split, and ``inputs[rank, input]`` is what it tests.
    """
    by_input, size = inputs.T.copy(), max(1, _ROUTES_AT_ONCE // len(inputs))
    left = np.zeros((len(nodes), 8 * ((len(inputs) + 63) // 64)), np.uint8)
    for start in range(0, len(nodes), size):
        some = nodes[start : start + size]
        cells, coded = by_input[trees.feature[some]], trees.bitset[some] >= 0
        goes = cells <= trees.threshold[some, None]
        codes = np.nan_to_num(cells[coded]).astype(np.int64)
        goes[coded] = (
            trees.words[trees.bitset[some[coded], None] + (codes >> 5)] >> (codes & 31) & 1
        )
        np.copyto(goes, trees.missing_left[some, None] != 0, where=np.isnan(cells))
        bits = np.packbits(goes, axis=1, bitorder="little")
        left[start : start + size, : bits.shape[1]] = bits
    return left.view("<i8").astype(np.int64, copy=False)


@entry
def add_single_moves(
    forest: Forest,
    left: Ints,
    offsets: Ints,
    ranks: Ints,
    wanted: Bools,
    seen: Ints,
    scores: Floats,
    shifts: Floats,
) -> int:
    """Add the point's leaves to `scores`, and to ``shifts[option]`` what taking it alone changes.

    Moving one column can change a tree's leaf only if the point's path tests that column, and only
    from the first such test down. So each tree is walked once for the point, and then from those
    nodes for the `wanted` options of their columns.

    `ranks` is the point ``[columns]``, `left` is from `left_options`, and `shifts` is ``[options,
    scores]``. `seen` must hold -1 for each column. Returns the nodes visited.
    """
    work = 0
    for tree in range(len(forest.score)):
        score, leaf = forest.score[tree], forest.starts[tree]
        while forest.split[leaf] != LEAF:
            rank = ranks[forest.column[forest.split[leaf]]]
            goes = left[forest.split[leaf], rank >> 6] >> (rank & 63) & 1
            leaf = leaf + 1 if goes else forest.right[leaf]
        own = forest.extremes[leaf, 0]
        scores[score] += own
        # Go down the same path again, and stop at the first test of each column.
        top = forest.starts[tree]
        while top != leaf:
            column = forest.column[forest.split[top]]
            if seen[column] != tree:
                seen[column] = tree
                for option in range(offsets[column], offsets[column + 1]):
                    if not wanted[option]:
                        continue
                    node = top
                    while forest.split[node] != LEAF:
                        split = forest.split[node]
                        asked = forest.column[split]
                        rank = option - offsets[column] if asked == column else ranks[asked]
                        goes = left[split, rank >> 6] >> (rank & 63) & 1
                        node = node + 1 if goes else forest.right[node]
                        work += 1
                    shifts[option, score] += forest.extremes[node, 0] - own
            # In preorder, the left subtree is all that comes before the right child.
            top = top + 1 if leaf < forest.right[top] else forest.right[top]
            work += 1
    return work
