"""Permutation importance against scikit-learn: all features, 5 repeats, mean squared error.

Usage: python benchmarks/importance.py [CASE ...]

The two libraries draw different shuffles, so their results are compared in two ways. "Gap" is the
median difference between them, in standard errors of the shuffles. "Error" is the largest
difference, as a share of the largest importance, from the model's own predict on whyfit's shuffles.
"""

import functools
import sys
import warnings

import numpy as np
from harness import describe_machine, print_header, print_row, real_table, timed, tree_workload
from sklearn import inspection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyfit as wf
from whyfit._importance.shuffling import shuffles

REPEATS = 5
ROWS = 10_000


class Hidden(RegressorMixin, BaseEstimator):
    """A model whose insides cannot be read."""

    def __init__(self, call):
        self.call = call

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.call(X)


@functools.cache
def trees(name):
    model, X, _ = tree_workload(name)
    if name == "lgb":
        y = np.log(real_table("ggplot2/diamonds")["price"].to_numpy())
    else:
        y = real_table("modeldata/Chicago")["ridership"].to_numpy()
    return model, X[:ROWS], y[:ROWS]


def hidden(model, X, y):
    return Hidden(model.predict), X, y


def network():
    _, X, y = trees("xgb")
    model = make_pipeline(StandardScaler(), MLPRegressor(max_iter=20, random_state=0))
    return model.fit(X, y), X, y


def pipeline():
    table = real_table("ggplot2/diamonds").sample(ROWS, random_state=0)
    X, y = table.drop(columns="price"), np.log(table["price"].to_numpy())
    coded = (OneHotEncoder(), ["cut", "color", "clarity"])
    steps = make_column_transformer(coded, remainder=StandardScaler())
    return make_pipeline(steps, Ridge()).fit(X, y), X, y


# name: (the model and its rows, how many times faster than scikit-learn it should be)
CASES = {
    "xgb": (lambda: trees("xgb"), 3),
    "lgb": (lambda: trees("lgb"), None),
    "forest": (lambda: trees("forest"), None),
    "xgb-black-box": (lambda: hidden(*trees("xgb")), 1),
    "network": (network, 1),
    "linear-pipeline": (pipeline, None),
    "pipeline-black-box": (lambda: hidden(*pipeline()), 1),
}


def by_predict(model, X, y, column):
    """One column's importance, through the model's own predict on whyfit's shuffles."""
    losses = []
    for donors in shuffles(np.zeros(len(y), int), REPEATS, 0):
        shuffled = X.copy()
        if isinstance(X, np.ndarray):
            shuffled[:, column] = X[donors, column]
        else:
            shuffled.isetitem(column, X.iloc[donors, column].array)
        losses.append(np.mean((model.predict(shuffled) - y) ** 2))
    return np.mean(losses) - np.mean((model.predict(X) - y) ** 2)


def run(name):
    make, target = CASES[name]
    model, X, y = make()

    def ours():
        return wf.permutation_importance(wf.Predictor(model, X), X, y, n_repeats=REPEATS)

    def theirs():
        return inspection.permutation_importance(
            model, X, y, scoring="neg_mean_squared_error", n_repeats=REPEATS, random_state=0
        )

    wf.permutation_importance(wf.Predictor(model, X), X[:50], y[:50])  # loads the kernels
    (our_time, result), (their_time, peer) = timed(ours), timed(theirs)
    noise = peer.importances.std(axis=1, ddof=1) * np.sqrt(2 / REPEATS)
    gap = np.abs(result.values - peer.importances_mean)[noise > 0] / noise[noise > 0]
    checked = np.argsort(-result.values)[:: max(1, X.shape[1] // 8)]
    exact = np.array([by_predict(model, X, y, column) for column in checked])
    error = np.abs(result.values[checked] - exact).max() / exact.max()
    if error > 1e-5:
        raise SystemExit(f"{name}: whyfit misses the model's own predict by {error:.3g}")
    size, goal = f"{X.shape[0]:,} x {X.shape[1]}", f"{target}x" if target else "-"
    ratio = f"{their_time / our_time:.3g}x"
    print_row(name, size, our_time, their_time, ratio, goal, float(np.median(gap)), float(error))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the models are scored on their training rows
    describe_machine("scikit-learn", "xgboost", "lightgbm")
    print_header(
        "case", "table", "whyfit (s)", "scikit-learn (s)", "ratio", "target", "gap", "error"
    )
    for case in sys.argv[1:] or CASES:
        run(case)
