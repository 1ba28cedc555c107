"""fit_scorecard beside optbinning's Scorecard: held-out log loss and processor seconds.

optbinning runs twice: at its defaults, and like ours, with at most six bins, which may be as small
as 1% of the rows (its default is 5%), and gaps that get their own weight of evidence. Its
probabilities are those of its logistic regression, before any rounding. Everything runs on one
thread, after a first fit that is not timed. It needs `pip install optbinning`.
"""

import sys
import time

import numpy as np
from additive_tables import TABLES, split
from harness import describe_machine, geometric_mean, print_header, print_row
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import whyfit as wf

SPLITS, MAX_BINS = 3, 6


def ours(X, y):
    return wf.fit_scorecard(X, y, good=0, max_bins=MAX_BINS)


def peer(X, y, gaps=0, **binning):
    from optbinning import BinningProcess, Scorecard

    texts = list(X.select_dtypes(exclude="number"))
    card = Scorecard(
        BinningProcess(list(X), categorical_variables=texts, **binning),
        LogisticRegression(),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
    )
    return card.fit(X, y, metric_missing=gaps)


def peer_like_ours(X, y):
    return peer(X, y, "empirical", max_n_bins=MAX_BINS, min_prebin_size=0.01)


def measured(fit, name):
    """The mean held-out log loss and processor seconds over the splits."""
    results = []
    for seed in range(SPLITS):
        X, X_test, y, y_test = split(name, seed)
        start = time.process_time()
        card = fit(X, y)
        seconds = time.process_time() - start
        results.append((log_loss(y_test, card.predict_proba(X_test)), seconds))
    return np.mean(results, axis=0)


def has_two_classes(name):
    return TABLES[name][2] == "class" and split(name, 0)[2].max() == 1


def main(names):
    describe_machine("optbinning", "ortools", "scikit-learn")
    fits, results = (ours, peer, peer_like_ours), []
    X, _, y, _ = split("credit", 0)
    for fit in fits:
        fit(X, y)
    print_header(
        "table", "log loss", "optbinning", "like ours", "seconds", "optbinning", "like ours"
    )
    for name in names:
        with threadpool_limits(1):
            results.append(np.array([measured(fit, name) for fit in fits]).T)
        losses, seconds = results[-1]
        print_row(name, *(f"{loss:.4f}" for loss in losses), *seconds)
    ratios = np.array([own / own[:, :1] for own in results]).reshape(len(names), -1)
    print_row("geometric mean, over ours", *map(geometric_mean, ratios.T))


if __name__ == "__main__":
    with wf.settings(threads=1):
        main(sys.argv[1:] or list(filter(has_two_classes, TABLES)))
