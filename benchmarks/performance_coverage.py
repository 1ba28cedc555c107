"""How often the 95% intervals of `performance` hold the truth, and how long a million rows take.

Each scenario draws many tables from one population, and scores a model and a challenger on each.
The truth is scikit-learn's and SciPy's figure on a very large table of the same population.

    python benchmarks/performance_coverage.py [--tables 500] [scenario ...]
"""

import argparse
import time
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from harness import describe_machine, print_header, print_row
from scipy import special, stats
from sklearn import metrics
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
)

import whyfit as wf
from whyfit._performance.intervals import Part, difference
from whyfit._performance.metrics import estimates
from whyfit._performance.predictions import predict
from whyfit._predictor.predictor import bind

POPULATION = 400_000
# The kind of target, the rows of a table, and what is special about them.
SCENARIOS = {
    "2,000 rows, 30% events": ("class", 2000, {}),
    "100 rows, 30% events": ("class", 100, {}),
    "1,000 rows, 2% events": ("class", 1000, {"base": -4.6, "cut": 0.05}),
    "300 rows, 3% events": ("class", 300, {"base": -4.1, "cut": 0.06}),
    "a weak model": ("class", 500, {"slope": 0.25}),
    "a strong model": ("class", 500, {"slope": 3.0}),
    "a score of 7 levels": ("class", 500, {"coarse": True}),
    "80 customers of 8 rows": ("class", 640, {"size": 8}),
    "uneven weights": ("class", 600, {"spread": 0.8}),
    "25 customers, some heavy": ("class", 400, {"size": 16, "heavy": True}),
    "one good in ten kept": ("class", 4000, {"base": -3.8, "cut": 0.08, "kept": 0.1}),
    "three classes": ("classes", 300, {}),
    "three classes, one rare": ("classes", 300, {"cuts": [0, 3.4]}),
    "amounts, 40 rows": ("amount", 40, {}),
    "amounts, heavy tails": ("amount", 500, {"freedom": 6}),
    "amounts, customers, weights": ("amount", 600, {"size": 6, "spread": 0.6}),
    "counts, 30 events": ("count", 500, {"base": -2.5}),
    "counts, customers, weights": ("count", 900, {"size": 6, "spread": 0.6}),
    "a quantile": ("quantile", 300, {}),
    "survival": ("cox", 150, {}),
}


def draw(kind, count, rng, size=1, base=-1.1, slope=1.2, spread=0, kept=1, freedom=0, **options):
    """Rows of a customer share half of the variance of the columns and of the noise."""
    customers = np.arange(count) // size

    def normal():
        return (rng.normal(size=count) + rng.normal(size=count)[customers]) / np.sqrt(2)

    a, b, noise = normal(), normal(), normal()
    a = a.round().clip(-3, 3) if options.get("coarse") else a
    X, luck = pd.DataFrame({"a": a, "b": b}), special.ndtr(noise)
    score = slope * (a + b / 3)
    if kind == "class":
        y = luck < special.expit(base + score)
    elif kind == "classes":
        y = np.digitize(score + noise, options.get("cuts", [-1, 0.7]))
    elif kind == "count":
        X["years"] = rng.uniform(0.1, 1, count)
        y = stats.poisson.ppf(luck, X["years"] * np.exp(base + score / 2))
    elif kind == "cox":
        event, end = -np.log(luck) / np.exp(score / 2), rng.exponential(2, count)
        y = np.where(event < end, event, -end)
    else:
        y = (
            20
            + score
            + noise / (np.sqrt(rng.chisquare(freedom, count) / freedom) if freedom else 1)
        )
    weights = rng.lognormal(0, spread, count) * np.where(y == 0, 1 / kept, 1)
    weights *= rng.exponential(size=count)[customers] if options.get("heavy") else 1
    return X, y, weights * ((y != 0) | (rng.random(count) < kept)), customers


def fitted(kind, X, y, weights, columns, cut=0.3, **_):
    own, options = X[columns], {}
    if kind in ("class", "classes"):
        model = LogisticRegression().fit(own, y, weights)
        options = {"threshold": cut} if kind == "class" else {}
    elif kind == "count":
        model = PoissonRegressor(alpha=0).fit(own, y / X["years"], X["years"])
        own, options = X[[*columns, "years"]], {"exposure": "years"}
    elif kind == "cox":
        from xgboost import XGBRegressor

        model = XGBRegressor(objective="survival:cox", n_estimators=20, max_depth=3).fit(own, y)
    elif kind == "quantile":
        model = QuantileRegressor(quantile=0.9, alpha=0).fit(own[:500], y[:500])
    else:
        model = LinearRegression().fit(own, y)
    return wf.Predictor(model, own[:100], **options)


def truth(kind, p, X, y, weights):
    model, own = p.model, X[list(p.model.feature_names_in_)]
    by = {"sample_weight": weights}
    if kind in ("class", "classes"):
        chances, average = model.predict_proba(own), "binary" if kind == "class" else "macro"
        said = chances[:, 1] if kind == "class" else chances
        decided = said > p.threshold if kind == "class" else chances.argmax(axis=1)
        found = {
            "log_loss": metrics.log_loss(y, said, **by),
            "auc": metrics.roc_auc_score(y, said, multi_class="ovr", **by),
            "accuracy": metrics.accuracy_score(y, decided, **by),
            "precision": metrics.precision_score(y, decided, average=average, **by),
            "recall": metrics.recall_score(y, decided, average=average, **by),
        }
        if kind == "classes":
            return found | {"brier": np.square(chances - np.eye(3)[y]).sum(axis=1).mean()}
        alarms, caught, _ = metrics.roc_curve(y, said, **by)
        return found | {
            "ks": (caught - alarms).max(),
            "brier": metrics.brier_score_loss(y, said, **by),
            "decision_rate": np.average(decided, weights=weights),
            "actual_to_expected": y @ weights / (said @ weights),
        }
    said = model.predict(own) * (X["years"].to_numpy() if kind == "count" else 1)
    if kind == "cox":
        one, other = np.random.default_rng(0).integers(len(y), size=(2, 10 * len(y)))
        counts = (y[one] > 0) & (y[one] < np.abs(y[other]))
        return {"concordance": (1 + np.sign(said[one] - said[other])[counts].mean()) / 2}
    found = {"mae": metrics.mean_absolute_error(y, said, **by)}
    if kind == "quantile":
        pinball = metrics.mean_pinball_loss(y, said, alpha=0.9)
        return found | {"pinball": pinball, "coverage": (y <= said).mean()}
    if kind == "count":
        found["deviance"] = metrics.mean_poisson_deviance(y, said, **by)
    return found | {
        "rmse": metrics.root_mean_squared_error(y, said, **by),
        "r2": metrics.r2_score(y, said, **by),
        "actual_to_expected": y @ weights / (said @ weights),
    }


def coverage(kind, rows, options, tables):
    """By metric: the share of the model's intervals that held, and of the paired differences'."""
    rng = np.random.default_rng(0)
    X, y, weights, _ = draw(kind, 20_000, rng, **options)
    both = [fitted(kind, X, y, weights, own, **options) for own in (["a", "b"], ["a"])]
    X, y, weights, _ = draw(kind, POPULATION, rng, **options | {"spread": 0, "kept": 1, "heavy": 0})
    true, rival = (truth(kind, p, X, y, weights) for p in both)
    # All tables are predicted in one go. Each is then a part, as a segment is.
    X, y, weights, customers = draw(kind, rows * tables, rng, **options)
    read = (bind(p).read(X) for p in both)
    said = [predict(model, table.values, y, weights) for model, table in read]
    held = defaultdict(list)
    for at in np.arange(len(y)).reshape(tables, rows):
        at = at[weights[at] > 0]
        part = Part(
            at, weights[at], customers[at] - customers[at[0]] if "size" in options else None
        )
        own, other = (estimates(one, part) for one in said)
        for name in true.keys() & own.keys():  # a negative amount rules out actual_to_expected
            gap = difference(own[name], other[name], part)
            for paired, found in enumerate((own[name], gap)):
                if not np.isnan(found.low):
                    wanted = true[name] - paired * rival[name]
                    held[name, paired].append(found.low <= wanted <= found.high)
    given = [name for name in true if held[name, 0]]
    return {name: [np.mean(held[name, paired]) for paired in (0, 1)] for name in given}


def a_million_rows():
    rng = np.random.default_rng(0)
    X, y, weights, _ = draw("class", 1_000_000, rng, spread=0.5)
    X["region"] = pd.Categorical(rng.choice(list("abcdefghij"), len(X)))
    p, q = (fitted("class", X[:9999], y[:9999], None, own) for own in (["a", "b"], ["a"]))
    expected = truth("class", p, X, y, weights)
    print_header("A million weighted rows", "Seconds", "Largest gap to scikit-learn")
    calls = {"alone": {}, "by 10 levels": {"by": "region"}}
    for name, options in (
        calls | {"by 10 levels, against": {"by": "region", "against": q}}
    ).items():
        started = time.perf_counter()
        found = wf.performance(p, X, y, sample_weight=weights, **options)
        seconds = time.perf_counter() - started
        gap = max(abs(found.get(metric).value - value) for metric, value in expected.items())
        assert gap < 1e-9
        print_row(name, seconds, gap)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=500)
    parser.add_argument("scenarios", nargs="*", help="words of their names, or 'million'")
    given = parser.parse_args()
    warnings.simplefilter("ignore", wf.ReliabilityWarning)
    describe_machine("scikit-learn")
    margin = 196 * (0.95 * 0.05 / given.tables) ** 0.5
    print(f"Of {given.tables:,} tables, so each share is unsure by {margin:.1f} points.\n")
    print_header("Scenario", "Intervals that held, in % (and of the paired difference)")
    every = []
    for name, scenario in SCENARIOS.items():
        if any(word in name for word in given.scenarios or [""]):
            found = coverage(*scenario, given.tables)
            every += found.values()
            cells = (f"{n} {100 * own:.1f} ({100 * gap:.1f})" for n, (own, gap) in found.items())
            print_row(name, ", ".join(cells))
    for what, shares in zip(("Metrics", "Differences"), np.transpose(every), strict=False):
        inside = ((shares >= 0.93) & (shares <= 0.97)).sum()
        print(
            f"\n{what}: {inside} of {len(shares)} are from 93% to 97%. The least is "
            f"{shares.min():.1%}, the mean {shares.mean():.1%} and the most {shares.max():.1%}."
        )
    if "million" in (given.scenarios or ["million"]):
        print()
        a_million_rows()


if __name__ == "__main__":
    main()
