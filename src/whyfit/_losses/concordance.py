"""Harrell's concordance index for censored times, and each row's part in it, in O(n log n)."""

import numpy as np

from whyfit._arrays import Bools, Floats, Ints


def discordance(times: Floats, risks: Floats, weights: Floats) -> tuple[float, Floats]:
    """One minus the index, and its influence function. A negative time is a censored one.

    A pair counts if its earlier time is an event. It is discordant if the later row has the higher
    risk, and half so if the risks are equal.
    """
    is_event = times > 0
    # A row that was censored at the time of an event outlived it.
    rank = 2 * np.unique(np.abs(times), return_inverse=True)[1] + ~is_event
    events = weights * is_event
    at_rank, events_at_rank = np.bincount(rank, weights), np.bincount(rank, events)
    later = (np.cumsum(at_rank[::-1])[::-1] - at_rank)[rank]
    comparable = events * later + weights * (np.cumsum(events_at_rank) - events_at_rank)[rank]
    if not comparable.any():
        raise ValueError(
            "Concordance needs an event and a later time, but the rows that are scored have no "
            "such pair. Code y as the time, negative where it is censored."
        )
    wrong = _discordant(rank, risks, weights, events)
    value = wrong.sum() / comparable.sum()
    return float(value), 2 * len(times) * (wrong - value * comparable) / comparable.sum()


def _discordant(rank: Ints, risks: Floats, weights: Floats, events: Floats) -> Floats:
    """The weight of the discordant pairs that each row is in.

    Two ranks agree down to some bit, where the earlier has 0 and the later 1. So bit by bit, rows
    are kept in blocks that agree so far, each in order of risk, and running sums count the pairs.
    """
    wrong, order = np.zeros(len(rank)), np.argsort(risks, kind="stable")
    for bit in reversed(range(int(rank.max()).bit_length())):
        ranks = rank[order]
        is_later = (ranks >> bit) & 1 == 1
        opens_block = np.diff(ranks >> (bit + 1), prepend=-1) != 0
        block_start, block_end = run_bounds(opens_block)
        tie_start, tie_end = run_bounds(opens_block | (np.diff(risks[order], prepend=np.nan) != 0))
        late, early = weights[order] * is_later, events[order] * ~is_later
        lates, earlies = (np.concatenate([[0.0], np.cumsum(own)]) for own in (late, early))
        wrong[order] += early * (lates[block_end] - (lates[tie_start] + lates[tie_end]) / 2)
        wrong[order] += late * ((earlies[tie_start] + earlies[tie_end]) / 2 - earlies[block_start])
        order = np.concatenate([order[~is_later], order[is_later]])
    return wrong


def run_bounds(opens: Bools) -> tuple[Ints, Ints]:
    """For each position, the start and the end of its run."""
    edges, run = np.append(np.flatnonzero(opens), len(opens)), np.cumsum(opens)
    return edges[run - 1], edges[run]
