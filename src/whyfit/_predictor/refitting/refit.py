"""A fresh copy of a model, with the same settings, fitted to other rows or another target."""

import copy
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import sklearn
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from whyfit._arrays import Array, Floats
from whyfit._checks import Notes, listing
from whyfit._model import recognise
from whyfit._model.adapter import ROWS_TRIED
from whyfit._model.bound import BoundModel
from whyfit._model.units import model_name
from whyfit._model.wrappers import booster_library, is_a
from whyfit._parallel import on_threads, serial_blas, track

T = TypeVar("T")
R = TypeVar("R")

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
    elif any(
        is_a(part, "FrozenEstimator") and hasattr(part, "predict") for part in _parts(original)
    ):
        reason, cure = "it is frozen, so fitting would leave it as it is", "Unfreeze it"
    elif model.adapter.outputs > 1:
        reason, cure = "it has several outputs and y has one", "Fit a model to that output alone"
    else:
        return
    raise TypeError(
        f"The model ({model_name(original)}) cannot be refitted, because {reason}. {cure}; "
        f"or use {instead}."
    )


def refit(
    model: BoundModel,
    values: Floats,
    y: Array,
    *,
    sample_weight: Floats | None = None,
    seed: int = 0,
) -> BoundModel:
    """A clone fitted to the rows `values`, in the same units and for the same label.

    The clone gets the container that the model knows, and `seed` wherever it has no seed of its
    own. The result has its own notes and tally. Run several through `on_refit_threads`.
    """
    require_refittable(model)
    original = model.adapter.model
    try:
        fresh = _fresh_copy(original, seed)
        weights = {} if sample_weight is None else {_weight_keyword(fresh): sample_weight}
        fresh.fit(model.schema.decode(values), y.copy(), **weights)
    except MemoryError:
        raise
    except Exception as error:
        raise FitFailed(
            f"Refitting the model ({model_name(original)}) on {len(values):,} rows raised "
            f"{type(error).__name__}: {error}\nA clone of it must fit with fit(X, y) alone."
        ) from error
    notes = Notes()
    adapter = recognise.adapt(fresh, model.schema.decode(values[:ROWS_TRIED]), None, notes)
    if adapter.classes != model.adapter.classes:
        raise ValueError(
            f"The refitted model has the classes {listing(adapter.classes)}, but the model has "
            f"{listing(model.adapter.classes)}. Pass rows of every class."
        )
    return BoundModel(adapter, model.schema, values, model.units, model.label, notes)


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
        if any(map(_has_global_state, _parts(model.adapter.model))):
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


def _parts(model: Any) -> list[Any]:
    """The model and every estimator inside it."""
    inside = model.get_params(deep=True).values()
    return [model, *(p for p in inside if hasattr(p, "get_params") and not isinstance(p, type))]


def _has_global_state(part: Any) -> bool:
    """libsvm and liblinear share one random generator per process, and CatBoost one log."""
    return (
        is_a(part, "BaseLibSVM", "LinearSVC", "LinearSVR")
        or getattr(part, "solver", None) == "liblinear"
        or booster_library(part) == "catboost"
    )


def _fresh_copy(original: Any, seed: int) -> Any:
    fresh = _cloned(original)
    fitted = _parts(original)
    for part, source in zip(_parts(fresh), fitted, strict=True):
        if part is not source:  # a frozen transformer is shared, not cloned
            part.set_params(**_changes(part, source, seed))
    return fresh


def _cloned(model: Any) -> Any:
    """CatBoost's constructor copies some arguments, which scikit-learn's `clone` refuses."""
    if booster_library(model) == "catboost":
        return type(model)(**copy.deepcopy(model.get_params()))
    if is_a(model, "Pipeline") and any(booster_library(p) == "catboost" for p in _parts(model)):
        fresh = copy.copy(model)
        fresh.steps = [(name, _cloned(step)) for name, step in model.steps]
        return fresh
    return clone(model, safe=False)


def _changes(part: Any, source: Any, seed: int) -> dict[str, Any]:
    library, given = booster_library(part), part.get_params(deep=False)
    if library == "catboost":
        quiet = {"verbose", "silent", "logging_level", "verbose_eval"}.isdisjoint(given)
        return {"allow_writing_files": False} | ({"verbose": False} if quiet else {})
    changes: dict[str, Any] = {}
    if given.get("random_state", seed) is None:
        changes["random_state"] = seed
    if library or given.get("n_jobs") not in (None, 1):
        changes["n_jobs"] = 1
    if library == "lightgbm" and {"verbose", "verbosity"}.isdisjoint(given):
        changes["verbose"] = -1
    # There is no validation set to stop on, so the clone gets the rounds that were chosen.
    if library == "xgboost" and given.get("early_stopping_rounds"):
        changes |= {"early_stopping_rounds": None, "n_estimators": source.best_iteration + 1}
    if library == "lightgbm" and (getattr(source, "best_iteration_", 0) or 0) > 0:
        changes |= {name: 0 for name in given if name.startswith("early_stopping")}
        changes["n_estimators"] = source.best_iteration_
    return changes


def _weight_keyword(model: Any) -> str:
    if is_a(model, "Pipeline") and not sklearn.get_config()["enable_metadata_routing"]:
        name, last = model.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    return "sample_weight"
