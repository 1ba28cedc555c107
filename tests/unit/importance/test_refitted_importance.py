"""LOCO and PIMP against closed forms, plain refits, and their error rates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf
from whyfit._importance.pimp import adjusted


class LeastSquares(RegressorMixin, BaseEstimator):
    """Without scikit-learn's input checks, since these tests fit thousands."""

    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-9)[0]
        self.intercept_ = y.mean() - X.mean(axis=0) @ self.coef_
        return self

    def predict(self, X):
        return X @ self.coef_ + self.intercept_


def by_name(names):
    parts = [(OneHotEncoder() if name == "town" else StandardScaler(), [name]) for name in names]
    return make_pipeline(make_column_transformer(*parts), LinearRegression())


def test_loco_equals_refitting_a_pipeline_that_never_names_the_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.normal(size=90), "town": rng.choice(list("abc"), 90)})
    X["rooms"] = (X.area + rng.normal(size=90)).round().astype(int)
    y, weights = X.area + (X.town == "b") + rng.normal(size=90), rng.integers(1, 4, size=90)

    def loss(names):
        fit = {"linearregression__sample_weight": weights}
        answers = cross_val_predict(by_name(names), X[names], y, cv=KFold(3), params=fit)
        return np.average((answers - y) ** 2, weights=weights)

    p = wf.Predictor(by_name(X).fit(X, y), X)
    found = wf.loco(p, X, y, cv=KFold(3), sample_weight=weights)
    without = [loss([name for name in X if name != gone]) for gone in X]
    assert found.values == pytest.approx(np.array(without) - loss(list(X)), abs=1e-10)
    options = {"groups": {"size": ["area", "rooms"]}, "compare": "ratio", "sample_weight": weights}
    grouped = wf.loco(p, X, y, cv=KFold(3), **options)
    assert grouped.values[0] == pytest.approx(loss(["town"]) / loss(list(X)))


def test_loco_intervals_cover_the_variance_that_only_the_feature_explains():
    covered = []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 2)) @ np.array([[1, 0.6], [0, 0.8]])
        y = X @ [1, 0.5] + rng.normal(size=400)
        with wf.settings(threads=1):
            found = wf.loco(wf.Predictor(LeastSquares().fit(X, y), X), X, y, cv=3).details
        truth = 0.64 * np.array([1, 0.25])
        covered.append((found["low"] < truth) & (truth < found["high"]))
    assert 0.9 <= np.mean(covered) <= 0.985


@pytest.mark.parametrize("compare", ["difference", "ratio"])
def test_loco_intervals_cover_no_effect_for_useless_features(compare):
    covered, neutral = [], compare == "ratio"
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 8))
        y = 100 * (X[:, 0] + rng.normal(size=200))
        with wf.settings(threads=1):
            p = wf.Predictor(LeastSquares().fit(X, y), X)
            found = wf.loco(p, X, y, compare=compare).details
        assert found["low"][0] > neutral
        covered.append(((found["low"] < neutral) & (neutral < found["high"]))[1:])
    assert np.mean(covered) >= 0.95


@pytest.mark.parametrize("statistic", ["permutation", "model"])
def test_pimp_p_values_are_uniform_under_the_null(statistic):
    plain, corrected = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
        with wf.settings(threads=1):
            p = wf.Predictor(LeastSquares().fit(X, y), X)
            found = wf.pimp(p, X, y, statistic=statistic, n_refits=19, random_state=seed).details
        plain += list(found["p_value"])
        corrected.append(found["p_adjusted"].min())
    fifths = np.bincount((np.rint(np.array(plain) * 20).astype(int) - 1) // 4, minlength=5)
    assert stats.chisquare(fifths).pvalue > 0.01
    assert stats.binomtest(int(np.sum(np.array(corrected) <= 0.25)), 30, 0.25).pvalue > 0.01


def test_pimp_undoes_the_bias_of_impurity_towards_many_values():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=300), rng.normal(size=300)])
    y = X[:, 0] + rng.normal(size=300)
    p = wf.Predictor(DecisionTreeRegressor(max_leaf_nodes=40).fit(X, y), X)
    found = wf.pimp(p, X, y, statistic="model", n_refits=39)
    assert found.values[0] < found.values[1]
    assert found.details["p_adjusted"][0] == 1 / 40
    assert found.details["p_value"][1] > 0.5


def test_corrections_give_the_textbook_values():
    p_values = np.array([0.01, 0.04, 0.03, 0.005])
    assert adjusted(None, p_values, "holm") == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert adjusted(None, p_values, "fdr") == pytest.approx([0.02, 0.04, 0.04, 0.02])


def test_the_largest_statistic_holds_the_family_error_whichever_fit_is_real():
    fits = np.random.default_rng(0).exponential(size=(40, 6)) * [1, 1, 5, 0, 100, 0.01]
    smallest = [adjusted(np.roll(fits, at, 0), np.zeros(6), "max").min() for at in range(40)]
    assert (np.sort(smallest) >= np.arange(1, 41) / 40).all()
    assert np.sort(smallest)[:20] == pytest.approx(np.arange(1, 21) / 40)


def test_a_noisy_feature_does_not_hide_a_clear_effect_on_a_quiet_one():
    fits = np.random.default_rng(0).normal(size=(100, 5)) * [1, 1000, 1000, 1000, 0]
    fits[0, 0], fits[7, 4] = 20, 1
    assert adjusted(fits, np.zeros(5), "max")[0] == 0.01
