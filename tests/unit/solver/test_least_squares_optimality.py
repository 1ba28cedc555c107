"""The lasso, elastic net and ridge against closed forms, optimality conditions and refitting."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import real_table
from scipy import linalg, optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha:whyfit.ReliabilityWarning")

PLAIN = [wf.Ridge, wf.Lasso, wf.ElasticNet]
CROSS_VALIDATED = [wf.RidgeCV, wf.LassoCV, wf.ElasticNetCV]


def problem(n=60, p=8, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p)) + 0.7 * random.normal(size=(n, 1)) + random.normal(size=p)
    return X, X[:, :3] @ [3.0, -2.0, 1.0][:p] + 5 + noise * random.normal(size=n)


def sparse_problem(n, p, per_column):
    random = np.random.default_rng(0)
    rows, columns = random.integers(n, size=p * per_column), np.repeat(np.arange(p), per_column)
    X = sparse.csr_array((random.random(len(rows)), (rows, columns)), shape=(n, p))
    return X, X[:, :40] @ random.normal(size=40) + 0.2 * random.normal(size=n) + 3


def objective(model, X, y):
    size = model.l1_ratio * np.abs(model.coef_).sum()
    size += (1 - model.l1_ratio) * model.coef_ @ model.coef_ / 2
    return np.mean((y - model.predict(X)) ** 2) / 2 + model.alpha * size


def violation(model, X, y, weights=None):
    """The largest failure of an optimality condition, as a correlation with y."""
    w = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    squares, b, residual = w @ X**2, model.coef_, y - model.predict(X)
    spread = np.sqrt(np.maximum(squares - (w @ X) ** 2, 0))
    scale = np.where(spread > 1e-6 * np.sqrt(squares), spread, 1) if model.standardize else 1
    alpha = model.alpha * (1 if model.penalty_factor is None else model.penalty_factor)
    l1 = alpha * model.l1_ratio * scale
    slope = (w * residual) @ X - alpha * (1 - model.l1_ratio) * scale**2 * b
    at_zero = np.maximum((slope if model.positive else np.abs(slope)) - l1, 0)
    failures = np.where(b == 0, at_zero, np.abs(slope - l1 * np.sign(b)))
    assert not model.positive or (b >= 0).all()
    assert not model.fit_intercept or abs(w @ residual) < 1e-8
    return (failures / np.sqrt(np.where(squares > 0, squares, 1) * (w @ y**2))).max()


def ridge_by_stacking(X, y, alpha, weights, factors, intercept=True):
    design = np.column_stack([X, np.full(len(y), float(intercept))])
    penalty = np.diag(np.sqrt(np.append(alpha * factors, 0)))
    root = np.sqrt(weights)
    stacked = np.vstack([design * root[:, None], penalty])
    solution = np.linalg.lstsq(stacked, np.append(root * y, np.zeros(len(penalty))), rcond=None)[0]
    return solution[:-1], solution[-1]


@pytest.mark.parametrize("kind", PLAIN)
def test_alpha_zero_recovers_a_perfect_fit(kind):
    X, y = problem(noise=0)
    model = kind(alpha=0).fit(X, y)
    assert_allclose(model.coef_, [3, -2, 1, 0, 0, 0, 0, 0], atol=1e-11)
    assert_allclose([model.intercept_, model.score(X, y)], [5, 1])


@pytest.mark.parametrize("kind", PLAIN)
def test_a_huge_alpha_leaves_the_mean(kind):
    X, y = problem()
    assert_allclose(kind(alpha=1e18).fit(X, y).predict(X), y.mean())


@pytest.mark.parametrize(("kind", "order"), [(wf.Ridge, 2), (wf.Lasso, 1)])
def test_the_penalised_norm_shrinks_from_least_squares(kind, order):
    X, y = problem()
    norms = [np.linalg.norm(kind(a).fit(X, y).coef_, order) for a in (0, 0.01, 0.1, 1)]
    assert (np.diff(norms) < 0).all()


@pytest.mark.parametrize("kind", PLAIN)
def test_shifting_the_data_moves_only_the_intercept(kind):
    X, y = problem(n=3000)
    near, far = kind(0.1).fit(X, y), kind(0.1).fit(X + 1e8, y + 1e6)
    assert_allclose(far.coef_, near.coef_, atol=1e-7)
    assert_allclose(far.predict(X + 1e8) - 1e6, near.predict(X), atol=1e-5)
    assert kind(0.1, fit_intercept=False).fit(X, y).intercept_ == 0


@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
def test_an_orthogonal_design_is_soft_thresholded(l1_ratio):
    X, b = linalg.hadamard(16)[:, 1:7].astype(float), np.array([3, -2, 0.5, -0.1, 0, 1.5])
    expected = np.sign(b) * np.maximum(np.abs(b) - 0.6 * l1_ratio, 0) / (1 + 0.6 * (1 - l1_ratio))
    model = wf.ElasticNet(0.6, l1_ratio=l1_ratio).fit(X, X @ b + 7)
    assert_allclose(model.coef_, expected, rtol=1e-12, atol=1e-15 * (l1_ratio == 0))
    assert l1_ratio == 0 or model.n_nonzero_ == np.count_nonzero(expected)


def test_the_path_starts_empty_and_never_holds_more_columns_than_rows():
    X, y = problem(n=25, p=500)
    _, coefs, gaps = wf.lasso_path(X, y)
    counts = np.count_nonzero(coefs, axis=0)
    assert 0 == counts[0] < counts[1] < counts.max() == 25
    assert (np.diff(np.abs(coefs).sum(axis=0)) > 0).all()
    assert gaps.max() < 1e-12 * (y @ y)


DESIGNS = {
    "plain": lambda X, random: X,
    "duplicates": lambda X, random: X[:, random.integers(1 + X.shape[1] // 3, size=X.shape[1])],
    "near duplicates": lambda X, random: X[:, np.arange(X.shape[1]) // 2] + 1e-6 * X[::-1],
    "indicators": lambda X, random: (X > 1.5) * 1.0,
    "mixed units": lambda X, random: X * 10.0 ** random.uniform(-3, 3, X.shape[1]),
    "smooth": lambda X, random: X.cumsum(axis=1),
}


@pytest.mark.parametrize("design", DESIGNS)
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32))
def test_the_optimality_conditions_hold(design, seed):
    random = np.random.default_rng(seed)
    n, p = random.choice([3, 20, 80]), random.choice([1, 6, 40, 300])
    X, y = problem(n, p, seed)
    X, weights = DESIGNS[design](X, random), random.integers(0, 4, n) + (np.arange(n) < 2)
    flags = dict(
        zip(["positive", "standardize", "fit_intercept"], random.random(3) < 0.5, strict=True)
    )
    factors = random.choice([0.5, 1, 3], p) * (random.random(p) > 1 / (p + 1))
    model = wf.ElasticNet(10 ** random.uniform(-4, 0), penalty_factor=factors, **flags)
    model.set_params(l1_ratio=random.choice([1, 1, 0.5, 0]))
    model.fit(sparse.csc_array(X) if random.random() < 0.3 else X, y, weights)
    assert violation(model, X, y, weights) < 1e-8


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_a_path_with_a_large_support_is_optimal_throughout(l1_ratio):
    X, y = problem(n=250, p=900)
    alphas, coefs, _ = wf.enet_path(X, y, l1_ratio=l1_ratio, alphas=60, eps=1e-4)
    slopes = X.T @ (y[:, None] - X @ coefs) / len(y) / alphas - (1 - l1_ratio) * coefs
    assert np.abs(slopes).max() < l1_ratio + 1e-8
    assert_allclose(slopes[coefs != 0], l1_ratio * np.sign(coefs[coefs != 0]), atol=1e-8)


# With 20 rounds the exact solver cannot take over and hide a fault in the sweeps.
@pytest.mark.parametrize(
    "options", [{"max_iter": 20}, {"positive": True}, {"standardize": True, "max_iter": 20}]
)
def test_sweeps_over_a_large_sparse_matrix_reach_the_optimum(options):
    X, y = sparse_problem(3000, 4000, 30)
    weights, factors = np.random.default_rng(1).random(3000), 1.0 * (np.arange(4000) > 2)
    alpha = 3e-3 if "standardize" in options else 2e-4
    model = wf.ElasticNet(alpha, l1_ratio=0.9, penalty_factor=factors, tol=1e-10, **options)
    assert violation(model.fit(X, y, weights), X, y, weights) < 1e-9
    assert model.n_nonzero_ > 300


def test_sweeps_over_a_dense_matrix_reach_the_optimum():
    X, y = problem(n=30, p=1500)
    model = wf.ElasticNet(0.5, l1_ratio=0.001, tol=1e-10).fit(X, y)
    assert model.n_nonzero_ > 1000
    assert violation(model, X, y) < 1e-8


def test_a_jump_to_a_saturated_support_converges():
    X, _ = sparse_problem(400, 650, 8)
    y = np.arange(400.0)
    alphas, coefs, _ = wf.lasso_path(X, y, alphas=2, eps=1e-5)
    assert np.abs(X.T @ (y - X @ coefs[:, 1])).max() / 400 < alphas[1] * (1 + 1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("shape", [(60, 30), (40, 400)])
def test_the_gap_bounds_the_excess_of_an_unfinished_fit(shape, l1_ratio):
    X, y = problem(*shape)
    early = wf.ElasticNet(2.0, l1_ratio=0.9, warm_start=True).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter above 1"):
        early.set_params(alpha=0.01, l1_ratio=l1_ratio, max_iter=1).fit(X, y)
    final = wf.ElasticNet(0.01, l1_ratio=l1_ratio).fit(X, y)
    assert 1e-6 < objective(early, X, y) - objective(final, X, y) <= early.dual_gap_
    assert final.dual_gap_ < 1e-9


def test_the_lasso_gap_is_primal_minus_dual():
    X, y = problem(p=30)
    with pytest.warns(ConvergenceWarning):
        model = wf.Lasso(0.05, max_iter=1, fit_intercept=False).fit(X, y)
    residual = y - model.predict(X)
    point = residual * 0.05 / np.abs(X.T @ residual / len(y)).max()
    dual = np.mean(y**2 - (y - point) ** 2) / 2
    assert_allclose(model.dual_gap_, objective(model, X, y) - dual)


def test_duplicates_share_one_coefficient():
    X, y = problem()
    twice = np.column_stack([X, X[:, 0]])
    for kind in (wf.Ridge, wf.ElasticNet):
        assert_allclose(*kind(0.1).fit(twice, y).coef_[[0, -1]])
    assert_allclose(wf.Lasso(0.1).fit(twice, y).predict(twice), wf.Lasso(0.1).fit(X, y).predict(X))


@pytest.mark.parametrize("kind", PLAIN + CROSS_VALIDATED)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 8), (20, 700)])
def test_a_constant_column_gets_exactly_zero(kind, container, shape):
    X, y = problem(*shape)
    X[:, 4], X[:, 5] = 1e9 + 0.1, 0
    model = kind(standardize=True, penalty_factor={4: 0}).fit(container(X), y)
    assert model.coef_[4] == model.coef_[5] == 0


@pytest.mark.parametrize("kind", PLAIN + CROSS_VALIDATED)
def test_standardised_fits_do_not_depend_on_units(kind):
    (X, y), units = problem(), 10.0 ** np.arange(-4, 4)
    plain, scaled = kind(standardize=True).fit(X, y), kind(standardize=True).fit(X * units, y)
    assert_allclose(scaled.coef_ * units, plain.coef_, atol=1e-9)
    if kind in PLAIN:
        assert_allclose(kind().fit(X / X.std(axis=0), y).coef_ / X.std(axis=0), plain.coef_)


def test_unpenalised_columns_start_the_path_at_their_least_squares_fit():
    X, y = problem()
    _, coefs, _ = wf.lasso_path(X, y, penalty_factor={0: 0, 5: 0})
    assert_allclose(coefs[[0, 5], 0], np.linalg.lstsq(X[:, [0, 5]], y, rcond=None)[0])
    assert np.count_nonzero(coefs[:, :2], axis=0).tolist() == [2, 3]


@given(seed=st.integers(0, 2**32))
def test_ridge_solves_the_stacked_least_squares_problem(seed):
    random = np.random.default_rng(seed)
    n, p = random.choice([12, 70]), random.choice([1, 9, 90, 1100], p=[0.2, 0.4, 0.38, 0.02])
    (X, y), alpha, intercept = problem(n, p, seed), 10 ** random.uniform(-3, 3), seed % 2 == 0
    weights, factors = random.random(n), random.choice([0.5, 2], p) * (np.arange(p) >= seed % 3)
    model = wf.Ridge(alpha, penalty_factor=factors, fit_intercept=intercept, tol=1e-14)
    model.set_params(solver=random.choice(["auto", "svd"]).item())
    model.fit(sparse.csr_array(X) if random.random() < 0.3 else X, y, weights)
    coef, constant = ridge_by_stacking(X, y, alpha, weights, factors, intercept)
    assert_allclose(np.append(model.coef_, model.intercept_), np.append(coef, constant), atol=1e-7)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_underdetermined_least_squares_takes_the_shortest_solution(container):
    X, y = problem(n=10, p=30)
    model = wf.Ridge(0, fit_intercept=False).fit(container(X), y)
    assert_allclose(model.coef_, np.linalg.pinv(X) @ y, atol=1e-8)


def test_positive_ridge_is_non_negative_least_squares():
    X, y = problem()
    expected = optimize.nnls(np.vstack([X, 2 * np.eye(8)]), np.append(y, np.zeros(8)))[0]
    assert_allclose(wf.Ridge(4, positive=True, fit_intercept=False).fit(X, y).coef_, expected)


@pytest.mark.parametrize("kind", PLAIN)
def test_least_squares_meets_the_values_that_nist_certifies(kind):
    table = real_table("datasets/longley") * [1, 1000, 10, 10, 1000, 1, 1000]
    longley = kind(0).fit(table.drop(columns="Employed"), table["Employed"])
    certified = [15.0618722713733, -0.0358191792925910, -2.02022980381683, -1.03322686717359]
    certified += [-0.0511041056535807, 1829.15146461355, -3482258.63459582]
    assert_allclose(np.append(longley.coef_, longley.intercept_), certified, rtol=1e-10)
    powers = np.arange(21.0)[:, None] ** np.arange(1, 6)
    wampler = kind(0).fit(powers, 1 + powers.sum(axis=1))
    assert_allclose(np.append(wampler.coef_, wampler.intercept_), 1, rtol=1e-8)


@pytest.mark.parametrize("kind", PLAIN + CROSS_VALIDATED)
@pytest.mark.parametrize("shape", [(60, 8), (30, 450)])
def test_weights_equal_repeated_rows(kind, shape):
    X, y = problem(*shape)
    counts, fold = np.random.default_rng(0).integers(0, 4, len(y)), np.arange(len(y)) % 3
    weighted, repeated = kind(standardize=True), kind(standardize=True)
    if kind in CROSS_VALIDATED:
        weighted.set_params(cv=PredefinedSplit(fold))
        repeated.set_params(cv=PredefinedSplit(fold.repeat(counts)))
    weighted.fit(X, y, counts)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)
    assert_allclose(getattr(weighted, "alpha_", 0), getattr(repeated, "alpha_", 0))


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_leave_one_out_with_counts_equals_repeated_rows(rule):
    X, y = problem(noise=4)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = wf.RidgeCV(rule=rule).fit(X, y, counts)
    repeated = wf.RidgeCV(rule=rule).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose([weighted.alpha_, *weighted.coef_], [repeated.alpha_, *repeated.coef_])


@pytest.mark.parametrize("route", ["auto", "svd", "sparse"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("p", [5, 40])
def test_leave_one_out_equals_refitting(route, intercept, p):
    (X, y), alphas = problem(18, p), [1e-9, 0.3, 40]
    weights, factors = np.random.default_rng(0).random(18) * (np.arange(18) != 3), np.arange(p) / 4
    model = wf.RidgeCV(alphas, fit_intercept=intercept, penalty_factor=factors)
    model.set_params(store_cv_results=True, gcv_mode="svd" if route == "svd" else None)
    model.fit(sparse.csr_array(X) if route == "sparse" else X, y, weights)
    for (row, k), stored in np.ndenumerate(model.cv_results_):
        others = weights * (np.arange(18) != row)
        coef, constant = ridge_by_stacking(X, y, alphas[k], others, factors, intercept)
        assert_allclose(stored, weights[row] * (y[row] - X[row] @ coef - constant) ** 2, rtol=1e-4)
    assert model.alpha_ == alphas[model.cv_results_.sum(axis=0).argmin()]
    expected = ridge_by_stacking(X, y, model.alpha_, weights, factors, intercept)[0]
    assert_allclose(model.coef_, expected, atol=1e-6)


def test_leave_one_out_stays_exact_with_wildly_different_units():
    X, y = problem(n=30)
    X[:, 7] *= 1e9
    model, others = wf.RidgeCV([1.0], store_cv_results=True).fit(X, y), slice(1, None)
    alone = wf.Ridge(1.0).fit(X[others], y[others]).predict(X[:1])[0]
    assert_allclose(model.cv_results_[0, 0], (y[0] - alone) ** 2, rtol=1e-5)


BOOTSTRAP = [(np.arange(30).repeat(2), np.arange(25, 40))]


@pytest.mark.parametrize(
    "cv", [KFold(4), ShuffleSplit(2, random_state=0), TimeSeriesSplit(2), BOOTSTRAP]
)
@pytest.mark.parametrize("p", [8, 450])
def test_fold_errors_equal_standardising_and_refitting_inside_each_fold(cv, p):
    X, y = problem(40, p)
    X[:, 3], X[:5, 4] = np.arange(40) == 39, 1e7 * X[:5, 4]  # one fold holds all their variance
    model = wf.ElasticNetCV(alphas=[1, 0.1], cv=cv, standardize=True).fit(X, y)
    for fold, (train, test) in enumerate(cv if isinstance(cv, list) else cv.split(X)):
        Z = X / np.where(X[train].std(axis=0) > 0, X[train].std(axis=0), 1)
        fits = [wf.ElasticNet(alpha).fit(Z[train], y[train]) for alpha in model.alphas_]
        errors = [np.mean((y[test] - fit.predict(Z[test])) ** 2) for fit in fits]
        assert_allclose(model.mse_path_.reshape(2, -1)[:, fold], errors, rtol=1e-6)


def test_the_one_standard_error_rule_takes_the_largest_alpha_that_is_close():
    X, y = problem(noise=3)
    model = wf.LassoCV(rule="1se").fit(X, y)
    mean, best = model.mse_path_.mean(axis=1), model.mse_path_.mean(axis=1).argmin()
    ceiling = mean[best] + model.mse_path_[best].std(ddof=1) / np.sqrt(5)
    assert model.alpha_ == model.alphas_[mean <= ceiling].max() > model.alphas_[best]
    assert_allclose(model.coef_, wf.Lasso(model.alpha_).fit(X, y).coef_)


def test_the_alpha_chosen_on_a_large_sparse_matrix_is_fitted_to_the_full_tolerance():
    X, y = sparse_problem(3000, 4000, 30)
    model = wf.LassoCV(alphas=5, eps=0.03, cv=2).fit(X, y)
    assert model.n_nonzero_ > 20
    assert model.dual_gap_ <= 1e-7 * y.var() / 2
    slopes = X.T @ (y - model.predict(X)) / len(y)
    assert np.abs(slopes).max() < model.alpha_ * (1 + 1e-5)


def test_the_derived_ridge_grid_follows_the_scale_of_the_data():
    X, y = problem(noise=5)
    small, large = wf.RidgeCV().fit(X, y), wf.RidgeCV().fit(X * 300, y)
    assert_allclose(large.alpha_, small.alpha_ * 300**2)
    assert large.alphas_[0] < 1e5 < large.alpha_ < large.alphas_[-1]
