"""A fresh copy of a model, with the same settings, fitted to other rows or another target."""

import inspect
import numbers
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import sklearn
from threadpoolctl import ThreadpoolController

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import Notes, listing
from whyfit._parallel import on_threads, serial_blas, track
from whyfit._predictor import offsets
from whyfit._predictor.adapter import ROWS_TRIED, model_name
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.refitting.clone import (
    changed_setting,
    fitted_parts,
    fresh_copy,
    keep_threshold,
    parts_of,
)
from whyfit._predictor.wrappers import booster_library, final_step, is_a
from whyfit._table import Table

T = TypeVar("T")
R = TypeVar("R")

_OFFSET_KEYWORDS: dict[str | None, str] = {
    "xgboost": "base_margin",
    "lightgbm": "init_score",
    "catboost": "baseline",
}
# Warning filters and libsvm's random generator belong to the process, so callers take turns.
_ONE_CALLER = threading.RLock()
_collector: ContextVar[list[str] | None] = ContextVar("whyfit_refit_warnings", default=None)


class FitFailed(ValueError):
    """The model's own ``fit`` raised an error."""


def require_refittable(
    model: BoundModel, instead: str = "permutation_importance, which needs no refit"
) -> None:
    """Raise a TypeError that says why, unless `refit` can be tried."""
    original = model.adapter.model
    cure = "Give the Predictor a scikit-learn estimator or Pipeline, or a booster's wrapper"
    if not (hasattr(original, "fit") and hasattr(original, "get_params")):
        reason = "it has no fit and get_params methods"
    elif any(map(_is_frozen, parts_of(original))):
        reason = "it is frozen or prefit, or a part of it is, so fitting would leave that as it is"
        cure = "Unfreeze it"
    elif booster_library(original) == "catboost" and "params" not in original.get_metadata():
        reason, cure = "it is a sum of models, with no parameters", "Refit one of its members"
    elif model.adapter.family == "ranking":
        reason, cure = "it ranks within queries, which X and y do not give", "Refit it yourself"
    elif name := next(filter(None, map(changed_setting, fitted_parts(original))), None):
        reason = f"its parameter {name} was changed after or during fitting"
        cure = "Set it back, or fit the model again"
    elif model.adapter.outputs > 1 and not model.adapter.classes:
        reason, cure = "it has several outputs and y has one", "Fit a model to that output alone"
    else:
        return
    raise TypeError(
        f"The model ({model_name(original)}) cannot be refitted, because {reason}. {cure}; "
        f"or use {instead}."
    )


def _is_frozen(part: Any) -> bool:
    if is_a(part, "FrozenEstimator"):
        return hasattr(part, "predict")
    cv = getattr(part, "cv", None)
    return getattr(part, "prefit", False) is True or (isinstance(cv, str) and cv == "prefit")


def refit(
    model: BoundModel,
    values: Floats,
    y: Array,
    *,
    sample_weight: Floats | None = None,
    clusters: Ints | None = None,
    seed: int = 0,
) -> BoundModel:
    """A clone fitted to the rows `values`, in the same units and for the same label.

    The clone gets the container that the model knows, and `seed` wherever it has no seed of its
    own. The result has its own notes and tally. Run several through `on_refit_threads`.
    """
    require_refittable(model)
    original = model.adapter.model
    try:
        fresh = fresh_copy(original, original, seed)
        target, given = _fit_arguments(model, values, y.copy(), sample_weight)
        options = {_keyword(fresh, name): vector for name, vector in given.items()}
        if clusters is not None and _takes_groups(fresh):
            options["groups"] = clusters
        fresh.fit(model.features_of(values).decode(), target, **options)
        keep_threshold(original, fresh)
    except MemoryError:
        raise
    except Exception as error:
        searches = any(is_a(part, "BaseSearchCV") for part in parts_of(original))
        raise FitFailed(
            f"Refitting the model ({model_name(original)}) on {len(values):,} rows raised "
            f"{type(error).__name__}: {error}\nA clone of it must fit with fit(X, y) alone."
            + " If the search needs groups, pass cv_groups=, or use its best_estimator_."
            * searches
        ) from error
    notes = Notes()
    stated = "probability" if model.adapter.classes else None  # a binomial GLM has classes only so
    tried = Table(values[:ROWS_TRIED], model.schema)
    adapter = offsets.adapt(fresh, tried, model.adapter.offsets, stated, notes, refitted=True)
    if adapter.classes != model.adapter.classes:
        raise ValueError(
            f"The refitted model has the classes {listing(adapter.classes)}, but the model has "
            f"{listing(model.adapter.classes)}. Pass rows of every class."
        )
    if sample_weight is not None:
        values, sample_weight = values[sample_weight > 0], sample_weight[sample_weight > 0]
    bound = BoundModel(adapter, model.schema, values, model.units, model.label, notes)
    return replace(bound, weights=sample_weight, given_threshold=model.given_threshold)


def _fit_arguments(
    model: BoundModel, values: Floats, y: Array, weights: Floats | None
) -> tuple[Array, dict[str, Array]]:
    """The target, and the weights and offsets under the names that the final estimator gives them.

    An estimator that takes no offset, or was given none, learns the rest of the target: the rate,
    weighted by the exposure, or without a link the difference.
    """
    given: dict[str, Array] = {} if weights is None else {"sample_weight": weights}
    adapter, offset = model.adapter, model.offset_of(values)
    if offset is None or adapter.offsets is None or not adapter.offsets.added:
        return y, given
    last = final_step(adapter.model)
    name = _OFFSET_KEYWORDS.get(booster_library(last), "offset")
    if name in inspect.signature(last.fit).parameters and not adapter.offsets.of_rates:
        return y, given | {name: offset}
    if adapter.link == "identity":
        return y - offset, given
    if adapter.link != "exp":
        raise TypeError("its fit takes no offset.")
    exposure = np.exp(offset)
    return y / exposure, {"sample_weight": exposure if weights is None else exposure * weights}


def on_refit_threads(
    model: BoundModel, task: Callable[[T], R], items: Iterable[T], description: str = "Refitting"
) -> list[R]:
    """`on_threads` for tasks that refit the model. Their warnings become one note."""
    openmp, config = ThreadpoolController().select(user_api="openmp"), sklearn.get_config()

    def alone(item: T) -> R:
        # Both settings belong to the thread.
        with openmp.limit(limits=1), sklearn.config_context(**config):
            return task(item)

    with _ONE_CALLER, serial_blas(), _own_warnings() as caught:
        if any(map(_has_global_state, parts_of(model.adapter.model))):
            results = [task(item) for item in track(list(items), description)]
        else:
            results = on_threads(alone, items, description)
    if caught:
        model.notes.add(f"Refitting gave warnings, such as {min(caught)}")
    return results


@contextmanager
def _own_warnings() -> Iterator[list[str]]:
    """Collect the warnings of this call and its tasks, and let those of other threads through."""
    caught: list[str] = []
    with warnings.catch_warnings(action="always"):
        passed_on = warnings.showwarning

        def show(message: Any, category: type[Warning], *place: Any, **named: Any) -> None:
            if _collector.get() is not caught:
                return passed_on(message, category, *place, **named)
            first_line = str(message).partition("\n")[0]
            return caught.append(f"{category.__name__}: {first_line}")

        warnings.showwarning, token = show, _collector.set(caught)
        try:
            yield caught
        finally:
            _collector.reset(token)


def _has_global_state(part: Any) -> bool:
    """libsvm and liblinear share one random generator per process, and CatBoost one log."""
    return (
        is_a(part, "BaseLibSVM", "LinearSVC", "LinearSVR")
        or getattr(part, "solver", None) == "liblinear"
        or booster_library(part) == "catboost"
    )


def _takes_groups(model: Any) -> bool:
    """Whether ``fit`` chooses settings by folds that can keep a cluster's rows together."""
    cv = getattr(model, "cv", None)
    deals = is_a(model, "PathCV", library="whyfit") and isinstance(cv, numbers.Integral | None)
    return deals or is_a(cv, "GroupsConsumerMixin") or is_a(model, "TableModel", library="whyfit")


def _keyword(model: Any, name: str) -> str:
    """How a parameter of the final estimator's ``fit`` is passed to the model's."""
    if is_a(model, "Pipeline") and not sklearn.get_config()["enable_metadata_routing"]:
        step, last = model.steps[-1]
        return f"{step}__{_keyword(last, name)}"
    if is_a(model, "BaseSearchCV", "TransformedTargetRegressor"):  # they pass it on as it is
        return _keyword(model.estimator if hasattr(model, "estimator") else model.regressor, name)
    return name
