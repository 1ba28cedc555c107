from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR

import whyfit as wf
from whyfit._audit import explanation_checks


def independent(rows=400, columns=4):
    return np.random.default_rng(0).normal(size=(rows, columns))


def linked(rows=400):
    """Three pairs of near copies."""
    X = independent(rows, 6)
    X[:, 3:] = X[:, :3] + 0.03 * X[:, 3:]
    return X


def statuses(p, X, *y, **options):
    return {name: check.status for name, check in wf.audit(p, X, *y, **options).checks.items()}


def test_an_honest_model_of_independent_columns_passes_every_check_that_runs():
    X = independent()
    found = statuses(wf.Predictor(lambda t: t[:, 0] * t[:, 1] * t[:, 2] + t[:, 0], X), X)
    names = "additivity brute_force stability correlation off_manifold manipulation"
    assert found == dict.fromkeys(names.split(), "pass") | {"protected": "skip", "drift": "skip"}


def test_a_model_that_depends_on_its_batch_or_on_chance_fails():
    X, generator = independent(), np.random.default_rng(0)
    centring = statuses(wf.Predictor(lambda t: t[:, 0] - t[:, 0].mean(), X), X)
    assert centring["additivity"] == "fail"
    noisy = statuses(wf.Predictor(lambda t: generator.normal(size=len(t)), X), X)
    assert [noisy[name] for name in ("additivity", "brute_force", "stability")] == ["fail"] * 3


@pytest.mark.parametrize("columns", [4, 30])
def test_brute_force_notices_credit_given_to_the_wrong_column(monkeypatch, columns):
    def misplaced(*arguments, **options):
        why = wf.shapley(*arguments, **options)
        return replace(why, values=np.roll(why.values, 1, axis=1))

    X = independent(80, columns)
    p = wf.Predictor(lambda t: np.tanh(t @ np.linspace(0, 0.5, columns)), X)
    assert statuses(p, X)["brute_force"] == "pass"
    monkeypatch.setattr(explanation_checks, "shapley", misplaced)
    found = statuses(p, X)
    assert (found["additivity"], found["brute_force"]) == ("pass", "fail")


def test_a_tiny_background_is_unstable():
    X = independent(60, 10)
    model = Ridge().fit(X, X.sum(axis=1))
    assert statuses(wf.Predictor(model, X[:2]), X)["stability"] == "fail"


def test_near_copies_fail_until_they_are_grouped():
    X = linked()
    p = wf.Predictor(Ridge(10.0).fit(X, X.sum(axis=1)), X)
    found = statuses(p, X)
    assert (found["correlation"], found["off_manifold"]) == ("fail", "warn")
    assert set(statuses(p, X, groups="auto").values()) == {"pass", "skip"}


def test_unrealistic_rows_fail_only_if_the_effects_rest_on_them():
    X = linked()

    def check(model):
        return wf.audit(wf.Predictor(model, X), X).checks["off_manifold"]

    # The two agree on real rows, where x0 is nearly x3.
    plain, wild = check(lambda t: t[:, 0]), check(lambda t: t[:, 0] + 9 * (t[:, 0] - t[:, 3]) ** 2)
    assert min(plain.figures["share_of_mixed"], wild.figures["share_of_mixed"]) > 2 / 3
    assert (plain.status, wild.status) == ("warn", "fail")
    assert plain.figures["dependence"] == pytest.approx(0, abs=1e-12)
    assert "adds up one part per column" in plain.message
    assert "'x0' and 'x3'" in wild.message


def test_columns_that_the_model_ignores_may_go_together():
    X = np.column_stack([linked(), np.random.default_rng(1).normal(size=400)])
    assert statuses(wf.Predictor(lambda t: t[:, 6], X), X)["correlation"] == "pass"


def test_a_scaffold_is_caught_and_its_secret_named():
    X = linked()

    def scaffold(t):
        return 1.0 * np.where(
            np.abs(t[:, :3] - t[:, 3:]).max(axis=1) < 0.2, t[:, 0] > 0, t[:, 1] > 0
        )

    check = wf.audit(wf.Predictor(scaffold, X), X).checks["manipulation"]
    assert check.status == "fail" and check.figures["column"] in ("x0", "x3")
    honest = SVR().fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    assert statuses(wf.Predictor(honest, X), X)["manipulation"] == "pass"


def test_so_is_one_that_knows_made_up_rows_by_their_fractions():
    X = pd.DataFrame(np.random.default_rng(0).integers(9, size=(300, 3)), columns=list("abc"))
    p = wf.Predictor(lambda t: np.where(t["c"] % 1 == 0, t["a"], t["b"]), X)
    assert statuses(p, X)["manipulation"] == "fail"


def test_a_model_may_refuse_numbers_that_it_never_saw():
    X = pd.DataFrame(10 * np.random.default_rng(0).integers(4, size=(150, 2)), columns=list("ab"))
    model = make_pipeline(OneHotEncoder(), SVR()).fit(X, X["a"])
    assert statuses(wf.Predictor(model, X), X)["manipulation"] == "pass"


@pytest.fixture(scope="module")
def applicants():
    generator = np.random.default_rng(0)
    sex = generator.choice(["f", "m"], 600)
    height, luck, age = generator.normal(size=(3, 600))
    table = pd.DataFrame({"height": height + 2 * (sex == "m"), "luck": luck})
    y = np.where(table["height"] + generator.normal(size=600) > 1, "yes", "no")
    model = LogisticRegression().fit(table, y)
    return wf.Predictor(model, table), table.assign(sex=sex, age=age), y


def test_rates_by_group_are_those_of_the_real_rows_and_a_stand_in_is_named(applicants):
    p, table, y = applicants
    check = wf.audit(p, table, y, protected="sex").checks["protected"]
    assert check.status == "warn" and "'height', which may stand in" in check.message
    decided = p.model.predict(table[["height", "luck"]])
    for sex, group in check.figures["sex"]["groups"].items():
        own = (table["sex"] == sex).to_numpy()
        parts = (decided == "yes", y == "yes", decided != y)
        expected = [own.sum(), *(part[own].mean() for part in parts)]
        assert list(group.values()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "status"), [("age", "pass"), ("luck", "warn"), ("height", "fail")]
)
def test_reliance_and_a_gap_together_fail(applicants, name, status):
    p, table, _ = applicants
    assert statuses(p, table, protected=[name])["protected"] == status


def test_bad_arguments_are_refused(applicants):
    p, table, _ = applicants
    with pytest.raises(ValueError, match="Did you mean 'sex'"):
        wf.audit(p, table, protected=["Sex"])
    with pytest.raises(ValueError, match="y must hold the model's classes"):
        wf.audit(p, table, np.zeros(600))


@pytest.mark.parametrize("rows", [1, 2, 150])
def test_awkward_tables_get_an_answer(rows):
    table = pd.DataFrame(
        {
            "x": np.where(np.arange(150) % 7 == 3, np.nan, independent(150)[:, 0]),
            "town": ["a", "b", None] * 50,
            "day": pd.date_range("2020-01-01", periods=150),
            "same": 1,
            "empty": np.nan,
        }
    )[:rows]
    p = wf.Predictor(lambda t: t["x"].fillna(0) + (t["town"] == "a"), table)
    checks = wf.audit(p, table, protected=list(table)).checks
    assert checks["additivity"].status == checks["brute_force"].status
    assert checks["additivity"].status == ("pass" if rows > 1 else "skip")
    assert ("Not checked" in checks["manipulation"].message) == (rows < 150)
    alone = wf.Predictor(lambda t: np.ones(len(t)), table[["x"]])
    assert "fail" not in statuses(alone, table).values()


def test_the_result_is_reproducible_and_saves(tmp_path):
    X = independent(150)
    p = wf.Predictor(RandomForestClassifier(5, random_state=0).fit(X, X[:, 0] > 0), X)
    checked = wf.audit(p, X, protected=[1])
    with wf.settings(threads=1, memory="100KB"):
        assert wf.audit(p, X, protected=[1]).checks == checked.checks
    checked.save(tmp_path / "audit.json")
    again = wf.load(tmp_path / "audit.json")
    assert again.checks == checked.checks and repr(again) == repr(checked)
    assert again.to_frame().shape == (8, 3) and len(again.plot().texts) == 16


def test_a_protected_column_that_moves_only_other_classes_is_found():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = LogisticRegression().fit(X, np.arange(200) % 3)
    model.coef_ = np.array([[1.0, 0.0], [0.0, 3.0], [0.0, -3.0]])
    check = wf.audit(wf.Predictor(model, X, label=0), X, protected="x1").checks["protected"]
    assert check.figures["x1"]["reliance"] > 0.05


def test_a_copy_of_the_leading_column_is_found_among_hundreds_of_unused_ones():
    X = np.random.default_rng(0).normal(size=(80, 400))
    X[:, 399] = -2 * X[:, 0]
    model = Ridge().fit(X, X[:, 0])
    model.coef_ = np.eye(400)[0]
    pairs = wf.audit(wf.Predictor(model, X), X).checks["correlation"].figures["pairs"]
    assert [pair[:2] for pair in pairs] == [("x0", "x399")]
