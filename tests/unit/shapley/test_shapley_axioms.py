"""Efficiency, symmetry, dummy and additivity, on every route."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

# On a full grid the columns are independent and alike, so every kind of removal is symmetric.
GRID = np.array(list(itertools.product([0.0, 1.0], repeat=8)))
ROWS = np.array([[1, 1, 1, 0, 1, 1, 0, 1], [0, 0, 1, 1, 1, 0, 1, 0]], float)
TWINS, DUMMY = (0, 1), 7

ROUTES = {
    "linear": {"method": "linear"},
    "tree": {"method": "tree"},
    "tree_path": {"removal": "tree_path"},
    "exact": {"method": "exact"},
    "complete kernel": {"method": "kernel", "budget": 256},
    "kernel": {"method": "kernel", "budget": 100},
    "permutation": {"method": "permutation", "budget": 100},
    **{
        f"{sampler} sampler": {"removal": "conditional", "sampler": sampler}
        for sampler in ("neighbors", "tree", "gaussian", "copula")
    },
    "conditional kernel": {"removal": "conditional", "sampler": "copula", "budget": 100},
}
on_every_route = pytest.mark.parametrize("route", ROUTES)


def first(X):
    return 4 * X[:, 0] * X[:, 1] * X[:, 2] * X[:, 4] + np.sin(X[:, :7] @ [1, 1, 2, 1, 3, 1, 2])


def second(X):
    return np.maximum(X[:, 2] + X[:, 3] + X[:, 5] + X[:, 7], 2) ** 2


def as_model(route, *functions):
    """Their sum, as the kind of model that the route needs."""

    def total(X):
        return sum(function(X) for function in functions)

    if route == "linear":
        return LinearRegression().fit(GRID, total(GRID))
    if route not in ("tree", "tree_path"):
        return total
    forest = RandomForestRegressor(len(functions)).fit(GRID, total(GRID))
    forest.estimators_ = [
        DecisionTreeRegressor(random_state=0).fit(GRID, len(functions) * function(GRID))
        for function in functions
    ]
    return forest


@functools.cache
def explain(route, *functions):
    p = wf.Predictor(as_model(route, *functions), GRID)
    why = wf.shapley(p, ROWS, **ROUTES[route])
    if why.provenance.removal != "conditional":
        return why
    # Its errors speak of other tables too. On this one, the only allowance is for the draws.
    if route in ("neighbors sampler", "tree sampler"):
        return replace(why, std_error=0 * why.std_error)
    return replace(why, std_error=spread_of_draws(route) + 0 * why.std_error)


@functools.cache
def spread_of_draws(route):
    p = wf.Predictor(first, GRID)
    runs = [wf.shapley(p, ROWS, random_state=seed, **ROUTES[route]).values for seed in (1, 2)]
    return np.sqrt(np.var(runs, axis=0, ddof=1).mean())


def assert_zero(amount, *errors):
    """To rounding where the route is exact, and within its stated error where it is not."""
    assert np.max(sum(errors)) < 0.3
    assert (np.abs(amount) <= 1e-10 + 3 * sum(errors)).all()


@on_every_route
def test_values_add_up_to_the_prediction(route):
    why, model = explain(route, first), as_model(route, first)
    np.testing.assert_allclose(why.prediction, getattr(model, "predict", model)(ROWS))
    assert_zero(why.values.sum(axis=1) + why.baseline - why.prediction)


@on_every_route
def test_interchangeable_players_get_the_same(route):
    why = explain(route, first)
    assert_zero(np.diff(why.values[:, TWINS])[:, 0], *why.std_error[:, TWINS].T)


@on_every_route
def test_a_player_that_changes_nothing_gets_nothing(route):
    why = explain(route, first)
    assert_zero(why.values[:, DUMMY], why.std_error[:, DUMMY])


@on_every_route
def test_the_values_of_a_sum_are_the_sums_of_the_values(route):
    one, other, both = explain(route, first), explain(route, second), explain(route, first, second)
    # Only the kernel method adapts its fit to the game; the rest are linear draw for draw.
    adaptive = route in ("kernel", "conditional kernel")
    errors = [why.std_error for why in (one, other, both) if adaptive]
    assert_zero(both.values - one.values - other.values, *errors)
