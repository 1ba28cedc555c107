"""Sparse matrices as a predictor's data, against brute force through the model's own predict."""

import itertools
import math
import pickle
import tracemalloc
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, MaxAbsScaler, Normalizer
from sklearn.svm import SVR

import whyfit as wf

ROWS, WIDE = 240, 3_000
ACTIVE = np.array([3, 40, 41, 1_500, 2_999])


@cache
def matrix(width=WIDE):
    """Five columns matter, and hold stored zeros too; the others are empty, or rare noise."""
    rng = np.random.default_rng(0)
    stored = rng.random((ROWS, 5)) < 0.5
    cells = rng.choice([0.0, 0.1, 0.7, 1.3, 2.9], (ROWS, 5))
    rows, columns = np.nonzero(stored)
    places = ACTIVE if width == WIDE else np.arange(5)
    X = sparse.csr_matrix((cells[stored], (rows, places[columns])), (ROWS, width))
    signal = (cells * stored) @ [1, -1, 0.5, 0, 1] + 2 * stored[:, 3] * (cells[:, 0] > 0.5)
    return X, signal - np.median(signal) + rng.normal(0, 0.1, ROWS)


def xgboost(**options):
    return pytest.importorskip("xgboost").XGBRegressor(n_estimators=6, n_jobs=1, **options)


def lightgbm(**options):
    settings = {"n_estimators": 6, "n_jobs": 1, "verbose": -1, "min_child_samples": 5}
    return pytest.importorskip("lightgbm").LGBMRegressor(**settings, **options)


MODELS = {
    "ridge": linear_model.Ridge,
    "logistic": linear_model.LogisticRegression,
    "scaled": lambda: make_pipeline(MaxAbsScaler(), linear_model.Ridge()),
    "selected": lambda: make_pipeline(SelectKBest(lambda X, y: X.getnnz(0) * 1.0, k=5), xgboost()),
    "forest": lambda: ensemble.RandomForestRegressor(3, max_depth=5, random_state=0),
    "scaled trees": lambda: make_pipeline(MaxAbsScaler(), lightgbm()),
    "xgboost": lambda: xgboost(max_depth=3),
    "lightgbm": lightgbm,
    "zero as missing": lambda: lightgbm(zero_as_missing=True),
    "bag": lambda: ensemble.BaggingRegressor(linear_model.Ridge(), 2, random_state=0),
    "blend": lambda: ensemble.VotingRegressor([("a", xgboost()), ("b", linear_model.Ridge())]),
}


@cache
def fitted(name, width=WIDE):
    X, y = matrix(width)
    return MODELS[name]().fit(X, y > 0 if name == "logistic" else y)


def answers(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def brute_force(model, row, background, columns, weights=None):
    """Each mixed row keeps exactly the stored entries of its two parents."""
    own, others, count = row.tocoo(), background.tocoo(), background.shape[0]
    sets = [s for size in range(6) for s in itertools.combinations(range(5), size)]
    mixed = []
    for known in sets:
        taken, left = np.isin(own.col, columns[[*known]]), ~np.isin(others.col, columns[[*known]])
        cells = np.append(np.tile(own.data[taken], count), others.data[left])
        rows = np.append(np.repeat(np.arange(count), taken.sum()), others.row[left])
        places = np.append(np.tile(own.col[taken], count), others.col[left])
        mixed.append(sparse.csr_matrix((cells, (rows, places)), background.shape))
    said = answers(model, sparse.vstack(mixed, format="csr")).reshape(len(sets), count)
    worth = dict(zip(sets, np.average(said, axis=1, weights=weights), strict=True))
    values = np.zeros(background.shape[1])
    for known, player in itertools.product(sets, range(5)):
        if player not in known:
            gain = worth[tuple(sorted((*known, player)))] - worth[known]
            values[columns[player]] += gain / (5 * math.comb(4, len(known)))
    return values, worth[()]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("width", [WIDE, 5])
def test_values_are_those_of_brute_force_on_sparse_rows(name, width):
    X, model = matrix(width)[0], fitted(name, width)
    weights = np.arange(ROWS) % 3
    p = wf.Predictor(model, X, sample_weight=weights)
    why = wf.shapley(p, X[:3])
    assert why.provenance.exact
    assert (why.data != X[:3]).nnz == 0
    assert why.data.nnz == X[:3].nnz
    np.testing.assert_allclose(p.predict(X), answers(model, X), atol=1e-12)
    for at in range(3):
        values, baseline = brute_force(
            model, X[at], X, ACTIVE if width == WIDE else np.arange(5), weights
        )
        np.testing.assert_allclose(why.values[at], values, atol=2e-6)
        assert why.baseline[at] == pytest.approx(baseline, abs=2e-6)
    assert not why.std_error.any()


@pytest.mark.parametrize("background", [None, 40])
def test_a_wide_forest_gets_the_same_values_a_few_trees_at_a_time(background, monkeypatch):
    X, model = matrix()[0], fitted("lightgbm")

    def explained():
        p = wf.Predictor(model, X, sample_weight=1 + np.arange(ROWS) % 3)
        return wf.shapley(p, X[:5], background=background, groups={"both": [3, 41]})

    whole = explained()
    monkeypatch.setattr("whyfit._shapley.tree_shap.wide._MOST_INPUTS", 2)
    in_lots = explained()
    np.testing.assert_allclose(in_lots.values, whole.values, atol=1e-12)
    np.testing.assert_allclose(in_lots.std_error, whole.std_error, atol=1e-12)


def test_xgboost_tells_a_stored_zero_from_an_absent_entry():
    X, model = matrix()[0], fitted("xgboost")
    without = X.copy()
    without.eliminate_zeros()
    p = wf.Predictor(model, X)
    assert np.abs(model.predict(X) - model.predict(without)).max() > 0.1
    for rows in (X, without, X[:9].toarray()):
        np.testing.assert_allclose(wf.shapley(p, rows).prediction, model.predict(rows))


@pytest.mark.parametrize("form", ["csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array])
def test_every_format_gives_the_same(form, kind):
    X, model = matrix()[0], fitted("forest")
    other = kind(X).asformat(form)
    why = wf.shapley(wf.Predictor(model, other), kind(X[:4]).asformat(form))
    np.testing.assert_array_equal(why.values, wf.shapley(wf.Predictor(model, X), X[:4]).values)
    assert type(why.data) is kind


@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
@pytest.mark.parametrize("name", ["ridge", "lightgbm"])
def test_other_dtypes(name, dtype):
    X, y = matrix()
    X = (3 * X).astype(dtype)
    model = MODELS[name]().fit(X if dtype is np.float32 else X.astype(float), y)
    why = wf.shapley(wf.Predictor(model, X), X[:1])
    expected = brute_force(model, X[0].astype(float), X.astype(float), ACTIVE)[0]
    np.testing.assert_allclose(why.values[0], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["logistic", "forest"])
@pytest.mark.parametrize(
    "options",
    [
        {"groups": {"both": ["x3", 1_500], "idle": [7, 8]}},
        {"background": "borderline"},
        {"background": matrix()[0][5:30]},
        {"removal": "tree_path"},
    ],
    ids=["groups", "borderline", "table", "tree_path"],
)
def test_options_give_what_they_give_for_the_dense_table(name, options):
    if name == "logistic" and "removal" in options:
        with pytest.raises(ValueError, match="not a tree model"):
            wf.shapley(wf.Predictor(fitted(name), matrix()[0]), matrix()[0], **options)
        return
    X, model = matrix()[0], fitted(name)
    why = wf.shapley(wf.Predictor(model, X, threshold=0.3), X[:5], **options)
    dense = {k: v.toarray() if sparse.issparse(v) else v for k, v in options.items()}
    same = wf.shapley(wf.Predictor(model, X.toarray(), threshold=0.3), X[:5].toarray(), **dense)
    assert why.features == same.features
    np.testing.assert_allclose(why.values, same.values, atol=1e-12)
    np.testing.assert_allclose(why.importance().values, same.importance().values, atol=1e-12)
    assert repr(why[1]).splitlines()[:5] == repr(same[1]).splitlines()[:5]
    for direction in ("both", "lowers"):
        ours, theirs = (wf.reasons(one, top=2, direction=direction) for one in (why, same))
        assert ours.features == theirs.features


@pytest.mark.parametrize("name", ["ridge", "lightgbm", "blend"])
def test_errors_of_a_sampled_background_have_the_size_of_the_misses(name):
    X = matrix()[0]
    p = wf.Predictor(fitted(name), X)
    exact = wf.shapley(p, X[:6]).values[:, ACTIVE]
    tries = [wf.shapley(p, X[:6], background=40, random_state=seed) for seed in range(12)]
    misses = np.array([(why.values[:, ACTIVE] - exact) for why in tries])
    errors = np.array([why.std_error[:, ACTIVE] for why in tries])
    assert not tries[0].provenance.exact
    assert 0.55 < np.sqrt((misses**2).mean() / (errors**2).mean()) < 1.3


def test_a_word_that_the_sample_lacks_still_has_an_error():
    X = sparse.lil_matrix((400, WIDE))
    X[:4, 9] = 1.0
    X = X.tocsr()
    model = ensemble.ExtraTreesRegressor(1).fit(X, X[:, 9].toarray().ravel())
    why = wf.shapley(wf.Predictor(model, X), X[10], background=20)
    assert why.values[0, 9] == 0  # where all the rows give -0.01
    assert why.std_error[0, 9] == pytest.approx(math.sqrt(0.01 * (1 / 20 - 1 / 400)))


def test_many_classes_and_decisions():
    X, y = matrix()
    classes = np.array(["a", "b", "c"])[np.digitize(y, [-0.5, 0.5])]
    model = linear_model.LogisticRegression().fit(X, classes)
    p = wf.Predictor(model, X, label="c", feature_names=[f"w{at}" for at in range(WIDE)])
    assert (p.decide(X) == model.predict(X)).all()
    assert "240 rows x 3,000 columns" in repr(p)
    why = wf.shapley(pickle.loads(pickle.dumps(p)), X[:2])
    assert why.features[40] == "w40"
    expected = model.coef_[2] * (X[:2].toarray() - X.toarray().mean(axis=0))
    np.testing.assert_allclose(why.values, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["logistic", "xgboost"])
def test_results_save_pickle_and_plot(name, tmp_path):
    X = matrix()[0]
    why = wf.shapley(wf.Predictor(fitted(name), X), X[:20], background=50)
    why.save(tmp_path / "why.json")
    for copy in (wf.load(tmp_path / "why.json"), pickle.loads(pickle.dumps(why))):
        assert isinstance(copy, wf.Attribution)
        np.testing.assert_array_equal(copy.values, why.values)
        np.testing.assert_array_equal(copy.std_error, why.std_error)
        assert repr(copy) == repr(why)
        assert (copy.data != why.data).nnz == 0
    np.testing.assert_array_equal(why.to_frame()["x40"], why.values[:, 40])
    assert "top 3 of 3,000" in why.plot(kind="bar", max_features=3).get_xlabel()
    assert why.plot(feature="x7").get_xlabel() == "x7"
    assert wf.reasons(why, wording={"labels": {"x7": "seven"}}, protected="x8").features


@pytest.mark.parametrize("name", ["forest", "xgboost", "scaled trees"])
@pytest.mark.filterwarnings("ignore:X holds the predictor")
def test_effects_and_importance_work_on_the_columns_that_the_model_uses(name):
    (X, y), narrow = matrix(), matrix(5)[0]
    model = fitted(name)

    def widened(rows):
        return model.predict(
            sparse.csr_matrix((rows.data, ACTIVE[rows.indices], rows.indptr), (rows.shape[0], WIDE))
        )

    p, black_box = wf.Predictor(model, X), wf.Predictor(widened, narrow)
    ours = wf.partial_dependence(p, 40, grid=[0.1, 1.3])
    assert ours.provenance.algorithm == "tree"
    theirs = wf.partial_dependence(black_box, 1, grid=[0.1, 1.3])
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-6)
    assert np.ptp(wf.partial_dependence(p, 1, grid=[0, 1]).values) == 0
    ours, theirs = (
        wf.permutation_importance(p, X, y),
        wf.permutation_importance(black_box, narrow, y),
    )
    assert ours.features == tuple(f"x{at}" for at in ACTIVE)
    assert (np.abs(ours.values - theirs.values) < 4 * theirs.std_error + 1e-6).all()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SVR(), "neither a tree|not a"),
        (make_pipeline(Normalizer(), linear_model.Ridge()), "mix"),
        (make_pipeline(Binarizer(), linear_model.Ridge()), "pick and scale"),
    ],
)
def test_a_model_that_cannot_be_read_is_refused_but_predicts(model, cause):
    X, y = matrix()
    p = wf.Predictor(model.fit(X, y), X)
    np.testing.assert_allclose(p.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=cause):
        wf.shapley(p, X[:2])


def test_bad_input():
    X, model = matrix()[0], fitted("logistic")
    p = wf.Predictor(model, X)
    for call, words in [
        (lambda: wf.shapley(p, X[:, :9]), "3,000 columns"),
        (lambda: wf.shapley(p, X[:0]), "at least one row"),
        (lambda: wf.shapley(p.replace(units="probability"), X), "do not add up"),
        (lambda: wf.shapley(p, X, method="kernel"), "method='kernel' works on a dense table"),
        (lambda: wf.Predictor(model, X, categorical=[3]), "categorical"),
        (lambda: wf.Predictor(model, X, feature_names=["a"]), "one name for each"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


ON_ROWS = ["lime", "interactions", "decompose", "integrated_gradients", "recourse", "audit"]
ON_TARGETS = ["performance", "weak_spots", "sage", "loco", "pimp", "influence", "report"]
CALLS = {
    **{name: lambda f, p, X, y: f(p, X[:2]) for name in [*ON_ROWS, "adversarial_examples"]},
    **{name: lambda f, p, X, y: f(p, X, y) for name in [*ON_TARGETS, "permutation_importance"]},
    **{name: lambda f, p, X, y: f(p, X[0]) for name in ["anchor", "counterfactuals", "similar"]},
    **{name: lambda f, p, X, y: f(p, 3) for name in ["partial_dependence", "ale"]},
    **{name: lambda f, p, X, y: f(p) for name in ["sobol", "h_statistic", "model_importance"]},
    **{name: lambda f, p, X, y: f(p) for name in ["surrogate"]},
    "drift": lambda f, p, X, y: f(p, X[:100], X[100:]),
    "prototypes": lambda f, p, X, y: f(X),
}


def test_nothing_makes_a_large_matrix_dense():
    rng, shape = np.random.default_rng(0), (4_000, 20_000)
    places = rng.integers(shape[0], size=60_000), rng.integers(shape[1], size=60_000)
    X, y = sparse.csr_matrix((rng.random(60_000), places), shape), np.arange(shape[0]) % 2
    model = linear_model.SGDClassifier("log_loss", max_iter=3, tol=None).fit(X, y)
    functions = {name: getattr(wf, name) for name in [*CALLS, "shapley", "reasons", "Predictor"]}
    wf.shapley(p := wf.Predictor(model, X), X[0])
    tracemalloc.start()
    try:
        why = wf.shapley(p, X)
        repr(why), why.importance(), wf.reasons(why[:3]), pickle.dumps(why), p.decide(X)
        for name, call in CALLS.items():
            with pytest.raises((ValueError, TypeError), match="sparse matrix"):
                call(functions[name], p, X, y)
        with pytest.raises(ValueError, match="sparse matrix"):
            p - p
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * X.shape[0] * X.shape[1] / 20
