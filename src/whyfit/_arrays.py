"""Short names for the array types in signatures, and the comparison of cells."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]


def differs(cells: Floats, others: Floats) -> Bools:
    """Like ``!=``, except that one missing cell equals another."""
    return np.asarray((cells != others) & ~(np.isnan(cells) & np.isnan(others)))
