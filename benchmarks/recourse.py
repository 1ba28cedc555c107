"""Recourse for declined applicants: a loop of counterfactuals, and the batch on one and all cores.

Usage: python benchmarks/recourse.py [rows]
"""

import sys
import time

from harness import describe_machine, print_header, print_row, real_table
from sklearn.ensemble import HistGradientBoostingClassifier

import whyfit as wf

LIMITS = wf.Constraints(
    fixed=["Age", "Marital", "Records"],
    relative={"Income": (1, 1.2), "Amount": (0.5, 1)},
    max_changes=3,
    keep_missing=True,
)


def timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def run(name, model, X, count):
    p = wf.Predictor(model, X, label="bad", threshold=0.08)
    rows = X[model.predict_proba(X)[:, 0] > 0.08][:count]
    wf.recourse(p, rows[:2])  # loads the kernels
    each = [rows[at : at + 1] for at in range(len(rows))]
    loop = timed(lambda: [wf.counterfactuals(p, row, constraints=LIMITS, n=1) for row in each])[1]
    with wf.settings(threads=1):
        alone, one = timed(lambda: wf.recourse(p, rows, constraints=LIMITS))
    shared, every = timed(lambda: wf.recourse(p, rows, constraints=LIMITS))
    assert list(map(repr, alone)) == list(map(repr, shared))
    proved = sum(found.provenance.exact for found in shared)
    print_row(name, len(rows), sum(map(bool, shared)), proved, loop, one, every)


if __name__ == "__main__":
    describe_machine("scikit-learn")
    X = real_table("modeldata/credit_data")
    y = X.pop("Status")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000
    print_header("Model", "Rows", "Answered", "Proved", "Loop, s", "One core, s", "All cores, s")
    run("100-tree booster", HistGradientBoostingClassifier(random_state=0).fit(X, y), X, count)
    run("fit_linear", wf.fit_linear(X, y), X, count)
