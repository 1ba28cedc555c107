"""Checks of the booster libraries' model files, which their own loaders mostly take on trust.

Given a file that is cut short or damaged, those abort the process, take memory without end, or
read outside a tree. Every fault here is raised as a ValueError that gives the cause as a clause.
"""

import json
import re
import struct
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from whyfit._predictor.readers import ubjson
from whyfit._predictor.readers.xgboost_trees import fitted_part

_CUT = "it is cut short"
_NUMBER = r"(?:-?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|inf|nan(?:\(ind\))?))"
_NUMBERS = re.compile(rf" *(?:{_NUMBER}(?: +|$))*+")
_RANGE = re.compile(rf"none|\[{_NUMBER}:{_NUMBER}\]|-?\d+(:-?\d+)*")
_AFTER_TREES = re.compile(
    r"\n*feature[_ ]importances:\n(?:.+=[\d.e+]+\n)*"
    r"(?P<settings>\n+parameters:\n(?:\[\w+: .*\]\n)*\n*end of parameters\n)?"
    r"(?:\n+parser:\n(?s:.*?)\nend of parser\n)?"
    r"\n*(?:pandas_categorical:(?P<levels>.+)\s*)?"
)
_PER_LEAF = {"leaf_weight": 0, "leaf_count": 0, "split_gain": 1}
_PER_LEAF |= dict.fromkeys(("internal_value", "internal_weight", "internal_count"), 1)
# Run in a process of its own, since neither of CatBoost's forms is checked beyond its framing.
_CATBOOST_TRIAL = """
import os, sys, catboost
if sys.platform == "linux":  # a damaged count can ask for any amount of memory
    import resource
    held = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    room = held + 2**28 + 100 * os.path.getsize(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_DATA, (room if soft < 0 else min(room, soft), hard))
model = catboost.CatBoost().load_model(*sys.argv[1:])
labelled = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
columns = range(len(model.feature_names_))
if not model.get_embedding_feature_indices():
    rows = [["a" if at in labelled else cell for at in columns] for cell in (-1e30, 0.0, 1e30)]
    model.predict(rows, thread_count=1)
"""
_PER_SPLIT = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_PER_NODE = ("right_children", "parents", "split_indices", "split_conditions", "default_left")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} is damaged")


def _within(cells: Iterable[Any], stop: float) -> bool:
    return all(0 <= cell < stop for cell in cells)


def checked_lightgbm(content: bytes) -> str:
    """The text for LightGBM to load, whatever its line ends."""
    text = re.sub(r"\r+\n?", "\n", content.decode("utf-8-sig"))
    before, end, after = text.partition("\nend of trees\n")
    ending = _AFTER_TREES.fullmatch(after)
    if not end or not ending or not (ending["settings"] or ending["levels"]):
        raise ValueError(f"{_CUT}, or damaged after its trees")
    levels = json.loads(ending["levels"] or "null")
    _require(all(isinstance(one, list) for one in levels or ()), "its list of levels")
    top, *trees = re.split(r"(?m)^(?=Tree=)", before + "\n")
    header = dict(line.partition("=")[::2] for line in top.split("\n"))
    width, per_round = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    ranges = header["feature_infos"].split()
    classes = re.findall(r"num_class:(\d+)", header.get("objective", ""))
    _require(
        len(header["feature_names"].split(" ")) == len(ranges) == width
        and all(map(_RANGE.fullmatch, ranges))
        and {per_round} == {int(header["num_class"]), *map(int, classes)},
        "its header",
    )
    # The levels come last, and without them labels would be taken for codes.
    if not ending["levels"] and "[data: ]" in after and "cat_threshold=" in before:
        raise ValueError(
            f"{_CUT} before its levels; if it is from R and takes codes, add the last line "
            "pandas_categorical:null"
        )
    sizes = (
        [*map(int, header["tree_sizes"].split())] if "tree_sizes" in header else [*map(len, trees)]
    )
    _require(
        per_round and len(trees) == len(sizes) and not len(trees) % per_round, "its list of trees"
    )
    for at, (tree, size) in enumerate(zip(trees, sizes, strict=True)):
        _require(len(tree) == size and _is_lightgbm_tree(tree, width), f"tree {at}")
    # With the sizes it parses on several threads, where an error aborts the process.
    return re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)


def _is_lightgbm_tree(text: str, width: int) -> bool:
    lines = dict(line.partition("=")[::2] for line in text.strip().split("\n"))
    if not all(map(_NUMBERS.fullmatch, lines.values())):
        return False
    cells = {name: list(map(float, line.split())) for name, line in lines.items()}
    leaves, (sets,) = len(cells["leaf_value"]), cells["num_cat"]
    if cells["num_leaves"] != [leaves] or any(len(cells[n]) != leaves - 1 for n in _PER_SPLIT):
        return False
    stored = [len(cells[name]) + fewer for name, fewer in _PER_LEAF.items() if name in cells]
    if leaves > 1 and set(stored) != {leaves}:
        return False
    # Every node but the root is a child once, and comes after its parent. Leaves are negative.
    left, right = cells["left_child"], cells["right_child"]
    if leaves > 1 and sorted([0, *left, *right]) != list(range(-leaves, leaves - 1)):
        return False
    if any(0 <= child <= at for side in (left, right) for at, child in enumerate(side)):
        return False
    kinds = zip(cells["threshold"], cells["decision_type"], strict=True)
    edges = cells["cat_boundaries"] if sets else [0]
    if not _within([place for place, kind in kinds if kind % 2], sets) or len(edges) != sets + 1:
        return False
    if edges != sorted(edges) or edges[0] or edges[-1] != len(cells.get("cat_threshold", ())):
        return False
    terms = cells.get("leaf_features", [])
    if cells.get("is_linear") == [1] and not (
        len(cells["leaf_const"]) == len(cells["num_features"]) == leaves
        and sum(cells["num_features"]) == len(terms) == len(cells["leaf_coeff"])
    ):
        return False
    return _within([*cells["split_feature"], *terms], width)


def check_catboost(path: Path, form: str) -> None:
    if form == "json":  # CatBoost would load as much of the text as it could
        document = json.loads(path.read_bytes())
        _require({"features_info", "model_info", "scale_and_bias"} <= document.keys(), "its header")
    # -P keeps the user's folder off the import path.
    command = [sys.executable, "-P", "-c", _CATBOOST_TRIAL, str(path), form]
    trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if trial.returncode == 1:
        raise ValueError(trial.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    _require(not trial.returncode, "CatBoost crashes on it, so it")


def checked_xgboost(content: bytes) -> tuple[bytes, dict[str, Any]]:
    """The bytes for XGBoost to load, and the model's learner as plain values."""
    content = content.removeprefix(b"\xef\xbb\xbf")
    if content.startswith(b"{L"):
        try:
            learner = ubjson.parse(content)["learner"]
        except (LookupError, OverflowError, ValueError, struct.error):
            raise ValueError(f"{_CUT}, or was changed as if it were text") from None
    else:
        learner = json.loads(content)["learner"]
        content = b"{" + content.strip()[1:].lstrip()  # it tells the forms apart by the second byte
    shape, outer = learner["learner_model_param"], learner["gradient_booster"]
    width = int(shape["num_feature"])
    scores = max(int(shape["num_class"]), int(shape.get("num_target", 1)))
    described = [len(learner.get(name, ())) for name in ("feature_names", "feature_types")]
    _require(set(described) <= {0, width}, "its list of columns")
    stored = fitted_part(learner)
    if outer["name"] == "gblinear":
        _require(len(ubjson.array(stored["weights"])) == (width + 1) * scores, "its weights")
        return content, learner
    trees, outputs = stored["trees"], ubjson.array(stored["tree_info"]).tolist()
    rounds = ubjson.array(stored.get("iteration_indptr", [0, len(trees)])).tolist()
    _require(
        [tree["id"] for tree in trees]
        == list(range(int(stored["gbtree_model_param"]["num_trees"])))
        and len(outputs) == len(trees) == rounds[-1]
        and rounds == sorted([0, *rounds[1:]])
        and _within(outputs, scores),
        "its list of trees",
    )
    _require(_are_xgboost_labels(stored.get("cats"), width), "its list of levels")
    for at, tree in enumerate(trees):
        _require(_is_xgboost_tree(tree, width, scores), f"tree {at}")
    return content, learner


def _are_xgboost_labels(stored: dict[str, Any] | None, width: int) -> bool:
    if not stored or not stored["enc"]:
        return True
    counts = []
    for entry in stored["enc"]:
        values = ubjson.array(entry["utf8_bytes" if "utf8_bytes" in entry else "values"])
        edges = ubjson.array(entry.get("offsets", [])).tolist() or [0]
        if edges != sorted([0, *edges[1:]]) or edges[-1] > len(values):
            return False
        counts.append(len(edges) - 1 if "offsets" in entry else len(values))
    edges, order = (
        ubjson.array(stored[name]).tolist() for name in ("feature_segments", "sorted_idx")
    )
    if len(counts) != width or edges != np.cumsum([0, *counts]).tolist() or len(order) != edges[-1]:
        return False
    return all(
        sorted(order[at : at + n]) == list(range(n)) for at, n in zip(edges, counts, strict=False)
    )


def _is_xgboost_tree(tree: dict[str, Any], width: int, scores: int) -> bool:
    shape = tree["tree_param"]
    cells = {name: ubjson.array(one) for name, one in tree.items() if isinstance(one, bytes | list)}
    left, right, count = cells["left_children"], cells["right_children"], int(shape["num_nodes"])
    if {len(left), *(len(cells[name]) for name in _PER_NODE)} != {count} or not count:
        return False
    # A node that is a child once at most, and never the root, lies on no loop.
    splits = np.flatnonzero(left != -1)
    children = np.concatenate([left[splits], right[splits]])
    if len(set(children.tolist())) < len(children) or not _within(children - 1, count - 1):
        return False
    if (cells["parents"][children] != np.tile(splits, 2)).any() or (right[splits] < 0).any():
        return False
    if (length := int(shape["size_leaf_vector"])) > 1:
        vectors = len(cells["leaf_weights"]) // length if "leaf_weights" in cells else np.inf
        if length != scores or (right[left == -1] >= vectors).any():
            return False
    nodes, starts, sizes = (
        cells.get(f"categories_{n}", left[:0]) for n in ("nodes", "segments", "sizes")
    )
    listed = cells.get("categories", left[:0])
    by_category = splits[cells["split_type"][splits] != 0] if "split_type" in cells else splits[:0]
    return (
        _within(cells["split_indices"][splits], width)
        and _within(cells["parents"][1:], count)
        and _within(nodes, count)
        and set(by_category) <= set(nodes)
        and len(nodes) == len(starts) == len(sizes)
        and _within([*starts, *sizes, *(starts + sizes)], len(listed) + 1)
        and _within(listed, 2**24)
    )
