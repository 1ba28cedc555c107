"""The weights of a linear model, over the columns that it receives."""

import json
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._model.readers import xgboost_trees
from whyfit._model.readers.coding import Coding
from whyfit._model.structure import Unreadable, double_precision, single_precision
from whyfit._model.wrappers import booster_library, is_a


class Terms(NamedTuple):
    weights: Floats  # [inputs, scores]
    intercept: Floats  # [scores]
    coding: Coding = Coding()
    precision: float = 1e-9


def read(model: Any) -> Terms:
    if hasattr(model, "_linear_form"):
        return Terms(*model._linear_form()[2:])
    if booster_library(model) == "xgboost":
        return _xgboost(model)
    pairwise = is_a(model, "BaseSVC") and len(model.classes_) > 2
    if pairwise or not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        raise Unreadable("it is not a linear model", expected=True)
    stored = np.asarray(model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_)
    weights = np.atleast_2d(stored).T.astype(np.float64)
    intercept = np.broadcast_to(np.ravel(model.intercept_), weights.shape[1]).astype(np.float64)
    precision = (single_precision if stored.dtype == np.float32 else double_precision)(len(weights))
    if is_a(model, "_PLS"):  # it centres its input, in that input's type
        intercept, precision = intercept - model._x_mean @ weights, single_precision(len(weights))
    if is_a(model, "BaseLibSVM"):  # it sums over support vectors, whose terms nearly cancel
        precision = 1e-7
    return Terms(weights, intercept, precision=precision)


def _xgboost(model: Any) -> Terms:
    booster = xgboost_trees.booster_of(model)
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] != "gblinear":
        raise Unreadable("it is not a linear model", expected=True)
    learner = json.loads(booster.save_raw("json"))["learner"]
    base = xgboost_trees.base_margin(learner)
    stored = np.array(learner["gradient_booster"]["model"]["weights"], np.float32)
    weights = stored.astype(np.float64).reshape(-1, len(base))
    coding = Coding(single=True, finish=partial(_skip_missing, xgboost_trees.missing_marker(model)))
    # The bias and the base score can cancel, which the size of their sum does not show.
    precision = single_precision(len(weights) + 64)
    return Terms(weights[:-1], weights[-1] + base[0], coding, precision)  # base[0] serves them all


def _skip_missing(marker: float, inputs: Floats) -> None:
    inputs[np.isnan(inputs) | (inputs == marker)] = 0.0
