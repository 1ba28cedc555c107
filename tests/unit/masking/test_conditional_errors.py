"""Conditional error bars, against the values under the law that the tables are drawn from."""

import numpy as np
import pandas as pd
import pytest
from oracles import shapley_of_game
from scipy import stats

import whyfit as wf

ROWS = 4  # explained, of each table


def normal(columns, rho=0.7):
    """Rows, the worth of each coalition for the first few, and the model."""
    covariance = rho ** np.abs(np.subtract.outer(*[np.arange(columns)] * 2))
    slopes = np.linspace(1, -1, columns)

    def draw(random):
        X, game = random.multivariate_normal(np.zeros(columns), covariance, 300), []
        for mask in range(2**columns):
            known = [at for at in range(columns) if mask >> at & 1]
            gain = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
            centre, left = X[:ROWS, known] @ gain, 1 - covariance[0, known] @ gain[:, 0]
            game.append(centre @ slopes + (centre[:, 0] ** 2 + left) / 2)
        return X, game, lambda X: X @ slopes + X[:, 0] ** 2 / 2

    return draw


def curved(random):
    a = random.uniform(-2, 2, 500)
    X = np.column_stack([a, a**2 + random.normal(0, 0.5, 500)])
    a, b = X[:ROWS].T
    return X, [np.full(ROWS, 4 / 3), a + a**2, b, a + b], lambda X: X.sum(axis=1)


def mixed(random):
    means, effects = np.array([-1, 0, 0.5, 1.5]), np.array([0, 1, 0, 2.0])
    level = random.integers(0, 4, 500)
    X = pd.DataFrame({"level": pd.Categorical(level), "x": random.normal(means[level])})
    level, x = level[:ROWS], X["x"].to_numpy()[:ROWS]
    odds = stats.norm.pdf(x[:, None] - means)
    game = [np.full(ROWS, np.mean(means + effects)), (means + effects)[level]]
    game += [x + odds @ effects / odds.sum(axis=1), x + effects[level]]
    return X, game, lambda X: X["x"] + effects[X["level"].cat.codes]


def repeated(random):
    X, game, model = normal(2)(random)
    return np.vstack([X[:ROWS], np.repeat(X[ROWS:150], 6, axis=0)]), game, model


def assert_honest(misses, errors):
    assert np.mean(np.abs(misses) <= 1.96 * np.array(errors)) >= 0.9
    assert np.median(errors) < 1.5 * np.std(misses)


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        *((normal(2), {"sampler": sampler}) for sampler in (None, "gaussian", "tree", "neighbors")),
        (normal(2, 0.97), {"sampler": "copula"}),
        (normal(3), {"sampler": "gaussian", "background": 64}),
        (normal(5), {"sampler": "gaussian", "background": 256, "budget": 24}),
        (normal(3), {"sampler": "tree", "method": "permutation", "budget": 40}),
        *((curved, {"sampler": sampler}) for sampler in (None, "gaussian")),
        *((repeated, {"sampler": sampler}) for sampler in ("gaussian", "tree")),
        *((mixed, {"sampler": sampler}) for sampler in (None, "neighbors")),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else value.__name__,
)
def test_error_bars_cover_the_error_of_the_fitted_sampler(draw, options):
    misses, errors = [], []
    for seed in range(25):
        X, game, model = draw(np.random.default_rng(seed))
        p = wf.Predictor(model, X[ROWS:])
        why = wf.shapley(p, X[:ROWS], removal="conditional", random_state=seed, **options)
        assert not why.provenance.exact
        misses.append(why.values - shapley_of_game(np.transpose(game)))
        errors.append(why.std_error)
    assert_honest(misses, errors)


@pytest.mark.parametrize("draw", [normal(2), mixed], ids=["copula", "tree"])
def test_error_bars_of_interactions_cover_it_too(draw):
    misses, errors = [], []
    for seed in range(25):
        X, (nobody, first, second, both), model = draw(np.random.default_rng(seed))
        pairs = wf.interactions(wf.Predictor(model, X[ROWS:]), X[:ROWS], removal="conditional")
        misses.append(pairs.values[:, 0, 1] - (both - first - second + nobody) / 2)
        errors.append(pairs.std_error[:, 0, 1])
    assert_honest(misses, errors)
