from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import textbook
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

X, _ = textbook.loans(120)


@pytest.fixture(scope="module")
def p():
    return wf.Predictor(textbook.score, X)


def texts(ax):
    ax.figure.draw_without_rendering()
    labels = [ax.xaxis.label, ax.yaxis.label, *ax.get_xticklabels(), *ax.get_yticklabels()]
    return " | ".join(label.get_text() for label in labels)


def test_the_grid_holds_real_values_of_the_column_and_missing(p):
    assert wf.partial_dependence(p, "children").grid.tolist() == [0, 1, 2, 3]
    job = wf.partial_dependence(p, "job")
    assert job.grid.tolist() == ["fixed", "free", "part", None]
    assert job.counts.tolist() == X["job"].value_counts(dropna=False).sort_index().tolist()
    income = wf.partial_dependence(p, "income", grid=10)
    assert len(income.grid) == 11
    assert np.isin(income.grid[:-1], X["income"]).all()
    assert (income.counts.sum(), income.counts[-1]) == (120, X["income"].isna().sum())
    assert pd.Series(wf.partial_dependence(p, "opened").grid).isin(X["opened"]).all()


def test_a_column_that_is_mostly_one_value_still_gets_a_full_grid():
    rows = np.append(np.zeros(950), np.arange(1.0, 51))[:, None]
    assert len(wf.partial_dependence(wf.Predictor(lambda x: x[:, 0], rows), 0, grid=20).grid) == 20


def test_a_grid_is_given_in_the_column_s_own_terms(p):
    days = wf.partial_dependence(p, "opened", grid=["2020-10-27", "2020-01-01"])
    assert_allclose(np.diff(days.values), -1)
    assert_allclose(np.diff(wf.partial_dependence(p, "job", grid=[None, "free"]).values), 5)
    assert wf.partial_dependence(p, "children", grid=[0.5, 1]).grid.tolist() == [0.5, 1]
    with pytest.warns(wf.ReliabilityWarning, match="nearest to 'Free' is 'free'"):
        assert wf.partial_dependence(p, "job", grid=["Free"]).counts.tolist() == [0]


def test_many_levels_are_cut_to_the_most_frequent_with_a_note():
    shops = pd.DataFrame({"shop": [f"s{k}" for k in range(150)] + ["s99"] * 5, "x": range(155)})
    p = wf.Predictor(lambda t: 1.0 * (t["shop"] == "s99") * t["x"], shops)
    for effect, size in [(wf.partial_dependence(p, "shop"), 50), (wf.ale(p, "shop"), 100)]:
        assert len(effect.grid) == size
        assert effect.grid[effect.values.argmax()] == "s99"
        assert "of the 150 levels" in effect.provenance.notes[0]
        assert f"25 most frequent of {size}" in texts(effect.plot())


def test_a_large_table_is_sampled_for_a_black_box_unless_it_is_passed():
    rows = np.random.default_rng(0).normal(size=(30_000, 2))
    p = wf.Predictor(lambda x: x[:, 0] * x[:, 1], rows)
    sampled, whole = wf.partial_dependence(p, 0), wf.partial_dependence(p, 0, background=rows)
    assert (len(sampled.individual), sampled.provenance.exact) == (20_000, False)
    assert "random sample of 20,000" in sampled.provenance.notes[0]
    assert (np.abs(sampled.values - whole.values) < 4 * sampled.std_error).all()
    assert whole.provenance.exact
    assert not whole.std_error.any()


def test_a_polars_model_is_called_with_polars():
    frame = pl.DataFrame({"n": [1, 2, 3, None], "s": ["a", "b", None, "a"]})

    def model(t):
        return t.select(pl.col("n").fill_null(0) * (pl.col("s") == "a").fill_null(False))[:, 0]

    p = wf.Predictor(model, frame)
    assert_allclose(wf.partial_dependence(p, "n").values, [0.5, 1, 1.5, 0])
    assert_allclose(wf.partial_dependence(p, "s", grid=["a", None]).values, [1.5, 0])
    assert wf.ale(p, ("n", "s")).values.shape == (4, 3)
    assert_allclose(wf.decompose(p, frame).remainder, 0, atol=1e-15)


@pytest.mark.parametrize("rows", [1, 5])
def test_constant_and_empty_columns_have_no_effect(rows):
    table = pd.DataFrame({"x": np.arange(rows) * 1.0, "same": 2.0, "none": np.nan, "word": "a"})
    p = wf.Predictor(lambda t: t["x"] * t["same"], table)
    for feature in ["same", "none", "word", ("same", "none"), ("word", "x")]:
        effect, average = wf.ale(p, feature), wf.partial_dependence(p, feature)
        assert not effect.values.any()
        assert average.values.mean() == rows - 1
        for result in (effect, average):
            assert result.counts.sum() == rows
            assert "prediction" in repr(result)
            result.plot(ax=Figure().subplots())
    assert not wf.h_statistic(p, pairwise=True).values.any()
    assert wf.decompose(p, table).shares.sum() == pytest.approx(float(rows > 1))


def test_one_named_column_is_paired_with_every_other(p):
    h = wf.h_statistic(p, features="owner", pairwise=True, background=X[:30])
    assert h.features == tuple(f"owner × {name}" for name in X if name != "owner")
    assert (h.values > 0).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: wf.partial_dependence(p, "incom"), "Did you mean 'income'"),
        (lambda p: wf.ale(p, ("job", "job")), "two different ones"),
        (lambda p: wf.partial_dependence(p, [0, 1, 2]), "one column or two"),
        (lambda p: wf.partial_dependence(p, "income", grid=1), "at least 2"),
        (lambda p: wf.partial_dependence(p, "income", grid=[]), "list of values"),
        (lambda p: wf.partial_dependence(p, "income", grid=["high"]), "should hold numbers"),
        (lambda p: wf.partial_dependence(p, (0, 1), grid=[1, 2, 3]), "two entries"),
        (lambda p: wf.partial_dependence(p, (0, 1), grid=[range(400)] * 2), "limit is 100,000"),
        (lambda p: wf.ale(p, "job", bins=3), "bins does not apply"),
        (lambda p: wf.ale(p, "income", bins=10**6), "at most 1,000"),
        (lambda p: wf.h_statistic(p, background=4), "at least 10"),
        (lambda p: wf.h_statistic(p, features=[]), "features is empty"),
        (lambda p: wf.h_statistic(p, background=pd.concat([X] * 150)), "limit is 1,000,000,000"),
        (lambda p: wf.decompose(p, X, order=3), "order must be one of 1, 2"),
    ],
)
def test_bad_input_gets_a_cure(p, call, message):
    with pytest.raises(ValueError, match=message):
        call(p)


def test_results_save_load_and_print(p, tmp_path):
    for result in [
        wf.partial_dependence(p, "job"),
        wf.partial_dependence(p, ("opened", "income"), background=20),
        wf.ale(p, "income"),
        wf.decompose(p, X[:3], background=20),
        wf.decompose(p, X[:1], order=1),
    ]:
        result.save(tmp_path / "result.json")
        loaded = wf.load(tmp_path / "result.json")
        assert repr(loaded) == repr(result)
        assert loaded._repr_html_() == result._repr_html_()
        assert_array_equal(loaded.std_error, result.std_error)
        pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
        assert "prediction" in texts(loaded.plot()) + loaded.plot().figure.axes[-1].get_ylabel()


def test_a_feature_may_be_named_like_a_column_of_the_frame():
    table = pd.DataFrame({"count": [1, 2, 2], "remainder": [0.0, 1, 5]})
    p = wf.Predictor(lambda t: 10 * t["count"], table)
    frame = wf.partial_dependence(p, "count").to_frame()
    assert frame.to_numpy().tolist() == [[1, 10, 0, 1], [2, 20, 0, 2]]
    assert_allclose(wf.decompose(p, table).to_frame().sum(axis=1), [10, 20, 20])


def test_plots_show_the_values_the_levels_and_missing(p):
    income = wf.partial_dependence(p, "income")
    ax = income.plot()
    assert_array_equal(ax.lines[0].get_ydata(), income.values[:-1])
    assert "missing" in texts(ax)
    assert all(line.get_ydata()[0] == 0 for line in income.plot(kind="centered").lines[:120])
    assert "part (" in texts(wf.ale(p, "job").plot())
    pair = wf.partial_dependence(p, ("job", "income"))
    legend = [text.get_text() for text in pair.plot().get_legend().get_texts()]
    assert legend == ["fixed", "free", "part", "missing"]
    assert texts(pair.plot(kind="heatmap")).count("missing") == 2
    with pytest.raises(ValueError, match="kind must be one of 'average'"):
        wf.ale(p, "income").plot(kind="ice")


def test_a_decomposition_s_plot_sums_the_effects_past_max_features():
    signs = np.array(list(product([-1.0, 1.0], repeat=3)))
    parts = wf.decompose(wf.Predictor(lambda x: x @ [1, 2, 5], signs), signs)
    ax = parts.plot(max_features=1)
    assert texts(ax).endswith("x2 | 5 other effects | remainder")
    assert_allclose([bar.get_width() for bar in ax.patches], [250 / 3, 50 / 3, 0], atol=1e-9)
    with pytest.raises(ValueError, match="max_features must be"):
        parts.plot(max_features=0)


@pytest.mark.parametrize("last", [DecisionTreeRegressor(max_depth=4), Ridge()])
def test_a_pipeline_s_steps_are_not_run_again_for_each_group_of_a_sample(last, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    p = wf.Predictor(make_pipeline(StandardScaler(), last).fit(rows, rows.prod(axis=1)), rows)
    wf.h_statistic(p)
    calls, plain = [], StandardScaler.transform
    monkeypatch.setattr(StandardScaler, "transform", lambda *a: calls.append(a) or plain(*a))
    wf.h_statistic(p, background=100)
    assert 0 < len(calls) <= 4


def test_a_model_that_overwrites_its_input_gives_the_same_curves():
    def careless(t):
        t *= 2
        return np.asarray(t).prod(axis=1)

    rows = np.random.default_rng(0).normal(size=(30, 2))
    for table in (rows, pd.DataFrame(rows)):
        with wf.settings(memory=4000):
            effect = wf.partial_dependence(wf.Predictor(careless, table), 0)
        assert_allclose(effect.individual, 4 * np.outer(rows[:, 1], effect.grid))


@pytest.mark.parametrize(
    ("explain", "power"),
    [
        (lambda p, rows: wf.partial_dependence(p, 0, grid=3, background=10), 1),
        (lambda p, rows: wf.ale(p, 0, bins=3), 1),
        (lambda p, rows: wf.decompose(p, rows[:3], order=1, background=3), 1),
        (lambda p, rows: wf.h_statistic(p, background=10, normalize=False), 1),
        (lambda p, rows: wf.h_statistic(p, background=10, pairwise=True), 0),
        (lambda p, rows: wf.sobol(p, n_samples=64), 0),
    ],
)
def test_results_follow_a_scale_whose_square_is_beyond_float64(explain, power):
    rows = np.random.default_rng(0).normal(size=(30, 2))

    def found(scale):
        result = explain(wf.Predictor(lambda x: scale * x.prod(axis=1), rows), rows)
        return np.array([result.values, result.std_error]) / scale**power

    plain = found(1.0)
    assert plain[1].any()
    assert_allclose([found(2.0**600), found(2.0**-600)], [plain, plain])


def doubled(t):
    t *= 2
    return t


@pytest.mark.parametrize(
    ("step", "is_copied"),
    [
        (StandardScaler(), False),
        (StandardScaler(copy=False), True),
        (FunctionTransformer(doubled), True),
    ],
)
def test_only_a_pipeline_that_may_overwrite_its_input_gets_copies(step, is_copied, monkeypatch):
    rows = np.random.default_rng(0).normal(3, size=(30, 2))
    model = make_pipeline(step, SVR()).fit(rows.copy(), rows.prod(axis=1))
    p, writeable = wf.Predictor(model, rows), []
    expected = [model.predict(np.column_stack([np.full(30, x), rows[:, 1]])) for x in (2, 3, 4)]
    own = type(step).transform
    monkeypatch.setattr(
        type(step), "transform", lambda s, t: writeable.append(t.flags.writeable) or own(s, t)
    )
    with wf.settings(memory=500):
        effect = wf.partial_dependence(p, 0, grid=[2, 3, 4])
    assert_allclose(effect.individual.T, expected)
    assert writeable[-1] == is_copied


def test_trees_are_not_trusted_at_grid_values_where_the_model_departs_from_them():
    rows = np.random.default_rng(0).normal(size=(50, 2))
    tree = DecisionTreeRegressor(max_depth=3).fit(rows, rows.prod(axis=1))
    plain = tree.predict
    tree.predict = lambda x: plain(x) + 100 * (x[:, 0] > 9)
    p = wf.Predictor(tree, rows)
    wf.partial_dependence(p, 0)
    far = wf.partial_dependence(p, 0, grid=[8, 10])
    assert far.provenance.algorithm == "model calls"
    assert_allclose(np.diff(far.values), 100)
