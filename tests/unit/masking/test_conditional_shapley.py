"""Conditional values, where the conditional expectation is known."""

import numpy as np
import pandas as pd
import pytest
from oracles import shapley_of_game
from scipy import stats

import whyfit as wf
from whyfit._masking.conditional.kernels import guide_table, to_cells

SAMPLERS = ("neighbors", "tree", "gaussian", "copula")
SLOPES = np.array([2.0, 0.0, -1.0, 0.5])
ROW = np.array([[1.0, 1.2, -0.5, 0.8]])


def gaussian(rows, columns=4, seed=0):
    covariance = 0.8 ** np.abs(np.subtract.outer(*[np.arange(columns)] * 2))
    return np.random.default_rng(seed).multivariate_normal(np.zeros(columns), covariance, rows)


def known_sets(players):
    return [[j for j in range(players) if mask >> j & 1] for mask in range(2**players)]


def closed_form(X, row, slopes):
    """For ``x @ slopes`` under the normal law fitted to X."""
    mean, covariance, game = X.mean(axis=0), np.cov(X.T), []
    for known in known_sets(X.shape[1]):
        gain = covariance[:, known] @ np.linalg.inv(covariance[np.ix_(known, known)])
        game.append((mean + gain @ (row - mean)[known]) @ slopes)
    return shapley_of_game(np.array([game]))


def conditional(function, data, rows, **options):
    return wf.shapley(wf.Predictor(function, data), rows, removal="conditional", **options)


def test_a_linear_model_on_gaussian_data_has_its_closed_form():
    X = gaussian(300) * [1, 10, 0.1, 1] + 5
    why = conditional(lambda X: X @ SLOPES, X, X[:1], sampler="gaussian")
    np.testing.assert_allclose(why.values, closed_form(X, X[0], SLOPES), atol=1e-10)


@pytest.mark.parametrize("sampler", [*SAMPLERS, None])
def test_every_sampler_approaches_the_closed_form(sampler):
    X = gaussian(5000)
    why = conditional(lambda X: X @ SLOPES, X, ROW, sampler=sampler)
    exact = closed_form(X, ROW[0], SLOPES)
    assert exact[0, 1] > 0.5  # credit for a column that the model ignores
    np.testing.assert_allclose(why.values, exact, atol=0.15)
    assert not why.provenance.exact


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_few_draws_estimate_what_all_the_data_define(sampler):
    X = gaussian(400)

    def run(**options):
        return conditional(lambda X: X @ SLOPES + X[:, 0] ** 2, X, ROW, sampler=sampler, **options)

    whole = run()
    runs = [run(background=12, random_state=seed) for seed in range(30)]
    np.testing.assert_allclose(np.mean([why.values for why in runs], 0), whole.values, atol=0.1)
    assert runs[0].provenance.background_size == 12
    assert runs[0].provenance.evaluations <= 12 * 2**4


def test_the_copula_is_blind_to_increasing_maps_of_the_columns():
    X = gaussian(300)
    plain = conditional(lambda X: X @ SLOPES, X, X[:2], sampler="copula")
    skewed = conditional(lambda X: np.log(X) @ SLOPES, np.exp(X), np.exp(X[:2]), sampler="copula")
    np.testing.assert_allclose(skewed.values, plain.values, atol=1e-12)


def discrete(rows=3000):
    rng = np.random.default_rng(1)
    a = rng.integers(0, 2, rows)
    b = np.where(rng.random(rows) < 0.7, a, 1 - a)
    c = np.where(rng.random(rows) < 0.15 + 0.35 * (a + b), np.nan, 1.0)
    return pd.DataFrame({"a": np.array(["no", "yes"])[a], "b": b, "c": c})


def score(X):
    return 3.0 * (X["a"] == "yes") * X["b"] * X["c"].isna() + X["b"]


@pytest.mark.parametrize("sampler", ["neighbors", "tree"])
def test_on_discrete_data_all_matching_rows_count(sampler):
    X = discrete()
    rows = X.drop_duplicates()
    same = (rows.fillna(-1).to_numpy()[:, None] == X.fillna(-1).to_numpy()).astype(bool)
    scores = score(X).to_numpy()
    game = [[scores[match[:, known].all(1)].mean() for known in known_sets(3)] for match in same]
    common = same.all(axis=2).sum(axis=1) > 100
    why = conditional(score, X, rows, sampler=sampler)
    assert common.sum() >= 4
    np.testing.assert_allclose(why.values[common], shapley_of_game(np.array(game))[common])


def test_error_bars_of_donors_cover_the_luck_of_the_background():
    X = discrete(3000)
    p = wf.Predictor(score, X)
    options = {"removal": "conditional", "sampler": "neighbors"}
    row = {"a": "yes", "b": 1, "c": None}
    exact = wf.shapley(p, row, **options).values
    runs = [wf.shapley(p, row, background=300, random_state=s, **options) for s in range(40)]
    errors = np.array([(why.values - exact) / why.std_error for why in runs])
    assert 0.7 < errors.std() < 1.3


def test_the_tree_leaves_independent_columns_alone():
    X = np.random.default_rng(2).normal(size=(500, 4))
    p = wf.Predictor(lambda X: X[:, 0] * X[:, 1] * X[:, 2], X)
    why = wf.shapley(p, X[:5], removal="conditional", sampler="tree")
    np.testing.assert_allclose(why.values, wf.shapley(p, X[:5]).values, atol=1e-12)


def test_the_tree_finds_a_twin_among_many_columns():
    X = np.random.default_rng(3).normal(size=(1000, 20))
    X[:, 19] = X[:, 0]
    row = np.r_[1.0, np.zeros(18), 1.0]
    why = conditional(lambda X: X[:, 0], X, row, sampler="tree", budget=100)
    np.testing.assert_allclose(why.values[0], row / 2, atol=0.1)


def test_the_default_sampler_follows_a_curved_dependence():
    X = gaussian(2000, 2)
    assert "'copula'" in conditional(lambda X: X[:, 1], X, X[:1]).provenance.notes[0]
    X[:, 1] = X[:, 0] ** 2 + 0.05 * np.random.default_rng(4).normal(size=2000)
    why = conditional(lambda X: X[:, 1], X, [-1.5, 2.25])
    assert "'tree'" in why.provenance.notes[0]
    np.testing.assert_allclose(why.values[0], [0.625, 0.625], atol=0.15)


@pytest.mark.parametrize("sampler", ["gaussian", "copula"])
def test_a_singular_covariance_is_shrunk_with_a_note(sampler):
    X = gaussian(400, 1)[:, [0, 0]]
    why = conditional(lambda X: X[:, 0], X, X[:3], sampler=sampler)
    assert "singular" in why.provenance.notes[0]
    np.testing.assert_allclose(why.values[:, 0], why.values[:, 1], atol=0.02)
    wide = gaussian(4, 6)
    why = conditional(lambda X: X[:, 0], wide, wide[:1], sampler=sampler)
    assert "singular" in why.provenance.notes[0]
    assert np.isfinite(why.values).all()


def test_a_gap_in_the_explained_row_says_nothing_of_the_rest():
    X = gaussian(300, 2)
    why = conditional(lambda X: X[:, 0], X, [1.0, np.nan], sampler="gaussian")
    np.testing.assert_allclose(why.values[0], [1 - X[:, 0].mean(), 0], atol=1e-12)


def test_a_group_is_conditioned_on_as_one():
    X = gaussian(300)
    groups = {"ends": [0, 3], "middle": [1, 2]}
    why = conditional(lambda X: X @ SLOPES, X, ROW, sampler="gaussian", groups=groups)
    scores, worth = X @ SLOPES, []
    for known in ([], [0, 3], [1, 2], [0, 1, 2, 3]):
        fit = np.linalg.lstsq(np.c_[np.ones(300), X[:, known]], scores, rcond=None)[0]
        worth.append(np.r_[1, ROW[0, known]] @ fit)
    np.testing.assert_allclose(why.values, shapley_of_game(np.array([worth])), atol=1e-10)


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
def test_a_normal_score_gets_the_cell_at_its_quantile(count):
    scores = np.append(3 * np.random.default_rng(0).normal(size=3000), [-40, 0, 40])[None]
    expected = np.minimum(np.floor(stats.norm.cdf(scores) * count), count - 1)
    to_cells(scores, np.array([1]), np.arange(2.0 * count).reshape(2, -1), guide_table(count))
    assert np.array_equal(scores, count + expected)
