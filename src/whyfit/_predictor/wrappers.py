"""The estimator inside Pipelines and other wrappers, and the steps before it."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._predictor.adapter import Output

_NONE: frozenset[str] = frozenset()
_BOOSTER_LIBRARIES = ("xgboost", "lightgbm", "catboost")
_KNOWN_CODE = ("sklearn", "whyfit", "glum", "statsmodels", "interpret", *_BOOSTER_LIBRARIES)
_ANSWERING = {"predict", "predict_proba", "decision_function", "_decision_function"}
# Wrappers whose scores and probabilities are those of one inner estimator, by its attribute.
_INNER = (
    ("BaseSearchCV", "best_estimator_"),
    ("FrozenEstimator", "estimator"),
    ("BaseThresholdClassifier", "estimator_"),
    ("FixedThresholdClassifier", "estimator"),  # over a fitted model it needs no fit of its own
    ("SelfTrainingClassifier", "estimator_"),
    ("RANSACRegressor", "estimator_"),
)


class Chain(NamedTuple):
    """A model as the transformers that a table goes through, and the estimator at the end."""

    steps: tuple[Any, ...]
    final: Any

    def transform(self, rows: Any) -> Any:
        for step in self.steps:
            rows = step.transform(rows)
        return rows

    def then(self, output: Output) -> Output:
        """One of the final estimator's outputs, as a function of the raw table."""
        return partial(self._answer, output) if self.steps else output

    def _answer(self, output: Output, rows: Any) -> Any:
        return output(self.transform(rows))


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_a(model: Any, *names: str, library: str = "sklearn") -> bool:
    """``isinstance`` by class name, so that no module is imported for the sake of asking."""
    return not _ancestry(model).get(library, _NONE).isdisjoint(names)


def _ancestry(model: Any) -> dict[str, set[str]]:
    own: Any = type(model)
    return _ancestors(own)


@lru_cache(maxsize=512)  # every request to an explainer asks this dozens of times
def _ancestors(own: type) -> dict[str, set[str]]:
    """The names of a class and its bases, by package, the nearest package first."""
    names: dict[str, set[str]] = {}
    for kind in own.__mro__:
        names.setdefault(_package(kind), set()).add(kind.__name__)
    return names


def is_stock(model: Any) -> bool:
    """Whether the class is a known library's own, and not a subclass that may behave otherwise."""
    return _package(type(model)) in ("sklearn", "whyfit", *_BOOSTER_LIBRARIES)


def is_ebm(model: Any) -> bool:
    """Whether it is one of interpret's Explainable Boosting Machines."""
    return is_a(model, "EBMModel", library="interpret")


def is_statsmodels(model: Any) -> bool:
    """Whether this is what a statsmodels model's ``fit`` returns."""
    return is_a(model, "ResultsWrapper", "Results", library="statsmodels")


def formula_of(model: Any) -> Any:
    """patsy's or formulaic's record of the model's formula; None if it has none."""
    if not is_statsmodels(model):
        return getattr(model, "X_model_spec_", None)
    if not hasattr(model.model, "formula"):
        return None
    data = model.model.data
    return getattr(data, "model_spec", None) or data.design_info


def is_unaltered(model: Any) -> bool:
    return all(is_stock(layer) and not _predicts(vars(layer)) for layer in _layers(model))


def is_unaltered_throughout(model: Any) -> bool:
    """Like `is_unaltered`, also for each member of a blend."""
    return is_unaltered(model) and all(map(is_unaltered_throughout, members_of(final_step(model))))


def overrides_predictions(model: Any) -> bool:
    """Whether code other than a known library's has a say in the model's answers."""
    for layer in _layers(model):
        own = [vars(kind) for kind in type(layer).__mro__ if _package(kind) not in _KNOWN_CODE]
        if any(map(_predicts, [getattr(layer, "__dict__", {}), *own])):
            return True
    return False


def _predicts(members: Any) -> bool:
    return not _ANSWERING.isdisjoint(members)


def leaves_input_alone(part: Any) -> bool:
    """Whether an estimator, or one of its settings, is known to write into no array it is given."""
    if isinstance(part, dict):
        copies = all(value is True for name, value in part.items() if str(name).endswith("copy"))
        return copies and leaves_input_alone(list(part.values()))
    if isinstance(part, list | tuple):
        return all(map(leaves_input_alone, part))
    if isinstance(part, type):  # a dtype
        return True
    if hasattr(part, "get_params"):
        return is_stock(part) and leaves_input_alone(part.get_params(deep=False))
    return isinstance(part, np.ufunc) or not (callable(part) or hasattr(part, "fit"))


def booster_library(model: Any) -> str | None:
    return next((name for name in _ancestry(model) if name in _BOOSTER_LIBRARIES), None)


def unwrap(model: Any) -> Chain:
    if isinstance(model, Chain):  # a blend's member, behind the steps that come before the blend
        return model
    inner = inner_of(model)
    if inner is None:
        return Chain((), model)
    steps, final = unwrap(inner)
    return Chain((*_acting(model), *steps) if is_a(model, "Pipeline") else steps, final)


def _acting(pipeline: Any) -> list[Any]:
    """The steps before the last. imbalanced-learn's samplers act only while fitting."""
    before = (step for _, step in pipeline.steps[:-1])
    return [step for step in before if not (is_passthrough(step) or hasattr(step, "fit_resample"))]


def inner_of(model: Any) -> Any:
    """A Pipeline's last step, or the estimator that a wrapper answers with; else None."""
    if is_a(model, "Pipeline") and model.steps:
        last = model.steps[-1][1]
        return "passthrough" if last is None else last
    kinds = _ancestry(model).get("sklearn", _NONE)
    for kind, name in _INNER:
        if kind in kinds and hasattr(model, name):
            return getattr(model, name)
    return None


def _layers(model: Any) -> Iterator[Any]:
    """The model, each wrapper within it, and the estimator at the end."""
    while model is not None:
        yield model
        model = inner_of(model)


def threshold_layer(model: Any) -> Any:
    """The outermost threshold classifier, whose decision is the model's; None if there is none."""
    return next((layer for layer in _layers(model) if is_a(layer, "BaseThresholdClassifier")), None)


def members_of(model: Any) -> list[Any]:
    """The fitted estimators that one of scikit-learn's ensembles combines, other than its trees."""
    if not is_a(model, "MetaEstimatorMixin", "TransformedTargetRegressor"):
        return []
    if is_a(model, "BaseForest", "BaseGradientBoosting"):
        return []
    if is_a(model, "CalibratedClassifierCV"):
        return [pair.estimator for pair in getattr(model, "calibrated_classifiers_", ())]
    if hasattr(model, "estimators_"):
        last = [model.final_estimator_] if hasattr(model, "final_estimator_") else []
        return [*model.estimators_, *last]
    return [getattr(model, name) for name in ("estimator_", "regressor_") if hasattr(model, name)]


def is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def final_step(model: Any) -> Any:
    """The estimator that makes the prediction, inside Pipelines, searches and the like."""
    return unwrap(model).final


def owner_of(model: Any) -> Any:
    """The model whose method this is, such as ``model.predict_proba``; else the model itself."""
    while isinstance(model, partial) and not model.args:
        model = model.func
    name = getattr(model, "__name__", "")
    answers = "predict" in name or name in ("decision_function", "score_samples")
    return getattr(model, "__self__", model) if answers else model


def first_step(model: Any) -> Any:
    """The transformer or estimator that receives the raw table."""
    model = owner_of(model)
    if is_a(model, "Pipeline") and (acting := _acting(model)):
        return first_step(acting[0])
    # These two know the columns' names, and hand an array to the estimator inside.
    inner = None if is_a(model, "RANSACRegressor", "SelfTrainingClassifier") else inner_of(model)
    return model if inner is None else first_step(inner)
