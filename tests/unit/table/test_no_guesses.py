"""The reader changes no value and drops no record on a guess, wherever in the file it stands."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from table_files import read_file, reading

from whyfit._checks import Notes
from whyfit._table.files import reader
from whyfit._table.files.options import FileOptions

ORDERS = "order,shop,price,weight\n" + "".join(
    f"A{at},{'north' if at % 3 else 'south'},{at * 7 % 90},{at % 9}.5\n" for at in range(30)
)


@pytest.fixture
def read(tmp_path):
    def read(source, **options):
        path = source
        if isinstance(source, list):
            source = pd.DataFrame({"n": range(len(source)), "x": source}).to_csv(index=False)
        if isinstance(source, str):
            (path := tmp_path / "t.csv").write_text(source, encoding="utf-8")
        return read_file(path, FileOptions(**options), Notes())

    return read


@pytest.mark.parametrize(
    "cells",
    [
        ["ZA", "NA", "BW"],
        ["Europe", "NA", None],
        ["Europe", "NA", "Asia"],
        ["basic", "none", None],
        ["yes", "N/A", None],
        ["wild", "null", "NA"],
        ["+", "-", "?"],
        ["K", "Na", "Ca"],
        ["true", "false", "none"],
        ["none", "missing", None],
        ["12345678901234567", "12345678901234568", None],
        [*map(str, range(100, 130)), *(f"PC {at}" for at in range(12))],
    ],
    ids=lambda cells: str(cells[:3]),
)
def test_labels_stay_as_they_are_written(read, cells):
    got = read(cells * 3).x
    assert [None if pd.isna(cell) else cell for cell in got] == cells * 3


def test_a_mark_for_a_gap_among_classes_is_refused_until_it_is_confirmed(read):
    cells = ["good", "NA", "bad"]
    with pytest.raises(ValueError, match=r"'NA' could be a class or a gap.*--categorical 'x'"):
        read(cells, target="X")
    assert read(cells, target="X", categorical=("x",)).x.tolist() == cells


@pytest.mark.parametrize("pair", [("m", "M"), ("AAA", "Aaa"), ("Polish", "polish")])
@pytest.mark.parametrize("rare", [1, 15])
def test_levels_that_differ_in_case_are_refused_until_they_are_confirmed(read, pair, rare):
    cells = [pair[0]] * 20 + [pair[1]] * rare
    with pytest.raises(ValueError, match=f"row 22, column 'x': '{pair[1]}'.*'{pair[0]}'"):
        read(cells)
    assert read(cells, categorical=("x",)).x.tolist() == cells


def test_yes_and_no_are_the_same_in_any_case(read):
    assert set(read(["Yes"] * 20 + ["yes "] * 15 + ["No", "No", "NO"]).x) == {"Yes", "No"}


@pytest.mark.parametrize(
    ("ending", "rows"),
    [
        ("A30,,,", 31),
        ("Ann Mary Lee,,,", 31),
        ("#1043,,,", 31),
        ("\nA30,,,", 31),
        ("Source: the ledger,,,", 30),
        ("(30 rows)", 30),
    ],
)
def test_a_last_row_with_one_cell_is_a_record_unless_it_is_plainly_a_footnote(read, ending, rows):
    assert len(read(ORDERS + ending)) == rows


@pytest.mark.parametrize("ending", ["Ann Mary Lee", "\nMade by finance,,,\nAll in euros,,,"])
def test_a_sentence_that_is_set_apart_from_the_table_is_refused(read, ending):
    with pytest.raises(ValueError, match=r"row 3[24] has only.*delete it"):
        read(ORDERS + ending)


def test_a_late_date_that_could_have_either_order_is_refused(read):
    days = [*DAYS[:1000].strftime("%d/%m/%Y %H:%M"), "01/02/2020 00:00"]
    with pytest.raises(ValueError, match=r"row 1002, column 'x'.*--date-format"):
        read(days)


@pytest.mark.parametrize("units", ["(code),(name),(000),-", ",,$,-", "text,,EUR,kg", ",,,[kg]"])
def test_a_row_of_units_is_refused_even_if_its_columns_are_not_read(read, units):
    with pytest.raises(ValueError, match="row 2 holds units"):
        read(ORDERS.replace("\n", f"\n{units}\n", 1), only=("shop",))


@pytest.mark.parametrize("first", ["A,,,", "A,south,-,NA", "(new),south,(415),"])
def test_a_first_record_with_gaps_is_no_row_of_units(read, first):
    assert len(read(ORDERS.replace("\n", f"\n{first}\n", 1))) == 31


@pytest.mark.parametrize(
    "text",
    [
        ORDERS.partition("\n")[2],
        "B,east,?,NA\n" + ORDERS.partition("\n")[2],
        "red,small\nblue,large\nred,large\nblue,small\n",
        "1,2,3\n2,2,1\n1,3,3\n",
    ],
    ids=["numbers", "gaps", "words", "counting"],
)
def test_a_first_record_is_not_taken_for_the_names(read, text):
    with pytest.raises(ValueError, match=r"row 1 holds data.*--header"):
        read(text)
    assert len(read(text, header="none")) == len(text.splitlines())


@pytest.mark.parametrize(
    ("names", "options"),
    [("land,2019,2020,2021", {}), (",0,1,2", {}), ("land,400.5,401.7,403", {"target": "land"})],
)
def test_numbers_can_be_names(read, names, options):
    assert len(read(names + "\nFR,5.5,6,7\nDE,8.5,9,4\n", **options)) == 2


def test_names_that_are_given_and_also_in_the_file_are_no_record(read):
    assert read("2,7\n1,4\n3,5\n", header="2,7").to_dict("list") == {"2": [1, 3], "7": [4, 5]}


@pytest.mark.parametrize("at", [0, 3])
@pytest.mark.parametrize(
    "remark",
    ["Flat 2,Mill House,Mill Lane,Exton\nEX1 1AA", 'a, b\n"c", d\ne', "x," * 70_000 + "x"],
    ids=["address", "prose", "long"],
)
def test_any_valid_quoted_cell_is_read(read, remark, at):
    frame = pd.DataFrame({"a": range(9), "b": 1.5, "c": "x"})
    frame.insert(at, "remark", ["fine"] * 4 + [remark] + ["fine"] * 4)
    assert read(frame.to_csv(index=False)).remark.tolist() == frame.remark.tolist()


def test_a_stray_quote_that_a_later_one_closes_is_refused(read):
    with pytest.raises(ValueError, match=r"row 4: .*unclosed quote"):
        read(ORDERS.replace("A2,", 'A2,"').replace("A9,south", 'A9,"south, far"'))


def test_a_repeated_column_is_read_once_if_it_is_the_same(read):
    assert list(read("a,b,a\n1,x,1\n2,y,2\n")) == ["a", "b"]


DAYS = pd.date_range("2020-01-01", periods=3000, freq="min")


@pytest.mark.parametrize(
    ("early", "late", "first"),
    [
        ([""] * 3000, "words", None),
        ([f"{at}" for at in range(10_000, 13_000)], "01234", "10000"),
        ([f"1,{at % 1000:03}" for at in range(3000)], "0,125", 1.0),
        ([f"{at}" for at in range(3000)], "2,5", 0.0),
        ([f"{at}" for at in range(3000)], "", 0.0),
        ([f"{at}.0" for at in range(3000)], "7.5", 0.0),
        (list(DAYS.strftime("%d/%m/%Y %H:%M")), "01/13/2020 00:00", DAYS[0]),
        (["true", "false"] * 1500, "maybe", "true"),
    ],
    ids=["empty", "postcodes", "commas", "decimals", "gap", "fraction", "months", "booleans"],
)
def test_a_late_row_types_a_column_as_the_first_would(tmp_path, monkeypatch, early, late, first):
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    path = tmp_path / "t.csv"
    pd.DataFrame({"n": 1, "x": [*early, late, early[-1]]}).to_csv(path, index=False)
    parts = [part.x for part in reading(path, FileOptions(), Notes())]
    assert len(parts) > 1
    assert len({str(part.dtype) for part in parts}) == 1
    assert pd.isna(parts[0].iloc[0]) if first is None else parts[0].iloc[0] == first


def workbook(path, write, library="xlsxwriter"):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        for at in range(1, 6):
            sheet.write_row(at, 0, [at, at + 0.125])
        write(sheet)
    if library == "openpyxl":  # it saves a formula with no value, where XlsxWriter saves 0
        openpyxl.load_workbook(path).save(path)
    return path


@pytest.mark.parametrize("library", ["xlsxwriter", "openpyxl"])
def test_a_formula_that_was_never_calculated_is_refused_if_it_is_read(tmp_path, read, library):
    path = workbook(tmp_path / "t.xlsx", lambda sheet: sheet.write("B4", "=A4*2"), library)
    with pytest.raises(ValueError, match="row 4, column 'b' is a formula"):
        read(path)
    assert read(path, only=("a",)).a.tolist() == [1, 2, 3, 4, 5]


def test_a_formulas_saved_values_are_read_even_if_one_is_zero(tmp_path, read):
    def write(sheet):
        for at in range(1, 6):
            sheet.write_formula(at, 1, f"=A{at + 1}-3", None, at - 3)

    assert read(workbook(tmp_path / "t.xlsx", write)).b.tolist() == [-2, -1, 0, 1, 2]


def test_a_spreadsheets_error_is_not_a_gap(tmp_path, read):
    path = workbook(tmp_path / "t.xlsx", lambda s: s.write_formula("B4", "=1/0", None, "#DIV/0!"))
    with pytest.raises(ValueError, match="row 4, column 'b': '#DIV/0!'"):
        read(path)


def test_a_stored_number_has_no_thousands_separator(tmp_path, read):
    path = workbook(tmp_path / "t.xlsx", lambda sheet: sheet.write("B2", "1,5"))
    np.testing.assert_array_equal(read(path).b, [1.5, 2.125, 3.125, 4.125, 5.125])


def test_a_filled_cell_in_the_far_corner_is_refused(tmp_path, read):
    path = workbook(tmp_path / "t.xlsx", lambda sheet: sheet.write("XFD1048576", "x"))
    with pytest.raises(ValueError, match="column XFD and row 1048576"):
        read(path)


def test_a_last_record_rated_average_is_kept_wherever_a_part_ends(read, monkeypatch):
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    ratings = ["Average"] * 900 + ["Good"] * 110 + ["Average"]
    assert len(read("rating,score\n" + "".join(f"{rating},3\n" for rating in ratings))) == 1011


@pytest.mark.parametrize(
    ("codes", "number"),
    [(("1", "01"), 1), (("1.1", "1.10"), 1.1), (("0", "00"), 0), (("2,5", "2,50"), 2.5)],
)
def test_codes_that_would_become_one_number_are_refused_until_a_flag_decides(
    read, monkeypatch, codes, number
):
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    cells = [codes[0], *(f"{at % 400}" for at in range(2500)), codes[1]]
    with pytest.raises(ValueError, match=f"row 2503, column 'x': '{codes[1]}'.*--categorical"):
        read(cells)
    assert read(cells, categorical=("x",)).x.tolist() == cells
    assert read(cells, decimal="," if "," in codes[0] else ".").x.iloc[-1] == number


@pytest.mark.parametrize(
    "cells", [["01", "02", "10"], ["1.10", "1.20", "1.25"], ["0", "0.00", "1", "1.0", "2.5"]]
)
def test_numbers_with_no_twin_that_could_be_a_code_stay_numbers(read, cells):
    assert read(cells).x.tolist() == list(map(float, cells))
