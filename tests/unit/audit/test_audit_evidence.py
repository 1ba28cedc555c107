"""A check passes or accuses only on what it examined, and counts each customer once."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import whyfit as wf


def table(rows, columns="abc"):
    cells = np.random.default_rng(0).normal(size=(rows, len(columns)))
    return pd.DataFrame(cells, columns=list(columns))


def skipped(f, X, **options):
    checks = wf.audit(wf.Predictor(f, X), X, **options).checks
    assert {check.status for check in checks.values()} <= {"pass", "skip"}
    found = {name for name, check in checks.items() if check.status == "skip"}
    return found - {"protected", "drift"}  # X is its own reference


def test_a_check_with_nothing_to_examine_is_skipped():
    X, mixing = table(150), {"correlation", "off_manifold"}
    assert skipped(lambda t: t["a"] ** 3, X[["a"]]) == mixing
    assert skipped(lambda t: np.ones(len(t)), X) == {"stability", "correlation"}
    assert skipped(lambda t: t["a"] ** 3, X[:50]) == {"off_manifold", "manipulation"}
    assert len(skipped(lambda t: t["a"] ** 3, X.iloc[[0] * 150])) == 6


@pytest.mark.parametrize("sex", ["f", ["f"] * 147 + ["m"] * 3])
def test_a_protected_column_with_no_groups_to_compare_is_neither_cleared_nor_accused(sex):
    X = table(150).assign(sex=sex)
    check = wf.audit(wf.Predictor(lambda t: t["a"], X), X, protected="sex").checks["protected"]
    assert check.status == "skip" and "law" not in check.message
    assert list(check.figures["sex"]["groups"]) == ["f"]  # three people's figures are their own


def test_copies_of_a_customers_row_are_no_evidence_against_a_model():
    X = table(150, "abcdef")
    X = X.loc[X.index.repeat(8)]
    assert skipped(lambda t: t["a"] * t["b"] * t["c"], X) == set()


def test_a_gap_between_groups_is_judged_on_customers_not_rows():
    people = table(24).assign(sex=["f", "m"] * 12, customer_id=range(24))
    people["a"] = np.repeat(np.linspace(-1, 1, 12), 2) + 0.4 * (people["sex"] == "m")
    X = people.loc[people.index.repeat(30)].assign(b=table(720)["b"].to_numpy())
    p = wf.Predictor(lambda t: t["a"], X[["a", "b"]])
    check = wf.audit(p, X, protected="sex").checks["protected"]
    assert check.status == "pass" and "chance could explain" in check.message


@pytest.mark.parametrize("name", ["sex_m", "male"])
def test_a_protected_column_is_found_in_its_dummy(name):
    X = table(200).assign(sex=["f", "m"] * 100)
    X[name] = (X["sex"] == "m").astype(int)
    inputs = X[["a", name]]
    p = wf.Predictor(LinearRegression().fit(inputs, X["a"] + 0.1 * X[name]), inputs)
    check = wf.audit(p, X, protected="sex").checks["protected"]
    assert check.status == "warn"
    assert check.figures["sex"]["reliance"] == pytest.approx(0.05, abs=0.005)


def test_rates_by_group_are_those_of_the_models_own_cutoff():
    X = table(200).assign(g=[0, 1] * 100)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(X, X["a"] > 1)
    check = wf.audit(wf.Predictor(model, X), X, protected="g").checks["protected"]
    rates = [group["model"] for group in check.figures["g"]["groups"].values()]
    assert rates == pytest.approx([model.predict(X[X["g"] == g]).mean() for g in (0, 1)])


def test_a_curve_that_whyfit_fitted_is_not_accused_of_manipulation():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 2000), "x": rng.normal(size=2000)})
    model = wf.fit_additive(X, rng.poisson(1 + 2 * (X["age"] < 25)))
    check = wf.audit(wf.Predictor(model, X), X).checks["manipulation"]
    assert (check.status, check.figures["gap"]) == ("pass", 0.0)
    assert "sum of curves" in check.message
