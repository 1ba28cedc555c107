"""Proofs for blends and calibrated scores, against every allowed row through the model itself."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

# `big` has too many values to be tried one by one, so its stretches must be cut.
VALUES = {"a": range(9), "b": range(-2, 3), "flag": range(2), "big": range(0, 600)}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
X = pd.concat([GRID.sample(500, random_state=0), GRID.iloc[[0, -1]]], ignore_index=True)
SIGNAL = 0.3 * X.a - 0.5 * X.b + X.big / 200 + 2 * (X.a > 4) * (X.big < 250) + X.flag * np.sin(X.a)
SIGNAL = (SIGNAL - SIGNAL.median()).to_numpy() + np.random.default_rng(0).normal(0, 0.7, len(X))
COSTS = {"a": 1.0, "b": 1.7, "flag": 2.3, "big": 0.0151}


def booster(kind=ensemble.HistGradientBoostingRegressor):
    return kind(max_iter=8, max_depth=3, learning_rate=0.4)


def xgboost():
    return pytest.importorskip("xgboost").XGBRegressor(n_estimators=6, max_depth=3, n_jobs=1)


def vote(*members):
    return ensemble.VotingRegressor([(f"m{at}", one) for at, one in enumerate(members)])


def calibrated(model, method, **options):
    return CalibratedClassifierCV(model, method=method, cv=2, **{"ensemble": False} | options)


def classifier():
    return booster(ensemble.HistGradientBoostingClassifier)


def stack():
    members = [("trees", classifier()), ("line", linear_model.LogisticRegression(max_iter=999))]
    top = linear_model.LogisticRegression(max_iter=999)
    return ensemble.StackingClassifier(members, top, cv=2, stack_method="decision_function")


MODELS = {
    "trees and line": lambda: vote(booster(), linear_model.Ridge()),
    "two codings": lambda: vote(booster(), xgboost()),
    "stump and line": lambda: vote(DecisionTreeRegressor(max_depth=1), linear_model.Ridge()),
    "all three": lambda: vote(booster(), xgboost(), linear_model.Ridge()),
    "sigmoid": lambda: calibrated(classifier(), "sigmoid"),
    "isotonic": lambda: calibrated(classifier(), "isotonic"),
    "isotonic line": lambda: calibrated(linear_model.LogisticRegression(max_iter=999), "isotonic"),
    "stack": stack,
    "three classes": stack,
}
REGRESSORS = list(MODELS)[:4]


@cache
def fitted(name):
    """The predictor, and the model's own answer and decision for every row of the grid."""
    if name in REGRESSORS:
        model = MODELS[name]().fit(X, SIGNAL)
        return wf.Predictor(model, X), model.predict(GRID), None
    model = MODELS[name]().fit(X, np.digitize(SIGNAL, [-1, 1] if "three" in name else [0]))
    p = wf.Predictor(model, X, units="probability", label=1)
    return p, model.predict_proba(GRID)[:, 1], model.predict(GRID)


def assert_cheapest(found, row, met, most=None):
    moves = (GRID - row.iloc[0]).abs()
    costs = (moves @ pd.Series(COSTS))[met & ((moves > 0).sum(axis=1) <= (most or 4))]
    assert found.provenance.exact, found.provenance
    assert len(found) == (len(costs) > 0)
    if len(costs):
        assert found.to_frame()["cost"].iloc[0] == pytest.approx(costs.min(), rel=1e-9)


@pytest.mark.parametrize("name", list(MODELS)[:-1])
def test_a_range_is_reached_at_the_least_cost_of_any_row(name):
    p, said, _ = fitted(name)
    rng = np.random.default_rng(1)
    for turn in range(6):
        row, most = X.iloc[[turn]], [None, 1, 2][turn % 3]
        low, high = np.quantile(said, np.sort(rng.random(2))) + 1e-4 * rng.random()
        low, high = [(low, np.inf), (-np.inf, high), (low, high + 0.02)][turn // 2]
        constraints = wf.Constraints(costs=COSTS, max_changes=most)
        found = wf.counterfactuals(p, row, goal=(low, high), constraints=constraints, n=1)
        assert_cheapest(found, row, (low <= said) & (said <= high), most)


@pytest.mark.parametrize("name", list(MODELS)[4:])
def test_a_decision_is_changed_at_the_least_cost_of_any_row(name):
    p, _, decided = fitted(name)
    for at in range(5):
        row = X.iloc[[at]]
        found = wf.counterfactuals(p, row, constraints=wf.Constraints(costs=COSTS), n=1)
        assert_cheapest(found, row, (decided == 1) != (p.decide(row)[0] == 1))


@pytest.mark.parametrize("label", [0, 1])
def test_a_threshold_on_a_flat_part_of_the_calibration_is_strict(label):
    p = fitted("isotonic")[0].replace(label=label)
    said = p.predict(GRID)
    levels, counts = np.unique(said[(said > 0.1) & (said < 0.9)], return_counts=True)
    flat, row = levels[counts.argmax()], GRID.iloc[[said.argmin()]]
    constraints = wf.Constraints(costs=COSTS)
    found = wf.counterfactuals(p.replace(threshold=flat), row, constraints=constraints, n=1)
    assert_cheapest(found, row, said > flat)
    found = wf.counterfactuals(p, row, goal=(flat, None), constraints=constraints, n=1)
    assert_cheapest(found, row, said >= flat)


def test_continuous_columns_stop_just_where_the_goal_is_met():
    """No finer grid does better, and the blend's own terms give the rest of the way exactly."""
    rng = np.random.default_rng(0)
    Z = rng.uniform(0, 1, (300, 2))
    model = vote(xgboost(), linear_model.Ridge()).fit(Z, 3 * Z[:, 0] + np.sin(6 * Z[:, 1]))
    axes = [np.linspace(cells.min(), cells.max(), 300) for cells in Z.T]
    for row in Z[:6]:
        grid = np.array(np.meshgrid(*map(np.append, axes, row))).reshape(2, -1).T
        low = model.predict(row[None])[0] + 0.35
        constraints = wf.Constraints(costs={0: 1.0, 1: 1.0})
        found = wf.counterfactuals(
            wf.Predictor(model, Z), row, goal=(low, None), constraints=constraints, n=1
        )
        best = np.abs(grid - row).sum(axis=1)[model.predict(grid) >= low].min(initial=np.inf)
        assert found.provenance.exact
        if np.isfinite(best):
            assert model.predict(found.rows)[0] >= low
            assert best - 0.007 <= np.abs(found.rows - row).sum() <= best + 1e-5


@pytest.mark.parametrize("seed", range(10))
def test_levels_gaps_steps_and_bounds_that_force_a_move(seed):
    p, rows, said = with_towns()
    rng = np.random.default_rng(seed)
    row = rows.iloc[[rng.integers(len(rows))]].copy()
    start, least, step = row.big.iloc[0], rng.choice([0, 200]), rng.choice([1, 2])
    allowed = rows.big >= least
    costs = (rows.a - row.a.iloc[0]).abs() + 0.8 * (rows.town != row.town.iloc[0])
    options = {"bounds": {"big": (least, 599)}, "steps": {"big": step}}
    if seed % 3:
        allowed &= (rows.big - start) % step == 0
        costs += 0.0151 * (rows.big - start).abs()
    else:  # a gap that stays, which the linear member fills with the mean
        row["big"], options = np.nan, {"keep_missing": True}
        said, allowed = p.predict(rows.assign(big=np.nan)), np.ones(len(rows), bool)
    constraints = wf.Constraints(costs={"a": 1, "town": 0.8, "big": 0.0151}, **options)
    high = np.quantile(said[allowed], rng.uniform(0.02, 0.3)) + 1e-6
    found = wf.counterfactuals(p, row, goal=(None, high), constraints=constraints, n=1)
    assert found.provenance.exact
    assert found.scores[0] == pytest.approx(costs[allowed & (said <= high)].min(), abs=1e-9)


@cache
def with_towns():
    towns = ["Hull", "Leeds", "York"]
    cells = itertools.product(VALUES["a"], VALUES["big"], towns)
    rows = pd.DataFrame(cells, columns=["a", "big", "town"]).astype(
        {"big": float, "town": "category"}
    )
    seen = (
        X[["a", "big"]].astype({"big": float}).assign(town=pd.Categorical(np.take(towns, X.b % 3)))
    )
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder=SimpleImputer())
    model = vote(booster(), make_pipeline(steps, linear_model.Ridge())).fit(seen, SIGNAL)
    return wf.Predictor(model, seen), rows, model.predict(rows)


def test_curved_terms_give_a_valid_row_and_claim_no_proof_that_they_lack():
    model = vote(booster(), make_pipeline(SplineTransformer(), linear_model.Ridge())).fit(X, SIGNAL)
    said, row = model.predict(GRID), X.iloc[[3]]
    low = model.predict(row)[0] + 0.3
    constraints = wf.Constraints(costs=COSTS, fixed=["a", "b", "flag"])
    found = wf.counterfactuals(
        wf.Predictor(model, X), row, goal=(low, None), constraints=constraints, n=1
    )
    same = (GRID.iloc[:, :3] == row.iloc[0, :3]).all(axis=1)
    nearest = (GRID.big[same & (said >= low)] - row.big.iloc[0]).abs().min()
    assert abs(found.rows.big.iloc[0] - row.big.iloc[0]) == nearest
    assert not found.provenance.exact


def test_further_rows_leave_alone_a_column_of_each_earlier_one():
    p, said, _ = fitted("trees and line")
    row = X.iloc[[0]]
    low = p.predict(row)[0] + 0.4
    found = wf.counterfactuals(
        p, row, goal=(low, None), constraints=wf.Constraints(costs=COSTS), n=2
    )
    first = (found.rows.iloc[0] != row.iloc[0]).to_numpy()
    moves = (GRID - row.iloc[0]).abs()
    allowed = (said >= low) & ~(moves.loc[:, first] > 0).all(axis=1)
    assert found.to_frame()["cost"].iloc[1] == pytest.approx(
        (moves @ pd.Series(COSTS))[allowed].min()
    )


def test_several_calibrated_folds_are_searched_as_a_black_box_with_the_reason():
    model = calibrated(classifier(), "sigmoid", ensemble=True).fit(X, SIGNAL > 0)
    found = wf.counterfactuals(wf.Predictor(model, X), X.iloc[[0]], n=1, budget=300)
    assert not found.provenance.exact
    assert any("a curve joins 2 scores" in note for note in found.provenance.notes)
