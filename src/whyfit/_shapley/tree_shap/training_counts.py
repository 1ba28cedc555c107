"""Shapley values against a tree model's own training counts (path-dependent TreeSHAP).

They need no reference rows. They exist in the units in which the trees add up, and are carried
through the model's link to other units, where they keep their sum and, for one score, their order.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._masking.background import Background
from whyfit._predictor.adapter import Units
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.readers import catboost_shap
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Unreadable, require_agreement
from whyfit._predictor.wrappers import booster_library, final_step, is_a
from whyfit._results.attribution import Attribution
from whyfit._shapley.request import Request, ShapleyValues, attribution_of, read_request
from whyfit._shapley.tree_shap import explain
from whyfit._table import Table
from whyfit._trees.links import Link

_ROWS_TRIED = 8
_STEPS = 16  # from the baseline to the row, where several scores share the link
_SHORTEST = 1e-7  # a move of a score over which the link's slope can still be measured


class Scores(NamedTuple):
    """The sums of trees from which a predictor's number follows."""

    units: Units
    labels: tuple[Any, ...]
    link: Callable[[Floats], Floats] | None = None  # [rows, labels] to [rows]; None if the same


def find_scores(p: Predictor) -> Scores:
    """Raises `Unreadable` if the model has no trees that lead to the predictor's units.

    A few of the predictor's rows are tried, so the answer does not depend on the rows to explain.
    """
    model = bind(p)
    rows = Table(model.data[:_ROWS_TRIED], model.schema)
    request = read_request(p, rows, "tree_path", None, None, 0)
    own = Scores(model.units, (model.label,))
    try:
        _shares(request, own)
    except Unreadable:
        if (linked := _behind_link(model)) is None:
            raise
        _shares(request, linked)
        return linked
    return own


def shapley(p: Predictor, X: Any, groups: Any, seed: int) -> Attribution:
    """Like `shapley` with ``removal="tree_path"``, but in any units that follow from the trees."""
    request = read_request(p, X, "tree_path", None, groups, seed)
    try:
        shares = _shares(request, find_scores(p))
    except Unreadable as reason:
        raise ValueError(
            f"The model's training counts cannot be used, because {reason}. Name rows to compare "
            "with, such as the training table, with --background."
        ) from None
    return attribution_of(request, "tree", shares)


def _behind_link(model: BoundModel) -> Scores | None:
    """The additive scores behind the predictor's units, if the model's link is known."""
    adapter, own, last = model.adapter, (model.label,), final_step(model.adapter.model)
    if model.units == "prediction":
        if adapter.raw is None or adapter.probability is not None:
            return None
        if is_a(last, "TransformedTargetRegressor") and adapter.outputs == 1:
            return Scores(
                "raw", own, lambda raw: np.ravel(last.transformer_.inverse_transform(raw))
            )
        if adapter.link in ("exp", "logistic"):
            link = Link("exp" if adapter.link == "exp" else "sigmoid")
            return Scores("raw", own, lambda raw: link.apply(adapter.scale * raw))
    elif model.units != "raw" and adapter.link == "softmax":
        link = Link("softmax" if model.units == "probability" else "softmax_logit", model.position)
        return Scores("raw", adapter.labels, link.apply)
    elif model.units == "probability" and adapter.link in ("sigmoid", "logistic"):
        return Scores("log_odds", own, Link("sigmoid").apply)
    elif model.units == "log_odds" and adapter.link is None:
        return Scores("probability", own, Link("logit").apply)
    return None


def _shares(request: Request, scores: Scores) -> ShapleyValues:
    """Each score's own values, weighted by the link's mean slope in that score."""
    if scores.link is None:
        return _additive(request)
    parts = [
        _additive(replace(request, model=request.model.in_units(scores.units, label)))
        for label in scores.labels
    ]
    start = np.column_stack([part.baseline for part in parts])
    end = np.column_stack([part.prediction for part in parts])
    prediction = request.model.predict(request.table.values)
    require_agreement(scores.link(end), prediction, 1e-4, 1.0)
    slopes = _slopes(scores.link, start, end)
    values = np.sum([part.values * slopes[:, [at]] for at, part in enumerate(parts)], axis=0)
    request.model.notes.add(
        f"The values were computed in {scores.units} units, in which the trees add up, and "
        f"rescaled to {request.model.units} units."
    )
    return ShapleyValues(values, None, scores.link(start), prediction, None)


def _additive(request: Request) -> ShapleyValues:
    """Our own TreeSHAP, or CatBoost's where its splits count combinations of columns."""
    model, rows = request.model, request.table.values
    try:
        structure = choose_route(model, only="tree", additive=True, quiet=True).require()
        return explain.values(request, structure)
    except Unreadable as reason:
        if reason.expected or booster_library(final_step(model.adapter.model)) != "catboost":
            raise
    by_column, baseline, prediction = _catboosts_own(model, rows)
    values = [by_column[:, list(columns)].sum(axis=1) for columns in request.players.columns]
    return ShapleyValues(np.column_stack(values), None, baseline, prediction, None)


def _catboosts_own(model: BoundModel, rows: Floats) -> tuple[Floats, Floats, Floats]:
    """CatBoost values the model without its offsets, and each adds its distance from its mean."""
    if (offsets := model.adapter.offsets) is None:
        return catboost_shap.own_values(model, rows)
    data = model.features_of(model.data)
    plain = bind(Predictor(model.adapter.model, data, units=model.units, label=model.label))
    plain, values = replace(plain, notes=model.notes, sent=model.sent), np.zeros(rows.shape)
    values[:, model.features], baseline, _ = catboost_shap.own_values(
        plain, rows[:, model.features]
    )
    sign = -1 if model.adapter.classes and not model.position else 1
    mean = Background.of(model).mean(offsets.terms(model.schema, model.data))
    values[:, model.offsets] += sign * (offsets.terms(model.schema, rows) - mean)
    baseline, prediction = baseline + sign * (mean.sum() + offsets.shift), model.predict(rows)
    require_agreement(baseline + values.sum(axis=1), prediction, 1e-6, np.abs(values).sum(axis=1))
    return values, baseline, prediction


def _slopes(link: Callable[[Floats], Floats], start: Floats, end: Floats) -> Floats:
    """The link's mean slope in each score on the way from `start` to `end`.

    The scores move in turn, so the slopes times the moves add up to the link's whole change.
    """
    moves = np.where(np.abs(end - start) < _SHORTEST, _SHORTEST, end - start)
    count = start.shape[1]
    steps = 1 if count == 1 else _STEPS
    place, before, changes = start.copy(), link(start), np.zeros(start.shape)
    for step in range(steps):
        for score in range(count)[:: -1 if step % 2 else 1]:
            place[:, score] += moves[:, score] / steps
            after = np.array(link(place))
            changes[:, score] += after - before
            before = after
    return changes / moves
