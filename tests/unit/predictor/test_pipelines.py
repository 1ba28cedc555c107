"""Pipelines are read down to the raw columns, or not at all."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from oracles import brute_force_shapley
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route

random = np.random.default_rng(0)
N = 240
FRAME = pd.DataFrame(
    {
        "town": random.choice(["Leeds", "York", "Hull", None], N),
        "age": np.where(random.random(N) < 0.2, np.nan, random.normal(40, 9, N)),
        "job": random.choice(["part time", "full time", "none"], N),
        "rooms": random.integers(0, 4, N),
        "area": random.uniform(1, 9, N),
    }
)
Y = (
    3 * (FRAME["town"] == "York") * (FRAME["job"] == "none") * FRAME["rooms"]
    + FRAME["area"] * FRAME["age"].isna()
    + FRAME["age"].fillna(0) / 9
    + 2 * FRAME["town"].isna()
).to_numpy()
TEXT, NUMBERS = ["town", "job"], ["age", "rooms", "area"]
FULL = FRAME[NUMBERS].fillna(40.0)


def columns(*parts, **options):
    return make_column_transformer(*parts, **options)


def usual(**options):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    encoder = pre.OneHotEncoder(sparse_output="sparse_threshold" in options)
    return columns((numbers, NUMBERS), (encoder, TEXT), **options)


def forest():
    return RandomForestRegressor(4, max_depth=5, random_state=0)


def xgb(**options):
    return xgboost.XGBRegressor(n_estimators=6, max_depth=4, n_jobs=1, **options)


def lgb():
    return lightgbm.LGBMRegressor(
        n_estimators=6, n_jobs=1, min_child_samples=5, min_data_per_group=5, verbose=-1
    )


def as_categories(frame):
    return frame.astype(dict.fromkeys(TEXT, "category"))


class Doubled(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.hstack([np.asarray(X)[:, ::-1], np.sqrt(X)])


def on_numbers(*steps):
    return columns((make_pipeline(SimpleImputer(), *steps), NUMBERS))


def by_name():
    parts = (pre.MinMaxScaler(), ["area"]), ("drop", ["rooms"])
    step = columns(*parts, remainder="passthrough", verbose_feature_names_out=False)
    return step.set_output(transform="pandas")


READ = {
    "usual, forest": lambda: [usual(), forest()],
    "usual, linear": lambda: [usual(), "passthrough", Ridge()],
    "sparse, xgboost": lambda: [usual(sparse_threshold=1), xgb()],
    "sparse zeros, xgboost": lambda: [
        columns((pre.OneHotEncoder(), TEXT), remainder="passthrough", sparse_threshold=1),
        xgb(),
    ],
    "sparse, lightgbm": lambda: [usual(sparse_threshold=1), lgb()],
    "sparse, linear": lambda: [usual(sparse_threshold=1), Ridge()],
    "pandas output": lambda: [usual().set_output(transform="pandas"), lgb()],
    "polars output": lambda: [usual().set_output(transform="polars"), forest()],
    "rare and dropped levels": lambda: [
        columns((pre.OneHotEncoder(drop="first", max_categories=3), [*TEXT, "rooms"])),
        Ridge(),
    ],
    "ordinal, native categories": lambda: [
        columns(
            (pre.OrdinalEncoder(), make_column_selector(dtype_exclude="number")),
            remainder="passthrough",
        ),
        HistGradientBoostingRegressor(max_iter=5, categorical_features=[0, 1]),
    ],
    "target encoder": lambda: [
        columns((pre.TargetEncoder(), TEXT), remainder="passthrough"),
        xgb(),
    ],
    "bins": lambda: [on_numbers(pre.KBinsDiscretizer(3, strategy="uniform")), Ridge()],
    "splines": lambda: [on_numbers(pre.SplineTransformer(include_bias=False)), Ridge()],
    "selector": lambda: [usual(), SelectKBest(f_regression, k=5), forest()],
    "ufunc": lambda: [
        on_numbers(pre.FunctionTransformer(np.log1p), pre.PowerTransformer()),
        Ridge(),
    ],
    "union": lambda: [
        columns((make_union(SimpleImputer(), MissingIndicator()), NUMBERS)),
        forest(),
    ],
    "mixers on one column": lambda: [
        columns(
            (pre.PolynomialFeatures(3), ["area"]),
            (TfidfVectorizer(), "job"),
            (make_pipeline(pre.OneHotEncoder(sparse_output=False), PCA(2)), ["town"]),
        ),
        Ridge(),
    ],
    "nested": lambda: [
        make_pipeline(by_name(), columns((pre.OrdinalEncoder(), TEXT), remainder="passthrough")),
        make_pipeline(SimpleImputer(), forest()),
    ],
    "frozen": lambda: [FrozenEstimator(usual().fit(FRAME)), forest()],
    "search inside": lambda: [usual(), GridSearchCV(forest(), {"max_depth": [2, 4]}, cv=2)],
    "text passed through": lambda: [
        by_name(),
        HistGradientBoostingRegressor(max_iter=5, categorical_features=TEXT),
    ],
    "objects passed to catboost": lambda: [
        columns((SimpleImputer(strategy="constant"), ["job"]), ("passthrough", NUMBERS)),
        catboost.CatBoostRegressor(6, cat_features=[0], verbose=0, allow_writing_files=False),
    ],
}
PROBED = {
    "lambda": lambda: [on_numbers(pre.FunctionTransformer(lambda x: x**2)), Ridge()],
    "own class": lambda: [on_numbers(Doubled(), pre.StandardScaler()), forest()],
    "to categories": lambda: [pre.FunctionTransformer(as_categories), lgb()],
    "to dense": lambda: [
        usual(sparse_threshold=1),
        pre.FunctionTransformer(lambda x: x.toarray()),
        forest(),
    ],
}


def read(p, rows):
    """The trees or terms, and the notes, after checking that inputs follow their owners."""
    model, table = bind(p).read(rows)
    structure = choose_route(model, table.values).structure
    if structure is not None:
        inputs, other = structure.inputs, np.roll(table.values, 1, axis=0)
        for column in range(len(p.features)):
            swapped = np.where(np.arange(len(p.features)) == column, other, table.values)
            expected = np.where(inputs.owner == column, inputs.of(other), inputs.of(table.values))
            np.testing.assert_allclose(inputs.of(swapped), expected, rtol=1e-12, atol=1e-12)
            model.verify(structure, swapped)
    return structure, list(model.notes)


def assert_exact(pipeline, data):
    rows, background = data[:3], data[3:9]
    why = wf.shapley(wf.Predictor(pipeline, data), rows, background=background)
    expected = brute_force_shapley(pipeline.predict, rows, background)
    np.testing.assert_allclose(why.values, expected, atol=1e-5)
    return why.provenance


@pytest.mark.parametrize("name", READ)
def test_steps_that_work_column_by_column(name):
    pipeline = make_pipeline(*READ[name]()).fit(FRAME, Y)
    provenance = assert_exact(pipeline, FRAME)
    assert provenance.algorithm == ("linear" if isinstance(pipeline[-1], Ridge) else "tree")
    assert provenance.notes == ()


@pytest.mark.parametrize(
    "name", ["usual, forest", "rare and dropped levels", "mixers on one column"]
)
def test_each_input_follows_its_own_column_alone(name):
    pipeline = make_pipeline(*READ[name]()).fit(FRAME, Y)
    structure, notes = read(wf.Predictor(pipeline, FRAME), FRAME)
    assert structure is not None and notes == []


@pytest.mark.parametrize("name", PROBED)
def test_unknown_steps_are_tested_and_say_so(name):
    provenance = assert_exact(make_pipeline(*PROBED[name]()).fit(FRAME, Y), FRAME)
    assert provenance.algorithm in ("linear", "tree")
    assert "was taken to work column by column" in provenance.notes[0]


@pytest.mark.parametrize("final", [lgb, lambda: xgb(enable_categorical=True)])
def test_category_dtypes_passed_through(final):
    frame = as_categories(FRAME)
    assert assert_exact(make_pipeline(by_name(), final()).fit(frame, Y), frame).algorithm == "tree"


def test_a_polars_frame_reaches_a_pipeline_that_selects_by_name():
    frame = pl.from_pandas(FRAME)
    seen = set()
    spy = pre.FunctionTransformer(lambda x: seen.add(type(x)) or x)
    # scikit-learn 1.6 cannot put a sparse matrix beside a polars frame.
    dense = pre.OneHotEncoder(sparse_output=False)
    pipeline = make_pipeline(columns((spy, ["area"]), (dense, TEXT)), forest())
    assert read(wf.Predictor(pipeline.fit(frame, Y), frame), frame)[0] is not None
    assert seen == {pl.DataFrame}


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("keep", [False, True])
def test_an_imputer_may_drop_an_empty_column(keep):
    frame = FRAME[NUMBERS].assign(rooms=np.nan)
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=keep)
    structure, _ = read(wf.Predictor(make_pipeline(imputer, Ridge()).fit(frame, Y), frame), frame)
    assert structure.inputs.owner.tolist() == ([0, 1, 2, 0, 1] if keep else [0, 2, 0, 1])


def test_a_target_encoder_gives_each_column_one_input_per_class():
    pipeline = make_pipeline(pre.TargetEncoder(), LogisticRegression()).fit(
        FRAME[TEXT], FRAME["rooms"]
    )
    structure, _ = read(wf.Predictor(pipeline, FRAME, label=2), FRAME)
    assert structure.inputs.owner.tolist() == [0] * 4 + [1] * 4


def test_a_level_that_the_reference_rows_lack_still_has_its_owner():
    pipeline = make_pipeline(usual(), forest()).fit(FRAME, Y)
    with pytest.warns(wf.ReliabilityWarning, match="'York'"):
        assert read(wf.Predictor(pipeline, FRAME[FRAME["town"] != "York"]), FRAME)[0] is not None


def test_data_may_lack_a_column_that_the_pipeline_drops():
    pipeline = make_pipeline(on_numbers(), Ridge()).fit(FRAME, Y)
    p = wf.Predictor(pipeline, FRAME[NUMBERS[::-1]])
    assert p.features == tuple(NUMBERS)
    assert read(p, FRAME)[0].inputs.owner.tolist() == [0, 1, 2]


def shrunk_where_both_are_high(x):
    return (
        x
        * np.where((x["age"] >= FULL["age"].max()) & (x["area"] >= FULL["area"].max()), 0, 1)[
            :, None
        ]
    )


MIXERS = {
    "PCA": PCA(2),
    "Normalizer": pre.Normalizer(),
    "KNNImputer": KNNImputer(),  # which changes nothing in these rows, having no gap to fill
    "PolynomialFeatures": pre.PolynomialFeatures(2),
    "<lambda>": pre.FunctionTransformer(lambda x: x.assign(ratio=x["age"] / x["area"])),
    "shrunk_where_both_are_high": pre.FunctionTransformer(shrunk_where_both_are_high),
}


@pytest.mark.parametrize("name", MIXERS)
@pytest.mark.parametrize(("final", "method"), [(Ridge, "linear"), (forest, "tree")])
def test_a_step_that_mixes_columns_means_the_black_box(name, final, method):
    pipeline = make_pipeline(MIXERS[name], final()).fit(FULL, Y)
    provenance = assert_exact(pipeline, FULL)
    if (name, method) == ("PolynomialFeatures", "linear"):  # whose products are joint terms
        assert provenance.algorithm == "linear"
        return
    assert provenance.algorithm == "exact"
    (note,) = provenance.notes
    assert name in note and "black box" in note and "mixes columns" in note
    with pytest.raises(ValueError, match="mixes columns"):
        wf.shapley(wf.Predictor(pipeline, FULL), FULL[:2], method=method)


def test_mixing_that_only_the_explained_rows_set_off_is_found():
    def capped(x):
        return x.assign(area=np.where(x["age"] > 200, 0, x["area"]))

    p = wf.Predictor(make_pipeline(pre.FunctionTransformer(capped), Ridge()).fit(FULL, Y), FULL)
    assert wf.shapley(p, FULL[:1]).provenance.algorithm == "linear"
    assert wf.shapley(p, FULL[:1].assign(age=300.0)).provenance.algorithm == "exact"
