"""XGBoost, LightGBM and CatBoost as models: wrappers, native boosters, and ends of Pipelines."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Array
from whyfit._predictor.adapter import Adapter, Output, ask, width_of
from whyfit._predictor.adapters import links, objectives, scikit_learn
from whyfit._predictor.adapters.objectives import BoosterObjective
from whyfit._predictor.wrappers import (
    booster_library,
    is_stock,
    overrides_predictions,
    threshold_layer,
    unwrap,
)
from whyfit._table.sparse import is_sparse


def adapt(model: Any, sample: Any, probe: links.Probe) -> Adapter:
    is_xgboost = booster_library(model) == "xgboost" and is_stock(model)
    if not is_xgboost or is_sparse(sample) or getattr(model, "booster", None) == "gblinear":
        return _adapt(model, sample, probe)
    kinds = getattr(getattr(model, "_Booster", model), "feature_types", None) or ()
    if "c" in kinds and not isinstance(sample, np.ndarray):
        return _adapt(model, sample, probe)  # a matrix would pass a frame's labels off as codes
    # XGBoost spends milliseconds on a frame's dtypes, which would add 18% to a new Predictor and
    # one row's Shapley values (100 trees, 20 columns).
    matrix = np.asarray(sample)
    if matrix.dtype.kind != "f":
        return replace(_adapt(model, sample, probe), takes_matrix=True)
    return replace(_adapt(model, matrix, lambda: np.asarray(probe())), takes_matrix=True)


def _adapt(model: Any, sample: Any, probe: links.Probe) -> Adapter:
    chain = unwrap(model)
    objective: BoosterObjective = ask(model, lambda _: objectives.describe(chain.final), sample)
    assert objective.declared.raw is not None
    declared = objective.declared._replace(raw=chain.then(objective.declared.raw))
    predict = model.predict
    if objective.predict is not None and threshold_layer(model) is None:
        predict = chain.then(objective.predict)
    if objective.probability is not None or hasattr(chain.final, "predict_proba"):
        plain = replace(_classifier(model, objective, predict, sample), raw=declared.raw)
        linked = _with_link(plain, declared)
    else:
        linked = declared.regressor(model, predict, width_of(model, predict, sample))
        if linked.link == "identity":
            return replace(linked, raw=None if overrides_predictions(model) else predict)
        plain = replace(linked, link=None, link_name=None)
        linked = replace(linked, default_units="raw" if objective.adds_up else "prediction")
    if linked.link is None:
        return linked
    try:
        found = links.confirmed(linked, sample, probe)
    except ValueError:  # a subclass whose predict takes no request for raw scores
        return replace(plain, raw=None)
    # Or whose predict ignores the request.
    return found or (replace(plain, raw=None) if overrides_predictions(model) else plain)


def _classifier(model: Any, objective: BoosterObjective, predict: Output, sample: Any) -> Adapter:
    chain = unwrap(model)
    last = chain.final
    probability = chain.then(objective.probability) if objective.probability else None
    if not hasattr(last, "classes_"):  # a native booster, whose predict gives no classes
        assert probability is not None
        probability = partial(_every_class, probability)
        classes = tuple(range(width_of(model, probability, sample)))
        predict = partial(objectives.highest, probability, classes)
        return Adapter(model, "probability", predict, probability, classes=classes)
    if (width := width_of(model, predict, sample)) > 1:
        several = scikit_learn.several_targets(model, last, width, predict)
        return replace(several, probability=probability or several.probability)
    classes = tuple(np.asarray(last.classes_).tolist())
    probability = partial(_every_class, probability) if probability else model.predict_proba
    cutoff = objective.raw_cutoff
    return Adapter(model, "probability", predict, probability, classes=classes, raw_cutoff=cutoff)


def _with_link(adapter: Adapter, declared: links.DeclaredLink) -> Adapter:
    link, classes = declared.link, len(adapter.classes)
    if classes == 2 and link == "sigmoid":
        return replace(adapter, default_units="log_odds", link="sigmoid", scale=declared.scale)
    if classes == 2 and link == "softmax":
        raw = partial(links.lead, adapter.raw)
        return replace(adapter, default_units="log_odds", raw=raw, link="sigmoid")
    if classes == 2 and link == "logistic":  # two unrelated scores, so neither is the raw score
        return replace(adapter, raw=None)
    if link == "sigmoid":
        link = "logistic"
    if link not in ("softmax", "logistic"):
        # Under a custom objective, what is offered as a probability is not one.
        return replace(adapter, default_units="raw", probability=None)
    default: Any = "raw" if classes else "log_odds"
    return replace(adapter, default_units=default, link=link, scale=declared.scale)


def _every_class(probability: Output, rows: Any) -> Array:
    shares = np.asarray(probability(rows))
    if shares.ndim == 2 and shares.shape[1] > 1:
        return shares
    second = shares.astype(np.float64)
    return np.column_stack([1 - second, second])
