"""Routes that play the game, against brute force and closed forms."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import brute_force_shapley, coalition_values, shapley_of_game
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import whyfit as wf
from whyfit._shapley.gaussian_process import OddProcess
from whyfit._shapley.kernel_shap import KernelSHAP, draw_design

DATA = np.random.default_rng(0).normal(size=(400, 20))


def tangled(X):
    return np.tanh(X[:, :6].sum(axis=1)) + X[:, 0] * X[:, 1] * X[:, 2] + X.max(axis=1)


def product(X):
    return np.prod(1 + 0.5 * np.tanh(X) / np.sqrt(1 + np.arange(X.shape[1])), axis=1)


def values_of_product(rows, background):
    """A product's Shapley values are integrals of polynomials, whatever the number of players."""
    own, other = (
        1 + 0.5 * np.tanh(X) / np.sqrt(1 + np.arange(X.shape[1])) for X in (rows, background)
    )
    change = own[:, None] - other
    nodes, weights = np.polynomial.legendre.leggauss(rows.shape[1])
    mixed = other + (nodes[:, None, None, None] + 1) / 2 * change
    return np.tensordot(weights / 2, mixed.prod(3, keepdims=True) / mixed * change, 1).mean(axis=1)


def covered(why, exact):
    return np.abs(why.values - exact) <= 1.96 * why.std_error


@given(st.integers(1, 7), st.integers(1, 15), st.integers(0, 99))
def test_all_coalitions_give_the_definition(players, size, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.integers(0, 3, (size + 2, players)) / 2, rng.normal(size=players)
    p = wf.Predictor(lambda X: np.sin(X @ weights) + X.prod(axis=1), X[2:])
    why = wf.shapley(p, X[:2], method="exact")
    np.testing.assert_allclose(why.values, brute_force_shapley(p.model, X[:2], X[2:]), atol=1e-12)


@pytest.mark.parametrize("players", [5, 6, 11])
def test_the_regression_on_every_pair_is_exact(players):
    X = DATA[:, :players]
    game = coalition_values(tangled, X[:1], X[1:4])[0]
    plan = KernelSHAP(players, 2**players, 0, 1)
    worth = game[plan.coalitions @ 2 ** np.arange(players)]
    (values,), variance = plan.estimate(
        worth[None], game[-1:] - game[0], np.zeros((1, players), bool)
    )
    np.testing.assert_allclose(values, brute_force_shapley(tangled, X[:1], X[1:4])[0], atol=1e-11)
    assert not variance.any()


@given(st.integers(3, 40), st.integers(0, 300), st.integers(0, 99))
def test_a_design_repeats_no_coalition_and_grows_by_adding(players, extra, seed):
    budget = KernelSHAP.minimum_budget(players) + extra
    small, large = (draw_design(players, size, seed).present for size in (budget, 2 * budget))
    both = np.vstack([small, ~small])
    assert len(np.unique(both, axis=0)) == len(both) == min(budget // 2 * 2, 2**players) - 2
    np.testing.assert_array_equal(large[: len(small)], small)


@pytest.mark.parametrize(
    ("method", "budget"), [("kernel", 44), ("kernel", 300), ("permutation", 78)]
)
def test_pairing_is_exact_for_twenty_effects_and_their_products(method, budget):
    slopes = np.linspace(1, 3, 20)
    p = wf.Predictor(lambda X: X @ slopes + (X**2).sum(axis=1) + X[:, 0] * X[:, 1], DATA[:9])
    row, background = DATA[10], DATA[:9]
    expected = (row - background.mean(axis=0)) * slopes + row**2 - (background**2).mean(axis=0)
    expected[:2] += brute_force_shapley(lambda X: X.prod(1), row[None, :2], background[:, :2])[0]
    why = wf.shapley(p, row, method=method, budget=budget)
    np.testing.assert_allclose(why.values[0], expected, atol=1e-9)
    assert why.std_error.max() < 1e-9


def test_the_process_on_every_pair_gives_the_definition():
    game = np.random.default_rng(1).normal(size=64)
    masks = np.arange(63, 31, -1)
    signs, odd = (
        2.0 * (masks[:, None] >> np.arange(6) & 1) - 1,
        (game[masks] - game[63 - masks]) / 2,
    )
    relevance, nothing = np.linspace(0.5, 0.8, 6), np.zeros((6, 0))
    (values,), _ = OddProcess(32).estimate(signs, odd[None], np.zeros(32), relevance[None], nothing)
    # The jitter of 1e-5 keeps it from interpolating exactly.
    np.testing.assert_allclose(values, shapley_of_game(game[None])[0], atol=1e-4)


@pytest.mark.parametrize("fits", [1, 4000], ids=["all pairs in the process", "some"])
def test_games_fitted_together_get_what_each_gets_alone(fits):
    plan, idle = KernelSHAP(12, 260, 0, fits), np.zeros((12, 12), bool)
    idle[2, 4] = idle[5, 4] = idle[7, :10] = idle[8] = True
    rows, others = DATA[:12, :12], np.where(idle, DATA[:12, :12], DATA[12:24, :12])
    worth = np.array(
        [tangled(np.where(plan.coalitions, *two)) for two in zip(rows, others, strict=True)]
    )
    gains = tangled(rows) - tangled(others)
    alone = [plan.estimate(worth[[at]], gains[[at]], idle[[at]]) for at in range(12)]
    np.testing.assert_allclose(plan.estimate(worth, gains, idle), np.hstack(alone), atol=1e-8)


def test_a_faint_interaction_leaves_a_faint_error():
    p = wf.Predictor(lambda X: X.sum(axis=1) + 1e-6 * product(X), DATA[:1])
    expected = DATA[1:3] - DATA[0] + 1e-6 * values_of_product(DATA[1:3], DATA[:1])
    assert np.abs(wf.shapley(p, DATA[1:3], budget=300).values - expected).max() < 1e-8


@pytest.mark.parametrize("budget", [400, 2400])
def test_higher_order_terms_cut_the_error_of_a_linear_fit(budget):
    def model(X):
        return product(X[:, :8]) + X[:, 8:].sum(axis=1) / 20

    row, other = DATA[0], DATA[1]
    exact = np.r_[values_of_product(row[None, :8], other[None, :8])[0], (row - other)[8:] / 20]
    errors = []
    for fits in (None, 60):
        plan = KernelSHAP(20, budget, 0, fits)
        worth = model(np.where(plan.coalitions, row, other))
        found, _ = plan.estimate(worth[None], exact.sum(keepdims=True), np.zeros((1, 20), bool))
        errors.append(np.linalg.norm(found - exact))
    assert errors[1] < errors[0] / 3


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 100, "background": DATA[:8]},
        {"budget": 256, "background": DATA[:3]},
        {"budget": 200, "background": DATA[:8], "method": "permutation"},
        {"budget": 100, "background": 40},
        {"budget": 100, "background": 380},
        {"budget": 100, "background": 40, "method": "permutation"},
    ],
    ids=lambda options: " ".join(str(np.shape(value) or value) for value in options.values()),
)
def test_error_bars_cover_the_exact_values(options):
    p, rows = wf.Predictor(product, DATA), DATA[-25:]
    whole = DATA if isinstance(options["background"], int) else options["background"]
    hits = [
        covered(wf.shapley(p, row, random_state=seed, **options), exact)
        for seed, (row, exact) in enumerate(zip(rows, values_of_product(rows, whole), strict=True))
    ]
    assert 0.9 <= np.mean(hits) <= 0.99


def test_error_bars_of_all_coalitions_cover_a_sampled_background():
    X = DATA[:, :5]
    p, exact = wf.Predictor(tangled, X), brute_force_shapley(tangled, X[:4], X)
    runs = (wf.shapley(p, X[:4], background=100, random_state=seed) for seed in range(60))
    assert 0.9 <= np.mean([covered(why, exact) for why in runs]) <= 0.99


@pytest.mark.parametrize("method", ["exact", "kernel", "permutation"])
def test_a_group_is_one_player(method):
    X, members = DATA[:12, :9], [[0, 3], [1], [2, 7, 8], [4], [5], [6]]
    groups, budget = {"a": [3, 0], "b": [2, 7, 8]}, None if method == "exact" else 50
    why = wf.shapley(wf.Predictor(tangled, X), X[:2], method=method, groups=groups, budget=budget)
    assert why.features == ("a", "x1", "b", "x4", "x5", "x6")
    exact = brute_force_shapley(tangled, X[:2], X, members)
    assert (np.abs(why.values - exact) <= 1e-12 + 4 * why.std_error).all()
    assert why.std_error.max() < 0.05


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model", [LogisticRegression(), GradientBoostingClassifier(n_estimators=8)], ids=type
)
def test_a_readable_model_plays_its_own_game_without_being_called(model, classes):
    X = np.column_stack([DATA[:150, :6], np.zeros(150)])
    model.fit(X, np.argsort(tangled(X)).argsort() * classes // 150)
    rows, background = X[:3] + 0.1, X[3:20]
    p = wf.Predictor(model, background, units="probability", label=1)
    hidden = wf.Predictor(lambda X: model.predict_proba(X)[:, 1], background)
    why = wf.shapley(p, rows)
    assert why.provenance.algorithm == "exact"
    assert why.provenance.evaluations < 100
    exact = brute_force_shapley(hidden.model, rows, background)
    np.testing.assert_allclose(why.values, exact, atol=1e-12)
    walks = [wf.shapley(q, rows, method="permutation", budget=50).values for q in (p, hidden)]
    np.testing.assert_allclose(*walks, atol=1e-12)
    assert not wf.shapley(p, rows, budget=50).values[:, -1].any()


@pytest.mark.parametrize("players", [1, 2, 5])
def test_interactions_are_second_differences_of_the_game(players):
    X = DATA[:7, :players]
    p = wf.Predictor(lambda X: np.sin(X.sum(axis=1)) + X.prod(axis=1), X)
    game, expected = coalition_values(p.model, X[:2], X), np.zeros((2, players, players))
    for (i, j), mask in itertools.product(
        itertools.permutations(range(players), 2), range(2**players)
    ):
        if not mask & (1 << i | 1 << j):
            change = game[:, [mask | 1 << i | 1 << j, mask | 1 << i, mask | 1 << j, mask]]
            weight = 2 * (players - 1) * math.comb(players - 2, mask.bit_count())
            expected[:, i, j] += change @ [1, -1, -1, 1] / weight
    own = brute_force_shapley(p.model, X[:2], X) - expected.sum(axis=2)
    expected += own[:, :, None] * np.eye(players)
    np.testing.assert_allclose(wf.interactions(p, X[:2]).values, expected, atol=1e-12)
