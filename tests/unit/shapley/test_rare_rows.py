"""Errors of a sampled background, where a column acts through a few of its rows."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf


def test_intervals_allow_for_a_rare_level_that_the_sample_lacks():
    """The sample does vary in the column, but only by a level that does little."""
    r = np.random.default_rng(0)
    X = np.column_stack([r.choice(3, 3000, p=[0.94, 0.05, 0.01]), r.integers(2, size=3000)])
    y = np.array([0, 0.01, 1])[X[:, 0]] + X[:, 1]
    p, row = wf.Predictor(DecisionTreeRegressor().fit(X, y), X), np.array([[0, 1]])
    exact = -(y - X[:, 1]).mean()
    each = [wf.shapley(p, row, background=100, random_state=seed) for seed in range(60)]
    held = [abs(one.values[0, 0] - exact) <= 1.96 * one.std_error[0, 0] for one in each]
    assert np.mean(held) >= 0.9
