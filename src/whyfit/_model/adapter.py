"""How a model is called, and what its outputs mean."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from whyfit._arrays import Array

Units = Literal["prediction", "probability", "log_odds", "raw"]
UNITS: tuple[Units, ...] = ("prediction", "probability", "log_odds", "raw")

Response = Literal["identity", "exp", "sigmoid", "softmax", "logistic"]
Output = Callable[[Any], Array]

ROWS_TRIED = 16  # to learn what a model, or a step of one, gives back


@dataclass(frozen=True)
class Adapter:
    """A model's outputs. Each takes the container that the model was trained on.

    `link` says how the prediction or probability follows from the raw score: ``"sigmoid"`` and
    ``"softmax"`` for classifiers, ``"identity"`` and ``"exp"`` for regressors, and None if it is
    something else. With a sigmoid, the log-odds of the second class are ``scale * raw``. With
    ``"logistic"``, each label's probability (or a regressor's prediction) is the sigmoid of
    ``scale`` times its own score, whatever the other labels' scores are.

    A classifier of several targets has no `classes`. Each of its `outputs` is one yes-or-no
    question, with a column of its own in `predict` and `probability`.
    """

    model: Any
    default_units: Units
    predict: Output | None = None  # [n] or [n, outputs]; class labels for a classifier
    probability: Output | None = None  # [n, classes]
    raw: Output | None = None  # [n] or [n, scores]; one score for two classes
    link: Response | None = None
    scale: float = 1.0
    classes: tuple[Any, ...] = ()
    outputs: int = 1  # of a model that is not a classifier
    output_names: tuple[Any, ...] = ()  # if the outputs are not known by their positions
    takes_matrix: bool = False  # whether a frame of numbers and their matrix give the same answers
    rows_per_call: int = sys.maxsize  # past this, a larger batch only makes the model slower
    shares_threads: bool = False  # whether it is safe, and pays, to send several batches at once

    @property
    def labels(self) -> tuple[Any, ...]:
        positions = tuple(range(self.outputs)) if self.outputs > 1 else ()
        return self.classes or self.output_names or positions

    @property
    def available_units(self) -> tuple[Units, ...]:
        outputs = (self.predict, self.probability, self.probability, self.raw)
        return tuple(units for units, call in zip(UNITS, outputs, strict=True) if call is not None)
