"""Gradients of a PyTorch module or a scikit-learn MLP, in the predictor's units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._predictor.adapters import pytorch
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.readers.base import Coding
from whyfit._predictor.readers.pipeline import EstimatorInputs
from whyfit._predictor.structure import Inputs, Unreadable, require_agreement
from whyfit._predictor.wrappers import is_a, unwrap

_Map = Callable[[Floats], Floats]
# Each activation, and its derivative in terms of its own output.
_ACTIVATIONS: dict[str, tuple[_Map, _Map]] = {
    "identity": (np.asarray, np.ones_like),
    "logistic": (special.expit, lambda out: out * (1 - out)),
    "tanh": (np.tanh, lambda out: 1 - out * out),
    "relu": (lambda x: np.maximum(x, 0.0, out=x), np.sign),
}


@dataclass(frozen=True)
class Network:
    inputs: Inputs
    evaluate: Callable[[Floats], tuple[Floats, Floats]]  # inputs -> predictions, their gradients
    width: int  # about how many numbers one evaluation holds
    epsilon: float  # of the model's own arithmetic

    def verify(self, model: BoundModel, values: Floats) -> Floats:
        """The model's own predictions, once `evaluate` has reproduced them."""
        theirs = model.predict(values)
        require_agreement(self.evaluate(self.inputs.of(values))[0], theirs, self.epsilon**0.5, 1.0)
        model.verify_mixing(self.inputs, values)
        return theirs


def read_network(model: BoundModel) -> Network:
    """Raises `Unreadable` if the model has no gradients."""
    adapter = model.adapter
    if adapter.offsets is not None and adapter.offsets.added:
        raise Unreadable("its offset or exposure is added outside the network")
    if pytorch.is_module(adapter.model):
        inputs = Inputs(
            lambda values: pytorch.as_matrix(model.schema.decode(values)),
            np.arange(len(model.schema)),
        )
        evaluate = partial(pytorch.value_and_gradient, adapter.model, _module_head(model))
        width = sum(max(tensor.shape, default=1) for tensor in adapter.model.parameters())
        return Network(inputs, evaluate, width, pytorch.precision(adapter.model))
    chain = unwrap(adapter.model)
    mlp = chain.final
    if not is_a(mlp, "MLPClassifier", "MLPRegressor"):
        raise Unreadable("it is neither a PyTorch module nor one of scikit-learn's MLPs")
    inputs = EstimatorInputs(chain, model.schema, model.data).inputs(Coding())
    evaluate = partial(_backpropagate, mlp, _mlp_head(model, mlp.out_activation_))
    width = sum(len(bias) for bias in mlp.intercepts_)
    return Network(inputs, evaluate, width, float(np.finfo(mlp.coefs_[0].dtype).eps))


def _module_head(model: BoundModel) -> pytorch.Head:
    adapter = model.adapter
    if not adapter.classes:
        return partial(_plain, model.position)
    if adapter.link is None:
        return partial(_of_probabilities, model.position, model.units)
    return partial(_of_logits, model.position, model.units)


def _mlp_head(model: BoundModel, activation: str) -> pytorch.Head:
    position, units = model.position, model.units
    if activation in ("identity", "exp"):
        return partial(_exponential if activation == "exp" and units != "raw" else _plain, position)
    if units == "prediction":
        raise Unreadable("a predicted class has no gradient; use units='probability'")
    if model.adapter.classes:
        return partial(_of_logits, position, units)
    return partial(_plain if units == "log_odds" else _sigmoid, position)


def _plain(position: int, outputs: Floats) -> tuple[Floats, Floats]:
    seed = np.zeros(outputs.shape)
    seed[:, position] = 1.0
    return outputs[:, position], seed


def _exponential(position: int, outputs: Floats) -> tuple[Floats, Floats]:
    score, seed = _plain(position, outputs)
    return np.exp(score), seed * np.exp(score)[:, None]


def _squashed(log_odds: Floats, seed: Floats) -> tuple[Floats, Floats]:
    chance = special.expit(log_odds)
    return chance, seed * (chance * special.expit(-log_odds))[:, None]


def _sigmoid(position: int, outputs: Floats) -> tuple[Floats, Floats]:
    return _squashed(*_plain(position, outputs))


def _of_logits(position: int, units: str, logits: Floats) -> tuple[Floats, Floats]:
    if logits.shape[1] == 1:
        seed = np.full(logits.shape, 1.0 if position else -1.0)
        log_odds = (seed * logits)[:, 0]
    elif units == "raw" and logits.shape[1] > 2:
        return _plain(position, logits)
    else:
        others = logits.copy()
        others[:, position] = -np.inf
        own, seed = _plain(position, logits)
        log_odds = own - special.logsumexp(others, axis=1)
        seed -= special.softmax(others, axis=1)
    return _squashed(log_odds, seed) if units == "probability" else (log_odds, seed)


def _of_probabilities(position: int, units: str, shares: Floats) -> tuple[Floats, Floats]:
    if shares.shape[1] == 1:
        value, seed = _of_probabilities(position, units, np.hstack([1 - shares, shares]))
        return value, seed[:, 1:] - seed[:, :1]
    own, seed = _plain(position, shares)
    if units != "log_odds":
        return own, seed
    rest = np.delete(shares, position, axis=1).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(own / rest), seed / own[:, None] - (1 - seed) / rest[:, None]


def _backpropagate(mlp: Any, head: pytorch.Head, inputs: Floats) -> tuple[Floats, Floats]:
    activate, derivative = _ACTIVATIONS[mlp.activation]
    layers = [inputs]
    for weights, bias in zip(mlp.coefs_[:-1], mlp.intercepts_, strict=False):
        layers.append(activate(layers[-1] @ weights + bias))
    value, slopes = head(layers[-1] @ mlp.coefs_[-1] + mlp.intercepts_[-1])
    for weights, outputs in zip(mlp.coefs_[:0:-1], layers[:0:-1], strict=True):
        slopes = slopes @ weights.T
        slopes *= derivative(outputs)
    return value, slopes @ mlp.coefs_[0].T
