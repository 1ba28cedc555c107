"""Trees with a linear term beside them: a booster with an exposure."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import brute_force_shapley, coalition_values
from random_trees import interactions_of_game
from sklearn.ensemble import HistGradientBoostingRegressor

import whyfit as wf
from whyfit._shapley.tree_shap import training_counts

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=400), "years": RNG.uniform(0.02, 1, 400)})
X["b"] = np.where(RNG.random(400) < 0.1, np.nan, X["years"] + RNG.normal(size=400) / 10)
CLAIMS = RNG.poisson(5 * X["years"] * np.exp(X["a"] * (X["b"] > 0.5) / 2))
COPIES = RNG.integers(3, size=60)
ROWS = X[-3:]


def fitted(features):
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=8)
    model.fit(X[features], CLAIMS / X["years"], sample_weight=X["years"])

    def expected(x):
        frame = pd.DataFrame(x, columns=X.columns)
        return model.predict(frame[features]) * frame["years"].to_numpy()

    return model, expected


@pytest.mark.parametrize("units", ["raw", "prediction"])
@pytest.mark.parametrize("features", [["a", "b"], ["a", "years", "b"]], ids=["apart", "feature"])
@pytest.mark.parametrize("groups", [None, {"both": ["a", "years"]}], ids=["columns", "groups"])
def test_values_and_interactions_are_exact(features, units, groups):
    model, expected = fitted(features)
    p = wf.Predictor(model, X[:60], exposure="years", sample_weight=COPIES, units=units)
    predict = (lambda x: np.log(expected(x))) if units == "raw" else expected
    game = predict, ROWS.to_numpy(), np.repeat(X[:60].to_numpy(), COPIES, axis=0)
    players = [[0, 1], [2]] if groups else None
    why, pairs = wf.shapley(p, ROWS, groups=groups), wf.interactions(p, ROWS, groups=groups)
    assert why.provenance.algorithm == ("tree" if units == "raw" else "exact")
    assert why.provenance.exact and not why.provenance.notes
    assert_allclose(why.values, brute_force_shapley(*game, players), atol=1e-10)
    assert_allclose(
        pairs.values, interactions_of_game(coalition_values(*game, players)), atol=1e-10
    )


def test_tree_path_measures_the_exposure_from_the_weighted_data():
    model, logs = fitted(["a", "b"])[0], np.log(X["years"].to_numpy())
    p = wf.Predictor(model, X[:60], exposure="years", sample_weight=COPIES)
    why = wf.shapley(p, ROWS, removal="tree_path")
    rate = wf.shapley(wf.Predictor(model, X[["a", "b"]]), ROWS, removal="tree_path")
    mean = np.average(logs[:60], weights=COPIES)
    assert_allclose(why.values, np.insert(rate.values, 1, logs[-3:] - mean, axis=1), atol=1e-12)
    assert_allclose(why.baseline, rate.baseline + mean)


def test_the_exposure_has_an_error_in_a_sample_and_the_same_bits_in_any_batch():
    p = wf.Predictor(fitted(["a", "b"])[0], X, exposure="years")
    runs = [wf.shapley(p, ROWS, background=48, random_state=seed) for seed in range(60)]
    actual = np.log(X["years"]).std() * np.sqrt(1 / 48 - 1 / 400)
    stated = np.sqrt(np.mean([why.std_error[0, 1] ** 2 for why in runs]))
    assert stated == pytest.approx(actual * 2.201 / 1.96, rel=0.12)  # Student's t, for 12 folds
    assert_array_equal(wf.shapley(p, ROWS[1:2], background=48).values, runs[0][1].values)


def test_auto_groups_leave_the_exposure_alone():
    model = fitted(["a", "b"])[0]
    why = wf.shapley(wf.Predictor(model, X, exposure="years"), ROWS, groups="auto")
    assert why.features == ("a", "years", "b")
    joined = wf.shapley(wf.Predictor(lambda t: t["a"], X), ROWS, groups="auto")
    assert joined.features == ("a", "years + b")


@pytest.mark.parametrize("sampler", ["gaussian", "copula", "tree", "neighbors"])
def test_every_conditional_sampler_draws_positive_exposures(sampler):
    data = X[["a", "years"]]
    p = wf.Predictor(fitted(["a"])[0], data, exposure="years")
    why = wf.shapley(p, data[:3], removal="conditional", sampler=sampler)
    own = np.log(data["years"][:3]) - np.log(data["years"]).mean()  # the columns are independent
    assert (abs(why.values[:, 1] - own) < 3 * why.std_error[:, 1]).all()


@pytest.mark.parametrize("label", [0, 1])
def test_catboosts_own_values_get_the_offset_beside_them(label):
    catboost = pytest.importorskip("catboost")
    data = X.assign(c=[f"c{at % 7}" for at in range(400)], d=[f"d{at % 5}" for at in range(400)])
    own, y = data.drop(columns="years"), 1 * (np.arange(400) % 7 + np.arange(400) % 5 > 5)
    model = catboost.CatBoostClassifier(20, verbose=0, thread_count=1, allow_writing_files=False)
    model.set_params(max_ctr_complexity=2)  # combinations, which whyfit's trees cannot hold
    model.fit(catboost.Pool(own, y, cat_features=["c", "d"], baseline=data["years"]))
    p = wf.Predictor(model, data, offset="years", label=label)
    why = training_counts.shapley(p, data[:3], None, 0)
    assert any("CatBoost's own" in note for note in why.provenance.notes)
    pool = catboost.Pool(own[:3], cat_features=["c", "d"])
    theirs = model.get_feature_importance(pool, type="ShapValues")[:, :-1]
    expected = np.insert(theirs, 1, data["years"][:3] - data["years"].mean(), axis=1)
    assert_allclose(why.values, expected if label else -expected, atol=1e-9)
