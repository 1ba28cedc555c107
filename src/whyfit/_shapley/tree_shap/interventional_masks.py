"""Interventional TreeSHAP where paths are short, at a cost of rows plus background rows.

At a leaf, all that matters of a row is which of the path's players it fails: its *mask*. A path of
k players has at most ``2**k`` masks, however many rows there are. So the background is counted once
into a histogram of masks, and each distinct mask among the explained rows is valued once against
it, with `plan.leaf_weights`. A background row counts by its *mass*, which is its sample weight.

The two leaves of a split share the work, through a *key*: bit 0 says that the row goes left at the
split, and bit ``slot + 1`` that it has failed that slot's player further up.

Values flow from keys to patterns to rows. The invariant is that `by_pattern` holds what each slot
of the current path has gathered so far; it is handed to the player when the slot leaves the path.

What a key gets is rounded, by `rounder_of`, so that all later sums are exact. Their order is then
free, which lets `interventional_tables` take another and still give the same bits.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._shapley.tree_shap.plan import (
    LEFT,
    MOST_COUNTED,
    NONE,
    Patterns,
    Plan,
    find_patterns,
    leaf_weights,
    number_distinct,
    padded,
    pair_cell,
    patterns_for,
    spread,
)
from whyfit._trees.no_refcount import entry, inner, step, variable
from whyfit._trees.simd import (
    QUAD,
    aligned,
    count_bits,
    load_quad,
    lowest_bit,
    multiply_add,
    repeat_quad,
    store,
)

LONGEST = 60  # a key has to fit in a word

_TYPICAL_ROWS = 2048
_BITS_OF = np.array([[mask >> bit & 1 for bit in range(QUAD)] for mask in range(2**QUAD)], float)


class Histogram(NamedTuple):
    """For each split of some trees that has a leaf, the background's keys and their counts."""

    bounds: Ints  # [splits + 1]
    keys: Ints
    counts: Floats  # [keys, width]: by fold; the width is 1, or whole quads

    def packed(self) -> "Histogram":
        """A copy in the narrowest types that lose nothing: usually a quarter of the size."""
        keys, counts = self.keys[: self.bounds[-1]], self.counts[: self.bounds[-1]]
        whole = counts.astype(np.min_scalar_type(int(counts.max())))
        counts = whole if (whole == counts).all() else counts.copy()
        return Histogram(self.bounds, keys.astype(np.min_scalar_type(keys.max())), counts)

    def unpacked(self) -> "Histogram":
        """In the types that the kernels take."""
        return Histogram(self.bounds, self.keys.astype(np.int64), self.counts.astype(np.float64))


class _Keys(NamedTuple):
    by_depth: Ints  # [depth, patterns]
    distinct: Ints  # [1, patterns]
    number: Ints  # [patterns]


class KeySums(NamedTuple):
    """An entry is a slot, or a pair of slots, in one fold. They are stored four to a vector."""

    by_key: Floats  # [entry // 4, key, entry % 4]
    failed: Ints  # [background keys]: their masks at one leaf
    compatible: Ints  # [background keys]
    rounder: float


class _SlotSums(NamedTuple):
    by_pattern: Floats  # [entry // 4, pattern, entry % 4]
    player: Ints  # [slot]
    out: Floats  # [cells * folds, patterns]
    used: Bools  # [cells * folds]
    folds: int


@inner
def _number_keys(splits: Array, at: int, seen: Patterns, count: int, keys: _Keys) -> int:
    """Take the patterns down to a split. Returns how many keys they have, or 0 with no leaf."""
    split = splits[at]
    depth, side, shift = split.depth, split.side, at & 63
    above, here, word = keys.by_depth[depth - 1], keys.by_depth[depth], seen.distinct[at >> 6]
    failure = 0 if split.parent == NONE else 2 << splits[split.parent].slot
    for row in range(count):
        key = above[row]
        # Keep the failures above, add the parent's if the row went the other way, set bit 0.
        here[row] = key & ~1 | (failure if key & 1 == side else 0) | word[row] >> shift & 1
    if split.left != NONE and split.right != NONE:
        return 0
    return number_distinct(
        keys.by_depth[depth:], count, split.slots + 1, seen.table, keys.number, keys.distinct
    )


@entry
def _count_trees(
    plan: Plan,
    trees: Ints,
    columns: Floats,
    fold: Ints,
    mass: Floats,
    seen: Patterns,
    keys: _Keys,
    repeats: Floats,
    histogram: Histogram,
) -> None:
    """Fill the histogram from `columns` ``[inputs, rows]``; `fold` and `mass` are ``[rows]``."""
    rows, done = columns.shape[1], 0
    for tree in trees:
        splits = plan.splits[plan.starts[tree] : plan.starts[tree + 1]]
        count = find_patterns(splits, plan.words, columns, seen)
        # `repeats` is [folds, patterns]. It is zero again after each tree.
        for row in range(rows):
            repeats[fold[row], seen.number[row]] += mass[row]
        for at in range(len(splits)):
            first, found = histogram.bounds[done], _number_keys(splits, at, seen, count, keys)
            counts = histogram.counts[first:]
            for key in range(found):
                histogram.keys[first + key] = keys.distinct[0, key]
            for part in range(len(repeats) if found else 0):
                for pattern in range(count):
                    counts[keys.number[pattern], part] += repeats[part, pattern]
            done += 1
            histogram.bounds[done] = first + found
        for row in range(rows):
            repeats[fold[row], seen.number[row]] = 0.0


@inner
def _value_pairs(
    failed: int, other: int, value: float, counts: Floats, key: int, weights: Floats, to: Floats
) -> None:
    """Add to the key's entries what one background mask, `other`, gives each pair of slots."""
    weight, highs = weights[count_bits(failed), count_bits(other)], failed | other
    while highs:
        high = lowest_bit(highs)
        highs &= highs - 1
        lows = (failed | other) & ((1 << high) - 1)
        while lows:
            low = lowest_bit(lows)
            lows &= lows - 1
            worth = value * weight[(failed >> high & 1) + (failed >> low & 1)]
            for fold in range(len(counts)):
                at = (high * (high - 1) // 2 + low) * len(counts) + fold
                to[at >> 2, key, at & 3] += worth * counts[fold]


@inner
def _value_folds(
    failed: int, other: int, value: float, counts: Floats, key: int, weights: Floats, to: Floats
) -> None:
    """Like `_value_pairs`, for each slot on its own, with the folds in vectors."""
    weight, slots = weights[count_bits(failed), count_bits(other)], failed | other
    while slots:
        slot = lowest_bit(slots)
        slots &= slots - 1
        worth = value * weight[failed >> slot & 1]
        for fold in range(0, len(counts), QUAD):
            at = ((slot * len(counts) + fold) >> 2, key, 0)
            store(to, at, multiply_add(load_quad(counts, (fold,)), worth, load_quad(to, at)))


@step
def _value_leaf(
    slot: int,
    side: int,
    value: float,
    own: Ints,
    others: Ints,
    counts: Floats,
    weights: Floats,
    quads: int,
    paired: bool,
    sums: KeySums,
) -> None:
    """Add to `by_key` what one leaf gives each of the keys `own`, against the keys `others`."""
    # A key becomes this leaf's mask by adding the failure at the split itself.
    for at in range(len(others)):
        sums.failed[at] = others[at] >> 1 | (1 << slot if others[at] & 1 == side else 0)
    for key in range(len(own)):
        failed, found = own[key] >> 1 | (1 << slot if own[key] & 1 == side else 0), 0
        # Only a background mask that shares no failure with ours can reach the leaf.
        for at in range(len(others)):
            sums.compatible[np.uint64(found)] = at
            found += sums.failed[at] & failed == 0
        if paired or counts.shape[1] > 1:
            for at in sums.compatible[:found]:
                other = sums.failed[at]
                if paired:
                    _value_pairs(failed, other, value, counts[at], key, weights, sums.by_key)
                else:
                    _value_folds(failed, other, value, counts[at], key, weights, sums.by_key)
            continue
        # Slots that the background fails gain. Those that the row fails all lose the same.
        weight = weights[count_bits(failed)]
        for quad in range(quads):
            gained, lost = repeat_quad(0.0), 0.0
            for position in range(found):
                at = sums.compatible[position]
                other, size = sums.failed[at], count_bits(sums.failed[at])
                slots = load_quad(_BITS_OF, (other >> QUAD * quad & 15, 0))
                gained = multiply_add(slots, counts[at, 0] * weight[size, 0], gained)
                lost += counts[at, 0] * weight[size, 1]
            gained = gained + load_quad(_BITS_OF, (failed >> QUAD * quad & 15, 0)) * lost
            so_far = load_quad(sums.by_key, (quad, key, 0))
            store(sums.by_key, (quad, key, 0), multiply_add(gained, value, so_far))


@step
def value_keys(
    splits: Array,
    at: int,
    own: Ints,
    others: Ints,
    counts: Floats,
    weights: Floats,
    paired: bool,
    sums: KeySums,
) -> int:
    """Fill `by_key` with what a split's leaves give the keys `own`. Returns its number of quads."""
    split = splits[at]
    entries = (split.slots * (split.slots - 1) // 2 if paired else split.slots) * counts.shape[1]
    quads = variable((entries + QUAD - 1) // QUAD)
    for quad in range(quads):
        for key in range(len(own)):
            store(sums.by_key, (quad, key, 0), repeat_quad(0.0))
    for side in range(2):
        if (split.left if side == LEFT else split.right) == NONE:
            value = split.left_value if side == LEFT else split.right_value
            _value_leaf(split.slot, side, value, own, others, counts, weights, quads, paired, sums)
    for quad in range(0 if paired else quads):
        for key in range(len(own)):
            shifted = load_quad(sums.by_key, (quad, key, 0)) + sums.rounder
            store(sums.by_key, (quad, key, 0), shifted - sums.rounder)
    return quads


@step
def _close_slots(
    first: int, last: int, count: int, width: int, paired: bool, sums: _SlotSums
) -> None:
    """Hand what slots have gathered to their players, who have now left the path."""
    for slot in range(first, last):
        for other in range(slot if paired else 1):
            at, cell = slot, sums.player[slot]
            if paired:
                at, cell = pair_cell(slot, other), pair_cell(cell, sums.player[other])
            for fold in range(sums.folds):
                own, line = at * width + fold, cell * sums.folds + fold
                source, target, lane = sums.by_pattern[own >> 2], sums.out[line], own & 3
                for pattern in range(count):
                    target[pattern] += source[pattern, lane]
                    source[pattern, lane] = 0.0
                sums.used[line] = True


@entry
def _add_trees(
    plan: Plan,
    trees: Ints,
    histogram: Histogram,
    weights: Floats,
    columns: Floats,
    paired: bool,
    seen: Patterns,
    keys: _Keys,
    valued: KeySums,
    sums: _SlotSums,
    totals: Floats,
) -> None:
    """Add the values of `columns` ``[inputs, rows]`` to `totals` ``[cells * folds, rows]``."""
    done = 0
    for tree in trees:
        splits = plan.splits[plan.starts[tree] : plan.starts[tree + 1]]
        count = find_patterns(splits, plan.words, columns, seen)
        slots, width = variable(0), histogram.counts.shape[1]
        for at in range(len(splits)):
            split, first, last = splits[at], histogram.bounds[done], histogram.bounds[done + 1]
            # Preorder may have jumped up the tree: close the slots that are off this split's path.
            _close_slots(split.slots - (split.previous == 0), slots, count, width, paired, sums)
            slots, sums.player[split.slot], done = variable(split.slots), split.player, done + 1
            found = _number_keys(splits, at, seen, count, keys)
            if found == 0:
                continue
            # Value the split's leaves once for each distinct key.
            own = keys.distinct[0][:found]
            others, counts = histogram.keys[first:last], histogram.counts[first:last]
            quads = value_keys(splits, at, own, others, counts, weights, paired, valued)
            # Each pattern takes what its key got.
            for quad in range(quads):
                for pattern in range(count):
                    more = load_quad(valued.by_key, (quad, keys.number[pattern], 0))
                    so_far = load_quad(sums.by_pattern, (quad, pattern, 0))
                    store(sums.by_pattern, (quad, pattern, 0), so_far + more)
        _close_slots(variable(0), slots, count, width, paired, sums)
        spread(sums.out, sums.used, count, seen.number, totals)


def _masks_per_leaf(background: int) -> Floats:
    return np.asarray(np.minimum(background, 2.0 ** np.arange(MOST_COUNTED + 1)))


def cost(plan: Plan, background: int, folds: int) -> Floats:
    """Roughly the CPU cycles that each tree takes for one row among many."""
    new_masks = _masks_per_leaf(_TYPICAL_ROWS) / _TYPICAL_ROWS
    cycles = (plan.leaves * (6 + new_masks * _masks_per_leaf(background))).sum(axis=1)
    return np.where(plan.longest <= LONGEST, cycles * (1 + folds) / 2, np.inf)


def histogram_size(plan: Plan, background: int) -> Floats:
    """The most keys that each tree's histogram can have."""
    return np.asarray(plan.leaves @ np.minimum(background, 2 * _masks_per_leaf(background)))


def _scratch(plan: Plan, trees: Ints, rows: int) -> tuple[Patterns, _Keys]:
    keys = _Keys(
        np.empty((plan.heights[trees].max() + 1, padded(rows)), np.int64),
        np.empty((1, rows), np.int64),
        np.empty(rows, np.uint32),
    )
    keys.by_depth[0] = 0
    return patterns_for(int(np.diff(plan.starts)[trees].max()), rows), keys


def count_background(
    plan: Plan, trees: Ints, columns: Floats, fold: Ints, mass: Floats
) -> Histogram:
    """Count the background ``[inputs, rows]`` for some trees, by each row's `fold` and `mass`."""
    rows, folds = columns.shape[1], int(fold.max()) + 1
    room = int(histogram_size(plan, rows)[trees].sum())
    bounds = np.zeros(np.diff(plan.starts)[trees].sum() + 1, np.int64)
    width = 1 if folds == 1 else -(-folds // QUAD) * QUAD
    histogram = Histogram(bounds, np.empty(room, np.int64), np.zeros((room, width)))
    repeats = np.zeros((folds, rows))
    _count_trees(plan, trees, columns, fold, mass, *_scratch(plan, trees, rows), repeats, histogram)
    return histogram.packed()


def rounder_of(plan: Plan, mass: float) -> float:
    """Adding this and taking it away rounds a key's value to a grid on which all sums are exact.

    Against one background row a tree's leaves have weights of at most 2 in all, signs aside. That
    bounds every partial sum, and the grid is about the spacing of floats at the bound.
    """
    leaves = np.maximum(np.abs(plan.splits["left_value"]), np.abs(plan.splits["right_value"]))
    bounds = 2 * mass * np.maximum.reduceat(leaves, plan.starts[:-1][plan.heights > 0])
    # The trick needs a single value to be under a quarter of what sums may reach.
    return float(np.ldexp(3.0, np.frexp(max(bounds.sum() / 4, bounds.max()))[1]))


def add(
    plan: Plan,
    trees: Ints,
    histogram: Histogram,
    rounder: float,
    columns: Floats,
    paired: bool,
    totals: Floats,
) -> None:
    """Add some trees' values, summed over each fold, to `totals` ``[cells, folds, rows]``."""
    cells, folds, rows = totals.shape
    longest, most_keys = int(plan.longest[trees].max()), np.diff(histogram.bounds).max()
    entries = (longest * (longest - 1) // 2 if paired else longest) * histogram.counts.shape[1]
    valued = KeySums(
        by_key=aligned(-(-entries // QUAD), min(rows, 2 << longest), QUAD),
        failed=np.empty(most_keys, np.int64),
        compatible=np.empty(most_keys, np.uint32),
        rounder=rounder,
    )
    sums = _SlotSums(
        by_pattern=aligned(-(-entries // QUAD), rows, QUAD),
        player=np.empty(longest, np.int64),
        out=aligned(cells * folds, padded(rows)),
        used=np.zeros(cells * folds, np.bool_),
        folds=folds,
    )
    job = plan, trees, histogram.unpacked(), leaf_weights(longest, paired), columns, paired
    _add_trees(*job, *_scratch(plan, trees, rows), valued, sums, totals.reshape(-1, rows))
