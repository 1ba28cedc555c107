"""What a model records of its own columns: the gain of trees' splits, or linear terms."""

from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.readers import lightgbm_trees, xgboost_trees
from whyfit._predictor.readers.base import Coding
from whyfit._predictor.readers.pipeline import EstimatorInputs
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Kind, Structure, Unreadable
from whyfit._predictor.wrappers import booster_library, is_a, unwrap
from whyfit._table import Schema

_ROWS_CHECKED = 1000
_NOT_LOOKED_INTO = {
    "TransformedTargetRegressor": (
        "the model inside a TransformedTargetRegressor predicts a transformed target (for the "
        "importance on that scale, give the Predictor its regressor_)"
    ),
    "RFE": (
        "the model inside an RFE is not read (give the Predictor the same two steps as a "
        "Pipeline: make_pipeline(rfe, rfe.estimator_))"
    ),
}


class Gains(NamedTuple):
    by_column: Floats  # [d], on the library's own scale
    words: str


def read_gains(model: BoundModel) -> Gains | None:
    """The trees' own importances by raw column; None without trees. Raises `Unreadable`."""
    chain = unwrap(model.adapter.model)
    for wrapper, reason in _NOT_LOOKED_INTO.items():
        if is_a(chain.final, wrapper):
            raise Unreadable(reason)
    found = _by_input(chain.final)
    if found is None:
        return None
    table, features = model.features_of(model.data), model.features
    received = EstimatorInputs(chain, table.schema, table.values)
    inputs = received.inputs(_any_coding(received.seen)).within(features)
    if len(inputs.owner) != len(found.by_column):
        raise Unreadable("it does not have one importance for each column that it receives")
    model.verify_mixing(inputs, model.data[:_ROWS_CHECKED])
    by_column = np.bincount(inputs.owner, found.by_column, len(model.schema))
    return Gains(by_column.astype(np.float64), found.words)


def read_terms(model: BoundModel) -> tuple[BoundModel, Structure]:
    """Checked linear terms or step tables, with the model in the units in which they add up."""
    kind: Kind = "tree" if hasattr(unwrap(model.adapter.model).final, "_step_tables") else "linear"
    reason, rows = "it is neither a tree model nor a linear one", model.data[:_ROWS_CHECKED]
    for units in dict.fromkeys((model.units, model.adapter.default_units, "raw")):
        if units in model.adapter.available_units:
            view = model.in_units(units)
            route = choose_route(view, rows, only=kind, additive=True, quiet=True)
            try:
                return view, route.require()
            except Unreadable as failure:
                reason = reason if failure.expected else str(failure)
    raise Unreadable(reason)


def _any_coding(seen: Schema) -> Coding:
    """Only the inputs' owners matter here, so any code that tells values apart will do."""
    named = (
        at for at, column in enumerate(seen.columns) if column.kind not in ("number", "integer")
    )
    return Coding(labels=dict.fromkeys(named, lambda label: float(hash(label) % 2**32)))


def _by_input(model: Any) -> Gains | None:
    library = booster_library(model)
    if library == "xgboost":
        return _xgboost(model)
    if library == "lightgbm":
        booster = lightgbm_trees.booster_of(model)
        return Gains(booster.feature_importance("gain", lightgbm_trees.rounds(booster)), "gain")
    if library == "catboost":
        change = model.get_feature_importance(type="PredictionValuesChange")
        return Gains(np.nan_to_num(change), "change in prediction")
    if is_a(model, "BaseHistGradientBoosting"):
        return Gains(_histogram_booster(model), "gain")
    if is_a(model, "IsolationForest"):
        raise Unreadable("its splits are made at random")
    if is_a(model, "BaseBagging") and hasattr(model.estimators_[0], "feature_importances_"):
        shares = np.ravel([member.feature_importances_ for member in model.estimators_])
        columns = np.ravel(model.estimators_features_)
        by_column = np.bincount(columns, shares, model.n_features_in_)
        return Gains(by_column.astype(np.float64), "fall in impurity")
    if hasattr(model, "feature_importances_"):
        return Gains(np.nan_to_num(model.feature_importances_), "fall in impurity")
    return None


def _xgboost(model: Any) -> Gains | None:
    booster = xgboost_trees.booster_of(model)
    if xgboost_trees.is_linear(booster):
        return None
    if rounds := xgboost_trees.best_rounds(model):
        booster = booster[:rounds]
    gains = booster.get_score(importance_type="total_gain")
    names = booster.feature_names or [f"f{at}" for at in range(booster.num_features())]
    return Gains(np.array([gains.get(name, 0.0) for name in names]), "gain")


def _histogram_booster(model: Any) -> Floats:
    gains = np.zeros(model.n_features_in_)
    for stage in model._predictors:
        for tree in stage:
            splits = tree.nodes["is_leaf"] == 0
            np.add.at(gains, tree.nodes["feature_idx"][splits], tree.nodes["gain"][splits])
    if model.is_categorical_ is not None:
        # The trees were grown on a matrix that has the categorical columns first.
        gains[np.argsort(~model.is_categorical_, kind="stable")] = gains.copy()
    return gains
