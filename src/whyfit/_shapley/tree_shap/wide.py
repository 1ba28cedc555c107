"""Interventional TreeSHAP for forests that test tens of thousands of inputs.

The kernels keep sums for every player, fold and row of a block, which for a forest on words would
take gigabytes. Values add up over trees, and a few trees test far fewer inputs than all do. So the
trees are taken a few at a time, each lot with its own inputs and players.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._shapley.tree_shap.game import TreeGame, interventional_game
from whyfit._shapley.tree_shap.plan import Plan, plans_by_score
from whyfit._trees.ensemble import LEAF, Trees

_MOST_INPUTS = 4_096  # of one lot, unless a single tree tests more
_SUMS_AT_ONCE = 2**22


class _Lot(NamedTuple):
    plan: Plan
    inputs: Ints
    players: Ints


@dataclass(frozen=True)
class WideGame:
    """Stands for a `TreeGame`. A lot's own game is made when needed, since it copies its inputs."""

    players: int
    lots: list[_Lot]
    background: Floats
    weights: Floats | None
    fold: Ints
    fold_sizes: Floats

    def rows_per_batch(self, paired: bool) -> int:
        return max(1, _SUMS_AT_ONCE // (self.players * len(self.fold_sizes)))

    def sums(self, inputs: Floats, paired: bool) -> Floats:
        """``[folds, players, rows]``. There are no pairs."""
        totals = np.zeros((len(self.fold_sizes), self.players, len(inputs)))
        for plan, own, players in self.lots:
            background = self.background[:, own]
            game = interventional_game(
                plan, len(players), background, weights=self.weights, fold=self.fold
            )
            totals[:, players] += game.sums(inputs[:, own], False)
        return totals


def game_of(
    trees: Trees,
    plan: Plan,
    players: Ints,
    background: Floats,
    weights: Floats | None,
    fold: Ints | None,
) -> TreeGame | WideGame:
    """For trees with one score, whose `plan` it is. `players` gives each input's, from 0 on."""
    count = int(players.max()) + 1
    if len(players) <= _MOST_INPUTS:
        return interventional_game(plan, count, background, weights=weights, fold=fold)
    lots, first, tested = [], 0, set[int]()
    for tree in range(len(trees.score)):
        own = set(trees.feature[trees.starts[tree] : trees.starts[tree + 1]].tolist())
        if tree > first and len(tested | own) > _MOST_INPUTS:
            lots.append(_lot(trees, first, tree, players))
            first, tested = tree, set()
        tested |= own
    lots.append(_lot(trees, first, len(trees.score), players))
    fold = np.zeros(len(background), np.int64) if fold is None else fold
    sizes = np.bincount(fold, None if weights is None else weights / weights.mean())
    lots = [lot for lot in lots if len(lot.inputs)]
    return WideGame(count, lots, background, weights, fold, sizes.astype(np.float64))


def _lot(trees: Trees, first: int, last: int, players: Ints) -> _Lot:
    start = trees.starts[first]
    nodes = slice(start, trees.starts[last])
    feature = trees.feature[nodes]
    inputs = np.unique(feature[feature != LEAF])
    playing, player = np.unique(players[inputs], return_inverse=True)
    own = trees._replace(
        starts=trees.starts[first : last + 1] - start,
        score=trees.score[first:last],
        feature=np.where(feature == LEAF, LEAF, np.searchsorted(inputs, feature)).astype(np.int32),
        right=np.maximum(trees.right[nodes] - start, 0),
        **{
            name: getattr(trees, name)[nodes]
            for name in ("threshold", "missing_left", "bitset", "value", "cover")
        },
    )
    return _Lot(plans_by_score(own, player)[0], inputs, playing)
