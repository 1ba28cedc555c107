"""What the kernels of branch and bound are given, and the arrays that they work in."""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._counterfactuals.forest import Forest


class Terms(NamedTuple):
    """Linear terms that move. Each option is then a *stretch* of values, on which the trees are
    constant and the terms straight. Without such terms the arrays have no rows.
    """

    near: Floats  # [options, scores]: the terms at its cheap end, less those at the start
    slope: Floats  # [options, scores]: their change for each unit of cost along it
    length: Floats  # [options]: what its far end costs beyond its near one

    @classmethod
    def none(cls, scores: int) -> "Terms":
        return cls(np.empty((0, scores)), np.empty((0, scores)), np.empty(0))


class Choices(NamedTuple):
    """The candidate grid, as the kernel takes it."""

    left: Ints  # int64 [splits, words]: the ranks that go left
    offsets: Ints  # [columns + 1]: where each column's options start
    cost: Floats  # [options]
    free: Ints  # [columns]: 1 where the first option is no change
    avoided: Ints  # [sets, columns]: 1 for the columns that may not all change
    max_changes: int
    terms: Terms


class Scratch(NamedTuple):
    """The state and all working arrays, since the kernels allocate nothing."""

    allowed: Ints  # [columns, words]: the state
    point: Ints  # [columns]: ranks
    nearest: Ints  # [2 * splits]: the cheapest allowed rank that goes left, and right
    scores: Floats  # [scores]: the point's
    mix: Floats  # [scores]: the weight of each score in the direction that helps
    leaves: Ints  # [trees]: the point's
    gain: Floats  # [options]: the steps of the columns' functions
    side: Ints  # [options]: a side of a split that leads to that step
    highest: Ints  # [columns]: the last option with a step
    record: Floats  # [columns]: the best gain so far within one tree
    moves: Ints  # [nodes of a tree + 1, 6]
    spent: Floats  # for each move, the cost of the way so far
    price: Floats  # for each move, what its column then costs beyond the point's
    pending: Ints  # [nodes of a tree, 2]
    helpful: Ints  # [nodes of a tree]: the dearest move of each helpful leaf, by rank
    helps: Floats  # the gain of each of those leaves
    branches: Ints  # [options, 3]: the side chosen at each depth, the halves entered, the column
    saved: Ints  # [options, words]: the cut column's set before each branch
    work: Ints  # [1]: nodes visited, or steps of like cost
    # The rest are for linear terms.
    rates: Floats  # [columns]: the gain for each unit of cost along the point's stretches
    best_rates: Floats  # [columns + 1]: those of the incumbent, and then its need
    offers: Floats  # [2 * options, 2]: a gain that a column may have, and its extra cost
    offered: Ints  # [2 * options, 2]: the option that makes the offer, and a side that leads there
    first_offer: Ints  # [columns + 1]
    taken: Ints  # [columns]: the offer that each takes at a price, or -1
    surplus: Floats  # [columns]


def scratch_for(forest: Forest, choices: Choices, allowed: Ints) -> Scratch:
    """`allowed` is the first state."""
    columns, options, scores = len(allowed), len(choices.cost), len(forest.base)
    nodes = int(np.diff(forest.starts).max()) + 2
    offers = 2 * len(choices.terms.length)

    def whole(*shape: int) -> Ints:
        return np.zeros(shape, np.int64)

    return Scratch(
        allowed=allowed.copy(), point=whole(columns), nearest=whole(2 * len(forest.column)),
        scores=np.zeros(scores), mix=np.zeros(scores), leaves=whole(len(forest.score)),
        gain=np.zeros(options), side=whole(options), highest=whole(columns),
        record=np.zeros(columns), moves=whole(nodes, 6), spent=np.zeros(nodes),
        price=np.zeros(nodes), pending=whole(nodes, 2), helpful=whole(nodes), helps=np.zeros(nodes),
        branches=whole(options + 1, 3), saved=whole(options + 1, allowed.shape[1]), work=whole(1),
        rates=np.zeros(columns), best_rates=np.zeros(columns + 1), offers=np.zeros((offers, 2)),
        offered=whole(offers, 2), first_offer=whole(columns + 1), taken=whole(columns),
        surplus=np.zeros(columns),
    )  # fmt: skip
