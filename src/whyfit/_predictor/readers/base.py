"""What the readers share: how a library codes its inputs, and the trees as it stores them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._predictor.joint import Joint
from whyfit._predictor.structure import Unreadable, one_copy_per_score
from whyfit._table import Column, Schema
from whyfit._trees.ensemble import LEAF, LinkedNodes, Trees, assemble

Lookup = Callable[[Any], float]


@dataclass(frozen=True)
class Coding:
    """What a library does to its input before the first tree sees it, in this order."""

    absent: float = 0.0  # what an entry that a sparse matrix lacks stands for
    labels: Mapping[int, Lookup] = field(default_factory=dict)  # columns that it codes by label
    single: bool = False  # whether it rounds to float32
    finish: Callable[[Floats], None] | None = None  # anything else, done in place

    def coder(self, schema: Schema) -> Callable[[Floats], Floats]:
        """A function from a matrix under `schema` to the inputs, which it leaves unchanged."""
        recoders = {}
        for at, column in enumerate(schema.columns):
            if at in self.labels or column.kind == "category":
                recoders[at] = _recoder(column, self.labels.get(at, _as_number))
            elif column.is_temporal:
                raise Unreadable(f"it takes the {column.kind}s of {column.name!r} as numbers")

        def code(values: Floats) -> Floats:
            with np.errstate(over="ignore"):
                inputs = values.astype(np.float32 if self.single else np.float64, order="C")
                inputs = inputs.astype(np.float64, copy=False)
                for at, recode in recoders.items():
                    cells = recode(values[:, at])
                    rounded = self.single and at not in self.labels
                    inputs[:, at] = cells.astype(np.float32) if rounded else cells
            if self.finish is not None:
                self.finish(inputs)
            return inputs

        return code


def by_position(labels: Iterable[Any]) -> Lookup:
    """Code a label by its place among `labels`, and any other as missing."""
    places = {label: float(place) for place, label in enumerate(labels)}
    return lambda label: places.get(label, math.nan)


def has_category_dtype(column: Column) -> bool:
    kind = type(column.dtype).__name__
    return kind in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")


def _as_number(label: Any) -> float:
    try:
        return float(label)
    except (TypeError, ValueError):  # the model refuses such a cell, or never looks at it
        return math.nan


def _recoder(column: Column, lookup: Lookup) -> Callable[[Floats], Floats]:
    if column.is_categorical:
        # scikit-learn's encoders take None for a label like any other, unlike NaN.
        gap = lookup(None) if column.gap == "none" else math.nan
        codes = np.array([*map(lookup, column.levels), gap])
        return lambda cells: codes[column.codes(cells)]

    def recode(cells: Floats) -> Floats:
        distinct, places = np.unique(cells, return_inverse=True)
        found = [cell if math.isnan(cell) else lookup(column.value(cell)) for cell in distinct]
        return np.asarray(np.array(found)[places])

    return recode


class ParsedTrees(NamedTuple):
    """All of a model's trees, over the columns that its library receives."""

    nodes: LinkedNodes  # `value` is [nodes], or [nodes, scores] if each leaf has every score
    score: Ints | None  # the score that each tree adds to; None if each leaf has every score
    base: Floats  # [scores]
    coding: Coding
    sums: Literal["raw", "probability"] = "raw"  # the units in which the trees add up
    precision: float = 1e-9
    joint: tuple[Joint, ...] = ()

    def combined(self, mix: Floats) -> Trees:
        """Trees whose scores are ``scores @ mix``."""
        nodes, base = self.nodes, self.base @ mix
        if self.score is None:
            first = np.zeros(len(nodes.roots), np.int32)
            return one_copy_per_score(
                [
                    assemble(nodes._replace(value=nodes.value.dot(weights)), first, [own])
                    for weights, own in zip(mix.T, base, strict=True)
                ]
            )
        if ((mix != 0).sum(axis=1) > 1).any():  # as for both labels of two classes
            trees = assemble(nodes, np.zeros(len(nodes.roots), np.int32), base[:1])
            every = mix[np.repeat(self.score, np.diff(trees.starts))]
            return one_copy_per_score(
                [
                    trees._replace(value=trees.value * weights, base=np.array([own]))
                    for weights, own in zip(every.T, base, strict=True)
                ]
            )
        # Each of the library's scores feeds at most one of ours.
        weight, score = mix.sum(axis=1)[self.score], np.abs(mix).argmax(axis=1)[self.score]
        kept = weight != 0
        trees = assemble(nodes._replace(roots=nodes.roots[kept]), score[kept], base)
        return trees._replace(value=trees.value * np.repeat(weight[kept], np.diff(trees.starts)))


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
