"""Models that change behind a predictor, and checks that a large constant must not blind."""

import pickle

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from oracles import brute_force_shapley
from sklearn import ensemble, linear_model, model_selection, pipeline, preprocessing, tree

import whyfit as wf
from whyfit._predictor.predictor import bind

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X.prod(axis=1) + X[:, 0]
MODELS = {
    "forest": lambda: ensemble.RandomForestRegressor(3, random_state=0),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(max_iter=4),
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=4, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=4, verbose=-1, n_jobs=1),
    "catboost": lambda: catboost.CatBoostRegressor(
        4, verbose=0, thread_count=1, allow_writing_files=False
    ),
    "pipeline": lambda: pipeline.make_pipeline(preprocessing.StandardScaler(), MODELS["forest"]()),
    "search": lambda: model_selection.GridSearchCV(MODELS["xgboost"](), {}, cv=2),
    "ridge": linear_model.Ridge,
}


def assert_read_exactly(p, predict, atol=1e-5):
    why = wf.shapley(p, X[:2], background=X[2:12])
    assert why.provenance.algorithm in ("tree", "linear") and not why.provenance.notes
    expected = brute_force_shapley(predict, X[:2], X[2:12])
    np.testing.assert_allclose(why.values, expected, rtol=0, atol=atol)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_read_again_after_a_refit_and_only_then(name):
    model = MODELS[name]().fit(X, Y)
    p = wf.Predictor(model, X)
    cache = bind(p).cache
    assert_read_exactly(p, model.predict)
    assert bind(p).cache is cache
    model.fit(X, Y + 3 * X[:, 2])
    copy = pickle.loads(pickle.dumps(p))
    assert_read_exactly(p, model.predict)
    assert_read_exactly(copy, model.predict)


def test_a_refit_that_keeps_the_row_s_prediction_is_noticed():
    corners = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    model = tree.DecisionTreeClassifier().fit(corners, [0, 0, 1, 1])
    p = wf.Predictor(model, corners)
    assert wf.shapley(p, corners[3]).values.tolist() == [[0.5, 0.0]]
    model.fit(corners, [0, 1, 0, 1])
    assert wf.shapley(p, corners[3]).values.tolist() == [[0.0, 0.5]]


def test_a_label_keeps_its_meaning_when_a_refit_changes_the_classes():
    model = tree.DecisionTreeClassifier().fit(X, np.where(Y > 0, "b", "a"))
    p = wf.Predictor(model, X)
    model.fit(X, np.where(Y > 0, "b", "c"))
    np.testing.assert_array_equal(p.predict(X), Y > 0)
    assert (p.label, p.labels) == ("b", ("b", "c"))


def test_training_further_is_noticed():
    forest = ensemble.RandomForestRegressor(2, warm_start=True, random_state=0).fit(X, Y)
    matrix = xgboost.DMatrix(X, Y)
    first = xgboost.Booster({"nthread": 1}, [matrix])
    first.update(matrix, 0)
    options = {"verbose": -1, "num_threads": 1}
    second = lightgbm.train(options, lightgbm.Dataset(X, Y), 2, keep_training_booster=True)
    for model, predict, grow in [
        (forest, forest.predict, lambda: forest.set_params(n_estimators=3).fit(X, Y)),
        (first, first.inplace_predict, lambda: first.update(matrix, 1)),
        (second, second.predict, second.update),
    ]:
        p = wf.Predictor(model, X)
        assert_read_exactly(p, predict)
        grow()
        assert_read_exactly(p, predict)


@pytest.mark.parametrize("name", ["forest", "histogram", "lightgbm", "catboost", "ridge"])
def test_a_large_intercept_is_read_and_hides_no_misreading(name):
    model = MODELS[name]().fit(X, 1e9 + 1e3 * Y)
    p = wf.Predictor(model, X)
    assert_read_exactly(p, model.predict, atol=1e-4)
    predict = model.predict
    model.predict = lambda rows: predict(rows) + 0.1 * np.sign(rows[:, 1])
    why = wf.shapley(wf.Predictor(model, X), X[:2], background=X[2:12])
    assert "misses its own predictions" in why.provenance.notes[0]
    expected = brute_force_shapley(model.predict, X[:2], X[2:12])
    np.testing.assert_allclose(why.values, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("mean", "algorithm"), [(2e3, "tree"), (1e7, "exact")])
def test_float32_rounding_that_swamps_the_trees_means_the_black_box(mean, algorithm):
    model = xgboost.XGBRegressor(n_estimators=10, n_jobs=1).fit(X, mean + Y)
    why = wf.shapley(wf.Predictor(model, X), X[:2], background=X[2:12])
    assert why.provenance.algorithm == algorithm
    expected = brute_force_shapley(model.predict, X[:2], X[2:12])
    np.testing.assert_allclose(why.values, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_an_explainer_follows_a_new_best_iteration(name):
    model = MODELS[name]().fit(X, Y)
    explain, before = wf.Explainer(wf.Predictor(model, X)), model.predict(X[:1])
    (model.get_booster() if name == "xgboost" else model.booster_).best_iteration = 1
    assert model.predict(X[:1]) != pytest.approx(before)
    assert explain(X[:1]).prediction == pytest.approx(model.predict(X[:1]), abs=1e-6)
