"""The class that a classifier itself decides on."""

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._model.bound import BoundModel
from whyfit._model.units import call


def decided_classes(model: BoundModel, values: Floats) -> Ints:
    """Positions among the classes. With a tuned threshold it need not be the likeliest class."""
    adapter = model.adapter
    if adapter.predict is None or adapter.outputs > 1:
        return np.asarray(model.probabilities(values).argmax(axis=1))
    decided = np.full(len(values), -1)
    for batch in model.batches(len(values)):
        labels = call(adapter, adapter.predict, model.schema.decode(values[batch]), 1)[:, 0]
        for position, label in enumerate(adapter.classes):
            decided[batch][labels == label] = position
    model.sent.rows += len(values)
    if (decided < 0).any():
        raise ValueError(
            "The model's predict returned something that is not one of its classes_; "
            "choose a loss that uses probabilities, such as 'log_loss'."
        )
    return decided
