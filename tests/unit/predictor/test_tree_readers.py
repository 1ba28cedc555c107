"""What is read from a tree model gives the library's own answers, on mixed rows and in any unit."""

import json
import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
import zoo
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, tree
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.readers import catboost_trees, lightgbm_trees, scikit_trees
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Unreadable

_, X, Y, GAPS, CODES, FRAME, Y_FRAME = zoo.tables()
TWO, THREE = (Y > 0.7).astype(int), np.digitize(Y, [-1, 1.5])
POSITIVE, SHARE = np.exp(Y / 3), 1 / (1 + np.exp(-Y))
XGB = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1}
LGB = {**XGB, "min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1, "verbose": -1}
CAT = {"iterations": 6, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}


def mixed(values, count=600):
    picks = np.random.default_rng(0).integers(0, len(values), (count, values.shape[1]))
    return np.take_along_axis(values, picks, axis=0)


def links_read(p):
    """The link in each of the units that can be read, once each has reproduced the model."""
    links = {}
    for units in bind(p).adapter.available_units:
        for label in p.labels or [None]:
            model = bind(p.replace(units=units, label=label))
            try:
                trees = model.read_structure("tree")
            except Unreadable as reason:
                assert reason.expected, reason
                continue
            rows = np.vstack([mixed(model.data[: zoo.HEAD], 200), mixed(model.data, 200)])
            theirs = model.verify(trees, rows)
            np.testing.assert_allclose(trees.predict(rows), theirs, rtol=1e-5, atol=1e-5)
            assert len(trees.trees.base) == 1 or trees.link.name.startswith("softmax")
            links[units] = trees.link.name
    return links


PLAIN = {"prediction": "identity", "raw": "identity"}
LOG = {"prediction": "exp", "raw": "identity"}
LOGISTIC = {"prediction": "sigmoid", "raw": "identity"}
BINARY = {"probability": "sigmoid", "log_odds": "identity", "raw": "identity"}
SOFTMAX = {"probability": "softmax", "log_odds": "softmax_logit", "raw": "identity"}
RAW = {"raw": "identity"}
VOTES = ("sk-tree-nan-3class", "sk-rf-nan-weights")  # whose log-odds can be infinite


@pytest.mark.parametrize("name", [n for n in zoo.NAMES if n not in (*zoo.NOT_TREES, *VOTES)])
def test_the_zoo_is_read_in_every_unit(name):
    case = zoo.case(name)
    p = pickle.loads(pickle.dumps(wf.Predictor(case.model, case.X)))
    kinds = {"3class": SOFTMAX, "binary": BINARY, "exponential": BINARY, "poisson": LOG}
    expected = next((links for word, links in kinds.items() if word in name), PLAIN)
    assert links_read(p) == (RAW if "iforest" in name else expected)


def test_a_forest_s_log_odds_are_the_logit_of_its_trees():
    noisy = np.random.default_rng(0).integers(0, 3, len(X))
    forest = ensemble.RandomForestClassifier(5, min_samples_leaf=40, random_state=0).fit(X, noisy)
    assert links_read(wf.Predictor(forest, X)) == {"probability": "identity", "log_odds": "logit"}


def native_xgboost(objective, y, data=GAPS, **options):
    matrix = xgboost.DMatrix(data, y, enable_categorical=True)
    return xgboost.train({"objective": objective, "max_depth": 3, **options}, matrix, 5)


def native_lightgbm(objective, y, data=GAPS, **options):
    options = {"objective": objective, "verbose": -1, "num_leaves": 6, "num_threads": 1, **options}
    return lightgbm.train(options, lightgbm.Dataset(data, y), 5)


def native_catboost(loss, y, data=GAPS, **options):
    return catboost.CatBoost({"loss_function": loss, **CAT, **options}).fit(data, y)


def squared_error(y, prediction):
    return prediction - y, np.ones(len(y))


FOREST = {"boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1}
BOTH, LABELS = np.c_[Y, Y_FRAME], np.c_[TWO, THREE > 0]
OBJECTIVES = {
    "xgb squared": (lambda: native_xgboost("reg:squarederror", Y), PLAIN),
    "xgb two targets": (lambda: native_xgboost("reg:squarederror", BOTH), PLAIN),
    "xgb binary": (lambda: native_xgboost("binary:logistic", TWO), BINARY),
    "xgb rare": (lambda: native_xgboost("binary:logistic", TWO, base_score=0.99999), BINARY),
    "xgb logitraw": (lambda: native_xgboost("binary:logitraw", TWO), BINARY),
    "xgb hinge": (lambda: native_xgboost("binary:hinge", TWO), RAW),
    "xgb logistic": (lambda: native_xgboost("reg:logistic", SHARE), LOGISTIC),
    "xgb softmax": (lambda: native_xgboost("multi:softmax", THREE, num_class=3), SOFTMAX),
    "xgb two of softprob": (lambda: native_xgboost("multi:softprob", TWO, num_class=2), BINARY),
    "xgb tweedie": (lambda: native_xgboost("reg:tweedie", POSITIVE), LOG),
    "xgb cox": (lambda: native_xgboost("survival:cox", POSITIVE), LOG),
    "xgb pruned": (
        lambda: native_xgboost("reg:squarederror", Y, tree_method="exact", gamma=30),
        PLAIN,
    ),
    "xgb vector classes": (
        lambda: xgboost.XGBClassifier(multi_strategy="multi_output_tree", **XGB).fit(GAPS, THREE),
        SOFTMAX,
    ),
    "xgb wrapped logitraw": (
        lambda: xgboost.XGBClassifier(objective="binary:logitraw", **XGB).fit(GAPS, TWO),
        BINARY,
    ),
    "xgb wrapped softmax": (
        lambda: xgboost.XGBClassifier(objective="multi:softmax", **XGB).fit(GAPS, THREE),
        SOFTMAX,
    ),
    "xgb multilabel": (lambda: xgboost.XGBClassifier(**XGB).fit(GAPS, LABELS), BINARY),
    "xgb random forest": (lambda: xgboost.XGBRFClassifier(**XGB).fit(GAPS, TWO), BINARY),
    "xgb custom": (
        lambda: xgboost.XGBRegressor(objective=squared_error, **XGB).fit(GAPS, Y),
        PLAIN,
    ),
    "xgb ranker": (lambda: xgboost.XGBRanker(**XGB).fit(GAPS, THREE, group=[100] * 3), PLAIN),
    "lgb regression": (lambda: native_lightgbm("regression", Y), PLAIN),
    "lgb constant": (lambda: native_lightgbm("regression", np.ones(len(X))), PLAIN),
    "lgb sqrt": (lambda: native_lightgbm("regression", Y, reg_sqrt=True), RAW),
    "lgb steep": (lambda: native_lightgbm("binary", TWO, sigmoid=2.5), BINARY),
    "lgb forest": (lambda: native_lightgbm("binary", TWO, **FOREST), BINARY),
    "lgb classes": (lambda: native_lightgbm("multiclass", THREE, num_class=3), SOFTMAX),
    "lgb one against all": (lambda: native_lightgbm("multiclassova", THREE, num_class=3), BINARY),
    "lgb cross entropy": (lambda: native_lightgbm("cross_entropy", SHARE), LOGISTIC),
    "lgb lambda": (lambda: native_lightgbm("cross_entropy_lambda", SHARE), RAW),
    "lgb gamma": (
        lambda: lightgbm.LGBMRegressor(objective="gamma", **LGB).fit(GAPS, POSITIVE),
        LOG,
    ),
    "lgb custom": (
        lambda: lightgbm.LGBMRegressor(objective=squared_error, **LGB).fit(GAPS, Y),
        PLAIN,
    ),
    "lgb custom classes": (
        lambda: lightgbm.LGBMClassifier(objective=squared_error, **LGB).fit(GAPS, TWO),
        RAW,
    ),
    "cat rmse": (lambda: native_catboost("RMSE", Y), PLAIN),
    "cat logloss": (lambda: native_catboost("Logloss", np.where(TWO, "yes", "no")), BINARY),
    "cat classes": (lambda: native_catboost("MultiClass", THREE, grow_policy="Lossguide"), SOFTMAX),
    "cat two targets": (lambda: native_catboost("MultiRMSE", BOTH), PLAIN),
    "cat native poisson": (lambda: native_catboost("Poisson", POSITIVE), LOG),
    "cat poisson": (
        lambda: catboost.CatBoostRegressor(loss_function="Poisson", **CAT).fit(GAPS, POSITIVE),
        LOG,
    ),
    "cat uncertainty": (
        lambda: catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", **CAT).fit(GAPS, Y),
        RAW,
    ),
    "cat two of multiclass": (
        lambda: catboost.CatBoostClassifier(loss_function="MultiClass", **CAT).fit(GAPS, TWO),
        BINARY,
    ),
    "cat one against all": (
        lambda: catboost.CatBoostClassifier(loss_function="MultiClassOneVsAll", **CAT).fit(
            GAPS, THREE
        ),
        BINARY,
    ),
    "cat multilabel": (
        lambda: catboost.CatBoostClassifier(loss_function="MultiLogloss", **CAT).fit(GAPS, LABELS),
        BINARY,
    ),
    "cat ranker": (
        lambda: catboost.CatBoostRanker(**CAT).fit(GAPS, SHARE, group_id=np.arange(300) // 30),
        PLAIN,
    ),
    "bagged trees": (
        lambda: ensemble.BaggingRegressor(max_features=4, random_state=0).fit(GAPS, Y),
        PLAIN,
    ),
    "a booster for each output": (
        lambda: MultiOutputRegressor(lightgbm.LGBMRegressor(**LGB)).fit(GAPS, BOTH),
        PLAIN,
    ),
    "a booster for each target": (
        lambda: MultiOutputClassifier(xgboost.XGBClassifier(**XGB)).fit(GAPS, LABELS),
        {"probability": "sigmoid", "log_odds": "identity"},
    ),
    "a booster for each class": (
        lambda: OneVsRestClassifier(ensemble.HistGradientBoostingClassifier(max_iter=3)).fit(
            GAPS, THREE
        ),
        RAW,
    ),
}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objectives_and_native_boosters(name):
    fit, links = OBJECTIVES[name]
    assert links_read(pickle.loads(pickle.dumps(wf.Predictor(fit(), GAPS)))) == links


def assert_read(model, data, rows=None, **options):
    """The trees reproduce the model on mixtures of the rows, by default those of the data."""
    bound = bind(wf.Predictor(model, data, **options))
    bound, table = bound.read(data if rows is None else rows)
    values, trees = mixed(table.values), bound.read_structure("tree")
    theirs = bound.verify(trees, values)
    np.testing.assert_allclose(trees.predict(values), theirs, rtol=1e-5, atol=1e-5)
    assert theirs.std() > 0
    return trees


@pytest.mark.parametrize("targets", [np.c_[TWO, THREE > 0], np.c_[TWO, THREE]])
def test_a_forest_of_several_targets(targets):
    forest = ensemble.RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, targets)
    for label in wf.Predictor(forest, X).labels:
        assert_read(forest, X, label=label)


def test_bagged_trees_that_lack_a_class():
    bag = ensemble.BaggingClassifier(max_samples=3, random_state=0).fit(X, THREE)
    assert_read(bag, X, label=2)


WORDS = np.array(["pé", "q", "ρω", "s" * 20, "東京", "u" * 40, "v" * 150, "w w"])
TEXT = FRAME.assign(c=WORDS[FRAME["c"].cat.codes])
ON_CATEGORIES = {
    "hgb": lambda: ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=[2, 4]),
    "xgb": lambda: xgboost.XGBRegressor(enable_categorical=True, **XGB),
    "lgb": lambda: lightgbm.LGBMRegressor(**LGB),
    "cat": lambda: catboost.CatBoostRegressor(cat_features=[2, 4], **CAT),
    "cat one-hot": lambda: catboost.CatBoostRegressor(
        cat_features=[2, 4], one_hot_max_size=9, **CAT
    ),
}


@pytest.mark.parametrize("name", ON_CATEGORIES)
def test_labels_in_any_script(name):
    frame = TEXT.astype({"c": "category"})
    assert_read(ON_CATEGORIES[name]().fit(frame, Y_FRAME), frame)


@pytest.mark.parametrize("name", ["hgb", "lgb", "cat", "cat one-hot"])
def test_levels_that_the_model_never_saw(name):
    model = ON_CATEGORIES[name]().fit(FRAME, Y_FRAME)
    rows = FRAME.assign(c=FRAME["c"].cat.rename_categories({"p": "new"}))
    with pytest.warns(wf.ReliabilityWarning, match="'new'"):
        assert_read(model, FRAME, rows)


@pytest.mark.parametrize("name", ["hgb", "cat"])
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.array])
def test_plain_text_and_whole_numbers_as_labels(name, container):
    data = container(TEXT.astype({"e": int}))
    assert_read(ON_CATEGORIES[name]().fit(data, Y_FRAME), data)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_missing_label_however_it_is_spelled(gap):
    frame = FRAME.assign(c=pd.Series([gap if c == "v" else c for c in FRAME["c"]], dtype=object))
    assert_read(ON_CATEGORIES["hgb"]().fit(frame, Y_FRAME), frame)


def test_polars_categories_in_xgboost():
    frame = pl.from_pandas(FRAME.drop(columns="e")).cast({"c": pl.Enum(list("wvutsrqp"))})
    assert_read(ON_CATEGORIES["xgb"]().fit(frame, Y_FRAME), frame)


@pytest.mark.parametrize("native", [native_xgboost, native_lightgbm])
def test_native_boosters_on_categories_and_on_their_codes(native):
    booster = native("reg:squarederror" if native is native_xgboost else "l2", Y_FRAME, FRAME)
    assert_read(booster, FRAME)
    codes = CODES.copy()
    codes[:70, 2] = np.tile([-1, -0.5, 2.7, 8, 40, 1e7, np.nan], 10)
    assert_read(booster, codes)


@pytest.mark.parametrize("counter", ["Borders", "Buckets", "BinarizedTargetMeanValue", "Counter"])
@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_each_of_catboost_s_counters(counter, policy):
    options = {**CAT, "simple_ctr": counter, "grow_policy": policy, "max_ctr_complexity": 1}
    model = catboost.CatBoostClassifier(cat_features=[2, 4], **options)
    trees = assert_read(model.fit(FRAME, np.digitize(Y_FRAME, [0, 3])), FRAME, label=1)
    assert (trees.trees.bitset >= 0).any()


def test_labels_hash_as_in_catboost(tmp_path):
    labels = [("né0" * 70)[:size] for size in range(200)]
    pool = catboost.Pool(pd.DataFrame({"c": labels}), np.arange(200), cat_features=[0])
    model = catboost.CatBoostRegressor(**CAT).fit(pool)
    model.save_model(str(tmp_path / "model.json"), format="json", pool=pool)
    known = json.loads((tmp_path / "model.json").read_bytes())["features_info"]["cat_features_hash"]
    assert len(known) == 200
    assert [catboost_trees.label_code(k["value"]) for k in known] == [k["hash"] for k in known]


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_lightgbm_on_unix_timestamps(container):
    seconds = 1_700_000_000 + (X * 400).astype(np.int64)
    assert_read(lightgbm.LGBMRegressor(**LGB).fit(container(seconds), Y), container(seconds))


def test_lightgbm_s_dump_in_several_pieces(monkeypatch):
    monkeypatch.setattr(lightgbm_trees, "_BYTES_PER_PIECE", 30_000)
    model = lightgbm.LGBMClassifier(**LGB).fit(FRAME, np.digitize(Y_FRAME, [0, 3]))
    assert len(assert_read(model, FRAME, units="probability", label=0).trees.score) == 15


def test_values_that_a_float32_column_cannot_hold_are_rounded_as_for_the_model():
    narrow = X.astype(np.float32)
    bound = bind(wf.Predictor(lightgbm.LGBMRegressor(**LGB).fit(narrow, Y), narrow))
    trees = bound.read_structure("tree")
    cuts = trees.trees.threshold[trees.trees.feature >= 0]
    bound.verify(trees, mixed(np.tile(np.r_[cuts, cuts + 1e-12][:, None], 6)))


ODD = [
    0.0,
    -0.0,
    1e-36,
    -1e-36,
    -float(np.float32(1e-35)),
    1e-45,
    0.1,
    0.3,
    0.7,
    -2.5,
    3e38,
    np.nan,
]
RANDOM_MODELS = {
    "forest": lambda: ensemble.ExtraTreesRegressor(3, random_state=0),
    "hgb": lambda: ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2),
    "xgb": lambda: xgboost.XGBRegressor(**XGB),
    "lgb": lambda: lightgbm.LGBMRegressor(**LGB),
    "lgb zeros": lambda: lightgbm.LGBMRegressor(zero_as_missing=True, **LGB),
    "cat": lambda: catboost.CatBoostRegressor(**CAT),
}


@pytest.mark.parametrize("name", RANDOM_MODELS)
@settings(max_examples=5)
@given(seed=st.integers(0, 10_000))
def test_rows_on_and_beside_every_cut_are_routed_as_by_the_library(name, seed):
    random = np.random.default_rng(seed)
    data = random.choice([0.0, 0.1, 0.3, -0.7, 2.5, np.nan], (120, 3))
    data[:, 0] = np.nan_to_num(data[:, 0])
    bound = bind(wf.Predictor(RANDOM_MODELS[name]().fit(data, random.normal(size=120)), data))
    trees = bound.read_structure("tree")
    cuts = trees.trees.threshold[(trees.trees.feature >= 0) & (abs(trees.trees.threshold) < 1e30)]
    steps = [
        np.nextafter(cuts.astype(kind), kind(to))
        for kind in (np.float32, np.float64)
        for to in (-9, 9)
    ]
    infinite = [] if name == "forest" else [np.inf, -np.inf, 1e300]
    cells = np.concatenate([cuts, *steps, np.tile([*ODD, *infinite], len(cuts) // 4 + 1)])
    bound.verify(trees, random.choice(cells, (2_000, 3)))


def test_a_prediction_near_zero_is_held_to_the_size_of_its_terms():
    model = xgboost.XGBRegressor(**{**XGB, "n_estimators": 40}).fit(X, 1e4 * Y)
    bound = bind(wf.Predictor(model, X))
    rows = mixed(X, 20_000)
    row = rows[[np.abs(model.predict(rows)).argmin()]]
    trees = bound.read_structure("tree")
    answer = bound.verify(trees, row)
    assert np.abs(trees.predict(row) - answer) > trees.precision * np.abs(answer)


def test_float32_trees_that_are_slightly_off_are_refused():
    case = zoo.case("xgb-reg")
    bound = bind(wf.Predictor(case.model, X))
    trees = bound.read_structure("tree")
    trees.trees.base[0] += 1e-4
    with pytest.raises(Unreadable, match="misses its own predictions"):
        bound.verify(trees, X)


def test_an_unknown_format_is_a_verdict_that_is_kept(monkeypatch):
    calls = []
    monkeypatch.setattr(scikit_trees, "read", lambda *_: calls.append(1) or {}["nodes"])
    p = wf.Predictor(tree.DecisionTreeRegressor(max_depth=2).fit(X, Y), X)
    for _ in range(2):
        bound = bind(p)
        assert choose_route(bound, X, only="tree").structure is None
        assert "a form that whyfit does not know (KeyError: 'nodes')" in next(iter(bound.notes))
    assert calls == [1]


def test_a_subclass_that_overrules_its_trees_on_mixed_rows_alone_is_not_read():
    twins = X[:, [0, 0]]

    class Overruled(tree.DecisionTreeRegressor):
        def predict(self, rows):
            return np.where(np.abs(rows[:, 0] - rows[:, 1]) > 1, 0.0, super().predict(rows))

    bound = bind(wf.Predictor(Overruled(max_depth=3).fit(twins, Y), twins))
    assert choose_route(bound, twins, only="tree").structure is None
    assert "misses its own predictions" in next(iter(bound.notes))
