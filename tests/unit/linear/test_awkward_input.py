from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.model_selection import KFold

import whyfit as wf
from whyfit._solver.design import Dense
from whyfit._solver.family import log_loss
from whyfit._solver.least_squares.moments import Moments
from whyfit._solver.matrix_free import hessian_product

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
y = (3 * X["a"] + rng.normal(size=60)).round()


def test_decimal_amounts_are_a_quantity():
    amounts = y.map(Decimal)
    np.testing.assert_array_equal(
        wf.fit_linear(X, amounts).predict(X), wf.fit_linear(X, y).predict(X)
    )


def test_a_one_column_frame_keeps_its_name_and_its_categories():
    codes = pd.DataFrame({"branch": pd.Categorical(np.resize([10, 20, 50], 60))})
    model = wf.fit_linear(X, codes)
    assert model.classes_.tolist() == [10, 20, 50]
    assert model._fit.target == "branch"


def test_no_cv_means_the_default_folds():
    labels = np.sort(np.resize(list("pqr"), 60))
    losses = [wf.fit_linear(X, labels, cv=cv).loss_path_ for cv in (None, 5)]
    np.testing.assert_array_equal(*losses)


def test_unusable_input_names_the_cure():
    with pytest.raises(TypeError, match="Pass that column as y"):
        wf.fit_linear(X, "a")
    with pytest.raises(ValueError, match="too large to square"):
        wf.fit_linear(X, y * 1e170)
    with pytest.raises(TypeError, match="fit_linear"):
        wf.Lasso().fit(X.assign(day=pd.date_range("2020", periods=60)), y)


def test_a_class_of_one_row_cannot_choose_alpha():
    with pytest.warns(wf.ReliabilityWarning, match="of one class"):
        wf.fit_linear(X, np.arange(60) == 3)


def test_a_scorer_without_weights_scores_weighted_fits():
    def scorer(model, rows, target):
        return -np.abs(model.predict(rows) - target).mean()

    A, b, weights = X.to_numpy(), y.to_numpy(), np.linspace(0.1, 3, 60)
    with pytest.warns(wf.ReliabilityWarning, match="takes no sample_weight"):
        model = wf.RidgeCV([5.0], scoring=scorer, cv=3).fit(A, b, weights)
    scores = [
        scorer(wf.Ridge(5.0).fit(A[train], b[train], weights[train]), A[test], b[test])
        for train, test in KFold(3).split(A)
    ]
    assert model.best_score_ == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("offset", [0.0, 1.0, 1e7])
@pytest.mark.parametrize("targets", [1, 3])
def test_moments_of_many_rows_are_their_covariances(order, offset, targets):
    cells = np.random.default_rng(1).normal(size=(2500, 4 + targets))
    cells[:, 1] += offset
    cells[:, 2] = 0.0
    cells[:, 4:] += 1e6
    found = Moments.of(np.array(cells[:, :4], order=order), cells[:, 4:])
    np.testing.assert_allclose(found.mean, cells.mean(axis=0), rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(found.scatter / 2500, np.cov(cells.T, ddof=0), atol=1e-11)
    assert not found.scatter[2].any()


@pytest.mark.parametrize("levels", [3, 50])
def test_hessian_products_match_the_definition(levels):
    random = np.random.default_rng(2)
    cells = np.hstack([random.normal(size=(400, 2)), np.eye(levels)[np.arange(400) * 7 % levels]])
    cells = cells * random.uniform(0.1, 100, 2 + levels) + 5
    weights, centre = random.dirichlet(np.ones(400)), cells.mean(axis=0)
    fitted = special.softmax(random.normal(size=(400, 3)), axis=1)
    design = Dense(cells, np.arange(400), centre)
    assert len(design.thin.columns) == (50 if levels == 50 else 0)
    full = np.column_stack([np.ones(400), cells - centre])
    bends = fitted[:, :, None] * (np.eye(3) - fitted[:, None]) * weights[:, None, None]
    members = np.delete(np.arange(3 * full.shape[1]), [4, 9, 10, 11])
    hessian = np.einsum("ia,ikl,ib->akbl", full, bends, full).reshape(3 * full.shape[1], -1)
    hessian, move = hessian[np.ix_(members, members)], random.normal(size=len(members))
    product, diagonal = hessian_product(
        design, log_loss(np.zeros(400), weights, 3), fitted, members
    )
    np.testing.assert_allclose(diagonal, hessian.diagonal(), rtol=1e-4)
    error = np.abs(product(move) - hessian @ move)
    assert (error <= 1e-4 * np.abs(hessian) @ np.abs(move)).all()
