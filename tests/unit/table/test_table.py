import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from polars.testing import assert_frame_equal as assert_polars_equal

from whyfit import ReliabilityWarning
from whyfit._checks import Notes
from whyfit._records import saving
from whyfit._table import conform, read_table, read_vector

TEXT = st.sampled_from(["yes", "Yes", "", " a", "বাংলা", "nan", "1"])
MOMENTS = st.datetimes(dt.datetime(1950, 1, 1), dt.datetime(2200, 1, 1))
INT64 = st.integers(-(2**63) + 1, 2**63 - 1)


def gappy(cells):
    return st.none() | cells


PANDAS_COLUMNS = [
    ("float64", st.floats()),
    ("float32", st.floats(width=32)),
    ("Float64", gappy(st.floats(allow_nan=False))),
    ("int8", st.integers(-128, 127)),
    ("int64", INT64),
    ("uint64", st.integers(0, 2**64 - 1)),
    ("Int64", gappy(INT64)),
    ("Int16", gappy(st.integers(-9, 9))),
    ("int32[pyarrow]", gappy(st.integers(-9, 9))),
    ("bool", st.booleans()),
    ("boolean", gappy(st.booleans())),
    ("string", gappy(TEXT)),
    ("str", TEXT),
    (object, gappy(TEXT)),
    (object, gappy(st.booleans())),
    (object, gappy(st.dates(dt.date(1900, 1, 1), dt.date(2200, 1, 1)))),
    (object, gappy(st.decimals(-99, 99, places=2))),
    (object, st.sampled_from(["a", 2, 2.5])),
    (pd.CategoricalDtype(["z", "unused", "a"], ordered=True), gappy(st.sampled_from("za"))),
    (pd.CategoricalDtype([30, 10]), gappy(st.sampled_from([10, 30]))),
    ("datetime64[us]", gappy(MOMENTS)),
    ("datetime64[ns]", gappy(st.integers(0, 2**62).map(pd.Timestamp))),
    ("datetime64[us, Asia/Dhaka]", gappy(MOMENTS.map(lambda t: t.replace(tzinfo=dt.UTC)))),
    ("timedelta64[s]", gappy(st.integers(0, 10**8).map(lambda s: dt.timedelta(seconds=s)))),
]
COLUMNAR_COLUMNS = [
    (pl.Float64, pa.float64(), gappy(st.floats(allow_nan=False))),
    (pl.Float32, pa.float32(), gappy(st.floats(allow_nan=False, width=32))),
    (pl.Int64, pa.int64(), gappy(INT64)),
    (pl.UInt8, pa.uint8(), gappy(st.integers(0, 255))),
    (pl.Boolean, pa.bool_(), gappy(st.booleans())),
    (pl.String, pa.string(), gappy(TEXT)),
    (pl.Categorical, pa.dictionary(pa.int8(), pa.string()), gappy(TEXT)),
    (pl.Enum(["z", "unused", "a"]), pa.large_string(), gappy(st.sampled_from("za"))),
    (pl.Date, pa.date32(), gappy(st.dates(dt.date(1900, 1, 1), dt.date(2200, 1, 1)))),
    (pl.Datetime("us"), pa.timestamp("us"), gappy(MOMENTS)),
    (pl.Datetime("ns", "Asia/Dhaka"), pa.timestamp("ns", "Asia/Dhaka"), gappy(MOMENTS)),
    (pl.Duration("us"), pa.duration("us"), gappy(st.timedeltas(dt.timedelta(0), dt.timedelta(99)))),
    (pl.Decimal(6, 2), pa.decimal128(6, 2), gappy(st.decimals(-99, 99, places=2))),
]


def saved_and_read(table, folder):
    saving.save(table, folder / "table.json")
    return saving.read(folder / "table.json")


@pytest.mark.parametrize(("dtype", "cells"), PANDAS_COLUMNS, ids=lambda x: str(x)[:20])
@given(data=st.data())
def test_pandas_round_trip_is_lossless(dtype, cells, data, tmp_path_factory):
    column = pd.Series(data.draw(st.lists(cells, min_size=1, max_size=5)), dtype=dtype)
    frame = pd.DataFrame({"a": column, 7: 0.5}).set_axis(range(len(column), 0, -1))
    table = read_table(frame)
    assert_frame_equal(table.decode(), frame, check_exact=True)
    assert_frame_equal(conform(frame[[7, "a"]], table.schema, Notes()).decode(), frame)
    assert_frame_equal(saved_and_read(table, tmp_path_factory.getbasetemp()).decode(), frame)


@pytest.mark.parametrize(("polars", "arrow", "cells"), COLUMNAR_COLUMNS, ids=lambda x: str(x)[:20])
@given(data=st.data())
def test_polars_and_arrow_round_trips_are_lossless(polars, arrow, cells, data, tmp_path_factory):
    drawn = data.draw(st.lists(cells, min_size=1, max_size=5))
    folder = tmp_path_factory.getbasetemp()
    frame = pl.DataFrame({"a": pl.Series(drawn, dtype=polars)})
    as_text = {"categorical_as_str": True}  # older polars compares no two Categoricals otherwise
    assert_polars_equal(read_table(frame).decode(), frame, check_exact=True, **as_text)
    assert_polars_equal(saved_and_read(read_table(frame), folder).decode(), frame, **as_text)
    table = pa.table({"a": pa.array(drawn, arrow)})
    assert read_table(table).decode().equals(table)
    assert saved_and_read(read_table(table), folder).decode().equals(table)


@pytest.mark.parametrize(
    "array",
    [
        np.array([[1.5, np.nan], [np.inf, 2]], np.float32),
        np.array([[1, 2], [3, 2**62 + 1]]),
        np.array([[True, False]]),
        np.array([["a", "bb"], ["c", "a"]]),
        np.array([["a", 1, 2.5], [None, 3, 1.0]], object),
    ],
)
def test_numpy_round_trip_is_lossless(array):
    decoded = read_table(array).decode()
    assert decoded.dtype == array.dtype
    np.testing.assert_array_equal(decoded, array)


def test_decoding_never_shares_memory_with_the_input():
    array = np.ones((3, 2))
    table = read_table(array)
    table.decode()[:] = 5
    conform(array, table.schema, Notes()).values[:] = 7
    assert (array == 1).all() and (table.values == 1).all()


LOANS = pd.DataFrame({"age": [30, 41], "owns": pd.Categorical(["yes", "no"], ["yes", "no"])})


@pytest.mark.parametrize(
    "later",
    [
        pd.DataFrame({"extra": [0], "owns": ["no"], "age": [41.0]}),
        pd.DataFrame({"owns": pd.Categorical(["no"], ["no", "maybe"]), "age": [41]}),
        pl.DataFrame({"owns": ["no"], "age": [41]}),
        pa.table({"owns": ["no"], "age": [41]}),
        LOANS.iloc[1],
        {"owns": "no", "age": 41},
        [41, "no"],
        [[41, "no"]],
    ],
    ids=type,
)
def test_later_rows_come_back_as_the_model_was_trained(later):
    decoded = conform(later, read_table(LOANS).schema, Notes()).decode()
    assert_frame_equal(decoded.reset_index(drop=True), LOANS.iloc[[1]].reset_index(drop=True))


def test_an_unseen_level_is_reported_and_passed_on():
    with pytest.warns(ReliabilityWarning, match=r"'owns'.*'Yes' is 'yes'"):
        table = conform({"age": 3, "owns": "Yes"}, read_table(LOANS).schema, Notes())
    assert table.decode()["owns"].tolist() == ["Yes"]
    assert table.schema.columns[1].levels == ("yes", "no", "Yes")


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("cell", [2.5, 1000, np.nan])
def test_an_integer_column_widens_rather_than_truncate(container, cell):
    schema = read_table(container({"n": np.array([1, 2], np.int8)})).schema
    decoded = conform({"n": [cell]}, schema, Notes()).decode()
    np.testing.assert_array_equal(np.asarray(decoded["n"], float), [cell])


def test_float32_reference_data_do_not_round_later_rows():
    schema = read_table(np.ones((2, 2), np.float32)).schema
    assert conform([[0.1, 1.0]], schema, Notes()).decode()[0, 0] == np.float64(0.1)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"Age": 1, "owns": "no"}, "lacks the column 'age'.*'Age'"),
        ({"age": "12 kg", "owns": "no"}, "'age' should hold numbers, but row 0 has '12 kg'"),
        (np.ones((1, 3)), "3 columns, but 2"),
        (LOANS.iloc[:0], "empty"),
        (pd.concat([LOANS, LOANS], axis=1), "more than once"),
    ],
)
def test_rows_that_do_not_match_are_refused(later, message):
    with pytest.raises(ValueError, match=message):
        conform(later, read_table(LOANS).schema, Notes())


def test_dates_as_text_are_taken_only_in_iso_form():
    schema = read_table(pd.DataFrame({"d": pd.to_datetime(["2024-02-01"])})).schema
    cell = conform({"d": "2024-03-01"}, schema, Notes()).values[0, 0]
    assert schema.columns[0].show(cell) == "2024-03-01"
    with pytest.raises(ValueError, match="should hold dates"):
        conform({"d": "01/03/2024"}, schema, Notes())


def test_numbers_can_be_declared_labels():
    table = read_table(pd.DataFrame({"zip": [90210, 10001], "x": 1.0}), categorical=["zip"])
    assert table.schema.columns[0].levels == (10001, 90210)
    assert table.decode()["zip"].dtype == np.int64


def test_levels_of_any_common_type_are_saved(tmp_path):
    frame = pd.DataFrame({"band": pd.cut([1, 5], [0, 2, 9]), "m": [decimal.Decimal("1.5"), None]})
    assert_frame_equal(saved_and_read(read_table(frame), tmp_path).decode(), frame)


def test_a_vector_must_be_whole_and_of_the_right_length():
    assert read_vector(pl.Series(["a", "b"]), 2).tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="each of the 3 rows"):
        read_vector([1, 2], 3)
    with pytest.raises(ValueError, match="missing in 1 row"):
        read_vector([1, None], 2)


def test_a_wide_frame_is_moved_in_blocks_without_loss():
    rng = np.random.default_rng(0)
    kinds = ["int8", "float32", "int64", "uint16"] * 13
    wide = pd.DataFrame({f"c{at}": rng.integers(0, 99, 4).astype(k) for at, k in enumerate(kinds)})
    wide.insert(5, "text", list("abca"))
    schema = read_table(wide).schema
    table = conform(wide, schema, Notes())
    np.testing.assert_array_equal(table.values, read_table(wide).values)
    assert_frame_equal(table.decode(), wide)

    later = wide.assign(c0=[300, 1, 2, 3], c2=[0.5, np.nan, 1, 2])
    assert_frame_equal(conform(later, schema, Notes()).decode(), later, check_dtype=False)
    huge = wide.assign(c2=2**62 + 1)
    assert_frame_equal(conform(huge, schema, Notes()).decode(), huge, check_exact=True)
