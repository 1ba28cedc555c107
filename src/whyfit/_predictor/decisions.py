"""What the model decides, under the threshold in force."""

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._predictor.adapter import decide
from whyfit._predictor.bound import BoundModel
from whyfit._table import holds_classes


def decided_classes(model: BoundModel, values: Floats) -> Ints:
    """Positions among the classes. With a threshold it need not be the likeliest class."""
    adapter = model.adapter
    if model.given_threshold is not None:
        return model.given_threshold.decide(model.probabilities(values), adapter.classes)
    if adapter.predict is None or adapter.outputs > 1:
        return np.asarray(model.probabilities(values).argmax(axis=1))
    decided = np.empty(len(values), np.int64)
    for batch in model.batches(len(values)):
        decided[batch] = decide(adapter, model.for_model(values[batch]))
    model.sent.rows += len(values)
    return decided


def decided_for(model: BoundModel, values: Floats) -> Bools:
    """Whether each row gets the model's label or, for a regressor, is above the threshold."""
    if model.adapter.classes:
        return np.asarray(decided_classes(model, values) == model.position)
    answers = model.in_units("prediction").predict(values)
    if model.adapter.probability is not None:  # one of a classifier's several targets
        return np.asarray(answers == 1)
    if (threshold := model.threshold()) is None:
        raise ValueError(
            "The model predicts an amount and decides nothing, so say above which amount a row "
            "counts: p.replace(threshold=...)."
        )
    return threshold.holds(answers)


def are_verdicts(answers: Floats) -> bool:
    """Whether a model that declares no classes answers with classes all the same.

    A sample of answers can miss a rare verdict, so a constant 0, 1 or -1 counts too.
    """
    if np.ptp(answers) == 0:
        return answers[0] in (-1, 0, 1)
    return holds_classes(answers)
