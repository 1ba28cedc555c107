"""Proposals keep to the grid of each column, and are the cheapest on it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression

import whyfit as wf

VALUES = {
    "baths": np.arange(2, 10) / 2,
    "amount": 25 * np.arange(4, 20),
    "term": [36, 60],
    "rate": np.float32(np.arange(305, 400, 15) / 100),
}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
GRID = GRID.astype({"rate": np.float32})
X = GRID.sample(300, random_state=0)
Y = X @ [1.0, -0.01, 0.06, 3.0] + np.sin(X.baths * X.amount / 200)
TREES = GradientBoostingRegressor(n_estimators=20, learning_rate=0.4, random_state=0)
MODELS = {
    "trees": TREES,
    "linear": LinearRegression(),
    "blend": VotingRegressor([("trees", TREES), ("linear", LinearRegression())]),
}


@pytest.mark.parametrize("name", [*MODELS, "function"])
def test_the_cheapest_change_is_that_of_exhaustive_search_on_the_grid(name):
    model = MODELS.get(name, TREES).fit(X, Y)
    p, said = wf.Predictor(model if name in MODELS else model.predict, X), model.predict(GRID)
    costs = {"baths": 1.1, "amount": 0.013, "term": 0.04, "rate": 2.9}
    low, rows = np.quantile(said, 0.8) + 1e-4, X[model.predict(X) < np.median(said)][:6]
    each = wf.recourse(p, rows, goal=(low, None), constraints=wf.Constraints(costs=costs))
    for found, (_, row) in zip(each, rows.iterrows(), strict=True):
        least = ((GRID - row).abs() @ pd.Series(costs))[said >= low].min()
        assert len(found.rows.merge(GRID)) == 1
        assert found.optimal[0]
        assert found.scores[0] == pytest.approx(least)


def past(cells, cell, limit, **constraints):
    """The change that takes a cell above the limit."""
    p = wf.Predictor(LinearRegression().fit(data := pd.DataFrame({"x": cells}), cells), data)
    limits = wf.Constraints(**constraints)
    found = wf.counterfactuals(p, {"x": cell}, goal=(limit, None), constraints=limits, n=1)
    assert found.optimal[0]
    return found.rows.x[0], found.changes[0][0][2]


@pytest.mark.parametrize(
    ("cells", "cell", "limit", "constraints", "expected"),
    [
        (np.arange(40) / 2, 1, 2.21, {}, 2.5),
        (np.arange(40) / 2, 1, 2.21, {"steps": {"x": 0.1}}, 2.3),
        (np.arange(40) / 8 + 10, 10, 12.01, {}, 12.125),
        (np.float32(np.arange(40) / 10), 2.1, 3.33, {}, 3.4),
        (np.float32(np.arange(24) / 10), 2.1, 2.21, {}, 2.3),  # the last, just under it in float32
        (np.arange(40) * 25, 0, 110.5, {}, 125),
        (np.arange(40) * 25, 0, 110.5, {"steps": {"x": 1}}, 111),
        (np.arange(40) * 25, 0, 1010.5, {"bounds": {"x": (0, 2000)}}, 1025),
        (np.arange(40) * 25, 3, 110.5, {}, 111),  # the row shows that there is no such grid
        (np.arange(4) * 50, 0, 110.5, {}, 111),  # too few rows
        (np.append(np.zeros(99), [50, 150]), 0, 110.5, {}, 111),
    ],
)
def test_a_grid_needs_evidence_and_gives_way_to_steps(cells, cell, limit, constraints, expected):
    assert past(cells, cell, limit, **constraints) == (expected, str(expected))


def test_a_gap_is_filled_on_the_grid_and_weekly_dates_keep_their_weekday():
    data = pd.DataFrame({"x": 10 + np.arange(40) / 8})
    data["day"] = pd.date_range("2024-01-01", periods=40, freq="7D")
    p = wf.Predictor(lambda t: 1 * ((t.x > 13.01) & (t.day > "2024-01-09")), data)
    changes = wf.counterfactuals(p, data[:1].assign(x=np.nan), n=1).changes[0]
    assert set(changes) == {("x", "missing", "13.125"), ("day", "2024-01-01", "2024-01-15")}
