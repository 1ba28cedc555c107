"""What a fitted model still shows of an offset or exposure that it was fitted with.

statsmodels and whyfit record it. XGBoost and LightGBM leave a trace in their first tree, which is
read for the Poisson, gamma and Tweedie objectives. CatBoost and glum keep nothing.
"""

import math
import sys
from typing import Any

import numpy as np

from whyfit._predictor.adapter import TWEEDIE_FAMILIES, Adapter, model_name
from whyfit._predictor.readers import lightgbm_trees, ubjson, xgboost_trees
from whyfit._predictor.wrappers import (
    booster_library,
    final_step,
    is_statsmodels,
    members_of,
    owner_of,
)


def offsets_recorded(model: Any) -> list[str]:
    """The arguments of ``fit`` that the model knows it was given."""
    last = final_step(owner_of(model))
    if is_statsmodels(last):
        given = ((name, getattr(last.model, name, None)) for name in ("exposure", "offset"))
        return [name for name, values in given if values is not None and np.any(values)]
    return ["offset"] if getattr(last, "fitted_with_offset_", False) else []


def offset_suspected(adapter: Adapter) -> str | None:
    """The argument of a booster's ``fit`` that its first tree shows to have been given."""
    last = final_step(adapter.model)
    if adapter.family not in TWEEDIE_FAMILIES:
        return None
    if booster_library(last) == "lightgbm":
        return "init_score" if _lightgbm_had_scores(last) else None
    step, noise = _first_step(last)
    return "base_margin" if abs(step) > noise else None


def shows_no_offset(adapter: Adapter) -> bool:
    """Whether a model of amounts is known to have had none, so that a refit must have none."""
    last = final_step(adapter.model)
    if adapter.family not in TWEEDIE_FAMILIES:
        return False
    if booster_library(last) == "lightgbm":
        return _lightgbm_had_scores(last) is False
    return getattr(last, "fitted_with_offset_", None) is False


def xgboost_resembles_rates(adapter: Adapter, mean_exposure: float) -> bool:
    """Whether its first tree stays near the start, though log exposures start far from the mean.

    This is no proof. Margins from a calibrated model leave no step to take either, and the rows at
    hand need not have the training rows' mean exposure.
    """
    last = final_step(adapter.model)
    if adapter.family not in TWEEDIE_FAMILIES or booster_library(last) != "xgboost":
        return False
    gap, step = abs(replaced_intercept(last) - math.log(mean_exposure)), abs(_first_step(last)[0])
    return (step < 1e-5 and gap > 0.05) or (step < 0.05 and gap > 0.5)


def replaced_intercept(model: Any) -> float:
    """XGBoost starts from ``base_margin`` in place of its own intercept. The others keep theirs."""
    last = final_step(model)
    if booster_library(last) != "xgboost":
        if _holds_xgboost(last):
            raise ValueError(
                f"The model ({model_name(last)}) holds an XGBoost model, and does not show whether "
                "that had the column as its base_margin. Pass a function that takes the table and "
                "applies the offset or exposure."
            )
        return 0.0
    scores = xgboost_trees.base_margin(xgboost_trees.config_of(last))
    if len(scores) > 1:
        raise ValueError(
            "An offset adds to one score, but the model has one for each class. Fit it with "
            "objective='binary:logistic'."
        )
    return float(scores[0])


def _holds_xgboost(model: Any) -> bool:
    last = final_step(model)
    return booster_library(last) == "xgboost" or any(map(_holds_xgboost, members_of(last)))


def _first_step(model: Any) -> tuple[float, float]:
    """The Newton step at XGBoost's first root, and the most that sampling rows would explain.

    From release 3, its intercept is the target's mean. Without a margin, that leaves no step to
    take. Both numbers are NaN where this does not hold.
    """
    if booster_library(model) != "xgboost" or sys.modules["xgboost"].__version__ < "3":
        return math.nan, math.nan
    config, booster = xgboost_trees.config_of(model), xgboost_trees.booster_of(model)
    settings = config["gradient_booster"].get("tree_train_param")
    from_mean = config["learner_model_param"].get("boost_from_average") == "1"
    if not (settings and from_mean and booster.num_boosted_rounds()):
        return math.nan, math.nan
    tree = xgboost_trees.fitted_part(xgboost_trees.learner_of(booster[:1]))["trees"][0]
    steps, covers = (ubjson.array(tree[name]) for name in ("base_weights", "sum_hessian"))
    if len(covers) == 1:  # a lone leaf's step has been scaled by the learning rate
        return math.nan, math.nan
    noise = max(0.1, 3 / math.sqrt(covers[0])) * (2 if float(settings["subsample"]) < 1 else 1)
    return float(steps[0]), noise


def _lightgbm_had_scores(model: Any) -> bool | None:
    """Without them, LightGBM adds the target's average to its first tree and marks it unshrunk."""
    fields = lightgbm_trees.first_round(model)
    usual = (fields.get("[boosting]"), fields.get("[boost_from_average]")) == ("gbdt", "1")
    if not usual or fields.get("[learning_rate]") == "1" or not fields.get("internal_value"):
        return None
    if fields["shrinkage"] == "1":
        return False
    # An average of exactly 1 adds nothing either, but then the root has nowhere to go.
    return abs(float(fields["internal_value"].split()[0])) > 1e-6 or None
