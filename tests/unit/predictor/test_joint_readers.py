"""Models with terms of their own: what is read or refused, and that no method drops a term."""

import numpy as np
import pandas as pd
import pytest
from joint_zoo import LABELS, case, table
from numpy.testing import assert_allclose
from oracles import brute_force_shapley
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, QuantileTransformer

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Unreadable

X, Y = table()
ROWS, BACKGROUND = X[:3], X[3:9]
MARKUP = np.linspace(0, 1, len(X))


def ols(formula, data=X):
    return pytest.importorskip("statsmodels.formula.api").ols(formula, data.assign(y=Y)).fit()


def assert_exact(p, predict, rows=ROWS, background=BACKGROUND):
    found = wf.shapley(p, rows, background=background)
    assert found.provenance.algorithm in ("tree", "linear"), found.provenance.notes
    assert_allclose(found.values, brute_force_shapley(predict, rows, background), atol=1e-10)


def test_only_a_method_that_asks_for_joint_terms_gets_them():
    model = bind(wf.Predictor(ols("y ~ a * plan"), X))
    route = choose_route(model)
    assert route.structure is None and "a:plan mixes columns" in str(route.reason)
    with pytest.raises(Unreadable, match="a:plan"):
        choose_route(model, joint=True).require().parts()


@pytest.mark.parametrize("name", ["cat-combined-2class", "polynomial"])
def test_other_methods_agree_with_the_same_model_as_a_function(name):
    model, rows, raw = case(name)
    rows = rows.dropna()[30:60]
    p, plain = wf.Predictor(model, rows), wf.Predictor(lambda t: raw(t), rows)
    for method in (
        lambda q: wf.partial_dependence(q, "town").values,
        lambda q: wf.partial_dependence(q, ("a", "job")).values,
        lambda q: wf.decompose(q, rows[:3]).values,
    ):
        assert_allclose(method(p), method(plain), atol=1e-9)


def test_training_counts_are_refused_with_the_cure():
    own = case("cat-combined")
    with pytest.raises(ValueError, match="max_ctr_complexity=1"):
        wf.shapley(wf.Predictor(own.model, own.X), own.rows, removal="tree_path")


def test_a_difference_of_two_such_models_is_exact():
    one, other = ols("y ~ a * job + I(a / b)"), case("cat-combined").model
    p = wf.Predictor(one, X) - wf.Predictor(other, X)
    assert_exact(p, lambda t: one.predict(t) - other.predict(t))


@pytest.mark.parametrize("name", ["cat-combined-3class", "ebm-3class", "cat-combined-2class"])
@pytest.mark.filterwarnings("ignore:Column .* that the reference data lack")
def test_an_explainer_gives_every_label_the_values_of_shapley(name):
    own = case(name)
    p = wf.Predictor(own.model, own.X[30:90], units="raw")
    for label, found in wf.Explainer(p).by_label(own.rows).items():
        assert found.provenance.algorithm == "tree"
        assert_allclose(
            found.values, wf.shapley(p.replace(label=label), own.rows).values, atol=1e-12
        )


@pytest.mark.parametrize("name", ["cat-combined", "ebm", "glum-functions"])
def test_behind_a_pipeline_values_are_in_the_raw_columns(name):
    def renamed(t):
        return t.rename(columns=str.lower).drop(columns="unused")

    model, rows, raw = case(name)
    rows = rows[30:].rename(columns=str.upper).assign(unused=1.5)
    pipeline = make_pipeline(FunctionTransformer(renamed).fit(rows), model)
    p = wf.Predictor(pipeline, rows, units="raw")
    assert_exact(p, lambda t: raw(renamed(t)), rows[:2], rows[2:6])


def test_an_exposure_adds_to_a_formula():
    sm = pytest.importorskip("statsmodels.api")
    rows = X.assign(years=1 + MARKUP)
    data, family = rows.assign(y=np.round(np.exp(Y))), sm.families.Poisson()
    result = sm.formula.glm("y ~ a * plan", data, family=family, exposure=data["years"]).fit()
    p = wf.Predictor(result, rows, exposure="years", units="raw")
    assert_exact(p, lambda t: np.log(result.predict(t, exposure=t["years"])), rows[:2], rows[2:6])


def test_odd_names_and_the_users_own_functions_are_read():
    def ratio(top, bottom):
        return top / bottom

    rows = X.rename(columns={"a": "net income", "b": "df"})
    formula = "y ~ bs(Q('net income'), df=4) + ratio(Q('net income'), df) + C(job, Treatment('w'))"
    smf = pytest.importorskip("statsmodels.formula.api")
    result = smf.ols(formula, rows.assign(y=Y)).fit()
    p = wf.Predictor(result, rows)
    assert_exact(p, result.predict, rows[:3], rows[3:9])
    assert len(choose_route(bind(p), joint=True).require().joint) == 1


def test_a_formula_takes_polars_frames():
    polars = pytest.importorskip("polars")
    if not hasattr(pytest.importorskip("statsmodels.formula"), "options"):
        pytest.skip("this statsmodels takes only pandas")
    model, rows = ols("y ~ I(a / b):plan + a * job"), X[:9]
    given = polars.from_pandas(rows)
    found = wf.shapley(wf.Predictor(model, given), given[:3])
    assert found.provenance.algorithm == "linear"
    expected = brute_force_shapley(model.predict, rows[:3], rows)
    assert_allclose(found.values, expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_term_that_has_no_value_on_mixed_rows_is_an_error():
    rows = X.assign(b=X["a"] - 0.01 - MARKUP / 10)
    with pytest.raises(ValueError, match="finite number"):
        wf.shapley(wf.Predictor(ols("y ~ np.log(a - b)", rows), rows), rows[:2])


def test_gaps_in_the_data_do_not_stop_a_formula_that_is_given_a_whole_background():
    result, rows = ols("y ~ a * b"), X.assign(a=X["a"].mask(X.index > 300))
    found = wf.shapley(wf.Predictor(result, rows), ROWS, background=BACKGROUND)
    assert_allclose(found.values, brute_force_shapley(result.predict, ROWS, BACKGROUND), atol=1e-10)


@pytest.mark.parametrize("term", ["I(a - a.mean())", "I(a / a.max()):b", "a.rank()"])
def test_a_formula_that_looks_at_other_rows_is_refused_with_the_cure(term):
    with pytest.raises(ValueError, match=r"depends on the other rows.*center\(x\)"):
        wf.Predictor(ols(f"y ~ {term} + job"), X)


def test_selected_products_are_read():
    steps = PolynomialFeatures(2, include_bias=False), SelectKBest(f_regression, k=4), Ridge()
    names = ["a", "b", "code"]
    model = make_pipeline(*steps).fit(X[names], Y)
    assert_exact(wf.Predictor(model, X[names]), model.predict, ROWS[names], BACKGROUND[names])


def test_an_ebm_fitted_on_an_array_is_read():
    glassbox = pytest.importorskip("interpret.glassbox")
    rows = np.column_stack([X["a"], X["code"], X["plan"] == "full"])
    options = {"outer_bags": 1, "max_rounds": 5, "smoothing_rounds": 0, "n_jobs": 1}
    types = ["continuous", "nominal", "nominal"]
    model = glassbox.ExplainableBoostingRegressor(None, types, 16, interactions=0, **options)
    model.fit(rows, Y)
    rows[0], rows[4] = (np.inf, 15, np.nan), (-np.inf, np.nan, 0)
    assert_exact(wf.Predictor(model, rows), model.predict, rows[:3], rows[3:9])


def test_products_that_are_bent_afterwards_stay_a_black_box():
    steps = PolynomialFeatures(2), QuantileTransformer(n_quantiles=5), Ridge()
    rows = pd.DataFrame(X[["a", "b"]])
    found = wf.shapley(wf.Predictor(make_pipeline(*steps).fit(rows, Y), rows[:9]), rows[:2])
    assert found.provenance.algorithm == "exact" and "mixes columns" in found.provenance.notes[0]


def catboost_regressor(**options):
    settings = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "depth": 2}
    return pytest.importorskip("catboost").CatBoostRegressor(**settings | options)


@pytest.mark.filterwarnings("ignore:Column .* that the reference data lack")
def test_counters_that_catboost_does_not_export_are_not_guessed():
    rows, targets = X[["town", "a"]], np.column_stack([Y, X["town"] > "t3"])
    model = catboost_regressor(loss_function="MultiRMSE", iterations=3, cat_features=[0])
    model.fit(rows, targets)
    for town in rows[
        "town"
    ].unique():  # for some, the table that is exported gives the same answers
        reference = rows[rows["town"] == town][:4]
        found = wf.Explainer(wf.Predictor(model, reference, label=0))(rows[:12])
        expected = brute_force_shapley(lambda t: model.predict(t)[:, 0], rows[:12], reference)
        assert_allclose(found.values, expected, atol=1e-10)
        assert "exports only one" in " ".join(found.provenance.notes)


@pytest.mark.parametrize("trees", [1, 20])
def test_counters_that_a_shortened_catboost_no_longer_uses_do_no_harm(trees):
    model = catboost_regressor(iterations=60, depth=1, learning_rate=0.5, cat_features=LABELS)
    model.fit(X, X["a"] + Y / 5).shrink(trees)
    assert_exact(wf.Predictor(model, X), model.predict)


def test_glum_s_columns_may_share_the_names_of_levels():
    rows = pd.DataFrame({"job": X["job"], "last": X["job"].array[::-1]}).astype("category")
    glum = pytest.importorskip("glum")
    model = glum.GeneralizedLinearRegressor(alpha=0.01, categorical_format="{category}")
    assert_exact(wf.Predictor(model.fit(rows, Y), rows), model.predict, rows[:3], rows[3:9])


def test_a_formula_that_fills_one_rare_gap_from_other_rows_is_refused():
    rows = pd.concat([X.assign(y=Y)] * 10, ignore_index=True)
    rows.loc[1234, "a"] = np.nan
    result = pytest.importorskip("statsmodels.formula.api").ols("y ~ a.fillna(a.mean())", rows)
    with pytest.raises(ValueError, match="depends on the other rows"):
        wf.Predictor(result.fit(), rows[["a"]])


def test_a_formula_in_a_pipeline_may_not_look_at_other_rows_either():
    glum, rows = pytest.importorskip("glum"), X[["a", "b"]]
    model = make_pipeline(glum.GeneralizedLinearRegressor(formula="I(a - a.mean()) + b"))
    with pytest.raises(ValueError, match="depends on the other rows"):
        wf.Predictor(model.fit(rows, Y), rows)
