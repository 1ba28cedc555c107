"""The tree kernels against their definitions, on random trees."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coalition_values, shapley_of_game
from random_trees import (
    expected_scores,
    interactions_of_game,
    random_rows,
    random_trees,
    tree_path_game,
)

import whyfit as wf
from whyfit._shapley.tree_shap import (
    interventional_masks,
    interventional_tables,
    interventional_walk,
    path_dependent,
)
from whyfit._shapley.tree_shap.game import interventional_game, path_dependent_game
from whyfit._shapley.tree_shap.plan import make_plan, plans_by_score
from whyfit._trees import walk
from whyfit._trees.mixed import mixed_scores

seeds = st.integers(0, 2**32)


def draw(seed, *, empty=0.0):
    """Trees, rows, a background, and each input's player. Some players own several inputs."""
    rng = np.random.default_rng(seed)
    inputs = int(rng.integers(1, 8))
    players = np.unique(rng.integers(9, size=inputs), return_inverse=True)[1]
    trees = random_trees(rng, inputs, rng.integers(1, 4), rng.integers(0, 9), empty=empty)
    rows, background = (random_rows(rng, rng.choice([1, 5, 20]), inputs) for _ in range(2))
    return trees, rows, background, players


def force(patch, route):
    """Make every tree take one interventional kernel, by pricing the other out."""
    other = interventional_walk if route is interventional_masks else interventional_masks
    patch.setattr(other, "cost", lambda plan, *_: np.full(len(plan.heights), np.inf))


def assert_solves(game, rows, values):
    size = game.fold_sizes.sum()
    assert_allclose(game.sums(rows, False).sum(0).T / size, shapley_of_game(values), atol=1e-12)
    high, low = np.tril_indices(game.players, -1)
    indices = 2 * interactions_of_game(values)[:, high, low]
    both = np.hstack([shapley_of_game(values), indices])
    assert_allclose(game.sums(rows, True).sum(0).T / size, both, atol=1e-12)


@pytest.mark.parametrize("empty", [0.0, 0.5])
@given(seed=seeds)
def test_quadrature_solves_the_tree_path_game(empty, seed):
    trees, rows, _, players = draw(seed, empty=empty)
    plan = make_plan(path_dependent.gate_empty_splits(trees), players)
    values = tree_path_game(trees, rows, players)
    assert plan.mean == pytest.approx(values[0, 0], abs=1e-12)
    assert_solves(path_dependent_game(plan, players.max() + 1), rows, values)


@pytest.mark.parametrize("route", [interventional_masks, interventional_walk])
@given(seed=seeds, folded=st.booleans())
def test_both_kernels_solve_the_interventional_game(route, seed, folded):
    trees, rows, background, players = draw(seed)
    groups = [np.flatnonzero(players == player) for player in range(players.max() + 1)]
    values = coalition_values(lambda x: expected_scores(trees, x), rows, background, groups)
    with pytest.MonkeyPatch.context() as patch:
        force(patch, route)
        plan = make_plan(trees, players)
        game = interventional_game(plan, len(groups), background, seed if folded else None)
    assert_solves(game, rows, values)


@pytest.mark.parametrize("route", [interventional_masks, interventional_walk])
def test_many_rows_and_a_large_weighted_background_solve_the_game_too(route, monkeypatch):
    rng = np.random.default_rng(0)
    trees, rows, background = random_trees(rng, 3, 2, 5), *np.split(random_rows(rng, 430, 3), [140])
    force(monkeypatch, route)
    copies, plan = rng.integers(1, 4, len(background)), make_plan(trees, np.arange(3))
    game = interventional_game(plan, 3, background, weights=copies / 7)
    repeated = np.repeat(background, copies, axis=0)
    assert_solves(game, rows, coalition_values(lambda x: expected_scores(trees, x), rows, repeated))


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("route", [path_dependent, interventional_masks, interventional_walk])
def test_a_row_gets_the_same_bits_in_any_batch_and_on_any_threads(route, paired, monkeypatch):
    rng = np.random.default_rng(1)
    plan, rows = make_plan(random_trees(rng, 9, 70, 6), np.arange(9)), random_rows(rng, 230, 9)
    if route is path_dependent:
        game = path_dependent_game(plan, 9)
    else:
        force(monkeypatch, route)
        game = interventional_game(plan, 9, random_rows(rng, 24, 9), seed=0)
    with wf.settings(threads=1):
        whole = game.sums(rows, paired)
    with wf.settings(threads=3, memory="1MB"):
        assert_array_equal(game.sums(rows[::-1], paired), whole[:, :, ::-1])
    for row in (0, 77, 229):
        assert_array_equal(game.sums(rows[[row]], paired), whole[:, :, [row]])


@given(seed=seeds, folded=st.booleans())
def test_tables_solve_the_game_with_the_bits_of_a_batch(seed, folded):
    trees, rows, background, players = draw(seed)
    groups = [np.flatnonzero(players == player) for player in range(players.max() + 1)]
    values = coalition_values(lambda x: expected_scores(trees, x), rows[:4], background, groups)
    weights = None if folded else np.full(len(background), 0.3)
    plan, dealer = make_plan(trees, players), seed if folded else None
    with pytest.MonkeyPatch.context() as patch:
        force(patch, interventional_masks)
        game = interventional_game(plan, len(groups), background, dealer, weights)
    quick = game.tabulated(2**16)
    assert (quick.with_tables is not None) == plan.heights.any()
    assert_solves(quick, rows[:4], values)
    assert_array_equal(quick.sums(rows[:4], False), game.sums(rows, False)[:, :, :4])


@pytest.mark.parametrize(("seed", "weighted"), [(None, False), (None, True), (0, False)])
@pytest.mark.parametrize("room", [0, 40, 3000, 2**20])
def test_tables_of_any_size_give_the_same_bits(room, seed, weighted, monkeypatch):
    """Paths of up to eleven players, so that keys fill several words and many are absent."""
    rng = np.random.default_rng(2)
    plan, rows = make_plan(random_trees(rng, 30, 3, 11), np.arange(30)), random_rows(rng, 90, 30)
    force(monkeypatch, interventional_masks)
    game = interventional_game(plan, 30, rows[:60], seed, rng.random(60) if weighted else None)
    _, groups, histograms, rounder = game.counted
    tables = interventional_tables.tabulate(plan, np.concatenate(groups), histograms, rounder, room)
    assert tables.values.size <= room + 12 * plan.longest.max()
    totals = np.zeros((30, len(game.fold_sizes), len(rows)))
    interventional_tables.add(tables, rows.T, False, totals)
    assert_array_equal(totals.swapaxes(0, 1), game.sums(rows, False))


@given(seed=seeds)
def test_each_scores_plan_solves_its_game_without_the_splits_that_do_nothing(seed):
    rng = np.random.default_rng(seed)
    trees = random_trees(rng, 4, 5, rng.integers(0, 6), scores=3)
    trees = trees._replace(value=1.0 * (trees.value > 0.5))
    rows, background = np.split(random_rows(rng, 9, 4), [3])
    for score, plan in enumerate(plans_by_score(trees, np.arange(4))):
        twigs = plan.splits[(plan.splits["left"] < 0) & (plan.splits["right"] < 0)]
        assert (twigs["left_value"] != twigs["right_value"]).all()
        own = coalition_values(
            lambda x, at=score: expected_scores(trees, x)[:, at], rows, background
        )
        assert_solves(interventional_game(plan, 4, background), rows, own)
        assert plan.mean == pytest.approx(expected_scores(trees, rows, [False] * 4)[0, score])


@given(seed=seeds)
def test_the_walker_adds_up_the_leaves_that_rows_reach(seed):
    rng = np.random.default_rng(seed)
    trees = random_trees(rng, 4, 5, rng.integers(0, 7), scores=rng.integers(1, 4))
    rows = random_rows(rng, rng.choice([1, 30, 600]), 4)
    assert_allclose(walk.scores(trees, rows), expected_scores(trees, rows), atol=1e-13)


@given(seed=seeds)
def test_mixed_scores_are_those_of_the_mixed_rows(seed):
    rng = np.random.default_rng(seed)
    inputs, scores = rng.choice([1, 4, 70]), rng.choice([1, 3])
    trees = random_trees(rng, inputs, 4, rng.integers(0, 8), scores=scores)
    (row,), background = np.split(random_rows(rng, 4, inputs), [1])
    present = rng.random((rng.choice([1, 40, 1100]), inputs)) < 0.5
    mixtures = np.where(present[:, None], row, background).reshape(-1, inputs)
    expected = expected_scores(trees, mixtures).reshape(len(present), -1, scores)
    assert_allclose(mixed_scores(trees, row, background, present), expected, atol=1e-13)


def check_every_kernel():
    """For a process that compiles for another CPU."""
    for seed in range(5):
        test_quadrature_solves_the_tree_path_game.hypothesis.inner_test(0.2, seed)
        test_the_walker_adds_up_the_leaves_that_rows_reach.hypothesis.inner_test(seed)
        test_mixed_scores_are_those_of_the_mixed_rows.hypothesis.inner_test(seed)
        test_tables_solve_the_game_with_the_bits_of_a_batch.hypothesis.inner_test(seed, seed > 2)
        for route in (interventional_masks, interventional_walk):
            test_both_kernels_solve_the_interventional_game.hypothesis.inner_test(route, seed, True)
