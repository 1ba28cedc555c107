"""Losses: which of a model's outputs they judge, their value, and each row's part in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import listing, suggestion
from whyfit._model.bound import BoundModel
from whyfit._model.decisions import decided_classes
from whyfit._removal.record import quantity_of
from whyfit._table import read_weights

LOSSES = ("mse", "mae", "log_loss", "auc", "error")
_CLASS_WORDS = {
    "log_loss": "log loss",
    "auc": "1 - AUC",
    "error": "error rate",
    "mse": "Brier score",
}

# A true class with probability 0 costs this much, as in scikit-learn.
_LARGEST_LOG_LOSS = -float(np.log(np.finfo(np.float64).eps))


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


class Score(NamedTuple):
    value: float
    # [n], summing to zero: the value's sampling error is that of their mean. None if unknown.
    influence: Floats | None


@dataclass(frozen=True)
class Loss:
    """A loss on given rows. Lower is better."""

    words: str
    outputs: Outputs
    target: Array  # y as the rule wants it: numbers, class positions or truth values
    weights: Floats | None
    rule: Callable[[Array, Floats, Floats | None], Score]

    def score(self, outputs: Floats) -> Score:
        return self.rule(self.target, outputs, self.weights)

    def take(self, rows: Ints) -> "Loss":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, target=self.target[rows], weights=weights)


def read_loss(model: BoundModel, loss: Any, y: Array, sample_weight: Any = None) -> Loss:
    """A named loss or a function. None is the usual loss for this kind of model."""
    weights, adapter = read_weights(sample_weight, len(y)), model.adapter
    if callable(loss):
        return _custom(model, loss, y, weights)
    if loss is None:
        loss = "log_loss" if adapter.probability else "error" if adapter.classes else "mse"
    if not isinstance(loss, str) or loss not in LOSSES:
        raise ValueError(
            f"loss must be a name or a function of y and the prediction; got {loss!r}. "
            + suggestion(loss, LOSSES)
        )
    if not adapter.classes and adapter.probability is not None:
        return _of_one_question(model, loss, y, weights)
    if not adapter.classes:
        return _of_numbers(model, loss, y, weights)
    return _of_classes(model, loss, class_positions(model, y), weights)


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


def _numbers(vector: Array, what: str) -> Floats:
    if vector.dtype.kind not in "biuf":
        raise ValueError(f"{what} must hold numbers; got {vector[:1].tolist()[0]!r}. Convert it.")
    if not np.isfinite(vector).all():
        raise ValueError(f"{what} holds an infinite value; drop that row.")
    return vector.astype(np.float64)


def _of_numbers(model: BoundModel, name: str, y: Array, weights: Floats | None) -> Loss:
    outputs = Outputs(model.in_units("prediction"))
    which = "" if model.label is None else f" of output {model.label}"
    if name in ("mse", "mae"):
        words = "mean squared error" if name == "mse" else "mean absolute error"
        rule = _squared if name == "mse" else _absolute
        return Loss(words + which, outputs, _numbers(y, "y"), weights, rule)
    if name == "auc" and np.isin(y, (0, 1)).all():
        return Loss(f"1 - AUC{which}", outputs, y == 1, weights, _auc_shortfall)
    raise ValueError(
        f"loss={name!r} is for classifiers, and this model predicts a number: use 'mse' or 'mae'. "
        "If the model is a function that returns a probability, say so with "
        "Predictor(..., units='probability')."
    )


def _of_one_question(model: BoundModel, name: str, y: Array, weights: Floats | None) -> Loss:
    """For a classifier of several targets, where `y` answers the label's yes-or-no question."""
    label = model.adapter.labels[model.position]
    if name == "mae" or not np.isin(y, (0, 1)).all():
        raise ValueError(
            f"The model classifies several targets, so y must be 1 where {label!r} holds and 0 "
            f"elsewhere, and loss one of {listing(_CLASS_WORDS)}; got loss={name!r}."
        )
    rule = {"mse": _squared, "log_loss": _log_loss, "auc": _auc_shortfall, "error": _absolute}[name]
    outputs = Outputs(model.in_units("prediction" if name == "error" else "probability"))
    return Loss(f"{_CLASS_WORDS[name]} of label {label!r}", outputs, y == 1, weights, rule)


def _of_classes(model: BoundModel, name: str, classes: Ints, weights: Floats | None) -> Loss:
    """With a label, that class against the rest; without, all classes at once."""
    adapter, label = model.adapter, model.label
    which = "" if label is None or len(adapter.classes) == 2 else f" of {label!r} against the rest"
    if name == "error":
        rule = partial(_wrong, None if label is None else model.position)
        return Loss(_CLASS_WORDS[name] + which, Outputs(model, "decision"), classes, weights, rule)
    if name == "mae" or (adapter.probability is None and name != "auc"):
        suitable = tuple(_CLASS_WORDS) if adapter.probability else ("auc", "error")
        lack = "" if adapter.probability else " that gives no probabilities"
        raise ValueError(
            f"loss={name!r} does not suit a classifier{lack}; use one of {listing(suitable)}."
        )
    words = _CLASS_WORDS[name] + which
    rules = {"mse": _squared, "log_loss": _log_loss, "auc": _auc_shortfall}
    if label is None and adapter.probability is not None:
        truth = classes[:, None] == np.arange(len(adapter.classes))
        outputs = Outputs(model.in_units("probability"), "probabilities")
        return Loss(words, outputs, truth, weights, rules[name])
    truth = classes == model.position
    # Log-odds keep the digits that a probability near 1 has lost.
    if adapter.link == "sigmoid" and adapter.probability is not None and name != "mse":
        rules["log_loss"] = _log_loss_of_odds
        return Loss(words, Outputs(model.in_units("log_odds")), truth, weights, rules[name])
    units: Any = "probability" if adapter.probability else "raw" if adapter.raw else "prediction"
    return Loss(words, Outputs(model.in_units(units)), truth, weights, rules[name])


def _mean(per_row: Floats, weights: Floats | None) -> Score:
    if weights is None:
        value = per_row.mean()
        return Score(float(value), per_row - value)
    value = np.average(per_row, weights=weights)
    return Score(float(value), (per_row - value) * (weights / weights.mean()))


def _squared(target: Array, outputs: Floats, weights: Floats | None) -> Score:
    return _mean(np.square(outputs - target.reshape(outputs.shape)).sum(axis=1), weights)


def _absolute(target: Array, outputs: Floats, weights: Floats | None) -> Score:
    return _mean(np.abs(outputs[:, 0] - target), weights)


def _log_loss(truth: Bools, outputs: Floats, weights: Floats | None) -> Score:
    first = outputs[:, 0]
    chance = outputs[truth] if truth.ndim == 2 else np.where(truth, first, 1 - first)
    return _mean(-np.log(np.maximum(chance, np.exp(-_LARGEST_LOG_LOSS))), weights)


def _log_loss_of_odds(truth: Bools, outputs: Floats, weights: Floats | None) -> Score:
    per_row = np.logaddexp(0, np.where(truth, -outputs[:, 0], outputs[:, 0]))
    return _mean(np.minimum(per_row, _LARGEST_LOG_LOSS), weights)


def _wrong(position: int | None, classes: Ints, outputs: Floats, weights: Floats | None) -> Score:
    decided = outputs[:, 0]
    if position is None:
        return _mean((decided != classes).astype(np.float64), weights)
    return _mean(((decided == position) != (classes == position)).astype(np.float64), weights)


def _auc_shortfall(truth: Bools, outputs: Floats, weights: Floats | None) -> Score:
    """One minus the AUC, averaged over the classes that are present if there are several."""
    weights = np.ones(len(truth)) if weights is None else weights
    parts = [
        _discordance(is_class, scores, weights)
        for is_class, scores in zip(truth.reshape(outputs.shape).T, outputs.T, strict=True)
        if weights[is_class].any() and weights[~is_class].any()
    ]
    if not parts:
        raise ValueError(
            "The AUC needs rows of both classes, but the rows that are scored have only one; "
            "pass more rows, or choose another loss."
        )
    values, influences = zip(*parts, strict=True)
    return Score(float(np.mean(values)), np.mean(influences, axis=0))


def _discordance(truth: Bools, scores: Floats, weights: Floats) -> tuple[float, Floats]:
    """The share of pairs in the wrong order, and each row's part in it (DeLong et al., 1988)."""
    level = np.unique(scores, return_inverse=True)[1]
    share = weights / np.where(truth, weights[truth].sum(), weights[~truth].sum())
    positive, negative = np.bincount(level, share * truth), np.bincount(level, share * ~truth)
    positive_below = np.cumsum(positive) - positive / 2
    negative_above = np.cumsum(negative[::-1])[::-1] - negative / 2
    value = float((positive * negative_above).sum())
    outranked = np.where(truth, negative_above[level], positive_below[level])
    return value, (outranked - value) * share * len(truth)


def _custom(model: BoundModel, function: Any, y: Array, weights: Floats | None) -> Loss:
    name = getattr(function, "__name__", "<lambda>")
    if model.label is None and model.adapter.classes and model.adapter.probability is not None:
        outputs = Outputs(model.in_units("probability"), "probabilities")
    else:
        outputs = Outputs(model)
    units = outputs.model.units
    words = "the given loss" if name == "<lambda>" else name
    if units != "prediction":
        words += f" of the {quantity_of(outputs.model)}"
    if units == "raw" and model.adapter.link in ("exp", "logistic") and not model.adapter.classes:
        model.notes.warn(
            "The loss is given the model's raw score, which is not on the scale of y. Unless it is "
            "written for that, pass p.replace(units='prediction')."
        )
    return Loss(words, outputs, y, weights, partial(_call, function, units))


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
            f"{more}. The prediction is in {units!r} units; p.replace(units=...) changes them."
        ) from error
    if answer.shape not in ((), y.shape) or not np.isfinite(answer).all():
        got = f"shape {answer.shape}" if np.isfinite(answer).all() else "NaN or infinity"
        raise ValueError(
            f"The loss must return a finite number, or one for each row; got {got} from "
            f"predictions in {units!r} units. p.replace(units=...) changes them."
        )
    return _mean(answer, weights) if answer.ndim else Score(float(answer), None)
