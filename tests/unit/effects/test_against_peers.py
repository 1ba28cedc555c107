import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import inspection
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

X, y = (part[:150] for part in load_diabetes(return_X_y=True))


@pytest.mark.parametrize(
    "model", [HistGradientBoostingRegressor(max_iter=15), KNeighborsRegressor()]
)
def test_partial_dependence_equals_scikit_learn_s(model):
    p = wf.Predictor(model.fit(X, y), X)
    theirs = inspection.partial_dependence(model, X, [2], grid_resolution=8, kind="both")
    ours = wf.partial_dependence(p, 2, grid=theirs["grid_values"][0])
    assert_allclose(ours.individual, theirs["individual"][0])
    theirs = inspection.partial_dependence(model, X, [2, 8], grid_resolution=4, method="brute")
    ours = wf.partial_dependence(p, (2, 8), grid=theirs["grid_values"])
    assert_allclose(ours.values, theirs["average"][0])


def test_the_surrogate_tree_equals_scikit_learn_s_on_few_distinct_values():
    r = np.random.default_rng(0)
    rows = r.integers(0, 20, (1000, 4)).astype(float)
    target = rows[:, 0] * rows[:, 1] + 10 * rows[:, 2] + r.normal(size=1000)
    fitted = np.random.default_rng(0).permutation(1000)[250:]
    theirs = DecisionTreeRegressor(max_leaf_nodes=8, min_samples_leaf=7)
    theirs.fit(rows[fitted], target[fitted])
    assert_allclose(
        wf.surrogate(rows, y=target).predict(rows[fitted]), theirs.predict(rows[fitted])
    )
