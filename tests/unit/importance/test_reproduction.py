"""A refit is the user's model, or the call is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.refitting.refit import refit

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"]).assign(
    shop=rng.integers(12, size=300)
)
y = (X.a + 2 * (X.shop % 3 == 1) + rng.normal(size=300) / 2).to_numpy()
WEIGHTS = rng.uniform(0.5, 1.5, 300)


def booster(library, kind="Regressor", rounds=8, **options):
    module = pytest.importorskip(library)
    if library == "xgboost":
        options = {"max_depth": 2, "n_jobs": 1} | options
        return getattr(module, f"XGB{kind}")(n_estimators=rounds, **options)
    if library == "lightgbm":
        options = {"min_data_per_group": 5, "num_leaves": 4, "verbose": -1, "n_jobs": 1} | options
        return getattr(module, f"LGBM{kind}")(n_estimators=rounds, **options)
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return getattr(module, f"CatBoost{kind}")(iterations=rounds, depth=2, **quiet, **options)


def assert_refit_is_the_model(model, table=X, target=y):
    bound = bind(wf.Predictor(model, table))
    again = refit(bound, bound.data, target).predict(bound.data)
    np.testing.assert_allclose(again, bound.predict(bound.data), atol=1e-6)


@pytest.mark.parametrize(
    ("library", "option"), [("lightgbm", "categorical_feature"), ("catboost", "cat_features")]
)
@pytest.mark.parametrize("wrapper", ["none", "pipeline", "search", "transformed", "calibrated"])
def test_categorical_columns_that_were_given_to_fit_are_kept(library, option, wrapper):
    model, target = booster(library), y
    if wrapper == "pipeline":
        model, option = Pipeline([("same", FunctionTransformer()), ("m", model)]), "m__" + option
    elif wrapper == "search":
        model = GridSearchCV(model, {"learning_rate": [0.3]}, cv=2)
    elif wrapper == "transformed":
        model = TransformedTargetRegressor(model, func=np.arcsinh, inverse_func=np.sinh)
    elif wrapper == "calibrated":
        model, target = CalibratedClassifierCV(booster(library, "Classifier"), cv=2), y > 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)
        model.fit(X, target, **{option: ["shop"]})
    assert_refit_is_the_model(model, X, target)


def test_a_categorical_column_is_found_again_when_an_encoder_makes_fewer_columns():
    table = X.assign(b=np.where(np.arange(300) < 3, "rare", np.where(X.b > 0, "u", "v")))
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    steps = make_column_transformer((encoder, ["b"]), remainder="passthrough")

    def fit(rows):
        model = Pipeline(
            [("e", clone(steps).set_output(transform="pandas")), ("m", booster("lightgbm"))]
        )
        return model.fit(table[rows], y[rows], m__categorical_feature=["remainder__shop"])

    bound = bind(wf.Predictor(fit(slice(None)), table))
    again = refit(bound, bound.data[3:], y[3:]).predict(bound.data)
    np.testing.assert_allclose(again, fit(slice(3, None)).predict(table))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_rounds_that_a_validation_set_chose_are_kept(library, wrapped):
    module, model = pytest.importorskip(library), booster(library, rounds=150)
    options = {"eval_set": [(X[:100], np.sign(y[:100]) / 2)]}
    if library == "xgboost":
        model.set_params(callbacks=[module.callback.EarlyStopping(rounds=3)])
        options["verbose"] = False
    elif library == "lightgbm":
        options["callbacks"] = [module.early_stopping(3, verbose=False)]
    else:  # with the learning rate that CatBoost chooses for 150 rounds
        options["early_stopping_rounds"] = 3
    if wrapped:
        model = TransformedTargetRegressor(model)
    assert_refit_is_the_model(model.fit(X, y, **options))


@pytest.mark.parametrize(
    ("library", "option"), [("xgboost", "xgb_model"), ("lightgbm", "init_model")]
)
def test_a_booster_that_was_trained_further_gets_all_its_rounds(library, option):
    assert_refit_is_the_model(booster(library).fit(X, y, **{option: booster(library).fit(X, y)}))


def test_a_loaded_catboost_model_is_refitted_with_its_saved_settings(tmp_path):
    path, module = str(tmp_path / "model.cbm"), pytest.importorskip("catboost")
    booster("catboost").fit(X, y, cat_features=["shop"]).save_model(path)
    for kind in (module.CatBoostRegressor, module.CatBoost):
        assert_refit_is_the_model(kind().load_model(path))


METHODS = [
    lambda p, **options: wf.loco(p, X, y, cv=2, **options),
    lambda p, **options: wf.pimp(p, X, y, n_refits=19, **options),
    lambda p, **options: wf.influence(p, X, y, positions=[0], **options),
]


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_xgboost_model_is_refused_until_it_has_its_parameters(method, tmp_path):
    original, model = booster("xgboost").fit(X, y), pytest.importorskip("xgboost").XGBRegressor()
    original.save_model(tmp_path / "model.json")
    model.load_model(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"loaded from a file.*set_params"):
        method(wf.Predictor(model, X))
    found, want = (method(wf.Predictor(m, X)) for m in (model.set_params(max_depth=2), original))
    pd.testing.assert_frame_equal(found.to_frame(), want.to_frame())


@pytest.mark.parametrize(
    "make",
    [
        lambda: DecisionTreeRegressor(),
        lambda: ensemble.RandomForestRegressor(4),
        lambda: ensemble.GradientBoostingRegressor(n_estimators=5, subsample=0.5),
        lambda: booster("xgboost"),
        lambda: booster("lightgbm"),
        lambda: booster("catboost"),
    ],
)
def test_trees_that_were_fitted_with_even_mild_weights_need_them(make):
    p = wf.Predictor(make().fit(X, y, sample_weight=WEIGHTS), X)
    with pytest.raises(ValueError, match="sample weights"):
        wf.loco(p, X, y, cv=2)
    assert wf.loco(p, X, y, cv=2, sample_weight=WEIGHTS).values[0] > 0.1


@pytest.mark.parametrize("method", METHODS)
def test_weights_that_change_a_linear_model_are_needed(method):
    weights = np.where(y > 1.5, 30.0, 1.0)
    p = wf.Predictor(Ridge().fit(X, y, sample_weight=weights), X)
    with pytest.raises(ValueError, match=r"does not reproduce.*sample_weight="):
        method(p)
    assert method(p, sample_weight=weights).provenance.evaluations


@pytest.mark.parametrize("data", [slice(None), slice(50)])
@pytest.mark.parametrize("make", [LinearRegression, lambda: booster("xgboost")])
def test_weights_that_other_rows_could_mimic_are_needed_too(make, data):
    weights = np.where(y > 1.5, 2.0, 1.0)
    p = wf.Predictor(make().fit(X, y, sample_weight=weights), X[data])
    with pytest.raises(ValueError, match=r"does not reproduce.*sample_weight="):
        wf.loco(p, X, y, cv=2)
    assert wf.loco(p, X, y, cv=2, sample_weight=weights).values[0] > 0.1


@pytest.mark.parametrize("method", ["newton", "refit"])
def test_influence_follows_the_weights(method):
    model = Ridge().fit(X, y, sample_weight=WEIGHTS)
    change = model.predict(X[:1]) - Ridge().fit(X[1:], y[1:], WEIGHTS[1:]).predict(X[:1])
    options = {"on": X[:1], "positions": [0], "sample_weight": WEIGHTS, "method": method}
    assert wf.influence(wf.Predictor(model, X), X, y, **options).scores == pytest.approx(change)


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: ensemble.RandomForestRegressor(4, max_depth=2), {"max_depth": 3}),
        (lambda: booster("lightgbm"), {"num_leaves": 5}),
        (lambda: booster("xgboost"), {"max_depth": 6}),
        (lambda: DecisionTreeRegressor(max_depth=2), {"max_depth": None}),
        (lambda: ensemble.HistGradientBoostingRegressor(max_iter=3), {"max_iter": 10}),
        (Ridge, {"alpha": 1e4}),
    ],
)
def test_parameters_that_were_changed_after_fitting_are_refused(make, change):
    p = wf.Predictor(make().fit(X, y).set_params(**change), X)
    with pytest.raises((TypeError, ValueError), match="changed after"):
        wf.loco(p, X, y, cv=2)


@pytest.mark.filterwarnings("ignore:Maximum number of iteration")
def test_a_model_that_was_fitted_in_several_steps_is_refused():
    model = SGDRegressor(max_iter=1, eta0=1e-3, warm_start=True, random_state=0)
    for _ in range(30):
        model.fit(X, y)
    with pytest.raises(ValueError, match="warm_start"):
        wf.loco(wf.Predictor(model, X), X, y, cv=2)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.StackingRegressor([("m", Ridge().fit(X, y))], cv="prefit"),
        make_pipeline(SelectFromModel(Ridge().fit(X, y), prefit=True), Ridge()),
    ],
)
def test_a_prefit_part_is_refused(model):
    with pytest.raises(TypeError, match="prefit"):
        wf.loco(wf.Predictor(model.fit(X, y), X), X, y)


@pytest.mark.parametrize(
    "make",
    [
        LinearRegression,
        lambda: ensemble.ExtraTreesRegressor(3),
        lambda: booster("lightgbm", subsample=0.6, subsample_freq=1),
    ],
)
@pytest.mark.parametrize(
    ("fitted", "data", "given"),
    [
        (slice(None), slice(None), slice(None, None, -1)),
        (slice(0, None, 2), slice(None), slice(None)),
        (slice(150), slice(150), slice(150, None)),
        (slice(150), slice(150, None), slice(150, None)),
        (slice(60), slice(60), slice(None)),
    ],
    ids=["reordered", "a part", "held out", "held out as data", "a small part"],
)
def test_other_rows_and_unseeded_learners_are_not_refused(make, fitted, data, given):
    p = wf.Predictor(make().fit(X[fitted], y[fitted]), X[data])
    if make is LinearRegression and data == given != fitted == slice(150):
        # Nothing tells this from the training rows of a model whose weights were forgotten.
        with pytest.raises(ValueError, match="Pass the rows that it was fitted to"):
            wf.loco(p, X[given], y[given], cv=2)
    else:
        assert wf.loco(p, X[given], y[given], cv=2).values[0] > 0.1


def test_influence_refuses_a_table_with_rows_that_the_model_never_saw():
    for model in (Ridge(), DecisionTreeRegressor(max_depth=3)):
        with pytest.raises(ValueError, match="Pass the rows that it was fitted to"):
            wf.influence(wf.Predictor(model.fit(X[:250], y[:250]), X), X, y, positions=[0])


@pytest.mark.filterwarnings("ignore:lbfgs failed")
def test_the_influence_of_an_unconverged_model_comes_from_refits():
    model = LogisticRegression(max_iter=2).fit(X, y > 1)
    without = clone(model).fit(X[1:], y[1:] > 1)
    found = wf.influence(wf.Predictor(model, X), X, y > 1, on=X[:1], positions=[0])
    change = model.decision_function(X[:1]) - without.decision_function(X[:1])
    assert found.scores == pytest.approx(change)


def test_a_threshold_that_was_set_on_catboost_is_kept():
    model = booster("catboost", "Classifier").fit(X, y > 1)
    model.set_probability_threshold(0.7)
    bound = bind(wf.Predictor(model, X, units="prediction"))
    again = refit(bound, bound.data, y > 1).predict(bound.data)
    np.testing.assert_array_equal(again, model.predict_proba(X)[:, 1] > 0.7)


def test_an_xgboost_classifier_shows_its_weights_too():
    model = booster("xgboost", "Classifier").fit(X, y > 1, sample_weight=WEIGHTS)
    with pytest.raises(ValueError, match="Its trees show"):
        wf.loco(wf.Predictor(model, X), X, y > 1, cv=2)


def test_a_forest_that_only_makes_inputs_is_refitted():
    steps = ensemble.RandomTreesEmbedding(3, random_state=0), Ridge()
    assert_refit_is_the_model(make_pipeline(*steps).fit(X, y))


def test_a_search_by_groups_gets_the_groups():
    groups = np.arange(300) // 5
    model = GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=GroupKFold(2)).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="pass cv_groups="):
        wf.loco(wf.Predictor(model, X), X, y, cv=2)
    assert wf.loco(wf.Predictor(model, X), X, y, cv=2, cv_groups=groups).values[0] > 0.5


def test_weights_that_move_the_bins_are_not_taken_for_other_rows():
    late, model = y > 1, ensemble.HistGradientBoostingClassifier(max_iter=5)
    weights = np.where(X.a < 0, 1, np.where(late, 4.0, 2.0))
    p = wf.Predictor(clone(model).fit(X, late, sample_weight=weights), X)
    with pytest.raises(ValueError, match="fitted with sample weights"):
        wf.loco(p, X, late)
    assert wf.loco(p, X, late, sample_weight=weights).values[0] > 0
    equal = wf.Predictor(model.fit(X, late, sample_weight=np.ones(len(X))), X)
    assert wf.loco(equal, X, late).values[0] > 0


def test_a_catboost_model_that_was_given_a_baseline_is_refused():
    model = booster("catboost").fit(X, y, baseline=X.a)
    with pytest.raises(ValueError, match="sample weights or offsets"):
        wf.loco(wf.Predictor(model, X), X, y)
