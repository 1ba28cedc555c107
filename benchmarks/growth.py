"""Time and peak memory of every public function, and at ten times the rows or the columns.

    python benchmarks/growth.py [NAME ...]

The usual table has 5,000 rows and 20 columns, with text and gaps. Ten times the rows means ten
times the reference rows and ten times the rows to explain, both at once. Everything runs on one
thread, and times are CPU seconds. This needs Linux.
"""

import functools
import sys
import tempfile
import time
import warnings
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import whyfit as wf

ROWS, COLUMNS = 5_000, 20
SIZES = ((ROWS, COLUMNS), (10 * ROWS, COLUMNS), (ROWS, 10 * COLUMNS))


class Workload:
    def __init__(self, rows, columns):
        rng = np.random.default_rng(0)
        self.numbers = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
        self.weights = rng.normal(size=columns) / np.sqrt(1 + np.arange(columns))
        self.y = self.formula(self.numbers) + rng.normal(size=rows)
        self.classes = self.y > np.median(self.y)
        self.X = pd.DataFrame(self.numbers).add_prefix("x")
        for name in self.X.columns[9::10]:
            self.X[name] = pd.qcut(self.X[name], 5, labels=list("abcde"))
        for name in self.X.columns[4::10]:
            self.X[name] = self.X[name].mask(rng.random(rows) < 0.1)
        booster = HistGradientBoostingRegressor(max_iter=50, max_depth=4, early_stopping=False)
        self.booster = booster.fit(self.X, self.y)
        network = MLPRegressor(hidden_layer_sizes=[32], max_iter=2, random_state=0)
        self.network = network.fit(self.numbers, self.y)
        self.table_model = wf.fit_linear(self.X, self.y)
        self.why = wf.shapley(self.trees, self.X, removal="tree_path")
        self.goal = (np.quantile(self.y, 0.8), None)
        self.low = [int(np.argsort(self.y)[rows // 3])]
        # The usual table has 10 rows explained by sampling, and 100 by what is quicker.
        self.few, self.some = slice(rows // 500), slice(rows // 50)

    def formula(self, x):
        return x @ self.weights + x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2])

    @property
    def trees(self):
        return wf.Predictor(self.booster, self.X)

    @property
    def box(self):
        return wf.Predictor(self.formula, self.numbers)

    @property
    def linear(self):
        return wf.Predictor(self.table_model, self.X)

    @property
    def ridge(self):
        return wf.Predictor(wf.Ridge().fit(self.numbers, self.y), self.numbers)


def saved_and_loaded(result):
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder, "result.json"))
        return wf.load(Path(folder, "result.json"))


def fitting(name):
    return lambda w: getattr(wf, name)().fit(w.numbers, w.classes if "Log" in name else w.y)


ESTIMATORS = ("Ridge", "Lasso", "ElasticNet", "LogisticNet")
CALLS = {
    "Predictor": lambda w: w.trees.predict(w.X),
    **{name + cv: fitting(name + cv) for name in ESTIMATORS for cv in ("", "CV")},
    "lasso_path": lambda w: wf.lasso_path(w.numbers, w.y),
    "enet_path": lambda w: wf.enet_path(w.numbers, w.y),
    "fit_linear": lambda w: wf.fit_linear(w.X, w.y),
    "fit_linear, classes": lambda w: wf.fit_linear(w.X, w.classes),
    "GLMNetCV": lambda w: wf.GLMNetCV().fit(w.numbers, w.classes),
    "fit_additive": lambda w: wf.fit_additive(w.X, w.y),
    "fit_scorecard": lambda w: wf.fit_scorecard(w.X, w.classes, good=w.classes[0]),
    "shapley, trees": lambda w: wf.shapley(w.trees, w.X),
    "shapley, linear": lambda w: wf.shapley(w.linear, w.X),
    "shapley, black box": lambda w: wf.shapley(w.box, w.numbers[w.few]),
    "shapley, conditional": lambda w: wf.shapley(
        w.box, w.numbers[w.few], removal="conditional", budget=512
    ),
    "interactions, trees": lambda w: wf.interactions(w.trees, w.X[w.some]),
    "integrated_gradients": lambda w: wf.integrated_gradients(
        wf.Predictor(w.network, w.numbers), w.numbers[w.few]
    ),
    "lime, trees": lambda w: wf.lime(w.trees, w.X[w.some]),
    "lime, black box": lambda w: wf.lime(w.box, w.numbers[w.few]),
    "permutation_importance, trees": lambda w: wf.permutation_importance(w.trees, w.X, w.y),
    "permutation_importance, black box": lambda w: wf.permutation_importance(w.box, w.numbers, w.y),
    "pimp": lambda w: wf.pimp(w.ridge, w.numbers, w.y, n_refits=19),
    "loco": lambda w: wf.loco(w.ridge, w.numbers, w.y),
    "sobol": lambda w: wf.sobol(w.box),
    "model_importance": lambda w: wf.model_importance(w.trees),
    "h_statistic, trees": lambda w: wf.h_statistic(w.trees, pairwise=True),
    "h_statistic, black box": lambda w: wf.h_statistic(w.box),
    "partial_dependence, trees": lambda w: wf.partial_dependence(w.trees, "x0"),
    "partial_dependence, black box": lambda w: wf.partial_dependence(w.box, "x0"),
    "ale": lambda w: wf.ale(w.trees, "x0"),
    "decompose, trees": lambda w: wf.decompose(w.trees, w.X[w.some]),
    "surrogate, tree": lambda w: wf.surrogate(w.trees),
    "surrogate, rules": lambda w: wf.surrogate(w.trees, kind="rules"),
    "surrogate, linear": lambda w: wf.surrogate(w.trees, kind="linear"),
    "anchor": lambda w: wf.anchor(w.trees, w.X.iloc[w.low], goal=(None, w.goal[0])),
    "counterfactuals, trees": lambda w: wf.counterfactuals(w.trees, w.X.iloc[w.low], goal=w.goal),
    "counterfactuals, linear": lambda w: wf.counterfactuals(w.linear, w.X.iloc[w.low], goal=w.goal),
    "counterfactuals, black box": lambda w: wf.counterfactuals(
        w.box, w.numbers[w.low], goal=w.goal
    ),
    "adversarial_examples": lambda w: wf.adversarial_examples(w.trees, w.X[w.few], goal=w.goal),
    "similar": lambda w: wf.similar(w.trees, w.X.iloc[w.low]),
    "prototypes": lambda w: wf.prototypes(w.X),
    "influence": lambda w: wf.influence(w.ridge, w.numbers, w.y),
    "reasons": lambda w: wf.reasons(w.why),
    "Explainer": lambda w: wf.Explainer(w.trees)(w.X[w.few]),
    "performance": lambda w: wf.performance(w.trees, w.X, w.y, by="x0"),
    "weak_spots": lambda w: wf.weak_spots(w.trees, w.X, w.y),
    "sage": lambda w: wf.sage(w.trees, w.X, w.y),
    "drift": lambda w: wf.drift(w.trees, w.X[: len(w.y) // 2], w.X[len(w.y) // 2 :]),
    "audit": lambda w: wf.audit(w.trees, w.X, w.y, protected=["x9"]),
    "report": lambda w: wf.report(w.trees, w.X[: len(w.y) // 5], w.y[: len(w.y) // 5]),
    "load": lambda w: saved_and_loaded(w.why),
}


def measured(call):
    """(CPU seconds, peak MB on top of what the process held before)."""
    before, started = harness.reset_peak_memory(), time.process_time()
    call()
    return time.process_time() - started, (harness.resident_bytes("VmHWM") - before) / 1e6


def main(names):
    warnings.simplefilter("ignore")
    harness.describe_machine("scikit-learn", "numba")
    small, *workloads = (Workload(*size) for size in ((1_000, 10), *SIZES))
    harness.print_header(
        "Call", "Usual, s", "10x rows", "10x columns", "Usual, MB", "Rows", "Columns"
    )
    for name, call in CALLS.items():
        if not names or name.partition(",")[0] in names:
            call(small)  # loads the kernels
            seconds, peaks = zip(
                *(measured(functools.partial(call, w)) for w in workloads), strict=True
            )
            harness.print_row(name, *(float(f"{s:.2g}") for s in seconds), *map(round, peaks))


if __name__ == "__main__":
    with threadpool_limits(1), wf.settings(threads=1):
        main(sys.argv[1:])
