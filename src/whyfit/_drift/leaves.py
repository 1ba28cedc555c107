"""A sum of trees on tables of any size: exact parts from counts at the leaves.

A mixture of two rows reaches a leaf if the later row meets the path's conditions on the players
that are taken from it, and the earlier row meets the others. The two rows are drawn independently,
so that chance is a product of two shares, one of each table. All that is needed of a table is thus
how much of it fails each set of a path's players, and such counts add up over its parts.

The two leaves of a split share their counts, by a *key*: bit 0 says that a row goes left at the
split, and bit ``slot + 1`` that it has failed that slot's player further up.
"""

from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._predictor.structure import Inputs
from whyfit._settings import current, rows_per_batch
from whyfit._shapley.tree_shap.plan import LEFT, NONE, Plan
from whyfit._trees.no_refcount import entry, inner
from whyfit._trees.simd import count_bits

_MOST_COUNTS = 2**24  # 128 MB
_BLOCK = 2048  # rows, whose cells and keys then stay in the cache
_ROWS_AT_ONCE = 2**16


def layout(plan: Plan) -> Ints | None:
    """Where each split's counts start, ``[splits + 1]``; None if there would be too many."""
    splits = plan.splits
    has_leaf = (splits["left"] == NONE) | (splits["right"] == NONE)
    starts = np.append(0, np.cumsum(has_leaf * 2.0 ** np.minimum(splits["slots"] + 1, 64)))
    return starts.astype(np.int64) if starts[-1] <= _MOST_COUNTS else None


@inner
def _key(above: Any, side: Any, failure: Any, left: bool) -> Any:
    """Keep the failures above, add the parent's if the row went the other way, and set bit 0.

    Every step is cut back to 32 bits, so that a vector holds twice as many rows.
    """
    failed = failure if np.uint32(above & 1) == side else np.uint32(0)
    return np.uint32(above & 0xFFFFFFFE) | failed | np.uint32(left)


@entry
def _count(
    plan: Plan,
    trees: Ints,
    starts: Ints,
    columns: Floats,
    weights: Floats,
    keys: Array,
    counts: Floats,
) -> None:
    """Add the `weights` of the rows in `columns` ``[inputs, rows]`` to `counts`, by split and key.

    Splits come in preorder, so ``keys[depth - 1]`` always holds the rows' keys at the current
    split's parent. The rule is that of `ensemble.goes_left`, with a loop for each kind of split.
    """
    for tree in trees:
        first = plan.starts[tree]
        splits = plan.splits[first : plan.starts[tree + 1]]
        for at in range(len(splits)):
            split = splits[at]
            above, here, column = keys[split.depth - 1], keys[split.depth], columns[split.feature]
            side, threshold = np.uint32(split.side), split.threshold
            failure = np.uint32(0 if split.parent == NONE else 2 << splits[split.parent].slot)
            if split.bitset >= 0:
                for row in range(len(column)):
                    x, left = column[row], split.missing_left
                    if x == x:
                        code = np.int64(x)
                        left = plan.words[split.bitset + (code >> 5)] >> (code & 31) & 1 != 0
                    here[row] = _key(above[row], side, failure, left)
            elif split.missing_left:
                for row in range(len(column)):
                    here[row] = _key(above[row], side, failure, not column[row] > threshold)
            else:
                for row in range(len(column)):
                    here[row] = _key(above[row], side, failure, column[row] <= threshold)
            own = counts[starts[first + at] : starts[first + at + 1]]
            for row in range(len(column) if len(own) else 0):
                own[here[row]] += weights[row]


def count(plan: Plan, starts: Ints, inputs: Inputs, values: Floats, weights: Floats) -> Floats:
    """The counts of a table's rows. Each thread has its own trees, so sums keep their order."""
    counts, trees, threads = np.zeros(starts[-1]), np.flatnonzero(plan.heights), current().threads
    if not len(trees):
        return counts
    blocks: list[tuple[Floats, Floats]] = []

    def add(some: Ints) -> None:
        keys = np.zeros((plan.heights.max() + 1, _BLOCK + 16), np.uint32)
        for columns, own in blocks:
            _count(plan, some, starts, columns, own, keys, counts)

    at_once = min(_ROWS_AT_ONCE, rows_per_batch(4 * len(inputs.owner)))
    for batch in spans(len(values), max(1, at_once // _BLOCK) * _BLOCK):
        coded = inputs.of(values[batch])
        blocks[:] = [
            (np.array(coded[block].T, np.float64, order="C"), np.array(weights[batch][block]))
            for block in spans(len(coded), _BLOCK)
        ]
        on_threads(add, [trees[at::threads].copy() for at in range(min(threads, len(trees)))])
    return counts


@entry
def _share_out(
    plan: Plan,
    starts: Ints,
    both: Floats,
    chance: Floats,
    path: Ints,
    within: Floats,
    parts: Floats,
) -> None:
    """Add every leaf's Shapley values to `parts` ``[players]``, from shares ``[2, counts]``.

    ``within[table, T]`` becomes the share of the table that fails no slot outside the set T.
    ``chance[s, k]`` is that of a given k among the other s - 1 slots preceding a slot.
    """
    for at in range(len(plan.splits)):
        split = plan.splits[at]
        path[split.slot], slots = split.player, split.slots
        every = (1 << slots) - 1
        for side in range(2):
            if (split.left if side == LEFT else split.right) != NONE:
                continue
            for table in range(2):
                own = within[table]
                for failed in range(every + 1):
                    own[failed] = 0.0
                for key in range(2 * every + 2):
                    failed = key >> 1 | (1 << split.slot if key & 1 == side else 0)
                    own[failed] += both[table, starts[at] + key]
                for slot in range(slots):  # sums over subsets, one slot at a time
                    for failed in range(every + 1):
                        if failed >> slot & 1:
                            own[failed] += own[failed ^ (1 << slot)]
            value = split.left_value if side == LEFT else split.right_value
            for slot in range(slots):
                gain, bit = 0.0, 1 << slot
                for later in range(every + 1):  # the slots already taken from the later row
                    if not later & bit:
                        with_it = within[1, every ^ later ^ bit] * within[0, later | bit]
                        without = within[1, every ^ later] * within[0, later]
                        gain += chance[slots, count_bits(later)] * (with_it - without)
                parts[path[slot]] += value * gain


def parts_of(plan: Plan, starts: Ints, before: Floats, after: Floats, players: int) -> Floats:
    """Each player's part of the change, from each table's counts as shares of its weight."""
    longest, parts = int(plan.longest.max(initial=0)), np.zeros(players)
    slots, others = np.ogrid[: longest + 1, : longest + 1]
    chance = special.beta(others + 1, np.maximum(slots - others, 1))
    path, within = np.empty(longest, np.int64), np.empty((2, 1 << longest))
    _share_out(plan, starts, np.stack([before, after]), chance, path, within, parts)
    return parts
