"""A scikit-learn estimator or Pipeline as a model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._predictor.adapter import (
    Adapter,
    Output,
    Units,
    as_numbers,
    ask,
    require_one_per_row,
    width_of,
)
from whyfit._predictor.adapters import links, regressors
from whyfit._predictor.adapters.functions import both_classes
from whyfit._predictor.wrappers import final_step, is_a, is_ebm, is_unaltered

_BOOSTERS = ("GradientBoostingClassifier", "HistGradientBoostingClassifier")


def adapt(model: Any, sample: Any, probe: links.Probe, units: Any) -> Adapter:
    answer = require_one_per_row(np.asarray(ask(model, model.predict, sample)), sample)
    last = final_step(model)
    if answer.ndim == 2 and answer.shape[1] > 1 and hasattr(last, "classes_"):
        return several_targets(model, last, answer.shape[1], model.predict)
    if hasattr(last, "classes_"):
        return _classifier(model, last, sample, probe)
    if hasattr(model, "predict_proba"):  # mixtures, and classifiers that do not name their classes
        shares, count = model.predict_proba, width_of(model, model.predict_proba, sample)
        if count == 1:  # the second class's alone
            shares, count = partial(both_classes, shares, False), 2
        return Adapter(model, "probability", model.predict, shares, classes=tuple(range(count)))
    if is_a(last, "ClusterMixin") and len(getattr(last, "cluster_centers_", ())) > 1:
        clusters = tuple(range(len(last.cluster_centers_)))
        return Adapter(model, "prediction", model.predict, classes=clusters)
    if is_a(last, "IsolationForest"):
        return Adapter(model, "raw", model.predict, raw=partial(_path_length, model, last))
    if is_a(last, "OutlierMixin") and hasattr(model, "decision_function"):
        return Adapter(model, "raw", model.predict, raw=model.decision_function)
    as_numbers(answer)
    outputs = answer.shape[1] if answer.ndim == 2 else 1
    return regressors.adapt(model, model.predict, outputs, sample, probe, units)


def _classifier(model: Any, last: Any, sample: Any, probe: links.Probe) -> Adapter:
    classes = tuple(np.asarray(last.classes_).tolist())
    probability = getattr(model, "predict_proba", None)
    raw = getattr(model, "decision_function", None)
    if len(classes) > 2 and getattr(last, "decision_function_shape", None) == "ovo":
        raw = None  # one score per pair of classes, so none belongs to a label
    fallback: Units = "probability" if probability else "raw" if raw else "prediction"
    plain = Adapter(model, fallback, model.predict, probability, raw, classes=classes)
    if probability is None or raw is None or not _scores_add_up(last):
        return plain
    found = None
    if len(classes) == 2 and (scale := _sigmoid_scale(last)) is not None:
        linked = replace(plain, default_units="log_odds", link="sigmoid", scale=scale)
        found = links.confirmed(linked, sample, probe)
    elif len(classes) > 2 and not _is_one_against_rest(last):
        found = links.confirmed(replace(plain, default_units="raw", link="softmax"), sample, probe)
    return found or (replace(plain, default_units="raw") if is_unaltered(model) else plain)


def _scores_add_up(last: Any) -> bool:
    if is_a(last, "OneVsRestClassifier"):
        return all(_scores_add_up(final_step(member)) for member in last.estimators_)
    if is_ebm(last):
        return last.link_ in ("logit", "mlogit")
    logistic = getattr(last, "_has_logistic_link", False)
    return bool(logistic) or is_a(last, "LinearClassifierMixin", *_BOOSTERS)


def _sigmoid_scale(last: Any) -> float | None:
    """The log-odds for a score of 1, by the declared loss; None if that is not logistic."""
    if is_a(last, "OneVsRestClassifier"):
        return _sigmoid_scale(final_step(last.estimators_[0]))
    loss = getattr(last, "loss", None)
    if loss == "modified_huber":
        return None
    return (
        2.0 if loss == "exponential" or getattr(last, "multi_class", "") == "multinomial" else 1.0
    )


def _is_one_against_rest(last: Any) -> bool:
    """Such probabilities are sigmoids, rescaled: a softmax only where the model is very sure."""
    if is_a(last, "OneVsRestClassifier", "BaseSGDClassifier"):
        return True
    return getattr(last, "multi_class", "") == "ovr" or getattr(last, "solver", "") == "liblinear"


def several_targets(model: Any, last: Any, targets: int, predict: Output) -> Adapter:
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
        partial(_is_predicted, predict, pairs),
        probability,
        raw,
        outputs=len(pairs),
        output_names=() if binary else pairs,
    )


def _is_predicted(predict: Output, pairs: tuple[tuple[int, Any], ...], rows: Any) -> Array:
    answer = np.asarray(predict(rows))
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
