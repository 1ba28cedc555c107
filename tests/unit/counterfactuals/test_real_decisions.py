"""Thresholds, offsets and weights, against exhaustive search and repeated rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model

import whyfit as wf

GRID = pd.DataFrame(itertools.product(range(14), range(-4, 6), range(5)), columns=list("abc"))
X = GRID.sample(500, random_state=0).reset_index(drop=True)
RANDOM = np.random.default_rng(0)
SIGNAL = 0.4 * X.a - 0.5 * X.b + np.sin(2 * X.c) - 2.5
NOISY = SIGNAL + RANDOM.logistic(size=500)
COSTS = {"a": 1.0, "b": 1.37, "c": 0.61}
LIMITS = wf.Constraints(costs=COSTS)


def assert_cheapest(found, row, reached, by_structure=True):
    cost = (GRID - row[list("abc")].iloc[0]).abs() @ pd.Series(COSTS)
    assert found.scores[:1] == pytest.approx([cost[reached].min()])
    assert reached[found.rows.merge(GRID.reset_index())["index"]].all()
    assert found.optimal[0] and ("batched" not in found.provenance.algorithm) == by_structure


CLASSIFIERS = {
    "boosted": ensemble.HistGradientBoostingClassifier(max_iter=30, max_depth=3),
    "forest": ensemble.RandomForestClassifier(10, random_state=0),  # with ties at the threshold
    "logistic": linear_model.LogisticRegression(),
    "huber": linear_model.SGDClassifier(loss="modified_huber", alpha=0.3, random_state=0),
}


@pytest.mark.parametrize(("label", "threshold"), [(1, 0.2), (0, 0.3)])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_the_cheapest_way_across_the_users_threshold_is_proved(name, label, threshold):
    model = CLASSIFIERS[name].fit(X, (NOISY > 0) * 1)
    p = wf.Predictor(model, X, label=label, threshold=threshold)
    above = model.predict_proba(GRID)[:, label] > threshold
    for at in range(4):
        row = X[at : at + 1]
        found = wf.counterfactuals(p, row, constraints=LIMITS, n=1)
        assert_cheapest(found, row, above != (model.predict_proba(row)[0, label] > threshold))
        assert f"{threshold:.0%})" in repr(found).partition("\n")[0]
    flips = wf.adversarial_examples(p, X[:4])
    before, after = (
        model.predict_proba(rows)[:, label] > threshold for rows in (X[:4], flips.rows)
    )
    assert (before != after).all() and f"above {threshold:.0%}" in repr(flips)


@pytest.mark.parametrize("label", [1, 2])
def test_with_three_classes_a_threshold_belongs_to_its_own_label(label):
    model = CLASSIFIERS["boosted"].fit(X, np.digitize(NOISY, [-1, 1]))
    p = wf.Predictor(model, X, label=1, threshold=0.3).replace(label=label)

    def has_label(rows):
        shares = model.predict_proba(rows)
        return np.where(shares[:, 1] > 0.3, 1, 2 * (shares[:, 2] > shares[:, 0])) == label

    for at in range(4):
        row = X[at : at + 1]
        found = wf.counterfactuals(p, row, constraints=LIMITS, n=1)
        assert_cheapest(found, row, has_label(GRID) != has_label(row), by_structure=label == 1)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=30),
        linear_model.PoissonRegressor(),
    ],
    ids=["trees", "terms"],
)
def test_a_count_model_crosses_its_threshold_at_the_rows_own_exposure(model):
    data = X.assign(years=np.random.default_rng(1).uniform(0.2, 2, 500))
    p = wf.Predictor(model.fit(X, np.exp(SIGNAL / 3)), data, exposure="years", threshold=0.9)
    limits = wf.Constraints(costs=COSTS | {"years": 1e-6})
    for at in np.flatnonzero(data.years.between(0.6, 1.6))[:5]:
        row, years = data[at : at + 1], data.years[at]
        above = model.predict(GRID) * years > 0.9
        found = wf.counterfactuals(p, row, constraints=limits, n=1)
        assert_cheapest(found, row, above != (model.predict(X[at : at + 1]) * years > 0.9))
        assert found.rows.years.item() == years
        assert found.prediction == pytest.approx(p.predict(found.rows))
    flips = wf.adversarial_examples(p, data[:4], constraints=limits)
    assert flips.rows.years.equals(data.years[flips.rows.index])


def test_an_offset_and_dummies_work_together():
    data = pd.get_dummies(X.astype({"c": "category"}), dtype=int)
    model = linear_model.LogisticRegression().fit(data, NOISY > 0)
    p = wf.Predictor(model, data.assign(prior=0.7), offset="prior")
    row = data[model.decision_function(data) > 1][:1]
    found = wf.counterfactuals(p, row.assign(prior=0.7), n=1)
    assert found.optimal[0] and model.decision_function(found.rows[list(data)]) + 0.7 <= 0


def test_a_row_exactly_at_the_threshold_is_not_above_it():
    for model in (lambda t: t.a * 1.0, ensemble.ExtraTreesRegressor(1).fit(X, X.a)):
        p = wf.Predictor(model, X, threshold=5)
        rows = [wf.counterfactuals(p, X[:1].assign(a=a), n=1).rows.a.item() for a in (2, 5, 9)]
        assert rows == [6, 6, 5]


def test_a_goal_in_log_odds_is_also_given_as_a_probability():
    p = wf.Predictor(CLASSIFIERS["logistic"].fit(X, NOISY > 0), X)
    found = wf.counterfactuals(p, X[:1], goal=(None, -2), n=1)
    assert "at most -2 (a probability of 11.9%)" in repr(found)


@pytest.mark.parametrize("seed", range(4))
def test_whole_weights_are_repeated_rows_in_costs_and_in_filled_gaps(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.lognormal(size=(40, 2)), columns=["a", "b"])
    data["c"] = np.where(random.random(40) < 0.8, 0, random.integers(1, 9, 40))
    weights = random.integers(0, 3, 40) * np.where(data.a > 1, 4, 1)
    model = ensemble.HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=3)
    model.fit(data, data.sum(axis=1))
    rows, goal = data[:4].assign(a=[np.nan, 0.3, np.nan, 1]), (model.predict(data).max() - 1, None)
    weighted, scaled, repeated, plain = (
        pd.concat(found.to_frame() for found in wf.recourse(p, rows, goal=goal, n=2))
        for p in (
            wf.Predictor(model, data, sample_weight=weights),
            wf.Predictor(model, data, sample_weight=weights / 7),
            wf.Predictor(model, data.loc[data.index.repeat(weights)]),
            wf.Predictor(model, data),
        )
    )
    pd.testing.assert_frame_equal(weighted, repeated, check_exact=True)
    pd.testing.assert_frame_equal(weighted, scaled, check_exact=True)
    assert not weighted.equals(plain)
