"""ICE curves of trees: the scores of rows as one or two columns sweep a grid.

Rows go down a tree together, and so does a rectangle of grid points. A test on a swept column
splits the rectangle, and any other test splits the rows. A leaf marks its rectangle's corners in a
table of differences, whose running sums are the scores. So a finer grid adds little to the walk.

The invariant is that the tasks on the stack divide rows x grid among them, less what has reached a
leaf, and that every row and point of a task reaches the task's node.
"""

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._trees.ensemble import LEAF, Trees
from whyfit._trees.no_refcount import entry

NOT_SWEPT = -1

_ROWS_PER_TASK = 1024
# A task is a node, and a start and stop for each of its rows and its two runs of grid points.
_NODE, _START, _STOP, _FIRST, _SECOND, _FIELDS = 0, 1, 2, 3, 5, 7


@entry
def _mark_corners(
    trees: Trees,
    inputs: Floats,
    axis_of: Ints,
    points: Floats,
    order: Ints,
    stack: Ints,
    marks: Floats,
) -> None:
    """`inputs` is ``[inputs, rows]``, and `marks` ``[scores, first, second, rows]``.

    ``stack[0]`` holds all rows and the whole grid.
    The rule of `ensemble.goes_left` is written out, since that compiles sooner.
    """
    for tree in range(len(trees.score)):
        top = 1
        for part in range(_FIELDS):
            stack[top, part] = stack[0, part]
        stack[top, _NODE] = trees.starts[tree]
        while top > 0:
            task, next_task = stack[top], stack[top + 1]
            node, some = task[_NODE], order[task[_START] : task[_STOP]]
            tested = trees.feature[node]
            if tested == LEAF or len(some) == 0:
                # Add at the rectangle's first and last corners, and subtract at the other two.
                for corner in range(4):
                    first, second = task[_FIRST + (corner & 1)], task[_SECOND + (corner >> 1)]
                    if (first < marks.shape[1]) & (second < marks.shape[2]):
                        line = marks[trees.score[tree], first, second]
                        value = trees.value[node] * (1 - 2 * (corner % 3 > 0))
                        for at in range(len(some)):
                            line[some[at]] += value
                top -= 1
                continue
            for part in range(_FIELDS):
                next_task[part] = task[part]
            cut, gap, word = trees.threshold[node], trees.missing_left[node], trees.bitset[node]
            if axis_of[tested] == NOT_SWEPT:
                # Rows that go left move to the front. No branch depends on a number.
                cells, count = inputs[tested], np.uint32(0)
                for at in range(len(some)):
                    row = some[at]
                    x = cells[row]
                    left = (x <= cut) | (gap & (x != x))
                    if word >= 0 and x == x:
                        left = trees.words[word + (np.int64(x) >> 5)] >> (np.int64(x) & 31) & 1 > 0
                    some[at], some[count] = some[count], row
                    count = np.uint32(count + left)
                task[_START] = next_task[_STOP] = task[_START] + count
                task[_NODE], next_task[_NODE] = trees.right[node], node + 1
                top += 1
                continue
            # The first run of points that go the same way moves on; the rest wait at this node.
            side, child = _FIRST + 2 * axis_of[tested], -1
            for point in range(task[side], task[side + 1]):
                x = points[tested, point]
                left = (x <= cut) | (gap & (x != x))
                if word >= 0 and x == x:
                    left = trees.words[word + (np.int64(x) >> 5)] >> (np.int64(x) & 31) & 1 > 0
                way = node + 1 if left else trees.right[node]
                if (child >= 0) & (way != child):
                    task[side] = next_task[side + 1] = point
                    top += 1
                    break
                child = way
            stack[top, _NODE] = child


def swept_scores(
    trees: Trees, inputs: Floats, axis_of: Ints, points: Floats, shape: tuple[int, int]
) -> Floats:
    """The scores ``[rows, *shape, scores]`` of the rows `inputs`, at each point of a grid.

    Input ``i`` runs along the grid's axis ``axis_of[i]`` through the values ``points[:, i]``,
    unless it is `NOT_SWEPT`.
    """
    scores = np.empty((len(inputs), *shape, len(trees.base)))
    by_input, axis_of = np.array(points.T, np.float64, order="C"), axis_of.astype(np.int64)
    deepest = int(np.diff(trees.starts).max(initial=1))

    def fill(span: slice) -> None:
        block = np.array(inputs[span].T, np.float64, order="C")
        marks = np.zeros((len(trees.base), *shape, block.shape[1]))
        order = np.arange(block.shape[1], dtype=np.uint32)
        stack = np.empty((deepest + 3, _FIELDS), np.int64)
        stack[0] = 0, 0, len(order), 0, shape[0], 0, shape[1]
        _mark_corners(trees, block, axis_of, by_input, order, stack, marks)
        np.cumsum(marks, axis=1, out=marks)
        if shape[1] > 1:
            np.cumsum(marks, axis=2, out=marks)
        np.add(marks.transpose(3, 1, 2, 0), trees.base, out=scores[span])

    on_threads(fill, spans(len(inputs), _ROWS_PER_TASK))
    return scores
