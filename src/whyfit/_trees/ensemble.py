"""The one format that every library's trees are read into."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._compiling import kernel

LEAF = -1


class Trees(NamedTuple):
    """Trees whose leaves add up to one or more scores.

    Nodes are in preorder: tree ``t`` owns ``starts[t]:starts[t + 1]``, its root comes first, and a
    node's left child is the next node. A row goes left

    - if its input is NaN: when ``missing_left``;
    - at a numeric node (``bitset < 0``): when ``input <= threshold``, compared in float64;
    - at a category node: when bit ``int(input)`` is set in the words from ``bitset`` on.

    Whatever else a library does (float32 rounding, ``<``, sentinels, re-coding) is done by its
    reader, to the thresholds or the inputs. A category node's input is NaN or a whole number that
    its words cover.
    """

    starts: Ints  # int32 [trees + 1]
    score: Ints  # int32 [trees]: the score that the tree adds to
    feature: Ints  # int32 [nodes]: the input that is tested, or LEAF
    threshold: Floats  # float64 [nodes]
    missing_left: Bools  # [nodes]
    right: Ints  # int32 [nodes]: the right child's position among all nodes
    bitset: Ints  # int32 [nodes]: where the node's words start, or -1
    words: Ints  # uint32
    value: Floats  # float64 [nodes]: read at leaves; learning rate and averaging are included
    cover: Floats  # float64 [nodes]: the training weight that reached the node; may be zero
    base: Floats  # float64 [scores]


class LinkedNodes(NamedTuple):
    """Trees as a library stores them: nodes in any order, children by position, maybe some dead."""

    roots: Ints
    feature: Ints  # LEAF at a leaf
    threshold: Floats
    missing_left: Bools
    left: Ints
    right: Ints
    value: Floats
    cover: Floats
    bitset: Ints | None = None
    words: Ints | None = None


@kernel
def _preorder(roots: Ints, feature: Ints, left: Ints, right: Ints) -> tuple[Ints, Ints, Ints]:
    """A depth-first search of each tree, left child first, which drops nodes that no root reaches.

    Returns the old number of each new node, the new number of each old node, and the trees' starts.
    """
    order = np.empty(len(feature), np.int32)
    position = np.zeros(len(feature), np.int32)
    pending = np.empty(len(feature) + 1, np.int32)  # the stack
    starts = np.zeros(len(roots) + 1, np.int32)
    count = 0
    for tree in range(len(roots)):
        pending[0], top = roots[tree], 1
        while top > 0:
            top -= 1
            node = pending[top]
            order[count], position[node] = node, count
            count += 1
            if feature[node] != LEAF:
                pending[top], pending[top + 1] = right[node], left[node]
                top += 2
        starts[tree + 1] = count
    return order[:count], position, starts


def assemble(nodes: LinkedNodes, score: Ints, base: Floats | Sequence[float]) -> Trees:
    """Put linked nodes in preorder, with the dtypes that the kernels are compiled for."""
    roots, feature, left, right = (
        np.array(part, np.int32) for part in (nodes.roots, nodes.feature, nodes.left, nodes.right)
    )
    order, position, starts = _preorder(roots, feature, left, right)
    feature = feature[order]
    inner = feature != LEAF
    bitset = -1 if nodes.bitset is None else nodes.bitset[order]
    return Trees(
        starts=starts,
        score=np.array(score, np.int32),
        feature=feature,
        threshold=nodes.threshold[order].astype(np.float64),
        missing_left=nodes.missing_left[order].astype(np.bool_),
        right=position[np.where(inner, right[order], 0)],
        bitset=np.where(inner, bitset, -1).astype(np.int32),
        words=np.array([] if nodes.words is None else nodes.words, np.uint32),
        value=np.where(inner, 0.0, nodes.value[order]).astype(np.float64),
        cover=nodes.cover[order].astype(np.float64),
        base=np.array(base, np.float64),
    )


@kernel(inline="always")
def goes_left(trees: Trees, node: int, x: float) -> bool:
    """The routing rule, for the input `x` that `node` tests."""
    if np.isnan(x):
        return trees.missing_left[node]  # type: ignore[no-any-return]
    first = trees.bitset[node]
    if first < 0:
        return x <= trees.threshold[node]  # type: ignore[no-any-return]
    code = int(x)
    return bool((trees.words[first + (code >> 5)] >> (code & 31)) & 1)
