"""A whole weight is that many copies of a row, and errors still cover under any weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import brute_force_shapley
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeClassifier

import whyfit as wf
from whyfit._shapley.tree_shap import interventional_masks

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 4))
SKEWED = np.exp(X[:, 0] + RNG.normal(size=len(X)))
FEW, COPIES = X[:45], RNG.integers(4, size=45)
REPEATED = np.repeat(FEW, COPIES, axis=0)


def formula(x):
    return x[:, 0] * x[:, 1] * np.tanh(x[:, 2]) + x[:, 0] + np.sin(x[:, 3])


@pytest.fixture(scope="module")
def models():
    y = formula(X)
    # Enough trees that no column matters only in rare rows, which any sample would miss.
    booster = HistGradientBoostingRegressor(max_iter=25, learning_rate=0.3, max_leaf_nodes=12)
    return {
        "linear": (LinearRegression().fit(X, y), None),
        "masks": (booster.fit(X, y), None),
        "walk": (booster, None),
        "black box": (formula, None),
        "linked terms": (LogisticRegression().fit(X, y > 0), "probability"),
        "linked trees": (
            HistGradientBoostingRegressor(loss="poisson", max_iter=5).fit(X, y**2),
            "prediction",
        ),
    }


@pytest.fixture(params=["linear", "masks", "walk", "black box", "linked terms", "linked trees"])
def predictor(request, models, monkeypatch):
    if request.param == "walk":
        monkeypatch.setattr(interventional_masks, "LONGEST", 0)
    model, units = models[request.param]
    return lambda data, w=None: wf.Predictor(model, data, units=units, sample_weight=w)


@pytest.mark.parametrize("scale", [1, 1e-7])
def test_whole_weights_equal_repeated_rows(predictor, scale):
    p, rows = predictor(FEW, scale * COPIES), X[-3:]
    why, repeated = wf.shapley(p, rows), wf.shapley(predictor(REPEATED), rows)
    assert why.provenance.exact and not why.std_error.any()
    assert_allclose(why.values, brute_force_shapley(p.predict, rows, REPEATED), atol=1e-12)
    assert_allclose(why.baseline, p.predict(REPEATED).mean(), atol=1e-12)
    assert_array_equal(why._typical, repeated._typical)
    assert_allclose(why._average, REPEATED.mean(axis=0))
    pairs = wf.interactions(predictor(REPEATED), rows)
    assert_allclose(wf.interactions(p, rows).values, pairs.values, atol=1e-12)


def test_a_table_given_as_the_background_is_not_weighted(predictor):
    p = predictor(FEW, 1 + COPIES)
    wf.shapley(p, X[-1:])  # which the predictor remembers
    why = wf.shapley(p, X[-1:], background=FEW)
    assert_allclose(why.values, brute_force_shapley(p.predict, X[-1:], FEW), atol=1e-12)


def test_errors_of_a_sample_cover_under_skewed_weights(predictor):
    p, rows = predictor(X, SKEWED), X[-3:]
    truth = wf.shapley(p, rows)
    assert truth.provenance.exact
    runs = [wf.shapley(p, rows, background=96, random_state=seed) for seed in range(40)]
    hits = [abs(why.values - truth.values) <= 1.96 * why.std_error for why in runs]
    assert 0.9 <= np.mean(hits) <= 0.995


@pytest.mark.parametrize("method", ["kernel", "permutation"])
def test_sampled_coalitions_cover_on_a_whole_weighted_background(method):
    data = np.random.default_rng(1).normal(size=(30, 8))
    p = wf.Predictor(
        lambda x: np.tanh(x @ np.linspace(0.2, 1, 8)), data, sample_weight=np.exp(1.5 * data[:, 7])
    )
    truth = wf.shapley(p, data[:3]).values
    runs = [wf.shapley(p, data[:3], method=method, budget=160, random_state=s) for s in range(25)]
    assert 0.9 <= np.mean([abs(w.values - truth) <= 1.96 * w.std_error for w in runs]) <= 0.995


def test_a_balanced_sample_follows_the_weights():
    data = np.random.default_rng(2).normal(size=(4000, 10))
    weights = np.exp(data[:, 0])
    p = wf.Predictor(lambda x: x.sum(axis=1), data, sample_weight=weights)
    truth = data[0] - np.average(data, axis=0, weights=weights)
    runs = [wf.shapley(p, data[0], random_state=seed) for seed in range(10)]
    assert runs[0].provenance.background_size == 128
    # A plain sample would miss by 128 ** -0.5 = 0.088.
    assert np.sqrt(np.mean([(why.values - truth) ** 2 for why in runs])) < 0.045
    assert np.mean([abs(w.values - truth) <= 1.96 * w.std_error for w in runs]) >= 0.9


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_cover_when_reference_rows_come_in_sorted_clusters(models, weighted):
    noise = np.random.default_rng(3).normal(size=(600, 4)) / 20
    data = np.repeat(X[:20], 30, axis=0) + noise
    weights = np.repeat(SKEWED[:20], 30) if weighted else None
    p = wf.Predictor(models["masks"][0], data, sample_weight=weights)
    truth = wf.shapley(p, X[-3:]).values
    runs = [wf.shapley(p, X[-3:], background=96, random_state=seed) for seed in range(60)]
    assert 0.9 <= np.mean([abs(w.values - truth) <= 1.96 * w.std_error for w in runs]) <= 0.99


@pytest.mark.parametrize("sampler", ["gaussian", "copula", "tree", "neighbors"])
def test_conditional_samplers_learn_the_weighted_distribution(sampler):
    # Weighting turns independent columns into ones with means of 0.5 and a correlation of 0.6.
    data = np.random.default_rng(4).normal(size=(4000, 2)) * 1.5
    a, b = (data - 0.5).T
    weights = np.exp((data**2).sum(axis=1) / 4.5 - (a * a - 1.2 * a * b + b * b) / 1.28)
    p = wf.Predictor(lambda x: x[:, 0], data, sample_weight=weights)
    why = wf.shapley(p, [[0.5, 1.5]], removal="conditional", sampler=sampler)
    assert (abs(why.values - [-0.3, 0.3]) <= 2.5 * why.std_error).all()
    assert why.std_error.max() < 0.1


def test_integrated_gradients_average_by_weight():
    network = MLPRegressor(hidden_layer_sizes=4, activation="tanh", solver="lbfgs", random_state=0)
    network.set_params(tol=0.1).fit(X[:200], formula(X[:200]))
    why = wf.integrated_gradients(wf.Predictor(network, FEW, sample_weight=COPIES), X[-2:])
    repeated = wf.integrated_gradients(wf.Predictor(network, FEW), X[-2:], background=REPEATED)
    assert_allclose(why.values, repeated.values, atol=1e-12)
    assert_allclose(why.baseline, network.predict(REPEATED).mean())


def test_training_counts_ignore_the_predictors_weights():
    tree = DecisionTreeClassifier(max_depth=3).fit(X, formula(X) > 0)
    plain, weighted = (wf.Predictor(tree, X, sample_weight=w) for w in (None, SKEWED))
    values = [wf.shapley(p, X[:3], removal="tree_path").values for p in (plain, weighted)]
    assert_array_equal(*values)


def test_the_typical_level_goes_by_weight_but_is_quoted_only_if_enough_rows_have_it():
    frame = pd.DataFrame({"town": ["Leeds"] * 30 + ["York"] * 10 + ["Hull"]})

    def typical(york, hull):
        weights = [1] * 30 + [york] * 10 + [hull]
        p = wf.Predictor(lambda t: 1.0 * (t["town"] == "York"), frame, sample_weight=weights)
        why = wf.shapley(p, frame[:1])
        return None if np.isnan(cell := why._typical[0]) else why._rows.schema.columns[0].show(cell)

    assert [typical(1, 1), typical(4, 1), typical(1, 500)] == ["Leeds", "York", None]


def test_auto_groups_follow_the_weights():
    data = X[:, :3].copy()
    data[:300, 1] = data[:300, 0]

    def features(weights):
        p = wf.Predictor(lambda x: x[:, 0], data, sample_weight=weights)
        return wf.shapley(p, data[0], groups="auto").features

    assert features(None) == ("x0", "x1", "x2")
    assert features(np.where(np.arange(len(X)) < 300, 50, 1)) == ("x0 + x1", "x2")
    assert features(np.where(np.arange(len(X)) >= len(X) - 2, 1e4, 1)) == ("x0", "x1", "x2")


def test_dask_partitions_use_the_weights(models):
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(FEW, columns=list("abcd"))
    p = wf.Predictor(lambda t: formula(t.to_numpy()), frame, sample_weight=COPIES)
    values = wf.shapley(p, dd.from_pandas(frame[:4], npartitions=2)).compute()[list("abcd")]
    assert_allclose(values, brute_force_shapley(formula, FEW[:4], REPEATED), atol=1e-12)
