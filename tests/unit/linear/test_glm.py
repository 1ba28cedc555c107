"""`GLMNet` against closed forms, its KKT conditions worked out from X and y, and glum."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import whyfit as wf
from whyfit._solver import design

POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5, "gaussian": 0.0}
pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")


@pytest.fixture(autouse=True, scope="module")
def _small_matrices_stay_sparse():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(design, "_SMALL_SPARSE", 0)
        yield


def claims(family="poisson", seed=0, rows=150, columns=6):
    """X, y, weights and offsets."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, columns)) + 1) * (rng.random((rows, columns)) < 0.6)
    offsets = np.log(rng.uniform(0.2, 2, rows))
    means = np.exp(X[:, :3] @ [0.5, -0.4, 0.2] + offsets)
    counts = rng.poisson(means)
    y = {"gamma": rng.gamma(2, means / 2), "tweedie": rng.gamma(counts, 1)}.get(family, counts)
    return X, y.astype(float), rng.uniform(0.2, 3, rows), offsets


def breach(model, X, y, weights, offsets):
    """The worst breach of the KKT conditions, per size of the terms that make up a gradient."""
    weights, coef, power = weights / weights.sum(), model.coef_, model.power_
    scale = np.sqrt(weights @ (X - weights @ X) ** 2) if model.standardize else 1.0
    factors = model.alpha * (1.0 if model.penalty_factor is None else model.penalty_factor)
    scores = X @ coef + model.intercept_ + offsets
    up = np.exp((2 - power) * scores) if power else scores
    down = y * np.exp((1 - power) * scores) if power else y
    errors, lasso = weights * (up - down), model.l1_ratio * factors * scale
    slope = errors @ X + (1 - model.l1_ratio) * factors * scale**2 * coef
    pull = -slope if model.positive else np.abs(slope)
    worst = np.where(coef != 0, np.abs(slope + lasso * np.sign(coef)), pull - lasso).max()
    return max(worst, model.fit_intercept * abs(errors.sum())) / (weights @ (np.abs(up) + down))


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([wf.GLMNet(), wf.GLMNetCV(family="tweedie", alphas=4, cv=3)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@given(
    seed=st.integers(0, 10_000),
    family=st.sampled_from(list(POWERS)),
    columns=st.sampled_from([3, 12, 120]),
    alpha=st.sampled_from([1e-3, 0.1, 10.0]),
    l1_ratio=st.sampled_from([0.0, 0.5, 1.0]),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_a_fit_meets_the_kkt_conditions(seed, family, columns, alpha, l1_ratio, flags):
    X, *rest = claims(family, seed, 70, columns)
    factors = np.random.default_rng(seed).uniform(0.5, 2, columns)
    factors[1] *= flags[0]
    model = wf.GLMNet(alpha, l1_ratio=l1_ratio, family=family, penalty_factor=factors)
    model.set_params(fit_intercept=flags[1], standardize=flags[2], positive=flags[3])
    model.fit(sparse.csr_array(X) if flags[4] else X, *rest)
    assert breach(model, X, *rest) < 1e-6
    assert model.coef_.min() >= 0 or not model.positive


@pytest.mark.filterwarnings("ignore:Line search failed")
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_coefficients_equal_glums(family, l1_ratio, form):
    glum = pytest.importorskip("glum")
    X, y, weights, offsets = claims(family, rows=20_000 if l1_ratio == 0 else 300, columns=30)
    options = {"alpha": 0.02, "l1_ratio": l1_ratio, "family": family}
    peer = glum.GeneralizedLinearRegressor(gradient_tol=1e-11, **options)
    peer.fit(X, y, weights, offset=offsets)
    model = wf.GLMNet(**options).fit(form(X), y, weights, offsets)
    np.testing.assert_allclose(model.coef_, peer.coef_, rtol=0, atol=1e-6)
    assert model.intercept_ == pytest.approx(peer.intercept_, abs=1e-6)
    np.testing.assert_allclose(model.predict(X, offsets), peer.predict(X, offset=offsets), 1e-5)


@pytest.mark.parametrize("power", [1.0, 1 + 1e-12, 1.2, 1.9, 2 - 1e-12, 2.0])
def test_without_a_penalty_each_level_gets_its_own_mean(power):
    X, y, weights, _ = claims("gamma")
    level = X[:, :1] != 0
    model = wf.GLMNet(0.0, family="tweedie", power=power).fit(level, y, weights)
    means = [np.average(y, weights=weights * (level[:, 0] == own)) for own in (0, 1)]
    np.testing.assert_allclose(model.predict([[0], [1]]), means, rtol=1e-7)


def test_counts_with_an_offset_are_rates_weighted_by_exposure():
    X, y, _, offsets = claims()
    years = np.exp(offsets)
    counts = wf.GLMNet(0.05).fit(X, y, offset=offsets)
    rates = wf.GLMNet(0.05 / years.mean()).fit(X, y / years, years)
    np.testing.assert_allclose(counts.predict(X), rates.predict(X), rtol=1e-8)
    np.testing.assert_allclose(counts.predict(X, offsets), years * rates.predict(X), rtol=1e-8)


def test_the_gaussian_family_is_the_elastic_net_of_y_less_the_offset():
    X, y, weights, offsets = claims()
    model = wf.GLMNet(0.05, family="gaussian").fit(X, y, weights, offsets)
    plain = wf.ElasticNet(0.05).fit(X, y - offsets, weights)
    np.testing.assert_allclose(model.predict(X, offsets), plain.predict(X) + offsets, atol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize(
    ("unit", "shift"), [(1e-30, 0.0), (1e30, 0.0), (1.0, 900.0), (1.0, -900.0)]
)
def test_units_of_y_and_a_common_offset_move_only_the_intercept(family, unit, shift):
    X, y, weights, offsets = claims(family)
    plain = wf.GLMNet(0.03, family=family).fit(X, y, weights, offsets)
    model = wf.GLMNet(0.03 * unit ** (2 - POWERS[family]), family=family)
    model.fit(X, unit * y, weights, offsets + shift)
    np.testing.assert_allclose(model.coef_, plain.coef_, atol=1e-7)
    assert model.intercept_ == pytest.approx(plain.intercept_ + np.log(unit) - shift)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("trouble", ["tails", "tiny", "offsets", "level"])
def test_heavy_tails_and_wild_offsets_still_give_the_minimum(family, trouble):
    X, y, weights, offsets = claims(family)
    noise = np.random.default_rng(1).normal(size=len(y))
    if trouble == "tails":
        y = y * np.exp(6 * noise)
    elif trouble == "tiny":
        y[:20] = 1e-200
    elif trouble == "offsets":
        offsets = 10 * noise
    else:  # Newton's first step in this column is about exp(40) long
        X[:, 5] = noise > 1
        offsets -= 40 * X[:, 5]
    model = wf.GLMNet(0.001, family=family).fit(X, y, weights, offsets)
    assert breach(model, X, y, weights, offsets) < 1e-6


def test_a_start_far_worse_than_the_minimum_does_not_loosen_the_tolerance():
    X, y, weights, offsets = claims("gamma")
    X[:, 5] = 1.0  # it stands in for the intercept, but starts at zero
    model = wf.GLMNet(1e-4, family="gamma", fit_intercept=False).fit(X, 1e20 * y, weights, offsets)
    assert breach(model, X, 1e20 * y, weights, offsets) < 1e-6


@pytest.mark.parametrize("family", POWERS)
@pytest.mark.parametrize("value", [7.0, 0.1, 1e9])
def test_a_constant_target_is_fitted_by_the_intercept(family, value):
    model = wf.GLMNetCV(family=family, alphas=[1.0, 0.1]).fit(claims()[0], np.full(150, value))
    assert model.predict(np.ones((1, 6))) == pytest.approx(value)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_an_unpenalised_level_without_claims_is_reported(family):
    X, y, *_ = claims(family)
    X[:, 0] = (y == 0) & (np.arange(len(y)) < 40)
    with pytest.warns(ConvergenceWarning, match="rows whose y is 0"):
        wf.GLMNet(family=family, penalty_factor={0: 0}).fit(X, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("family", POWERS)
def test_held_out_deviances_are_those_of_separate_fits(family, form):
    X, y, weights, offsets = claims(family)
    options = {"family": family, "standardize": True}
    search = wf.GLMNetCV(alphas=5, cv=3, **options).fit(form(X), y, weights, offsets)
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        for alpha, loss in zip(search.alphas_, search.loss_path_[:, fold], strict=True):
            alone = wf.GLMNet(alpha, **options).fit(
                X[train], y[train], weights[train], offsets[train]
            )
            means, power = alone.predict(X[test], offsets[test]), POWERS[family]
            expected = mean_tweedie_deviance(
                y[test], means, sample_weight=weights[test], power=power
            )
            assert loss == pytest.approx(expected, 1e-4)
    refit = wf.GLMNet(search.alpha_, **options).fit(X, y, weights, offsets)
    np.testing.assert_allclose(search.coef_, refit.coef_, atol=1e-7)
    below = wf.GLMNet(0.999 * search.alphas_[0], **options).fit(X, y, weights, offsets)
    assert (np.count_nonzero(search.coef_path_[0]), below.n_nonzero_) == (0, 1)


@pytest.mark.parametrize("kind", [wf.GLMNetCV, wf.LogisticNetCV, wf.ElasticNetCV, wf.RidgeCV])
def test_a_number_of_folds_keeps_groups_together(kind):
    """Copies of rows make noise look like signal, unless they share a fold."""
    rng, groups = np.random.default_rng(0), np.tile(np.arange(60), 4)
    X, y = rng.normal(size=(60, 40))[groups], rng.integers(0, 2, 60)[groups]
    leaky, grouped = (kind(cv=4, rule="1se").fit(X, y, **how) for how in ({}, {"groups": groups}))
    assert np.abs(grouped.coef_).sum() < 0.1 * np.abs(leaky.coef_).sum()
    with pytest.raises(ValueError, match="1 group cannot fill"):
        kind(cv=4).fit(X, y, groups=np.zeros(len(y)))


def test_a_fold_that_would_train_on_zeros_alone_is_left_out():
    X, y, *_ = claims()
    assert wf.GLMNetCV(alphas=3).fit(X, y * (np.arange(150) < 30)).loss_path_.shape == (3, 4)


def test_the_score_is_the_share_of_deviance_explained():
    X, y, weights, offsets = claims("tweedie")
    model = wf.GLMNet(family="tweedie").fit(X, y)
    expected = d2_tweedie_score(y, model.predict(X), sample_weight=weights, power=1.5)
    assert model.score(X, y, weights) == pytest.approx(expected)
    flat = wf.GLMNet(1e6, family="tweedie").fit(X, y, weights, offsets)
    assert flat.score(X, y, weights, offsets) == pytest.approx(0, abs=1e-12)


def test_a_warm_start_begins_at_the_last_fit():
    X, *rest = claims()
    model = wf.GLMNet(warm_start=True).fit(X, *rest)
    assert model.n_iter_ > 2 and model.fit(X, *rest).n_iter_ == 1


ONES = np.ones(150)


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, {"y": -ONES}, "0 or more"),
        ({}, {"y": 0 * ONES}, "0 in every row"),
        ({}, {"y": np.arange(150) == 0, "sample_weight": np.arange(150)}, "0 in every row"),
        ({"family": "gamma"}, {}, "above 0 for the gamma"),
        ({"family": "binomial"}, {}, "use LogisticNet"),
        ({"family": "poison"}, {}, "family"),
        ({"family": "tweedie", "power": 2.5}, {}, "power must be from 1"),
        ({"family": "tweedie", "power": np.nan}, {}, "power must be from 1"),
        ({"power": 1.2}, {}, "only to family='tweedie'"),
        ({}, {"offset": ONES[:3]}, "offset must have one value"),
        ({}, {"offset": np.nan * ONES}, "offset is missing"),
        ({}, {"offset": -np.inf * ONES}, "exposure of 0"),
        ({}, {"offset": "years"}, "fit_linear"),
        ({}, {"offset": ["a"] * 150}, "offset must hold numbers"),
        ({}, {"offset": np.arange(150).astype("M8[ns]")}, "offset must hold numbers"),
        ({}, {"offset": np.linspace(1, 365, 150)}, "pass its logarithm"),
        ({"family": "tweedie"}, {"offset": 50 * np.arange(150)}, "pass its logarithm"),
    ],
)
def test_bad_input_is_named(options, given, message):
    X, y, *_ = claims()
    with pytest.raises((TypeError, ValueError), match=message):
        wf.GLMNet(**options).fit(**{"X": X, "y": y, **given})


def test_plots_speak_in_factors_and_pass_through_the_fit():
    X, y, _, offsets = claims()
    frame = pd.DataFrame(X).add_prefix("c")
    search = wf.GLMNetCV(alphas=8).fit(frame, y, offset=offsets)
    assert "deviance" in search.plot_cv().get_ylabel()
    model = wf.GLMNet(search.alpha_).fit(frame, y, offset=offsets)
    for ax in (search.plot_path(), model.plot_path(frame, y, offset=offsets)):
        line = next(line for line in ax.lines if line.get_label() == "c0")
        expected = model.coef_[0] * X[:, 0].std()
        assert np.interp(model.alpha, *line.get_data()) == pytest.approx(expected, abs=1e-4)
        assert ax.get_ylabel().startswith("Factor")
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.plot_path(frame, y)


def test_a_dense_matrix_of_indicators_is_solved_as_a_sparse_one(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(120)[rng.integers(0, 120, 9_000)], rng.normal(size=(9_000, 1))])
    y, ones = rng.poisson(np.exp(X @ rng.normal(0, 0.5, 121))), np.ones(len(X))
    assert not design.is_mostly_zero(X + 1e9 * (np.arange(121) == 120))
    monkeypatch.setattr(design, "Dense", None)
    assert breach(wf.GLMNet(1e-3).fit(X, y), X, y, ones, 0 * ones) < 1e-6
    X[17, 3] = np.nan
    with pytest.raises(ValueError, match="Column 3 of X contains NaN"):
        wf.GLMNet().fit(X, y)
