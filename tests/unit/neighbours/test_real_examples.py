"""similar and prototypes, against the plain formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import whyfit as wf


def mixed(rows=60, seed=0):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": generator.normal(size=rows),
            "count": generator.integers(50, size=rows),
            "town": generator.choice(["a", "b", "c"], rows),
            "street": generator.integers(200, size=rows).astype(str),
            "same": 1.0,
        },
        index=[f"r{at}" for at in range(rows)],
    )
    table.loc[table.index[::7], "x"] = np.nan
    return table


def predictor(table):
    return wf.Predictor(lambda t: t["count"] * 2.0, table)


def gower(table, row):
    parts = []
    for name, cells in table.items():
        if name in ("x", "count"):
            span = np.ptp(np.quantile(cells.dropna(), [0.05, 0.95], method="inverted_cdf"))
            gap = ((cells - row[name]).abs() / span).clip(upper=1)
            parts.append(gap.fillna(1.0 * (cells.isna() != pd.isna(row[name]))))
        else:
            parts.append(1.0 * (cells != row[name]))
    return sum(parts) / len(parts)


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(0, 14))
def test_similar_rows_are_the_nearest_by_gower_s_distance(seed, at):
    table = mixed(seed=seed)
    near = wf.similar(predictor(table), table.iloc[[at]])
    truth = gower(table, table.iloc[at])
    np.testing.assert_allclose(near.scores, np.sort(truth)[:5])
    np.testing.assert_allclose(near.scores, truth[near.rows.index])
    pd.testing.assert_frame_equal(near.rows, table.loc[near.rows.index])
    np.testing.assert_array_equal(near.prediction, 2.0 * near.rows["count"])


def test_goal_weights_and_another_table(tmp_path):
    table, other = mixed(), mixed(seed=1).assign(street="0")
    p, row = predictor(table), table.iloc[1]
    only = dict.fromkeys(["x", "town", "street"], 0)
    near = wf.similar(p, row, n=3, weights=only, goal=(80, None))
    counts = table["count"]
    expected = sorted(counts[counts >= 40], key=lambda count: abs(count - row["count"]))[:3]
    assert near.rows["count"].tolist() == expected
    assert not len(wf.similar(p, row, goal=(1000, None)))
    other["street"] = table["street"]
    found = wf.similar(p, row, among=other, y=np.arange(60) * 10)
    pd.testing.assert_frame_equal(found.rows, other.iloc[found.details["position"]])
    np.testing.assert_array_equal(found.details["actual"], found.details["position"] * 10)
    found.save(tmp_path / "near.json")
    assert repr(wf.load(tmp_path / "near.json")) == repr(found)
    counts, weights = counts.drop("r1"), wf.shapley(p, table[:5]).importance()
    by_model = wf.similar(p, row, n=1, among=table.drop("r1"), weights=weights)
    assert abs(by_model.rows["count"].item() - row["count"]) == (counts - row["count"]).abs().min()


def test_similar_refuses_bad_arguments():
    table = mixed()
    with pytest.raises(ValueError, match="one row; got 2"):
        wf.similar(predictor(table), table[:2])
    with pytest.raises(ValueError, match="low <= high"):
        wf.similar(predictor(table), table[:1], goal=(2, 1))
    with pytest.raises(ValueError, match="Every weight is zero"):
        wf.similar(predictor(table), table[:1], weights=dict.fromkeys(table, 0))


def kernel_matrix(table, width):
    numbers = table[["x", "count"]]
    low, high = np.nanquantile(numbers, [0.01, 0.99], axis=0, method="inverted_cdf")
    middle = numbers.clip(low, high, axis=1)
    z = ((numbers - middle.mean()) / middle.std(ddof=0)).clip(-4, 4).fillna(0).to_numpy()
    labels = table[["town", "street"]].assign(gap=table["x"].isna()).to_numpy()
    squares = ((z[:, None] - z) ** 2).sum(axis=2) + 2 * (labels[:, None] != labels).sum(axis=2)
    return np.exp(-squares / width**2)


@pytest.mark.parametrize("seed", range(4))
def test_each_choice_is_the_best_by_its_objective(seed):
    table = mixed(seed=seed)
    K, chosen, critics = kernel_matrix(table, 2.0), [], []

    def discrepancy(rows):
        return K.mean() - 2 * K[rows].mean() + K[np.ix_(rows, rows)].mean()

    for _ in range(4):
        chosen.append(min(set(range(60)) - set(chosen), key=lambda c: discrepancy([*chosen, c])))
    witness = K.mean(axis=0) - K[chosen].mean(axis=0)

    def merit(rows):
        return witness[rows].sum() + np.linalg.slogdet(K[np.ix_(rows, rows)])[1]

    for _ in range(4):
        rest = set(range(60)) - {*chosen, *critics}
        critics.append(max(rest, key=lambda c: merit([*critics, c])))
    with pytest.raises(ValueError, match="kernel_width must be"):
        wf.prototypes(table, kernel_width=1e-9)
    found = wf.prototypes(table, n=4, criticisms=4, kernel_width=2.0)
    pd.testing.assert_frame_equal(found.rows, table.iloc[chosen + critics])
    np.testing.assert_allclose(found.details["witness"], witness[chosen + critics], atol=1e-12)
    assert f"is {np.sqrt(discrepancy(chosen)):.3g}," in found.provenance.notes[-1]
    nearest = K[chosen + critics].argmax(axis=0)
    np.testing.assert_allclose(found.scores, np.bincount(nearest) / 60)


def test_a_sample_finds_the_clusters_and_a_criticism_the_one_left_out(tmp_path):
    centres = np.repeat([[0, 0], [10, 0], [0, 10]], [1300, 1300, 400], axis=0)
    X = centres + np.random.default_rng(0).normal(size=centres.shape)
    found = wf.prototypes(X, n=2, criticisms=1, n_samples=500)
    which = (found.details["position"] // 1300).tolist()
    assert sorted(which[:2]) == [0, 1] and which[2] == 2
    with wf.settings(threads=1, memory="10KB"):
        again = wf.prototypes(X, n=2, criticisms=1, n_samples=500)
    np.testing.assert_array_equal(again.details["witness"], found.details["witness"])
    found.save(tmp_path / "rows.json")
    assert repr(wf.load(tmp_path / "rows.json")) == repr(found)


@pytest.mark.parametrize(
    ("cells", "distinct"),
    [([1.0], 1), (["a", "b", "a"], 2), ([np.nan] * 3, 1), (pd.to_datetime(["2020", "2021"]), 2)],
)
def test_no_row_is_returned_twice(cells, distinct):
    found = wf.prototypes(pd.DataFrame({"only": cells}))
    assert len(found) == distinct and "only" in found.provenance.notes[0]


def test_similar_measures_by_the_weighted_spans_and_gives_the_user_s_positions():
    table, copies = mixed(), np.arange(60) ** 2 % 7
    truth = gower(table.iloc[np.repeat(np.arange(60), copies)], table.iloc[1])
    truth = truth[~truth.index.duplicated()].sort_values()[:8]
    weighted = wf.Predictor(lambda t: t["count"] * 2.0, table, sample_weight=copies / 3)
    for p, more in [(weighted, {}), (predictor(table), {"sample_weight": copies})]:
        near = wf.similar(p, table.iloc[[1]], n=8, y=np.arange(60), **more)
        np.testing.assert_allclose(near.scores, truth)
        assert table.index[near.details["position"]].tolist() == truth.index.tolist()
        assert near.details["actual"].tolist() == near.details["position"].tolist()


def test_similar_gives_each_customer_once_with_the_decision_at_the_threshold():
    table = pd.DataFrame({"count": np.arange(30)})
    p = wf.Predictor(lambda t: t["count"] * 2.0, table, threshold=15)
    near = wf.similar(p, {"count": 0}, n=3, cv_groups=np.arange(30) // 5)
    assert near.rows["count"].tolist() == [0, 5, 10]
    assert near.details["decision"].tolist() == [False, False, True]
    assert "above 15" in repr(near)
    within = wf.similar(p, {"count": 0}, n=2, cv_groups=np.arange(30) // 5, goal=(6, None))
    assert within.rows["count"].tolist() == [3, 5]


def test_weighted_prototypes_are_the_best_for_the_repeated_table():
    table, copies = mixed(), np.arange(60) ** 2 % 7
    rows = np.repeat(np.arange(60), copies)
    found = wf.prototypes(table, n=3, criticisms=0, kernel_width=2.0, sample_weight=copies / 9)
    K, chosen = kernel_matrix(table.iloc[rows], 2.0), []
    for _ in range(3):
        sets = ([*chosen, c] for c in range(len(rows)))
        chosen = min(sets, key=lambda s: K[np.ix_(s, s)].mean() - 2 * K[s].mean())
    assert found.details["position"].tolist() == rows[chosen].tolist()
    np.testing.assert_allclose(found.scores, np.bincount(K[chosen].argmax(axis=0)) / len(rows))
    sampled = wf.prototypes(table, n_samples=20, sample_weight=copies / 9)
    repeated = wf.prototypes(table.iloc[rows], n_samples=20)
    np.testing.assert_allclose(sampled.details["witness"], repeated.details["witness"])


def test_a_reordered_target_is_warned_of_though_rows_of_no_weight_were_dropped():
    table = pd.DataFrame({"a": np.arange(9.0)})
    p = wf.Predictor(lambda t: t["a"], table, sample_weight=table.index != 4)
    assert not wf.similar(p, table[:1], y=table["a"]).provenance.notes
    with pytest.warns(wf.ReliabilityWarning, match="another order"):
        wf.similar(p, table[:1], y=table["a"][::-1])
