"""The additive models as scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import whyfit as wf
from whyfit._additive.model import AdditiveClassifier, AdditiveRegressor

_OWN_WORDS = "it raises a ValueError, in whyfit's words"
EXPECTED_FAILURES = {
    "check_n_features_in_after_fitting": _OWN_WORDS,
    "check_estimators_empty_data_messages": _OWN_WORDS,
    "check_complex_data": "it raises a TypeError that names the column",
    "check_requires_y_none": "it raises a TypeError",
    "check_supervised_y_2d": "a y of one column is taken with no warning",
    "check_fit2d_predict1d": "a 1-D array is taken as one row",
}
OF_ONE_KIND = {
    AdditiveRegressor: {"check_fit2d_1sample": _OWN_WORDS},
    AdditiveClassifier: {
        "check_classifiers_regression_target": _OWN_WORDS,
        "check_sample_weight_equivalence_on_dense_data": "copies are more evidence than weights",
    },
}


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
@parametrize_with_checks(
    [AdditiveRegressor(), AdditiveClassifier()],
    expected_failed_checks=lambda model: EXPECTED_FAILURES | OF_ONE_KIND[type(model)],
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_a_model_and_its_predictor_pickle_after_use():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    p = wf.Predictor(wf.fit_additive(X, X.prod(axis=1) + X[:, 0] + rng.normal(size=200)), X)
    why = wf.shapley(p, X[:5])
    again = pickle.loads(pickle.dumps(p))
    assert again.model.summary().equals(p.model.summary())
    np.testing.assert_array_equal(wf.shapley(again, X[:5]).values, why.values)
