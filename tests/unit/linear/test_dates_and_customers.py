import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import whyfit as wf

DAYS = pd.date_range("2024-01-01", periods=80).repeat(5)
SALES = 0.1 * (np.arange(400) // 5) + 3 * (DAYS.day_of_week == 6)
SALES += 0.1 * np.random.default_rng(0).normal(size=400)
NEW = np.arange(400) // 5 % 4 == 2
SPELLINGS = {
    "days": DAYS.strftime("%Y-%m-%d"),
    "times": DAYS.strftime("%Y-%m-%d 09:30:00"),
    "zoned": DAYS.strftime("%Y-%m-%dT00:30:00.250+02:00"),
    "two offsets": [f"{day:%Y-%m-%d}T12:00+0{1 + day.month // 3}:00" for day in DAYS],
    "objects": DAYS.date,
    "objects and text": [day if day.day % 2 else str(day) for day in DAYS.date],
    "periods": DAYS.to_period("D"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_in_any_iso_spelling_give_a_trend_and_cycles(spelling, tmp_path):
    X = pd.DataFrame({"sold": SPELLINGS[spelling]})
    wf.fit_linear(X[~NEW], SALES[~NEW]).save(tmp_path / "model.json")
    model = wf.load(tmp_path / "model.json")
    assert model.score(X[NEW], SALES[NEW]) > 0.99
    summary = model.summary()
    assert summary["level"][summary["effect"].idxmax()] == "Sunday"
    why = wf.shapley(wf.Predictor(model, X), X[:3])
    assert why.provenance.algorithm == "linear"
    np.testing.assert_allclose(why.values[:, 0], model.predict(X[:3]) - model.predict(X).mean())


def test_a_model_of_text_dates_takes_real_dates_blanks_and_other_containers():
    X = pd.DataFrame({"sold": SPELLINGS["days"]})
    model = wf.fit_linear(pl.from_pandas(X), SALES)
    for same in (
        pd.DataFrame({"sold": DAYS}),
        X.to_numpy(),
        pl.DataFrame({"sold": DAYS.date.tolist()}),
    ):
        np.testing.assert_array_equal(model.predict(same), model.predict(X))
    blank, gap, far = model.predict(pd.DataFrame({"sold": [" ", None, datetime.date(2025, 1, 1)]}))
    assert blank == gap and far > 30


def test_months_are_dates_but_seasons_and_stated_labels_are_levels():
    X = pd.DataFrame({"month": DAYS.strftime("%Y-%m"), "day": SPELLINGS["days"]})
    X["season"] = np.resize(["2009-10", "2010-11"], 400)
    X["declared"] = X["day"].astype("category")
    units = wf.fit_linear(X, SALES, categorical="day").summary(dropped=True)
    assert units["column"][units["unit"] == "per day"].tolist() == ["month"]
    assert units["column"].value_counts()[["day", "declared"]].tolist() == [80, 80]


def test_a_stray_text_among_dates_is_named():
    X = pd.DataFrame({"sold": ["2024-02-30", *SPELLINGS["days"][1:]]})
    with pytest.raises(ValueError, match="holds dates, but has '2024-02-30' at position 0"):
        wf.fit_linear(X, SALES)


@pytest.mark.parametrize("dtype", ["datetime64[ns]", "timedelta64[ns]", "int64", "uint64"])
def test_cells_with_more_digits_than_a_float_give_a_trend(dtype, tmp_path):
    elapsed = np.random.default_rng(0).integers(0, 10**15, 200)
    X = pd.DataFrame({"at": (1_700_000_000 * 10**9 + elapsed).astype(dtype)})
    wf.fit_linear(X[:150], elapsed[:150] / 1e14).save(tmp_path / "model.json")
    assert wf.load(tmp_path / "model.json").score(X[150:], elapsed[150:] / 1e14) > 0.999


def customers(count, copies):
    rng, customer = np.random.default_rng(0), np.arange(count).repeat(copies)
    X = pd.DataFrame(rng.normal(size=(count, 10))).add_prefix("x")
    y = 2 * X["x0"] + rng.normal(size=count)
    return X.iloc[customer], y.iloc[customer], customer


@pytest.mark.parametrize("stated", [True, False])
def test_copies_of_each_customer_change_neither_the_folds_nor_the_bootstrap(stated):
    X, y, customer = customers(30, copies=20)
    copied = wf.fit_linear(X, y, cv_groups=customer if stated else None, bootstrap=20)
    single = wf.fit_linear(X[::20], y[::20], bootstrap=20)
    np.testing.assert_allclose(copied.loss_path_, single.loss_path_, rtol=1e-3)
    shares = [model.summary(dropped=True)["selection_frequency"] for model in (copied, single)]
    np.testing.assert_allclose(*shares, atol=0.051)


def test_groups_with_a_rare_class_are_spread_over_the_folds():
    X, _, customer = customers(60, copies=3)
    y = (customer < 5) & (np.arange(180) % 3 == 0)
    for seed in range(3):
        losses = wf.fit_linear(0 * X, y, cv_groups=customer, random_state=seed).loss_path_[0]
        assert np.ptp(losses) < 0.05 * losses.mean()
