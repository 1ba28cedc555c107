"""The two games on trees: which kernel takes each tree, and how the work is cut into tasks.

The kernels, and the order in which trees are added up, depend only on the model and the background.
So a row's result is the same to the last bit in any batch, and on any number of threads.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._kernels.trees import masks, pair_walk, quadrature
from whyfit._kernels.trees.splits import Plan
from whyfit._parallel import on_threads, spans
from whyfit._settings import current, settings

_CYCLES_PER_TASK = 5e8  # Ctrl-C waits for the tasks that are running
_CYCLES_WORTH_THREADS = 2e6
_FEW_ROWS = 8  # fewer take about as long, since they share no work
_TREES_PER_PART = 32
_TREES_PER_PAIRED_PART = 160  # each part fills, and then adds up, a table of every pair
_USUAL_ROWS = 1024
_MOST_ROWS = 16_384
_TALLIED_PER_PART = 2**22
_KEPT_COUNTS = 2**22  # with their keys, 64 MB at most
_MOST_IDLE_TOTALS = 2**12  # so that an idle workspace takes about half a megabyte at most

# Folds cost the pair walk nothing, but each adds to the work on masks.
_WALK_FOLDS = 32
_MASK_FOLDS = 12


_Add = Callable[[Floats, bool, Floats], None]  # of the rows' columns, `paired` and the totals


class _Part(NamedTuple):
    """Some of the trees, and the kernel that adds their values to ``[cells, folds, rows]``."""

    add: _Add
    cost: float  # CPU cycles for one row, roughly


@dataclass(frozen=True)
class Game:
    players: int
    parts: list[_Part]
    fold_sizes: Ints  # how many background rows each fold has
    longest: int

    def _cells(self, paired: bool) -> int:
        return self.players * (self.players + 1) // 2 if paired else self.players

    def _costs(self, paired: bool) -> list[float]:
        return [part.cost * (1 + self.longest / 3 * paired) for part in self.parts] or [1.0]

    def _rows_per_task(self, paired: bool) -> int:
        # A task holds its sums by row and by pattern, and at most as much again by path.
        row_bytes = 8 * 3 * len(self.fold_sizes) * max(self._cells(paired), 16)
        by_memory = current().memory // (2 * current().threads * row_bytes)
        by_time = int(_CYCLES_PER_TASK / max(self._costs(paired)))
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
        totals: Floats = np.zeros((len(self.fold_sizes), self._cells(paired), rows))
        if totals.size == 0 or not self.parts:
            return totals
        if max(rows, _FEW_ROWS) * sum(self._costs(paired)) < _CYCLES_WORTH_THREADS:
            threads = 1
        pieces = max(-(-rows // self._rows_per_task(paired)), -(-threads // len(self.parts)))
        blocks = spans(rows, -(-rows // pieces))
        columns = [np.array(inputs[block].T, np.float64, order="C") for block in blocks]

        def run(task: tuple[int, _Part]) -> Floats:
            own = np.zeros((totals.shape[1], len(totals), columns[task[0]].shape[1]))
            task[1].add(columns[task[0]], paired, own)
            return own.swapaxes(0, 1)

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


def tree_path(plan: Plan, players: int, paired: bool = False) -> Game:
    """An unknown player's splits send a row both ways, in proportion to the covers."""
    cost = quadrature.cost(plan)
    most = _TREES_PER_PAIRED_PART if paired else _TREES_PER_PART
    groups = _groups(np.flatnonzero(plan.heights), cost * _USUAL_ROWS / _CYCLES_PER_TASK, most)
    add = partial(quadrature.add, plan)
    parts = [_Part(partial(add, trees, players), sum(cost[trees])) for trees in groups]
    return Game(players, parts, np.ones(1, int), int(plan.longest.max(initial=0)))


def interventional_cost(plan: Plan, background: int, sampled: bool) -> float:
    """Roughly the CPU cycles for one row among many."""
    return float(np.minimum(*_costs(plan, background, sampled)).sum())


def _costs(plan: Plan, background: int, sampled: bool) -> tuple[Floats, Floats]:
    folds = min(background, _MASK_FOLDS) if sampled else 1
    return masks.cost(plan, background, folds), pair_walk.cost(plan, background)


def interventional(plan: Plan, players: int, background: Floats, seed: int | None = None) -> Game:
    """An unknown player takes its inputs from a row of the `background` ``[rows, inputs]``.

    With a `seed`, the background is dealt at random into folds, whose spread shows its own error.
    """
    size = len(background)
    by_masks, by_walk = _costs(plan, size, seed is not None)
    short = np.flatnonzero((plan.heights > 0) & (by_masks <= by_walk))
    deep = np.flatnonzero((plan.heights > 0) & (by_masks > by_walk))
    fold = np.zeros(size, np.int64)
    if seed is not None:
        folds = min(size, _MASK_FOLDS if len(short) else _WALK_FOLDS)
        fold = np.random.default_rng(seed).permutation(size) % folds
    sizes, parts = np.bincount(fold), []
    columns = np.array(background.T, np.float64, order="C")
    if len(short):
        tallies = _Tallies(plan, columns, fold)
        keys = len(sizes) * masks.tally_size(plan, size)
        tallying = 4.0 * size * np.diff(plan.starts)
        load = np.maximum(by_masks * _USUAL_ROWS, tallying) / _CYCLES_PER_TASK
        for trees in _groups(short, np.maximum(load, keys / _TALLIED_PER_PART)):
            add = partial(tallies.add, trees)
            parts.append(_Part(_in_turn(add, players), sum(by_masks[trees])))
    if len(deep):
        for trees in _groups(deep, by_walk * _USUAL_ROWS / _CYCLES_PER_TASK):
            add = partial(pair_walk.add, plan, trees, columns, fold)
            parts.append(_Part(_in_turn(add, players), sum(by_walk[trees])))
    return Game(players, parts, sizes, int(plan.longest.max(initial=0)))


def _in_turn(add: _Add, players: int) -> _Add:
    """For a kernel that gives either the players' values or the pairs'."""

    def both(columns: Floats, paired: bool, totals: Floats) -> None:
        add(columns, False, totals[:players])
        if paired and players > 1:
            add(columns, True, totals[players:])

    return both


class _Tallies:
    """Tallies of the background: made on first use, and kept while there is room."""

    def __init__(self, plan: Plan, columns: Floats, fold: Ints) -> None:
        self._plan, self._background = plan, (columns, fold)
        self._kept: dict[int, masks.Tally] = {}
        self._idle: dict[int, masks.Workspace] = {}
        self._room, self._lock = _KEPT_COUNTS, threading.Lock()

    def add(self, trees: Ints, columns: Floats, paired: bool, totals: Floats) -> None:
        key = int(trees[0])
        tally = self._kept.get(key) or masks.tally_background(self._plan, trees, *self._background)
        with self._lock:
            if key not in self._kept and tally.counts.size <= self._room:
                self._kept[key] = tally
                self._room -= tally.counts.size
        # For a lone row, making a workspace is a third of the work. No two threads can pop it.
        lone = totals.shape[2] == 1 and not paired and totals.size <= _MOST_IDLE_TOTALS
        workspace = self._idle.pop(key, None) if lone else None
        workspace = workspace or masks.workspace_for(self._plan, trees, tally, paired, totals)
        masks.add(self._plan, trees, tally, columns, paired, totals, workspace)
        if lone:
            self._idle[key] = workspace
