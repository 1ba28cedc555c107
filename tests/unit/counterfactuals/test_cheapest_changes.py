"""Counterfactuals against exhaustive search through the model's own predict, and closed forms."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import LinearSVC

import whyfit as wf

VALUES = {
    "a": range(12),
    "b": range(-3, 5),
    "c": range(6),
    "d": range(2),
    "town": ["Hull", "Leeds", "York"],
}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
GRID["town"] = GRID["town"].astype("category")
X = GRID.sample(700, random_state=0).reset_index(drop=True)
SIGNAL = (
    0.3 * X.a
    - 0.4 * X.b
    + 2 * np.sin(X.c)
    + 2.5 * (X.a > 4) * (X.b < 1) * (X.town == "York")
    + X.d * X.c * (X.a < 6) / 2
)
SIGNAL = (SIGNAL - SIGNAL.median()).to_numpy() + np.random.default_rng(0).normal(0, 0.5, len(X))
TARGETS = {"number": SIGNAL, "two": (SIGNAL > 0) * 1, "three": np.digitize(SIGNAL, [-1, 1])}
TARGETS["count"] = np.exp(SIGNAL / 3)


def piped(model, numbers=None):
    steps = (OneHotEncoder(sparse_output=False), ["town"])
    return make_pipeline(
        make_column_transformer(steps, remainder=numbers or StandardScaler()), model
    )


def booster(library):
    if library == "xgboost":
        xgboost = pytest.importorskip("xgboost")
        return xgboost.XGBClassifier(
            n_estimators=20, max_depth=4, n_jobs=1, enable_categorical=True
        )
    return pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=15, n_jobs=1, verbose=-1)


MODELS = {
    "boosted": lambda: ensemble.HistGradientBoostingClassifier(max_iter=15, max_depth=4),
    "stumps": lambda: ensemble.HistGradientBoostingClassifier(max_iter=60, max_depth=1),
    "boosted regressor": lambda: ensemble.HistGradientBoostingRegressor(max_iter=25),
    "poisson": lambda: ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=25),
    "forest": lambda: piped(ensemble.RandomForestClassifier(6, random_state=0)),
    "xgboost": lambda: booster("xgboost"),
    "lightgbm": lambda: booster("lightgbm"),
    "logistic": lambda: piped(linear_model.LogisticRegression()),
    "splines": lambda: piped(linear_model.LogisticRegression(), SplineTransformer()),
    "svm": lambda: piped(LinearSVC()),
    "ridge": lambda: piped(linear_model.Ridge()),
}


@cache
def fitted(name, target):
    if name == "fit_linear":
        return wf.fit_linear(
            X, TARGETS[target], cv=2, task="classification" if target == "three" else "auto"
        )
    return MODELS[name]().fit(X, TARGETS[target])


def random_case(seed):
    """A row, constraints, and the cost of every row of the grid: infinite where it is barred."""
    random = np.random.default_rng(seed)
    row = X.iloc[[seed]]
    costs = dict(zip(VALUES, random.uniform(0.2, 2, 5).tolist(), strict=True))
    moves = GRID[[*"abcd"]] - row[[*"abcd"]].iloc[0]
    moves["town"] = (GRID.town != row.town.iloc[0]) * 1
    options = [
        ({"fixed": ["b"]}, moves.b == 0),
        ({"increase_only": ["c"]}, moves.c >= 0),
        ({"decrease_only": ["d"]}, moves.d <= 0),
        ({"steps": {"a": 2}}, moves.a % 2 == 0),
        (
            {"bounds": {"a": (2, 8), "town": ["Hull", "York"]}},
            GRID.a.between(2, 8) & (GRID.town != "Leeds"),
        ),
        ({"max_changes": 2}, (moves != 0).sum(axis=1) <= 2),
    ]
    given, cost = {"costs": costs}, moves.abs() @ pd.Series(costs)
    for option, allowed in options:
        if random.random() < 0.35:
            given, cost = given | option, cost.where(allowed, np.inf)
    return row, wf.Constraints(**given), cost.to_numpy(), (moves != 0).to_numpy()


def assert_cheapest(found, reached, cost, changed, proved=True):
    """Each row must be the cheapest that does not change all the columns of an earlier one."""
    cost = np.where(reached, cost, np.inf)
    if np.isinf(cost.min()):
        assert len(found) == 0
        assert found.provenance.exact or not proved
        return
    assert found.optimal[0] or not proved
    places = found.rows.merge(GRID.reset_index(), how="left")["index"]
    for place, score in zip(places, found.scores, strict=True):
        assert score == pytest.approx(cost[place]) == cost.min()
        needed = changed[place] & ~changed[np.isfinite(cost)].all(axis=0)
        if not needed.any() or changed[np.isfinite(cost)].all(axis=0).any():
            return
        cost = np.where(changed[:, needed].all(axis=1), np.inf, cost)


CLASSIFIERS = ["boosted", "forest", "xgboost", "lightgbm", "logistic", "splines", "svm"]


@pytest.mark.parametrize("target", ["two", "three"])
@pytest.mark.parametrize("name", [*CLASSIFIERS, "fit_linear"])
def test_another_decision_costs_what_exhaustive_search_finds(name, target):
    model = fitted(name, target)
    p, decided = wf.Predictor(model, X), model.predict(GRID)
    start = 3 * len(name) + len(target)
    for seed in range(start, start + 4):
        row, constraints, cost, changed = random_case(seed)
        own, label = model.predict(row)[0], 2 if target == "three" and seed % 2 else None
        found = wf.counterfactuals(p.replace(label=label), row, constraints=constraints, n=2)
        assert "batched" not in found.provenance.algorithm
        reached = decided != own if label in (None, own) else decided == label
        assert_cheapest(found, reached, cost, changed)


@pytest.mark.parametrize(
    ("name", "target", "units", "label"),
    [
        ("boosted regressor", "number", "prediction", None),
        ("poisson", "count", "prediction", None),
        ("ridge", "number", "prediction", None),
        ("boosted", "two", "probability", 0),
        ("boosted", "three", "probability", 1),
        ("boosted", "three", "log_odds", 0),
        ("forest", "three", "probability", 2),
        ("logistic", "three", "probability", 1),
    ],
)
def test_a_range_costs_what_exhaustive_search_finds(name, target, units, label):
    p = wf.Predictor(fitted(name, target), X, units=units, label=label)
    said = p.predict(GRID)
    low, middle, high, top = np.quantile(said, [0.05, 0.6, 0.64, 0.97]) - 1e-5
    for seed, goal in enumerate([(top, np.inf), (-np.inf, low + 2e-5), (middle, high)] * 2):
        row, constraints, cost, changed = random_case(40 + seed + len(name))
        found = wf.counterfactuals(p, row, goal=goal, constraints=constraints, n=1)
        assert_cheapest(found, (said >= goal[0]) & (said <= goal[1]), cost, changed)


def test_branch_and_bound_needs_no_good_start(monkeypatch):
    monkeypatch.setattr("whyfit._counterfactuals.local_search.LocalSearch.run", lambda self: None)
    # The bound is tightest for stumps, so they show soonest if it cuts too much.
    cases = (("stumps", "two", 1), ("boosted", "two", 1), ("boosted", "three", 0))
    for name, target, label in cases:
        p = wf.Predictor(fitted(name, target), X, units="probability", label=label)
        said = p.predict(GRID)
        low, high = np.quantile(said, [0.03, 0.97]) + 1e-7
        for seed in range(16):
            row, constraints, cost, changed = random_case(100 + seed)
            goal, reached = ((high, None), said >= high) if seed % 2 else ((None, low), said <= low)
            found = wf.counterfactuals(p, row, goal=goal, constraints=constraints, n=2)
            assert_cheapest(found, reached, cost, changed)


def test_a_small_space_is_exhausted_for_any_model_and_rule():
    def model(t):
        return np.sin(t.a * t.b) + (t.c == 3) * (t.d == 1) * (t.town == "York")

    def rule(t):
        return t.a + t.c != 7

    p, reached = wf.Predictor(model, X), (model(GRID) >= 1.5) & rule(GRID)
    for seed in range(5):
        row, given, cost, changed = random_case(seed)
        constraints = wf.Constraints(**vars(given) | {"rule": rule})
        found = wf.counterfactuals(p, row, goal=(1.5, None), constraints=constraints, n=1)
        assert_cheapest(found, reached, cost, changed)


@pytest.fixture(scope="module")
def smooth():
    return np.random.default_rng(1).uniform(-2, 2, (400, 3))


def test_a_linear_model_uses_up_its_best_columns_in_turn(smooth):
    model = linear_model.LinearRegression().fit(smooth, smooth @ [3.0, -2.0, 1.0])
    limits = wf.Constraints(costs=dict.fromkeys(range(3), 1), bounds={0: (-1, 0.5), 1: (-1, 1)})
    for wrapped, slack in ((model, 1e-5), (model.predict, 0.02)):
        p = wf.Predictor(wrapped, smooth)
        found = wf.counterfactuals(p, np.zeros(3), goal=(4, None), constraints=limits, n=1)
        assert 2 - 1e-9 <= found.scores[0] <= 2 + slack
        assert found.optimal[0] == (wrapped is model)


def test_a_curved_term_is_solved_but_not_called_proved(smooth):
    y = np.exp(smooth) @ [1.0, 0.2, 0.1]
    model = make_pipeline(FunctionTransformer(np.exp), linear_model.LinearRegression())
    p = wf.Predictor(model.fit(smooth, y), smooth)
    found = wf.counterfactuals(p, np.zeros(3), goal=(4.3, None), n=1)
    assert found.rows[0] == pytest.approx([np.log(4), 0, 0], abs=1e-5)
    assert not found.optimal[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("step", [None, FunctionTransformer(np.exp)])
def test_trees_cross_continuous_thresholds_as_narrowly_as_can_be(smooth, dtype, step):
    data, y = smooth.astype(dtype), np.prod(smooth, axis=1) + smooth[:, 0] > 0.3
    trees = ensemble.GradientBoostingClassifier(n_estimators=12, random_state=0)
    model = make_pipeline(step or "passthrough", trees).fit(data, y)
    nodes = [tree.tree_ for tree in trees.estimators_[:, 0]]
    cuts = [np.unique(np.hstack([t.threshold[t.feature == j] for t in nodes])) for j in range(3)]
    cuts = [np.log(cut) if step else cut for cut in cuts]
    p, limits = wf.Predictor(model, data), wf.Constraints(costs=dict.fromkeys(range(3), 1))
    for row in data[:5]:
        sides = [[x, *(cut + 1e-6 * np.sign(cut - x))] for x, cut in zip(row, cuts, strict=True)]
        grid = np.array(list(itertools.product(*sides)), dtype)
        least = np.abs(grid - row).sum(axis=1)[model.predict(grid) != model.predict([row])].min()
        found = wf.counterfactuals(p, row, constraints=limits, n=1)
        assert found.optimal[0]
        assert found.scores[0] == pytest.approx(least, abs=5e-6)
        assert found.rows.dtype == dtype


def test_a_black_box_comes_close_to_the_nearest_point_of_a_ball(smooth):
    p = wf.Predictor(lambda t: ((t - [1.0, 1.0, 0.0]) ** 2).sum(axis=1), smooth)
    limits = wf.Constraints(costs=dict.fromkeys(range(3), 1))
    found = wf.counterfactuals(p, np.zeros(3), goal=(None, 0.25), constraints=limits, n=1)
    assert 1 <= found.scores[0] / (2 - 0.5 * np.sqrt(2)) < 1.02


def test_the_smallest_perturbation_of_a_linear_model_is_its_margin_over_its_largest_weight(smooth):
    model = linear_model.LogisticRegression().fit(smooth, smooth @ [3.0, -2.0, 1.0] > 0)
    limits = wf.Constraints(costs=dict.fromkeys(range(3), 1))
    found = wf.adversarial_examples(wf.Predictor(model, smooth), smooth[:12], constraints=limits)
    margins = np.abs(model.decision_function(smooth[:12])) / np.abs(model.coef_).max()
    assert found.scores == pytest.approx(margins, abs=2e-5)
    assert found.optimal.all()
    assert (model.predict(found.rows) != model.predict(smooth[:12])).all()


def test_a_date_that_reaches_the_trees_as_its_weekday_is_searched_day_by_day():
    data = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400)})
    weekday = FunctionTransformer(lambda t: t["day"].dt.day_of_week.to_frame())
    trees = ensemble.RandomForestClassifier(3, random_state=0)
    model = make_pipeline(make_column_transformer((weekday, ["day"])), trees)
    p = wf.Predictor(model.fit(data, data.day.dt.day_of_week == 5), data)
    found = wf.counterfactuals(p, data[15:16], constraints=wf.Constraints(costs={"day": 1}))
    assert found.changes == ((("day", "2024-01-16", "2024-01-13"),),)
    assert found.optimal[0]
