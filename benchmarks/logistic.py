"""LogisticNetCV beside scikit-learn's LogisticRegressionCV with an L1 penalty, and fit_linear.

    python benchmarks/logistic.py [tall wide tables] [--peers newton older]

Both sides get the same five folds and the same ten penalties, which is scikit-learn's default
count. scikit-learn runs its folds on threads, once with the faster of its two Newton solvers for
L1 and once with the faster of its two older ones. On tall the older one gets a share of the rows
and its time is scaled up, marked with "*"; the losses and objectives of both sides are then those
on that share. liblinear penalises the intercept, so its held-out loss can differ either way; the
last column compares the two on one objective.
"""

import argparse
import functools
import warnings

import numpy as np
from harness import describe_machine, print_header, print_row, real_table, timed
from joblib import parallel_config
from least_squares import workload
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

import whyfit as wf

TARGET = 5
# Each peer's solvers, and its share of the rows. A Gram matrix of wide would take 800 MB a thread.
PEERS = {
    "tall": {
        "newton": (["newton-cd-gram", "newton-cd"], 1.0),
        "older": (["liblinear", "saga"], 0.2),
    },
    "wide": {"newton": (["newton-cd"], 1.0), "older": (["liblinear", "saga"], 1.0)},
}
FOLDS = StratifiedKFold(5)
TABLES = {
    "modeldata/penguins": "species",
    "modeldata/credit_data": "Status",
    "modeldata/ames": "Sale_Price",
    "modeldata/permeability_qsar": "permeability",
    "openintro/loans_full_schema": "interest_rate",
}


def grid(X, y, count):
    eps = 1e-2 if X.shape[1] > len(y) else 1e-3
    return np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, eps, count)


def ours(X, y, alphas):
    return wf.LogisticNetCV(l1_ratio=1.0, alphas=alphas, cv=FOLDS).fit(X, y)


def theirs(X, y, alphas, solver):
    # C multiplies a sum over rows, so it matches alpha on a training fold's share of them.
    strengths = 1 / (alphas * 0.8 * len(y))
    search = LogisticRegressionCV(
        Cs=strengths,
        l1_ratios=[1.0],
        solver=solver,
        cv=FOLDS,
        scoring="neg_log_loss",
        n_jobs=-1,
        random_state=0,
        use_legacy_attributes=False,
    )
    with parallel_config(backend="threading"):
        return search.fit(X, y)


def faster_solver(X, y, alphas, solvers):
    """By one fit each, in the middle of the grid."""
    strength = 1 / (np.median(alphas) * len(y))

    def seconds(solver):
        model = LogisticRegression(C=strength, l1_ratio=1.0, solver=solver, random_state=0)
        return timed(lambda: model.fit(X, y), repeats=1)[0]

    return min(solvers, key=seconds) if len(solvers) > 1 else solvers[0]


def objective(model, X, y, alpha):
    return log_loss(y, model.predict_proba(X)) + alpha * np.abs(model.coef_).sum()


def compare(name, solvers, share):
    X, latent, _ = workload(name)
    y = (latent > 0).astype(int)
    alphas, some = grid(X, y, 10), slice(round(share * len(y)))
    ours(X[:100], y[:100], alphas[:3])
    our_seconds, model = timed(lambda: ours(X, y, alphas))
    fine_seconds, _ = timed(lambda: ours(X, y, grid(X, y, 100)), repeats=1)
    X, y = X[some], y[some]
    solver = faster_solver(X, y, alphas, solvers)
    their_seconds, peer = timed(lambda: theirs(X, y, alphas, solver), repeats=1)
    their_seconds /= share
    model = model if share == 1 else ours(X, y, alphas)
    # The peer's refit keeps its C, which on all the rows is this alpha.
    alpha = 1 / (peer.C_ * len(y))
    same = wf.LogisticNet(alpha, l1_ratio=1.0).fit(X, y)
    excess = objective(peer, X, y, alpha) - objective(same, X, y, alpha)
    assert excess >= -same.dual_gap_ - 1e-12, "the duality gap is not a bound"
    ratio = their_seconds / our_seconds
    print_row(
        name,
        our_seconds,
        f"{their_seconds:.3g}{'*' * (share < 1)} ({solver})",
        f"{ratio:.1f}x",
        f"{TARGET}x {'met' if ratio >= TARGET else 'missed'}",
        fine_seconds,
        f"{model.loss_path_.mean(axis=1).min():.5f}",
        f"{-peer.scores_.mean(axis=0).max():.5f}",
        f"{excess:.1e}",
    )


def tables():
    print_header("fit_linear on", "Rows", "Columns", "Seconds", "Columns kept")
    for name, target in TABLES.items():
        table = real_table(name)
        X = table.drop(columns=target)
        seconds, model = timed(functools.partial(wf.fit_linear, X, table[target]), repeats=2)
        print_row(f"{name}, {target}", *X.shape, seconds, model.n_nonzero_)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*PEERS, "tables"])
    parser.add_argument("--peers", nargs="+", choices=PEERS["tall"], default=[*PEERS["tall"]])
    options = parser.parse_args()
    cases = options.cases
    warnings.simplefilter("ignore")
    describe_machine("scikit-learn")
    if names := [name for name in PEERS if name in cases]:
        print_header(
            "Workload",
            "whyfit (s)",
            "scikit-learn (s)",
            "Ratio",
            "Target",
            "whyfit, 100 alphas (s)",
            "Held-out loss, whyfit",
            "Held-out loss, scikit-learn",
            "scikit-learn's objective above whyfit's",
        )
        for name in names:
            for peer in options.peers:
                compare(name, *PEERS[name][peer])
        print()
    if "tables" in cases:
        tables()


if __name__ == "__main__":
    main()
