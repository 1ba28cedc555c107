"""Small blends of models, on the six columns of `zoo`, and how each is read in each of its units.

A reading is the name of the structure's link, or None for a black box.
"""

import functools
import warnings

import numpy as np
import pytest
import sklearn
import zoo
from sklearn import ensemble as E
from sklearn import linear_model as L
from sklearn import preprocessing as P
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyfit as wf

_, X, y, Xn, Xc, F, yc = zoo.tables()
y2, y3 = np.where(y > 0.7, "late", "paid"), np.digitize(y, [-1, 1.5])
f2, positive = (yc > 0.7).astype(int), np.exp(y / 3)
SUM, CURVE = "identity", "curve"
RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
ON_LOGITS = RELEASE >= (1, 10)  # earlier ones calibrate a probability as it is


def lgb(kind="Classifier", **more):
    options = {"n_estimators": 6, "max_depth": 3, "min_data_per_group": 5, "verbose": -1}
    return getattr(pytest.importorskip("lightgbm"), "LGBM" + kind)(n_jobs=1, **options | more)


def xgb(kind="Classifier", **more):
    options = {"n_estimators": 6, "max_depth": 3, "n_jobs": 1}
    return getattr(pytest.importorskip("xgboost"), "XGB" + kind)(**options | more)


def cat(**more):
    options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return pytest.importorskip("catboost").CatBoostClassifier(6, depth=3, **options | more)


def forest(kind="Classifier"):
    return getattr(E, "RandomForest" + kind)(4, max_depth=3, random_state=0)


def tree():
    return DecisionTreeRegressor(max_depth=3, random_state=0)


def encoded(last, **options):
    steps = (P.OneHotEncoder(handle_unknown="ignore"), ["c", "e"]), (P.StandardScaler(), ["a", "b"])
    return make_pipeline(make_column_transformer(*steps, remainder="passthrough", **options), last)


def named(*members):
    return [(f"m{at}", member) for at, member in enumerate(members)]


def vote(*members, **options):
    return E.VotingRegressor(named(*members), **options)


def soft(*members, **options):
    return E.VotingClassifier(named(*members), voting="soft", **options)


def stack(*members, kind="Classifier", **options):
    return getattr(E, "Stacking" + kind)(named(*members), cv=2, **options)


def bag(member, kind="Classifier", **options):
    return getattr(E, "Bagging" + kind)(member, n_estimators=4, random_state=0, **options)


def calibrated(member, method="sigmoid", ensemble=False):
    if method == "temperature" and RELEASE < (1, 8):
        pytest.skip("this scikit-learn has no temperature scaling")
    return CalibratedClassifierCV(member, method=method, cv=2, ensemble=ensemble)


def transformed(member, **options):
    return TransformedTargetRegressor(member, check_inverse=False, **options)


def ada(depth):
    return E.AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), n_estimators=8)


AMOUNT = {"prediction": SUM, "raw": SUM}
LOGISTIC = {"log_odds": SUM, "probability": "sigmoid", "prediction": None}
BENT = {"probability": CURVE, "log_odds": CURVE}
LOG = {"func": np.log, "inverse_func": np.exp}
# Each is a function that makes the model, its table, its target, and its readings.
CASES = {
    "vote": (lambda: vote(tree(), L.Ridge(), xgb("Regressor"), weights=[1, 2, 4]), X, y, AMOUNT),
    "vote-drop": (lambda: vote(tree(), "drop", L.Ridge(), weights=[1, 5, 2]), X, y, AMOUNT),
    "vote-gaps": (
        lambda: vote(lgb("Regressor"), make_pipeline(SimpleImputer(), L.Ridge()), tree()),
        *(Xn, y, AMOUNT),
    ),
    "vote-categories": (
        lambda: vote(lgb("Regressor"), xgb("Regressor", enable_categorical=True), encoded(tree())),
        *(F, yc, AMOUNT),
    ),
    "vote-sparse": (
        lambda: encoded(vote(xgb("Regressor"), L.Ridge()), sparse_threshold=1),
        *(F, yc, AMOUNT),
    ),
    "vote-own": (
        lambda: vote(
            FrozenEstimator(wf.fit_additive(F, yc, pairs=[("b", "d")])),
            FrozenEstimator(wf.fit_linear(F, yc, offset="b")),
        ),
        *(F, yc, {"prediction": SUM}),
    ),
    "vote-poisson": (
        lambda: vote(L.PoissonRegressor(), lgb("Regressor", objective="poisson")),
        *(X, positive, {"prediction": CURVE}),
    ),
    "vote-neighbours": (lambda: vote(tree(), KNeighborsRegressor()), X, y, {"prediction": None}),
    "soft-forests": (
        lambda: soft(forest(), DecisionTreeClassifier(max_depth=2), weights=[3, 1]),
        *(X, y2, {"probability": SUM, "prediction": None}),
    ),
    "soft-boosters": (lambda: soft(lgb(), xgb(), cat(), forest()), X, y2, BENT),
    "soft-counters": (
        lambda: soft(FrozenEstimator(cat(cat_features=["c", "e"]).fit(F, f2)), lgb()),
        *(F, f2, {"probability": CURVE}),
    ),
    "soft-3class": (lambda: soft(lgb(), L.LogisticRegression(), forest()), X, y3, BENT),
    "hard": (lambda: E.VotingClassifier(named(forest(), lgb())), X, y2, {"prediction": None}),
    "stack": (lambda: stack(tree(), L.Ridge(), kind="Regressor"), X, y, AMOUNT),
    "stack-passthrough": (
        lambda: encoded(
            stack(
                *(tree(), xgb("Regressor")),
                kind="Regressor",
                final_estimator=make_pipeline(P.StandardScaler(), L.Ridge()),
                passthrough=True,
            )
        ),
        *(F, yc, {"prediction": SUM}),
    ),
    "stack-forests": (lambda: stack(forest(), LinearSVC(), passthrough=True), X, y2, LOGISTIC),
    "stack-boosters": (lambda: stack(lgb(), xgb()), X, y2, BENT),
    "stack-3class": (
        lambda: stack(forest(), LinearSVC(), passthrough=True),
        *(X, y3, {"raw": SUM, "probability": "softmax", "log_odds": "softmax_logit"}),
    ),
    "stack-tree-top": (
        lambda: stack(L.Ridge(), kind="Regressor", final_estimator=tree()),
        *(X, y, {"prediction": None}),
    ),
    "bag-repeats": (
        lambda: bag(L.Ridge(), "Regressor", bootstrap_features=True),
        *(X, y, AMOUNT),
    ),
    "bag-boosters": (
        lambda: bag(lgb("Regressor"), "Regressor", max_features=4),
        *(Xn, y, AMOUNT),
    ),
    "bag-pipelines": (
        lambda: encoded(
            bag(make_pipeline(P.MinMaxScaler(), tree()), "Regressor", max_features=0.7)
        ),
        *(F, yc, AMOUNT),
    ),
    "bag-text": (
        lambda: bag(make_pipeline(P.OrdinalEncoder(), tree()), "Regressor"),
        *(F[["c"]].assign(e=F["e"].astype(str) + "x"), yc, AMOUNT),
    ),
    "bag-logistic": (
        lambda: bag(L.LogisticRegression(), max_features=4),
        *(X, y2, {"raw": SUM, **BENT}),
    ),
    "bag-forests": (lambda: bag(forest(), max_features=4), X, y3, {"probability": SUM}),
    "bag-votes": (lambda: bag(LinearSVC()), X, y2, {"raw": SUM, "probability": None}),
    "ada": (lambda: ada(1), X, y2, {"raw": SUM, **LOGISTIC}),
    "ada-3class": (lambda: encoded(ada(2)), F, y3, {"raw": SUM, "probability": "softmax"}),
    "ada-median": (lambda: E.AdaBoostRegressor(n_estimators=3), X, y, {"prediction": None}),
    "sigmoid-hgb": (
        lambda: calibrated(E.HistGradientBoostingClassifier(max_iter=6)),
        *(F, f2, LOGISTIC),
    ),
    "sigmoid-lgb": (lambda: calibrated(lgb()), X, y2, LOGISTIC if ON_LOGITS else {}),
    "sigmoid-frozen-xgb": (
        lambda: calibrated(FrozenEstimator(xgb().fit(Xn, f2)), ensemble="auto"),
        *(Xn, f2, LOGISTIC if ON_LOGITS else BENT),
    ),
    "sigmoid-svm": (lambda: calibrated(encoded(LinearSVC())), F, f2, LOGISTIC),
    "sigmoid-forest": (lambda: calibrated(forest()), X, y2, BENT if ON_LOGITS else LOGISTIC),
    "sigmoid-folds": (lambda: calibrated(lgb(), ensemble=True), F, f2, BENT),
    "sigmoid-3class": (lambda: calibrated(xgb(), ensemble=True), X, y3, BENT),
    "isotonic": (
        lambda: calibrated(xgb(), "isotonic"),
        *(X, f2, {"probability": CURVE, "log_odds": None}),
    ),
    "isotonic-3class": (
        lambda: calibrated(L.LogisticRegression(), "isotonic", True),
        *(X, y3, {"probability": CURVE}),
    ),
    "temperature": (lambda: calibrated(lgb(), "temperature"), X, y2, LOGISTIC),
    "temperature-svm": (lambda: calibrated(LinearSVC(), "temperature"), X, y2, LOGISTIC),
    "temperature-3class": (
        lambda: calibrated(lgb(), "temperature"),
        *(X, y3, {"probability": "softmax"}),
    ),
    "temperature-forest": (lambda: calibrated(forest(), "temperature"), X, y3, BENT),
    "target-log": (
        lambda: transformed(vote(tree(), L.Ridge()), **LOG),
        *(X, positive, {"raw": SUM, "prediction": "exp"}),
    ),
    "target-log1p": (
        lambda: transformed(tree(), func=np.log1p, inverse_func=np.expm1),
        *(X, positive, {"raw": SUM, "prediction": CURVE}),
    ),
    "target-scaled": (
        lambda: transformed(forest("Regressor"), transformer=P.StandardScaler()),
        *(X, np.c_[y + 1000, yc], AMOUNT),
    ),
    "target-power": (
        lambda: transformed(lgb("Regressor"), transformer=P.PowerTransformer()),
        *(X, y, {"raw": SUM, "prediction": CURVE}),
    ),
    "outputs": (lambda: MultiOutputRegressor(vote(tree(), L.Ridge())), X, np.c_[y, yc], AMOUNT),
    "nested": (
        lambda: encoded(
            vote(
                stack(bag(L.Ridge(), "Regressor", max_features=5), tree(), kind="Regressor"),
                transformed(vote(tree(), lgb("Regressor")), transformer=P.MinMaxScaler()),
            )
        ),
        *(F, yc, {"prediction": SUM}),
    ),
    "nested-curves": (
        lambda: calibrated(soft(calibrated(lgb(), "isotonic", True), ada(1))),
        *(X, y2, BENT),
    ),
}
READINGS = [(name, units, link) for name, case in CASES.items() for units, link in case[3].items()]


@functools.cache
def fitted(name):
    """The model and its table."""
    make, table, target, _ = CASES[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return make().fit(table, target), table
