"""Rows beyond the reference rows may reach a calibrator's clip, alone or only when mixed."""

from functools import cache

import blend_zoo as Z
import numpy as np
import pytest
from oracles import brute_force_shapley
from scipy import special
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import whyfit as wf

pytestmark = pytest.mark.skipif(not Z.ON_LOGITS, reason="earlier releases do not clip")

r = np.random.default_rng(0)
X = r.uniform(-1, 1, (2000, 3))
y = r.random(2000) < special.expit(0.2 * X.sum(axis=1) + 0.3)
DATA = X[:10]
# No mixture lies just inside the clip, where the model's probability has lost its digits.
ROWS = {"alone": [[17.0, 17, 17]], "below": [[-17.0, -17, -17]], "mixed": [[17.0, 17, -17]]}


@cache
def linear():
    inner = LogisticRegression().fit(X, y)
    inner.coef_[:], inner.intercept_[:] = 1.2, 0.5
    return Z.calibrated(FrozenEstimator(inner), ensemble="auto").fit(X, y)


def log_odds(model, label=1):
    return lambda rows: special.logit(model.predict_proba(rows)[:, label].astype(float))


@pytest.mark.parametrize("label", [0, 1])
def test_rows_that_reach_it_get_the_model_s_own_values(label):
    p = wf.Predictor(linear(), DATA, units="log_odds", label=label)
    explain = wf.Explainer(p)
    assert explain([3.0, 3.0, 3.0]).provenance.evaluations == 0
    for row in map(np.array, ROWS.values()):
        expected = brute_force_shapley(log_odds(linear(), label), row, DATA)
        for why in (explain(row), explain.by_label(row)[label], wf.shapley(p, row)):
            np.testing.assert_allclose(why.values, expected, atol=1e-7)
            assert "units='raw'" in why.provenance.notes[-1]


def test_a_row_and_a_background_may_reach_it_only_together():
    p = wf.Predictor(linear(), DATA, units="log_odds")
    row, background = np.array([[18.0, 0, 0]]), np.array([[0, 18.0, 0]])
    expected = brute_force_shapley(log_odds(linear()), row, background)
    for why in (
        wf.Explainer(p, background=background)(row),
        wf.shapley(p, row, background=background),
    ):
        np.testing.assert_allclose(why.values, expected, atol=1e-7)


def test_a_difference_has_the_clips_of_its_models():
    plain, row = LogisticRegression().fit(X, y), np.array(ROWS["mixed"])
    gap = wf.Predictor(plain, DATA) - wf.Predictor(linear(), DATA, units="log_odds")
    own = lambda rows: plain.decision_function(rows) - log_odds(linear())(rows)  # noqa: E731
    assert wf.shapley(gap, DATA).provenance.algorithm == "linear"
    for why in (wf.Explainer(gap)(row), wf.shapley(gap, row)):
        np.testing.assert_allclose(why.values, brute_force_shapley(own, row, DATA), atol=1e-7)


def test_trees_may_reach_it_in_a_corner_that_the_reference_rows_lack():
    corner = (X > 0.3).all(axis=1)
    inner = Z.xgb(n_estimators=1, max_depth=3, learning_rate=20).set_params(base_score=0.5)
    inner.fit(X, np.where(corner, 1, 0.5) > r.random(len(X)))
    model = Z.calibrated(FrozenEstimator(inner), ensemble="auto").fit(X, y)
    data, row = DATA / 10, np.full((1, 3), 0.9)
    assert inner.predict(row, output_margin=True) > 20
    p = wf.Predictor(model, data, units="log_odds")
    explain = wf.Explainer(p)
    assert explain(data[:1]).provenance.evaluations == 0
    expected = brute_force_shapley(log_odds(model), row, data)
    np.testing.assert_allclose(explain(row).values, expected, atol=1e-4)
