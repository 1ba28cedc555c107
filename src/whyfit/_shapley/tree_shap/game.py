"""The game of one score's trees: choose each tree's kernel, and run them on threads.

The kernels, and the order in which trees are added up, depend only on the model and the background.
So a row's result is the same to the last bit in any batch, and on any number of threads. Nothing
changes a game once it is made, so threads can share it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._estimates import deal
from whyfit._parallel import on_threads, spans
from whyfit._settings import current, settings
from whyfit._shapley.tree_shap import (
    interventional_masks,
    interventional_tables,
    interventional_walk,
    path_dependent,
)
from whyfit._shapley.tree_shap.interventional_masks import Histogram
from whyfit._shapley.tree_shap.plan import Plan

_CYCLES_PER_TASK = 5e8  # Ctrl-C waits for the tasks that are running
_CYCLES_WORTH_THREADS = 2e6
_FEW_ROWS = 8  # fewer take about as long, since they share no work
ROWS_BY_TABLES = 16  # more are quicker in a batch
_TREES_PER_PART = 32
_TREES_PER_PAIRED_PART = 160  # each part fills, and then adds up, a table of every pair
_USUAL_ROWS = 1024
_MOST_ROWS = 16_384
_COUNTS_PER_PART = 2**22
KEPT_BYTES = 2**29  # of histograms. Those beyond are counted again for every batch.

# Folds cost the pair walk nothing, but each adds to the work on masks.
_WALK_FOLDS = 32
_MASK_FOLDS = 12

_Add = Callable[[Floats, bool, Floats], None]  # of the rows' columns, `paired` and the totals


class Part(NamedTuple):
    """Some of the model, and the kernel that adds its values to ``[cells, folds, rows]``."""

    add: _Add  # it must pickle
    cost: float  # CPU cycles for one row, roughly


class _Counted(NamedTuple):
    """The trees that go by masks: a group for each of the game's first parts."""

    plan: Plan
    groups: list[Ints]
    histograms: list[Histogram | None]  # None where there was no room
    rounder: float


@dataclass(frozen=True)
class TreeGame:
    """Trees and a background, ready to give the values of any rows."""

    players: int
    parts: list[Part]
    fold_sizes: Floats  # the weight of each fold of the background
    longest: int  # the most distinct players on a path
    fold: Ints | int = 0  # of each background row
    size: float = 0.0  # of any linear terms, signs aside, with which their rounding scales
    counted: _Counted | None = None
    with_tables: "TreeGame | None" = None  # the same game for a few rows, in place of masks

    @property
    def kept_bytes(self) -> int:
        kept = [] if self.counted is None else self.counted.histograms
        return sum(array.nbytes for histogram in kept for array in histogram or ())

    def tabulated(self, room: int) -> "TreeGame":
        """The same game, with tables of `room` numbers at most that make a lone row quick."""
        if self.counted is None:
            return self
        plan, groups, histograms, rounder = self.counted
        kept = [histogram for histogram in histograms if histogram is not None]
        # The tables hold a copy of the histograms, for the keys that they lack.
        if len(kept) < len(groups) or sum(one.keys.size + one.counts.size for one in kept) > room:
            return self
        tables = interventional_tables.tabulate(plan, np.concatenate(groups), kept, rounder, room)
        looked_up = Part(partial(interventional_tables.add, tables), 0.0)
        quick = replace(self, parts=[looked_up, *self.parts[len(groups) :]], counted=None)
        return replace(self, with_tables=quick)

    def _cells(self, paired: bool) -> int:
        return self.players * (self.players + 1) // 2 if paired else self.players

    def _costs(self, paired: bool) -> list[float]:
        return [part.cost * (1 + self.longest / 3 * paired) for part in self.parts] or [1.0]

    def _rows_per_task(self, paired: bool) -> int:
        # A task holds its sums by row and by pattern, and at most as much again by path.
        row_bytes = 8 * 3 * len(self.fold_sizes) * max(self._cells(paired), 16)
        by_memory = current().memory // (2 * current().threads * row_bytes)
        by_time = int(_CYCLES_PER_TASK / max(1.0, *self._costs(paired)))
        return max(1, min(_MOST_ROWS, by_memory, by_time))

    def rows_per_batch(self, paired: bool) -> int:
        """How many rows to give `sums` at a time: enough to keep every thread busy."""
        threads = current().threads
        tasks = min(threads, -(-4 * threads // max(1, len(self.parts))))
        return tasks * self._rows_per_task(paired)

    def sums(self, inputs: Floats, paired: bool) -> Floats:
        """``[folds, cells, rows]``: values summed over each fold of the background.

        The cells are the players, and if `paired` then the lower triangle of interaction indices.
        """
        rows, threads = len(inputs), current().threads
        if self.with_tables and not paired and rows <= ROWS_BY_TABLES:
            return self.with_tables.sums(inputs, paired)
        totals: Floats = np.zeros((len(self.fold_sizes), self._cells(paired), rows))
        if totals.size == 0 or not self.parts:
            return totals
        if max(rows, _FEW_ROWS) * sum(self._costs(paired)) < _CYCLES_WORTH_THREADS:
            threads = 1
        if threads == 1 and (rows == 1 or rows <= min(ROWS_BY_TABLES, self._rows_per_task(paired))):
            # For so few, sharing out the work would be most of it.
            whole = np.array(inputs.T, np.float64, order="C")
            for part in self.parts:
                totals += _sums_of(part, whole, paired, totals.shape)
            return totals
        # A task is a block of rows and a group of trees. Waves of tasks bound the memory.
        pieces = max(-(-rows // self._rows_per_task(paired)), -(-threads // len(self.parts)))
        blocks = spans(rows, -(-rows // pieces))
        columns = [np.array(inputs[block].T, np.float64, order="C") for block in blocks]

        def run(task: tuple[int, Part]) -> Floats:
            return _sums_of(task[1], columns[task[0]], paired, totals.shape)

        tasks = [(at, part) for part in self.parts for at in range(len(blocks))]
        at_once = max(threads, current().memory // (8 * totals[:, :, blocks[0]].nbytes))
        with settings(threads=threads):
            for wave in spans(len(tasks), at_once // threads * threads):
                for (at, part), own in zip(tasks[wave], on_threads(run, tasks[wave]), strict=True):
                    if len(blocks) == 1 and part is self.parts[0]:
                        totals = own  # which spares touching as much fresh memory again
                    else:
                        totals[:, :, blocks[at]] += own
        return totals


def _sums_of(part: Part, columns: Floats, paired: bool, shape: tuple[int, ...]) -> Floats:
    """One part's ``[folds, cells, rows]``, where `shape` gives the first two."""
    own = np.zeros((shape[1], shape[0], columns.shape[1]))
    part.add(columns, paired, own)
    return own.swapaxes(0, 1)


def _groups(chosen: Ints, load: Floats, most: int = _TREES_PER_PART) -> list[Ints]:
    """Cut the chosen trees into runs whose loads add up to about 1 at most."""
    if len(chosen) == 0:
        return []
    load = np.clip(load[chosen], 1 / most, 1)
    middles = np.cumsum(load) - load / 2
    # Equal parts, in a number that two or four threads can share evenly.
    count = int(np.ceil(load.sum()))
    count += -count % 4 if count > 2 else 0
    part = (middles * count / load.sum()).astype(int)
    return np.split(chosen, np.flatnonzero(np.diff(part)) + 1)


def path_dependent_game(plan: Plan, players: int, paired: bool = False) -> TreeGame:
    """An unknown player's splits send a row both ways, in proportion to the covers."""
    cost = path_dependent.cost(plan)
    most = _TREES_PER_PAIRED_PART if paired else _TREES_PER_PART
    groups = _groups(np.flatnonzero(plan.heights), cost * _USUAL_ROWS / _CYCLES_PER_TASK, most)
    add = partial(path_dependent.add, plan)
    parts = [Part(partial(add, trees, players), sum(cost[trees])) for trees in groups]
    return TreeGame(players, parts, np.ones(1), int(plan.longest.max(initial=0)))


def kernel_costs(
    plan: Plan, background: int, sampled: bool, folds: int = _MASK_FOLDS
) -> tuple[Floats, Floats]:
    """Roughly the CPU cycles of each tree for one row among many: by masks, and by the walk."""
    folds = min(background, folds) if sampled else 1
    by_masks = interventional_masks.cost(plan, background, folds)
    return by_masks, interventional_walk.cost(plan, background)


def interventional_game(
    plan: Plan,
    players: int,
    background: Floats,
    seed: int | None = None,
    weights: Floats | None = None,
    room: int = KEPT_BYTES,
    fold: Ints | None = None,
) -> TreeGame:
    """An unknown player takes its inputs from a row of the `background` ``[rows, inputs]``.

    With a `seed`, the background is dealt at random into folds, whose spread shows its own error.
    Or `fold` gives each row's. `room` is for histograms, in bytes.
    """
    size = len(background)
    folds = _MASK_FOLDS if fold is None else int(fold.max()) + 1
    by_masks, by_walk = kernel_costs(plan, size, seed is not None or fold is not None, folds)
    short = np.flatnonzero((plan.heights > 0) & (by_masks <= by_walk))
    deep = np.flatnonzero((plan.heights > 0) & (by_masks > by_walk))
    if fold is None:
        folds = _WALK_FOLDS if len(deep) and not len(short) else _MASK_FOLDS
        fold = np.zeros(size, np.int64) if seed is None else deal(size, folds, seed)
    mass = np.ones(size) if weights is None else weights / weights.mean()
    sizes, parts = np.bincount(fold, mass).astype(np.float64), []
    reference = np.require(background.T, np.float64, ["C", "W"]), fold, mass
    counted = None
    if len(short):
        keys = len(sizes) * interventional_masks.histogram_size(plan, size)
        counting = 4.0 * size * np.diff(plan.starts)
        load = np.maximum(by_masks * _USUAL_ROWS, counting) / _CYCLES_PER_TASK
        groups = _groups(short, np.maximum(load, keys / _COUNTS_PER_PART))
        with settings(threads=None if counting[short].sum() > _CYCLES_WORTH_THREADS else 1):
            histograms = _count(plan, groups, reference, room)
        rounder = interventional_masks.rounder_of(plan, float(sizes.sum()))
        counted = _Counted(plan, groups, histograms, rounder)
        for trees, histogram in zip(groups, histograms, strict=True):
            add = partial(_by_masks, plan, trees, histogram, reference, rounder)
            parts.append(Part(partial(_in_turn, add, players), sum(by_masks[trees])))
    for trees in _groups(deep, by_walk * _USUAL_ROWS / _CYCLES_PER_TASK):
        add = partial(interventional_walk.add, plan, trees, *reference)
        parts.append(Part(partial(_in_turn, add, players), sum(by_walk[trees])))
    return TreeGame(players, parts, sizes, int(plan.longest.max(initial=0)), fold, 0.0, counted)


def _count(
    plan: Plan, groups: list[Ints], reference: tuple[Floats, Ints, Floats], room: int
) -> list[Histogram | None]:
    """The background's histogram for each group of trees, until they have filled the `room`."""
    taken: list[int] = []

    def count(trees: Ints) -> Histogram | None:
        if sum(taken) >= room:
            return None
        histogram = interventional_masks.count_background(plan, trees, *reference)
        taken.append(sum(array.nbytes for array in histogram))
        return histogram

    return on_threads(count, groups)


def _by_masks(
    plan: Plan,
    trees: Ints,
    histogram: Histogram | None,
    reference: tuple[Floats, Ints, Floats],
    rounder: float,
    columns: Floats,
    paired: bool,
    totals: Floats,
) -> None:
    histogram = histogram or interventional_masks.count_background(plan, trees, *reference)
    interventional_masks.add(plan, trees, histogram, rounder, columns, paired, totals)


def _in_turn(add: _Add, players: int, columns: Floats, paired: bool, totals: Floats) -> None:
    """For a kernel that gives either the players' values or the pairs'."""
    add(columns, False, totals[:players])
    if paired and players > 1:
        add(columns, True, totals[players:])
