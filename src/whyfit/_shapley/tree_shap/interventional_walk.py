"""Interventional TreeSHAP for trees of any depth, at a cost of rows times background rows.

A row and a background row go down a tree together, and take both branches only where they part ways
on a player that is still undecided. A leaf is weighted by how many players each of the two failed
on the way (`plan.leaf_weights`). On the way back up, the player on which they parted gains the
weighted leaves of the row's branch, and loses those of the background row's.

Thousands of such pairs travel as one list, which each split sorts without branching. Rows and
background rows are both called members here. The invariant is that ``pairs[depth, side]`` lists
exactly the pairs of which some mixture takes that branch, and that when a subtree is finished
``sums[pair]`` holds its weighted leaves for each of them.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._parallel import spans
from whyfit._shapley.tree_shap.plan import LEFT, NONE, RIGHT, Plan, decide, leaf_weights, pair_cell
from whyfit._trees.no_refcount import entry, inner, step, variable
from whyfit._trees.simd import copy_chosen, count_bits, load_two, store

# A pair is ``background << _ROW_BITS | row``; as a member, a background row comes after the rows.
_ROW_BITS = 6
_ROWS = 1 << _ROW_BITS
_ROW_MASK = _ROWS - 1
_BACKGROUND = 128
_PARTED = _LEAVING = 2

# Shifted and joined, the ways of eight pairs make one byte for each side.
_GOES_LEFT, _GOES_RIGHT = 1, 1 << 8


class _PairStack(NamedTuple):
    """The state of a block of pairs, by depth."""

    way: Ints  # [depth, member]: the way that it goes, or 0 if it failed the player further up
    failures: Ints  # [depth, member]: how many players it fails, on the branch being followed
    pairs: Ints  # [depth, LEFT or RIGHT or _PARTED, position]
    sizes: Ints  # [depth, 3]
    sums: Floats  # [pair, weight]: the weighted leaves of the subtree that was finished last
    left_sums: Floats  # [depth, position among the parted, weight]
    mass: Floats  # [background row]: its sample weight
    gains: Floats  # [position among the parted, 2]
    taken: Ints  # [depth]: the way being followed
    latest: Ints  # [slot]: the depth of its last split
    player: Ints  # [slot]


@inner
def _mark_ways(word: Ints, shift: int, before: Ints, wanted: int, way: Ints) -> None:
    """Each member's way at a split, or 0 unless its way at the player's last one was `wanted`."""
    for member in range(len(way)):
        own = _GOES_LEFT if word[member] >> shift & 1 else _GOES_RIGHT
        way[member] = own if before[member] == wanted else 0


@step
def _sort_pairs(arriving: Ints, way: Ints, pairs: Ints, sizes: Ints) -> None:
    """List the pairs that go left, right and both ways, eight at a time.

    A pair goes wherever either member does. One that has failed the player has no say, so once a
    player is decided the pair follows the member that it was taken from.
    """
    left, right, parted = pairs[LEFT], pairs[RIGHT], pairs[_PARTED]
    lefts = rights = boths = 0
    for at in range(0, len(arriving), 8):
        ways = 0
        for lane in range(8):  # past the end lie pairs that were sorted before
            pair = arriving[np.uint64(at + lane)]
            ways |= variable(way[pair & _ROW_MASK] | way[_ROWS + (pair >> _ROW_BITS)]) << lane
        real = 255 if at + 8 <= len(arriving) else (1 << len(arriving) - at) - 1
        to_left, to_right = ways & real, ways >> 8 & real
        copy_chosen(arriving, at, to_left, left, lefts)
        copy_chosen(arriving, at, to_right, right, rights)
        copy_chosen(arriving, at, to_left & to_right, parted, boths)
        lefts += count_bits(to_left)
        rights += count_bits(to_right)
        boths += count_bits(to_left & to_right)
    sizes[LEFT], sizes[RIGHT], sizes[_PARTED] = lefts, rights, boths


@step
def _reach_leaf(
    pairs: Ints, value: float, failures: Ints, weights: Floats, paired: bool, sums: Floats
) -> None:
    """Start each pair's `sums` with the leaf's value times its `leaf_weights`."""
    for at in range(len(pairs)):
        pair = pairs[at]
        q, p = failures[pair & _ROW_MASK], failures[_ROWS + (pair >> _ROW_BITS)]
        store(sums, (pair, 0), load_two(weights, (q, p, 0)) * value)
        if paired:
            sums[pair, 2] = value * weights[q, p, 2]


@step
def _credit_player(
    parted: Ints, way: Ints, lefts: Floats, sums: Floats, to: Floats, fold: Ints, mass: Floats
) -> None:
    """The player gains the subtree that the row chose, and loses the background row's."""
    for at in range(len(parted)):
        pair = parted[at]
        row = pair & _ROW_MASK
        side = way[row] >> 8
        gain = lefts[at, side] + sums[pair, side ^ 1]
        store(sums, (pair, 0), load_two(lefts, (at, 0)) + load_two(sums, (pair, 0)))
        to[np.uint64(fold[pair >> _ROW_BITS] + row)] += gain * mass[pair >> _ROW_BITS]


@inner
def _credit_pairs(splits: Array, at: int, path: _PairStack, totals: Floats, fold: Ints) -> None:
    """Like `_credit_player`, for its pairs with each player on which the two parted further up."""
    split = splits[at]
    depth, sums, gains = split.depth, path.sums, path.gains
    parted, lefts = path.pairs[depth, _PARTED][: path.sizes[depth, _PARTED]], path.left_sums[depth]
    for position in range(len(parted)):
        pair = parted[position]
        own, other = lefts[position], sums[pair]
        if path.way[depth, pair & _ROW_MASK] != _GOES_LEFT:
            own, other = other, own
        mass = path.mass[pair >> _ROW_BITS]
        gains[position, 0] = mass * (own[0] + other[1])
        gains[position, 1] = mass * (own[1] + other[2])
        for weight in range(3):
            sums[pair, weight] += lefts[position, weight]
    for slot in range(split.slots):
        if slot == split.slot:
            continue
        way, taken = path.way[path.latest[slot]], path.taken[path.latest[slot]]
        to = totals[pair_cell(path.player[slot], path.player[split.slot])]
        for position in range(len(parted)):
            row, other_row = parted[position] & _ROW_MASK, parted[position] >> _ROW_BITS
            gain = gains[position, 0] * (way[_ROWS + other_row] != taken)
            to[np.uint64(fold[other_row] + row)] += gain + gains[position, 1] * (way[row] != taken)


@inner
def _add_block(
    splits: Array,
    bits: Ints,
    weights: Floats,
    paired: bool,
    path: _PairStack,
    totals: Floats,
    fold: Ints,
) -> None:
    """Walk one tree with one block of pairs.

    `bits` is ``[words, members]``, `totals` ``[cells, folds * _ROWS]``, and `fold` gives each
    background row's offset in the latter.
    """
    # Each split is visited three times: to go left, to go right, and to leave.
    at, phase = variable(0), variable(LEFT)
    while at != NONE:
        split = splits[at]
        depth = split.depth
        way, pairs, sizes = path.way[depth], path.pairs[depth], path.sizes[depth]
        if phase == LEFT:
            # First visit: send the pairs that arrived to their branches.
            path.latest[split.slot], path.player[split.slot] = depth, split.player
            before = path.way[split.previous]
            _mark_ways(bits[at >> 6], at & 63, before, _GOES_LEFT << 8 * split.previous_side, way)
            arriving = path.pairs[depth - 1, split.side][: path.sizes[depth - 1, split.side]]
            _sort_pairs(arriving, way, pairs, sizes)
        parted, lefts = pairs[_PARTED][: sizes[_PARTED]], path.left_sums[depth]
        if phase == _LEAVING:
            if paired:
                _credit_pairs(splits, at, path, totals, fold)
            else:
                _credit_player(parted, way, lefts, path.sums, totals[split.player], fold, path.mass)
            path.latest[split.slot] = split.previous
            at, phase = split.parent, split.side + 1
            continue
        # The right subtree will overwrite the sums of the pairs that took both branches.
        for position in range(len(parted) if phase == RIGHT else 0):
            pair = parted[position]
            store(lefts, (position, 0), load_two(path.sums, (pair, 0)))
            if paired:
                lefts[position, 2] = path.sums[pair, 2]
        if sizes[phase] > 0:
            # Enter the branch. A member that goes the other way fails one more player.
            above, failures = path.failures[depth - 1], path.failures[depth]
            path.taken[depth] = _GOES_LEFT << 8 * phase
            other_way = np.uint16(_GOES_RIGHT >> 8 * phase)
            for member in range(len(way)):
                failures[member] = above[member] + (way[member] == other_way)
            child = split.left if phase == LEFT else split.right
            if child != NONE:
                at, phase = child, LEFT
                continue
            value = split.left_value if phase == LEFT else split.right_value
            _reach_leaf(pairs[phase][: sizes[phase]], value, failures, weights, paired, path.sums)
        phase += 1


@entry
def _add_trees(
    plan: Plan,
    trees: Ints,
    members: Floats,
    weights: Floats,
    paired: bool,
    bits: Ints,
    path: _PairStack,
    totals: Floats,
    fold: Ints,
) -> None:
    for tree in trees:
        splits = plan.splits[plan.starts[tree] : plan.starts[tree + 1]]
        decide(splits, plan.words, members, bits)
        _add_block(splits, bits, weights, paired, path, totals, fold)


def cost(plan: Plan, background: int) -> Floats:
    """Roughly the CPU cycles that each tree takes for one row."""
    # A pair that parts at every other split reaches 1.5 ** depth of the 2 ** depth leaves.
    return np.asarray(10.0 * background * np.diff(plan.starts) ** 0.6)


def add(
    plan: Plan,
    trees: Ints,
    background: Floats,
    fold: Ints,
    mass: Floats,
    columns: Floats,
    paired: bool,
    totals: Floats,
) -> None:
    """Add the values from some trees to `totals` ``[cells, folds, rows]``.

    They are summed over each `fold` of the `background` ``[inputs, background rows]``, whose
    rows count by their `mass`.
    """
    (cells, folds, rows), size = totals.shape, background.shape[1]
    block = -(-size // -(-size // _BACKGROUND))
    path = _path_for(int(plan.heights[trees].max()) + 1, block, 3 if paired else 2)
    weights = leaf_weights(int(plan.longest[trees].max()), paired)
    members = np.zeros((len(columns), _ROWS + block))
    bits = np.empty((-(-np.diff(plan.starts)[trees].max() // 64), _ROWS + block), np.int64)
    for own in spans(rows, -(-rows // -(-rows // _ROWS))):
        count, sums = own.stop - own.start, np.zeros((cells, folds * _ROWS))
        members[:, :count] = columns[:, own]
        for others in spans(size, block):
            ranks = np.arange(others.stop - others.start)
            members[:, _ROWS : _ROWS + len(ranks)] = background[:, others]
            path.mass[: len(ranks)] = mass[others]
            pairs = (ranks[:, None] << _ROW_BITS | np.arange(count)).ravel()
            path.pairs[0, LEFT, : len(pairs)], path.sizes[0, LEFT] = pairs, len(pairs)
            _add_trees(
                plan, trees, members, weights, paired, bits, path, sums, fold[others] * _ROWS
            )
        totals[:, :, own] += sums.reshape(cells, folds, _ROWS)[:, :, :count]


def _path_for(levels: int, background: int, weights: int) -> _PairStack:
    pairs = _ROWS * background
    return _PairStack(
        way=np.full((levels, _ROWS + background), _GOES_LEFT, np.uint16),
        failures=np.zeros((levels, _ROWS + background), np.uint16),
        pairs=np.zeros((levels, 3, pairs + 32), np.uint16),
        sizes=np.zeros((levels, 3), np.int64),
        sums=np.empty((pairs, weights)),
        left_sums=np.empty((levels, pairs, weights)),
        mass=np.empty(background),
        gains=np.empty((pairs, 2)),
        taken=np.empty(levels, np.uint16),
        latest=np.empty(levels, np.int64),
        player=np.empty(levels, np.int64),
    )
