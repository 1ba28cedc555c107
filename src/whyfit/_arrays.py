"""Short names for the array types in signatures, and the comparison of cells."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

GAP_BITS = 7  # the bits of a NaN that say how a table spelled the gap


def differs(cells: Floats, others: Floats) -> Bools:
    """Like ``!=``, except that one missing cell equals another that is spelled alike."""
    unequal = np.asarray(cells != others)
    both = np.isnan(cells) & np.isnan(others)
    if both.any():
        ours, theirs = (np.asarray(part, np.float64).view(np.int64) for part in (cells, others))
        unequal = unequal & ~(both & ((ours ^ theirs) & GAP_BITS == 0))
    return unequal
