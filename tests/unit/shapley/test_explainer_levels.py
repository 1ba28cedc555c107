"""Levels that the reference rows lack: looked up where that is certain, and never guessed."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from oracles import brute_force_shapley
from sklearn import preprocessing as prep
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import whyfit as wf
from whyfit._predictor.vocabularies import vocabularies

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

rng = np.random.default_rng(0)
PAY = {"clerk": 0, "cook": 1, "pilot": 5, "nurse": -3}
X = pd.DataFrame({"age": rng.normal(size=240), "job": rng.choice(list(PAY), 240)})
y = X["age"] + X["job"].map(PAY)
FEW = X[X["job"].isin(["clerk", "cook"])][:12]
ROWS = pd.DataFrame({"age": 0.5, "job": ["pilot", "pirate", "nurse", "cook", "?", "head cook"]})


def after(step, last=None, job=None):
    job = job or ["job"]
    steps = make_column_transformer((step, job), ("passthrough", ["age"]), sparse_threshold=0)
    return make_pipeline(steps, Ridge() if last is None else last).fit(X, y)


def one_hot(unknown="ignore"):
    return prep.OneHotEncoder(handle_unknown=unknown)


def lengths(table):
    return table.map(len)


LOOKED_UP = {
    "one-hot": lambda: after(one_hot()),
    "target": lambda: after(prep.TargetEncoder(), HistGradientBoostingRegressor(max_iter=5)),
    "bag": lambda: after(one_hot(), BaggingRegressor(n_estimators=2, random_state=0)),
    "booster": lambda: after(one_hot(), LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1)),
    "native": lambda: HistGradientBoostingRegressor(max_iter=5, categorical_features=[1]).fit(X, y),
    "linear": lambda: wf.fit_linear(X, y, cv=2),
}


def assert_true(explain, predict, rows):
    """One by one and together, since a level's code depends on the others in its request."""
    expected = brute_force_shapley(predict, rows, FEW)
    each = [explain(row).values[0] for row in rows.to_dict("records")]
    assert_allclose(each, expected, atol=1e-9)
    assert_allclose(explain(rows).values, expected, atol=1e-9)


def assert_nothing_runs(explain, rows, monkeypatch):
    monkeypatch.setattr(wf._table.Schema, "decode", None)
    monkeypatch.setattr(wf._predictor.reading, "read", None)
    assert explain(rows).provenance.evaluations == 0


@pytest.mark.parametrize("name", LOOKED_UP)
def test_known_and_unknown_levels_are_looked_up(name, monkeypatch):
    model = LOOKED_UP[name]()
    explain = wf.Explainer(wf.Predictor(model, FEW))
    assert_true(explain, model.predict, ROWS)
    assert_nothing_runs(explain, ROWS, monkeypatch)


def test_so_are_those_of_a_difference(monkeypatch):
    one, other = LOOKED_UP["one-hot"](), LOOKED_UP["target"]()
    explain = wf.Explainer(wf.Predictor(one, FEW) - wf.Predictor(other, FEW))
    assert_true(explain, lambda rows: one.predict(rows) - other.predict(rows), ROWS)
    assert_nothing_runs(explain, ROWS, monkeypatch)


def test_a_strict_encoder_takes_its_own_levels_and_refuses_others(monkeypatch):
    model, known = after(one_hot("error")), ROWS[ROWS["job"].isin(PAY)]
    explain = wf.Explainer(wf.Predictor(model, FEW))
    assert_true(explain, model.predict, known)
    with pytest.raises(wf.ColumnError, match="'job'"):
        explain(ROWS[1:2])
    assert_nothing_runs(explain, known, monkeypatch)


def test_a_text_that_marks_a_gap_is_not_taken_for_an_unknown_level():
    fill = SimpleImputer(missing_values="?", strategy="constant", fill_value="pilot")
    model = after(make_pipeline(fill, one_hot()))
    assert_true(wf.Explainer(wf.Predictor(model, FEW)), model.predict, ROWS)


@pytest.mark.parametrize(
    ("step", "job"),
    [
        (CountVectorizer(), "job"),
        (HashingVectorizer(n_features=8), "job"),
        (prep.FunctionTransformer(lengths), ["job"]),
        (prep.FunctionTransformer(np.frompyfunc(len, 1, 1)), ["job"]),
    ],
)
def test_a_step_that_looks_inside_a_text_is_run(step, job):
    model = after(step, job=job)
    assert vocabularies(model) is None
    assert_true(wf.Explainer(wf.Predictor(model, FEW)), model.predict, ROWS)
