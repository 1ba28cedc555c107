"""FastPD: exact main and joint effects of trees, in time linear in rows plus background rows.

Merge the tests on each column along a leaf's path into one condition. The leaf adds to the partial
dependence on the columns U, at a row that meets its conditions on U, its value times the share of
background rows that meet all its other conditions (Liu, Steensgaard, Wright, Pfister and Hiabu,
2025). For one or two columns that share follows from counting the background rows that fail no
condition, just one, or just two.

A leaf with ``w`` conditions, numbered from 1, has a square of ``(w + 1)**2`` counts: the rows that
fail none at ``[0, 0]``, only ``j`` at ``[0, j]``, and only ``j`` and then ``k`` at ``[j, k]``. The
rows that meet ``j``, whatever else they fail, are at ``[j, j]``. After the last square comes the
background's size. A row counts as its weight, held as a whole number so that the order of the sums,
and with it the threads and the memory, change nothing.

Both passes visit the nodes in preorder with a block of rows, ``inputs [inputs, rows]``. The
invariant is that `_RowConditions` describes, at each depth up to the node's, the path to the node.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._settings import rows_per_batch
from whyfit._trees.ensemble import LEAF, Trees, goes_left
from whyfit._trees.no_refcount import entry, inner

UNWANTED = -1

_ROWS_PER_TASK = 256
_BACKGROUND_PER_PASS = 2048
_NODES_PER_TASK = 4096
_ALL_COPIES = 2.0**56  # what weights add up to as whole numbers, which is finer than float64
# A row's failed conditions are packed into one number, until there are three.
_BITS = 15
_ONE_FAILED, _MANY_FAILED = (1 << _BITS) - 1, 1 << 2 * _BITS


class _Edges(NamedTuple):
    """The edge into each node; every array is ``[nodes]``."""

    parent: Ints
    depth: Ints
    condition: Ints  # the number of the condition that the edge's test is part of
    earlier: Ints  # the depth of the previous edge in that condition, or 0
    width: Ints  # how many conditions the path has so far
    column: Ints  # the table's column that the edge tests


class _RowConditions(NamedTuple):
    """For the path being followed, by depth."""

    meets: Ints  # uint8 [depth, rows]: 1 if the row meets the edge's condition so far
    failed: Ints  # int32 [depth, rows]
    latest: Ints  # [depth, condition]: the depth of the condition's last edge so far
    column: Ints  # [condition]


@entry
def _trace(feature: Ints, right: Ints, owner: Ints, edges: _Edges) -> None:
    """Fill in the `edges`, parents first."""
    for node in range(len(feature)):
        if feature[node] == LEAF:
            continue
        # Look up the path for an edge that tests the same column.
        column, above = owner[feature[node]], node
        while edges.depth[above] > 0 and edges.column[above] != column:
            above = edges.parent[above]
        is_new = edges.depth[above] == 0
        for side in range(2):
            child = right[node] if side else node + 1
            edges.parent[child], edges.depth[child] = node, edges.depth[node] + 1
            edges.column[child], edges.earlier[child] = column, edges.depth[above]
            edges.width[child] = edges.width[node] + is_new
            edges.condition[child] = edges.width[child] if is_new else edges.condition[above]


@inner
def _reaches_leaf(
    trees: Trees, edges: _Edges, node: int, inputs: Floats, state: _RowConditions
) -> bool:
    """Follow the edge into `node`. In preorder, the state above it is still its ancestors'."""
    parent, depth, condition = edges.parent[node], edges.depth[node], edges.condition[node]
    is_leaf: bool = trees.feature[node] == LEAF
    if depth == 0:
        return is_leaf
    for other in range(1, edges.width[node] + 1):
        state.latest[depth, other] = state.latest[depth - 1, other]
    state.latest[depth, condition], state.column[condition] = depth, edges.column[node]
    # A row meets the condition if it met it at the column's last edge, and follows this one.
    cells, is_left = inputs[trees.feature[parent]], node == parent + 1
    before, now = state.meets[edges.earlier[node]], state.meets[depth]
    if trees.bitset[parent] < 0:
        threshold, missing_left = trees.threshold[parent], trees.missing_left[parent]
        for row in range(len(cells)):
            left = (cells[row] <= threshold) | (missing_left & (cells[row] != cells[row]))
            now[row] = before[row] & (left == is_left)
    else:
        for row in range(len(cells)):
            now[row] = before[row] & (goes_left(trees, parent, cells[row]) == is_left)
    # Rows that fail it for the first time add its number to their list of failures.
    had, has = state.failed[depth - 1], state.failed[depth]
    for row in range(len(cells)):
        more = (had[row] << _BITS) + condition if had[row] <= _ONE_FAILED else _MANY_FAILED
        has[row] = had[row] if now[row] == before[row] else more
    return is_leaf


@entry
def _count(
    trees: Trees,
    edges: _Edges,
    first: int,
    inputs: Floats,
    state: _RowConditions,
    at: Ints,
    counts: Ints,
    copies: Ints,
) -> None:
    """Add background rows to the counts, which start at ``at[node - first]`` for each leaf."""
    for node in range(first, first + len(at)):
        if not _reaches_leaf(trees, edges, node, inputs, state):
            continue
        depth, side = edges.depth[node], edges.width[node] + 1
        square, failed = at[node - first], state.failed[depth]
        for row in range(len(failed)):
            if failed[row] < _MANY_FAILED:
                cell = (failed[row] >> _BITS) * side + (failed[row] & _ONE_FAILED)
                counts[square + cell] += copies[row]
        for j in range(1, side):
            meets, total = state.meets[state.latest[depth, j]], 0
            for row in range(len(meets)):
                total += copies[row] & -np.int64(meets[row])
            counts[square + j * side + j] += total


@entry
def _add_effects(
    trees: Trees,
    edges: _Edges,
    first: int,
    inputs: Floats,
    state: _RowConditions,
    at: Ints,
    counts: Ints,
    wanted: Ints,
    pair_of: Ints,
    effects: Floats,
) -> None:
    """Add each leaf's effects, times the background's size, to ``effects[effect, row]``."""
    for node in range(first, first + len(at)):
        if not _reaches_leaf(trees, edges, node, inputs, state):
            continue
        depth, side = edges.depth[node], edges.width[node] + 1
        square, value, failed = at[node - first], trees.value[node], state.failed[depth]
        for j in range(1, side):
            main, rest = wanted[state.column[j], 0], wanted[state.column[j], 1]
            if main == UNWANTED:
                continue
            # PD(j) - PD(): meeting j lets in the rows that fail only j; failing it shuts out all.
            none, only_j = value * counts[square], value * counts[square + j]
            meets_j = state.meets[state.latest[depth, j]]
            for row in range(len(failed)):
                effects[main, row] += only_j if meets_j[row] else -none
            if rest != UNWANTED:
                # j with all the rest: PD(all) - PD(all but j), less the main effect.
                meet = value * counts[square + j * side + j]
                fail = value * counts[-1] - meet
                for row in range(len(failed)):
                    ends = fail if failed[row] == 0 else -meet if failed[row] == j else 0.0
                    effects[rest, row] += ends - (only_j if meets_j[row] else -none)
            for k in range(1, j if len(pair_of) else 0):
                other = wanted[state.column[k], 0]
                if other == UNWANTED or pair_of[main, other] == UNWANTED:
                    continue
                # PD(j, k) - PD(j) - PD(k) + PD(), for each of the row's four cases.
                both = value * (counts[square + j * side + k] + counts[square + k * side + j])
                only_k, pair = value * counts[square + k], pair_of[main, other]
                meets_k = state.meets[state.latest[depth, k]]
                for row in range(len(failed)):
                    with_j = both if meets_k[row] else -only_j
                    without_j = -only_k if meets_k[row] else none
                    effects[pair, row] += with_j if meets_j[row] else without_j


class FastPD:
    """Trees with one score. Their input ``i`` depends on the table's column ``owner[i]``."""

    def __init__(self, trees: Trees, inputs_of: Callable[[Floats], Floats], owner: Ints) -> None:
        self._trees, self._inputs_of = trees, inputs_of
        self._rows_per_batch = rows_per_batch(4 * len(owner))
        self._edges = _Edges(*np.zeros((len(_Edges._fields), len(trees.feature)), np.int64))
        _trace(trees.feature, trees.right, owner.astype(np.int64), self._edges)
        sizes = np.where(trees.feature == LEAF, (self._edges.width + 1) ** 2, 0)
        self._squares = np.concatenate([[0], np.cumsum(sizes)])
        self._depths = int(self._edges.depth.max(initial=0)) + 1

    @property
    def work_per_row(self) -> int:
        """About how many additions one row costs, for all pairs."""
        return int(self._squares[-1]) // 2 + 1

    def fill(
        self,
        rows: Floats,
        background: Floats,
        weights: Floats | None,
        wanted: Ints,
        pair_of: Ints,
        effects: Floats,
    ) -> None:
        """Put the effects at a table's `rows` into `effects` ``[effects, rows]``, which is zero.

        ``wanted[column]`` says where to put the column's main effect, and its joint effect with
        all other columns. ``pair_of[a, b]`` says where to put the joint effect of the columns whose
        main effects are at ``a`` and ``b``; it may be empty.
        """
        copies = np.ones(len(background), np.int64)
        if weights is not None:
            copies[:] = np.rint(weights / weights.sum() * _ALL_COPIES)
        starts = self._trees.starts.astype(np.int64)
        for nodes in _runs(starts, self._squares[starts], rows_per_batch(2)):
            at = self._squares[nodes] - self._squares[nodes.start]
            counts = np.zeros(self._squares[nodes.stop] - self._squares[nodes.start] + 1, np.int64)
            counts[-1] = copies.sum()
            for some in spans(len(background), self._rows_per_batch):
                self._count(nodes, at, counts, self._inputs_of(background[some]), copies[some])
            for some in spans(len(rows), self._rows_per_batch):
                tables = (at, counts, wanted, pair_of)
                self._add(nodes, tables, self._inputs_of(rows[some]), effects[:, some])
        effects /= copies.sum()

    def _count(self, nodes: slice, at: Ints, counts: Ints, inputs: Floats, copies: Ints) -> None:
        passes = spans(len(inputs), _BACKGROUND_PER_PASS)
        blocks = [(_by_input(inputs[some]), copies[some]) for some in passes]

        def count(some: slice) -> None:
            own = at[some.start - nodes.start : some.stop - nodes.start]
            for block, times in blocks:
                state = self._state(block)
                _count(self._trees, self._edges, some.start, block, state, own, counts, times)

        starts = self._trees.starts
        starts = starts[(starts >= nodes.start) & (starts <= nodes.stop)]
        on_threads(count, _runs(starts, starts, _NODES_PER_TASK), "Reading the background")

    def _add(
        self, nodes: slice, tables: tuple[Ints, Ints, Ints, Ints], inputs: Floats, effects: Floats
    ) -> None:
        def add(some: slice) -> None:
            block, sums = _by_input(inputs[some]), effects[:, some].copy()
            state = self._state(block)
            _add_effects(self._trees, self._edges, nodes.start, block, state, *tables, sums)
            effects[:, some] = sums

        on_threads(add, spans(len(inputs), _ROWS_PER_TASK), "Effects of trees")

    def _state(self, inputs: Floats) -> _RowConditions:
        depths, rows = self._depths, inputs.shape[1]
        return _RowConditions(
            np.ones((depths, rows), np.uint8),
            np.zeros((depths, rows), np.int32),
            np.zeros((depths, depths), np.int64),
            np.zeros(depths, np.int64),
        )


def _by_input(inputs: Floats) -> Floats:
    return np.array(inputs.T, np.float64, order="C")


def _runs(starts: Ints, sizes: Ints, limit: int) -> list[slice]:
    """The nodes of runs of whole trees, over which the running total `sizes` grows by `limit`."""
    firsts = np.unique(sizes[:-1] // limit, return_index=True)[1]
    return [slice(*ends) for ends in pairwise([*starts[firsts].tolist(), int(starts[-1])])]
