"""Anchors with thresholds, exposures, weights and several rows for one customer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier

import whyfit as wf
from whyfit._anchors.perturbation import RuleSpace
from whyfit._predictor.predictor import bind

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(2000, 2)), columns=["a", "b"])
ROW = {"a": 1.5, "b": 1.5}


def total(t):
    return t.a + t.b


def test_the_outcome_is_the_side_of_the_threshold_in_force():
    y = np.where(2 * X.a + RANDOM.logistic(size=2000) > 1, "bad", "good")
    model = HistGradientBoostingClassifier(max_iter=30, max_depth=2).fit(X, y)
    chance = model.predict_proba(X)[:, 0]
    p = wf.Predictor(model, X, label="bad", threshold=0.08)
    rule = wf.anchor(p, X[(chance > 0.25) & (chance < 0.35)][:1], budget=20_000)
    assert rule.outcome == "the model predicts 'bad' (probability of 'bad' above 8%)"
    assert (chance[rule.applies(X)] > 0.08).mean() >= 0.95


def test_a_regressor_keeps_its_side_at_the_rows_own_exposure():
    data, seen = X.assign(years=RANDOM.uniform(0.1, 3, 2000)), []

    def claims(t):
        seen.extend(t.years)
        return t.years * np.exp(t.a)

    p = wf.Predictor(claims, data, exposure="years", threshold=1)
    seen.clear()
    rule = wf.anchor(p, ROW | {"years": 0.5}, budget=20_000)
    assert rule.outcome == "the prediction is above 1 at years = 0.5" and set(seen) == {0.5}
    assert float(rule.conditions[0].removeprefix("a > ")) == pytest.approx(np.log(2), abs=0.06)


def test_every_share_is_by_weight():
    # Rows with a low b, on which "a is large" fails most, are most of the population.
    weights = np.where(X.b < -0.5, 9, 1) * np.where(X.a.between(0.5, 2), 3, 1)
    p = wf.Predictor(total, X, sample_weight=weights, threshold=0)
    rule, population = wf.anchor(p, ROW, precision=0.8), X.loc[X.index.repeat(weights)]
    assert rule.coverage == pytest.approx(rule.applies(population).mean(), rel=1e-12)
    mixed = population.sample(100_000, replace=True, random_state=0).reset_index(drop=True)
    for name in X:
        meets = [rule.applies(pd.DataFrame(ROW | {name: t[name]})) for t in (mixed, population)]
        mixed.loc[~meets[0], name] = RANDOM.choice(population[name][meets[1]], (~meets[0]).sum())
    assert rule.precision == pytest.approx((total(mixed) > 0).mean(), abs=0.012)
    assert rule.real_lower_bound < (total(population)[rule.applies(population)] > 0).mean()
    scaled = wf.Predictor(total, X, sample_weight=weights * 1024, threshold=0)
    assert repr(wf.anchor(scaled, ROW, precision=0.8)) == repr(rule)


def test_conditions_and_their_cells_are_those_of_repeated_rows():
    random = np.random.default_rng(1)
    data = X[:300].join(pd.get_dummies(random.integers(3, size=300), prefix="job", dtype=float))
    weights, picks = random.integers(1, 3, 300) * np.where(data.a > 1, 6, 1), random.random(200)
    ours, theirs = (
        RuleSpace.around(bind(wf.Predictor(total, rows, sample_weight=w)), data.to_numpy()[0])
        for rows, w in ((data, weights), (data.loc[data.index.repeat(weights)], None))
    )
    for one, other in zip(ours.ladders, theirs.ladders, strict=True):
        assert np.array_equal(one.cuts, other.cuts)
        clause = (one.condition(len(one.shares) - 1),)
        assert np.array_equal(ours.cells(clause, picks), theirs.cells(clause, picks))


def test_the_real_precision_is_weighted_and_its_bound_counts_the_rows_seen():
    data, fails = pd.DataFrame({"a": np.arange(4000.0)}), np.arange(4000) % 5 == 0
    weights = np.where(fails, 10, 1000)
    p = wf.Predictor(lambda t: t.a % 5 > 0, data, sample_weight=weights)
    rule = wf.anchor(p, {"a": 1})
    assert rule.conditions == () and rule.real_precision == pytest.approx(400 / 401, abs=5e-4)
    assert 0.985 < rule.real_lower_bound < 0.995  # 4 failures in 1,600, not 4,000 in 1.6 million


def test_a_customers_rows_count_as_one():
    customers, sizes = np.arange(60), np.where(np.arange(60) < 6, 200, 5)
    data, groups = X[: sizes.sum()], customers.repeat(sizes)
    p = wf.Predictor(lambda t: t.a > -9, data, sample_weight=np.arange(len(data)) > 0)
    alone, grouped = wf.anchor(p, ROW), wf.anchor(p, ROW, cv_groups=groups)
    test = stats.binomtest(alone.real_rows, alone.real_rows, alternative="greater")
    assert alone.real_lower_bound == pytest.approx(test.proportion_ci(0.99).low)
    assert grouped.real_lower_bound < 0.01 ** (1 / 10)  # a few large customers carry the share
    for bad, message in ((np.zeros(len(data)), "at least 2 groups"), (groups[1:], "cv_groups")):
        with pytest.raises(ValueError, match=message):
            wf.anchor(p, ROW, cv_groups=bad)
