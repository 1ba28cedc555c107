import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whyfit._records import saving
from whyfit._results.conditions import Condition, readable_cut
from whyfit._table import read_table

TABLE = read_table(
    pd.DataFrame(
        {
            "amount": [10.5, 2640.0, np.nan, 9600.0],
            "items": [1, 2, 3, 10],
            "job": ["fixed", "partime", None, "other"],
            "day": pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01", None]),
            "share": np.array([0.1, 0.2, 0.3, 0.4], np.float32),
        }
    )
)
AMOUNT, ITEMS, JOB, DAY, SHARE = TABLE.schema.columns
FIXED, PARTIME = (JOB.levels.index(level) for level in ("fixed", "partime"))
CASES = [
    (Condition(AMOUNT, 0, low=2640.0), "amount > 2640", [3]),
    (Condition(AMOUNT, 0, high=2640.25, missing=True), "amount <= 2640.25 or missing", [0, 1, 2]),
    (Condition(AMOUNT, 0, 10.5, 3000.0), "10.5 < amount <= 3000", [1]),
    (Condition(AMOUNT, 0), "amount is not missing", [0, 1, 3]),
    (Condition.equal_to(AMOUNT, 0, math.nan), "amount is missing", [2]),
    (Condition.equal_to(AMOUNT, 0, 10.5), "amount = 10.5", [0]),
    (Condition(ITEMS, 1, 1.5, 2.5), "items = 2", [1]),
    (Condition(ITEMS, 1, low=2.5), "items > 2", [2, 3]),
    (Condition.equal_to(ITEMS, 1, 10.0), "items = 10", [3]),
    (Condition.among(JOB, 2, [PARTIME]), "job = partime", [1]),
    (Condition.among(JOB, 2, [FIXED, PARTIME]), "job in {fixed, partime}", [0, 1]),
    (Condition(JOB, 2, codes=(FIXED,), negated=True), "job != fixed", [1, 3]),
    (Condition.equal_to(JOB, 2, math.nan), "job is missing", [2]),
    (Condition(DAY, 3, high=TABLE.values[1, 3]), "day <= 2024-02-01", [0, 1]),
    (Condition(SHARE, 4, low=readable_cut(SHARE, *TABLE.values[:2, 4])), "share > 0.1", [1, 2, 3]),
]


@pytest.mark.parametrize(("condition", "text", "rows"), CASES)
def test_words_and_rows_agree_and_survive_saving(condition, text, rows, tmp_path):
    saving.save(condition, tmp_path / "condition.json")
    for each in (condition, saving.read(tmp_path / "condition.json")):
        assert str(each) == text
        assert np.flatnonzero(each.holds(TABLE.values)).tolist() == rows


def test_an_intersection_holds_where_both_hold():
    for first, _, _ in CASES:
        for second, _, _ in CASES:
            if first.position == second.position:
                both = first.holds(TABLE.values) & second.holds(TABLE.values)
                assert (first & second).holds(TABLE.values).tolist() == both.tolist()


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True).map(sorted))
def test_a_readable_cut_separates_its_neighbours_and_prints_exactly(pair):
    cut = readable_cut(AMOUNT, *pair)
    assert pair[0] <= cut < pair[1]
    if math.isfinite(cut):
        shown = str(Condition(AMOUNT, 0, low=cut)).removeprefix("amount > ")
        assert float(shown.replace(",", "")) == cut
