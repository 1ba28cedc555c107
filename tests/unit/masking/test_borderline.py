"""The reference rows that only just miss the label."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import brute_force_shapley
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import whyfit as wf

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 3))
Y = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=500) > 1


def nearest_tenth(data, scores, threshold):
    below = np.sort(scores[scores <= threshold])
    return data[(scores <= threshold) & (scores >= below[-int(np.ceil(len(below) / 10))])]


@pytest.mark.parametrize(("label", "threshold"), [(True, None), (True, 0.3), (False, 0.7)])
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), HistGradientBoostingClassifier(max_iter=9)],
    ids=["terms", "trees"],
)
def test_values_are_measured_from_the_nearest_tenth_without_the_label(model, threshold, label):
    p = wf.Predictor(model.fit(X, Y), X, label=label, threshold=threshold)
    near = nearest_tenth(X, model.predict_proba(X)[:, int(label)], threshold or 0.5)
    why = wf.shapley(p, X[:2], background="borderline")
    assert_allclose(why.values, brute_force_shapley(p.predict, X[:2], near), atol=1e-10)
    assert why.provenance.exact and not why.std_error.any()
    assert why.provenance.borderline == why.provenance.background_size == len(near)
    assert f"{len(near)} borderline rows" in str(why.provenance)
    assert_allclose(why._average, near.mean(axis=0))


@pytest.mark.parametrize("scale", [1, 0.1])
def test_the_tenth_is_by_weight(scale):
    model, copies = LogisticRegression().fit(X, Y), np.where(X[:, 0] < -0.5, 5, np.arange(500) % 3)
    repeated = np.repeat(X, copies, axis=0)
    near = nearest_tenth(repeated, model.predict_proba(repeated)[:, 1], 0.3)
    p = wf.Predictor(model, X, sample_weight=scale * copies, threshold=0.3)
    why = wf.shapley(p, X[:2], background="borderline")
    assert_allclose(why.values, brute_force_shapley(p.predict, X[:2], near), atol=1e-12)
    assert why.provenance.borderline == len(np.unique(near, axis=0))


def test_a_new_threshold_moves_a_regressors_borderline():
    p = wf.Predictor(LinearRegression().fit(X, X[:, 0]), X, threshold=0)
    for amount in (0, 1):
        why = wf.shapley(p.replace(threshold=amount), X[:1], background="borderline")
        assert_allclose(why.baseline, nearest_tenth(X, X[:, 0], amount)[:, 0].mean())


def test_a_costly_borderline_is_sampled_with_errors():
    data = np.random.default_rng(1).normal(size=(6000, 10))
    p = wf.Predictor(lambda x: x.sum(axis=1), data, threshold=2)
    near, why = (
        nearest_tenth(data, data.sum(axis=1), 2),
        wf.shapley(p, data[0], background="borderline"),
    )
    assert (why.provenance.background_size, why.provenance.borderline) == (128, len(near))
    assert (abs(why.values - (data[0] - near.mean(axis=0))) < 4 * why.std_error).all()
    assert any(f"128 of the {len(near)} borderline rows" in note for note in why.provenance.notes)


def test_a_conditional_sampler_learns_from_the_borderline():
    p = wf.Predictor(lambda x: x[:, 0], X, threshold=1)
    why = wf.shapley(p, X[:1], removal="conditional", sampler="tree", background="borderline")
    assert_allclose(why.baseline, nearest_tenth(X, X[:, 0], 1)[:, 0].mean())


def test_a_tiny_borderline_gives_nobodys_cells_away():
    p = wf.Predictor(lambda x: x[:, 0], X[:12], threshold=9)
    why = wf.shapley(p, X[-1:], background="borderline")
    assert why.provenance.borderline == 2 and why._typical is None and why._average is None


def test_errors_name_the_cause():
    p = wf.Predictor(lambda x: x[:, 0], X)
    with pytest.raises(ValueError, match=r"has none\. Give one: p\.replace\(threshold"):
        wf.shapley(p, X[:1], background="borderline")
    with pytest.raises(ValueError, match="at least 10 of them; the predictor's data has 0"):
        wf.shapley(p.replace(threshold=-9), X[:1], background="borderline")
    with pytest.raises(ValueError, match="a number of rows or 'borderline'; got 'border'"):
        wf.shapley(p, X[:1], background="border")
    three = wf.Predictor(LogisticRegression().fit(X, X.argmax(axis=1)), X, label=2)
    with pytest.raises(ValueError, match=r"has none for 2\. Give one: p\.replace\(label"):
        wf.shapley(three, X[:1], background="borderline")
