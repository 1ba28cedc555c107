import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import whyfit as wf

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": RANDOM.uniform(10, 90, 300),
        "age": RANDOM.integers(18, 70, 300),
        "town": pd.Categorical(RANDOM.choice(["Hull", "Leeds", "York"], 300)),
        "owner": RANDOM.random(300) < 0.5,
    }
)
NUMBERS = X[["income", "age"]]
ROW = X.iloc[[0]].assign(income=30.0, age=30, owner=False)


def score(t):
    return t.income.fillna(0) + t.age + 15 * (t.town == "York") + 10 * t.owner


Y = (score(X) > 105).to_numpy()
MODELS = {
    "trees": wf.Predictor(HistGradientBoostingRegressor(max_iter=30).fit(X, score(X)), X),
    "linear": wf.Predictor(wf.fit_linear(X, score(X), cv=2), X),
    "function": wf.Predictor(score, X),
}
each_model = pytest.mark.parametrize("p", MODELS.values(), ids=MODELS)


def notes(result):
    return " ".join(result.provenance.notes)


@each_model
@settings(max_examples=8)
@given(
    low=st.floats(80, 130),
    top=st.floats(35, 120),
    step=st.sampled_from([0.1, 2.5, 7]),
    most=st.integers(1, 4),
    ruled=st.booleans(),
)
def test_rows_reach_the_goal_within_every_constraint(p, low, top, step, most, ruled):
    limits = wf.Constraints(
        fixed="town",
        bounds={"income": (None, top)},
        increase_only=["age"],
        steps={"income": step},
        max_changes=most,
        rule=(lambda t: t.age < t.income) if ruled else None,
    )
    found = wf.counterfactuals(p, ROW, goal=(low, low + 9), constraints=limits, n=2, budget=1500)
    rows = found.rows
    assert rows.dtypes.equals(X.dtypes)
    if not len(found):
        assert "allowed change" in notes(found)
        return
    assert found.prediction == pytest.approx(p.predict(rows))
    assert ((found.prediction >= low) & (found.prediction <= low + 9)).all()
    assert (rows.town == ROW.town.iloc[0]).all()
    assert ((rows.income <= top) & (rows.age >= 30)).all()
    steps = ((rows.income - 30) / step).to_numpy()
    assert steps == pytest.approx(steps.round())
    assert ((rows != ROW.iloc[0]).sum(axis=1) <= most).all()
    assert not ruled or (rows.age < rows.income).all()
    assert (np.diff(found.scores) >= 0).all()


@each_model
def test_an_impossible_goal_gives_no_rows_and_the_reason(p, tmp_path):
    found = wf.counterfactuals(p, ROW, goal=(1000, None), budget=2000)
    assert len(found) == len(found.rows) == len(found.to_frame()) == len(found.optimal) == 0
    assert ("within the budget" if p is MODELS["function"] else "impossible") in repr(found)
    found.save(tmp_path / "none.json")
    assert repr(wf.load(tmp_path / "none.json")) == repr(found)
    assert "No allowed change" in found.plot().texts[0].get_text()
    still = wf.counterfactuals(p, ROW, goal=(99, None), constraints=wf.Constraints(fixed=list(X)))
    assert "No column may change" in notes(still)


@each_model
def test_a_row_that_meets_the_goal_comes_back_unchanged(p):
    found = wf.counterfactuals(p, ROW, goal=(0, None))
    assert (found.changes, found.scores.tolist()) == (((),), [0])


@each_model
def test_a_row_outside_its_bounds_is_moved_inside(p):
    limits = wf.Constraints(bounds={"age": (40, 50)})
    assert wf.counterfactuals(p, ROW, goal=(0, None), constraints=limits).rows.age.tolist() == [40]


@each_model
def test_results_repeat_whatever_the_settings(p):
    first = wf.counterfactuals(p, ROW, goal=(120, None), budget=3000)
    with wf.settings(threads=1, memory=2**16):
        second = wf.counterfactuals(p, ROW, goal=(120, None), budget=3000)
    assert len(first) > 0
    assert first.to_frame().equals(second.to_frame())


@pytest.mark.parametrize("budget", [50, 400, 3000])
def test_the_budget_caps_the_rows_sent_to_a_black_box(budget):
    for goal in ((120, None), (120, 121), (999, None)):
        found = wf.counterfactuals(MODELS["function"], ROW, goal=goal, budget=budget)
        assert found.provenance.evaluations <= budget


def test_a_search_cut_short_claims_nothing():
    data = RANDOM.normal(size=(400, 12))
    model = HistGradientBoostingRegressor(max_iter=40).fit(data, data.sum(axis=1))
    found = wf.counterfactuals(wf.Predictor(model, data), np.zeros(12), goal=(4, None), budget=600)
    assert len(found) > 0
    assert not found.optimal.any()


@each_model
def test_a_missing_value_can_be_supplied_and_none_is_removed(p):
    limits = wf.Constraints(fixed=["age", "town", "owner"])
    found = wf.counterfactuals(p, ROW.assign(income=np.nan), goal=(105, None), constraints=limits)
    assert found.changes[0][0][:2] == ("income", "missing")
    assert found.rows.notna().all(axis=None)


def test_the_default_cost_is_in_median_absolute_deviations():
    found = wf.counterfactuals(
        MODELS["function"], ROW, goal=(100, None), constraints=wf.Constraints(fixed=["age"]), n=1
    )
    row, spread = found.rows.iloc[0], (X.income - X.income.median()).abs().median()
    expected = abs(row.income - 30) / spread + row.owner + (row.town != ROW.town.iloc[0])
    assert found.scores[0] == pytest.approx(expected)


def test_a_tuned_threshold_is_respected():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(NUMBERS, Y)
    found = wf.counterfactuals(wf.Predictor(model, NUMBERS), ROW[list(NUMBERS)], n=1)
    assert model.predict_proba(found.rows)[0, 1] == pytest.approx(0.9, abs=0.01)
    assert model.predict(found.rows)[0]


def test_a_model_with_flat_answers_is_searched_from_real_rows():
    model = KNeighborsClassifier(1).fit(NUMBERS, (X.income > 70) & (X.age > 55))
    found = wf.counterfactuals(wf.Predictor(model, NUMBERS), ROW[list(NUMBERS)], budget=3000)
    assert model.predict(found.rows).tolist() == [True]


def test_dates_move_by_days():
    data = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200), "same": 1, "gap": np.nan})
    p = wf.Predictor(lambda t: (t.day >= "2024-02-01") * 1, data)
    limits = wf.Constraints(
        steps={"day": datetime.timedelta(7)}, costs={"day": 2}, bounds={"day": (None, "2024-03-01")}
    )
    found = wf.counterfactuals(p, data[:1], constraints=limits)
    assert found.changes == ((("day", "2024-01-01", "2024-02-05"),),)
    assert found.scores == pytest.approx([70])


def test_polars_rows_come_back_as_polars():
    polars = pytest.importorskip("polars")
    data = polars.DataFrame({"n": [1, 5, 9], "kind": ["a", "b", "a"]})
    p = wf.Predictor(lambda t: t["n"].to_numpy() * 1.0, data)
    assert wf.counterfactuals(p, data[:1], goal=(4, 6), n=1).rows.rows() == [(4, "a")]
    assert wf.counterfactuals(p, data[:1], goal=(40, 60)).rows.schema == data.schema


def test_a_tree_with_no_split_cannot_be_moved():
    model = DecisionTreeClassifier(min_samples_leaf=300).fit(NUMBERS, Y)
    assert "impossible" in notes(wf.counterfactuals(wf.Predictor(model, NUMBERS), NUMBERS[:1]))


def test_a_row_far_from_the_data_gets_a_note():
    twins = pd.DataFrame({"a": np.arange(200.0), "b": np.arange(200.0)})
    p = wf.Predictor(LinearRegression().fit(twins, twins.a), twins)
    limits = wf.Constraints(fixed="b", bounds={"a": (0, 500)})
    said = [
        notes(wf.counterfactuals(p, twins[:1], goal=(low, None), constraints=limits, n=1))
        for low in (0.4, 50, 150)
    ]
    assert said[0] == ""
    assert "nearest real row" in said[1]
    assert "'a' beyond every real value" in said[2]


def test_text_does_not_fall_short_of_the_change():
    data = pd.DataFrame({"x": [1.25, 3.25, 3.75, 9.5]})
    p = wf.Predictor(DecisionTreeClassifier().fit(data, [0, 0, 1, 1]), data)
    assert wf.counterfactuals(p, data[:1]).changes == ((("x", "1.25", "3.501"),),)


def test_the_result_prints_plots_and_saves(tmp_path):
    found = wf.counterfactuals(MODELS["trees"], ROW, goal=(100, None))
    assert list(found.to_frame()) == [*X, "prediction", "cost", "optimal", "changes"]
    name, before, after = found.changes[0][0]
    assert f"{name}: {before} → {after}" in repr(found)
    assert f"{name}: {before} → {after}" in [text.get_text() for text in found.plot().texts]
    assert [bar.get_width() for bar in found.plot(kind="bar").patches] == found.scores.tolist()
    found.save(tmp_path / "found.json")
    assert wf.load(tmp_path / "found.json").to_frame().equals(found.to_frame())


def test_adversarial_rows_keep_their_labels_and_name_those_left_out():
    data = pd.DataFrame({"a": [0, 1, 2, 9], "b": [0, 0, 1, 1]}, index=list("wxyz"))
    p = wf.Predictor(lambda t: (t.a * t.b > 20) * 1, data)
    found = wf.adversarial_examples(p, data, constraints=wf.Constraints(fixed=["b"]))
    assert found.rows.a.to_dict() == {"y": 21, "z": 21}
    assert "positions 0, 1" in notes(found)
    assert not len(wf.adversarial_examples(p, data, constraints=wf.Constraints(fixed=["a", "b"])))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"fixed": ["agee"]}, "Did you mean 'age'"),
        ({"costs": {"wage": 1}}, "costs: there is no column 'wage'"),
        ({"increase_only": ["age"], "decrease_only": ["age"]}, "cannot be both"),
        ({"bounds": {"age": (50, 40)}}, "low <= high"),
        ({"bounds": {"age": [50, 40]}}, "low <= high"),
        ({"bounds": {"age": (40, 50)}, "fixed": ["age"]}, "contradict"),
        ({"bounds": {"age": (40, 50)}, "decrease_only": ["age"]}, "contradict"),
        ({"bounds": {"age": (40.2, 40.8)}}, "contradict"),
        ({"bounds": {"age": (40, 50), "income": (40, 50)}, "max_changes": 1}, "max_changes"),
        ({"bounds": {"town": ["Yorks"]}}, "Did you mean 'York'"),
        ({"bounds": {"age": 3}}, r"must be \(low, high\)"),
        ({"increase_only": ["town"]}, "no order"),
        ({"steps": {"town": 1}}, "a category"),
        ({"steps": {"age": 0.5}}, "must be whole"),
        ({"costs": {"age": 0}}, "above 0"),
        ({"costs": ["age"]}, "dict by column name"),
        ({"max_changes": 0}, "at least 1"),
        ({"rule": "age > 3"}, "must be a function"),
    ],
)
def test_bad_constraints_are_refused_before_the_model_is_called(given, message):
    calls = []
    p = wf.Predictor(lambda t: calls.append(1) or score(t), X)
    calls.clear()
    with pytest.raises((ValueError, TypeError), match=message):
        wf.counterfactuals(p, ROW, goal=(100, None), constraints=wf.Constraints(**given))
    assert not calls


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROW, {}, "goal="),
        (ROW, {"goal": 5}, r"goal must be \(low, high\)"),
        (ROW, {"goal": (5, 4)}, "low <= high"),
        (X[:2], {"goal": (5, 6)}, "one row"),
        (ROW, {"goal": (5, 6), "constraints": {"fixed": []}}, "whyfit.Constraints"),
        (ROW, {"goal": (5, 6), "constraints": wf.Constraints(rule=len)}, "True or False"),
    ],
)
def test_bad_arguments_are_refused(rows, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wf.counterfactuals(MODELS["function"], rows, **options)
