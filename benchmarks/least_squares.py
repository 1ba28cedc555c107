"""Lasso paths, cross-validation and ridge, beside scikit-learn, celer, skglm and adelie.

    python benchmarks/least_squares.py [paths limit cv ridge small memory] [--adelie-python PATH]

A peer is stopped once it is well past the target; its time and the ratio are then bounds, marked
with ">". Raise --patience to wait longer. Every path's duality gap is recomputed from X and y.
All sides are timed on the whole call from the same array: C-ordered, unless the row says otherwise.
"""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from harness import describe_machine, geometric_mean, print_header, print_row, real_table, timed
from least_squares_peers import PATHS, TARGET_GAP, relative_gap
from scipy import signal, sparse
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import whyfit as wf

SHAPES = {"tall": (100_000, 200, 40), "wide": (300, 10_000, 30), "square": (1_500, 1_500, 100)}
WORKLOADS = [*SHAPES, "spectra", "sparse"]
FORTRAN = "tall, X in Fortran order"
LIMIT = "60,000 x 300"


@functools.cache
def workload(name):
    """Standardised columns (unless sparse), a centred y, and 100 alphas."""
    if name == FORTRAN:
        X, y, alphas = workload("tall")
        return np.asfortranarray(X), y, alphas
    random = np.random.default_rng(0)
    if name == "spectra":
        table = real_table("modeldata/meats")
        X, y = table.iloc[:, :100].to_numpy(float), table["fat"].to_numpy(float)
    else:
        n, p, true = {**SHAPES, LIMIT: (60_000, 300, 40), "sparse": (20_000, 50_000, 200)}[name]
        if name == "sparse":
            X = sparse.random(
                n, p, 0.001, "csc", random_state=random, data_rvs=random.standard_normal
            )
        else:
            X = signal.lfilter([1.0], [1.0, -0.7], random.normal(size=(n, p)), axis=1)
        fitted = X[:, random.choice(p, true, replace=False)] @ random.normal(size=true)
        y = fitted + random.normal(size=n) * fitted.std() / np.sqrt(3)
    if name != "sparse":
        X = np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))
    y = y - y.mean()
    eps = 1e-2 if X.shape[1] > len(y) else 1e-3
    return X, y, np.abs(X.T @ y).max() / len(y) * np.geomspace(1, eps, 100)


def ask_peer(peer, limits, options, alphas=None):
    """The peer's result on each workload, given that many seconds for each."""
    python = options.adelie_python if peer == "adelie" else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        for name in limits:
            X, y, grid = workload(name)
            arrays = {"y": y, "alphas": grid if alphas is None else alphas}
            if sparse.issparse(X):
                sparse.save_npz(Path(folder, f"{name}.sparse.npz"), X, compressed=False)
            else:
                arrays["X"] = X
            np.savez(Path(folder, f"{name}.npz"), **arrays)
        jobs = [f"{name}:{seconds * options.patience}" for name, seconds in limits.items()]
        command = [python, Path(__file__).with_name("least_squares_peers.py"), peer, folder, *jobs]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return dict(zip(limits, map(json.loads, lines.splitlines()), strict=True))


def shown(run, ours=None):
    """A peer's seconds, or their ratio to ours."""
    bound = "> " if run.get("stopped") else ""
    return (
        f"{bound}{run['seconds']:.3g}" if ours is None else f"{bound}{run['seconds'] / ours:.1f}x"
    )


def paths(options):
    ours, gaps = {}, {}
    for name in options.workloads + [FORTRAN] * ("tall" in options.workloads):
        X, y, alphas = workload(name)
        call = functools.partial(wf.lasso_path, X, y, alphas=alphas, tol=TARGET_GAP)
        ours[name], (_, coefs, _) = timed(call, repeats=5, patience=1.5)
        gaps[name] = relative_gap(X, y, alphas, coefs)
        assert gaps[name] <= TARGET_GAP, (name, gaps[name])
    limits = {name: max(1.0, (1.5 if name == "sparse" else 6) * ours[name]) for name in ours}
    peers = [peer for peer in PATHS if peer != "adelie" or options.adelie_python]
    runs = {peer: ask_peer(peer, limits, options) for peer in peers}
    print_header("100-alpha path: seconds (gap)", "whyfit", *peers, "to the fastest", "target")
    for name in ours:
        row = [runs[peer][name] for peer in peers]
        cells = [shown(run) + (f" ({run['gap']:.0e})" if "gap" in run else "") for run in row]
        reached = [run for run in row if run.get("gap", 0) <= TARGET_GAP]
        fastest = min(reached, key=lambda run: run["seconds"])
        own, target = f"{ours[name]:.3g} ({gaps[name]:.0e})", "1x" if name == "sparse" else "3x"
        print_row(name, own, *cells, shown(fastest, ours[name]), target)


def limit(options):
    """A tall path against the one product XᵀX that it cannot do without."""
    X, y, alphas = workload(LIMIT)
    print_header(f"100-alpha path, {LIMIT}", "whyfit (s)", "XᵀX (s)", "ratio", "target")
    for order, cells in (("Fortran order", np.asfortranarray(X)), ("C order", X)):
        path = functools.partial(wf.lasso_path, cells, y, alphas=alphas)
        assert relative_gap(X, y, alphas, path()[1]) <= TARGET_GAP
        # Each side in a run of its own, since BLAS's threads spin for a while after a product.
        calls = path, functools.partial(np.matmul, cells.T, cells)
        ours, product = (timed(call, repeats=10)[0] for call in calls)
        print_row(order, ours, product, f"{ours / product:.2f}x", "1.3x at most")


def cv(options):
    print_header("5 folds, defaults", "whyfit", "scikit-learn", "ratio", "target", "alphas chosen")
    for kind in ("LassoCV", "ElasticNetCV"):
        fit = getattr(wf, kind)
        ours = {
            name: timed(lambda fit=fit, name=name: fit().fit(*workload(name)[:2]), patience=1.0)
            for name in options.workloads
        }
        limits = {name: max(3.0, (2.5 if name == "sparse" else 7) * ours[name][0]) for name in ours}
        runs = ask_peer(kind, limits, options)
        for name, (seconds, model) in ours.items():
            run = runs[name]
            alphas = f"{model.alpha_:.4g}" + (f", {run['alpha']:.4g}" if "alpha" in run else "")
            print_row(f"{kind}, {name}", seconds, shown(run), shown(run, seconds), "2x", alphas)
        mean = geometric_mean(runs[name]["seconds"] / ours[name][0] for name in ours)
        bound = "> " if any(run.get("stopped") for run in runs.values()) else ""
        print_row(f"{kind}, geometric mean", "", "", f"{bound}{mean:.1f}x", "5x", "")


def ridge(options):
    (X, y, _), alphas = workload("tall"), np.geomspace(1e-2, 1e6, 100)
    seconds, model = timed(lambda: wf.RidgeCV(alphas).fit(X, y))
    run = ask_peer("RidgeCV", {"tall": 20 * seconds}, options, alphas)["tall"]
    assert run.get("alpha", model.alpha_) == model.alpha_
    few = X[:2000], y[:2000]
    pair = [library.RidgeCV(alphas).fit(*few).coef_ for library in (wf, linear_model)]
    np.testing.assert_allclose(*pair, atol=1e-9)
    print_header("100 alphas", "whyfit", "scikit-learn", "ratio", "target")
    print_row("RidgeCV, tall", seconds, shown(run), shown(run, seconds), "10x")


def small(options):
    X, y = load_diabetes(return_X_y=True)
    print_header("442 x 10, microseconds", "whyfit", "scikit-learn", "ratio", "target")
    for kind in ("Lasso", "ElasticNet", "Ridge"):
        models = [getattr(library, kind)(alpha=0.1) for library in (wf, linear_model)]
        calls = [functools.partial(model.fit, X, y) for model in models]
        turns = [[timeit.timeit(call, number=5) / 5 for call in calls] for _ in range(60)]
        ours, theirs = np.min(turns, axis=0)
        np.testing.assert_allclose(models[0].predict(X), models[1].predict(X), rtol=1e-2)
        print_row(kind, round(ours * 1e6), round(theirs * 1e6), f"{theirs / ours:.2f}x", "1x")


def memory(options):
    X, y, _ = workload("tall")
    print_header("Peak memory, tall", "MB on top of X", "share of X", "target")
    for model in (wf.Lasso(0.01), wf.Ridge(), wf.LassoCV(), wf.ElasticNetCV(), wf.RidgeCV()):
        tracemalloc.start()
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(type(model).__name__, peak / 1e6, peak / X.nbytes, "under 0.5")


def main():
    cases = {case.__name__: case for case in (paths, limit, cv, ridge, small, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(cases))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--adelie-python", help="an interpreter with adelie, which needs NumPy 1")
    parser.add_argument("--patience", type=float, default=1.0, help="multiplies the time limits")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {list(cases)}")
    warnings.simplefilter("ignore", wf.ReliabilityWarning)
    chosen = options.cases or cases
    describe_machine("scikit-learn", *["celer", "skglm"] * ("paths" in chosen))
    warm_up = sparse.random(1000, 2000, 0.06, random_state=0)  # loads every kernel
    for X in (warm_up, warm_up.toarray()):
        wf.lasso_path(X, np.arange(1000.0), alphas=2, eps=0.9)
    for name in chosen:
        cases[name](options)
        print()


if __name__ == "__main__":
    main()
