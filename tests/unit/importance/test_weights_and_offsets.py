"""Weights, thresholds and exposures, against repeated rows, brute force and plain refits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance
from sklearn.model_selection import KFold, PredefinedSplit

import whyfit as wf
from whyfit._importance.shuffling import shuffles

pytestmark = pytest.mark.filterwarnings("ignore:X holds the predictor's own")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(240, 3)), columns=["a", "b", "c"])
Y = (X.a + X.a * X.b + X.b / 2 + RNG.normal(size=240) / 2).to_numpy()
COPIES = np.where(X.a > 0.7, 8, RNG.integers(3, size=240))
ROWS = np.arange(240).repeat(COPIES)
POLICIES = X.assign(years=RNG.uniform(0.1, 3, 240))
CLAIMS = RNG.poisson(2 * POLICIES.years * np.exp(X.a / 2))


def product(rows):
    return rows.a * (1 + rows.b)


@pytest.mark.parametrize("clusters", [None, np.array([0, 0, 1, 2, 2, 3, 4, 4])])
def test_a_donor_is_as_likely_as_it_is_heavy_among_the_other_clusters(clusters):
    strata, weights = np.array([0] * 6 + [1] * 2), np.array([1, 2, 20, 0.5, 3, 4, 1, 2])
    donors = shuffles(strata, 1500, 0, clusters, weights)
    own = np.arange(8) if clusters is None else clusters
    chances = weights * (strata[:6, None] == strata) * (own[:6, None] != own)
    seen = (donors[:, :6, None] == np.arange(8)).mean(axis=0)
    assert seen == pytest.approx(chances / chances.sum(axis=1, keepdims=True), abs=0.04)
    assert not seen[chances == 0].any()
    assert (donors[:, 6:] >= 6).all()


def test_weighted_shuffles_estimate_the_rise_over_all_pairs_of_repeated_rows():
    a, y = X.a.to_numpy()[ROWS], Y[ROWS]
    rises = (a - y[:, None]) ** 2 - ((a - y) ** 2)[:, None]
    p = wf.Predictor(lambda rows: rows.a, X)
    found = wf.permutation_importance(p, X, Y, sample_weight=COPIES, n_repeats=1500)
    assert found.values[0] == pytest.approx(rises[ROWS[:, None] != ROWS].mean(), rel=0.02)
    once, scaled = (
        wf.permutation_importance(p, X, Y, sample_weight=COPIES * k) for k in (1, 2.0**-400)
    )
    pd.testing.assert_frame_equal(once.to_frame(), scaled.to_frame())


def test_weights_undo_an_undersampling_in_conditional_shuffles():
    rng = np.random.default_rng(1)
    b, rest = rng.normal(size=(2, 12_000))
    a = 0.8 * b + 0.6 * rest
    kept = (rest > 0.5) | (rng.random(len(a)) < 0.1)
    rows, p = pd.DataFrame({"a": a, "b": b})[kept], wf.Predictor(lambda t: t.a, X[["a", "b"]])
    options = {"removal": "conditional", "sample_weight": np.where(rest > 0.5, 1, 10)[kept]}
    found = wf.permutation_importance(p, rows, a[kept], **options)
    assert found.values[0] == pytest.approx(2 * 0.6**2, rel=0.1)


def test_intervals_cover_with_weights_and_few_customers():
    p, hits = wf.Predictor(lambda t: t[:, 0], np.zeros((1, 1))), []
    customer = np.arange(160) // 8
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x, noise = 0.8 * rng.normal(size=(2, 20))[:, customer] + 0.6 * rng.normal(size=(2, 160))
        given = {"sample_weight": rng.exponential(size=20)[customer], "cv_groups": customer}
        found = wf.permutation_importance(p, x[:, None], x + noise, **given)
        hits.append(abs(found.values[0] - 2) <= 1.96 * found.std_error[0])
    assert 0.92 <= np.mean(hits) <= 0.99


@pytest.mark.parametrize("method", [wf.permutation_importance, wf.loco, wf.pimp, wf.influence])
def test_one_group_is_refused(method):
    p = wf.Predictor(Ridge().fit(X, Y), X)
    with pytest.raises(ValueError, match="at least 2 groups"):
        method(p, X, Y, cv_groups=np.zeros(240))
    with pytest.raises(ValueError, match="Only one group"):
        method(p, X, Y, cv_groups=X.a > 0, sample_weight=X.a > 0)


def test_weighted_sobol_indices_and_coefficients_equal_those_of_repeated_rows():
    for model, method in ((product, wf.sobol), (Ridge().fit(X, Y), wf.model_importance)):
        weighted = method(wf.Predictor(model, X, sample_weight=COPIES / 3))
        repeated = method(wf.Predictor(model, X.iloc[ROWS]))
        pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame(), rtol=1e-9)


def test_weighted_loco_equals_that_of_repeated_rows():
    model, seen = Ridge(5, fit_intercept=False).fit(X, Y, COPIES), COPIES > 0
    weighted = wf.loco(wf.Predictor(model, X), X, Y, sample_weight=COPIES)
    repeated = wf.loco(wf.Predictor(model, X), X.iloc[ROWS], Y[ROWS], cv_groups=ROWS)
    pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame(), rtol=1e-9)
    fold = np.arange(240) % 3
    found = [
        wf.loco(
            wf.Predictor(model, X), X[m], Y[m], sample_weight=COPIES[m], cv=PredefinedSplit(fold[m])
        )
        for m in (fold >= 0, seen)
    ]
    assert found[0].values == pytest.approx(found[1].values)


@pytest.mark.parametrize("statistic", ["permutation", "model"])
def test_pimp_measures_the_weighted_rows_and_ignores_those_of_no_weight(statistic):
    weights = np.where(np.arange(240) % 2, 100.0, 1.0) * (np.arange(240) < 200)
    y = np.where(weights == 100, X.a, np.where(weights == 1, X.b, 50 * X.c))
    p = wf.Predictor(LinearRegression().fit(X, y, weights), X)
    found = wf.pimp(p, X, y, sample_weight=weights, statistic=statistic, n_refits=19)
    assert (found.details["p_adjusted"] <= 0.05).tolist() == [True, False, False]
    if statistic == "model":
        own = wf.model_importance(wf.Predictor(p.model, X, sample_weight=weights))
        assert found.values == pytest.approx(own.values)


@pytest.mark.parametrize("tied_to", ["a column", "the target"])
def test_pimp_keeps_weights_with_what_they_depend_on(tied_to):
    rng = np.random.default_rng(3)
    y = rng.normal(size=240)
    weights = np.exp(1.5 * X.a.to_numpy()) if tied_to == "a column" else np.where(y > 1, 1e-3, 1)

    def own(order):
        moved = weights if tied_to == "a column" else weights[order]
        model = LinearRegression().fit(X.to_numpy(), y[order], moved)
        return abs(model.coef_[0]) * np.sqrt(np.cov(X.a, aweights=moved, ddof=0))

    p = wf.Predictor(LinearRegression().fit(X, y, weights), X)
    found = wf.pimp(p, X, y, sample_weight=weights, statistic="model", n_refits=19)
    chance = [own(np.random.default_rng([0, at]).permutation(240)) for at in range(1, 20)]
    assert found.details["null_mean"][0] == pytest.approx(np.mean(chance))


@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]])
def test_the_error_rate_is_that_at_the_threshold(cuts):
    y = np.digitize(Y, cuts)
    model = RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, y)

    def wrong(rows):
        return np.mean((model.predict_proba(rows)[:, 0] > 0.2) != (y == 0))

    p = wf.Predictor(model, X, label=0, threshold=0.2)
    found = wf.permutation_importance(p, X, y, loss="error")
    moved = [X.assign(a=X.a.array[donors]) for donors in shuffles(np.zeros(240, int), 5, 0)]
    assert found.values[0] == pytest.approx(np.mean([*map(wrong, moved)]) - wrong(X))
    assert found.provenance.algorithm == "permutation by tree paths"
    assert "probability of label 0 above 20%" in found.measure
    assert "above 20%" in wf.loco(p, X, y, loss="error", cv=2).measure


def test_a_regressor_with_a_threshold_has_an_error_rate():
    p = wf.Predictor(product, X, threshold=1.0)
    found = wf.permutation_importance(p, X, Y, loss="error")
    assert f"above 1) is {np.mean((product(X) > 1) != (Y > 1)):.4g}" in str(found)
    with pytest.raises(ValueError, match="all of y is on one side"):
        wf.permutation_importance(p.replace(threshold=99.0), X, Y, loss="error")


def test_trees_with_an_exposure_keep_their_route_and_are_judged_by_deviance():
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=5)
    model.fit(X, CLAIMS / POLICIES.years, sample_weight=POLICIES.years)

    def deviance(rows):
        return mean_poisson_deviance(CLAIMS, model.predict(rows[X.columns]) * rows.years)

    p = wf.Predictor(model, POLICIES, exposure="years")
    found = wf.permutation_importance(p, POLICIES, CLAIMS, n_repeats=1)
    (donors,) = shuffles(np.zeros(240, int), 1, 0)
    moved = [POLICIES.assign(**{name: POLICIES[name].array[donors]}) for name in POLICIES]
    assert found.values == pytest.approx(np.array([*map(deviance, moved)]) - deviance(POLICIES))
    assert found.provenance.algorithm == "permutation by tree paths"
    assert wf.sobol(p, n_samples=64).provenance.algorithm.endswith("by tree paths")


def test_loco_keeps_the_exposure_in_every_refit():
    offset, y = np.log(POLICIES.years.to_numpy()), CLAIMS * 1.5

    def fit(columns, rows):
        model = wf.GLMNet(0.01, family="tweedie", power=1.3, tol=1e-12)
        return model.fit(X[columns].iloc[rows], y[rows], offset=offset[rows])

    def deviance(columns):
        said = [
            fit(columns, train).predict(X[columns].iloc[test], offset[test])
            for train, test in KFold(2).split(X)
        ]
        return mean_tweedie_deviance(y, np.concatenate(said), power=1.3)

    p = wf.Predictor(fit(["a", "b", "c"], np.arange(240)), POLICIES, exposure="years")
    found = wf.loco(p, POLICIES, y, cv=KFold(2))
    assert sorted(found.to_frame()["feature"]) == ["a", "b", "c"]
    assert found.values[0] == pytest.approx(deviance(["b", "c"]) - deviance(["a", "b", "c"]), 1e-5)
    with pytest.raises(ValueError, match="holds the offset or exposure"):
        wf.loco(p, POLICIES, y, groups={"both": ["a", "years"]})


def test_pimp_shuffles_claims_together_with_their_exposure():
    table = X.assign(years=np.exp(X.b))
    y = np.random.default_rng(2).poisson(3 * table.years * np.exp(X.a / 4))
    model = wf.GLMNet(1e-4, family="poisson").fit(X, y, offset=X.b)
    found = wf.pimp(
        wf.Predictor(model, table, exposure="years"), table, y, statistic="model", n_refits=19
    )
    assert (found.details["p_adjusted"] <= 0.05).tolist() == [True, False, False]
    assert found.details["null_mean"].max() < 0.1  # claims without their exposure would give b 1
