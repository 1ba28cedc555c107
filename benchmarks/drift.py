"""`drift`: its time on large tables, and how often its intervals hold the truth.

Run it as ``python benchmarks/drift.py [rows of each table] [simulations]``. The truth in a
simulation is the result on 100,000 rows of each population, whose own error is far smaller.
"""

import sys
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
from harness import describe_machine, print_header, print_row, timed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import whyfit as wf

FIRST_SEED = 10_000
# Customers in each table, rows of each customer, whether weighted, and the model.
CASES = {
    "trees, 500 and 300 rows": ((500, 300), 1, False, "trees"),
    "trees, 1,000 and 30 rows": ((1000, 30), 1, False, "trees"),
    "trees, 30 customers of 8 rows, weighted": ((30, 30), 8, True, "trees"),
    "a function, 500 and 300 rows": ((500, 300), 1, False, "function"),
    "a function, 30 customers of 8 rows, weighted": ((30, 30), 8, True, "function"),
    "a function, 1,500 weighted rows, too many for the budget": ((1500, 1500), 1, True, "function"),
}


def wide_table(rows, seed, shift):
    cells = np.random.default_rng(seed).normal(size=(rows, 30))
    cells[:, :3] += shift
    return pd.DataFrame(cells).add_prefix("x")


def time_large_tables(rows):
    train, before, after = (
        wide_table(20_000, 0, 0),
        wide_table(rows, 1, 0),
        wide_table(rows, 2, 0.3),
    )
    score = train.iloc[:, :10].sum(axis=1) / 2 + train["x0"] * train["x1"] + np.sin(2 * train["x2"])
    y = score + np.random.default_rng(3).logistic(size=len(train)) > 0
    booster = wf.Predictor(LGBMClassifier(verbose=-1).fit(train, y), train)
    lazy = [dd.from_pandas(table, npartitions=8) for table in (before, after)]
    cases = {
        "LightGBM": (booster, (before, after)),
        "LightGBM, Dask": (booster, lazy),
        "LightGBM, probability": (booster.replace(units="probability"), (before, after)),
        "XGBoost": (wf.Predictor(XGBClassifier().fit(train, y), train), (before, after)),
        "logistic": (wf.Predictor(LogisticRegression().fit(train, y), train), (before, after)),
    }
    wf.drift(booster, before[:40_000], after[:100])  # compiles
    print(f"Two tables of {rows:,} rows and 30 columns\n")
    print_header("Model", "Seconds", "Of those, its own predictions", "Exact", "Sum's error")
    found, alone = {}, {}
    for name, (p, tables) in cases.items():
        seconds, found[name] = timed(lambda p=p, tables=tables: wf.drift(p, *tables), repeats=1)
        if p not in alone:
            alone[p] = timed(lambda p=p: p.predict(after).mean() - p.predict(before).mean(), 1)
        error = abs(found[name].values.sum() - alone[p][1])
        assert error < 1e-5
        print_row(name, seconds, alone[p][0], found[name].provenance.exact, error)
    in_memory, in_parts = (found[name].to_frame() for name in ("LightGBM", "LightGBM, Dask"))
    pd.testing.assert_frame_equal(in_memory, in_parts, rtol=1e-8)


def formula(x):
    return x[:, 0] * x[:, 1] + x[:, 0] + 2 * (x[:, 2] > 0) * (x[:, 1] > 0) + np.sin(x[:, 3])


def population(rng, customers, size, shift):
    """A customer's rows share 70% of each column's variance, and the first two go together."""
    customer = np.arange(customers).repeat(size)
    x = np.sqrt(0.7) * rng.normal(size=(customers, 4))[customer]
    x += np.sqrt(0.3) * rng.normal(size=x.shape)
    x[:, 1] += x[:, 0] / 2
    return x + shift * np.array([1.0, 0.0, -0.5, 0.0]), customer


def simulate(p, case, seed, shift):
    (counts, size, weighted, kind), rng = case, np.random.default_rng(seed)
    (before, old), (after, new) = (
        population(rng, count, size, moved) for count, moved in zip(counts, (0, shift), strict=True)
    )
    weights = [rng.exponential(size=own[-1] + 1)[own] if weighted else None for own in (old, new)]
    options = {"sample_weight": weights, "cv_groups": (old, new + counts[0]), "random_state": seed}
    return wf.drift(p, before, after, budget=5000 if kind == "function" else None, **options)


def check_coverage(simulations):
    rng = np.random.default_rng(0)
    train, before, after = (
        population(rng, n, 1, s)[0] for n, s in ((2000, 0.3), (10**5, 0), (10**5, 0.6))
    )
    trees = LGBMRegressor(n_estimators=10, learning_rate=0.3, num_leaves=12, verbose=-1)
    models = {"trees": trees.fit(train, formula(train)).booster_, "function": formula}
    print(f"\n{simulations} simulations of each case, with drift and without\n")
    print_header("Case", "Parts covered", "Worst column", "Change covered", "False findings")
    seeds = range(FIRST_SEED, FIRST_SEED + simulations)
    for name, case in CASES.items():
        p = wf.Predictor(models[case[-1]], train)
        truth, hits = wf.drift(p, before, after).values, []
        for found in (simulate(p, case, seed, 0.6) for seed in seeds):
            misses = np.abs(np.append(found.values - truth, found.figures["change"] - truth.sum()))
            hits.append(
                misses <= 1.96 * np.append(found.std_error, found.figures["change_std_error"])
            )
        *parts, change = np.mean(hits, axis=0)
        false = np.mean([any(simulate(p, case, seed, 0).details["finding"]) for seed in seeds])
        print_row(name, *(f"{share:.1%}" for share in (np.mean(parts), min(parts), change, false)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    given = [int(number) for number in sys.argv[1:]]
    rows, simulations = given + [500_000, 100][len(given) :]
    describe_machine("lightgbm", "xgboost", "dask")
    if rows:
        time_large_tables(rows)
    if simulations:
        check_coverage(simulations)
