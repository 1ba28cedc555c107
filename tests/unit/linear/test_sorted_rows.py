import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

import whyfit as wf
from whyfit._linear.folds import splits_for


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("form", [np.asarray, scale, sparse.csr_array])
@pytest.mark.parametrize("shops", [5, 37])
def test_rows_sorted_by_category_are_shuffled_into_folds(shops, form):
    rng, shop = np.random.default_rng(0), np.arange(1500) * shops // 1500
    X = form(np.column_stack([np.eye(shops)[shop], rng.normal(size=1500)]))
    y = 3 * (-1.0) ** shop + rng.normal(size=1500)
    assert wf.LassoCV().fit(X, y).score(X, y) > 0.88
    assert wf.RidgeCV([0.1, 1e6], cv=5).fit(X, y).score(X, y) > 0.88
    assert wf.LogisticNetCV(alphas=8).fit(X, y > 0).loss_path_.mean(axis=-1).min() < 0.1


@pytest.mark.parametrize("cv", [2, 5])
def test_other_rows_keep_scikit_learns_consecutive_folds(cv):
    rng = np.random.default_rng(0)
    words = sparse.random_array((400, 3000), density=0.01, format="csr", random_state=0)
    series = np.column_stack([np.arange(400), np.arange(400) > 350, np.arange(400) % 7 == 0])
    for X in (words, series, np.eye(40)[rng.integers(0, 40, 400)]):
        np.testing.assert_equal(splits_for(cv, X, np.zeros(400)), list(KFold(cv).split(X)))
