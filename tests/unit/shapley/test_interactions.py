import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coalition_values
from random_trees import interactions_of_game
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b", "c"])
    X["town"] = pd.Categorical(rng.choice(["x", "y", "z"], 600))
    y = X.a * X.b + 0.3 * X.a * X.c * (X.town == "x") + 0.5 * X.a > 0
    X.loc[::7, "c"] = np.nan
    return X, HistGradientBoostingClassifier(max_iter=15).fit(X, y)


@pytest.fixture(scope="module")
def result(table):
    X, model = table
    return wf.interactions(wf.Predictor(model, X), X[:30])


@pytest.mark.parametrize("groups", [None, {"ac": ["a", "c"]}])
@pytest.mark.parametrize(("units", "algorithm"), [("log_odds", "tree"), ("probability", "exact")])
def test_values_follow_the_definition(table, units, algorithm, groups):
    X, model = table
    predict = (
        model.decision_function if units == "log_odds" else lambda t: model.predict_proba(t)[:, 1]
    )
    p, options = wf.Predictor(model, X, units=units), {"background": X[5:25], "groups": groups}
    found = wf.interactions(p, X[:3], **options)
    game = coalition_values(predict, X[:3], X[5:25], groups and [[0, 2], [1], [3]])
    assert (found.provenance.algorithm, found.provenance.exact) == (algorithm, True)
    assert_allclose(found.values, interactions_of_game(game), atol=1e-12)
    assert_allclose(found.values.sum(axis=2), wf.shapley(p, X[:3], **options).values, atol=1e-12)


def test_a_row_alone_gets_the_same_bits(table):
    X, model = table
    for options in ({"removal": "tree_path"}, {"background": 60}):
        many, one = (wf.interactions(wf.Predictor(model, X), X[n:20], **options) for n in (0, 19))
        assert_array_equal(many[19].values, one.values)
        assert_array_equal(many[19].std_error, one.std_error)


def test_linear_models_have_no_interactions():
    X = np.random.default_rng(0).normal(size=(60, 30))
    found = wf.interactions(wf.Predictor(LinearRegression().fit(X, 2 * X[:, 1]), X), X[:2])
    expected = np.zeros((2, 30, 30))
    expected[:, 1, 1] = 2 * (X[:2, 1] - X[:, 1].mean())
    assert found.provenance.algorithm == "linear"
    assert_allclose(found.values, expected, atol=1e-12)
    assert found.plot().get_title("left") == "No features interact"


def test_the_table_ranks_each_pair_once_with_its_whole_effect(result):
    frame = result.to_frame()
    assert len(frame) == 6 and frame["importance"].is_monotonic_decreasing
    top = frame.iloc[0]
    whole = result.values[:, 0, 1] + result.values[:, 1, 0]
    assert (top["feature"], top["other_feature"]) == ("a", "b")
    assert (top["importance"], top["effect"]) == pytest.approx((abs(whole).mean(), whole.mean()))
    assert "log-odds" in repr(result) and "joint effect" in result[0]._repr_html_()


def test_rows_can_be_picked_saved_and_loaded(table, result, tmp_path):
    result[[4, 2]].save(tmp_path / "pairs.json")
    loaded = wf.load(tmp_path / "pairs.json")
    assert isinstance(loaded, wf.Interactions)
    assert_array_equal(loaded.values, result.values[[4, 2]])
    pd.testing.assert_frame_equal(loaded.data, table[0].iloc[[4, 2]])


def test_plots_show_the_strongest_pair_in_stated_units(result):
    ax = result[3].plot(max_features=2, ax=Figure().subfigures(1, 2)[0].subplots())
    assert {label.get_text() for label in ax.get_yticklabels()} == {"a", "b"}
    assert ax.collections[0].get_array().compressed() == pytest.approx(2 * result.values[3, 0, 1])
    assert "log-odds" in ax.collections[0].colorbar.ax.get_ylabel()
    bars = result.plot(kind="bar")
    assert bars.get_yticklabels()[0].get_text() == "a × b" and "log-odds" in bars.get_xlabel()
    with pytest.raises(ValueError, match="heatmap"):
        result.plot(kind="pie")


def test_one_column_has_no_pairs():
    X = np.arange(8.0)[:, None]
    found = wf.interactions(wf.Predictor(DecisionTreeRegressor().fit(X, X[:, 0]), X), X[:1])
    assert found.values.tolist() == [[[-3.5]]] and found.to_frame().empty and repr(found)
    for kind in ("heatmap", "bar"):
        assert found.plot(kind=kind).get_title("left") == "No features interact"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kernel"}, "method must be one of"),
        ({"removal": "tree_path", "method": "exact"}, "With removal='tree_path'"),
        ({"removal": "tree_path", "background": 5}, "background does not apply"),
        ({"method": "tree", "budget": 100}, "budget does not apply"),
        ({"method": "exact", "budget": 4}, "at least 16"),
        ({"method": "linear"}, "cannot explain this model"),
    ],
)
def test_options_that_cannot_apply_are_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        wf.interactions(wf.Predictor(table[1], table[0]), table[0][:1], **options)


def test_a_result_too_large_for_memory_is_refused():
    X = np.zeros((600, 1000))
    with pytest.raises(ValueError, match="at most 536 rows"):
        wf.interactions(wf.Predictor(lambda x: x[:, 0], X[:2]), X)
