"""Cells that float64 cannot hold: nanoseconds, huge integers, Decimals, numbers of mixed types.

Each gets a float of its own, at or just above the nearest one. So the column remains an amount or a
time for every method, and the model is still given the original.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Bools, Floats, Ints

# Integers from here on are looked up. Floats hold them up to 2**53, and that margin keeps a cell
# that was moved from landing on a plain one.
LARGE = 2.0**52
_SIGN = np.int64(-(2**63))


@dataclass(frozen=True, eq=False)
class Originals:
    cells: Floats  # ascending
    values: Array

    @cached_property
    def keys(self) -> Any:
        return pd.Index(_keys(self.values))

    @cached_property
    def types(self) -> set[type]:
        return set(map(type, self.values))

    def find(self, cells: Floats) -> tuple[Bools, Array]:
        """Which of these cells stand for an original, and those originals."""
        at = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        found = self.cells[at] == cells
        return found, self.values[at[found]]

    def among(self, cells: Floats) -> "Originals | None":
        kept = np.isin(self.cells, cells)
        return Originals(self.cells[kept], self.values[kept]) if kept.any() else None


def odd(cells: Floats) -> Floats:
    """Each float, or the next if its last bit is 0, which that of a whole microsecond is."""
    return _floats(_ranks(cells) | 1)


def place(
    known: Originals | None, values: Array, nearest: Floats, stride: int = 1
) -> tuple[Originals | None, Floats]:
    """Cells for these values, and `known` with the new ones added, whose cells do not change.

    With a `stride` of 2, `nearest` is `odd` and so are the cells.
    """
    if not len(values):
        return known, nearest
    old = known or Originals(np.empty(0), values[:0])
    if old.values.dtype != values.dtype:
        # NumPy would join signed and unsigned integers as floats.
        dtype = np.result_type(old.values, values) if values.dtype.kind in "Mm" else object
        old, values = Originals(old.cells, old.values.astype(dtype)), values.astype(dtype)
    codes, keys = pd.factorize(_keys(values))
    first = np.unique(codes, return_index=True)[1]
    at = old.keys.get_indexer(keys)
    cells = np.append(old.cells, np.nan)[at]
    new = first[at < 0]
    if not len(new):
        return known, cells[codes]
    if values.dtype != object:
        new = new[np.argsort(values[new])]
    new = new[np.argsort(nearest[new], kind="stable")]
    free = _free(_ranks(nearest[new]) // stride, _ranks(old.cells) // stride)
    cells[codes[new]] = added = _floats(free * stride + stride - 1)
    order = np.argsort(joined := np.append(old.cells, added), kind="stable")
    return Originals(joined[order], np.append(old.values, values[new])[order]), cells[codes]


def _free(wanted: Ints, taken: Ints) -> Ints:
    """For ascending slots, the first at or after each that is neither taken nor given out."""
    steps = np.arange(len(wanted))
    among_free = np.maximum.accumulate(wanted - np.searchsorted(taken, wanted) - steps) + steps
    return np.asarray(
        among_free + np.searchsorted(taken - np.arange(len(taken)), among_free, side="right")
    )


def _keys(values: Array) -> Array:
    """Objects that are equal, such as 1 and 1.0, may still differ for the model."""
    return np.array(list(map(repr, values)), object) if values.dtype == object else values


def _ranks(cells: Floats) -> Ints:
    """Floats counted off from zero, so that neighbours differ by one."""
    bits = cells.view(np.int64)
    return np.where(bits < 0, _SIGN - bits, bits)


def _floats(ranks: Ints) -> Floats:
    return np.where(ranks < 0, _SIGN - ranks, ranks).view(np.float64)
