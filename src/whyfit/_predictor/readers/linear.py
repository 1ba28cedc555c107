"""The weights of a linear model, over the columns that it receives."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.joint import Joint
from whyfit._predictor.readers import ubjson, xgboost_trees
from whyfit._predictor.readers.base import Coding
from whyfit._predictor.structure import Unreadable, double_precision, single_precision
from whyfit._predictor.wrappers import booster_library, is_a, is_statsmodels


class Terms(NamedTuple):
    weights: Floats  # [inputs, scores]
    intercept: Floats  # [scores]
    coding: Coding = Coding()
    precision: float = 1e-9
    joint: tuple[Joint, ...] = ()


def read(model: Any) -> Terms:
    if hasattr(model, "_linear_form"):
        return Terms(*model._linear_form()[2:])
    if booster_library(model) == "xgboost":
        return _xgboost(model)
    if set(getattr(model, "term_names_", ())) - set(getattr(model, "feature_names_", ())):
        return _with_categories(model)
    return coefficients(model)


def coefficients(model: Any) -> Terms:
    """As they are stored, with one for each column of the model's design matrix."""
    if is_statsmodels(model):
        return _statsmodels(model)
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


def _statsmodels(result: Any) -> Terms:
    """Its constant is a column like any other."""
    model = result.model
    weights = np.asarray(getattr(result, "fe_params", result.params), np.float64)
    if weights.ndim == 2:  # the first class's score is zero
        weights = np.column_stack([np.zeros(len(weights)), weights])
    else:  # a dispersion may follow the coefficients
        weights = weights[: len(weights) - getattr(model, "k_extra", 0), None]
    return Terms(weights, np.zeros(weights.shape[1]), precision=double_precision(len(weights)))


def _with_categories(model: Any) -> Terms:
    """glum expands a category itself. Its input here is the coefficient of its level."""
    stored, names = coefficients(model), list(dict.fromkeys(model.term_names_))
    columns = list(zip(model.term_names_, model.feature_names_, stored.weights[:, 0], strict=True))
    weights, labels, gaps = np.ones((len(names), 1)), {}, {}
    for at, name in enumerate(names):
        by_name = {feature: weight for term, feature, weight in columns if term == name}
        if name not in model.categorical_levels_:
            weights[at] = by_name[name]
            continue
        spell = partial(model.categorical_format.format, name=name)
        # A level that was dropped adds nothing, and nor does a gap that has no level of its own.
        levels = model.categorical_levels_[name]
        adds = {str(level): by_name.get(spell(category=level), 0.0) for level in levels}
        labels[at] = partial(_coefficient, adds)
        gaps[at] = by_name.get(spell(category=model.cat_missing_name), 0.0)
    coding = Coding(
        labels=labels, finish=partial(_fill_gaps, list(gaps), np.array([*gaps.values()]))
    )
    return stored._replace(weights=weights, coding=coding)


def _coefficient(adds: dict[str, float], label: Any) -> float:
    """glum refuses a level that it has not seen, so that gets no finite score."""
    return np.nan if label is None else adds.get(str(label), np.inf)


def _fill_gaps(columns: list[int], fills: Floats, inputs: Floats) -> None:
    inputs[:, columns] = np.where(np.isnan(inputs[:, columns]), fills, inputs[:, columns])


def _xgboost(model: Any) -> Terms:
    if not xgboost_trees.is_linear(model):
        raise Unreadable("it is not a linear model", expected=True)
    learner = xgboost_trees.learner_of(model)
    base = xgboost_trees.base_margin(learner)
    stored = ubjson.array(xgboost_trees.fitted_part(learner)["weights"])
    weights = stored.astype(np.float64).reshape(-1, len(base))
    coding = Coding(single=True, finish=partial(_skip_missing, xgboost_trees.missing_marker(model)))
    # The bias and the base score can cancel, which the size of their sum does not show.
    precision = single_precision(len(weights) + 64)
    return Terms(weights[:-1], weights[-1] + base[0], coding, precision)  # base[0] serves them all


def _skip_missing(marker: float, inputs: Floats) -> None:
    inputs[np.isnan(inputs) | (inputs == marker)] = 0.0
