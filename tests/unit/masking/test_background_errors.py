"""The errors of a small sample of the background, on every route that takes one."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf
from whyfit._masking.background import Background


def fitted(data):
    return wf.Predictor(LinearRegression().fit(data, data.sum(axis=1)), data)


@pytest.mark.parametrize("method", ["linear", "exact"])
def test_errors_cover_with_four_background_rows(method):
    data = np.random.default_rng(0).normal(size=(500, 5))
    p, truth = fitted(data), data[0] - data.mean(axis=0)
    runs = [wf.shapley(p, data[0], method=method, background=4, random_state=s) for s in range(100)]
    assert 0.92 <= np.mean([abs(w.values - truth) <= 1.96 * w.std_error for w in runs]) <= 0.99


@pytest.mark.parametrize("method", ["linear", "exact", "permutation"])
def test_a_value_is_not_called_certain_because_the_sample_missed_its_rare_rows(method):
    data = np.random.default_rng(0).normal(size=(500, 5))
    data[:, 3], data[:, 4] = np.arange(500) == 7, 1
    why = wf.shapley(fitted(data), data[0], method=method, background=10)
    assert why.values[0, 3] == pytest.approx(0, abs=1e-12)
    assert why.std_error[0, 3] > 1 / 500
    assert why.std_error[0, 4] == pytest.approx(0, abs=1e-12)
    assert any("rare values of 'x3'," in note for note in why.provenance.notes)


def tail_model(route):
    """The first column matters only in its top five rows, and the third not at all."""
    data = np.random.default_rng(0).normal(size=(500, 3))
    data[np.argsort(data[:, 0]), 1] = np.arange(500) % 2  # so that no split on the first mimics it
    cut = np.sort(data[:, 0])[-6]
    y = 50 * (data[:, 0] > cut) + (data[:, 1] > 0)
    if route == "linear":
        flags = [(Binarizer(threshold=cut), [0]), (Binarizer(), [1])]
        return make_pipeline(make_column_transformer(*flags), LinearRegression()).fit(data, y), data
    if route == "tree":
        return DecisionTreeRegressor(random_state=0).fit(data * [1, 1, 0], y), data
    return (lambda rows: 50.0 * (rows[:, 0] > cut) + (rows[:, 1] > 0)), data


@pytest.mark.parametrize("method", ["linear", "tree", "exact", "permutation"])
def test_a_column_that_matters_only_in_a_tail_that_the_sample_missed_has_an_error(method):
    model, data = tail_model(method)
    p, rows = wf.Predictor(model, data), data[np.argsort(data[:, 0])[[0, -1]]]
    runs = [wf.shapley(p, rows, method=method, background=40, random_state=s) for s in range(20)]
    assert sum(abs(why.values[0, 0]) < 1e-9 for why in runs) > 8
    for why in runs:
        assert (abs(why.values[:, 0] - [-0.5, 49.5]) < 1.96 * why.std_error[:, 0]).all()
        assert why.std_error[:, 0].max() < 5 and why.std_error[:, 2].max() < 1e-9


@pytest.mark.parametrize("method", ["tree", "exact"])
def test_so_has_its_interaction(method):
    data = np.random.default_rng(0).normal(size=(500, 3))
    data[np.argsort(data[:, 0]), 1] = np.arange(500) % 2
    y = (data[:, 1] > 0) * (1 + 50 * (data[:, 0] > np.sort(data[:, 0])[-9]))
    p = wf.Predictor(DecisionTreeRegressor(random_state=0).fit(data, y), data)
    truth, why = (wf.interactions(p, [0.0, 1, 0], method=method, background=b) for b in (data, 10))
    assert why.values[0, 0, 1] == pytest.approx(0, abs=1e-12)
    assert 0.01 < abs(truth.values[0, 0, 1]) < why.std_error[0, 0, 1] == why.std_error[0, 1, 0]
    assert why.std_error[0, 2] == pytest.approx(0, abs=1e-12)


def test_integrated_gradients_allow_for_rare_rows_too():
    data = np.random.default_rng(0).normal(size=(500, 4))
    data[:, 3] = np.arange(500) == 7
    network = MLPRegressor(
        hidden_layer_sizes=4, activation="identity", solver="lbfgs", random_state=0
    )
    p = wf.Predictor(network.fit(data, data.sum(axis=1)), data)
    why = wf.integrated_gradients(p, data[0], background=10)
    assert why.values[0, 3] == 0
    assert why.std_error[0, 3] > 1 / 500
    assert any("rare values of 'x3'," in note for note in why.provenance.notes)


@pytest.mark.parametrize("method", ["exact", "tree"])
def test_interactions_allow_for_rare_rows_too(method):
    data = np.random.default_rng(0).integers(3, size=(200, 4)).astype(float)
    data[:, 2], data[:, 3] = np.arange(200) % 50 == 7, 1
    tree = DecisionTreeRegressor().fit(data, data[:, 1] + data[:, 0] * (1 + 3 * data[:, 2]))
    p, row = wf.Predictor(tree, data), [0.0, 1, 0, 1]
    truth, why = (wf.interactions(p, row, method=method, background=b) for b in (data, 10))
    assert why.values[0, 0, 2] == pytest.approx(0, abs=1e-12)
    assert 0.01 < abs(truth.values[0, 0, 2]) < why.std_error[0, 0, 2] == why.std_error[0, 2, 0]
    assert why.std_error[0, 3] == pytest.approx(0, abs=1e-12)
    assert any("rare values of 'x2'," in note for note in why.provenance.notes)


def test_a_linear_model_is_sure_to_have_no_interactions_whatever_the_sample_missed():
    data = np.eye(500)[:, [7, 8]]
    why = wf.interactions(fitted(data), data[0], background=5)
    assert why.std_error[0].tolist() == [[np.inf, 0], [0, np.inf]]


def test_a_sample_of_weighted_rows_covers_their_weighted_mean():
    rows = np.random.default_rng(0).normal(size=(120, 1))
    weights = np.exp(rows[:, 0]) * (rows[:, 0] < 1.5)
    whole, truth = Background(rows, weights), weights @ rows / weights.sum()
    assert whole.mean(rows) == pytest.approx(truth)
    samples = [whole.sample(80, seed) for seed in range(400)]
    hits = [abs(s.mean(s.rows) - truth) <= 1.96 * s.std_error(s.rows) for s in samples]
    assert 0.92 <= np.mean(hits) <= 0.99
