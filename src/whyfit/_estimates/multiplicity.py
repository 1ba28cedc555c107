"""Many tests at once."""

import numpy as np

from whyfit._arrays import Floats


def holm(p_values: Floats) -> Floats:
    """Adjusted for the chance of any false finding, however the tests depend on each other."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)
