"""Checks of a predictor against a model's own calls, on a table that is sorted and reordered."""

import numpy as np
import pandas as pd
import pytest
from oracles import brute_force_shapley
from scipy.special import expit

import whyfit as wf
from whyfit._predictor.decisions import decided_classes
from whyfit._predictor.predictor import bind

_random = np.random.default_rng(0)
X = pd.DataFrame(_random.normal(size=(200, 3)), columns=["a", "b", "c"])
AMOUNT = (2 * X["a"] - X["b"] / 2).to_numpy() + _random.logistic(size=len(X))
TWO, THREE = (AMOUNT > 0).astype(int), np.digitize(AMOUNT, [-1, 1])
WORDS = np.array(["low", "mid", "top"])[THREE]
COUNT, SHARE = 1.0 + _random.poisson(np.exp(AMOUNT / 4)), expit(AMOUNT / 2)
LINKS = {
    "log": np.log,
    "log1p": np.log1p,
    "logit": lambda share: np.log(share / (1 - share)),
    "square root": np.sqrt,
    "inverse": np.reciprocal,
    "complementary log-log": lambda share: np.log(-np.log1p(-share)),
}


def predictor(model, **options):
    """The first rows of its data are all alike, and its columns are not in the model's order."""
    return wf.Predictor(model, X.sort_values("a")[["c", "a", "b"]], **options)


def assert_answers(p, units, expected):
    """None stands for a refusal."""
    if expected is None:
        with pytest.raises(ValueError, match=f"no '{units}' units"):
            p.replace(units=units)
    else:
        np.testing.assert_allclose(p.replace(units=units).predict(X), expected, 1e-5, 1e-5)


def assert_shapley_values(p, function, rows):
    """Those of the first row, against the definition."""
    rows = rows[list(p.features)]
    expected = brute_force_shapley(function, rows[:1], rows)
    why = wf.shapley(p, rows[:1], background=rows)
    np.testing.assert_allclose(why.values, expected, atol=1e-5)
    return why


def assert_regressor(model, prediction, raw, link=None, family=None, algorithm=None):
    p = predictor(model)
    p = p.replace(label=p.labels[-1]) if p.labels else p
    prediction = np.reshape(np.asarray(prediction), (len(X), -1))[:, -1]
    raw = None if raw is None else np.reshape(np.asarray(raw), (len(X), -1))[:, -1]
    assert_answers(p, "prediction", prediction)
    assert_answers(p, "raw", raw)
    assert bind(p).adapter.family == family
    if raw is not None:
        p = p.replace(units="raw")
        assert bind(p).link_name == link
        why = assert_shapley_values(p, p.predict, X[:20])
        assert algorithm in (None, why.provenance.algorithm)
    if link is not None:
        np.testing.assert_allclose(LINKS[link](prediction), raw, 1e-4, 1e-5)


def assert_classifier(model, decided, shares, raw, cutoff, algorithm=None):
    p = predictor(model)
    rule = bind(p).threshold()
    assert (rule and rule[:2]) == (cutoff and (cutoff[0], pytest.approx(cutoff[1])))
    bound, table = bind(p).read(X)
    decided = np.ravel(decided)
    assert len(set(decided)) > 1
    assert (np.array(p.labels)[decided_classes(bound, table.values)] == decided).all()
    for at, label in enumerate(p.labels):
        p = p.replace(label=label)
        own = None if shares is None else shares[:, at].astype(float)
        assert_answers(p, "prediction", decided == label)
        assert_answers(p, "probability", own)
        if own is not None and ((own > 0) & (own < 1)).all():
            log_odds = p.replace(units="log_odds").predict(X)
            np.testing.assert_allclose(expit(log_odds), own, atol=1e-6)
        score = raw if raw is None else raw[:, at] if raw.ndim == 2 else raw * (2 * at - 1)
        assert_answers(p, "raw", score)
    if p.units != "prediction":
        why = assert_shapley_values(p, p.predict, X[:20])
        assert algorithm in (None, why.provenance.algorithm)
