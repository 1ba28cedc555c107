import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from typer.testing import CliRunner

import whyfit as wf
from whyfit._checks import Notes
from whyfit._cli import reporting, screening
from whyfit._cli.app import app
from whyfit._cli.console import ShownNotes
from whyfit._cli.flags import Flags
from whyfit._cli.screening import Labelled
from whyfit._report.brief import percent
from whyfit._table import read_table

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

rng = np.random.default_rng(0)


def test_the_demo_has_every_section_and_explains_the_additive_model_exactly(tmp_path):
    result = CliRunner().invoke(
        app, ["demo", "-o", str(tmp_path / "r.html")], catch_exceptions=False
    )
    assert (result.exit_code, result.stdout) == (0, "")
    html = (tmp_path / "r.html").read_text("utf-8")
    sections = (
        "summary performance weak_spots importance effects interactions linear rows audit methods"
    )
    assert re.findall(r'<section id="(\w+)"', html) == sections.split()
    assert re.search("relies most on (order value|account age|time of day|, | and ){5}[.]", html)
    assert "<p>account age (days)</p>" in html and "acct_days" not in html
    assert len(html.encode()) < 1_000_000 and " style=" not in html
    assert "time of day = daytime" in html
    assert not re.search("label 1|class 1", html)
    assert "This page explains the additive model." in html
    assert "<li>No weak spot was confirmed.</li>" in html
    assert "tree, interventional, exact, 3,200 background rows" in html


def test_performance_is_that_of_the_rows_given_and_the_better_model_leads(tmp_path):
    X = rng.normal(size=(260, 3))
    y = 3 * X[:, 1] + rng.normal(size=260)
    forest = RandomForestRegressor(3, max_depth=1, random_state=0).fit(X[:200], y[:200])
    line = LinearRegression().fit(X[:200], y[:200])
    p, challenger = (wf.Predictor(model, X[:200]) for model in (forest, line))
    report = wf.report(p, X[200:], y[200:], challenger=challenger, n_rows=1, positions=[7])

    miss = metrics.mean_absolute_error(y[200:], line.predict(X[200:]))
    assert f"the challenger misses the outcome by {miss:.3g}" in report.summary[0]
    assert "better than the model" in report.summary[1]
    assert (
        f">{metrics.root_mean_squared_error(y[200:], forest.predict(X[200:])):.3g} <" in report.html
    )
    assert f"Row 7: predicted {line.predict(X[[207]])[0]:.4g}, says the challenger" in report.html
    said = re.findall(r"The (\w+) says</dt>\s*<dd><strong>Predicted (\S+)<", report.html)
    own = (f"{model.predict(X[[207]])[0]:.4g}" for model in (line, forest))
    assert said == list(zip(("challenger", "model"), own, strict=True))
    assert "The challenger's reasons" in report.html

    report.save(tmp_path / "r.json")
    assert wf.load(tmp_path / "r.json").html == report.html


def test_a_model_no_better_than_guessing_is_called_so():
    X, y = rng.normal(size=(120, 2)), rng.integers(0, 2, 120)
    p = wf.Predictor(wf.LogisticNet(alpha=10.0).fit(X[:80], y[:80]), X[:80])
    summary = " ".join(wf.report(p, X[80:], y[80:], n_rows=1).summary)
    assert "not clearly better than guessing" in summary
    assert "uses no column" in summary


def test_a_protected_column_that_the_model_is_not_given_is_audited():
    X = pd.DataFrame({"height": rng.normal(size=200)})
    X["sex"] = np.where(X["height"] > 0, "m", "f")
    p = wf.Predictor(LinearRegression().fit(X[["height"]], X["height"]), X[["height"]])
    html = wf.report(p, X, X["height"], n_rows=1, protected="sex").html
    assert "will do worse on new ones" in html.partition("<details")[0]
    assert "The model is not given &#39;sex&#39;" in html and "may stand in for it" in html


@pytest.mark.parametrize("given", [False, True])
def test_the_command_keeps_a_protected_column_that_no_model_takes(tmp_path, given):
    X = pd.DataFrame({"height": rng.normal(size=100)})
    y = X["height"] + rng.normal(size=100)
    sex = np.where(X["height"] > 0, "m", "f")
    X.assign(Sex=sex, y=y.mask(y > 1.5)).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "c.toml").write_text('protected = ["sex"]\n[labels]\nsex = "gender"')
    flags = Flags(tmp_path / "t.csv", target="y", columns=tmp_path / "c.toml")
    if given:
        wf.fit_linear(X, y).save(tmp_path / "m.json")
        brief, _ = reporting.given_model(replace(flags, model=tmp_path / "m.json"), Notes())
    else:
        dropping = replace(flags, drop=["SEX"])
        brief, _ = reporting.prepared(dropping, ShownNotes(quiet=True))
    rows, p = brief.table.to_frame(), brief.subjects[-1].p
    assert p.features == ("height",) and ((rows["height"] > 0) == (rows["Sex"] == "m")).all()
    check = wf.audit(p, brief.table, protected=brief.protected).checks["protected"]
    assert "The model is not given 'Sex'" in check.message


@pytest.mark.parametrize("call", [wf.audit, partial(wf.report, n_rows=1)])
def test_outcomes_in_another_order_than_the_rows_are_noticed(call):
    X = pd.DataFrame({"x": rng.normal(size=30)})
    p = wf.Predictor(LinearRegression().fit(X, X["x"]), X[:10])
    with pytest.warns(wf.ReliabilityWarning, match="order"):
        call(p, X, X["x"].sort_values())


def test_a_chance_near_a_half_says_which_side_it_is_on():
    shown = [percent(share, 0.5) for share in (0.4999, 0.5, 0.5001, 0.945)]
    assert shown == ["just under 50%", "50%", "just over 50%", "94.5%"]


def test_a_fifth_of_each_class_is_held_out():
    table = read_table(pd.DataFrame({"y": ["a"] * 90 + ["b"] * 10}))
    data = Labelled(table, table.schema.columns[0], table.values[:, 0], True)
    assert np.bincount(data.cells[screening.held_out(data, 3)].astype(int)).tolist() == [18, 2]


def test_what_cannot_be_reported_is_refused():
    X = rng.normal(size=(300, 2))
    p = wf.Predictor(lambda x: x[:, 0], X)
    with pytest.raises(ValueError, match="at most 200"):
        wf.report(p, X, n_rows=300)
    with pytest.raises(ValueError, match="positions must pick rows of X by position"):
        wf.report(p, X, positions=[300])
    with pytest.raises(TypeError, match="wording must be a mapping"):
        wf.report(p, X, wording="French")
    with pytest.raises(ValueError, match="same columns"):
        wf.report(p, X, challenger=wf.Predictor(lambda x: x[:, 0], X[:, :1]))
