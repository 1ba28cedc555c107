"""One-hot dummies stay a valid set in every row that is proposed, or sampled for an anchor."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyfit as wf
from whyfit._table import read_table
from whyfit._table.dummies import dummy_sets

RANDOM = np.random.default_rng(0)
RAW = pd.DataFrame(
    {
        "years": RANDOM.integers(0, 6, 400),
        "job": RANDOM.choice(list("abcd"), 400),
        "town": RANDOM.choice(["York", "New Ash", "New Mills"], 400),
    }
)
JOB = RAW["job"].map({"a": -3, "b": 0, "c": 3, "d": 1})
SCORE = 0.4 * RAW["years"] + JOB + 2 * (RAW["town"] == "York")
FULL = pd.get_dummies(RAW)
BARE = pd.get_dummies(RAW, prefix="", prefix_sep="", drop_first=True, dtype=int)
CODINGS = {
    "booleans": FULL,
    "first dropped": pd.get_dummies(RAW, drop_first=True, dtype="float32"),
    "no prefix": BARE,
    "gap level": pd.get_dummies(RAW.replace("d", None), dummy_na=True, dtype="uint8"),
    "scaled": FULL.assign(job_a=3.5 * FULL["job_a"] - 0.2, job_b=2 * FULL["job_b"] - 1),
    "shuffled array": BARE.to_numpy(float)[:, [1, 4, 0, 2, 5, 3]],
    "polars": pl.from_pandas(RAW).to_dummies(["job", "town"]),
}
FITS = {
    "knapsack": lambda X: make_pipeline(StandardScaler(), LinearRegression()).fit(X, SCORE),
    "branch and bound": lambda X: GradientBoostingRegressor(
        n_estimators=15, learning_rate=0.5, random_state=0
    ).fit(X, SCORE),
    "batched search": lambda X: LinearRegression().fit(X, SCORE).predict,
}


def cells(table):
    return np.asarray(table, float)


def are_real(rows, X):
    """Every combination of years, job and town occurs, so the valid rows are the real ones."""
    return (cells(rows)[:, None] == cells(X)).all(axis=2).any(axis=1).all()


def sets_of(X):
    table = read_table(X)
    return [columns.tolist() for columns in dummy_sets(table.schema, table.values)]


@pytest.mark.parametrize("route", FITS)
@pytest.mark.parametrize("coding", CODINGS)
def test_the_cheapest_change_is_that_of_the_categories_themselves(coding, route):
    X = CODINGS[coding]
    assert len(RAW.drop_duplicates()) == 6 * 4 * 3
    p = wf.Predictor(FITS[route](X), X)
    for at in np.flatnonzero(SCORE < 1)[:2].tolist():
        found = wf.counterfactuals(p, X[at : at + 1], goal=(5.1, None))
        costs = (RAW[["job", "town"]] != RAW.loc[at, ["job", "town"]]).sum(axis=1)
        costs += (RAW["years"] - RAW["years"][at]).abs() / deviation(RAW["years"])
        assert found.provenance.algorithm == route
        assert are_real(found.rows, X)
        assert found.optimal[0]
        assert found.scores[0] == pytest.approx(costs[p.predict(X) >= 5.1].min())


def deviation(column):
    return (column - column.median()).abs().median()


@pytest.mark.parametrize("route", FITS)
@pytest.mark.parametrize(
    ("constraints", "job", "cost"),
    [
        ({"max_changes": 1, "costs": {"job_d": 3}}, "job_c", 1),
        ({"fixed": ["job_c"]}, "job_d", 1),
        ({"decrease_only": ["job_d"]}, "job_c", 1),
        ({"costs": {"job_a": 0.25, "job_c": 4, "job_d": 0.5}}, "job_d", 0.75),
        ({"bounds": {"job_d": [True]}}, "job_d", 1),
        ({"rule": lambda rows: ~rows["job_c"]}, "job_d", 1),
        ({"fixed": ["job_a"]}, None, None),
    ],
)
def test_constraints_that_name_a_dummy_hold(route, constraints, job, cost):
    p = wf.Predictor(FITS[route](FULL), FULL)
    row = FULL[FULL["job_a"] & FULL["town_York"] & (FULL["years"] == 5)][:1]
    limits = wf.Constraints(**constraints)
    found = wf.counterfactuals(p, row, goal=(4.5, None), constraints=limits, n=1)
    if job is None:
        assert not len(found)
        assert "impossible" in " ".join(found.provenance.notes)
    else:
        assert found.changes == ((("job_a", "True", "False"), (job, "False", "True")),)
        assert found.scores.tolist() == [cost]


def test_bounds_that_ask_for_two_levels_at_once_are_refused():
    limits = wf.Constraints(bounds={"job_a": [True], "job_b": [True]})
    with pytest.raises(ValueError, match="dummies of one category"):
        wf.counterfactuals(wf.Predictor(lambda t: t["job_c"], FULL), FULL[:1], constraints=limits)


def test_a_row_with_no_level_keeps_that_or_gets_a_real_one():
    p = wf.Predictor(LogisticRegression().fit(FULL, SCORE > 4), FULL)
    row = FULL[FULL["job_a"] & ~FULL["town_York"]][:1]
    for own in (row, row.assign(job_a=False), row.assign(job_b=True), row):
        assert are_real(wf.counterfactuals(p, own, n=1).rows, FULL)


def test_a_search_of_continuous_columns_asks_only_about_valid_rows():
    X = FULL.assign(income=np.random.default_rng(1).normal(size=400))

    def model(rows):
        assert (rows.filter(like="job_").sum(axis=1) == 1).all()
        return rows["income"] + rows["job_c"] + rows["job_d"] > 1.5

    p = wf.Predictor(model, X)
    assert len(wf.counterfactuals(p, X[:1], budget=2000))
    assert len(wf.adversarial_examples(p, X[:2], budget=500)) == 2


@pytest.mark.parametrize("coding", ["first dropped", "shuffled array"])
def test_adversarial_examples_keep_dummies_valid(coding):
    X = CODINGS[coding]
    model = LogisticRegression().fit(X, SCORE > 2)
    years = "years" if coding == "first dropped" else 2
    limits = wf.Constraints(fixed=[years])
    flips = wf.adversarial_examples(wf.Predictor(model, X), X[:8], constraints=limits)
    assert are_real(flips.rows, X)
    assert (model.predict(flips.rows) != model.predict(X[:8])).all()


def test_a_lone_flag_is_not_pushed_beyond_one():
    X = pd.DataFrame({"sex_male": [0, 1] * 10})
    flips = wf.adversarial_examples(wf.Predictor(lambda t: t["sex_male"], X), X[:1], goal=(2, None))
    assert not len(flips)


@pytest.mark.parametrize("coding", ["booleans", "first dropped", "gap level"])
@pytest.mark.parametrize("job", ["a", "c"])
def test_an_anchor_is_measured_on_valid_rows(coding, job):
    X = CODINGS[coding]
    of_job = cells(X.filter(like="job_")[RAW["job"] == job])[0]

    def model(rows):
        assert are_real(rows.drop_duplicates(), X)
        return (cells(rows.filter(like="job_")) == of_job).all(axis=1) & (rows["years"] > 2)

    rule = wf.anchor(wf.Predictor(model, X), X[model(X)][:1], budget=20_000)
    assert rule.precision == 1
    np.testing.assert_array_equal(rule.applies(X), model(X))


def test_rare_flags_that_never_met_may_be_set_together():
    X = pd.DataFrame({"flag_late": np.arange(400) < 8, "flag_fraud": np.arange(400) >= 394})
    p = wf.Predictor(lambda t: t["flag_late"] & t["flag_fraud"], X)
    assert cells(wf.counterfactuals(p, X[20:21]).rows).tolist() == [[1, 1]]
    assert sets_of(np.random.default_rng(0).random((300, 100)) < 0.01) == []


@pytest.mark.parametrize(("drop", "shuffle"), [(False, True), (True, False)])
def test_sets_of_many_rare_levels_are_told_apart_without_names(drop, shuffle):
    random = np.random.default_rng(0)
    X = pd.get_dummies(pd.DataFrame(random.choice(40, (300, 2)).astype(str)), drop_first=drop)
    X = X[random.permutation(X.columns)] if shuffle else X
    wanted = [np.flatnonzero(X.columns.str.startswith(name)).tolist() for name in ("0_", "1_")]
    assert sets_of(X.to_numpy()) == sorted(wanted)


def test_a_name_vouches_for_a_rare_level_and_not_for_a_stranger():
    X = pd.get_dummies(RAW[["job"]], drop_first=True)
    first, second = np.flatnonzero(RAW["job"] == "a")[:2]
    X = X.assign(bankrupt=X.index == first, job_e=X.index == second)
    assert sets_of(X) == [[0, 1, 2, 4]]
