"""CatBoost's trees, from its JSON export.

Its nodes choose from one list of tests. Each becomes a cut on one column or, if it compares a
label or a statistic of the label, the set of the labels that pass it. A test on a combination of
columns has no such form, so a model that has any becomes joint terms. Its other trees go with them,
since the kernels for those terms are the quicker ones on symmetric trees.
"""

import json
import math
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._predictor.joint import CountingTrees
from whyfit._predictor.readers.base import (
    CategorySets,
    Coding,
    ParsedTrees,
    category_sets,
    first_nodes,
)
from whyfit._predictor.readers.catboost_counters import Test, counter_trees, tests_of
from whyfit._predictor.readers.city_hash import city_hash
from whyfit._predictor.structure import Unreadable
from whyfit._table import Schema
from whyfit._trees.ensemble import LEAF, LinkedNodes

_COMBINES = (
    "some of its splits count combinations of columns (fitting with max_ctr_complexity=1 avoids "
    "that)"
)
_remembered_hash = lru_cache(2**16)(city_hash)  # for short labels, since a server is sent any


class _Tree(NamedTuple):
    split: Ints  # each node's ``split_index``, or LEAF
    left: Ints
    right: Ints
    value: Floats  # [nodes, scores]
    cover: Floats


def read(model: Any, schema: Schema) -> ParsedTrees:
    dump = export(model)
    known = dump["features_info"]
    if known.get("text_features") or known.get("embedding_features"):
        raise Unreadable("it has text or embedding columns")
    if known.get("ctrs") and _loses_tables(model, known["ctrs"]):
        raise Unreadable("it counts a column in several ways, of which CatBoost exports only one")
    tests, (scale, bias) = tests_of(dump), dump["scale_and_bias"]
    symmetric, joint = dump.get("oblivious_trees", []), []
    if any(len(test.elements) > 1 for test in tests):
        if not symmetric:
            raise Unreadable(f"its trees are not symmetric, and {_COMBINES}")
        terms, coding = _combining([tree for tree in symmetric if tree["splits"]], tests, scale)
        nothing = {"splits": [], "leaf_values": 0 * terms.mix[0], "leaf_weights": [1]}
        symmetric = [nothing, *(tree for tree in symmetric if not tree["splits"])]
        splits, joint = _as_arrays([_Test(0)]), [terms]
    else:
        splits = _as_arrays([*map(_on_one_column, tests)] or [_Test(0)])
        labels = dict.fromkeys(splits.sets.codes, label_code)
        coding = Coding(labels=labels, single=True, finish=splits.sets.recode)
    trees = list(_symmetric(symmetric)) if symmetric else [*map(_nested, dump["trees"])]
    roots, offset = first_nodes([len(tree.split) for tree in trees])
    split, left, right, value, cover = map(np.concatenate, zip(*trees, strict=True))
    nodes = LinkedNodes(
        roots,
        np.where(split == LEAF, LEAF, splits.feature[split]),
        splits.threshold[split],
        splits.missing_left[split],
        left + offset,
        right + offset,
        scale * value,
        cover,
        splits.sets.bitset[split],
        splits.sets.words,
    )
    base = np.zeros(value.shape[1]) + (bias or 0.0)
    return ParsedTrees(nodes, None, base, coding, joint=tuple(joint))


def export(model: Any) -> dict[str, Any]:
    dump: dict[str, Any] = json.loads(_saved(model, "json"))
    return dump


def _loses_tables(model: Any, counters: list[dict[str, Any]]) -> bool:
    """The export names a table without its target or the target's borders, so one may replace
    another. Only the binary format, a FlatBuffer after 8 bytes, says which a counter uses.
    """
    saved = _saved(model, "cbm")

    def number(at: int, width: int = 4) -> int:
        return int.from_bytes(saved[at : at + width], "little", signed=width == 4)

    def field(pointer: int, *path: int) -> int:
        """Where a field of nested tables is, by its place in each schema; 0 if it is left out."""
        for place in path:
            table = pointer + number(pointer)
            fields, slot = table - number(table), 4 + 2 * place
            offset = number(fields + slot, 2) if slot < number(fields, 2) else 0
            pointer = offset and table + offset
        return pointer

    listed = field(8, 1, 7)  # ModelTrees.CtrFeatures, and then Ctr.Base.TargetBorderClassifierIdx
    places = (field(listed + number(listed) + 4 + 4 * at, 0, 0, 2) for at in range(len(counters)))
    names = [counter["identifier"] for counter in counters]
    return len(set(zip(names, (at and number(at) for at in places), strict=True))) > len(set(names))


def _saved(model: Any, form: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        try:
            model.save_model(str(path), format=form)
        except Exception as error:  # CatBoost's own type, which is not imported here
            raise Unreadable(f"CatBoost cannot export it ({error})") from None
        return path.read_bytes()


def _symmetric(trees: list[dict[str, Any]]) -> Iterator[_Tree]:
    """Each as a full binary tree, level by level.

    The last split is the root. That leaves the leaves in their stored order, and is the order in
    which CatBoost's own tree-path values take the levels.
    """
    for tree in trees:
        tests = [split["split_index"] for split in reversed(tree["splits"] or ())]
        leaves = 2 ** len(tests)
        values = np.reshape(tree["leaf_values"], (leaves, -1))
        covers = [np.array(tree["leaf_weights"], np.float64)]
        for _ in tests:
            covers.append(covers[-1][::2] + covers[-1][1::2])
        left = 2 * np.arange(2 * leaves - 1) + 1
        yield _Tree(
            np.repeat([*tests, LEAF], 2 ** np.arange(len(tests) + 1)),
            left,
            left + 1,
            np.concatenate([np.zeros_like(values[1:]), values]),
            np.concatenate(covers[::-1]),
        )


def _nested(root: dict[str, Any]) -> _Tree:
    nodes, children = [root], []
    for node in nodes:  # which grows, level by level
        children.append(len(nodes))
        if "split" in node:
            nodes += [node["left"], node["right"]]
    split = np.array([node["split"]["split_index"] if "split" in node else LEAF for node in nodes])
    leaves = np.array([node["value"] for node in nodes if "split" not in node], np.float64)
    value = np.zeros((len(nodes), leaves[0].size))
    value[split == LEAF] = leaves.reshape(len(leaves), -1)
    left, cover = np.array(children), np.array([node.get("weight", 0.0) for node in nodes], float)
    for at in np.flatnonzero(split != LEAF)[::-1]:
        cover[at] = cover[left[at]] + cover[left[at] + 1]
    return _Tree(split, left, left + 1, value, cover)


class Splits(NamedTuple):
    """By ``split_index``. A row for which the test is false goes left."""

    feature: Ints
    threshold: Floats
    missing_left: Bools
    sets: CategorySets


class _Test(NamedTuple):
    column: int
    border: float = 0.0
    usually: bool = False  # its outcome for NaN, or for any label but the exceptions
    exceptions: Ints | None = None  # the hashes of labels; None for a numeric test


def label_code(label: Any) -> float:
    """The low half of the hash of a label's text. A whole number is taken as its digits."""
    if label is None:
        return math.nan
    if not isinstance(label, str | bytes):
        label = str(int(label))
    text = label.encode() if isinstance(label, str) else label
    return float((_remembered_hash if len(text) <= 100 else city_hash)(text) & 0xFFFFFFFF)


def _on_one_column(test: Test) -> _Test:
    column, low, high, if_missing, is_label = test.elements[0]
    if test.counts is not None and (passes := test.passes) is not None:
        return _Test(column, 0.0, passes[-1], test.counts.hashes()[passes[:-1] != passes[-1]])
    if is_label:
        return _Test(column, exceptions=np.array([high], np.int64))
    return _Test(column, low, if_missing)


def _combining(
    trees: list[dict[str, Any]], tests: list[Test], scale: float
) -> tuple[CountingTrees, Coding]:
    used = {split["split_index"] for tree in trees for split in tree["splits"]}
    is_label = dict(
        sorted({(own.column, own.is_label) for at in used for own in tests[at].elements})
    )
    found = counter_trees(trees, tests, {column: at for at, column in enumerate(is_label)})
    mix = scale * np.eye(len(found.leaves))
    coding = Coding(labels={at: label_code for at in is_label if is_label[at]}, single=True)
    return CountingTrees(np.array([*is_label]), mix, _COMBINES, found), coding


def _as_arrays(tests: list[_Test]) -> Splits:
    feature, usually = np.array([t.column for t in tests]), np.array([t.usually for t in tests])
    by_category = np.array([test.exceptions is not None for test in tests])
    listed = [np.empty(0, np.int64) if t.exceptions is None else t.exceptions for t in tests]
    owners = np.repeat(np.arange(len(tests)), [len(hashes) for hashes in listed])
    sets = category_sets(feature, by_category, owners, np.concatenate(listed))
    # Where a test is usually false, all but the listed labels go left.
    widths = np.diff(sets.bitset[by_category], append=len(sets.words))
    words = np.where(np.repeat(usually[by_category], widths), sets.words, ~sets.words)
    borders = np.array([test.border for test in tests], np.float32)
    return Splits(feature, borders, ~usually, sets._replace(words=words))
