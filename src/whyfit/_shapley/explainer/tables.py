"""A model's inputs, looked up: each column's cells are cut into pieces, each with its inputs."""

import math
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._compiling import kernel

UNKNOWN = -1
PLAIN, LOG, LOG1P = range(3)  # the function of a cell of which its inputs are a straight line


class InputTables(NamedTuple):
    """Column ``j`` has the pieces ``starts[j]:starts[j + 1]``. The last of them is for a gap.

    A piece holds the cells above the end of the one before, up to and at its own end.
    """

    starts: Ints  # [columns + 1]
    ends: Floats  # [pieces]: ascending in each column, and infinite for its last two
    rows: Ints  # [pieces]: where its inputs start in `cells`, or UNKNOWN
    sloped: Bools  # [pieces]: whether its inputs follow the column's line
    cells: Floats
    steps: Floats  # [columns]: only multiples of it were tabulated; 0 if any number was
    curves: Ints  # [columns]: PLAIN, LOG or LOG1P
    origins: Floats  # [columns]: the point of the curve at which a line has the value in `cells`
    firsts: Ints  # [columns + 1]: column j's inputs are ``members[firsts[j]:firsts[j + 1]]``
    members: Ints  # [inputs]
    slopes: Floats  # [inputs], in the order of `members`

    def inputs(self, values: Floats) -> tuple[Floats, Bools]:
        """``[n, inputs]`` for the table's matrix, and the rows with a cell in no known piece."""
        inputs, unknown = np.empty((len(values), len(self.members))), np.zeros(len(values), bool)
        _look_up(*self, np.array(values, np.float64, order="C"), inputs, unknown)
        return inputs, unknown


@kernel
def _look_up(
    starts: Ints,
    ends: Floats,
    rows: Ints,
    sloped: Bools,
    cells: Floats,
    steps: Floats,
    curves: Ints,
    origins: Floats,
    firsts: Ints,
    members: Ints,
    slopes: Floats,
    values: Floats,
    inputs: Floats,
    unknown: Bools,
) -> None:
    """Bisect for each cell's piece, and copy that piece's inputs, moved along the column's line.

    The piece sought is always within ``low..high``. `values` is ``[n, columns]``, and `inputs`
    ``[n, inputs]`` is filled in, but for the rows that are marked in `unknown` ``[n]``. The first
    arguments are the fields of `InputTables`.
    """
    for row in range(len(values)):
        for column in range(values.shape[1]):
            first, last = firsts[column], firsts[column + 1]
            if first == last:
                continue
            x = values[row, column]
            low, high = starts[column], starts[column + 1] - 2
            if x != x:
                low = high + 1
            while low < high:
                middle = (low + high) // 2
                if x <= ends[middle]:
                    high = middle
                else:
                    low = middle + 1
            if rows[low] == UNKNOWN or (steps[column] > 0 and x % steps[column] > 0):
                unknown[row] = True
                break
            move = 0.0
            if sloped[low]:
                if curves[column] != PLAIN:
                    x = math.log(x) if curves[column] == LOG else math.log1p(x)
                move = x - origins[column]
            for at in range(first, last):
                inputs[row, members[at]] = cells[rows[low] + at - first] + slopes[at] * move
