"""LightGBM's trees, from its text dump. Its JSON is slower, and writes infinity as 1e300."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._predictor.readers.base import (
    CategorySets,
    Coding,
    Lookup,
    ParsedTrees,
    by_position,
    category_sets,
    first_nodes,
    has_category_dtype,
    runs,
)
from whyfit._predictor.structure import Unreadable
from whyfit._table import Schema
from whyfit._trees.ensemble import LEAF, LinkedNodes

Fields = dict[str, list[str]]  # by name, the text of that field in each tree

_ZERO = float(np.float32(1e-35))  # anything as small counts as zero
_NO_MISSING, _ZERO_IS_MISSING = 0, 1
# LightGBM writes a dump twice over if it exceeds a megabyte, so it is fetched in pieces. That
# saves 13% of a call for the path-dependent values of 1,000 rows, with 500 trees of 31 leaves.
_BYTES_PER_PIECE = 600_000
_BYTES_PER_LEAF = 130


def booster_of(model: Any) -> Any:
    return model if hasattr(model, "model_to_string") else model.booster_


def rounds(booster: Any) -> int:
    """How many rounds the booster predicts with."""
    total = int(booster.current_iteration())
    return min(booster.best_iteration, total) if booster.best_iteration > 0 else total


def first_round(model: Any) -> dict[str, str]:
    """The fields of the header and of the first tree; and each setting, as ``"[name]"``."""
    dump = booster_of(model).model_to_string(num_iteration=1)
    trees, _, after = dump.partition("\nend of trees")
    settings = re.findall(r"(?m)^\[(\w+): (.*)\]$", after)
    fields = dict(line.partition("=")[::2] for line in reversed(trees.split("\n")))
    return fields | {f"[{name}]": value for name, value in settings}


def read(model: Any, schema: Schema) -> ParsedTrees:
    booster = booster_of(model)
    scores, count = booster.num_model_per_iteration(), rounds(booster)
    leaves = int(booster.params.get("num_leaves") or 31)
    per_piece = max(1, _BYTES_PER_PIECE // (_BYTES_PER_LEAF * leaves * scores))
    dumps = on_threads(partial(_dump, booster), spans(count, per_piece))
    if not dumps:
        raise Unreadable("it has no trees")
    fields = _fields(dumps)
    if "1" in fields["is_linear"]:
        raise Unreadable("its leaves hold linear models")
    nodes, sets, zero_is_missing = _nodes(fields)
    if "average_output" in fields:
        nodes = nodes._replace(value=nodes.value / count)
    finish = partial(_finish, zero_is_missing, sets)
    single = _rounds_to_single(schema, native=booster is model)
    coding = Coding(labels=_labels(booster, schema), single=single, finish=finish)
    return ParsedTrees(nodes, np.tile(np.arange(scores), count), np.zeros(scores), coding)


def _dump(booster: Any, span: slice) -> str:
    size = span.stop - span.start
    return str(booster.model_to_string(num_iteration=size, start_iteration=span.start))


def _fields(dumps: list[str]) -> Fields:
    fields: Fields = defaultdict(list)
    for dump in dumps:
        for line in dump[: dump.rindex("\nend of trees")].split("\n"):
            name, _, cells = line.partition("=")
            fields[name].append(cells)
    # A tree that is a lone leaf may have no count.
    fields["leaf_count"] = [counts or "1" for counts in fields["leaf_count"]]
    return fields


def _numbers(fields: Fields, name: str, dtype: Any = np.int64) -> Array:
    """One field of every tree, end to end."""
    # NumPy would read a text of nothing but spaces as one number.
    return np.fromstring(" ".join(fields[name]).strip(), dtype, sep=" ")


def _nodes(fields: Fields) -> tuple[LinkedNodes, CategorySets, Ints]:
    """All trees' inner nodes, followed by all their leaves."""
    leaves = _numbers(fields, "num_leaves")
    first_inner, inner_offset = first_nodes(leaves - 1)
    first_leaf = first_nodes(leaves)[0] + len(inner_offset)
    leaf_offset, at_leaves = np.repeat(first_leaf, leaves - 1), (0, leaves.sum())

    def children(name: str) -> Ints:
        child = _numbers(fields, name)
        return np.pad(np.where(child < 0, ~child + leaf_offset, child + inner_offset), at_leaves)

    feature = np.pad(_numbers(fields, "split_feature"), at_leaves, constant_values=LEAF)
    threshold = np.pad(_numbers(fields, "threshold", np.float64), at_leaves)
    flags = np.pad(_numbers(fields, "decision_type"), at_leaves)
    by_category, mode = flags & 1 == 1, flags >> 2 & 3
    sets = category_sets(feature, by_category, *_listed(fields, leaves, threshold, by_category))
    numeric = ~by_category & (feature != LEAF)
    zero_is_missing = np.unique(feature[numeric & (mode == _ZERO_IS_MISSING)])
    if np.isin(feature[numeric & (mode != _ZERO_IS_MISSING)], zero_is_missing).any():
        raise Unreadable("only some of its trees take zero for missing")
    # Move any cut that would part the values that count as zero.
    beside_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(threshold) <= _ZERO, beside_zero, threshold)
    nodes = LinkedNodes(
        np.where(leaves > 1, first_inner, first_leaf),
        feature,
        threshold,
        numeric & np.where(mode == _NO_MISSING, threshold >= 0, flags & 2 == 2),
        children("left_child"),
        children("right_child"),
        np.pad(_numbers(fields, "leaf_value", np.float64), (len(inner_offset), 0)),
        np.concatenate([_numbers(fields, "internal_count"), _numbers(fields, "leaf_count")]),
        sets.bitset,
        sets.words,
    )
    return nodes, sets, zero_is_missing


def _listed(
    fields: Fields, leaves: Ints, threshold: Floats, by_category: Bools
) -> tuple[Ints, Ints]:
    """Every pair of a category node and a code that it lists."""
    nodes = np.flatnonzero(by_category)
    if len(nodes) == 0:
        return nodes, nodes
    per_tree = _numbers(fields, "num_cat")
    # Each tree's boundaries start again from zero, so a step that does not rise joins two trees.
    steps = np.diff(_numbers(fields, "cat_boundaries"))
    widths = steps[steps > 0]
    tree = np.repeat(np.arange(len(leaves)), leaves - 1)[nodes]
    own = first_nodes(per_tree)[0][tree] + threshold[nodes].astype(int)
    word = runs(widths[own])
    words = _numbers(fields, "cat_threshold")[
        np.repeat(first_nodes(widths)[0][own], widths[own]) + word
    ]
    filled = np.flatnonzero(words)
    row, bit = np.nonzero(words[filled, None] >> np.arange(32) & 1)
    return np.repeat(nodes, widths[own])[filled[row]], 32 * word[filled[row]] + bit


def _labels(booster: Any, schema: Schema) -> dict[int, Lookup]:
    if schema.container != "pandas":
        return {}
    columns = [at for at, column in enumerate(schema.columns) if has_category_dtype(column)]
    trained = booster.pandas_categorical or [schema.columns[at].levels for at in columns]
    return {at: by_position(labels) for at, labels in zip(columns, trained, strict=False)}


def _rounds_to_single(schema: Schema, native: bool) -> bool:
    """An array that is not of floats is read as float32; a wrapper first converts objects."""
    kind = getattr(schema.columns[0].dtype, "kind", "O")
    return schema.container == "numpy" and (kind in "iub" or (native and kind != "f"))


def _finish(zero_is_missing: Ints, sets: CategorySets, inputs: Floats) -> None:
    for at in zero_is_missing:
        inputs[np.abs(inputs[:, at]) <= _ZERO, at] = np.nan
    for at in sets.codes:
        inputs[:, at] = np.trunc(inputs[:, at])
    sets.recode(inputs)
