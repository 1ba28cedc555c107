"""Numbers that a model takes as labels change only to other labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

import whyfit as wf
from whyfit._linear.table.model import TableRegressor
from whyfit._predictor.predictor import bind
from whyfit._predictor.readers.labels import label_columns

r = np.random.default_rng(0)
X = pd.DataFrame({"a": r.uniform(0, 1, 300), "code": r.choice([0, 10, 23, 30], 300)})
y = X["a"] + X["code"].map({0: 0, 10: -5, 23: 2, 30: 9})
ROW = X[X["code"] == 10][:1]


def encoded(*steps):
    branch = make_column_transformer((make_pipeline(*steps), ["code"]), remainder="passthrough")
    return make_pipeline(branch, Ridge())


def formula():
    smf = pytest.importorskip("statsmodels.formula.api")
    return smf.ols("y ~ a + C(code, Sum)", X.assign(y=y)).fit()


def catboost():
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    regressor = pytest.importorskip("catboost").CatBoostRegressor
    return regressor(20, 0.5, cat_features=["code"], one_hot_max_size=4, **options).fit(X, y)


def lightgbm(at=1, **options):
    """Its `fit` must be told of labels, which a bag or a vote does not pass on."""
    regressor = pytest.importorskip("lightgbm").LGBMRegressor

    class Told(regressor):
        def fit(self, X, y):
            return super().fit(X, y, categorical_feature=[at])

    options |= {"n_estimators": 15, "learning_rate": 0.5, "min_data_per_group": 1}
    return Told(n_jobs=1, verbose=-1, **options)


def xgboost():
    regressor = pytest.importorskip("xgboost").XGBRegressor
    return regressor(n_estimators=20, n_jobs=1, feature_types=["q", "c"], enable_categorical=True)


def moved(model):
    branch = make_column_transformer(("passthrough", ["code"]), remainder=StandardScaler())
    return make_pipeline(branch, model)


def boosted(at):
    return HistGradientBoostingRegressor(max_iter=15, learning_rate=0.5, categorical_features=[at])


MODELS = {
    "lightgbm": lambda: lightgbm().fit(X, y),
    "unreadable": lambda: lightgbm(linear_tree=True).fit(X, y),
    "xgboost": lambda: xgboost().fit(X.to_numpy(), y),
    "moved": lambda: moved(lightgbm(0)).fit(X, y),
    "bag": lambda: BaggingRegressor(boosted(1), 2, random_state=0).fit(X, y),
    "vote after steps": lambda: moved(VotingRegressor([("one", boosted(0))])).fit(X, y),
    "vote of ours": lambda: VotingRegressor(
        [("one", TableRegressor(categorical=["code"], cv=2))]
    ).fit(X, y),
    "formula": formula,
    "catboost": catboost,
    "refusing": lambda: encoded(OneHotEncoder()).fit(X, y),
    "ignoring": lambda: encoded(SimpleImputer(), OneHotEncoder(handle_unknown="ignore")).fit(X, y),
    "vote": lambda: VotingRegressor([("one", encoded(OneHotEncoder()))]).fit(X, y),
    "boosted": lambda: HistGradientBoostingRegressor(categorical_features=["code"]).fit(X, y),
}


@pytest.mark.parametrize("name", MODELS)
def test_only_real_labels_are_proposed(name):
    p = wf.Predictor(MODELS[name](), X)
    assert label_columns(bind(p)) == {1}
    for goal, bounds, code in (((1.5, 4), {}, 23), ((1.5, 20), {"code": (24, 99)}, 30)):
        found = wf.counterfactuals(p, ROW, goal=goal, constraints=wf.Constraints(bounds=bounds))
        assert set(found.rows["code"]) == {code}


def test_a_difference_has_the_labels_of_both_models():
    zero = wf.Predictor(lambda t: 0 * t["a"], X)
    p = zero - wf.Predictor(MODELS["ignoring"]().fit(X[["code", "a"]], y), X[["code", "a"]])
    assert set(wf.counterfactuals(p, ROW, goal=(-4, -1.5)).rows["code"]) == {23}


def test_labels_with_no_hole_between_them_end_where_the_data_does():
    data = X.assign(code=X["code"] // 10)
    p = wf.Predictor(MODELS["ignoring"]().fit(data, 5.0 * (data["code"] != 0) + data["code"]), data)
    row, limits = data[data["code"] == 3][:1], wf.Constraints(fixed=["a"])
    found = wf.adversarial_examples(p, row, goal=(None, 5.9), constraints=limits)
    assert found.rows["code"].tolist() == [0]  # though 4, which it never saw, would do


def test_amounts_that_are_binned_before_an_encoder_are_no_labels():
    model = encoded(KBinsDiscretizer(2, encode="ordinal", strategy="uniform"), OneHotEncoder())
    assert label_columns(bind(wf.Predictor(model.fit(X, y), X))) == set()
