"""Sums over rows, straight from their cells. No design matrix is ever formed.

``codes[term, row]`` is the row's cell in that term, and ``starts[term]`` is where the term's cells
begin in arrays that list the cells of all terms one after another.
"""

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._compiling import kernel


@kernel
def add_scores(
    codes: Array, starts: Ints, table: Floats, first: int, last: int, scores: Floats
) -> None:
    """Add each term's ``table[cell]`` to the scores of the rows from `first` to `last`."""
    own = scores[first:last]
    for term in range(len(codes)):
        cells, values = codes[term, first:last], table[starts[term] :]
        for row in range(len(cells)):
            own[row] += values[cells[row]]


@kernel
def cell_sums(
    codes: Array, starts: Ints, terms: Ints, slopes: Floats, curvatures: Floats, sums: Floats
) -> None:
    """Add each row's slope and curvature to ``sums[cell]``, for these terms."""
    for term in terms:
        cells, own = codes[term], sums[starts[term] :]
        for row in range(len(cells)):
            own[cells[row], 0] += slopes[row]
            own[cells[row], 1] += curvatures[row]


@kernel
def joint_sums(codes: Array, pairs: Ints, slopes: Floats, curvatures: Floats, sums: Floats) -> None:
    """Like `cell_sums` for pairs of rows of `codes`: ``sums[pair, cell, cell]``."""
    for pair in range(len(pairs)):
        down, across, own = codes[pairs[pair, 0]], codes[pairs[pair, 1]], sums[pair]
        for row in range(len(down)):
            own[down[row], across[row], 0] += slopes[row]
            own[down[row], across[row], 1] += curvatures[row]


@kernel
def cross_sums(
    codes: Array,
    starts: Ints,
    term: int,
    weights: Floats,
    bases: Floats,
    columns: Ints,
    sums: Floats,
) -> None:
    """One block row of the Gram matrix ``Z'WZ``, short of a last product with the term's basis.

    ``sums[cell, direction]`` gets the weighted sum of an earlier term's direction over the rows in
    that cell of `term`. Term ``k`` has the directions from ``columns[k]`` to ``columns[k + 1]``,
    and `bases` holds each term's ``[cells, directions]`` in turn, flattened.
    """
    cells, used = codes[term], 0
    for other in range(term):
        size, width = starts[other + 1] - starts[other], columns[other + 1] - columns[other]
        basis = bases[used : used + size * width].reshape(size, width)
        theirs, own = codes[other], np.zeros((len(sums), width))
        used += size * width
        if width == 0:
            continue
        if len(cells) > 2 * len(sums) * size:
            # With many rows to a pair of cells, one addition a row is enough.
            joint = np.zeros((len(sums), size))
            for row in range(len(cells)):
                joint[cells[row], theirs[row]] += weights[row]
            own = joint @ basis
        else:
            for row in range(len(cells)):
                cell, their, weight = cells[row], theirs[row], weights[row]
                for at in range(width):
                    own[cell, at] += weight * basis[their, at]
        for cell in range(len(sums)):
            for at in range(width):
                sums[cell, columns[other] + at] = own[cell, at]
