"""Every figure of `performance` is that of scikit-learn, SciPy or a plain count."""

import pickle

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import xgboost
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn import metrics
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
)
from sklearn.svm import LinearSVC

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)).round(1), columns=["a", "b"])
    return rng, X, X["a"].to_numpy() + X["b"].to_numpy() / 2 + rng.logistic(size=rows)


def values(found, segment="all", column="value"):
    frame = found.to_frame()
    return frame[frame["segment"] == segment].set_index("metric")[column].to_dict()


def of_two_classes(truth, chance, cut, weights):
    by, flagged = {"sample_weight": weights}, chance > cut
    alarms, caught, _ = metrics.roc_curve(truth, chance, **by)
    return {
        "auc": (auc := metrics.roc_auc_score(truth, chance, **by)),
        "gini": 2 * auc - 1,
        "ks": np.abs(caught - alarms).max(),
        "log_loss": metrics.log_loss(truth, chance, **by),
        "brier": metrics.brier_score_loss(truth, chance, **by),
        "actual_to_expected": truth @ weights / (chance @ weights),
        "accuracy": metrics.accuracy_score(truth, flagged, **by),
        "precision": metrics.precision_score(truth, flagged, **by),
        "recall": metrics.recall_score(truth, flagged, **by),
        "decision_rate": np.average(flagged, weights=weights),
    }


@pytest.mark.parametrize("seed", range(4))
def test_two_models_of_two_classes_in_each_segment(seed):
    rng, X, score = table(seed=seed)
    y, weights = np.where(score > 1, "bad", "good"), rng.integers(0, 4, 400) / 3
    X["job"] = rng.choice(np.array(["clerk", "nurse", None]), 400)
    inputs, label, cut = (["a", "b"], ["a"]), ("bad", "good")[seed % 2], rng.uniform(0.3, 0.6)
    models = [LogisticRegression().fit(X[own], y) for own in inputs]
    p = wf.Predictor(models[0], X[inputs[0]], label=label, threshold=cut)
    q = wf.Predictor(models[1], X[inputs[1]])
    found = wf.performance(p, X, y, by="job", against=q, sample_weight=weights)

    own, other = (m.predict_proba(X[c])[:, seed % 2] for m, c in zip(models, inputs, strict=True))
    truth, seen, frame = y == label, weights > 0, found.to_frame()
    assert list(frame)[:6] == ["segment", "metric", "value", "low", "high", "rows"]
    assert found.segments == ("all", "clerk", "nurse", "missing")
    for name in found.segments:
        at = seen & ((X["job"].fillna("missing") == name).to_numpy() | (name == "all"))
        one, two = (of_two_classes(truth[at], c[at], cut, weights[at]) for c in (own, other))
        assert values(found, name) == pytest.approx(one)
        assert values(found, name, "against") == pytest.approx(two)
        assert values(found, name, "difference") == pytest.approx({n: one[n] - two[n] for n in one})
        assert set(values(found, name, "rows").values()) == {at.sum()}
    assert (frame["low"] <= frame["value"]).all() and (frame["value"] <= frame["high"]).all()
    usual = np.full(400, np.average(truth, weights=weights))
    guess = metrics.log_loss(truth, usual, sample_weight=weights)
    assert found.get("log_loss", of="guess").value == pytest.approx(guess)

    counts = metrics.confusion_matrix(truth, own > cut, sample_weight=weights)
    assert found.confusion["weight"][:4].tolist() == pytest.approx(counts[::-1, ::-1].ravel())
    only = seen & (own > cut) & (other <= cut)
    assert found.swapped["model"].tolist() == np.flatnonzero(only).tolist()
    line = found.swaps.iloc[1]
    assert (line["flagged_by"], line["rows"]) == ("model", only.sum())
    assert line["actual"] == pytest.approx(np.average(truth[only], weights=weights[only]))
    curve = found.curve.query("segment == 'all' and model == 'model'")
    exact = metrics.roc_curve(truth, own, sample_weight=weights, drop_intermediate=False)[:2]
    points = curve[["false_positive_rate", "recall"]].to_numpy()
    assert np.abs(points[:, None] - np.transpose(exact)).sum(axis=2).min(axis=1).max() < 1e-9


def test_many_classes_at_once_or_one_against_the_rest():
    rng, X, score = table()
    y, weights = np.digitize(score, [-1, 1]), rng.random(400)
    model, by = LogisticRegression().fit(X, y), {"sample_weight": weights}
    chances, decided = model.predict_proba(X), model.predict(X)
    found = wf.performance(wf.Predictor(model, X), X, y, **by)
    each = [metrics.roc_auc_score(y == at, chances[:, at], **by) for at in range(3)]
    assert values(found) == pytest.approx(
        {
            "auc": np.mean(each),
            "log_loss": metrics.log_loss(y, chances, **by),
            "brier": np.average(np.square(chances - np.eye(3)[y]).sum(axis=1), weights=weights),
            "accuracy": metrics.accuracy_score(y, decided, **by),
            "precision": metrics.precision_score(y, decided, average="macro", **by),
            "recall": metrics.recall_score(y, decided, average="macro", **by),
        }
    )
    counts = metrics.confusion_matrix(y, decided, **by)
    assert found.confusion["weight"].tolist() == pytest.approx(counts.ravel())
    one = wf.performance(wf.Predictor(model, X, label=2, threshold=0.3), X, y, **by)
    assert values(one) == pytest.approx(of_two_classes(y == 2, chances[:, 2], 0.3, weights))


def test_amounts_quantiles_and_counts_with_an_exposure():
    rng, X, y = table()
    by = {"sample_weight": (weights := rng.random(400))}

    def of_amounts(y, said):
        return {
            "rmse": metrics.root_mean_squared_error(y, said, **by),
            "mae": metrics.mean_absolute_error(y, said, **by),
            "r2": metrics.r2_score(y, said, **by),
        }

    line = LinearRegression().fit(X, y)
    assert values(wf.performance(wf.Predictor(line, X), X, y, **by)) == pytest.approx(
        of_amounts(y, line.predict(X))
    )
    cut = wf.performance(wf.Predictor(line, X, threshold=1), X, y, **by).get("recall").value
    assert cut == pytest.approx(metrics.recall_score(y > 1, line.predict(X) > 1, **by))

    upper = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y)
    found = wf.performance(wf.Predictor(upper, X), X, y, against=wf.Predictor(line, X), **by)
    for kind, model in (("value", upper), ("against", line)):
        loss = metrics.mean_pinball_loss(y, model.predict(X), alpha=0.9, **by)
        assert found.get("pinball", of=kind).value == pytest.approx(loss)
    under = np.average(y <= upper.predict(X), weights=weights)
    assert found.get("coverage").value == pytest.approx(under)

    years = rng.uniform(0.1, 1, 400)
    y = rng.poisson(years * np.exp(X["a"] / 2))
    model = PoissonRegressor().fit(X, y / years, years)
    said, X = model.predict(X) * years, X.assign(years=years)
    found = wf.performance(wf.Predictor(model, X, exposure="years"), X, y, **by)
    assert values(found) == pytest.approx(
        of_amounts(y, said)
        | {"deviance": metrics.mean_poisson_deviance(y, said, **by)}
        | {"actual_to_expected": y @ weights / (said @ weights)}
    )
    rate = y @ weights / (years @ weights)
    guess = metrics.mean_poisson_deviance(y, rate * years, **by)
    assert found.get("deviance", of="guess").value == pytest.approx(guess)
    assert found.sizes["actual"][0] == pytest.approx(rate)


def test_the_guess_beside_an_offset_is_a_chance_for_the_brier_score():
    _, X, score = table()
    y = score > 1
    p = wf.Predictor(LogisticRegression().fit(X[["a"]], y), X, offset="b")
    grid = np.linspace(-3, 1, 4001)[:, None] + X["b"].to_numpy()
    chance = special.expit(grid[np.abs(special.expit(grid).mean(axis=1) - y.mean()).argmin()])
    guess = wf.performance(p, X, y).get("brier", of="guess").value
    assert guess == pytest.approx(metrics.brier_score_loss(y, chance), abs=1e-4)


def test_a_cox_model_has_its_concordance_and_bands_of_hazard():
    rng, X, _ = table(1500)
    time, end = rng.exponential(np.exp(-X["a"])), rng.exponential(2, 1500)
    y = np.where(time < end, time, -end)
    model = xgboost.XGBRegressor(objective="survival:cox", n_estimators=30, max_depth=1).fit(X, y)
    found, risk = wf.performance(wf.Predictor(model, X), X, y), model.predict(X)
    counts = (y[:, None] > 0) & (y[:, None] < np.abs(y))
    right = (1 + np.sign(risk[:, None] - risk))[counts].mean() / 2
    assert values(found) == pytest.approx({"concordance": right})
    bands = found.calibration
    assert len(bands) >= 8  # tied predictions share a band
    assert bands["expected"].between(bands["low"], bands["high"]).mean() > 0.75


def test_models_without_probabilities_get_the_metrics_that_they_can_have():
    _, X, score = table()
    svm, forest = LinearSVC().fit(X, score > 0), IsolationForest(n_estimators=5).fit(X)
    found = wf.performance(wf.Predictor(svm, X), X, score > 0)
    order = stats.ks_2samp(*(svm.decision_function(X)[side] for side in (score > 0, score <= 0)))
    assert found.get("ks").value == pytest.approx(order.statistic)
    assert "log_loss" not in found.metrics and found.calibration is None
    odd = (X["a"].abs() > 1.5).astype(int)
    found = wf.performance(wf.Predictor(forest, X), X, odd)
    auc = metrics.roc_auc_score(odd, -forest.decision_function(X))
    assert found.metrics == ("auc", "gini", "ks") and found.get("auc").value == pytest.approx(auc)


def test_bins_have_equal_weight_and_any_container_or_vector_gives_the_same():
    rng, X, y = table()
    p, weights = wf.Predictor(lambda t: t["a"], X), rng.integers(1, 4, 400)
    income = np.where(np.arange(400) < 20, np.nan, rng.permutation(400))
    wide, options = X.assign(income=income), {"bins": 5, "sample_weight": weights}
    found = wf.performance(p, wide.assign(tags=[[1]] * 400), y, by="income", **options)
    shares = found.sizes["share"]
    assert np.ptp(shares[1:6]) < 0.01 and found.sizes["rows"].iloc[-1] == 20
    low, high = map(float, found.segments[2].split(" to "))
    at = (income >= low) & (income <= high)
    miss = np.average(np.abs(y - X["a"])[at], weights=weights[at])
    assert found.get("mae", found.segments[2]).value == pytest.approx(miss)
    for rows, by in [
        (polars.from_pandas(wide), "income"),
        (pyarrow.table(wide), "income"),
        (X, income),
        (X, list(income)),
        (X, wide["income"]),
        (X, polars.Series(income)),
    ]:
        assert wf.performance(p, rows, y, by=by, **options).to_frame().equals(found.to_frame())


def test_bins_name_neither_the_least_nor_the_greatest_value():
    _, X, y = table()
    p, income = wf.Predictor(lambda t: t["a"], X), np.append(np.arange(1, 400), 960_000)
    names = wf.performance(p, X, y, by=income).segments
    assert names == ("all", "up to 100", "101 to 200", "201 to 300", "over 300")
    assert wf.performance(p, X, y, by=income.clip(max=20)).segments == ("all", "up to 19", "20")


def test_no_form_names_a_rare_text_or_one_customers_own(tmp_path):
    _, X, y = table()
    who = np.array(["all", "missing", "shop", None] * 100)
    who[:3], who[40:52] = ["Zed A", "Zed B", "Zed C"], "Zed with many rows"
    customers = np.where(who == "Zed with many rows", -1, np.arange(400))
    found = wf.performance(wf.Predictor(lambda t: t["a"], X), X, y, by=who, cv_groups=customers)
    assert found.segments == ("all", "all'", "missing", "shop", "(other)", "missing'")
    assert found.sizes["rows"][1:].sum() == 400
    found.save(tmp_path / "p.json")
    assert b"Zed" not in (tmp_path / "p.json").read_bytes() + pickle.dumps(found)


def test_a_segment_of_one_class_or_one_row_gives_what_it_can():
    _, X, score = table()
    y = score > 2
    by = np.where(np.arange(400) == 0, 0, np.where(~y & (X["a"] < 0), 1, 2))
    p = wf.Predictor(LogisticRegression().fit(X, y), X)
    found = wf.performance(p, X, y, by=by, against=p)
    assert np.isnan(found.get("auc", "1").value) and np.isnan(found.get("log_loss", "0").low)
    expected = p.replace(units="probability").predict(X)[by == 1].sum()
    assert found.get("actual_to_expected", "1") == pytest.approx((0, 0, 1.96**2 / expected))
    assert set(found.get("recall", of="difference")) == {0} and "too few" in repr(found)


@pytest.mark.parametrize("scale", [2.0**600, 2.0**-600])
def test_figures_follow_the_scale_of_the_target_and_not_that_of_the_weights(scale):
    rng, X, y = table()
    weights = rng.random(400)

    def frame(size):
        p = wf.Predictor(lambda t: size * (t["a"] + 20), X)
        found = wf.performance(p, X, size * (y + 20), sample_weight=weights / size).to_frame()
        return found.set_index("metric")[["value", "low", "high"]].to_numpy()

    assert frame(scale) / [[scale], [scale], [1], [1]] == pytest.approx(frame(1.0))


def test_the_audit_gives_the_same_figures_for_a_protected_column():
    rng, X, score = table()
    p = wf.Predictor(LogisticRegression().fit(X, score > 1), X, threshold=0.3)
    rows, by = X.assign(age=rng.integers(18, 80, 400)), {"sample_weight": rng.random(400)}
    found = wf.performance(p, rows, score > 1, by="age", **by)
    check = wf.audit(p, rows, score > 1, protected="age", **by).checks["protected"]
    groups = check.figures["age"]["groups"]
    assert tuple(groups) == found.segments[1:]
    for name, own in groups.items():
        assert own["model"] == pytest.approx(found.get("decision_rate", name).value)
        assert 1 - own["error"] == pytest.approx(found.get("accuracy", name).value)


def test_it_is_saved_printed_and_drawn(tmp_path):
    _, X, score = table()
    y = np.where(score > 1, "$bad$", "good")
    p, q = (wf.Predictor(LogisticRegression().fit(X[c], y), X[c]) for c in (["a", "b"], ["a"]))
    found = wf.performance(p, X, y, by="b", against=q)
    found.save(tmp_path / "p.json")
    loaded = wf.load(tmp_path / "p.json")
    assert repr(loaded) == repr(found) and loaded.to_frame().equals(found.to_frame())
    assert f"{len(found.swapped['model'])} rows flagged by the model alone" in repr(loaded)
    for kind in ("calibration", "roc", "lift", "confusion", "swaps"):
        assert loaded.plot(kind=kind, ax=Figure().subplots()).get_title("left")
    dots = loaded.plot(ax=Figure().subplots()).lines[0].get_xdata()
    assert dots.tolist() == [found.get("auc", name).value for name in found.segments]


def test_what_cannot_be_measured_is_refused():
    _, X, y = table()
    p = wf.Predictor(lambda t: t["a"], X)
    classifier = wf.Predictor(LogisticRegression().fit(X, y > 0), X)
    for options, words in [
        ({"by": "c"}, "by: X has no column 'c'"),
        ({"by": ["a", "b"]}, "by must name one column"),
        ({"bins": 3}, "bins does not apply"),
        ({"against": classifier}, "same labels"),
    ]:
        with pytest.raises(ValueError, match=words):
            wf.performance(p, X, y, **options)
    with pytest.raises(TypeError, match="Predictor"):
        wf.performance(p, X, y, against=classifier.model)
    with pytest.raises(ValueError, match="kind must be one of"):
        wf.performance(p, X, y).plot(kind="roc")
