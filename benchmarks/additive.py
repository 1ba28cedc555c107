"""fit_additive beside EBM and a booster: held-out loss and time on real tables, then its growth.

python benchmarks/additive.py [tables] [million]
"""

import sys
import time

import numpy as np
import pandas as pd
from additive_peers import SPLITS, measured
from additive_tables import TABLES, held_out_loss, split
from harness import (
    describe_machine,
    geometric_mean,
    print_header,
    print_row,
    reset_peak_memory,
    resident_bytes,
    timed,
)
from scipy.special import expit

import whyfit as wf


def ours(name, seed):
    X, X_test, y, y_test = split(name, seed)
    options = {"class": {"task": "classification"}, "count": {"family": "poisson"}}
    with wf.settings(threads=1):
        start = time.process_time()
        model = wf.fit_additive(X, y, **options.get(TABLES[name][2], {}))
        seconds = time.process_time() - start
    return held_out_loss(name, model, X_test, y_test), seconds


def tables():
    """Means over the splits. Times are processor seconds on one thread."""
    ours("credit", 0)  # compiles
    print_header("Table", "Booster", "EBM", "whyfit", "Over EBM", "EBM, s", "whyfit, s", "Faster")
    ratios, speeds = [], []
    for name in TABLES:
        runs = [
            [measured("booster", name, seed), measured("ebm", name, seed), ours(name, seed)]
            for seed in range(SPLITS[name])
        ]
        losses, seconds = np.mean(runs, axis=0).T
        ratios.append(losses[2] / losses[1])
        speeds.append(seconds[1] / seconds[2])
        cells = [f"{loss:.4g}" for loss in losses]
        print_row(name, *cells, f"{ratios[-1] - 1:+.1%}", *seconds[1:], f"{speeds[-1]:,.0f}x")
    print(f"\nLoss {geometric_mean(ratios) - 1:+.1%}; {geometric_mean(speeds):.0f}x as fast\n")


def made_up(rows):
    """30 columns, 20 of them correlated and real, with curves, steps and two pairs."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 30))
    X[:, 1:20] += 0.5 * X[:, :1]
    score = np.sin(2 * X[:, 0]) + (X[:, 1] > 0.3) + 0.3 * np.abs(X[:, 4:14]).sum(axis=1) - 2
    score += 0.1 * X[:, 14:20].sum(axis=1) + 0.5 * (X[:, 2] * X[:, 3] + (X[:, 5] > 0) * X[:, 6])
    return pd.DataFrame(X).add_prefix("x"), rng.random(rows) < expit(score)


def million():
    """Wall seconds on all cores, and the whole process's peak memory."""
    from lightgbm import LGBMClassifier

    wf.fit_additive(*made_up(2_000))
    print_header("Rows", "whyfit, s", "Peak, MB", "LightGBM, s", "Ratio")
    for rows in (100_000, 300_000, 1_000_000):
        X, y = made_up(rows)
        reset_peak_memory()
        own = timed(lambda X=X, y=y: wf.fit_additive(X, y), 1)[0]
        peak = resident_bytes("VmHWM") // 10**6
        theirs = timed(lambda X=X, y=y: LGBMClassifier(verbose=-1).fit(X, y), 1)[0]
        print_row(f"{rows:,}", own, peak, theirs, own / theirs)


if __name__ == "__main__":
    describe_machine("interpret-core", "scikit-learn", "lightgbm")
    for part in sys.argv[1:] or ("tables", "million"):
        {"tables": tables, "million": million}[part]()
