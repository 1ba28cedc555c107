"""What a fitted model holds of its training rows: enough to explain it, and nobody's record."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import whyfit as wf


def loans(rows):
    rng = np.random.default_rng(0)
    wealth = rng.normal(size=rows)
    X = pd.DataFrame(
        {
            "income": np.exp(10 + 0.5 * wealth),
            "debt": np.exp(8 + wealth + 0.4 * rng.normal(size=rows)) * (rng.random(rows) < 0.8),
            "children": rng.poisson(1.2, rows),
            "months": np.where(rng.random(rows) < 0.2, -8, rng.integers(0, 300, rows)),
            "job": rng.choice(["clerk", "nurse", "smith", None], rows, p=[0.5, 0.3, 0.1, 0.1]),
            "owner": rng.random(rows) < expit(wealth),
            "email": [f"person{at:05}@example.com" for at in range(rows)],
        }
    )
    X.loc[: rows // 10, "job"] = [f"odd job {at:05}" for at in range(rows // 10 + 1)]
    score = X["income"] / 8e3 - X["debt"] / 6e3 + 0.3 * X["children"] + 2 * (X["months"] == -8)
    score += X["months"] / 200 + (X["job"] == "nurse") + X["owner"] - 4
    score -= X["job"].str.startswith("odd").fillna(False).astype(float)
    X.loc[rng.random(rows) < 0.1, "income"] = np.nan
    return X, score + rng.logistic(size=rows)


def against_both(model, X, **options):
    """Shapley values of some rows against the made-up rows, and against the real ones."""
    both = pd.concat([X, made_up := model._reference().to_frame()], ignore_index=True)
    p = wf.Predictor(model, both, **options)
    return (wf.shapley(p, X.tail(5), background=rows) for rows in (made_up, X))


@pytest.mark.parametrize(("rows", "tolerance"), [(600, 1e-9), (15_000, 1e-3)])
def test_values_against_made_up_rows_are_those_against_the_training_rows(rows, tolerance):
    X, score = loans(rows)
    model = wf.fit_linear(X, score > 0, cv=2)
    made_up, real = against_both(model, X)
    np.testing.assert_allclose(made_up.values, real.values, atol=tolerance)
    np.testing.assert_allclose(made_up.baseline, real.baseline, atol=tolerance)


def test_made_up_rows_keep_each_columns_distribution_and_typical_value():
    X, score = loans(2000)
    made_up = wf.fit_linear(X, score, cv=2)._reference().to_frame()
    assert made_up["children"].dtype == X["children"].dtype
    assert made_up["job"].mode()[0] == "clerk" and made_up["email"].value_counts().max() < 5
    assert (made_up["months"] == -8).sum() == (X["months"] == -8).sum()
    assert not made_up["months"].between(-7, -1).any()
    for name in ("income", "debt", "children"):
        assert made_up[name].isna().sum() == X[name].isna().sum()
        assert X[name].min() <= made_up[name].min() and made_up[name].max() <= X[name].max()
        middle = X[name].quantile(0.5, "lower")
        assert made_up[name].quantile(0.5, "lower") == pytest.approx(middle, rel=1e-4)
        for share in (0.1, 0.3, 0.9):
            value = made_up[name].quantile(share)
            below, not_above = (X[name].dropna() < value).mean(), (X[name].dropna() <= value).mean()
            assert below - 0.03 < share < not_above + 0.03


def test_made_up_rows_keep_the_spread_of_scores_though_columns_cancel():
    X, score = loans(2000)
    model = wf.fit_linear(X, score > 0, cv=2)
    made_up = model._reference().to_frame()
    real = model.predict_proba(X)[:, 1]
    assert model.predict_proba(made_up)[:, 1].std() == pytest.approx(real.std(), rel=0.04)
    assert model.predict_proba(made_up)[:, 1].mean() == pytest.approx(real.mean(), abs=0.01)


@pytest.mark.parametrize("days", [20, 4000])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_made_up_dates_keep_the_trend_and_the_cycles(days, zone):
    rng = np.random.default_rng(0)
    at = pd.Timestamp("2015-01-01", tz=zone) + pd.to_timedelta(
        rng.integers(0, days * 24, 3000), "h"
    )
    at = at[((at.hour > 7) & (at.day_of_week < 5) & (at.month != 8)) | (rng.random(3000) < 0.1)]
    y = (at - at.min()).days / days + (at.hour > 12) + (at.day_of_week == 5) + (at.month == 8)
    model = wf.fit_linear(pd.DataFrame({"at": at}), y + 0.1 * rng.normal(size=len(y)), cv=2)
    mean = model.predict(model._reference().to_frame()).mean()
    assert mean == pytest.approx(model.predict(pd.DataFrame({"at": at})).mean(), abs=0.005)


def test_made_up_rows_follow_the_weights():
    X, score = loans(600)
    weights = np.where(X["owner"], 3.0, np.arange(600) % 2)
    model = wf.fit_linear(X, score, cv=2, sample_weight=weights)
    mean = np.average(model.predict(X), weights=weights)
    assert model.predict(model._reference().to_frame()).mean() == pytest.approx(mean, abs=2e-3)


def test_a_saved_model_makes_up_the_same_rows_and_a_format_1_model_none(tmp_path):
    X, score = loans(300)
    model = wf.fit_linear(X, pd.qcut(score, 3, list("abc")), cv=2)
    model.save(tmp_path / "model.json")
    again = wf.load(tmp_path / "model.json")._reference()
    pd.testing.assert_frame_equal(again.to_frame(), model._reference().to_frame())
    folder = Path(__file__).parents[2] / "fixtures" / "format-1"
    old = [wf.load(path) for path in folder.iterdir() if '"LinearFit"' in path.read_text()]
    assert old and all(one._reference() is None and one.special_ == {} for one in old)


CONTAINERS = {
    "text": lambda X: X,
    "category": lambda X: X.astype({"job": "category", "email": "category"}),
    "enum": lambda X: pl.from_pandas(X).cast({"email": pl.Enum(X["email"].tolist())}),
    "array": lambda X: X.to_numpy(),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_saved_or_pickled_model_holds_no_rare_text_and_no_rows_amount(container, tmp_path):
    frame, score = loans(300)
    X = CONTAINERS[container](frame)
    model = wf.fit_linear(X, score, cv=2)
    model.save(tmp_path / "model.json")
    saved, pickled = (tmp_path / "model.json").read_bytes(), pickle.dumps(model)
    for held in (saved, pickled):
        assert b"nurse" in held and b"example.com" not in held and b"odd job" not in held
    numbers = []
    json.loads(saved, parse_float=lambda text: numbers.append(float(text)))
    assert (
        not frame["income"]
        .isin([*numbers, *model._reference().values.ravel()])
        .dropna()[frame["income"].notna()]
        .any()
    )
    for copy in (wf.load(tmp_path / "model.json"), pickle.loads(pickled)):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
        assert np.isfinite(copy.predict(copy._reference().decode())).all()


@pytest.mark.parametrize("stated", [True, False])
def test_one_customers_cells_are_not_held_however_many_rows_repeat_them(stated):
    X, score = loans(60)
    rows = np.arange(60).repeat(8)
    model = wf.fit_linear(X.iloc[rows], score.iloc[rows], cv_groups=rows if stated else None)
    assert b"example.com" not in pickle.dumps(model) and b"odd job" not in pickle.dumps(model)
    assert not np.isin(X["income"].dropna(), model._reference().values).any()


def test_levels_that_were_withheld_are_not_called_unseen_but_a_recoded_column_is():
    X, score = loans(600)
    model = wf.fit_linear(X, score, cv=2)
    pooled = model.predict(X.iloc[[0, 0]].assign(job=["odd job 00001", "never seen"]))
    assert pooled[0] == pooled[1]
    with pytest.warns(wf.ReliabilityWarning, match="no effect for: 'C', 'N'"):
        model.predict(X.assign(job=X["job"].str[0].str.upper()))
