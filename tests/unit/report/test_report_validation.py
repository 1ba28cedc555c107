"""The page's segments, swap set and weak spots."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def loans(rows):
    """Risk is high at both ends of `b`, which a straight line cannot say."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    y = pd.Series(1 * (rng.random(rows) < special.expit(X["a"] + X["b"] ** 2 - 2)), name="late")
    town = rng.choice(["Leeds", "York"], rows).astype(object)
    town[:3] = "Zedville"
    return X.assign(town=town), y


def test_segments_swaps_and_a_planted_weak_spot_in_the_readers_words():
    X, y = loans(2000)
    inputs = ["a", "b"], ["a"]
    models = [LogisticRegression().fit(X[own], y) for own in inputs]
    p, q = (wf.Predictor(m, X[own][:500]) for m, own in zip(models, inputs, strict=True))
    options = {"by": "town", "wording": {"labels": {"b": "balance"}}, "n_rows": 1}
    report = wf.report(p.replace(threshold=0.3), X, y, challenger=q, **options)

    page, york = text_of(report.html), X["town"] == "York"
    own, other = (m.predict_proba(X[c])[:, 1] for m, c in zip(models, inputs, strict=True))
    assert f"York {york.sum():,} {metrics.roc_auc_score(y[york], own[york]):.3g} (" in page
    assert "(other) 3 " in page and "Zedville" not in report.html
    only = (other > 0.3) & (own <= 0.3)
    assert f"Only the challenger {only.sum()} {only.mean():.1%} {y[only].mean():.1%}" in page
    assert re.search(r"confirmed\. Where [^,]*balance [^,]*, .* rate of late = 1 is", page)
    assert "it is only compared" in page
    with pytest.raises(ValueError, match="by does not apply without y"):
        wf.report(p, X, by="town")


def test_the_command_compares_two_saved_models_by_a_column_that_neither_takes(tmp_path):
    X, y = loans(300)
    X.assign(late=y.mask(y.index == 5)).to_csv(tmp_path / "t.csv", index=False)
    X, y, chances = X.drop(index=5), y.drop(index=5), {}
    for name in "ba":
        (model := wf.fit_linear(X[[name]], y, cv=2)).save(tmp_path / f"{name}.json")
        chances[name] = model.predict_proba(X[[name]])[:, 1]
    start = ["report", tmp_path / "t.csv", "--rows", 1, "-o", tmp_path / "r.html"]
    start += ["--challenger", tmp_path / "a.json", "--threshold", "30%"]

    def run(*words):
        return CliRunner().invoke(app, list(map(str, [*start, *words])), catch_exceptions=False)

    done = run("--model", tmp_path / "b.json", "-t", "late", "--by", "TOWN")
    assert done.exit_code == 0, done.stderr
    page = text_of((tmp_path / "r.html").read_text("utf-8"))
    own, other = (metrics.log_loss(y, chance) for chance in chances.values())
    figures = f"its log loss is {own:.3g} against {other:.3g}"
    assert f"worse than the challenger by more than the margin of error: {figures}" in page
    assert f"Only the challenger {((chances['a'] > 0.3) & (chances['b'] <= 0.3)).sum()} " in page
    assert f"York {(X['town'] == 'York').sum()} " in page and "Zedville" not in page
    assert "--model names" in run("-t", "late").stderr
    assert "without --target" in run("--model", tmp_path / "b.json").stderr


def test_the_summary_names_a_segment_that_differs_and_none_that_is_extreme_by_chance():
    rng = np.random.default_rng(0)
    X, state = pd.DataFrame({"a": rng.normal(size=2000)}), rng.integers(0, 40, 2000)
    y, names = rng.random(2000) < special.expit(2 * X["a"]), [f"s{at % 20}" for at in state]
    p = wf.Predictor(LogisticRegression().fit(X, y), X[:50])
    said = " ".join(wf.report(p, X, y, by=names, n_rows=0).summary)
    assert "no segment clearly differs" in said and "No column was named as protected." in said
    y = y ^ (state % 20 == 7)
    said = " ".join(wf.report(p, X, y, by=names, n_rows=0).summary)
    own = metrics.roc_auc_score(y[state % 20 == 7], X["a"][state % 20 == 7])
    assert f" for s7 ({own:.3g})" in said
