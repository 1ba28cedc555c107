"""A sum of tables over a few inputs each, such as an additive model, as balanced trees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._predictor.readers.base import Coding, ParsedTrees, first_nodes
from whyfit._predictor.structure import Inputs, Structure
from whyfit._trees import walk
from whyfit._trees.ensemble import LEAF, LinkedNodes
from whyfit._trees.links import Link


class StepTable(NamedTuple):
    """A step function. An input that equals a cut lies below it, and NaN lies below all."""

    inputs: tuple[int, ...]
    cuts: tuple[Floats, ...]  # for each input, ascending
    values: Floats  # [steps of each input..., scores]


class StepTables(NamedTuple):
    """What an estimator's ``_step_tables`` gives. Its scores are the sum of all the parts."""

    encode: Callable[[Any], Floats]  # the user's table to inputs
    sources: list[str]  # each input's column
    tables: Sequence[StepTable]
    linear: Ints  # the inputs that are added as they are: an offset, or the log of an exposure
    intercept: Floats


def read(model: StepTables, inputs: Inputs, link: Link, mix: Floats) -> Structure:
    """The structure whose scores are the model's times `mix`."""
    structure = Structure.of_trees(
        as_trees(model.tables, model.intercept).combined(mix), inputs, link
    )
    if len(model.linear):
        weights = np.zeros((len(inputs.owner), mix.shape[1]))
        weights[model.linear] = mix.sum(axis=0)
        structure = replace(structure, weights=weights)
    return structure


def column_terms(structure: Structure, values: Floats) -> Floats:
    """What each column adds to a structure that `read` gave, with half of each pair: ``[n, d]``."""
    trees, owner = structure.trees, structure.inputs.owner
    count = len(trees.score)
    apart = trees._replace(score=np.arange(count, dtype=np.int32), base=np.zeros(count))
    holders = np.zeros((count, values.shape[1]))
    splits = np.flatnonzero(trees.feature != LEAF)
    holders[np.searchsorted(trees.starts, splits, "right") - 1, owner[trees.feature[splits]]] = 1
    holders /= holders.sum(axis=1, keepdims=True).clip(1)
    terms: Floats = walk.scores(apart, structure.inputs.of(values)) @ holders
    return terms + structure.terms(values) if len(structure.weights) else terms


def as_trees(tables: Sequence[StepTable], intercept: Floats) -> ParsedTrees:
    """One tree for each table. No rows were counted down these trees, so their covers are NaN."""
    nothing = StepTable((0,), (np.empty(0),), np.zeros((1, len(intercept))))
    trees = [_balanced(table) for table in tables or [nothing]]
    roots, first = first_nodes([len(tree[0]) for tree in trees])
    feature, threshold, left, value = map(np.concatenate, zip(*trees, strict=True))
    always, unknown = np.ones(len(left), bool), np.full(len(left), np.nan)
    left = left + first
    nodes = LinkedNodes(roots, feature, threshold, always, left, left + 1, value, unknown)
    return ParsedTrees(nodes, None, intercept, Coding())


def _balanced(table: StepTable) -> tuple[Ints, Floats, Ints, Floats]:
    """Each node's input, threshold, left child and value. The right child follows the left.

    A node is a box of steps, from `low` up to but not at `high`, and is halved across its longest
    side. Nodes are made and numbered one depth at a time.
    """
    cuts, inputs = np.concatenate([*table.cuts, [0.0]]), np.array(table.inputs)
    first_cut = first_nodes([len(own) for own in table.cuts])[0]
    high = np.array([table.values.shape[:-1]])
    low, depths, count = np.zeros_like(high), [], 0
    while len(low):
        boxes, side = np.arange(len(low)), (high - low).argmax(axis=1)
        middle = (low + high)[boxes, side] // 2
        splits = middle > low[boxes, side]
        count += len(low)
        feature = np.where(splits, inputs[side], LEAF)
        threshold = np.where(splits, cuts[first_cut[side] + middle - 1], 0.0)
        depths.append((feature, threshold, count + 2 * splits.cumsum() - 2, table.values[*low.T]))
        low, high = low[splits].repeat(2, axis=0), high[splits].repeat(2, axis=0)
        lefts = np.arange(0, len(low), 2)
        high[lefts, side[splits]] = low[lefts + 1, side[splits]] = middle[splits]
    feature, threshold, left, value = map(np.concatenate, zip(*depths, strict=True))
    return feature, threshold, left, value
