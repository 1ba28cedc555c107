"""XGBoost's trees, from its binary dump."""

import json
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._predictor.adapter import Response
from whyfit._predictor.readers import ubjson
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
from whyfit._predictor.structure import Unreadable, single_precision
from whyfit._table import Column, Schema
from whyfit._trees.ensemble import LEAF, LinkedNodes

LOG1P = "reg:squaredlog1perror"
_LINKS: dict[str, Response] = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror", "reg:normal"), "identity"),
    **dict.fromkeys(("reg:quantileerror", "reg:expectileerror", "binary:logitraw"), "identity"),
    **dict.fromkeys(("rank:ndcg", "rank:pairwise", "rank:map"), "identity"),
}
_LOWEST = float(np.finfo(np.float32).min)


def booster_of(model: Any) -> Any:
    return model.get_booster() if hasattr(model, "get_booster") else model


def config_of(model: Any) -> Any:
    """The learner's settings, which are quick to get however many trees there are."""
    return json.loads(booster_of(model).save_config())["learner"]


def is_linear(model: Any) -> bool:
    return bool(config_of(model)["gradient_booster"]["name"] == "gblinear")


def best_rounds(model: Any) -> int | None:
    """A wrapper stops at the best round, while a native booster uses them all."""
    best = None if booster_of(model) is model else model.get_booster().attr("best_iteration")
    return None if best is None else int(best) + 1


def learner_of(model: Any) -> Any:
    """Everything that the model would save, as `ubjson.parse` gives it."""
    return ubjson.parse(bytes(booster_of(model).save_raw("ubj")))["learner"]


def fitted_part(learner: dict[str, Any]) -> Any:
    """The trees and their labels, or the weights. Older releases nest DART's one level deeper."""
    outer = learner["gradient_booster"]
    return outer.get("gbtree", outer)["model"]


def label_bytes(entry: dict[str, Any]) -> list[bytes]:
    """The stored labels of a column of text."""
    text = ubjson.array(entry["utf8_bytes" if "utf8_bytes" in entry else "values"]).tobytes()
    return [text[start:end] for start, end in pairwise(ubjson.array(entry["offsets"]).tolist())]


def link_of(objective: str) -> Response | None:
    """None for any other objective, so that a new one is never taken to have no link."""
    return _LINKS.get(objective)


def read(model: Any, schema: Schema) -> ParsedTrees:
    learner = learner_of(model)
    outer, stored = learner["gradient_booster"], fitted_part(learner)
    if outer["name"] == "gblinear":
        raise Unreadable("it is not a tree model", expected=True)
    trees = stored["trees"]
    if rounds := best_rounds(model):
        trees = trees[: stored["iteration_indptr"][rounds]]
    base = base_margin(learner)
    nodes, sets = _nodes(trees)
    score = np.array(stored["tree_info"][: len(trees)])
    weights = outer.get("weight_drop", stored.get("weight_drop"))
    if weights is not None:
        weights = ubjson.array(weights)
        per_node = np.repeat(weights[: len(trees)], np.diff(nodes.roots, append=len(nodes.left)))
        nodes = nodes._replace(value=(nodes.value.T * per_node).T)
    finish = partial(_finish, missing_marker(model), sets)
    coding = Coding(np.nan, _labels(stored, schema), single=True, finish=finish)
    terms = len(trees) if nodes.value.ndim == 2 else int(np.bincount(score).max())
    precision = single_precision(terms if weights is None else 3 * terms)
    return ParsedTrees(
        nodes, None if nodes.value.ndim == 2 else score, base, coding, "raw", precision
    )


def missing_marker(model: Any) -> float:
    marker = getattr(model, "missing", None)
    return np.nan if marker is None else float(np.float32(marker))


def base_margin(learner: dict[str, Any]) -> Floats:
    """The starting score of each output. XGBoost stores it after the link."""
    shape = learner["learner_model_param"]
    scores = max(int(shape["num_class"]), int(shape.get("num_target", 1)))
    base: Array = np.broadcast_to(np.array(json.loads(shape["base_score"]), np.float32), scores)
    link = link_of(learner["objective"]["name"])
    if learner["objective"]["name"] == LOG1P:
        base = np.log1p(base)
    if link == "sigmoid":  # in float32, as XGBoost has it, which matters near 1
        base = -np.log(1 / np.clip(base, np.float32(1e-6), np.float32(1 - 1e-6)) - 1)
    return np.asarray(np.log(base) if link == "exp" else base, np.float64)


def _column(trees: list[dict[str, Any]], name: str) -> tuple[Array, Ints]:
    return ubjson.joined([tree[name] for tree in trees])


def _nodes(trees: list[dict[str, Any]]) -> tuple[LinkedNodes, CategorySets]:
    if not trees:
        raise Unreadable("it has no trees")
    left, sizes = _column(trees, "left_children")
    right, condition = _column(trees, "right_children")[0], _column(trees, "split_conditions")[0]
    roots, offset = first_nodes(sizes)
    feature = np.where(left < 0, LEAF, _column(trees, "split_indices")[0])
    value, width = condition, int(trees[0]["tree_param"]["size_leaf_vector"])
    if width > 1:  # a leaf's right child is its row among the tree's leaf vectors
        vectors, lengths = _column(trees, "leaf_weights")
        first = np.repeat(first_nodes(lengths // width)[0], sizes)
        value = vectors.reshape(-1, width)[first + np.where(left < 0, np.maximum(right, 0), 0)]
    by_category = (_column(trees, "split_type")[0] == 1) & (left >= 0)
    sets = category_sets(feature, by_category, *_listed(trees, roots, by_category))
    nodes = LinkedNodes(
        roots,
        feature,
        np.nextafter(condition, np.float32(-np.inf)),  # XGBoost tests with <
        _column(trees, "default_left")[0],
        left + offset,
        right + offset,
        value.astype(np.float64),
        _column(trees, "sum_hessian")[0],
        sets.bitset,
        ~sets.words,  # listed codes go right
    )
    return nodes, sets


def _listed(trees: list[dict[str, Any]], roots: Ints, by_category: Array) -> tuple[Ints, Ints]:
    """Every pair of a category node and a code that it lists."""
    if not by_category.any():
        return np.empty(0, int), np.empty(0, int)
    nodes, per_tree = _column(trees, "categories_nodes")
    codes, codes_per_tree = _column(trees, "categories")
    sizes, starts = _column(trees, "categories_sizes")[0], _column(trees, "categories_segments")[0]
    starts = starts + np.repeat(first_nodes(codes_per_tree)[0], per_tree)
    node = np.repeat(nodes + np.repeat(roots, per_tree), sizes)
    code = codes[np.repeat(starts, sizes) + runs(sizes)]
    return node[by_category[node]], code[by_category[node]]


def _labels(stored: dict[str, Any], schema: Schema) -> dict[int, Lookup]:
    """A frame's categories are coded as in training, or by their own order if that is unknown."""
    trained = stored.get("cats", {}).get("enc", [])
    return {
        at: by_position((_trained_labels(trained[at], column) if trained else []) or column.levels)
        for at, column in enumerate(schema.columns)
        if has_category_dtype(column)
    }


def _trained_labels(entry: dict[str, Any], column: Column) -> list[Any]:
    if "offsets" not in entry:
        return list(ubjson.array(entry["values"]).tolist())
    pieces = label_bytes(entry)
    text, labels = b"".join(pieces), [piece.decode(errors="replace") for piece in pieces]
    if text.isascii() or set(column.levels) <= set(labels):
        return labels
    # Release 3.2 cuts the bytes by each label's length in letters. The pieces are no labels, but
    # the same labels in the same order are cut alike.
    alike = list(map(len, pieces)) == list(map(len, column.levels))
    if alike and "".join(column.levels).encode().startswith(text) and len({*pieces}) == len(pieces):
        return list(column.levels)
    raise Unreadable(f"the labels that it has stored for {column.name!r} are not the column's")


def _finish(missing: float, sets: CategorySets, inputs: Floats) -> None:
    if not np.isnan(missing):
        inputs[inputs == missing] = np.nan
    np.maximum(inputs, _LOWEST, out=inputs)  # not even -inf is below a cut at -inf
    for at in sets.codes:
        inputs[:, at] = np.floor(inputs[:, at])
    sets.recode(inputs)
