"""A scikit-learn estimator or Pipeline as a model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats
from whyfit._model.adapter import Adapter, Output, Units
from whyfit._model.units import as_numbers, ask, require_one_per_row
from whyfit._model.wrappers import Chain, final_step, is_a, is_unaltered, unwrap

_BOOSTERS = ("GradientBoostingClassifier", "HistGradientBoostingClassifier")


def adapt(model: Any, sample: Any) -> Adapter:
    answer = require_one_per_row(np.asarray(ask(model, model.predict, sample)), sample)
    chain = unwrap(model)
    last = chain.final
    if answer.ndim == 2 and answer.shape[1] > 1 and hasattr(last, "classes_"):
        return several_targets(model, last, answer.shape[1])
    if hasattr(last, "classes_"):
        return _classifier(model, last, sample)
    if hasattr(model, "predict_proba"):  # mixtures, and classifiers that do not name their classes
        count = np.shape(ask(model, model.predict_proba, sample))[-1]
        classes = tuple(range(count))
        return Adapter(model, "probability", model.predict, model.predict_proba, classes=classes)
    if is_a(last, "ClusterMixin") and len(getattr(last, "cluster_centers_", ())) > 1:
        clusters = tuple(range(len(last.cluster_centers_)))
        return Adapter(model, "prediction", model.predict, classes=clusters)
    if is_a(last, "IsolationForest"):
        return Adapter(model, "raw", model.predict, raw=partial(_path_length, model, last))
    if is_a(last, "OutlierMixin") and hasattr(model, "decision_function"):
        return Adapter(model, "raw", model.predict, raw=model.decision_function)
    as_numbers(answer)
    return _regressor(model, chain, sample, answer.shape[1] if answer.ndim == 2 else 1)


def plain_regressor(model: Any, predict: Output, outputs: int) -> Adapter:
    return Adapter(model, "prediction", predict, raw=predict, link="identity", outputs=outputs)


def _regressor(model: Any, chain: Chain, sample: Any, outputs: int) -> Adapter:
    last = chain.final
    loss = getattr(last, "_base_loss", None) or getattr(last, "_loss", None)
    score = getattr(last, "_linear_predictor", None) or getattr(last, "_raw_predict", None)
    if score is not None and is_a(getattr(loss, "link", None), "LogLink"):
        adapter = Adapter(model, "raw", model.predict, raw=chain.then(score), link="exp")
        if follows_link(adapter, sample):
            return adapter
    return plain_regressor(model, model.predict, outputs)


def _classifier(model: Any, last: Any, sample: Any) -> Adapter:
    classes = tuple(np.asarray(last.classes_).tolist())
    probability = getattr(model, "predict_proba", None)
    raw = getattr(model, "decision_function", None)
    if len(classes) > 2 and getattr(last, "decision_function_shape", None) == "ovo":
        raw = None  # one score per pair of classes, so none belongs to a label
    fallback: Units = "probability" if probability else "raw" if raw else "prediction"
    plain = Adapter(model, fallback, model.predict, probability, raw, classes=classes)
    if probability is None or raw is None or not _scores_add_up(last):
        return plain
    scale = 2.0 if getattr(last, "loss", None) == "exponential" else 1.0
    linked = replace(plain, default_units="raw", link="softmax")
    if len(classes) == 2:
        linked = replace(plain, default_units="log_odds", link="sigmoid", scale=scale)
    if (is_a(last, *_BOOSTERS) and is_unaltered(model)) or follows_link(linked, sample):
        return linked
    return replace(plain, default_units="raw") if is_unaltered(model) else plain


def _scores_add_up(last: Any) -> bool:
    if is_a(last, "OneVsRestClassifier"):
        return all(_scores_add_up(final_step(member)) for member in last.estimators_)
    logistic = getattr(last, "_has_logistic_link", False)
    return bool(logistic) or is_a(last, "LinearClassifierMixin", *_BOOSTERS)


def follows_link(adapter: Adapter, sample: Any) -> bool:
    """Whether the model's answers on a few rows are the adapter's link of its raw scores."""
    answer = adapter.probability or adapter.predict
    assert answer is not None and adapter.raw is not None
    theirs = as_numbers(ask(adapter.model, answer, sample))
    raw = as_numbers(ask(adapter.model, adapter.raw, sample)).reshape(len(theirs), -1)
    if adapter.link == "softmax":
        ours = special.softmax(raw, axis=1)
    elif adapter.link == "sigmoid":
        ours = special.expit(adapter.scale * np.hstack([-raw, raw]))
    elif adapter.link == "logistic":
        ours = special.expit(adapter.scale * raw)
    else:
        ours = np.exp(raw) if adapter.link == "exp" else raw
    theirs = theirs.reshape(len(theirs), -1)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def several_targets(model: Any, last: Any, targets: int) -> Adapter:
    """A classifier of several targets. A label is a target's position if every target has two
    classes, and stands for the second; otherwise it is a pair of a position and a class."""
    listed = isinstance(last.classes_, list) and np.ndim(last.classes_[0]) == 1
    classes = [np.asarray(own).tolist() for own in last.classes_] if listed else [[0, 1]] * targets
    binary = all(len(own) == 2 for own in classes)
    asked = [(at, c) for at, own in enumerate(classes) for c in range(int(binary), len(own))]
    pairs = tuple((at, classes[at][c]) for at, c in asked)
    probability = partial(_side_by_side, model, asked) if hasattr(model, "predict_proba") else None
    raw = getattr(model, "decision_function", None) if binary else None
    default: Units = "probability" if probability else "raw" if raw else "prediction"
    return Adapter(
        model,
        default,
        partial(_is_predicted, model, pairs),
        probability,
        raw,
        outputs=len(pairs),
        output_names=() if binary else pairs,
    )


def _is_predicted(model: Any, pairs: tuple[tuple[int, Any], ...], rows: Any) -> Array:
    answer = np.asarray(model.predict(rows))
    return np.column_stack([answer[:, target] == label for target, label in pairs])


def _side_by_side(model: Any, asked: list[tuple[int, int]], rows: Any) -> Any:
    answer = model.predict_proba(rows)
    if not isinstance(answer, list):
        return answer
    return np.column_stack([answer[target][:, position] for target, position in asked])


def expected_depth(rows: Any) -> Floats:
    """The mean depth at which an isolation tree would set one of that many rows apart."""
    many = np.maximum(rows, 3.0)
    depth = 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many
    return np.asarray(np.where(rows > 2, depth, rows == 2))


def _path_length(model: Any, forest: Any, rows: Any) -> Array:
    return np.asarray(-np.log2(-model.score_samples(rows)) * expected_depth(forest.max_samples_))
