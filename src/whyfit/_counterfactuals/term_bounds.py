"""Branch and bound where linear terms stand beside the trees.

Each option is a stretch of values (see `Terms`). With the point's stretches fixed, the trees are
constant, and the cheapest way to gain the need is a fractional knapsack: go along the stretches in
the order of their gain for each unit of cost. That is the point's *completion*.

For the bound, each column *offers* a gain at both ends of each allowed stretch: its term's, and all
that the trees' steps up to there could add. Gain less priced cost is straight in between, so the
Lagrangian relaxation needs no other values. Its price is found exactly, since terms make ties with
the incumbent common.

Options that no split tells apart now differ, so a state may also be cut between two ranks. The
*side* of ranks from ``r`` on is numbered ``2 * splits + r``.
"""

import numpy as np

from whyfit._arrays import Floats
from whyfit._counterfactuals.search_state import Choices, Scratch
from whyfit._trees.no_refcount import inner

_MOST_PRICES = 12


@inner
def _worth(mix: Floats, terms: Floats, option: int, own: int, apart: bool) -> float:
    """The gain from the terms of `option` in place of those of `own`, or of none if that is -1."""
    total = 0.0
    for score in range(len(mix)):
        gain = mix[score] * (terms[option, score] - (terms[own, score] if own >= 0 else 0.0))
        total += 0.0 if apart and gain < 0 else gain
    return total


@inner
def completion(choices: Choices, s: Scratch, need: float, apart: bool) -> float:
    """The least extra cost that gains `need` within the point's stretches. Fills `rates`."""
    terms, extra = choices.terms, 0.0
    if not len(terms.length):
        return np.inf
    for column in range(len(s.point)):
        option = choices.offsets[column] + s.point[column]
        s.rates[column] = s.surplus[column] = _worth(s.mix, terms.slope, option, -1, apart)
    while True:
        chosen = 0
        for column in range(len(s.point)):
            if s.surplus[column] > s.surplus[chosen]:
                chosen = column
        rate, length = s.surplus[chosen], terms.length[choices.offsets[chosen] + s.point[chosen]]
        if rate <= 0:
            return np.inf
        if rate * length >= need:
            return float(extra + need / rate)
        need, extra, s.surplus[chosen] = need - rate * length, extra + length, 0.0


@inner
def _list_offers(choices: Choices, s: Scratch, slack: float, spare: int, apart: bool) -> None:
    """Each column's offers within `slack`, but for those that a cheaper one surely matches."""
    terms, count = choices.terms, 0
    for column in range(len(s.point)):
        s.first_offer[column] = count
        if spare == 0 and choices.free[column] and s.point[column] == 0:
            continue
        own, of_trees, record, side = choices.offsets[column] + s.point[column], 0.0, 0.0, -1
        for option in range(own, choices.offsets[column + 1]):
            extra, rank = choices.cost[option] - choices.cost[own], option - choices.offsets[column]
            if extra >= slack:
                break
            s.work[0] += 1
            if not s.allowed[column, rank >> 6] >> (rank & 63) & 1:
                continue
            if s.gain[option]:
                of_trees, side = of_trees + s.gain[option], s.side[option]
            near = of_trees + _worth(s.mix, terms.near, option, own, apart)
            length = min(terms.length[option], slack - extra)
            far = near + length * _worth(s.mix, terms.slope, option, -1, apart)
            for end in range(2):
                gain = far if end else near
                if gain > record:
                    s.offers[count, 0], s.offers[count, 1] = gain, extra + end * length
                    s.offered[count, 0], s.offered[count, 1] = rank, side
                    count += 1
                record = max(record, near)
    s.first_offer[len(s.point)] = count


@inner
def _take_offers(choices: Choices, s: Scratch, price: float, spare: int) -> tuple[float, float]:
    """The gain and the cost if each column takes its best offer, and at most `spare` more change.

    Fills `taken` and `surplus`.
    """
    for column in range(len(s.point)):
        s.taken[column], s.surplus[column] = -1, 0.0
        for offer in range(s.first_offer[column], s.first_offer[column + 1]):
            surplus = s.offers[offer, 0] - price * s.offers[offer, 1]
            if surplus > s.surplus[column]:
                s.taken[column], s.surplus[column] = offer, surplus
    s.work[0] += (s.first_offer[len(s.point)] >> 1) + len(s.point)
    while True:  # of the columns that would newly change, the least useful drop out
        count, least = 0, -1
        for column in range(len(s.point)):
            if s.taken[column] >= 0 and choices.free[column] and s.point[column] == 0:
                count += 1
                if least < 0 or s.surplus[column] < s.surplus[least]:
                    least = column
        if count <= spare:
            break
        s.taken[least] = -1
    gain, spent = 0.0, 0.0
    for offer in s.taken:
        if offer >= 0:
            gain, spent = gain + s.offers[offer, 0], spent + s.offers[offer, 1]
    return gain, spent


@inner
def branch_with_terms(
    choices: Choices, s: Scratch, slack: float, need: float, spare: int, apart: bool
) -> tuple[int, int]:
    """A side to branch on and its column; the side is -1 if `need` is out of reach.

    The bound is convex in the price, and each trial gives a tangent. The next price is where the
    last tangent that spends too much meets the last that spends too little.
    """
    _list_offers(choices, s, slack, spare, apart)
    price, over_gain, over_spent, under_gain, under_spent = 0.0, 0.0, 0.0, 0.0, 0.0
    offer, chosen = -1, -1
    for _ in range(_MOST_PRICES):
        gain, spent = _take_offers(choices, s, price, spare)
        if (gain + price * (slack - spent) if price else gain) < need:
            return -1, -1
        if spent > slack or not price:
            over_gain, over_spent, largest = gain, spent, 0.0
            for column in range(len(s.point)):
                taken = s.taken[column]
                moves = taken >= 0 and s.offered[taken, 0] > s.point[column]
                if moves and s.offers[taken, 0] > largest:
                    offer, chosen, largest = taken, column, s.offers[taken, 0]
            if spent <= slack:
                break
        else:
            under_gain, under_spent = gain, spent
        price = (over_gain - under_gain) / (over_spent - under_spent)
        # No bound is below the tangents, so if they meet above the need there is no hope.
        if under_gain + price * (slack - under_spent) >= need:
            break
    # Where only the point's own stretches were taken, any other offer will do.
    for column in range(len(s.point)):
        last = s.first_offer[column + 1] - 1
        if offer < 0 and last >= s.first_offer[column] and s.offered[last, 0] > s.point[column]:
            offer, chosen = last, column
    if offer < 0:  # nothing else gains, and the completion has been tried
        return -1, -1
    if s.offered[offer, 1] >= 0:
        return s.offered[offer, 1], chosen
    return len(s.nearest) + (s.point[chosen] + s.offered[offer, 0] + 1) // 2, chosen
