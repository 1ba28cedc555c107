"""From normal scores back to the cells of sorted columns."""

from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats, Ints
from whyfit._kernels.compiling import kernel

_SLOTS_PER_RANK = 4


class Ladder(NamedTuple):
    """The scores that part `count` equally likely ranks, and an even grid that points into them.

    A look-up in it is several times quicker than the normal distribution function.
    """

    tops: Floats  # [count]: where each rank ends
    guide: Ints  # for each slot of the grid, the rank at its start
    start: float
    density: float  # slots per unit of score


def ladder_of(count: int) -> Ladder:
    tops, slots = special.ndtri(np.arange(1, count + 1) / count), _SLOTS_PER_RANK * count
    start = float(special.ndtri(0.25 / count))
    density = slots / (-2 * start)
    guide = np.searchsorted(tops, start + np.arange(slots) / density).astype(np.int32)
    return Ladder(tops, guide, start, density)


@kernel
def to_cells(scores: Floats, columns: Ints, ordered: Floats, ladder: Ladder) -> None:
    """Overwrite finite ``scores[i]`` with the cells of those ranks in ``ordered[columns[i]]``."""
    tops, guide, start, density = ladder
    for at in range(len(columns)):
        for draw in range(scores.shape[1]):
            score = scores[at, draw]
            rank = guide[int(min(max((score - start) * density, 0.0), len(guide) - 1.0))]
            rank += score >= tops[rank]  # often enough, and with no branch to mispredict
            while score >= tops[rank]:
                rank += 1
            scores[at, draw] = ordered[columns[at], rank]
