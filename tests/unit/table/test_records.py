"""A few rows read cell by cell give the very table that reading them by columns gives."""

import datetime
import pickle
from collections import namedtuple
from dataclasses import make_dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest

import whyfit as wf
from whyfit._checks import Notes
from whyfit._table import conform, read_table, records

DAYS = pd.to_datetime(["2024-01-01", "2024-03-05", "2023-07-09"])
FRAME = pd.DataFrame(
    {
        "amount": [1.5, np.nan, 3.0],
        "narrow": np.array([0.5, 1.25, 2], np.float32),
        "count": [1, 2, 3],
        "nullable": pd.array([0.5, None, 2], "Float64"),
        "text": pd.Series(["a", None, "b"], dtype=object),
        "level": pd.Categorical(["x", "y", None]),
        "code": pd.Categorical([10, 20, 30]),
        "flag": [True, False, True],
        "day": DAYS,
    }
)
NUMBERS = [0, 7, -2.5, 0.1, True, np.float32(0.1), np.int64(4), 2**60, 1e300, np.inf]
GAPS = [None, np.nan, pd.NA]
TEXTS = ["a", "b", "x", "y", "new", "newer", "", 1]
CELLS = {
    **dict.fromkeys(["amount", "narrow", "count", "nullable"], NUMBERS),
    **dict.fromkeys(["text", "level"], TEXTS),
    "code": [10, 20.0, 40, np.int64(30)],
    "flag": [True, False, 1, 0.0, np.True_],
    "day": [
        *("2024-02-29", "2024-02-29T10:30:00", "1969-12-31 23:59:59", DAYS[0]),
        *(datetime.date(2030, 1, 1), datetime.datetime(2024, 1, 1, 1, 2, 3, 4)),
    ],
}


class Kept(Notes):
    def warn(self, text):
        self.add(text)


def read(rows, schema):
    notes = Kept()
    table = conform(rows, schema, notes)
    columns = [
        (column.kind, repr(column.levels), str(column.dtype), repr(column.originals))
        for column in table.schema.columns
    ]
    index = None if table.index is None else list(table.index)
    return table.values.tobytes(), columns, list(notes), index


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_cell_by_cell_equals_column_by_column(container, monkeypatch):
    rng, schema = np.random.default_rng(0), read_table(container(FRAME)).schema

    def row():
        choices = {name: cells + GAPS for name, cells in CELLS.items()}
        return {name: cells[rng.integers(len(cells))] for name, cells in choices.items()}

    given = [FRAME, FRAME[1:2], FRAME.iloc[1], pl.from_pandas(FRAME)]
    for _ in range(25):
        given += [row(), [row(), row() | {"day": None}]]
    quick = [read(rows, schema) for rows in given]
    monkeypatch.setattr(records, "read_records", lambda *_: None)
    for rows, found in zip(given, quick, strict=True):
        assert found == read(rows, schema), rows


def test_every_kind_of_record_is_read_by_name():
    schema = read_table(FRAME[["amount", "text"]]).schema
    cells = {"extra": 9, "text": "b", "amount": 2.5}
    rows = [
        cells,
        pd.Series(cells),
        namedtuple("Row", cells)(**cells),
        make_dataclass("Row", cells)(**cells),
        pd.DataFrame([cells]).to_records(index=False)[0],
    ]
    for row in rows:
        assert conform(row, schema, Notes()).values.tolist() == [[2.5, 1.0]]
    assert conform(rows[2:], schema, Notes()).values.tolist() == [[2.5, 1.0]] * 3


GOOD = {"amount": 1.0, "text": "a", "day": "2024-01-01"}


@pytest.mark.parametrize(
    ("rows", "column"),
    [
        ({"amount": 1.0, "day": None}, "text"),
        ({}, "amount"),
        ([GOOD, {"amount": 1.0, "day": None}], "text"),
        (GOOD | {"amount": "many"}, "amount"),
        (GOOD | {"amount": 10**400}, "amount"),
        (GOOD | {"amount": {"a": 1}}, "amount"),
        ([GOOD | {"amount": [1, 2]}], "amount"),
        ([GOOD | {"text": ["a"]}], "text"),
        (GOOD | {"day": "2024-02-30"}, "day"),
        (GOOD | {"day": 3}, "day"),
        (pd.DataFrame([GOOD | {"amount": "many"}] * 100), "amount"),
    ],
)
def test_an_error_carries_its_column(rows, column):
    with pytest.raises(wf.ColumnError, match=column) as caught:
        conform(rows, read_table(FRAME[list(GOOD)]).schema, Notes())
    assert caught.value.column == pickle.loads(pickle.dumps(caught.value)).column == column
