"""`sage` beside the sage-importance package on boosters: the time to reach the same error.

python benchmarks/sage_speed.py [--times 10]

Both estimate the values for the same rows and the same 512 background rows, on one thread. The
error is the root mean square distance from a long run, as a share of the largest value. The package
is given `--times` our time at each of its settings. Its time to our error supposes that its error
falls with the root of the time, which flatters it, since a small background's bias does not fall.
"""

import argparse
import time
import warnings

import numpy as np
import sage
from harness import describe_machine, print_header, print_row, real_table
from lightgbm import LGBMRegressor
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import whyfit as wf

ROWS, BACKGROUND, SEEDS, LONGER = 1000, 512, 4, 32
SETTINGS = [*(("Permutation", size) for size in (16, 32, 128, BACKGROUND)), ("Kernel", 32)]


def as_arrays(table, target):
    table = table.sample(frac=1, random_state=0)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype("category").cat.codes
    return table.drop(columns=target).to_numpy(float), table[target].to_numpy()


def workloads():
    """(name, model, X, y, the package's name for the loss, our budget)."""
    X, y = as_arrays(real_table("ggplot2/diamonds"), "price")
    y = np.log(y)
    model = LGBMRegressor(n_jobs=1, verbose=-1).fit(X[ROWS:10_000], y[ROWS:10_000])
    yield "LightGBM, diamonds, squared error", model, X, y, "mse", 150
    X, y = as_arrays(real_table("modeldata/credit_data"), "Status")
    model = XGBClassifier(max_depth=4, learning_rate=0.1, n_jobs=1).fit(X[ROWS:], y[ROWS:])
    yield "XGBoost, credit_data, log loss", model, X, y, "cross entropy", 850


def cpu_timed(call, *given, **options):
    started = time.process_time()
    result = call(*given, **options)
    return time.process_time() - started, result


def theirs(model, data, X, y, loss, kind, seconds):
    """About that many seconds of the package, and its result."""
    imputer = sage.MarginalImputer(model, data)
    estimator = getattr(sage, f"{kind}Estimator")(imputer, loss, random_state=0)
    count = "n_permutations" if kind == "Permutation" else "n_samples"
    options = {"batch_size": 64, "detect_convergence": False, "bar": False}
    trial = cpu_timed(estimator, X[:64], y[:64], **{count: 128}, **options)[0]
    samples = 64 * max(1, round(2 * seconds / trial))
    return cpu_timed(estimator, X, y, **{count: samples}, **options)


def compare(name, model, X, y, loss, budget, times):
    data, X, y = X[ROWS : ROWS + BACKGROUND], X[:ROWS], y[:ROWS]
    truth = wf.sage(wf.Predictor(model, data), X, y, budget=LONGER * budget, random_state=99).values

    def error(values):
        return float(np.sqrt(np.mean((values - truth) ** 2)) / truth.max())

    def ours(seed):  # from a fresh predictor, so that reading the trees counts
        return wf.sage(wf.Predictor(model, data), X, y, budget=budget, random_state=seed).values

    seconds, runs = zip(*(cpu_timed(ours, seed) for seed in range(SEEDS)), strict=True)
    our_time, our_error = float(np.mean(seconds)), error(np.array(runs))
    print(f"{name}: {X.shape[1]} columns\n")
    print_header("Estimator", "Background", "Seconds", "Error", "Time to our error, over ours")
    print_row("whyfit", BACKGROUND, our_time, f"{our_error:.2%}", 1)
    for kind, size in SETTINGS:
        spent, found = theirs(model, data[:size], X, y, loss, kind, times * our_time)
        ratio = spent / our_time * (error(found.values) / our_error) ** 2
        print_row(kind, size, spent, f"{error(found.values):.2%}", f"{ratio:,.0f}")
        if size == BACKGROUND:
            assert (abs(found.values - truth) < 5 * found.std + 0.01 * truth.max()).all()
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=float, default=10)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    describe_machine("sage-importance", "lightgbm", "xgboost")
    with wf.settings(threads=1), threadpool_limits(1):
        for workload in workloads():
            compare(*workload, arguments.times)
