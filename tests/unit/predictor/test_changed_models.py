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


def other(name):
    return MODELS[name]().fit(X, -Y)


CHANGES = {
    "xgboost best_iteration": lambda m: setattr(m.get_booster(), "best_iteration", 1),
    "xgboost missing": lambda m: m.set_params(missing=X[0, 0]),
    "xgboost base_score": lambda m: m.set_params(base_score=5.0),
    "xgboost load_model": lambda m: m.load_model(other("xgboost").get_booster().save_raw()),
    "search best_iteration": lambda m: m.best_estimator_.get_booster().set_attr(best_iteration="1"),
    "lightgbm best_iteration": lambda m: setattr(m.booster_, "best_iteration", 1),
    "lightgbm model_from_string": lambda m: m.booster_.model_from_string(
        other("lightgbm").booster_.model_to_string()
    ),
    "catboost shrink": lambda m: m.shrink(2),
    "catboost set_scale_and_bias": lambda m: m.set_scale_and_bias(2.0, 1.0),
    "pipeline with_mean": lambda m: m.set_params(standardscaler__with_mean=False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_explainer_follows_a_new_setting(change):
    model = MODELS[change.split()[0]]().fit(X, Y)
    rows = X[[0, *range(12, 20)]]
    explain, before = wf.Explainer(wf.Predictor(model, X[2:12])), model.predict(rows)
    CHANGES[change](model)
    assert model.predict(rows) != pytest.approx(before)
    why, expected = explain(rows), brute_force_shapley(model.predict, rows, X[2:12])
    np.testing.assert_allclose(why.values, expected, atol=1e-5)
    np.testing.assert_allclose(why.prediction, model.predict(rows), atol=1e-5)


@pytest.mark.parametrize("kind", ["gbtree", "dart", "gblinear"])
def test_an_explainer_follows_a_native_booster_that_loads_another_model(kind):
    settings = {"booster": kind, "base_score": 0.0, "nthread": 1}
    model, new = (xgboost.train(settings, xgboost.DMatrix(X, y), 4) for y in (Y, -Y))
    explain = wf.Explainer(wf.Predictor(model, X[2:12]))
    model.load_model(new.save_raw())
    expected = brute_force_shapley(lambda rows: new.predict(xgboost.DMatrix(rows)), X[:2], X[2:12])
    np.testing.assert_allclose(explain(X[:2]).values, expected, atol=1e-5)


def test_a_model_that_counts_its_calls_is_not_read_again_for_that():
    class Counting(linear_model.Ridge):
        def predict(self, rows):
            self.calls = getattr(self, "calls", 0) + 1
            return super().predict(rows)

    p = wf.Predictor(Counting().fit(X, Y), X)
    cache = bind(p).cache
    p.predict(X)
    assert bind(p).cache is cache
