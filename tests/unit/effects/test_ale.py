import numpy as np
import pandas as pd
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import whyfit as wf


def correlated(rows, rho, seed=0):
    covariance = np.full((3, 3), rho) + (1 - rho) * np.eye(3)
    return np.random.default_rng(seed).multivariate_normal(np.zeros(3), covariance, rows)


def test_ale_recovers_a_linear_effect_where_partial_dependence_extrapolates():
    X = correlated(2000, 0.999)

    def model(x):  # wild only where there are no data
        return 3 * x[:, 0] + x[:, 1] + 50 * (np.abs(x[:, 0] - x[:, 1]) > 2.5)

    p = wf.Predictor(model, X)
    effect, average = wf.ale(p, 0, bins=40), wf.partial_dependence(p, 0)
    assert_allclose(effect.values, 3 * (effect.grid - X[:, 0].mean()), atol=1e-10)
    assert np.ptp(average.values - 3 * average.grid) > 10


def test_ale_of_a_product_is_half_the_correlation_times_the_square():
    X = correlated(40_000, 0.8)
    effect = wf.ale(wf.Predictor(lambda x: x[:, 0] * x[:, 1], X), 0, bins=100)
    assert_allclose(effect.values[2:-2], 0.4 * (effect.grid[2:-2] ** 2 - 1), atol=0.04)


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_first_order_ale_follows_its_definition(seed, bins):
    X = correlated(40, 0.5, seed).round(1)

    def model(x):
        return np.sin(x.prod(axis=1)) + x[:, 0]

    effect = wf.ale(wf.Predictor(model, X), 0, bins=bins)
    edges, expected = effect.grid, [0.0]
    for k in range(1, len(edges)):
        rows = X[(X[:, 0] <= edges[k]) & ((X[:, 0] > edges[k - 1]) | (k == 1))]
        ends = textbook.curves(model, rows, {0: edges[k - 1 : k + 1]})
        expected.append(expected[-1] + np.mean(ends[:, 1] - ends[:, 0]))
        assert effect.counts[k] == np.sum(rows[:, 0] > edges[0])
    assert_allclose(
        effect.values, expected - np.interp(X[:, 0], edges, expected).mean(), atol=1e-12
    )
    assert effect.counts.sum() == len(X)


def test_an_additive_model_gives_back_its_own_terms_for_levels_and_gaps():
    X, _ = textbook.loans(300)
    terms = {
        "income": lambda s: s.fillna(-70.0) / 10,
        "job": lambda s: s.map({"fixed": 1.0, "free": 5.0, "part": -2.0}).fillna(9.0),
        "owner": lambda s: 4.0 * s,
        "children": lambda s: s**2.0,
        "opened": lambda s: (s - pd.Timestamp("2020-01-01")).dt.days / 100,
    }
    p = wf.Predictor(lambda t: sum(term(t[name]) for name, term in terms.items()), X)
    for name, term in terms.items():
        effect = wf.ale(p, name)
        expected = term(pd.Series(effect.grid)) - term(X[name]).mean()
        assert_allclose(effect.values, expected.astype(float), atol=1e-10)
        assert effect.std_error.max() < 1e-10
    for pair in [("income", "job"), ("job", "owner"), ("opened", "income")]:
        assert np.abs(wf.ale(p, pair).values).max() < 1e-10


def test_levels_step_between_neighbours_whose_rows_are_alike():
    height = np.repeat([0.0, 1, 2, 3], 50) + np.random.default_rng(0).uniform(0, 0.9, 200)
    X = pd.DataFrame({"team": np.repeat(list("cadb"), 50), "height": height})

    def model(t):
        rank = t["team"].map({"c": 0, "a": 1, "d": 2, "b": 3})
        return rank + 100 * (np.abs(rank - np.floor(t["height"])) > 1)

    assert_allclose(wf.ale(wf.Predictor(model, X), "team").values, [-0.5, 1.5, -1.5, 0.5])
    X["team"] = pd.Categorical(X["team"], list("abcd"), ordered=True)
    own_order = wf.ale(wf.Predictor(lambda t: model(t.astype({"team": str})), X), "team")
    assert own_order.std_error.min() > 1  # its steps leave the data, and meet the jumps of 100


def test_second_order_ale_of_a_product_is_the_centred_product():
    levels = np.array([0.0, 1, 3, 7])
    X = np.array([(a, b, c) for a in levels for b in levels[:3] for c in (1.0, 3.0)])
    p = wf.Predictor(lambda x: x.prod(axis=1) + x[:, 0] ** 2 + np.exp(x[:, 1]), X)
    effect = wf.ale(p, (0, 1))
    assert_allclose(effect.values, 2 * np.outer(levels - 11 / 4, levels[:3] - 4 / 3), atol=1e-10)


def test_second_order_ale_under_correlation_leaves_out_both_first_order_effects():
    X = correlated(60_000, 0.7)
    effect = wf.ale(wf.Predictor(lambda x: x[:, 0] * x[:, 1], X), (0, 1), bins=50)
    a, b = np.meshgrid(*effect.grid, indexing="ij")
    assert (effect.counts[1:, 1:] == 0).any()
    assert_allclose(
        effect.values[3:-3, 3:-3], (a * b - 0.35 * (a**2 + b**2))[3:-3, 3:-3], atol=0.08
    )


@pytest.mark.parametrize("categorical", [None, [0]])
def test_intervals_cover_at_their_nominal_rate(categorical):
    covered = []
    for seed in range(60):
        X = np.column_stack([np.arange(200) % 5, np.random.default_rng(seed).normal(1, 1, 200)])
        p = wf.Predictor(lambda x: x[:, 0] * x[:, 1], X, categorical=categorical)
        effect = wf.ale(p, 0)
        covered.append(np.abs(effect.values - (np.arange(5) - 2)) <= 1.96 * effect.std_error)
    assert 0.9 <= np.mean(covered) <= 0.99
