import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import whyfit as wf
from whyfit._predictor.goals import Memoized


def normal(rows, columns=5, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


X, FRESH = normal(4000), normal(100_000, seed=1)
LOANS = pd.DataFrame(
    {
        "income": np.where(np.arange(600) % 7, np.arange(600) * 10.0, np.nan),
        "job": ["fixed", "partime", None] * 200,
        "opened": pd.date_range("2020-01-01", periods=600),
        "same": 1.0,
        "empty": np.nan,
    }
)


def test_a_rule_model_gives_back_its_rule_with_nearly_all_its_coverage():
    def model(x):
        return (x[:, 0] > 0.4) & (abs(x[:, 3]) < 1)

    rule = wf.anchor(wf.Predictor(model, X), [0.41, 2, -2, 0.2, 0])
    assert sorted(rule.to_frame()["feature"]) == ["x0", "x3"]
    assert rule.certified and 0.95 <= rule.lower_bound <= rule.precision
    assert rule.coverage == rule.applies(X).mean() > 0.9 * model(X).mean()


@settings(max_examples=15)
@given(st.integers(0, 3999), st.sampled_from([0.8, 0.95]))
def test_the_bound_holds_on_fresh_rows_of_a_third_order_model(at, precision):
    def model(x):
        return x[:, 0] + x[:, 1] * x[:, 2] * x[:, 3] / 2 > 0.3

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wf.ReliabilityWarning)
        rule = wf.anchor(wf.Predictor(model, X), X[at], precision=precision, random_state=at)
    assert rule.applies(X[at]).all() and rule.provenance.evaluations <= 100_000
    assert rule.certified == (rule.lower_bound >= precision)
    hits = model(FRESH[rule.applies(FRESH)]) == model(X[[at]])
    # Fresh rows are a sample too, so the bound must not be refuted by them.
    for bound in (rule.lower_bound, rule.real_lower_bound):
        assert stats.binom.cdf(hits.sum(), len(hits), bound) > 0.001


def test_the_real_bound_is_clopper_and_pearsons():
    rule = wf.anchor(wf.Predictor(lambda x: x[:, :2].sum(axis=1) > 0, X), [1, 1, 0, 0, 0])
    wins = round(rule.real_precision * rule.real_rows)
    test = stats.binomtest(wins, rule.real_rows, alternative="greater")
    assert rule.real_lower_bound == pytest.approx(test.proportion_ci(0.99).low)
    assert wins < rule.real_rows


def test_a_needle_in_a_haystack_is_found():
    wide = normal(3000, 20)
    p = wf.Predictor(lambda x: (x[:, [2, 7, 11, 19]] > 1.3).all(axis=1), wide)
    rule = wf.anchor(p, np.full(20, 1.8))
    assert rule.certified and sorted(rule.to_frame()["feature"]) == ["x11", "x19", "x2", "x7"]
    assert "No row of the data meets" in rule.provenance.notes[-1]


def test_an_empty_anchor_is_said_in_words():
    p = wf.Predictor(lambda x: x[:, 0] > 2.3, X)
    rule = wf.anchor(p, np.zeros(5))
    assert rule.conditions == () and rule.coverage == 1 and rule.applies(X).all()
    assert rule.precision == pytest.approx((X[:, 0] <= 2.3).mean(), abs=0.004)
    assert "The anchor is empty" in repr(rule) and rule.to_frame().empty
    assert len(rule.plot().get_yticklabels()) == 1
    assert wf.anchor(p, np.zeros(5), precision=0.998).conditions[0].startswith("x0 <= ")


def test_raw_columns_are_named_and_the_rule_works_after_loading(tmp_path):
    def model(t):
        return t["income"].isna() & (t["job"] == "partime") & (t["opened"] > "2020-06-01")

    rule = wf.anchor(wf.Predictor(model, LOANS), LOANS.iloc[595])
    rule.save(tmp_path / "rule.json")
    loaded = wf.load(tmp_path / "rule.json")
    income, job, opened = sorted(loaded.conditions)
    assert (income, job, opened[:16]) == ("income is missing", "job = partime", "opened > 2020-06")
    expected = model(LOANS) & (LOANS["opened"] > opened[-10:])
    for rows in (LOANS, LOANS[LOANS.columns[::-1]], pl.from_pandas(LOANS)):
        assert loaded.applies(rows).tolist() == expected.tolist()
    assert repr(loaded) == repr(rule)
    assert loaded.plot().get_yticklabels()[1].get_text() == f"if {rule.conditions[0]}"


def test_a_regressor_keeps_its_prediction_in_the_goal():
    p = wf.Predictor(lambda x: 10 * x[:, 1], X)
    rule = wf.anchor(p, np.ones(5), goal=(5, None))
    assert rule.outcome == "the prediction is at least 5" and len(rule.conditions) == 1
    assert float(rule.conditions[0].removeprefix("x1 > ")) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("as_function", [False, True])
def test_the_outcome_is_the_rows_own_class_whatever_the_label(as_function):
    model = LogisticRegression().fit(X, np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-1, 1])])
    p = wf.Predictor(model.predict_proba if as_function else model, X, label="a")
    rule = wf.anchor(p, np.zeros(5))
    assert rule.outcome == "the model predicts 'b'" and rule.provenance.label == "b"
    assert (model.predict(FRESH[rule.applies(FRESH)]) == "b").mean() >= 0.95


def test_searching_through_trees_gives_what_the_model_gives_under_any_settings():
    model = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, X[:, :2].sum(axis=1) > 1)
    direct = wf.anchor(wf.Predictor(model.predict, X), np.ones(5))
    with wf.settings(threads=3, memory="200KB"):
        quick = wf.anchor(wf.Predictor(model, X), np.ones(5))
    assert quick.provenance.evaluations < direct.provenance.evaluations
    pd.testing.assert_frame_equal(quick.to_frame(), direct.to_frame())


def test_the_search_asks_about_no_row_twice():
    asked = []
    holds = Memoized(lambda rows: asked.append(len(rows)) or rows[:, 0] > 0)
    picks = np.random.default_rng(0).integers(100, size=(9, 40))
    for rows in X[picks]:
        assert np.array_equal(holds(rows), rows[:, 0] > 0)
    assert sum(asked) == len(np.unique(picks))


def test_a_rule_that_cannot_be_certified_in_the_budget_says_so():
    wide = normal(500, 60)
    p = wf.Predictor(lambda x: (x > 0).sum(axis=1) % 2, wide)
    with pytest.warns(wf.ReliabilityWarning, match="No rule was certified.*Raise budget"):
        rule = wf.anchor(p, wide[0], budget=2000)
    assert not rule.certified and rule.provenance.evaluations <= 2000


def test_a_rule_must_suit_real_rows_as_well_as_mixed_ones():
    # Among real rows x1 follows x0, which mixing hides: "x0 > 2" alone would pass on mixed rows.
    twins = np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 2])

    def model(x):
        return (x[:, 0] > 2) & (x[:, 1] < 2.6)

    rule = wf.anchor(wf.Predictor(model, twins), [2.5, 2.0])
    assert model(twins[rule.applies(twins)]).mean() > 0.9


def test_one_reference_row_is_enough():
    rule = wf.anchor(wf.Predictor(lambda x: x[:, 0] > 1, [[0.0]]), [[2.0]])
    assert rule.conditions == ("x0 = 2",) and rule.real_rows == 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "goal=\\(low, high\\)"),
        ({"goal": (5, 6)}, ValueError, "but this row's is 1"),
        ({"goal": (2, 0)}, ValueError, "low <= high"),
        ({"goal": "high"}, TypeError, "got 'high'"),
        ({"precision": 1}, ValueError, "No sample can certify"),
        ({"precision": 0.999, "budget": 5000}, ValueError, "at least 68,412"),
        ({"row": X[:2]}, ValueError, "one row; got 2"),
    ],
)
def test_bad_requests_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        wf.anchor(wf.Predictor(lambda x: x[:, 0], X), **{"row": np.ones(5), **options})


def test_a_column_that_matters_on_both_sides_is_found_among_many():
    wide = normal(1000, 200)
    p = wf.Predictor(lambda x: x[:, 0] + x[:, 1] * x[:, 2], wide)
    rule = wf.anchor(p, wide[0], goal=(None, 0.8))
    assert rule.certified and set(rule.to_frame()["feature"]) <= {"x0", "x1", "x2"}
