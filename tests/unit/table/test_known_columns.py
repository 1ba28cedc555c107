"""Where a model knows a column, it decides how the cells are read, in every format."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_files import read_file

from whyfit._checks import Notes
from whyfit._table import Column
from whyfit._table.files import reader
from whyfit._table.files.options import FileOptions

FORMATS = ["csv", "xlsx", "parquet"]


@pytest.fixture
def read(tmp_path):
    def read(cells, column=None, form="csv", **options):
        frame, path = pd.DataFrame({"n": range(len(cells)), "x": cells}), tmp_path / f"t.{form}"
        getattr(frame, "to_excel" if form == "xlsx" else f"to_{form}")(path, index=False)
        known = {column.name: column} if column else {}
        return read_file(path, FileOptions(known=known, **options), Notes())["x"]

    return read


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    "levels",
    [
        ("10", "9", "200"),
        ("01", "1", "001"),
        ("NA", "EU", "null"),
        ("m", "M", " m"),
        ("True", "False"),
        ("1.0", "1.50"),
        (True, False),
        (30, 4, -1),
        (2.5, 1.0, 1.234),
        (pd.Timestamp("2024-02-01"), pd.Timestamp("2024-01-02")),
    ],
    ids=str,
)
def test_levels_come_in_the_models_order_and_types(read, levels, form):
    got = read([*levels[::-1], None], Column("x", "category", levels), form)
    assert repr(got.cat.categories.tolist()) == repr(list(levels))
    assert got.cat.codes.tolist() == [*range(len(levels))[::-1], -1]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("cells", "levels", "expected"),
    [
        ([10, 9], ("9", "10"), ["10", "9"]),
        ([10.0, None, 9.0], ("9", "10"), ["10", None, "9"]),
        (["10.0", "7"], (9, 10), [10, 7]),
        (["TRUE", "0"], (False, True), [True, False]),
        (["Yes ", "YES", "NA", "east"], ("Yes",), ["Yes", "Yes", None, "east"]),
        (["01", "NA", "true", None], (), ["01", "NA", "true", None]),
        ([7, 8], (), ["7", "8"]),
    ],
    ids=str,
)
def test_a_cell_is_the_level_with_its_value(read, cells, levels, expected, form):
    got = read(cells, Column("x", "category", levels), form)
    assert repr([None if pd.isna(cell) else cell for cell in got.tolist()]) == repr(expected)


@pytest.mark.parametrize(("cell", "level"), [("M", "m"), ("1", "01"), ("polish", "Polish")])
def test_a_cell_that_may_be_another_level_is_refused_until_it_is_confirmed(read, cell, level):
    column = Column("x", "category", (level, "k"))
    with pytest.raises(ValueError, match=f"row 3, column 'x': '{cell}' could be the level"):
        read(["k", cell], column)
    assert read(["k", cell], column, categorical=("x",)).tolist() == ["k", cell]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        (Column("x", "number"), ["001", "002"], pd.Series([1.0, 2.0])),
        (Column("x", "number"), [True, False], pd.Series([1.0, 0.0])),
        (Column("x", "integer"), [1.5, 2], pd.Series([1.5, 2.0])),
        (Column("x", "integer", dtype=pd.Int64Dtype()), [1, None], pd.array([1, None])),
        (Column("x", "integer", dtype=np.dtype("i1")), [1, 300], pd.Series([1, 300])),
        (Column("x", "boolean"), [1, 0], pd.Series([True, False])),
        (
            Column("x", "duration"),
            ["1 days", "02:00:00"],
            np.array([24, 2], "m8[h]").astype("m8[us]"),
        ),
        (
            Column("x", "category", ("b", "a"), dtype=np.dtype(object), gap="none"),
            ["a", None],
            pd.Series(["a", None], dtype=object),
        ),
        (
            Column("x", "category", ("b", "a"), dtype=pd.CategoricalDtype(["b", "a"], True)),
            ["a", "a"],
            pd.Categorical(["a", "a"], ["b", "a"], ordered=True),
        ),
    ],
)
def test_a_column_has_the_models_dtype_unless_that_loses_a_value(
    read, column, cells, expected, form
):
    got, expected = read(cells, column, form), pd.Series(expected, dtype=expected.dtype)
    assert got.dtype == expected.dtype
    assert repr(got.tolist()) == repr(expected.tolist())


def test_a_time_with_an_offset_is_the_same_moment_in_the_models_zone(read):
    got = read(["2024-06-01T12:00:00+02:00"], Column("x", "date", zone="America/New_York"))
    assert got.tolist() == [pd.Timestamp("2024-06-01 10:00", tz="UTC")]


def test_a_file_without_names_takes_those_of_the_model(tmp_path):
    (path := tmp_path / "t.data").write_text("30, State\n41, Private\n")
    frame = read_file(path, FileOptions(header="none", only=("age", "work")), Notes())
    assert frame.to_dict("list") == {"age": [30, 41], "work": ["State", "Private"]}
    assert list(read_file(path, FileOptions(header="none"), Notes())) == [
        "column 1",
        "column 2",
    ]


@pytest.mark.parametrize("form", FORMATS)
def test_identifiers_come_out_as_they_went_in(read, form):
    ids = [" a b ", "007", "1e5", "NA", "1.50", "true", str(2**64)]
    assert read(ids, form=form, verbatim=("X",)).tolist() == ids


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64()], ids=str)
@pytest.mark.parametrize("verbatim", [(), ("id",)])
def test_a_large_whole_number_beside_a_null_is_exact(tmp_path, kind, verbatim):
    pq.write_table(pa.table({"id": pa.array([None, 2**60 + 1], kind)}), tmp_path / "t.parquet")
    frame = read_file(tmp_path / "t.parquet", FileOptions(verbatim=verbatim), Notes())
    assert frame["id"].tolist()[1] == 2**60 + 1


def test_a_column_that_is_set_aside_takes_no_name_of_the_models(tmp_path):
    (path := tmp_path / "t.data").write_text("A1,30,State\nA2,41,Private\n")
    options = FileOptions(header="none", only=("age", "work"), verbatim=("column 1",))
    assert read_file(path, options, Notes()).iloc[0].to_dict() == {
        "column 1": "A1",
        "age": 30,
        "work": "State",
    }


def test_a_counting_index_in_parquet_is_a_column_of_every_part(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    index = pd.RangeIndex(10, 5010, 2, name="id")
    pd.DataFrame({"x": 1.5}, index).to_parquet(tmp_path / "t.parquet")
    frame = read_file(tmp_path / "t.parquet", FileOptions(verbatim=("id",)), Notes())
    assert frame["id"].tolist() == list(index)


def test_a_point_before_three_digits_is_in_doubt_where_the_model_counts(read):
    with pytest.raises(ValueError, match=r"row 2, column 'x': '1.234'.*--decimal"):
        read(["1.234", "980"], Column("x", "integer"))


def test_a_space_after_every_separator_is_no_part_of_a_label(tmp_path):
    (path := tmp_path / "t.csv").write_text("age, work\n30, State\n41, Private\n")
    options = FileOptions(known={"work": Column("work", "category")})
    assert read_file(path, options, Notes()).work.tolist() == ["State", "Private"]
