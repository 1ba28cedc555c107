"""fit_additive against the functions that made its data."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn.base import clone

import whyfit as wf


def table(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (rows, 5)), columns=["wave", "step", "a", "n1", "n2"])
    X["kind"], X["n3"] = rng.choice(list("xyz"), rows), rng.choice(list("pqrs"), rows)
    pair = 0.5 * X["a"] * X["kind"].map({"x": -1, "y": 0, "z": 1})
    score = np.sin(2 * X["wave"]) + 0.8 * (X["step"] > 0.5) + 0.5 * (X["kind"] == "y") + pair
    return X, score.to_numpy(), rng


def scores(model, X):
    if hasattr(model, "classes_"):
        return model.decision_function(X)
    return np.log(model.predict(X)) if model.power_ else model.predict(X)


DRAWS = {
    "gaussian": lambda rng, score: score + rng.normal(size=len(score)),
    "binomial": lambda rng, score: rng.random(len(score)) < special.expit(score),
    "poisson": lambda rng, score: rng.poisson(np.exp(score)),
    "gamma": lambda rng, score: rng.gamma(2, np.exp(score) / 2),
    "tweedie": lambda rng, score: rng.gamma(
        rng.poisson(2 * np.exp(score / 2)), np.exp(score / 2) / 2
    ),
}


@pytest.mark.parametrize("family", DRAWS)
def test_each_family_finds_the_curves_and_the_pair(family):
    X, score, rng = table(4000)
    X["shift"] = rng.normal(0, 0.5, len(X))
    y = DRAWS[family](rng, score + X["shift"].to_numpy())
    model = wf.fit_additive(X, y, family=family, offset="shift")
    new, truth, _ = table(seed=1)
    assert np.sqrt(np.mean((scores(model, new.assign(shift=0.0)) - truth) ** 2)) < 0.3 * truth.std()
    assert model.pairs_ == [("a", "kind")]


def test_three_classes():
    X, score, rng = table(4000)
    truth = special.softmax(np.column_stack([score, -score, X["n1"]]), axis=1)
    y = np.array(list("abc"))[(rng.random((len(X), 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    model = wf.fit_additive(X, y)
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.04
    assert model.pairs_ == [("a", "kind")]


def test_noise_is_dropped():
    kept = []
    for seed in range(10):
        X, score, rng = table(1000, seed)
        kept += wf.fit_additive(X, score + rng.normal(size=len(X))).selected_columns_
    assert all(kept.count(name) == 10 for name in ("wave", "step", "a", "kind"))
    assert sum(name.startswith("n") for name in kept) <= 1


def test_of_two_twins_one_at_least_stays():
    X, score, rng = table()
    model = wf.fit_additive(X.assign(twin=X["wave"]), score + rng.normal(size=len(X)))
    assert np.std(model.predict(X.assign(twin=X["wave"])) - score) < 0.25


def test_terms_are_centred_and_pairs_hold_nothing_of_one_column():
    X, _, rng = table()
    X["a"] += X["step"]
    weights = rng.uniform(0.2, 3, len(X))
    y = X["a"] * X["step"] + rng.normal(0, 0.3, len(X))
    model = wf.fit_additive(X, y, pairs=[("a", "step")], sample_weight=weights)
    assert model.pairs_ == [("step", "a")]
    assert model.intercept_ == pytest.approx(np.average(model.predict(X), weights=weights))
    for term in model._fit.parts:
        for axis in range(term.shares.ndim):
            np.testing.assert_allclose((term.shares * term.values[..., 0]).sum(axis), 0, atol=1e-9)


def test_a_curve_is_flat_beyond_the_data_and_the_unseen_is_average():
    X, score, _ = table()
    model, row = wf.fit_additive(X, score, pairs=0), X[:1]
    for edge, far in ((X["wave"].max(), 1e9), (X["wave"].min(), -1e9)):
        assert model.predict(row.assign(wave=far)) == model.predict(row.assign(wave=edge))
    every = model.predict(X[:1].loc[[0] * len(X)].assign(wave=X["wave"].to_numpy()))
    assert model.predict(row.assign(wave=np.nan))[0] == pytest.approx(every.mean())


def test_gaps_codes_and_dates_get_their_own_effects():
    rng = np.random.default_rng(0)
    months = rng.choice([np.nan, -8, *range(10, 20)], 2000)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 200, 2000), "D")
    truth = np.select([np.isnan(months), months < 0], [3, 5], months / 10) + (day.day_of_week == 6)
    X = pd.DataFrame({"months": months, "day": day})
    model = wf.fit_additive(X, truth + rng.normal(0, 0.1, 2000), special={"months": [-8]})
    assert np.abs(model.predict(X) - truth).max() < 0.05


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 99), st.sampled_from(list(DRAWS)), st.sampled_from([1, -1]))
def test_a_direction_holds_for_every_row(seed, family, sign):
    X, score, rng = table(500, seed)
    signs = {"wave": sign, "step": 1, "a": -sign}
    model = wf.fit_additive(X, DRAWS[family](rng, 2 * score), family=family, monotone=signs)
    for name, own in signs.items():
        higher = X.assign(**{name: X[name] + rng.exponential(0.3, len(X))})
        assert (own * (scores(model, higher) - scores(model, X)) >= 0).all()


def test_a_monotone_curve_is_near_the_isotonic_regression_of_the_truth():
    from sklearn.isotonic import IsotonicRegression

    X, _, rng = table(4000)
    truth = X["wave"] + np.sin(3 * X["wave"])
    model = wf.fit_additive(X, truth + rng.normal(0, 0.2, len(X)), monotone={"wave": 1})
    assert np.std(model.predict(X) - IsotonicRegression().fit_transform(X["wave"], truth)) < 0.04


def test_weights_change_the_population_and_their_scale_changes_nothing():
    X, score, rng = table(4000)
    y = DRAWS["binomial"](rng, score - 1)
    kept = y | (rng.random(len(X)) < 0.3)
    weights = np.where(y, 1, 1 / 0.3)[kept]
    one, other = (wf.fit_additive(X[kept], y[kept], sample_weight=k * weights) for k in (1, 1e4))
    np.testing.assert_allclose(one.predict_proba(X), other.predict_proba(X), atol=1e-6)
    assert one.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.015)


def test_a_rare_class_is_learnt_where_the_other_was_sampled_and_weighted_back():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(40_000, 3))
    y = X[:, 0] + rng.logistic(size=len(X)) > 5.2
    kept = y | (rng.random(len(X)) < 0.005)
    weights = np.where(y, 1, 200)[kept]
    for fit, options in ((wf.fit_additive, {}), (wf.fit_scorecard, {"good": False})):
        model = fit(X[kept], y[kept], sample_weight=weights, **options)
        low, high = scores(model, np.array([[-1.0, 0, 0], [1.0, 0, 0]]))
        assert high - low == pytest.approx(2, abs=0.8)


@pytest.mark.parametrize("seed", range(10, 13))
def test_a_few_heavy_rows_do_not_let_noise_in(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(1000, 6)), rng.lognormal(0, 2, 1000)
    truth = 2 * X[:, 0] + np.sin(X[:, 1])
    model = wf.fit_additive(X, truth + rng.normal(size=1000), sample_weight=weights)
    assert not model.pairs_ and np.mean((model.predict(X) - truth) ** 2) < 1


def test_a_customers_rows_are_not_independent_evidence():
    kept = 0
    for seed in range(5):
        X, _, rng = table(100, seed)
        customer = np.arange(100).repeat(20)
        X = X.iloc[customer].assign(visit=rng.normal(size=2000))
        y = rng.normal(size=100)[customer] + 0.2 * X["visit"] + rng.normal(0, 0.5, 2000)
        columns = wf.fit_additive(X, y, cv_groups=customer).selected_columns_
        assert "visit" in columns
        kept += len(columns) - 1
    assert kept <= 3


@pytest.mark.parametrize("case", ["separable", "20 rows", "lone level", "exact", "nothing", "huge"])
def test_awkward_tables_give_a_sensible_model(case):
    X, score, _ = table(20 if case == "20 rows" else 300)
    y = {"separable": X["wave"] > 0, "exact": 1.0 * X["kind"].map(ord)}.get(case, score)
    X.loc[0, "n3"] = "once"
    X = {"nothing": X.assign(same=1)[["same"]], "huge": X.assign(wave=1e100 * X["wave"])}.get(
        case, X
    )
    model = wf.fit_additive(X, y)
    assert np.isfinite(scores(model, X)).all()
    least = {"20 rows": -1e-9, "nothing": -1e-9, "separable": 0.98, "exact": 0.9999}.get(case, 0.9)
    assert model.score(X, y) > least


def test_it_is_saved_whole(tmp_path):
    X, score, _ = table(500)
    model = wf.fit_additive(X, score, pairs=[["kind", "a"]], monotone={"step": 1})
    model.save(tmp_path / "model.json")
    loaded = wf.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(clone(loaded).fit(X, score).predict(X), model.predict(X))
    assert not any(repr(cell) in (tmp_path / "model.json").read_text() for cell in X["wave"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": "all"}, "pairs must be"),
        ({"pairs": -1}, "pairs"),
        ({"pairs": [("a", "a")]}, "two different columns"),
        ({"pairs": [("a", "knid")]}, "kind"),
        ({"pairs": [("a", "kind")], "monotone": {"a": 1}}, "neither of them monotone"),
        ({"cv_groups": np.zeros(50)}, "at least 2 groups"),
        ({"y": np.ones(50)}, "only one value"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    X, score, _ = table(50)
    with pytest.raises(ValueError, match=message):
        wf.fit_additive(X, **{"y": score} | options)


def test_too_many_columns_are_screened_and_a_masked_one_is_found(monkeypatch):
    monkeypatch.setattr("whyfit._additive.search.MOST_CURVES", 9)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 40))).add_prefix("x")
    X["x38"] += X["x39"]  # so that x39 alone says nothing of y
    y = X["x38"] - X["x39"] + np.abs(X["x20"]) + rng.normal(0, 0.3, 600)
    assert wf.fit_additive(X, y).selected_columns_ == ["x20", "x38", "x39"]


def test_the_gram_matrix_is_that_of_the_dense_design():
    from whyfit._additive.fit import rows_of
    from whyfit._additive.model import AdditiveRegressor
    from whyfit._additive.search import TermRules, fit_terms

    X, score, rng = table(400)
    weights = rng.uniform(1, 2, 400)
    rows = rows_of(AdditiveRegressor()._read(X, score, weights, None))[1]
    fit = fit_terms(rows, TermRules())
    Z = np.hstack([p.basis[codes] for p, codes in zip(fit.priors, rows._codes, strict=True)])
    dense = (Z.T * weights / weights.sum()) @ Z
    ours = rows.gram(fit.layout, fit.tables, [prior.basis for prior in fit.priors])[0]
    below = fit.owner[:, None] > fit.owner
    np.testing.assert_allclose(ours[below], dense[below], atol=1e-12)
    residuals = Z @ fit.coefs[0] - rows.loss.targets
    np.testing.assert_allclose(
        fit.gradient[0], Z.T @ (weights * residuals) / weights.sum(), atol=1e-12
    )


def test_one_outlier_does_not_become_the_effect_of_every_unseen_level():
    X, score, rng = table(500)
    X.loc[0, "kind"], y = "once", score + rng.normal(0, 0.2, 500) + 8 * (np.arange(500) == 0)
    model = wf.fit_additive(X, y)
    assert abs(model.predict(X.assign(kind="new")).mean() - score.mean()) < 0.3


def test_copies_of_rows_are_no_new_evidence():
    X, _, rng = table(300)
    copies, y = np.arange(300).repeat(5), rng.normal(size=300)
    assert wf.fit_additive(X.iloc[copies], y[copies]).predict(X).std() < 0.1


def test_a_heavy_row_does_not_leave_its_amount_in_the_file(tmp_path):
    X, score, rng = table(1000)
    y, weights = score + rng.normal(0, 0.5, 1000), np.where(np.arange(1000) < 20, 30.0, 1.0)
    wf.fit_additive(X, y, sample_weight=weights).save(tmp_path / "model.json")
    points = np.concatenate([axis.points for axis in wf.load(tmp_path / "model.json")._fit.axes])
    assert len(points) > 100
    assert not np.isin(X[["wave", "step"]], points).any()


def searched(X, y):
    from whyfit._additive.fit import rows_of
    from whyfit._additive.model import AdditiveRegressor
    from whyfit._additive.search import TermRules, fit_terms

    return fit_terms(rows_of(AdditiveRegressor()._read(X, y, None, None))[1], TermRules())


def test_monotone_curves_are_the_posteriors_mode_within_their_limits():
    from scipy import linalg, optimize

    from whyfit._additive.monotone import _limits, _nearest

    X, score, rng = table(600)
    X = X.assign(wave=X["wave"].round(1), step=(X["step"] + X["a"] / 2).round(1))
    fit = searched(X, score + rng.normal(0, 0.5, 600))
    limits, coefs = _limits(fit, {0: 1.0, 1: 1.0}), fit.coefs[0]
    assert len(limits) == 2
    assert all(0 < own.dense < len(own.directions) for own in limits)
    every = np.eye(len(coefs))
    rises = np.vstack([own.rises @ every[own.directions] for own in limits])
    root = linalg.cholesky([fit.solve(unit[None])[0] for unit in every], lower=True)
    # The dual problem is least squares in forces that may not be negative.
    goal = -linalg.solve_triangular(root, coefs, lower=True)
    forces = optimize.lsq_linear((rises @ root).T, goal, (0, np.inf), "bvls", tol=1e-13).x
    expected = coefs + root @ (rises @ root).T @ forces
    assert np.abs(expected - coefs).max() > 0.1
    np.testing.assert_allclose(_nearest(fit, limits, coefs), expected, atol=1e-6)


def test_many_directions_take_no_more_steps_than_one(monkeypatch):
    from whyfit._additive import monotone

    calls = {name: Mock(wraps=getattr(monotone, name)) for name in ("_least_move", "_solved")}
    for name, counter in calls.items():
        monkeypatch.setattr(monotone, name, counter)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 12))).add_prefix("x")
    truth = np.tanh(2 * X).sum(axis=1)
    model = wf.fit_additive(X, truth + rng.normal(size=1000), monotone=dict.fromkeys(X, 1))
    assert np.std(model.predict(X) - truth) < 0.4
    assert 0 < calls["_solved"].call_count < 50 * calls["_least_move"].call_count


def test_a_hessian_that_cannot_be_factorised_gives_no_step():
    fit = searched(*table(100)[:2])
    fit._gram[:, 0, 0] = -1.0
    with pytest.raises(np.linalg.LinAlgError):
        fit.newton_step()


def test_every_sum_over_rows_is_that_of_the_rows_one_by_one(monkeypatch):
    from whyfit._additive.fit import rows_of
    from whyfit._additive.model import AdditiveClassifier

    monkeypatch.setattr("whyfit._additive.rows._ROWS_AT_ONCE", 128)
    X, _, rng = table(300)
    # Few cells and many, so that the Gram matrix is summed in both of its ways.
    X, y, weights = X[["wave", "kind", "n3"]], rng.integers(0, 3, 300), rng.uniform(1, 9, 300)
    rows = rows_of(AdditiveClassifier()._read(X, y, weights, None))[1]
    down, across = (rows.axes[at].coarse[rows.cells[at]] for at in (0, 1))
    layout, sizes = ((), (0,), (1,), (2,), (0, 1)), [len(axis.shares) for axis in rows.axes]
    sizes = [1, *sizes, rows.axes[0].coarse_size * rows.axes[1].coarse_size]
    cells = [0 * y, *rows.cells, down * rows.axes[1].coarse_size + across]
    marks = [np.eye(size)[own] for size, own in zip(sizes, cells, strict=True)]
    tables = rng.normal(size=(3, sum(sizes)))
    chances, shares = special.softmax(np.hstack(marks) @ tables.T, axis=1), weights / weights.sum()
    both = np.stack([chances - np.eye(3)[y], chances * (1 - chances)], -1) * shares[:, None, None]

    expected = np.einsum("nc,nkd->kcd", np.hstack(marks), both)
    np.testing.assert_allclose(rows.sums(layout, tables).cells, expected, atol=1e-12)
    joint = rows.joint_sums(layout, tables, np.array([[0, 1]]))[:, 0]
    expected = np.zeros((*joint.shape[1:3], 3, 2))
    np.add.at(expected, (down, across), both)
    np.testing.assert_allclose(joint, expected.transpose(2, 0, 1, 3), atol=1e-12)
    bases = [rng.normal(size=(size, 2)) for size in sizes]
    Z, owner = np.hstack(list(map(np.matmul, marks, bases))), np.arange(10) // 2
    expected = np.einsum("ni,nk,nj->kij", Z, both[..., 1], Z) * (owner[:, None] > owner)
    np.testing.assert_allclose(rows.gram(layout, tables, bases), expected, atol=1e-12)


def test_among_many_clear_pairs_the_weak_ones_stay_too():
    """Each weak pair has about 2.4 standard errors to show, which alone is seldom enough."""
    strong, weak = [(0, 1), (2, 3), (4, 5)], [(0, 2), (0, 4), (1, 3), (1, 5), (2, 4), (3, 5)]
    kept = {True: 0, False: 0}
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, noise = rng.uniform(-1, 1, (1000, 7)), rng.normal(size=1000)
        y = X.sum(axis=1) + noise + 0.23 * sum(X[:, a] * X[:, b] for a, b in weak)
        for is_rich in kept:
            more = is_rich * sum(X[:, a] * X[:, b] for a, b in strong)
            found = {tuple(sorted(pair)) for pair in wf.fit_additive(X, y + more).pairs_}
            kept[is_rich] += sum((f"x{a}", f"x{b}") in found for a, b in weak)
    assert kept[True] >= kept[False] + 4, kept
