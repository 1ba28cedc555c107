"""The guess that a model must beat: the best that uses no column, but for an offset."""

import numpy as np
from scipy import optimize, special

from whyfit._arrays import Array, Floats
from whyfit._estimates import quantiles
from whyfit._losses.losses import Loss
from whyfit._predictor.adapters.objectives import variance_power


def best_constant(loss: Loss, values: Floats) -> Floats:
    """For each row, in the form that the loss takes. With an exposure it is a constant rate."""
    model, kind = loss.outputs.model, loss.outputs.kind
    target = np.asarray(loss.target, np.float64)
    weights = np.ones(len(values)) if loss.weights is None else loss.weights
    offset, link = model.offset_of(values), model.adapter.link
    if offset is not None and loss.name == "concordance":
        return offset[:, None]
    if offset is not None and link == "sigmoid":
        return _with_odds(loss, target, weights, model.adapter.scale * offset)[:, None]
    if kind == "probabilities":
        return np.tile(np.average(target, axis=0, weights=weights), (len(values), 1))
    if kind == "decision":
        return np.full((len(values), 1), float(np.bincount(loss.target, weights).argmax()))
    # The guess is `shift + scale * constant`.
    shift: Floats = np.zeros(len(values))
    scale: Floats = np.ones(len(values))
    if offset is not None and (link == "exp" or model.exposure is not None):
        scale = np.exp(offset - offset.max())
    elif offset is not None and link == "identity":
        shift = offset
    rates = (target - shift) / scale
    if loss.name in ("mae", "pinball", "error"):
        constant = quantiles(rates, loss.quantile or 0.5, weights * scale)
    else:
        power = variance_power(model.adapter) if loss.name == "deviance" else None
        constant = np.array([constant_rate(rates, weights, scale, power or 0.0)])
    if model.units == "log_odds":
        constant = special.logit(constant.clip(1e-15, 1 - 1e-15))
    return np.asarray(shift + scale * constant)[:, None]


def constant_rate(rates: Floats, weights: Floats, exposures: Floats, power: float) -> float:
    """The root of the score equation, where the variance is the mean to this power."""
    return float(np.average(rates, weights=weights * exposures ** (2 - power)))


def constant_log_odds(events: Array, weights: Floats, offset: Floats) -> float:
    """What must be added to the offset to make the mean chance right."""
    share = np.average(events, weights=weights).clip(1e-15, 1 - 1e-15)
    reach = abs(offset).max() + 40

    def excess(own: float) -> float:
        return float(np.average(special.expit(own + offset), weights=weights) - share)

    return float(optimize.brentq(excess, -reach, reach))


def _with_odds(loss: Loss, target: Floats, weights: Floats, offset: Floats) -> Floats:
    is_decision = loss.outputs.kind == "decision"  # whose target is the position of a class
    offset = offset if is_decision or loss.outputs.model.position == 1 else -offset
    odds = offset + constant_log_odds(target, weights, offset)
    if is_decision:
        return np.asarray(1.0 * (odds > 0))
    return np.asarray(special.expit(odds) if loss.outputs.model.units == "probability" else odds)
