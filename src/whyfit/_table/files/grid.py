"""A text file or a workbook as numbered rows of text cells, and Parquet as typed columns."""

import csv
import importlib
import io
import itertools
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from whyfit._checks import listing, refuse_options, suggestion
from whyfit._table.files.cells import UNCALCULATED, as_text
from whyfit._table.files.options import FileOptions

Row = tuple[int, list[str]]  # the row's number as an editor shows it, and its cells
# Row numbers, and named columns that are either a list of texts or a Series that has a type.
Part = tuple[Sequence[int], list[tuple[str, Any]]]

PARQUET = (".parquet", ".pq")
_BYTES_PER_READ = 1 << 18  # unbuffered, Arrow reads a whole row group, however long
HEAD = 200  # rows that show a file's layout
_FORMULA = re.compile(
    rb'(<c r="([A-Z]+)\d+")([^>]*)><f\b(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v>([^<]*)</v>)?</c>'
)


def extra(module: str, name: str) -> Any:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f"This file needs {package}, which whyfit's '{name}' extra has: pip install {package}"
        ) from None


def _lines(path: Path, options: FileOptions, taken: list[str]) -> Iterator[str]:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PK\x03\x04":
        raise ValueError("it is not text. If it is a spreadsheet, end its name in .xlsx.")
    try:
        with path.open(encoding=options.encoding or json.detect_encoding(start), newline="") as f:
            for number, line in enumerate(itertools.chain(f, "\n"), 1):  # shows a last open quote
                if "\0" in line:
                    raise ValueError(f"row {number} holds a NUL. Remove it, or give --encoding.")
                taken.append(line)
                yield line.lstrip("\ufeff")
    except (UnicodeError, LookupError):
        raise ValueError(
            f"it cannot be read as {options.encoding or 'UTF-8'} text. Name its encoding, such as "
            "--encoding cp1252, or save it as CSV UTF-8."
        ) from None


def separator(path: Path, options: FileOptions) -> str:
    """The one that cuts the most rows into the same number of cells, unless two do."""
    csv.field_size_limit(2**31 - 1)
    if options.sep is not None:
        sep = {"tab": "\t", r"\t": "\t", "space": " "}.get(options.sep.lower(), options.sep)
        if len(sep) != 1:
            raise ValueError(f"--sep must be one character, 'tab' or 'space'; got {sep!r}.")
        return sep
    lines = list(itertools.islice(filter(str.strip, _lines(path, options, [])), HEAD))
    fit = {}
    for sep in ",;\t|":
        rows = csv.reader(lines, delimiter=sep, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        fit[sep] = widths.total(), max(widths.values(), default=0)
    best = [sep for sep in fit if fit[sep] == max(fit.values())]
    if len(best) > 1 and fit[best[0]][0]:
        raise ValueError(f"its cells could be separated by {listing(best)}; say which with --sep.")
    return best[0]


def text_rows(path: Path, sep: str, options: FileOptions) -> Iterator[Row]:
    refuse_options("to a text file", **{"--sheet": options.sheet})
    # A space after a separator is layout, unless it is rare and a cell must be kept as it is.
    head = list(itertools.islice(_lines(path, options, []), HEAD))
    spaced = sum(line.count(sep + " ") == line.count(sep) > 0 for line in head) >= len(head) // 2
    spaced |= sep == " " or any(f'{sep} "' in line for line in head)
    exact = not spaced and (options.only or options.known or options.verbatim)
    dialect: dict[str, Any] = {"delimiter": sep, "skipinitialspace": not exact}
    number_cell = re.compile(rf"{re.escape(sep)}-?[\d.]+[{re.escape(sep)}\r\n]")
    number = 1
    taken: list[str] = []
    try:
        for cells in csv.reader(_lines(path, options, taken), **dialect):
            if len(taken) > 1:
                # A stray quote swallows rows: that breaks strict CSV, or leaves records in a cell.
                list(csv.reader(taken, strict=True, **dialect))
                spanning = "".join(cell for cell in cells if len(cell.splitlines()) > 1)
                whole = all(line.count(sep) == len(cells) - 1 for line in taken)
                if whole and number_cell.search(spanning):
                    raise csv.Error
            yield number, cells
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise ValueError(f"row {number}: it has an unclosed quote; close or remove it.") from None


def sheet_rows(path: Path, options: FileOptions) -> Iterator[Row]:
    refuse_options("to a spreadsheet", **{"--sep": options.sep, "--encoding": options.encoding})
    calamine = extra("python_calamine", "excel")
    try:
        source = _with_faults_as_text(path) if zipfile.is_zipfile(path) else path
        with calamine.load_workbook(source) as book:
            merged = path.suffix.lower() != ".ods"  # calamine cannot find them there
            sheet = _chosen_sheet(book, options.sheet, calamine.SheetVisibleEnum.Visible, merged)
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error):
        raise ValueError("it is not a whole workbook, or has a password. Save it again.") from None
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        for row in rows[top + 1 : bottom + 1]:  # a merged cell holds for each of its rows
            row[left : left + 1] = rows[top][left : left + 1]
    return enumerate((list(map(as_text, row)) for row in rows), 1)


def _chosen_sheet(book: Any, wanted: str | None, visible: Any, merged: bool) -> Any:
    titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    if wanted is not None:
        titles = [title for title in book.sheet_names if title.casefold() == wanted.casefold()]
        if not titles:
            raise ValueError(f"it has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
    titles = titles or book.sheet_names
    sheets = [book.get_sheet_by_name(title, load_merged_cells=merged) for title in titles]
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    if len(tables) > 1:
        names = listing(sheet.name for sheet in tables)
        raise ValueError(f"it has the sheets {names}; choose one with --sheet.")
    return tables[0] if tables else max(sheets, key=lambda sheet: sheet.height)


def _with_faults_as_text(path: Path) -> io.BytesIO:
    """calamine gives an error as an empty cell, and an uncalculated formula as that or as 0."""
    marked = io.BytesIO()
    with zipfile.ZipFile(path) as book, zipfile.ZipFile(marked, "w") as copy:
        settings = b"".join(book.read(name) for name in book.namelist() if "workbook.xml" in name)
        stale = re.search(rb'fullCalcOnLoad="(1|true)"|calcOnSave="(0|false)"', settings)
        for name in book.namelist():
            xml = book.read(name)
            if "worksheets/" in name:
                _refuse_sprawl(xml)
                xml = _with_formulas_marked(xml, bool(stale)) if b"<f" in xml else xml
                xml = re.sub(rb' t="e"(?=[^<>]*><)', b' t="str"', xml)
            copy.writestr(name, xml, zipfile.ZIP_DEFLATED, compresslevel=1)
    marked.seek(0)
    return marked


def _with_formulas_marked(xml: bytes, stale: bool) -> bytes:
    """A program that cannot calculate saves no value, or saves 0 and asks for a calculation."""
    calculated = {cell[2] for cell in _FORMULA.finditer(xml) if cell[4] not in (None, b"", b"0")}

    def mark(cell: re.Match[bytes]) -> bytes:
        stand_in = stale and cell[2] not in calculated if cell[4] else b't="str"' not in cell[3]
        return cell[1] + b' t="str"><v>%b</v></c>' % UNCALCULATED.encode() if stand_in else cell[0]

    return _FORMULA.sub(mark, xml)


def _refuse_sprawl(xml: bytes) -> None:
    """calamine holds the whole rectangle around the filled cells, and aborts if it cannot."""
    columns = set(re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>]*(?<!/)><(?!/)', xml)) or {b"Z"}
    far = max(columns, key=lambda letters: (len(letters), letters))
    width = sum((letter - 64) * 26**at for at, letter in enumerate(far[::-1]))
    end = max(xml.rfind(b"</v>"), xml.rfind(b"</is>"))
    last = re.match(rb'<c r="[A-Z]+(\d+)', xml[xml.rfind(b'<c r="', 0, end) :][:20])
    if last and width * int(last[1]) > max(30_000_000, len(xml)):
        raise ValueError(
            f"a sheet has stray cells as far as column {far.decode()} and row {last[1].decode()}; "
            "delete what is outside the table."
        )


def parquet_parts(path: Path, options: FileOptions, size: int) -> Iterator[Part]:
    flags = ("sep", "encoding", "sheet", "header")
    refuse_options("to Parquet", **{f"--{flag}": getattr(options, flag) for flag in flags})
    parquet = extra("pyarrow.parquet", "parquet")

    def nullable(kind: Any) -> Any:
        """Or a whole number beside a null would pass through a float."""
        name = str(kind).replace("uint", "UInt").replace("int", "Int")
        return pd.api.types.pandas_dtype(name) if name.startswith(("Int", "UInt")) else None

    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=_BYTES_PER_READ) as file:
        if not file.metadata.num_rows:
            raise ValueError("the table is empty: it has column names but no rows.")
        first, saved = 1, file.schema_arrow.pandas_metadata or {}
        # pandas saves an evenly spaced index as its ends, which Arrow drops from a part of a file.
        ranges = [i for i in saved.get("index_columns", ()) if isinstance(i, dict) and i["name"]]
        for batch in file.iter_batches(max(1000, size // file.metadata.num_columns)):
            frame = batch.to_pandas(date_as_object=False, types_mapper=nullable)
            for index in ranges:
                whole = pd.RangeIndex(index["start"], index["stop"], index["step"])
                if len(whole) == file.metadata.num_rows:
                    frame.index = whole[first - 1 :][: len(frame)].rename(index["name"])
            frame = frame.reset_index(drop=not any(frame.index.names))
            yield range(first, first + len(frame)), [(str(k), cells) for k, cells in frame.items()]
            first += len(frame)
