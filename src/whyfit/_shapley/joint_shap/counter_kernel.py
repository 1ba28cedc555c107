"""Interventional values of trees whose tests count combinations of columns.

A tree has a few players. Those that share a test with another are *linked*, and the rest are free.
Fix which linked players are known. A test is then on the row's side, on the background's, or
*split*: its key is the row's part plus the background row's part. So:

1. Rows, and background rows, are grouped by their parts of the split keys.
2. For a group of rows, one look-up for each group of the background settles the split tests, and
   leaves a histogram over the bits of the leaf: a game on an ordinary tree.
3. Each coalition of the free players hides some bits of that histogram, and its worth is the mean
   leaf. It is found once for all rows that agree on the hidden bits.

The fold of a background row rides along in the bits above the leaf's, so that all folds share the
work. Rows are told apart by 64-bit digests, as CatBoost tells combinations apart.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._trees.counters import (
    CounterTrees,
    Distinct,
    count_distinct,
    find_leaves,
    outcome,
    stirred,
    summand,
)
from whyfit._trees.no_refcount import entry, inner, step, variable


class Teams(NamedTuple):
    """Each tree's players, the linked ones first. Bit j of a coalition stands for the j-th."""

    starts: Ints  # [trees + 1], into `members`
    members: Ints
    linked: Ints  # [trees]: how many
    of_test: Ints  # beside `CounterTrees.tests`: the coalition that a test reads
    of_input: Ints  # [inputs]: the player


class Summary(NamedTuple):
    """The background of some trees: for each coalition of linked players in turn, its groups."""

    first_group: Ints  # [coalitions + 1]
    first_entry: Ints  # [groups + 1]
    keys: Array  # uint64: for each group in turn, its part of each split test's key
    bits: Ints  # int32 [entries]: outcomes of the tests that are not split and not the row's
    mass: Floats  # [entries]


class Room(NamedTuple):
    """A *pattern* stands for all rows that a tree cannot tell apart, in any mixture."""

    leaf: Ints  # [rows]
    keys: Array  # [depth, rows]; then, of the split tests, [split tests, patterns]
    patterns: Distinct  # of the rows
    groups: Distinct  # of the patterns
    order: Ints  # the patterns, group by group
    ends: Ints  # [groups + 1], into `order`
    known: Bools  # [players]
    split: Ints  # [depth]: the split tests' bits
    # A histogram for each count of known free players: ``[players + 1, entries]``, and the sizes.
    bits: Ints
    mass: Floats
    sizes: Ints
    place: Ints  # [entries]: where those bits are in the histogram being made; -1 between uses
    worth: Floats  # [folds]
    gains: Floats  # [leaves, folds * own cells]: what a coalition adds, by the row's known bits
    is_found: Bools  # [leaves]: whether those gains have been; false between uses


def room_for(rows: int, depth: int, team: int, players: int, folds: int, cells: int) -> Room:
    def whole(*shape: int) -> Ints:
        return np.empty(shape, np.int64)

    leaves, entries = 1 << depth, folds << depth
    return Room(
        leaf=whole(rows),
        keys=np.empty((depth, rows), np.uint64),
        patterns=Distinct.room(rows),
        groups=Distinct.room(rows),
        order=whole(rows),
        ends=whole(rows + 1),
        known=np.zeros(players, bool),
        split=whole(depth),
        bits=whole(team + 1, entries),
        mass=np.empty((team + 1, entries)),
        sizes=whole(team + 1),
        place=np.full(entries, -1, np.int64),
        worth=np.empty(folds),
        gains=np.empty((leaves, cells * folds)),
        is_found=np.zeros(leaves, bool),
    )


@inner
def _find_patterns(
    trees: CounterTrees, teams: Teams, tree: int, columns: Floats, fold: Ints, room: Room
) -> int:
    """`fold` is empty for the rows to explain."""
    find_leaves(trees, tree, columns, room.keys, room.leaf)
    for row in range(len(fold)):
        room.leaf[row] |= fold[row] << len(room.split)
    rows, digest, first = columns.shape[1], room.patterns.digest, trees.starts[tree]
    for row in range(rows):
        digest[row] = room.leaf[row]
    for bit in range(trees.starts[tree + 1] - first):
        if teams.of_test[first + bit] & (teams.of_test[first + bit] - 1):
            for row in range(rows):
                digest[row] = stirred(digest[row]) + room.keys[bit, row]
    return count_distinct(room.patterns, rows)


@step
def _tests_within(trees: CounterTrees, teams: Teams, tree: int, coalition: int) -> int:
    """The bits of the tests that read only these players."""
    first, bits = trees.starts[tree], 0
    for bit in range(trees.starts[tree + 1] - first):
        if teams.of_test[first + bit] & ~coalition == 0:
            bits |= 1 << bit
    return bits


@inner
def _group(
    trees: CounterTrees, teams: Teams, tree: int, side: int, columns: Floats, count: int, room: Room
) -> tuple[int, int]:
    """Sort `count` patterns by what the players of one `side` give to the split tests' keys.

    Returns the numbers of groups and of split tests.
    """
    for member in range(teams.linked[tree]):
        room.known[teams.members[teams.starts[tree] + member]] = side >> member & 1
    digest, first, splits = room.groups.digest, trees.starts[tree], 0
    for pattern in range(count):
        digest[pattern] = 0
    for bit in range(trees.starts[tree + 1] - first):
        if teams.of_test[first + bit] & side == 0 or teams.of_test[first + bit] & ~side == 0:
            continue
        test, keys = trees.tests[first + bit], room.keys[splits]
        room.split[splits] = bit
        splits += 1
        for pattern in range(count):
            keys[pattern] = 0
        for element in range(trees.first_element[test], trees.first_element[test + 1]):
            if room.known[teams.of_input[trees.source[element]]]:
                cells = columns[trees.source[element]]
                for pattern in range(count):
                    keys[pattern] += summand(trees, element, cells[room.patterns.first[pattern]])
        for pattern in range(count):
            digest[pattern] = stirred(digest[pattern]) + keys[pattern]
    groups = count_distinct(room.groups, count)
    # A counting sort, which fills each group from its end and so leaves `ends` at the starts.
    for group in range(groups + 1):
        room.ends[group] = 0
    for pattern in range(count):
        room.ends[room.groups.number[pattern]] += 1
    for group in range(groups):
        room.ends[group + 1] += room.ends[group]
    for pattern in range(count - 1, -1, -1):
        room.ends[room.groups.number[pattern]] -= 1
        room.order[room.ends[room.groups.number[pattern]]] = pattern
    return groups, splits


@step
def _count(room: Room, level: int, size: int, bits: int, mass: float) -> int:
    """Add to the histogram of that level, which has `size` entries. Returns its new size."""
    if room.place[bits] >= 0:
        room.mass[level, room.place[bits]] += mass
        return size
    room.place[bits], room.bits[level, size], room.mass[level, size] = size, bits, mass
    return size + 1


@step
def _close(room: Room, level: int, size: int) -> None:
    room.sizes[level] = size
    for at in range(size):
        room.place[room.bits[level, at]] = -1


@entry
def summarise(
    trees: CounterTrees,
    teams: Teams,
    chosen: Ints,
    columns: Floats,
    fold: Ints,
    mass: Floats,
    room: Room,
    held: Floats,
    out: Summary,
) -> int:
    """Fill `out` for the background's `columns` ``[inputs, rows]``. Returns the number of keys.

    `held` ``[rows]`` is room for each pattern's mass.
    """
    coalitions = groups = entries = keys = 0
    out.first_group[0] = out.first_entry[0] = 0
    for tree in chosen:
        count = _find_patterns(trees, teams, tree, columns, fold, room)
        all_linked = 1 << teams.linked[tree]
        for pattern in range(count):
            held[pattern] = 0.0
        for row in range(len(mass)):
            held[room.patterns.number[row]] += mass[row]
        for known in range(all_linked):
            found, splits = _group(trees, teams, tree, all_linked - 1 - known, columns, count, room)
            own = _tests_within(trees, teams, tree, ~known) | -1 << len(room.split)
            for group in range(found):
                for at in range(splits):
                    out.keys[keys + at] = room.keys[at, room.groups.first[group]]
                size = 0
                for pattern in room.order[room.ends[group] : room.ends[group + 1]]:
                    bits = room.leaf[room.patterns.first[pattern]] & own
                    size = _count(room, 0, size, bits, held[pattern])
                _close(room, 0, size)
                for at in range(size):
                    out.bits[entries + at] = room.bits[0, at]
                    out.mass[entries + at] = room.mass[0, at]
                groups, entries, keys = groups + 1, entries + size, keys + splits
                out.first_entry[groups] = entries
            coalitions += 1
            out.first_group[coalitions] = groups
    return keys


@step
def _find_gains(room: Room, level: int, own: int, leaves: Floats, weights: Floats) -> None:
    """The mean leaf of a row with the bits `own`, times the coalition's `weights`."""
    depth, folds = len(room.split), len(room.worth)
    for fold in range(folds):
        room.worth[fold] = 0.0
    for at in range(room.sizes[level]):
        bits = room.bits[level, at]
        leaf = np.uint64(own | bits & ((1 << depth) - 1))
        room.worth[np.uint64(bits >> depth)] += room.mass[level, at] * leaves[leaf]
    for fold in range(folds):
        for cell in range(len(weights)):
            room.gains[own, fold * len(weights) + cell] = weights[cell] * room.worth[fold]
    room.is_found[own] = True


@inner
def _play_free(
    trees: CounterTrees,
    teams: Teams,
    tree: int,
    known: int,
    patterns: Ints,
    weights: Floats,
    room: Room,
    shares: Floats,
) -> None:
    """Step 3, for one group's `patterns`, from the histogram of level 0.

    In counting order, the last coalition with one player fewer is this one without its lowest
    player. So each histogram is made from the one a level below, and they shrink as they go.
    """
    linked, level, leaves = teams.linked[tree], 0, trees.leaves[0, trees.first_leaf[tree] :]
    for free in range(len(weights) >> linked):
        coalition = known | free << linked
        hidden = _tests_within(trees, teams, tree, coalition)
        if free:
            level, rest = 0, free
            while rest:
                level, rest = level + 1, rest & (rest - 1)
            size = 0
            for at in range(room.sizes[level - 1]):
                bits = room.bits[level - 1, at] & ~hidden
                size = _count(room, level, size, bits, room.mass[level - 1, at])
            _close(room, level, size)
        for pattern in patterns:
            own = room.leaf[room.patterns.first[pattern]] & hidden
            if not room.is_found[own]:
                _find_gains(room, level, own, leaves, weights[coalition])
            for cell in range(shares.shape[1]):
                shares[pattern, cell] += room.gains[own, cell]
        for pattern in patterns:
            room.is_found[room.leaf[room.patterns.first[pattern]] & hidden] = False


@entry
def add_values(
    trees: CounterTrees,
    teams: Teams,
    chosen: Ints,
    background: Summary,
    weights: Floats,
    cells: Ints,
    columns: Floats,
    room: Room,
    shares: Floats,
    totals: Floats,
) -> None:
    """Add the `chosen` trees' values to `totals` ``[all cells, folds, rows]``, for their one score.

    The trees have equally many players. `weights` ``[coalitions, own cells]`` turns worths into
    values, and `cells` ``[chosen, own cells]`` says where those go. `shares` ``[rows, folds
    * own cells]`` is room for the patterns' values, and is all zero before and after.
    """
    turn, first_key, ends = 0, 0, background.first_entry
    for number, tree in enumerate(chosen):
        count = _find_patterns(trees, teams, tree, columns, chosen[:0], room)
        tests = trees.tests[trees.starts[tree] :]
        for known in range(1 << teams.linked[tree]):
            found, splits = _group(trees, teams, tree, variable(known), columns, count, room)
            first, last = background.first_group[turn], background.first_group[turn + 1]
            for group in range(found):
                size, pattern = 0, room.groups.first[group]
                for other in range(first, last):
                    settled, theirs = 0, first_key + (other - first) * splits
                    for at in range(splits):
                        key = room.keys[at, pattern] + background.keys[theirs + at]
                        settled |= outcome(trees, tests[room.split[at]], key) << room.split[at]
                    for at in range(ends[other], ends[other + 1]):
                        bits = background.bits[at] | settled
                        size = _count(room, 0, size, bits, background.mass[at])
                _close(room, 0, size)
                patterns = room.order[room.ends[group] : room.ends[group + 1]]
                _play_free(trees, teams, tree, variable(known), patterns, weights, room, shares)
            turn, first_key = turn + 1, first_key + (last - first) * splits
        for cell in range(shares.shape[1]):
            sums = totals[cells[number, cell % weights.shape[1]], cell // weights.shape[1]]
            for row in range(len(sums)):
                sums[row] += shares[room.patterns.number[row], cell]
            for pattern in range(count):
                shares[pattern, cell] = 0.0
