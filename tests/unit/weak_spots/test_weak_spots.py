"""Weak spots in simulated tables, where the truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import PoissonRegressor, QuantileRegressor

import whyfit as wf

JOBS = ["clerk", "driver", "freelance", "nurse", "teacher"]


@pytest.fixture(autouse=True)
def one_thread():
    with wf.settings(threads=1):
        yield


def table(rows=6000, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 3)), columns=[*"abc"])
    X["amount"] = random.lognormal(6.5, 0.9, rows).round(2)
    X["job"] = random.choice(JOBS, rows)
    return X, random


X, _random = table()
NOISE, LUCK = _random.normal(size=len(X)), _random.random(len(X))
PLANTED = ((X.job == "freelance") & (X.amount > 1200)).to_numpy()
RULE = ("amount > 1200 and job = freelance",)


def predictor(function=lambda x: x.a, data=X, **options):
    return wf.Predictor(function, data[:100], **options)


def found(shift, data=X, **options):
    return wf.weak_spots(predictor(data=data), data, data.a + shift + NOISE, **options)


class Softmax(ClassifierMixin, BaseEstimator):
    def __init__(self, intercepts):
        self.intercepts, self.classes_ = intercepts, np.array([*"xyz"][: len(intercepts)])

    def predict_proba(self, x, shift=0.0):
        scores = np.outer(x.a, np.arange(len(self.classes_))) + self.intercepts
        scores[:, 1] += shift
        return special.softmax(scores, axis=1)

    def predict(self, x):
        return self.classes_[self.predict_proba(x).argmax(axis=1)]

    def drawn(self, shift=0.0):
        return self.classes_[(self.predict_proba(X, shift).cumsum(axis=1).T < LUCK).sum(axis=0)]


def test_a_planted_segment_is_found_with_its_size_and_gap():
    spots = found(1.0 * PLANTED)
    assert spots.rules == RULE and spots.features == (("amount", "job"),)
    assert_array_equal(spots.applies(X), PLANTED[:, None])
    assert (spots.rows[0], spots.share[0]) == (PLANTED.sum(), PLANTED.mean())
    assert spots.low[0] < 1 < spots.high[0] and not spots.off_everywhere
    assert_allclose(spots.gap, spots.actual - spots.expected)
    assert_allclose(spots.high - spots.gap, 1.96 / np.sqrt(PLANTED.sum() / 2), rtol=0.2)
    assert spots.overall[0] == pytest.approx(np.mean(PLANTED + NOISE))


def test_an_interaction_that_neither_column_shows_is_found_worst_first():
    corners = np.sign(X.b * X.c) * (X.b.abs() > 0.75) * (X.c.abs() > 0.75)
    spots = found(1.5 * corners)
    assert len(spots) == 4 and (np.diff(spots.share * spots.gap**2) <= 0).all()
    assert np.mean(spots.applies(X) @ np.sign(spots.gap) == corners) > 0.98
    assert not len(found(1.5 * corners, max_conditions=1))


def test_a_third_condition_is_added_only_if_allowed():
    inside = (X.b > 0) & (X.c <= 0) & X.job.isin(["clerk", "nurse"])
    assert found(3 * inside, max_conditions=3).rules == (
        "b > 0 and c <= 0 and job in {clerk, nurse}",
    )
    assert {len(columns) for columns in found(3 * inside).features} == {2}


@pytest.mark.parametrize(
    ("cells", "inside", "rule"),
    [
        (X.b.where(X.c < 1.5), X.c >= 1.5, "new is missing"),
        (X.b.where(X.c < 1.5), (X.c >= 1.5) | (X.b > 1), "new > 1 or missing"),
        (X.b, X.b.between(0.5, 1), "0.5 < new <= 1"),
        ((X.b * 3).round().astype(int), (X.b * 3).round() == 2, "new = 2"),
        (X.b > 1, X.b > 1, "new = True"),
        (X.job, X.job != "nurse", "new != nurse"),
        (
            pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(6000) % 500, "D"),
            np.arange(6000) % 500 >= 366,
            "new > 2020-12-31",
        ),
        (
            pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(6000) * 7201, "s"),
            np.arange(6000) * 7201 >= 366 * 86400,
            "new > 2020-12-31 23:59:59",
        ),
    ],
)
def test_rules_are_in_the_columns_own_terms(cells, inside, rule):
    assert found(5.0 * inside, X[["a"]].assign(new=cells)).rules == (rule,)


def test_a_slope_in_one_column_is_one_rule_and_not_many():
    spots = found(2 * (X.b - 0.5).clip(0))
    assert spots.features == (("b",),)


NULLS = {
    "noisier job": lambda x, r: r.normal(size=len(x)) * (1 + 9 * (x.job == "nurse")),
    "rare large amounts": lambda x, r: 30 * (r.random(len(x)) < 1 / 30) - 1,
    "customers": lambda x, r: r.normal(size=len(x))[x.index // 10],
}


@pytest.mark.parametrize("noise", NULLS)
def test_a_true_model_seldom_shows_anything(noise):
    alarms, p = 0, predictor(data=X[["a", "b", "job"]])
    who = np.arange(600) // (10 if noise == "customers" else 1)
    for seed in range(30):
        x, random = table(600, [1, seed])
        x["b"] = x.b.to_numpy()[who]
        spots = wf.weak_spots(p, x, x.a + NULLS[noise](x, random), cv_groups=who)
        alarms += len(spots) > 0 or spots.off_everywhere
    assert alarms <= 2


@pytest.mark.parametrize(
    ("shift", "words"), [(0.5, "a gap of 0.5"), (0.4 * X.a, "too little"), (-0.4 * X.a, "too much")]
)
def test_a_model_that_is_off_everywhere_gets_no_rules_but_for_a_real_spot(shift, words):
    spots = found(shift - NOISE.mean())
    assert spots.off_everywhere and not len(spots) and words in spots.verdict
    assert spots.applies(X).shape == (len(X), 0) and spots.to_frame().empty
    spots = found(shift + 2 * PLANTED)
    assert spots.off_everywhere and spots.rules == RULE


def test_making_up_for_a_spot_elsewhere_is_no_fault_of_its_own():
    spots = found(6 * (PLANTED - PLANTED.mean()))
    assert spots.rules == RULE and not spots.off_everywhere


@pytest.mark.parametrize("intercepts", [(0, -1), (0, -1, -1)])
def test_classes(intercepts):
    model = Softmax(intercepts)
    spots = wf.weak_spots(predictor(model), X, model.drawn(2.5 * PLANTED))
    assert spots.rules == RULE and spots.measures == ("rate of 'y'",)
    gap = (model.predict_proba(X, 2.5) - model.predict_proba(X))[PLANTED, 1].mean()
    assert spots.low[0] < gap < spots.high[0]
    spots = wf.weak_spots(predictor(model), X, model.drawn(1.0))
    assert spots.off_everywhere and not len(spots)


def test_errors_are_counted_at_the_threshold():
    model = Softmax((0, -2))
    y = model.drawn(3.0 * PLANTED)
    spots = wf.weak_spots(predictor(model, threshold=0.8), X, y, loss="error")
    assert spots.rules == RULE and "80%" in spots.measures[0]
    wrong = (model.predict_proba(X)[:, 1] > 0.8) != (y == "y")
    assert spots.actual[0] == pytest.approx(wrong[PLANTED].mean(), abs=0.08)


def test_counts_are_compared_with_the_rate_times_the_exposure():
    rates = PoissonRegressor(alpha=0, tol=1e-9).fit(X[["a", "b"]], np.exp(X.a / 2))
    book = X[["a", "b"]].assign(years=0.1 + LUCK)
    y = np.random.default_rng(1).poisson(np.exp(X.a / 2) * book.years * (1 + 2 * (X.b > 1.5)))
    spots = wf.weak_spots(predictor(rates, book, exposure="years"), book, y)
    assert spots.rules == ("b > 1.5",)
    assert spots.actual[0] / spots.expected[0] == pytest.approx(3, rel=0.15)


def test_a_quantile_is_judged_by_its_coverage_and_ties_count_for_it():
    model = QuantileRegressor(quantile=0.9, alpha=0).fit(X[["a", "b"]][:9], np.ones(9))
    model.coef_, model.intercept_ = np.zeros(2), 1.0
    p, y = predictor(model, X[["a", "b"]]), np.digitize(LUCK, [0.5, 0.97])
    spots = wf.weak_spots(p, X, y)
    assert not len(spots) and not spots.off_everywhere
    spots = wf.weak_spots(p, X, y + (X.b > 1))
    assert spots.rules == ("b > 1",) and spots.low[0] < 0.5 - 0.1 < spots.high[0]


def test_a_loss_of_ones_own_finds_bias_and_not_noise():
    def loss(y, said):
        return abs(y - said) ** 1.5

    assert found(1.5 * PLANTED + 3 * NOISE * (X.job == "nurse"), loss=loss).rules == RULE


def test_against_shows_where_the_other_model_wins_even_by_a_column_that_ours_lacks():
    other = predictor(lambda x: x.a + 2 * ((x.job == "freelance") & (x.amount > 1200)))
    p, y = predictor(data=X[["a", "b"]]), X.a + 2 * PLANTED + NOISE
    spots = wf.weak_spots(p, X, y, against=other)
    assert spots.rules == RULE and spots.low[0] < 4 < spots.high[0]
    assert_array_equal(spots.applies(X)[:, 0], PLANTED)
    assert not len(wf.weak_spots(other, X, y, against=p))
    assert not len(wf.weak_spots(p, X, y)) and not len(wf.weak_spots(p, X, y, against=p))
    assert wf.weak_spots(p, X, y, features=["amount", "job"]).rules == RULE
    worse = wf.weak_spots(predictor(lambda x: x.a + 1), X, X.a + NOISE, against=p)
    assert worse.off_everywhere and not len(worse) and "loses" in worse.verdict


def test_weights_count_in_gaps_and_shares_but_their_scale_does_not():
    weights = np.where(LUCK < 0.1, 0, np.where(LUCK < 0.5, 1, 4))
    spots, scaled = (
        found(PLANTED * np.where(weights == 4, 3, 2), sample_weight=weights * scale)
        for scale in (1, 1e-3)
    )
    assert spots.rules == RULE and spots.low[0] < (0.4 * 2 + 2 * 3) / 2.4 < spots.high[0]
    assert spots.share[0] == pytest.approx(np.average(PLANTED, weights=weights))
    assert spots.rows[0] == (PLANTED & (weights > 0)).sum()
    assert_allclose(scaled.to_frame().iloc[:, 2:], spots.to_frame().iloc[:, 2:], atol=1e-12)


@pytest.mark.parametrize("scale", [2.0**600, 2.0**-600])
def test_gaps_scale_with_the_target(scale):
    y = X.a + PLANTED + NOISE
    spots = wf.weak_spots(predictor(lambda x: scale * x.a), X, scale * y)
    assert spots.rules == RULE
    assert_allclose(spots.high / scale, found(1.0 * PLANTED).high)


def test_a_perfect_model_has_nothing_and_one_without_noise_has_its_exact_segment():
    assert not wf.weak_spots(predictor(), X, X.a * 3 / 3).off_everywhere
    spots = wf.weak_spots(predictor(), X, X.a + PLANTED)
    assert spots.rules == RULE and spots.gap[0] == pytest.approx(1)


def test_a_saved_result_still_applies_and_names_no_rare_text(tmp_path):
    names = X.assign(owner=[f"person{at // 25}@example.com" for at in X.index])
    y = X.a + PLANTED + NOISE + 9 * (X.index < 25)
    spots = wf.weak_spots(wf.Predictor(lambda x: x.a, names), names, y, cv_groups=X.index)
    spots.save(tmp_path / "spots.json")
    assert "person" not in json.dumps(json.loads((tmp_path / "spots.json").read_text()))
    loaded = wf.load(tmp_path / "spots.json")
    assert repr(loaded) == repr(spots) and len(spots)
    assert_array_equal(loaded.applies(names), spots.applies(names))


def test_threads_change_nothing_and_the_plot_has_a_bar_for_each_spot_and_for_all_rows():
    spots = found(1.0 * PLANTED)
    with wf.settings(threads=2):
        assert repr(found(1.0 * PLANTED)) == repr(spots)
    assert [bar.get_width() for bar in spots.plot().patches] == [*spots.gap, spots.overall[0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "concordance"}, "loss for each row"),
        ({"loss": lambda y, said: np.std(y - said)}, "returns one number"),
        ({"cv_groups": X.job}, "at least 20 groups; X has 5"),
        ({"sample_weight": X.index < 30}, "at least 40 rows; X has 30"),
        ({"max_conditions": 0}, "max_conditions must be at least 1"),
        ({"features": ["jobs"]}, "Did you mean 'job'"),
        ({"features": []}, "features is empty"),
        ({"against": predictor(Softmax((0, 0)))}, "same labels"),
    ],
)
def test_what_cannot_be_judged_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        found(0.0, **options)


def test_rules_apply_to_a_frame_with_only_their_own_columns():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=[*"abc"])
    p = wf.Predictor(lambda x: x["a"], rows[:50])
    spots = wf.weak_spots(p, rows, rows["a"] + rows["a"].to_numpy()[::-1] + 3 * (rows["c"] > 1))
    assert spots.features == (("c",),)
    assert_array_equal(spots.applies(rows[["c"]]), spots.applies(rows.to_numpy()))


def test_a_cut_off_that_plays_no_part_is_not_spoken_of():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=[*"ab"])
    p, q = (wf.Predictor(lambda x: x["a"], rows[:50], threshold=cut) for cut in (0.5, 1.0))
    assert "cut-off" not in repr(wf.weak_spots(p, rows, rows["b"], against=q))
    with pytest.warns(wf.ReliabilityWarning, match="cut-off"):
        wf.weak_spots(p, rows, rows["b"], against=q, loss="error")


def test_a_wrong_slope_is_drawn_where_it_shows():
    a, noise = np.random.default_rng(0).normal(size=(2, 3000))
    rows = pd.DataFrame({"a": a})
    spots = wf.weak_spots(wf.Predictor(lambda x: x["a"], rows[:50]), rows, 1.5 * a + noise)
    highest = a >= np.quantile(a, 0.75)
    drawn = spots.plot(ax=Figure().subplots()).patches[-1].get_width()
    assert_allclose(drawn, (a / 2 + noise)[highest].mean(), rtol=0.01)


def test_the_table_of_a_rate_is_in_per_cent_like_its_sentences():
    model = Softmax((0, 0))
    spots = wf.weak_spots(predictor(model), X, model.drawn(2.0 * PLANTED))
    header, first = repr(spots).splitlines()[2:4]
    assert "gap (points)" in header and f" {100 * spots.gap[0]:.3g} " in first
    assert all(f" {100 * own[0]:.3g}% " in first for own in (spots.actual, spots.expected))


def test_the_table_does_not_call_a_challengers_loss_expected():
    other = predictor(lambda x: x.a + 2 * ((x.job == "freelance") & (x.amount > 1200)))
    header = repr(found(2.0 * PLANTED, against=other)).splitlines()[2]
    assert " loss " in header and "the other's" in header and "expected" not in header
