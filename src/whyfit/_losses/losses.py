"""Losses: which suits a model, and which of its outputs it judges."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import listing, suggestion
from whyfit._losses import formulas
from whyfit._losses.formulas import Score
from whyfit._predictor.adapters.objectives import predicts_rate, quantile_level, variance_power
from whyfit._predictor.bound import BoundModel, quantity_of
from whyfit._predictor.decisions import decided_classes
from whyfit._predictor.wrappers import final_step, is_a

LOSSES = ("mse", "mae", "log_loss", "auc", "error", "deviance", "pinball", "concordance")
_CLASS_WORDS = {
    "log_loss": "log loss",
    "auc": "1 - AUC",
    "error": "error rate",
    "mse": "Brier score",
}

_OF_CHANCES = {
    "mse": formulas.squared,
    "log_loss": formulas.log_loss,
    "auc": formulas.auc_shortfall,
}
_RANKS = (
    "The model ranks rows within queries, so its scores are not on the scale of y. Pass as loss a "
    "function that knows the queries, such as 1 - NDCG, or 'concordance' to compare all rows."
)


@dataclass(frozen=True)
class Outputs:
    """What is asked of a model: its one number, every class's probability, or the class decided."""

    model: BoundModel
    kind: Literal["number", "probabilities", "decision"] = "number"

    def of(self, values: Floats) -> Floats:
        """``[n, classes]`` for probabilities, else ``[n, 1]``."""
        if self.kind == "probabilities":
            return self.model.probabilities(values)
        if self.kind == "decision":
            return decided_classes(self.model, values)[:, None].astype(np.float64)
        return self.model.predict(values)[:, None]

    def for_refit(self, refitted: BoundModel) -> "Outputs":
        return replace(self, model=refitted.in_units(self.model.units))


@dataclass(frozen=True)
class Loss:
    """A loss on given rows. Lower is better."""

    words: str
    outputs: Outputs
    target: Array  # y as the rule wants it: numbers, class positions or truth values
    weights: Floats | None
    rule: Callable[[Array, Floats, Floats | None], Score]
    name: str | None = None  # one of LOSSES; None for a function
    quantile: float | None = None  # the level of a pinball loss

    def score(self, outputs: Floats) -> Score:
        return self.rule(self.target, outputs, self.weights)

    def take(self, rows: Ints) -> "Loss":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, target=self.target[rows], weights=weights)


def read_loss(model: BoundModel, loss: Any, y: Array, weights: Floats | None = None) -> Loss:
    """A named loss or a function. None is the usual loss for this kind of model."""
    adapter = model.adapter
    if callable(loss):
        return _custom(model, loss, y, weights)
    if loss is None:
        loss = _usual(model, y)
    if not isinstance(loss, str) or loss not in LOSSES:
        raise ValueError(
            f"loss must be a name or a function of y and the prediction; got {loss!r}. "
            + suggestion(loss, LOSSES)
        )
    if adapter.classes:
        found = _of_classes(model, loss, class_positions(model, y), weights)
    elif adapter.probability is not None:
        found = _of_one_question(model, loss, y, weights)
    elif _finds_outliers(model) and loss == "auc":
        found = _of_outliers(model, y, weights)
    else:
        found = _of_numbers(model, loss, amounts(y), weights)
    return replace(found, name=loss)


def _usual(model: BoundModel, y: Array) -> str:
    """The loss that the model was fitted by, or else the usual measure in its field."""
    adapter = model.adapter
    if adapter.probability or adapter.classes:
        return "log_loss" if adapter.probability else "error"
    if adapter.family == "ranking":
        raise ValueError(_RANKS)
    if adapter.family in ("cox", "aft"):
        return "concordance"
    if adapter.family == "quantile":
        return "pinball"
    if _has_deviance(variance_power(adapter), amounts(y)):
        return "deviance"
    return "auc" if _finds_outliers(model) else "mse"


def _finds_outliers(model: BoundModel) -> bool:
    return model.adapter.raw is not None and is_a(final_step(model.adapter.model), "OutlierMixin")


def _has_deviance(power: float | None, y: Floats) -> bool:
    return power is not None and power >= 1 and bool((y > 0 if power >= 2 else y >= 0).all())


def _threshold_words(model: BoundModel) -> str:
    threshold = model.threshold()
    return "" if threshold is None else f" (deciding by {threshold})"


def class_positions(model: BoundModel, y: Array) -> Ints:
    """Where each target stands among a classifier's classes."""
    position = {label: at for at, label in enumerate(model.adapter.classes)}
    positions = np.array([position.get(label, -1) for label in y.tolist()])
    if (positions < 0).any():
        raise ValueError(
            f"y holds {listing(dict.fromkeys(y[positions < 0].tolist()), 3)}, but the model's "
            f"classes are {listing(position)}. Code y as it was coded for training."
        )
    return positions


def amounts(y: Array) -> Floats:
    """A regressor's targets as floats."""
    if y.dtype.kind not in "biuf":
        raise ValueError(f"y must hold numbers; got {y[:1].tolist()[0]!r}. Convert it.")
    if not np.isfinite(y).all():
        raise ValueError("y holds an infinite value; drop that row.")
    return y.astype(np.float64)


def _of_numbers(model: BoundModel, name: str, y: Floats, weights: Floats | None) -> Loss:
    outputs, family = Outputs(model.in_units("prediction")), model.adapter.family
    which = "" if model.label is None else f" of output {model.label}"
    if name == "concordance":
        return _of_order(outputs, y, weights, which)
    if name == "auc" and np.isin(y, (0, 1)).all() and family != "aft":
        return Loss(f"1 - AUC{which}", outputs, y == 1, weights, formulas.auc_shortfall)
    if family == "ranking":
        raise ValueError(_RANKS)
    if family == "cox" or (family == "aft" and (y < 0).any()):
        raise ValueError(
            f"loss={name!r} means nothing for this survival model, which "
            f"{'predicts a hazard ratio' if family == 'cox' else 'has censored times'}; "
            "use 'concordance'."
        )
    if predicts_rate(model.adapter) and y.any() and not (y % 1).any():
        raise ValueError(
            "The model was fitted with an exposure or offset, so it predicts a rate and cannot be "
            "compared with counts. Name that column with Predictor(..., exposure=) or offset=, or "
            "pass y / exposure as y and the exposure as sample_weight."
        )
    if name in ("mse", "mae"):
        words = "mean squared error" if name == "mse" else "mean absolute error"
        rule = formulas.squared if name == "mse" else formulas.absolute
        return Loss(words + which, outputs, y, weights, rule)
    if name == "error" and (threshold := model.threshold()) is not None:
        truth = threshold.holds(y)
        if truth.all() or not truth.any():
            raise ValueError(
                f"loss='error' compares y and the prediction with the threshold ({threshold}), but "
                "all of y is on one side of it. Pass y in the prediction's units."
            )
        words = _CLASS_WORDS[name] + which + _threshold_words(model)
        return Loss(words, outputs, truth, weights, partial(formulas.wrong_side, threshold))
    if name == "pinball":
        level = quantile_level(model.adapter, model.position)
        if level is None:
            raise ValueError(
                "loss='pinball' needs a model that was fitted to a quantile; use 'mae'."
            )
        words = f"pinball loss at quantile {level:g}"
        return Loss(words, outputs, y, weights, partial(formulas.pinball, level), quantile=level)
    if name == "deviance":
        power = variance_power(model.adapter)
        if power is None or not _has_deviance(power, y):
            raise ValueError(
                "loss='deviance' needs a Poisson, gamma or Tweedie model with a log link, and a y "
                "that is not negative (for gamma, above 0); use 'mse'."
            )
        kind = {1.0: "Poisson", 2.0: "gamma"}.get(power, f"Tweedie (power {power:g})")
        return Loss(
            f"mean {kind} deviance{which}", outputs, y, weights, partial(formulas.deviance, power)
        )
    raise ValueError(
        f"loss={name!r} is for classifiers, and this model predicts a number: use 'mse' or 'mae'. "
        "If the model is a function that returns a probability, say so with "
        "Predictor(..., units='probability')."
    )


def _of_order(outputs: Outputs, y: Floats, weights: Floats | None, which: str) -> Loss:
    """Survival models know censored times by their sign. To any other, every y is an event."""
    family = outputs.model.adapter.family
    if family not in ("cox", "aft"):
        y = np.unique(y, return_inverse=True)[1] + 1.0
    elif np.isin(y, (0, 1)).all():
        raise ValueError(
            "y holds only 0 and 1, but a survival model is judged by times. Pass each row's time, "
            "negative where it is censored."
        )
    rule = partial(formulas.discordant, 1.0 if family == "cox" else -1.0)
    return Loss(f"1 - concordance{which}", outputs, y, weights, rule)


def _of_outliers(model: BoundModel, y: Array, weights: Floats | None) -> Loss:
    """The score is higher for ordinary rows."""
    ordinary = 1 if np.isin(y, (-1, 1)).all() else 0
    if ordinary == 0 and not np.isin(y, (0, 1)).all():
        raise ValueError(
            "The model finds outliers, so y must mark them: as 1 among 0s, or as -1 among 1s."
        )
    return Loss(
        "1 - AUC", Outputs(model.in_units("raw")), y == ordinary, weights, formulas.auc_shortfall
    )


def _of_one_question(model: BoundModel, name: str, y: Array, weights: Floats | None) -> Loss:
    """For a classifier of several targets, where `y` answers the label's yes-or-no question."""
    label = model.adapter.labels[model.position]
    if name not in _CLASS_WORDS or not np.isin(y, (0, 1)).all():
        raise ValueError(
            f"The model classifies several targets, so y must be 1 where {label!r} holds and 0 "
            f"elsewhere, and loss one of {listing(_CLASS_WORDS)}; got loss={name!r}."
        )
    rule = _OF_CHANCES.get(name, formulas.absolute)
    outputs = Outputs(model.in_units("prediction" if name == "error" else "probability"))
    which = f" of label {label!r}" + _threshold_words(model) * (name == "error")
    return Loss(_CLASS_WORDS[name] + which, outputs, y == 1, weights, rule)


def _of_classes(model: BoundModel, name: str, classes: Ints, weights: Floats | None) -> Loss:
    """With a label, that class against the rest; without, all classes at once."""
    adapter, label = model.adapter, model.label
    which = "" if label is None or len(adapter.classes) == 2 else f" of {label!r} against the rest"
    if name == "error":
        rule = partial(formulas.wrong, None if label is None else model.position)
        words = _CLASS_WORDS[name] + which + _threshold_words(model)
        return Loss(words, Outputs(model, "decision"), classes, weights, rule)
    if name not in _CLASS_WORDS or (adapter.probability is None and name != "auc"):
        suitable = tuple(_CLASS_WORDS) if adapter.probability else ("auc", "error")
        lack = "" if adapter.probability else " that gives no probabilities"
        raise ValueError(
            f"loss={name!r} does not suit a classifier{lack}; use one of {listing(suitable)}."
        )
    words, rules = _CLASS_WORDS[name] + which, dict(_OF_CHANCES)
    if label is None and adapter.probability is not None:
        truth = classes[:, None] == np.arange(len(adapter.classes))
        outputs = Outputs(model.in_units("probability"), "probabilities")
        return Loss(words, outputs, truth, weights, rules[name])
    truth = classes == model.position
    # Log-odds keep the digits that a probability near 1 has lost.
    if adapter.link == "sigmoid" and adapter.probability is not None and name != "mse":
        rules["log_loss"] = formulas.log_loss_of_odds
        return Loss(words, Outputs(model.in_units("log_odds")), truth, weights, rules[name])
    units: Any = "probability" if adapter.probability else "raw" if adapter.raw else "prediction"
    return Loss(words, Outputs(model.in_units(units)), truth, weights, rules[name])


def _custom(model: BoundModel, function: Any, y: Array, weights: Floats | None) -> Loss:
    name = getattr(function, "__name__", "<lambda>")
    outputs = _outputs_for_function(model)
    units = outputs.model.units
    words = "the given loss" if name == "<lambda>" else name
    if units != "prediction":
        words += f" of the {quantity_of(outputs.model)}"
    elif model.adapter.classes or model.adapter.probability is not None:
        words += _threshold_words(model)
    return Loss(words, outputs, y, weights, partial(_call, function, units))


def _outputs_for_function(model: BoundModel) -> Outputs:
    """What the named losses judge, whatever the units, or decisions if the user asked for those."""
    adapter = model.adapter
    if adapter.probability is None:
        scores = adapter.classes or _finds_outliers(model) or adapter.predict is None
        return Outputs(model if scores else model.in_units("prediction"))
    if model.label is None and adapter.classes:
        return Outputs(model.in_units("probability"), "probabilities")
    return Outputs(model if model.units == "prediction" else model.in_units("probability"))


def _call(function: Any, units: str, y: Array, outputs: Floats, weights: Floats | None) -> Score:
    prediction = outputs[:, 0] if outputs.shape[1] == 1 else outputs
    try:
        answer = np.asarray(function(y.copy(), prediction.copy()), np.float64)
        if answer.ndim == 0 and weights is not None:
            answer = np.asarray(function(y.copy(), prediction.copy(), sample_weight=weights), float)
    except Exception as error:
        more = "" if weights is None else ", and sample_weight= if it returns one number"
        raise ValueError(
            f"The loss raised {type(error).__name__}: {error}\nIt must take y and the prediction"
            f"{more}. The prediction is in {units!r} units."
            + " For a loss of decisions, pass p.replace(units='prediction')."
            * (units != "prediction")
        ) from error
    if answer.shape not in ((), y.shape) or not np.isfinite(answer).all():
        got = f"shape {answer.shape}" if np.isfinite(answer).all() else "NaN or infinity"
        raise ValueError(
            f"The loss must return a finite number, or one for each row; got {got} from "
            f"predictions in {units!r} units."
        )
    return formulas.mean_of(answer, weights) if answer.ndim else Score(float(answer), None)
