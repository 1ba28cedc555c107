"""Exact Shapley values and interactions of trees, checked against the model's own predictions."""

import hashlib
from collections.abc import Callable, Hashable
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._attribution.request import Request, Shares
from whyfit._checks import Notes
from whyfit._kernels.trees import games, quadrature, splits, walk
from whyfit._kernels.trees.matrices import fill_matrices
from whyfit._model.structure import TreeModel, Unreadable, require_agreement
from whyfit._parallel import spans, track
from whyfit._removal.background import Background
from whyfit._removal.spread import unit_of
from whyfit._settings import rows_per_batch

T = TypeVar("T")

# The default background is thinned if one row would take more CPU cycles than this.
_AFFORDABLE_CYCLES = 3e7
_SAMPLE_SIZES = (2000, 1000, 500, 200, 100)
_KEPT = 4  # plans and games, for one predictor


class _Prepared(NamedTuple):
    game: games.Game
    baseline: float


def values(request: Request) -> Shares:
    """Shapley values ``[n, d]``. Raises `Unreadable` if the trees cannot give them."""
    return _shares(request, paired=False)


def pairs(request: Request) -> Shares:
    """Interaction values ``[n, d, d]``. Raises `Unreadable` if the trees cannot give them."""
    return _shares(request, paired=True)


def _shares(request: Request, paired: bool) -> Shares:
    model, rows, players = request.model, request.table.values, len(request.players)
    structure = model.read_trees()
    if not structure.link.is_identity:
        raise Unreadable(f"its trees do not add up in {model.units} units", expected=True)
    notes = Notes()
    background, (game, baseline) = _prepare(request, structure, paired, notes)
    shape = (len(rows), players, players) if paired else (len(rows), players)
    shares, prediction = np.empty(shape), np.empty(len(rows))
    sampled = background is not None and background.is_sampled
    error: Floats | None = np.empty(shape) if sampled else None
    sizes, size_of_all = game.fold_sizes, int(game.fold_sizes.sum())
    at_once = min(game.rows_per_batch(paired), rows_per_batch(16 * len(structure.inputs.owner)))
    for batch in track(spans(len(rows), at_once), "Tree Shapley values"):
        inputs, prediction[batch] = structure.inputs.of(rows[batch]), model.predict(rows[batch])
        sums = game.sums(inputs, paired)
        # The values add up to the trees' own score, so this checks the reader and the kernel.
        ours = baseline + sums[:, :players].sum(axis=(0, 1)) / size_of_all
        require_agreement(ours, prediction[batch], structure.precision, structure.size)
        # Fold by fold, since NumPy's order of summation depends on the size of the batch.
        _fill_means(reduce(np.add, sums), size_of_all, shares[batch])
        if background is not None and error is not None:
            unit = unit_of(structure.size)
            variance = _variance(sums, sizes, shares[batch], unit)
            error[batch] = unit * background.error_of_mean(variance, len(sizes) - 1)
    # Only now, since a route that fails its check must leave no note behind.
    for note in notes:
        model.notes.add(note)
    if background is not None and error is not None:
        background.allow_for_rare_values(error, model, request.players)
    size = None if background is None else len(background)
    return Shares(shares, error, np.full(len(rows), baseline), prediction, size)


def _fill_means(sums: Floats, size: float, out: Floats) -> None:
    """From sums ``[cells, rows]`` over `size` background rows: of players, then of any pairs."""
    if out.ndim == 2:
        np.divide(sums.T, size, out=out)
    else:
        shapley, indices = np.split(np.ascontiguousarray(sums), [out.shape[1]])
        fill_matrices(shapley, indices, float(size), out)


def _variance(sums: Floats, sizes: Ints, mean: Floats, unit: Floats) -> Floats:
    """Of one background row's values in that `unit`, from how far apart the folds lie."""
    own, squares = np.empty(mean.shape), np.zeros(mean.shape)
    for fold, size in enumerate(sizes):
        _fill_means(sums[fold], size, own)
        squares += size * ((own - mean) / unit) ** 2
    return squares / (len(sizes) - 1)


def _prepare(
    request: Request, structure: TreeModel, paired: bool, notes: Notes
) -> tuple[Background | None, _Prepared]:
    model, trees, count = request.model, structure.trees, len(request.players)
    players = request.players.of_column[structure.inputs.owner]

    def by_covers() -> _Prepared:
        plan = splits.plan(quadrature.gate_empty_splits(trees), players)
        return _Prepared(games.tree_path(plan, count, paired), plan.mean)

    if request.removal == "tree_path":
        return None, _remembered(request, ("tree_path", paired), by_covers)

    plan = _remembered(request, "plan", lambda: splits.plan(trees, players))
    background = request.background
    if background.is_default:
        background = background.affordable(_affordable(plan, len(background)), request.seed, notes)
    rows, seed = background.rows, request.seed if background.is_sampled else None

    def by_background() -> _Prepared:
        inputs = structure.inputs.of(rows)
        ours = walk.scores(trees, inputs)[:, 0]
        require_agreement(ours, model.predict(rows), structure.precision, structure.size)
        return _Prepared(games.interventional(plan, count, inputs, seed), float(ours.mean()))

    contents = "data" if rows is model.data else hashlib.sha256(rows.tobytes()).digest()
    return background, _remembered(request, (contents, seed), by_background)


def _affordable(plan: splits.Plan, size: int) -> int:
    """How many of `size` background rows to use. It does not depend on the rows to explain."""
    whole = games.interventional_cost(plan, size, sampled=False)
    if whole <= _AFFORDABLE_CYCLES:
        return size
    for sample in _SAMPLE_SIZES:
        cost = games.interventional_cost(plan, sample, sampled=True)
        if cost <= _AFFORDABLE_CYCLES:
            break
    return sample if 2 * cost <= whole else size


def _remembered(request: Request, what: Hashable, make: Callable[[], T]) -> T:
    """Keep the few things that were used last, so that the next call on the predictor is quick."""
    model = request.model
    key = (model.units, model.position, request.players.of_column.tobytes(), what)
    kept = model.cache.get("tree games", {})
    found: T = kept[key] if key in kept else make()
    # A new dictionary each time, since other threads may be reading the old one.
    others = [item for item in model.cache.get("tree games", {}).items() if item[0] != key]
    model.cache["tree games"] = dict([*others, (key, found)][-_KEPT:])
    return found
