"""Levels held as codes give the fit of dense indicators, in a fraction of the memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import whyfit as wf
from whyfit._linear.table import fit as table_fit
from whyfit._solver.coded import Coded
from whyfit._solver.design import Dense, hessian
from whyfit._solver.family import GaussianLoss, log_loss
from whyfit._solver.matrix_free import hessian_product


@pytest.mark.parametrize("numbers", [0, 3])
@pytest.mark.parametrize("classes", [0, 2, 3, 9])
def test_a_coded_design_is_the_matrix_that_it_stands_for(classes, numbers):
    rng, rows = np.random.default_rng(0), 9000
    patterns = [rng.normal(size=shape) for shape in [(2, 1), (21, 20), (9, 8)]]
    slots = np.array([rng.integers(0, len(own), rows) for own in patterns], np.uint8)
    cells = rng.normal(size=(rows, numbers))
    coded = Coded(Dense(cells, np.arange(rows), np.zeros(numbers)), slots, patterns)
    X = np.hstack([np.ones((rows, 1)), cells, *map(np.take, patterns, slots, [0] * 3)])
    data = rng.integers(0, classes or 5, rows).astype(float), rng.dirichlet([1] * rows)
    loss = log_loss(*data, classes) if classes else GaussianLoss(*data)
    coefs = 0.1 * rng.normal(size=(X.shape[1], loss.width))
    point, (value, fitted, slopes) = coded.evaluate(loss, coefs), loss.at(X @ coefs)
    assert point.value == pytest.approx(value)
    np.testing.assert_allclose(point.gradient, X.T @ slopes, atol=1e-12)
    dense = Dense(X[:, 1:].copy(), np.arange(rows), coded.centre)
    for share in (0.1, 0.8):
        members = np.flatnonzero(rng.random(coefs.size) < share)
        expected, move = hessian(dense, loss, fitted, members), rng.normal(size=len(members))
        np.testing.assert_allclose(hessian(coded, loss, fitted, members), expected, atol=1e-12)
        product, diagonal = hessian_product(coded, loss, fitted, members)
        np.testing.assert_allclose(product(move), expected @ move, atol=1e-12)
        np.testing.assert_allclose(diagonal, expected.diagonal(), atol=1e-12)


def codes_table(rows, columns, levels, classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, levels, (rows, columns))
    X = pd.DataFrame({f"code{at}": pd.Categorical(own) for at, own in enumerate(codes.T)})
    X["amount"] = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))
    y = 2 * (codes[:, 0] % 2) + X["amount"].fillna(1) + rng.normal(size=rows)
    return X, pd.qcut(y, classes, list("abc")[:classes]) if classes else y


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_fit_is_the_same_from_codes_as_from_indicators(classes, monkeypatch):
    X, y = codes_table(500, 3, 8, classes)
    dense = wf.fit_linear(X, y, cv=2, bootstrap=2)
    monkeypatch.setattr(table_fit, "_SMALL", 0)
    coded = wf.fit_linear(X, y, cv=2, bootstrap=2)
    pd.testing.assert_frame_equal(coded.summary(), dense.summary(), atol=1e-6)
    np.testing.assert_allclose(coded.loss_path_, dense.loss_path_, rtol=1e-6)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_fitting_and_explaining_take_less_memory_than_one_copy_of_the_indicators(classes):
    X, y = codes_table(40_000, 3, 70, classes)
    options = {"cv": 2, "bootstrap": 1, "rule": "1se"}
    wf.fit_linear(X[:12_000], y[:12_000], **options)  # loads the kernels
    tracemalloc.start()
    try:
        with wf.settings(threads=1):
            model = wf.fit_linear(X, y, **options)
            why = wf.shapley(
                wf.Predictor(
                    model, X, label="a" if classes else None, units="raw" if classes else None
                ),
                X,
            )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert why.provenance.algorithm == "linear" and peak < 0.6 * 40_000 * 210 * 8
