"""The terms read from a linear model give its own answers, in every unit that they can."""

import numpy as np
import pytest
import xgboost
import zoo
from sklearn import linear_model as lm
from sklearn import svm
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route

_, X, Y, GAPS, _, FRAME, Y_FRAME = zoo.tables()
TWO, THREE, POSITIVE, BOTH = Y > 0.7, np.digitize(Y, [-1, 1.5]), np.exp(Y / 3), np.c_[Y, Y_FRAME]
PLAIN = {"prediction": "identity", "raw": "identity"}
LOG = {"prediction": "exp", "raw": "identity"}
BINARY = {"probability": "sigmoid", "log_odds": "identity", "raw": "identity"}
SOFTMAX = {"probability": "softmax", "log_odds": "softmax_logit", "raw": "identity"}
RAW = {"raw": "identity"}


def links_read(model, data):
    p, links = wf.Predictor(model, data), {}
    for units in bind(p).adapter.available_units:
        for label in p.labels or [None]:
            bound = bind(p.replace(units=units, label=label))
            linear = choose_route(bound, bound.data, only="linear").structure
            assert list(bound.notes) == []
            if linear is not None:
                theirs = bound.predict(bound.data)
                np.testing.assert_allclose(linear.predict(bound.data), theirs, atol=1e-5, rtol=1e-5)
                links[units] = linear.link.name
    return links


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("model", "y", "links"),
    [
        (lm.LinearRegression(fit_intercept=False), Y, PLAIN),
        (lm.Ridge(), BOTH, PLAIN),
        (lm.MultiTaskLasso(0.1), BOTH, PLAIN),
        (lm.SGDRegressor(random_state=0), Y, PLAIN),
        (lm.BayesianRidge(), Y, PLAIN),
        (lm.RANSACRegressor(random_state=0), Y, PLAIN),
        (PLSRegression(2), BOTH, PLAIN),
        (svm.SVR(kernel="linear"), Y, PLAIN),
        (MultiOutputRegressor(make_pipeline(StandardScaler(), lm.Ridge())), BOTH, PLAIN),
        (lm.PoissonRegressor(), POSITIVE, LOG),
        (lm.GammaRegressor(), POSITIVE, LOG),
        (lm.TweedieRegressor(power=1.5), POSITIVE, LOG),
        (lm.TweedieRegressor(power=0), Y, PLAIN),
        (lm.LogisticRegression(), TWO, BINARY),
        (lm.LogisticRegression(), THREE, SOFTMAX),
        (LinearDiscriminantAnalysis(), THREE, SOFTMAX),
        (lm.SGDClassifier("log_loss", random_state=0), TWO, BINARY),
        (lm.SGDClassifier("log_loss", random_state=0), THREE, RAW),
        (lm.RidgeClassifier(), TWO, RAW),
        (svm.LinearSVC(), THREE, RAW),
        (svm.SVC(kernel="linear"), TWO, RAW),
        (
            svm.SVC(kernel="linear"),
            THREE,
            {},
        ),  # its three coefficient rows are for pairs of classes
        (svm.SVC(), TWO, {}),
        (OneVsRestClassifier(lm.LogisticRegression()), TWO, BINARY),
        (OneVsRestClassifier(lm.LogisticRegression()), THREE, RAW),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scikit_learn_s_linear_models(model, y, links, dtype):
    data = (X + 1).astype(dtype)
    assert links_read(model.fit(data, y), data) == links


def test_sparsified_coefficients():
    assert links_read(lm.LogisticRegression().fit(X, TWO).sparsify(), X) == BINARY


@pytest.mark.parametrize(("y", "links"), [(TWO, BINARY), (THREE, SOFTMAX)])
def test_xgboost_s_linear_booster_skips_missing_values(y, links):
    model = xgboost.XGBClassifier(booster="gblinear", n_estimators=5, n_jobs=1).fit(GAPS, y)
    assert links_read(model, GAPS) == links_read(model.get_booster(), GAPS) == links


def test_booleans_and_numeric_labels_count_as_their_numbers():
    frame = FRAME.assign(c=FRAME["c"] == "p")
    assert links_read(lm.Ridge().fit(frame, Y_FRAME), frame) == PLAIN


@pytest.mark.parametrize(
    ("name", "y", "links"),
    [("Lasso", Y, PLAIN), ("LogisticNet", TWO, BINARY), ("LogisticNet", THREE, SOFTMAX)],
)
def test_whyfit_s_own_estimators(name, y, links):
    assert links_read(getattr(wf, name)(alpha=0.02).fit(X, y), X) == links


@pytest.mark.parametrize(("y", "links"), [(Y_FRAME, PLAIN), (TWO, BINARY), (THREE, SOFTMAX)])
@pytest.mark.parametrize("data", [FRAME, GAPS], ids=["frame", "array"])
def test_fit_linear(data, y, links):
    task = "regression" if links is PLAIN else "classification"
    assert links_read(wf.fit_linear(data, y, task=task, cv=2), data) == links
