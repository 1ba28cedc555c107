"""fit_scorecard against its own printed table, read as a clerk would, and against brute force."""

import functools
import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import whyfit as wf
from whyfit._additive.bins import best_steps
from whyfit._additive.scorecard import Scorecard
from whyfit._results.cuts import roundest

JOBS = dict(zip("abcdefghi", np.linspace(-1.2, 1.2, 9), strict=True))


def book(rows=3000, seed=0):
    """Applicants, whether each went bad, and the true log odds of that."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(10, 0.5, rows)),
            "months": np.where(rng.random(rows) < 0.1, -8, rng.integers(0, 60, rows)),
            "job": rng.choice(list(JOBS), rows),
            "owner": rng.random(rows) < 0.4,
            "noise": rng.normal(size=rows),
        }
    )
    risk = (10 - np.log(X["income"])).fillna(0.5) * 2 + X["job"].map(JOBS) - 0.8 * X["owner"] - 1
    risk += np.where(X["months"] < 0, -1.5, np.cos(X["months"] / 10))
    return X, np.where(rng.random(rows) < expit(risk), "bad", "paid"), risk.to_numpy()


@functools.cache
def fitted(good="paid"):
    return wf.fit_scorecard(*book()[:2], good=good, max_bins=4, special={"months": [-8]})


def lines_of(bins, cells):
    """The position in `bins` of the one line that each cell falls in."""
    found = []
    for cell in cells:
        names = ["(missing)"] if pd.isna(cell) else [str(cell), "(other)"]
        if not isinstance(cell, str | bool) and not pd.isna(cell):
            names = [f"(code {cell})"]
        own = [at for name in names for at, text in enumerate(bins) if name in text.split(", ")][:1]
        [at] = own or [at for at, text in enumerate(bins) if in_range(text, cell)]
        found.append(at)
    return np.array(found)


def in_range(text, cell):
    ends = re.findall(r"(over|up to|from|before) ([^,]+)", text)
    tests = {
        "over": lambda end: cell > float(end),
        "up to": lambda end: cell <= float(end),
        "from": lambda end: cell >= pd.Timestamp(end),
        "before": lambda end: cell < pd.Timestamp(end),
    }
    return bool(ends) and all(tests[word](end) for word, end in ends)


def by_hand(card, X):
    table = card.summary()
    total = np.full(len(X), table["points"][0])
    for name, own in table[1:].groupby("column"):
        total += own["points"].to_numpy()[lines_of(list(own["bin"]), X[name].tolist())]
    return total


@pytest.mark.parametrize("good", ["paid", "bad"])
def test_the_printed_table_gives_the_points_and_they_give_the_probabilities(good):
    card, X = fitted(good), book(200, 1)[0]
    cuts = np.concatenate([axis.cuts for axis in card._fit.axes])
    X["months"] = X["months"].astype(float).where(X.index > 5).astype("Int64")
    X.loc[10 : 9 + len(cuts), "income"] = cuts
    X.loc[:2, "job"] = ["never seen", None, "a"]
    with pytest.warns(wf.ReliabilityWarning, match="'job' has levels that the model has no effect"):
        points, chances = card.points(X), card.predict_proba(X)[:, list(card.classes_).index(good)]
    assert points.dtype == np.int64
    np.testing.assert_array_equal(points, by_hand(card, X))
    np.testing.assert_allclose(chances / (1 - chances), 50 * 2 ** ((points - 600) / 20), rtol=1e-10)
    assert len(set(chances)) == len(set(points))


def test_either_class_may_be_the_good_one():
    X, y, _ = book()
    one, other = fitted("paid"), fitted("bad")
    assert np.ptp(one.points(X) + other.points(X)) == 0
    assert one.points(X)[y == "paid"].mean() > one.points(X)[y == "bad"].mean() + 30


def test_rows_are_counted_and_bad_rates_are_weighted():
    X, y, _ = book(1000)
    weights = np.where(y == "paid", 5.0, 1.0) * (X.index % 10 > 0)
    card = wf.fit_scorecard(X, y, good="paid", sample_weight=weights, special={"months": [-8]})
    table, rate = card.summary(), np.average(y == "bad", weights=weights)
    assert (table["rows"][0], table["bad_rate"][0]) == (900, pytest.approx(rate))
    assert np.average(card.predict_proba(X)[:, 0], weights=weights) == pytest.approx(rate, 0.02)
    for name, own in table[1:].groupby("column"):
        lines = lines_of(list(own["bin"]), X[name].tolist())
        rows, total, bad = (
            np.bincount(lines, w, len(own)) for w in (weights > 0, weights, weights * (y == "bad"))
        )
        np.testing.assert_array_equal(own["rows"], rows)
        np.testing.assert_allclose(own["bad_rate"], bad / np.where(rows, total, np.nan))


def test_bins_are_few_round_and_not_tiny_and_lose_little():
    table, (X, _, risk) = fitted().summary(), book(seed=1)
    ordinary = table[~table["bin"].str.startswith("(")]
    sizes = ordinary.groupby("column").size().to_dict()
    assert sizes == {"income": 4, "job": 4, "months": 4, "owner": 2}
    assert ordinary["rows"].min() >= 30
    assert all(len(end.strip("0")) <= 2 for end in re.findall(r"\d+", " ".join(ordinary["bin"])))
    assert {"(code -8)", "(missing)"} <= set(table["bin"][table["rows"] > 200])
    assert np.std(fitted().decision_function(X) + risk) < 0.35 * risk.std()
    assert fitted().summary(dropped=True).iloc[-1][["column", "points"]].tolist() == ["noise", 0]


@settings(max_examples=5, deadline=None)
@given(st.integers(0, 99), st.sampled_from([1, -1]), st.sampled_from(["paid", "bad"]))
def test_a_direction_is_that_of_the_second_class_and_holds_after_rounding(seed, sign, good):
    X, y, _ = book(600, seed)
    signs = {"months": sign, "income": 1, "owner": 1}
    card = wf.fit_scorecard(X, y, good=good, monotone=signs, special={"months": [-8]})
    rows = X[:1].loc[[0] * 60]
    grids = {"months": range(60), "income": np.geomspace(1e3, 1e5, 60)}
    grids["owner"] = np.arange(60) > 30
    for name, own in signs.items():
        steps = np.diff(card.points(rows.assign(**{name: grids[name]})))
        assert ((1 if good == "paid" else -1) * own * steps >= 0).all()
        assert steps.any() or name != "income"


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 12), st.sampled_from([0, 1, -1]))
def test_the_steps_are_the_best_of_all(seed, most, fewest, sign):
    rng = np.random.default_rng(seed)
    losses, counts, prices = rng.normal(size=(5, 3)), rng.integers(1, 6, 5), rng.random(5) / 2

    def cost(values):
        starts = np.flatnonzero(np.diff(values, prepend=-1))
        small = len(starts) > 1 and np.add.reduceat(counts, starts).min() < fewest
        if small or len(starts) > most or (sign * np.diff(values) < 0).any():
            return np.inf
        return losses[range(5), values].sum() + prices[starts].sum()

    best = min(map(cost, itertools.product(range(3), repeat=5)))
    assert cost(best_steps(losses, counts, prices, most, fewest, sign)) == pytest.approx(best)


def test_an_early_step_gives_way_to_a_later_one():
    losses = np.array([[1.0, 9, 0], [99, 0, 99]])  # alone, the first cell would lie higher
    assert best_steps(losses, np.ones(2, int), np.zeros(2), 2, 1, 1).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(2, 3, 2), (0, 37, 0), (-3, 4, 0), (93, 104, 100), (13.2, 16.9, 15), (0.07, 0.08, 0.07)],
)
def test_the_roundest_number_in_a_window(low, high, cut):
    assert roundest(np.array([low], float), np.array([high], float)).tolist() == [cut]


@pytest.mark.parametrize(
    ("cells", "last", "words"),
    [
        (np.arange(1, 11, dtype=np.float32) / 10, np.float32(0.3), "up to 0.3"),
        (pd.date_range("2023-12-26", periods=12), pd.Timestamp("2023-12-31"), "before 2024-01-01"),
        (
            pd.date_range("2024-03-26", periods=12, tz="Europe/Paris"),
            pd.Timestamp("2024-03-31", tz="Europe/Paris"),
            "before 2024-04-01 00:00:00+02:00",
        ),
        (pd.to_timedelta(range(0, 100, 5), "D"), pd.Timedelta(days=30), "up to 30 days"),
        (np.array(["a, b", "c"]), "a, b", "'a, b'"),
    ],
    ids=["single precision", "date", "zone", "duration", "comma"],
)
def test_bins_are_in_the_users_units(cells, last, words):
    X = pd.DataFrame({"x": cells.repeat(50)})
    low = X["x"] <= last
    card = wf.fit_scorecard(X, low, good=True, max_bins=2)
    assert card.summary().set_index("bin").loc[words, "rows"] == low.sum()
    np.testing.assert_array_equal(card.predict(X), low)


def test_a_cycle_of_dates_is_a_column_of_its_own():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=140).repeat(10)})
    y = rng.random(len(X)) < np.where(X["day"].dt.day_of_week > 4, 0.7, 0.1)
    table = wf.fit_scorecard(X, y, good=False, max_bins=2).summary().set_index("column")
    assert table.loc["day (weekday)", "bin"].tolist()[::2] == ["Saturday, Sunday", "(missing)"]


def test_no_rare_level_is_named_and_no_lone_outcome_shown(tmp_path):
    X, y, _ = book(1500)
    X["town"] = [f"town{at % 60}" for at in X.index]
    X.loc[:7, "town"], X.loc[0, "months"], y[:8] = "secret", np.nan, "bad"
    y[X["town"].str.endswith("0")] = "bad"
    card = wf.fit_scorecard(X, y, good="paid")
    card.save(tmp_path / "card.json")
    table = card.summary()
    assert "town10" in table.to_csv()
    assert "secret" not in table.to_csv() + (tmp_path / "card.json").read_text()
    lone = table[table["rows"] == 1]
    assert lone["bad_rate"].isna().all() and lone["points"].tolist() == [0]


def test_a_customers_rows_are_not_independent_evidence():
    X, y, _ = book(150)
    copies = np.arange(150).repeat(20)
    rows = X.iloc[copies].assign(visit=np.arange(3000) % 20), y[copies]
    apart, grouped = (
        len(wf.fit_scorecard(*rows, good="paid", cv_groups=groups).summary().query("rows > 0"))
        for groups in (np.arange(3000), copies)
    )
    assert grouped < 0.8 * apart


def test_the_predictor_reads_it_exactly_and_its_effects_are_its_points():
    card, X = fitted(), book()[0]
    why = wf.shapley(wf.Predictor(card, X, units="log_odds"), X[:5], background=X)
    assert why.provenance.exact and card.intercept_ == pytest.approx(np.mean(why.baseline))
    for name in card.selected_columns_:
        every = card.points(X[:1].loc[[0] * len(X)].assign(**{name: X[name].to_numpy()}))
        centred = (every - every.mean()) * np.log(2) / 20
        np.testing.assert_allclose(why.to_frame()[name], centred[:5], atol=1e-9)
        effect = card.effect(name)
        np.testing.assert_allclose(*(np.unique(v.round(9)) for v in (effect.values, centred)))
        assert ((effect.std_error > 0.02) & (effect.std_error < 0.3)).all()


def test_it_is_saved_whole_and_clones(tmp_path):
    card, (X, y, _), path = fitted(), book(), tmp_path / "card.json"
    card.save(path)
    for copy in (wf.load(path), clone(wf.load(path)).fit(X, y)):
        pd.testing.assert_frame_equal(copy.summary(), card.summary())
        np.testing.assert_array_equal(copy.predict_proba(X), card.predict_proba(X))
    text = json.dumps(json.loads(path.read_text()))
    path.write_text(text.replace(f'"base_points": {card.base_points_}', '"base_points": 1'))
    with pytest.raises(ValueError, match="base points"):
        wf.load(path)


@pytest.mark.parametrize("case", ["separable", "20 rows", "one bad", "constant", "gaps alone"])
def test_awkward_tables_give_a_sensible_card(case):
    X, y, _ = book(20 if case == "20 rows" else 300)
    y = {"separable": X["months"] > 30, "one bad": X.index > 0}.get(case, y == "paid")
    if case in ("constant", "gaps alone"):
        X = pd.DataFrame({"x": np.where(y | (case == "constant"), 1.0, np.nan)})
    card = wf.fit_scorecard(X, y, good=True)
    assert np.abs(card.points(X) - 490).max() < 600
    assert card.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)
    assert card.score(X, y) >= (0.99 if case in ("separable", "gaps alone") else y.mean())


def test_points_too_coarse_for_the_effects_are_warned_of():
    with pytest.warns(wf.ReliabilityWarning, match="larger double"):
        wf.fit_scorecard(*book(500)[:2], good="paid", double=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.arange(50) % 3}, "has 3 classes"),
        ({"y": np.ones(50)}, "only one class"),
        ({"good": "good"}, "'bad' or 'paid'; got 'good'"),
        ({"good": ["paid"]}, "good must be"),
        ({"odds": 0}, "odds must be"),
        ({"double": -20}, "double must be"),
        ({"points": np.nan}, "points must be"),
        ({"max_bins": 1}, "max_bins must be"),
        ({"monotone": {"job": 1}}, "no direction"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    X, y, _ = book(50)
    with pytest.raises(ValueError, match=message):
        wf.fit_scorecard(X, **{"y": y, "good": "paid"} | options)


NOT_APPLICABLE = {
    "check_classifiers_classes": "good names a class, so the labels cannot change",
    "check_supervised_y_2d": "a y of one column is taken without a warning",
    "check_fit2d_predict1d": "a vector is taken as one row",
    "check_n_features_in_after_fitting": "refused in whyfit's words",
    "check_estimators_empty_data_messages": "refused in whyfit's words",
    "check_complex_data": "refused with a TypeError",
    "check_requires_y_none": "refused with a TypeError",
}
if sklearn.__version__.startswith("1.6."):  # on later releases' rows, the two fits agree
    NOT_APPLICABLE["check_sample_weight_equivalence_on_dense_data"] = "copies are more evidence"


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([Scorecard(good=1)], expected_failed_checks=lambda _: NOT_APPLICABLE)
def test_scikit_learns_checks(estimator, check):
    try:
        check(estimator)
    except ValueError as error:
        if not str(error).startswith("good must be the class of y"):
            raise
        pytest.skip("this release of scikit-learn gives the check a y without the class 1")
