"""Files that could be misread without a word: each is read rightly, noted or refused."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from table_files import read_file
from typer.testing import CliRunner

from whyfit._checks import Notes
from whyfit._cli.app import app
from whyfit._table.files import reader, values
from whyfit._table.files.options import FileOptions

rng = np.random.default_rng(0)
SHOPS = pd.DataFrame({"shop": np.repeat(["a", "b", "c"], 20), "w": rng.integers(1, 25, 60)})
SHOPS["x"] = rng.normal(size=60).round(2)
SHOPS["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 60), "D")
SHOPS["y"] = (SHOPS.w + 3 * SHOPS.x + 4 * rng.normal(size=60)).round(1)
LINES = SHOPS.to_csv(index=False).splitlines()


def changed(**columns):
    return SHOPS.assign(**columns).to_csv(index=False)


def read(path, text=None, **options):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    notes = Notes()
    return read_file(path, FileOptions(**options), notes), " ".join(notes)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_settles_the_encoding(tmp_path, encoding):
    frame, _ = read(tmp_path / "t.csv", ("\ufeff" + changed()).encode(encoding))
    assert frame.equals(read(tmp_path / "t.csv", changed())[0])


@pytest.mark.parametrize("space", "\xa0\u2009\u202f")
def test_any_space_groups_thousands(tmp_path, space):
    assert set(read(tmp_path / "t.csv", changed(w=f"1{space}200"))[0].w) == {1200}


def test_odd_numerals():
    assert values.number("--5", ".") is None
    assert values.number("- $5", ".") == -5
    assert values.number("1e9999999%", ".") == np.inf
    assert values.number("1,1%", ",") == 0.011


NOTED = {
    "such as '12 kg'": changed(w="12 kg"),
    "such as '007'": changed(w=["007", *SHOPS.w[1:]]),
    "two-digit years": changed(day="1/15/55"),
    "has the level 'NA'": changed(shop=["NA", "EU", "AS"] * 20),
}
REFUSED = {
    "row 2 is a line of dashes": "\n".join([LINES[0], "----,-,-,---,-", *LINES[1:]]),
    "row 2, column 'x': '1,200'.*--decimal": changed(x=["1,200", *SHOPS.x[1:]]),
    "row 2, column 'x': '1,5' is not a number": changed(x=["1,5", *SHOPS.x[1:]]),
    "row 62 holds the sums": changed() + f",{SHOPS.w.sum()},{SHOPS.x.sum()},,{SHOPS.y.sum()}",
    "row 1 holds data.*--header": "\n".join(LINES[1:]),
    "row 2, column 'shop': '#REF!'": changed(shop=["#REF!", *SHOPS.shop[1:]]),
    "row 2, column 'w': '#DIV/0!'": changed(w=["#DIV/0!"] * 40 + [1] * 20),
    "row 6: .*unclosed quote": "\n".join([*LINES[:5], '"' + LINES[5], 'a"' + LINES[6][1:]]),
    "row 3: .*unclosed quote": "\n".join([*LINES[:2], '"' + "z" * 140_000]),
    "end its name in .xlsx": b"PK\x03\x04\0",
}


@pytest.mark.parametrize("note", NOTED)
def test_a_doubtful_reading_is_noted(tmp_path, note):
    assert note in read(tmp_path / "t.csv", NOTED[note])[1]


@pytest.mark.parametrize("message", REFUSED)
def test_a_broken_file_is_refused(tmp_path, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "t.csv", REFUSED[message])


def test_prose_of_two_lines_is_one_cell(tmp_path):
    frame, notes = read(tmp_path / "t.csv", changed(shop="red, green, blue,\nand, of course, grey"))
    assert (len(frame), notes) == (60, "")


@pytest.mark.parametrize("form", ["%Y/%Y", "%Q"])
def test_a_bad_date_format_names_the_flag(tmp_path, form):
    with pytest.raises(ValueError, match="--date-format"):
        read(tmp_path / "t.csv", changed(), date_format=form)


def test_merged_cells_fill_their_rows_and_a_cut_sheet_is_refused(tmp_path):
    path, cut = tmp_path / "t.xlsx", tmp_path / "cut.xlsx"
    SHOPS.to_excel(path, index=False)
    assert read(path)[1] == ""
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A21")
    book.save(path)
    assert read(path)[0].shop.tolist() == SHOPS.shop.tolist()
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(cut, "w") as out:
        for name in whole.namelist():
            out.writestr(name, whole.read(name)[: 3000 if "sheet1" in name else None])
    with pytest.raises(ValueError, match="not a whole"):
        read(cut)


def test_an_opendocument_sheet_is_read(tmp_path):
    def cell(value):
        kind = "string" if isinstance(value, str) else "float"
        held = f'office:value="{value}"' * (kind == "float")
        opening = f'<table:table-cell office:value-type="{kind}" {held}>'
        return f"{opening}<text:p>{value}</text:p></table:table-cell>"

    table = SHOPS[["shop", "x", "y"]]
    rows = [list(table), *table.to_numpy().tolist()]
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="shops">{body}</table:table>')
    assert read(tmp_path / "t.ods")[0].to_dict("list") == table.to_dict("list")


def with_subtotals(table, by, above=False):
    def total(rows, label):
        return rows[["w", "x", "y"]].sum().to_frame().T.assign(**{by: label})

    parts = [total(table, "Total")]
    for name, rows in table.groupby(by):
        parts += [rows, total(rows, f"{name} Total")][:: -1 if above else 1]
    return pd.concat(parts)[list(table)].to_csv(index=False)


@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("drop", [(), ("shop",)])
@pytest.mark.parametrize("customer", ["Oddbins", "Total Wine"])
def test_subtotals_are_refused_wherever_they_stand(tmp_path, above, drop, customer):
    table = SHOPS.assign(customer=np.where(SHOPS.index == 30, customer, "Majestic"))
    with pytest.raises(ValueError, match=r"row (2|3|23) holds the sums of other rows"):
        read(tmp_path / "t.csv", with_subtotals(table, "shop", above), drop=drop)
    assert len(read(tmp_path / "t.csv", table.to_csv(index=False), drop=drop)[0]) == 60


def test_total_as_an_ordinary_level_is_kept(tmp_path):
    losses = pd.DataFrame({"loss": ["total", "partial"] * 30, "cars": rng.integers(1, 4, 60)})
    frame, notes = read(tmp_path / "t.csv", losses.to_csv(index=False))
    assert (len(frame), notes) == (60, "")


@pytest.mark.parametrize(
    ("last", "rows"),
    [
        ("Total Wine,Leeds,3,7", 61),
        ("Total Wine,,3,", 61),
        ("Mean Fiddler,,3,7", 61),
        ("Total,Paris,3,7", 61),
        ("Total,,3,7", 60),
        ("Average:,,3,7", 60),
    ],
)
def test_a_last_row_named_like_a_total_may_be_a_record(tmp_path, last, rows):
    text = SHOPS.assign(town="York")[["shop", "town", "w", "y"]].to_csv(index=False) + last
    frame, notes = read(tmp_path / "t.csv", text)
    assert len(frame) == rows
    assert ("Left out" in notes) == (rows == 60)


@pytest.fixture(scope="module")
def explain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shops")
    data, model, columns = (folder / name for name in ("t.csv", "m.json", "c.toml"))
    data.write_text(changed())
    CliRunner().invoke(app, ["fit", str(data), "-t", "y", "-o", str(model)])

    def explain(text, *flags, described=""):
        data.write_text(text)
        columns.write_text(described)
        given = [data, "--model", model, "--columns", columns, *flags]
        return CliRunner().invoke(app, ["explain", *map(str, given)])

    return explain


def test_a_model_column_can_be_an_id_in_another_case(explain):
    assert explain(changed(), "--id", "SHOP").stdout.startswith("row,shop,")


def test_explain_refuses_subtotals_whose_label_the_model_does_not_take(explain, monkeypatch):
    monkeypatch.setattr(reader, "_CELLS_PER_PART", 1)
    table = pd.concat([SHOPS] * 40).assign(region=np.repeat(["east", "north", "west"], 800))
    result = explain(with_subtotals(table, "region"))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "row 2 holds the sums" in result.stderr


def test_the_description_may_name_the_target(explain):
    assert explain(changed(), described="[labels]\ny = 'sales'").exit_code == 0
    assert "no column 'q'" in explain(changed(), described="[labels]\nq = 'sales'").stderr


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [*SHOPS.x[1:], np.inf]}, "row 61, column 'x' is infinite"),
        ({"day": 44000}, "row 2, column 'day': '44000' is not a date"),
        ({"shop": [*SHOPS.shop[1:], "z"]}, "not fitted on, first 'z' in row 61"),
    ],
)
def test_explain_names_the_row_of_a_cell_that_the_model_cannot_know(explain, columns, message):
    assert message in explain(changed(**columns)).stderr
