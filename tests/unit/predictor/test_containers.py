"""Tables whose cells could reach the model in the wrong place, or with the wrong meaning."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from oracles import brute_force_shapley
from sklearn.linear_model import Ridge

import whyfit as wf

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(60, 3)), columns=["a", "b", "c"])
Y = FRAME["a"] * FRAME["b"] + 3 * FRAME["c"]
RIDGE = Ridge().fit(FRAME, Y)
BACKWARDS = FRAME[["c", "b", "a"]]


def booster(X, y=Y):
    return xgboost.XGBRegressor(n_estimators=5, n_jobs=1, enable_categorical=True).fit(X, y)


@pytest.mark.parametrize(
    "rows",
    [
        pa.RecordBatch.from_pandas(BACKWARDS[:1]),
        BACKWARDS[:1].to_records(index=False),
        next(BACKWARDS.itertuples()),
        list(BACKWARDS[:1].itertuples(index=False)),
    ],
    ids=["record batch", "record array", "named tuple", "named tuples"],
)
def test_whatever_has_names_is_matched_by_them(rows):
    np.testing.assert_allclose(wf.Predictor(RIDGE, FRAME).predict(rows), RIDGE.predict(FRAME[:1]))


def test_an_array_is_refused_when_it_could_have_either_order():
    array = BACKWARDS.to_numpy()
    for p in (wf.Predictor(RIDGE, BACKWARDS), wf.Predictor(RIDGE, array, feature_names=[*"cba"])):
        np.testing.assert_allclose(p.predict(BACKWARDS), RIDGE.predict(FRAME))
        with pytest.raises(ValueError, match="order is in doubt"):
            p.predict(array)
    with_target = wf.Predictor(RIDGE, pd.concat([Y.rename("y"), FRAME], axis=1))
    np.testing.assert_allclose(with_target.predict(FRAME.to_numpy()), RIDGE.predict(FRAME))


def test_numbers_that_lost_their_category_dtype_get_xgboost_s_own_answer():
    X = FRAME.assign(c=pd.Categorical(RANDOM.choice([10, 20, 30], 60)))
    model, plain = booster(X, X["c"].astype(int)), X.astype({"c": int})
    try:
        expected = model.predict(plain)
    except ValueError:
        with pytest.raises(ValueError, match="raised XGBoostError"):
            wf.Predictor(model, plain)
    else:  # an older release takes them for codes
        np.testing.assert_array_equal(wf.Predictor(model, plain).predict(plain), expected)


def test_a_third_value_in_a_boolean_column_is_not_taken_for_its_position():
    X = FRAME.assign(c=FRAME["c"] > 0)
    model, row = Ridge().fit(X, Y), X[:1].assign(c=0.5)
    with pytest.warns(wf.ReliabilityWarning, match="0.5"):
        why = wf.shapley(wf.Predictor(model, X), row)
    assert why.provenance.algorithm == "linear"
    assert why.values[0, 2] == pytest.approx(model.coef_[2] * (0.5 - X["c"].mean()))


@pytest.mark.parametrize(
    "X",
    [
        FRAME.assign(c=pd.arrays.SparseArray(FRAME["c"].clip(lower=0), fill_value=0.0)),
        pd.get_dummies(FRAME.assign(c=np.where(FRAME["c"] > 0, "up", "down")), sparse=True),
        FRAME.set_axis(pd.MultiIndex.from_product([["x"], ["a", "b", "c"]]), axis=1),
    ],
    ids=["sparse numbers", "sparse dummies", "two levels of names"],
)
def test_unusual_frames_equal_brute_force(X, tmp_path):
    model = booster(X)
    why = wf.shapley(wf.Predictor(model, X), X[:2], background=X[2:9])
    expected = brute_force_shapley(model.predict, X[:2], X[2:9])
    assert why.provenance.algorithm == "tree"
    np.testing.assert_allclose(why.values, expected, atol=1e-5)
    pd.testing.assert_frame_equal(why.data, X[:2])
    why.save(tmp_path / "why.json")
    np.testing.assert_array_equal(
        wf.load(tmp_path / "why.json").data.to_numpy(float), X[:2].to_numpy(float)
    )
