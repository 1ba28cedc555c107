"""Every exact route, on every kind of sum, gives what it gives when it can only call the model."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=90), "b": RNG.integers(5, size=90), "c": RNG.random(90)})
AMOUNT = (X.a * (X.b > 1) + X.c + 0.3 * X.b + RNG.normal(0, 0.4, 90)).to_numpy()
EVENT = (np.median(AMOUNT) < AMOUNT).astype(int)


def trees(kind=ensemble.HistGradientBoostingRegressor):
    return kind(max_iter=4, max_depth=2, min_samples_leaf=5, learning_rate=0.5)


def classifier():
    return trees(ensemble.HistGradientBoostingClassifier)


def single():
    """It rounds to float32, which `trees` does not."""
    return ensemble.GradientBoostingRegressor(n_estimators=4, learning_rate=0.5, random_state=0)


def line(kind=Ridge):
    steps = make_column_transformer((OneHotEncoder(), ["b"]), remainder=StandardScaler())
    return make_pipeline(steps, kind())


def named(*members):
    return [(f"m{at}", member) for at, member in enumerate(members)]


def calibrated(method, **options):
    return CalibratedClassifierCV(classifier(), method=method, cv=2, **options)


# The model, its target, and its units. The parts of these add up.
SUMS = {
    "vote": (ensemble.VotingRegressor(named(trees(), single(), line())), AMOUNT, None),
    "stack": (
        ensemble.StackingRegressor(named(trees(), line()), cv=2, passthrough=True),
        AMOUNT,
        None,
    ),
    "bag": (ensemble.BaggingRegressor(trees(), 3, max_features=2, random_state=0), AMOUNT, None),
    "adaboost": (ensemble.AdaBoostClassifier(n_estimators=5, random_state=0), EVENT, "raw"),
    "sigmoid": (calibrated("sigmoid", ensemble=False), EVENT, "log_odds"),
    "logs": (
        TransformedTargetRegressor(trees(), func=np.log, inverse_func=np.exp),
        AMOUNT + 9,
        "raw",
    ),
    "difference": (None, AMOUNT, None),
}
CURVES = {
    "isotonic": (calibrated("isotonic", ensemble=False), EVENT, None),
    "folds": (calibrated("sigmoid"), EVENT, None),
    "soft vote": (
        ensemble.VotingClassifier(named(classifier(), line(LogisticRegression)), voting="soft"),
        EVENT,
        None,
    ),
}


@cache
def predictors(name):
    """The sum, and a function that hides its structure."""
    model, y, units = (SUMS | CURVES)[name]
    if model is None:
        p = wf.Predictor(trees().fit(X, y), X) - wf.Predictor(line().fit(X, y), X)
    else:
        p = wf.Predictor(model.fit(X, y), X, units=units)
    return p, wf.Predictor(lambda rows: p.predict(rows), X)


ANY_LINK = {
    "dependence": lambda p: wf.partial_dependence(p, "a", grid=7),
    "joint dependence": lambda p: wf.partial_dependence(p, ("a", "b"), grid=4),
    "h against the rest": lambda p: wf.h_statistic(p, background=X[:25]),
    "main effects": lambda p: wf.decompose(p, X[:4], order=1),
}
ADDED_UP = {
    "shapley": lambda p: wf.shapley(p, X[:4], background=X),
    "interactions": lambda p: wf.interactions(p, X[:4], background=X),
    "h of pairs": lambda p: wf.h_statistic(p, background=X[:25], pairwise=True),
    "pair effects": lambda p: wf.decompose(p, X[:4], order=2),
}


@pytest.mark.parametrize(
    ("name", "route"),
    [(name, route) for name in SUMS for route in ADDED_UP]
    + [(name, route) for name in SUMS | CURVES for route in ANY_LINK],
)
def test_values_and_effects(name, route):
    ours, theirs = map((ANY_LINK | ADDED_UP)[route], predictors(name))
    assert ours.provenance.algorithm == "tree"
    assert not any("black box" in note for note in ours.provenance.notes)
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-7)


@pytest.mark.parametrize("name", ["vote", "difference", "folds"])
def test_accumulated_local_effects(name):
    ours, theirs = (wf.ale(p, "a", bins=4) for p in predictors(name))
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-9)


@pytest.mark.parametrize("name", SUMS)
def test_the_closed_form_of_lime_is_the_limit_of_sampling(name):
    p, hidden = predictors(name)
    ours, theirs = wf.lime(p, X[:2], method="exact"), wf.lime(hidden, X[:2], n_samples=6_000)
    assert ours.provenance.exact
    assert (np.abs(ours.values - theirs.values) <= 4 * theirs.std_error + 1e-9).all()


@pytest.mark.parametrize("name", [name for name in SUMS | CURVES if name != "difference"])
def test_permutation_importance(name):
    (model, y, _), p = (SUMS | CURVES)[name], predictors(name)[0]
    answer = model.predict_proba if y is EVENT else model.predict
    loss = "log_loss" if y is EVENT else "mse"
    hidden = wf.Predictor(
        lambda rows: answer(rows), X, **{"units": "probability"} if y is EVENT else {}
    )
    ours, theirs = (wf.permutation_importance(one, X, y, loss=loss) for one in (p, hidden))
    assert "tree paths" in ours.provenance.algorithm
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-9)


@pytest.mark.parametrize("name", ["vote", "difference", "soft vote"])
def test_anchors_search_through_the_parts_and_find_the_same_rule(name):
    p, hidden = predictors(name)
    goal = (p.predict(X[:1])[0] - 0.15, None)
    ours, theirs = (wf.anchor(one, X[:1], goal=goal, precision=0.8) for one in (p, hidden))
    assert ours.to_frame().equals(theirs.to_frame())
    assert ours.provenance.evaluations < theirs.provenance.evaluations


@pytest.mark.parametrize("name", [*SUMS, "isotonic"])
def test_counterfactuals_are_proved_and_no_search_beats_them(name):
    p, hidden = predictors(name)
    said = p.predict(X)
    row, goal = X.iloc[[said.argmin()]], (np.quantile(said, 0.6) - 1e-6, None)
    ours, theirs = (wf.counterfactuals(one, row, goal=goal, n=1, budget=400) for one in (p, hidden))
    assert ours.provenance.exact
    assert p.predict(ours.rows)[0] >= goal[0]
    assert ours.to_frame()["cost"].iloc[0] <= theirs.to_frame()["cost"].iloc[0] + 1e-5
