"""Scores for mixtures of one row with background rows, without building the mixtures.

All mixtures of two rows go down a tree together, except where the two part ways. There both
branches are followed, and each coalition picks its own, a vector of coalitions at a time.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._trees.ensemble import LEAF, Trees, goes_left
from whyfit._trees.no_refcount import entry, inner, variable
from whyfit._trees.simd import WIDE, aligned, load_wide, repeat_wide, store, where_set

_COALITIONS = 1024
_WALKS_PER_TASK = 2**12
_UNDECIDED, _ROW, _BACKGROUND = 0, 1, 2


class _Forks(NamedTuple):
    """The splits above at which the two rows parted, and a stack of the branches that are done."""

    source: Ints  # [input]: which of the two rows it is taken from, on the branch being followed
    tested: Ints  # [fork]: its input
    waiting: Ints  # [fork]: the background row's child, which is followed second
    leaf: Ints  # [branch]: the leaf that it came to, or -1 if it forked
    values: Floats  # [branch, coalition]: of a branch that forked


@inner
def _join(
    trees: Trees, forks: _Forks, fork: int, top: int, score: int, known: Ints, totals: Floats
) -> None:
    """Choose between the branches `top` and `top + 1`. The first fork adds to the `totals`."""
    tested, own_leaf, other_leaf = forks.tested[fork], forks.leaf[top], forks.leaf[top + 1]
    own_value, other_value = trees.value[own_leaf], trees.value[other_leaf]
    for at in range(0, known.shape[1], WIDE):
        own = repeat_wide(own_value) if own_leaf >= 0 else load_wide(forks.values, (top, at))
        other = repeat_wide(other_value)
        if other_leaf < 0:
            other = load_wide(forks.values, (top + 1, at))
        chosen = where_set(known, (tested >> 6, at), tested & 63, own, other)
        if fork == 0:
            store(totals, (score, at), load_wide(totals, (score, at)) + chosen)
        else:
            store(forks.values, (top, at), chosen)
    forks.leaf[top], forks.source[tested] = -1, _UNDECIDED


@entry
def _add_mixtures(
    trees: Trees,
    row: Floats,
    background: Floats,
    known: Ints,
    forks: _Forks,
    totals: Floats,
    common: Floats,
) -> None:
    """Add every tree's value for each coalition's mixture of `row` with each `background` row.

    A depth-first search follows the row's branch of each fork, then the background row's, and then
    joins the two. Below a fork its input's source is fixed, so no path forks twice on one input.
    `height` forks are open, and the branch being followed ends in place `top` of the stack.

    `row` is ``[inputs]``, `background` ``[m, inputs]``, and `known` as `_packed` gives it. Trees in
    which the rows never part go to `common` ``[m, scores]``, and the rest to `totals`
    ``[m, scores, coalitions]``.
    """
    for other in range(len(background)):
        for tree in range(len(trees.score)):
            node, score = variable(trees.starts[tree]), trees.score[tree]
            height = top = variable(0)
            while True:
                # Descend to a leaf, opening a fork wherever the two rows part.
                while trees.feature[node] != LEAF:
                    tested = trees.feature[node]
                    source, theirs = forks.source[tested], background[other, tested]
                    left = goes_left(trees, node, theirs if source == _BACKGROUND else row[tested])
                    if source == _UNDECIDED and left != goes_left(trees, node, theirs):
                        forks.waiting[height] = trees.right[node] if left else node + 1
                        forks.tested[height], forks.source[tested] = tested, _ROW
                        height += 1
                    node = node + 1 if left else trees.right[node]
                if height == 0:
                    common[other, score] += trees.value[node]
                forks.leaf[top] = node
                # Close the forks whose second branch has just ended.
                while height > 0 and forks.source[forks.tested[height - 1]] == _BACKGROUND:
                    height, top = height - 1, top - 1
                    _join(trees, forks, height, top, score, known, totals[other])
                if height == 0:
                    break
                # Take the second branch of the deepest fork that is still open.
                forks.source[forks.tested[height - 1]] = _BACKGROUND
                node, top = forks.waiting[height - 1], top + 1


def _packed(present: Bools) -> Ints:
    """``[words, coalitions]``, with bit ``i % 64`` of word ``i // 64`` for input i."""
    count, inputs = present.shape
    octets = np.zeros((-(-count // WIDE) * WIDE, -(-inputs // 64) * 8), np.uint8)
    octets[:count, : -(-inputs // 8)] = np.packbits(present, axis=1, bitorder="little")
    return np.array(octets.view("<i8").T, np.int64, order="C")


def mixed_scores(
    trees: Trees, row_inputs: Floats, background_inputs: Floats, present: Bools
) -> Floats:
    """``[coalitions, m, scores]``, with the `present` inputs taken from the row.

    `row_inputs` is ``[inputs]``, `background_inputs` ``[m, inputs]``, and `present`
    ``[coalitions, inputs]``.
    """
    row = np.require(row_inputs, np.float64, ["C", "W"])
    background = np.require(background_inputs, np.float64, ["C", "W"])
    scores = np.empty((len(present), len(background), len(trees.base)))
    # No path forks twice on one input.
    forks = min(len(row), int(np.diff(trees.starts).max(initial=0)) // 2) + 1

    def predict(task: tuple[slice, Ints, slice]) -> None:
        coalitions, known, others = task
        source, tested, waiting, leaf = np.zeros((4, len(row) + 1), np.int64)
        scratch = _Forks(source, tested, waiting, leaf, aligned(forks, known.shape[1]))
        common = np.tile(trees.base, (others.stop - others.start, 1))
        totals = aligned(*common.shape, known.shape[1])
        _add_mixtures(trees, row, background[others], known, scratch, totals, common)
        scores[coalitions, others] = (
            totals.transpose(2, 0, 1)[: coalitions.stop - coalitions.start] + common
        )

    blocks = [(span, _packed(present[span])) for span in spans(len(present), _COALITIONS)]
    others = spans(len(background), -(-_WALKS_PER_TASK // max(32, len(trees.score))))
    on_threads(predict, [(span, known, part) for span, known in blocks for part in others])
    return scores
