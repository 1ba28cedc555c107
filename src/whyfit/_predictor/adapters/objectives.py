"""What a model's objective declares: a booster's link, a quantile's level, a deviance's power."""

import json
import re
import sys
from collections import ChainMap
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array
from whyfit._predictor.adapter import Adapter, Family, Output, Response
from whyfit._predictor.adapters.links import DeclaredLink
from whyfit._predictor.readers import lightgbm_trees, xgboost_trees
from whyfit._predictor.readers.offset_traces import offsets_recorded
from whyfit._predictor.wrappers import booster_library, final_step, is_a, is_statsmodels

_LIGHTGBM_LINKS: dict[str, Response] = {
    "binary": "sigmoid",
    "multiclass": "softmax",
    "multiclassova": "logistic",
    "cross_entropy": "sigmoid",
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile"), "identity"),
    **dict.fromkeys(("mape", "lambdarank", "rank_xendcg", "custom"), "identity"),
}
# Under any other loss CatBoost's regressors predict the raw score.
_CATBOOST_LINKS: dict[str, Response | None] = {
    "MultiClassOneVsAll": "logistic",
    "MultiLogloss": "logistic",
    "MultiCrossEntropy": "logistic",
    "Poisson": "exp",
    "Tweedie": "exp",
    "RMSEWithUncertainty": None,
}
_FAMILIES: dict[Family, tuple[str, ...]] = {
    "poisson": ("count:poisson", "poisson", "Poisson"),
    "gamma": ("reg:gamma", "gamma"),
    "tweedie": ("reg:tweedie", "tweedie", "Tweedie"),
    "quantile": ("reg:quantileerror", "quantile", "Quantile", "MultiQuantile"),
    "cox": ("survival:cox", "Cox"),
    "aft": ("survival:aft", "SurvivalAft"),
    "ranking": (
        *("rank:ndcg", "rank:pairwise", "rank:map", "lambdarank", "rank_xendcg", "PairLogit"),
        *("PairLogitPairwise", "YetiRank", "YetiRankPairwise", "LambdaMart", "StochasticFilter"),
        *("StochasticRank", "QueryRMSE", "QuerySoftMax", "QueryCrossEntropy", "GroupQuantile"),
    ),
}
_NUMBER = re.compile(r"\d*\.?\d+(?:[eE][-+]?\d+)?")


class BoosterObjective(NamedTuple):
    """A booster's link, and calls to use where the model's own methods mean something else."""

    declared: DeclaredLink
    predict: Output | None = None  # amounts, or classes
    probability: Output | None = None  # of each class, or of the second alone
    raw_cutoff: float | None = None  # if two classes are decided by the raw score
    adds_up: bool = True  # false if the outputs are put in order after the trees are summed


def describe(model: Any) -> BoosterObjective:
    readers = {"xgboost": _xgboost, "lightgbm": _lightgbm, "catboost": _catboost}
    return readers[booster_library(model) or ""](model)


def _declare(
    raw: Output, link: Response | None, objective: str, *, power: str, levels: str
) -> DeclaredLink:
    """`power` and `levels` are the texts of the options for a Tweedie and a quantile objective."""
    family = next((family for family, names in _FAMILIES.items() if objective in names), None)
    text = power if family == "tweedie" else (levels or "0.5") if family == "quantile" else ""
    return DeclaredLink(raw, link, family=family, parameters=(*map(float, _NUMBER.findall(text)),))


def _xgboost(model: Any) -> BoosterObjective:
    learner = xgboost_trees.config_of(model)
    name = learner["objective"]["name"]
    one_target = learner["learner_model_param"].get("num_target", "1") == "1"
    native = is_a(model, "Booster", library="xgboost")
    call = _through_matrix if learner["gradient_booster"]["name"] == "gblinear" else _in_place
    raw = partial(call, model, True) if native else partial(model.predict, output_margin=True)
    predict = partial(call, model, False) if native else None
    options = ChainMap(*(own for own in learner["objective"].values() if isinstance(own, dict)))
    power, levels = options.get("tweedie_variance_power", ""), options.get("quantile_alpha", "")
    declared = _declare(raw, xgboost_trees.link_of(name), name, power=power, levels=levels)
    declared = declared._replace(name="log1p" if name == xgboost_trees.LOG1P else None)
    if name in ("reg:quantileerror", "reg:expectileerror") and not one_target:
        return BoosterObjective(declared._replace(link=None), predict, adds_up=False)
    if name == "binary:logitraw" and (hasattr(model, "predict_proba") or (native and one_target)):
        # Some releases return the margin from predict_proba, and the wrapper cuts it at a half.
        shares, cutoff = partial(_shares, raw, special.expit), None if native else 0.5
        return BoosterObjective(declared._replace(link="sigmoid"), None, shares, cutoff)
    if native and one_target and name in ("binary:logistic", "multi:softprob", "multi:softmax"):
        shares = partial(_shares, raw, partial(special.softmax, axis=1))
        return BoosterObjective(declared, None, shares if name == "multi:softmax" else predict)
    if name == "multi:softprob" and getattr(model, "n_classes_", 0) == 2:
        # Then the wrapper's predict gives a column of ones and zeros for each class.
        return BoosterObjective(declared, partial(highest, model.predict, (0, 1)))
    cutoff = 0.0 if name == "binary:hinge" else 0.5 if declared.link == "identity" else None
    return BoosterObjective(declared, predict, None, cutoff)


def _shares(raw: Output, link: Output, rows: Any) -> Array:
    return link(np.asarray(raw(rows), np.float64))


def _in_place(booster: Any, margin: bool, rows: Any) -> Any:
    return booster.inplace_predict(rows, predict_type="margin" if margin else "value")


def _through_matrix(booster: Any, margin: bool, rows: Any) -> Any:
    matrix = sys.modules["xgboost"].DMatrix(rows)
    return booster.predict(matrix, output_margin=margin, validate_features=False)


def _lightgbm(model: Any) -> BoosterObjective:
    booster = lightgbm_trees.booster_of(model)
    header = lightgbm_trees.first_round(booster)
    name, *options = header.get("objective", "custom").split()
    scale = next((float(option[8:]) for option in options if option.startswith("sigmoid:")), 1.0)
    link = None if "sqrt" in options else _LIGHTGBM_LINKS.get(name)
    # In forest mode LightGBM's raw score is the sum of the trees, though it predicts their mean.
    rounds = lightgbm_trees.rounds(booster) if "average_output" in header else 1
    raw = partial(_lightgbm_scores, model, rounds)
    power, levels = header.get("[tweedie_variance_power]", ""), header.get("[alpha]", "")
    declared = _declare(raw, link, name, power=power, levels=levels)._replace(scale=scale)
    if booster is model:
        classifies = name.startswith(("binary", "multiclass"))
        return BoosterObjective(declared, None, model.predict if classifies else None)
    if name == "custom" and hasattr(model, "predict_proba"):  # then predict gives the scores
        return BoosterObjective(
            declared, partial(highest, raw, tuple(model.classes_.tolist())), None, 0.0
        )
    return BoosterObjective(declared, raw_cutoff=0.5 if link == "identity" else None)


def _lightgbm_scores(model: Any, rounds: int, rows: Any) -> Any:
    return model.predict(rows, raw_score=True) / rounds


def highest(scores: Output, classes: tuple[Any, ...], rows: Any) -> Array:
    """The class with the highest score. A lone score is the second class's lead."""
    each = np.asarray(scores(rows))
    positions = (each > 0).astype(np.intp) if each.ndim == 1 else each.argmax(axis=1)
    return np.asarray(np.asarray(classes)[positions])


def _catboost_loss(model: Any) -> tuple[str, dict[str, str]]:
    """The loss's name and options. A sum of models has no parameters, and may have no loss."""
    stored = model.get_metadata()
    if "params" in stored:
        loss = json.loads(stored["params"]).get("loss_function", {})
    else:
        loss = json.loads(stored.get("loss_function", "{}"))
    return loss.get("type", ""), loss.get("params", {})


def _catboost(model: Any) -> BoosterObjective:
    if not model.is_fitted():
        raise ValueError("it has not been fitted")
    (name, options), classes = _catboost_loss(model), len(model.classes_)
    # Whatever a classifier's loss, its probabilities are the sigmoid or the softmax.
    usual: Response = "sigmoid" if classes == 2 and name != "MultiClass" else "softmax"
    link = _CATBOOST_LINKS.get(name, usual if classes else "identity")
    answer = partial(partial, _catboost_answer, model)
    power, levels = options.get("variance_power", ""), options.get("alpha", "")
    declared = _declare(answer("RawFormulaVal"), link, name, power=power, levels=levels)
    wrappers = ("CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker")
    if is_a(model, *wrappers, library="catboost"):
        return BoosterObjective(declared)
    if classes:
        return BoosterObjective(declared, answer("Class"), answer("Probability"))
    return BoosterObjective(
        declared, answer({"exp": "Exponent", None: name}.get(link, "RawFormulaVal"))
    )


def _catboost_answer(model: Any, kind: str, rows: Any) -> Any:
    # The base class's method, since a ranker's takes no prediction_type.
    return sys.modules["catboost"].CatBoost.predict(model, rows, prediction_type=kind)


def quantile_level(adapter: Adapter, position: int) -> float | None:
    """Of the output at `position`; None unless the model predicts quantiles."""
    levels = adapter.family_parameters
    return levels[position % len(levels)] if adapter.family == "quantile" else None


def variance_power(adapter: Adapter) -> float | None:
    """1 for Poisson, 2 for gamma, and a Tweedie model's own; None for any other model."""
    if adapter.family == "tweedie":
        return next(iter(adapter.family_parameters), None)
    return {"poisson": 1.0, "gamma": 2.0}.get(adapter.family or "")


def predicts_rate(adapter: Adapter) -> bool:
    """Whether it was fitted to totals with an exposure, which its predictions leave out."""
    is_log = adapter.link_name == "log"
    return is_log and adapter.offsets is None and bool(offsets_recorded(adapter.model))


def target_name(model: Any) -> str | None:
    """The name of the column that the model was fitted to, if it kept one."""
    last = final_step(model)
    name = last.model.data.ynames if is_statsmodels(last) else getattr(last, "target_", None)
    return name if isinstance(name, str) and name != "y" else None
