"""TreeSHAP made ready: all the work that does not depend on the rows to explain, done once.

Shapley values of a sum are the sum of its parts' values, so any linear terms beside the trees, such
as an offset, are one more part of the game. Each score has a game of its own, and gets the values
that it would get alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._estimates import unit_of
from whyfit._masking.background import Background
from whyfit._parallel import on_threads
from whyfit._predictor.structure import Structure
from whyfit._shapley.joint_shap.parts import Growth, parts_of
from whyfit._shapley.tree_shap.game import (
    KEPT_BYTES,
    Part,
    TreeGame,
    interventional_game,
    kernel_costs,
    path_dependent_game,
)
from whyfit._shapley.tree_shap.plan import Plan, fill_matrices

# The default background is thinned if one row would take more CPU cycles than this.
_AFFORDABLE_CYCLES = 3e7
_SAMPLE_SIZES = (2000, 1000, 500, 200, 100)
_FOLDS = 12  # that a sample is usually dealt into
_TABLE_NUMBERS = 2**23  # 64 MB


class Score(NamedTuple):
    game: TreeGame
    baseline: float
    background: Background | None  # None for path-dependent values
    size: float  # of the parts, signs aside, with which their rounding scales

    @property
    def is_sampled(self) -> bool:
        return self.background is not None and self.background.is_sampled

    def fill(self, inputs: Floats, values: Floats, error: Floats | None) -> Floats:
        """Fill ``[n, d]``, or ``[n, d, d]`` with interactions. Returns what they add up to."""
        game = self.game
        sums, mass = game.sums(inputs, values.ndim == 3), float(game.fold_sizes.sum())
        # Fold by fold, since NumPy's order of summation depends on the size of the batch.
        total = reduce(np.add, sums)
        _fill_means(total, mass, values)
        if error is not None and self.background is not None and self.is_sampled:
            # How far apart the folds' own values lie shows the error of their mean.
            folds = self.background.running_mean(unit_of(self.size))
            for of_fold, count in zip(sums, game.fold_sizes, strict=True):
                _fill_means(of_fold, count, error)
                folds.add(error[None].copy(), count)
            error[:] = folds.std_error
        by_row = np.ascontiguousarray(total[: game.players].T)
        return np.asarray(self.baseline + by_row.sum(axis=1) / mass)


def _fill_means(sums: Floats, size: float, out: Floats) -> None:
    """From sums ``[cells, rows]`` over `size` background rows: of players, then of any pairs."""
    if out.ndim == 2:
        np.divide(sums.T, size, out=out)
    else:
        shapley, indices = np.split(np.ascontiguousarray(sums), [out.shape[1]])
        fill_matrices(shapley, indices, float(size), out)


@dataclass(frozen=True)
class TreeShap:
    """Gives the values of any rows, without the model. Threads can share it, and it pickles."""

    scores: tuple[Score, ...]
    is_tabulated: bool = False

    @property
    def baseline(self) -> Floats:
        return np.array([score.baseline for score in self.scores])

    @property
    def kept_bytes(self) -> int:
        """Roughly what it holds beside the plans."""
        tables = 16 * _TABLE_NUMBERS * any(score.game.with_tables for score in self.scores)
        return tables + sum(score.game.kept_bytes for score in self.scores)

    def tabulated(self) -> "TreeShap":
        """The same, but quicker for a row on its own. No bit of any result changes."""
        room = _TABLE_NUMBERS // len(self.scores)
        scores = on_threads(lambda own: own._replace(game=own.game.tabulated(room)), self.scores)
        return TreeShap(tuple(scores), is_tabulated=True)

    def values(self, inputs: Floats) -> tuple[Floats, Floats | None]:
        """Values ``[n, d, k]`` of the inputs ``[n, inputs]``, and errors if anything is sampled."""
        values = np.empty((len(self.scores), len(inputs), self.scores[0].game.players))
        error = np.zeros(values.shape) if any(own.is_sampled for own in self.scores) else None
        for at, score in enumerate(self.scores):
            score.fill(inputs, values[at], None if error is None else error[at])
        return values.transpose(1, 2, 0), None if error is None else error.transpose(1, 2, 0)


def affordable_size(plan: Plan, size: int, joint: Growth) -> int:
    """How many of `size` background rows to use. It does not depend on the rows to explain."""
    whole = np.minimum(*kernel_costs(plan, size, sampled=False)).sum() + joint.at(size)
    if whole <= _AFFORDABLE_CYCLES:
        return size
    for sample in _SAMPLE_SIZES:
        cost = np.minimum(*kernel_costs(plan, sample, sampled=True)).sum() + joint.at(
            sample, _FOLDS
        )
        if cost <= _AFFORDABLE_CYCLES:
            break
    return sample if 2 * cost <= whole else size


def by_covers(
    structure: Structure,
    plans: Sequence[Plan],
    players: Ints,
    count: int,
    data: Background,
    paired: bool,
) -> TreeShap:
    """Path-dependent TreeSHAP. Terms have no training counts, so they are measured from `data`.

    `players` gives the player of each input, and `count` how many players there are.
    """
    scores = []
    for at, plan in enumerate(plans):
        game = path_dependent_game(plan, count, paired)
        game, mean = with_terms(game, structure, at, players, data)
        scores.append(Score(game, plan.mean + mean, None, game.size + structure.size))
    return TreeShap(tuple(scores))


def by_backgrounds(
    structure: Structure,
    plans: Sequence[Plan],
    players: Ints,
    count: int,
    backgrounds: Sequence[Background],
    seed: int,
) -> tuple[TreeShap, dict[int, Floats]]:
    """Interventional TreeSHAP, with a background for each score; equal sizes mean the same one.

    Also returns the backgrounds' scores by size, with which to check them against the model.
    """
    rows = {len(background): background.rows for background in backgrounds}
    inputs = {size: np.array(structure.inputs.of(own), order="F") for size, own in rows.items()}
    sums, scores = {size: structure.scores(own) for size, own in rows.items()}, []
    for at, (plan, background) in enumerate(zip(plans, backgrounds, strict=True)):
        own, dealer = inputs[len(background)], seed if background.is_sampled else None
        room = KEPT_BYTES // len(plans)
        game = interventional_game(plan, count, own, dealer, background.weights, room)
        game = with_terms(game, structure, at, players, background)[0]
        game = _with_joint(game, structure, at, players, background, own)
        baseline = float(background.mean(sums[len(background)][:, at].copy()))
        scores.append(Score(game, baseline, background, game.size + structure.size))
    return TreeShap(tuple(scores)), sums


def _with_joint(
    game: TreeGame,
    structure: Structure,
    score: int,
    players: Ints,
    background: Background,
    inputs: Floats,
) -> TreeGame:
    """The game with a score's joint terms as more parts. `inputs` are the background's."""
    if not structure.joint:
        return game
    fold, mass = np.broadcast_to(game.fold, len(inputs)), background.shares * game.fold_sizes.sum()
    parts = parts_of(structure.joint, score, players, game.players, inputs, fold, mass)
    size = game.size + sum(float(terms.sizes(inputs).max()) for terms in structure.joint)
    return replace(game, parts=[*game.parts, *(Part(*part) for part in parts)], size=size)


def with_terms(
    game: TreeGame, structure: Structure, score: int, players: Ints, background: Background
) -> tuple[TreeGame, float]:
    """The game with a score's linear terms as one more part, and their mean.

    As in LinearSHAP, a term gives its player the distance from its mean, and nothing to any pair.
    """
    used, intercept = np.flatnonzero(structure.weights[:, score]), float(structure.intercept[score])
    if not len(used):
        return game, intercept
    slopes, inputs, rows = structure.weights[used, score], structure.inputs, background.rows
    terms = np.vstack([inputs.of(rows[at])[:, used] * slopes for at in inputs.batches(len(rows))])
    # About the first row, so that a term that never varies gets exactly nothing.
    origin, sizes = terms[0].copy(), game.fold_sizes
    sums = np.zeros((len(sizes), len(used)))
    moves = (terms - origin) * (background.shares * sizes.sum())[:, None]
    np.add.at(sums, np.broadcast_to(game.fold, len(rows)), moves)
    add = partial(_add_terms, used, players[used], slopes, origin, sizes, sums.T)
    size = abs(intercept) + np.abs(terms).sum(axis=1).max()
    game = replace(game, parts=[*game.parts, Part(add, sums.size)], size=size)
    return game, intercept + float(background.mean(terms).sum())


def _add_terms(
    used: Ints,
    players: Ints,
    slopes: Floats,
    origin: Floats,
    sizes: Floats,
    sums: Floats,
    columns: Floats,
    paired: bool,
    totals: Floats,
) -> None:
    """`sums` ``[terms, folds]`` are the background's terms less `origin`, in folds of `sizes`."""
    own = slopes[:, None] * columns[used] - origin[:, None]
    for fold, size in enumerate(sizes):
        np.add.at(totals[:, fold], players, size * own - sums[:, [fold]])
