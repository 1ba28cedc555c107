"""For scikit-learn, glum and statsmodels, a predictor says what the model's own calls say."""

import pickle
from functools import partial

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from own_calls import (
    AMOUNT,
    COUNT,
    SHARE,
    THREE,
    TWO,
    WORDS,
    X,
    assert_answers,
    assert_classifier,
    assert_regressor,
    predictor,
)
from scipy import special
from sklearn import ensemble, svm
from sklearn import linear_model as lm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor, RegressorChain
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import whyfit as wf
from whyfit._losses.losses import read_loss
from whyfit._predictor.predictor import bind

FEW = {"n_estimators": 4, "random_state": 0}
LGB = {**FEW, "verbose": -1, "n_jobs": 1}
CAT = {**FEW, "depth": 2, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
BOTH = np.c_[COUNT, COUNT[::-1]]
HALF, SIGN = ("probability", 0.5), ("raw", 0.0)
histogram = partial(ensemble.HistGradientBoostingRegressor, max_iter=4)
logged = partial(TransformedTargetRegressor, func=np.log, inverse_func=np.exp)


def named(value):
    return type(value).__name__ if hasattr(value, "fit") else ""


class Exponentiated(lm.Ridge):
    def predict(self, X):
        return np.exp(super().predict(X) / 10)


class Unknown(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.exp(X["a"].to_numpy())


@pytest.mark.parametrize(
    ("model", "y", "link", "family", "algorithm"),
    [
        (lm.PoissonRegressor(), COUNT, "log", "poisson", "linear"),
        (lm.GammaRegressor(), COUNT, "log", "gamma", "linear"),
        (lm.TweedieRegressor(power=1.5), COUNT, "log", "tweedie", "linear"),
        (lm.TweedieRegressor(power=0), AMOUNT, None, None, "linear"),
        (lm.QuantileRegressor(alpha=0), AMOUNT, None, "quantile", "linear"),
        (histogram(loss="poisson"), COUNT, "log", "poisson", "tree"),
        (histogram(loss="gamma"), COUNT, "log", "gamma", "tree"),
        (histogram(loss="quantile", quantile=0.3), AMOUNT, None, "quantile", "tree"),
        (ensemble.GradientBoostingRegressor(loss="huber", **FEW), AMOUNT, None, None, "tree"),
        (ensemble.RandomForestRegressor(criterion="poisson", **FEW), COUNT, None, None, "tree"),
        (ensemble.BaggingRegressor(lm.Ridge(), **FEW), AMOUNT, None, None, None),
        (MultiOutputRegressor(lm.PoissonRegressor()), BOTH, "log", "poisson", "linear"),
        (GridSearchCV(lm.GammaRegressor(), {"alpha": [1]}, cv=2), COUNT, "log", "gamma", "linear"),
        (lm.RANSACRegressor(random_state=0), AMOUNT, None, None, "linear"),
        (logged(lm.Ridge()), COUNT, "log", None, "linear"),
        (logged(make_pipeline(StandardScaler(), histogram())), COUNT, "log", None, "tree"),
        (make_pipeline(StandardScaler(), logged(lm.Ridge())), COUNT, "log", None, "linear"),
        (logged(catboost.CatBoostRegressor(**CAT)), COUNT, "log", None, "tree"),
        (logged(ensemble.GradientBoostingRegressor(**FEW)), COUNT, "log", None, "tree"),
        (MultiOutputRegressor(catboost.CatBoostRegressor(**CAT)), BOTH, None, None, "tree"),
        (logged(func=np.log1p, inverse_func=np.expm1), COUNT, "log1p", None, "linear"),
        (TransformedTargetRegressor(lm.PoissonRegressor()), COUNT, "log", "poisson", "linear"),
    ],
    ids=named,
)
def test_raw_units_are_the_score_before_the_link(model, y, link, family, algorithm):
    said = model.fit(X, y).predict(X)
    raw = {"log": np.log, "log1p": np.log1p, None: np.asarray}[link](said)
    assert_regressor(model, said, raw, link, family, algorithm)


def test_a_scaled_target_has_the_inner_regressors_score():
    model = TransformedTargetRegressor(transformer=StandardScaler()).fit(X, AMOUNT)
    assert_regressor(model, model.predict(X), model.regressor_.predict(X), algorithm="linear")


@pytest.mark.skipif("loss" not in MLPRegressor().get_params(), reason="needs scikit-learn 1.7")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_poisson_network_has_a_log_link():
    model = MLPRegressor(loss="poisson", hidden_layer_sizes=4, max_iter=5, random_state=0)
    said = model.fit(X, COUNT).predict(X)
    assert_regressor(model, said, np.log(said), "log", "poisson")


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (ensemble.VotingRegressor([("a", lm.Ridge()), ("b", lm.PoissonRegressor())]), COUNT, None),
        (
            ensemble.StackingRegressor([("a", lm.Ridge())], lm.GammaRegressor(), cv=2),
            COUNT,
            "gamma",
        ),
        (
            ensemble.BaggingRegressor(xgboost.XGBRegressor(objective="survival:cox", **FEW), 2),
            COUNT,
            "cox",
        ),
        (RFE(lm.PoissonRegressor()), COUNT, "poisson"),
        (RegressorChain(lm.PoissonRegressor()), BOTH, "poisson"),
        (Exponentiated(), COUNT, None),
        (make_pipeline(FunctionTransformer(), Unknown()), COUNT, None),
    ],
    ids=named,
)
def test_raw_units_are_refused_where_no_score_is_known(model, y, family):
    assert_regressor(model.fit(X, y), model.predict(X), None, family=family)


def test_a_quantile_model_is_judged_by_its_own_level_inside_any_wrapper():
    def high(level=0.9):
        return lm.QuantileRegressor(quantile=level, alpha=0)

    def default_loss(model):
        said = model.fit(X, COUNT).predict(X)
        return read_loss(bind(predictor(model)), None, COUNT).score(said[:, None]).value, said

    for model in (
        logged(high()),
        TransformedTargetRegressor(high(), transformer=StandardScaler()),
        ensemble.BaggingRegressor(high(), 2, random_state=0),
        ensemble.StackingRegressor([("a", high(0.5))], high(), cv=2),
        RFE(high()),
    ):
        loss, said = default_loss(model)
        assert loss == pytest.approx(mean_pinball_loss(COUNT, said, alpha=0.9))
    for model in (
        logged(high(), func=np.reciprocal, inverse_func=np.reciprocal),
        ensemble.VotingRegressor([("a", high(0.1)), ("b", high())]),
    ):
        loss, said = default_loss(model)
        assert loss == pytest.approx(np.mean((COUNT - said) ** 2))


def test_a_function_has_raw_units_only_if_it_is_said_to():
    model = lm.PoissonRegressor().fit(X, COUNT)
    assert_answers(predictor(model.predict), "raw", None)
    assert_answers(predictor(lambda rows: rows["a"], units="raw"), "raw", X["a"])


def logistic():
    return lm.LogisticRegression()


@pytest.mark.filterwarnings("ignore:.*probability.*deprecated")
@pytest.mark.parametrize(
    ("model", "y", "cutoff"),
    [
        (lm.SGDClassifier("log_loss", alpha=0.1, random_state=0), TWO, HALF),
        (lm.SGDClassifier("log_loss", alpha=0.1, random_state=0), WORDS, None),
        (lm.RidgeClassifier(), TWO, SIGN),
        (svm.SVC(probability=True, class_weight={0: 3}, random_state=0), TWO, SIGN),
        (ensemble.GradientBoostingClassifier(loss="exponential", **FEW), TWO, HALF),
        (OneVsRestClassifier(logistic()), TWO, HALF),
        (OneVsRestClassifier(logistic()), WORDS, None),
        (CalibratedClassifierCV(catboost.CatBoostClassifier(**CAT), cv=2), TWO, HALF),
        (ensemble.VotingClassifier([("a", logistic()), ("b", svm.SVC())]), TWO, None),
        (
            ensemble.VotingClassifier([("a", lightgbm.LGBMClassifier(**LGB))], voting="soft"),
            TWO,
            HALF,
        ),
        (ensemble.BaggingClassifier(logistic(), **FEW), TWO, HALF),
    ],
    ids=named,
)
def test_classifiers_answer_as_their_own_methods_do(model, y, cutoff):
    assert_own_methods(model.fit(X, y), cutoff)


def assert_own_methods(model, cutoff):
    shares = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    raw = model.decision_function(X) if hasattr(model, "decision_function") else None
    assert_classifier(model, model.predict(X), shares, raw, cutoff)


def test_thresholds_are_found_through_any_wrappers():
    def fixed(inner=None, threshold=0.7, **options):
        return FixedThresholdClassifier(inner or logistic(), threshold=threshold, **options)

    high = ("probability", 0.7)
    for model, cutoff in [
        (fixed(pos_label=0), ("probability", 0.3)),
        (fixed(threshold="auto"), HALF),
        (fixed(response_method="decision_function"), ("raw", 0.7)),
        (fixed(lm.RidgeClassifier(), pos_label=0), ("raw", -0.7)),
        (fixed(make_pipeline(StandardScaler(), logistic())), high),
        (fixed(FrozenEstimator(fixed(threshold=0.1).fit(X, TWO))), high),
        (make_pipeline(StandardScaler(), fixed()), high),
        (GridSearchCV(fixed(threshold=0.1), {"threshold": [0.7]}, cv=2), high),
        (ensemble.StackingClassifier([("a", logistic())], fixed(), cv=2), high),
    ]:
        assert_own_methods(model.fit(X, TWO), cutoff)
    tuned = TunedThresholdClassifierCV(logistic(), scoring="f1", cv=2, thresholds=9).fit(X, TWO)
    assert_own_methods(tuned, ("probability", tuned.best_threshold_))


def test_a_threshold_over_a_fitted_booster_needs_no_fit_of_its_own():
    fitted = lightgbm.LGBMClassifier(**LGB).fit(X, TWO)
    model = FixedThresholdClassifier(fitted, threshold=0.45)
    if not hasattr(model, "classes_"):
        pytest.skip("this scikit-learn wants it fitted")
    own = model.predict(X), model.predict_proba(X), fitted.predict(X, raw_score=True)
    assert_classifier(model, *own, ("probability", 0.45), "tree")
    p = predictor(model)
    wf.shapley(p, X[:1])
    fitted.fit(X[["b", "c", "a"]], TWO)
    assert p.features == ("b", "c", "a")


def test_a_subclass_with_a_threshold_of_its_own_has_no_known_cutoff():
    class Cautious(lm.LogisticRegression):
        def predict(self, X):
            return (self.predict_proba(X)[:, 1] > 0.52).astype(int)

    assert_own_methods(Cautious().fit(X, TWO), None)


def test_a_predict_that_gives_no_classes_is_not_taken_for_a_decision():
    class Worded(lm.LogisticRegression):
        def predict(self, X):
            return np.where(super().predict(X), "yes", "no")

    with pytest.raises(ValueError, match=r"not one of its classes \(0, 1\)"):
        predictor(Worded().fit(X, TWO), units="prediction").predict(X)


@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("loss", ["modified_huber", "log_loss"])
def test_no_link_is_inferred_from_rows_of_which_the_model_is_sure(loss, y):
    model = lm.SGDClassifier(loss, alpha=0.1, random_state=0).fit(X, y)
    far = 1e4 * X
    far = far[model.predict_proba(far).max(axis=1) == 1]
    shares = model.predict_proba(X)[:, -1]
    unsure = (shares > 0) & (shares < 1)
    got = wf.Predictor(model, far, units="log_odds", label=y.max()).predict(X[unsure])
    np.testing.assert_allclose(got, special.logit(shares[unsure]), atol=1e-9)


def test_log_odds_are_the_logit_of_probabilities_that_do_not_add_up():
    class Unscaled(lm.LogisticRegression):
        def predict_proba(self, X):
            return special.expit(self.decision_function(X))

    model = Unscaled().fit(X, THREE)
    assert_answers(predictor(model, label=2), "log_odds", model.decision_function(X)[:, 2])


def test_a_subclass_that_caps_its_answers_is_followed_on_rows_beyond_the_data():
    class Floored(lm.LogisticRegression):
        def predict_proba(self, X):
            return np.clip(super().predict_proba(X), 1e-6, 1 - 1e-6)

    class Capped(lm.PoissonRegressor):
        def predict(self, X):
            return np.minimum(super().predict(X), 50)

    far, floored, capped = 30 * X[:20], Floored().fit(X, TWO), Capped().fit(X, COUNT)
    expected = special.logit(floored.predict_proba(far)[:, 1])
    np.testing.assert_allclose(predictor(floored).predict(far), expected, atol=1e-4)
    np.testing.assert_allclose(predictor(capped).predict(far), np.log(capped.predict(far)))


def test_columns_that_add_up_to_one_only_in_the_first_rows_are_no_probabilities():
    p = predictor(lambda rows: np.c_[np.ones(len(rows)), rows["a"] > 0], label=1)
    assert_answers(p, "probability", None)


def test_a_stated_probability_is_checked_on_every_row():
    p = predictor(lambda rows: 0.9 + rows["a"] / 10, units="probability")
    with pytest.raises(ValueError, match="is no probability"):
        p.predict(X)


def test_probabilities_of_the_second_class_alone_are_understood():
    class Scorecard:
        def predict_proba(self, rows):
            return special.expit(rows["a"].to_numpy())

        def predict(self, rows):
            return self.predict_proba(rows) > 0.5

    shares = special.expit(np.outer(X["a"], [-1, 1]))
    assert_classifier(Scorecard(), X["a"] > 0, shares, None, HALF)


def test_a_log_link_is_named_where_a_result_is_shown():
    p = predictor(lm.PoissonRegressor().fit(X, COUNT))
    why = wf.shapley(p, X[:1])
    for shown in (why, wf.reasons(why), wf.partial_dependence(p, "a")):
        assert "log of the prediction" in str(shown) and "score" not in str(shown)
    assert "log" not in str(wf.shapley(p.replace(units="prediction"), X[:1]))


def test_a_models_method_gets_its_columns_by_name():
    model = lightgbm.LGBMClassifier(**LGB).fit(X, TWO)
    assert_answers(predictor(model.predict_proba), "probability", model.predict_proba(X)[:, 1])
    margin = partial(model.booster_.predict, raw_score=True)
    assert_answers(predictor(margin), "prediction", margin(X))


def test_an_ensemble_that_keeps_no_names_takes_those_of_its_members():
    result = pytest.importorskip("glum").GeneralizedLinearRegressor(alpha=0.01)
    for model in (logged(result), ensemble.VotingRegressor([("a", result)])):
        assert_answers(predictor(model.fit(X, COUNT)), "prediction", model.predict(X))


@pytest.mark.parametrize(
    ("options", "y", "link", "family"),
    [
        ({"family": "normal"}, AMOUNT, None, None),
        ({"family": "normal", "link": "log"}, COUNT, "log", None),
        ({"family": "poisson"}, COUNT, "log", "poisson"),
        ({"family": "tweedie (1.5)"}, COUNT, "log", "tweedie"),
        ({"family": "gamma", "formula": "b + a + a:c"}, COUNT, "log", "gamma"),
        ({"family": "binomial"}, SHARE, "logit", None),
        ({"family": "binomial", "link": "cloglog"}, SHARE, "complementary log-log", None),
    ],
    ids=lambda value: " ".join(value.values()) if isinstance(value, dict) else "",
)
def test_glum(options, y, link, family):
    model = pytest.importorskip("glum").GeneralizedLinearRegressor(alpha=0.01, **options).fit(X, y)
    assert_regressor(model, model.predict(X), model.linear_predictor(X), link, family)
    assert not any("misses" in note for note in shapley_notes(model))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_glum_gets_categories_by_name_and_gives_log_odds(container):
    rows = X.assign(job=pd.Categorical(WORDS[::-1]))[["a", "job", "b"]]
    model = pytest.importorskip("glum").GeneralizedLinearRegressor(family="binomial", alpha=0.01)
    model.fit(container(rows), TWO)
    p = wf.Predictor(model, rows[["b", "a", "job"]], units="log_odds")
    np.testing.assert_allclose(p.predict(rows), special.logit(model.predict(rows)), atol=1e-9)


@pytest.fixture(scope="module")
def sm():
    return pytest.importorskip("statsmodels.api")


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
def test_statsmodels_regressors(sm):
    kinds, quiet = sm.families, {"disp": 0}
    for result, link, family in [
        (sm.OLS(AMOUNT, X).fit(), None, None),
        (sm.OLS(AMOUNT, X).fit_regularized(alpha=0.1), None, None),
        (sm.RLM(AMOUNT, X).fit(), None, None),
        (sm.QuantReg(AMOUNT, X).fit(0.3), None, "quantile"),
        (sm.GLM(COUNT, X, kinds.Poisson()).fit(), "log", "poisson"),
        (sm.GLM(SHARE, X, kinds.Binomial()).fit(), "logit", None),
        (sm.Poisson(COUNT, X).fit(**quiet), "log", "poisson"),
        (sm.NegativeBinomial(COUNT, X).fit(**quiet), "log", "poisson"),
        (
            sm.formula.glm("y ~ b + a", X.assign(y=COUNT + 9), family=kinds.Gamma()).fit(),
            "inverse",
            None,
        ),
        (sm.formula.poisson("y ~ b * a", X.assign(y=COUNT)).fit(**quiet), "log", "poisson"),
    ]:
        raw = result.predict(X, which="linear") if link else result.predict(X)
        assert_regressor(result, result.predict(X), raw, link, family)
    cox = sm.PHReg(COUNT, X).fit()
    assert_regressor(cox, X @ cox.params, X @ cox.params, None, "cox")
    inflated = sm.ZeroInflatedPoisson(COUNT - 1, X).fit(**quiet)
    assert_regressor(inflated, inflated.predict(X), None)
    assert "not a tree model, a linear model or a blend" in shapley_notes(inflated)[-1]


def shapley_notes(model):
    return wf.shapley(predictor(model), X[:1], background=X[:9]).provenance.notes


def test_a_beta_regression_has_a_logit_link(sm):
    from statsmodels.othermod.betareg import BetaModel

    result = BetaModel(SHARE, X).fit(disp=0)
    assert_regressor(result, result.predict(X), X @ result.params[:3], "logit", None, "linear")


@pytest.mark.parametrize(
    ("term", "y"),
    [("y", TWO == 1), ("y", np.where(TWO, "paid", "late")), ("y", TWO.astype(str)), ("C(y)", TWO)],
    ids=["boolean", "text", "digits", "category"],
)
def test_a_binomial_formula_predicts_the_first_level_of_a_categorical_target(sm, term, y):
    result = sm.formula.glm(f"{term} ~ a + b", X.assign(y=y), family=sm.families.Binomial()).fit()
    first, second = np.unique(y).tolist()
    p = predictor(result)
    assert (p.label, type(p.label)) == (first, type(first))
    np.testing.assert_allclose(p.predict(X), result.predict(X))
    # A logistic model with a constant gets each class's share right.
    assert p.replace(label=second).predict(X).mean() == pytest.approx((y == second).mean())
    assert read_loss(bind(p), None, y).score(special.logit(p.predict(X))[:, None]).value == (
        pytest.approx(-result.llf / len(X))
    )


def test_a_model_of_two_classes_keeps_them_without_its_data(sm):
    rows = X.assign(y=TWO)
    glm = sm.formula.glm("y ~ a", rows, family=sm.families.Binomial()).fit()
    for result in (sm.Logit(TWO, X).fit(disp=0), glm):
        said = result.predict(X)
        result.remove_data()
        p = wf.Predictor(result, X)
        assert p.labels == (0, 1)
        assert_answers(p, "log_odds", special.logit(said))


def test_statsmodels_models_of_two_classes(sm):
    glm = sm.GLM(TWO, X, sm.families.Binomial()).fit()
    for result in (sm.Logit(TWO, X).fit(disp=0), sm.Probit(TWO, X).fit(disp=0), glm):
        p, said = predictor(result), result.predict(X)
        np.testing.assert_allclose(p.predict(X), said)
        assert_answers(p, "prediction", said)
        assert_answers(p, "raw", X @ result.params)
        assert_answers(predictor(result, units="log_odds"), "log_odds", special.logit(said))
        assert bind(p).threshold()[:2] == HALF


@pytest.mark.parametrize("y", [THREE + 1, THREE + 1.0, WORDS], ids=["whole", "float", "text"])
def test_the_labels_of_a_multinomial_result_are_the_targets_own(sm, y):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    classes = np.unique(y).tolist()
    ordered = OrderedModel(pd.Series(pd.Categorical(y, ordered=True)), X).fit(method="bfgs", disp=0)
    for result in (ordered, sm.MNLogit(pd.Series(y), X).fit(disp=0)):
        p = predictor(result, label=classes[1])
        assert p.labels == tuple(classes)
        assert_answers(p, "probability", result.predict(X)[1])
    assert_answers(p, "raw", X @ result.params[0])
    assert wf.shapley(p.replace(units="raw"), X[:1]).provenance.algorithm == "linear"


def test_a_statsmodels_result_knows_its_columns_without_its_data(sm):
    rows = sm.add_constant(X)
    result = sm.NegativeBinomial(COUNT, rows).fit(disp=0)
    said = result.predict(rows)
    result.remove_data()
    p = pickle.loads(pickle.dumps(wf.Predictor(result, rows[["c", "const", "b", "a"]])))
    np.testing.assert_allclose(p.predict(rows), said)
    with pytest.raises(ValueError, match="lacks the column 'const'"):
        wf.Predictor(result, X)
    on_array = sm.OLS(pd.Series(AMOUNT), X.to_numpy()).fit()
    np.testing.assert_allclose(wf.Predictor(on_array, X).predict(X), on_array.fittedvalues)
