"""A change of units by a power of two is exact, so it scales every figure or is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

_rng = np.random.default_rng(0)
TRAIN, X = _rng.normal(size=(2, 60, 2))
Y = 2 * X[:, 0] + _rng.normal(size=60)


class Plane(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.slopes_ = np.linalg.pinv(X) @ y
        return self

    def predict(self, X):
        return X @ self.slopes_


def mean_square(y, prediction):
    return np.mean((y - prediction) ** 2)


def figures(method, unit, **options):
    found = method(wf.Predictor(Plane().fit(X, unit * Y), TRAIN), X, unit * Y, **options)
    return np.array([found.values, found.std_error]), found.details.get("p_adjusted", 0)


METHODS = [
    (wf.permutation_importance, {}),
    (wf.loco, {}),
    (wf.sage, {}),
    (wf.pimp, {"n_refits": 19}),
]


@pytest.mark.parametrize(
    ("method", "options"), [*METHODS, (wf.permutation_importance, {"loss": mean_square})]
)
@pytest.mark.parametrize("unit", [2.0**498, 2.0**-400])
def test_a_squared_loss_goes_with_the_square_of_the_unit(method, options, unit):
    (plain, chances), (scaled, same) = (figures(method, own, **options) for own in (1, unit))
    assert_allclose(scaled / unit**2, plain, rtol=1e-9)
    assert_allclose(same, chances)


@pytest.mark.parametrize(("method", "options"), METHODS)
@pytest.mark.parametrize(("unit", "words"), [(2.0**600, "too large"), (2.0**-600, "too small")])
def test_squares_out_of_range_are_refused_and_the_cure_works(method, options, unit, words):
    with pytest.raises(ValueError, match=f"{words}.*'mae'"):
        figures(method, unit, **options)
    plain, scaled = (figures(method, own, loss="mae", **options)[0] for own in (1, unit))
    assert_allclose(scaled / unit, plain, rtol=1e-9)


@pytest.mark.parametrize("kind", ["tree", "rules", "linear"])
def test_a_surrogate_is_the_same_in_any_units(kind):
    plain = wf.surrogate(X, y=Y, kind=kind)
    for unit in (2.0**600, 2.0**-600):
        scaled = wf.surrogate(X, y=unit * Y, kind=kind)
        assert scaled.terms == plain.terms != ()
        assert_allclose(scaled.predict(TRAIN) / unit, plain.predict(TRAIN))
        assert_allclose([scaled.fidelity, scaled.std_error], [plain.fidelity, plain.std_error])


def test_a_linear_surrogate_takes_columns_too_large_to_square():
    plain, scaled = (wf.surrogate(unit * X, y=Y, kind="linear") for unit in (1, 2.0**600))
    assert_allclose(scaled.weights * 2.0**600, plain.weights)
