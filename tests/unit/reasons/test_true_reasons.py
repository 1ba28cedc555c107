"""A reason is true as a person reads it, and gives nobody else away."""

import re

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import PoissonRegressor
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf


def facts(f, X, rows, **options):
    told = wf.reasons(wf.shapley(wf.Predictor(f, X), rows), **options)
    return [sentence.partition(". This")[0] for row in told.sentences for sentence in row]


@pytest.mark.parametrize(("centre", "spread"), [(51.5, 1e-3), (1e6, 0.05), (-0.25, 1e-9)])
def test_a_number_has_the_digits_that_tell_it_from_the_typical_one(centre, spread):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(centre, spread, 201)})
    rows = X.sort_values("x").iloc[[0, -1]]
    low, high = facts(lambda t: (t["x"] - centre) / spread, X, rows)
    for fact, word, sign in ((low, "below", -1), (high, "above", 1)):
        found = re.fullmatch(f"The x is (.+), {word} the typical (.+)", fact)
        value, typical = (float(text.replace(",", "")) for text in found.groups())
        assert np.sign(value - typical) == sign


def test_a_time_has_the_resolution_that_tells_it_from_the_typical_one():
    noon = pd.Timestamp("2024-03-01 12:00")
    X = pd.DataFrame({"at": noon + pd.to_timedelta(np.arange(101), "ms")})
    (fact,) = facts(lambda t: t["at"].dt.microsecond, X, X[-1:])
    value, typical = re.fullmatch("The at is (.+), later than the typical (.+)", fact).groups()
    assert (pd.Timestamp(value), pd.Timestamp(typical)) == (X["at"][100], X["at"][50])

    X = pd.DataFrame({"wait": pd.Timedelta(days=30) + pd.to_timedelta(np.arange(101), "s")})
    (fact,) = facts(lambda t: t["wait"].dt.seconds, X, X[-1:])
    value, typical = map(float, re.findall(r"[\d.]+", fact))
    assert value > typical and "above" in fact

    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(57), "min")})
    assert facts(lambda t: t["wait"].dt.seconds, X, X[-1:]) == [
        "The wait is 00:56:00, above the typical 00:28:00"
    ]


def test_being_typical_is_never_the_reason_and_above_never_stands_for_low():
    X = pd.DataFrame({"income": [10.0, 20, 30, 40, 400]})  # the median is 30, and the mean 100
    assert facts(lambda t: t["income"], X, X[1:]) == [
        "The income is 20, below the typical 30",
        "The income is 30 rather than another value",
        "The income is 40",  # it lowers the prediction, for being low
        "The income is 400, above the typical 30",
    ]


def test_the_commonest_of_two_levels_is_set_against_the_other():
    X = pd.DataFrame({"arrears": [False] * 15 + [True] * 5, "home": ["own"] * 19 + ["Ann's flat"]})
    told = facts(lambda t: 9 * t["arrears"] + (t["home"] == "own"), X, X[:1])
    assert told == [
        "The arrears is no rather than yes",
        "The home is “own” rather than another value",
    ]


def test_a_median_is_not_called_the_most_common_because_one_value_has_words():
    X = pd.DataFrame({"months": [-1, -1, 3, 4, 5, 6, 12]})
    wording = {"levels": {"months": {"-1": "unknown"}}}
    assert facts(lambda t: t["months"], X, X.iloc[[0, -1]], wording=wording) == [
        "The months is unknown",
        "The months is 12, above the typical 4",
    ]


@pytest.mark.parametrize("copies", [1, 6])
def test_another_customers_text_is_not_quoted_as_the_most_common(copies):
    X = pd.DataFrame({"remark": np.repeat([f"Call Ms {at} back" for at in range(40)], copies)})
    told = facts(lambda t: t["remark"].str.contains("39").to_numpy(float), X, X[-1:])
    assert told == ["The remark is “Call Ms 39 back”"]


@pytest.mark.parametrize("link", [np.positive, np.tanh])
def test_small_real_factors_are_kept_and_unused_columns_are_not_brought_in(link):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 30))).add_prefix("x")
    p = wf.Predictor(lambda t: link(t["x0"] + t["x1"] + t["x2"] + t["x3"]), X)
    row = (X.mean() + 0.08).to_frame().T.assign(x0=2.0)
    assert sorted(wf.reasons(wf.shapley(p, row), top=8).features[0]) == ["x0", "x1", "x2", "x3"]


def test_a_boosters_own_counts_bring_no_typical_value_from_the_rows_at_hand():
    X = pd.DataFrame({"x": np.arange(100.0)})
    model = DecisionTreeRegressor(max_depth=3).fit(X, X["x"])
    told = [
        wf.reasons(wf.shapley(wf.Predictor(model, rows), X[90:91], removal="tree_path")).sentences
        for rows in (X, X[85:])
    ]
    assert told[0] == told[1] == (("The x is 90. This raises the model's prediction.",),)


@pytest.mark.parametrize(
    "model", [PoissonRegressor(), xgboost.XGBRegressor(objective="count:poisson", n_estimators=3)]
)
def test_a_log_link_gives_the_factor_on_the_prediction(model):
    X = pd.DataFrame({"x": np.linspace(0, 2, 50)})
    p = wf.Predictor(model.fit(X, np.exp(X["x"]).round()), X, units="raw")
    (sentence,) = wf.reasons(wf.shapley(p, X[-1:])).sentences[0]
    factor = model.predict(X[-1:])[0] / np.exp(np.log(model.predict(X)).mean())
    assert sentence.endswith(f"This multiplies the model's prediction by {factor:.3g}.")


def test_a_special_code_is_not_worded_as_a_low_amount_nor_counted_in_the_median():
    X = pd.DataFrame({"months": [*[-7.0] * 120, *range(1, 100)]})
    model = wf.fit_linear(X, np.where(X["months"] < 0, 200, X["months"]), special={"months": [-7]})
    assert facts(model, X, X.iloc[[0, -1]]) == [
        "The months is -7",
        "The months is 99, above the typical 50",
    ]
