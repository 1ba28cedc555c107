"""Every family on every design, judged by KKT conditions that are worked out from X and y."""

import numpy as np
import pytest
from scipy import sparse, special

from whyfit._solver import design, newton
from whyfit._solver.family import GaussianLoss, log_loss
from whyfit._solver.least_squares.elastic_net import LeastSquares
from whyfit._solver.path import Solver
from whyfit._solver.penalty import Penalty

ROWS, ALPHAS = 120, np.geomspace(0.2, 0.03, 12)


def problem(classes, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, columns)) * (rng.random((ROWS, columns)) < 0.5)
    y = X[:, :3].sum(axis=1) + rng.normal(size=ROWS)
    weights, factors = rng.dirichlet([5] * ROWS), rng.uniform(0.5, 2, columns)
    if not classes:
        return X, GaussianLoss(y, weights), factors
    codes = np.digitize(y, [0, 1][: classes - 1]).astype(float)
    return X, log_loss(codes, weights, classes), factors


def solver_for(X, loss, factors):
    penalty = Penalty.of(factors.repeat(loss.width)).after_intercepts(loss.width, True)
    rows = design.design_of(X, np.arange(ROWS), np.zeros(X.shape[1]))
    return Solver(rows, loss, penalty, 1e-12, 200)


@pytest.mark.parametrize("route", ["hessian", "matrix-free", "working sets"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_path_meets_the_kkt_conditions(classes, layout, route, monkeypatch):
    monkeypatch.setattr(design, "_SMALL_SPARSE", 0)
    if route == "matrix-free":
        monkeypatch.setattr(newton, "_MOST_DENSE", 0)
        monkeypatch.setattr(newton, "_MOST_SPARSE", 0)
    if route == "working sets":  # so few that columns are missed
        monkeypatch.setattr("whyfit._solver.path._SPARE_CANDIDATES", 1)
    X, loss, factors = problem(classes, 800 if route == "working sets" else 12)
    path = solver_for(layout(X), loss, factors).path(ALPHAS, 0.8)
    for alpha, coefs in zip(ALPHAS, path, strict=True):
        scores, slopes = coefs[0] + X @ coefs[1:], coefs[1:]
        if classes == 3:
            errors = np.eye(3)[loss.targets.astype(int)] - special.softmax(scores, axis=1)
        else:
            errors = loss.targets[:, None] - (special.expit(scores) if classes else scores)
        descent = X.T @ (loss.weights[:, None] * errors) / factors[:, None] - 0.2 * alpha * slopes
        subgradient = np.where(slopes, np.sign(slopes), (descent / (0.8 * alpha)).clip(-1, 1))
        np.testing.assert_allclose(descent, 0.8 * alpha * subgradient, atol=1e-5)
        np.testing.assert_allclose(loss.weights @ errors, 0, atol=1e-5)
    assert path[-1, 1:].any()


@pytest.mark.parametrize("columns", [12, 1_000])
def test_the_fast_path_of_least_squares_agrees_with_newtons_method(columns):
    X, loss, factors = problem(0, columns)
    fast = LeastSquares.of(X, loss.targets, loss.weights, n_alphas=len(ALPHAS))
    coefs = fast.path(ALPHAS, Penalty.of(factors).times(1.0, 0.8)).coefs
    general = solver_for(X, loss, factors).path(ALPHAS, 0.8)[:, :, 0]
    np.testing.assert_allclose(general[:, 1:], coefs, atol=1e-6)
    np.testing.assert_allclose(general[:, 0], fast.intercepts(coefs), atol=1e-6)
