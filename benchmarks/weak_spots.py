"""How often `weak_spots` accuses a true model, how often it finds a planted fault, and its speed.

python benchmarks/weak_spots.py [--tables 24] [--rows 1000000] [--only TEXT]
"""

import argparse
import functools
import time
import warnings

import numpy as np
import pandas as pd
from harness import describe_machine, print_header, print_row
from scipy import special, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor, QuantileRegressor
from sklearn.pipeline import make_pipeline

import whyfit as wf

JOBS = np.array(["clerk", "driver", "freelance", "nurse", "teacher"])


def table(rng, rows):
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=[*"abcde"])
    X["amount"] = rng.lognormal(6.5, 0.9, rows).round(2)
    X["income"] = np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(20, 90, rows).round())
    X["job"] = pd.Categorical.from_codes(rng.integers(5, size=rows), JOBS)
    return X


def score(X):
    return (X.a + 0.5 * X.b).to_numpy()


class Chances(ClassifierMixin, BaseEstimator):
    """A logistic or softmax model of `score`."""

    def __init__(self, intercepts=(0, -1), slope=1.0):
        self.intercepts, self.slope, self.classes_ = intercepts, slope, np.arange(len(intercepts))

    def scores(self, X):
        return self.intercepts + self.slope * np.outer(
            score(X), np.linspace(0, 1, len(self.classes_))
        )

    def predict_proba(self, X):
        return special.softmax(self.scores(X), axis=1)

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


@functools.cache
def rates():
    """Fitted to the true rates themselves."""
    X = table(np.random.default_rng(0), 200)
    columns = make_column_transformer(("passthrough", ["a", "b"]))
    model = make_pipeline(columns, PoissonRegressor(alpha=0, tol=1e-10))
    return model.fit(X, 0.3 * np.exp(score(X) / 2))


class Ninth(QuantileRegressor):
    def predict(self, X):
        return score(X) + np.exp(X.c.to_numpy() / 2) * stats.norm.ppf(0.9)


# A world takes the shift that the model does not know of, and returns the model, y and options.
def amounts(noise, model=score, **options):
    return lambda rng, X, shift: (model, score(X) + shift + noise(rng, X), options)


def normal(rng, X):
    return rng.normal(size=len(X))


def classes(truth, model=None, **options):
    def world(rng, X, shift):
        scores = truth.scores(X) + np.outer(2 * shift, truth.classes_ == 1)
        return model or truth, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), options

    return world


def rare_events(rng, X, shift):
    return classes(Chances((0, -5.2)))(rng, X, 2 * shift)


def counts(factor=1.0):
    def world(rng, X, shift):
        rate = rates().predict(X)
        X["years"] = rng.uniform(0.1, 2, len(X))
        y = rng.poisson(factor * rate * X.years * np.exp(2 * shift))
        return rates(), y, {"exposure": "years"}

    return world


def claims(rng, X, shift):
    """Mostly zeros, with a long tail."""
    mean = lambda X: 0.05 * np.exp(score(X) / 2 + 0.5)  # noqa: E731
    number = rng.poisson(0.05 * np.exp(score(X) / 2 + 3 * shift))
    return mean, number * rng.lognormal(size=len(X)), {}


def quantile(rng, X, shift):
    return Ninth(quantile=0.9), score(X) + np.exp(X.c / 2) * (normal(rng, X) + 1.5 * shift), {}


def weighted(rng, X, shift):
    return (
        score,
        score(X) + 1.5 * shift + normal(rng, X),
        {"sample_weight": rng.exponential(size=len(X))},
    )


def undersampled(rng, X, shift):
    model, y, _ = classes(Chances((0, -3)))(rng, X, 1.5 * shift)
    weights = np.where(y == 1, 1, 5 * (rng.random(len(X)) < 0.2))
    return model, y, {"sample_weight": weights}


def customers(rng, X, shift):
    who = np.arange(len(X)) // 10
    X[["d", "e"]] = X[["d", "e"]].to_numpy()[who * 10]
    noise = rng.normal(size=len(X))[who] + normal(rng, X)
    return score, score(X) + 1.5 * shift + noise, {"cv_groups": who}


def challenger(rng, X, shift):
    """The model is true but for the shift, which the other one knows."""
    X["known"] = shift
    other = wf.Predictor(lambda X: score(X) + 2 * X.known + 0.1 * X.c, X[:50])
    return score, score(X) + 2 * shift + normal(rng, X), {"against": other, "features": [*X][:-1]}


def equals(rng, X, shift):
    """Two models that are equally wrong in every row: the hardest case for a comparison."""
    other = wf.Predictor(lambda X: score(X) - 0.3 * X.c, X[:50])
    return (
        lambda X: score(X) + 0.3 * X.c,
        score(X) + rng.lognormal(size=len(X)) - np.e**0.5,
        {"against": other},
    )


WORLDS = {
    "normal noise": amounts(normal),
    "one job five times as noisy": amounts(
        lambda rng, X: normal(rng, X) * (1 + 4 * (X.job == "nurse"))
    ),
    "lognormal noise": amounts(lambda rng, X: (rng.lognormal(size=len(X)) - np.e**0.5) / 2.16),
    "skewed noise of uneven size": amounts(
        lambda rng, X: (rng.exponential(size=len(X)) - 1) * np.exp(X.c / 2 - 0.25)
    ),
    "claim amounts, 93% zeros": claims,
    "two classes": classes(Chances()),
    "events in 1% of rows": rare_events,
    "errors at a threshold": classes(Chances((0, -2)), loss="error", threshold=0.7),
    "five classes": classes(Chances((0, 0, 0, -1, -2), 2.0)),
    "counts with exposure": counts(),
    "90% quantile": quantile,
    "a loss of one's own": amounts(normal, loss=lambda y, said: np.abs(y - said) ** 1.5),
    "exponential weights": weighted,
    "undersampled and weighted": undersampled,
    "customers of 10 rows": customers,
    "against another model": challenger,
    "against an equal model": equals,
}
OFF_EVERYWHERE = {
    "0.3 too low": amounts(normal, lambda X: score(X) - 0.3),
    "20% too timid": amounts(normal, lambda X: 0.8 * score(X)),
    "log-odds 1 too high": classes(Chances((0, -2)), Chances((0, -1))),
    "log-odds twice too bold": classes(Chances((0, -1)), Chances((0, -2), 2.0)),
    "one of five classes too likely": classes(
        Chances((0,) * 5, 2.0), Chances((1, 0, 0, 0, 0), 2.0)
    ),
    "counts a third too low": counts(1.5),
}


def job_and_amount(X):
    return 1.0 * ((X.job == "freelance") & (X.amount > 1200)).to_numpy()


def checkerboard(X):
    """Four corners of 5% each. Neither column alone shows anything."""
    return (np.sign(X.d * X.e) * (X.d.abs() > 0.76) * (X.e.abs() > 0.76)).to_numpy()


SEGMENTS = {
    "the top 5% of the model's main column": lambda X: 1.0 * (X.a > 1.645).to_numpy(),
    "a band of 5%": lambda X: 1.0 * X.d.between(0.3, 0.435).to_numpy(),
    "gaps in half the rows of a column": lambda X: 1.0 * (X.income.isna() & (X.c > 0)).to_numpy(),
    "a pure interaction": checkerboard,
}


def run(world, seed, rows, segment=None):
    rng = np.random.default_rng(seed)
    X = table(rng, rows)
    planted = np.zeros(rows) if segment is None else segment(X)
    model, y, options = world(rng, X, 0.6 * planted)
    own = {key: value for key, value in options.items() if key in ("exposure", "threshold")}
    rest = {key: value for key, value in options.items() if key not in own}
    rest.setdefault("cv_groups", np.arange(rows))
    spots = wf.weak_spots(wf.Predictor(model, X[:50], **own), X, y, **rest)
    return spots, spots.applies(X), planted


def share(hits):
    return f"{sum(map(bool, hits))} of {len(hits)}"


def power(world, segment, tables):
    """Found means that the rules and the segment share half of the rows that either has."""
    found, rules, everywhere = [], [], []
    for seed in range(tables):
        spots, inside, planted = run(world, [1, seed], 10_000, segment)
        ours, theirs = inside.any(axis=1), planted != 0
        found.append((ours & theirs).sum() >= 0.5 * (ours | theirs).sum())
        rules.append(len(spots))
        everywhere.append(spots.off_everywhere)
    return share(found), float(np.mean(rules)), share(everywhere)


def simulations(tables, only):
    few = max(tables // 6, 1)
    print(f"True models: {tables} tables each of 1,000 and 4,000 rows. Planted: {few} of 10,000.\n")
    print_header("World", "Any finding", "Planted 5% found", "Rules", "Called off everywhere")
    alarms = []
    for name, world in WORLDS.items():
        if only in name:
            runs = [run(world, [n, seed], n)[0] for n in (1000, 4000) for seed in range(tables)]
            false = [len(spots) > 0 or spots.off_everywhere for spots in runs]
            found = ("", "", "") if world is equals else power(world, job_and_amount, few)
            print_row(name, share(false), *found)
            alarms += false
    print_row("all of those", share(alarms), "", "", "")
    for name, segment in SEGMENTS.items():
        if only in name:
            print_row(name, "", *power(WORLDS["normal noise"], segment, few))
    print()
    print_header("The model is", "Called off everywhere", "Rules")
    for name, world in OFF_EVERYWHERE.items():
        if only in name:
            runs = [run(world, [2, seed], 10_000)[0] for seed in range(few)]
            print_row(
                name, share([s.off_everywhere for s in runs]), float(np.mean([*map(len, runs)]))
            )


def speed(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 22))).add_prefix("x").join(table(rng, rows))
    p, noise = wf.Predictor(score, X[:1000]), normal(rng, X)
    wf.weak_spots(p, X[:2000], (score(X) + noise)[:2000])
    print()
    print_header(f"{rows:,} rows of 30 columns", "Seconds", "CPU seconds", "Rules")
    for name, planted, rules in (
        ("true model", 0, 0),
        ("five spots", job_and_amount(X) + checkerboard(X), 5),
    ):
        started = time.perf_counter(), time.process_time()
        spots = wf.weak_spots(p, X, score(X) + 0.3 * planted + noise)
        print_row(
            name, time.perf_counter() - started[0], time.process_time() - started[1], len(spots)
        )
        assert len(spots) >= rules


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=24)
    parser.add_argument("--rows", type=int, default=1_000_000, help="for the timing; 0 skips it")
    parser.add_argument("--only", default="", help="the simulations whose name has this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", wf.ReliabilityWarning)
    describe_machine("numba")
    with wf.settings(threads=1):  # tables this small gain nothing from more
        if arguments.tables:
            simulations(arguments.tables, arguments.only)
    if arguments.rows:
        speed(arguments.rows)
