from itertools import product

import numpy as np
import pandas as pd
import pytest
import textbook
import zoo
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

AWKWARD = [
    "sk-tree-ties", "sk-hgb-nan-3class", "sk-hgb-poisson", "sk-hgb-cat-frame", "xgb-ties",
    "xgb-binary-nan", "xgb-3class", "xgb-cat-frame", "lgb-nan-only-at-predict", "lgb-inf",
    "lgb-zero-as-missing", "lgb-cat-codes-to-140",
]  # fmt: skip


def in_every_unit(model, X):
    p = wf.Predictor(model, X)
    p = p.replace(label=p.labels[-1]) if p.labels else p
    units = ("raw", "probability", "log_odds") if p.labels else ("raw", "prediction")
    return [p.replace(units=unit) for unit in units]


@pytest.mark.parametrize("name", AWKWARD)
def test_the_tree_route_is_the_textbook_average_for_any_link(name):
    case = zoo.case(name)
    rows = case.X[: zoo.HEAD]
    tolerance = 2e-5 if name.startswith("xgb") else 1e-10  # XGBoost adds in float32
    for p in in_every_unit(case.model, case.X):
        for j in (0, 2):
            effect = wf.partial_dependence(p, j, background=rows)
            assert effect.provenance.algorithm == "tree"
            expected = textbook.curves(p.predict, rows, {j: effect.grid})
            assert_allclose(effect.individual, expected, atol=tolerance, rtol=0)
            assert_allclose(effect.values, expected.mean(axis=0), atol=tolerance, rtol=0)
        pair = wf.partial_dependence(p, (2, 0), grid=(6, 9), background=rows)
        expected = textbook.surface(p.predict, rows, (2, 0), pair.grid)
        assert_allclose(pair.values, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("final", "options", "route"),
    [
        (GradientBoostingClassifier, {"n_estimators": 8, "max_depth": 4}, "tree"),
        (LogisticRegression, {"solver": "newton-cholesky"}, "linear"),
    ],
)
def test_a_pipeline_is_swept_in_its_raw_columns(final, options, route):
    X, _ = textbook.loans()
    model = textbook.pipeline(final, 3, **options)
    p = wf.Predictor(model, X[:40], units="probability", label=1)

    def predict(rows):
        return model.predict_proba(rows)[:, 1]

    for j, name in enumerate(X):
        effect = wf.partial_dependence(p, name)
        assert effect.provenance.algorithm == route
        assert_allclose(effect.individual, textbook.curves(predict, X[:40], {j: effect.grid}))
    pair = wf.partial_dependence(p, ("job", "income"), grid=7)
    assert_allclose(pair.values, textbook.surface(predict, X[:40], (2, 0), pair.grid))


def test_a_black_box_gives_the_textbook_average_for_every_kind_of_column():
    X, _ = textbook.loans(60)
    p = wf.Predictor(textbook.score, X)
    for j, name in enumerate(X):
        effect = wf.partial_dependence(p, name)
        assert_allclose(effect.individual, textbook.curves(textbook.score, X, {j: effect.grid}))
    for columns in [(0, 1), (2, 3), (4, 2)]:
        pair = wf.partial_dependence(p, columns, grid=5)
        assert_allclose(pair.values, textbook.surface(textbook.score, X, columns, pair.grid))


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 9))
def test_any_grid_in_any_order_is_swept_exactly(seed, depth, points):
    r = np.random.default_rng(seed)
    X = np.where(r.random((60, 3)) < 0.1, np.nan, r.integers(0, 6, (60, 3)) / 10)
    model = DecisionTreeRegressor(max_depth=depth, random_state=0).fit(X, r.normal(size=60))
    grid = [r.choice([np.nan, -1, 0.05, 0.1, 0.25, 0.3, 0.45, 9], size) for size in (points, 4)]
    pair = wf.partial_dependence(wf.Predictor(model, X), (1, 0), grid=grid)
    assert pair.provenance.algorithm == "tree"
    assert_allclose(pair.values, textbook.surface(model.predict, X, (1, 0), grid), atol=1e-12)


def test_a_large_intercept_is_kept():
    from sklearn.ensemble import HistGradientBoostingRegressor

    X = np.random.default_rng(0).normal(size=(200, 3))
    model = HistGradientBoostingRegressor(max_iter=10).fit(X, 1e9 + X.prod(axis=1))
    effect = wf.partial_dependence(wf.Predictor(model, X), 0, grid=5)
    expected = (textbook.curves(model.predict, X, {0: effect.grid}) - 1e9).mean(axis=0)
    assert_allclose(effect.values - 1e9, expected, atol=1e-6, rtol=0)


def test_infinite_log_odds_are_refused_and_not_rounded_to_finite_ones():
    X = np.array(list(product([0.0, 1.0], repeat=2)) * 30)
    y = np.where(X.sum(axis=1) == 2, 1, np.arange(120) // 4 % 2)
    forest = RandomForestClassifier(7, random_state=0).fit(X, y)
    p = wf.Predictor(forest, X[X[:, 0] != X[:, 1]], units="log_odds")
    with pytest.raises(ValueError, match="infinite"):
        wf.partial_dependence(p, 0)


def test_centred_curves_of_an_additive_model_coincide():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    p = wf.Predictor(lambda t: t["a"] ** 2 + np.exp(t["b"]), X)
    effect = wf.partial_dependence(p, "a", grid=[1, 2, 3], centered=True)
    assert_allclose(effect.individual, np.tile([0, 3, 8], (50, 1)), atol=1e-12)
    pair = wf.partial_dependence(p, ("a", "b"), grid=([1, 2], [0, np.log(3)]), centered=True)
    assert_allclose(pair.values, [[0, 2], [3, 5]], atol=1e-12)


def test_intervals_for_a_sampled_background_cover_the_whole_table():
    X = np.random.default_rng(0).normal(size=(300, 2))
    p = wf.Predictor(lambda x: 1e6 + x[:, 0] * x[:, 1], X)
    truth = wf.partial_dependence(p, 0, grid=2).values[0]
    draws = [
        wf.partial_dependence(p, 0, grid=2, background=150, random_state=s) for s in range(200)
    ]
    covered = [abs(e.values[0] - truth) <= 1.96 * e.std_error[0] for e in draws]
    assert 0.91 <= np.mean(covered) <= 0.985


def test_threads_and_memory_change_nothing():
    X = np.random.default_rng(0).normal(size=(2500, 3))
    forest = RandomForestRegressor(3, max_depth=5, random_state=0).fit(X, X.prod(axis=1))
    for model in (forest, lambda x: x.prod(axis=1)):
        p, results = wf.Predictor(model, X), []
        for options in ({"threads": 1}, {"threads": 3, "memory": "40kB"}):
            with wf.settings(**options):
                results.append(wf.partial_dependence(p, (0, 1), grid=3).values)
        assert_array_equal(*results)
