"""How the sums of trees change when one player's inputs are swapped for others.

A swapped row follows its own path until a node that tests the player sends it the other way. So
one walk down a row's path finds every swap that matters, and only those go on from there.
"""

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._compiling import kernel
from whyfit._parallel import on_threads, spans
from whyfit._trees.ensemble import LEAF, Trees, goes_left

_ROWS_PER_TASK = 128


def with_exact_sums(trees: Trees) -> Trees:
    """The trees with their values rounded, in the last digit of the sums, to a common grid.

    Adding and subtracting leaves is then exact, so rows that reach the same leaves stay tied,
    whichever way they came. The AUC depends on that.
    """
    largest = np.maximum.reduceat(np.abs(trees.value), trees.starts[:-1])
    bound = np.bincount(trees.score, largest, len(trees.base)) + np.abs(trees.base)
    step = np.spacing(2 * bound.max())
    return trees._replace(
        value=np.round(trees.value / step) * step, base=np.round(trees.base / step) * step
    )


@kernel
def _add_changes(trees: Trees, player: Ints, inputs: Floats, changes: Floats) -> None:
    """Add to `changes` what each swap's leaf differs by from the row's own; see `score_changes`.

    Nodes are in preorder, so a leaf lies under a node's left child just if it comes before the
    right one. A swap is counted once in each walk, at the first node where it leaves the path.
    """
    feature, right, value, score = trees.feature, trees.right, trees.value, trees.score
    swaps = inputs.shape[2] - 1
    parted = np.zeros((changes.shape[1], swaps), np.int64)  # the last walk that each swap left
    walks = 0

    def child(node: int, x: float) -> int:
        return node + 1 if goes_left(trees, node, x) else right[node]

    for tree in range(len(score)):
        for row in range(len(inputs)):
            walks += 1
            own = trees.starts[tree]  # first the row's own leaf
            while feature[own] != LEAF:
                own = child(own, inputs[row, feature[own], 0])
            node = trees.starts[tree]  # then the path again, trying the stand-ins at each node
            while node != own:
                tested = feature[node]
                onward = node + 1 if own < right[node] else right[node]
                who = player[tested]
                for swap in range(swaps if who >= 0 else 0):
                    other = child(node, inputs[row, tested, swap + 1])
                    if other == onward or parted[who, swap] == walks:
                        continue
                    parted[who, swap] = walks
                    while feature[other] != LEAF:  # on to a leaf, swapping only this player
                        at = feature[other]
                        other = child(other, inputs[row, at, (swap + 1) * (player[at] == who)])
                    changes[row, who, swap, score[tree]] += value[other] - value[own]
                node = onward


def score_changes(trees: Trees, player: Ints, players: int, inputs: Floats) -> Floats:
    """What each swap adds to the scores: ``[rows, players, swaps, scores]``.

    `inputs` is ``[rows, inputs, 1 + swaps]``: the row's own values, then their stand-ins.
    `player` gives each input's player, or -1 for an input that is never swapped.
    """
    inputs = np.require(inputs, np.float64, ["C", "W"])
    player = np.array(player, np.int32)
    changes = np.zeros((len(inputs), players, inputs.shape[2] - 1, len(trees.base)))
    on_threads(
        lambda span: _add_changes(trees, player, inputs[span], changes[span]),
        spans(len(inputs), _ROWS_PER_TASK),
    )
    return changes
