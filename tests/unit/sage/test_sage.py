"""SAGE values against closed forms, and against brute force through the model's own predictions."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import metrics
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

RANDOM = np.random.default_rng(0)
ALL = RANDOM.normal(size=(700, 4)) @ np.linalg.cholesky(0.5 + 0.5 * np.eye(4)).T
SCORE = ALL[:, 0] + ALL[:, 1] * ALL[:, 2] + RANDOM.logistic(size=700) / 2
TARGETS = {
    "amount": SCORE,
    "two": SCORE > 0.5,
    "three": np.digitize(SCORE, [0, 1.2]),
    "count": RANDOM.poisson(np.exp(ALL[:, 0] / 2)),
}
TRAIN, TEST, DATA = slice(0, 600), slice(600, 700), ALL[:150]
MODELS = {
    "booster": (lambda: HistGradientBoostingRegressor(max_iter=8, max_depth=3), "amount"),
    "linear": (LinearRegression, "amount"),
    "poisson": (lambda: PoissonRegressor(alpha=0.01), "count"),
    "logistic": (LogisticRegression, "two"),
    "softmax": (LogisticRegression, "three"),
    "boosted classes": (lambda: GradientBoostingClassifier(n_estimators=8, random_state=0), "two"),
    "three boosted": (lambda: GradientBoostingClassifier(n_estimators=4, random_state=0), "three"),
    "forest": (lambda: RandomForestClassifier(4, max_depth=3, random_state=0), "three"),
    "no probabilities": (LinearSVC, "two"),
}


@functools.cache
def fitted(name):
    make, target = MODELS[name]
    return make().fit(ALL[TRAIN], TARGETS[target][TRAIN]), TARGETS[target][TEST]


def brute_force(predict, loss, X, data, members=None, data_weights=None):
    """The definition: every order's gains, with each mean taken over all of the data."""
    members = members or [[at] for at in range(X.shape[1])]

    @functools.cache
    def loss_of(known):
        mixed = np.tile(data, (len(X), 1, 1))
        for column in itertools.chain(*(members[at] for at in known)):
            mixed[:, :, column] = X[:, [column]]
        said = predict(mixed.reshape(-1, X.shape[1]))
        said = said.reshape(len(X), len(data), *said.shape[1:])
        return loss(np.average(said, axis=1, weights=data_weights))

    values = np.zeros(len(members))
    for order in itertools.permutations(range(len(members))):
        for at, player in enumerate(order):
            values[player] += loss_of(frozenset(order[:at])) - loss_of(frozenset(order[: at + 1]))
    return values / math.factorial(len(members))


def log_loss(y):
    return lambda chances: -np.log(chances[np.arange(len(y)), y.astype(int)]).mean()


CASES = {
    "booster": ("booster", None, "predict", lambda y: lambda m: np.mean((y - m) ** 2)),
    "mae": ("linear", "mae", "predict", lambda y: lambda m: np.mean(abs(y - m))),
    "deviance": (
        "poisson",
        None,
        "predict",
        lambda y: lambda m: metrics.mean_poisson_deviance(y, m),
    ),
    "logistic": ("logistic", None, "predict_proba", log_loss),
    "softmax": ("softmax", None, "predict_proba", log_loss),
    "boosted classes": ("boosted classes", None, "predict_proba", log_loss),
    "three boosted": ("three boosted", None, "predict_proba", log_loss),
    "forest": ("forest", None, "predict_proba", log_loss),
    "likeliest": (
        "softmax",
        "error",
        "predict_proba",
        lambda y: lambda m: np.mean(m.argmax(1) != y),
    ),
    "votes": ("no probabilities", None, "predict", lambda y: lambda m: np.mean((m > 0.5) != y)),
    "auc": (
        *("boosted classes", "auc", "predict_proba"),
        lambda y: lambda m: 1 - metrics.roc_auc_score(y, m[:, 1].round(11)),
    ),
    "one number": (
        *("booster", lambda y, m: np.std(y - m), "predict"),
        lambda y: lambda m: np.std(y - m),
    ),
}


@functools.cache
def case(name):
    kind, loss, method, oracle = CASES[name]
    model, y = fitted(kind)
    expected = brute_force(getattr(model, method), oracle(y), ALL[TEST], DATA)
    return functools.partial(wf.sage, wf.Predictor(model, DATA), ALL[TEST], y, loss=loss), expected


@pytest.mark.parametrize("name", CASES)
def test_all_coalitions_give_the_definition(name):
    sage, expected = case(name)
    found = sage()
    assert "all coalitions" in found.provenance.algorithm
    assert_allclose(found.values, expected, atol=1e-7)
    assert found.figures["loss_saved"] == pytest.approx(expected.sum(), abs=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_sampled_values_are_near_the_definition_and_add_up(name):
    sage, expected = case(name)
    found = sage(budget=1000)
    assert "paired orders" in found.provenance.algorithm
    assert (abs(found.values - expected) <= 1.5 * found.std_error + 1e-9).all()
    assert found.values.sum() == pytest.approx(expected.sum(), abs=1e-7)


def test_a_linear_model_gives_each_column_its_covariance_with_the_prediction():
    covariance, slopes = 0.6 + 0.4 * np.eye(6), np.array([2, 1, -1, 0.5, 0, 0])
    random = np.random.default_rng(1)
    data, X = random.multivariate_normal(np.zeros(6), covariance, (2, 4000))
    y = X @ slopes + random.normal(size=4000)
    found = wf.sage(wf.Predictor(lambda x: x @ slopes, data), X, y, budget=100)
    assert (abs(found.values - slopes * (covariance @ slopes)) <= 3 * found.std_error + 1e-12).all()
    assert found.std_error.max() < 0.2


def test_copies_of_a_column_share_its_credit():
    x, noise = np.random.default_rng(2).normal(size=(2, 300))
    X = np.column_stack([x, x])
    found = wf.sage(wf.Predictor(lambda x: x.sum(axis=1) / 2, X), X, x + noise)
    assert_allclose(found.values, (np.mean((x + noise - x.mean()) ** 2) - np.mean(noise**2)) / 2)


def test_few_draws_leave_no_bias_in_the_log_loss_of_rare_events():
    random = np.random.default_rng(3)
    data, X = random.normal(size=(2, 1500, 2))

    def chance(x):
        return special.expit(3 * x[:, 0] + x[:, 1] - 6)

    y = random.random(1500) < chance(X)
    p = wf.Predictor(chance, data, units="probability")
    expected = brute_force(chance, lambda m: metrics.log_loss(y, m), X, data)
    runs = np.array([wf.sage(p, X, y, budget=200, random_state=seed).values for seed in range(8)])
    assert_allclose(runs.mean(axis=0), expected, atol=0.01 * expected.sum())


def test_intervals_cover_the_population_and_count_customers_once():
    slopes, hits = np.array([1.0, 0.5]), []
    data = np.random.default_rng(4).normal(size=(200, 2))
    p = wf.Predictor(lambda x: x @ slopes, data - data.mean(axis=0))
    for seed in range(100):
        random, who = np.random.default_rng([5, seed]), np.arange(400) // 4
        X, noise = random.normal(size=(100, 2))[who], random.normal(size=100)[who]
        found = wf.sage(p, X, X @ slopes + noise, budget=24, cv_groups=who, random_state=seed)
        hits.append(abs(found.values - slopes**2) <= 1.96 * found.std_error)
    assert 0.91 <= np.mean(hits) <= 0.99


def test_groups_weights_and_the_threshold():
    (model, y), X = fitted("logistic"), ALL[TEST]
    ours, theirs = np.arange(100) % 3, 1 + np.arange(150) % 4
    p = wf.Predictor(model, DATA, sample_weight=theirs, threshold=0.3)
    found = wf.sage(p, X, y, loss="error", groups={"pair": [1, 2]}, sample_weight=ours)

    def errors(chances):
        return np.average((chances[:, 1] > 0.3) != y, weights=ours)

    expected = brute_force(model.predict_proba, errors, X, DATA, [[0], [1, 2], [3]], theirs)
    assert found.features == ("x0", "pair", "x3")
    assert_allclose(found.values, expected, atol=1e-9)
    assert "30%" in found.measure


def test_a_small_budget_plays_a_sample_and_still_adds_up():
    model, _ = fitted("boosted classes")
    p, y = wf.Predictor(model, DATA), TARGETS["two"]
    few, many = (wf.sage(p, ALL, y, budget=budget) for budget in (50, 500))
    assert "was played" in few.provenance.notes[-1]
    assert few.values.sum() == pytest.approx(many.values.sum())
    assert (abs(few.values - many.values) <= 3 * few.std_error + 1e-12).all()
    with pytest.raises(ValueError, match=r"budget=2 is too small.*at least 11"):
        wf.sage(p, ALL, y, budget=2)


def test_a_black_box_on_a_frame_keeps_to_its_budget_and_ignores_what_the_model_does():
    X = pd.DataFrame({"a": ALL[:, 0], "job": np.where(ALL[:, 1] > 0, "x", "y"), "idle": ALL[:, 2]})
    p = wf.Predictor(lambda x: x.a * (x.job == "x"), X[:300])
    found = wf.sage(p, X[300:], SCORE[300:], budget=80)
    assert found.provenance.evaluations <= 400 * 81 + 300
    assert abs(found.values[2]) < 1e-12 < found.values[0]


def test_threads_memory_and_the_route_change_nothing():
    model, y = fitted("booster")
    sage = functools.partial(wf.sage, X=ALL[TEST], y=y, budget=200, groups={"rest": [2, 3]})
    found = sage(wf.Predictor(model, DATA))
    with wf.settings(threads=2, memory="64KB"):
        assert_array_equal(sage(wf.Predictor(model, DATA)).values, found.values)
        called = sage(wf.Predictor(lambda x: model.predict(x), DATA))
    assert "tree paths" in found.provenance.algorithm
    assert_allclose(called.values, found.values, atol=1e-9)


def test_probabilities_of_zero_give_finite_values():
    y = TARGETS["two"]
    p = wf.Predictor(KNeighborsClassifier(3).fit(ALL[:80, :2], y[:80]), ALL[:80, :2])
    exact, sampled = (wf.sage(p, ALL[TEST, :2], y[TEST], budget=budget) for budget in (None, 100))
    assert (abs(exact.values - sampled.values) < sampled.std_error).all()


def test_a_constant_model_saves_nothing_and_the_result_is_kept(tmp_path):
    model = HistGradientBoostingRegressor(max_iter=1).fit(ALL, np.ones(700))
    assert not wf.sage(wf.Predictor(model, DATA), ALL[TEST], SCORE[TEST]).values.any()
    found = case("booster")[0]()
    found.save(tmp_path / "sage.json")
    assert repr(wf.load(tmp_path / "sage.json")) == repr(found)
