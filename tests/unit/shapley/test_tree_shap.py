import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import brute_force_shapley
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf
from whyfit._predictor.bound import BoundModel
from whyfit._shapley import kept
from whyfit._shapley.tree_shap import game, interventional_masks, prepared


@pytest.fixture(scope="module")
def data():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    return X, X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3]


@pytest.fixture(scope="module")
def booster(data):
    return HistGradientBoostingRegressor(max_iter=8).fit(*data)


@pytest.fixture(scope="module")
def forest(data):
    return RandomForestRegressor(3, random_state=0).fit(*data)


def staircase(depth):
    """A tree that peels off one row at each level, so that its last path tests every column."""
    X = np.vstack([np.eye(depth), np.zeros(depth)])
    y = np.append(np.random.default_rng(0).uniform(1, 2, depth) * (-1) ** np.arange(depth), 0.0)
    model = DecisionTreeRegressor(random_state=0).fit(X, y)
    assert model.get_depth() == depth
    return model, X


@pytest.mark.parametrize("removal", ["tree_path", "interventional"])
@pytest.mark.parametrize("depth", [50, 200])
def test_deep_trees_add_up_to_the_prediction(depth, removal):
    model, X = staircase(depth)
    rows = np.vstack([X[-3:], np.random.default_rng(1).random((5, depth)) < 0.03])
    why = wf.shapley(wf.Predictor(model, X), rows, removal=removal, method="tree")
    assert why.provenance.exact
    assert_allclose(why.values.sum(axis=1) + why.baseline, model.predict(rows), rtol=0, atol=1e-11)


def test_a_conjunction_of_200_columns_is_shared_equally():
    X = np.vstack([1 - np.eye(200), np.ones(200)])
    p = wf.Predictor(DecisionTreeRegressor().fit(X, X.all(axis=1)), X)
    options = {"background": np.zeros((1, 200)), "method": "tree"}
    assert_allclose(wf.shapley(p, X[-1:], **options).values, 1 / 200, rtol=1e-11)
    pairs = wf.interactions(p, X[-1:], **options).values[0]
    assert_allclose(pairs[~np.eye(200, dtype=bool)], 1 / 199 / 2, rtol=1e-11)


def test_tree_path_values_at_depth_200_match_the_sum_over_coalition_sizes():
    X = np.vstack([1 - np.eye(200), np.ones(200)])
    model = DecisionTreeRegressor().fit(X, X.all(axis=1))
    why = wf.shapley(wf.Predictor(model, X), X[-1:], removal="tree_path")
    order = model.tree_.feature[model.tree_.feature >= 0]
    shares = np.arange(200, 0, -1) / np.arange(201, 1, -1)
    for level in (0, 100, 199):
        # means[s]: the product of the shares of s other columns, averaged over all choices of them.
        means = np.ones(1)
        for count, share in enumerate(np.delete(shares, level), 1):
            chosen = np.arange(count + 1) / count
            means = (1 - chosen) * np.append(means, 0) + chosen * share * np.append(0, means)
        assert why.values[0, order[level]] == pytest.approx(
            (1 - shares[level]) * means.mean(), rel=1e-10
        )


def test_a_background_of_1000_rows_is_used_whole(data, booster, forest):
    X = data[0]
    for model in (booster, forest):
        why = wf.shapley(wf.Predictor(model, X[:50]), X[:2], background=X, method="tree")
        assert why.provenance.background_size == 1000 and why.provenance.exact
        assert_allclose(why.baseline, model.predict(X).mean(), atol=1e-13)
        assert_allclose(why.values, brute_force_shapley(model.predict, X[:2], X), atol=1e-12)


def test_a_costly_default_background_is_sampled_and_says_so(data, forest, monkeypatch):
    monkeypatch.setattr(prepared, "_AFFORDABLE_CYCLES", 1)
    monkeypatch.setattr(interventional_masks, "LONGEST", 0)
    X, p = data[0], wf.Predictor(forest, data[0])
    why = wf.shapley(p, X[:40], method="tree")
    assert why.provenance.background_size == 100 and not why.provenance.exact
    assert "random sample of 100" in why.provenance.notes[0] and (why.std_error > 0).all()
    alone = wf.shapley(wf.Predictor(forest, X), X[[7]], method="tree")
    assert_array_equal(alone.values, why[7].values)
    assert_array_equal(alone.std_error, why[7].std_error)
    assert wf.shapley(p, X[:1], background=X, method="tree").provenance.exact


@pytest.mark.parametrize("explain", [wf.shapley, wf.interactions])
@pytest.mark.parametrize("longest", [interventional_masks.LONGEST, 0], ids=["masks", "pair_walk"])
def test_standard_errors_match_the_spread_of_samples(data, booster, explain, longest, monkeypatch):
    monkeypatch.setattr(interventional_masks, "LONGEST", longest)
    X = data[0][np.argsort(data[1])][::4]  # sorted, which folds taken in order would suffer from
    p, rows = wf.Predictor(booster, X), data[0][:4]
    # The variance of a sample's mean is known exactly from each background row's own values.
    one_by_one = [explain(p, rows, background=row[None]).values for row in X]
    actual = np.var(one_by_one, axis=0, ddof=1).mean() / 95 * (1 - 95 / len(X))
    runs = [explain(p, rows, background=95, random_state=seed) for seed in range(100)]
    widened = (stats.t.ppf(0.975, 11 if longest else 31) / stats.norm.ppf(0.975)) ** 2
    assert np.mean([run.std_error**2 for run in runs]) / widened == pytest.approx(actual, rel=0.1)


def test_a_used_predictor_answers_like_a_new_one(data, booster):
    X, used = data[0], wf.Predictor(booster, data[0])
    changed = X[:20].copy()
    for _ in range(2):
        for options in (
            {},
            {"background": changed},
            {"background": 20},
            {"background": 20, "random_state": 1},
            {"groups": {"ab": [0, 1]}},
            {"groups": {"ab": [0, 2]}},
            {"removal": "tree_path"},
        ):
            fresh = wf.shapley(wf.Predictor(booster, X), X[:3], **options)
            assert_array_equal(wf.shapley(used, X[:3], **options).values, fresh.values)
        changed += 1
    assert 0 < len(kept._kept(used._bound)) <= kept._MOST_KEPT


@pytest.mark.parametrize("background", [None, 20])
def test_rows_one_at_a_time_on_several_threads_get_the_values_of_a_batch(data, booster, background):
    X, p = data[0][:120], wf.Predictor(booster, data[0])
    together = wf.shapley(p, X, background=background)
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda row: wf.shapley(p, row[None], background=background), X))
    assert_array_equal(np.vstack([why.values for why in alone]), together.values)
    assert_array_equal(np.vstack([why.std_error for why in alone]), together.std_error)


def test_a_second_call_sends_only_its_own_rows_to_the_model(data, booster):
    X, p = data[0], wf.Predictor(booster, data[0])
    sent = [wf.shapley(p, X[:1], background=X[:100]).provenance.evaluations for _ in range(2)]
    assert sent[0] >= 101 and sent[1] == 1


def test_histograms_that_are_not_kept_give_the_same_values(data, booster, monkeypatch):
    X = data[0]
    held = wf.shapley(wf.Predictor(booster, X), X[:300])
    monkeypatch.setattr(prepared, "KEPT_BYTES", 0)
    with wf.settings(memory="256KB"):
        assert_array_equal(wf.shapley(wf.Predictor(booster, X), X[:300]).values, held.values)


@pytest.mark.parametrize("wrong_on", ["rows", "background"])
def test_trees_that_miss_the_model_are_refused(data, booster, wrong_on, monkeypatch):
    X, read = data[0], BoundModel.read_structure
    high, low = X[X[:, 3] > 1][:5], X[X[:, 3] < 1][:5]

    def misread(model, *asked):
        right = read(model, *asked)
        inputs = replace(right.inputs, of=lambda x: np.where(x[:, [3]] > 1, -x, x))
        return replace(right, inputs=inputs)

    monkeypatch.setattr(BoundModel, "read_structure", misread)
    rows, background = (high, low) if wrong_on == "rows" else (low, high)
    p = wf.Predictor(booster, X)
    with pytest.raises(ValueError, match="misses its own predictions"):
        wf.shapley(p, rows, background=background, method="tree")
    why = wf.shapley(p, rows, background=background)
    assert "black box" in why.provenance.notes[0]
    assert_allclose(why.values, brute_force_shapley(booster.predict, rows, background), atol=1e-12)


@pytest.mark.parametrize("removal", ["tree_path", "interventional"])
def test_a_tree_that_never_splits_gives_zeros(data, removal):
    p = wf.Predictor(DecisionTreeRegressor().fit(data[0], np.full(1000, 3.0)), data[0])
    why = wf.interactions(p, data[0][:2], removal=removal, method="tree")
    assert not why.values.any() and why.baseline.tolist() == [3.0, 3.0]


def test_rows_stream_through_the_memory_setting(data, booster):
    p, rows = wf.Predictor(booster, data[0]), np.tile(data[0], (50, 1))
    wf.shapley(p, rows[:1])
    with wf.settings(memory="1MB"):
        tracemalloc.start()
        wf.shapley(p, rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    # The rows as read, the values and their errors; then the predictions and baselines.
    assert peak < 3 * rows.nbytes + 16 * len(rows) + 2**20


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_leaves_the_remaining_tasks_undone(request):
    # Python swallows an interrupt that lands in the finaliser of some other test's garbage.
    gc.disable()
    request.addfinalizer(gc.enable)
    started, calls = [], itertools.count()

    def add(columns, paired, totals):
        started.append(columns.shape[1])
        if next(calls) == 20:  # by when the main thread is only waiting
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)

    # A run in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    part = game.Part(add, game._CYCLES_PER_TASK / 10)
    with wf.settings(threads=2), pytest.raises(KeyboardInterrupt):
        game.TreeGame(1, [part], np.ones(1, int), 1).sums(np.zeros((1000, 1)), False)
    assert max(started) <= 10 and len(started) < 80


def test_the_kernels_are_right_on_a_cpu_without_vector_extensions():
    tests = Path(__file__).parents[2]
    script = "from unit.shapley.test_tree_kernels import check_every_kernel; check_every_kernel()"
    path = os.pathsep.join([str(tests), *sys.path])
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": path}
    environment["NUMBA_CPU_FEATURES"] = ""
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
