"""Random trees in the common format, and their games played out from the definitions."""

import itertools
import math

import numpy as np

from whyfit._trees.ensemble import LEAF, LinkedNodes, assemble

LEVELS = 40  # more than one word of bits


def random_trees(rng, inputs, count, depth, *, scores=1, empty=0.0):
    """Ragged trees. Input 0 is a category; `empty` is the share of leaves with no cover."""
    nodes, words = [], []

    def grow(room):
        at = len(nodes)
        nodes.append(None)
        if room == 0 or rng.random() < 0.15:
            cover = 0.0 if rng.random() < empty else rng.uniform(0.01, 5)
            nodes[at] = (LEAF, 0.0, False, 0, 0, rng.normal(), cover, -1)
            return at
        feature, bitset = rng.integers(inputs), -1
        if feature == 0:
            bitset = len(words)
            words.extend(rng.integers(2**32, size=2))
        left, right = grow(room - 1), grow(room - 1)
        cover = nodes[left][6] + nodes[right][6]
        threshold = rng.integers(-3, 3) / 2
        nodes[at] = (feature, threshold, rng.random() < 0.5, left, right, 0.0, cover, bitset)
        return at

    roots = np.array([grow(depth) for _ in range(count)])
    linked = LinkedNodes(roots, *map(np.array, zip(*nodes, strict=True)), np.array(words))
    return assemble(linked, np.arange(count) % scores, rng.normal(size=scores))


def random_rows(rng, count, inputs):
    """Rows with ties at the thresholds, gaps and infinities."""
    rows = rng.integers(-4, 5, (count, inputs)) / 2
    rows[np.abs(rows) == 2] *= np.inf
    rows[:, 0] = rng.integers(LEVELS, size=count)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows


def _left(trees, node, x):
    if trees.bitset[node] < 0:
        left = x <= trees.threshold[node]
    else:
        code = np.nan_to_num(x).astype(int)
        left = trees.words[trees.bitset[node] + code // 32] >> code % 32 & 1 == 1
    return np.where(np.isnan(x), trees.missing_left[node], left)


def expected_scores(trees, rows, known=None):
    """Scores [rows, scores]. At a split on an input that is not known, children go by cover."""

    def mean(node):
        feature = trees.feature[node]
        if feature == LEAF:
            return trees.value[node]
        left, right = node + 1, trees.right[node]
        if known is None or known[feature]:
            return np.where(_left(trees, node, rows[:, feature]), mean(left), mean(right))
        if trees.cover[node] == 0:
            return 0.0
        return (trees.cover[left] * mean(left) + trees.cover[right] * mean(right)) / trees.cover[
            node
        ]

    totals = np.tile(trees.base, (len(rows), 1))
    for root, score in zip(trees.starts, trees.score, strict=False):
        totals[:, score] += mean(root)
    return totals


def tree_path_game(trees, rows, players):
    """Every coalition's value [rows, 2**players]; `players` gives each input's player."""
    masks = range(2 ** (max(players) + 1))
    known = [[mask >> int(player) & 1 for player in players] for mask in masks]
    return np.hstack([expected_scores(trees, rows, inputs) for inputs in known])


def interactions_of_game(values):
    """[rows, players, players] from the definition: half of each pair's index off the diagonal."""
    from oracles import shapley_of_game

    count = values.shape[1].bit_length() - 1
    matrix = np.zeros((len(values), count, count))
    for i, j in itertools.permutations(range(count), 2):
        for mask in range(2**count):
            if not mask & (1 << i | 1 << j):
                both = values[:, mask | 1 << i | 1 << j] + values[:, mask]
                single = values[:, mask | 1 << i] + values[:, mask | 1 << j]
                weight = 2 * (count - 1) * math.comb(count - 2, mask.bit_count())
                matrix[:, i, j] += (both - single) / weight
    matrix[:, range(count), range(count)] = shapley_of_game(values) - matrix.sum(axis=2)
    return matrix
