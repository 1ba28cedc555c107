"""Intervals hold the truth. benchmarks/performance_coverage.py tries far more tables."""

import numpy as np
import pytest
from scipy import special, stats

import whyfit as wf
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
