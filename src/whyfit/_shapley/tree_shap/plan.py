"""What the TreeSHAP kernels share: splits labelled by player, rows as bits, and a leaf's weights.

A player may be tested several times on one path. Its tests then act as one condition, which a row
meets only if it passes them all. The plan gives each distinct player on a path a *slot*, and links
each split to its player's previous one, so that no kernel has to search the path.

Rows that go the same way at every split of a tree get the same values from it. So a row is reduced
to a *pattern* of one bit per split, and the kernels work only on the distinct patterns.

Results are laid out as ``[cells, rows]``. A *cell* is a player or, for interactions, a pair of
players in the order of `pair_cell`.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._trees.ensemble import LEAF, LinkedNodes, Trees, assemble
from whyfit._trees.no_refcount import entry, inner
from whyfit._trees.simd import WIDE, lowest_bit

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

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64

_ROWS_PER_LINE = 8  # rows whose sums share a cache line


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
    # ``links[node]`` is twice the parent's position, plus the side that the node hangs on.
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
    # ``latest[player]`` is the depth of the player's last split on the path to the current one.
    open_split = NONE
    for position in range(len(splits) + 1):
        parent = splits[position].parent if position < len(splits) else NONE
        # Climb to the parent, forgetting the splits of the subtree that is finished.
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
    trees: Trees, players: Ints, plan: Plan, links: Ints, latest: Ints, means: Floats
) -> float:
    """Fill in the plan's arrays, and return the sum of the trees' cover-weighted means."""
    total = 0.0
    for tree in range(len(plan.heights)):
        splits = plan.splits[plan.starts[tree] : plan.starts[tree + 1]]
        _link_splits(trees, trees.starts[tree], trees.starts[tree + 1], splits, links)
        _follow_players(splits, players, latest, links)
        means[0] = trees.value[trees.starts[tree]]
        # Preorder backwards meets the children before their parent.
        for position in range(len(splits) - 1, -1, -1):
            split = splits[position]
            left = split.left_value if split.left == NONE else means[split.left]
            right = split.right_value if split.right == NONE else means[split.right]
            means[position] = right + split.share * (left - right)
            if split.depth > plan.heights[tree]:
                plan.heights[tree] = split.depth
            if split.slots > plan.longest[tree]:
                plan.longest[tree] = split.slots
            length = split.slots if split.slots < MOST_COUNTED else MOST_COUNTED
            plan.leaves[tree, length] += (split.left == NONE) + (split.right == NONE)
        total += means[0]
    return total


def make_plan(trees: Trees, players: Ints) -> Plan:
    """Plan trees that add up to one score. `players` gives the player of each input."""
    sizes = (np.diff(trees.starts) // 2).astype(np.int64)
    plan = Plan(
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
        plan,
        np.empty(len(trees.feature), np.int64),
        np.zeros(players.max(initial=0) + 1, np.int64),
        np.empty(int(sizes.max(initial=0)) + 1),
    )
    return plan._replace(mean=float(trees.base[0] + total))


def plans_by_score(trees: Trees, players: Ints) -> list[Plan]:
    """A plan for each score, without the splits that make no difference to it.

    In a forest of many classes that is most of them: a class is absent from whole subtrees.
    """
    feature, value, right = trees.feature.copy(), trees.value.copy(), trees.right
    open_splits = np.flatnonzero(feature != LEAF)
    parent = np.full(len(feature), NONE)
    parent[open_splits + 1] = parent[right[open_splits]] = open_splits
    pruned = False
    while len(open_splits):  # a split with two equal leaves becomes a leaf, and so on upwards
        one, other = open_splits + 1, right[open_splits]
        is_twig = (feature[one] == LEAF) & (feature[other] == LEAF)
        even = open_splits[is_twig & (value[one] == value[other])]
        feature[even], value[even], pruned = LEAF, value[even + 1], pruned or len(even) > 0
        open_splits = np.setdiff1d(parent[even], [NONE])
    if pruned or (np.diff(trees.score) < 0).any():
        order, left = np.argsort(trees.score, kind="stable"), np.arange(len(feature)) + 1
        nodes = LinkedNodes(
            *(trees.starts[order], feature, trees.threshold, trees.missing_left, left, right),
            *(value, trees.cover, trees.bitset, trees.words),
        )
        trees = assemble(nodes, trees.score[order], trees.base)
    ends = np.searchsorted(trees.score, np.arange(len(trees.base) + 1))
    return [
        make_plan(trees._replace(starts=trees.starts[first : last + 1], base=base), players)
        for first, last, base in zip(ends, ends[1:], trees.base[:, None], strict=False)
    ]


class Patterns(NamedTuple):
    """Scratch for one tree at a time. Bit ``s % 64`` of word ``s // 64`` means left at split s."""

    of_row: Ints  # [words, rows]
    distinct: Ints  # [words, rows]
    number: Ints  # [rows]: which distinct pattern each row has
    table: Ints  # the hash table of `number_distinct`


def padded(rows: int) -> int:
    """Room for whole vectors. An odd number of them keeps neighbours out of one cache set."""
    return (-(-rows // WIDE) | 1) * WIDE


def patterns_for(splits: int, rows: int) -> Patterns:
    shape = (-(-splits // 64), padded(rows))
    return Patterns(
        np.empty(shape, np.int64),
        np.zeros(shape, np.int64),
        np.empty(rows, np.uint32),
        np.empty(8 * rows + 64, np.int32),
    )


@inner
def decide(splits: Array, words: Ints, columns: Floats, bits: Ints) -> None:
    """Write the pattern of each row of `columns` ``[inputs, rows]`` to `bits` ``[words, rows]``.

    This is the rule of `ensemble.goes_left`, with one loop for each kind of split, to vectorise.
    """
    for position in range(len(splits)):
        split = splits[position]
        column, word = columns[split.feature], bits[position >> 6]
        bit, threshold, first = 1 << (position & 63), split.threshold, split.bitset
        for row in range(len(column) if bit == 1 else 0):
            word[row] = 0
        if first < 0 and split.missing_left:
            for row in range(len(column)):
                word[row] |= 0 if column[row] > threshold else bit
        elif first < 0:
            for row in range(len(column)):
                word[row] |= bit if column[row] <= threshold else 0
        else:
            for row in range(len(column)):
                x, left = column[row], split.missing_left
                if x == x:
                    code = np.int64(x)
                    left = (words[first + (code >> 5)] >> (code & 31)) & 1 != 0
                word[row] |= bit if left else 0


@inner
def number_distinct(
    keys: Ints, count: int, width: int, table: Ints, number: Ints, distinct: Ints
) -> int:
    """Number the first `count` keys ``[words, rows]`` of `width` bits, and list each key once.

    Afterwards ``distinct[:, number[row]]`` is the row's key. Returns how many are distinct.
    """
    if count == 1:
        for word in range((width + 63) >> 6):
            distinct[word, 0] = keys[word, 0]
        number[0] = 0
        return 1
    size, found = 64, 0
    while size < 4 * count:
        size *= 2
    # Short keys index the table directly.
    direct = width < 32 and 1 << width <= size
    for at in range(1 << width if direct else size):
        table[at] = -1
    if direct:
        for row in range(count):
            key = np.uint64(keys[0, row])
            if table[key] < 0:
                table[key], distinct[0, found] = found, key
                found += 1
            number[row] = table[key]
        return found
    # Others are hashed, and probe linearly in a table that is at most a quarter full.
    shift, words = 64 - lowest_bit(size), (width + 63) >> 6
    for row in range(count):
        mixed = 0
        for word in range(words):
            mixed = (mixed ^ (mixed >> 32) ^ keys[word, row]) * _GOLDEN
        at, different = (mixed >> shift) - 1, 1
        while different != 0:
            at, different = (at + 1) & (size - 1), 0
            if table[at] < 0:
                table[at] = found
                for word in range(words):
                    distinct[word, found] = keys[word, row]
                found += 1
                break
            for word in range(words):
                different |= keys[word, row] ^ distinct[word, np.uint32(table[at])]
        number[row] = table[at]
    return found


@inner
def find_patterns(splits: Array, words: Ints, columns: Floats, seen: Patterns) -> int:
    """Fill `seen` for one tree and the rows ``[inputs, rows]``. Returns how many are distinct."""
    decide(splits, words, columns, seen.of_row)
    rows = columns.shape[1]
    return number_distinct(seen.of_row, rows, len(splits), seen.table, seen.number, seen.distinct)


@inner
def pair_cell(one: int, other: int) -> int:
    """Where a pair of different players stands in the lower triangle, read row by row."""
    high, low = (one, other) if one > other else (other, one)
    return high * (high - 1) // 2 + low


@inner
def spread(by_pattern: Floats, used: Bools, count: int, number: Ints, totals: Floats) -> None:
    """Add each pattern's result ``[cells, patterns]`` to its rows, and clear it."""
    for cell in range(len(used)):
        if used[cell]:
            used[cell], source, target = False, by_pattern[cell], totals[cell]
            for row in range(len(number)):
                target[row] += source[number[row]]
            for pattern in range((count + WIDE - 1) // WIDE * WIDE):
                source[pattern] = 0.0


@functools.lru_cache(maxsize=64)
def leaf_weights(longest: int, paired: bool) -> Floats:
    """What one leaf gives each player in the interventional game of one row and one background row.

    Say the background row fails the conditions of p players on the path, and the row those of q
    others. The leaf is reached just when the first kind are known and the second are not. With B
    the beta function, a player of the first kind gets B(p, q + 1) of its value, and one of the
    second -B(p + 1, q). A pair gets B(p - 1, q + 1), -B(p, q) or B(p + 1, q - 1), as none, one or
    both are of the second kind. If both rows fail the same player, no mixture reaches the leaf.

    The result is ``[q, p, how many of the one or two players are of the second kind]``.
    """
    q, p, second = np.ogrid[: longest + 1, : longest + 1, :3]
    a, b = p + second - paired, q + 1 - second
    sizes = special.beta(np.maximum(a, 1), np.maximum(b, 1))
    return np.where((a > 0) & (b > 0), (-1.0) ** second * sizes, 0.0)


@entry
def fill_matrices(shapley: Floats, indices: Floats, size: float, out: Floats) -> None:
    """Give each player of a pair half of its index, and keep the rest as its main effect.

    `shapley` ``[players, rows]`` and `indices` ``[lower triangle, rows]`` are sums over `size`
    background rows. `out` is ``[rows, players, players]``.
    """
    players, rows = shapley.shape
    for start in range(0, rows, _ROWS_PER_LINE):
        stop, cell = min(rows, start + _ROWS_PER_LINE), 0
        for high in range(players):
            for row in range(start, stop):
                out[row, high, high] = shapley[high, row] / size
            for low in range(high):
                for row in range(start, stop):
                    half = indices[cell, row] * (0.5 / size)
                    out[row, high, low] = out[row, low, high] = half
                    out[row, high, high] -= half
                    out[row, low, low] -= half
                cell += 1
