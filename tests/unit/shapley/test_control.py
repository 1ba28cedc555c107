"""Curves over sums: the exact values of the sums as a control variate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import brute_force_shapley
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import whyfit as wf
from whyfit._shapley import control, games

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 5))
LEAD = X[:, 0] * X[:, 1] + X[:, 2] - np.abs(X[:, 3]) + RNG.normal(size=len(X)) / 2
WEIGHTS, ROWS = RNG.integers(1, 4, len(X)), RNG.normal(size=(4, 5))
BOOSTER = GradientBoostingClassifier(n_estimators=8, learning_rate=0.5, random_state=0)
MODELS = {
    "isotonic": (CalibratedClassifierCV(BOOSTER, method="isotonic", cv=2), LEAD > 0),
    "softmax": (BOOSTER, np.digitize(LEAD, [-1.5, 0])),
    "logistic": (LogisticRegression(), LEAD > 0),
}


@pytest.fixture(scope="module")
def fitted():
    return {name: model.fit(X, 1 * y) for name, (model, y) in MODELS.items()}


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    """So that a small table is thinned, to 128 rows."""
    monkeypatch.setattr(games, "PREDICTIONS_PER_ROW", 1)


def predictor(model, label=1, **options):
    return wf.Predictor(model, X, units="probability", label=label, **options)


def truth_of(model, background=X):
    return brute_force_shapley(lambda x: model.predict_proba(x)[:, 1], ROWS, background)


def misses_and_errors(p, truth, seeds=12, **options):
    runs = [wf.shapley(p, ROWS, random_state=seed, **options) for seed in range(seeds)]
    for why in runs:
        assert_allclose(why.values.sum(axis=1) + why.baseline, why.prediction, atol=1e-12)
    return np.array([why.values - truth for why in runs]), np.array([w.std_error for w in runs])


@pytest.mark.parametrize("name", MODELS)
def test_errors_are_smaller_than_without_it_and_still_cover(fitted, name, monkeypatch):
    truth = truth_of(fitted[name])
    misses, errors = misses_and_errors(predictor(fitted[name]), truth)
    assert (np.abs(misses) <= 1.96 * errors + 1e-12).mean() > 0.9
    assert np.mean(errors**2) < 2 * np.mean(misses**2)
    monkeypatch.setattr(games, "control_for", lambda *_: None)
    plain = misses_and_errors(predictor(fitted[name]), truth)[0]
    assert np.mean(misses**2) < np.mean(plain**2) / 2


def test_sampled_coalitions_and_weights_are_covered_too(fitted):
    model = fitted["isotonic"]
    truth, p = truth_of(model, X.repeat(WEIGHTS, axis=0)), predictor(model, sample_weight=WEIGHTS)
    misses, errors = misses_and_errors(p, truth, 8, method="kernel", budget=20)
    assert (np.abs(misses) <= 1.96 * errors + 1e-12).mean() > 0.9
    mean = np.average(model.predict_proba(X)[:, 1], weights=WEIGHTS)
    assert_allclose(wf.shapley(p, ROWS).baseline, mean, atol=1e-12)


def test_a_pool_that_is_itself_a_sample_counts_in_the_error(fitted, monkeypatch):
    monkeypatch.setattr(control, "_POOL_CELLS", 200 * 5)
    monkeypatch.setattr(control, "_SMALLEST_POOL", 100)
    p = predictor(fitted["logistic"])
    misses, errors = misses_and_errors(p, truth_of(fitted["logistic"]), 30)
    assert (np.abs(misses) <= 1.96 * errors).mean() > 0.9
    assert any("come from 200 rows" in note for note in wf.shapley(p, ROWS).provenance.notes)


def test_any_slopes_give_the_true_values_once_every_row_is_drawn(fitted, monkeypatch):
    slopes = np.random.default_rng(1).normal(size=(8, 3))
    monkeypatch.setattr(control.Control, "_slopes", lambda self, *_: slopes)
    monkeypatch.setattr(games.Background, "balanced", lambda self, *_: self)
    why = wf.shapley(predictor(fitted["softmax"]), ROWS)
    assert any("come from all 900 rows" in note for note in why.provenance.notes)
    assert_allclose(why.values, truth_of(fitted["softmax"]), atol=1e-11)


def test_the_values_of_all_classes_add_up_to_zero(fitted):
    each = [wf.shapley(predictor(fitted["softmax"], label), ROWS).values for label in range(3)]
    assert_allclose(np.sum(each, axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"method": "kernel", "budget": 20}], ids=str)
def test_a_later_row_is_the_only_one_sent_to_the_model_and_keeps_its_bits(fitted, options):
    p = predictor(fitted["isotonic"])
    together = wf.shapley(p, ROWS, **options)
    with wf.settings(threads=1, memory="1MB"):
        alone = wf.shapley(p, ROWS[[2]], **options)
    assert alone.provenance.evaluations == 1 and alone.provenance.notes == together.provenance.notes
    assert_array_equal(alone.values, together[2].values)
    assert_array_equal(alone.std_error, together[2].std_error)


def test_a_given_background_is_used_whole_and_never_taken_for_another(fitted):
    model = fitted["isotonic"]
    p, background = predictor(model), X[:20].copy()
    for _ in range(2):
        why = wf.shapley(p, ROWS, background=background)
        assert why.provenance.exact
        assert_allclose(why.values, truth_of(model, background), atol=1e-12)
        background += 1


def test_a_tolerance_is_met_by_more_draws(fitted):
    p = predictor(fitted["isotonic"])
    tol = wf.shapley(p, ROWS).std_error.max() / 2
    why = wf.shapley(p, ROWS, method="permutation", tol=tol)
    assert why.std_error.max() <= tol
    assert_allclose(why.values, truth_of(fitted["isotonic"]), atol=4 * tol)
