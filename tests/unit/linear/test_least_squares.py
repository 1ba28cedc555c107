"""The least-squares estimators as a user meets them: errors, warnings, memory and plots."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GroupKFold

import whyfit as wf
from whyfit._solver.least_squares.moments import Moments

PLAIN = [wf.Ridge, wf.Lasso, wf.ElasticNet]
CROSS_VALIDATED = [wf.RidgeCV, wf.LassoCV, wf.ElasticNetCV]
ALL = PLAIN + CROSS_VALIDATED
TABLE, TARGET = load_diabetes(return_X_y=True, as_frame=True)
X, Y = TABLE.to_numpy(), TARGET.to_numpy()

any_alpha = pytest.mark.filterwarnings("ignore:The best alpha:whyfit.ReliabilityWarning")


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ALL)
def test_bad_data_gets_a_clear_error(kind):
    for value, word in [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "overflow")]:
        with pytest.raises(ValueError, match=word):
            kind().fit(np.where(np.eye(*X.shape) > 0, value, X), Y)
        with pytest.raises(ValueError, match=word):
            kind().fit(X, np.append(Y[1:], value))
    with pytest.raises(ValueError, match=r"\[442, 441\]"):
        kind().fit(X, Y[1:])
    with pytest.raises(ValueError, match=r"each of the 442 rows; got shape \(3,\)"):
        kind().fit(X, Y, [1, 2, 3])
    with pytest.raises(ValueError, match="sample_weight must be finite, and 0 or more; got -1"):
        kind().fit(X, Y, -np.ones(442))
    with pytest.raises(ValueError, match=r"'north'.*use fit_linear"):
        kind().fit(TABLE.assign(region="north"), Y)
    with pytest.raises(NotFittedError):
        kind().predict(X)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("shape", [(60_000, 20), (200, 6000)])
def test_a_gap_in_a_large_array_is_found(kind, shape):
    large = noise(*shape)
    large[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        kind().fit(large, large[:, 0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        *((kind(-1), "alpha must be .* at least 0; got -1") for kind in PLAIN),
        *(
            (kind(alphas=[1, -1]), "alphas must be .* at least 0; got -1")
            for kind in CROSS_VALIDATED
        ),
        (wf.Ridge([1, 2]), "use RidgeCV"),
        (wf.Ridge(solver="fast"), "solver must be one of"),
        (wf.ElasticNet(l1_ratio=2), "at most 1; got 2"),
        (wf.ElasticNetCV(l1_ratio=0), "pass alphas"),
        (wf.Lasso(penalty_factor=[1, 2]), "2 values, but X has 10 columns"),
        (wf.Lasso(penalty_factor={"BMI": 0}), "Did you mean 'bmi'"),
        (wf.Lasso(precompute=np.eye(3)), "10 x 10 Gram"),
        (wf.Lasso(standardize="no"), "True or False; got 'no'"),
        (wf.LassoCV(rule="best"), "rule must be one of"),
        (wf.LassoCV(cv=[]), "no folds"),
        (wf.LassoCV(cv=[(np.arange(9), np.arange(0))]), "Fold 0 has no held-out row"),
        (wf.RidgeCV([0, 1]), "above 0"),
        (wf.RidgeCV(cv=3, store_cv_results=True), "incompatible"),
        (wf.RidgeCV(rule="1se", scoring="r2"), "pass cv"),
    ],
)
def test_bad_options_name_the_value_and_the_cure(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(TABLE, TARGET)


@pytest.mark.parametrize("kind", CROSS_VALIDATED)
def test_a_best_alpha_at_the_edge_of_the_grid_warns(kind):
    with pytest.warns(wf.ReliabilityWarning, match="smallest tried. Add smaller") as caught:
        kind(alphas=[1, 2]).fit(X, Y)
    assert caught[0].filename == __file__
    with pytest.warns(wf.ReliabilityWarning, match="largest tried. Add larger"):
        kind(alphas=[1e-3, 1e-2]).fit(noise(40, 30), Y[:40])


def test_an_unfinished_ridge_fit_warns():
    wide = sparse.random(300, 1200, 0.02, random_state=0)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        wf.Ridge(1e-3, max_iter=2).fit(wide, Y[:300])


@any_alpha
@pytest.mark.parametrize("kind", ALL)
def test_containers_agree_and_are_left_alone(kind):
    frozen = np.asfortranarray(X).copy(order="F")
    frozen.setflags(write=False)
    expected = kind(penalty_factor=np.arange(10) != 2).fit(frozen, Y).coef_
    for table in (TABLE, pl.from_pandas(TABLE)):
        assert_allclose(kind(penalty_factor={"bmi": 0}).fit(table, TARGET).coef_, expected)
    for matrix in (sparse.csr_array(X), sparse.coo_matrix(X)):
        assert_allclose(kind(penalty_factor={2: 0}).fit(matrix, Y).coef_, expected)
        assert_array_equal(matrix.toarray(), X)
    single = kind(penalty_factor={2: 0}).fit(X.astype(np.float32), Y)
    assert single.predict(X.astype(np.float32)).dtype == single.coef_.dtype == np.float32
    assert_allclose(single.coef_, expected, rtol=1e-3, atol=1e-3)


@any_alpha
@pytest.mark.parametrize("kind", ALL)
def test_constant_data_gives_the_mean(kind):
    assert_array_equal(kind().fit(X, np.full(442, 0.1)).predict(X), 0.1)
    assert_allclose(kind().fit(np.ones((442, 1)), Y).predict([[7.0]]), Y.mean())


def test_results_are_stored_and_alphas_may_be_a_count():
    assert wf.RidgeCV([0.01], store_cv_results=True).fit(X, Y).cv_results_.shape == (442, 1)
    assert len(wf.lasso_path(X, Y, alphas=7)[0]) == 7


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
def test_a_path_names_every_option_of_scikit_learns(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (wf, linear_model))
    assert set(theirs) - set(ours) - {"n_alphas"} == {"params"}  # that one is deprecated there
    assert all(one.kind is not one.VAR_KEYWORD for one in ours.values())


def test_lasso_path_hands_every_option_on(monkeypatch):
    lasso, net = (dict(f.__kwdefaults__) for f in (wf.lasso_path, wf.enet_path))
    assert lasso | {"l1_ratio": 0.5} == net
    monkeypatch.setattr("whyfit._linear.paths.enet_path", lambda X, y, **options: options)
    marked = {name: name for name in lasso}
    assert wf.lasso_path(X, Y, **marked) == marked | {"l1_ratio": 1.0}


@any_alpha
@pytest.mark.parametrize("kind", [*ALL, wf.LogisticNet, wf.LogisticNetCV])
def test_gaps_and_text_point_to_fit_linear(kind):
    rows, y, large = TABLE.iloc[:60, :2], (Y[:60] > 140) * 1, noise(101_000, 10)
    gappy, text = rows.mask(rows > 0.05), rows.assign(age="old")
    model, large[7, 7] = kind().fit(rows, y), np.nan
    for table in (gappy, gappy.astype("Float64"), text, text.astype({"age": "category"})):
        for call in (model.predict, lambda table: kind().fit(table, y)):
            with pytest.raises(ValueError, match="fit_linear"):
                call(table)
    with pytest.raises(ValueError, match=r"NaN.*fit_linear"):
        kind().fit(large, np.arange(len(large)) % 2)


def test_a_warm_start_saves_rounds():
    model = wf.Lasso(0.01, warm_start=True).fit(X, Y)
    first, rounds = model.coef_, model.n_iter_
    assert model.fit(X, Y).n_iter_ == 1 < rounds
    assert_allclose(model.coef_, first)
    assert_array_equal(model.sparse_coef_.toarray()[0], model.coef_)
    assert_allclose(model.set_params(alpha=1).fit(X, Y).coef_, wf.Lasso(1).fit(X, Y).coef_)


@any_alpha
@pytest.mark.parametrize("kind", CROSS_VALIDATED)
def test_groups_reach_the_splitter(kind):
    groups, splitter = np.arange(442) % 7, GroupKFold(3)
    listed = kind(cv=list(splitter.split(X, Y, groups))).fit(X, Y)
    assert_array_equal(kind(cv=splitter).fit(X, Y, groups=groups).coef_, listed.coef_)


@any_alpha
@pytest.mark.parametrize("kind", CROSS_VALIDATED)
@pytest.mark.parametrize("shape", [(40_000, 6), (30, 500)])
def test_threads_do_not_change_a_bit(kind, shape):
    data, fits = noise(*shape), []
    for threads in (1, 3):
        with wf.settings(threads=threads):
            fits.append(kind().fit(data[:, 1:], data[:, :3].sum(axis=1)).coef_)
    assert_array_equal(*fits)


@any_alpha
@pytest.mark.parametrize("kind", ALL)
def test_a_tall_array_is_not_copied(kind):
    tall = noise(60_000, 60)
    y = tall[:, 0] + tall[::-1, 1]
    tall[:, 2] = tall[:, 3] + tall[:, 4]
    kind().fit(tall[:99], y[:99])
    with wf.settings(threads=1):
        assert peak_bytes(lambda: kind().fit(tall, y)) < tall.nbytes / 2


@any_alpha
@pytest.mark.parametrize(
    "model", [wf.Ridge(), wf.Lasso(1e-4), wf.LassoCV(alphas=3, eps=0.5), wf.RidgeCV([1, 9], cv=2)]
)
def test_a_sparse_matrix_is_never_made_dense(model):
    random = np.random.default_rng(0)
    cells = random.integers(20_000, size=(2, 110_000))
    matrix, y = sparse.csr_array((random.random(110_000), tuple(cells))), noise(20_000)
    model.fit(matrix, y)
    with wf.settings(threads=1):
        assert peak_bytes(lambda: model.fit(matrix, y)) < 20_000**2 * 8 / 100
    with pytest.raises(ValueError, match="Pass cv=5"):
        wf.RidgeCV().fit(matrix, y)


@given(cut=st.integers(0, 2500), is_sparse=st.booleans())
def test_moments_merge_and_come_apart(cut, is_sparse):
    data, weights = noise(2500, 4) + np.array([0, 1e6, -3, 5]), np.arange(2500.0) % 3
    columns = sparse.csr_array(data[:, :3]) if is_sparse else data[:, :3]
    head, tail = (
        Moments.of(columns, data[:, 3], weights, rows) for rows in np.split(np.arange(2500), [cut])
    )
    whole = head + tail
    assert_allclose(whole.mean, np.average(data, axis=0, weights=weights))
    assert_allclose(
        whole.scatter / whole.weight, np.cov(data.T, aweights=weights, ddof=0), atol=1e-9
    )
    if cut < 2400:
        assert_allclose(whole.without(head).scatter, tail.scatter, atol=1e-5)


@any_alpha
@pytest.mark.parametrize("kind", ALL)
def test_the_path_plot_passes_through_the_fit(kind):
    model = pickle.loads(pickle.dumps((kind(0.1) if kind in PLAIN else kind()).fit(TABLE, TARGET)))
    ax = model.plot_path(TABLE, TARGET) if kind in PLAIN else model.plot_path()
    lines = {line.get_label(): line for line in ax.lines}
    drawn = np.interp(getattr(model, "alpha_", 0.1), *lines["bmi"].get_data())
    assert_allclose(drawn, model.coef_[2] * X[:, 2].std(), rtol=1e-2)
    assert "per standard deviation" in ax.get_ylabel()


def test_the_cv_plot_shows_the_fold_errors_and_both_alphas():
    model = wf.LassoCV(rule="1se").fit(TABLE, TARGET)
    ax = model.plot_cv()
    assert_allclose(ax.lines[0].get_ydata()[::-1], model.mse_path_.mean(axis=1))
    assert [line.get_label().split(":")[0] for line in ax.lines[1:]] == ["chosen", "best"]
    assert model.plot_cv(ax=ax) is ax
    ridge = wf.RidgeCV(cv=3).fit(X, Y)
    assert_allclose(ridge.plot_cv().lines[0].get_ydata().max(), ridge.best_score_)


@any_alpha
def test_plots_cope_with_many_terms_odd_names_and_alpha_zero():
    table = pd.DataFrame(noise(80, 30), columns=[f"_$cost {j}$ " + "long" * 20 for j in range(30)])
    model = wf.LassoCV(alphas=[0, 0.1, 1]).fit(table, Y[:80])
    ax = model.plot_path()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().texts][8] == "22 more"
    with pytest.raises(ValueError, match="target from 0 to 1"):
        wf.RidgeCV().fit(X, np.column_stack([Y, -Y])).plot_path()
    with pytest.raises(NotFittedError):
        wf.LassoCV().plot_cv()
