import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import linear_model as lm
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import whyfit as wf
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.decisions import decided_classes, decided_for
from whyfit._predictor.predictor import bind

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 3)), columns=["a", "b", "c"])
ROWS = X.to_numpy()
TWO = np.where(X["a"] + RNG.logistic(size=200) > 1, "bad", "good")
THREE = np.array(["x", "y", "z"])[(ROWS + RNG.normal(size=(200, 3))).argmax(axis=1)]
COUNTS = RNG.poisson(np.exp(X["a"] / 2))
LOGISTIC = lm.LogisticRegression().fit(X, TWO)
BAD = LOGISTIC.predict_proba(X)[:, 0]


def test_a_threshold_for_the_first_class_decides_and_is_stated_in_every_unit():
    p = wf.Predictor(LOGISTIC, X, label="bad", threshold=0.08)
    assert 0.5 < (BAD > 0.08).mean() < 1
    np.testing.assert_array_equal(decided_for(bind(p), ROWS), BAD > 0.08)
    np.testing.assert_array_equal(p.replace(units="prediction").predict(X), BAD > 0.08)
    made = provenance_of(bind(p), "", exact=True)
    assert (made.threshold, made.decision) == (0.08, "probability of 'bad' above 8%")
    assert made.threshold_in_units == pytest.approx(logit(0.08))
    assert bind(p).threshold_in("raw") == pytest.approx(logit(0.08))
    assert bind(p).threshold_in("prediction") is None


def test_another_label_keeps_every_decision_and_ties_too():
    tree = DecisionTreeClassifier(max_depth=2).fit(X, TWO)
    shares = tree.predict_proba(X)[:, 0]
    tied = np.unique(shares)[1]
    bad = wf.Predictor(tree, X, label="bad", threshold=tied)
    good = bad.replace(label="good")
    assert good.threshold == pytest.approx(1 - tied)
    assert "'good' at or above" in str(bind(good).threshold())
    np.testing.assert_array_equal(decided_for(bind(good), ROWS), shares <= tied)
    assert good.replace(label="bad").threshold == tied


def test_among_more_classes_the_rest_get_their_likeliest():
    model = RandomForestClassifier(10, random_state=0).fit(X, THREE)
    p = wf.Predictor(model, X, label="y", threshold=0.2)
    expected = [1 if y > 0.2 else 0 if x >= z else 2 for x, y, z in model.predict_proba(X)]
    other = p.replace(label="z", units="prediction")
    assert decided_classes(bind(other), ROWS).tolist() == expected
    assert other.predict(X).tolist() == [at == 2 for at in expected]
    assert (p.threshold, other.threshold) == (0.2, None)
    assert wf.Predictor(model, X, label="y").threshold is None


def test_one_of_several_targets_has_its_own_threshold():
    model = RandomForestClassifier(10, random_state=0).fit(X, ROWS > 0)
    p = wf.Predictor(model, X, label=1, threshold=0.05, units="prediction")
    np.testing.assert_array_equal(p.predict(X), model.predict_proba(X)[1][:, 1] > 0.05)
    np.testing.assert_array_equal(p.replace(label=0).predict(X), model.predict(X)[:, 0])


def test_a_regressors_threshold_is_an_amount_whatever_the_units():
    model = lm.PoissonRegressor().fit(X, COUNTS)
    p = wf.Predictor(model, X, threshold=1.25)
    assert (p.units, p.threshold) == ("raw", 1.25)
    assert bind(p).threshold_in("raw") == pytest.approx(np.log(1.25))
    assert str(bind(p).threshold()) == "prediction above 1.25"
    np.testing.assert_array_equal(decided_for(bind(p), ROWS), model.predict(X) > 1.25)
    with pytest.raises(ValueError, match="decides nothing"):
        decided_for(bind(wf.Predictor(model, X)), ROWS)


@pytest.mark.parametrize(("units", "link"), [("probability", expit), ("log_odds", np.asarray)])
def test_a_functions_threshold_is_a_probability(units, link):
    p = wf.Predictor(lambda t: link(t["a"]), X, units=units, threshold=0.3)
    np.testing.assert_array_equal(decided_for(bind(p), ROWS), X["a"] > logit(0.3))


def test_the_models_own_threshold_is_the_default_and_the_users_overrules_it():
    model = FixedThresholdClassifier(lm.LogisticRegression(), threshold=0.2, pos_label="bad")
    p = wf.Predictor(model.fit(X, TWO), X, label="bad")
    assert (p.threshold, wf.Predictor(LOGISTIC, X).threshold) == (0.2, 0.5)
    np.testing.assert_array_equal(decided_for(bind(p.replace(threshold=0.6)), ROWS), BAD > 0.6)
    np.testing.assert_array_equal(decided_for(bind(p), ROWS), BAD >= 0.2)


def test_threshold_and_weights_outlast_pickling_and_refitting():
    model, weights = lm.LogisticRegression().fit(X, TWO), np.arange(200) % 3
    p = wf.Predictor(model, X, label="bad", threshold=0.1, sample_weight=weights)
    p = p.replace(label="good")
    model.fit(X, TWO[::-1])
    for each in (p, pickle.loads(pickle.dumps(p))):
        np.testing.assert_array_equal(
            decided_for(bind(each), ROWS), model.predict_proba(X)[:, 0] <= 0.1
        )
        np.testing.assert_array_equal(bind(each).weights, weights[weights > 0])


@pytest.mark.parametrize(
    ("model", "y", "threshold", "words"),
    [
        (lm.LogisticRegression(), TWO, 8, "below 1; got 8. For 8%, pass 0.08"),
        (lm.LogisticRegression(), TWO, 0, "above 0"),
        (lm.LogisticRegression(), TWO, np.nan, "finite"),
        (lm.LogisticRegression(), THREE, 0.3, "pass label= too"),
        (LinearSVC(), TWO, 0.3, "gives none"),
        (IsolationForest(n_estimators=2), None, 0.3, "gives none"),
        (lm.PoissonRegressor(), COUNTS, -1, "not of its log"),
    ],
    ids=["percent", "zero", "nan", "no label", "svm", "outliers", "log"],
)
def test_a_threshold_that_cannot_apply_is_refused(model, y, threshold, words):
    with pytest.raises(ValueError, match=words):
        wf.Predictor(model.fit(X, y), X, threshold=threshold)


def test_a_row_of_no_weight_is_no_row():
    data = pd.DataFrame({"a": [1.0, 99, 3, 4], "job": ["x", "ghost", "y", "x"]}, index=list("pqrs"))
    model = bind(wf.Predictor(lambda t: t["a"], data, sample_weight=[2, 0, 1, 1]))
    assert model.schema.columns[1].levels == ("x", "y")
    assert (model.index.tolist(), model.data[:, 0].tolist()) == (["p", "r", "s"], [1, 3, 4])
    assert (model.weights.tolist(), model.kept.tolist()) == ([2, 1, 1], [True, False, True, True])
    assert bind(wf.Predictor(lambda t: t["a"], data, sample_weight=[3, 0, 3, 3])).weights is None


@pytest.mark.parametrize(
    ("cell", "words"), [(-1, "0 or more"), (np.nan, "missing in 200 rows"), (0, "zero for every")]
)
def test_bad_weights_are_refused(cell, words):
    with pytest.raises(ValueError, match=words):
        wf.Predictor(LOGISTIC, X, sample_weight=np.full(200, cell))


def test_weights_with_the_rows_labels_in_another_order_are_warned_of():
    with pytest.warns(wf.ReliabilityWarning, match="another order"):
        wf.Predictor(LOGISTIC, X, sample_weight=X["a"].abs().sort_values())
