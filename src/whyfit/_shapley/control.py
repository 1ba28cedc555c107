"""A control variate for a model that is a curve over sums: the exact Shapley values of the sums.

Between a row and a background row the curve is nearly a straight line, though its slope differs
from one background row to the next. So the background is cut into a few strata of like scores, and
each stratum gets slopes of its own. The game is then the sum of two:

- the slopes times the scores, whose values TreeSHAP gives exactly, on all of the background;
- the *remainder*, which is sampled like any other game, but varies several times less.

The sum is right for any slopes, so poor ones only leave a larger error, and the error shows it.
Strata depend on the scores alone and slopes are linear in the curve, so the values of the classes
of one model still add up to zero.
"""

import hashlib
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._estimates import deal, standard_error, unit_of
from whyfit._masking.background import Background
from whyfit._masking.game import Game
from whyfit._masking.interventional import StructureGame
from whyfit._parallel import on_blas_threads, spans
from whyfit._predictor.structure import Structure
from whyfit._settings import rows_per_batch
from whyfit._shapley.kept import fingerprint, remembered
from whyfit._shapley.request import Request
from whyfit._shapley.tree_shap.game import KEPT_BYTES, TreeGame, interventional_game, kernel_costs
from whyfit._shapley.tree_shap.plan import plans_by_score
from whyfit._shapley.tree_shap.prepared import with_terms

_HALVINGS = 3  # into eight strata; sixteen gain 3% more
_REPLICATES = 4  # of each stratum, where even the pool is a sample and so has an error
_PILOTS = 128  # mixtures on which a row's slopes are measured
_REACH = 0.6  # of a difference either way, in mean deviations of those from their line

# The pool is as much of the background as takes about a second to count, and fits the memory.
_POOL_SPLITS, _POOL_CELLS, _SMALLEST_POOL = 2**29, 2**22, 4096
_CYCLES_PER_TREE = 1e5  # for a row. Beyond that, more draws would serve better.


@dataclass(frozen=True)
class _Strata:
    """The background, ready for TreeSHAP by stratum. Nothing here depends on the curve."""

    pool: Background
    scores: Floats  # [pool, k]
    centres: Floats  # [strata, k]
    fold: Ints  # [pool]: the replicate times the number of strata, plus the stratum
    games: list[TreeGame]  # [k]
    pilots: Floats  # [pilots, inputs]: of some of the pool's rows
    pilot_scores: Floats  # [pilots, k]
    known: Bools  # [pilots, inputs]: which of them the explained row replaces
    chances: Floats  # [pilots, 1]: with which each player was chosen for that

    @property
    def kept_bytes(self) -> int:
        return sum(game.kept_bytes for game in self.games)


def _nearest(centres: Floats, scores: Floats) -> Ints:
    unit = unit_of(centres)
    distances = [(((scores - centre) / unit) ** 2).sum(axis=1) for centre in centres]
    return np.asarray(np.argmin(distances, axis=0))


def _centres(scores: Floats, shares: Floats) -> Floats:
    """Of the cells that come from cutting each cell at its mean, across its longest axis."""
    cells = [np.arange(len(scores))]
    for _ in range(_HALVINGS):
        halves = []
        for rows in cells:
            moves = scores[rows] - np.average(scores[rows], 0, shares[rows])
            moves /= unit_of(moves)
            beyond = moves @ np.linalg.eigh((moves.T * shares[rows]) @ moves)[1][:, -1] > 0
            halves += [rows[beyond], rows[~beyond]]
        cells = [rows for rows in halves if len(rows)]
    centres = np.array([np.average(scores[rows], 0, shares[rows]) for rows in cells])
    return np.asarray(centres[np.unique(_nearest(centres, scores))])


def _stratify(request: Request, structure: Structure) -> _Strata | None:
    """None if TreeSHAP on enough of the background would cost too much."""
    whole, trees, owner = request.background, structure.trees, structure.inputs.owner
    players, count = request.players.of_column[owner], len(request.players)
    size = min(_POOL_SPLITS // max(1, len(trees.feature) // 2), _POOL_CELLS // max(1, len(owner)))
    if size < min(len(whole), _SMALLEST_POOL):
        return None
    random = np.random.default_rng([request.seed, 11])
    pool, plans = whole.sample(size, int(random.integers(2**32))), plans_by_score(trees, players)
    replicates = _REPLICATES if pool.is_sampled else 1
    costs = (kernel_costs(plan, len(pool), True, replicates << _HALVINGS) for plan in plans)
    if sum(np.minimum(*own).sum() for own in costs) > _CYCLES_PER_TREE * len(trees.score):
        return None
    inputs, scores = (
        np.array(structure.inputs.of(pool.rows), order="F"),
        structure.scores(pool.rows),
    )
    centres = _centres(scores, pool.shares)
    fold = deal(len(pool), replicates, request.seed) * len(centres) + _nearest(centres, scores)
    games, room = [], KEPT_BYTES // len(plans)
    for at, plan in enumerate(plans):
        game = interventional_game(plan, count, inputs, weights=pool.weights, room=room, fold=fold)
        games.append(with_terms(game, structure, at, players, pool)[0])
    # Each size of coalition is as likely as any other, as in the Shapley value.
    pilots, chances = random.choice(len(pool), _PILOTS, p=pool.shares), np.arange(0.5, _PILOTS)
    chances = chances[:, None] / _PILOTS
    known = (random.random((_PILOTS, count)) < chances)[:, players]
    return _Strata(
        pool, scores, centres, fold, games, inputs[pilots], scores[pilots], known, chances
    )


def _sums_digest(structure: Structure) -> Hashable:
    """Equal for the labels of a model that differ only in their curves."""
    parts = (*structure.trees, structure.weights, structure.intercept, structure.inputs.owner)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()


class Straight(NamedTuple):
    """The part of some rows' values that needs no draws."""

    values: Floats  # [rows, players]
    std_error: Floats  # 0 unless the pool is a sample
    rows: Floats  # as a `Remainder` takes them


class Control:
    """The strata, with the curve that one label puts over them."""

    def __init__(self, structure: Structure, strata: _Strata) -> None:
        self.structure, self.strata, self.pool = structure, strata, strata.pool
        answers, shares = structure.link.apply(strata.scores), strata.pool.shares
        self.baseline = float(strata.pool.mean(answers))
        self._shares = np.bincount(strata.fold, shares)
        self._answers = np.bincount(strata.fold, shares * answers)
        self._replicate, self._stratum = np.divmod(
            np.arange(len(self._shares)), len(strata.centres)
        )
        self._range = strata.scores.min(axis=0), strata.scores.max(axis=0)

    def straight(self, rows: Floats, prediction: Floats) -> Straight:
        """Values that add up to the prediction less `baseline`, and leave the remainder nothing."""
        games, found = self.strata.games, []
        numbers = 4 * len(games) * len(self._shares) * games[0].players
        at_once = min(rows_per_batch(numbers), *(game.rows_per_batch(False) for game in games))
        for batch in spans(len(rows), at_once):
            inputs = self.structure.inputs.of(rows[batch])
            sums = np.array([game.sums(inputs, False) for game in games]) / len(self.pool)
            each = zip(inputs, np.moveaxis(sums, -1, 0), prediction[batch], strict=True)
            found += on_blas_threads(lambda own: self._of_row(*own), each)
        values, error, carried = map(np.array, zip(*found, strict=True))
        return Straight(values, error, np.hstack([rows, carried]))

    def _of_row(self, inputs: Floats, sums: Floats, prediction: float) -> tuple[Floats, ...]:
        """`sums` ``[k, folds, players]`` are each fold's part of the scores' Shapley values."""
        sums, scores = sums.copy(), self.structure.scores_of_inputs(inputs[None])[0]
        slopes = self._slopes(inputs, scores)
        by_fold = np.einsum("kfp,fk->fp", sums, slopes[self._stratum])
        # What the straight lines miss of the whole change is spread over the players that act.
        spread = np.abs(sums).sum(axis=(0, 1)) if sums.any() else np.ones(sums.shape[2])
        spread /= spread.sum()
        by_fold += np.outer(self._shares * prediction - self._answers - by_fold.sum(axis=1), spread)
        error: Floats = np.zeros(len(spread))
        if self.pool.is_sampled:
            member = self._replicate == np.arange(_REPLICATES)[:, None]
            sizes, fraction = member @ self._shares, len(self.pool) / self.pool.population
            means = member @ by_fold / sizes[:, None]
            error = standard_error(means, sizes=sizes, fraction=fraction, widen="tails")
        carried = np.concatenate([[prediction], scores, spread, slopes.ravel()])
        return by_fold.sum(axis=0), error, carried

    def _slopes(self, inputs: Floats, scores: Floats) -> Floats:
        """``[strata, k]``: the curve's mean slope where the row's mixtures with a stratum lie.

        They lie about the line from its centre to the row, and the pilots show how far about. Wide
        differences over that cloud also serve for a curve that goes up in steps.
        """
        strata, link = self.strata, self.structure.link
        mixed = self.structure.scores_of_inputs(np.where(strata.known, inputs, strata.pilots))
        off = mixed - strata.pilot_scores + strata.chances * (strata.pilot_scores - scores)
        cloud = strata.chances * scores + (1 - strata.chances) * strata.centres[:, None] + off
        # The curve need have no value beyond the scores that the model gives.
        seen = np.vstack([*self._range, mixed, scores])
        low, high = seen.min(axis=0), seen.max(axis=0)
        cloud, slopes = cloud.clip(low, high), np.zeros(strata.centres.shape)
        for at, reach in enumerate(np.abs(off).mean(axis=0) * _REACH):
            ends = np.array([cloud, cloud])
            ends[..., at] = (cloud[..., at] + [[[-reach]], [[reach]]]).clip(low[at], high[at])
            with np.errstate(all="ignore"), suppress(ValueError):
                below, above = link.apply(ends).sum(axis=2)
                slopes[:, at] = (above - below) / (ends[1, ..., at] - ends[0, ..., at]).sum(axis=1)
        return np.where(np.isfinite(slopes), slopes, 0.0)


def control_for(request: Request, structure: Structure) -> Control | None:
    """None where there is no curve, or where the control would cost more than it saves."""
    if structure.link.is_identity or structure.joint:
        return None
    background = fingerprint(request.model, request.background)
    key = "strata", _sums_digest(structure), background, request.seed
    strata = remembered(request, key, lambda: _stratify(request, structure))
    if strata is None:
        return None
    with np.errstate(all="ignore"), suppress(ValueError):  # a row of the pool may have no answer
        control = Control(structure, strata)
        return control if np.isfinite(control.baseline) else None
    return None


class Remainder(Game):
    """The game less its straight part. The empty coalition and the full one are worth nothing.

    Its rows come from `Control.straight`. After its cells, each carries its prediction, its scores,
    how the rest of its change was spread, and its slopes.
    """

    separable = True

    def __init__(self, game: StructureGame, control: Control) -> None:
        self.game, self.players, self.cost = game, game.players, game.cost
        self.sizes, self.shares, self.population = game.sizes, game.shares, game.population
        self.baselines = np.zeros(len(game.sizes))
        self._scores = control.structure.scores(game.background)
        self._stratum = _nearest(control.strata.centres, self._scores)
        self._cuts = np.cumsum([len(game.of_column), 1, self._scores.shape[1], game.players])

    def draw_error(self, by_panel: Floats) -> Floats:
        return self.game.draw_error(by_panel)

    def idle(self, row: Floats) -> Bools:
        cells, _, _, spread, _ = np.split(row, self._cuts)
        return np.asarray(self.game.idle(cells) & (spread == 0))

    def values(self, rows: Floats, present: Bools) -> Floats:
        cells, prediction, scores, spread, slopes = np.split(rows, self._cuts, axis=1)
        game, slopes = self.game, slopes.reshape(len(rows), -1, scores.shape[1])[:, self._stratum]
        worth = game.values(np.ascontiguousarray(cells), present, slopes)
        for row, own in enumerate(slopes):
            own = np.ascontiguousarray(own)
            first = game.baselines - game.by_panel((own * self._scores).sum(axis=1))
            last = prediction[row] - game.by_panel((own * scores[row]).sum(axis=1))
            worth[row] -= first[:, None] + (last - first)[:, None] * (present @ spread[row].copy())
        return worth
