"""Influence against plain refits with one row left out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

import whyfit as wf
from whyfit._influence.newton_step import LeaveOneOut
from whyfit._influence.objective import read_objective
from whyfit._predictor.predictor import bind

TIGHT = {"tol": 1e-13, "max_iter": 100_000}


def regression(rows=40, columns=5, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns)) * np.linspace(1, 3, columns) + 1
    return X, X[:, 0] - 0.5 * X[:, -1] + generator.normal(size=rows)


def classification(classes, rows=120):
    X, y = regression(rows, 4)
    y = y + np.random.default_rng(1).normal(size=rows)
    return X, np.array(list("abc"))[np.argsort(np.argsort(y)) * classes // rows]


def changes(model, X, y, on, rows=None, **units):
    """[rows, on]: the prediction with each row, less that without it."""

    def said(kept):
        return wf.Predictor(clone(model).fit(X[kept], y[kept]), X, **units).predict(on)

    everyone = np.arange(len(X))
    whole = said(everyone)
    return np.array([whole - said(everyone != at) for at in (everyone if rows is None else rows)])


def in_order(found):
    return found.scores[np.argsort(found.details["position"])]


@pytest.mark.parametrize(
    "model",
    [
        lm.LinearRegression(),
        lm.Ridge(3.0),
        lm.Ridge(3.0, fit_intercept=False),
        wf.Ridge(3.0, penalty_factor=[0, 1, 2, 3, 4]),
        make_pipeline(PolynomialFeatures(2), lm.Ridge(3.0)),
    ],
)
def test_ridge_influence_equals_leaving_the_row_out(model):
    X, y = regression()
    p, truth = wf.Predictor(clone(model).fit(X, y), X), changes(model, X, y, X)
    on_two = wf.influence(p, X, y, on=X[:2], n=None)
    np.testing.assert_allclose(in_order(on_two), truth[:, :2].mean(axis=1), atol=1e-9)
    overall = wf.influence(p, X, y, n=None)
    np.testing.assert_allclose(in_order(overall), np.sqrt((truth**2).mean(axis=1)), atol=1e-9)
    assert (np.diff(overall.scores) <= 0).all()


@settings(max_examples=8)
@given(st.integers(3, 12), st.integers(1, 20), st.floats(0.01, 100), st.integers(0, 99))
def test_it_holds_for_any_shape(rows, columns, alpha, seed):
    X, y = regression(rows, columns, seed)
    found = wf.influence(wf.Predictor(lm.Ridge(alpha).fit(X, y), X), X, y, on=X[:1], n=None)
    truth = changes(lm.Ridge(alpha), X, y, X[:1])[:, 0]
    np.testing.assert_allclose(in_order(found), truth, atol=1e-7)
    assert found.provenance.exact


@pytest.mark.parametrize(
    "model",
    [
        lm.Lasso(0.15, **TIGHT),
        lm.ElasticNet(0.3, **TIGHT),
        lm.Lasso(0.15, fit_intercept=False, **TIGHT),
        lm.Lasso(0.05, positive=True, **TIGHT),
        lm.LinearRegression(positive=True),
        wf.ElasticNet(0.3, penalty_factor={0: 0.0}, tol=1e-13),
    ],
)
def test_lasso_influence_is_exact_even_where_the_zeros_change(model):
    X, y = regression(columns=8)
    found = wf.influence(wf.Predictor(clone(model).fit(X, y), X), X, y, on=X[:1], n=None)
    errors = np.abs(found.scores - changes(model, X, y, X[:1], found.details["position"])[:, 0])
    assert errors.max() < 1e-7 and found.provenance.exact


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("model", "classes", "units"),
    [
        (lm.LogisticRegression(C=0.3, tol=1e-9), 2, {}),
        (lm.LogisticRegression(C=0.3, tol=1e-9), 2, {"units": "probability", "label": "a"}),
        (lm.LogisticRegression(class_weight={"a": 3}, tol=1e-9), 2, {}),
        (lm.LogisticRegression(C=0.3, tol=1e-9), 3, {"units": "probability", "label": "b"}),
        (lm.LogisticRegression(C=0.3, tol=1e-9), 3, {"units": "log_odds", "label": "c"}),
        (wf.LogisticNet(0.05, tol=1e-12), 2, {}),
        (wf.LogisticNet(0.05, l1_ratio=0.0, tol=1e-12), 3, {"units": "raw", "label": "a"}),
    ],
)
def test_a_newton_step_is_close_to_a_logistic_refit(model, classes, units):
    X, y = classification(classes, 480)
    p = wf.Predictor(clone(model).fit(X, y), X, **units)
    found = wf.influence(p, X, y, on=X[:1], n=12)
    truth = changes(model, X, y, X[:1], found.details["position"], **units)[:, 0]
    assert np.abs(found.scores - truth).max() < 0.05 * np.abs(truth).max()
    assert np.corrcoef(found.scores, truth)[0, 1] > 0.99


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (lm.RidgeCV([30.0, 40.0]), 0),
        (lm.ElasticNetCV(alphas=[0.3, 0.4], l1_ratio=[0.3, 0.6], tol=1e-10), 0),
        (lm.LassoLars(0.2), 0),
        (wf.RidgeCV([30.0, 40.0], standardize=True), 0),
        (wf.ElasticNet(0.2, standardize=True), 0),
        (wf.LassoCV(alphas=[0.2, 0.3]), 0),
        (lm.LogisticRegression(C=0.05, solver="liblinear", tol=1e-9), 2),
        (lm.LogisticRegression(C=np.inf, tol=1e-9), 2),
        (lm.LogisticRegression(tol=1e-9), 2),
        (lm.LogisticRegressionCV(Cs=[0.01, 0.02], tol=1e-9), 2),
        (wf.LogisticNet(0.1, standardize=True, class_weight="balanced"), 3),
        (wf.LogisticNetCV(alphas=[0.1, 0.05]), 2),
    ],
)
def test_the_objective_that_is_read_is_the_one_that_was_minimised(model, classes):
    X, y = classification(classes) if classes else regression(120)
    assert misfit(model.fit(X, y), X, y) < 1e-6


def misfit(model, X, y):
    classes = getattr(model, "classes_", None)
    p = wf.Predictor(model, X, label=None if classes is None else classes[0])
    bound, table = bind(p).read(X)
    numbers = y if classes is None else np.searchsorted(classes, y)
    return LeaveOneOut(read_objective(bound, table.values, numbers), np.ones(1)).misfit()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_so_is_that_of_fit_linear(classes):
    X, y = classification(classes) if classes else regression(120)
    table = pd.DataFrame({"x": X[:, -1], "band": pd.cut(X[:, 0], 4, labels=list("pqrs"))})
    table.loc[::9, "x"] = np.nan
    model = wf.fit_linear(table, y, rule="1se")
    assert "band" in model.selected_columns_
    assert misfit(model, table, y) < 1e-4


def test_a_row_that_alone_fixes_a_coefficient_is_marked():
    table, y = pd.DataFrame({"town": list("aaabbbc")}), np.array([1.0, 2, 4, 3, 5, 9, 7])
    model = make_pipeline(OneHotEncoder(sparse_output=False), lm.LinearRegression()).fit(table, y)
    frame = wf.influence(wf.Predictor(model, table), table, y, on=table[:1]).to_frame().sort_index()
    assert frame["approximate"].tolist() == [False] * 6 + [True]
    np.testing.assert_allclose(frame["influence"], [-2 / 3, -1 / 6, 5 / 6, 0, 0, 0, 0], atol=1e-9)


def test_any_other_model_is_refitted():
    X, y = regression(20)
    model = KNeighborsRegressor(3)
    p = wf.Predictor(clone(model).fit(X, y), X)
    found = wf.influence(p, X, y, on=X[:1], n=None)
    np.testing.assert_allclose(in_order(found), changes(model, X, y, X[:1])[:, 0])
    assert np.count_nonzero(found.scores.round(9)) == 3
    some = wf.influence(p, X, y, positions=[4, 2], budget=2)
    assert sorted(some.details["position"]) == [2, 4]
    with pytest.raises(ValueError, match="each of 20 rows, and the budget is 5"):
        wf.influence(p, X, y, budget=5)
    with pytest.raises(ValueError, match="method='newton' cannot"):
        wf.influence(p, X, y, method="newton")


def test_a_forest_s_own_randomness_is_not_passed_off_as_influence():
    X, y = regression()
    p = wf.Predictor(RandomForestRegressor(3, random_state=0).fit(X, y), X)
    with pytest.warns(wf.ReliabilityWarning, match="noise"):
        assert not wf.influence(p, X, y, positions=range(5)).provenance.exact


@pytest.mark.parametrize("method", ["newton", "refit"])
def test_rows_that_the_model_was_not_fitted_to_are_refused(method):
    X, y = regression()
    p = wf.Predictor(lm.Ridge().fit(X, y), X)
    with pytest.raises(ValueError, match="Pass the rows that it was fitted to"):
        wf.influence(p, *regression(seed=1), method=method)


def test_bad_arguments_are_refused():
    X, y = classification(2)
    p = wf.Predictor(lm.LogisticRegression().fit(X, y), X)
    with pytest.raises(ValueError, match="the model's classes are"):
        wf.influence(p, X, np.zeros(len(X)))
    with pytest.raises(ValueError, match="positions must be among"):
        wf.influence(p, X, y, positions=[500])
    with pytest.raises(TypeError, match="cannot be refitted"):
        wf.influence(wf.Predictor(lambda t: t[:, 0], X), X, X[:, 0])
