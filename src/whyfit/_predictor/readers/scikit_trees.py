"""scikit-learn's trees, forests, bagged trees, isolation forest and both boosters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._parallel import spans
from whyfit._predictor.adapters.scikit_learn import expected_depth
from whyfit._predictor.readers.base import Coding, Lookup, ParsedTrees, by_position, first_nodes
from whyfit._predictor.structure import Unreadable
from whyfit._predictor.wrappers import is_a
from whyfit._settings import rows_per_batch
from whyfit._table import Schema
from whyfit._trees.ensemble import LEAF, LinkedNodes

_FIELDS = {
    "feature": np.int32,
    "threshold": np.float64,
    "missing_go_to_left": np.bool_,
    "children_left": np.int32,
    "children_right": np.int32,
    "weighted_n_node_samples": np.float64,
}
_HASH_SPLIT = 2
_WORDS_PER_SET = 8
_MOST_HASHED_BITS = 2**31


def recognises(model: Any) -> bool:
    if is_a(model, "BaseBagging"):
        return all(is_a(member, "BaseDecisionTree") for member in model.estimators_)
    boosters = ("BaseGradientBoosting", "BaseHistGradientBoosting")
    return is_a(model, "BaseDecisionTree", "ForestClassifier", "ForestRegressor", *boosters)


def read(model: Any, schema: Schema) -> ParsedTrees:
    if is_a(model, "BaseHistGradientBoosting"):
        return _histogram_booster(model)
    if is_a(model, "BaseGradientBoosting"):
        return _booster(model)
    members = getattr(model, "estimators_", [model])
    bagged = is_a(model, "BaseBagging")
    if bagged and any(getattr(tree, "is_categorical_", None) is not None for tree in members):
        raise Unreadable("each of its trees codes categories in its own way")
    labels = _labels(model, getattr(model, "_categorical_encoder", None))
    nodes = _nodes(members, model)
    if is_a(model, "IsolationForest"):
        return _isolation_forest(model, nodes)
    if bagged:
        nodes = _over_all_columns(nodes, model)
    value = np.concatenate([_leaf_values(member, model) for member in members]) / len(members)
    sums: Any = "probability" if hasattr(model, "classes_") else "raw"
    coding = Coding(labels=labels, single=True)
    return ParsedTrees(nodes._replace(value=value), None, np.zeros(value.shape[1]), coding, sums)


def _leaf_values(member: Any, model: Any) -> Array:
    """A column for each of the model's labels."""
    value: Array = member.tree_.value
    if not hasattr(model, "classes_"):
        return value[:, :, 0]
    if value.shape[1] > 1:
        counts = member.tree_.n_classes
        first = int((counts == 2).all())
        return np.hstack([value[:, target, first:count] for target, count in enumerate(counts)])
    if value.shape[2] == len(model.classes_):
        return value[:, 0]
    spread = np.zeros((len(value), len(model.classes_)))  # the tree's sample lacked a class
    spread[:, member.classes_.astype(int)] = value[:, 0]
    return spread


def _labels(model: Any, encoder: Any) -> dict[int, Lookup]:
    if getattr(model, "is_categorical_", None) is None:
        return {}
    pairs = zip(np.flatnonzero(model.is_categorical_).tolist(), encoder.categories_, strict=True)
    return {at: by_position(labels.tolist()) for at, labels in pairs}


def _joined(members: Sequence[Any], name: str) -> Array:
    return np.concatenate([getattr(member.tree_, name) for member in members])


def _nodes(members: Sequence[Any], model: Any) -> LinkedNodes:
    """The members' nodes, without their values."""
    roots, offset = first_nodes([member.tree_.node_count for member in members])
    # Tree by tree, since the fields are interleaved and a forest does not fit in the cache. Field
    # by field costs 19 ms more for 100 full trees on 5,000 rows, a tenth of a partial dependence.
    fields: dict[str, Array] = {
        name: np.empty(len(offset), dtype) for name, dtype in _FIELDS.items()
    }
    for member, root in zip(members, roots, strict=True):
        for name, joined in fields.items():
            joined[root : root + member.tree_.node_count] = getattr(member.tree_, name)
    feature, threshold, missing_left, left, right, cover = fields.values()
    feature[left < 0] = LEAF
    left += offset
    right += offset
    nodes = LinkedNodes(roots, feature, threshold, missing_left, left, right, np.empty(0), cover)
    if getattr(model, "is_categorical_", None) is None:
        return nodes
    return _with_categories(nodes, members, model._categorical_counts)


def _with_categories(nodes: LinkedNodes, members: Sequence[Any], counts: Ints) -> LinkedNodes:
    kind = _joined(members, "split_kind")
    tables = (member.tree_.__getstate__()["nodes"] for member in members)
    stored = np.concatenate([t["left_cat_bitset"][t["split_kind"] > 0] for t in tables])
    at = np.flatnonzero(kind > 0)
    bitset, words = np.full(len(kind), -1), [stored.ravel()]
    bitset[at] = _WORDS_PER_SET * np.arange(len(at))
    hashed = kind[at] == _HASH_SPLIT
    if counts[nodes.feature[at[hashed]]].sum() > _MOST_HASHED_BITS:
        raise Unreadable("its random category splits are too many to list")
    for feature in np.unique(nodes.feature[at[hashed]]):
        own = hashed & (nodes.feature[at] == feature)
        width = int(counts[feature]) // 32 + 1
        bitset[at[own]] = sum(map(len, words)) + width * np.arange(own.sum())
        seeds = stored[own, 0]
        batches = spans(len(seeds), rows_per_batch(64 * width))
        words += [_hashed_sets(seeds[batch], width) for batch in batches]
    return nodes._replace(bitset=bitset, words=np.concatenate(words))


def _hashed_sets(seeds: Ints, width: int) -> Ints:
    """Extra trees send a code left if the lowbias32 hash of it and the node's seed is odd."""
    mixed = seeds[:, None] ^ np.arange(32 * width, dtype=np.uint32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        mixed = (mixed ^ (mixed >> shift)) * np.uint32(factor)
    return np.packbits((mixed & 1).astype(np.uint8), bitorder="little").view("<u4")


def _over_all_columns(nodes: LinkedNodes, model: Any) -> LinkedNodes:
    """Each tree of a bag numbers the columns that it was given."""
    columns = np.array(model.estimators_features_)
    tree = np.repeat(np.arange(len(columns)), np.diff(nodes.roots, append=len(nodes.feature)))
    feature = np.where(nodes.feature == LEAF, LEAF, columns[tree, nodes.feature])
    return nodes._replace(feature=feature)


def _isolation_forest(model: Any, nodes: LinkedNodes) -> ParsedTrees:
    members = model.estimators_
    if model._max_features != model.n_features_in_:
        nodes = _over_all_columns(nodes, model)
    depth = np.concatenate([member.tree_.compute_node_depths() for member in members]) - 1
    value = (depth + expected_depth(_joined(members, "n_node_samples"))) / len(members)
    return ParsedTrees(nodes._replace(value=value[:, None]), None, np.zeros(1), Coding(single=True))


def _booster(model: Any) -> ParsedTrees:
    start = model.init_
    constant = is_a(start, "DummyRegressor", "DummyClassifier") and start.strategy != "stratified"
    if not (constant or isinstance(start, str)):
        raise Unreadable(f"its trees start from a {type(start).__name__}, not from a constant")
    rounds, scores = model.estimators_.shape
    members = model.estimators_.ravel()
    value = model.learning_rate * _joined(members, "value")[:, 0, 0]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    nodes = _nodes(members, model)._replace(value=value)
    return ParsedTrees(nodes, np.tile(np.arange(scores), rounds), base, Coding(single=True))


def _histogram_booster(model: Any) -> ParsedTrees:
    members = [tree for stage in model._predictors for tree in stage]
    sizes = [len(tree.nodes) for tree in members]
    roots, offset = first_nodes(sizes)
    # NumPy joins record arrays slowly, checking each one's fields: 13% of one row's tree-path call.
    table = np.frombuffer(
        b"".join(tree.nodes.tobytes() for tree in members), members[0].nodes.dtype
    )
    sets = [tree.raw_left_cat_bitsets for tree in members]
    first_set = np.repeat(first_nodes([len(own) for own in sets])[0], sizes)
    feature, labels = table["feature_idx"], {}
    if model.is_categorical_ is not None:
        labels = _labels(model, model._preprocessor.named_transformers_["encoder"])
        # The trees were grown on a matrix that has the categorical columns first.
        feature = np.argsort(~model.is_categorical_, kind="stable")[feature]
    nodes = LinkedNodes(
        roots,
        np.where(table["is_leaf"], LEAF, feature),
        table["num_threshold"],
        table["missing_go_to_left"],
        table["left"] + offset,
        table["right"] + offset,
        table["value"],
        table["count"],
        np.where(table["is_categorical"], _WORDS_PER_SET * (first_set + table["bitset_idx"]), -1),
        np.concatenate(sets).ravel(),
    )
    base: Floats = model._baseline_prediction.ravel()
    score = np.tile(np.arange(len(base)), len(model._predictors))
    return ParsedTrees(nodes, score, base, Coding(labels=labels))
