"""fit_linear with families, offsets, penalty factors and directions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import brute_force_shapley
from sklearn.base import clone

import whyfit as wf

FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(sm.families.links.Log(), var_power=1.3),
}
FREE = {"age": 0, "area": 0}


def policies(family="poisson", rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(20, 70, rows),
            "area": rng.choice(["city", "town", "farm"], rows, p=[0.5, 0.3, 0.2]),
            "years": rng.uniform(0.1, 2, rows),
        }
    )
    mean = X["years"] * np.exp(1 - 0.02 * X["age"] - 0.6 * (X["area"] == "farm"))
    counts = rng.poisson(mean)
    return X, {
        "gaussian": np.log(mean) + rng.normal(size=rows),
        "binomial": 1 * (rng.random(rows) < mean / (1 + mean)),
        "poisson": counts,
        "gamma": rng.gamma(2, mean / 2),
        "tweedie": counts * rng.gamma(2, 500, rows),
    }[family]


@pytest.mark.parametrize("family", FAMILIES)
def test_without_a_penalty_it_is_the_textbook_glm(family):
    X, y = policies(family)
    X["shift"], weights = np.log(X.pop("years")), np.random.default_rng(1).uniform(1, 3, len(X))
    options = {"power": 1.3} if family == "tweedie" else {}
    model = wf.fit_linear(
        X, y, family=family, offset="shift", penalty_factor=FREE, sample_weight=weights, **options
    )
    design = np.column_stack([X["age"], X["area"] == "farm", X["area"] == "town", np.ones(len(X))])
    theirs = sm.GLM(y, design, FAMILIES[family], offset=X["shift"], var_weights=weights).fit()
    effects = model.summary().set_index(["column", "level"])["effect"]
    terms = [("age", ""), ("area", "farm"), ("area", "town"), ("(intercept)", "")]
    np.testing.assert_allclose(effects[terms], theirs.params, atol=1e-5)
    ours = model.predict_proba(X)[:, 1] if family == "binomial" else model.predict(X)
    np.testing.assert_allclose(ours, theirs.fittedvalues, rtol=1e-4, atol=1e-6)
    assert (model.family_, model.intercept_) == (family, effects.iloc[-1])


def test_an_exposure_multiplies_the_count_and_survives_saving(tmp_path):
    X, y = policies()
    options = {"penalty_factor": [0, 2, 1], "monotone": {"age": -1}}
    model = wf.fit_linear(X, np.minimum(y, 1), exposure="years", **options)
    assert model.family_ == "poisson"
    np.testing.assert_allclose(model.predict(X).sum(), np.minimum(y, 1).sum())
    np.testing.assert_allclose(model.predict(X.assign(years=3 * X["years"])), 3 * model.predict(X))
    assert "years" not in set(model.summary(dropped=True)["column"])
    model.save(tmp_path / "model.json")
    loaded = wf.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    again = clone(loaded).fit(X, np.minimum(y, 1))
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


def test_an_exposure_in_days_that_is_passed_as_an_offset_is_refused():
    days = np.linspace(1, 730, 60)
    table = np.column_stack([np.arange(60) % 5, days])
    with pytest.raises(ValueError, match="for an exposure pass its logarithm"):
        wf.fit_linear(table, np.arange(60) % 3, family="poisson", offset=1)


def test_the_predictor_reads_the_exposure_as_a_player_of_its_own():
    X, y = policies()
    model = wf.fit_linear(X, y, exposure="years")
    why = wf.shapley(wf.Predictor(model, X[:40]), X[:2])
    assert why.provenance.algorithm == "linear"
    for row in range(2):
        truth = brute_force_shapley(lambda t: np.log(model.predict(t)), X[row : row + 1], X[:40])
        np.testing.assert_allclose(why.values[row], np.ravel(truth), atol=1e-10)


def test_the_summary_adds_up_to_the_prediction():
    X, y = policies("gaussian")
    X["garage"] = X["years"] > 1
    X.loc[:50, "age"] = np.nan
    model = wf.fit_linear(X, y)
    effects = model.summary(dropped=True).set_index(["column", "level"])["effect"]
    row = X.iloc[100]
    total = sum(effects[name, ""] * row[name] for name in ("age", "years"))
    total += sum(effects[name, str(row[name])] for name in ("area", "garage"))
    assert total + effects["(intercept)", ""] == pytest.approx(model.predict(X[100:101])[0])


def test_a_factor_of_zero_keeps_noise_in():
    X, y = policies()
    X["noise"] = np.random.default_rng(5).choice(list("abc"), len(X))
    options = {"exposure": "years", "rule": "1se"}
    assert "noise" not in wf.fit_linear(X, y, **options).selected_columns_
    assert "noise" in wf.fit_linear(X, y, penalty_factor={"noise": 0}, **options).selected_columns_


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 99), st.sampled_from(list(FAMILIES)), st.sampled_from([1, -1]))
def test_a_direction_holds_for_every_row(seed, family, sign):
    X, y = policies(family, 200, seed)
    X["long"] = X["years"] > 1
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * X["age"].round() + (y > 0), "D")
    signs = {"age": sign, "long": -sign, "day": sign}
    model = wf.fit_linear(X, y, family=family, monotone=signs, cv=2)
    score = getattr(model, "decision_function", model.predict)
    higher = {"age": X["age"] + 1, "long": True, "day": X["day"] + pd.Timedelta(days=1)}
    for name, cells in higher.items():
        assert (signs[name] * (score(X.assign(**{name: cells})) - score(X)) >= 0).all()


def test_a_direction_that_the_data_share_changes_nothing():
    X, y = policies()
    bound = wf.fit_linear(X, y, exposure="years", monotone={"age": -1})
    free = wf.fit_linear(X, y, exposure="years")
    assert "age" in bound.selected_columns_
    np.testing.assert_allclose(bound.predict(X), free.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": "zero"}, "exposure 'zero' must be above 0"),
        ({"exposure": "yaers"}, "years"),
        ({"exposure": "area"}, "must hold numbers"),
        ({"exposure": np.ones(600)}, "must name a column"),
        ({"exposure": "years", "family": "gaussian"}, "needs family='poisson'"),
        ({"exposure": "years", "offset": "years"}, "the same column"),
        ({"exposure": "years", "monotone": {"years": 1}}, "effect is fixed"),
        ({"offset": "years"}, "looks like counts"),
        ({"offset": "years", "task": "classification"}, "acts on one score"),
        ({"family": "gamma"}, "tweedie"),
        ({"family": "binomial"}, "needs two classes"),
        ({"family": "poisson", "task": "classification"}, "leave task out"),
        ({"family": "poisson", "power": 1.2}, "only to family='tweedie'"),
        ({"family": "tweedie", "power": 0.5}, "power"),
        ({"monotone": {"area": 1}}, "no direction"),
        ({"monotone": {"age": 2}}, "must be 1"),
        ({"penalty_factor": {"age": -1}}, "penalty_factor"),
        ({"penalty_factor": [1, 1]}, "one for each column"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    X, y = policies()
    with pytest.raises((ValueError, TypeError), match=message):
        wf.fit_linear(X.assign(zero=X["years"].round()), y, **options)
