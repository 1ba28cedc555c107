"""Under every objective of the three boosters, a predictor says what the model's own calls say."""

from functools import partial

import catboost
import lightgbm
import numpy as np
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
    assert_shapley_values,
    predictor,
)
from scipy.special import expit, logit, softmax

import whyfit as wf
from whyfit._predictor.predictor import bind

XGB = {"n_estimators": 4, "max_depth": 2, "learning_rate": 0.5, "n_jobs": 1}
LGB = {**XGB, "verbose": -1}
CAT = {"iterations": 4, "depth": 2, "learning_rate": 0.5, "thread_count": 1}
CAT |= {"verbose": 0, "allow_writing_files": False}
GROUPS = np.arange(len(X)) // 10


@pytest.mark.parametrize(
    ("objective", "options", "y", "link", "family"),
    [
        ("reg:squarederror", {}, AMOUNT, None, None),
        ("reg:squaredlogerror", {}, COUNT, None, None),
        ("reg:squaredlog1perror", {}, COUNT, "log1p", None),
        ("reg:pseudohubererror", {}, AMOUNT, None, None),
        ("reg:absoluteerror", {}, AMOUNT, None, None),
        ("reg:normal", {}, AMOUNT, None, None),
        ("reg:quantileerror", {"quantile_alpha": 0.3}, AMOUNT, None, "quantile"),
        ("reg:expectileerror", {"expectile_alpha": 0.3}, AMOUNT, None, None),
        ("reg:logistic", {}, SHARE, "logit", None),
        ("count:poisson", {}, COUNT, "log", "poisson"),
        ("reg:gamma", {}, COUNT, "log", "gamma"),
        ("reg:tweedie", {}, COUNT, "log", "tweedie"),
        ("survival:cox", {}, COUNT, "log", "cox"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_xgboost_regressors(objective, options, y, link, family):
    model = fitted_or_skipped(xgboost.XGBRegressor(objective=objective, **options, **XGB), y)
    for form in (model, model.get_booster()):
        raw = model.predict(X, output_margin=True)
        assert_regressor(form, model.predict(X), raw, link, family, algorithm="tree")


def fitted_or_skipped(model, y):
    try:
        return model.fit(X, y)
    except xgboost.core.XGBoostError as error:
        if "Unknown objective" not in str(error):
            raise
        pytest.skip("this XGBoost lacks the objective")


def test_xgboost_ranks_and_survival_times():
    ranker = xgboost.XGBRanker(**XGB).fit(X, THREE, qid=GROUPS)
    assert_regressor(ranker, ranker.predict(X), ranker.predict(X), None, "ranking", "tree")
    rows = xgboost.DMatrix(X, label_lower_bound=COUNT, label_upper_bound=COUNT + 1)
    aft = xgboost.train({"objective": "survival:aft", "max_depth": 2, "nthread": 1}, rows, 4)
    raw = aft.predict(rows, output_margin=True)
    assert_regressor(aft, aft.predict(rows), raw, "log", "aft", "tree")


@pytest.mark.parametrize("kind", ["quantile", "expectile"])
def test_outputs_that_xgboost_puts_in_order_are_explained_in_that_order(kind):
    options = {"objective": f"reg:{kind}error", f"{kind}_alpha": [0.45, 0.5, 0.55]}
    model = fitted_or_skipped(xgboost.XGBRegressor(**options, **XGB), AMOUNT)
    # Only mixtures of these rows can show that the trees cross.
    in_order = (np.diff(model.predict(X, output_margin=True)) > 0).all(axis=1)
    rows = X[in_order] if kind == "quantile" else X
    for form in (model, model.get_booster()):
        p = wf.Predictor(form, rows[:30], label=1)
        why = assert_shapley_values(p, lambda mixed: model.predict(mixed)[:, 1], rows[:30])
        assert (p.units, why.provenance.algorithm) == ("prediction", "exact")
        assert_answers(p, "raw", model.predict(X, output_margin=True)[:, 1])


@pytest.mark.parametrize(
    ("objective", "y", "cutoff"),
    [
        ("binary:logistic", TWO, ("probability", 0.5)),
        ("binary:logitraw", TWO, ("raw", 0.5)),
        ("binary:hinge", TWO, ("raw", 0.0)),
        ("reg:squarederror", TWO, ("raw", 0.5)),
        ("multi:softprob", THREE, None),
        ("multi:softmax", THREE, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_xgboost_classifiers(objective, y, cutoff, tmp_path):
    model = xgboost.XGBClassifier(objective=objective, **XGB).fit(X, y)
    model.save_model(tmp_path / "model.json")
    loaded = xgboost.XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    raw = model.predict(X, output_margin=True)
    shares = softmax(raw, axis=1) if raw.ndim == 2 else np.c_[expit(-raw), expit(raw)]
    if objective in ("binary:hinge", "reg:squarederror"):
        shares = None
    native = [model.get_booster()] if "multi" in objective or "logistic" in objective else []
    for form in (model, loaded, *native):
        assert_classifier(form, model.predict(X), shares, raw, cutoff, algorithm="tree")


def test_xgboost_with_a_softmax_over_two_classes_has_one_decision():
    model = xgboost.XGBClassifier(objective="multi:softprob", num_class=2, **XGB).fit(X, TWO)
    lead = np.diff(model.predict(X, output_margin=True))[:, 0]
    own = model.predict(X)[:, 1], model.predict_proba(X), lead
    assert_classifier(model, *own, ("probability", 0.5), "tree")


def test_trees_that_the_model_follows_on_real_rows_alone_are_not_used():
    """LightGBM may stop adding trees once a row's score is far enough from zero."""
    rows = X[:40].assign(b=X["a"][:40])
    training = X.assign(c=0.0), (X["a"] > X["b"]).astype(int)
    stop = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 3.0}
    model = lightgbm.LGBMClassifier(**LGB, **stop).fit(*training)
    whole = model.booster_.predict(rows, raw_score=True)
    rows = rows[np.isclose(whole, model.predict(rows, raw_score=True))]
    score = partial(model.predict, raw_score=True)
    why = assert_shapley_values(wf.Predictor(model, rows), score, rows)
    assert why.provenance.algorithm == "exact"


def test_after_early_stopping_each_form_uses_the_rounds_that_its_own_predict_uses():
    held = {"eval_set": [(X, -AMOUNT)]}
    model = xgboost.XGBRegressor(early_stopping_rounds=2, **XGB).fit(
        X, AMOUNT, verbose=False, **held
    )
    every = model.get_booster().predict(xgboost.DMatrix(X))
    assert not np.allclose(every, model.predict(X))
    light = lightgbm.LGBMRegressor(early_stopping_rounds=2, **LGB).fit(X, AMOUNT, **held)
    cat = catboost.CatBoostRegressor(early_stopping_rounds=2, **CAT).fit(X, AMOUNT, **held)
    own = [(form, form.predict(X)) for form in (model, light, light.booster_, cat)]
    for form, said in [*own, (model.get_booster(), every)]:
        assert_regressor(form, said, said, algorithm="tree")


@pytest.mark.parametrize(
    ("options", "y", "link", "family"),
    [
        *(({"objective": name}, AMOUNT, None, None) for name in ("l2", "l1", "huber", "fair")),
        ({"objective": "mape"}, COUNT, None, None),
        ({"objective": "quantile"}, AMOUNT, None, "quantile"),
        ({"reg_sqrt": True}, COUNT, None, None),
        *(({"objective": name}, COUNT, "log", name) for name in ("poisson", "gamma", "tweedie")),
        ({"objective": "cross_entropy"}, SHARE, "logit", None),
        ({"objective": "cross_entropy_lambda"}, SHARE, None, None),
        ({"objective": lambda y, score: (score - y, np.ones(len(y)))}, AMOUNT, None, None),
    ],
    ids=lambda value: str(*value.values())[:20] if isinstance(value, dict) else "",
)
def test_lightgbm_regressors(options, y, link, family):
    model = lightgbm.LGBMRegressor(**options, **LGB).fit(X, y)
    for form in (model, lightgbm.Booster(model_str=model.booster_.model_to_string())):
        raw = model.predict(X, raw_score=True)
        assert_regressor(form, model.predict(X), raw, link, family, algorithm="tree")


@pytest.mark.parametrize("objective", ["lambdarank", "rank_xendcg"])
def test_lightgbm_rankers(objective):
    model = lightgbm.LGBMRanker(objective=objective, **LGB).fit(X, THREE, group=np.bincount(GROUPS))
    assert_regressor(model, model.predict(X), model.predict(X), None, "ranking", "tree")


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ({}, TWO),
        ({"sigmoid": 0.4}, TWO),
        ({"objective": "multiclass"}, THREE),
        ({"objective": "multiclassova", "sigmoid": 2.0}, THREE),
        ({"objective": "multiclassova", "num_class": 2}, TWO),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_lightgbm_classifiers(options, y):
    model = lightgbm.LGBMClassifier(**options, **LGB).fit(X, y)
    raw, two_scores = model.predict(X, raw_score=True), "num_class" in options
    cutoff = ("probability", 0.5) if y is TWO else None
    shares = model.booster_.predict(X) if two_scores else model.predict_proba(X)
    forms = [model.booster_] if two_scores else [model, model.booster_]
    for form in forms:
        assert_classifier(form, shares.argmax(axis=1), shares, None if two_scores else raw, cutoff)


@pytest.mark.parametrize("y", [np.where(TWO, "yes", "no"), WORDS], ids=["two", "three"])
def test_lightgbm_under_a_custom_objective_decides_by_its_scores(y):
    def logistic(truth, score):
        wanted = truth if score.ndim == 1 else truth[:, None] == np.arange(3)
        return expit(score) - wanted, expit(score) * expit(-score)

    model = lightgbm.LGBMClassifier(objective=logistic, **LGB).fit(X, y)
    raw = model.predict(X, raw_score=True)
    decided = model.classes_[raw.argmax(axis=1) if y is WORDS else (raw > 0).astype(int)]
    assert_classifier(model, decided, None, raw, None if y is WORDS else ("raw", 0.0), "tree")


def loaded_catboost(model, folder):
    model.save_model(str(folder / "model.cbm"))
    return catboost.CatBoost().load_model(str(folder / "model.cbm"))


@pytest.mark.parametrize(
    ("loss", "y", "link", "family"),
    [
        *((name, AMOUNT, None, None) for name in ("RMSE", "MAE", "Huber:delta=1", "Lq:q=3")),
        ("LogLinQuantile", COUNT, None, None),
        ("Quantile:alpha=0.3", AMOUNT, None, "quantile"),
        ("MultiQuantile:alpha=0.45,0.5", AMOUNT, None, "quantile"),
        ("MultiRMSE", np.c_[AMOUNT, COUNT], None, None),
        ("RMSEWithUncertainty", AMOUNT, None, None),
        ("Poisson", COUNT, "log", "poisson"),
        ("Tweedie:variance_power=1.5", COUNT, "log", "tweedie"),
        ("Cox", COUNT, None, "cox"),
        ("SurvivalAft", np.c_[COUNT, COUNT + 1], None, "aft"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_catboost_regressors(loss, y, link, family, tmp_path):
    model = catboost.CatBoostRegressor(loss_function=loss, **CAT).fit(X, y)
    raw = model.predict(X, prediction_type="RawFormulaVal")
    for form in (model, loaded_catboost(model, tmp_path)):
        assert_regressor(form, model.predict(X), raw, link, family, algorithm="tree")


def test_a_catboost_ranker():
    model = catboost.CatBoostRanker(**CAT).fit(X, THREE, group_id=GROUPS)
    assert_regressor(model, model.predict(X), model.predict(X), None, "ranking", "tree")


@pytest.mark.parametrize(
    ("loss", "y", "threshold"),
    [
        ("Logloss", np.where(TWO, "yes", "no"), 0.8),
        ("Logloss", TWO == 1, None),
        ("CrossEntropy", SHARE, 0.45),
        ("Focal:focal_alpha=0.25;focal_gamma=2", TWO, None),
        ("MultiClass", TWO, None),
        ("MultiClass", WORDS, None),
        ("MultiClassOneVsAll", WORDS, None),
    ],
    ids=lambda value: value if isinstance(value, str | float) else "",
)
def test_catboost_classifiers(loss, y, threshold, tmp_path):
    model = catboost.CatBoostClassifier(loss_function=loss, **CAT).fit(X, y)
    model.set_probability_threshold(threshold)
    raw = model.predict(X, prediction_type="RawFormulaVal")
    raw = raw[:, 1] - raw[:, 0] if raw.shape[1:] == (2,) else raw
    cutoff = None if y is WORDS else ("probability", threshold or 0.5)
    for form in (model, loaded_catboost(model, tmp_path)):
        assert_classifier(form, model.predict(X), model.predict_proba(X), raw, cutoff, "tree")


def test_a_loaded_catboost_model_of_several_targets_decides_each(tmp_path):
    model = catboost.CatBoostClassifier(loss_function="MultiLogloss", **CAT)
    model.fit(X, np.c_[TWO, THREE > 0])
    for form in (model, loaded_catboost(model, tmp_path)):
        said = predictor(form, units="prediction", label=1).predict(X)
        np.testing.assert_array_equal(said, model.predict(X)[:, 1])
        log_odds = predictor(form, label=1).predict(X)
        np.testing.assert_allclose(log_odds, logit(model.predict_proba(X)[:, 1]), atol=1e-9)


def test_a_sum_of_catboost_models_keeps_their_loss():
    def summed(*losses, y):
        parts = [catboost.CatBoost({"loss_function": loss, **CAT}).fit(X, y) for loss in losses]
        return catboost.sum_models(parts, weights=[0.3, 0.7])

    for losses, link in [
        (("RMSE", "RMSE"), None),
        (("RMSE", "MAE"), None),
        (["Poisson"] * 2, "log"),
    ]:
        model = summed(*losses, y=COUNT)
        raw = model.predict(X)
        family = "poisson" if link else None
        assert_regressor(model, np.exp(raw) if link else raw, raw, link, family, "tree")
    model = summed("Logloss", "Logloss", y=TWO)
    own = [model.predict(X, kind) for kind in ("Class", "Probability", "RawFormulaVal")]
    assert_classifier(model, *own, ("probability", 0.5), "tree")
    assert wf.model_importance(predictor(model)).values.argmax() == 0


def test_a_threshold_that_is_set_later_is_followed():
    model = catboost.CatBoostClassifier(**CAT).fit(X, TWO)
    p = predictor(model)
    assert bind(p).threshold()[:2] == ("probability", 0.5)
    model.set_probability_threshold(0.8)
    assert bind(p).threshold()[:2] == ("probability", 0.8)


def test_xgboost_margins_of_several_targets_have_probabilities():
    model = xgboost.XGBClassifier(objective="binary:logitraw", **XGB).fit(X, np.c_[TWO, THREE > 0])
    p, margin = predictor(model, label=1), model.predict(X, output_margin=True)[:, 1]
    assert_answers(p, "log_odds", margin)
    assert_answers(p, "probability", expit(margin))
    assert_answers(p, "prediction", model.predict(X)[:, 1])
