"""The ways in which a model can be wrong, each as two numbers for every row.

A true model's `actual` does not exceed its `expected` on average, in any segment. Which numbers
those are depends on what the loss asks of the model: a mean, a quantile, a probability, or only
to do no worse than a simple rival.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import special

from whyfit._arrays import Floats, Ints
from whyfit._estimates import quantiles, unit_of
from whyfit._losses.losses import Loss
from whyfit._losses.per_row import OF_PAIRS, per_row
from whyfit._predictor.adapters.objectives import target_name, variance_power

_SURE = 1e-6  # log-odds are taken no further than this from 0 and 1
_RIVAL_CLASSES = 8  # how many other classes may shape one class's trend
_NUDGE = 0.25  # in log-odds, or in median misses


@dataclass(frozen=True)
class Fault:
    """``sign * (actual - expected)`` is above zero on average where the model has this fault."""

    measure: str  # what `actual` is, such as "rate of 'bad'"
    standard: str  # whose `expected` is, as words to go before the number
    kind: Literal["amount", "share", "loss"]
    actual: Floats
    expected: Floats
    variance: Floats  # of `actual` under a true model, up to a factor
    scale: Floats  # how far a small shift of the model's score would move the gap
    sign: float = 1.0
    is_discrete: bool = False  # rare events may be missing from a segment altogether
    knows_variance: bool = False  # whether that factor is at least 1
    score: Floats | None = None  # the prediction on its link's scale, for a calibration slope
    shapes: Callable[[Ints], Floats] | None = None  # further terms of the trend, for some rows


def faults_of(
    loss: Loss, values: Floats, name: Any, rival: tuple[Loss, Floats] | None
) -> list[Fault]:
    """`name` is that of y, if any. `rival` is the other model's loss, and its rows."""
    outputs, model = loss.outputs.of(values), loss.outputs.model
    if loss.name in OF_PAIRS:
        raise ValueError(
            f"Weak spots need a loss for each row, and {loss.words} belongs to pairs of rows. "
            "Choose another loss, or compare segments with performance(..., by=)."
        )
    if rival is not None:
        return [_against(loss, outputs, rival[0], rival[0].outputs.of(rival[1]))]
    if loss.name == "error" and model.adapter.probability is not None:
        return [_surprising_errors(loss, values, outputs)]
    if loss.name in (None, "error"):
        own = _per_row(loss, outputs)
        return [
            _loses(loss.words, words, own, _per_row(loss, other), outputs - other)
            for words, other in _simple_rivals(loss, outputs)
        ]
    names = (name, model.label, target_name(model.adapter.model))
    unnamed = "the target" if model.label is None else f"output {model.label}"
    target = next((one for one in names if isinstance(one, str)), unnamed)
    if loss.name in ("mae", "pinball"):
        return _of_quantile(loss, outputs[:, 0], target)
    if loss.outputs.kind == "probabilities":
        means = [_of_class(loss, outputs, at) for at in range(outputs.shape[1])]
    elif loss.target.dtype == bool:
        label = model.adapter.labels[model.position]
        means = [_of_event(_rate_of(label), loss.target, _means(loss, outputs)[:, 0])]
    else:
        means = [_of_mean(loss, outputs[:, 0], target)]
    return [replace(fault, sign=sign) for fault in means for sign in (1.0, -1.0)]


def _means(loss: Loss, outputs: Floats) -> Floats:
    """The outputs on the scale of y."""
    in_odds = loss.outputs.kind == "number" and loss.outputs.model.units == "log_odds"
    return np.asarray(special.expit(outputs)) if in_odds else outputs


def _rate_of(label: Any) -> str:
    return f"rate of {label!r}" if isinstance(label, str) else f"rate of label {label}"


def _of_event(measure: str, happened: Any, chance: Floats) -> Fault:
    variance = chance * (1 - chance)
    fault = Fault(measure, "the model expects", "share", 1.0 * happened, chance, variance, variance)
    score = special.logit(chance.clip(_SURE, 1 - _SURE))
    return replace(fault, is_discrete=True, knows_variance=True, score=score)


def _of_class(loss: Loss, chances: Floats, at: int) -> Fault:
    label = loss.outputs.model.adapter.classes[at]
    fault = _of_event(_rate_of(label), loss.target[:, at], chances[:, at])
    rivals = np.argsort(-(chances[:, at] @ chances), kind="stable")[:_RIVAL_CLASSES]
    return replace(fault, shapes=partial(_softmax_shapes, chances, at, rivals))


def _softmax_shapes(chances: Floats, at: int, rivals: Ints, rows: Ints) -> Floats:
    """How one class's probability moves with other classes' intercepts, and with temperature."""
    some = chances[rows]
    logs = np.log(some.clip(_SURE))
    sharper = logs[:, at] - (some * logs).sum(axis=1)
    return np.asarray(some[:, [at]] * np.column_stack([some[:, rivals], sharper]))


def _of_mean(loss: Loss, mean: Floats, target: str) -> Fault:
    y, measure = loss.target, f"mean of {target}"
    if np.isin(y, (0, 1)).all() and ((mean >= 0) & (mean <= 1)).all() and loss.name == "mse":
        return _of_event(measure, y, mean)  # a probability that was not declared as one
    ones = np.ones(len(y))
    fault = Fault(measure, "the model expects", "amount", y, mean, ones, ones, score=mean)
    power = variance_power(loss.outputs.model.adapter)
    if (y < 0).any() or (mean <= 0).any():
        return fault
    relative = mean / unit_of(mean)
    if power is None:  # an amount that is never negative varies more where it is larger
        return replace(fault, variance=relative, is_discrete=bool((y == 0).mean() > 0.5))
    counts = power == 1 and not (y % 1).any()
    return replace(
        fault,
        variance=mean if counts else relative**power,
        scale=relative,
        score=np.log(relative),
        is_discrete=power < 2,
        knows_variance=counts,
    )


def _of_quantile(loss: Loss, predicted: Floats, target: str) -> list[Fault]:
    """A y that ties with its quantile counts for the model, whichever way it is accused."""
    level, ones = loss.quantile or 0.5, np.ones(len(predicted))
    sides = (
        ("above", loss.target > predicted, 1 - level),
        ("below", loss.target < predicted, level),
    )
    faults = []
    for side, beyond, share in sides:
        measure = f"share of {target} {side} the prediction"
        fault = _of_event(measure, beyond, share * ones)
        shapes = partial(np.take, predicted[:, None], axis=0)
        faults.append(replace(fault, standard="it should be", score=None, shapes=shapes))
    return faults


def _surprising_errors(loss: Loss, values: Floats, outputs: Floats) -> Fault:
    """More wrong decisions than the model's own probabilities allow for."""
    model = loss.outputs.model
    if model.label is None:
        decided = outputs[:, 0].astype(np.intp)
        wrong = 1 - model.probabilities(values)[np.arange(len(values)), decided]
    else:
        chance = model.in_units("probability").predict(values)
        own = model.position if loss.outputs.kind == "decision" else 1
        wrong = np.where(outputs[:, 0] == own, 1 - chance, chance)
    fault = _of_event(loss.words, _per_row(loss, outputs) > 0.5, wrong)
    return replace(fault, score=None, shapes=partial(np.take, wrong[:, None], axis=0))


def _simple_rivals(loss: Loss, outputs: Floats) -> Iterator[tuple[str, Floats]]:
    """Constant decisions or slightly moved predictions, which never beat the best model."""
    model = loss.outputs.model
    classes = model.adapter.classes
    if loss.outputs.kind == "decision":
        for at, label in enumerate(classes):
            yield f"always deciding for {label!r} gives", np.full(outputs.shape, float(at))
    elif loss.name == "error":
        for side, constant in (("above", np.inf), ("below", -np.inf)):
            yield f"always deciding {side} gives", np.full(outputs.shape, constant)
    elif model.units == "prediction" and (classes or model.adapter.probability is not None):
        for side, constant in (("for", 1.0), ("against", 0.0)):
            yield f"always deciding {side} {model.label!r} gives", np.full(outputs.shape, constant)
    else:
        for side, step in (("higher", _NUDGE), ("lower", -_NUDGE)):
            yield from _nudged(loss, outputs, side, step)


def _nudged(loss: Loss, outputs: Floats, side: str, step: float) -> Iterator[tuple[str, Floats]]:
    model = loss.outputs.model
    if loss.outputs.kind == "probabilities":
        for label, own in zip(model.adapter.classes, np.eye(outputs.shape[1]), strict=True):
            odds = outputs * np.exp(step * own)
            yield f"a {side} probability of {label!r} gives", odds / odds.sum(axis=1)[:, None]
    elif model.units == "probability":
        yield f"a {side} probability gives", special.expit(special.logit(outputs) + step)
    else:
        is_amount = loss.target.dtype.kind in "iuf" and not model.adapter.classes
        middle = loss.target if is_amount else np.median(outputs)
        miss = quantiles(np.abs(outputs[:, 0] - middle), 0.5, loss.weights)
        if (outputs > 0).all():  # the loss may need them to stay so
            miss = np.minimum(miss, outputs)
        yield f"a {side} prediction gives", outputs + step * miss


def _per_row(loss: Loss, outputs: Floats) -> Floats:
    if (each := per_row(loss, outputs)) is None:
        raise ValueError(
            "Weak spots need a loss for each row, and the given loss returns one number. Have it "
            "return an array, such as (y - prediction) ** 2."
        )
    return each


def _loses(measure: str, standard: str, own: Floats, other: Floats, apart: Floats) -> Fault:
    """Two losses differ by chance only as far as the outputs are `apart`."""
    ones = np.ones(len(own))
    variance = np.square(apart / unit_of(apart)).sum(axis=1) if np.isfinite(apart).all() else ones
    return Fault(measure.removeprefix("the "), standard, "loss", own, other, variance, ones)


def _against(loss: Loss, outputs: Floats, rival: Loss, theirs: Floats) -> Fault:
    losses = _per_row(loss, outputs), _per_row(rival, theirs)
    ours, theirs = _means(loss, outputs), _means(rival, theirs)
    fault = _loses(loss.words, "the other model's is", *losses, ours - theirs)
    if loss.name not in ("log_loss", "deviance"):
        return fault
    power = 1.0 if loss.name == "log_loss" else variance_power(loss.outputs.model.adapter) or 1.0
    if loss.name == "log_loss" and ours.shape[1] == 1:
        ours, theirs = np.hstack([ours, 1 - ours]), np.hstack([theirs, 1 - theirs])
    ours, theirs = (means.clip(_SURE * ours.mean()) / ours.mean() for means in (ours, theirs))
    # If the truth lay where both lose alike, the variance would be their Jeffreys divergence.
    natural = special.boxcox(ours, 1 - power) - special.boxcox(theirs, 1 - power)
    # A score that is shifted everywhere costs each row in proportion to its information.
    scale = ours ** (2 - power)
    if loss.name == "log_loss":
        scale *= 1 - ours / ours.sum(axis=1, keepdims=True)
    variance = ((ours - theirs) * natural).sum(axis=1)
    return replace(fault, variance=variance, scale=scale.sum(axis=1), is_discrete=power < 2)
