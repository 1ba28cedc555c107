"""Branch and bound over the options of a tree ensemble's columns.

A state allows each column a set of options. Its *point* takes the cheapest of each, and solves the
state if it reaches the goal. Otherwise each leaf that would help, and that can be reached for less
than the best cost so far, is credited to the dearest move that it needs. That gives every column a
staircase of gain against cost, and a knapsack over the staircases bounds what the state can gain.
The state is split on the move that adds most to that bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._kernels.recourse.margin import Margin
from whyfit._kernels.recourse.routes import Forest
from whyfit._kernels.trees.bare import entry, inner
from whyfit._kernels.trees.ensemble import LEAF
from whyfit._kernels.trees.lanes import lowest_bit

_NONE = 1 << 30
_BISECTIONS = 10
_SLIGHTLY_LESS = 1 - 1e-12
# Fields of a move on the way to a leaf.
_PARENT, _COLUMN, _RANK, _SIDE, _CHANGES, _DEAREST = range(6)


class Choices(NamedTuple):
    left: Ints  # int64 [splits, words]
    offsets: Ints  # [columns + 1]: where each column's options start
    cost: Floats  # [options]
    free: Ints  # [columns]: 1 where the first option is no change
    avoided: Ints  # [sets, columns]: 1 for the columns that may not all change
    max_changes: int


class Scratch(NamedTuple):
    allowed: Ints  # [columns, words]
    point: Ints  # [columns]: ranks
    nearest: Ints  # [2 * splits]: the cheapest allowed rank that goes left, and right
    scores: Floats
    mix: Floats  # [scores]: the weight of each score in the direction that helps
    leaves: Ints  # [trees]: the point's
    gain: Floats  # [options]: steps of the staircases
    side: Ints  # [options]: a side of a split that leads to that step
    highest: Ints  # [columns]: the last option with a step
    record: Floats  # [columns]: the best gain so far within one tree
    moves: Ints  # [nodes of a tree + 1, 6]
    spent: Floats  # for each move, the cost of the way so far
    price: Floats  # for each move, what its column then costs beyond the point's
    pending: Ints  # [nodes of a tree, 2]
    helpful: Ints  # [nodes of a tree]: the dearest move of each helpful leaf, by rank
    helps: Floats
    branches: Ints  # [options, 2]: the side taken at each depth, and whether it is the second
    saved: Ints  # [options, words]
    work: Ints  # [1]


def scratch_for(forest: Forest, choices: Choices, allowed: Ints) -> Scratch:
    columns, options, scores = len(allowed), len(choices.cost), len(forest.base)
    nodes = int(np.diff(forest.starts).max()) + 2

    def whole(*shape: int) -> Ints:
        return np.zeros(shape, np.int64)

    return Scratch(
        allowed=allowed.copy(), point=whole(columns), nearest=whole(2 * len(forest.column)),
        scores=np.zeros(scores), mix=np.zeros(scores), leaves=whole(len(forest.score)),
        gain=np.zeros(options), side=whole(options), highest=whole(columns),
        record=np.zeros(columns), moves=whole(nodes, 6), spent=np.zeros(nodes),
        price=np.zeros(nodes), pending=whole(nodes, 2), helpful=whole(nodes), helps=np.zeros(nodes),
        branches=whole(options + 1, 2), saved=whole(options + 1, allowed.shape[1]), work=whole(1),
    )  # fmt: skip


@inner
def _refresh(forest: Forest, left: Ints, s: Scratch, column: int) -> None:
    """Bring `point` and `nearest` up to date with a column's allowed options."""
    for word in range(left.shape[1] - 1, -1, -1):
        if s.allowed[column, word]:
            s.point[column] = 64 * word + lowest_bit(s.allowed[column, word])
    for side in range(2 * forest.first_split[column], 2 * forest.first_split[column + 1]):
        s.nearest[side] = _NONE
        for word in range(left.shape[1]):
            bits = s.allowed[column, word] & (left[side >> 1, word] ^ -(side & 1))
            if bits:
                s.nearest[side] = 64 * word + lowest_bit(bits)
                break
    s.work[0] += 2 * (forest.first_split[column + 1] - forest.first_split[column])


@inner
def _shortfall(forest: Forest, margin: Margin, s: Scratch) -> float:
    """How far the point is from the goal: what the trees must gain, weighted by `mix`."""
    steps = 0
    for score in range(len(s.scores)):
        s.scores[score] = forest.base[score]
    for tree in range(len(forest.score)):
        node = np.int64(forest.starts[tree])
        while forest.split[node] != LEAF:
            side = 2 * forest.split[node]
            node = node + 1 if s.nearest[side] < s.nearest[side + 1] else forest.right[node]
            steps += 1
        s.leaves[tree] = node
        s.scores[forest.score[tree]] += forest.extremes[node, 0]
    s.work[0] += steps
    lead, top, total = s.scores[margin.position], -np.inf, 0.0
    for score in range(len(s.scores)):
        if score != margin.position and s.scores[score] > top:
            top = s.scores[score]
    for score in range(len(s.scores)):
        s.mix[score] = 0.0
        if score != margin.position and not (margin.hard and (total or s.scores[score] < top)):
            s.mix[score] = math.exp(s.scores[score] - top)
            total += s.mix[score]
    if total:
        lead -= top + math.log(total)
    # The lead is concave in the scores, so a tangent bounds its rise. It falls by no more than
    # the other scores rise and its own falls.
    rises = lead < margin.low
    for score in range(len(s.scores)):
        s.mix[score] = -s.mix[score] / total if rises else 1.0
    s.mix[margin.position] = 1.0 if rises else -1.0
    return float(margin.low - lead if rises else lead - margin.high)


@inner
def _rank_after(moves: Ints, move: int, column: int, otherwise: int) -> int:
    """The rank that the way up to `move` has given a column."""
    while move:
        if moves[move, _COLUMN] == column:
            return moves[move, _RANK]  # type: ignore[no-any-return]
        move = moves[move, _PARENT]
    return otherwise


@inner
def _insert(moves: Ints, helpful: Ints, helps: Floats, count: Any, move: int, gain: float) -> int:
    """Add a leaf to the first `count`, which are in order of rank. Returns how many gave way."""
    for at in range(count, -1, -1):
        if at == 0 or moves[helpful[at - 1], _RANK] <= moves[move, _RANK]:
            helpful[at], helps[at] = move, gain
            return int(count - at)
        helpful[at], helps[at] = helpful[at - 1], helps[at - 1]
    return int(count)


@inner
def _take(
    choices: Choices,
    s: Scratch,
    move: int,
    made: Any,
    column: int,
    side: int,
    slack: float,
    spare: int,
) -> int:
    """The last move on the way to a side of a split: `move` if it needs no other, `made` (which is
    filled in) if it does, and -1 if that is out of reach."""
    moves, spent, cost, first = s.moves, s.spent, choices.cost, choices.offsets[column]
    needed, rank = s.nearest[side], _rank_after(moves, move, column, s.point[column])
    if needed <= rank:
        return move
    if needed == _NONE:
        return -1
    spent[made] = spent[move] + cost[first + needed] - cost[first + rank]
    moves[made, _CHANGES] = moves[move, _CHANGES] + choices.free[column] * (rank == 0)
    if spent[made] >= slack or moves[made, _CHANGES] > spare:
        return -1
    moves[made, _PARENT], moves[made, _COLUMN] = move, column
    moves[made, _RANK], moves[made, _SIDE] = needed, side
    s.price[made] = cost[first + needed] - cost[first + s.point[column]]
    dearest = moves[move, _DEAREST]
    moves[made, _DEAREST] = made if s.price[made] >= s.price[dearest] else dearest
    return int(made)


@inner
def _helpful_leaves(
    forest: Forest, choices: Choices, s: Scratch, tree: int, slack: float, spare: int
) -> int:
    """List the tree's better leaves that `slack` and `spare` changes can reach; count them."""
    weight, extremes, pending = s.mix[forest.score[tree]], forest.extremes, s.pending
    way = np.int64(weight < 0)
    own = extremes[s.leaves[tree], way]
    pending[0, 0], pending[0, 1] = forest.starts[tree], 0
    top, made, count = np.int64(1), np.int64(1), np.int64(0)
    while top:
        top -= 1
        node, move = pending[top, 0], pending[top, 1]
        split = forest.split[node]
        s.work[0] += 2
        if split == LEAF:
            gain = abs(weight) * (extremes[node, way] - own)
            dearest = s.moves[move, _DEAREST]
            s.work[0] += _insert(s.moves, s.helpful, s.helps, count, dearest, gain) >> 2
            count += 1
        else:
            for right in range(2):
                child = node + 1 + right * (forest.right[node] - node - 1)
                if extremes[child, way] > own:
                    side, column = 2 * split + right, forest.column[split]
                    last = _take(choices, s, move, made, column, side, slack, spare)
                    pending[top, 0], pending[top, 1] = child, last
                    made += last == made
                    top += last >= 0
    return int(count)


@inner
def _staircases(forest: Forest, choices: Choices, s: Scratch, slack: float, spare: int) -> float:
    """Fill `gain`, and return the sum of each tree's best gain."""
    for column in range(len(s.point)):
        for option in range(choices.offsets[column], s.highest[column] + 1):
            s.gain[option] = 0.0
        s.highest[column] = -1
    total = 0.0
    for tree in range(len(forest.score)):
        weight = s.mix[forest.score[tree]]
        way, best = np.int64(weight < 0), 0.0
        if (
            not weight
            or forest.extremes[forest.starts[tree], way] <= forest.extremes[s.leaves[tree], way]
        ):
            continue
        count = _helpful_leaves(forest, choices, s, tree, slack, spare)
        for at in range(count):
            move, helps = s.helpful[at], s.helps[at]
            column = s.moves[move, _COLUMN]
            if helps > s.record[column]:
                option = choices.offsets[column] + s.moves[move, _RANK]
                s.gain[option] += helps - s.record[column]
                s.side[option], s.record[column] = s.moves[move, _SIDE], helps
                if option > s.highest[column]:
                    s.highest[column] = option
                if helps > best:
                    best = helps
        for at in range(count):
            s.record[s.moves[s.helpful[at], _COLUMN]] = 0.0
        total += best
    return total


@inner
def _best_branch(choices: Choices, s: Scratch, slack: float, need: float) -> int:
    """The side of a split to branch on, or -1 if the knapsack shows that `need` is out of reach.

    At any price per unit of cost, the columns' surpluses and the worth of `slack` bound the gain.
    """
    cheap, dear, price, branch = 0.0, need / slack, 0.0, -1
    for _ in range(_BISECTIONS):
        bound, spent, largest, chosen = price * slack if price else 0.0, 0.0, 0.0, -1
        for column in range(len(s.point)):
            first = choices.offsets[column] + s.point[column]
            gain, surplus, outlay = 0.0, 0.0, 0.0
            for option in range(first + 1, s.highest[column] + 1):
                gain += s.gain[option]
                extra = choices.cost[option] - choices.cost[first]
                if s.gain[option] and gain - price * extra > surplus:
                    surplus, outlay = gain - price * extra, extra
                    if surplus > largest:
                        largest, chosen = surplus, s.side[option]
            bound += surplus
            spent += outlay
            if s.highest[column] > first:
                s.work[0] += (s.highest[column] - first) >> 2
        if bound < need:
            return -1
        if spent > slack or not price:
            cheap, branch = price, chosen
            if spent <= slack:
                break
        else:
            dear = price
        price = (cheap + dear) / 2
    return branch


@entry
def search(
    forest: Forest,
    choices: Choices,
    margin: Margin,
    s: Scratch,
    ceiling: float,
    budget: int,
    best: Ints,
) -> bool:
    """Write to `best` the ranks of the cheapest point that reaches the goal below `ceiling`.

    Returns whether the search was complete before it had visited `budget` nodes.
    """
    for column in range(len(s.point)):
        _refresh(forest, choices.left, s, column)
    depth = 0
    while s.work[0] < budget:
        cost, spare, side = 0.0, choices.max_changes, -1
        for column in range(len(s.point)):
            cost += choices.cost[choices.offsets[column] + s.point[column]]
            spare -= choices.free[column] if s.point[column] else 0
        is_open = spare >= 0 and cost < ceiling * _SLIGHTLY_LESS
        for at in range(len(choices.avoided)):
            unchanged = 0
            for column in range(len(s.point)):
                unchanged += 0 if s.point[column] else choices.avoided[at, column]
            is_open = is_open and unchanged > 0
        s.work[0] += 10 + 2 * len(s.point)
        if is_open:
            need, slack = _shortfall(forest, margin, s), ceiling * _SLIGHTLY_LESS - cost
            if need <= 0:
                ceiling = cost
                for column in range(len(s.point)):
                    best[column] = s.point[column]
            elif _staircases(forest, choices, s, slack, spare) >= need:
                side = _best_branch(choices, s, slack, need)
        if side >= 0:
            s.branches[depth, 0], s.branches[depth, 1] = side, 0
            depth += 1
        # Enter the new branch, or back up to the last one whose other side is still to do.
        while depth:
            side, visits = s.branches[depth - 1, 0], s.branches[depth - 1, 1]
            column = forest.column[side >> 1]
            for word in range(choices.left.shape[1]):
                if visits == 0:
                    s.saved[depth, word] = s.allowed[column, word]
                kept = choices.left[side >> 1, word] ^ -((side + visits) & 1)
                s.allowed[column, word] = s.saved[depth, word] & (kept if visits < 2 else -1)
            _refresh(forest, choices.left, s, column)
            s.branches[depth - 1, 1] += 1
            if visits < 2:
                break
            depth -= 1
        if not depth:
            return True
    return False
