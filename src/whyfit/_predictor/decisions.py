"""What the model decides, under the threshold in force."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._predictor.adapter import decide
from whyfit._predictor.adapters.objectives import target_name
from whyfit._predictor.bound import BoundModel
from whyfit._table import holds_classes

# Names of classes that say which of two people want.
_WANTED = re.compile(
    r"good|approv(ed?|al)|accept(ed|ance)?|grant(ed)?|(fully |re)?paid( off)?|pass(ed)?"
    r"|eligib(le|ility)|success(ful)?|(credit ?)?worthy|\bhired|\badmitted|legit(imate)?|genuine"
    r"|low risk|\b(no|non|not) ?(default|fraud|churn)(ed)?"
)
_UNWANTED = re.compile(
    r"bad|default(ed)?|declined?|reject(ed)?|denied|refused|fraud|charged off|fail(ed)?|high risk"
)
# Pairs of classes whose second says that something happened.
_EVENTS = ("0 1", "0.0 1.0", "-1 1", "false true", "no yes", "n y")


def decides(model: BoundModel) -> bool:
    """Whether the model has classes, yes-or-no answers or a threshold."""
    return bool(model.adapter.classes or model.adapter.probability) or model.threshold() is not None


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


def is_event(labels: Sequence[Any]) -> bool:
    """Whether people speak of the second class alone, as with 0 and 1, or "good" and "late"."""
    names = _plain(labels)
    if len(names) != 2 or _UNWANTED.fullmatch(names[0]) or _WANTED.fullmatch(names[1]):
        return False
    return _are_flags(labels) or bool(_WANTED.fullmatch(names[0]) or _UNWANTED.fullmatch(names[1]))


def _are_flags(labels: Sequence[Any]) -> bool:
    return " ".join(map(str, labels)).lower() in _EVENTS


def _plain(labels: Sequence[Any]) -> list[str]:
    return [re.sub(r"[\W_]+", " ", str(name)).strip().lower() for name in labels]


def label_is_wanted(model: BoundModel) -> bool:
    """Whether the classes' names say that people want the label, as with "good" beside "bad".

    Of classes such as 0 and 1, the second goes by the target's name, if the model knows that.
    """
    classes = model.adapter.classes
    if not classes:
        return False
    if _are_flags(classes) and (target := target_name(model.adapter.model)):
        classes = ("", re.sub(r"(?i)^(is|was|loan)[\W_]", "", target))
    names = _plain(classes)
    own = names.pop(model.position)
    return bool(_WANTED.fullmatch(own)) or all(map(_UNWANTED.fullmatch, names))


def sounds_wanted(target: str) -> bool:
    """Whether any part of a name, such as "loan_approved", is something that people want."""
    return bool(_WANTED.search(_plain([target])[0]))


def are_verdicts(answers: Floats) -> bool:
    """Whether a model that declares no classes answers with classes all the same.

    A sample of answers can miss a rare verdict, so a constant 0, 1 or -1 counts too.
    """
    if np.ptp(answers) == 0:
        return answers[0] in (-1, 0, 1)
    return holds_classes(answers)
