"""Numbers that a model takes as labels change only to other labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

import whyfit as wf
from whyfit._predictor.readers.labels import label_columns

r = np.random.default_rng(0)
X = pd.DataFrame({"a": r.uniform(0, 1, 300), "code": 10 * r.integers(4, size=300)})
y = X["a"] + X["code"].map({0: 0, 10: -5, 20: 2, 30: 9})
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


MODELS = {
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
    for goal, bounds, code in (((1.5, 4), {}, 20), ((1.5, 20), {"code": (21, 99)}, 30)):
        found = wf.counterfactuals(p, ROW, goal=goal, constraints=wf.Constraints(bounds=bounds))
        assert set(found.rows["code"]) == {code}


def test_amounts_that_are_binned_before_an_encoder_are_no_labels():
    model = encoded(KBinsDiscretizer(2, encode="ordinal", strategy="uniform"), OneHotEncoder())
    assert label_columns(model.fit(X, y), ("a", "code")) == set()
