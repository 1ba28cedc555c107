"""What a tree reader returns, and the pieces that readers share."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._kernels.trees.ensemble import LEAF, LinkedNodes, Trees, assemble
from whyfit._model.readers.coding import Coding
from whyfit._model.structure import Unreadable


class Reading(NamedTuple):
    """All of a model's trees, over the columns that its library receives."""

    nodes: LinkedNodes  # `value` is [nodes], or [nodes, scores] if each leaf has every score
    score: Ints | None  # the score that each tree adds to; None if each leaf has every score
    base: Floats  # [scores]
    coding: Coding
    sums: Literal["raw", "probability"] = "raw"  # the units in which the trees add up
    precision: float = 1e-9

    def combined(self, mix: Floats) -> Trees:
        """Trees whose scores are ``scores @ mix``."""
        nodes, base = self.nodes, self.base @ mix
        if self.score is None:
            return _one_copy_per_score(nodes, [nodes.value.dot(weights) for weights in mix.T], base)
        # Each of the library's scores feeds at most one of ours.
        weight, score = mix.sum(axis=1)[self.score], np.abs(mix).argmax(axis=1)[self.score]
        kept = weight != 0
        trees = assemble(nodes._replace(roots=nodes.roots[kept]), score[kept], base)
        return trees._replace(value=trees.value * np.repeat(weight[kept], np.diff(trees.starts)))


def _one_copy_per_score(nodes: LinkedNodes, values: list[Floats], base: Floats) -> Trees:
    parts = [
        assemble(nodes._replace(value=value), np.full(len(nodes.roots), score), base)
        for score, value in enumerate(values)
    ]
    if len(parts) == 1:
        return parts[0]
    size = parts[0].starts[-1]
    per_node = ("score", "feature", "threshold", "missing_left", "bitset", "value", "cover")
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in per_node}
    shifts = size * np.arange(len(parts), dtype=np.int32)[:, None]
    starts = np.append(parts[0].starts[:-1] + shifts, size * len(parts)).astype(np.int32)
    return parts[0]._replace(starts=starts, right=(parts[0].right + shifts).ravel(), **joined)


def first_nodes(sizes: Sequence[int] | Ints) -> tuple[Ints, Ints]:
    """Where each tree starts once all are joined, and that offset for every node."""
    if len(sizes) == 0:
        raise Unreadable("it has no trees")
    roots = np.cumsum(sizes) - sizes
    return roots, np.repeat(roots, sizes)


def runs(lengths: Ints) -> Ints:
    """``0, 1, ..., length - 1`` for each length in turn."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


class CategorySets(NamedTuple):
    """Category nodes over compact codes, so that a code in the millions costs one bit."""

    bitset: Ints
    words: Ints
    codes: dict[int, Floats]  # for each input, the library's codes that some node lists, sorted

    def recode(self, inputs: Floats) -> None:
        """Turn whole numbers into their places in `codes`, in place; any other comes last."""
        for at, codes in self.codes.items():
            cells = inputs[:, at]
            place = np.searchsorted(codes, cells)
            listed = np.append(codes, np.nan)[place] == cells
            inputs[:, at] = np.where(np.isnan(cells), np.nan, np.where(listed, place, len(codes)))


def category_sets(feature: Ints, by_category: Bools, node: Ints, code: Ints) -> CategorySets:
    """Bitsets in which `node[i]` lists `code[i]`. Codes are from 0 to 2**32."""
    inputs = np.unique(feature[by_category])
    if len(inputs) and np.isin(feature[~by_category & (feature != LEAF)], inputs).any():
        raise Unreadable("its trees split one column both as a number and as a category")
    keys, place = np.unique((feature[node].astype(np.int64) << 32) + code, return_inverse=True)
    bounds = np.searchsorted(keys, np.arange(inputs.max(initial=0) + 2, dtype=np.int64) << 32)
    place = place - bounds[feature[node]]
    widths = np.diff(bounds)[feature[by_category]] // 32 + 1
    bitset = np.full(len(feature), -1)
    bitset[by_category] = np.cumsum(widths) - widths
    words = np.zeros(widths.sum(), np.uint32)
    np.bitwise_or.at(words, bitset[node] + (place >> 5), (1 << (place & 31)).astype(np.uint32))
    codes = (keys & 0xFFFFFFFF).astype(np.float64)
    return CategorySets(bitset, words, {at: codes[bounds[at] : bounds[at + 1]] for at in inputs})
