"""Calibrated, stacked and AdaBoost classifiers, whose log-odds may follow from an inner score.

What a calibrator is given depends on the release of scikit-learn and on the methods that the inner
model has: its decision function, its probability, or the logit of that. No attribute records which,
so each is tried against the calibrated model's own answers.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._predictor.adapter import Adapter, as_numbers, evaluate
from whyfit._predictor.adapters import links
from whyfit._predictor.wrappers import is_a, overrides_predictions, unwrap

Response = Literal["decision", "probability", "logit", "log"]

_OLD_FLOOR = 1e-12  # that some releases add before the log, in temperature scaling
_MISS = 1e-4  # a wrong guess misses by far more, and float32 by far less


class Calibration(NamedTuple):
    """What one fold's calibrators are given."""

    response: Response
    floor: float = 0.0  # probabilities are kept this far from 0 and 1, before a logit or log

    @property
    def limit(self) -> float:
        return float(-special.logit(self.floor))

    @property
    def table(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The knots and heights that keep a probability off 0 and 1: a clip, or a shrinking."""
        ends = self.floor, 1 - self.floor
        return (0.0, 1.0) if self.floor == _OLD_FLOOR else ends, ends


def calibration_of(fold: Any, rows: Any) -> Calibration | None:
    """For one of ``calibrated_classifiers_``. None if no known way gives its answers."""
    inner, theirs = fold.estimator, as_numbers(fold.predict_proba(rows))
    tried: list[tuple[Calibration, Floats]] = []
    if hasattr(inner, "predict_proba"):
        shares = np.asarray(inner.predict_proba(rows))
        floor = float(np.finfo(shares.dtype).eps)
        clipped = np.clip(shares, floor, 1 - floor)
        own = slice(int(shares.shape[1] == 2), None)
        if fold.method == "temperature":
            for least in (floor, _OLD_FLOOR):
                way = Calibration("log", least)
                tried.append((way, np.log(np.interp(shares, *way.table))))
        else:
            tried.append((Calibration("probability"), shares[:, own]))
        if fold.method == "sigmoid":
            tried.append((Calibration("logit", floor), special.logit(clipped[:, own])))
    if hasattr(inner, "decision_function"):
        scores = np.asarray(inner.decision_function(rows))
        tried.append((Calibration("decision"), scores.reshape(len(scores), -1)))
    misses = [np.abs(_calibrated(fold, given) - theirs).mean() for _, given in tried]
    best = int(np.argmin(misses))
    return tried[best][0] if misses[best] < _MISS else None


def _calibrated(fold: Any, given: Floats) -> Floats:
    if fold.method == "temperature":
        scores = np.hstack([-given, given]) if given.shape[1] == 1 else given
        return np.asarray(special.softmax(float(fold.calibrators[0].beta_) * scores, axis=1))
    each = [one.predict(own) for one, own in zip(fold.calibrators, given.T, strict=False)]
    if len(fold.classes) == 2:
        return np.column_stack([1 - each[0], each[0]])
    shares = np.zeros((len(given), len(fold.classes)))
    shares[:, calibrated_classes(fold)] = np.column_stack(each)
    shares[shares.sum(axis=1) == 0] = 1
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def calibrated_classes(fold: Any) -> list[int]:
    """Where the inner model's classes stand among all, since a fold's rows may lack one."""
    return [fold.classes.tolist().index(label) for label in fold.estimator.classes_.tolist()]


def line_of(fold: Any, calibration: Calibration, at: int = 0) -> tuple[float, float]:
    """The slope and intercept from what a calibrator is given to the log-odds that it gives."""
    calibrator = fold.calibrators[at]
    if fold.method == "sigmoid":
        return -float(calibrator.a_), -float(calibrator.b_)
    # Temperature scaling sets a lone score against its negative.
    return float(calibrator.beta_) * (2 if calibration.response == "decision" else 1), 0.0


def linked(
    adapter: Adapter, sample: Any, probe: links.Probe, adapt: Callable[[Any, Any], Adapter]
) -> Adapter:
    """With a sigmoid link, if the model has one. `adapt` recognises a model, given some rows."""
    chain = unwrap(adapter.model)
    if len(adapter.classes) != 2 or overrides_predictions(adapter.model):
        return adapter
    if is_a(chain.final, "AdaBoostClassifier") and adapter.raw:
        return links.confirmed(replace(adapter, link="sigmoid"), sample, probe) or adapter
    if is_a(chain.final, "StackingClassifier") and adapter.raw and adapter.probability:
        top = adapt(chain.final.final_estimator_, chain.final.transform(chain.transform(sample)))
        if top.link == "sigmoid":
            own = replace(adapter, link="sigmoid", scale=top.scale)
            return links.confirmed(own, sample, probe) or adapter
    folds: list[Any] = getattr(chain.final, "calibrated_classifiers_", [])
    if len(folds) != 1 or not is_a(chain.final, "CalibratedClassifierCV"):
        return adapter
    try:
        if folds[0].method not in ("sigmoid", "temperature"):
            return adapter
        if (found := calibration_of(folds[0], chain.transform(probe()))) is None:
            return adapter
        inner, line = adapt(folds[0].estimator, chain.transform(sample)), line_of(folds[0], found)
    except (AttributeError, TypeError, ValueError):  # another format, or a row that it refuses
        return adapter
    raw = chain.then(partial(_score, inner, found, *line))
    if found.floor and inner.link == "sigmoid":
        reach = abs(line[0]) * found.limit
        adapter = replace(adapter, log_odds_range=(line[1] - reach, line[1] + reach))
    return replace(adapter, raw=raw, link="sigmoid")


def _score(inner: Adapter, given: Calibration, slope: float, shift: float, rows: Any) -> Floats:
    """The calibrated log-odds. The clip of an inner sigmoid counts as part of the link."""
    if given.response == "decision":
        scores = as_numbers(inner.model.decision_function(rows))
    elif given.response == "probability":
        scores = evaluate(inner, "probability", 1, rows)
    elif inner.link == "sigmoid":  # from its raw score: a probability near 1 has lost its digits
        scores = evaluate(inner, "log_odds", 1, rows)
    else:
        scores = special.logit(np.interp(evaluate(inner, "probability", 1, rows), *given.table))
    return np.asarray(slope * scores + shift)
