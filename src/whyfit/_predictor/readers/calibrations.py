"""A calibrated classifier, as curves of what its inner models give."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._predictor.adapter import Units, evaluate
from whyfit._predictor.adapters import calibrated
from whyfit._predictor.adapters.calibrated import Calibration
from whyfit._predictor.readers import probing
from whyfit._predictor.readers.expressions import (
    Sum,
    against_rest,
    complement,
    curve,
    mean,
    through,
)
from whyfit._predictor.readers.members import Member
from whyfit._predictor.structure import Unreadable
from whyfit._trees.links import Link


def read(blend: Member, units: Units, position: int) -> Sum:
    """Only one fold's sigmoid is asked for anything but a probability."""
    folds, source = blend.model.calibrated_classifiers_, blend.source
    if "trials" not in blend.kept:
        blend.kept["trials"] = source.trials(folds[0])
        rows = source.given(blend.kept["trials"])
        blend.kept["calibrations"] = [calibrated.calibration_of(fold, rows) for fold in folds]
    each, trials = [], blend.kept["trials"]
    for fold, calibration in zip(folds, blend.kept["calibrations"], strict=True):
        if calibration is None:
            raise Unreadable("it is calibrated in a way that whyfit does not know")
        member = blend.inner(fold.estimator)
        if units != "probability":
            score = _score(blend, member, calibration, units)
            return score.times(*calibrated.line_of(fold, calibration))
        if ("fold", id(fold)) not in blend.kept:
            reach = _reach(fold.estimator, source.given(trials)) if calibration.floor else 0.0
            blend.kept["fold", id(fold)] = _fold(
                fold, _given(member, calibration, reach), calibration
            )
        each.append(blend.kept["fold", id(fold)][position])
    return mean(each)


def _reach(model: Any, rows: Any) -> float:
    """The largest size of a logit of its probabilities."""
    return float(np.abs(special.logit(np.asarray(model.predict_proba(rows), np.float64))).max())


def _score(blend: Member, member: Member, calibration: Calibration, units: Units) -> Sum:
    """What the one calibrator gets. Its clip is left out only if no mixed row seems to reach it."""
    if not (calibration.floor and member.adapter.link == "sigmoid"):
        return _given(member, calibration, np.inf)[0]
    score, ends = member.output("log_odds", 1), (-calibration.limit, calibration.limit)

    def highest(position: int) -> float:
        def log_odds(values: Floats) -> Floats:
            return evaluate(member.adapter, "log_odds", position, blend.source.given(values))

        return probing.highest(log_odds, blend.kept["trials"])

    is_clipped = units == "log_odds" and any(highest(at) > calibration.limit for at in (0, 1))
    return _table(score, ends, ends) if is_clipped else score


def _fold(fold: Any, given: list[Sum], calibration: Calibration) -> list[Sum]:
    """Each class's probability."""
    classes, each = len(fold.classes), []
    if fold.method == "temperature" and classes > 2:
        scores = [own.times(float(fold.calibrators[0].beta_)) for own in given]
        return [through(Link("softmax", at), scores) for at in range(classes)]
    for at, (own, calibrator) in enumerate(zip(given, fold.calibrators, strict=True)):
        if fold.method == "isotonic":
            each.append(_table(own, calibrator.X_thresholds_, calibrator.y_thresholds_))
        else:
            each.append(curve("sigmoid", own.times(*calibrated.line_of(fold, calibration, at))))
    if classes == 2:
        return [complement(each[0]), each[0]]
    known = dict(zip(calibrated.calibrated_classes(fold), each, strict=True))
    each = [known.get(at, Sum()) for at in range(classes)]
    return [against_rest("share", each, at) for at in range(classes)]


def _given(member: Member, calibration: Calibration, reach: float) -> list[Sum]:
    """What the calibrators get, where the inner model's logits were seen to `reach` so far."""
    response, floor = calibration
    if response in ("decision", "probability"):
        return member.every("raw" if response == "decision" else "probability")
    operation: Any = "logit" if len(member.adapter.classes) == 2 else response
    # The logit undoes the inner model's sigmoid, but for a clip and for the digits that are lost.
    if 2 * reach < calibration.limit and member.adapter.link in ("sigmoid", "softmax"):
        each = member.every("raw" if operation == "log" else "log_odds")
        return [replace(own, noise=own.noise + floor * np.exp(reach) / 4) for own in each]
    each = member.every("probability")
    return [curve(operation, _table(own, *calibration.table)) for own in each]


def _table(argument: Sum, knots: Any, heights: Any) -> Sum:
    return curve("table", argument, knots=(*map(float, knots),), heights=(*map(float, heights),))
