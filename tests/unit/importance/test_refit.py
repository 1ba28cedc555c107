import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.refitting.refit import refit

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=120), "b": rng.normal(size=120)})
y = (2 * X.a + rng.normal(size=120)).to_numpy()
labels = np.where(y > 0, "yes", "no")


def test_a_refit_keeps_units_and_label_and_leaves_the_original_alone():
    model = LogisticRegression(fit_intercept=False).fit(X, labels)
    before, bound = (
        model.coef_.copy(),
        bind(wf.Predictor(model, X, units="probability", label="no")),
    )
    fitted = refit(bound, bound.data[:50], labels[:50])
    expected = (
        LogisticRegression(fit_intercept=False).fit(X[:50], labels[:50]).predict_proba(X)[:, 0]
    )
    assert fitted.predict(bound.data) == pytest.approx(expected)
    assert (model.coef_ == before).all()


def test_unseeded_models_give_the_same_result_on_any_number_of_threads():
    p, found = wf.Predictor(RandomForestClassifier(3, n_jobs=2).fit(X, labels), X), []
    for threads in (1, 3):
        with wf.settings(threads=threads):
            found.append(wf.loco(p, X, labels, cv=2, loss="auc").to_frame())
    pd.testing.assert_frame_equal(*found, check_exact=True)


def stopped_early(library):
    module = pytest.importorskip(library)
    if library == "xgboost":
        model = module.XGBRegressor(max_depth=2, early_stopping_rounds=2)
        return model.fit(X[:80], y[:80], eval_set=[(X[80:], y[80:])], verbose=False)
    model = module.LGBMRegressor(learning_rate=0.5, early_stopping_round=2, verbose=-1)
    return model.fit(X[:80], y[:80], eval_set=[(X[80:], y[80:])])


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_booster_that_stopped_early_is_refitted_with_its_chosen_rounds(library):
    model = stopped_early(library)
    bound = bind(wf.Predictor(model, X))
    assert refit(bound, bound.data[:80], y[:80]).predict(bound.data) == pytest.approx(
        model.predict(X)
    )


def test_catboost_with_text_columns_is_refitted_without_writing_files(tmp_path, monkeypatch):
    table = X.assign(b=np.where(X.b > 0, "u", "v"))
    model = pytest.importorskip("catboost").CatBoostRegressor(
        5, 0.5, cat_features=["b"], verbose=False, thread_count=1, train_dir="log"
    )
    monkeypatch.chdir(tmp_path)
    model = make_pipeline(model).fit(table, y)
    (tmp_path / "log").rename(tmp_path / "first")
    found = wf.loco(wf.Predictor(model, table), table, y, cv=2)
    assert found.details["low"][0] > 1
    assert [path.name for path in tmp_path.iterdir()] == ["first"]


def test_searches_polars_and_splitters_are_served():
    table = pl.from_pandas(X)
    steps = make_pipeline(
        make_column_transformer((StandardScaler(), ["b", "a"])), LinearRegression()
    )
    model = GridSearchCV(steps, {"linearregression__positive": [False]}, cv=2).fit(table, y)
    found = wf.loco(wf.Predictor(model, table), table, y, cv=TimeSeriesSplit(2))
    assert found.details["low"][0] > 1 > found.details["high"][1]


def test_a_model_that_refuses_a_constant_column_gets_a_shuffled_one():
    class Picky(QuadraticDiscriminantAnalysis):
        def fit(self, X, y):
            if (X.nunique() == 1).any():
                raise ValueError("constant column")
            return super().fit(X, y)

    found = wf.loco(wf.Predictor(Picky().fit(X, labels), X), X, labels, cv=2)
    assert found.values[0] > 0.2 > found.values[1]
    assert "shuffled values instead" in found.provenance.notes[0]


@pytest.mark.parametrize("method", [wf.loco, wf.pimp])
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda t: t.a, "no fit"),
        (FrozenEstimator(LinearRegression().fit(X, y)), "frozen"),
        (LinearRegression().fit(X, X), "several outputs"),
    ],
)
def test_what_cannot_be_refitted_is_refused(method, model, reason):
    with pytest.raises(TypeError, match=f"cannot be refitted.*{reason}"):
        method(wf.Predictor(model, X), X, y)


def test_a_rare_level_that_breaks_a_fold_is_named():
    table = X.assign(b=["rare"] + ["usual"] * 119)
    steps = make_column_transformer((OneHotEncoder(), ["b"]), remainder="passthrough")
    p = wf.Predictor(make_pipeline(steps, LinearRegression()).fit(table, y), table)
    with pytest.raises(ValueError, match=r"(?s)level of 'b'.*handle_unknown"):
        wf.loco(p, table, y, cv=2)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (wf.loco, {"cv": 1}, "at least 2"),
        (wf.loco, {"cv": 100}, "200 rows"),
        (wf.loco, {"cv": ShuffleSplit(9, random_state=0)}, "each of them once"),
        (wf.loco, {"cv": [([0, 1], [500])]}, "row positions"),
        (wf.loco, {"cv": "five"}, "number of folds"),
        (wf.pimp, {"statistic": "model", "loss": "auc"}, "does not apply"),
        (wf.pimp, {"correction": "bonferroni"}, "'holm'"),
    ],
)
def test_bad_options_are_refused(method, options, message):
    p = wf.Predictor(LogisticRegression().fit(X, labels), X)
    with pytest.raises((ValueError, TypeError), match=message):
        method(p, X, labels, **options)


def test_pimp_warns_when_its_refits_are_too_few_to_find_anything():
    p = wf.Predictor(LinearRegression().fit(X, y), X)
    with pytest.warns(wf.ReliabilityWarning, match="n_refits=39"):
        wf.pimp(p, X, y, n_refits=3, correction="holm")


def test_a_class_with_one_row_is_named():
    p = wf.Predictor(LogisticRegression().fit(X, labels), X)
    with pytest.raises(ValueError, match="1 row of class 'yes'"):
        wf.loco(p, X, ["yes"] + ["no"] * 119)


def test_a_splitter_that_needs_groups_of_rows_is_told_how_to_get_them():
    p = wf.Predictor(LinearRegression().fit(X, y), X)
    with pytest.raises(ValueError, match=r"pass cv=splitter.split\(X, y, row_groups\)"):
        wf.loco(p, X, y, cv=GroupKFold(3))
    found = wf.loco(p, X, y, cv=GroupKFold(3).split(X, y, np.arange(120) // 10))
    assert found.values.round().tolist() == [4, 0]


@pytest.mark.parametrize(
    "call",
    [
        wf.permutation_importance,
        wf.loco,
        lambda p, X, y: wf.pimp(p, X, y, n_refits=19),
        lambda p, X, y: wf.surrogate(X, y=y),
        lambda p, X, y: wf.similar(p, X[:1], among=X, y=y),
        wf.influence,
    ],
)
def test_a_target_with_the_same_labels_in_another_order_is_warned_of(call):
    p = wf.Predictor(LinearRegression().fit(X, y), X + 1)
    with pytest.warns(wf.ReliabilityWarning, match="y has the table's row labels in another order"):
        call(p, X[::-1], pd.Series(y[::-1]))
    for labels in (X.index, X.index + 1):
        assert "another order" not in str(call(p, X, pd.Series(y, labels)))
