from itertools import combinations, product

import numpy as np
import pytest
import textbook
import zoo
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf


def brute_parts(predict, rows, background):
    mean, columns = np.mean(predict(background), dtype=float), range(rows.shape[1])
    main = [textbook.at_rows(predict, rows, background, [j]) - mean for j in columns]
    pairs = [
        textbook.at_rows(predict, rows, background, [j, k]) - mean - main[j] - main[k]
        for j, k in combinations(columns, 2)
    ]
    return np.column_stack(main + pairs)


def brute_h(predict, rows, first, second):
    """The numerator and denominator of Friedman and Popescu's H."""
    both, one, other = (
        textbook.at_rows(predict, rows, rows, columns)
        for columns in (first + second, first, second)
    )
    return np.std(both - one - other), np.std(both)


def check_h(p, rows, tolerance):
    d = rows.shape[1]
    sides = {
        True: [([j], [k]) for j, k in combinations(range(d), 2)],
        False: [([j], [k for k in range(d) if k != j]) for j in range(d)],
    }
    for pairwise, pairs in sides.items():
        size, whole = np.transpose([brute_h(p.predict, rows, *pair) for pair in pairs])
        h = wf.h_statistic(p, pairwise=pairwise, background=rows)
        assert_allclose(h.details["unnormalized"], size, atol=tolerance, rtol=0)
        assert_allclose(h.values * whole, size, atol=tolerance, rtol=0)
        assert size.max() > 1000 * tolerance
    return h


@pytest.mark.parametrize(
    "name", ["sk-tree-ties", "sk-hgb-cat-frame", "xgb-binary-nan", "lgb-cat-unseen-nan"]
)
def test_the_parts_of_trees_are_exact(name):
    case = zoo.case(name)
    p, tolerance = wf.Predictor(case.model, case.X), 5e-6 if name.startswith("xgb") else 1e-11
    parts = wf.decompose(p, case.rows, background=case.background)
    assert (parts.provenance.algorithm, parts.provenance.exact) == ("tree", True)
    expected = brute_parts(p.predict, case.rows, case.background)
    assert_allclose(parts.values, expected, atol=tolerance, rtol=0)
    assert check_h(p, case.X[: zoo.HEAD], tolerance).provenance.algorithm == "tree"


@given(st.integers(0, 10**6), st.integers(2, 14))
def test_the_parts_of_any_tree_are_exact(seed, depth):
    r = np.random.default_rng(seed)
    X = np.where(r.random((80, 4)) < 0.1, np.nan, r.integers(0, 5, (80, 4)))
    model = DecisionTreeRegressor(max_depth=depth, random_state=0).fit(X, r.normal(size=80))
    parts = wf.decompose(wf.Predictor(model, X[10:]), X[:10])
    assert_allclose(parts.values, brute_parts(model.predict, X[:10], X[10:]), atol=1e-12)


def test_a_column_s_dummies_act_as_one_feature():
    X = textbook.loans()[0][:20]
    p = wf.Predictor(textbook.pipeline(RandomForestRegressor, n_estimators=3, random_state=0), X)
    parts = wf.decompose(p, X[:5])
    assert parts.provenance.algorithm == "tree"
    assert_allclose(parts.values, brute_parts(p.predict, X[:5], X), atol=1e-11)
    check_h(p, X, 1e-11)


def test_black_boxes_and_trees_behind_a_link_follow_the_definitions():
    X, case = textbook.loans(25)[0], zoo.case("sk-gb-binary")
    for p, rows in [
        (wf.Predictor(textbook.score, X), X),
        (wf.Predictor(case.model, case.X[:25], units="probability"), case.X[:25]),
    ]:
        expected = brute_parts(p.predict, rows[:4], rows)
        assert_allclose(wf.decompose(p, rows[:4]).values, expected, atol=1e-11)
        check_h(p, rows, 1e-11)


def test_the_decomposition_sums_to_the_prediction_and_the_remainder_is_the_third_order():
    X = np.array(list(product([-1.0, 1.0], repeat=3)))
    y = 7 + 3 * X[:, 0] + 2 * X[:, 1] * X[:, 2] + X.prod(axis=1)
    parts = wf.decompose(wf.Predictor(DecisionTreeRegressor().fit(X, y), X), X)
    assert_allclose(parts.to_frame().sum(axis=1), y)
    assert_allclose(parts.remainder, X.prod(axis=1))
    assert_allclose(parts.shares, np.array([9, 0, 0, 0, 0, 4]) / 14, atol=1e-14)
    assert (parts.intercept, parts.remainder_share) == pytest.approx((7, 1 / 14))


def test_trees_of_depth_two_leave_no_remainder():
    X = np.random.default_rng(0).normal(size=(150, 4))
    model = GradientBoostingRegressor(max_depth=2, n_estimators=20).fit(
        X, X[:, 0] * X[:, 1:].sum(1)
    )
    p = wf.Predictor(model, X)
    assert np.abs(wf.decompose(p, X).remainder).max() < 1e-12
    assert np.abs(wf.decompose(p, X, order=1).remainder).max() > 0.1


def test_an_additive_model_has_no_interaction():
    X, y = textbook.loans()
    numbers = np.random.default_rng(0).normal(size=(200, 3))
    stumps = GradientBoostingRegressor(max_depth=1, n_estimators=20).fit(numbers, y)
    for model, rows in [
        (textbook.pipeline(Ridge), X),
        (stumps, numbers),
        (lambda x: 1e6 + np.sin(x[:, 0]) + x[:, 1] ** 2, numbers),
        (lambda x: (1e3 + x[:, 0] / 100 + x[:, 1] / 100).astype(np.float32), numbers),
    ]:
        p = wf.Predictor(model, rows[:40])
        assert not wf.h_statistic(p).values.any()
        assert not wf.h_statistic(p, pairwise=True).values.any()


def test_a_linear_model_is_its_main_effects():
    X, _ = textbook.loans()
    p = wf.Predictor(textbook.pipeline(Ridge), X[:30])
    parts = wf.decompose(p, X[30:34])
    assert parts.provenance.algorithm == "linear"
    assert_allclose(parts.values, brute_parts(p.predict, X[30:34], X[:30]), atol=1e-11)


def test_two_unused_features_have_an_h_of_zero_and_not_a_ratio_of_rounding_errors():
    X = np.random.default_rng(0).normal(size=(37, 4))
    p = wf.Predictor(lambda x: 0.1 + x[:, 0] * x[:, 1] / 3, X)
    h = wf.h_statistic(p, features=[2, 3], pairwise=True)
    assert h.to_frame().to_numpy().tolist() == [["x2 × x3", 0, 0, 0]]


def test_errors_from_a_sample_match_the_spread_between_samples():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = X[:, 0] + X[:, 1] * (X[:, 0] > 0) + X[:, 2]
    p = wf.Predictor(DecisionTreeRegressor(max_depth=5, random_state=0).fit(X, y), X)
    for call in [
        lambda **k: wf.h_statistic(p, features=[0, 1], pairwise=True, **k),
        lambda **k: wf.h_statistic(p, features=[0], normalize=False, **k),
        lambda **k: wf.decompose(p, X[:3], features=[0, 1], **k),
    ]:
        truth, draws = call().values, [call(background=200, random_state=s) for s in range(40)]
        misses = np.sqrt(np.mean([(draw.values - truth) ** 2 for draw in draws]))
        stated = np.sqrt(np.mean([draw.std_error**2 for draw in draws]))
        assert 0.75 < stated / misses < 1.35


def test_threads_memory_and_company_change_nothing():
    X = np.random.default_rng(0).normal(size=(600, 4))
    p = wf.Predictor(RandomForestRegressor(8, random_state=0).fit(X, X.prod(axis=1)), X)
    with wf.settings(threads=1):
        parts, h = wf.decompose(p, X), wf.h_statistic(p)
    with wf.settings(threads=3, memory="50kB"):
        assert_array_equal(wf.decompose(p, X).values, parts.values)
        assert_array_equal(wf.h_statistic(p).values, h.values)
    assert_array_equal(wf.decompose(p, X[[300]]).values[0], parts.values[300])
