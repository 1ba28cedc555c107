import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyfit as wf

rng = np.random.default_rng(0)
X = pd.DataFrame({"weak": rng.normal(size=400), "idle": 1.0, "strong": 50 * rng.normal(size=400)})
X["kind"] = pd.Categorical.from_codes(rng.integers(3, size=400), list("abc"))
PARTS = np.column_stack([-0.5 * X.weak, np.zeros(400), X.strong / 25, 2.0 * (X.kind == "b")])
y, NUMBERS = PARTS.sum(axis=1), X.iloc[:, :3]


def reordered(model):
    steps = (OneHotEncoder(), ["kind"]), (StandardScaler(), ["strong", "idle", "weak"])
    return make_pipeline(make_column_transformer(*steps), model)


def importance(model, data=X, **options):
    return wf.model_importance(wf.Predictor(model, data), **options)


def test_a_forest_in_a_pipeline_is_summed_by_raw_column():
    model = reordered(ensemble.RandomForestRegressor(5, random_state=0)).fit(X, y)
    own = model[-1].feature_importances_
    assert importance(model).values == pytest.approx([own[5], own[4], own[3], own[:3].sum()])
    grouped = importance(model, groups={"both": ["weak", "strong"]})
    assert grouped.values == pytest.approx([own[5] + own[3], 0, own[:3].sum()])


def test_histogram_gain_is_the_variance_that_each_column_explains():
    grid = pd.DataFrame(np.indices((2, 2, 2, 25)).reshape(4, -1).T[:, :3], columns=["u", "v", "w"])
    target = grid @ [1, 2, 3]
    grid["w"] = grid.w.astype("category")  # which the booster moves to the front
    model = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(grid, target)
    assert importance(model, grid).values == pytest.approx(np.array([1, 4, 9]) / 14)


def test_bagged_trees_count_for_the_columns_that_each_was_given():
    model = ensemble.BaggingRegressor(n_estimators=6, bootstrap_features=True, random_state=0)
    found = importance(model.fit(NUMBERS, y), NUMBERS).values
    assert found[1] == 0
    assert found[2] > found[0] > 0


def test_xgboost_gives_the_total_gain_of_the_rounds_that_it_uses():
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBRegressor(enable_categorical=True, early_stopping_rounds=3)
    model.fit(X, y, eval_set=[(X, y / 2)], verbose=False)
    nodes = model.get_booster().trees_to_dataframe()
    assert nodes.Tree.max() > model.best_iteration
    gains = nodes[nodes.Tree <= model.best_iteration].groupby("Feature").Gain.sum()
    gains = gains.reindex(X.columns, fill_value=0).to_numpy(float)
    assert importance(model).values == pytest.approx(gains / gains.sum(), abs=1e-6)


def test_lightgbm_gives_its_gain_whatever_the_order_of_the_data():
    model = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=5, verbose=-1).fit(X, y)
    gains = model.booster_.trees_to_dataframe().groupby("split_feature").split_gain.sum()
    for form in (model, model.booster_):
        found = importance(form, X.iloc[:, ::-1])
        expected = gains.reindex(found.features, fill_value=0) / gains.sum()
        assert found.values == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_catboost_gives_its_change_in_prediction():
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = pytest.importorskip("catboost").CatBoostRegressor(9, cat_features=["kind"], **quiet)
    found = importance(model.fit(X, y))
    assert found.values == pytest.approx(model.feature_importances_ / 100)
    assert "change in prediction" in found.measure


def test_a_linear_model_gives_the_spread_of_each_term():
    found = importance(reordered(LinearRegression()).fit(X, y))
    assert found.values == pytest.approx(PARTS.std(axis=0))
    assert found.details["direction"].tolist() == ["down", "", "up", ""]


def test_logistic_coefficients_stay_in_log_odds():
    model = LogisticRegression().fit(NUMBERS, y > 0)
    found = wf.model_importance(wf.Predictor(model, NUMBERS, units="probability"))
    assert found.values == pytest.approx(np.abs(model.coef_[0]) * NUMBERS.std(ddof=0).to_numpy())
    assert found.provenance.units == "log_odds"


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsRegressor(),
        ensemble.IsolationForest(n_estimators=2),
        make_pipeline(PCA(2), LinearRegression()),
        make_pipeline(PCA(2), ensemble.RandomForestRegressor(2)),
    ],
)
def test_a_model_without_importance_by_column_is_refused(model):
    with pytest.raises(ValueError, match=r"no importance of its own.*permutation_importance"):
        importance(model.fit(NUMBERS, y), NUMBERS)


def test_a_wrapper_is_refused_with_a_cure_that_works():
    rows, target = NUMBERS.to_numpy(), PARTS[:, :3].sum(axis=1)
    rfe = RFE(LinearRegression(), n_features_to_select=2).fit(rows, target)
    outer = TransformedTargetRegressor(LinearRegression()).fit(rows, target)
    for model, words, cured in [
        (rfe, r"make_pipeline\(rfe, rfe.estimator_\)", make_pipeline(rfe, rfe.estimator_)),
        (outer, "its regressor_", outer.regressor_),
    ]:
        with pytest.raises(ValueError, match=words):
            importance(model, rows)
        assert importance(cured, rows).values == pytest.approx(PARTS[:, :3].std(axis=0))


def test_a_difference_of_two_models_is_sent_only_to_a_method_that_takes_it():
    models = LinearRegression().fit(NUMBERS, y), LinearRegression().fit(NUMBERS, -y)
    p, q, other = (wf.Predictor(m, NUMBERS) for m in (*models, lambda t: np.sin(t["weak"])))
    with pytest.raises(ValueError, match=r"Use sobol\."):
        wf.model_importance(p - other)
    assert "against sobol." in repr(wf.model_importance(p - q))
    assert wf.sobol(p - other, n_samples=64).values.argmax() == 2
