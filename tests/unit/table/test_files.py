import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from table_files import read_file, reading

from whyfit._checks import Notes
from whyfit._table.files import reader, values
from whyfit._table.files.options import FileOptions

CLEAN = """amount,rate,town,opened,active
2060,0.25,Leeds,2024-01-15,true
12260,0.5,São Paulo,2024-02-03,false
,0.125,York,2023-12-30,true
-415,0.75,,2022-07-04,true
1500,0.1,Leeds,,false
"""
EXPECTED = pd.DataFrame(
    {
        "amount": [2060, 12260, np.nan, -415, 1500],
        "rate": [0.25, 0.5, 0.125, 0.75, 0.1],
        "town": pd.Categorical(["Leeds", "São Paulo", "York", None, "Leeds"]),
        "opened": np.array(
            ["2024-01-15", "2024-02-03", "2023-12-30", "2022-07-04", "NaT"], "M8[us]"
        ),
        "active": [True, False, True, True, False],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(text, notes=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        frame = read_file(path, FileOptions(**options), notes or Notes())
        return frame.reset_index(drop=True)

    return read


def swapped(*pairs, text=CLEAN):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def with_dates(spelling):
    days = EXPECTED["opened"].dropna()
    return swapped(*((f"{day:%Y-%m-%d}", f'"{day:{spelling}}"') for day in days))


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": swapped((",", ";")),
    "decimal commas": swapped((",", ";"), ("0.", "0,")),
    "decimal commas and grouping": swapped(
        (",", ";"), ("0.", "0,"), ("2060", "2.060"), ("12260", "12.260"), ("1500", "1.500")
    ),
    "grouped thousands": swapped(("2060", '"2,060"'), ("12260", '"12,260"'), ("1500", '"1,500"')),
    "tabs": swapped((",", "\t")),
    "stated separator": "sep=|\n" + swapped((",", "|")),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": swapped(("\n", "\r\n")),
    "cr": swapped(("\n", "\r")),
    "blank rows": "\n" + swapped(("\n", "\n\n,,,,\n")),
    "padded": swapped((",", " ,  ")),
    "gap spellings": swapped(("\n,", "\nN/A,"), ("Leeds,,", "Leeds,null,")),
    "dashes for gaps": swapped(("\n,", "\n-,"), ("Leeds,,", "Leeds,-,")),
    "padded quotes": swapped(("York", ' "York" ')),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "title": "Accounts, 2024\n\n" + CLEAN,
    "wide title": "Exported,by,finance,,\n" + CLEAN,
    "totals": CLEAN + "Total,1.725,,,\n",
    "footnote": CLEAN + "\nSource: the ledger\n",
    "repeated header": swapped(("\n-415", "\namount,rate,town,opened,active\n-415")),
    "margin column": "," + swapped(("\n", ",\n,")),
    "letter case": swapped(("true", "TRUE")),
    "full-width digits": swapped(("0.25", "０．２５"), ("-415", "－４１５")),
    "accounting minus": swapped(("-415", "(415)")),
    "percent": swapped(
        ("0.25", "25%"), ("0.5", "50%"), ("0.125", "12.5%"), ("0.75", "75%"), ("0.1,", "10%,")
    ),
    "day first": with_dates("%d/%m/%Y"),
    "month first": with_dates("%m/%d/%y"),
    "dotted dates": with_dates("%d.%m.%Y"),
    "named months": with_dates("%b %d, %Y"),
    "dates with times": with_dates("%d/%m/%Y %H:%M"),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_file_as_people_save_it_gives_the_clean_table(read, text):
    assert_frame_equal(read(text), EXPECTED, check_exact=True)


@pytest.mark.parametrize("cell", ['"1,200"', "12 kg", "#DIV/0!", "$5", "5%", "1.2.3", "true"])
def test_a_stray_cell_among_numbers_is_named(read, cell):
    with pytest.raises(ValueError, match="row 5, column 'amount'") as caught:
        read(swapped(("-415", cell)))
    assert cell.strip('"') in str(caught.value)


@pytest.mark.parametrize(
    ("text", "flag", "option", "first"),
    [
        ("a;b\n1.234;x\n2.500;y\n", "--decimal", {"decimal": ","}, 1234),
        ('a,b\n"1,234",x\n"2,500",y\n', "--decimal", {"decimal": ","}, 1.234),
        (
            "a,b\n01/02/2024,x\n03/04/2024,y\n",
            "--date-format",
            {"date_format": "%d/%m/%Y"},
            pd.Timestamp("2024-02-01"),
        ),
        ("a;b,c\n1;2,5\n3;4,5\n", "--sep", {"sep": ";"}, 1),
        ("a,b\né,1\nè,2\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, "é"),
        ("1,x\n2,y\n", "--header", {"header": "a, b"}, 1),
        ("a b\n1 x\n2 y\n", "--sep", {"sep": "space"}, 1),
        ("a,b\n1,x\n2,x\n3+,y\n", "--categorical", {"categorical": ("A",)}, "1"),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(read, text, flag, option, first):
    with pytest.raises(ValueError, match=flag):
        read(text)
    assert read(text, **option)["a"][0] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "where the column names should be"),
        ("a,b\n1,x\n2,y\0\n", "row 3 holds a NUL"),
        ("a,a\n1,2\n", "'a' twice"),
        ("a,b\n1,x\n2,x,y\n3,z\n", "row 3 has more cells"),
        ('a,b\n1,"x\n2,y\n3,y\n4,y\n5,z\n', "row 2.*unclosed quote"),
        (swapped(("2022-07-04", "2022-13-45")), "row 5, column 'opened'"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_words_that_could_be_gaps_stay_levels_and_codes_keep_their_zeros(read):
    frame = read("veneer,zip,area\nNone,01234,1\nStone,90210,\n")
    assert frame["veneer"].tolist() == ["None", "Stone"]
    assert frame["zip"].tolist() == ["01234", "90210"]


def test_what_is_left_out_is_reported(read):
    notes = Notes()
    read("Title\n" + CLEAN + "Total,1,,,\n", notes)
    assert list(notes) == [
        "Skipped the title: the column names were taken from row 2.",
        "Left out row 8, a totals row ('Total').",
    ]


@given(st.floats(allow_nan=False))
def test_a_float_is_read_to_the_last_digit(number):
    assert values.number(repr(number), ".") == number
    assert values.number(repr(number).replace(".", ","), ",") == number
    assert values.number(f"{number:,}", ".") == number


def test_spreadsheets_and_parquet_give_the_same_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Accounts"])
    book.active.append(list(EXPECTED))
    for row in EXPECTED.astype(object).where(EXPECTED.notna(), None).itertuples(index=False):
        book.active.append(list(row))
    book.save(tmp_path / "t.xlsx")
    EXPECTED.astype({"town": object}).to_parquet(tmp_path / "t.parquet")
    for name in ("t.xlsx", "t.parquet"):
        frame = read_file(tmp_path / name, FileOptions(), Notes())
        assert_frame_equal(frame.reset_index(drop=True), EXPECTED)

    other = book.create_sheet("Other")
    for row in (["x", "when"], [1.234, dt.date(2020, 1, 2)]):
        other.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="--sheet"):
        read_file(tmp_path / "t.xlsx", FileOptions(), Notes())
    frame = read_file(tmp_path / "t.xlsx", FileOptions(sheet="other"), Notes())
    assert frame["x"].tolist() == [1.234]


def test_a_spreadsheets_numbers_among_labels_keep_their_spelling_and_are_noted(tmp_path):
    cells = [1.234, 2.345, 1.5, "0.7-", "3.1-", "2.2-"]
    pd.DataFrame({"n": range(6), "rate": cells}).to_excel(tmp_path / "t.xlsx", index=False)
    frame = read_file(tmp_path / "t.xlsx", FileOptions(), notes := Notes())
    assert frame["rate"].tolist() == [str(cell) for cell in cells]
    assert "'rate' was read as labels, because of cells such as '0.7-'" in " ".join(notes)


def test_a_long_row_group_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 10_000)
    path, cells = tmp_path / "t.parquet", np.random.default_rng(0).random(2_000_000)
    pd.DataFrame({"x": cells}).to_parquet(path, row_group_size=len(cells))
    before, parts = (
        pyarrow.total_allocated_bytes(),
        reading(path, FileOptions(), Notes()),
    )
    assert max(pyarrow.total_allocated_bytes() for _ in parts) - before < cells.nbytes / 2


def test_streaming_gives_the_rows_of_reading_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    rows = "".join(f"{at};{at},5\n" for at in range(3005))
    (tmp_path / "t.csv").write_text("a;b\n" + rows + "Total;9\n")
    parts = list(reading(tmp_path / "t.csv", FileOptions(), Notes()))
    assert len(parts) == 3
    assert pd.concat(parts)["b"].tolist() == [at + 0.5 for at in range(3005)]


@pytest.mark.parametrize(("held", "passes"), [(10**6, 1), (0, 4)])
def test_a_file_is_parsed_once_unless_it_is_too_large_to_hold(read, monkeypatch, held, passes):
    parsed, parse = [], reader.grid.text_rows
    monkeypatch.setattr(reader, "_MOST_BYTES_HELD", held)
    monkeypatch.setattr(reader.grid, "text_rows", lambda *a: parsed.append(a) or parse(*a))
    assert_frame_equal(read(CLEAN), EXPECTED, check_exact=True)
    assert len(parsed) == passes
