"""A table that arrives in parts: joined, or sampled at random."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Sample(NamedTuple):
    frame: Any
    rows: int  # in the whole table
    parts: int


def sample_parts(parts: Iterable[Any], size: int, seed: int) -> Sample:
    """At most `size` rows, in their order. Category columns list the levels of the whole table."""
    rng = np.random.default_rng(seed)
    kept, keys, rows, count = None, np.empty(0), 0, 0
    for part in parts:
        rows, count = rows + len(part), count + 1
        both = part if kept is None else joined([kept, part])
        keys = np.concatenate([keys, rng.random(len(part))])
        lowest = np.sort(np.argpartition(keys, min(size, len(keys)) - 1)[:size])
        kept, keys = both.iloc[lowest], keys[lowest]
    return Sample(kept, rows, count)


def joined(frames: Sequence[Any]) -> Any:
    shared = {}
    for name, dtype in frames[0].dtypes.items():
        if dtype == "category" and any(frame[name].dtype != dtype for frame in frames):
            levels = (v for frame in frames for v in frame[name].astype("category").cat.categories)
            shared[name] = pd.CategoricalDtype(list(dict.fromkeys(levels)), dtype.ordered)
    return pd.concat([frame.astype(shared) for frame in frames])
