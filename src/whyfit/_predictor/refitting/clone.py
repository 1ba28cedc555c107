"""An unfitted copy of a model that also knows what was given to the model's ``fit``.

``get_params`` leaves out categorical columns that were named to ``fit``, and the rounds that early
stopping chose. The fitted booster records both, wherever a Pipeline or wrapper keeps it.
"""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from whyfit._predictor.wrappers import booster_library, final_step, is_a

_CATBOOST_STOPPING = (
    *("iterations", "n_estimators", "num_boost_round", "num_trees", "learning_rate", "eta"),
    *("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model", "eval_fraction"),
    "best_model_min_trees",
)
# CatBoost chooses these from the number of rounds and the presence of a validation set.
_CATBOOST_CHOSEN = ("learning_rate", "leaf_estimation_iterations", "boosting_type")
_CATBOOST_THRESHOLD = "binclass_probability_threshold"
_LIGHTGBM_SHAPE = (
    *("boosting_type", "num_leaves", "max_depth", "learning_rate", "min_child_samples"),
    *("min_child_weight", "min_split_gain", "subsample", "colsample_bytree", "reg_alpha"),
    "reg_lambda",
)
_NEED_VALIDATION = ("EarlyStopping", "EvaluationMonitor", "TrainingCheckPoint")


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def parts_of(model: Any) -> list[Any]:
    """The model and every estimator among its settings."""
    return [model, *filter(_is_estimator, model.get_params(deep=True).values())]


def fitted_parts(model: Any) -> Iterator[Any]:
    """The model and the fitted form of every estimator among its settings."""
    yield model
    for name, value in model.get_params(deep=False).items():
        for label, part in _members(value):
            yield from fitted_parts(_fitted_member(model, name, label, part))


def _members(setting: Any) -> list[tuple[str | None, Any]]:
    """The estimators in a setting, with their names if it is a list such as a Pipeline's steps."""
    if _is_estimator(setting):
        return [(None, setting)]
    entries = setting if isinstance(setting, list | tuple) else ()
    named = (entry for entry in entries if isinstance(entry, list | tuple) and len(entry) > 1)
    return [(entry[0], entry[1]) for entry in named if _is_estimator(entry[1])]


def _fitted_member(owner: Any, setting: str, label: str | None, member: Any) -> Any:
    """Most wrappers fit a clone of their member, and keep that under another name."""
    if label is not None:
        kept = [getattr(owner, f"named_{setting}_", {}).get(label)]
    else:
        calibrated = getattr(owner, "calibrated_classifiers_", ())
        kept = [one.estimator for one in calibrated[:1]]
        if setting == "estimator":
            kept += [getattr(owner, "best_estimator_", None)]
            kept += list(getattr(owner, "estimators_", ()))[:1]
        kept += [getattr(owner, setting + "_", None)]
    return next((one for one in kept if type(one) is type(member)), member)


def changed_setting(part: Any) -> str | None:
    """A setting that is no longer the one with which this estimator's trees were grown."""
    now = part.get_params(deep=False)
    if booster_library(part) == "lightgbm" and getattr(part, "_Booster", None) is not None:
        then = {name: part.booster_.params.get(name, now[name]) for name in _LIGHTGBM_SHAPE}
    elif is_a(part, "BaseForest") and hasattr(part, "estimators_"):
        first = part.estimators_[0]
        then = {name: getattr(first, name) for name in part.estimator_params if name in now}
        then |= {"n_estimators": len(part.estimators_), "random_state": part.random_state}
    elif is_a(part, "BaseGradientBoosting") and hasattr(part, "estimators_"):
        shape = ("max_depth", "max_leaf_nodes", "min_samples_leaf", "min_samples_split")
        then = {name: getattr(part.estimators_[0, 0], name) for name in shape}
    else:
        return None
    return next((name for name in then if not np.array_equal(then[name], now[name])), None)


def fresh_copy(template: Any, fitted: Any, seed: int) -> Any:
    """Ready for ``fit(X, y)``: quiet, on one thread, and with `seed` wherever it has none.

    `template` gives the settings, and `fitted` is what a wrapper kept of it, or else the same.
    """
    if is_a(template, "FrozenEstimator"):
        return template
    if is_a(fitted, "BaseSearchCV") and _rounds_chosen(final_step(fitted)):
        # The rounds suit the winning settings only, so the search is not run again.
        return fresh_copy(fitted.best_estimator_, fitted.best_estimator_, seed)
    library, given = booster_library(template), template.get_params(deep=False)
    if library == "catboost":
        return _catboost(template, fitted)
    changes: dict[str, Any] = {}
    for name, value in given.items():
        copies = {
            label: fresh_copy(part, _fitted_member(fitted, name, label, part), seed)
            for label, part in _members(value)
        }
        if None in copies:
            changes[name] = copies[None]
        elif copies:
            changes[name] = [(key, copies.get(key, old), *rest) for key, old, *rest in value]
    # Members are set aside, since `clone` refuses a CatBoost model that has a list as a setting.
    shell = copy.copy(template)
    vars(shell).update(dict.fromkeys(changes.keys() & vars(shell).keys()))
    fresh = clone(shell, safe=False)
    for name, value in changes.items():
        setattr(fresh, name, value)
    if given.get("random_state", seed) is None:
        fresh.set_params(random_state=seed)
    if library or given.get("n_jobs") not in (None, 1):
        fresh.set_params(n_jobs=1)
    if library is None:
        return fresh
    return _xgboost(fresh, fitted) if library == "xgboost" else _lightgbm(fresh, fitted)


def _is_fitted_booster(model: Any) -> bool:
    if booster_library(model) == "catboost":
        return bool(model.is_fitted())
    return getattr(model, "_Booster", None) is not None


def _rounds_chosen(model: Any) -> int | None:
    """The rounds in use, if early stopping or further training made them differ from the plan."""
    library = booster_library(model)
    if library is None or not _is_fitted_booster(model):
        return None
    if library == "lightgbm":
        # It also ends by itself when no split is left, which other rows need not repeat.
        trained = model.booster_.current_iteration()
        planned = model.booster_.params.get("num_iterations", trained)
        return int(model.best_iteration_ or 0) or (trained if trained > planned else None)
    if library == "xgboost":
        used = model.get_booster().num_boosted_rounds()
        if hasattr(model, "best_iteration") and model.booster != "gblinear":
            return int(model.best_iteration + 1)
        return int(used) if used != model.get_num_boosting_rounds() else None
    chosen = model.get_all_params()
    validated = chosen.get("use_best_model") or model.tree_count_ != chosen.get("iterations")
    return int(model.tree_count_) if validated else None


def is_loaded_xgboost(model: Any) -> bool:
    """``load_model`` fills in these two settings, but none of those that shaped the trees."""
    return (
        booster_library(model) == "xgboost"
        and _is_fitted_booster(model)
        and not hasattr(model, "evals_result_")
        and model.booster is not None
        and model.base_score is not None
    )


def _xgboost(fresh: Any, fitted: Any) -> Any:
    kept = [c for c in fresh.callbacks or () if not is_a(c, *_NEED_VALIDATION, library="xgboost")]
    fresh.set_params(early_stopping_rounds=None, callbacks=kept or None)
    if rounds := _rounds_chosen(fitted):
        fresh.set_params(n_estimators=rounds)
    if is_loaded_xgboost(fitted):
        fresh.set_params(enable_categorical="c" in (fresh.feature_types or ()))
        if isinstance(fresh.base_score, list):  # learned from the target, and not a setting
            fresh.set_params(base_score=None)
    return fresh


def _lightgbm(fresh: Any, fitted: Any) -> Any:
    given = fresh.get_params()
    if {"verbose", "verbosity"}.isdisjoint(given):
        fresh.set_params(verbose=-1)
    stopping = (name for name in given if name.startswith(("early_stopping", "n_iter_no_change")))
    fresh.set_params(**dict.fromkeys(stopping, 0))
    if not _is_fitted_booster(fitted):
        return fresh
    if rounds := _rounds_chosen(fitted):
        # Any other spelling of the rounds would overrule n_estimators.
        starts = ("num_iter", "num_tree", "num_round", "num_boost", "nrounds", "max_iter")
        spellings = [name for name in given if name.startswith(starts) or name == "n_iter"]
        fresh.set_params(**dict.fromkeys(["n_estimators", *spellings], rounds))
    booster = fitted.booster_
    categorical = booster.params.get("categorical_column", [])
    if not isinstance(categorical, list) or not (categorical or booster.pandas_categorical):
        return fresh
    return _told_columns(fresh, booster.feature_name(), categorical_feature=categorical)


def _catboost(template: Any, fitted: Any) -> Any:
    given, columns = copy.deepcopy(template.get_params()), {}
    if _is_fitted_booster(fitted):
        for kind in ("cat", "text", "embedding"):
            positions = getattr(fitted, f"get_{kind}_feature_indices")()
            if positions and f"{kind}_features" not in given:
                columns[f"{kind}_features"] = positions
        if rounds := _rounds_chosen(fitted):
            chosen = fitted.get_all_params()
            given = {name: value for name, value in given.items() if name not in _CATBOOST_STOPPING}
            given |= {name: chosen[name] for name in _CATBOOST_CHOSEN if name in chosen}
            given["iterations"] = rounds
    if {"verbose", "silent", "logging_level", "verbose_eval"}.isdisjoint(given):
        given["verbose"] = False
    given["allow_writing_files"] = False
    make = type(template)
    fresh = make(given) if make.__name__ == "CatBoost" else make(**given)
    return _told_columns(fresh, fitted.feature_names_, **columns) if columns else fresh


def keep_threshold(model: Any, refitted: Any) -> None:
    """CatBoost's threshold is set on the fitted model, so it is no parameter."""
    old, new = final_step(model), final_step(refitted)
    both = booster_library(old) == booster_library(new) == "catboost"
    if both and (threshold := old.get_metadata().get(_CATBOOST_THRESHOLD)):
        new.get_metadata()[_CATBOOST_THRESHOLD] = threshold


def _told_columns(fresh: Any, names: Sequence[str], **columns: list[int]) -> Any:
    """Make ``fit`` pass these options by itself. A subclass survives any wrapper's cloning."""
    kind = type(fresh)

    @functools.wraps(kind.fit)
    def fit(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        found = {option: _positions_in(X, names, old) for option, old in columns.items()}
        return kind.fit(self, X, *arguments, **found | options)

    fresh.__class__ = type(kind.__name__, (kind,), {"fit": fit, "__module__": kind.__module__})
    return fresh


def _positions_in(X: Any, names: Sequence[str], positions: list[int]) -> list[int]:
    """An encoder before the booster makes more or fewer columns from other rows."""
    if X.shape[1] == len(names) or not positions:
        return list(positions)
    # LightGBM keeps names with underscores for spaces.
    now = {str(name).replace(" ", "_"): at for at, name in enumerate(getattr(X, "columns", ()))}
    if not now:
        raise ValueError(
            "the steps before the booster made another number of columns, so its categorical ones "
            "cannot be found. Have the steps keep names: set_output(transform='pandas')."
        )
    wanted = (names[at].replace(" ", "_") for at in positions)
    return [now[name] for name in wanted if name in now]
