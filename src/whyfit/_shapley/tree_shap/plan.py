"""The plan that every Shapley kernel follows: each split, seen as a move by one player."""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._kernels.trees.bare import entry, inner
from whyfit._kernels.trees.ensemble import LEAF, Trees

NONE = -1
LEFT, RIGHT = 0, 1

# Paths with more players than this are counted together.
MOST_COUNTED = 63

SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("left_value", "f8"),  # of a child that is a leaf
        ("right_value", "f8"),
        ("share", "f8"),  # of the cover, that goes left
        ("reach", "f8"),  # the product of the shares at this player's earlier splits on the path
        ("feature", "i4"),
        ("bitset", "i4"),
        ("player", "i4"),
        ("slot", "i4"),  # the player's rank among the path's distinct players, from the root down
        ("slots", "i4"),  # how many distinct players the path has, this one included
        ("depth", "i4"),  # 1 at the root
        ("previous", "i4"),  # the depth of this player's last split on the path, or 0
        ("parent", "i4"),  # positions among the tree's own splits, or NONE
        ("left", "i4"),
        ("right", "i4"),
        ("side", "i1"),  # which child of its parent this is
        ("previous_side", "i1"),  # the way that the path went at `previous`
        ("missing_left", "?"),
    ],
    align=True,
)


class Plan(NamedTuple):
    splits: Array  # SPLIT, in preorder
    starts: Ints  # [trees + 1]
    words: Ints
    heights: Ints  # [trees]: the greatest depth of a split
    longest: Ints  # [trees]: the most distinct players on a path
    leaves: Ints  # [trees, MOST_COUNTED + 1]: how many paths have that many distinct players
    mean: float  # of the score, with every leaf weighted by its cover


@inner
def _link_splits(trees: Trees, first: int, last: int, splits: Array, links: Ints) -> None:
    """Copy one tree's splits, and tie them to each other. `links` is scratch."""
    count, links[first] = 0, 2 * NONE
    for node in range(first, last):
        parent, side = links[node] >> 1, links[node] & 1
        position = NONE if trees.feature[node] == LEAF else count
        if parent != NONE and side == LEFT:
            splits[parent].left, splits[parent].left_value = position, trees.value[node]
        elif parent != NONE:
            splits[parent].right, splits[parent].right_value = position, trees.value[node]
        if position == NONE:
            continue
        split, right = splits[count], trees.right[node]
        split.feature, split.threshold = trees.feature[node], trees.threshold[node]
        split.bitset, split.missing_left = trees.bitset[node], trees.missing_left[node]
        split.parent, split.side = parent, side
        cover = trees.cover[node + 1] + trees.cover[right]
        split.share = trees.cover[node + 1] / cover if cover > 0 else 0.5
        links[node + 1], links[right] = 2 * count + LEFT, 2 * count + RIGHT
        count += 1


@inner
def _follow_players(splits: Array, players: Ints, latest: Ints, path: Ints) -> None:
    """Fill in what depends on the players. `latest` is zero before and after; `path` is scratch."""
    open_split = NONE
    for position in range(len(splits) + 1):
        parent = splits[position].parent if position < len(splits) else NONE
        while open_split != parent:
            latest[splits[open_split].player] = splits[open_split].previous
            open_split = splits[open_split].parent
        if position == len(splits):
            return
        split = splits[position]
        split.depth = 1 if parent == NONE else splits[parent].depth + 1
        split.slots = 0 if parent == NONE else splits[parent].slots
        split.player = players[split.feature]
        split.previous, path[split.depth] = latest[split.player], position
        if split.previous == 0:
            split.slot, split.reach, split.previous_side = split.slots, 1.0, LEFT
            split.slots += 1
        else:
            earlier, side = splits[path[split.previous]], splits[path[split.previous + 1]].side
            split.slot, split.previous_side = earlier.slot, side
            split.reach = earlier.reach * (earlier.share if side == LEFT else 1 - earlier.share)
        latest[split.player], open_split = split.depth, position


@entry
def _fill(
    trees: Trees, players: Ints, empty: Plan, links: Ints, latest: Ints, means: Floats
) -> float:
    total = 0.0
    for tree in range(len(empty.heights)):
        splits = empty.splits[empty.starts[tree] : empty.starts[tree + 1]]
        _link_splits(trees, trees.starts[tree], trees.starts[tree + 1], splits, links)
        _follow_players(splits, players, latest, links)
        means[0] = trees.value[trees.starts[tree]]
        for position in range(len(splits) - 1, -1, -1):
            split = splits[position]
            left = split.left_value if split.left == NONE else means[split.left]
            right = split.right_value if split.right == NONE else means[split.right]
            means[position] = right + split.share * (left - right)
            if split.depth > empty.heights[tree]:
                empty.heights[tree] = split.depth
            if split.slots > empty.longest[tree]:
                empty.longest[tree] = split.slots
            length = split.slots if split.slots < MOST_COUNTED else MOST_COUNTED
            empty.leaves[tree, length] += (split.left == NONE) + (split.right == NONE)
        total += means[0]
    return total


def plan(trees: Trees, players: Ints) -> Plan:
    """Plan trees that add up to one score. `players` gives the player of each input."""
    sizes = (np.diff(trees.starts) // 2).astype(np.int64)
    empty = Plan(
        splits=np.empty(int(sizes.sum()), SPLIT),
        starts=np.concatenate([[0], np.cumsum(sizes)]),
        words=trees.words,
        heights=np.zeros(len(sizes), np.int64),
        longest=np.zeros(len(sizes), np.int64),
        leaves=np.zeros((len(sizes), MOST_COUNTED + 1), np.int64),
        mean=0.0,
    )
    total = _fill(
        trees,
        np.array(players, np.int64),
        empty,
        np.empty(len(trees.feature), np.int64),
        np.zeros(players.max(initial=0) + 1, np.int64),
        np.empty(int(sizes.max(initial=0)) + 1),
    )
    return empty._replace(mean=float(trees.base[0] + total))
