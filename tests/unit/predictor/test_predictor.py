import importlib
import pickle
import sys

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
import zoo
from scipy import special
from sklearn import ensemble, svm
from sklearn import linear_model as lm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import whyfit as wf
from whyfit._predictor.predictor import bind

_, X, Y, *_ = zoo.tables()
FRAME = pd.DataFrame(X, columns=["net income", "age", "c", "d", "e", "f"])
TWO, THREE, POSITIVE = (Y > 0.7).astype(int), np.digitize(Y, [-1, 1.5]), np.exp(Y / 3)
WORDS = np.array(["low", "mid", "top"])[THREE]
FEW = {"n_estimators": 3, "random_state": 0}
LGB = {**FEW, "verbose": -1, "n_jobs": 1}
CAT = {**FEW, "verbose": 0, "allow_writing_files": False, "thread_count": 1}

DEFAULTS = [
    (lm.Ridge(), Y, "prediction"),
    (KNeighborsRegressor(), Y, "prediction"),
    (TransformedTargetRegressor(func=np.log, inverse_func=np.exp), POSITIVE, "prediction"),
    (lm.PoissonRegressor(), POSITIVE, "raw"),
    (ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=3), POSITIVE, "raw"),
    (ensemble.RandomForestRegressor(criterion="poisson", **FEW), POSITIVE, "prediction"),
    (lm.LogisticRegression(), TWO, "log_odds"),
    (lm.LogisticRegression(), WORDS, "raw"),
    (GridSearchCV(lm.LogisticRegression(), {"tol": [1e-3, 1e-4]}, cv=2), TWO, "log_odds"),
    (FixedThresholdClassifier(lm.LogisticRegression(), threshold=0.9), TWO, "log_odds"),
    (OneVsRestClassifier(lm.LogisticRegression()), WORDS, "raw"),
    (CalibratedClassifierCV(lm.LogisticRegression(), cv=2), TWO, "probability"),
    (ensemble.RandomForestClassifier(**FEW), WORDS, "probability"),
    (ensemble.AdaBoostClassifier(**FEW), TWO, "probability"),
    (ensemble.GradientBoostingClassifier(**FEW), TWO, "log_odds"),
    (GaussianNB(), TWO, "probability"),
    (svm.SVC(), WORDS, "raw"),
    (svm.SVC(decision_function_shape="ovo"), WORDS, "prediction"),
    (svm.OneClassSVM(), None, "raw"),
    (ensemble.IsolationForest(**FEW), None, "raw"),
    (GaussianMixture(3, random_state=0), None, "probability"),
    (KMeans(3, random_state=0), None, "prediction"),
    (xgboost.XGBClassifier(**FEW), TWO, "log_odds"),
    (xgboost.XGBRegressor(objective="count:poisson", **FEW), POSITIVE, "raw"),
    (lightgbm.LGBMClassifier(**LGB), WORDS, "raw"),
    (lightgbm.LGBMRegressor(objective="poisson", **LGB), POSITIVE, "raw"),
    (catboost.CatBoostClassifier(**CAT), WORDS, "raw"),
    (catboost.CatBoostRegressor(**CAT), Y, "prediction"),
]


@pytest.mark.parametrize(("model", "y", "units"), DEFAULTS, ids=lambda v: type(v).__name__)
def test_default_units_are_the_same_bare_in_a_pipeline_and_unpickled(model, y, units):
    model.fit(X, y)
    bare = wf.Predictor(model, X)
    bare = bare.replace(label=bare.labels[-1]) if bare.labels else bare
    assert bare.units == units
    halve = StandardScaler(with_mean=False).fit([[-2] * 6, [2] * 6])
    piped = pickle.loads(pickle.dumps(wf.Predictor(make_pipeline(halve, model), 2 * X)))
    assert (piped.units, piped.labels) == (units, bare.labels)
    np.testing.assert_array_equal(piped.replace(label=bare.label).predict(2 * X), bare.predict(X))
    offered = bind(bare).adapter.available_units
    if "probability" in offered:
        expected = model.predict_proba(X)[:, -1]
        np.testing.assert_array_equal(bare.replace(units="probability").predict(X), expected)
    if units in ("raw", "log_odds") and "log_odds" in offered:
        log_odds = bare.replace(units="log_odds").predict(X)
        np.testing.assert_allclose(special.expit(log_odds), expected, atol=1e-6)
    answer = np.ravel(model.predict(X))
    expected = answer == bare.label if bare.labels else answer
    np.testing.assert_array_equal(bare.replace(units="prediction").predict(X), expected)
    if y is POSITIVE and units == "raw":
        np.testing.assert_allclose(np.exp(bare.predict(X)), answer, rtol=1e-6)


def test_a_frozen_model_is_the_model():
    model = lm.LogisticRegression().fit(FRAME, TWO)
    # Sums of these are exact, in whichever order the memory layout makes BLAS take them.
    model.coef_, rows = (model.coef_ * 1024).round() / 1024, (FRAME * 1024).round() / 1024
    p = wf.Predictor(FrozenEstimator(model), rows[rows.columns[::-1]])
    np.testing.assert_array_equal(p.predict(rows), model.decision_function(rows))


def test_log_odds_keep_their_digits_where_the_probability_is_one():
    model = lm.LogisticRegression().fit(X, TWO)
    far = 1e3 * X[:5]
    p = wf.Predictor(model, X, label=0)
    np.testing.assert_array_equal(p.predict(far), -model.decision_function(far))


def test_infinite_log_odds_are_refused():
    p = wf.Predictor(ensemble.RandomForestClassifier(**FEW).fit(X, TWO), X, units="log_odds")
    with pytest.raises(ValueError, match="use units='probability'"):
        p.predict(X)


@pytest.mark.parametrize("base", [lm.LogisticRegression, xgboost.XGBClassifier])
def test_a_subclass_that_alters_its_probabilities_is_taken_at_its_word(base):
    class Shrunk(base):
        def predict_proba(self, X):
            return 0.1 + 0.8 * super().predict_proba(X)

    model = Shrunk().fit(X, TWO)
    p = wf.Predictor(model, X)
    assert p.units == "probability"
    expected = special.logit(model.predict_proba(X)[:, 1])
    np.testing.assert_allclose(p.replace(units="log_odds").predict(X), expected, atol=1e-5)


def test_labels():
    binary = wf.Predictor(lm.LogisticRegression().fit(X, np.where(TWO, "yes", "no")), X)
    assert (binary.label, binary.labels) == ("yes", ("no", "yes"))
    several = wf.Predictor(lm.LogisticRegression().fit(X, WORDS), X)
    with pytest.raises(ValueError, match=r"3 classes.*'low', 'mid', 'top'"):
        several.predict(X)
    with pytest.raises(ValueError, match="Did you mean 'top'"):
        several.replace(label="Top")
    with pytest.raises(ValueError, match="label=1 does not apply"):
        wf.Predictor(lm.Ridge().fit(X, Y), X, label=1)


def test_classifiers_of_several_targets():
    yes_or_no = MultiOutputClassifier(GaussianNB()).fit(X, np.c_[TWO, THREE > 0])
    p = wf.Predictor(yes_or_no, X, label=1)
    assert (p.units, p.labels) == ("probability", (0, 1))
    expected = yes_or_no.predict_proba(X)[1][:, 1]
    np.testing.assert_array_equal(p.predict(X), expected)
    np.testing.assert_allclose(p.replace(units="log_odds").predict(X), special.logit(expected))
    graded = MultiOutputClassifier(GaussianNB()).fit(X, np.c_[TWO, THREE])
    p = wf.Predictor(graded, X, label=(1, 2))
    assert p.labels == ((0, 0), (0, 1), (1, 0), (1, 1), (1, 2))
    np.testing.assert_array_equal(p.predict(X), graded.predict_proba(X)[1][:, 2])
    np.testing.assert_array_equal(
        p.replace(units="prediction").predict(X), graded.predict(X)[:, 1] == 2
    )


def test_units_that_a_model_lacks_are_refused_with_the_choices():
    with pytest.raises(ValueError, match="no 'probability' units; it offers 'prediction', 'raw'"):
        wf.Predictor(svm.SVC().fit(X, TWO), X, units="probability")
    with pytest.raises(ValueError, match="got 'logit'"):
        wf.Predictor(lm.Ridge().fit(X, Y), X, units="logit")


def test_functions_and_plain_objects():
    class Scorecard:
        def predict(self, table):
            return special.expit(table[:, 0])

    for model in (Scorecard(), Scorecard().predict):
        assert wf.Predictor(model, X).units == "prediction"
        p = wf.Predictor(model, X, units="probability").replace(units="log_odds")
        np.testing.assert_allclose(p.predict(X), X[:, 0], atol=1e-12)
    with pytest.warns(wf.ReliabilityWarning, match="look like probabilities"):
        wf.Predictor(Scorecard(), X, units="log_odds")
    with pytest.raises(ValueError, match="does not fit what the function returns"):
        wf.Predictor(lambda table: table[:, 0], X, units="probability")


def test_rows_go_in_batches_under_the_memory_setting():
    sizes = []
    p = wf.Predictor(lambda table: sizes.append(len(table)) or table[:, 0], X)
    sizes.clear()
    with wf.settings(memory=10_000):
        np.testing.assert_array_equal(p.predict(X), X[:, 0])
    assert sum(sizes) == len(X) and 0 < max(sizes) * X[0].nbytes < 10_000


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (lambda t: 1 / 0, ValueError, "raised ZeroDivisionError on a ndarray of shape"),
        (lambda t: t[:3, 0], ValueError, r"returned shape \(3,\) for 16 rows"),
        (lambda t: t[:16, 0], ValueError, r"returned shape \(16,\) for 300 rows"),
        (lambda t: 1.0, ValueError, r"returned shape \(\)"),
        (lambda t: ["a"] * len(t), ValueError, "returned 'a' where a number was expected"),
        (
            lambda t: np.where(t[:, 0] > 2, np.nan, 0),
            ValueError,
            r"returned nan for \d+ rows.*x0=2",
        ),
        (lm.Ridge(), ValueError, "NotFittedError"),
        (make_pipeline(StandardScaler(), lm.Ridge()), ValueError, "NotFittedError"),
        (xgboost.XGBRegressor(), ValueError, "NotFittedError"),
        (lightgbm.LGBMRegressor(), ValueError, "NotFittedError"),
        (catboost.CatBoostRegressor(), ValueError, "Check that it is fitted"),
        (lm.Ridge, TypeError, "pass a fitted instance"),
        (X, TypeError, "The model comes first"),
    ],
)
def test_a_model_that_misbehaves_is_told_how(model, error, message):
    with pytest.raises(error, match=message):
        wf.Predictor(model, X).predict(X)


def fitted_on_the_frame(name):
    library, _, form = name.partition(" ")
    model = {
        "sklearn": lm.Ridge(),
        "xgboost": xgboost.XGBRegressor(**FEW),
        "lightgbm": lightgbm.LGBMRegressor(**LGB),
        "catboost": catboost.CatBoostRegressor(**CAT),
    }[library].fit(FRAME, Y)
    native = (model.get_booster() if library == "xgboost" else model.booster_) if form else model
    return native, model.predict(FRAME)


@pytest.mark.parametrize(
    "name", ["sklearn", "xgboost", "xgboost native", "lightgbm", "lightgbm native", "catboost"]
)
def test_columns_are_matched_by_name(name):
    model, expected = fitted_on_the_frame(name)
    shuffled = FRAME.assign(target=Y)[["target", *FRAME.columns[::-1]]]
    for data in (shuffled, pl.from_pandas(shuffled)):
        p = wf.Predictor(model, data)
        assert p.features == tuple(FRAME.columns)
        np.testing.assert_allclose(p.predict(data), expected, rtol=1e-12)
    named = wf.Predictor(model, shuffled.to_numpy(), feature_names=shuffled.columns)
    np.testing.assert_allclose(named.predict(shuffled), expected, rtol=1e-12)
    np.testing.assert_allclose(wf.Predictor(model, X).predict(X), expected, rtol=1e-12)
    with pytest.raises(ValueError, match=r"lacks the column 'age', which the model needs.*'Age'"):
        wf.Predictor(model, FRAME.rename(columns={"age": "Age"}))
    with pytest.raises(ValueError, match="has 5 columns, but the model was fitted on 6"):
        wf.Predictor(model, X[:, :5])


def test_a_booster_fitted_on_an_array_takes_a_frame_by_position():
    for model in (lightgbm.LGBMRegressor(**LGB), catboost.CatBoostRegressor(**CAT)):
        assert wf.Predictor(model.fit(X, Y), FRAME).features == tuple(FRAME.columns)


def test_a_step_that_knows_no_names_cannot_feed_lightgbm_in_the_wrong_order():
    pipeline = make_pipeline(FunctionTransformer(abs), fitted_on_the_frame("lightgbm")[0])
    assert wf.Predictor(pipeline, FRAME).features == tuple(FRAME.columns)
    with pytest.raises(ValueError, match="would pass LightGBM the columns 'f', 'e'"):
        wf.Predictor(pipeline, FRAME[FRAME.columns[::-1]])


def test_no_booster_library_is_imported_for_another_model(monkeypatch):
    model = ensemble.RandomForestRegressor(max_depth=2, **FEW).fit(X, Y)
    importlib.import_module("whyfit._predictor.routing")  # or its fresh copy would outlast the test
    for name in list(sys.modules):
        if name.partition(".")[0] in ("xgboost", "lightgbm", "catboost"):
            monkeypatch.setitem(sys.modules, name, None)  # which makes importing it an error
        elif name.startswith("whyfit._predictor"):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(wf, "_predictor", wf._predictor)  # which the fresh import rebinds
    fresh = importlib.import_module("whyfit._predictor.predictor")
    bound = fresh.bind(fresh.Predictor(model, X))
    choose_route = importlib.import_module("whyfit._predictor.routing").choose_route
    assert choose_route(bound, X, only="tree").structure is not None
    assert choose_route(bound, X, only="linear").structure is None


@pytest.mark.filterwarnings("ignore:Pandas dataframe X does not contain")
def test_an_ebm_that_was_fitted_on_an_array_takes_a_frame_by_position():
    glassbox = pytest.importorskip("interpret.glassbox")
    options = {"outer_bags": 1, "max_rounds": 5, "smoothing_rounds": 0, "n_jobs": 1}
    model = glassbox.ExplainableBoostingRegressor(interactions=0, **options).fit(X, Y)
    np.testing.assert_allclose(wf.Predictor(model, FRAME).predict(FRAME), model.predict(X))
