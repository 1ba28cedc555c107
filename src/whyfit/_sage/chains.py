"""Trees' scores along an order of the players, from one word of bits for each tree and player.

Number a tree's leaves from the left. A row that goes right at a split rules out the leaves on the
left, and its own leaf is the first that no split rules out (QuickScorer; Lucchese et al., 2015). A
player's word holds what its splits leave. So a mixed row's leaf is the lowest bit of the known
players' words from the row and the others' from the background row, all joined by "and". Along an
order those are running products, and no step has a branch to guess.
"""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._trees.ensemble import LEAF, Trees, goes_left
from whyfit._trees.no_refcount import entry, inner
from whyfit._trees.simd import lowest_bit

_WORD = 64
_WALKS_PER_TASK = 2**18


class Chains(NamedTuple):
    """A tree has a slot for each player that it tests."""

    slots: Ints  # [trees + 1]: where each tree's slots start
    player: Ints  # [slots]
    slot: Ints  # [nodes]: a split's slot, counted within its tree
    kept: Ints  # [nodes]: the leaves that remain for a row that goes right there
    leaves: Floats  # [trees, _WORD]


class _Scratch(NamedTuple):
    own: Ints  # [slot]: the row's words
    own_from: Ints  # [place + 1]: their product from that place in the order on
    order: Ints  # [place]: the slot
    theirs: Ints  # [slot, draw]: the background rows' words
    theirs_from: Ints  # [place + 1, draw]
    theirs_before: Ints  # [draw]
    last: Floats  # [direction, draw]: the leaves before the present step


def chains_of(trees: Trees, player_of_input: Ints) -> Chains | None:
    """None if a tree has more leaves than a word has bits."""
    is_leaf, count = trees.feature == LEAF, len(trees.score)
    tree = np.repeat(np.arange(count), np.diff(trees.starts))
    before = is_leaf.cumsum() - is_leaf
    before -= before[trees.starts[:-1]][tree]
    if before.max() >= _WORD:
        return None
    splits, leaves = np.flatnonzero(~is_leaf), np.zeros((count, _WORD))
    leaves[tree[is_leaf], before[is_leaf]] = trees.value[is_leaf]
    width = int(player_of_input.max()) + 1
    pairs = tree[splits] * width + player_of_input[trees.feature[splits]]
    pairs, own = np.unique(pairs, return_inverse=True)
    slots = np.searchsorted(pairs, np.arange(count + 1) * width)
    slot, kept = np.zeros((2, len(tree)), np.int64)
    slot[splits] = own - slots[tree[splits]]
    # The left branch has the leaves from the split's first up to the right branch's first.
    kept[splits] = ~((-1 << before[splits]) ^ (-1 << before[trees.right[splits]]))
    return Chains(slots, pairs % width, slot, kept, leaves)


@inner
def _fill_words(
    trees: Trees, chains: Chains, tree: int, row: Floats, others: Floats, room: _Scratch
) -> None:
    """Each slot's word for the `row`, and for each draw of `others` ``[inputs, draws]``."""
    for slot in range(chains.slots[tree + 1] - chains.slots[tree]):
        room.own[slot] = -1
        for draw in range(others.shape[1]):
            room.theirs[slot, draw] = -1
    for node in range(trees.starts[tree], trees.starts[tree + 1]):
        tested, slot, kept = trees.feature[node], chains.slot[node], chains.kept[node]
        if tested == LEAF:
            continue
        room.own[slot] &= -1 if goes_left(trees, node, row[tested]) else kept
        cells, words, cut = others[tested], room.theirs[slot], trees.threshold[node]
        # The two numeric cases are `goes_left` in a form that the compiler makes into vectors.
        if trees.bitset[node] >= 0:
            for draw in range(len(cells)):
                words[draw] &= -1 if goes_left(trees, node, cells[draw]) else kept
        elif trees.missing_left[node]:
            for draw in range(len(cells)):
                words[draw] &= kept if cells[draw] > cut else -1
        else:
            for draw in range(len(cells)):
                words[draw] &= -1 if cells[draw] <= cut else kept


@inner
def _add_steps(chains: Chains, tree: int, places: Ints, room: _Scratch, steps: Floats) -> None:
    """Add to `steps` ``[direction, players + 1, draws]`` how the tree changes at each place.

    Forwards, the players before a place are known. Backwards, the others are.
    """
    first, draws, leaves = chains.slots[tree], steps.shape[2], chains.leaves[tree]
    count, players = chains.slots[tree + 1] - first, chains.player[first:]
    for slot in range(count):  # an insertion sort by place
        at = slot
        while at > 0 and places[players[room.order[at - 1]]] > places[players[slot]]:
            room.order[at] = room.order[at - 1]
            at -= 1
        room.order[at] = slot
    room.own_from[count] = own_before = np.int64(-1)
    for draw in range(draws):
        room.theirs_from[count, draw] = room.theirs_before[draw] = -1
        room.last[0, draw] = room.last[1, draw] = 0.0
    for at in range(count - 1, -1, -1):
        room.own_from[at] = room.own_from[at + 1] & room.own[room.order[at]]
        words, later, joined = (
            room.theirs[room.order[at]],
            room.theirs_from[at + 1],
            room.theirs_from[at],
        )
        for draw in range(draws):
            joined[draw] = later[draw] & words[draw]
    place, before, ahead, behind = 0, room.theirs_before, room.last[0], room.last[1]
    for at in range(count + 1):
        own_from, theirs_from = room.own_from[at], room.theirs_from[at]
        forwards, backwards = steps[0, place], steps[1, place]
        for draw in range(draws):
            one = leaves[np.uint64(lowest_bit(own_before & theirs_from[draw]))]
            other = leaves[np.uint64(lowest_bit(before[draw] & own_from))]
            forwards[draw] += one - ahead[draw]
            backwards[draw] += other - behind[draw]
            ahead[draw], behind[draw] = one, other
        if at < count:
            slot = room.order[at]
            own_before, place, words = (
                own_before & room.own[slot],
                places[players[slot]] + 1,
                room.theirs[slot],
            )
            for draw in range(draws):
                before[draw] &= words[draw]


@entry
def _add_chains(
    trees: Trees,
    chains: Chains,
    rows: Floats,
    others: Floats,
    places: Ints,
    room: _Scratch,
    steps: Floats,
) -> None:
    """`others` is ``[n, inputs, draws]``, and `steps` ``[n, scores, 2, players + 1, draws]``."""
    for at in range(len(rows)):
        for tree in range(len(trees.score)):
            _fill_words(trees, chains, tree, rows[at], others[at], room)
            _add_steps(chains, tree, places[at], room, steps[at, trees.score[tree]])


def chain_scores(
    trees: Trees, chains: Chains, rows: Floats, background: Floats, others: Ints, places: Ints
) -> Floats:
    """``[n, coalitions, m, scores]``, for the coalitions of `Orders` with these `places`.

    `rows` and `background` hold the trees' inputs, and `others` ``[n, m]`` each row's draws.
    """
    (count, draws), players = others.shape, places.shape[1]
    places, most = np.broadcast_to(places, (count, players)), int(np.diff(chains.slots).max()) + 1
    scores = np.empty((count, 2 * players - 1, draws, len(trees.base)))

    def fill(some: slice) -> None:
        one, each = np.empty((3, most), np.int64), np.empty((3, most, draws), np.int64)
        room = _Scratch(one[0], one[1], one[2], each[0], each[1], each[2, 0], np.empty((2, draws)))
        theirs = np.ascontiguousarray(background[others[some]].swapaxes(1, 2))
        steps = np.zeros((len(theirs), len(trees.base), 2, players + 1, draws))
        own, order = np.array(rows[some], order="C"), np.array(places[some], np.int64, order="C")
        _add_chains(trees, chains, own, theirs, order, room, steps)
        sums = np.moveaxis(steps.cumsum(axis=3), 1, -1) + trees.base
        scores[some, :players], scores[some, players:] = sums[:, 0, :-1], sums[:, 1, 1:-1]

    on_threads(fill, spans(count, max(1, _WALKS_PER_TASK // (draws * max(len(trees.score), 64)))))
    return scores
