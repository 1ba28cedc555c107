"""Optimality conditions, closed forms and the duality gap, all worked out from X and y."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning

import whyfit as wf
from whyfit._solver import design, newton
from whyfit._solver import path as solver


@pytest.fixture(autouse=True, scope="module")
def _small_matrices_stay_sparse():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(design, "_SMALL_SPARSE", 0)
        yield


def problem(seed=0, rows=80, columns=6, classes=2, filled=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    X *= rng.random(X.shape) < filled
    y = (X[:, :3] @ rng.normal(size=(3, classes)) + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    y[: 3 * classes] = np.arange(3 * classes) % classes
    return X, y


def terms(model, X, y, weights=None):
    """The objective, and the worst breach of its optimality conditions."""
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    scale = np.sqrt(weights @ (X - weights @ X) ** 2) if model.standardize else 1.0
    factors = 1.0 if model.penalty_factor is None else np.array(model.penalty_factor)
    lasso = model.alpha * model.l1_ratio * factors * scale
    ridge = model.alpha * (1 - model.l1_ratio) * factors * scale**2
    coef, scores = model.coef_, X @ model.coef_.T + model.intercept_
    logs = special.log_softmax(scores if len(coef) > 1 else scores * [0, 1], axis=1)
    errors = (weights[:, None] * (np.exp(logs) - np.eye(logs.shape[1])[y]))[:, -len(coef) :]
    slope = errors.T @ X + ridge * coef
    breach = np.where(coef != 0, np.abs(slope + lasso * np.sign(coef)), np.abs(slope) - lasso)
    loss = -weights @ logs[np.arange(len(y)), y]
    objective = loss + (lasso * np.abs(coef) + ridge * coef**2 / 2).sum()
    return objective, max(breach.max(), model.fit_intercept * np.abs(errors.sum(axis=0)).max())


@given(
    seed=st.integers(0, 10_000),
    columns=st.sampled_from([3, 12, 120]),
    classes=st.integers(2, 4),
    alpha=st.sampled_from([1e-4, 1e-2, 0.1, 10.0]),
    l1_ratio=st.sampled_from([0.0, 0.5, 1.0]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_a_fit_meets_the_optimality_conditions(seed, columns, classes, alpha, l1_ratio, flags):
    X, y = problem(seed, 70, columns, classes)
    rng = np.random.default_rng(seed)
    weights, factors = rng.uniform(0.1, 3, len(y)), rng.uniform(0.5, 2, columns)
    factors[-1] *= flags[2]
    model = wf.LogisticNet(
        alpha, l1_ratio=l1_ratio, fit_intercept=flags[0], standardize=flags[1], tol=1e-11
    ).set_params(penalty_factor=factors)
    model.fit(sparse.csr_array(X) if flags[3] else X, y, weights)
    assert terms(model, X, y, weights)[1] < 1e-6


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    seed=st.integers(0, 10_000),
    classes=st.integers(2, 3),
    l1_ratio=st.sampled_from([0.0, 0.7, 1.0]),
    free=st.booleans(),
    steps=st.integers(1, 4),
)
def test_the_gap_bounds_the_distance_to_the_minimum(seed, classes, l1_ratio, free, steps):
    X, y = problem(seed, classes=classes)
    options = {"l1_ratio": l1_ratio, "penalty_factor": [1, 2, 1, 1, 1, 1 - free]}
    rough = wf.LogisticNet(0.01, max_iter=steps, **options).fit(X, y)
    best = wf.LogisticNet(0.01, **options).fit(X, y)
    assert terms(rough, X, y)[0] - terms(best, X, y)[0] <= rough.dual_gap_ + 1e-14
    assert best.dual_gap_ < 1e-9


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_steps_without_a_hessian_reach_the_same_minimum(monkeypatch, classes, form):
    X, y = problem(1, 120, 40, classes, filled=0.3)
    exact = wf.LogisticNet(0.005).fit(X, y)
    monkeypatch.setattr(newton, "MOST_DENSE", 0)
    monkeypatch.setattr(newton, "_MOST_SPARSE", 0)
    model = wf.LogisticNet(0.005, tol=1e-10).fit(form(X), y)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-3)
    assert model.dual_gap_ < 1e-10 and model.n_iter_ < 25


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("classes", [2, 3])
def test_screening_loses_no_column_anywhere_on_the_path(classes, monkeypatch):
    monkeypatch.setattr(solver, "_SPARE_CANDIDATES", 1)  # so that screens do miss columns
    X, y = problem(2, 40, 1_500, classes)
    search = wf.LogisticNetCV(l1_ratio=1.0, alphas=np.geomspace(0.4, 0.004, 40), cv=2).fit(X, y)
    for alpha, coef in zip(search.alphas_[::3], search.coef_path_[::3], strict=True):
        alone = wf.LogisticNet(alpha, l1_ratio=1.0).fit(X, y)
        assert terms(alone, X, y)[1] < 1e-7
        np.testing.assert_allclose(coef, alone.coef_, atol=5e-3)


def test_without_a_penalty_a_two_by_two_table_gives_its_log_odds_ratio():
    X, y = np.array([[0.0], [0], [1], [1]]), [0, 1, 0, 1]
    model = wf.LogisticNet(0.0).fit(X, y, sample_weight=[30, 10, 12, 28])
    assert model.coef_[0, 0] == pytest.approx(np.log(30 * 28 / (10 * 12)))
    assert model.intercept_[0] == pytest.approx(np.log(10 / 30))


def test_separable_classes_have_a_finite_fit_only_under_a_penalty():
    X, y = np.array([[-1.0], [1.0]]), [0, 1]
    # The slope of log(1 + exp(-w)) is -alpha at the minimum.
    assert wf.LogisticNet(1e-5, l1_ratio=1).fit(X, y).coef_[0, 0] == pytest.approx(np.log(99_999))
    with pytest.warns(ConvergenceWarning, match="separate the classes"):
        assert wf.LogisticNet(0.0).fit(X, y).score(X, y) == 1


def test_an_unpenalised_column_that_settles_some_rows_is_reported():
    X, y = problem()
    X[:, 0] = (y == 1) & (np.arange(len(y)) < 20)
    with pytest.warns(ConvergenceWarning, match="penalty_factor"):
        wf.LogisticNet(penalty_factor=[0, 1, 1, 1, 1, 1]).fit(X, y)


def test_a_huge_alpha_leaves_the_class_shares():
    X, y = problem(classes=3)
    model = wf.LogisticNet(1e6).fit(X, y)
    assert model.n_nonzero_ == 0
    np.testing.assert_allclose(model.predict_proba(X)[0], np.bincount(y) / len(y))


def test_a_standardised_fit_ignores_units_offsets_and_constant_columns():
    X, y = problem()
    X, units = X.round(2), np.array([1e-8, 1, 1e9, 100, 100, 1])
    changed = np.column_stack([X * units + [0, 0, 0, 1.7e12, 0, 0], np.full(len(y), 0.1)])
    plain, model = (wf.LogisticNet(standardize=True).fit(data, y) for data in (X, changed))
    np.testing.assert_allclose(model.coef_[0], [*plain.coef_[0] / units, 0], rtol=1e-6)


def test_a_repeated_column_changes_no_lasso_prediction():
    X, y = problem()
    twice, model = np.hstack([X, X]), wf.LogisticNet(1e-3, l1_ratio=1.0)
    expected = model.fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.fit(twice, y).decision_function(twice), expected, atol=1e-8)


@pytest.mark.parametrize("rows", [60, 400])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_table_fit_meets_the_group_lasso_conditions(rows, classes):
    numbers, codes = problem(3, rows, 3, classes or 2)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(numbers).add_prefix("x")
    X["real"] = np.array(list("abcd"))[(codes + rng.integers(0, 2, rows)) % 4]
    X["noise"] = rng.choice(list("uvwxyz"), rows)
    y = codes if classes else 50 * (codes + numbers[:, 0])
    task = "classification" if classes else "regression"
    model = wf.fit_linear(X, y, task=task, l1_ratio=0.8, rule="1se")
    encode, owners, weights, _ = model._linear_form()
    if classes:
        errors = (model.predict_proba(X) - np.eye(classes)[y])[:, -weights.shape[1] :]
    else:
        errors, weights = (model.predict(X) - y)[:, None] / y.std(), weights / y.std()
    slopes = encode(X).T @ errors / rows + 0.2 * model.alpha_ * weights
    assert "real" in model.selected_columns_ and np.abs(errors.mean(axis=0)).max() < 1e-7
    for name in X:
        own = np.array(owners) == name
        limit = 0.8 * model.alpha_ * np.sqrt(max(1, own.sum() - 1))
        if length := np.linalg.norm(weights[own]):
            np.testing.assert_allclose(slopes[own], -limit * weights[own] / length, atol=1e-6)
        else:
            assert np.linalg.norm(slopes[own]) <= limit
