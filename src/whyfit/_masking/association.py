"""How strongly columns go together, on one scale for numbers and categories."""

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats
from whyfit._estimates import Embedding, unit_of
from whyfit._masking.background import sample_positions
from whyfit._table import Schema

_MAX_ROWS = 5_000
_MAX_LEVELS = 64
_LEVELS_IN_ALL = 4_096  # of a table with very many categories; the cost is their square
_FEWEST_SHARED_ROWS = 5


def _centred_values(cells: Floats, weights: Floats) -> Floats:
    """The extremes are drawn in, since one row that is wild in two columns would join them."""
    finite = np.sort(cells[np.isfinite(cells)])
    if len(finite) < 3:
        return np.zeros(len(cells))
    tail = 1 + len(finite) // 100
    if finite[tail] == finite[-1 - tail]:
        return np.zeros(len(cells))
    clipped = np.clip(cells, finite[tail], finite[-1 - tail])
    clipped /= unit_of(finite[[tail, -1 - tail]])
    mean = np.nansum(clipped * weights) / weights[~np.isnan(cells)].sum()
    return np.asarray(np.nan_to_num(clipped - mean))


def _orthonormal(centred: Floats, weights: Floats) -> Floats:
    centred = centred * np.sqrt(weights)[:, None]
    lengths, directions = np.linalg.eigh(centred.T @ centred)
    kept = lengths > 1e-9 * lengths.max(initial=0)
    return np.asarray(centred @ (directions[:, kept] / np.sqrt(lengths[kept])))


def _overlap(bases: list[Floats], seen: Floats, rows: Floats) -> Floats:
    """The mean squared canonical correlation of each pair, less what chance alone would give."""
    ranks = np.array([basis.shape[1] for basis in bases])
    member = sparse.eye_array(len(bases), format="csr")[np.repeat(np.arange(len(bases)), ranks)]
    stacked = np.hstack(bases)
    shared = member.T @ (stacked.T @ stacked) ** 2 @ member
    # A pair is judged on the rows where both are present.
    kept = (stacked**2 @ member).T @ seen / np.maximum(ranks, 1)[:, None]
    chance = np.outer(ranks, ranks) / np.maximum(rows - 1, 1)
    room = np.minimum.outer(ranks, ranks) - chance
    usable = (room > 1e-9) & (kept * kept.T > 1e-12) & (rows >= _FEWEST_SHARED_ROWS)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(usable, (shared / (kept * kept.T) - chance) / room, 0)


def association_matrix(schema: Schema, values: Floats, weights: Floats | None = None) -> Floats:
    """``[d, d]``, from 0 (unrelated) to 1, corrected for chance.

    For two numbers it is the larger of Spearman's and Pearson's correlation, in size; for a number
    and a category, the correlation ratio; for two categories, Cramer's V. A missing category is a
    level, and a missing number is left out. A dependence that rises and then falls goes unseen.
    """
    if len(values) > _MAX_ROWS:
        drawn = sample_positions(len(values), _MAX_ROWS, 0, weights)
        drawn, copies = np.unique(drawn, return_counts=True)
        values, weights = values[drawn], 1.0 * copies
    elif weights is not None:
        values, weights = values[weights > 0], weights[weights > 0]
    weights = np.ones(len(values)) if weights is None else weights / weights.mean()
    seen = ~np.isnan(values) | [column.is_categorical for column in schema.columns]
    categories = sum(column.is_categorical for column in schema.columns)
    most_levels = min(_MAX_LEVELS, max(2, _LEVELS_IN_ALL // max(1, categories)))
    # A level seen once gets no flag, since one row that is unique in two columns would join them.
    blocks = Embedding(schema, values, "rank", levels=most_levels, fewest=2, weights=weights).blocks
    by_rank, by_value = [], []
    for column, cells, block in zip(schema.columns, values.T, blocks, strict=True):
        if column.is_categorical:
            by_rank.append(_orthonormal(block - weights @ block / len(block), weights))
            by_value.append(by_rank[-1])
        else:
            by_rank.append(_orthonormal(block[:, :1], weights))
            by_value.append(_orthonormal(_centred_values(cells, weights)[:, None], weights))
    # Chance depends on how many equal rows those of a pair are worth: Kish's effective size.
    weighted = seen * weights[:, None]
    rows = (weighted.T @ seen) ** 2 / np.maximum(weighted.T @ weighted, 1e-300)
    squared = np.maximum(*(_overlap(bases, 1.0 * seen, rows) for bases in (by_rank, by_value)))
    np.fill_diagonal(squared, 1)
    return np.asarray(np.sqrt(np.clip((squared + squared.T) / 2, 0, 1)))
