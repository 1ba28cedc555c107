"""Additive models and scorecards through the command, and the report of three models."""

import html
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli import fitting, reporting
from whyfit._cli.app import app
from whyfit._cli.console import ShownNotes
from whyfit._cli.flags import Flags

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

rng = np.random.default_rng(0)
N = 800
X = pd.DataFrame({"income": rng.normal(50, 12, N).round(1), "age": rng.integers(18, 70, N)})
X["months"] = np.where(rng.random(N) < 0.2, 12, rng.integers(0, 60, N))
RISK = ((X["age"] - 44) / 15) ** 2 - (X["income"] - 50) / 12 + 2 * (X["months"] == 12) - 2
STATUS = pd.Series(np.where(RISK + rng.logistic(size=N) > 0, "bad", "good"), name="status")
CARD = "fit loans.csv -t status --kind scorecard"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(status=STATUS).to_csv("loans.csv", index=False)


def whyfit(line, code=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))


def text_of(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", Path(path).read_text("utf-8"))).split())


def test_the_columns_file_reaches_the_additive_model_and_the_summary_is_about_the_label():
    settings = "[monotone]\nincome = -1\n[special]\nMONTHS = [12]\n[penalty_factor]\nage = 0"
    Path("c.toml").write_text(f'label = "bad"\ngood = "good"\n{settings}')
    result = whyfit("fit loans.csv -t status --kind additive --columns c.toml -q")
    direct = wf.fit_additive(X, STATUS, monotone={"income": 1}, special={"months": [12]})
    np.testing.assert_allclose(wf.load("model.json").predict_proba(X), direct.predict_proba(X))
    printed, curve = table(result).set_index("term"), direct.effect("age", label="bad").values
    assert printed.loc["age", ["low", "high"]].tolist() == pytest.approx([min(curve), max(curve)])
    assert set(printed["unit"]) == {"log odds of status = bad"}
    whyfit("fit loans.csv -t status --columns c.toml --special months=7 -q")
    assert wf.load("model.json").special_ == {"months": (7,)}


@pytest.mark.parametrize("most", [N, N - 1])
def test_the_held_out_figure_is_that_of_models_that_saw_none_of_a_group(monkeypatch, most):
    weights, shops = np.where(STATUS == "bad", 1, 4), np.arange(N) % 30
    X.assign(status=STATUS, w=weights, shop=shops).to_csv("t.csv", index=False)
    fits, fit_model = [], fitting.fit_model

    def recorded(data, *others):
        fits.append((~np.isin(np.arange(N) + 2, data.table.index), fit_model(data, *others)))
        return fits[-1][1]

    monkeypatch.setattr(fitting, "fit_model", recorded)
    monkeypatch.setattr(fitting, "_MOST_ROWS_FOR_FOLDS", most)
    notes = whyfit("fit t.csv -t status --kind additive --weight w --group shop").stderr
    chances = np.full(N, np.nan)
    for unseen, model in fits[1:]:
        assert not set(shops[unseen]) & set(shops[~unseen])
        chances[unseen] = model.predict_proba(X[unseen])[:, 1]
    at = ~np.isnan(chances)
    assert ("in 5 folds" if at.all() else f"on {at.sum()} rows") in notes
    assert at.all() == (most == N)
    loss = metrics.log_loss(STATUS[at], chances[at], sample_weight=weights[at])
    assert float(re.search(r"weighted: log loss ([\d.]+)", notes)[1]) == pytest.approx(loss, 1e-3)


def test_two_groups_are_enough_for_a_held_out_figure():
    X.assign(status=STATUS, shop=np.arange(N) % 2).to_csv("t.csv", index=False)
    assert "in 2 folds by shop" in whyfit("fit t.csv -t status --kind additive --group shop").stderr


def test_a_scorecard_is_printed_saved_and_explained_against_its_bad_class():
    result = whyfit(f"{CARD} --good GOOD --points 500 --odds 20 --double 40 --max-bins 3")
    direct = wf.fit_scorecard(X, STATUS, good="good", points=500, odds=20, double=40, max_bins=3)
    assert table(result)["points"].tolist() == direct.summary()["points"].tolist()
    assert "500 points stand for odds of 20 to 1 on status = good" in result.stderr
    told = table(whyfit("explain loans.csv --model model.json --adverse --threshold 30%"))
    assert told["points"].tolist() == direct.points(X).tolist()
    assert set(told["reference"]) == {"borderline of training summaries"}
    assert told["reason_1"].notna().tolist() == (direct.predict_proba(X)[:, 0] > 0.3).tolist()
    wrong = whyfit("explain loans.csv --model model.json --adverse --label good", code=1)
    assert "bad class, which is 'bad'" in wrong.stderr
    whyfit("report loans.csv --model model.json --rows 1")
    page = text_of("report.html")
    assert "from summaries saved with it" in page and "income 95% band" in page
    for line in direct.summary().query("rows >= 5").itertuples():
        assert f"{line.bin} {line.rows} {line.bad_rate:.1%} {line.points}" in page


def test_a_good_class_that_is_inferred_is_announced_even_when_quiet():
    assert "'good' earns high points" in whyfit(f"{CARD} --label bad -q").stderr
    assert wf.load("model.json").good_ == "good"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kind gam", "--kind must be"),
        ("--kind additive --rule min", "--rule does not apply without --kind linear"),
        ("--kind scorecard --pairs 0", "--pairs does not apply without --kind additive"),
        ("--good good", "--good does not apply without --kind scorecard"),
        ("--kind scorecard", "--good: one of 'bad', 'good'"),
        ("--kind scorecard --good god", "--good: there is no class 'god'"),
        ("--kind scorecard --label good", "'good' seems to be the good one"),
        ("--kind scorecard --good good --offset age", "takes no --offset"),
        ("--kind scorecard --good good --monotone age=1", "Say which with --label"),
    ],
)
def test_flags_that_do_not_apply_are_refused(flags, message):
    assert message in whyfit(f"fit loans.csv -t status {flags}", code=1).stderr
    assert not Path("model.json").exists()


def test_the_cost_of_readability_is_a_paired_difference_that_counts_weights_and_groups():
    shops, weights = np.arange(N) % 200, 1.0 + np.arange(N) % 7
    y = (RISK + np.random.default_rng(1).normal(size=N)).round(3)
    X.assign(y=y, w=weights, shop=shops).to_csv("t.csv", index=False)
    flags = Flags(Path("t.csv"), target="y", weight="w", group="shop")
    brief, _ = reporting.prepared(flags, ShownNotes(quiet=True))
    sentence = reporting.page.performance.section(brief, reporting.page.gather(brief)).sentences[1]
    at = np.asarray(brief.table.index) - 2
    own, trees = ((one.p.predict(X.iloc[at]) - y[at].to_numpy()) ** 2 for one in brief.subjects[1:])
    sums = pd.DataFrame({"own": own, "trees": trees, "w": 1}).mul(weights[at], axis=0)
    sums = sums.groupby(shops[at]).sum().to_numpy()

    def gap(totals):
        return np.sqrt(totals[..., 0] / totals[..., 2]) - np.sqrt(totals[..., 1] / totals[..., 2])

    draws = np.random.default_rng(0).integers(len(sums), size=(4000, len(sums)))
    said, low, high = map(float, re.findall(r"[-+]\d+\.?\d*", sentence))
    assert said == pytest.approx(gap(sums.sum(axis=0)), rel=0.05)
    assert high - low == pytest.approx(2 * 1.96 * gap(sums[draws].sum(axis=1)).std(), rel=0.15)


@pytest.mark.parametrize(("triple", "lead"), [(0, "additive"), (4, "tree")])
def test_the_additive_model_leads_unless_the_booster_is_clearly_better(triple, lead):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(-2, 2, (N, 3)).round(2), columns=["a", "b", "c"])
    y = rows["a"] ** 2 + triple * (rows > 0).all(axis=1) + rng.normal(0, 0.2, N)
    rows.assign(y=y).to_csv("t.csv", index=False)
    Path("c.toml").write_text('[labels]\na = "angle"\n[units]\na = "turns"')
    notes = whyfit("report t.csv -t y --rows 1 --columns c.toml").stderr
    assert f"This page explains the {lead} model" in notes
    assert ("Readability has a cost" in notes) == (lead == "tree")
    assert "The linear model is clearly worse than the additive model" in notes
    page = text_of("report.html")
    assert "angle (turns) 95% band" in page and "What is in the linear model?" in page
    assert set(re.findall(r"Shapley values (\w+) model", page)) == {lead}


def test_curves_name_no_level_that_is_one_customer():
    """The model counts rows, so to it each of these is a common level with an effect."""
    rng = np.random.default_rng(0)
    owner = np.append(np.arange(12).repeat(25), 12 + np.arange(300))
    rows = pd.DataFrame({"team": np.where(owner < 12, np.char.add("own", owner.astype(str)), "n")})
    y = np.where(owner < 12, owner % 3, 0) + rng.normal(0, 0.1, len(rows))
    model = wf.fit_additive(rows, y)
    assert "own1" in list(model.effect("team").grid)
    words = {"levels": {"team": {"n": "north"}}}
    p = wf.Predictor(model, rows)
    page = wf.report(p, rows, cv_groups=owner, n_rows=1, positions=[-1], wording=words).html
    assert "north <small>300 rows" in page and "(rare)" in page and not re.search(r"own\d", page)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label bad --threshold 8", "such as 0.08 or 8%"),
        ("--threshold 8%", "Say which with --label"),
        ("--label bda", "there is no class 'bda'"),
    ],
)
def test_a_report_refuses_a_wrong_label_or_threshold_before_it_fits(flags, message, monkeypatch):
    monkeypatch.delattr(reporting, "fit_model")
    assert message in whyfit(f"report loans.csv -t status {flags}", code=1).stderr
