"""Whether the rows that are scored are the predictor's own reference rows."""

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._kernels.fingerprints import fingerprints

_SHARE_BEYOND_CHANCE = 0.5


def are_reference_rows(rows: Floats, reference: Floats) -> bool:
    """True if the tables are the same, or either is mostly a part of the other."""
    ours, theirs = np.sort(fingerprints(rows)), np.sort(fingerprints(reference))
    return np.array_equal(ours, theirs) or _mostly_in(ours, theirs) or _mostly_in(theirs, ours)


def _mostly_in(part: Array, whole: Array) -> bool:
    # A fresh row matches about as often as a row of the table has a twin in it (Good and Turing).
    distinct, counts = np.unique(whole, return_counts=True)
    by_chance = counts[counts > 1].sum() / len(whole)
    return bool(np.isin(part, distinct).mean() - by_chance > _SHARE_BEYOND_CHANCE)
