"""Weights, groups, times, exposures and cut-offs through the command, and notices from them."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import brute_force_shapley
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor
from typer.testing import CliRunner

import whyfit as wf
from whyfit._checks import Notes
from whyfit._cli import reporting, screening
from whyfit._cli.app import app
from whyfit._cli.console import ShownNotes
from whyfit._cli.flags import Flags
from whyfit._table.files import reader
from whyfit._table.files.values import periods

rng = np.random.default_rng(0)
N = 600
X = pd.DataFrame({"income": rng.normal(50, 12, N).round(), "debt": rng.integers(0, 40, N)})
X["sex"] = rng.choice(["f", "m"], N)
RISK = X["debt"] / 12 - X["income"] / 15 + (X["sex"] == "m") + 1
BAD = RISK + rng.logistic(size=N) > 0
LOANS = X.assign(status=np.where(BAD, "bad", "good"), w=np.where(BAD, 1, 9))
CARS = pd.DataFrame({"age": rng.integers(18, 80, N), "urban": rng.choice(["no", "yes"], N)})
CARS["years"] = rng.uniform(0.1, 1, N).round(2)
RATE = np.exp(1.5 - CARS["age"] / 40 + (CARS["urban"] == "yes") / 2)
CARS["claims"] = rng.poisson(RATE * CARS["years"])
MONTHS = pd.period_range("2022-01", periods=20, freq="M").repeat(N // 20)[rng.permutation(N)]
LATE = np.asarray(MONTHS.year * 12 + MONTHS.month > 2023 * 12 + 4)
NOTICES = "--model loans.json --label bad --threshold 8% --adverse"


@pytest.fixture(scope="module")
def scorer():
    return wf.fit_linear(X, LOANS["status"], sample_weight=LOANS["w"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, scorer):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    CARS.to_csv("cars.csv", index=False)
    X[:60].to_csv("new.csv", index=False)
    scorer.save("loans.json")


def whyfit(line, code=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def table(line):
    return pd.read_csv(io.StringIO(whyfit(line).stdout))


def figure(text, before):
    return float(re.search(rf"{before} (-?\d[\d.]*\d)", text)[1])


def brief_of(data, **flags):
    return reporting.prepared(Flags(Path(data), **flags), ShownNotes(quiet=True))


def test_a_weight_is_no_feature_and_no_leak_and_weights_the_fit_and_its_figures(scorer):
    result = whyfit("fit loans.csv -t status --weight W")
    assert "Left out" not in result.stderr and "(intercept)" in result.stdout
    np.testing.assert_allclose(wf.load("model.json").predict_proba(X), scorer.predict_proba(X))
    share = np.full(N, np.average(BAD, weights=LOANS["w"]))
    guess = metrics.log_loss(BAD, share, sample_weight=LOANS["w"])
    assert figure(result.stderr, "against") == pytest.approx(guess, rel=1e-3)
    fitted = metrics.log_loss(BAD, scorer.predict_proba(X)[:, 0], sample_weight=LOANS["w"])
    assert fitted < figure(result.stderr, "weighted: log loss") < 1.05 * fitted


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d %b %Y", "%Y-%m", "%m.%Y", "%b %Y", "%Y%m"])
def test_the_latest_rows_are_found_in_any_spelling(spelling):
    CARS.assign(start=MONTHS.to_timestamp().strftime(spelling)).to_csv("t.csv", index=False)
    file, flags = screening.opened(Flags(Path("t.csv"), target="claims", time="start"), Notes())
    data = screening.read_labelled(file, flags, Notes())
    assert screening.latest(data, flags, Notes()).tolist() == LATE.tolist()


def test_the_latest_rows_are_judged_by_a_model_that_has_not_seen_them():
    CARS.assign(start=MONTHS).to_csv("t.csv", index=False)
    said = whyfit("fit t.csv -t claims --exposure years --time start").stderr.splitlines()[-1]
    early, late = CARS[~LATE], CARS[LATE]
    model = wf.fit_linear(early.drop(columns="claims"), early["claims"], exposure="years")
    means, plain = model.predict(late), late["years"] * early["claims"].sum() / early["years"].sum()
    assert "latest 120 rows" in said
    for words, expected in {
        "Poisson deviance": metrics.mean_poisson_deviance(late["claims"], means),
        "against": metrics.mean_poisson_deviance(late["claims"], plain),
        "actual to expected": late["claims"].sum() / means.sum(),
    }.items():
        assert figure(said, words) == pytest.approx(expected, rel=1e-3)
    assert wf.load("model.json").feature_names_in_.tolist() == ["age", "urban", "years"]


@pytest.mark.parametrize(
    "texts", [["2023Q4", "Q1 2024"], ["2024-W9", "2024-W10"], ["Apr 2024", "December 2024"]]
)
def test_periods_come_in_their_order(texts):
    assert np.diff(periods(texts)) > 0


def test_signs_and_the_summary_are_about_the_label():
    line = "fit loans.csv -t status --weight w --monotone income=-1 --monotone debt=-1"
    assert "--label" in whyfit(line, code=1).stderr
    summary = table(f"{line} --label bad").set_index("column")
    assert summary.loc["income", "odds_ratio"] < 1 and "debt" not in summary.index
    Path("c.toml").write_text('weight = "w"\nlabel = "bad"\n[monotone]\nincome = -1\ndebt = -1')
    assert table("fit loans.csv -t status --columns c.toml").set_index("column").equals(summary)


def test_a_label_flag_does_not_turn_the_signs_of_a_file_with_its_own_label():
    Path("c.toml").write_text('label = "bad"\n[monotone]\nincome = -1')
    line = "fit loans.csv -t status --drop w --columns c.toml --label good --monotone debt=-1"
    said = whyfit(line).stderr
    assert "status = good never falls with a higher 'income'" in said
    assert "status = good never rises with a higher 'debt'" in said
    rows = X[:1].loc[[0, 0, 0]].assign(income=[40, 60, 40], debt=[10, 10, 30])
    usual, richer, indebted = wf.load("model.json").predict_proba(rows)[:, 1]
    assert richer > usual > indebted


def test_in_python_signs_that_were_meant_for_the_first_class_are_noticed():
    with pytest.warns(wf.ReliabilityWarning, match=r"for 'income', 'debt'\..*about 'good'"):
        wf.fit_linear(X, LOANS["status"], monotone={"income": -1, "debt": 1}, cv=2)
    wf.fit_linear(X, LOANS["status"], monotone={"income": 1, "debt": 1}, cv=2)


def test_a_column_with_no_penalty_stays_in():
    LOANS.assign(noise=rng.normal(size=N)).to_csv("t.csv", index=False)
    line = "fit t.csv -t status --drop w --rule 1se"
    assert "noise" not in whyfit(line).stdout
    assert "noise" in whyfit(f"{line} --penalty-factor noise=0").stdout


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"w": -1}, "--weight w", "row 5, column 'w' is -1"),
        ({"w": None}, "--weight w", "row 5, column 'w' is empty"),
        ({"w": "heavy"}, "--weight w", "row 5, column 'w': 'heavy' is not a number"),
        ({"years": 0}, "--exposure years", "row 5, column 'years' is 0"),
        ({"years": np.inf}, "--offset years", "row 5, column 'years' is inf"),
        ({"urban": None}, "--group urban", "row 5, column 'urban' is empty"),
        ({"claims": -2}, "--family poisson", "row 5, column 'claims' is -2"),
        ({}, "--weight none", "'none' is 0 in every row"),
        ({}, "--group w", "'w' is the same in every row"),
        ({}, "--time urban", "--time: row 2, column 'urban'"),
        ({}, "--weight claims", "both the target and --weight"),
        ({}, "--exposure yeers", "Did you mean 'years'?"),
        ({}, "--power 1.2", "only to --family tweedie"),
        ({}, "--family counts", "--family must be one of"),
        ({}, "--exposure years --family gaussian", "needs --family 'poisson'"),
    ],
)
def test_bad_input_names_the_cause_and_the_cell(change, flags, message):
    rows = CARS.assign(w=1, none=0).astype(object)
    for name, cell in change.items():
        rows.loc[3, name] = cell
    rows.to_csv("t.csv", index=False)
    assert message in whyfit(f"fit t.csv -t claims {flags} -q", code=1).stderr


def test_the_decision_follows_the_threshold_of_the_label(scorer):
    chances = scorer.predict_proba(X[:60])[:, 0]
    for flags, cut in (("", 0.5), ("--threshold 8%", 0.08), ("--threshold 0.08", 0.08)):
        got = table(f"explain new.csv --model loans.json --label bad {flags}")
        assert got["decision"].tolist() == np.where(chances > cut, "bad", "good").tolist()
        assert set(got["threshold"]) == {cut}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--threshold 8%", "--label: one of 'bad', 'good'"),
        ("--adverse", "--label: one of 'bad', 'good'"),
        ("--adverse --label good", "names the adverse class, not 'good'"),
        ("--offset debt", "would count it twice"),
        ("--label bad --threshold 8", "such as 0.08 or 8%"),
        ("--label good --columns c.toml", "its threshold is for 'bad'"),
        ("--background new.csv --columns c.toml", "no column 'w'"),
    ],
)
def test_no_class_cut_off_or_weight_is_guessed(flags, message):
    Path("c.toml").write_text('label = "bad"\nthreshold = "8%"\nweight = "w"')
    assert message in whyfit(f"explain new.csv --model loans.json {flags}", code=1).stderr


@pytest.mark.parametrize(("adverse", "wanted"), [("late", "repaid"), ("default", "fine")])
def test_a_class_that_recourse_would_aim_at_is_refused_as_the_adverse_one(adverse, wanted):
    wf.fit_linear(X, np.where(BAD, adverse, wanted), cv=2).save("model.json")
    said = whyfit(f"explain new.csv --model model.json --adverse --label {wanted}", code=1)
    assert f"names the adverse class, not {wanted!r}" in said.stderr


def test_a_classifiers_offset_is_given_to_the_guess_that_it_must_beat():
    X.assign(risk=RISK, late=BAD.astype(int)).to_csv("prior.csv", index=False)
    said = whyfit("fit prior.csv --target late --offset risk -o model.json").stderr
    shifts = np.linspace(-1, 1, 2001)[:, None]
    best = np.logaddexp(0, np.where(BAD, -1, 1) * (RISK.to_numpy() + shifts)).mean(axis=1).min()
    assert float(re.search(r"against ([\d.]+)", said)[1]) == pytest.approx(best, abs=1e-4)


def test_an_event_is_taken_to_be_adverse_aloud_unless_it_sounds_good():
    wf.fit_linear(X, BAD.astype(int).rename("late")).save("model.json")
    assert (
        "1 is taken as the adverse"
        in whyfit("explain new.csv --model model.json --adverse -q").stderr
    )
    wf.fit_linear(X, 1 - BAD.astype(int).rename("approved")).save("model.json")
    assert "--label" in whyfit("explain new.csv --model model.json --adverse", code=1).stderr


def test_notices_are_measured_from_the_weighted_borderline(scorer):
    got = table(f"explain new.csv {NOTICES} --background loans.csv --weight w")
    everyone = X.loc[X.index.repeat(LOANS["w"])]
    chances = scorer.predict_proba(everyone)[:, 0]
    accepted = np.sort(chances[chances <= 0.08])[::-1]
    near = everyone[(chances <= 0.08) & (chances >= accepted[-(-len(accepted) // 10) - 1])]
    expected = brute_force_shapley(lambda rows: -scorer.decision_function(rows), X[:60], near)
    np.testing.assert_allclose(got.filter(like="shapley_"), expected, atol=1e-8)
    codes = got.filter(like="reason_code_")
    assert 5 < (got["decision"] == "bad").sum() < 55
    for at, decision in got["decision"].items():
        count = (expected[at] > 1e-12).sum()  # a cell at the mean leaves only rounding
        against = list(X.columns[np.argsort(-expected[at])][:count])
        assert codes.loc[at].dropna().tolist() == (against if decision == "bad" else [])


def test_a_notice_is_the_same_in_any_file_and_any_part(monkeypatch):
    whole = table(f"explain new.csv {NOTICES}").drop(columns="row")
    declined = whole.index[whole["decision"] == "bad"][:3]
    accepted = X.iloc[[whole["probability"].argmin()] * 2000]
    pd.concat([accepted, X.loc[declined]]).to_csv("t.csv", index=False)
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    whyfit(f"explain t.csv {NOTICES} -o why.parquet")
    got = pd.read_parquet("why.parquet")
    assert set(got["reason_1"][:2000]) == {""}
    assert got["reason_1"][2000:].tolist() == whole["reason_1"][declined].tolist()
    np.testing.assert_allclose(got["shapley_debt"][2000:], whole["shapley_debt"][declined])


def test_each_declined_row_gets_a_step_that_works_or_the_cause_of_none(scorer):
    Path("c.toml").write_text(
        'protected = ["sex"]\n[constraints]\nfixed = ["income"]\nrelative = { debt = [0.5, 1] }\n'
        "keep_missing = true\ncosts = { sex = 0.001 }"
    )
    got = table(f"explain new.csv {NOTICES} --recourse --columns c.toml").fillna("")
    rows, declined = X[:60], got["decision"] == "bad"
    helped = scorer.predict_proba(rows.assign(debt=np.ceil(rows["debt"] / 2)))[:, 0] <= 0.08
    assert (got["next_step"] != "").tolist() == (declined & helped).tolist()
    assert (got["no_next_step"] == "impossible").tolist() == (declined & ~helped).tolist()
    assert (declined & helped).any() and (declined & ~helped).any()
    debts = got["next_step"].str.extract(r"if the debt fell from \d+ to (\d+)\.$")[0].astype(float)
    for more, accepted in ((0, True), (1, False)):
        moved = rows.assign(debt=debts + more)[declined & helped]
        assert set(scorer.predict_proba(moved)[:, 0] <= 0.08) == {accepted}
    alone = table(f"explain new.csv {NOTICES.replace('adverse', 'recourse')} --columns c.toml")
    assert alone["next_step"].fillna("").equals(got["next_step"])


def test_a_step_is_not_topped_up_with_a_trifle_unless_the_fee_is_waived():
    wide = pd.DataFrame({"loan": np.arange(N) * 7 % 1000, "assets": np.arange(N) * 3701 % 20_000})
    bad = wide["loan"] / 150 - wide["assets"] / 4000 - 1 + (BAD * 4 - 2) > 0
    wf.fit_linear(wide, bad.rename("late")).save("wide.json")
    wide[::20].to_csv("wide.csv", index=False)
    Path("free.toml").write_text("[constraints]\nfee = 0.0")
    line = "explain wide.csv --model wide.json --recourse"
    plain, free = (
        table(line + more)["next_step"].dropna() for more in ("", " --columns free.toml")
    )
    assert len(plain) == len(free) and free.str.contains(" and ").any()
    assert not plain.str.contains(" and ").any()


def test_no_step_changes_the_dummy_of_a_protected_column():
    rows = X.assign(sex_m=(X["sex"] == "m").astype(int))
    wf.fit_linear(rows.drop(columns="sex"), BAD).save("model.json")
    rows[BAD][:8].to_csv("t.csv", index=False)
    line = "explain t.csv --model model.json --recourse --columns c.toml"
    for protected, changed in (("", True), ('"sex"', False)):
        Path("c.toml").write_text(f"protected = [{protected}]\nconstraints.costs.sex_m = 0.001")
        assert table(line)["next_step"].str.contains("sex_m").any() == changed


def test_codes_never_repeat_and_may_have_fixed_texts():
    Path("c.toml").write_text(
        'weight = "w"\n[labels]\nstatus = "outcome"\n[codes]\nincome = "R1"\ndebt = "R1"\n'
        'status = "R9"\n[texts]\nR1 = "Debts are high for the income."\nR9 = "Unused."'
    )
    X[:60].assign(w=None).to_csv("new.csv", index=False)
    got = table(f"explain new.csv {NOTICES} --columns c.toml")
    assert (got["reason_code_1"] != got["reason_code_2"]).all()
    assert set(got["reason_1"][got["reason_code_1"] == "R1"]) == {"Debts are high for the income."}


def test_a_saved_exposure_needs_no_flag_and_its_cells_are_checked():
    whyfit("fit cars.csv -t claims --exposure years")
    got = table("explain cars.csv --model model.json")
    np.testing.assert_allclose(got["amount"], wf.load("model.json").predict(CARS))
    assert got["amount"].sum() == pytest.approx(CARS["claims"].sum(), rel=1e-3)
    CARS[:3].assign(years=[1, 0, 1]).to_csv("t.csv", index=False)
    error = whyfit("explain t.csv --model model.json", code=1).stderr
    assert "t.csv: row 3, column 'years' is 0" in error


@pytest.mark.parametrize("named", [True, False])
def test_a_booster_gets_its_exposure_and_other_rows_change_nothing(named):
    xgboost = pytest.importorskip("xgboost")
    ages, margin = CARS[["age"]] if named else CARS[["age"]].to_numpy(), np.log(CARS["years"])
    model = xgboost.XGBRegressor(n_estimators=4, max_depth=2, objective="count:poisson")
    model.fit(ages, CARS["claims"], base_margin=margin).save_model("m.json")
    line = "--model m.json --exposure YEARS --drop urban --drop claims"
    whole = table(f"explain cars.csv {line}")
    np.testing.assert_allclose(whole["amount"], model.predict(ages, base_margin=margin), rtol=1e-5)
    np.testing.assert_allclose(whole["shapley_years"], margin, atol=1e-6)
    CARS[:2].to_csv("t.csv", index=False)
    pd.testing.assert_frame_equal(table(f"explain t.csv {line}"), whole[:2])
    for flags in ("--threshold 1 --adverse", "--threshold 1 --recourse", "--weight age"):
        assert "--background" in whyfit(f"explain cars.csv {line} {flags}", code=1).stderr


def test_all_models_of_a_report_get_the_weights_the_groups_and_the_cut_off():
    shops = rng.integers(40, size=N)
    LOANS.assign(shop=shops).to_csv("t.csv", index=False)
    flags = {"weight": "w", "group": "shop", "label": "bad", "threshold": "8%"}
    brief, introduction = brief_of("t.csv", target="status", **flags)
    aside = np.isin(np.arange(N) + 2, brief.table.index)
    assert not set(shops[aside]) & set(shops[~aside]) and "whole groups of 'shop'" in introduction
    assert brief.weights.tolist() == LOANS["w"][aside].tolist()
    for p in (subject.p for subject in brief.subjects):
        assert (p.features, p.label, p.threshold) == (tuple(X), "bad", 0.08)
        mean = np.average(p.replace(units="probability").predict(X), weights=LOANS["w"])
        assert mean == pytest.approx(np.average(BAD, weights=LOANS["w"]), abs=0.02)


@pytest.mark.parametrize("more", [{}, {"family": "tweedie", "power": 1.3}])
def test_all_models_of_a_report_get_the_exposure(more):
    CARS.assign(start=MONTHS.to_timestamp()).to_csv("t.csv", index=False)
    brief, _ = brief_of("t.csv", target="claims", exposure="years", time="start", **more)
    assert (brief.table.index - 2).tolist() == np.flatnonzero(LATE).tolist()
    for p in (subject.p for subject in brief.subjects):
        means = p.replace(units="prediction")
        doubled = means.predict(CARS.assign(years=2 * CARS["years"]))
        np.testing.assert_allclose(doubled, 2 * means.predict(CARS))
        assert means.predict(CARS).sum() == pytest.approx((RATE * CARS["years"]).sum(), rel=0.1)
    if not more:  # the deviance of a rate with its exposure as weight is that with the offset
        early, trees = CARS[~LATE], brief.subjects[-1].p.model
        rates = early["claims"] / early["years"]
        twin = HistGradientBoostingRegressor(**trees.get_params())
        cells = early[["age", "urban"]].to_numpy()
        twin.fit(cells, rates, early["years"] / early["years"].mean())
        np.testing.assert_allclose(trees.predict(cells), twin.predict(cells))


@pytest.mark.parametrize("target", ["status", None])
def test_a_report_on_a_saved_model_takes_the_weights_of_its_rows(target):
    brief, _ = brief_of("loans.csv", model=Path("loans.json"), target=target, weight="w")
    assert brief.weights.tolist() == LOANS["w"].tolist()
    assert brief.table.schema.names == tuple(X)
