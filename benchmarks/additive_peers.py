"""interpret's EBM at its defaults and an early-stopped booster, on the tables of additive.py.

EBM takes minutes a table, so results are kept in benchmarks/.cache, by the peer's version. Run
this file to fill that, and delete the folder to measure again.
"""

import json
import sys
import time
from importlib import metadata
from pathlib import Path

from additive_tables import TABLES, held_out_loss, split
from threadpoolctl import threadpool_limits

# Two splits where EBM needs over three minutes for one.
SPLITS = dict.fromkeys(TABLES, 3) | dict.fromkeys(("ames", "jobs", "diamonds"), 2)
CACHE = Path(__file__).parent / ".cache"


def ebm(kind):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    if kind == "class":
        return ExplainableBoostingClassifier(n_jobs=1)
    objective = "poisson_deviance" if kind == "count" else "rmse"
    return ExplainableBoostingRegressor(objective=objective, n_jobs=1)


def booster(kind):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    options = {"max_iter": 1000, "learning_rate": 0.05, "early_stopping": True, "random_state": 0}
    if kind == "class":
        return HistGradientBoostingClassifier(**options)
    loss = "poisson" if kind == "count" else "squared_error"
    return HistGradientBoostingRegressor(loss=loss, **options)


PEERS = {"ebm": (ebm, "interpret-core"), "booster": (booster, "scikit-learn")}


def measured(peer, name, seed):
    """The held-out loss, and the fit's processor seconds on one thread."""
    make, package = PEERS[peer]
    path = CACHE / f"{peer}-{metadata.version(package)}-{name}-{seed}.json"
    if not path.exists():
        X, X_test, y, y_test = split(name, seed)
        if peer == "booster":
            texts = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
            X, X_test = X.astype(texts), X_test.astype(texts)
        model, start = make(TABLES[name][2]), time.process_time()
        with threadpool_limits(1):
            model.fit(X, y)
        seconds = time.process_time() - start
        CACHE.mkdir(exist_ok=True)
        path.write_text(json.dumps([held_out_loss(name, model, X_test, y_test), seconds]))
    return json.loads(path.read_text())


if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        for seed in range(SPLITS[name]):
            print(name, seed, *(measured(peer, name, seed) for peer in PEERS), flush=True)
