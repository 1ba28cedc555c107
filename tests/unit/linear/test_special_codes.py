import numpy as np
import pandas as pd
import pytest
from oracles import brute_force_shapley

import whyfit as wf
from whyfit._linear.table.special_codes import evident_codes

ROWS = 2000
AMOUNTS = {
    "months": lambda rng: rng.integers(0, 121, ROWS),
    "days": lambda rng: rng.integers(1, 872, ROWS),
    "waits": lambda rng: rng.exponential(20, ROWS).round(),
    "counts": lambda rng: rng.poisson(1.5, ROWS),
    "long-tailed counts": lambda rng: rng.zipf(2.0, ROWS) - 1,
    "ratings": lambda rng: rng.choice([1, 2, 3, 4, 5], ROWS, p=[0.2, 0.03, 0.07, 0.1, 0.6]),
    "opinions": lambda rng: rng.choice([-2, -1, 0, 1, 2], ROWS, p=[0.5, 0.1, 0.2, 0.1, 0.1]),
    "signs": lambda rng: rng.choice([-1, 0, 1], ROWS),
    "floors": lambda rng: rng.integers(-1, 12, ROWS),
    "temperatures": lambda rng: rng.normal(12, 5, ROWS).round(),
    "claims": lambda rng: rng.lognormal(7, 1, ROWS) * (rng.random(ROWS) < 0.2),
    "fees": lambda rng: rng.uniform(900, 1000, ROWS) * (rng.random(ROWS) < 0.5),
    "scaled claims": lambda rng: rng.lognormal(0, 1, ROWS) * (rng.random(ROWS) < 0.2) - 0.37,
    "round loans": lambda rng: rng.choice([500, 1000, 2000, 5000, 10_000, 100_000], ROWS),
    "round limit": lambda rng: np.where(rng.random(ROWS) < 0.1, 5e4, rng.uniform(0, 9e3, ROWS)),
    "terms": lambda rng: rng.choice([12, 24, 36, 48, 60, 360], ROWS),
    "doublings": lambda rng: 2 ** rng.integers(0, 9, ROWS),
    "prices": lambda rng: rng.choice([9.99, 19.99, 49.99, 99.99], ROWS),
    "top-coded ages": lambda rng: rng.integers(18, 130, ROWS).clip(0, 99),
    "capped values": lambda rng: rng.lognormal(12, 0.7, ROWS).clip(0, 500_001),
    "days before": lambda rng: -rng.integers(0, 17_000, ROWS),
    "years": lambda rng: rng.integers(1990, 2025, ROWS),
    "copies": lambda rng: rng.lognormal(0, 3, 50).repeat(ROWS // 50),
}


@pytest.mark.parametrize("kind", AMOUNTS)
def test_no_code_is_found_among_plain_amounts(kind):
    for seed in range(20):
        cells = AMOUNTS[kind](np.random.default_rng(seed)).astype(float)
        assert evident_codes(cells) == evident_codes(cells[:150]) == ()


@pytest.mark.parametrize(
    ("kind", "codes", "share"),
    [
        ("months", (-9, -8, -7), 0.3),
        ("months", (-9, -8, -7), 0.02),
        ("months", (-2, -1), 0.2),
        ("months", (-1, 999), 0.2),
        ("days", (-1,), 0.8),
        ("days", (999,), 0.1),
        ("waits", (-1,), 0.2),
        ("waits", (-1,), 0.04),
        ("waits", (777, 999), 0.05),
        ("counts", (96, 98), 0.01),
        ("counts", (-9,), 0.05),
        ("ratings", (99,), 0.05),
        ("claims", (-1,), 0.1),
        ("claims", (9_999_999,), 0.02),
        ("round loans", (-1,), 0.1),
        ("temperatures", (-999.9,), 0.05),
        ("days before", (365_243,), 0.18),
        ("years", (9999,), 0.1),
    ],
)
def test_a_few_repeated_values_set_apart_are_codes(kind, codes, share):
    rng = np.random.default_rng(0)
    cells = AMOUNTS[kind](rng).astype(float)
    cells[: int(share * ROWS)] = np.resize(codes, int(share * ROWS))
    assert evident_codes(cells) == codes


def arrears(rows=900):
    rng = np.random.default_rng(0)
    months = np.concatenate([rng.integers(0, 600, rows - 300), np.repeat([-7, -8, -9], 100)])
    X = pd.DataFrame({"months": rng.permutation(months), "age": rng.integers(20, 70, rows)})
    own = X["months"].map({-7: 5.0, -8: -4.0, -9: 9.0}).fillna(X["months"] / 100)
    return X, own + X["age"] / 10 + 0.05 * rng.normal(size=rows)


def test_each_code_has_its_own_effect_and_leaves_the_slope_alone(tmp_path):
    X, y = arrears()
    wf.fit_linear(X, y, bootstrap=3).save(tmp_path / "model.json")
    model = wf.load(tmp_path / "model.json")
    assert model.special_ == {"months": (-9, -8, -7)} and model.score(X, y) > 0.999
    terms = model.summary().set_index(["column", "level"]).loc["months"]
    mean = X["months"][X["months"] >= 0].mean() / 100
    assert terms.loc["", "effect"] == pytest.approx(0.01, rel=0.01)
    assert terms.loc["(code -8)", "effect"] == pytest.approx(-4 - mean, rel=0.01)
    assert terms.loc["(code -8)", ["rows", "selection_frequency"]].tolist() == [100, 1]
    assert "months (code -9)" in {
        text.get_text() for text in model.plot_path().get_legend().get_texts()
    }


def test_codes_can_be_stated_or_turned_off(tmp_path):
    X, y = arrears()
    assert wf.fit_linear(X, y, special=False).score(X, y) < 0.5
    assert wf.fit_linear(X, y, special={"months": []}).special_ == {}
    y += 7 * (X["age"] == 40)
    model = wf.fit_linear(X, y, special={"age": np.array([40, 123])})
    assert (
        model.special_ == {"months": (-9, -8, -7), "age": (40, 123)} and model.score(X, y) > 0.999
    )
    # A code that no row had stands at the mean, as an unseen gap does.
    both = model.predict(X.iloc[[0, 0]].assign(age=[123, np.nan]))
    assert both[0] == both[1]
    model.save(tmp_path / "model.json")
    assert wf.load(tmp_path / "model.json").special == {"age": [40, 123]}


def test_a_code_is_known_in_single_precision():
    X, y = arrears()
    X = X.replace({"months": {-7: -999.9}})
    model = wf.fit_linear(X.astype("float32"), y, special={"months": [-999.9, -8, -9]})
    assert model.score(X, y) > 0.999


def test_a_date_that_stands_for_never_is_a_code():
    rng = np.random.default_rng(0)
    days, never = rng.integers(0, 600, 400), rng.random(400) < 0.2
    X = pd.DataFrame(
        {"closed": np.where(never, "9999-12-31", (np.datetime64("2020-01-01") + days).astype(str))}
    )
    y = np.where(never, -3, days / 100) + 0.01 * rng.normal(size=400)
    model = wf.fit_linear(X, y)
    assert model.score(X, y) > 0.999 and "(code 9999-12-31)" in model.summary()["level"].tolist()
    why = wf.shapley(wf.Predictor(model, X), X[never])
    np.testing.assert_allclose(why.values, -3 - y.mean(), atol=0.02)


@pytest.mark.parametrize(
    ("special", "message"),
    [
        ([-7], "must map columns"),
        ({"month": [-7]}, "Did you mean 'months'"),
        ({"months": ["never"]}, "values of that column"),
        ({"job": [1]}, "holds levels"),
    ],
)
def test_codes_that_cannot_apply_are_refused(special, message):
    X, y = arrears()
    with pytest.raises((TypeError, ValueError), match=message):
        wf.fit_linear(X.assign(job="clerk"), y, special=special)


def test_shapley_values_count_a_codes_effect():
    X, y = arrears()
    model, rows = wf.fit_linear(X, y), X.drop_duplicates("months").nsmallest(5, "months")
    why = wf.shapley(wf.Predictor(model, X[:20]), rows)
    assert why.provenance.algorithm == "linear"
    np.testing.assert_allclose(
        why.values, brute_force_shapley(model.predict, rows, X[:20]), atol=1e-9
    )


@pytest.mark.parametrize("months", [50, -8])
def test_a_counterfactual_moves_among_real_amounts_and_never_to_a_code(months):
    X, y = arrears()
    model, row = wf.fit_linear(X, y), pd.DataFrame({"months": [months], "age": [40]})
    p, fixed = wf.Predictor(model, X), wf.Constraints(fixed=["age"])
    amounts = pd.DataFrame({"months": range(600), "age": 40})
    enough = amounts["months"][model.predict(amounts) >= 8.5].min()
    found = wf.counterfactuals(p, row, goal=(8.5, None), constraints=fixed)
    assert found.rows["months"].tolist()[0] == enough
