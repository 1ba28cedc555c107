"""One number for each row, to find equal rows without comparing their cells."""

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._parallel import spans
from whyfit._settings import rows_per_batch


def fingerprints(rows: Floats) -> Array:
    """Equal for rows with the same bits, and all but never for others."""
    multipliers = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64)
    prints = np.empty(len(rows), np.uint64)
    for span in spans(len(rows), rows_per_batch(3 * rows.shape[1])):
        bits = rows[span].view(np.uint64)
        prints[span] = (bits ^ (bits >> np.uint64(32))) @ (multipliers | np.uint64(1))
    return prints
