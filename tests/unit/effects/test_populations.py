"""Weights, clusters, exposures and thresholds, against repeated rows and the model itself."""

import numpy as np
import pandas as pd
import pytest
import textbook
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

LOANS = textbook.loans(45)[0]
MODELS = {
    "black box": lambda: textbook.score,
    "tree": lambda: textbook.pipeline(RandomForestRegressor, n_estimators=3, random_state=0),
    "linear": lambda: textbook.pipeline(Ridge),
}


@pytest.mark.parametrize("name", MODELS)
def test_whole_weights_at_any_scale_equal_repeated_rows(name):
    model, copies = MODELS[name](), np.arange(45) ** 2 % 5
    weighted = wf.Predictor(model, LOANS, sample_weight=copies / 7)
    repeated = wf.Predictor(model, LOANS.iloc[np.repeat(np.arange(45), copies)])
    for curve in [
        lambda p: wf.partial_dependence(p, "income", grid=6),
        lambda p: wf.partial_dependence(p, ("job", "opened"), grid=2, centered=True),
        lambda p: wf.ale(p, "income", bins=5),
        lambda p: wf.ale(p, "job"),
        lambda p: wf.ale(p, ("income", "job"), bins=3),
    ]:
        ours, theirs = curve(weighted), curve(repeated)
        assert_allclose(ours.values, theirs.values, atol=1e-10)
        assert_allclose(ours.shares * copies.sum(), theirs.counts, atol=1e-10)
        assert ours.counts.sum() <= np.count_nonzero(copies)
        for mine, other in zip(
            ours._points + ours._rugs, theirs._points + theirs._rugs, strict=True
        ):
            assert_array_equal(mine, other)
    for parts in [
        lambda p: wf.h_statistic(p, features=[0, 2]),
        lambda p: wf.h_statistic(p, features=[0, 3], pairwise=True),
        lambda p: wf.decompose(p, LOANS[1:4]),
    ]:
        ours, theirs = parts(weighted), parts(repeated)
        assert ours.provenance.exact
        assert_allclose(ours.values, theirs.values, atol=1e-10)
    assert ours.intercept == pytest.approx(theirs.intercept)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_main_effects_of_any_tree_are_weighted_means_under_any_settings(seed):
    r = np.random.default_rng(seed)
    X, weights = r.integers(0, 5, (40, 3)).astype(float), r.lognormal(0, 3, 40)
    tree = DecisionTreeRegressor(random_state=0).fit(X, r.normal(size=40))
    p = wf.Predictor(tree, X, sample_weight=weights)
    parts = wf.decompose(p, X[:4])
    for j in range(3):
        means = np.average(textbook.curves(tree.predict, X, {j: X[:4, j]}), 0, weights)
        assert_allclose(parts.values[:, j] + parts.intercept, means, atol=1e-12)
    with wf.settings(memory=2000):
        assert_array_equal(wf.decompose(p, X[:4]).values, parts.values)


def test_a_sample_drawn_by_weight_covers_the_weighted_table():
    X = np.random.default_rng(0).normal(size=(300, 2))
    p = wf.Predictor(lambda x: x[:, 0] * x[:, 1], X, sample_weight=np.exp(X[:, 1]))
    truth = 2 * np.average(X[:, 1], weights=np.exp(X[:, 1]))
    draws = [
        wf.partial_dependence(p, 0, grid=[2], background=80, random_state=s) for s in range(100)
    ]
    assert np.mean([abs(e.values[0] - truth) <= 1.96 * e.std_error[0] for e in draws]) >= 0.9
    assert wf.ale(p, 0, background=200).counts.sum() < 200  # a row drawn twice is one row


def test_ale_intervals_cover_on_clustered_weighted_rows():
    covered, customer = [], np.repeat(np.arange(50), 10)
    for seed in range(200):
        r = np.random.default_rng(seed)
        slope = r.normal(1, 1, 50)[customer] + 0.3 * r.normal(size=500)
        weights = r.integers(1, 6, 50)[customer] * (customer > 0)
        p = wf.Predictor(
            lambda x: x.prod(axis=1),
            np.column_stack([np.arange(500) % 5, slope]),
            sample_weight=weights,
        )
        effect = wf.ale(p, 0, cv_groups=customer)
        covered.append(abs(effect.values[-1] - 2) <= 1.96 * effect.std_error[-1])
    assert 0.9 <= np.mean(covered) <= 0.99
    with pytest.raises(ValueError, match="at least 2 groups"):
        wf.ale(p, 0, cv_groups=np.zeros(500))


def policies(model):
    r = np.random.default_rng(0)
    X = pd.DataFrame({"age": r.normal(size=300), "power": r.integers(4, size=300)})
    model.fit(X, np.exp(X["age"] * X["power"] / 4 - 2))
    return model, X[:30].assign(years=r.uniform(0.05, 1, 30))


@pytest.mark.parametrize("units", ["raw", "prediction"])
@pytest.mark.parametrize("route", ["tree", "linear"])
def test_an_exposure_keeps_every_exact_route(route, units):
    booster = HistGradientBoostingRegressor(loss="poisson", max_iter=8)
    model, X = policies(booster if route == "tree" else PoissonRegressor(alpha=0))
    p = wf.Predictor(model, X, exposure="years", units=units)

    def predict(rows):
        claims = model.predict(rows[["age", "power"]]) * rows["years"].to_numpy()
        return np.log(claims) if units == "raw" else claims

    for j in (0, 2):
        effect = wf.partial_dependence(p, j, grid=5)
        assert effect.provenance.algorithm == route
        assert_allclose(effect.individual, textbook.curves(predict, X, {j: effect.grid}))
    assert effect.per_exposure is None
    pair = wf.partial_dependence(p, (2, 1), grid=3)
    assert_allclose(pair.values, textbook.surface(predict, X, (2, 1), pair.grid))
    parts, mean = wf.decompose(p, X), predict(X).mean()
    for j in range(3):
        assert_allclose(parts.values[:, j], textbook.at_rows(predict, X, X, [j]) - mean, atol=1e-12)
    if units == "raw":
        for h in (wf.h_statistic(p), wf.h_statistic(p, background=20)):
            assert h.provenance.algorithm == parts.provenance.algorithm == route
            assert (h.values > 0).tolist() == [route == "tree", route == "tree", False]
        assert_allclose(parts.remainder, 0, atol=1e-12)


def test_curves_are_shown_for_one_unit_of_exposure_and_changes_as_factors(tmp_path):
    model, X = policies(PoissonRegressor(alpha=0))
    p = wf.Predictor(model, X, exposure="years")
    rates = textbook.curves(model.predict, X[["age", "power"]], {1: np.arange(4)})
    wf.partial_dependence(p.replace(units="prediction"), "power").save(tmp_path / "curve.json")
    plain, logs = wf.load(tmp_path / "curve.json"), wf.partial_dependence(p, "power")
    assert_allclose(plain.to_frame()["per_exposure"], np.average(rates, 0, X["years"]))
    assert_allclose(plain.shares, X.groupby("power")["years"].sum() / X["years"].sum())
    assert_allclose(plain.plot().lines[0].get_ydata(), plain.per_exposure)
    assert np.isclose(plain.plot(kind="ice").lines[0].get_ydata(), rates).all(axis=1).any()
    assert_allclose(logs.per_exposure, plain.per_exposure)
    ax = logs.plot(kind="ice")
    assert np.isclose(ax.lines[0].get_ydata(), rates).all(axis=1).any()
    assert "per unit of years" in ax.get_ylabel() and "per unit of years" in repr(logs)
    heights = [ends[1, 1] for ends in ax.collections[0].get_segments()]
    assert_allclose(np.diff(heights), np.diff(logs.shares) / 4, atol=0.004)
    ax = wf.partial_dependence(wf.Predictor(model, X[["age", "power"]]), "power").plot()
    shown = ax.yaxis.get_major_formatter()(ax.lines[0].get_ydata()[0])
    assert float(shown) == pytest.approx(np.exp(np.log(rates[:, 0]).mean()))
    changes = [logs.plot(kind="centered").yaxis, wf.ale(p, "age").plot().yaxis]
    for axis in [*changes, wf.decompose(p, X[:1]).plot().xaxis]:
        assert axis.get_major_formatter()(np.log(2)) == "×2"
    for result in (wf.ale(p, "age"), wf.decompose(p, X[:1], order=1)):
        assert f"×{np.exp(result.values.max()):.3g}" in repr(result)


def test_a_threshold_on_the_total_is_not_drawn_among_rates():
    X = pd.DataFrame({"age": np.arange(40.0), "years": np.arange(40) % 5 + 8.0})
    p = wf.Predictor(lambda t: np.exp(t["age"] / 10 - 4), X, exposure="years", threshold=0.3)
    ax = wf.partial_dependence(p, "age").plot()
    assert "per unit of years" in ax.get_ylabel() and "Threshold" not in ax.get_title("left")
    assert all(line.get_linestyle() != "--" for line in ax.lines)


def test_a_threshold_that_was_set_is_drawn_and_named():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    model = LogisticRegression().fit(X, np.where(X["a"] > X["b"], "yes", "no"))
    p = wf.Predictor(model, X, threshold=0.08)

    def dashed(ax):
        return [line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == "--"]

    effect = wf.partial_dependence(p, "a")
    assert dashed(effect.plot()) == pytest.approx([np.log(0.08 / 0.92)])
    assert dashed(wf.partial_dependence(p.replace(units="probability"), "a").plot()) == [0.08]
    assert not dashed(effect.plot(kind="centered")) + dashed(wf.ale(p, "a").plot())
    assert not dashed(wf.partial_dependence(wf.Predictor(model, X), "a").plot())
    decisions = wf.partial_dependence(p.replace(units="prediction"), "a", grid=[0.0])
    assert decisions.values == pytest.approx(
        [(model.predict_proba(X.assign(a=0.0))[:, 1] > 0.08).mean()]
    )
    for result in (effect, decisions, wf.partial_dependence(p, ("a", "b"), grid=5)):
        assert "probability of 'yes' above 8%" in result.plot().get_title(loc="left")
