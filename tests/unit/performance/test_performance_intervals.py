"""Intervals hold the truth. benchmarks/performance_coverage.py tries far more tables."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import mean_gamma_deviance

import whyfit as wf
from whyfit._losses.formulas import deviance
from whyfit._performance.intervals import Part, difference, share
from whyfit._performance.ks import ks_distance
from whyfit._performance.outcomes import Outcomes, breslow

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")


def whole(count, weights=None, clusters=None):
    return Part(slice(None), np.ones(count) if weights is None else weights, clusters)


def test_a_plain_share_has_wilsons_interval():
    for hits in (0, 3, 40):
        expected = stats.binomtest(hits, 90).proportion_ci(method="wilson")
        assert share(np.arange(90) < hits, whole(90))[1:3] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("events", "apart"), [(100, 0.0), (30, 1.1), (100, 0.4)])
def test_the_ks_interval_allows_for_picking_the_largest_gap(events, apart):
    rng, truth = np.random.default_rng(0), np.arange(300) < events
    true = 2 * special.ndtr(apart / 2) - 1
    found = [ks_distance(truth, rng.normal(apart * truth), whole(300)) for _ in range(400)]
    assert np.mean([one.value for one in found]) > true + 0.02
    assert 0.92 <= np.mean([one.low <= true <= one.high for one in found]) <= 0.98


def test_intervals_cover_the_truth_on_clustered_weighted_counts():
    rng, customers = np.random.default_rng(0), np.repeat(np.arange(100), 8)
    covered = np.zeros(2)
    for _ in range(300):
        counts, weights = rng.poisson(rng.gamma(1, 0.5, 100)[customers]), rng.lognormal(0, 0.7, 800)
        for at, labels in enumerate((customers, None)):
            found = Outcomes(weights, 1.0 * counts).mean_actual(whole(800, weights, labels))
            covered[at] += (found.low <= 0.5 <= found.high) / 300
    assert 0.92 <= covered[0] <= 0.98 and covered[1] < 0.88


def test_a_share_is_not_widened_for_weights_that_go_with_the_class():
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        bad = rng.random(2000) < 0.1
        bad = bad[bad | (rng.random(2000) < 0.1)]
        found = share(bad, whole(len(bad), np.where(bad, 1.0, 10.0)))
        held.append(found.low <= 0.1 <= found.high)
    assert 0.92 <= np.mean(held) <= 0.98


def test_rmse_r2_and_their_paired_differences_cover_their_closed_forms():
    rng, found = np.random.default_rng(0), []
    tables = np.arange(100 * 60) // 60
    for _ in range(2):
        X = rng.normal(size=(len(tables), 2))
        y = X[:, 0] + X[:, 1] / 2 + rng.normal(size=len(X))
        p, q = (wf.Predictor(lambda t, b=b: t[:, 0] + b * t[:, 1], X[:9]) for b in (0.5, 0))
        result = wf.performance(p, X, y, by=tables, bins=100, against=q)
        found.append(result.to_frame().query("segment != 'all'"))
    for metric, own, other in [("rmse", 1, 1.25**0.5), ("r2", 1 - 1 / 2.25, 1 - 1.25 / 2.25)]:
        for ends, true in (("", own), ("difference_", own - other)):
            lines = [one[one["metric"] == metric] for one in found]
            held = [(one[f"{ends}low"] <= true) & (true <= one[f"{ends}high"]) for one in lines]
            assert 0.91 <= np.mean(held) <= 0.985


def test_two_shares_that_agree_on_few_rows_may_still_differ():
    one = share(np.arange(10) < 5, whole(10))
    assert difference(one, one, whole(10)).high > 0.15


def test_the_baseline_hazard_is_the_true_one():
    rng = np.random.default_rng(0)
    risk, weights = np.exp(rng.normal(size=4000)), rng.integers(1, 3, 4000)
    time, end = rng.exponential(1 / (3 * risk)), rng.exponential(size=4000)
    hazard = breslow(np.where(time < end, time, -end), risk, weights)
    seen = np.minimum(time, end)
    usual = (seen > 0.05) & (seen < 0.5)
    assert hazard[usual] == pytest.approx(3 * seen[usual], rel=0.1)


def chances(X, *slopes):
    return [
        wf.Predictor(lambda t, b=b: special.expit(b * t[:, 0] - 3), X, units="probability")
        for b in slopes
    ]


def test_a_class_that_is_never_decided_may_have_any_precision():
    y = np.arange(600) % 3
    X = np.minimum(y, 1)[:, None] * 1.0
    p = wf.Predictor(lambda t: np.eye(3)[t[:, 0].astype(int)] * 0.7 + 0.1, X)
    found = wf.performance(p, X, y, cv_groups=np.arange(600)).get("precision")
    assert found.value == pytest.approx((1 + 0.5 + 0) / 3)
    assert found.high == pytest.approx((1 + 0.5 + 1) / 3, abs=0.002)


def test_rows_without_an_event_do_not_show_two_models_to_be_equal():
    X = np.linspace(0, 4, 40)[:, None]
    p, q = chances(X, 1, 1.5)
    found = wf.performance(p, X, np.zeros(40, int), against=q)
    own, other = (found.get("actual_to_expected", of=of).high for of in ("value", "against"))
    assert own == pytest.approx(1.96**2 / p.predict(X).sum())
    assert found.get("actual_to_expected", of="difference") == pytest.approx((0, 0, own - other))
    gap = found.get("precision", of="difference")
    assert gap.low < -0.01 and gap.high > 0.01


def test_one_event_cannot_show_which_model_ranks_better():
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[0] = 0.5, 0
    p, q = (
        wf.Predictor(lambda t, at=at: special.expit(t[:, at]), X, units="probability")
        for at in (0, 1)
    )
    gap = wf.performance(p, X, 1 * (np.arange(200) == 0), against=q).get("auc", of="difference")
    assert gap.low < 0 < gap.value


def test_the_gain_over_a_constant_is_as_sure_as_the_figure():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 1)), rng.integers(2, size=300)
    found = wf.performance(*chances(X, 1), X, y)
    assert found.get("auc", of="guess") == (0.5, 0.5, 0.5)
    assert found.get("auc", of="gain") == pytest.approx(np.subtract(found.get("auc"), 0.5))
    assert found.get("ks", of="gain") == found.get("ks") and found.get("ks").low == 0


def test_a_paired_ks_does_not_favour_the_score_with_more_levels():
    rng, truth, middles = np.random.default_rng(0), np.arange(300) < 100, []
    for _ in range(200):
        scores = rng.normal(1.0 * truth)
        # Cut at the best place, the score keeps all of its true distance.
        both = (ks_distance(truth, own, whole(300)) for own in (scores, 1.0 * (scores > 0.5)))
        gap = difference(*both, whole(300))
        middles.append((gap.value, (gap.low + gap.high) / 2))
    value, middle = np.mean(middles, axis=0)
    assert value > 0.025 and abs(middle) < 0.01


def test_a_mean_is_covered_where_a_few_customers_have_most_rows():
    rng, held = np.random.default_rng(0), []
    customers = np.arange(20).repeat([60, 40, 30, 20] + [4] * 16)
    for _ in range(600):
        y = rng.normal(size=20)[customers]
        found = Outcomes(y, y).mean_actual(whole(len(y), None, customers))
        held.append(found.low <= 0 <= found.high)
    assert 0.93 <= np.mean(held) <= 0.99


def test_rows_that_one_weight_outweighs_are_called_few():
    X, weights = np.arange(50.0)[:, None], np.append(1000, np.ones(49))
    found = wf.performance(
        wf.Predictor(lambda t: t[:, 0], X), X, X[:, 0] % 7, sample_weight=weights
    )
    assert any("under 10 independent rows by weight" in note for note in found.provenance.notes)


def test_a_gamma_deviance_has_no_unit():
    y, means = np.array([1.0, 4.0]), np.array([[2.0], [3.0]])
    tiny = deviance(2, y * 1e-60, means * 1e-60, None).value
    assert tiny == pytest.approx(mean_gamma_deviance(y, means[:, 0]))
