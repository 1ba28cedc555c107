import numpy as np
import pandas as pd
import pytest
from scipy import stats

import whyfit as wf
from whyfit._checks import Notes
from whyfit._masking.association import association_matrix
from whyfit._masking.players import players_of
from whyfit._predictor.predictor import bind
from whyfit._table import read_table

RNG = np.random.default_rng(0)
X, NOISE, OTHER = RNG.normal(size=(3, 2000))


def association(first, second):
    table = read_table(pd.DataFrame({"first": first, "second": second}))
    matrix = association_matrix(table.schema, table.values)
    np.testing.assert_array_equal(matrix, matrix.T)
    return matrix[0, 1]


def levels(cells):
    return np.array(list("cadb"))[np.digitize(cells, [-1, 0, 1])]


def test_skewed_numbers_get_spearmans_correlation():
    first, second = np.exp(3 * X), -(X + NOISE)
    expected = abs(stats.spearmanr(first, second)[0])
    assert association(first, second) == pytest.approx(expected, abs=1e-3)


def test_categories_get_cramers_v():
    first, second = levels(X), levels(X + NOISE)
    expected = stats.contingency.association(pd.crosstab(first, second).to_numpy())
    assert association(first, second) == pytest.approx(expected, abs=5e-3)


def test_a_category_and_a_number_get_the_correlation_ratio():
    cells = pd.Series(X + NOISE)
    expected = cells.groupby(levels(X)).transform("mean").std() / cells.std()
    assert association(levels(X), cells) == pytest.approx(expected, abs=0.01)


def test_gaps_do_not_dilute_an_association():
    assert association(X, np.where(NOISE > 0, np.nan, X)) > 0.98


@pytest.mark.parametrize(
    "second",
    [
        np.ones(2000),
        np.full(2000, np.nan),
        np.arange(2000).astype(str),
        (np.arange(2000) % 60).astype(str),
        np.r_[1e9, NOISE[1:]],
        np.r_[X[:3], np.full(1997, np.nan)],
    ],
    ids=["constant", "empty", "identifier", "many levels", "shared outlier", "three rows"],
)
def test_chance_is_not_association(second):
    assert association(np.r_[1e9, X[1:]], second) < 0.12


def test_auto_groups_join_numbers_and_categories():
    frame = pd.DataFrame({"a": X, "b": OTHER, "c": levels(X), "d": NOISE, "e": -(OTHER**3)})
    notes = Notes()
    players = players_of(bind(wf.Predictor(lambda t: t["a"], frame)), "auto", notes)
    assert players.names == ("a + c", "b + e", "d")
    assert players.columns == ((0, 2), (1, 4), (3,))
    assert "a, c; b, e" in next(iter(notes))


def test_very_many_wide_categories_keep_their_commonest_levels():
    codes = np.random.default_rng(1).geometric(0.08, (400, 200))
    codes[:, 199] = codes[:, 0]
    table = read_table(codes, categorical=range(200))
    matrix = association_matrix(table.schema, table.values)
    assert matrix[0, 199] > 0.99
    assert np.triu(matrix[:199, :199], 1).max() < 0.3
