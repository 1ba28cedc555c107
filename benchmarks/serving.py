"""One request at a time: from a dict to reasons, beside each booster's own contributions.

    python benchmarks/serving.py [requests]

The models are fitted on three quarters of a credit table, and the requests are the other rows, each
sent once. The booster's own time is for path-dependent values of a one-row frame that is already
built, with no sentences. whyfit's values are interventional, against every training row.
"""

import pickle
import sys
import time
import warnings

import catboost
import numpy as np
import xgboost
from harness import describe_machine, print_header, print_row, real_table
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyfit as wf

TREES = 300
TEXTS = ["Home", "Marital", "Records", "Job"]
SLOW_REQUESTS = 100  # for the peers and plain shapley


def tables():
    X = real_table("modeldata/credit_data").sample(frac=1, random_state=0)
    y = (X.pop("Status") == "bad").to_numpy()
    X[TEXTS] = X[TEXTS].fillna("unknown")
    return X, X.astype(dict.fromkeys(TEXTS, "category")), y


def encoded(X, last):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    others = [name for name in X if name not in TEXTS]
    return make_pipeline(make_column_transformer((levels, TEXTS), (numbers, others)), last)


def lightgbms(model, row):
    return model.predict(row, pred_contrib=True)


def xgboosts(model, row):
    matrix = xgboost.DMatrix(row, enable_categorical=True)
    return model.get_booster().predict(matrix, pred_contribs=True)


def catboosts(model, row):
    return model.get_feature_importance(catboost.Pool(row, cat_features=TEXTS), type="ShapValues")


def pipelines(model, row):
    return lightgbms(model[-1], model[0].transform(row))


def workloads(texts, coded):
    """Each model's name, how to fit it, its table, and its library's own contributions."""
    quiet = {"cat_features": TEXTS, "verbose": 0, "allow_writing_files": False}
    lightgbm = {"n_estimators": TREES, "verbose": -1}
    xgb = xgboost.XGBClassifier(n_estimators=TREES, enable_categorical=True)
    one_hot = catboost.CatBoostClassifier(TREES, one_hot_max_size=10, **quiet)
    yield "LightGBM", LGBMClassifier(**lightgbm).fit, coded, lightgbms
    yield "XGBoost", xgb.fit, coded, xgboosts
    yield "CatBoost, one-hot", one_hot.fit, texts, catboosts
    yield "CatBoost, counters", catboost.CatBoostClassifier(TREES, **quiet).fit, texts, catboosts
    yield "Pipeline, LightGBM", encoded(texts, LGBMClassifier(**lightgbm)).fit, texts, pipelines
    yield "Pipeline, logistic", encoded(texts, LogisticRegression()).fit, texts, None
    yield "fit_linear", wf.fit_linear, texts, None
    yield "fit_additive", wf.fit_additive, texts, None


def milliseconds(call, requests):
    times = []
    for request in requests:
        before = time.perf_counter()
        call(request)
        times.append(time.perf_counter() - before)
    return 1e3 * np.array(times)


def measure(name, fit, X, y, own, count):
    split = len(X) * 3 // 4
    model, later = fit(X[:split], y[:split]), X[split:][:count]
    p, requests = wf.Predictor(model, X[:split]), later.to_dict("records")
    stored, before = pickle.dumps(wf.Explainer(p)), time.perf_counter()
    explain = pickle.loads(stored)
    loading = time.perf_counter() - before
    ours = milliseconds(lambda row: wf.reasons(explain(row)), requests)
    each = [explain(row) for row in requests]
    found, expected = np.vstack([why.values for why in each]), wf.shapley(p, later).values
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
    asked = sum(why.provenance.evaluations for why in each)
    plain = milliseconds(lambda row: wf.reasons(wf.shapley(p, row)), requests[:SLOW_REQUESTS])
    cells = [loading, ours[0], *np.quantile(ours, [0.5, 0.99]), asked, np.median(plain)]
    if own is None:
        return print_row(name, *cells, "", "", "")
    frames = [later[at : at + 1] for at in range(min(len(later), SLOW_REQUESTS))]
    theirs = np.quantile(milliseconds(lambda row: own(model, row), frames), [0.5, 0.99])
    return print_row(name, *cells, *theirs, theirs[0] / np.median(ours))


def main(count):
    warnings.simplefilter("ignore", wf.ReliabilityWarning)  # of the one unseen level
    describe_machine("lightgbm", "xgboost", "catboost", "scikit-learn")
    print(f"{TREES} trees, 13 columns, {count:,} requests; milliseconds, but for the load.\n")
    print_header(
        *("Model", "Load, s", "First", "Median", "99%", "Model calls", "Plain shapley"),
        *("Own median", "Own 99%", "Times faster"),
    )
    texts, coded, y = tables()
    for name, fit, X, own in workloads(texts, coded):
        measure(name, fit, X, y, own, count)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
