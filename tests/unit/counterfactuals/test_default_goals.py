"""What counterfactuals and anchors aim at, and may propose, when they are not told."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import whyfit as wf

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(300, 2)), columns=["a", "b"])
Y = 2 * X["a"] + RANDOM.logistic(size=300) > 0
ROW = pd.DataFrame({"a": [-1.0], "b": [0.0]})
ONLY_A = wf.Constraints(fixed=["b"])


@pytest.mark.parametrize("threshold", [0.4999, 0.8])
def test_the_cheapest_change_stops_at_the_models_own_threshold(threshold):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=threshold).fit(X, Y)
    found = wf.counterfactuals(wf.Predictor(model, X), ROW, constraints=ONLY_A, n=1)
    inner = model.estimator_
    edge = (logit(threshold) - inner.intercept_[0]) / inner.coef_[0, 0]
    assert (found.provenance.algorithm, found.optimal.tolist()) == ("knapsack", [True])
    assert found.rows["a"].item() == pytest.approx(edge, abs=2e-5)


def test_trees_with_a_threshold_are_searched_exactly_and_anchored_by_it():
    trees = GradientBoostingClassifier(n_estimators=20, max_depth=2, random_state=0)
    model = FixedThresholdClassifier(trees, threshold=0.8).fit(X, Y)
    p, grid = wf.Predictor(model, X), pd.DataFrame({"a": np.arange(-1, 3, 0.001), "b": 0.0})
    found = wf.counterfactuals(p, ROW, constraints=ONLY_A, n=1)
    assert found.optimal.tolist() == [True]
    assert found.rows["a"].item() == pytest.approx(grid["a"][model.predict(grid)].min(), abs=1e-3)
    likely_but_refused = X[(model.predict_proba(X)[:, 1] > 0.5) & ~model.predict(X)]
    rule = wf.anchor(p, likely_but_refused[:1], budget=20_000)
    assert (~model.predict(X[rule.applies(X)])).mean() >= 0.95


def test_a_cut_off_of_the_users_own_is_met_however_near_one_half():
    class Careful(LogisticRegression):
        def predict(self, X):
            return self.predict_proba(X)[:, 1] > 0.5001

    model = Careful().fit(X, Y)
    found = wf.counterfactuals(wf.Predictor(model, X), ROW, n=1, budget=2000)
    assert model.predict(found.rows).tolist() == [True]


@pytest.mark.parametrize("method", [wf.counterfactuals, wf.anchor])
def test_two_whole_answers_are_classes_and_counts_are_amounts(method):
    assert method(wf.Predictor(lambda t: 1 + (t["a"] > 0), X), ROW, budget=2000).to_frame().size
    with pytest.raises(ValueError, match=r"goal=\(low, high\)"):
        method(wf.Predictor(lambda t: np.clip(t["a"].round(), -1, 1), X), ROW)


@pytest.mark.parametrize("method", [wf.counterfactuals, wf.adversarial_examples])
def test_another_persons_text_is_proposed_only_if_it_is_asked_for(method):
    data = pd.DataFrame({"remark": ["none"] * 30 + [f"Call Ms {at:02}" for at in range(30)]})
    p = wf.Predictor(lambda t: t["remark"] == "Call Ms 07", data)
    found = method(p, data[:1])
    assert not len(found)
    assert "Ms" not in str(found)
    assert "rare levels of 'remark'" in " ".join(found.provenance.notes)
    asked = wf.Constraints(bounds={"remark": ["none", "Call Ms 07"]})
    assert method(p, data[:1], constraints=asked).rows["remark"].tolist() == ["Call Ms 07"]
    with pytest.raises(ValueError, match="no level") as error:
        method(p, data[:1], constraints=wf.Constraints(bounds={"remark": ["Call Mr 07"]}))
    assert "Ms" not in str(error.value)


def test_a_special_code_is_left_like_a_gap_and_never_proposed():
    months = np.where(np.arange(300) % 5, np.arange(300) % 41, -8)
    data = pd.DataFrame({"months": months})
    y = np.where(months == -8, 50, months) + np.random.default_rng(0).normal(0, 0.01, 300)
    p = wf.Predictor(wf.fit_linear(data, y, special={"months": [-8]}, cv=2), data)
    assert not len(wf.counterfactuals(p, {"months": 1}, goal=(45, None)))
    assert wf.adversarial_examples(p, data[1:2], goal=(44.5, None)).rows["months"].item() == 45
    supplied = wf.counterfactuals(p, {"months": -8}, goal=(None, 30)).rows["months"].item()
    assert supplied == np.quantile(months[months >= 0], 0.5, method="lower")


def test_copies_of_rows_add_nothing_to_an_anchors_bound_on_real_rows():
    rules = [
        wf.anchor(wf.Predictor(lambda t: t["a"] > 0, pd.concat([X[:60]] * copies)), ROW)
        for copies in (1, 20)
    ]
    assert rules[1].real_rows > 10 * rules[0].real_rows
    assert rules[1].real_lower_bound < 0.01 ** (1 / 30)  # that of 30 rows with no failure
