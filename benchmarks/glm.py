"""GLMNetCV beside glum's GeneralizedLinearRegressorCV, for Poisson, gamma and Tweedie targets.

    python benchmarks/glm.py [tall wide categorical] [--families poisson gamma tweedie]

Both sides get the same offsets, five folds and alphas, with l1_ratio=0.5, and are timed on the
whole call at their default tolerances. Short trials first find glum's quickest layout of X, use of
the cores and `hessian_approx`. whyfit takes numbers only, so its time on the categorical table
includes encoding the frame; glum's includes no conversion.
"""

import argparse
import functools
import itertools
import warnings

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressorCV
from harness import describe_machine, geometric_mean, print_header, print_row, timed
from scipy import signal, sparse
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder

import whyfit as wf

TARGET_EACH, TARGET_MEAN = 1.5, 3
POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}
SHAPES = {"tall": (50_000, 50), "wide": (300, 3_000), "categorical": (30_000, 4)}
LEVELS = [2, 3, 5, 8, 10, 12, 20, 30, 50, 100, 300]
ALPHAS, L1_RATIO, FOLDS = 50, 0.5, KFold(5)


def encoded(table):
    if isinstance(table, np.ndarray):
        return table
    indicators = OneHotEncoder().fit_transform(table.select_dtypes("category"))
    return sparse.hstack([table.select_dtypes("number").to_numpy(), indicators], format="csr")


@functools.cache
def workload(name, family):
    """The table, y, the log of the exposure, and the alphas."""
    random, (rows, columns) = np.random.default_rng(0), SHAPES[name]
    table = signal.lfilter([0.7], [1.0, -0.7], random.normal(size=(rows, columns)), axis=1)
    if name == "categorical":
        table = pd.DataFrame(table).add_prefix("x")
        for count in LEVELS:
            shares = 1 / np.arange(1.0, count + 1)  # Zipf's law, as for makes or postcodes
            table[f"c{count}"] = pd.Categorical(random.choice(count, rows, p=shares / shares.sum()))
    X = encoded(table)
    true = random.choice(X.shape[1], 150 if name == "categorical" else 20, replace=False)
    scores = X[:, true] @ random.normal(size=len(true))
    offset = np.log(random.uniform(0.2, 1, rows))
    means = np.exp(0.7 * (scores - scores.mean()) / scores.std() + offset)
    y = {
        "poisson": random.poisson(means).astype(float),
        "gamma": random.gamma(2, means / 2),
        "tweedie": random.gamma(random.poisson(2 * np.sqrt(means)), np.sqrt(means) / 2),
    }[family]
    with warnings.catch_warnings(action="ignore"):
        top = wf.GLMNetCV(family=family, l1_ratio=L1_RATIO, alphas=1, cv=2).fit(X, y, offset=offset)
    return table, y, offset, top.alpha_ * np.geomspace(1, 1e-2 if name == "wide" else 1e-3, ALPHAS)


def ours(family, table, y, offset, alphas):
    search = wf.GLMNetCV(family=family, l1_ratio=L1_RATIO, alphas=alphas, cv=FOLDS)
    return search.fit(encoded(table), y, offset=offset)


def theirs(family, table, y, offset, alphas, **options):
    search = GeneralizedLinearRegressorCV(
        family=family, l1_ratio=L1_RATIO, alphas=alphas, cv=FOLDS, **options
    )
    return search.fit(table, y, offset=offset)


def laid_out(table, layout):
    if layout == "sparse":
        return sparse.csc_matrix(encoded(table))
    return np.asfortranarray(table) if layout == "Fortran order" else table


@functools.cache
def glum_settings(name):
    """The quickest, by changing one setting at a time on the first third of the path."""
    table, y, offset, alphas = workload(name, "poisson")

    @functools.cache
    def seconds(layout, n_jobs, hessian_approx):
        given, options = (
            laid_out(table, layout),
            {"n_jobs": n_jobs, "hessian_approx": hessian_approx},
        )
        pilot = functools.partial(theirs, "poisson", given, y, offset, **options)
        pilot(alphas[:1])  # starts the processes
        return timed(lambda: pilot(alphas[: ALPHAS // 3]), repeats=1)[0]

    layouts = ["sparse", "categories"] if name == "categorical" else ["Fortran order", "C order"]
    # One job uses every core through OpenMP; -1 gives each core a process.
    jobs = min([1, -1], key=lambda jobs: seconds(layouts[0], jobs, 0.0))
    layout = min(layouts, key=lambda layout: seconds(layout, jobs, 0.0))
    approx = min([0.0, 0.1], key=lambda approx: seconds(layout, jobs, approx))
    return layout, {"n_jobs": jobs, "hessian_approx": approx}


def objective(model, X, y, offset, alpha, power):
    means, coef = np.exp(X @ model.coef_ + model.intercept_ + offset), model.coef_
    penalty = L1_RATIO * np.abs(coef).sum() + (1 - L1_RATIO) * coef @ coef / 2
    return mean_tweedie_deviance(y, means, power=power) / 2 + alpha * penalty


def compare(name, family):
    table, y, offset, alphas = workload(name, family)
    our_seconds, model = timed(lambda: ours(family, table, y, offset, alphas), patience=1.5)
    layout, options = glum_settings(name)
    given, way = (
        laid_out(table, layout),
        ", ".join([layout, *(f"{k}={v}" for k, v in options.items())]),
    )
    their_seconds, peer = timed(lambda: theirs(family, given, y, offset, alphas, **options))
    curves = model.loss_path_.mean(axis=1), peer.deviance_path_[:, 0].mean(axis=0)
    np.testing.assert_allclose(*curves, rtol=1e-2)
    # Where the curve is flat, glum's looser tolerance may choose a neighbouring alpha.
    assert curves[0][curves[1].argmin()] <= (1 + 1e-4) * curves[0].min()
    X = encoded(table)
    same = wf.GLMNet(peer.alpha_, family=family, l1_ratio=L1_RATIO).fit(X, y, offset=offset)
    at = X, y, offset, peer.alpha_, POWERS[family]
    excess = objective(peer, *at) - objective(same, *at)
    assert -same.dual_gap_ - 1e-12 <= excess < 1e-3, excess
    ratio = their_seconds / our_seconds
    print_row(
        f"{name} ({X.shape[0]:,} x {X.shape[1]:,}), {family}",
        our_seconds,
        f"{their_seconds:.3g} ({way})",
        f"{ratio:.1f}x",
        f"{TARGET_EACH}x {'met' if ratio >= TARGET_EACH else 'missed'}",
        f"{np.abs(curves[1] / curves[0] - 1).max():.0e}",
        f"{excess:.0e}",
    )
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*SHAPES], help=", ".join(SHAPES))
    parser.add_argument("--families", nargs="+", choices=POWERS, default=[*POWERS])
    options = parser.parse_args()
    if unknown := set(options.tables) - set(SHAPES):
        parser.error(f"unknown tables {sorted(unknown)}; choose from {list(SHAPES)}")
    warnings.simplefilter("ignore")
    describe_machine("glum", "tabmat")
    print_header(
        f"{ALPHAS} alphas, 5 folds",
        "whyfit (s)",
        "glum (s)",
        "Ratio",
        "Target",
        "Held-out deviances differ by",
        "glum's objective above whyfit's",
    )
    mean = geometric_mean(
        itertools.starmap(compare, itertools.product(options.tables, options.families))
    )
    verdict = f"{TARGET_MEAN}x {'met' if mean >= TARGET_MEAN else 'missed'}"
    print_row("Geometric mean", "", "", f"{mean:.1f}x", verdict, "", "")


if __name__ == "__main__":
    main()
