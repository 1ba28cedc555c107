"""Every family on every design, judged by KKT conditions that are worked out from X and y."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, special
from scipy.optimize import nnls
from sklearn.metrics import mean_tweedie_deviance

from whyfit._solver import design, newton
from whyfit._solver.coded import Coded
from whyfit._solver.family import GaussianLoss, TweedieLoss, log_loss
from whyfit._solver.least_squares.condensed import condense
from whyfit._solver.least_squares.elastic_net import LeastSquares
from whyfit._solver.optimality import duality_gap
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
        monkeypatch.setattr(newton, "MOST_DENSE", 0)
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


FAMILIES = ["gaussian", "binomial", "multinomial", 1.0, 1.3, 2.0]


def constrained(family, layout="dense"):
    """Offsets; a free, a signed free and four signed columns; and a category's three columns."""
    rng = np.random.default_rng(1)
    numbers, slots = rng.normal(size=(ROWS, 6)), rng.integers(0, 4, ROWS).astype(np.uint8)
    X = np.hstack([numbers, np.eye(4)[slots, 1:]])
    offsets, weights = rng.normal(size=ROWS), rng.dirichlet([5] * ROWS)
    scores = X @ [0.5, -0.5, 0.5, 0.5, -0.5, -0.5, 1, -1, 0] + offsets
    noisy = scores + 2 * rng.normal(size=ROWS)
    if family == "gaussian":
        loss = GaussianLoss(noisy, weights, offsets=offsets)
    elif family == "binomial":
        loss = log_loss(1.0 * (noisy > 0), weights, 2, offsets)
    elif family == "multinomial":
        loss = log_loss(1.0 * np.digitize(noisy, [-1, 1]), weights, 3, np.outer(offsets, [0, 1, 2]))
    else:
        y = np.exp(noisy) if family == 2 else 1.0 * rng.poisson(np.exp(scores))
        loss = TweedieLoss(y, weights, offsets=offsets, power=family)
    factors, signs = (
        np.array([0.0, 0, 1, 1, 1, 1, 1, 1, 1]),
        np.array([0.0, 1, 1, -1, 1, -1, 0, 0, 0]),
    )
    penalty = replace(Penalty.of(factors), signs=signs).take(np.arange(9).repeat(loss.width))
    if layout != "sparse":  # the last three columns are one block
        penalty = penalty.take(np.arange(6 * loss.width + 1))
        penalty.sizes[-1] = 3 * loss.width
    if layout == "coded":
        rows = Coded(design.Dense.of(numbers), slots[None], [np.eye(4)[:, 1:]])
    else:
        matrix = sparse.csr_array(X) if layout == "sparse" else X
        rows = design.design_of(matrix, np.arange(ROWS), np.zeros(9))
    return X, rows, loss, penalty.after_intercepts(loss.width, True)


def objective_and_breach(X, loss, penalty, coefs):
    scores = coefs[0] + X @ coefs[1:] + loss.offsets.reshape(ROWS, -1)
    y, weights = loss.targets, loss.weights
    if loss.classes:
        logs = special.log_softmax(scores if loss.classes > 2 else scores * [0, 1], axis=1)
        value = -weights @ logs[np.arange(ROWS), y.astype(int)]
        errors = (np.exp(logs) - np.eye(loss.classes)[y.astype(int)])[:, -loss.width :]
    else:
        means = np.exp(scores) if loss.power else scores
        value = mean_tweedie_deviance(y, means[:, 0], sample_weight=weights, power=loss.power) / 2
        errors = (means - y[:, None]) * (means ** (1 - loss.power) if loss.power else 1)
    slopes = (np.column_stack([np.ones(ROWS), X]).T @ (weights[:, None] * errors)).ravel()
    cuts, breach = penalty.sizes.cumsum()[:-1], 0.0
    blocks = np.split(coefs.ravel(), cuts), np.split(slopes, cuts)
    for own, slope, l1, l2, sign in zip(
        *blocks, penalty.l1, penalty.l2, penalty.signs, strict=True
    ):
        assert sign * own[0] >= 0
        if length := np.linalg.norm(own):
            breach = max(breach, np.linalg.norm(slope + (l2 + l1 / length) * own))
        else:
            breach = max(breach, (-sign * slope[0] if sign else np.linalg.norm(slope)) - l1)
        value += l1 * length + l2 * length**2 / 2
    return value, breach


@pytest.mark.parametrize("route", ["hessian", "matrix-free"])
@pytest.mark.parametrize("layout", ["dense", "sparse", "coded"])
@pytest.mark.parametrize("family", FAMILIES)
def test_offsets_signs_and_free_blocks_meet_the_kkt_conditions(family, layout, route, monkeypatch):
    monkeypatch.setattr(design, "_SMALL_SPARSE", 0)
    if route == "matrix-free":
        monkeypatch.setattr(newton, "MOST_DENSE", 0)
        monkeypatch.setattr(newton, "_MOST_SPARSE", 0)
    X, rows, loss, penalty = constrained(family, layout)
    solver = Solver(rows, loss, penalty, 1e-9, 200)
    largest, held = solver.largest_alpha(), penalty.members(~penalty.free)
    assert not solver.follow(1.001 * largest, 1.0).ravel()[held].any()
    assert solver.follow(0.999 * largest, 1.0).ravel()[held].any()
    for alpha in [0.1 * largest, 0.01 * largest, 0.0]:
        fit = solver.finish(alpha, 0.8)
        assert objective_and_breach(X, loss, penalty.times(alpha, 0.8), fit.coefs)[1] < 1e-5
        assert fit.gap <= fit.goal and not fit.separated


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_gap_bounds_the_distance_to_the_minimum_and_closes_in_on_it(family, l1_ratio):
    X, rows, loss, penalty = constrained(family)
    best, scaled = (
        Solver(rows, loss, penalty, 1e-12, 200).finish(0.02, l1_ratio),
        penalty.times(0.02, l1_ratio),
    )
    least, rng = objective_and_breach(X, loss, scaled, best.coefs)[0], np.random.default_rng(0)
    assert rows.evaluate(loss, best.coefs).value + scaled.value(best.coefs) == pytest.approx(least)
    for size in np.geomspace(2, 1e-6, 20):
        coefs = best.coefs * np.exp(size * rng.uniform(-1, 1, best.coefs.shape))
        gap = duality_gap(rows, loss, scaled, rows.evaluate(loss, coefs)).gap
        assert objective_and_breach(X, loss, scaled, coefs)[0] - least <= gap + 1e-13
    assert gap < 1e-4


def test_offsets_follow_their_rows_into_a_fold_and_into_a_condensed_problem():
    X, _, loss, penalty = constrained("gaussian")
    rows = np.arange(ROWS)[::-2].copy()
    part, shifted = (
        design.Dense.of(X[rows]),
        GaussianLoss(loss.targets - loss.offsets, loss.weights),
    )
    expected = Solver(part, shifted.take(rows), penalty, 1e-12, 200).finish(0.05, 1.0).coefs
    for problem in [(part, loss.take(rows)), condense(part, loss.take(rows))]:
        found = Solver(*problem, penalty, 1e-12, 200).finish(0.05, 1.0).coefs
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("power", [1.0, 1.5, 2.0])
def test_tweedie_derivatives_are_exact_to_rounding_over_the_whole_range(power):
    scores = np.linspace(-240, 240, 4_001)
    y = np.resize([0.5, 3.0, 1.0 * (power == 2)], len(scores))
    _, curvature, slopes = TweedieLoss(y, np.ones(len(y)), power=power).at(scores[:, None])
    up, down = np.exp((2 - power) * scores), y * np.exp((1 - power) * scores)
    np.testing.assert_allclose(curvature[:, 0], (2 - power) * up + (power - 1) * down, rtol=1e-13)
    assert (np.abs(slopes[:, 0] - (up - down)) <= 1e-13 * (up + down)).all()


def test_the_deviance_of_a_huge_count_keeps_its_digits():
    """Three standard deviations from the mean, half the deviance is about 3**2 / 2."""
    value = TweedieLoss(np.array([1e14]), np.ones(1), power=1.0).at(np.log([[1e14 + 3e7]]))[0]
    assert value == pytest.approx(4.5, rel=1e-6)


def test_signs_alone_give_non_negative_least_squares_however_collinear_the_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 1)) + 0.01 * rng.normal(size=(ROWS, 15))
    y = X @ rng.normal(0.5, 1, 15)
    penalty = Penalty.of(np.zeros(15), positive=True).after_intercepts(1, False)
    solver = Solver(design.Dense.of(X), GaussianLoss(y, np.full(ROWS, 1 / ROWS)), penalty, 1e-9, 2)
    np.testing.assert_allclose(solver.finish(1.0, 1.0).coefs[1:, 0], nnls(X, y)[0], atol=1e-8)
