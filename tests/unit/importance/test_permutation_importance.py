"""Permutation importance against closed forms, and against the model's own predict."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import orders
from sklearn import ensemble, metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyfit as wf
from whyfit._importance.shuffling import shuffles

SCORES = {
    "mse": lambda m, X, y, w: metrics.mean_squared_error(y, m.predict(X), sample_weight=w),
    "mae": lambda m, X, y, w: metrics.mean_absolute_error(y, m.predict(X), sample_weight=w),
    "log_loss": lambda m, X, y, w: metrics.log_loss(y, m.predict_proba(X), sample_weight=w),
    "error": lambda m, X, y, w: metrics.zero_one_loss(y, m.predict(X), sample_weight=w),
    "auc": lambda m, X, y, w: 1 - mean_auc(m, X, y, w),
}


def mean_auc(model, X, y, weights):
    pairs = list(zip(model.classes_, model.predict_proba(X).T, strict=True))
    pairs = pairs[1:] if len(pairs) == 2 else pairs
    return np.mean([metrics.roc_auc_score(y == c, s, sample_weight=weights) for c, s in pairs])


def by_predict(model, X, y, loss, players, weights=None, repeats=2):
    """The definition: move the columns of the frame, and score with scikit-learn."""
    rises = np.zeros(len(players))
    if weights is not None:
        X, y, weights = (each[weights > 0] for each in (X, y, weights))
    for at, names in enumerate(players):
        for donors in shuffles(np.zeros(len(X), int), repeats, 0, weights=weights):
            moved = X.assign(**{name: X[name].array[donors] for name in names})
            rises[at] += SCORES[loss](model, moved, y, weights) / repeats
    return rises - SCORES[loss](model, X, y, weights)


def mixed_table(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)).round(1), columns=["a", "b", "c"])
    X["kind"] = pd.Categorical.from_codes(rng.integers(4, size=rows), list("pqrs"))
    score = X.a + X.a * X.b * X.c + 2 * (X.kind == "q") * X.b + rng.normal(size=rows) / 2
    return X.assign(c=X.c.mask(rng.random(rows) < 0.15)), score.to_numpy()


def encoded(model):
    steps = (OneHotEncoder(), ["kind"]), (SimpleImputer(add_indicator=True), ["c", "a", "b"])
    return make_pipeline(make_column_transformer(*steps), model)


def booster(library, kind):
    module = pytest.importorskip(library)
    if library == "xgboost":
        return getattr(module, f"XGB{kind}")(n_estimators=8, enable_categorical=True)
    if library == "lightgbm":
        return getattr(module, f"LGBM{kind}")(n_estimators=8, min_data_per_group=5, verbose=-1)
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return getattr(module, f"CatBoost{kind}")(
        8, cat_features=["kind"], max_ctr_complexity=1, **quiet
    )


def forest():
    return encoded(ensemble.RandomForestClassifier(10, random_state=0))


def histogram():
    return ensemble.HistGradientBoostingClassifier(max_iter=6)


@pytest.mark.parametrize(
    ("make", "classes", "loss", "tolerance"),
    [
        (lambda: encoded(DecisionTreeClassifier(max_depth=4, random_state=0)), 2, "auc", 1e-12),
        (forest, 2, "auc", 1e-12),
        (forest, 2, "error", 1e-12),
        (forest, 2, "log_loss", 1e-12),
        (forest, 3, "error", 1e-12),
        (forest, 3, "auc", 1e-12),
        (histogram, 2, "log_loss", 1e-12),
        (histogram, 3, "log_loss", 1e-12),
        (
            lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=6),
            0,
            "mse",
            1e-9,
        ),
        (lambda: booster("xgboost", "Regressor"), 0, "mae", 1e-5),
        (lambda: booster("xgboost", "Classifier"), 3, "log_loss", 1e-5),
        (lambda: booster("lightgbm", "Classifier"), 2, "auc", 1e-12),
        (lambda: booster("catboost", "Regressor"), 0, "mse", 1e-9),
    ],
)
def test_both_routes_equal_the_definition(make, classes, loss, tolerance):
    X, score = mixed_table(450, 0)
    y = np.digitize(score, [0] if classes == 2 else [-0.5, 0.7]) if classes else np.abs(score)
    model, test, y_test = make().fit(X[:300], y[:300]), X[300:], y[300:]
    weights = np.random.default_rng(1).integers(4, size=len(test))
    expected = by_predict(model, test, y_test, loss, [["a"], ["b", "kind"], ["c"]], weights)
    options = {"loss": loss, "groups": {"g": ["b", "kind"]}, "sample_weight": weights}
    call = model.predict_proba if classes else model.predict
    fast, slow = (
        wf.permutation_importance(wf.Predictor(m, X[:300]), test, y_test, n_repeats=2, **options)
        for m in (model, lambda rows: call(rows))
    )
    assert fast.provenance.algorithm == "permutation by tree paths"
    assert slow.provenance.algorithm == "permutation"
    assert fast.values == pytest.approx(expected, abs=tolerance)
    assert slow.values == pytest.approx(expected, abs=tolerance)
    assert fast.std_error == pytest.approx(slow.std_error, abs=tolerance)


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), repeats=st.integers(1, 3), conditional=st.booleans())
def test_deep_trees_that_test_a_column_again_equal_the_black_box(seed, repeats, conditional):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(9, size=(140, 3)) + rng.normal(size=(140, 3)) * [1, 0, 0], rng.random(140)
    X[rng.random(X.shape) < 0.1] = np.nan
    tree = DecisionTreeRegressor(random_state=0).fit(X[:100], y[:100])
    options = {"n_repeats": repeats, "removal": "conditional" if conditional else "interventional"}
    fast, slow = (
        wf.permutation_importance(wf.Predictor(m, X[:100]), X[100:], y[100:], **options)
        for m in (tree, lambda rows: tree.predict(rows))
    )
    assert "tree" in fast.provenance.algorithm
    assert fast.values == pytest.approx(slow.values, abs=1e-12)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30))
def test_a_shuffle_moves_every_row_within_its_stratum(strata):
    strata, rows = np.array(strata), np.arange(len(strata))
    for donors in shuffles(strata, 2, 0):
        assert sorted(donors) == list(rows)
        assert (strata[donors] == strata).all()
        assert ((donors == rows) == (np.bincount(strata)[strata] == 1)).all()


def test_many_shuffles_average_over_all_pairs_of_different_rows():
    X, y = np.array([[0.0, 1], [1, 2], [3, -1], [7, 1]]), np.array([1.0, 2, 0, 5])
    pairs = [(X[k, 0] * X[i, 1] - y[i]) ** 2 for i in range(4) for k in range(4) if k != i]
    p = wf.Predictor(lambda x: x[:, 0] * x[:, 1], X + 1)
    found = wf.permutation_importance(p, X, y, n_repeats=3000).values[0]
    assert found == pytest.approx(np.mean(pairs) - np.mean((X.prod(axis=1) - y) ** 2), rel=0.03)


@pytest.mark.parametrize(("compare", "neutral"), [("difference", 0), ("ratio", 1)])
def test_an_unused_feature_has_no_importance(compare, neutral):
    X = np.random.default_rng(0).normal(size=(200, 3))
    tree = DecisionTreeRegressor(max_depth=3).fit(X[:100], X[:100, 0] > 0)
    for model in (tree, lambda x: np.sin(x[:, 0])):
        found = wf.permutation_importance(
            wf.Predictor(model, X[:100]), X[100:], X[100:, 0], compare=compare
        )
        assert found.values[0] > neutral
        assert found.values[1:].tolist() == [neutral] * 2
        assert found.std_error[1:].tolist() == [0, 0]


def first_column(seed, options):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 1))
    y = X[:, 0] + rng.normal(size=300)
    if options.get("loss") == "auc":
        y = y > 0
    if options.get("weighted"):
        options = {"sample_weight": rng.exponential(size=300)}
    return X, y, options


@pytest.mark.parametrize(
    ("options", "truth"),
    [
        ({"n_repeats": 1}, 2.0),
        ({"n_repeats": 10}, 2.0),
        ({"weighted": True}, 2.0),
        ({"compare": "ratio"}, 3.0),
        ({"loss": "auc", "n_repeats": 2}, 1 / 3),  # the AUC is 1/2 + (2 / pi) asin(1/2)
        ({"loss": lambda y, f: np.sqrt(np.mean((y - f) ** 2))}, np.sqrt(3) - 1),
    ],
)
def test_intervals_cover_at_about_their_nominal_rate(options, truth):
    p, scores = wf.Predictor(lambda x: x[:, 0], np.zeros((1, 1))), []
    for seed in range(200):
        X, y, chosen = first_column(seed, options)
        found = wf.permutation_importance(p, X, y, random_state=seed, **chosen)
        scores.append((found.values[0] - truth) / found.std_error[0])
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert 0.85 < np.std(scores) < 1.17


def test_conditional_importance_is_twice_the_variance_that_the_others_leave():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3000, 12))
    X = pd.DataFrame(z).add_prefix("z")
    X["sum"] = z[:, :9].sum(axis=1) / 3 + 0.5 * rng.normal(size=3000)
    X["square"] = z[:, 9] ** 2 + 0.5 * rng.normal(size=3000)
    X["sign"] = np.where(z[:, 10] > 0, "up", "down")

    def model(t):
        return t["sum"] + t["square"] + (t["sign"] == "up") + t["z11"]

    found = wf.permutation_importance(wf.Predictor(model, X[:9]), X[9:], model(X[9:]), **ALIKE)
    values = dict(zip(found.features, found.values, strict=True))
    assert values["sum"] == pytest.approx(0.5, rel=0.15)  # 2.5 among all rows
    assert values["square"] == pytest.approx(0.5, rel=0.35)  # 4.5
    assert values["sign"] < 0.02  # 0.5
    assert values["z11"] == pytest.approx(2, rel=0.07)  # independent, so the same


ALIKE = {"removal": "conditional"}


def test_the_published_auc_drops_of_the_order_model_are_within_shuffle_noise():
    table = orders()
    X, y = table[["amount", "items", "acct_days", "past_orders", "night"]], table.iloc[:, -1]
    model = ensemble.HistGradientBoostingClassifier(
        max_iter=80, max_leaf_nodes=4, min_samples_leaf=50, random_state=0
    ).fit(X[:3200], y[:3200])
    p, test, y_test = wf.Predictor(model, X[:3200]), X[3200:], y[3200:]
    runs = np.array(
        [
            wf.permutation_importance(p, test, y_test, loss="auc", random_state=seed).values
            for seed in range(20)
        ]
    )
    published = np.array([0.168, 0.004, 0.087, 0.001, 0.041])
    assert (np.abs(runs.mean(axis=0) - published) < 3 * runs.std(axis=0) + 0.0005).all()
    expected = by_predict(model, test, y_test, "auc", [[name] for name in X], repeats=5)
    assert runs[0] == pytest.approx(expected, abs=1e-12)
