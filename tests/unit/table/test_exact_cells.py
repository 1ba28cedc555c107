"""For any frame of any supported container and dtype, the model gets the cells that were given."""

import datetime as dt
import pickle
import zoneinfo
from decimal import Decimal

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import whyfit as wf
from whyfit._arrays import differs
from whyfit._records import saving
from whyfit._table import read_table

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

NAN, NOW = float("nan"), 1_700_000_000 * 10**9
GAPS = [None, NAN, pd.NA, pd.NaT]
FLOATS = [0.1, -2.5, 1e300, 5e-324, np.inf, 3.0, NAN]
SINGLES = [float(np.float32(0.1)), -2.5, 2.0**100, NAN]
EDGES = [sign * (2**53 + step) for sign in (1, -1) for step in (-1, 0, 1, 2)]
INTEGERS = [0, 7, NOW, NOW + 1, NOW + 2, 2**63 - 1, 2**63 - 2, -(2**63) + 1, *EDGES]
UNSIGNED = [0, 5, 2**64 - 1, 2**64 - 2, 2**63, 2**53 + 1]
TICKS = [
    NOW,
    NOW + 1,
    NOW + 2,
    NOW + 999,
    NOW + 1000,
    NOW + 10**15 + 7,
    -1,
    1,
    0,
    -NOW - 3,
    2**63 - 9,
]
TEXTS = ["a", "A", "", " a", "nan", "None", "1", "বাংলা", "a\0b", "a\0c"]
MOMENTS = [dt.datetime(2024, 3, 31, 1, 30), dt.datetime(9999, 12, 31, 23, 59, 59, 999_999)]
MOMENTS += [dt.datetime(1700, 1, 1, 0, 0, 0, 1), dt.datetime(2024, 10, 27)]
DAYS = [dt.date(2024, 2, 29), dt.date(1, 1, 1), dt.date(9999, 12, 31)]
CENTS = [Decimal(text) for text in ("0.10", "1.50", "-0.29", "1.15", "9999.99", "0.57")]
FINE = [Decimal(f"{whole}.{part:018}") for whole in (1, 10**12) for part in (0, 1, 2, 10**17)]
ZONES = {
    "zoneinfo": zoneinfo.ZoneInfo("Europe/Paris"),
    "dateutil": dateutil.tz.gettz("America/New_York"),
    "dateutil offset": dateutil.tz.tzoffset(None, 7200),
    "dateutil UTC": dateutil.tz.tzutc(),
    "local": dateutil.tz.tzlocal(),
    "offset": dt.timezone(dt.timedelta(hours=5, minutes=45)),
    "named offset": dt.timezone(dt.timedelta(hours=-5), "Head office"),
}
STAMPS, SPANS = [*map(pd.Timestamp, TICKS), None], [*map(pd.Timedelta, TICKS), None]
AWARE = [MOMENTS[0].replace(tzinfo=zone) for zone in ZONES.values()]


def in_pandas(dtype):
    return lambda cells: pd.DataFrame({"a": pd.Series(cells, dtype=dtype)})


def in_zone(zone):
    utc = in_pandas("datetime64[ns, UTC]")
    return lambda cells: utc(cells)["a"].dt.tz_convert(zone).to_frame()


def masked(cells):
    null = np.array([cell is None for cell in cells])
    return pd.DataFrame({"a": pd.arrays.FloatingArray(np.array(cells, float), null)})


def arrow_backed(dtype):
    return lambda cells: pd.DataFrame({"a": pd.arrays.ArrowExtensionArray(pa.array(cells, dtype))})


def in_polars(dtype, through=None):
    return lambda cells: pl.DataFrame({"a": pl.Series(cells, dtype=through or dtype).cast(dtype)})


def in_arrow(dtype, through=None):
    def table(cells):
        halves = (cells[: len(cells) // 2], cells[len(cells) // 2 :])
        parts = [pa.array(half, through or dtype).cast(dtype) for half in halves]
        return pa.table({"a": pa.chunked_array(parts)})

    return table


def in_numpy(dtype):
    return lambda cells: np.array(cells, dtype).reshape(-1, 1)


OBJECTS = {
    "text": TEXTS,
    "alike": [1, 1.0, True, "1", Decimal(1), 0, False, b"1"],
    "numbers": [1, 1.0, 2, 2.5, 2**70 + 1],
    "floats": FLOATS,
    "integers": [*INTEGERS, 10**30 + 1],
    "booleans": [True, False],
    "decimals": [*CENTS, *FINE, Decimal("1.5"), Decimal("NaN")],
    "dates": DAYS,
    "moments": MOMENTS,
    "dates and moments": [*DAYS, *MOMENTS],
    "offsets": AWARE,
    "aware and naive": [*AWARE[:2], MOMENTS[0]],
    "durations": [dt.timedelta(days=2), dt.timedelta(microseconds=1), pd.Timedelta(1)],
    "clock times": [dt.time(9), dt.time(9, 0, 0, 1)],
}
CASES = {f"object {name}": (in_pandas(object), [*pool, *GAPS]) for name, pool in OBJECTS.items()}
CASES |= {f"zone {name}": (in_zone(zone), [*STAMPS[:6], None]) for name, zone in ZONES.items()}
CASES |= {
    f"pandas {dtype}": (in_pandas(dtype), pool)
    for dtype, pool in [
        ("float64", FLOATS),
        ("float32", SINGLES),
        ("int64", INTEGERS),
        ("uint64", UNSIGNED),
        ("Int64", [*INTEGERS, None]),
        ("UInt64", [*UNSIGNED, None]),
        ("Float32", [*SINGLES[:3], None]),
        ("boolean", [True, False, None]),
        ("string[python]", [*TEXTS, None]),
        ("string[pyarrow]", [*TEXTS, None]),
        ("str", TEXTS),
        ("datetime64[ns]", STAMPS),
        ("datetime64[us]", [*MOMENTS, None]),
        ("timedelta64[ns]", SPANS),
        ("period[M]", ["2024-01", "2023-07", None]),
        ("Sparse[int64]", INTEGERS),
        (pd.CategoricalDtype(["z", "unused", "a"], ordered=True), ["z", "a", None]),
        (pd.CategoricalDtype([2**62 + 1, 2**62]), [2**62, 2**62 + 1]),
    ]
}
CASES["pandas Float64"] = (masked, [*FLOATS, None])
for _dtype, _pool in [
    (pa.float64(), FLOATS),
    (pa.float32(), SINGLES),
    (pa.int64(), INTEGERS),
    (pa.uint64(), UNSIGNED),
    (pa.bool_(), [True, False]),
    (pa.large_string(), TEXTS),
    (pa.binary(), [b"", b"\xff"]),
    (pa.date32(), DAYS),
    (pa.timestamp("us"), MOMENTS),
    (pa.timestamp("ns"), TICKS),
    (pa.timestamp("ns", "Asia/Dhaka"), TICKS[:6]),
    (pa.timestamp("s", "+05:45"), [0, 86_399]),
    (pa.duration("ns"), TICKS),
    (pa.decimal128(6, 2), CENTS),
    (pa.decimal128(38, 18), FINE),
    (pa.time64("ns"), [1000, 10**13]),
    (pa.dictionary(pa.int8(), pa.string()), TEXTS),
]:
    CASES[f"Arrow {_dtype}"] = (in_arrow(_dtype), [*_pool, None])
    CASES[f"pandas Arrow {_dtype}"] = (arrow_backed(_dtype), [*_pool, None])
CASES |= {
    f"polars {dtype}": (in_polars(dtype, *through), [*pool, None])
    for dtype, pool, *through in [
        (pl.Float64, FLOATS),
        (pl.Float32, SINGLES),
        (pl.Int64, INTEGERS),
        (pl.UInt64, UNSIGNED),
        (pl.Int128, [*INTEGERS, 10**30 + 1]),
        (pl.Boolean, [True, False]),
        (pl.String, TEXTS),
        (pl.Categorical, TEXTS),
        (pl.Enum(["z", "unused", "a"]), ["z", "a"]),
        (pl.Date, DAYS),
        (pl.Datetime("us"), MOMENTS),
        (pl.Datetime("ns", "Asia/Dhaka"), TICKS[:6], pl.Int64),
        (pl.Duration("ns"), TICKS, pl.Int64),
        (pl.Decimal(6, 2), CENTS),
        (pl.Decimal(38, 18), FINE),
        (pl.Time, [1000, 10**13], pl.Int64),
    ]
}
CASES |= {
    f"NumPy {dtype}": (in_numpy(dtype), pool)
    for dtype, pool in [
        ("float16", [0.1, 2.0, NAN]),
        ("longdouble", [np.longdouble(1) / 3, 1 / 3, NAN]),
        ("int64", INTEGERS),
        ("uint64", UNSIGNED),
        ("U", TEXTS),
        ("M8[ns]", [*TICKS, "NaT"]),
        ("m8[ns]", [*TICKS, "NaT"]),
        ("O", [*OBJECTS["alike"], *GAPS]),
    ]
}
ROUNDED = ("object offsets", "NumPy longdouble")  # as labels: equal instants, and 64 bits


def spelled(table):
    """Each cell, as a text that tells any two apart which a model could."""
    if isinstance(table, np.ndarray):
        return list(map(repr, table[:, 0]))
    column = table["a"]
    if isinstance(column, pd.Series) and isinstance(column.dtype, pd.ArrowDtype):
        column = pa.array(column.array)
    if isinstance(column, pd.Series):
        return list(map(repr, column.tolist()))
    if isinstance(column, pl.Series):
        return list(map(repr, column.to_physical() if column.dtype.is_temporal() else column))
    return list(
        map(
            repr,
            column.cast(pa.int64()).to_pylist()
            if "[ns" in str(column.type)
            else column.to_pylist(),
        )
    )


def valued(table):
    """Like `spelled`, but blind to the class of a time or a zone, and to a Decimal's zeros."""
    if not isinstance(table, pd.DataFrame) or isinstance(table["a"].dtype, pd.ArrowDtype):
        return spelled(table)

    def value(cell):
        if pd.isna(cell) or isinstance(cell, bool | int | float):
            return repr(cell)
        return (cell, cell.utcoffset()) if isinstance(cell, dt.datetime) else cell

    return list(map(value, table["a"].tolist()))


def dtype_of(table):
    if isinstance(table, np.ndarray):
        return table.dtype.kind if table.dtype.kind == "U" else table.dtype
    return table["a"].type if isinstance(table, pa.Table) else table["a"].dtype


def recorder(seen):
    def model(rows):
        seen.append(rows)
        return np.zeros(len(rows))

    return model


def received(reference, table, **options):
    seen = []
    wf.Predictor(recorder(seen), reference, **options).predict(table)
    return seen[-1]


def draws(name, count=3):
    make, pool = CASES[name]
    rng = np.random.default_rng(0)
    picks = (rng.integers(len(pool), size=rng.integers(1, 9)) for _ in range(count))
    return [make(pool), *(make([pool[at] for at in pick]) for pick in picks)]


@pytest.mark.parametrize("name", CASES)
def test_the_model_receives_the_cells_of_the_reference(name):
    for table in draws(name):
        got = received(table, table)
        assert (spelled(got), dtype_of(got)) == (spelled(table), dtype_of(table))
        if name not in ROUNDED:
            got = received(table, table, categorical=[0])
            assert (valued(got), dtype_of(got)) == (valued(table), dtype_of(table))


@pytest.mark.parametrize("name", CASES)
def test_later_rows_and_the_reference_both_reach_the_model_unchanged(name):
    make, pool = CASES[name]
    # An object column takes on the types of the reference, so that has some of each.
    reference = make(pool[:2] + pool[-5:-4] if name.startswith("object") else pool[::2])
    later, seen = make(pool), []
    wf.shapley(wf.Predictor(recorder(seen), reference), later, method="exact")
    assert spelled(received(reference, later)) == spelled(later)
    assert {cell for rows in seen for cell in spelled(rows)} == {
        *spelled(reference),
        *spelled(later),
    }


@pytest.mark.parametrize("name", [name for name in CASES if name != "NumPy longdouble"])
def test_cells_survive_saving_and_pickling(name, tmp_path):
    for table in draws(name, 1):
        saving.save(read_table(table).trimmed(), tmp_path / "table.json")
        again = pickle.loads(pickle.dumps(read_table(table).trimmed()))
        assert valued(again.decode()) == valued(table)
        assert valued(saving.read(tmp_path / "table.json").decode()) == valued(table)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pl.DataFrame({"a": pl.Series([1, 2]).cast(pl.Time)}), "finer than a microsecond"),
        (in_arrow(pa.time64("ns"))([1, 2]), "finer than a microsecond"),
        (arrow_backed(pa.time64("ns"))([1, 2]), "finer than a microsecond"),
    ],
)
def test_cells_that_cannot_be_passed_on_are_refused(table, cause):
    with pytest.raises(TypeError, match=cause):
        received(table, table)


@pytest.mark.parametrize(
    ("reference", "later"),
    [
        (in_pandas(object)(["x", None]), in_pandas(object)(["x", NAN, pd.NA])),
        (in_pandas(object)(["x", "y"]), in_pandas(object)(["x", None])),
        (in_polars(pl.Float64)([1.0, NAN]), in_polars(pl.Float64)([None, NAN])),
        (in_pandas("M8[s]")(MOMENTS[:1]), in_pandas("M8[ns]")([NOW + 1])),
        (in_polars(pl.Datetime("ms"))(MOMENTS[:1]), in_polars(pl.Datetime("us"))(MOMENTS[2:])),
        (in_polars(pl.Float32)([1.0]), in_polars(pl.Float64)([0.1])),
        (in_arrow(pa.float32())([1.0]), in_arrow(pa.float64())([0.1])),
        (in_pandas("int64")([1]), in_pandas("int64")([NOW + 1])),
    ],
)
def test_later_rows_are_not_rounded_or_respelled_to_suit_the_reference(reference, later):
    assert spelled(received(reference, later)) == spelled(later)


def test_none_in_a_mapping_stands_for_the_columns_own_gap():
    reference = in_pandas(object)(["x", NAN])
    assert spelled(received(reference, {"a": [None, "x"]})) == ["nan", "'x'"]


@pytest.mark.parametrize("method", ["exact", "kernel", "permutation"])
def test_shapley_values_tell_two_gaps_apart_as_the_model_does(method):
    X = pd.DataFrame({"a": pd.Series([None, NAN], dtype=object), "b": [0.0, 1.0]})
    p = wf.Predictor(lambda rows: rows["b"] + 4 * rows["a"].map(lambda cell: cell is None), X)
    assert_allclose(wf.shapley(p, X, method=method).values, [[2, -0.5], [-2, 0.5]])
    assert_allclose(wf.shapley(p, X[1:], method=method, background=X[:1]).values, [[-4, 1]])


def test_a_gap_differs_from_one_that_is_spelled_otherwise():
    cells = read_table(in_pandas(object)([None, NAN, None])).values[:, 0]
    assert differs(cells, cells[:1]).tolist() == [False, True, False]


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ns]", "int64"])
def test_nanoseconds_remain_an_amount(dtype):
    elapsed = np.random.default_rng(0).integers(10**15, size=200)
    X = pd.DataFrame({"a": (NOW + elapsed).astype(dtype)})
    p = wf.Predictor(lambda rows: (rows["a"].to_numpy().view(np.int64) - NOW) / 1e14, X[:150])
    effect = wf.partial_dependence(p, "a", grid=5)
    assert np.isin(effect.grid, X["a"]).all() and (np.diff(effect.values) > 1).all()
    assert_allclose(wf.surrogate(p, kind="linear").predict(X[150:]), elapsed[150:] / 1e14, 1e-6)
