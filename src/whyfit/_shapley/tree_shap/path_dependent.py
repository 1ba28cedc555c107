"""Path-dependent TreeSHAP, by Gauss-Legendre quadrature on vectors of rows.

Let every player be known with probability t. A Shapley value is the integral over t of the expected
score's slope in that player's own probability, and an interaction that of a mixed second
derivative. With k players on a path these are polynomials of degree below k, so that k / 2 nodes
integrate them exactly. At a split, a row goes left with probability

    share + surprise * tau(t),    tau(t) = t / (reach * (1 - t) + t)

where tau is the chance that the player is known, given that the path got this far, and `surprise`
is (goes left - share) if the row met the player's earlier splits, else 0. The split adds

    surprise * integral of tau'(t) * P(arriving here) * (mean of left subtree - mean of right)

to its player. Only probabilities and means appear, so nothing cancels, however deep the tree.

One depth-first walk does it all. On the way down it multiplies out the probability of arriving, and
on the way up it combines the subtrees' means and credits the player. The invariant is that, at a
split of depth k, entries 1 to k of the `_RowStack` describe the path to it. Below, "node" always
means a quadrature node, that is, a value of t. The cost is splits x nodes for each pattern.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._shapley.tree_shap.plan import (
    LEFT,
    NONE,
    Patterns,
    Plan,
    find_patterns,
    padded,
    pair_cell,
    patterns_for,
    spread,
)
from whyfit._trees.ensemble import LEAF, LinkedNodes, Trees, assemble
from whyfit._trees.no_refcount import entry, inner, step, variable
from whyfit._trees.simd import (
    WIDE,
    aligned,
    load_wide,
    multiply_add,
    repeat_wide,
    store,
    where_set,
)

# Rows go down a tree in blocks that keep a few of its levels in the CPU's cache.
_VECTORS_PER_LEVEL = 96
_LEAVING = 2


class _RowStack(NamedTuple):
    """The state of a block of rows, by depth."""

    arrival: Floats  # [depth, node, row]: the probability of getting to the split
    mean: Floats  # [2 * depth + side, node, row]: of the subtree at that split
    met: Floats  # [depth, row]: 1 if the row meets its player's splits, this one included
    tau: Floats  # [depth, node]
    slope: Floats  # [depth, node]: tau' times the node's weight
    gain: Floats  # [depth, node]: the slope of log(arrival) in the split's player, if met
    terms: Floats  # [node, lane]: the integrand of the split being left, for its pairs
    latest: Ints  # [slot]: the depth of its last split
    player: Ints  # [slot]
    out: Floats  # [cells, patterns]
    used: Bools  # [cells]: which of `out` this tree has touched
    players: int  # their cells come before those of any pairs


def gate_empty_splits(trees: Trees) -> Trees:
    """Give a split that no training row reached the worth 0 while its player is unknown.

    That is CatBoost's convention. The split gets a new parent that tests the same input and sends
    every row to it, but all of the cover to a leaf of value 0.
    """
    splits = np.flatnonzero(trees.feature != LEAF)
    empty = splits[trees.cover[splits + 1] + trees.cover[trees.right[splits]] <= 0]
    if len(empty) == 0:
        return trees
    nodes, count = len(trees.feature), len(empty)
    entrance = np.arange(nodes + 1)
    entrance[empty] = nodes + np.arange(count)

    def joined(old: Array, gates: Array | float, leaves: float) -> Array:
        return np.concatenate([old, np.broadcast_to(gates, count), np.full(count, leaves)])

    cover = joined(trees.cover, trees.cover[empty], 1.0)
    cover[empty] = 0.0
    gated = LinkedNodes(
        roots=entrance[trees.starts[:-1]],
        feature=joined(trees.feature, trees.feature[empty], LEAF),
        threshold=joined(trees.threshold, np.inf, 0.0),
        missing_left=joined(trees.missing_left, True, True),
        left=joined(entrance[1:], empty, 0),
        right=joined(entrance[trees.right], entrance[empty] + count, 0),
        value=joined(trees.value, 0.0, 0.0),
        cover=cover,
        bitset=joined(trees.bitset, -1, -1),
        words=trees.words,
    )
    return assemble(gated, trees.score, trees.base)


@step
def _descend(
    splits: Array,
    at: int,
    side: int,
    bits: Ints,
    start: int,
    rows: int,
    nodes: int,
    path: _RowStack,
) -> None:
    """Step from split `at` to its child on `side`: fill in `met`, and the child's `arrival`."""
    split = splits[at]
    depth, previous = split.depth, split.previous
    share = split.share if side == LEFT else 1 - split.share
    for row in range(0, rows, WIDE):
        was = load_wide(path.met, (previous, row))
        # 1 where the row met the player's earlier splits and goes this way too.
        now = where_set(bits, (at >> 6, start + row), at & 63, was, 0.0)
        if side != LEFT:
            now = was - now
        store(path.met, (depth, row), now)
        surprise = multiply_add(was, -share, now)
        for q in range(nodes):
            chance = multiply_add(surprise, path.tau[depth, q], share)
            here = load_wide(path.arrival, (depth, q, row))
            store(path.arrival, (depth + 1, q, row), here * chance)


@inner
def _add_pairs(splits: Array, at: int, start: int, row: int, t: Floats, path: _RowStack) -> None:
    """Share the split's `terms` with each other player above it.

    That player enters the term only as a factor of `arrival`, so the mixed derivative is the term
    times the slope of the factor's logarithm. The slope is its `gain` if the row met its splits,
    and otherwise ``gain[0]``, which is the same for every player.
    """
    split = splits[at]
    if_unmet = repeat_wide(0.0)
    for q in range(len(t)):
        if_unmet = multiply_add(load_wide(path.terms, (q, 0)), path.gain[0, q], if_unmet)
    for slot in range(split.slots):
        if slot == split.slot:
            continue
        depth, if_met = path.latest[slot], repeat_wide(0.0)
        for q in range(len(t)):
            if_met = multiply_add(load_wide(path.terms, (q, 0)), path.gain[depth, q], if_met)
        value = multiply_add(load_wide(path.met, (depth, row)), if_met - if_unmet, if_unmet)
        cell = path.players + pair_cell(path.player[slot], path.player[split.slot])
        store(path.out, (cell, start + row), load_wide(path.out, (cell, start + row)) + value)
        path.used[cell] = True


@step
def _leave(
    splits: Array,
    at: int,
    bits: Ints,
    start: int,
    rows: int,
    t: Floats,
    paired: bool,
    path: _RowStack,
) -> None:
    """With both subtrees finished, store the split's own `mean` and credit its player."""
    split = splits[at]
    depth, previous, share, player = split.depth, split.previous, split.share, split.player
    left_leaf, right_leaf = split.left == NONE, split.right == NONE
    left_value, right_value = split.left_value, split.right_value
    own, below = 2 * depth + split.side, 2 * depth + 2
    for row in range(0, rows, WIDE):
        was = load_wide(path.met, (previous, row))
        went_left = where_set(bits, (at >> 6, start + row), at & 63, was, 0.0)
        surprise = multiply_add(was, -share, went_left)
        total = repeat_wide(0.0)
        # Two leaves differ by the same amount at every node, so that comes out of the integral.
        if left_leaf and right_leaf and not paired:
            difference = left_value - right_value
            middle, swing = right_value + share * difference, surprise * difference
            for q in range(len(t)):
                store(path.mean, (own, q, row), multiply_add(swing, path.tau[depth, q], middle))
                here = load_wide(path.arrival, (depth, q, row))
                total = multiply_add(here, path.slope[depth, q], total)
            total = total * difference
        else:
            for q in range(len(t)):
                left, right = repeat_wide(left_value), repeat_wide(right_value)
                if not left_leaf:
                    left = load_wide(path.mean, (below, q, row))
                if not right_leaf:
                    right = load_wide(path.mean, (below + 1, q, row))
                gap, chance = left - right, multiply_add(surprise, path.tau[depth, q], share)
                store(path.mean, (own, q, row), multiply_add(chance, gap, right))
                term = load_wide(path.arrival, (depth, q, row)) * gap
                total = multiply_add(term, path.slope[depth, q], total)
                if paired:
                    store(path.terms, (q, 0), term * surprise * path.slope[depth, q])
        # `total` is now the integral of slope * arrival * (left mean - right mean).
        so_far = load_wide(path.out, (player, start + row))
        store(path.out, (player, start + row), multiply_add(surprise, total, so_far))
        path.used[player] = True
        if paired:
            _add_pairs(splits, at, start, row, t, path)


@inner
def _add_block(
    splits: Array, bits: Ints, start: int, rows: int, rule: Floats, paired: bool, path: _RowStack
) -> None:
    """Walk one tree with `rows` patterns from `start`. `rule` is ``[2, nodes]``: t and weight."""
    t, weight = rule[0], rule[1]
    for q in range(len(t)):
        path.gain[0, q] = -1 / (1 - t[q])
    # Each split is visited three times: to go left, to go right, and to leave.
    at, phase = variable(0), variable(LEFT)
    while at != NONE:
        split = splits[at]
        depth, reach = split.depth, split.reach
        if phase == LEFT:
            # First visit: tau and its slope depend on the split alone, so all rows share them.
            path.latest[split.slot], path.player[split.slot] = depth, split.player
            for q in range(len(t)):
                inverse = 1 / (reach * (1 - t[q]) + t[q])
                path.tau[depth, q] = t[q] * inverse
                path.slope[depth, q] = weight[q] * reach * inverse * inverse
        child = split.left if phase == LEFT else split.right
        if phase == _LEAVING:
            _leave(splits, at, bits, start, rows, t, paired, path)
            path.latest[split.slot] = split.previous
            at, phase = split.parent, split.side + 1
        elif child == NONE:
            phase += 1
        else:
            _descend(splits, at, phase, bits, start, rows, len(t), path)
            # The player's factor in `arrival` is now reach * (1 - t) + t, if the row met it.
            if paired:
                reach *= split.share if phase == LEFT else 1 - split.share
                for q in range(len(t)):
                    path.gain[depth, q] = (1 - reach) / (reach * (1 - t[q]) + t[q])
            at, phase = child, LEFT


@entry
def _add_trees(
    plan: Plan,
    trees: Ints,
    rules: Floats,
    columns: Floats,
    paired: bool,
    seen: Patterns,
    path: _RowStack,
    totals: Floats,
) -> None:
    """Add the values of `columns` ``[inputs, rows]`` to `totals` ``[cells, rows]``."""
    block = path.met.shape[1]
    for at in range(len(trees)):
        tree = trees[at]
        splits = plan.splits[plan.starts[tree] : plan.starts[tree + 1]]
        count = find_patterns(splits, plan.words, columns, seen)
        # Each tree takes just the nodes that its longest path needs.
        rule = rules[at, :, : (plan.longest[tree] + 1) // 2]
        for start in range(0, count, block):
            size = block if start + block < count else count - start
            _add_block(splits, seen.distinct, start, size, rule, paired, path)
        spread(path.out, path.used, count, seen.number, totals)


@functools.cache
def _gauss_legendre(nodes: int) -> Floats:
    """``[2, nodes]``: the nodes and weights on [0, 1]."""
    roots, weights = special.roots_legendre(nodes)
    return np.array([(roots + 1) / 2, weights / 2])


def cost(plan: Plan) -> Floats:
    """Roughly the CPU cycles that each tree takes for one row."""
    return np.asarray(np.diff(plan.starts) * (2 + plan.longest / 2))


def add(
    plan: Plan, trees: Ints, players: int, columns: Floats, paired: bool, totals: Floats
) -> None:
    """Add the values from some trees to `totals` ``[players and then any pairs, 1, rows]``."""
    counts = (plan.longest[trees] + 1) // 2
    nodes, levels = int(counts.max()), int(plan.heights[trees].max()) + 1
    rules = np.zeros((len(trees), 2, nodes))
    for count in set(counts.tolist()):
        rules[counts == count, :, :count] = _gauss_legendre(count)
    cells, _, rows = totals.shape
    block = WIDE * min(max(1, _VECTORS_PER_LEVEL // nodes), -(-rows // WIDE))
    path = _RowStack(
        arrival=aligned(levels, nodes, block),
        mean=aligned(2 * levels, nodes, block),
        met=aligned(levels, block),
        tau=np.empty((levels, nodes)),
        slope=np.empty((levels, nodes)),
        gain=np.empty((levels, nodes)),
        terms=aligned(nodes, WIDE),
        latest=np.empty(2 * nodes, np.int64),
        player=np.empty(2 * nodes, np.int64),
        out=aligned(cells, padded(rows)),
        used=np.zeros(cells, np.bool_),
        players=int(players),
    )
    path.arrival[1] = path.met[0] = 1.0
    seen = patterns_for(int(np.diff(plan.starts)[trees].max()), rows)
    _add_trees(plan, trees, rules, columns, paired, seen, path, totals.reshape(cells, rows))
