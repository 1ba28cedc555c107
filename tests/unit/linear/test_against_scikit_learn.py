"""Changing only the import keeps a scikit-learn program working."""

import inspect

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import check_estimator

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha:whyfit.ReliabilityWarning")

ESTIMATORS = ["Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV", "ElasticNetCV"]
EXACT = {"tol": 1e-13, "max_iter": 100_000}
GRID = np.geomspace(0.01, 1000, 11)
# Each library counts its own steps and names its own methods.
OWN = {"n_iter_", "solver_", "dual_gap_"}

random = np.random.default_rng(0)
X = random.normal(size=(50, 7)) * (random.random((50, 7)) < 0.7) + (np.arange(7) == 2)
Y = X @ random.normal(size=(7, 3)) + random.normal(size=(50, 3)) * [1, 3, 0.3] + 2
WEIGHTS = random.random(50) + 0.1
TARGETS = {"vector": Y[:, 0], "column": Y[:, :1], "matrix": Y}


def assert_same_array(found, expected, atol):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, atol=atol)


def assert_same_fit(name, options, X, y, **keywords):
    ours, theirs = (getattr(m, name)(**options).fit(X, y, **keywords) for m in (wf, linear_model))
    for attribute, expected in vars(theirs).items():
        if attribute.endswith("_") and not attribute.startswith("_"):
            found = getattr(ours, attribute)
            assert attribute in OWN - {"dual_gap_"} or np.shape(found) == np.shape(expected)
            if attribute not in OWN:
                assert_allclose(found, expected, rtol=1e-6, atol=1e-6, err_msg=attribute)
    assert_same_array(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_check_estimator(name):
    check_estimator(getattr(wf, name)())


@pytest.mark.parametrize("name", [*ESTIMATORS, "enet_path"])
def test_every_parameter_is_accepted(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (wf, linear_model))
    deprecated = {"n_alphas", "store_cv_values"}
    assert set(theirs) - {"params", *deprecated} <= set(ours)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", ESTIMATORS[:3])
def test_single_fits_agree(name, intercept, container, weights, target):
    options = {"alpha": 0.2, "fit_intercept": intercept, **EXACT}
    assert_same_fit(name, options, container(X), TARGETS[target], sample_weight=weights)


def test_positive_fits_and_an_alpha_for_each_target_agree():
    assert_same_fit("ElasticNet", {"alpha": 0.1, "positive": True, **EXACT}, X, Y)
    assert_same_fit("Ridge", {"alpha": np.array([1, 30, 1.0])}, X, Y)
    assert_same_fit("RidgeCV", {"alphas": GRID, "scoring": "r2", "alpha_per_target": True}, X, Y)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"eps": 0.01}),
        ("LassoCV", {"alphas": [0.1, 1, 0.01], "fit_intercept": False, "positive": True}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "cv": KFold(3, shuffle=True, random_state=0)}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "alphas": [0.1, 1, 0.01]}),
    ],
)
def test_cross_validated_paths_agree(name, options, container, weights):
    assert_same_fit(name, options | EXACT, container(X), Y[:, 0], sample_weight=weights)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True, "fit_intercept": False},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"cv": 3},
        {"cv": 3, "scoring": "neg_mean_absolute_error"},
    ],
)
def test_ridge_searches_agree(options, weights, target):
    if "cv" in options and weights is not None and sklearn.__version__.startswith("1.6."):
        pytest.skip("scikit-learn 1.6 leaves the weights out of held-out scores")
    options = {"alphas": GRID[::2] if "cv" in options else GRID, **options}
    assert_same_fit("RidgeCV", options, X, TARGETS[target], sample_weight=weights)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
def test_paths_agree(name, container, target):
    ours = getattr(wf, name)(container(X), TARGETS[target], eps=0.01, tol=1e-13, max_iter=30)
    theirs = getattr(linear_model, name)(X, TARGETS[target], eps=0.01, **EXACT)
    for found, expected in zip(ours, theirs, strict=True):
        assert_same_array(found, expected, atol=1e-6)


def test_metadata_is_routed_to_the_splitter_and_the_scorer():
    groups = np.arange(50) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same_fit("LassoCV", {"cv": GroupKFold(3), **EXACT}, X, Y[:, 0], groups=groups)
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        options = {"alphas": GRID, "cv": GroupKFold(3)}
        options["scoring"] = scorer.set_score_request(sample_weight=True)
        assert_same_fit("RidgeCV", options, X, Y[:, 0], groups=groups, sample_weight=WEIGHTS)
