"""Tree Shapley values beside shap's, and the boosters' own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor

import whyfit as wf


@pytest.fixture(scope="module")
def data():
    X = np.random.default_rng(0).normal(size=(300, 12)).astype(np.float32).astype(float)
    return X, X[:, 0] * X[:, 1] * X[:, 2] + np.abs(X[:, 3:]).sum(axis=1)


def test_a_deep_forest_matches_shap(data):
    shap = pytest.importorskip("shap")
    X, forest = data[0], RandomForestRegressor(3, random_state=0).fit(*data)
    p, rows, theirs = wf.Predictor(forest, X), X[:10], shap.TreeExplainer(forest)
    why, pairs = (f(p, rows, removal="tree_path") for f in (wf.shapley, wf.interactions))
    assert_allclose(why.values, theirs.shap_values(rows), atol=1e-10)
    assert_allclose(why.baseline, theirs.expected_value[0], atol=1e-10)
    assert_allclose(pairs.values, theirs.shap_interaction_values(rows), atol=1e-10)
    # With a background, shap computes in float32.
    expected = shap.TreeExplainer(forest, X[50:100]).shap_values(rows)
    assert_allclose(wf.shapley(p, rows, background=X[50:100]).values, expected, atol=1e-6)


def test_interactions_match_xgboost(data):
    xgboost = pytest.importorskip("xgboost")
    X, model = data[0], xgboost.XGBRegressor(n_estimators=5).fit(*data)
    theirs = model.get_booster().predict(xgboost.DMatrix(X[:10]), pred_interactions=True)
    ours = wf.interactions(wf.Predictor(model, X), X[:10], removal="tree_path")
    assert_allclose(ours.values, theirs[:, :-1, :-1], atol=1e-5)


def test_empty_leaves_are_valued_as_catboost_does(data):
    catboost = pytest.importorskip("catboost")
    options = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostRegressor(iterations=4, depth=8, **options).fit(*data)
    assert (model.get_leaf_weights().reshape(-1, 2).sum(axis=1) == 0).any()
    rows = 2 * data[0][:40, ::-1]  # unlike the training rows, so that they reach empty leaves
    theirs = model.get_feature_importance(catboost.Pool(rows), type="ShapValues")
    ours = wf.shapley(wf.Predictor(model, data[0]), rows, removal="tree_path")
    assert_allclose(ours.values, theirs[:, :-1], atol=1e-10)
