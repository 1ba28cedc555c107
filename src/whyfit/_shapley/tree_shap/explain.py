"""TreeSHAP's entry point: choose each tree's kernel, run them on threads, and check the sum.

The kernels, and the order in which trees are added up, depend only on the model and the background.
So a row's result is the same to the last bit in any batch, and on any number of threads.

Shapley values of a sum are the sum of its parts' values, so any linear terms beside the trees, such
as an offset, are one more part of the game.
"""

import hashlib
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import Notes
from whyfit._estimates import deal, unit_of
from whyfit._masking.background import Background
from whyfit._masking.rare_rows import allow_for_unseen_rows
from whyfit._parallel import on_threads, spans, track
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._predictor.readers import probing
from whyfit._predictor.structure import Structure, Unreadable, require_agreement
from whyfit._settings import current, rows_per_batch, settings
from whyfit._shapley.request import Request, ShapleyValues
from whyfit._shapley.tree_shap import interventional_masks, interventional_walk, path_dependent
from whyfit._shapley.tree_shap.plan import Plan, fill_matrices, make_plan

T = TypeVar("T")

# The default background is thinned if one row would take more CPU cycles than this.
_AFFORDABLE_CYCLES = 3e7
_SAMPLE_SIZES = (2000, 1000, 500, 200, 100)
_KEPT = 4  # plans and games, for one predictor
_KEEPING = threading.Lock()

_CYCLES_PER_TASK = 5e8  # Ctrl-C waits for the tasks that are running
_CYCLES_WORTH_THREADS = 2e6
_FEW_ROWS = 8  # fewer take about as long, since they share no work
_TREES_PER_PART = 32
_TREES_PER_PAIRED_PART = 160  # each part fills, and then adds up, a table of every pair
_USUAL_ROWS = 1024
_MOST_ROWS = 16_384
_COUNTS_PER_PART = 2**22
_KEPT_COUNTS = 2**22  # with their keys, 64 MB at most
_MOST_IDLE_TOTALS = 2**12  # so that an idle workspace takes about half a megabyte at most

# Folds cost the pair walk nothing, but each adds to the work on masks.
_WALK_FOLDS = 32
_MASK_FOLDS = 12


_Add = Callable[[Floats, bool, Floats], None]  # of the rows' columns, `paired` and the totals


def values(request: Request, structure: Structure, paired: bool = False) -> ShapleyValues:
    """Shapley values ``[n, d]``, or interactions ``[n, d, d]`` if `paired`. Raises `Unreadable`."""
    model, rows, players = request.model, request.table.values, len(request.players)
    notes = Notes()
    background, (game, baseline) = _prepare(request, structure, paired, notes)
    shape = (len(rows), players, players) if paired else (len(rows), players)
    shares, prediction = np.empty(shape), np.empty(len(rows))
    sampled = background is not None and background.is_sampled
    error: Floats | None = np.empty(shape) if sampled else None
    sizes, size_of_all = game.fold_sizes, float(game.fold_sizes.sum())
    at_once = min(game.rows_per_batch(paired), rows_per_batch(16 * len(structure.inputs.owner)))
    for batch in track(spans(len(rows), at_once), "Tree Shapley values"):
        inputs, prediction[batch] = structure.inputs.of(rows[batch]), model.predict(rows[batch])
        sums = game.sums(inputs, paired)
        # The values add up to the trees' own score, so this checks the reader and the kernel.
        ours = baseline + sums[:, :players].sum(axis=(0, 1)) / size_of_all
        require_agreement(ours, prediction[batch], structure.precision, game.size + structure.size)
        # Fold by fold, since NumPy's order of summation depends on the size of the batch.
        _fill_means(reduce(np.add, sums), size_of_all, shares[batch])
        if background is not None and error is not None:
            # How far apart the folds' own values lie shows the error of their mean.
            folds, own = background.running_mean(unit_of(structure.size)), error[batch]
            for of_fold, count in zip(sums, sizes, strict=True):
                _fill_means(of_fold, count, own)
                folds.add(own[None], count)
            error[batch] = folds.std_error
    # Only now, since a route that fails its check must leave no note behind.
    for note in notes:
        model.notes.add(note)
    if background is not None and error is not None:
        background.allow_for_rare_values(error, model, request.players)
        scales = np.abs(prediction) + abs(baseline)
        allow_for_unseen_rows(error, scales, model, background, request.players, structure)
    size = None if background is None else len(background)
    return ShapleyValues(shares, error, np.full(len(rows), baseline), prediction, size)


def _fill_means(sums: Floats, size: float, out: Floats) -> None:
    """From sums ``[cells, rows]`` over `size` background rows: of players, then of any pairs."""
    if out.ndim == 2:
        np.divide(sums.T, size, out=out)
    else:
        shapley, indices = np.split(np.ascontiguousarray(sums), [out.shape[1]])
        fill_matrices(shapley, indices, float(size), out)


def _prepare(
    request: Request, structure: Structure, paired: bool, notes: Notes
) -> tuple[Background | None, tuple["TreeGame", float]]:
    """The background, if the game has one, and the game with its baseline."""
    model, trees, count = request.model, structure.trees, len(request.players)
    players = request.players.of_column[structure.inputs.owner]

    def by_covers() -> tuple[TreeGame, float]:
        if np.isnan(trees.cover).any():
            raise Unreadable("its terms are tables, which have no branches to count", expected=True)
        probing.require_owners_shown(structure.inputs, request.model.data)
        plan = make_plan(path_dependent.gate_empty_splits(trees), players)
        # Terms have no training counts, so they are measured from the predictor's data.
        game = path_dependent_game(plan, count, paired)
        game, mean = _with_terms(game, structure, players, Background.of(model))
        return game, plan.mean + mean

    if request.removal == "tree_path":
        return None, _remembered(request, ("tree_path", paired), by_covers)

    plan = _remembered(request, "plan", lambda: make_plan(trees, players))
    background = request.background
    if background.is_default:
        background = background.affordable(_affordable(plan, len(background)), request.seed, notes)
    rows, seed = background.rows, request.seed if background.is_sampled else None

    def by_background() -> tuple[TreeGame, float]:
        game = interventional_game(plan, count, structure.inputs.of(rows), seed, background.weights)
        game, ours = _with_terms(game, structure, players, background)[0], structure.predict(rows)
        size = game.size + structure.size
        require_agreement(ours, model.predict(rows), structure.precision, size)
        return game, float(background.mean(ours))

    contents = "data" if rows is model.data else _digest(background)
    return background, _remembered(request, (contents, seed), by_background)


def _digest(background: Background) -> bytes:
    return hashlib.sha256(background.rows.tobytes() + background.shares.tobytes()).digest()


def _with_terms(
    game: "TreeGame", structure: Structure, players: Ints, background: Background
) -> tuple["TreeGame", float]:
    """The game with the structure's linear terms as one more part, and their mean.

    As in LinearSHAP, a term gives its player the distance from its mean, and nothing to any pair.
    """
    used, intercept = np.flatnonzero(structure.weights.any(axis=1)), float(structure.intercept[0])
    if not len(used):
        return game, intercept
    slopes, inputs, rows = structure.weights[used, 0], structure.inputs, background.rows
    terms = np.vstack([inputs.of(rows[at])[:, used] * slopes for at in inputs.batches(len(rows))])
    # About the first row, so that a term that never varies gets exactly nothing.
    origin, sizes = terms[0].copy(), game.fold_sizes[:, None]
    sums = np.zeros((len(sizes), len(used)))
    moves = (terms - origin) * (background.shares * sizes.sum())[:, None]
    np.add.at(sums, np.broadcast_to(game.fold, len(rows)), moves)

    def add(columns: Floats, paired: bool, totals: Floats) -> None:
        for term, at in enumerate(used):
            own = slopes[term] * columns[at] - origin[term]
            totals[players[at]] += sizes * own - sums[:, [term]]

    parts = [*game.parts, _ForestPart(add, len(sums) * len(used))]
    size = abs(intercept) + np.abs(terms).sum(axis=1).max()
    return replace(game, parts=parts, size=size), intercept + float(background.mean(terms).sum())


def _affordable(plan: Plan, size: int) -> int:
    """How many of `size` background rows to use. It does not depend on the rows to explain."""
    whole = np.minimum(*_kernel_costs(plan, size, sampled=False)).sum()
    if whole <= _AFFORDABLE_CYCLES:
        return size
    for sample in _SAMPLE_SIZES:
        cost = np.minimum(*_kernel_costs(plan, sample, sampled=True)).sum()
        if cost <= _AFFORDABLE_CYCLES:
            break
    return sample if 2 * cost <= whole else size


@per_predictor
def _kept(model: BoundModel) -> dict[Hashable, Any]:
    """The plans and games that were used last, oldest first."""
    return {}


def _remembered(request: Request, what: Hashable, make: Callable[[], T]) -> T:
    """``make()``, kept with a few others so that the next call on the predictor is quick."""
    model = request.model
    kept = _kept(model)
    key = (model.units, model.position, request.players.of_column.tobytes(), what)
    found: T = kept.get(key) or make()
    with _KEEPING:
        kept.pop(key, None)
        kept[key] = found
        if len(kept) > _KEPT:
            del kept[next(iter(kept))]
    return found


class _ForestPart(NamedTuple):
    """Some of the trees, and the kernel that adds their values to ``[cells, folds, rows]``."""

    add: _Add
    cost: float  # CPU cycles for one row, roughly


@dataclass(frozen=True)
class TreeGame:
    """Trees and a background, ready to give the values of any rows."""

    players: int
    parts: list[_ForestPart]
    fold_sizes: Floats  # the weight of each fold of the background
    longest: int  # the most distinct players on a path
    fold: Ints | int = 0  # of each background row
    size: float = 0.0  # of any linear terms, signs aside, with which their rounding scales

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
        # A task is a block of rows and a group of trees. Waves of tasks bound the memory.
        pieces = max(-(-rows // self._rows_per_task(paired)), -(-threads // len(self.parts)))
        blocks = spans(rows, -(-rows // pieces))
        columns = [np.array(inputs[block].T, np.float64, order="C") for block in blocks]

        def run(task: tuple[int, _ForestPart]) -> Floats:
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


def path_dependent_game(plan: Plan, players: int, paired: bool = False) -> TreeGame:
    """An unknown player's splits send a row both ways, in proportion to the covers."""
    cost = path_dependent.cost(plan)
    most = _TREES_PER_PAIRED_PART if paired else _TREES_PER_PART
    groups = _groups(np.flatnonzero(plan.heights), cost * _USUAL_ROWS / _CYCLES_PER_TASK, most)
    add = partial(path_dependent.add, plan)
    parts = [_ForestPart(partial(add, trees, players), sum(cost[trees])) for trees in groups]
    return TreeGame(players, parts, np.ones(1), int(plan.longest.max(initial=0)))


def _kernel_costs(plan: Plan, background: int, sampled: bool) -> tuple[Floats, Floats]:
    """Roughly the CPU cycles of each tree for one row among many: by masks, and by the walk."""
    folds = min(background, _MASK_FOLDS) if sampled else 1
    by_masks = interventional_masks.cost(plan, background, folds)
    return by_masks, interventional_walk.cost(plan, background)


def interventional_game(
    plan: Plan,
    players: int,
    background: Floats,
    seed: int | None = None,
    weights: Floats | None = None,
) -> TreeGame:
    """An unknown player takes its inputs from a row of the `background` ``[rows, inputs]``.

    With a `seed`, the background is dealt at random into folds, whose spread shows its own error.
    """
    size = len(background)
    by_masks, by_walk = _kernel_costs(plan, size, seed is not None)
    short = np.flatnonzero((plan.heights > 0) & (by_masks <= by_walk))
    deep = np.flatnonzero((plan.heights > 0) & (by_masks > by_walk))
    folds = _MASK_FOLDS if len(short) else _WALK_FOLDS
    fold = np.zeros(size, np.int64) if seed is None else deal(size, folds, seed)
    mass = np.ones(size) if weights is None else weights / weights.mean()
    sizes, parts = np.bincount(fold, mass).astype(np.float64), []
    columns = np.array(background.T, np.float64, order="C")
    if len(short):
        histograms = _Histograms(plan, columns, fold, mass)
        keys = len(sizes) * interventional_masks.histogram_size(plan, size)
        counting = 4.0 * size * np.diff(plan.starts)
        load = np.maximum(by_masks * _USUAL_ROWS, counting) / _CYCLES_PER_TASK
        for trees in _groups(short, np.maximum(load, keys / _COUNTS_PER_PART)):
            add = partial(histograms.add, trees)
            parts.append(_ForestPart(_in_turn(add, players), sum(by_masks[trees])))
    for trees in _groups(deep, by_walk * _USUAL_ROWS / _CYCLES_PER_TASK):
        add = partial(interventional_walk.add, plan, trees, columns, fold, mass)
        parts.append(_ForestPart(_in_turn(add, players), sum(by_walk[trees])))
    return TreeGame(players, parts, sizes, int(plan.longest.max(initial=0)), fold)


def _in_turn(add: _Add, players: int) -> _Add:
    """For a kernel that gives either the players' values or the pairs'."""

    def both(columns: Floats, paired: bool, totals: Floats) -> None:
        add(columns, False, totals[:players])
        if paired and players > 1:
            add(columns, True, totals[players:])

    return both


class _Histograms:
    """Histograms of the background: made on first use, and kept while there is room."""

    def __init__(self, plan: Plan, columns: Floats, fold: Ints, mass: Floats) -> None:
        self._plan, self._background = plan, (columns, fold, mass)
        self._kept: dict[int, interventional_masks.Histogram] = {}
        self._idle: dict[int, interventional_masks.MaskWorkspace] = {}
        self._room, self._lock = _KEPT_COUNTS, threading.Lock()

    def add(self, trees: Ints, columns: Floats, paired: bool, totals: Floats) -> None:
        key = int(trees[0])
        histogram = self._kept.get(key)
        if histogram is None:
            histogram = interventional_masks.count_background(self._plan, trees, *self._background)
        with self._lock:
            if key not in self._kept and histogram.counts.size <= self._room:
                self._kept[key] = histogram
                self._room -= histogram.counts.size
        # For a lone row, making a workspace is a third of the work. No two threads can pop it.
        lone = totals.shape[2] == 1 and not paired and totals.size <= _MOST_IDLE_TOTALS
        workspace = self._idle.pop(key, None) if lone else None
        job = self._plan, trees, histogram
        workspace = workspace or interventional_masks.workspace_for(*job, paired, totals)
        interventional_masks.add(*job, columns, paired, totals, workspace)
        if lone:
            self._idle[key] = workspace
