"""An explainer gives `shapley`'s values, and calls the model for just what it has not checked."""

import gc
import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
import zoo
from awkward_tables import FRAMES, Additive, in_container
from numpy.testing import assert_allclose, assert_array_equal
from oracles import brute_force_shapley
from scipy import sparse
from sklearn import preprocessing as prep
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf
from whyfit._shapley.explainer import explainer, tables

rng = np.random.default_rng(0)
N = 300
X = pd.DataFrame({"income": rng.lognormal(3, 0.5, N), "age": rng.integers(18, 70, N)})
X["job"] = rng.choice(["clerk", "cook", "pilot"], N)
y = (np.log(X["income"]) * (1 + (X["job"] == "pilot")) + np.sin(X["age"] / 8)).to_numpy()
GRADE = np.digitize(y, np.quantile(y, [0.3, 0.7]))
CODED, NUMBERS = X.astype({"job": "category"}), X[["income", "age"]]
ROW = {"income": 21.5, "age": 40, "job": "cook"}
SOME = X[:20]


def pipeline(last, *steps, unknown="ignore"):
    levels = prep.OneHotEncoder(handle_unknown=unknown, sparse_output=False)
    numbers = make_pipeline(*steps or [SimpleImputer(), prep.StandardScaler()])
    return make_pipeline(make_column_transformer((levels, ["job"]), (numbers, list(NUMBERS))), last)


def booster(kind=HistGradientBoostingRegressor):
    return kind(max_iter=8, max_depth=3, min_samples_leaf=5)


@cache
def served(name):
    model, data = {
        "booster": lambda: (booster().fit(CODED, y), CODED),
        "trees after steps": lambda: (pipeline(booster()).fit(X, y), X),
        "terms after steps": lambda: (pipeline(LinearRegression()).fit(X, y), X),
        "linear": lambda: (wf.fit_linear(X, y, cv=2), X),
        "additive": lambda: (wf.fit_additive(X, y, pairs=[("income", "job")]), X),
    }[name]()
    p = wf.Predictor(model, data)
    return p, wf.Explainer(p)


KINDS = ["booster", "trees after steps", "terms after steps", "linear", "additive"]


def assert_same(why, expected):
    for name in ("values", "std_error", "baseline", "prediction"):
        assert_allclose(getattr(why, name), getattr(expected, name), rtol=1e-9, atol=1e-12)
    assert why.features == expected.features
    ours, theirs = (vars(one.provenance) | {"evaluations": 0} for one in (why, expected))
    assert ours == theirs


def assert_true_to_the_model(explain, predict, rows, background):
    """Row by row, against brute force. Returns how many rows the model was asked about."""
    each = [explain(rows[at : at + 1]) for at in range(len(rows))]
    expected = brute_force_shapley(predict, rows, background)
    assert_allclose(np.vstack([why.values for why in each]), expected, rtol=1e-6, atol=1e-6)
    return sum(why.provenance.evaluations for why in each)


@pytest.mark.parametrize("name", KINDS)
def test_an_ordinary_row_runs_neither_the_model_nor_its_steps(name, monkeypatch):
    p, explain = served(name)
    rows = [ROW, ROW | {"income": None}, ROW | {"age": 95, "income": 0.25}]
    expected = [wf.shapley(p, row) for row in (*rows, rows, SOME)]
    monkeypatch.setattr(type(p.model), "predict", None)
    monkeypatch.setattr(wf._table.Schema, "decode", None)
    for given, theirs in zip((*rows, rows, SOME), expected, strict=True):
        why = explain(given)
        assert_same(why, theirs)
        assert why.provenance.evaluations == 0
        assert wf.reasons(why).sentences == wf.reasons(theirs).sentences


@pytest.mark.parametrize("name", KINDS)
def test_an_unseen_level_gets_the_values_and_warnings_of_shapley(name):
    p, explain = served(name)
    found = []
    for ask in (explain, lambda row: wf.shapley(p, row)):
        with pytest.warns(wf.ReliabilityWarning, match="pirate") as caught:
            found += [ask(ROW | {"job": "pirate"}), {str(one.message) for one in caught}]
    assert_same(found[0], found[2])
    # whyfit's own models, when they are called, warn of the same level a second time.
    assert found[1] == {text for text in found[3] if "has no effect for" not in text}
    assert found[0].provenance.evaluations == 0


@pytest.mark.parametrize("name", KINDS)
def test_a_number_far_outside_what_was_tried_goes_to_the_model(name):
    p, explain = served(name)
    why = explain(ROW | {"income": 1e9})
    assert why.provenance.evaluations == 1
    assert_same(why, wf.shapley(p, ROW | {"income": 1e9}))


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
@pytest.mark.parametrize("name", KINDS[:4])
def test_a_level_that_only_the_model_knows_keeps_its_own_effect(name):
    model, known = served(name)[0].model, X[X["job"] != "pilot"][:20]
    data = known.astype({"job": "category"}) if name == "booster" else known
    explain = wf.Explainer(wf.Predictor(model, data))
    assert_true_to_the_model(explain, model.predict, X[X["job"] == "pilot"][:3], known)


@pytest.mark.parametrize(
    "name",
    [
        *("sk-tree-ties", "sk-hgb-cat-unseen", "xgb-ties", "xgb-missing=-999", "lgb-inf"),
        *("lgb-zero-as-missing", "lgb-cat-unseen-nan", "cat-ties", "add-binary-codes"),
    ],
)
def test_awkward_rows_get_the_same_bits_as_from_shapley(name):
    case = zoo.case(name)
    p = wf.Predictor(case.model, case.X[zoo.HEAD :])
    explain = wf.Explainer(p)
    found = [explain(case.rows[at : at + 1]).values for at in range(len(case.rows))]
    assert_array_equal(np.vstack(found), wf.shapley(p, case.rows).values)


def beside_cuts(step):
    """A tree after a step, and rows at the last floats before each cut of the raw income."""
    model = make_pipeline(step, DecisionTreeRegressor(max_depth=4, random_state=0))
    model.fit(X[["income"]], y)
    tree = model[-1].tree_
    cuts = tree.threshold[tree.feature == 0]
    low, high = np.full(len(cuts), X["income"].min()), np.full(len(cuts), X["income"].max())
    for _ in range(60):
        middle = pd.DataFrame({"income": (low + high) / 2})
        left = np.asarray(step.transform(middle), np.float32)[:, 0] <= cuts
        low, high = np.where(left, middle["income"], low), np.where(left, high, middle["income"])
    assert_array_equal(np.nextafter(low, np.inf), high)
    return model, pd.DataFrame({"income": np.append(low, high)})


@pytest.mark.parametrize("step", [prep.StandardScaler(), prep.QuantileTransformer(n_quantiles=20)])
def test_a_cut_behind_a_step_is_found_to_the_last_bit(step, monkeypatch):
    model, rows = beside_cuts(step)
    explain, expected = wf.Explainer(wf.Predictor(model, X[["income"]])), model.predict(rows)
    assert (expected[: len(rows) // 2] != expected[len(rows) // 2 :]).all()
    monkeypatch.setattr(type(step), "transform", None)
    assert_allclose(explain(rows).prediction, expected)


def test_tables_that_miss_a_cut_by_one_float_fail_the_check(monkeypatch):
    look_up = tables._look_up
    shifted = lambda starts, ends, *more: look_up(starts, np.nextafter(ends, -np.inf), *more)  # noqa: E731
    monkeypatch.setattr(tables, "_look_up", shifted)
    model, rows = beside_cuts(prep.StandardScaler())
    explain = wf.Explainer(wf.Predictor(model, X[["income"]]))
    assert "beside its cuts" in repr(explain)
    assert_allclose(explain(rows).prediction, model.predict(rows))


def spike(cells):
    return np.where(cells == 33.25, 500.0, cells)


STEPS = {
    "a marker for missing": lambda: SimpleImputer(missing_values=33.25),
    "a curve": lambda: prep.SplineTransformer(n_knots=3),
    "a wave": lambda: prep.FunctionTransformer(np.sin),
    "a log": lambda: prep.FunctionTransformer(np.log1p),
    "bins": lambda: prep.KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"),
    "numbers as labels": lambda: prep.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    "the user's code": lambda: prep.FunctionTransformer(spike),
}


@pytest.mark.parametrize("last", [LinearRegression(), DecisionTreeRegressor(max_depth=4)])
@pytest.mark.parametrize("step", STEPS)
def test_no_step_is_taken_for_smoother_than_it_is(step, last):
    frame = NUMBERS.assign(income=X["income"].round())
    steps = make_column_transformer((STEPS[step](), ["income"]), remainder="passthrough")
    model = make_pipeline(steps, last).fit(frame, y)
    rows = frame[:6].assign(income=[33.25, np.nextafter(33.25, 0), 17.123, 9.0, 41.0, 70.5])
    explain = wf.Explainer(wf.Predictor(model, frame[20:60]))
    assert_true_to_the_model(explain, model.predict, rows, frame[20:60])


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
@pytest.mark.parametrize(
    ("case", "container"),
    [
        *((case, "pandas") for case in FRAMES if case not in ("plain", "one row")),
        *(("mixed dtypes", "polars"), ("mixed dtypes", "numpy"), ("narrow numbers", "polars")),
    ],
)
def test_awkward_tables_need_no_call_of_the_model(case, container):
    data = in_container(FRAMES[case], container)
    target = Additive.of(FRAMES[case]).terms(FRAMES[case]).sum(axis=1)
    p = wf.Predictor(wf.fit_linear(data, target, task="regression", cv=2), data)
    why = wf.Explainer(p)(data[:5])
    assert_same(why, wf.shapley(p, data[:5]))
    assert why.provenance.evaluations == 0


def test_a_special_code_that_the_reference_rows_lack_is_still_a_code():
    coded = NUMBERS.assign(age=np.where(np.arange(N) % 5 == 0, 99, X["age"]))
    model = wf.fit_linear(coded, y + 5 * (coded["age"] == 99), special={"age": [99]}, cv=2)
    explain, rows = (
        wf.Explainer(wf.Predictor(model, NUMBERS[:30])),
        coded[:3].assign(age=[98, 99, 100]),
    )
    assert assert_true_to_the_model(explain, model.predict, rows, NUMBERS[:30]) == 0


def test_an_exposure_is_a_line_in_its_log_and_must_be_above_zero():
    model = wf.fit_linear(X, GRADE, family="poisson", exposure="income", cv=2)
    p = wf.Predictor(model, X)
    explain = wf.Explainer(p)
    assert_same(explain(ROW), wf.shapley(p, ROW))
    assert explain(ROW).provenance.evaluations == 0
    with pytest.raises(wf.ColumnError, match="above 0") as caught:
        explain(ROW | {"income": 0})
    assert caught.value.column == "income"


@pytest.mark.parametrize("steps", [[], [prep.StandardScaler()]])
def test_a_dict_for_a_table_of_float32_is_not_rounded(steps):
    narrow = NUMBERS.astype(np.float32)
    p = wf.Predictor(make_pipeline(*steps, booster()).fit(narrow, y), narrow)
    explain = wf.Explainer(p)
    for income in (20.1, 20.5):
        why = explain(ROW | {"income": income})
        assert_same(why, wf.shapley(p, ROW | {"income": income}))
        # A step's arithmetic on the background changes with the dtype.
        assert (why.provenance.evaluations > 0) == (bool(steps) and income == 20.1)


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
@pytest.mark.parametrize("units", ["log_odds", "probability"])
def test_a_cell_that_the_model_refuses_is_an_error_that_names_its_column(units):
    model = pipeline(LogisticRegression(), prep.StandardScaler(), unknown="error").fit(X, y > 4)
    explain = wf.Explainer(wf.Predictor(model, X, units=units))
    for column, cell in [("job", "pirate"), ("age", None), ("income", np.inf), ("age", "old")]:
        with pytest.raises(wf.ColumnError, match=column) as caught:
            explain(ROW | {column: cell})
        assert caught.value.column == column
    assert units == "probability" or "a gap in 'income', 'age'" in repr(explain)


class WithPolicy(LinearRegression):
    def predict(self, rows):
        return np.where(rows["income"] == 31.125, -50.0, super().predict(rows))


def test_a_model_with_code_of_its_own_is_asked_about_every_row():
    model = WithPolicy().fit(NUMBERS, y)
    explain = wf.Explainer(wf.Predictor(model, NUMBERS[:30]))
    rows = NUMBERS[:2].assign(income=[31.125, 31.0])
    assert_true_to_the_model(explain, model.predict, rows, NUMBERS[:30])
    assert "code of its own" in repr(explain)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("booster", {"removal": "tree_path"}),
        ("booster", {"background": 30, "random_state": 3}),
        ("booster", {"groups": "auto", "tol": 0.01}),
        ("booster", {"method": "permutation", "budget": 20, "background": CODED[:5]}),
        ("linear", {"background": 30, "groups": {"person": ["age", "job"]}}),
        ("linear", {"background": "borderline"}),
    ],
)
def test_options_mean_what_they_do_for_shapley(name, options):
    p = served(name)[0].replace(threshold=4.0)
    assert_same(wf.Explainer(p, **options)(ROW), wf.shapley(p, ROW, **options))


def test_a_bad_option_is_refused_when_it_is_built():
    with pytest.raises(ValueError, match="method='tree' cannot explain"):
        wf.Explainer(served("linear")[0], method="tree")
    with pytest.raises(TypeError, match="Predictor"):
        wf.Explainer(served("linear")[0].model)
    with pytest.raises(ValueError, match="one output"):
        served("linear")[1].by_label(ROW)


@pytest.mark.parametrize(
    ("last", "options"),
    [(booster(HistGradientBoostingClassifier), {}), (LogisticRegression(), {"background": 30})],
)
def test_by_label_gives_each_class_what_it_would_get_alone(last, options):
    p = wf.Predictor(pipeline(last).fit(X, GRADE), X)
    explain = wf.Explainer(p, **options)
    for rows, asked in [(ROW, 0), (ROW | {"income": 1e6}, 1), (pd.concat([X] * 4), 4 * N)]:
        each = explain.by_label(rows)
        assert list(each) == [0, 1, 2]
        for label, why in each.items():
            assert_same(why, wf.shapley(p.replace(label=label), rows, **options))
            assert why.provenance.evaluations == asked
    with pytest.raises(ValueError, match="say which"):
        explain(ROW)


@pytest.mark.parametrize(
    ("units", "options"), [("probability", {}), ("log_odds", {"background": "borderline"})]
)
def test_by_label_goes_one_by_one_where_it_must(units, options):
    p = wf.Predictor(LogisticRegression().fit(NUMBERS, y > 4), NUMBERS, units=units)
    for label, why in wf.Explainer(p, **options).by_label(ROW).items():
        assert_same(why, wf.shapley(p.replace(label=label), ROW, **options))


def test_threads_share_it():
    explain, rows = served("trees after steps")[1], X[:100].to_dict("records")
    with ThreadPoolExecutor(4) as pool:
        found = [why.values for why in pool.map(explain, rows)]
    assert_array_equal(np.vstack(found), explain(X[:100]).values)


def test_a_pickle_is_ready_at_once_and_keeps_its_own_background(monkeypatch):
    p, background = served("booster")[0], CODED[:20].copy()
    explain, expected = (
        wf.Explainer(p, background=background),
        wf.shapley(p, ROW, background=background),
    )
    background["income"] = 0.0
    loaded = pickle.loads(pickle.dumps(explain))
    monkeypatch.setattr(wf._predictor.bound.BoundModel, "for_model", None)
    assert_same(loaded(ROW), expected)


def test_it_follows_a_model_that_is_fitted_again():
    model = LinearRegression().fit(NUMBERS, y)
    explain = wf.Explainer(wf.Predictor(model, NUMBERS))
    before = explain(ROW)
    model.fit(NUMBERS, -2 * y)
    assert_allclose(explain(ROW).values, -2 * before.values)


def test_it_follows_a_step_that_is_fitted_again_inside_a_column_transformer():
    model = pipeline(LinearRegression()).fit(X, y)
    explain = wf.Explainer(wf.Predictor(model, SOME))
    model[0].transformers_[1][1].fit(3 * NUMBERS)
    assert_true_to_the_model(explain, model.predict, X[20:22], SOME)


def test_a_long_table_goes_to_the_model_unless_it_is_the_one_that_was_checked(monkeypatch):
    monkeypatch.setattr(wf._shapley.explainer.ready, "_MOST_ROWS", 100)
    p, explain = served("booster")
    for rows, sent in ((CODED, 0), (CODED[::-1], N), (CODED[1:], N - 1)):
        why = explain(rows)
        assert why.provenance.evaluations == sent
        assert_allclose(why.prediction, p.model.predict(rows))


def test_unseen_levels_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(explainer, "_MOST_WARNINGS", 2)
    explain, sizes = served("booster")[1], []
    tracemalloc.start()
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        warnings.showwarning = lambda *_: None
        for start in (0, 20):
            for at in range(start, start + 20):
                explain(ROW | {"job": f"{at}" + "x" * 8_000})
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 60_000  # the levels alone are 160,000


def test_a_large_sparse_matrix_is_handed_to_shapley():
    places = rng.integers(1_000, size=3_000), rng.integers(50_000, size=3_000)
    matrix = sparse.csr_matrix((rng.random(3_000), places), (1_000, 50_000))
    p = wf.Predictor(
        LogisticRegression(max_iter=5, tol=1).fit(matrix, np.arange(1_000) % 2), matrix
    )
    explain, expected = wf.Explainer(p), wf.shapley(p, matrix[:2])
    assert_allclose(explain(matrix[:2]).prediction, expected.prediction)
    assert_allclose(explain.by_label(matrix[:2])[0].prediction, -expected.prediction)


@pytest.mark.parametrize("nothing", [[], (), np.array([]), X[:0]])
def test_no_rows_are_called_that(nothing):
    p, explain = served("booster")
    for call in (explain, p.predict, lambda rows: wf.Predictor(p.model, rows)):
        with pytest.raises(ValueError, match="is empty: it has no rows"):
            call(nothing)
