"""Error bars and p-values where few rows carry them: rare flags, and rows of one customer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyfit as wf
from whyfit._estimates import standard_error
from whyfit._importance.shuffling import exchanged, shuffles


def assert_covers(found, truth, share=0.9):
    misses = np.array([each.values[0] for each in found]) - truth
    errors = np.array([each.std_error[0] for each in found])
    assert np.mean(np.abs(misses) <= 1.96 * errors) >= share
    assert np.median(errors) < 1.8 * misses.std()


@pytest.mark.parametrize("rows", [200, 500])
def test_the_interval_of_a_rare_flag_covers_its_importance(rows):
    p, found = wf.Predictor(lambda t: t[:, 0], np.array([[0.0], [1.0]] * 2)), []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = 1.0 * (rng.random((rows, 1)) < 0.01)
        found.append(wf.permutation_importance(p, X, X[:, 0] + rng.normal(size=rows)))
    assert_covers(found, 2 * 0.01 * 0.99, 0.935)


def test_a_flag_that_no_scored_row_has_is_not_known_to_be_useless():
    X = np.zeros((50, 2))
    found = wf.permutation_importance(wf.Predictor(lambda t: t[:, 0], np.eye(2)), X, X[:, 0])
    assert found.std_error == pytest.approx([2 * 3 / 50 / 1.96, 0])


def test_the_interval_counts_customers_and_not_their_rows():
    customer = np.repeat(np.arange(80), 8)
    p, found = wf.Predictor(lambda t: t[:, 0], np.zeros((1, 2)), feature_names=["x", "user_id"]), []
    for seed in range(120):
        x, noise = np.random.default_rng(seed).normal(size=(2, 80))[:, customer]
        found.append(wf.permutation_importance(p, np.column_stack([x, customer]), x + noise))
    assert_covers(found, 2)
    assert "Rows with the same 'user_id' (80 groups) count as one" in found[0].provenance.notes[0]


@pytest.mark.parametrize("loss", [None, lambda y, f: np.mean((y - f) ** 2)])
def test_copying_every_row_leaves_the_error_about_as_it_was(loss):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(300, 3)), rng.normal(size=300)
    p, y = wf.Predictor(lambda t: t[:, 0], X + 1), X[:, 0] + noise
    once = wf.permutation_importance(p, X, y, loss=loss)
    copied = wf.permutation_importance(p, X.repeat(9, axis=0), y.repeat(9), loss=loss)
    assert copied.std_error[0] == pytest.approx(once.std_error[0], rel=0.35)


def test_copies_do_not_hide_a_feature_from_conditional_shuffles():
    X = np.random.default_rng(0).normal(size=(200, 3)).repeat(10, axis=0)
    p = wf.Predictor(lambda t: t[:, 0], X + 1)
    found = wf.permutation_importance(p, X, X[:, 0], removal="conditional")
    assert found.values[0] == pytest.approx(2 * X[:, 0].var(), rel=0.15)


def test_a_shuffle_never_stays_within_a_customer():
    rng = np.random.default_rng(0)
    customers = rng.integers(40, size=300)
    for donors in shuffles(customers % 3, 4, 0, customers):
        assert sorted(donors) == list(range(300))
        assert (customers[donors] != customers).all()
        assert (customers[donors] % 3 == customers % 3).all()


def test_each_customer_takes_all_its_targets_from_one_other():
    rng = np.random.default_rng(0)
    customers = rng.permutation(np.repeat(np.arange(60), rng.integers(1, 9, 60)))
    pairs = np.unique([customers, customers[exchanged(customers, rng)]], axis=1)
    assert sorted(pairs[1]) == list(range(60))
    assert np.mean(pairs[0] == pairs[1]) < 0.2


def noise_by_customer(seed, customers=45):
    rng = np.random.default_rng(seed)
    customer = np.repeat(np.arange(customers), rng.integers(4, 16, customers))
    X = rng.normal(size=(customers, 4))[customer]
    return X, rng.normal(size=customers)[customer] + rng.normal(size=len(X)) / 3, customer


@pytest.mark.parametrize("statistic", ["permutation", "model"])
def test_pimp_finds_little_in_noise_when_customers_have_many_rows(statistic):
    p_values = []
    for seed in range(10):
        X, y, _ = noise_by_customer(seed)
        p = wf.Predictor(LinearRegression().fit(X, y), X)
        p_values += list(wf.pimp(p, X, y, statistic=statistic, n_refits=19).details["p_value"])
    assert np.mean(np.array(p_values) <= 0.1) <= 0.2


def test_pimp_still_finds_what_changes_within_customers():
    X, y, customer = noise_by_customer(0)
    month = np.arange(len(y)) - np.searchsorted(customer, customer)
    table = pd.DataFrame(X).add_prefix("x").assign(month=month)
    p = wf.Predictor(LinearRegression().fit(table, y + month), table)
    found = wf.pimp(p, table, y + month, n_refits=19, cv_groups=customer)
    assert found.details["p_adjusted"][-1] == 0.05


def test_loco_keeps_a_customer_in_one_fold():
    X, y, customer = noise_by_customer(0)
    X[:, 1:] = X[:, 1:] > 0  # so only the first column tells the customers apart
    p = wf.Predictor(DecisionTreeRegressor(random_state=0).fit(X, y), X)
    for cv in (5, GroupKFold(5)):
        assert wf.loco(p, X, y, cv=cv, cv_groups=customer).details["low"][0] < 0
    with pytest.warns(wf.ReliabilityWarning, match="rows of the same group"):
        leaked = wf.loco(p, X, y, cv=KFold(5, shuffle=True, random_state=0), cv_groups=customer)
    assert leaked.details["low"][0] > 0


def test_loco_finds_the_customers_by_itself():
    X, y, customer = noise_by_customer(1)
    p = wf.Predictor(DecisionTreeClassifier(random_state=0).fit(X, y > 0), X)
    found, told = (wf.loco(p, X, y > 0, loss="error", cv_groups=g) for g in (None, customer))
    pd.testing.assert_frame_equal(found.to_frame(), told.to_frame())
    assert "(45 groups) share a fold" in found.provenance.notes[0]


def test_the_error_of_a_mean_is_that_of_its_customers_totals():
    terms = np.tile([-1.0, 1.0], 500)
    assert standard_error(terms) == pytest.approx(1000**-0.5, rel=0.01)
    copied = standard_error(terms.repeat(7), 2 * np.arange(1000).repeat(7))
    assert copied == pytest.approx(standard_error(terms))


def test_sobol_intervals_cover_a_flag_that_each_replicate_meets_about_once():
    flag = np.arange(1000) < 1
    X = np.column_stack([flag / flag.std(), np.tile([-1.0, 1.0], 500)])
    p = wf.Predictor(lambda t: t[:, 0] + t[:, 1], X)
    found = [wf.sobol(p, random_state=seed).details for seed in range(20)]
    assert np.mean([(one["total_low"] < 0.5) & (one["total_high"] > 0.5) for one in found]) >= 0.95


@pytest.mark.parametrize("method", [wf.permutation_importance, wf.loco])
def test_customers_are_found_in_a_column_that_the_model_does_not_take(method):
    rng, customer = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    X = pd.DataFrame({"x": rng.normal(size=40)[customer] + rng.normal(size=200) / 3})
    y = X["x"] + rng.normal(size=40)[customer]
    p = wf.Predictor(LinearRegression().fit(X, y), X + 1)
    found = method(p, X.assign(customer_id=customer), y).std_error
    assert found == method(p, X, y, cv_groups=customer).std_error > method(p, X, y).std_error
