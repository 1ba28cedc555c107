"""The class that a classifier itself decides on."""

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._predictor.adapter import decide
from whyfit._predictor.bound import BoundModel
from whyfit._table import holds_classes


def decided_classes(model: BoundModel, values: Floats) -> Ints:
    """Positions among the classes. With a tuned threshold it need not be the likeliest class."""
    adapter = model.adapter
    if adapter.predict is None or adapter.outputs > 1:
        return np.asarray(model.probabilities(values).argmax(axis=1))
    decided = np.empty(len(values), np.int64)
    for batch in model.batches(len(values)):
        decided[batch] = decide(adapter, model.schema.decode(values[batch]))
    model.sent.rows += len(values)
    return decided


def are_verdicts(answers: Floats) -> bool:
    """Whether a model that declares no classes answers with classes all the same.

    A sample of answers can miss a rare verdict, so a constant 0, 1 or -1 counts too.
    """
    if np.ptp(answers) == 0:
        return answers[0] in (-1, 0, 1)
    return holds_classes(answers)
