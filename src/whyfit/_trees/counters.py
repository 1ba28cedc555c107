"""Symmetric trees whose tests may look up a combination of inputs, as CatBoost's counters do."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._trees.no_refcount import entry, inner, step

NO_TABLE = -1
EMPTY = np.uint64(2**64 - 1)
_GOLDEN, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_ROWS_PER_TASK = 2048
_NUMBERS_PER_TASK = 2**17  # of mixed rows' scores, so that they stay in the cache


class CounterTrees(NamedTuple):
    """Trees that ask every row the same tests. The outcome of a tree's i-th is bit i of the leaf.

    A test has elements, each on one input. An element's value is either a label's hash, or 1 if
    ``low < input <= high`` and else 0. The test's key is the sum of the values times their
    multipliers, modulo 2**64, and its outcome is the bit of that key's slot in a hash table. A key
    that training never saw ends at an empty slot, which has a bit like any other. A test with no
    table has one element, whose value is the outcome.
    """

    starts: Ints  # [trees + 1], into `tests`
    tests: Ints
    first_leaf: Ints  # [trees + 1]
    leaves: Floats  # [scores, leaves]
    first_element: Ints  # [tests + 1]
    source: Ints  # [elements]: the input
    low: Floats  # [elements]: NaN if the value is a hash
    high: Floats
    if_missing: Bools
    multiplier: Array  # uint64 [elements]
    table: Ints  # [tests], or NO_TABLE
    first_byte: Ints  # [tests], into `outcomes`
    first_slot: Ints  # [tables + 1]; each table's size is a power of two
    keys: Array  # uint64 [slots]
    outcomes: Array  # uint8: for each test, a bit for each slot of its table


@step
def stirred(key: np.uint64) -> np.uint64:
    """A one-to-one map that lets every bit of a key reach the low ones."""
    key = (key ^ (key >> _HALF)) * _GOLDEN
    return key ^ (key >> _HALF)


@step
def _slot(keys: Array, first: int, size: int, key: np.uint64) -> int:
    """Where the key is, or else the empty slot at which the search for it ends."""
    slot = np.int64((key * _GOLDEN) >> _HALF) & (size - 1)
    while keys[first + slot] != key and keys[first + slot] != EMPTY:
        slot = (slot + 1) & (size - 1)
    return slot  # type: ignore[return-value]


@entry
def _insert(new: Array, keys: Array, entries: Ints) -> None:
    for at in range(len(new)):
        slot = _slot(keys, 0, len(keys), new[at])
        keys[slot], entries[slot] = new[at], at


def hash_table(keys: Array) -> tuple[Array, Ints]:
    """The slots' keys, and each slot's position in `keys`, which is -1 if it is empty."""
    size = 8 << (len(keys) // 3).bit_length()
    slots, entries = np.full(size, EMPTY), np.full(size, -1, np.int64)
    _insert(np.array(keys, np.uint64), slots, entries)
    return slots, entries


def offsets(lengths: Sequence[int]) -> Ints:
    """Where each of these runs starts once they are joined, and where the last one ends."""
    return np.cumsum([0, *lengths], dtype=np.int64)


@step
def summand(trees: CounterTrees, element: int, x: float) -> np.uint64:
    """What an element adds to its test's key. A hash is widened as a signed number."""
    if np.isnan(x):
        value = np.int64(trees.if_missing[element])
    elif np.isnan(trees.low[element]):
        value = np.int64(np.int32(np.int64(x)))
    else:
        value = np.int64((trees.low[element] < x) & (x <= trees.high[element]))
    return np.uint64(value) * trees.multiplier[element]  # type: ignore[no-any-return]


@step
def outcome(trees: CounterTrees, test: int, key: np.uint64) -> int:
    """Of a test that has a table."""
    first = trees.first_slot[trees.table[test]]
    slot = _slot(trees.keys, first, trees.first_slot[trees.table[test] + 1] - first, key)
    byte = np.int64(trees.outcomes[trees.first_byte[test] + (slot >> 3)])
    return byte >> (slot & 7) & 1  # type: ignore[return-value]


@inner
def find_leaves(trees: CounterTrees, tree: int, columns: Floats, keys: Array, leaf: Ints) -> None:
    """Each row's `leaf`, for `columns` ``[inputs, rows]``. `keys` ``[depth, rows]`` is filled for
    the tests that have tables."""
    rows = columns.shape[1]
    for row in range(rows):
        leaf[row] = 0
    for bit in range(trees.starts[tree + 1] - trees.starts[tree]):
        test = trees.tests[trees.starts[tree] + bit]
        first = trees.first_element[test]
        if trees.table[test] == NO_TABLE:
            cells, low, high = columns[trees.source[first]], trees.low[first], trees.high[first]
            if_missing = trees.if_missing[first]
            for row in range(rows):
                x = cells[row]
                leaf[row] |= np.int64((low < x) & (x <= high) | (x != x) & if_missing) << bit
            continue
        own = keys[bit]
        for row in range(rows):
            own[row] = 0
        for element in range(first, trees.first_element[test + 1]):
            cells = columns[trees.source[element]]
            for row in range(rows):
                own[row] += summand(trees, element, cells[row])
        for row in range(rows):
            leaf[row] |= outcome(trees, test, own[row]) << bit


class Distinct(NamedTuple):
    """Room to number the distinct ones among some 64-bit digests, in the order of their coming."""

    digest: Array  # uint64 [items], filled by the caller
    number: Ints  # [items]
    first: Ints  # [distinct]: the first item with that number
    slots: Ints

    @staticmethod
    def room(items: int) -> "Distinct":
        number, first = np.empty((2, items), np.int64)
        return Distinct(np.empty(items, np.uint64), number, first, np.empty(4 * items, np.int32))


@inner
def count_distinct(found: Distinct, items: int) -> int:
    size, count = 1, 0
    while size < 2 * items:
        size *= 2
    for slot in range(size):
        found.slots[slot] = -1
    for item in range(items):
        digest = found.digest[item]
        place = np.int64((digest * _GOLDEN) >> _HALF) & (size - 1)
        while found.slots[place] >= 0 and found.digest[found.slots[place]] != digest:
            place = (place + 1) & (size - 1)
        if found.slots[place] < 0:
            found.slots[place], found.number[item], found.first[count] = item, count, item
            count += 1
        else:
            found.number[item] = found.number[found.slots[place]]
    return count


def depth_of(trees: CounterTrees) -> int:
    return int(np.diff(trees.starts).max())


@entry
def _add_leaves(trees: CounterTrees, columns: Floats, keys: Array, leaf: Ints, out: Floats) -> None:
    for tree in range(len(trees.starts) - 1):
        find_leaves(trees, tree, columns, keys, leaf)
        for score in range(len(trees.leaves)):
            values = trees.leaves[score, trees.first_leaf[tree] :]
            for row in range(len(out)):
                out[row, score] += values[leaf[row]]


def scores(trees: CounterTrees, inputs: Floats) -> Floats:
    """The scores ``[rows, scores]`` of the inputs ``[rows, inputs]``."""
    totals, depth = np.zeros((len(inputs), len(trees.leaves))), depth_of(trees)

    def add(span: slice) -> None:
        columns = np.array(inputs[span].T, np.float64, order="C")
        rows = columns.shape[1]
        keys, leaf = np.empty((depth, rows), np.uint64), np.empty(rows, np.int64)
        _add_leaves(trees, columns, keys, leaf, totals[span])

    on_threads(add, spans(len(inputs), _ROWS_PER_TASK))
    return totals


class _Mixing(NamedTuple):
    """The room that `_add_mixtures` works in. The explained row comes after the others."""

    keys: Array  # [depth, others + 1]
    leaf: Ints  # [others + 1]
    mixed: Ints  # [others]: the leaves of one coalition's mixed rows
    alike: Distinct  # of the coalitions
    values: Floats  # [distinct coalitions, others * scores]


@inner
def _mixed_leaves(
    trees: CounterTrees, tree: int, columns: Floats, taken: Bools, coalition: int, room: _Mixing
) -> None:
    """Only a test with elements on both sides of the coalition needs its table again."""
    row = len(room.mixed)
    for other in range(row):
        room.mixed[other] = room.leaf[other]
    for bit in range(trees.starts[tree + 1] - trees.starts[tree]):
        test = trees.tests[trees.starts[tree] + bit]
        first, last, known = trees.first_element[test], trees.first_element[test + 1], 0
        for element in range(first, last):
            known += taken[trees.source[element], coalition]
        if known == last - first:
            own = room.leaf[row] & (1 << bit)
            for other in range(row):
                room.mixed[other] = room.mixed[other] & ~(1 << bit) | own
        elif known > 0:
            for other in range(row):
                key = np.uint64(0)
                for element in range(first, last):
                    at = trees.source[element]
                    giver = row if taken[at, coalition] else other
                    key += summand(trees, element, columns[at, giver])
                passed = outcome(trees, test, key)
                room.mixed[other] = room.mixed[other] & ~(1 << bit) | passed << bit


@entry
def _add_mixtures(
    trees: CounterTrees, columns: Floats, taken: Bools, room: _Mixing, totals: Floats
) -> None:
    """A tree tells few coalitions apart, so each distinct one is played once and then copied.

    `columns` is ``[inputs, others + 1]``, `taken` ``[inputs, coalitions]`` and `totals`
    ``[coalitions, others * scores]``.
    """
    coalitions, width, digest = len(totals), len(trees.leaves), room.alike.digest
    for tree in range(len(trees.starts) - 1):
        find_leaves(trees, tree, columns, room.keys, room.leaf)
        for coalition in range(coalitions):
            digest[coalition] = 0
        salt = _GOLDEN
        for test in trees.tests[trees.starts[tree] : trees.starts[tree + 1]]:
            for element in range(trees.first_element[test], trees.first_element[test + 1]):
                known, salt = taken[trees.source[element]], stirred(salt)
                for coalition in range(coalitions):
                    digest[coalition] += salt if known[coalition] else np.uint64(0)
        for kind in range(count_distinct(room.alike, coalitions)):
            _mixed_leaves(trees, tree, columns, taken, room.alike.first[kind], room)
            for score in range(width):
                values = trees.leaves[score, trees.first_leaf[tree] :]
                for other in range(len(room.mixed)):
                    room.values[kind, other * width + score] = values[room.mixed[other]]
        for coalition in range(coalitions):
            own, sums = room.values[room.alike.number[coalition]], totals[coalition]
            for cell in range(len(sums)):
                sums[cell] += own[cell]


def mixed_scores(trees: CounterTrees, row: Floats, others: Floats, taken: Bools) -> Floats:
    """``[coalitions, others, scores]``, with the inputs `taken` from the row."""
    count, width, depth = len(taken), len(trees.leaves), depth_of(trees)
    result, known = np.empty((count, len(others), width)), np.array(taken.T, bool, order="C")

    def play(span: slice) -> None:
        columns, size = np.vstack([others[span], row]).T.copy(), span.stop - span.start
        totals, values = np.zeros((2, count, size * width))
        keys, leaves = np.empty((depth, size + 1), np.uint64), np.empty((2, size + 1), np.int64)
        room = _Mixing(keys, leaves[0], leaves[1, :size], Distinct.room(count), values)
        _add_mixtures(trees, columns, known, room, totals)
        result[:, span] = totals.reshape(count, size, width)

    on_threads(play, spans(len(others), max(8, _NUMBERS_PER_TASK // max(1, count * width))))
    return result
