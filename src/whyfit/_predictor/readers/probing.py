"""Whether unknown code keeps columns apart, found by sending mixed rows through it.

Real rows cannot tell: the model and what was read from it agree on them whatever the code does.
"""

from collections.abc import Callable

import numpy as np

from whyfit._arrays import Floats, Ints, differs
from whyfit._parallel import spans
from whyfit._predictor.structure import Inputs, Unreadable

_PAIRS = 2_048
_ROWS_SCATTERED, _ROWS_MIXED = 256, 128
_PARENTS, _CHILDREN, _GENERATIONS, _MUTATED = 16, 256, 10, 0.15
_NUMBERS_PER_BATCH = 2**21  # fixed, since the batches decide which rows are tried


def find_owners(inputs: Inputs, data: Floats) -> Ints:
    """Fill in the negative owners: each round swaps the columns that have one bit set."""
    owner, unknown = inputs.owner.copy(), inputs.owner < 0
    owner[unknown] = 0
    cells = varied(data, seed=0)
    columns = np.arange(data.shape[1])
    for batch in _batches(len(cells), inputs):
        rows, others = cells[batch], np.roll(cells, 1, axis=0)[batch]
        before = inputs.of(rows)
        for bit in range((len(columns) - 1).bit_length()):
            after = inputs.of(np.where(columns >> bit & 1, others, rows))
            owner[unknown & differs(before, after).any(axis=0)] |= 1 << bit
    if owner.max() >= len(columns):
        raise _mixes(inputs)
    return owner


def require_separate(inputs: Inputs, values: Floats, data: Floats) -> None:
    """Raise `Unreadable` unless mixing rows and mixing their inputs give the same thing."""
    generator, others = np.random.default_rng(0), varied(data, seed=1)
    rows = np.arange(max(len(values), _PAIRS))  # every row once, and a few rows many times
    for batch in _batches(len(rows), inputs):
        own, other = values[rows[batch] % len(values)], others[rows[batch] % len(others)]
        kept = generator.random(own.shape) < generator.random((len(own), 1))
        expected = np.where(kept[:, inputs.owner], inputs.of(own), inputs.of(other))
        if differs(inputs.of(np.where(kept, own, other)), expected).any():
            raise _mixes(inputs)


def require_owners_shown(inputs: Inputs, data: Floats) -> None:
    """Raise `Unreadable` if an input of unknown code is constant, which hides whose it is.

    Against rows of `data` such an input gets no credit, but against training counts it does.
    """
    if inputs.tested is None:
        return
    cells, moved = varied(data, seed=0), np.zeros(len(inputs.owner), bool)
    first = inputs.of(cells[:1])
    for batch in _batches(len(cells), inputs):
        moved |= differs(inputs.of(cells[batch]), first).any(axis=0)
    if not moved.all():
        raise Unreadable(
            f"the rows vary too little to show which columns its Pipeline's {inputs.tested} reads"
        )


def scattered(data: Floats) -> Floats:
    """Real rows from all over the table. The first rows of a sorted table are all alike."""
    count = min(_ROWS_SCATTERED, len(data))
    return data[np.random.default_rng(0).choice(len(data), count, replace=False)]


def mixtures(data: Floats) -> Floats:
    """Rows whose cells each come from another real row, as the methods make them."""
    picks = np.random.default_rng(0).integers(len(data), size=(_ROWS_MIXED, data.shape[1]))
    return np.take_along_axis(data, picks, axis=0)


def varied(data: Floats, seed: int) -> Floats:
    """Rows of independent cells, rich in what is rare: odd levels, gaps and extremes."""
    generator, cells = np.random.default_rng(seed), np.empty((_PAIRS, data.shape[1]))
    for at, column in enumerate(data.T):
        distinct = np.unique(column)  # NaN comes last
        extremes = np.concatenate([distinct[:1], distinct[-2:]])
        spread = distinct[np.linspace(0, len(distinct) - 1, _PAIRS // 2).round().astype(int)]
        common = generator.choice(column, _PAIRS // 4)
        drawn = np.concatenate([spread, common, np.resize(extremes, _PAIRS // 4)])
        cells[:, at] = generator.permutation(drawn)
    return cells


def highest(score: Callable[[Floats], Floats], rows: Floats) -> float:
    """About the most that any mixture of these rows scores, found by crossing the best of them."""
    generator, tried = np.random.default_rng(0), rows
    shape = max(1, min(_CHILDREN, _NUMBERS_PER_BATCH // rows.shape[1])), rows.shape[1]
    for _ in range(_GENERATIONS):
        best = tried[np.argsort(score(tried))[-_PARENTS:]]
        crossed = np.take_along_axis(best, generator.integers(len(best), size=shape), axis=0)
        others = rows[generator.integers(len(rows), size=len(crossed))]
        tried = np.vstack([best, np.where(generator.random(shape) < _MUTATED, others, crossed)])
    return float(score(tried).max())


def _batches(rows: int, inputs: Inputs) -> list[slice]:
    return spans(rows, max(1, _NUMBERS_PER_BATCH // len(inputs.owner)))


def _mixes(inputs: Inputs) -> Unreadable:
    return Unreadable(f"its Pipeline's {inputs.tested} mixes columns, or rows")
