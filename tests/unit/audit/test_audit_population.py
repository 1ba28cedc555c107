"""The audit judges the population that the rows stand for, at the cut-off that is in force."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import LinearRegression, PoissonRegressor

import whyfit as wf
from whyfit._audit.gaps import chances_of_gaps
from whyfit._audit.rows import independent


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return rng, X.assign(g=rng.integers(2, size=rows))


def protected(p, X, *y, **options):
    return wf.audit(p, X, *y, protected="g", **options).checks["protected"]


def test_a_gap_that_is_hidden_at_a_half_is_found_at_the_real_cut_off():
    _, X = table(600)
    X["a"] += 0.8 * X["g"]
    chance = special.expit(0.6 * X["a"] - 3)
    p = wf.Predictor(lambda t: special.expit(0.6 * t["a"] - 3), X[["a", "b"]], units="probability")
    even, real = protected(p, X), protected(p.replace(threshold=0.08), X)
    assert (even.status, real.status) == ("pass", "warn")
    assert "above 50%" in even.message and "above 8%" in real.message
    rates = [group["model"] for group in real.figures["g"]["groups"].values()]
    assert rates == pytest.approx((chance > 0.08).groupby(X["g"]).mean().tolist())


def test_whole_weights_give_the_findings_of_repeated_rows():
    rng, X = table(240)
    X["g"], weights = X["a"] + rng.normal(size=240), rng.integers(0, 5, 240)
    y, copies = X["a"] + rng.normal(size=240), np.repeat(np.arange(240), weights)
    p = wf.Predictor(LinearRegression().fit(X[["a", "b"]], y), X[["a", "b"]][:50], threshold=0.5)
    one, scaled = (wf.audit(p, X, y, sample_weight=weights * k, protected="g") for k in (1, 2**-20))
    other = wf.audit(p, X.iloc[copies], y.iloc[copies], cv_groups=copies, protected="g")
    assert one.checks == scaled.checks
    for name in ("correlation", "off_manifold"):
        assert one.checks[name] == other.checks[name]
    own, repeated = (each.checks["protected"].figures["g"]["groups"] for each in (one, other))
    assert sum(group["rows"] for group in own.values()) == np.count_nonzero(weights)
    pd.testing.assert_frame_equal(*(pd.DataFrame(each).drop("rows") for each in (own, repeated)))
    top, last = np.quantile(X["g"].iloc[copies], 0.75, method="inverted_cdf"), [*own.values()][-1]
    expected = np.average(y[X["g"] > top] > 0.5, weights=weights[X["g"] > top])
    assert last["actual"] == pytest.approx(expected)


def test_columns_that_go_together_only_in_the_heavy_rows_are_found():
    _, X = table(1000)
    X.loc[:99, "b"] = X["a"][:100]
    p = wf.Predictor(LinearRegression().fit(X, X["a"] + X["b"]), X[:30])
    weights = np.where(np.arange(1000) < 100, 200, 1)
    assert wf.audit(p, X).checks["correlation"].status == "pass"
    assert wf.audit(p, X, sample_weight=weights).checks["correlation"].status != "pass"


def test_thinned_rows_are_distinct_and_follow_the_weights():
    rows, weights = np.arange(20_000.0)[:, None], np.tile([1.0, 4.0], 10_000)
    kept = independent(rows, np.arange(20_000) // 2, weights, 0)[:, 0]
    assert len(set(kept // 2)) == len(kept) == 10_000
    assert (kept % 2).mean() == pytest.approx(0.8, abs=0.015)


def test_no_weight_makes_a_few_people_a_group():
    _, X = table(100)
    X["g"] = ["many"] * 97 + ["few"] * 3
    check = protected(wf.Predictor(lambda t: t["a"], X), X, sample_weight=[1] * 97 + [500] * 3)
    assert list(check.figures["g"]["groups"]) == ["many"]


def test_an_exposure_is_no_driver_and_no_gap():
    rng, X = table(400)
    X["years"] = np.exp(X["g"] + 0.01 * X["b"])
    X["b"] = np.log(X["years"])  # a column that the model ignores
    model = PoissonRegressor().fit(X[["a", "b"]], rng.poisson(np.exp(X["a"] / 2)))
    model.coef_[1] = 0
    p = wf.Predictor(model, X[["a", "b", "years"]], exposure="years")
    checks = wf.audit(p, X, protected="g").checks
    assert {name for name, check in checks.items() if check.status != "pass"} == {"drift"}
    own = X[X["g"] == 1]
    rate = np.average(model.predict(own[["a", "b"]]), weights=own["years"])
    assert checks["protected"].figures["g"]["groups"]["1"]["model"] == pytest.approx(rate)


def test_with_plain_rows_the_test_of_a_gap_is_no_bolder_than_welchs():
    rng, group = np.random.default_rng(0), np.repeat([0, 1], [30, 300])
    said = rng.normal(size=330) * np.where(group, 1, 3) + 1.2 * (group == 0)
    own = chances_of_gaps(said / said.std(), np.ones(330), group, np.arange(330), [0, 1])[0, 1]
    welch = stats.ttest_ind(said[:30], said[30:], equal_var=False, alternative="greater").pvalue
    assert own == pytest.approx(welch, rel=0.02)


@pytest.mark.parametrize("by_customer", [True, False])
def test_false_alarms_are_rare_on_clustered_weighted_rows_and_real_gaps_are_found(by_customer):
    rng, customers = np.random.default_rng(0), np.repeat(np.arange(60), 20)
    group = customers % 2 if by_customer else np.arange(1200) % 2
    alarms = np.zeros(2)
    for _ in range(200):
        score, weights = rng.normal(size=60)[customers] + rng.normal(size=1200), rng.random(1200)
        for at, shift in enumerate((0, 1.2 if by_customer else 0.4)):
            said = 1.0 * (score + shift * group > 1.5)
            chances = chances_of_gaps(said / said.std(), weights, group, customers, [0, 1])
            alarms[at] += (chances < 0.025).any() / 200
    assert alarms[0] <= 0.07 and alarms[1] > 0.75


@pytest.mark.parametrize("call", [wf.audit, wf.report])
def test_bad_weights_and_groups_are_refused(call):
    _, X = table(20)
    p = wf.Predictor(lambda t: t["a"], X)
    with pytest.raises(ValueError, match="0 or more"):
        call(p, X, sample_weight=-np.ones(20))
    with pytest.raises(ValueError, match="at least 2 groups"):
        call(p, X, cv_groups=["x"] * 20)
