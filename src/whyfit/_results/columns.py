"""The columns of a result's frame and print-out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats

_ROUNDING = 1e-12


def joined(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """A name in `second` that is taken gets an underscore: a feature may be called "count"."""
    columns = dict(first)
    for name, cells in second.items():
        while name in columns:
            name += "_"
        columns[name] = cells
    return columns


def frozen(columns: Mapping[str, Any]) -> dict[str, Array]:
    copies = {name: np.array(cells) for name, cells in columns.items()}
    for cells in copies.values():
        cells.flags.writeable = False
    return copies


def beyond_rounding(values: Floats, scale: Floats | float | None = None) -> Floats:
    """Zero for what is only rounding beside `scale`, by default the largest of the values."""
    sizes = np.abs(values)
    if scale is None:
        scale = sizes.max(initial=0.0, where=np.isfinite(sizes))
    return np.where(sizes < _ROUNDING * scale, 0.0, values)
