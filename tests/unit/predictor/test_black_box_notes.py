"""A result that took the black-box route says so once, with the reason and any cure."""

import blend_zoo as Z
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import whyfit as wf

X = Z.X[:40]
NEIGHBOURS = KNeighborsRegressor().fit(X, Z.y[:40])
LOGISTIC = LogisticRegression().fit(Z.X, Z.f2)
METHODS = {
    "shapley": lambda p: wf.shapley(p, X[:1], background=X[:3]),
    "interactions": lambda p: wf.interactions(p, X[:1], background=X[:3]),
    "partial_dependence": lambda p: wf.partial_dependence(p, 0),
    "permutation_importance": lambda p: wf.permutation_importance(p, X, Z.y[:40]),
    "lime": lambda p: wf.lime(p, X[:1]),
    "counterfactuals": lambda p: wf.counterfactuals(p, X[:1], goal=(1, None), n=1),
}


def on_route(result):
    return [note for note in result.provenance.notes if "black box" in note or "add up" in note]


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
@pytest.mark.parametrize("method", METHODS)
def test_each_method_says_so_once(method):
    result = METHODS[method](wf.Predictor(NEIGHBOURS, X))
    (note,) = on_route(result)
    assert "black box, because it is not a tree model, a linear model or a blend" in note
    assert f"Note: {note}" in str(result)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: lambda rows: rows[:, 0], "it is a function"),
        (lambda: LOGISTIC.decision_function, "pass the model itself"),
        (lambda: Z.fitted("vote-neighbours")[0], "its KNeighborsRegressor cannot be read"),
        (lambda: Z.fitted("stack-tree-top")[0], "a DecisionTreeRegressor, is not linear"),
        (lambda: Z.fitted("ada-median")[0], "median of its members"),
        (lambda: Z.fitted("bag-votes")[0], "counts its members' decisions"),
    ],
)
def test_the_reason_is_the_model_s_own(make, reason):
    (note,) = on_route(METHODS["shapley"](wf.Predictor(make(), X)))
    assert reason in note


def test_the_cure_names_units_that_are_exact():
    p = wf.Predictor(LOGISTIC, X, units="prediction")
    for own in (p, p - wf.Predictor(Z.fitted("sigmoid-frozen-xgb")[0], X, units="prediction")):
        (note,) = on_route(METHODS["shapley"](own))
        assert "black box" in note and "do not add up in prediction units" in note
        assert ("p.replace(units='log_odds')" in note) == (own is p or Z.ON_LOGITS)
    assert not on_route(METHODS["shapley"](p.replace(units="log_odds")))


def test_a_curve_on_our_own_kernels_is_no_black_box():
    options = {"background": X[:3], "method": "permutation", "budget": 24}
    p = wf.Predictor(LOGISTIC, X, units="probability")
    assert not on_route(METHODS["shapley"](p))  # exact, so there is nothing to cure
    wide = np.hstack([Z.X, Z.X**2, Z.X**3])
    p = wf.Predictor(LogisticRegression().fit(wide, Z.f2), wide, units="probability")
    (note,) = on_route(wf.shapley(p, wide[:1], background=wide[1:4], budget=100))
    assert "black box" not in note and "p.replace(units='log_odds')" in note
    (note,) = on_route(wf.shapley(wf.Predictor(*Z.fitted("hard")), X[:1], **options))
    assert "black box" in note and "p.replace" not in note
