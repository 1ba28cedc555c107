"""What a report says is true of the figures beside it, and what it holds is safe to share."""

import html
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import special, stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from typer.testing import CliRunner

import whyfit as wf
from whyfit._checks import Notes
from whyfit._cli import challenger, screening
from whyfit._cli.app import app
from whyfit._cli.flags import Flags
from whyfit._report import performance
from whyfit._report.brief import Brief, Subject
from whyfit._report.rare_levels import RareLevels
from whyfit._report.scores import gather
from whyfit._table import read_table
from whyfit._table.files.options import FileOptions
from whyfit._table.files.reader import TableFile

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def measured(models, X, y, customers=None, **options):
    subjects = tuple(
        Subject(name, wf.Predictor(model, X, **options))
        for name, model in zip(("model", "challenger"), models, strict=False)
    )
    labels = np.arange(len(X)) if customers is None else customers
    brief = Brief(subjects, read_table(X), np.asarray(y), None, labels, RareLevels())
    found = performance.section(brief, gather(brief))
    return " ".join(found.sentences), found.blocks[0]


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr


# Verdicts


def test_the_true_model_of_rare_counts_beats_guessing_and_no_figure_says_otherwise():
    rng, X = table(1000)
    y = rng.poisson(np.exp(-2 + 0.8 * X["a"]))
    said, _ = measured([lambda t: np.exp(-2 + 0.8 * t["a"])], X, y)
    own = np.sqrt(np.mean((y - np.exp(-2 + 0.8 * X["a"])) ** 2))
    assert (
        f"is clearly better than guessing: its root mean squared error is {own:.3g} against" in said
    )
    assert f"against {y.std():.3g}" in said and "median" not in said


@pytest.mark.parametrize("copies", [1, 5])
def test_verdicts_are_paired_t_tests_on_customers(copies):
    outcomes = set()
    for seed in range(8):
        rng, X = table(60, seed)
        y = 0.55 * X["a"].to_numpy() + rng.normal(size=60)
        rows = np.repeat(np.arange(60), copies)
        models = [lambda t: 0.55 * t["a"], lambda t: 0 * t["a"]]
        said, _ = measured(models, X.iloc[rows], y[rows], rows)
        own = (y - 0.55 * X["a"]) ** 2
        for rival, words in (
            (y.mean(), "It is clearly better than guess"),
            (0, "by more than the"),
        ):
            test = stats.ttest_rel(own, (y - rival) ** 2, alternative="less")
            # Heavy tails widen the margin a little beyond Student's.
            assert test.pvalue < 0.025 if words in said else test.pvalue > 0.01, said
            outcomes.add(words in said)
    assert outcomes == {True, False}


def test_a_model_that_ranks_well_with_wrong_chances_is_told_as_both():
    rng, X = table(1500)
    y = rng.random(1500) < special.expit(X["a"] - 3)
    said, _ = measured([LogisticRegression(class_weight="balanced").fit(X, y)], X, y)
    assert "AUC is clearly better" in said and "clearly worse than a constant guess" in said


def test_a_label_among_three_classes_is_compared_with_a_guess_at_the_same_question():
    rng, X = table(300)
    y = np.digitize(X["a"] + rng.normal(size=300), [-0.5, 0.5])
    model = LogisticRegression().fit(X, y)
    said, _ = measured([model], X, y, label=2)
    assert f"right class {model.score(X, y):.0%} of" in said
    assert f"would be right {np.bincount(y).max() / 300:.0%} of" in said


def test_a_cox_model_is_scored_by_its_order_of_events():
    rng, X = table(300)
    time = 100 * rng.exponential(np.exp(-X["a"]))
    y = np.where(rng.random(300) < 0.3, -time, time)
    model = xgboost.XGBRegressor(objective="survival:cox", n_estimators=10, max_depth=2).fit(X, y)
    page = text_of(wf.report(wf.Predictor(model, X), X, y, n_rows=1).html)
    assert "is clearly better than guessing" in page and "concordance" in page
    assert not re.search("squared error|average miss|misses|actually", page, re.IGNORECASE)


def test_decisions_and_close_calls_follow_the_models_own_cutoff():
    rng, X = table(200)
    y = (X["a"] + rng.logistic(size=200) > 1).astype(int)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X, y)
    page = text_of(wf.report(wf.Predictor(model, X), X, y, n_rows=3).html)
    nearest = np.abs(model.predict_proba(X)[:, 1] - 0.2).argmin()
    assert re.search(rf"Row {nearest} \(close calls\) The model says Just \w+ 20%", page)
    assert "where the chance is above 20%" in page
    assert f"right class {model.score(X, y):.0%} of" in page
    assert "signs of manipulation" not in page.partition("About the data")[0]


# What the page holds


@pytest.mark.parametrize(("kind", "copies"), [("table", 1), ("onehot", 25)])
def test_no_form_of_a_report_names_a_person_whom_it_does_not_explain(tmp_path, kind, copies):
    rng, people = table(160)
    people["customer_id"] = range(160)
    people["source"] = rng.choice(["web", "branch"], 160)
    people.loc[::8, "source"] = sources = [f"Kin{at}x" for at in range(0, 160, 8)]
    people["ward"] = names = [f"Zed{at}q" for at in range(160)]
    X = people.loc[people.index.repeat(copies)].reset_index(drop=True)
    X[["a", "b"]] = rng.normal(size=(len(X), 2))  # so only the identifier shows the customers
    y = X["a"] + 9 * X["source"].isin(sources) + 2 * (X["source"] == "web") + X["customer_id"] % 3
    inputs, cut = X.drop(columns="customer_id"), 120 * copies
    if kind == "table":
        model = wf.fit_linear(inputs[:cut], y[:cut], min_rows=1, cv=3)
    else:
        levels = (OneHotEncoder(handle_unknown="ignore"), ["source", "ward"])
        model = make_pipeline(
            make_column_transformer(levels, remainder="passthrough"), Ridge(0.01)
        ).fit(inputs[:cut], y[:cut])
    p = wf.Predictor(model, inputs[:cut])
    report = wf.report(p, X[cut // 2 :], y[cut // 2 :], n_rows=1, positions=[copies])
    report.save(tmp_path / "r.json")
    held = (tmp_path / "r.json").read_text("utf-8") + pickle.dumps(report).decode("latin-1")
    assert {text for text in sources + names if text in held} <= {"Zed61q"}
    assert '<th scope="row">web' in report.html


def test_notes_lose_the_rare_levels_that_they_quote_and_nothing_else():
    rare = RareLevels()
    rare.count(read_table(pd.DataFrame({"who": ["O'Neil", "Ann Lee", *["shop"] * 5]})), None)
    note = "The model's column 'who' has \"O'Neil\", 'ann  LEE' and 'shop' in its rows' cells."
    assert rare.masked([note], ["who"]) == [
        "The model's column 'who' has (rare), (rare) and 'shop' in its rows' cells."
    ]


@pytest.mark.parametrize("protected", ["race", "race_b"])
def test_no_change_touches_a_protected_columns_dummies(protected):
    rng, X = table(200)
    X["race"] = rng.choice(["a", "b", "c"], 200)
    inputs = pd.get_dummies(X, dtype=int)
    model = LinearRegression().fit(inputs, X["a"] + 3 * inputs["race_a"] - 3 * inputs["race_c"])
    limits = wf.Constraints(costs={"a": 50}, bounds={"race_a": (0, 0)})
    page = wf.report(
        wf.Predictor(model, inputs),
        inputs.assign(race=X["race"]),
        n_rows=3,
        protected=protected,
        constraints=limits,
    ).html
    changes = re.findall(r"Instead</th>(.*?)</table>", page, re.DOTALL)
    assert changes and not any("race" in change for change in changes)


# The hold-out


def for_fitting(flags):
    data = screening.read_labelled(*screening.opened(flags, Notes()), Notes())
    return screening.screened(data, flags, Notes())


def visits(path, customers=200, copies=6, identifier="customer_id", jitter=0.01):
    """The target is a coin toss for each customer."""
    rng, people = table(customers)
    people["left"] = rng.choice(["no", "yes"], customers)
    if identifier:
        people[identifier] = [f"C{at}" for at in range(customers)]
    rows = people.loc[people.index.repeat(copies)]
    rows[["a", "b"]] += jitter * rng.normal(size=(len(rows), 2))
    rows.to_csv(path, index=False)
    return rows.index.to_numpy()


@pytest.mark.parametrize(
    ("options", "drop"),
    [({}, ()), ({}, ("customer_id",)), ({"identifier": None, "jitter": 0}, ())],
    ids=["identifier", "dropped", "copies"],
)
def test_a_customers_rows_are_held_out_together(tmp_path, options, drop):
    owners = visits(tmp_path / "t.csv", copies=60, **options)
    flags = Flags(tmp_path / "t.csv", drop=drop, target="left")
    data = for_fitting(flags)
    aside = screening.held_out(data, 0)
    assert data.table.schema.names == ("a", "b")  # neither is taken for a leak
    assert len(set(owners[aside])) == 40 and not set(owners[aside]) & set(owners[~aside])


def test_customers_are_found_beside_a_models_columns_whatever_else_the_file_holds(tmp_path):
    owners = visits(tmp_path / "t.csv", customers=30, jitter=3)
    rows = pd.read_csv(tmp_path / "t.csv")
    rows.assign(tags=[[1, 2]] * len(rows)).to_parquet(tmp_path / "t.parquet")
    flags = Flags(tmp_path / "t.parquet", target="left")
    file = TableFile(flags.data, FileOptions(only=("a", "b", "left")), Notes())
    assert screening.read_labelled(file, flags, Notes()).customers.tolist() == owners.tolist()


def test_an_identifier_that_shares_only_the_target_is_not_modelled(tmp_path):
    rng, rows = table(600)
    owners = np.repeat(np.arange(100), 6)
    rows.assign(case_no=owners, y=rng.integers(2, size=100)[owners]).to_csv(
        tmp_path / "t.csv", index=False
    )
    data = for_fitting(Flags(tmp_path / "t.csv", target="y"))
    assert data.table.schema.names == ("a", "b") and data.customers.tolist() == owners.tolist()


def test_early_stopping_is_not_fooled_by_a_customers_other_rows(tmp_path):
    visits(tmp_path / "t.csv")
    data = for_fitting(Flags(tmp_path / "t.csv", target="left"))
    assert challenger.fit_challenger(data, Flags(tmp_path), None).model.n_iter_ < 30


def test_the_page_says_how_it_split_and_quotes_what_holds_for_new_customers(tmp_path):
    visits(tmp_path / "t.csv", customers=150)
    run("report", tmp_path / "t.csv", "-t", "left", "--rows", 1, "-o", tmp_path / "r.html")
    page = text_of((tmp_path / "r.html").read_text("utf-8"))
    assert "by customer" in page and "'customer_id'" in page and "180 rows of 30 customers" in page
    assert "not clearly better than guessing" in page and not re.search(r"\bC\d+\b", page)


# A saved model


@pytest.mark.parametrize("kind", ["linear", "booster"])
def test_one_row_is_reported_against_the_reference_that_explain_uses(tmp_path, kind):
    rng, X = table(200)
    y, saved = 2 * X["a"] + X["b"] + rng.normal(size=200), tmp_path / "m.json"
    if kind == "linear":
        wf.fit_linear(X, y).save(saved)
    else:
        xgboost.XGBRegressor(n_estimators=5, max_depth=3).fit(X, y).save_model(saved)
    X.nlargest(1, "a").to_csv(tmp_path / "one.csv", index=False)
    for command, output in (("report", "r.html"), ("explain", "why.csv")):
        run(command, tmp_path / "one.csv", "--model", saved, "-o", tmp_path / output)
    page = text_of((tmp_path / "r.html").read_text("utf-8"))
    why = pd.read_csv(tmp_path / "why.csv").iloc[0]
    assert why["reason_1"] in page and f"+{why['shapley_a']:.3g}" in page
    assert "On this row, the model relies most on a" in page
    assert "train" in page[page.index("The model in") : page.index("Row numbers")]
    assert not re.search("not interact|No way was found|0 of 0", page)
    assert "Not run Can each column's effect" in page  # made-up rows are no evidence of real ones
