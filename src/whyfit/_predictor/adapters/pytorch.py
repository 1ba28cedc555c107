"""A PyTorch module as a model. torch is imported only once the user has passed a module."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats
from whyfit._checks import Notes
from whyfit._predictor.adapter import Adapter, ask
from whyfit._predictor.adapters import functions, links

# From a network's outputs to the number explained, and that number's gradient in the outputs.
Head = Callable[[Floats], tuple[Floats, Floats]]

_lock = threading.Lock()
_users: Counter[int] = Counter()  # for each part that was taken out of training mode


def is_module(model: Any) -> bool:
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(model).__mro__)


def adapt(model: Any, sample: Any, probe: Callable[[], Any], units: Any, notes: Notes) -> Adapter:
    """Like a function, except that several outputs are class logits if `units` is a class's."""
    forward = partial(_outputs, model)
    answer = ask(model, forward, sample)
    adapter = functions.adapt(forward, sample, probe, None, notes)
    if adapter.classes:
        return replace(adapter, model=model, default_units="probability")
    if answer.ndim == 1 or units not in ("probability", "log_odds", "raw"):
        return replace(functions.adapt(forward, sample, probe, units, notes), model=model)
    if ((answer >= 0) & (answer <= 1)).all() and len(np.unique(answer)) > 8:
        notes.warn(
            f"units={units!r} says that the module returns a logit for each class, but its outputs "
            "look like separate probabilities. If they are, leave units out and pass label=."
        )
    classes = tuple(range(answer.shape[1]))
    probability, raw = partial(_softmax, model), partial(links.lead, forward)
    link: Any = "sigmoid"
    if len(classes) > 2:
        link, raw = "softmax", forward
    return Adapter(model, units, None, probability, raw, link, classes=classes)


def as_matrix(rows: Any) -> Floats:
    try:
        return np.array(
            rows.to_numpy() if hasattr(rows, "to_numpy") else rows, np.float64, order="C"
        )
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"a PyTorch module takes only numbers ({error}). Encode the table first, or pass a "
            "function that encodes it and calls the module."
        ) from None


def precision(module: Any) -> float:
    """The relative rounding error of the module's own arithmetic."""
    import torch

    return float(torch.finfo(_tensor(module, np.zeros(1)).dtype).eps)


def value_and_gradient(module: Any, head: Head, inputs: Floats) -> tuple[Floats, Floats]:
    """The explained number and its gradient in the inputs. No parameter's ``grad`` is touched."""
    import torch

    with _evaluating(module), torch.inference_mode(False), torch.enable_grad():
        tensor = _tensor(module, inputs).requires_grad_()
        # The copy lets a first layer work in place.
        outputs = module(tensor.clone()).reshape(len(inputs), -1)
        value, seed = head(_array(outputs))
        if not outputs.requires_grad:
            return value, np.zeros(inputs.shape)
        (slopes,) = torch.autograd.grad(
            outputs, tensor, outputs.new_tensor(seed), allow_unused=True
        )
    return value, np.zeros(inputs.shape) if slopes is None else _array(slopes)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Dropout and batch statistics off, until the last thread that needs a part has left it."""
    with _lock:
        training = [part for part in module.modules() if part.training or id(part) in _users]
        for part in training:
            part.training = False
            _users[id(part)] += 1
    try:
        yield
    finally:
        with _lock:
            for part in training:
                _users[id(part)] -= 1
                if not _users[id(part)]:
                    del _users[id(part)]
                    part.training = True


def _tensor(module: Any, matrix: Floats) -> Any:
    import torch

    held = itertools.chain(module.parameters(), module.buffers())
    like = next((tensor for tensor in held if tensor.is_floating_point()), None)
    if like is None:
        return torch.tensor(matrix, dtype=torch.get_default_dtype())
    return torch.tensor(matrix, dtype=like.dtype, device=like.device)


def _array(tensor: Any) -> Floats:
    return np.asarray(tensor.detach().cpu().double().numpy())


def _outputs(module: Any, rows: Any) -> Array:
    import torch

    with _evaluating(module), torch.no_grad():
        outputs = module(_tensor(module, as_matrix(rows)))
    if not isinstance(outputs, torch.Tensor):
        raise TypeError(
            f"its forward returns a {type(outputs).__name__}; wrap it in a module that returns "
            "the one tensor to explain."
        )
    answer = _array(outputs)
    if answer.size == len(rows):
        return answer.reshape(len(rows))
    # squeeze() also drops the batch dimension when there is one row.
    return answer.reshape(1, -1) if len(rows) == 1 else answer


def _softmax(module: Any, rows: Any) -> Array:
    return np.asarray(special.softmax(_outputs(module, rows), axis=1))
