import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import brute_force_shapley
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, cross_val_score

import whyfit as wf


def shops(rows=500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "area": rng.uniform(30, 120, rows),
            "town": rng.choice(["Ayr", "Bath", "Cork", None], rows, p=[0.5, 0.2, 0.2, 0.1]),
            "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, rows), "D"),
            "lift": rng.random(rows) < 0.7,
            "noise": rng.choice(list("pqrstu"), rows),
            "id": [f"shop {i}" for i in range(rows)],
            "same": 0.1,
            "empty": np.nan,
        }
    )
    X.loc[:5, "town"] = ["Diss", "Diss", "Ely", "Ely", "Fife", "Fife"]
    X.loc[rng.random(rows) < 0.1, "area"] = np.nan
    days = (X["opened"] - X["opened"].min()).dt.days
    y = 2 * X["area"].fillna(X["area"].mean()) + 25 * X["area"].isna() + 0.5 * days - 15 * X["lift"]
    y += 40 * (X["town"] == "Bath") + 30 * (X["opened"].dt.day_name() == "Sunday")
    return X, (y + rng.normal(size=rows)).rename("rent")


X, rent = shops()
noisy = rent + np.random.default_rng(1).normal(0, 25, len(rent))
TARGETS = {
    "number": rent,
    "two": noisy > noisy.median(),
    "three": pd.qcut(noisy, 3, ["low", "mid", "high"]).astype(str),
}


@pytest.fixture(scope="module", params=TARGETS)
def fitted(request):
    return wf.fit_linear(X, TARGETS[request.param], cv=3), TARGETS[request.param]


def test_the_summary_recovers_effects_in_the_tables_units():
    summary = wf.fit_linear(X, rent).summary()
    rows = summary.set_index(["column", "level"])
    for term, effect in {("area", ""): 2, ("area", "(missing)"): 25, ("opened", ""): 0.5}.items():
        assert rows.loc[term, "effect"] == pytest.approx(effect, rel=0.02)
    assert rows.loc[("town", "Bath"), "effect"] == pytest.approx(40, rel=0.02)
    assert rows.loc[("lift", "True"), "effect"] == pytest.approx(-15, rel=0.02)
    weekdays = rows.loc["opened", "effect"]
    assert weekdays["Sunday"] - weekdays["Monday"] == pytest.approx(30, rel=0.03)
    assert rows.loc[("town", "Bath"), "unit"] == "against Ayr"
    assert rows.loc[("town", "(rare)"), "rows"] == 6
    assert rows.loc[("town", "(missing)"), "rows"] == X["town"].isna().sum()
    spread = X["area"].fillna(X["area"].mean()).std(ddof=0)
    assert summary["standardized_effect"][0] == pytest.approx(summary["effect"][0] * spread)


def test_an_odds_ratio_is_what_the_model_does():
    model = wf.fit_linear(X, TARGETS["two"])
    shares = model.predict_proba(X.iloc[[9, 9]].assign(town=["Ayr", "Bath"]))
    odds = shares[:, 1] / shares[:, 0]
    ratios = model.summary().set_index(["column", "level"])["odds_ratio"]
    assert ratios["town", "Bath"] == pytest.approx(odds[1] / odds[0])


def test_a_categorical_column_is_kept_or_dropped_whole():
    model = wf.fit_linear(X, noisy, rule="1se", bootstrap=12)
    summary = model.summary(dropped=True).set_index("column")
    assert (summary.loc["noise", "effect"] == 0).all()
    assert (summary.loc["town", "effect"] != 0).sum() == 4
    assert set(summary.index[summary["unit"] == "not usable"]) == {"id", "same", "empty"}
    assert (model.selected_columns_, model.n_nonzero_) == (["area", "town", "opened", "lift"], 4)
    shares = summary["selection_frequency"]
    assert shares["town"].min() == 1 and shares["noise"].max() < 0.8


def test_nothing_is_learnt_from_held_out_rows():
    """Rows outside a split would change its encoding, and so its loss, if they leaked in."""
    train, test, unused = np.arange(300), np.arange(300, 400), np.arange(400, 500)
    model = wf.fit_linear(X, noisy, cv=[(train, test)], l1_ratio=1.0)
    changed = X.copy()
    changed.loc[unused, "noise"], changed.loc[unused, "empty"] = "p", 1.0
    changed.loc[unused[:20], "id"] = "shop 0"
    other = wf.fit_linear(changed, noisy, cv=[(train, test)], l1_ratio=1.0)
    np.testing.assert_allclose(other.loss_path_, model.loss_path_, rtol=1e-9)
    null = ((noisy[test] - noisy[train].mean()) ** 2).mean()
    assert model.loss_path_[0, 0] == pytest.approx(null, rel=0.1)


def test_whole_weights_give_the_fit_of_repeated_rows():
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    rows, plain = np.arange(len(X)).repeat(weights), X[["area", "lift", "noise"]]
    splits = [
        [(np.flatnonzero(r % 2 == k), np.flatnonzero(r % 2 != k)) for k in (0, 1)]
        for r in (np.arange(len(X)), rows)
    ]
    weighted = wf.fit_linear(plain, noisy, cv=splits[0], sample_weight=weights)
    repeated = wf.fit_linear(plain.iloc[rows], noisy.iloc[rows], cv=splits[1])
    assert weighted.alpha_ == pytest.approx(repeated.alpha_)
    np.testing.assert_allclose(weighted.predict(plain), repeated.predict(plain), rtol=1e-6)


def test_it_saves_pickles_and_refits(fitted, tmp_path):
    model, y = fitted
    model.save(tmp_path / "model.json")
    for copy in (wf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict(X), model.predict(X))
        assert copy.get_params() == model.get_params()
        pd.testing.assert_frame_equal(copy.summary(), model.summary())
    with wf.settings(threads=1, memory=10_000):
        assert np.array_equal(clone(copy).fit(X, y).predict(X), model.predict(X))


def test_a_splitter_is_saved_as_its_number_of_folds(tmp_path):
    wf.fit_linear(X, rent, cv=KFold(3), categorical="lift").save(tmp_path / "model.json")
    loaded = wf.load(tmp_path / "model.json")
    assert (loaded.cv, loaded.categorical) == (3, ["lift"])


@pytest.mark.filterwarnings("ignore:Column 'town' has levels")
def test_cross_val_score_takes_the_raw_table(fitted):
    assert cross_val_score(fitted[0], X, fitted[1], cv=2).min() > 0.6


def test_shapley_values_are_exact_by_raw_column(fitted):
    model, y = fitted
    score = model.decision_function if is_classifier(model) else model.predict
    label = {"label": model.classes_[1]} if y.nunique() == 3 else {}
    why = wf.shapley(wf.Predictor(model, X.iloc[10:16], **label), X.iloc[[10, 12]])
    own = (lambda rows: score(rows)[:, 1]) if label else score
    expected = brute_force_shapley(own, X.iloc[[10, 12]], X.iloc[10:16])
    assert why.provenance.algorithm == "linear"
    np.testing.assert_allclose(why.values, expected, atol=1e-9)


def test_plots_name_terms_and_target(fitted):
    ax = fitted[0].plot_path()
    assert "rent" in ax.get_ylabel() and "rent" in fitted[0].plot_cv().get_ylabel()
    assert {"area", "town (5 levels)"} <= {text.get_text() for text in ax.get_legend().get_texts()}


def test_a_report_can_draw_the_path_in_its_readers_words():
    model = wf.fit_linear(X[["area"]].assign(york=np.where(rent > rent.median(), "n", "y")), rent)
    ax = model._worded(str.upper, lambda column, level: f"{column}:{level}").plot_path()
    assert {"AREA", "YORK = york:y"} <= {text.get_text() for text in ax.get_legend().get_texts()}
    assert "RENT" in ax.get_ylabel() and "rent" in model.plot_path().get_ylabel()


def test_containers_and_column_order_do_not_matter():
    model = wf.fit_linear(X, rent)
    np.testing.assert_allclose(wf.fit_linear(pl.from_pandas(X), rent).predict(X), model.predict(X))
    assert model.predict(X[X.columns[::-1]].iloc[[3]])[0] == model.predict(X)[3]
    assert model.feature_names_in_.tolist() == list(X)


def test_an_unseen_level_is_named_and_treated_as_rare():
    model = wf.fit_linear(X, rent)
    with pytest.warns(wf.ReliabilityWarning, match="nearest to 'bath' is 'Bath'"):
        both = model.predict(X.iloc[[9, 9]].assign(town=["bath", "Ely"], id="new"))
    assert both[0] == both[1]


@pytest.mark.filterwarnings("error")
def test_a_class_of_one_row_is_absent_from_folds_and_resamples_without_harm():
    y = np.where(np.arange(len(X)) == 0, "odd", np.where(TARGETS["two"], "high", "low"))
    model = wf.fit_linear(X[["area", "lift"]], y, bootstrap=4)
    assert model.loss_path_.max() < 0.75 and model.summary()["selection_frequency"][0] == 1


def test_cycles_follow_the_local_clock():
    moments = pd.date_range("2024-03-01", periods=700, freq="h", tz="America/New_York")
    model = wf.fit_linear(
        pd.DataFrame({"at": moments}), 5.0 * (moments.hour == 9), task="regression"
    )
    summary = model.summary()
    assert summary["level"][summary["effect"].idxmax()] == "09:00"
    assert summary["effect"].max() == pytest.approx(5, rel=0.01)


@pytest.mark.parametrize("y", [rent, TARGETS["two"]])
def test_a_table_with_nothing_usable_gives_the_mean(y):
    model = wf.fit_linear(X[["id", "same", "empty"]], y)
    guess = model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)
    np.testing.assert_allclose(guess, y.mean())
    assert list(model.summary()["column"]) == ["(intercept)"] and model.plot_path() is not None


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["a", "b", "c"], True),
        ([2.0, 7.0, 2.0], True),
        ([2.5, 7.0, 2.5], False),
        ([0, 1, 2] * 5, False),
        ([1, 2, 3, 4, 5] * 5, False),
        ([True, False], True),
        (pl.Series(["1", "2", "3"], dtype=pl.Categorical), True),
        (pd.Series([10, 20, 35], dtype="category"), True),
        ([0.0, 1.0, 2.0] * 5, False),
        ([0, 1, 2] * 5 + [3], False),
        ([10, 20, 30] * 5, False),
    ],
)
def test_the_task_follows_from_the_target(y, classes):
    y = y[np.arange(30) % len(y)] if hasattr(y, "dtype") else y * 6
    assert is_classifier(wf.fit_linear(np.arange(len(y))[:, None], y, cv=2)) is classes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": rent[:9]}, "one value for each of the 500 rows"),
        ({"y": rent.where(rent.index != 4)}, "missing in 1 row"),
        ({"y": ["a"] * 500}, "only one class"),
        ({"y": [3.0] * 500}, "only one value"),
        ({"y": X["id"]}, "500 classes"),
        ({"y": X["noise"], "task": "regression"}, "must hold numbers"),
        ({"X": X.assign(area=np.inf)}, "'area' is infinite"),
        ({"X": X[:3], "y": rent[:3]}, "3 rows cannot fill cv=5"),
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"sample_weight": -rent}, "sample_weight"),
        ({"task": "ranking"}, "task"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wf.fit_linear(**{"X": X, "y": rent, **arguments})


def test_a_rare_flag_shows_the_few_rows_that_it_rests_on():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": (np.arange(200) % 40 == 0).astype(int), "x": rng.normal(size=200)})
    model = wf.fit_linear(X, 9 * X["flag"] + X["x"] + rng.normal(size=200), rule="1se")
    assert dict(model.summary()[:-1][["column", "rows"]].to_numpy()) == {"flag": 5, "x": 200}


def test_cv_groups_keep_a_persons_rows_from_vouching_for_each_other():
    rng, person = np.random.default_rng(0), np.arange(400) // 20
    table = pd.DataFrame({"shop": person.astype(str)})
    y = rng.normal(size=20)[person] + 0.1 * rng.normal(size=400)
    by_row = wf.fit_linear(table, y, cv_groups=np.arange(400))
    assert by_row.loss_path_.mean(axis=1).min() < 0.05 * y.var()
    assert wf.fit_linear(table, y, cv_groups=person).loss_path_.mean(axis=1).min() > 0.9 * y.var()


def test_a_target_in_another_order_than_the_table_is_pointed_out():
    table = pd.DataFrame({"a": np.arange(40.0)})
    with pytest.warns(wf.ReliabilityWarning, match="y has the table's row labels in another order"):
        wf.fit_linear(table, table["a"].sample(frac=1, random_state=0))
