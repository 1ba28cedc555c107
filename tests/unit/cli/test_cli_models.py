"""The command gives a saved model its own columns, and compares rows with its own training."""

import io
import json

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import calibration, compose, ensemble, feature_selection, impute, linear_model
from sklearn import model_selection as selection
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    SplineTransformer,
    StandardScaler,
)
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app

catboost, lightgbm, xgboost = map(pytest.importorskip, ("catboost", "lightgbm", "xgboost"))

rng = np.random.default_rng(0)
# Levels that a reader would take for numbers, gaps or truth values, in no sorted order.
LEVELS = {
    "plan": ["10", "9", "02"],
    "region": ["NA", "EU", "none"],
    "term": [36, 6, 12],
    "said": ["True", "False", "1"],
}
CODES = {name: rng.integers(0, 3, 240) for name in LEVELS}
PLAIN = pd.DataFrame({"net pay": rng.normal(50, 10, 240).round(1), "owner": rng.random(240) < 0.5})
PLAIN = PLAIN.assign(**{name: [LEVELS[name][at] for at in CODES[name]] for name in LEVELS})
TYPED = PLAIN.astype({name: pd.CategoricalDtype(levels) for name, levels in LEVELS.items()})
COST = PLAIN["net pay"] / 5 + 3 * PLAIN["owner"] + sum(2 * (at == 1) - at for at in CODES.values())
LATE = (COST + rng.normal(size=240) > COST.median()).astype(int)
SOME = PLAIN.index[(PLAIN["plan"] != "10") & (PLAIN["region"] != "EU")][:24]
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "depth": 4}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(rows, model, *more, ending="csv", code=0):
    save = {"csv": rows.to_csv, "parquet": rows.to_parquet, "xlsx": rows.to_excel}[ending]
    save(f"rows.{ending}", index=False)
    words = ["explain", f"rows.{ending}", "--model", model, "--trust-pickle", *more]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result.stderr if code else pd.read_csv(io.StringIO(result.stdout))


def values_of(frame):
    return frame.filter(like="shapley_").to_numpy()


def pickled(model):
    joblib.dump(model, "model.pkl")
    return "model.pkl"


def saved(model, name):
    getattr(model, "booster_", model).save_model(name)
    return name


def small_lightgbm(kind=lightgbm.LGBMRegressor, **options):
    small = {"n_estimators": 12, "min_data_per_group": 5, "min_child_samples": 5}
    return kind(n_jobs=1, verbose=-1, **small, **options)


def small_xgboost(kind=xgboost.XGBRegressor, **options):
    return kind(**{"n_estimators": 8, "max_depth": 4, "enable_categorical": True} | options)


def by_columns(*steps):
    return compose.make_column_transformer(
        (make_pipeline(*steps), list(LEVELS)), remainder="passthrough", sparse_threshold=0
    )


def lower_case_names(frame):
    return frame.rename(columns=str.lower)


def ridge():
    return make_pipeline(by_columns(OneHotEncoder(handle_unknown="ignore")), linear_model.Ridge())


def bagged():
    coded = make_pipeline(OneHotEncoder(handle_unknown="ignore"), linear_model.Ridge())
    return ensemble.BaggingRegressor(coded, 3, max_features=3, random_state=0)


ORDERED = TYPED.assign(term=TYPED["term"].cat.as_ordered(), plan=TYPED["plan"].cat.as_ordered())
NARROW = TYPED.assign(term=PLAIN["term"].astype("int32").astype("category"))
TRUTHS = TYPED.astype({"owner": "category"})
PASSED_ON = compose.make_column_transformer(
    (StandardScaler(), ["net pay"]), remainder="passthrough"
).set_output(transform="pandas")
# Each model, the table in the form that it is fitted on, and its file if that is no pickle.
MODELS = {
    "lightgbm": (small_lightgbm, TRUTHS, "model.txt"),
    "lightgbm ordered": (small_lightgbm, ORDERED, "model.txt"),
    "xgboost": (small_xgboost, NARROW, "model.ubj"),
    "xgboost pickle": (small_xgboost, TYPED, None),
    "catboost": (
        lambda: catboost.CatBoostRegressor(12, cat_features=[*LEVELS, "owner"], **QUIET),
        PLAIN,
        "model.cbm",
    ),
    "own categories": (lambda: ensemble.HistGradientBoostingRegressor(max_iter=8), TRUTHS, None),
    "booster in a pipeline": (lambda: make_pipeline(PASSED_ON, small_lightgbm()), TYPED, None),
    "imputed codes": (
        lambda: make_pipeline(
            by_columns(impute.SimpleImputer(strategy="most_frequent"), OrdinalEncoder()),
            ensemble.RandomForestRegressor(3, random_state=0),
        ),
        PLAIN,
        None,
    ),
}
WITHOUT_COUNTS = {
    "search": lambda: selection.GridSearchCV(ridge(), {"ridge__alpha": [1]}, cv=2),
    "vote": lambda: ensemble.VotingRegressor([("a", ridge()), ("b", ridge())]),
    "stack": lambda: ensemble.StackingRegressor([("a", ridge())], cv=2),
    "bag": bagged,
    "target": lambda: compose.TransformedTargetRegressor(ridge(), transformer=StandardScaler()),
    "own code first": lambda: make_pipeline(FunctionTransformer(lower_case_names), ridge()),
    "words": lambda: make_pipeline(
        compose.make_column_transformer((CountVectorizer(token_pattern=".+"), "plan")),
        linear_model.Ridge(),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_row_gets_the_models_prediction_and_the_same_reasons_in_any_file(name):
    make, table, file = MODELS[name]
    model = make().fit(table, COST)
    file = saved(model, file) if file else pickled(model)
    whole = run(PLAIN, file)
    np.testing.assert_allclose(whole["prediction"], model.predict(table), atol=1e-5)
    assert set(whole["reference"]) == {"training counts"}
    for ending, rows in (("parquet", SOME[::-1]), ("xlsx", SOME[:1])):
        part = run(PLAIN.loc[rows], file, ending=ending).drop(columns="row")
        expected = whole.loc[rows, part.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(part, expected, atol=1e-9, check_dtype=False)


@pytest.mark.parametrize("name", WITHOUT_COUNTS)
def test_a_wrapped_encoder_is_given_its_own_levels(name):
    model = WITHOUT_COUNTS[name]().fit(PLAIN, COST)
    PLAIN[:2].to_parquet("two.parquet")
    frame = run(PLAIN.loc[SOME[:3]], pickled(model), "--background", "two.parquet", "--reasons=0")
    np.testing.assert_allclose(frame["prediction"], model.predict(PLAIN.loc[SOME[:3]]))
    np.testing.assert_allclose(frame["baseline"], model.predict(PLAIN[:2]).mean())
    assert set(frame["reference"]) == {"background"}


def test_glum_and_formulas_are_given_their_own_levels():
    glum, formula = map(pytest.importorskip, ("glum", "statsmodels.formula.api"))
    plain = formula.ols("cost ~ C(term) + plan + region", PLAIN.assign(cost=COST)).fit()
    for model, table in (
        (glum.GeneralizedLinearRegressor(alpha=0.1).fit(TYPED, COST), TYPED),
        (plain, PLAIN),
    ):
        frame = run(PLAIN.loc[SOME], pickled(model), "--reasons=0")
        np.testing.assert_allclose(frame["prediction"], model.predict(table.loc[SOME]))


def test_a_gap_reaches_an_encoder_as_it_was_spelled_in_training():
    table = pd.DataFrame({"plan": PLAIN["plan"].astype(object).where(CODES["plan"] > 0, None)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), linear_model.Ridge())
    frame = run(table.assign(other=1), pickled(model.fit(table, COST)))
    np.testing.assert_allclose(frame["prediction"], model.predict(table))


def test_a_model_without_names_takes_its_columns_by_position():
    cells = PLAIN[["plan", "net pay"]].to_numpy()
    model = wf.fit_linear(cells, COST)
    model.save("model.json")
    rows = PLAIN[["term", "plan", "net pay"]][:2]
    frame = run(rows, "model.json", "--id", "term")
    np.testing.assert_allclose(frame["prediction"], model.predict(cells[:2]))
    assert "takes 2, by position" in run(rows, "model.json", code=1)


def test_lightgbm_is_told_which_of_two_like_columns_was_the_category():
    table = pd.DataFrame({"kids": CODES["plan"], "band": CODES["term"]})
    typed = table.astype({"band": pd.CategoricalDtype([2, 0, 1], ordered=True)})
    model = small_lightgbm().fit(typed, COST)
    assert "'kids', 'band'" in run(table, saved(model, "model.txt"), code=1)
    frame = run(table, "model.txt", "--categorical", "band")
    np.testing.assert_allclose(frame["prediction"], model.predict(typed))


def test_an_xgboost_file_without_labels_needs_the_training_table(folder):
    table = TYPED[["net pay", "plan"]]
    model = small_xgboost().fit(table, COST)
    document = json.loads(model.get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"].pop("cats", None)
    (folder / "old.json").write_text(json.dumps(document, indent=1))
    assert "does not store the levels of 'plan'" in run(table, "old.json", code=1)
    table.to_parquet("training.parquet")
    frame = run(table.loc[SOME], "old.json", "--background", "training.parquet")
    np.testing.assert_allclose(frame["prediction"], model.predict(table.loc[SOME]), atol=1e-5)


def test_catboost_is_given_the_spelling_that_it_has_met():
    table = PLAIN[["net pay", "term"]].assign(job=" " + PLAIN["region"], note=["", "a"] * 120)
    model = catboost.CatBoostRegressor(9, cat_features=[1, 2, 3], one_hot_max_size=3, **QUIET)
    model.fit(table, COST + 4 * (table["note"] == ""))
    rows = table[:12].assign(term=table["term"].astype(float), job=PLAIN["region"])
    np.testing.assert_allclose(run(rows, pickled(model))["prediction"], model.predict(table[:12]))


@pytest.mark.parametrize(("filler", "gap"), [("nan", ""), ("missing", "NULL"), ("", "N/A")])
def test_catboost_is_not_given_a_gap_in_another_spelling_than_its_training_rows_had(filler, gap):
    table = PLAIN[["net pay"]].assign(job=["clerk", filler, "nurse", "cook"] * 60)
    model = catboost.CatBoostRegressor(9, cat_features=[1], **QUIET)
    file = pickled(model.fit(table, COST + 9 * (table["job"] == filler)))
    np.testing.assert_allclose(run(table[:4], file)["prediction"], model.predict(table[:4]))
    error = run(table[:4].assign(job=["clerk", gap, "nurse", "cook"]), file, code=1)
    assert "row 3, column 'job' is missing" in error and f"the label {filler!r}" in error


def test_a_report_names_the_row_of_a_level_that_the_model_cannot_take():
    small_xgboost().fit(TYPED, COST).save_model("model.json")
    PLAIN[:2].assign(region=["EU", "Asia"]).to_csv("new.csv", index=False)
    result = CliRunner().invoke(app, ["report", "new.csv", "--model", "model.json"])
    assert result.exit_code == 1 and "row 3, column 'region' is 'Asia'" in result.stderr


def test_a_column_that_the_file_lacks_is_named():
    wf.fit_linear(PLAIN, COST).save("model.json")
    error = run(PLAIN.rename(columns={"region": "regio"}), "model.json", code=1)
    assert "lacks the column 'region'" in error and "'regio'" in error


def test_a_level_that_the_model_cannot_take_is_refused_with_its_row():
    file = saved(small_xgboost().fit(TYPED, COST), "model.json")
    error = run(PLAIN[:2].assign(region=["EU", "Asia"]), file, code=1)
    assert "row 3, column 'region' is 'Asia'" in error


@pytest.mark.parametrize("options", [{}, {"num_parallel_tree": 2}])
def test_an_early_stopped_file_predicts_with_its_best_rounds(options):
    model = small_xgboost(n_estimators=60, learning_rate=1, early_stopping_rounds=5, **options)
    model.fit(TYPED[:150], LATE[:150], eval_set=[(TYPED[150:], LATE[150:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    frame = run(PLAIN, saved(model, "model.json"))
    np.testing.assert_allclose(frame["prediction"], model.predict(TYPED), atol=1e-5)


def test_training_counts_give_lightgbms_own_contributions_and_keep_their_shares_as_chances():
    model = small_lightgbm(lightgbm.LGBMClassifier).fit(TYPED, LATE)
    theirs = model.predict(TYPED[:5], pred_contrib=True)
    np.testing.assert_allclose(
        values_of(run(PLAIN[:5], saved(model, "model.txt"))), theirs[:, :-1], atol=1e-9
    )
    chances = run(PLAIN[:5], "model.txt", "--units", "probability")
    change = model.predict_proba(TYPED[:5])[:, 1] - special.expit(theirs[:, -1])
    shares = theirs[:, :-1] / theirs[:, :-1].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(values_of(chances), shares * change[:, None], atol=1e-7)
    assert "--background" in run(PLAIN, "model.txt", "--units", "prediction", code=1)


def test_values_of_one_class_among_several_add_up_to_its_probability():
    model = small_lightgbm(lightgbm.LGBMClassifier).fit(TYPED, LATE + (CODES["plan"] == 2))
    frame = run(PLAIN[:5], saved(model, "model.txt"), "--units=probability", "--label=2")
    total = values_of(frame).sum(axis=1) + frame["baseline"]
    np.testing.assert_allclose(total, model.predict_proba(TYPED[:5])[:, 2], atol=1e-6)


def test_catboosts_combinations_of_columns_are_explained_from_its_counts():
    model = catboost.CatBoostClassifier(40, cat_features=list(LEVELS), **QUIET)
    model.set_params(max_ctr_complexity=3, one_hot_max_size=0, model_size_reg=0)
    model.fit(PLAIN, (CODES["plan"] + CODES["region"]) % 3 == 0)
    with pytest.raises(ValueError, match="combinations"):
        wf.shapley(wf.Predictor(model, PLAIN), PLAIN[:1], removal="tree_path")
    frame = run(PLAIN[:2], pickled(model), "--label", "False")
    pool = catboost.Pool(PLAIN[:2], cat_features=list(LEVELS))
    theirs = model.get_feature_importance(pool, type="ShapValues")
    np.testing.assert_allclose(values_of(frame), -theirs[:, :-1])


def test_a_fitted_model_compares_any_batch_with_its_training_rows():
    model = wf.fit_linear(PLAIN, LATE)
    model.save("model.json")
    whole, late = run(PLAIN, "model.json"), np.flatnonzero(LATE)[:3]
    part = run(PLAIN.iloc[late], "model.json").drop(columns="row")
    pd.testing.assert_frame_equal(part, whole.loc[late, part.columns].reset_index(drop=True))
    assert set(part["reference"]) == {"training summaries"}
    assert part["baseline"][0] == pytest.approx(model.decision_function(PLAIN).mean(), abs=0.02)


def test_only_a_model_without_a_record_falls_back_to_the_file():
    model = ridge().fit(PLAIN, COST)
    frame = run(PLAIN.loc[SOME], pickled(model))
    assert set(frame["reference"]) == {"this file"}
    np.testing.assert_allclose(frame["baseline"], model.predict(PLAIN.loc[SOME]).mean())
    assert "--background" in run(PLAIN[:2], "model.pkl", code=1)


def test_counts_are_not_credited_to_columns_on_a_guess_about_unknown_code():
    forest = ensemble.RandomForestRegressor(3, max_depth=4, random_state=0)
    model = make_pipeline(
        FunctionTransformer(lower_case_names), by_columns(OrdinalEncoder()), forest
    )
    assert set(run(PLAIN, pickled(model.fit(PLAIN, COST)))["reference"]) == {"training counts"}
    assert "--background" in run(PLAIN[:1], "model.pkl", code=1)


def test_a_skops_file_of_ordinary_parts_needs_no_trust():
    skops = pytest.importorskip("skops.io")
    numbers = compose.make_column_selector(dtype_include=np.number)
    voters = [("a", calibration.CalibratedClassifierCV(linear_model.LogisticRegression(), cv=2))]
    steps = make_pipeline(
        compose.make_column_transformer((SplineTransformer(), numbers)),
        feature_selection.SelectKBest(k=3),
        ensemble.VotingClassifier(voters, voting="soft"),
    )
    folds = selection.StratifiedKFold(2)
    model = selection.GridSearchCV(steps, {"selectkbest__k": range(3, 4)}, scoring="f1", cv=folds)
    skops.dump(model.fit(PLAIN, LATE), "model.skops")
    PLAIN[:20].to_csv("rows.csv", index=False)
    result = CliRunner().invoke(app, ["explain", "rows.csv", "--model", "model.skops"])
    frame = pd.read_csv(io.StringIO(result.stdout))
    np.testing.assert_allclose(frame["prediction"], model.predict_proba(PLAIN[:20])[:, 1])
