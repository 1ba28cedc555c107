"""A report's figures follow the weights, the groups, the cut-off and the exposure."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn import metrics
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    QuantileRegressor,
    TweedieRegressor,
)
from sklearn.svm import LinearSVC

import whyfit as wf
from whyfit._losses.guess import best_constant
from whyfit._losses.losses import read_loss
from whyfit._predictor.predictor import bind
from whyfit._report import decisions, performance, reliance
from whyfit._report.brief import Brief, Subject, percent
from whyfit._report.rare_levels import RareLevels
from whyfit._report.scores import gather
from whyfit._table import read_table

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def brief_of(p, X, y, customers=None, weights=None):
    labels = np.arange(len(X)) if customers is None else customers
    brief = Brief((Subject("model", p),), read_table(X), np.asarray(y), None, labels, RareLevels())
    return replace(brief, weights=None if weights is None else 1.0 * weights)


def test_a_lender_with_undersampled_goods_is_judged_on_its_population_at_its_cut_off():
    rng, X = table(3000)
    y = np.where(rng.random(3000) < special.expit(X["a"] - 3), "bad", "good")
    kept = (y == "bad") | (rng.random(3000) < 0.1)
    X, y, weights = X[kept], y[kept], np.where(y[kept] == "bad", 1, 10)
    model = wf.fit_linear(X, y, sample_weight=weights, cv=3)
    p = wf.Predictor(model, X, label="bad", sample_weight=weights, threshold=0.08)
    report = wf.report(p, X, y, sample_weight=weights, n_rows=3)
    page, chance, bad = text_of(report.html), model.predict_proba(X)[:, 0], y == "bad"

    own = metrics.log_loss(bad, chance, sample_weight=weights)
    guess = metrics.log_loss(bad, 0 * chance + np.average(bad, 0, weights), sample_weight=weights)
    assert f"clearly better than guessing: its log loss is {own:.3g} against {guess:.3g}" in page
    assert f"{len(X)} weighted rows" in page and "right no more often" not in page
    counts = metrics.confusion_matrix(bad, chance > 0.08, sample_weight=weights)
    assert f"Really class bad {counts[1, 1]:,}, from {counts[1, 1]} seen (caught)" in page
    assert f"All others {counts[0, 1]:,}, from {counts[0, 1] // 10} seen (false alarms)" in page
    assert "Cut-off (8% chance) -2.44" in page and "becomes just under 8%" in page
    assert f"Row {X.index[np.abs(chance - 0.08).argmin()]} (close calls)" in page
    assert float(re.search(r"a per unit (\S+)", page)[1]) > 1  # the odds of bad, not of good
    sizes = np.average(np.abs(wf.shapley(p, X).values), axis=0, weights=weights)
    assert report.importance.values == pytest.approx(sizes)
    assert any("pass sample_weight too" in note for note in wf.audit(p, X).provenance.notes)


@pytest.mark.parametrize("kind", ["class", "classes", "count", "amount"])
def test_whole_weights_give_the_figures_of_repeated_rows(kind):
    rng, X = table(400)
    score, weights = X["a"] + rng.normal(size=400), rng.integers(0, 3, 400)
    model, y, options = {
        "class": (LogisticRegression(), score > 1, {"threshold": 0.2}),
        "classes": (LogisticRegression(), np.digitize(score, [0, 1]), {"label": 1}),
        "count": (TweedieRegressor(power=1), rng.poisson(np.exp(score)), {"threshold": 2}),
        "amount": (LinearRegression(), score, {"threshold": 1}),
    }[kind]
    p, y = wf.Predictor(model.fit(X, y), X[:20], **options), np.asarray(y)
    copies = np.repeat(np.arange(400), weights)

    def figures(brief):
        lead, scores = brief.subjects[0], gather(brief)
        own = scores.each["model"]
        found = [[*own.get(scores.main), *own.get(scores.main, of="gain")]]
        found += [own.to_frame()["value"], own.to_frame()["guess"].fillna(0)]
        found.append(reliance.study(brief, lead, [p.label]).overall.values)
        if kind in ("class", "count"):
            found.append(own.calibration[["expected", "actual"]].to_numpy().ravel())
        blocks = decisions.section(brief, scores).blocks
        cells = [row[1:] for block in blocks for row in block.grid.rows]
        return np.hstack(found), [cell.split()[0].rstrip(",") for row in cells for cell in row]

    one = figures(brief_of(p, X, y, weights=weights))
    other = figures(brief_of(p, X.iloc[copies], y[copies], copies))
    assert one[0] == pytest.approx(other[0]) and one[1] == other[1]


@pytest.mark.parametrize("kind", [1, 1.5, 2, "quantile", "odds"])
def test_no_other_constant_beats_the_guess_that_is_given_the_offset(kind):
    rng, X = table(200)
    offset, weights = X["b"].to_numpy(), rng.random(200)
    y, inverse = rng.gamma(2, np.exp(offset)), np.exp
    model = TweedieRegressor(power=kind)
    if kind == "quantile":
        model, inverse = QuantileRegressor(quantile=0.8), np.positive
    elif kind == "odds":
        model, inverse, y = LogisticRegression(), np.positive, y > 3
    bound = bind(wf.Predictor(model.fit(X[["a"]], y), X, offset="b"))
    loss = read_loss(bound, None, y, weights)
    best = optimize.minimize_scalar(
        lambda own: loss.score(inverse(own + offset)[:, None]).value, bracket=(-1, 1)
    )
    assert loss.score(best_constant(loss, bound.data)).value == pytest.approx(best.fun)


def test_a_claims_model_speaks_in_rates_and_factors_and_leaves_the_exposure_alone():
    rng, X = table(500)
    X["years"] = rng.uniform(0.02, 1, 500)
    y = pd.Series(rng.poisson(X["years"] * np.exp(0.4 * X["a"])), name="claims")
    model = wf.fit_linear(X, y, exposure="years", cv=3)
    report = wf.report(wf.Predictor(model, X), X, y, n_rows=2)
    page, said, rate = text_of(report.html), model.predict(X), y.sum() / X["years"].sum()

    own, guess = (metrics.mean_poisson_deviance(y, mean) for mean in (said, rate * X["years"]))
    assert f"mean Poisson deviance is {own:.3g} against {guess:.3g}" in page
    assert f"per unit of years, against {rate:.3g} in fact" in page
    assert f"a per unit {model.summary()['factor'][0]:.3g}" in page
    assert f"Row {(said / X['years']).argmax()}: predicted" in page
    assert re.search(r"\(exposure\) ×", page) and "years" not in report.importance.features
    changes = re.findall(r"Instead</th>(.*?)</table>", report.html, re.DOTALL)
    assert changes and not any("years" in change for change in changes)


def test_two_models_decide_at_one_cut_off_or_the_page_says_that_they_cannot():
    rng, X = table(100)
    y = X["a"] + rng.normal(size=100) > 1
    p = wf.Predictor(LogisticRegression().fit(X, y), X, threshold=0.1)
    with pytest.warns(wf.ReliabilityWarning, match="above 10%.*not at the challenger's own.*30%"):
        page = wf.report(p, X, y, challenger=p.replace(threshold=0.3), n_rows=1)
    assert "The two models make the same decision on every row." in page.summary
    with pytest.warns(wf.ReliabilityWarning, match="not like for like"):
        page = wf.report(p, X, y, challenger=wf.Predictor(LinearSVC().fit(X, y), X), n_rows=1)
    assert "its AUC is" in page.summary[1] and "log loss" not in " ".join(page.summary)
    assert percent(0.09999, 0.1) == "just under 10%"


def test_the_page_names_groups_a_hold_out_by_time_and_a_regressors_cut_off():
    rng, X = table(160)
    X["day"], y = pd.date_range("2020-01-01", periods=160), X["a"] + rng.normal(size=160)
    p = wf.Predictor(lambda t: t["a"], X[:100], threshold=0.5)
    weights = np.arange(60) != X["a"][100:].argmax()
    options = {"cv_groups": np.arange(60) // 3, "sample_weight": weights, "n_rows": 1}
    page = text_of(wf.report(p, X[100:], y[100:], **options).html)
    assert "By day, they come after" in page and "A random split" not in page
    assert "59 rows of 20 groups" in page and "the decision at the cut-off of 0.5" in page
    assert f"Row {X['a'][100:].nlargest(2).index[1]}: predicted" in page


@pytest.mark.parametrize(
    ("biases", "lead", "cost"),
    [
        ((0.1, 0.12, 0.1), "additive", "has no clear cost"),
        ((2, 0.1, 1), "additive", "costs nothing"),
        ((0.1, 1, 0.12), "linear", "has no clear cost"),
        ((1, 2, 0.1), "tree", "has a cost"),
    ],
)
def test_only_a_clear_gain_takes_the_lead_from_the_additive_model(biases, lead, cost):
    rng, X = table(200)
    noise = rng.normal(size=200)
    y = X["a"] + noise - noise.mean()  # so that a smaller bias is always a smaller loss
    subjects = tuple(
        Subject(f"{name} model", wf.Predictor(lambda t, bias=bias: t["a"] + bias, X))
        for name, bias in zip(("linear", "additive", "tree"), biases, strict=True)
    )
    brief = replace(brief_of(subjects[0].p, X, y), subjects=subjects, prefers_readable=True)
    found = gather(brief)
    assert found.lead.name == f"{lead} model"
    assert f"Readability {cost}" in performance.section(brief, found).sentences[1]
