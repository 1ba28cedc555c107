"""Depth-first branch and bound over the options of a tree ensemble's columns.

A *state* allows each column a set of options, as a bitset over their ranks (see forest.py). Its
*point* takes the cheapest of each. No other point of the state costs less, so a point that meets
the goal solves its state. If it does not, it lacks some score, the *need*, and the state can beat
the incumbent only by gaining that for less than the difference in cost, the *slack*.

The bound: every better leaf that the slack can reach is credited to the dearest move on the way to
it. That gives each column a step function of gain against cost, whose sum over the columns is at
least the true gain of any point. A Lagrangian relaxation of the knapsack over those functions then
bounds the gain within the slack. If that is below the need, the state is pruned.

The branching: the state is cut in two by the split whose move adds most to the bound. A *side* is
``2 * split`` for its left and ``2 * split + 1`` for its right. Linear terms beside the trees
change the bound and the branching: see term_bounds.py.
"""

import math
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._counterfactuals.forest import Forest
from whyfit._counterfactuals.margin import Margin
from whyfit._counterfactuals.search_state import Choices, Scratch
from whyfit._counterfactuals.term_bounds import branch_with_terms, completion
from whyfit._trees.ensemble import LEAF
from whyfit._trees.no_refcount import entry, inner, variable
from whyfit._trees.simd import lowest_bit

_NONE = 1 << 30
_BISECTIONS = 10
_SLIGHTLY_LESS = 1 - 1e-12
_CLEARLY_LESS = 1 - 1e-9  # so that rounding does not keep the incumbent's own neighbours open
# Fields of a move on the way to a leaf.
_PARENT, _COLUMN, _RANK, _SIDE, _CHANGES, _DEAREST = range(6)


@inner
def _refresh(forest: Forest, left: Ints, s: Scratch, column: int) -> None:
    """Bring `point` and `nearest` up to date with a column's allowed options."""
    for word in range(left.shape[1] - 1, -1, -1):
        if s.allowed[column, word]:
            s.point[column] = 64 * word + lowest_bit(s.allowed[column, word])
    for side in range(2 * forest.first_split[column], 2 * forest.first_split[column + 1]):
        s.nearest[side] = _NONE
        for word in range(left.shape[1]):
            # For a right side, the xor with -1 takes the complement.
            bits = s.allowed[column, word] & (left[side >> 1, word] ^ -(side & 1))
            if bits:
                s.nearest[side] = 64 * word + lowest_bit(bits)
                break
    s.work[0] += 2 * (forest.first_split[column + 1] - forest.first_split[column])


@inner
def _shortfall(forest: Forest, choices: Choices, margin: Margin, s: Scratch) -> float:
    """The need: what the scores must gain, weighted by `mix`, for the point to meet the goal.

    Fills `leaves`, `scores` and `mix`.
    """
    steps = 0
    for score in range(len(s.scores)):
        s.scores[score] = forest.base[score]
        for column in range(len(s.point) if len(choices.terms.length) else 0):
            s.scores[score] += choices.terms.near[choices.offsets[column] + s.point[column], score]
    for tree in range(len(forest.score)):
        node = np.int64(forest.starts[tree])
        while forest.split[node] != LEAF:
            side = 2 * forest.split[node]
            # The point goes to the side that holds the cheapest allowed option.
            node = node + 1 if s.nearest[side] < s.nearest[side + 1] else forest.right[node]
            steps += 1
        s.leaves[tree] = node
        s.scores[forest.score[tree]] += forest.extremes[node, 0]
    s.work[0] += steps
    # The lead, as in `Margin.gaps`; `mix` is first the softmax, or argmax, of the other scores.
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
    # The lead is concave in the scores, so a tangent bounds its increase. It falls by no more than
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
    """The last move on the way to a side of a split.

    That is `move` if the side needs no other, `made` (which is filled in) if it does, and -1 if it
    is out of reach.
    """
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
    """List the tree's better leaves that `slack` and `spare` changes can reach; count them.

    This is a depth-first walk that enters only subtrees with a better leaf. `pending` is its stack,
    of a node and the last move on the way to it. Moves link to their parents, and move 0 is the
    point itself.
    """
    weight, extremes, pending = s.mix[forest.score[tree]], forest.extremes, s.pending
    # Which of `extremes` helps: the highest leaf, or the lowest.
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
                    # Written either way, and kept only if it is within reach: that spares two
                    # branches.
                    pending[top, 0], pending[top, 1] = child, last
                    made += last == made
                    top += last >= 0
    return int(count)


@inner
def _step_gains(forest: Forest, choices: Choices, s: Scratch, slack: float, spare: int) -> float:
    """Fill `gain` with the steps of each column's function; return the sum of each tree's best.

    A row reaches one leaf of a tree, so within a tree and a column only a new record adds a step.
    The sum that is returned is a second, simpler bound.
    """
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

    Put any `price` on a unit of cost, and let each column take its option with the largest surplus
    of gain over price. The surpluses plus the price of the slack bound the gain (weak duality). The
    bound is least where the columns spend just the slack, which bisection looks for.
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
        # Spending too much means that the price is too low. A price of 0 is tried first.
        if spent > slack or not price:
            cheap, branch = price, chosen
            if spent <= slack:
                break
        else:
            dear = price
        price = (cheap + dear) / 2
    return branch


@inner
def _advance(forest: Forest, choices: Choices, s: Scratch, depth: Any) -> int:
    """Enter the new branch, or back up to the last one whose other side is still to do."""
    while depth:
        side, visits = s.branches[depth - 1, 0], s.branches[depth - 1, 1]
        by_rank = side - len(s.nearest)  # not negative for a cut between ranks
        column = forest.column[side >> 1] if by_rank < 0 else s.branches[depth - 1, 2]
        for word in range(choices.left.shape[1]):
            if visits == 0:
                s.saved[depth, word] = s.allowed[column, word]
            # First the chosen side, then the other, and then the whole set again.
            if by_rank < 0:
                kept = choices.left[side >> 1, word] ^ -((side + visits) & 1)
            else:
                below = by_rank - 64 * word
                kept = (-1 if below <= 0 else -1 << below if below < 64 else 0) ^ -visits
            s.allowed[column, word] = s.saved[depth, word] & (kept if visits < 2 else -1)
        _refresh(forest, choices.left, s, column)
        s.branches[depth - 1, 1] += 1
        if visits < 2:
            break
        depth -= 1
    return int(depth)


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

    `ceiling` is the incumbent's cost, and `best` ``[columns]`` is left alone if nothing beats it.
    At the top of the loop, `allowed` is the first state cut by the sides in ``branches[:depth]``,
    and `point` and `nearest` agree with it. Returns whether the search was complete before it had
    visited `budget` nodes.
    """
    for column in range(len(s.point)):
        _refresh(forest, choices.left, s, column)
    depth = variable(0)
    while s.work[0] < budget:
        # Prune a state whose point already costs too much, or changes too many columns.
        cost, spare, side = 0.0, choices.max_changes, -1
        for column in range(len(s.point)):
            cost += choices.cost[choices.offsets[column] + s.point[column]]
            spare -= choices.free[column] if s.point[column] else 0
        is_open = spare >= 0 and cost < ceiling * _SLIGHTLY_LESS
        # Or one that changes every column of an avoided set.
        for at in range(len(choices.avoided)):
            unchanged = 0
            for column in range(len(s.point)):
                unchanged += 0 if s.point[column] else choices.avoided[at, column]
            is_open = is_open and unchanged > 0
        s.work[0] += 10 + 2 * len(s.point)
        if is_open:
            need, slack = _shortfall(forest, choices, margin, s), ceiling * _SLIGHTLY_LESS - cost
            # Where the lead has to fall, no score's loss may be set against another's gain.
            apart = len(s.mix) > 1 and s.mix[margin.position] < 0
            extra = 0.0 if need <= 0 else completion(choices, s, need, apart)
            # A new incumbent, which only terms can leave room to beat.
            if extra < slack:
                ceiling = (cost + extra) * (_CLEARLY_LESS if extra else 1.0)
                slack, s.best_rates[-1] = ceiling - cost, need
                for column in range(len(s.point)):
                    best[column], s.best_rates[column] = s.point[column], s.rates[column]
            if need > 0 and slack > 0:
                most = _step_gains(forest, choices, s, slack, spare)
                if len(choices.terms.length):
                    side, column = branch_with_terms(choices, s, slack, need, spare, apart)
                    s.branches[depth, 2] = column
                elif most >= need:  # the cheaper of the two bounds comes first
                    side = _best_branch(choices, s, slack, need)
        if side >= 0:
            s.branches[depth, 0], s.branches[depth, 1] = side, 0
            depth += 1
        depth = _advance(forest, choices, s, depth)
        if not depth:
            return True
    return False
