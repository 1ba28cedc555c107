"""The manual's conversion from glmnet, against coefficients that R's glmnet 4.1-6 gave.

glmnet(X, y, alpha=, lambda=, penalty.factor=c(0, 1, 2, 3), thresh=1e-20); the intercept is first.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import whyfit as wf

X, y = load_diabetes(return_X_y=True, scaled=False)
X, factors = X[:, :4], np.array([0, 1, 2, 3])
HABITS = {"standardize": True, "penalty_factor": factors / factors.mean()}


@pytest.mark.parametrize(
    ("mix", "expected"),
    [
        (1.0, [-130.895682, 0.398682431, 0, 7.71689517, 0.635483669]),
        (0.4, [-160.117103, 0.276252062, -4.96052141, 7.81179663, 1.05749456]),
        (0.0, [-176.995377, 0.208727604, -8.78544059, 7.90875178, 1.30275735]),
    ],
)
def test_gaussian(mix, expected):
    l1, l2 = 5 * mix, 5 * (1 - mix) / y.std()
    model = wf.ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), **HABITS).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-7)


def test_binomial():
    model = wf.LogisticNet(0.05, l1_ratio=0.4, **HABITS).fit(X, y > 140)
    expected = [-6.34144019, 0.0117634779, -0.144257216, 0.155481047, 0.0199998303]
    assert_allclose([*model.intercept_, *model.coef_[0]], expected, rtol=1e-7)
