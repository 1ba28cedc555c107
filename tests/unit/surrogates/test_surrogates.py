import re

import numpy as np
import pandas as pd
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import whyfit as wf


def test_a_small_tree_is_recovered_in_the_table_s_own_terms():
    X, _ = textbook.loans(800)

    def model(t):
        steady = t["job"].isin(["fixed", "part"])
        return np.where(t["income"].isna(), 100, np.where(steady, 10 + (t["children"] > 1), 0))

    tree = wf.surrogate(wf.Predictor(model, X))
    assert tree.fidelity == 1
    assert_allclose(tree.predict(X), model(X))
    assert sorted(tree.weights) == [0, 10, 11, 100]
    assert tree.terms[tree.weights.argmax()] == "income is missing"
    assert "children > 1" in tree.terms[list(tree.weights).index(11)]


def test_a_sum_of_rules_is_recovered():
    X, _ = textbook.loans(1500)

    def model(t):
        return 2 + 5.0 * ((t["children"] > 1) & t["owner"]) - 3.0 * (t["job"] == "part")

    rules = wf.surrogate(wf.Predictor(model, X), kind="rules")
    assert len(rules.terms) == 2
    assert "job = part" in rules.terms
    assert_allclose(rules.predict(X), model(X), atol=1e-9)
    assert_allclose(rules.weights, [5, -3])


def test_a_sparse_linear_model_is_recovered_in_original_units():
    X, _ = textbook.loans(400)
    X[[f"noise{k}" for k in range(20)]] = np.random.default_rng(1).normal(size=(400, 20))

    def model(t):
        days = (t["opened"] - pd.Timestamp("2020-01-01")).dt.days
        return 0.5 * t["income"].fillna(0) + 0.02 * days + 7 * (t["job"] == "free")

    linear = wf.surrogate(wf.Predictor(model, X), kind="linear")
    weights = {
        re.split(r",| \(", t)[0]: w for t, w in zip(linear.terms, linear.weights, strict=True)
    }
    stand_in = float(re.search(r"counts as ([\d.]+)", " ".join(linear.terms))[1])
    assert weights == pytest.approx(
        {"income": 0.5, "opened": 0.02, "job = free": 7, "income is missing": -0.5 * stand_in}
    )
    assert_allclose(linear.predict(X), model(X), atol=1e-9)


@given(st.integers(0, 10**6))
def test_the_first_split_is_the_best_of_all_splits(seed):
    r = np.random.default_rng(seed)
    x = np.where(r.random(80) < 0.2, np.nan, r.integers(0, 6, 80))
    effect = r.normal(size=7)
    y = effect[np.nan_to_num(x, nan=6).astype(int)]
    fitted = np.random.default_rng(0).permutation(80)[20:]
    tree = wf.surrogate(pd.DataFrame({"x": x}), y=y, max_terms=2)
    x, y = x[fitted], y[fitted]
    sides = [(x <= cut) | (np.isnan(x) & gaps) for cut in range(6) for gaps in (False, True)]
    errors = [
        sum(y[rows].var() * rows.sum() for rows in (side, ~side))
        for side in sides
        if 2 <= side.sum() <= len(y) - 2
    ]
    if len(tree.terms) == 2:
        assert np.sum((tree.predict(pd.DataFrame({"x": x})) - y) ** 2) == pytest.approx(min(errors))
    else:
        assert min(errors) > 0.85 * y.var() * len(y)


@pytest.mark.parametrize("kind", ["tree", "rules", "linear"])
def test_fidelity_is_what_fresh_rows_show(kind):
    (X, _), (fresh, _) = textbook.loans(1000), textbook.loans(5000, seed=1)
    model = wf.surrogate(wf.Predictor(textbook.score, X), kind=kind, max_terms=5)
    truth = textbook.score(fresh)
    later = 1 - np.mean((model.predict(fresh) - truth) ** 2) / truth.var()
    assert len(model.terms) == 5
    assert abs(model.fidelity - later) < 3 * model.std_error < 0.15


@pytest.mark.parametrize("kind", ["tree", "rules", "linear"])
def test_noise_earns_no_fidelity(kind):
    r = np.random.default_rng(0)
    model = wf.surrogate(r.normal(size=(200, 40)), y=r.normal(size=200), kind=kind, max_terms=30)
    assert model.fidelity < 0.02


def test_a_class_is_fitted_in_log_odds():
    r = np.random.default_rng(0)
    X = pd.DataFrame(r.normal(size=(8000, 4)), columns=list("abcd"))
    chance = expit(-1 + 2 * X["a"] - X["c"])
    linear = wf.surrogate(X, y=np.where(r.random(8000) < chance, "yes", "no"), kind="linear")
    assert linear.terms == ("a", "c")
    assert_allclose([linear.intercept, *linear.weights], [-1, 2, -1], atol=0.12)
    assert_allclose(linear.predict(X), chance, atol=0.04)
    assert "log-odds of 'yes'" in repr(linear)


def test_a_rule_found_in_noise_has_no_idle_conditions():
    for seed in range(3):
        r = np.random.default_rng(seed)
        X = pd.DataFrame(r.integers(0, 5, (600, 6)), columns=list("abcdef"))
        y = 2.0 * ((X["a"] > 1) & (X["b"] <= 2)) + r.normal(size=600)
        terms = wf.surrogate(X, y=y, kind="rules").terms
        assert [sorted(term.split(" and ")) for term in terms] == [["a > 1", "b <= 2"]]


def test_copies_of_a_customer_do_not_flatter_the_fidelity():
    rng, customer = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    X, noise = rng.normal(size=(60, 10))[customer], rng.normal(size=60)[customer]
    assert wf.surrogate(X, y=noise, max_terms=40).fidelity < 0.1


@pytest.mark.parametrize("kind", ["tree", "rules", "linear"])
def test_weights_describe_the_population_at_any_scale(kind):
    r = np.random.default_rng(0)
    X = pd.DataFrame({"a": r.integers(2, size=2000), "b": r.integers(2, size=2000)})
    X["noise"], weights = r.normal(size=2000), np.where(X["b"] == 1, 9.0, 1.0)
    p = wf.Predictor(lambda t: 10.0 * t["a"] * t["b"] + 4 * t["a"], X, sample_weight=weights)
    one = wf.surrogate(p, kind=kind, max_terms=2 if kind == "tree" else 1)
    fitted = np.random.default_rng(0).permutation(2000)[500:]
    rows, w, truth = X.iloc[fitted], weights[fitted], p.predict(X)[fitted]
    answers = one.predict(rows)
    assert len(set(answers)) == 2
    for side in (answers == answers.min(), answers == answers.max()):
        assert answers[side][0] == pytest.approx(np.average(truth[side], weights=w[side]))
        if kind == "tree":
            assert one.coverage[one.weights == answers[side][0]] == pytest.approx(
                w[side].sum() / w.sum()
            )
    later = 1 - np.average((answers - truth) ** 2, weights=w) / np.cov(truth, aweights=w, ddof=0)
    assert abs(one.fidelity - later) < 3 * one.std_error < 0.05
    again = wf.surrogate(
        X, y=p.predict(X), kind=kind, max_terms=len(one.terms), sample_weight=weights / 1e6
    )
    assert [again.fidelity, again.std_error] == pytest.approx([one.fidelity, one.std_error])


def test_a_weighted_class_has_the_population_s_log_odds():
    r = np.random.default_rng(0)
    X = pd.DataFrame({"a": r.normal(size=20_000)})
    bad = r.random(20_000) < expit(-3 + X["a"])
    weights = np.where(bad, 1, 5 * (r.random(20_000) < 0.2))
    linear = wf.surrogate(X, y=bad, kind="linear", sample_weight=weights)
    assert_allclose([linear.intercept, *linear.weights], [-3, 1], atol=0.15)
    p = wf.Predictor(lambda t: t["a"], X, sample_weight=weights)
    assert_allclose(wf.surrogate(p, y=bad, kind="linear").weights, linear.weights)


def test_fidelity_s_intervals_cover_on_clustered_weighted_rows():
    def draw(customers, seed):
        r, own = np.random.default_rng(seed), np.repeat(np.arange(customers), 8)
        x = r.normal(size=customers)[own] + 0.3 * r.normal(size=len(own))
        y = x + r.normal(size=customers)[own] + 0.3 * r.normal(size=len(own))
        return x[:, None], y, r.integers(1, 5, customers)[own], own

    (fresh, truth, w, _), covered = draw(10_000, 999), []
    for seed in range(100):
        X, y, weights, groups = draw(200, seed)
        model = wf.surrogate(X, y=y, kind="linear", sample_weight=weights, cv_groups=groups)
        left = np.average((model.predict(fresh) - truth) ** 2, weights=w)
        covered.append(
            abs(1 - left / np.cov(truth, aweights=w) - model.fidelity) <= 1.96 * model.std_error
        )
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv_groups": [0] * 20}, "at least 2 groups"),
        ({"cv_groups": [0, 1] * 10}, "at least 4 groups"),
        ({"sample_weight": [0, 1] * 10}, "10 rows with any weight"),
        ({"sample_weight": [-1] * 20}, "0 or more"),
    ],
)
def test_too_few_groups_or_weighted_rows_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        wf.surrogate(np.arange(20.0)[:, None], y=np.arange(20.0), **options)


def test_a_surrogate_of_decisions_follows_and_names_the_threshold():
    X = pd.DataFrame({"debt": np.arange(400) % 20})
    model = LogisticRegression().fit(X, np.where(np.arange(400) // 20 < X["debt"], "yes", "no"))
    p = wf.Predictor(model, X, threshold=0.2)
    tree = wf.surrogate(p.replace(units="prediction"))
    assert_allclose(tree.predict(X), model.predict_proba(X)[:, 1] > 0.2)
    assert "of the decision (probability of 'yes' above 20%)" in repr(tree)
    assert "above 20%) for 100.0% of the held-out" in repr(wf.surrogate(p, kind="linear"))
    coarse = wf.surrogate(p, max_terms=2)
    held = X.iloc[np.random.default_rng(0).permutation(400)[:100]]
    agree = (expit(coarse.predict(held)) > 0.2) == (model.predict_proba(held)[:, 1] > 0.2)
    assert f"for {agree.mean():.1%} of" in repr(coarse) and not agree.all()


@pytest.mark.parametrize("units", ["raw", "prediction"])
def test_with_an_exposure_the_terms_are_of_the_rate(units, tmp_path):
    r = np.random.default_rng(0)
    X = pd.DataFrame({"young": r.integers(2, size=300), "years": r.uniform(0.01, 1, 300)})
    p = wf.Predictor(lambda t: 0.1 * 3.0 ** t["young"], X, exposure="years").replace(units=units)
    wf.surrogate(p, max_terms=2).save(tmp_path / "tree.json")
    tree = wf.load(tmp_path / "tree.json")
    assert all("young" in term for term in tree.terms)
    assert_allclose(tree.predict(X), p.predict(X))
    assert_allclose(tree.coverage[1], np.average(X["young"], weights=X["years"]), atol=0.05)
    assert "prediction per unit of years" in repr(tree) and re.search(r" 0\.3 +\d", repr(tree))
    with pytest.raises(ValueError, match="'years' must be above 0"):
        tree.predict(X.assign(years=0.0))
