"""Scores of rows, by walking every tree."""

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._trees.ensemble import LEAF, Trees
from whyfit._trees.no_refcount import entry

_BLOCK = 256
_WALKS_PER_TASK = 2**18


@entry
def _add_leaves(trees: Trees, inputs: Floats, at: Ints, moving: Ints, totals: Floats) -> None:
    """A block of rows takes each step together, so that the CPU has no branch to guess.

    ``at[row]`` is the node that a row of the block has reached, and ``moving[:count]`` lists the
    rows that are not yet at a leaf. The rule is that of `ensemble.goes_left`. `inputs` is
    ``[rows, inputs]``, and the leaves are added to `totals` ``[rows, scores]``.
    """
    has_categories = len(trees.words) > 0
    for start in range(0, len(inputs), _BLOCK):
        block, sums = inputs[start : start + _BLOCK], totals[start : start + _BLOCK]
        for tree in range(len(trees.score)):
            root = trees.starts[tree]
            for row in range(len(block)):
                at[row], moving[row] = root, row
            count = 0 if trees.feature[root] == LEAF else len(block)
            while count > 0:
                kept = 0
                for position in range(count):
                    own = moving[position]
                    node = at[own]
                    x = block[own, np.uint32(trees.feature[node])]
                    left = np.int64(x <= trees.threshold[node])
                    if x != x:
                        left = np.int64(trees.missing_left[node])
                    elif has_categories and trees.bitset[node] >= 0:
                        code = np.int64(x)
                        left = trees.words[trees.bitset[node] + (code >> 5)] >> (code & 31) & 1
                    # Arithmetic picks the child, and a row at a leaf is overwritten in the list.
                    child = np.uint32(node + 1 + (trees.right[node] - node - 1) * (1 - left))
                    at[own], moving[np.uint64(kept)] = child, own
                    kept += trees.feature[child] != LEAF
                count = kept
            score = np.uint32(trees.score[tree])
            for row in range(len(block)):
                sums[row, score] += trees.value[at[row]]


def scores(trees: Trees, inputs: Floats) -> Floats:
    """The scores ``[rows, scores]`` of the inputs ``[rows, inputs]``."""
    inputs = np.require(inputs, np.float64, ["C", "W"])
    totals = np.tile(trees.base, (len(inputs), 1))

    def add(span: slice) -> None:
        at, moving = np.empty((2, _BLOCK), np.uint32)
        _add_leaves(trees, inputs[span], at, moving, totals[span])

    blocks = max(1, _WALKS_PER_TASK // (_BLOCK * max(1, len(trees.score))))
    on_threads(add, spans(len(inputs), blocks * _BLOCK))
    return totals
