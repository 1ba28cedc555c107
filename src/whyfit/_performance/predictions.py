"""Which metrics suit a model, and all that it must be asked for them. Each is asked once."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._losses.guess import best_constant
from whyfit._losses.losses import Loss, Outputs, class_positions, read_loss
from whyfit._performance import outcomes
from whyfit._performance.outcomes import Outcomes
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.decisions import decided_classes, decides


class Judged(NamedTuple):
    loss: Loss
    outputs: Floats


@dataclass(frozen=True, eq=False)
class Predictions:
    model: BoundModel
    values: Floats
    losses: dict[str, Judged]  # by metric; the one that suits the model is first
    rates: Outcomes | None = None  # chances, amounts or hazards
    decisions: Outcomes | None = None  # booleans; or of many classes, their positions

    @property
    def has_many_classes(self) -> bool:
        return bool(self.model.adapter.classes) and self.model.label is None


def predict(
    model: BoundModel, values: Floats, y: Array, weights: Floats, like: Predictions | None = None
) -> Predictions:
    """A model of amounts is judged by the losses of the one that it is `like`, if it can be."""
    asked: dict[tuple[str, str], Floats] = {}

    def ask(outputs: Outputs) -> Floats:
        key = outputs.kind, outputs.model.units
        if key not in asked:
            asked[key] = outputs.of(values)
        return asked[key]

    suited = _suited(model, y, weights)
    if like is not None and "mae" in suited and "mae" in like.losses:
        own = suited["mae"].outputs
        suited = {name: replace(one.loss, outputs=own) for name, one in like.losses.items()}
        if not (ask(own) > 0).all() and like.model.adapter is not model.adapter:
            suited.pop("deviance", None)
    losses = {name: Judged(loss, ask(loss.outputs)) for name, loss in suited.items()}
    found = Predictions(model, values, losses)
    if found.has_many_classes:
        return _of_many_classes(found, class_positions(model, y))
    decisions = outcomes.decisions_of(model, values, y) if decides(model) else None
    rates = None
    if "brier" in losses:
        rates = Outcomes(losses["brier"].outputs[:, 0], losses["brier"].loss.target)
    elif "rmse" in losses:
        rates = outcomes.rates_of(model, values, losses["rmse"].outputs[:, 0], y)
    elif model.adapter.family == "cox":
        risks = losses["concordance"].outputs[:, 0]
        rates = outcomes.hazards_of(risks, y.astype(np.float64), weights)
    return replace(found, rates=rates, decisions=decisions)


def _suited(model: BoundModel, y: Array, weights: Floats) -> dict[str, Loss]:
    usual, adapter = read_loss(model, None, y, weights), model.adapter
    names = {
        "log_loss": {"log_loss": "log_loss", "brier": "mse", "auc": "auc"},
        "error": {"auc": "auc"} if adapter.raw is not None and model.label is not None else {},
        "mse": {"rmse": "mse", "mae": "mae"},
        "deviance": {"deviance": "deviance", "rmse": "mse", "mae": "mae"},
        "pinball": {"pinball": "pinball", "mae": "mae"},
    }.get(str(usual.name), {str(usual.name): str(usual.name)})
    return {
        metric: usual if name == usual.name else read_loss(model, name, y, weights)
        for metric, name in names.items()
    }


def _of_many_classes(found: Predictions, classes: Ints) -> Predictions:
    """Its calibration is that of the likeliest class."""
    rates = None
    if "brier" in found.losses:
        chances = found.losses["brier"].outputs
        rates = Outcomes(chances.max(axis=1), chances.argmax(axis=1) == classes)
    decisions = Outcomes(decided_classes(found.model, found.values), classes)
    return replace(found, rates=rates, decisions=decisions)


def guess(y: Array, weights: Floats, *each: Predictions) -> Predictions:
    """The best that uses no column. It is given an offset if any of the models is."""
    fair = max(each, key=lambda one: len(one.model.offsets))
    model, values, decisions = fair.model, fair.values, fair.decisions
    losses = {
        n: Judged(one.loss, best_constant(one.loss, values)) for n, one in fair.losses.items()
    }
    if decisions is None or decisions.actual is None:
        return Predictions(model, values, losses)
    actual = decisions.actual
    said = np.full(len(y), np.bincount(actual, weights).argmax(), actual.dtype)
    if model.offsets and len(model.adapter.classes) == 2:
        said = best_constant(read_loss(model, "error", y, weights), values)[:, 0] == model.position
    return Predictions(model, values, losses, decisions=Outcomes(said, actual))
