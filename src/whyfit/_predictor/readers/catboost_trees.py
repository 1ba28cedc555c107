"""CatBoost's trees, from its JSON export.

Its nodes choose from one list of tests. Each becomes a cut on one column or, if it compares a
label or a statistic of the label, the set of the labels that pass it.
"""

import json
import math
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._predictor.readers.base import (
    CategorySets,
    Coding,
    ParsedTrees,
    category_sets,
    first_nodes,
)
from whyfit._predictor.readers.city_hash import city_hash
from whyfit._predictor.structure import Unreadable
from whyfit._table import Schema
from whyfit._trees.ensemble import LEAF, LinkedNodes

# A counter's table is keyed by the label's hash times the square of this, modulo 2**64.
_UNDO_KEY = np.uint64(pow(0x4906BA494954CB65, -2, 2**64))
_EMPTY_SLOT = 2**64 - 1


class _Tree(NamedTuple):
    split: Ints  # each node's ``split_index``, or LEAF
    left: Ints
    right: Ints
    value: Floats  # [nodes, scores]
    cover: Floats


def read(model: Any, schema: Schema) -> ParsedTrees:
    dump = export(model)
    splits = _read_splits(dump)
    scale, bias = dump["scale_and_bias"]
    if "oblivious_trees" in dump:
        trees = list(_symmetric(dump["oblivious_trees"]))
    else:
        trees = [_nested(tree) for tree in dump["trees"]]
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
    labels = dict.fromkeys(splits.sets.codes, label_code)
    coding = Coding(labels=labels, single=True, finish=splits.sets.recode)
    return ParsedTrees(nodes, None, np.zeros(value.shape[1]) + (bias or 0.0), coding)


def export(model: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        try:
            model.save_model(str(path), format="json")
        except Exception as error:  # CatBoost's own type, which is not imported here
            raise Unreadable(f"CatBoost cannot export it ({error})") from None
        dump: dict[str, Any] = json.loads(path.read_bytes())
    return dump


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


@lru_cache(maxsize=2**16, typed=True)
def label_code(label: Any) -> float:
    """The low half of the hash of a label's text. A whole number is taken as its digits."""
    if label is None:
        return math.nan
    if not isinstance(label, str | bytes):
        label = str(int(label))
    return float(city_hash(label.encode() if isinstance(label, str) else label) & 0xFFFFFFFF)


def _read_splits(dump: dict[str, Any]) -> Splits:
    known = dump["features_info"]
    if known.get("text_features") or known.get("embedding_features"):
        raise Unreadable("it has text or embedding columns")
    tests = [
        _Test(entry["flat_feature_index"], border, entry["nan_value_treatment"] == "AsTrue")
        for entry in known.get("float_features", ())
        for border in entry["borders"] or ()
    ]
    columns = {}
    for entry in known.get("categorical_features", ()):
        column = columns[entry["feature_index"]] = entry["flat_feature_index"]
        singled_out = np.array(entry.get("values", ()), np.int64) & 0xFFFFFFFF
        tests += [_Test(column, exceptions=one) for one in singled_out[:, None]]
    for counter in known.get("ctrs", ()):
        if len(counter["elements"]) > 1:
            raise Unreadable(
                "some of its splits count combinations of columns (fitting with "
                "max_ctr_complexity=1 avoids that)"
            )
        column = columns[counter["elements"][0]["cat_feature_index"]]
        hashes, values = counter_values(counter, dump["ctr_data"][counter["identifier"]])
        for border in counter["borders"]:
            above = values > np.float32(border)
            tests.append(_Test(column, 0.0, above[-1], hashes[above[:-1] != above[-1]]))
    return _as_arrays(tests or [_Test(0)])


def counter_values(counter: dict[str, Any], table: dict[str, Any]) -> tuple[Ints, Array]:
    """The hashes of the known labels, and the statistic of each and then of any other label."""
    cells, stride = table["hash_map"], table["hash_stride"]
    keys = np.array([int(key) for key in cells[::stride]], np.uint64)
    filled = keys != _EMPTY_SLOT
    counts = np.array([cells[at::stride] for at in range(1, stride)], np.float64).T[filled]
    counts = np.vstack([counts, np.zeros(stride - 1)])
    kind, border = counter["ctr_type"], counter["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        part, whole = counts[:, 0], np.full(len(counts), table["counter_denominator"])
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        part, whole = counts[:, 0], counts[:, 1]
    else:
        chosen = {"Buckets": slice(border, border + 1), "Borders": slice(border + 1, None)}[kind]
        part, whole = counts[:, chosen].sum(axis=1), counts.sum(axis=1)
    names = ("prior_numerator", "prior_denomerator", "shift", "scale")
    above, below, shift, scale = (np.float32(counter[name]) for name in names)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio = (part.astype(np.float32) + above) / (whole.astype(np.float32) + below)
    hashes = (keys[filled] * _UNDO_KEY).astype(np.uint32).astype(np.int64)
    return hashes, (ratio + shift) * scale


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
