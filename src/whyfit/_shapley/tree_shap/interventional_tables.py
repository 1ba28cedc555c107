"""Interventional TreeSHAP for a row on its own, by looking up what was worked out beforehand.

Many rows share the work of valuing a key (see `interventional_masks`), and a lone row does not. So
the keys that are likely to come are valued in advance: all of them where a path is short, and
elsewhere those that are commonest in the background. Any other is valued when it comes, by the same
code. Sums of such values are exact, so a row gets the same bits as it would in a batch.

Each split with a leaf is a *look-up*. It has one bit for each possible key, which is set if the key
is in the table. Counting the bits below it gives the key's place, so the table has no gaps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._shapley.tree_shap.interventional_masks import Histogram, KeySums, value_keys
from whyfit._shapley.tree_shap.plan import NONE, Plan, leaf_weights
from whyfit._trees.ensemble import goes_left
from whyfit._trees.no_refcount import entry, inner, variable
from whyfit._trees.simd import QUAD, count_bits, load_quad, prefetch, store

_MOST_BITS_OF_ALL = 10  # longer keys are too many to value them all
_MOST_BITS = 20  # and these, to have a bit for each
_NUMBERS_PER_WORD = 16  # so that the bits take an eighth of the table's room at most
_AHEAD = 32  # look-ups whose values are on their way from memory


class _Tests(NamedTuple):
    """Every split, level by level, so that none waits for the one before. See `Trees`."""

    feature: Ints
    threshold: Floats
    missing_left: Bools
    bitset: Ints
    words: Ints
    parent: Ints  # its place here; a root has the place after the last, whose key is 0
    side: Ints  # which child of its parent it is
    failure: Ints  # the bit of the parent's player in a key


class _LookUps(NamedTuple):
    """In order of their slots, so that the CPU can guess the length of each loop."""

    test: Ints
    split: Ints  # its place in the plan
    counted: Ints  # and in the histogram
    slots: Ints
    first_word: Ints
    last_word: Ints  # counted from the first; all its bits are ones, so it serves as a mask
    players: Ints  # of each look-up's slots, one look-up after another


class Tables(NamedTuple):
    tests: _Tests
    look_ups: _LookUps
    words: Ints  # [words, 2]: a bit for each key, and where the values of the first set one start
    values: Floats  # [slot, width] for each key in turn, after zeros for any absent key
    splits: Array
    histogram: Histogram
    weights: Floats
    rounder: float
    most_keys: int  # of the background, at one split


@inner
def _value_key(tables: Tables, look_up: int, key: Ints, sums: KeySums) -> None:
    """Put what the look-up gives a key, ``[1]``, in `by_key`."""
    histogram, at = tables.histogram, tables.look_ups.counted[look_up]
    first, last = histogram.bounds[at], histogram.bounds[at + 1]
    others, counts = histogram.keys[first:last], histogram.counts[first:last]
    split = variable(tables.look_ups.split[look_up])
    paired: bool = np.bool_(False)  # type: ignore[assignment]  # see `variable`
    value_keys(tables.splits, split, key, others, counts, tables.weights, paired, sums)


@entry
def _fill(tables: Tables, look_up: Ints, keys: Ints, starts: Ints, sums: KeySums) -> None:
    """Value each of the `keys` at its `look_up`, and store that from its place in `starts` on."""
    for at in range(len(keys)):
        _value_key(tables, look_up[at], keys[at : at + 1], sums)
        for own in range(starts[at + 1] - starts[at]):
            tables.values[starts[at] + own] = sums.by_key[own >> 2, 0, own & 3]


@inner
def _find_keys(tests: _Tests, row: Floats, keys: Ints) -> None:
    """The row's key at every split, as in `interventional_masks`."""
    keys[len(tests.parent)] = 0
    for at in range(len(tests.parent)):
        above = keys[tests.parent[at]]
        left = goes_left(tests, at, row[tests.feature[at]])  # type: ignore[arg-type]
        failed = np.int64(above & 1 == tests.side[at]) << tests.failure[at]
        keys[at] = (above | failed) & ~1 | left


@inner
def _find_places(look_ups: _LookUps, words: Ints, width: int, keys: Ints, places: Ints) -> None:
    """Where the values of each look-up's key start, or 0 if it is absent."""
    for at in range(len(look_ups.test)):
        key = keys[look_ups.test[at]]
        word = np.uint64(look_ups.first_word[at] + (key >> 6 & look_ups.last_word[at]))
        bits, bit = words[word, 0], 1 << (key & 63)
        place = words[word, 1] + count_bits(bits & bit - 1) * look_ups.slots[at] * width
        places[at] = place if bits & bit else 0


@inner
def _add_found(
    look_ups: _LookUps, values: Floats, width: int, places: Ints, totals: Floats
) -> None:
    """Hand the values at `places` to their players' `totals` ``[players * width]``."""
    first, players, lanes = np.uint64(0), look_ups.players, np.uint64(width)
    for at in range(len(look_ups.test)):
        place, slots = np.uint64(places[at]), np.uint64(look_ups.slots[at])
        coming = np.uint64(places[np.uint64(at + _AHEAD)])
        prefetch(values, (coming,))
        prefetch(values, (coming + slots - np.uint64(1),))
        if width == 1:
            for slot in range(slots):
                totals[players[first + slot]] += values[place + slot]
        else:
            for slot in range(slots):
                source, target = np.int64(place + slot * lanes), players[first + slot] * width
                for fold in range(0, width, QUAD):
                    more = load_quad(values, (source + fold,))
                    store(totals, (target + fold,), load_quad(totals, (target + fold,)) + more)
        first += slots


@entry
def _add_row(
    tables: Tables, row: Floats, keys: Ints, places: Ints, sums: KeySums, totals: Floats
) -> None:
    """Add the values of `row` ``[inputs]`` to `totals` ``[players * width]``.

    Each step is a short loop of its own, in which the CPU can wait for many reads at once.
    `keys` ``[tests + 1]`` and `places` ``[look-ups + _AHEAD]`` are scratch.
    """
    look_ups, width, first = tables.look_ups, tables.histogram.counts.shape[1], 0
    _find_keys(tables.tests, row, keys)
    _find_places(look_ups, tables.words, width, keys, places)
    _add_found(look_ups, tables.values, width, places, totals)
    for at in range(len(look_ups.test)):
        if places[at] == 0:
            _value_key(tables, at, keys[look_ups.test[at] :][:1], sums)
            for own in range(look_ups.slots[at] * width):
                player = look_ups.players[first + own // width]
                totals[player * width + own % width] += sums.by_key[own >> 2, 0, own & 3]
        first += look_ups.slots[at]


def _key_sums(tables: Tables) -> KeySums:
    quads = len(tables.weights) * tables.histogram.counts.shape[1] // QUAD + 1
    failed, compatible = np.empty(tables.most_keys, np.int64), np.empty(tables.most_keys, np.uint32)
    return KeySums(np.empty((quads, 1, QUAD)), failed, compatible, tables.rounder)


def add(tables: Tables, columns: Floats, paired: bool, totals: Floats) -> None:
    """Add the values of `columns` ``[inputs, rows]`` to `totals` ``[players, folds, rows]``."""
    (players, folds, rows), sums = totals.shape, _key_sums(tables)
    keys = np.empty(len(tables.tests.parent) + 1, np.int64)
    places = np.zeros(len(tables.look_ups.test) + _AHEAD, np.int64)
    for row in range(rows):
        own = np.zeros((players, tables.histogram.counts.shape[1]))
        _add_row(tables, columns[:, row].copy(), keys, places, sums, own.ravel())
        totals[:, :, row] += own[:, :folds]


def _joined(histograms: Sequence[Histogram]) -> Histogram:
    bounds, keys, counts = zip(*(part.unpacked() for part in histograms), strict=True)
    ends = np.cumsum(np.concatenate([[0], *map(np.diff, bounds)]))
    return Histogram(ends, np.concatenate(keys), np.concatenate(counts))


def _lay_out(plan: Plan, trees: Ints) -> tuple[_Tests, _LookUps]:
    """The look-ups have no words yet."""
    splits, sizes = plan.splits, np.diff(plan.starts)
    chosen = np.flatnonzero(np.repeat(np.isin(np.arange(len(sizes)), trees), sizes))
    is_root = splits["parent"] == NONE
    parent = np.where(is_root, NONE, splits["parent"] + np.repeat(plan.starts[:-1], sizes))
    # Splits of one kind stand together, which spares the CPU a guess.
    order = chosen[np.lexsort((splits["bitset"][chosen] >= 0, splits["depth"][chosen]))]
    place = np.full(len(splits) + 1, len(order), np.uint32)
    place[order] = np.arange(len(order))
    tests = _Tests(
        feature=splits["feature"][order].astype(np.uint32),
        threshold=splits["threshold"][order],
        missing_left=splits["missing_left"][order],
        bitset=splits["bitset"][order],
        words=plan.words,
        parent=place[parent[order]],
        side=splits["side"][order],
        failure=np.where(is_root, 0, splits["slot"][parent] + 1)[order].astype(np.int8),
    )
    counted = np.flatnonzero(np.minimum(splits["left"], splits["right"])[chosen] == NONE)
    counted = counted[np.argsort(splits["slots"][chosen[counted]], kind="stable")]
    split, slots = chosen[counted], splits["slots"][chosen[counted]]
    players, at, first = np.empty(slots.sum(), np.uint32), split, np.cumsum(slots) - slots
    while len(at):  # up every path at once
        players[first + splits["slot"][at]] = splits["player"][at]
        at, first = parent[at][~is_root[at]], first[~is_root[at]]
    return tests, _LookUps(place[split], split, counted, slots, slots, slots, players)


def _most_bits(bits: Ints, sizes: Array, room: float) -> int:
    """The longest keys for which the `sizes` of all look-ups up to that length fit the room."""
    return int(np.searchsorted(np.cumsum(np.bincount(bits, sizes)), room, side="right")) - 1


def _likely_keys(
    look_ups: _LookUps, bits: Ints, indexed: Bools, histogram: Histogram, room: int
) -> tuple[Ints, Ints]:
    """Look-ups and keys, in order, whose values take about `room` numbers at most."""
    entries = look_ups.slots.astype(np.int64) * histogram.counts.shape[1]
    short = bits <= min(_MOST_BITS_OF_ALL, _most_bits(bits, entries * 2.0**bits, room / 2))
    short &= indexed
    lengths = np.where(short, 1 << bits, 0)
    own = np.repeat(np.arange(len(bits)), lengths)
    every = own << _MOST_BITS | np.arange(len(own)) - (np.cumsum(lengths) - lengths)[own]
    # Of the others, the keys that the background has most often.
    of_split = np.empty(len(histogram.bounds) - 1, np.int64)
    of_split[look_ups.counted] = np.arange(len(bits))
    owner = np.repeat(of_split, np.diff(histogram.bounds))
    seen = np.flatnonzero((indexed & ~short)[owner])
    seen = seen[np.argsort(-histogram.counts[seen].sum(axis=1), kind="stable")]
    seen = seen[np.cumsum(entries[owner[seen]]) <= room - entries @ lengths]
    both = np.sort(np.append(every, owner[seen] << _MOST_BITS | histogram.keys[seen]))
    return both >> _MOST_BITS, both & (1 << _MOST_BITS) - 1


def tabulate(
    plan: Plan, trees: Ints, histograms: Sequence[Histogram], rounder: float, room: int
) -> Tables:
    """Tables of about `room` numbers at most, for ascending `trees` and their histograms."""
    histogram, (tests, look_ups) = _joined(histograms), _lay_out(plan, trees)
    longest, width = int(look_ups.slots.max()), histogram.counts.shape[1]
    # No row has failed a player that is tested for the first time.
    bits = look_ups.slots.astype(np.int64) + (plan.splits["previous"][look_ups.split] > 0)
    needed = 1 << np.maximum(bits - 6, 0)
    indexed = bits <= min(_MOST_BITS, _most_bits(bits, needed, room / _NUMBERS_PER_WORD))
    needed[~indexed] = 1  # a word that stays empty
    first_word = np.cumsum(needed) - needed
    look_ups = look_ups._replace(
        first_word=first_word.astype(np.int32), last_word=(needed - 1).astype(np.int32)
    )
    look_up, keys = _likely_keys(look_ups, bits, indexed, histogram, room)
    starts = np.cumsum(np.append(longest, look_ups.slots[look_up]), dtype=np.int64) * width
    word, words = first_word[look_up] + (keys >> 6), np.zeros((needed.sum(), 2), np.int64)
    firsts = np.flatnonzero(np.diff(word, prepend=-1))
    words[word[firsts], 0] = np.bitwise_or.reduceat(1 << (keys & 63), firsts)
    words[word[firsts], 1] = starts[firsts]
    weights, most_keys = leaf_weights(longest, False), int(np.diff(histogram.bounds).max())
    values = np.zeros(starts[-1])
    tables = Tables(
        tests, look_ups, words, values, plan.splits, histogram, weights, rounder, most_keys
    )
    _fill(tables, look_up, keys, starts, _key_sums(tables))
    return tables
