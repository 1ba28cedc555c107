"""Errors, folds and embeddings, against closed forms, SciPy and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from whyfit._estimates import (
    Embedding,
    RunningMean,
    deal,
    halves,
    hold_out,
    hold_out_latest,
    median,
    numbered,
    quantiles,
    share_of,
    standard_error,
    standardised,
    std_of,
    wilson_interval,
)
from whyfit._table import read_table

TERMS = np.random.default_rng(0).normal(size=(60, 3))


@pytest.mark.parametrize("scale", [1.0, 1e200, 1e-200])
def test_the_plain_error_is_the_textbook_one_at_any_scale(scale):
    found = standard_error(scale * TERMS, widen="none") / scale
    assert found == pytest.approx(stats.sem(TERMS))


def test_scaling_the_weights_or_adding_rows_of_no_weight_changes_no_error():
    weights = np.arange(60.0) % 4
    seen = weights > 0
    error = standard_error(TERMS, weights=weights)
    assert standard_error(TERMS[seen], weights=1e6 * weights[seen]) == pytest.approx(error)


def test_errors_cover_with_weights_and_clusters_together():
    rng, clusters, hits = np.random.default_rng(1), np.arange(400) // 5, []
    for _ in range(600):
        terms = rng.normal(size=80)[clusters] + rng.normal(size=400)
        weights = rng.exponential(size=80)[clusters]
        error = standard_error(terms, clusters, weights=weights)
        hits.append(abs(np.average(terms, weights=weights)) <= 1.96 * error)
    assert 0.93 <= np.mean(hits) <= 0.98


def test_a_running_mean_gives_students_interval_however_the_terms_arrive():
    running = RunningMean(1.0, fraction=0.25)
    for block in np.split(1e6 + TERMS, [1, 20, 21]):
        running.add(block)
    reach = stats.t.ppf(0.975, 59) * stats.sem(TERMS) * np.sqrt(0.75)
    assert running.mean - 1e6 == pytest.approx(TERMS.mean(axis=0), abs=1e-8)
    assert stats.norm.ppf(0.975) * running.std_error == pytest.approx(reach)


def test_wilsons_interval_is_scipys():
    ends = wilson_interval(np.array(3), np.array(20), stats.norm.ppf(0.975))
    assert ends == pytest.approx(tuple(stats.binomtest(3, 20).proportion_ci(method="wilson")))


def test_folds_keep_clusters_whole_and_share_out_a_rare_class():
    clusters = np.arange(300) // 3
    classes = (np.arange(300) % 30 == 0).astype(int)
    fold = deal(clusters, 5, 0, classes)
    assert (np.ptp(fold.reshape(-1, 3), axis=1) == 0).all()
    assert np.bincount(fold).tolist() == [60] * 5
    assert np.bincount(fold, classes).tolist() == [2] * 5


def test_halves_part_the_rows_and_no_cluster():
    clusters = np.arange(90) % 31
    first, second = halves(clusters, 0)
    assert sorted([*first, *second]) == list(range(90))
    assert not set(clusters[first]) & set(clusters[second])


def test_a_hold_out_never_takes_the_only_row_of_a_class():
    classes = np.array([0] * 12 + [1])  # the last place is one that is held out
    aside = hold_out(np.arange(13), 5, 0, classes)
    assert aside.tolist().count(True) == 2
    assert not aside[-1]


def test_labels_may_mix_numbers_and_text():
    assert numbered(np.array([7, "7", 7, "a"], object), 4, "cv_groups").tolist() == [0, 1, 0, 2]


def test_an_embedding_has_normal_scores_and_flags_for_common_levels_and_gaps():
    table = read_table(pd.DataFrame({"x": [5.0, 1, np.nan, 5, 9], "k": list("abbca")}))
    embedding = Embedding(table.schema, table.values, "normal", levels=2)
    scores = np.insert(stats.norm.ppf(stats.rankdata([5, 1, 5, 9]) / 5), 2, 0)
    wanted = np.transpose([scores, [0, 0, 1, 0, 0], [1, 0, 0, 0, 1], [0, 1, 1, 0, 0]])
    assert embedding.points == pytest.approx(wanted)
    assert embedding.of(table.values) == pytest.approx(wanted)
    assert embedding.owner.tolist() == [0, 0, 1, 1]


def test_a_new_value_is_ranked_in_proportion_between_its_neighbours():
    table = read_table(np.array([[0.0], [10.0]]))
    embedding = Embedding(table.schema, table.values, "rank", levels=1)
    assert embedding.of(np.array([[0.0], [1], [10]]))[:, 0] == pytest.approx([-0.25, -0.2, 0.25])


@pytest.mark.parametrize("scale", [1, 0.1, 1e-200])
def test_whole_weights_give_the_quantiles_of_repeated_rows_at_any_scale(scale):
    rng, levels = np.random.default_rng(2), np.arange(17) / 16
    for _ in range(100):
        values, copies = rng.normal(size=9).round(1), np.append(1, rng.integers(4, size=8))
        repeated = values.repeat(copies)
        wanted = np.quantile(repeated, levels, method="inverted_cdf")
        assert np.array_equal(quantiles(values, levels, scale * copies), wanted)
        assert np.array_equal(quantiles(np.append(repeated, np.nan), levels), wanted)
        assert median(values, scale * copies) == median(repeated) == np.median(repeated)


def test_whole_weights_give_the_moments_and_ranks_of_repeated_rows():
    copies = np.arange(60) % 4
    rows, weights = np.arange(60).repeat(copies), 0.1 * copies
    assert std_of(TERMS, weights=weights) == pytest.approx(TERMS[rows].std(axis=0))
    assert standardised(TERMS, weights)[rows] == pytest.approx(stats.zscore(TERMS[rows]))
    running = RunningMean(1.0, fraction=1)
    for block in np.split(np.arange(60), [1, 20, 22]):
        running.add(TERMS[block], weights=weights[block])
    assert running.mean == pytest.approx(TERMS[rows].mean(axis=0))
    table = read_table(pd.DataFrame({"x": TERMS[:, 0], "k": list("aabc") * 15}))
    weighted = Embedding(table.schema, table.values, "rank", levels=2, weights=weights)
    repeated = Embedding(table.schema, table.values[rows], "rank", levels=2)
    assert weighted.points == pytest.approx(repeated.of(table.values))


@pytest.mark.parametrize("wins", [0, 3, 20])
def test_the_share_of_plain_rows_has_wilsons_interval(wins):
    found = share_of(np.arange(20) < wins, np.full(20, 7.0), z=stats.norm.ppf(0.975))
    wanted = stats.binomtest(wins, 20).proportion_ci(method="wilson")
    assert found == pytest.approx((wins / 20, *wanted, 20))


@pytest.mark.parametrize("chance", [0.05, 0.5])
def test_the_interval_of_a_share_covers_with_weights_and_clusters(chance):
    rng, clusters, hits = np.random.default_rng(3), np.arange(400) // 10, []
    for _ in range(600):
        won = rng.random(400) < rng.beta(2 * chance, 2 * (1 - chance), 40)[clusters]
        found = share_of(won, rng.exponential(size=40)[clusters], clusters)
        hits.append(found.low <= chance <= found.high)
    assert 0.93 <= np.mean(hits) <= 0.99


def test_the_latest_rows_are_held_out_with_their_ties_and_clusters():
    months, alone = np.arange(120.0) % 12, np.arange(120)
    assert np.array_equal(hold_out_latest(months, alone, 4), months >= 9)
    assert np.array_equal(hold_out_latest(months, alone, 7), months >= 10)
    clusters = np.append(alone[:-1] // 2, 0)  # the first customer comes back on the last day
    aside = hold_out_latest(1.0 * alone, clusters, 5)
    assert np.flatnonzero(aside).tolist() == [0, 1, *range(98, 120)]
    assert hold_out_latest(months, alone // 12, 5).sum() == 24  # all span the same year
    with pytest.raises(ValueError, match="same time"):
        hold_out_latest(np.ones(120), alone, 5)
