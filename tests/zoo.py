"""63 small, deliberately awkward tree models, each on six columns. `offset_zoo` has more.

The first N_EXPLAIN rows of a case are to be explained, and the next N_BACKGROUND are the
background. Ties with a threshold, unseen categories and infinities are placed there. `raw` is the
library's own additive output: a margin, a prediction, class probabilities or a path length.
"""

import functools
import json
import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

N, D, TREES, N_EXPLAIN, N_BACKGROUND = 300, 6, 10, 12, 10
HEAD = N_EXPLAIN + N_BACKGROUND


class Case(NamedTuple):
    model: Any
    X: Any  # a float64 array or a pandas frame
    raw: Any

    @property
    def rows(self):
        return self.X[:N_EXPLAIN]

    @property
    def background(self):
        return self.X[N_EXPLAIN:HEAD]


def tables():
    """Plain numbers, the same with gaps, with category codes and as a frame, and two targets."""
    r = np.random.default_rng(0)
    X = r.normal(size=(N, D)).astype(np.float32).astype(float)  # exact in float32
    c = r.integers(0, 8, size=(N, 2))
    y = 2 * X[:, 0] + X[:, 1] * X[:, 3] + np.sin(2 * X[:, 5]) + 0.3 * r.normal(size=N)
    yc = y + np.array([3, -2, 1, -3, 2, -1, 4, 0])[c[:, 0]] + 2 * (c[:, 1] % 2)
    Xn = np.where(r.random(X.shape) < 0.2, np.nan, X)
    Xc = X.copy()
    Xc[:, [2, 4]] = c
    F = pd.DataFrame(X, columns=list("abcdef"))
    F["c"] = pd.Categorical.from_codes(c[:, 0], list("pqrstuvw"))
    F["e"] = pd.Categorical.from_codes(c[:, 1], [10, 20, 30, 40, 50, 60, 70, 80])
    return r, X, y, Xn, Xc, F, yc


def _with(X, column, value):
    """X with `value` in every third of the leading rows of one column."""
    X = X.copy()
    X[:HEAD:3, column] = value
    return X


def _recoded(F):
    """The same values, with the category lists in reverse order."""
    return F.assign(
        **{k: F[k].cat.reorder_categories(list(F[k].cat.categories)[::-1]) for k in "ce"}
    )


def _near(X, splits):
    """Leading rows on, and one float64 step either side of, the given (feature, threshold)s."""
    X = X.copy()
    for i in range(HEAD):
        for j in range(D):
            ts = [t for f, t in splits if f == j]
            if ts:
                t = float(ts[(i // 3) % len(ts)])
                X[i, j] = (t, np.nextafter(t, np.inf), np.nextafter(t, -np.inf))[i % 3]
    return X


def _path_length(m):
    n = m.max_samples_
    c = 2 * (math.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return lambda X: -np.log2(-m.score_samples(X)) * c


def _sklearn():
    from sklearn import ensemble as E
    from sklearn import tree as T
    from sklearn.linear_model import LinearRegression

    r, X, y, Xn, Xc, F, yc = tables()
    y2, y3 = (y > 0.7).astype(int), np.digitize(y, [-1, 1.5])
    k = {"max_depth": 4, "random_state": 0}
    e = dict(n_estimators=TREES, **k)
    h = dict(max_iter=TREES, min_samples_leaf=5, **k)

    m = T.DecisionTreeRegressor(**k).fit(X, y)
    yield "sk-tree", m, X, m.predict
    yield (
        "sk-tree-ties",
        m,
        _near(X, list(zip(m.tree_.feature, m.tree_.threshold, strict=True))),
        m.predict,
    )
    m = T.DecisionTreeClassifier(**k).fit(Xn, y3)
    yield "sk-tree-nan-3class", m, Xn, m.predict_proba
    m = E.RandomForestClassifier(**e).fit(Xn, y2, sample_weight=r.uniform(0.1, 3, N))
    yield "sk-rf-nan-weights", m, Xn, m.predict_proba
    m = E.ExtraTreesRegressor(**e).fit(X, np.c_[y, yc])
    yield "sk-extra-2output", m, X, m.predict
    if "categorical_features" in T.DecisionTreeRegressor().get_params():  # 1.10 and later
        m = T.DecisionTreeRegressor(categorical_features=[2, 4], **k).fit(Xc, yc)
        yield "sk-tree-cat", m, Xc, m.predict
    if "categorical_features" in E.ExtraTreesRegressor().get_params():
        m = E.RandomForestRegressor(categorical_features=[2, 4], **e).fit(Xc, yc)
        yield "sk-rf-cat", m, Xc, m.predict
        m = E.ExtraTreesRegressor(categorical_features=[2, 4], **e).fit(Xc, yc)
        yield "sk-extra-cat-hash", m, Xc, m.predict
    m = E.GradientBoostingRegressor(loss="huber", subsample=0.7, **e).fit(X, y)
    yield "sk-gb-huber", m, X, m.predict
    m = E.GradientBoostingClassifier(**e).fit(X, y2)
    yield "sk-gb-binary", m, X, m.decision_function
    m = E.GradientBoostingClassifier(loss="exponential", **e).fit(X, y2)
    yield "sk-gb-exponential", m, X, m.decision_function
    m = E.GradientBoostingClassifier(**e).fit(X, y3)
    yield "sk-gb-3class", m, X, m.decision_function
    m = E.GradientBoostingRegressor(init=LinearRegression(), **e).fit(X, y)
    yield "sk-gb-linear-init", m, X, m.predict  # not piecewise constant: refusing is right
    m = E.HistGradientBoostingClassifier(**h).fit(Xn, y3)
    yield "sk-hgb-nan-3class", m, Xn, m.decision_function
    m = E.HistGradientBoostingRegressor(loss="poisson", **h).fit(X, np.exp(y / 3))
    yield "sk-hgb-poisson", m, X, lambda Z, m=m: np.log(m.predict(Z))
    m = E.HistGradientBoostingRegressor(**h).fit(X, y)
    ties = [
        (n["feature_idx"], n["num_threshold"])
        for n in m._predictors[0][0].nodes
        if not n["is_leaf"]
    ]
    yield "sk-hgb-ties", m, _near(X, ties), m.predict
    m = E.HistGradientBoostingRegressor(categorical_features=[2, 4], **h).fit(Xc, yc)
    yield "sk-hgb-cat", m, Xc, m.predict
    yield "sk-hgb-cat-unseen", m, _with(Xc, 2, 99), m.predict
    m = E.HistGradientBoostingRegressor(**h).fit(F, yc)
    yield "sk-hgb-cat-frame", m, F, m.predict
    m = E.IsolationForest(n_estimators=TREES, max_samples=64, random_state=0).fit(X)
    yield "sk-iforest", m, X, _path_length(m)
    m = E.IsolationForest(n_estimators=TREES, max_samples=64, max_features=4, random_state=0).fit(
        Xn
    )
    yield "sk-iforest-subset-nan", m, Xn, _path_length(m)


def _xgboost():
    from xgboost import XGBClassifier as C
    from xgboost import XGBRegressor as R

    _, X, y, Xn, Xc, F, yc = tables()
    y2, y3 = (y > 0.7).astype(int), np.digitize(y, [-1, 1.5])
    k = {"n_estimators": TREES, "max_depth": 4, "n_jobs": 1, "random_state": 0}

    def named(name, m, Z):
        return "xgb-" + name, m, Z, lambda Z: m.predict(Z, output_margin=True)

    m = R(**k).fit(X, y)
    yield named("reg", m, X)
    t = json.loads(m.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"][
        "trees"
    ][0]
    ties = [
        (f, np.float32(v))
        for f, v, left in zip(
            t["split_indices"], t["split_conditions"], t["left_children"], strict=True
        )
        if left >= 0
    ]
    yield named("ties", m, _near(X, ties))
    yield named("binary-nan", C(**k).fit(Xn, y2), Xn)
    yield named("3class", C(**k).fit(X, y3), X)
    yield named("poisson", R(objective="count:poisson", **k).fit(X, np.exp(y / 3 + 1)), X)
    Xs = np.nan_to_num(Xn, nan=-999.0)
    yield named("missing=-999", R(missing=-999.0, **k).fit(Xs, y + 4 * np.isnan(Xn[:, 0])), Xs)
    yield named("dart", R(booster="dart", rate_drop=0.5, **k).fit(X, y), X)
    yield named(
        "forest-3class",
        C(num_parallel_tree=3, subsample=0.7, **{**k, "n_estimators": 2}).fit(X, y3),
        X,
    )
    m = R(early_stopping_rounds=3, learning_rate=1.0, **{**k, "n_estimators": 30})
    yield named(
        "early-stop", m.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False), X
    )
    yield named("vector-leaf", R(multi_strategy="multi_output_tree", **k).fit(X, np.c_[y, yc]), X)
    m = R(enable_categorical=True, **k).fit(F, yc)
    yield named("cat-frame", m, F)
    yield named("cat-recoded", m, _recoded(F))
    yield named(
        "cat-codes", R(enable_categorical=True, feature_types=list("qqcqcq"), **k).fit(Xc, yc), Xc
    )


def _lightgbm():
    import lightgbm
    from lightgbm import LGBMClassifier as C
    from lightgbm import LGBMRegressor as R

    _, X, y, Xn, Xc, F, yc = tables()
    y2, y3 = (y > 0.7).astype(int), np.digitize(y, [-1, 1.5])
    k = {
        "n_estimators": TREES,
        "max_depth": 4,
        "min_child_samples": 5,
        "n_jobs": 1,
        "verbose": -1,
        "random_state": 0,
    }
    cat = dict(min_data_per_group=5, cat_smooth=1, **k)

    def named(name, m, Z):
        return "lgb-" + name, m, Z, lambda Z: m.predict(Z, raw_score=True)

    def splits(n):
        if "split_feature" not in n:
            return []
        return [
            (n["split_feature"], n["threshold"]),
            *splits(n["left_child"]),
            *splits(n["right_child"]),
        ]

    m = R(**k).fit(X, y)
    yield named("reg", m, X)
    yield named(
        "ties", m, _near(X, splits(m.booster_.dump_model()["tree_info"][0]["tree_structure"]))
    )
    yield named("nan-only-at-predict", m, Xn)
    yield named("inf", m, _with(_with(X, 0, np.inf), 5, -np.inf))
    yield named("binary-nan", C(**k).fit(Xn, y2), Xn)
    yield named("3class", C(**k).fit(X, y3), X)
    Xz = np.nan_to_num(Xn)
    yield named(
        "zero-as-missing", R(zero_as_missing=True, **k).fit(Xz, y + 4 * np.isnan(Xn[:, 0])), Xz
    )
    yield named("dart", R(boosting_type="dart", drop_rate=0.5, skip_drop=0, **k).fit(X, y), X)
    m = R(boosting_type="rf", subsample=0.7, subsample_freq=1, **k).fit(X, y)
    yield "lgb-rf", m, X, m.predict  # the mean of the trees; raw_score=True gives their sum
    m = R(learning_rate=1.0, **{**k, "n_estimators": 30})
    m.fit(
        X[:200],
        y[:200],
        eval_set=[(X[200:], y[200:])],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
    )
    yield named("early-stop", m, X)
    yield named("linear-tree", R(linear_tree=True, **k).fit(X, y), X)  # refusing is right
    m = R(**cat).fit(Xc, yc, categorical_feature=[2, 4])
    yield named("cat-codes", m, Xc)
    yield named("cat-unseen-nan", m, _with(_with(Xc, 2, 99), 4, np.nan))
    Xw = Xc * [1, 1, 20, 1, 1, 1]
    yield named("cat-codes-to-140", R(**cat).fit(Xw, yc, categorical_feature=[2, 4]), Xw)
    m = R(**cat).fit(F, yc)
    yield named("cat-frame", m, F)
    yield named("cat-recoded", m, _recoded(F))


def _catboost():
    from catboost import CatBoostClassifier as C
    from catboost import CatBoostRegressor as R

    _, X, y, Xn, _Xc, F, yc = tables()
    y2, y3 = (y > 0.7).astype(int), np.digitize(y, [-1, 1.5])
    k = {
        "iterations": TREES,
        "depth": 4,
        "learning_rate": 0.3,
        "thread_count": 1,
        "verbose": 0,
        "allow_writing_files": False,
    }

    def named(name, m, Z):
        return (
            "cat-" + name,
            m,
            Z,
            lambda Z: m.predict(Z, prediction_type="RawFormulaVal", thread_count=1),
        )

    m = R(**k).fit(X, y + 5)
    yield named("reg", m, X)
    yield named("ties", m, _near(X, [(f, t) for f, ts in m.get_borders().items() for t in ts]))
    yield named("binary-nan-min", C(**k).fit(Xn, y2), Xn)
    yield named("nan-max", R(nan_mode="Max", **k).fit(Xn, y), Xn)
    yield named("3class", C(**k).fit(X, y3), X)
    yield named("depthwise", R(grow_policy="Depthwise", **k).fit(X, y), X)
    m = R(**k).fit(X, y)
    m.set_scale_and_bias(0.5, 3.0)
    yield named("scale-bias", m, X)
    yield named("one-hot", R(cat_features=["c", "e"], one_hot_max_size=10, **k).fit(F, yc), F)
    yield named("ctr", R(cat_features=["c", "e"], **k).fit(F, yc), F)


def _additive():
    """whyfit's own model, whose terms are read as trees."""
    import whyfit as wf

    _, X, y, Xn, _Xc, F, yc = tables()
    m = wf.fit_additive(X, y, pairs=[(1, 3)])
    cuts = [(axis.position, cut) for axis in m._fitted().axes for cut in axis.cuts[::30]]
    yield "add-ties", m, _near(X, cuts), m.predict
    Xs = _with(Xn, 1, -7)
    Xs[HEAD::6, 1], Xs[1::7, 3] = -7, 0.25
    target = y + 3 * (Xs[:, 1] == -7) - 3 * (Xs[:, 3] == 0.25) > 0.7
    m = wf.fit_additive(Xs, target, special={1: [-7], 3: [0.25]}, pairs=[(1, 3)], monotone={0: 1})
    yield "add-binary-codes", m, Xs, m.decision_function
    m = wf.fit_additive(F, np.digitize(yc, [-1, 2.5]), task="classification", pairs=[("a", "c")])
    yield "add-3class-frame", m, _recoded(F), m.decision_function
    m = wf.fit_additive(F, np.exp(yc / 3), family="poisson", offset="b", pairs=[("c", "e")])
    yield "add-poisson-offset", m, F, lambda Z, m=m: np.log(m.predict(Z))


FAMILIES = {"add": _additive, "sk": _sklearn, "xgb": _xgboost, "lgb": _lightgbm, "cat": _catboost}
# Listed by name, so that collecting tests fits nothing.
NAMES = [
    "sk-tree", "sk-tree-ties", "sk-tree-nan-3class", "sk-rf-nan-weights", "sk-extra-2output",
    "sk-tree-cat", "sk-rf-cat", "sk-extra-cat-hash", "sk-gb-huber", "sk-gb-binary",
    "sk-gb-exponential", "sk-gb-3class", "sk-gb-linear-init", "sk-hgb-nan-3class",
    "sk-hgb-poisson", "sk-hgb-ties", "sk-hgb-cat", "sk-hgb-cat-unseen", "sk-hgb-cat-frame",
    "sk-iforest", "sk-iforest-subset-nan", "xgb-reg", "xgb-ties", "xgb-binary-nan", "xgb-3class",
    "xgb-poisson", "xgb-missing=-999", "xgb-dart", "xgb-forest-3class", "xgb-early-stop",
    "xgb-vector-leaf", "xgb-cat-frame", "xgb-cat-recoded", "xgb-cat-codes", "lgb-reg", "lgb-ties",
    "lgb-nan-only-at-predict", "lgb-inf", "lgb-binary-nan", "lgb-3class", "lgb-zero-as-missing",
    "lgb-dart", "lgb-rf", "lgb-early-stop", "lgb-linear-tree", "lgb-cat-codes",
    "lgb-cat-unseen-nan", "lgb-cat-codes-to-140", "lgb-cat-frame", "lgb-cat-recoded", "cat-reg",
    "cat-ties", "cat-binary-nan-min", "cat-nan-max", "cat-3class", "cat-depthwise",
    "cat-scale-bias", "cat-one-hot", "cat-ctr", "add-ties", "add-binary-codes", "add-3class-frame",
    "add-poisson-offset",
]  # fmt: skip
NOT_TREES = ("sk-gb-linear-init", "lgb-linear-tree")  # these must go to the black box
NEED_NEWEST = ("sk-tree-cat", "sk-rf-cat", "sk-extra-cat-hash")  # scikit-learn 1.10


@functools.cache
def family(prefix):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {name: Case(*case) for name, *case in FAMILIES[prefix]()}


def case(name):
    cases = family(name.partition("-")[0])
    if name in NEED_NEWEST and name not in cases:
        pytest.skip("this scikit-learn has no categorical trees")
    return cases[name]
