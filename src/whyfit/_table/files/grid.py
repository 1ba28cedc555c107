"""A text file or a spreadsheet as numbered rows of text cells."""

import codecs
import csv
import datetime
import importlib
import itertools
import posixpath
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from whyfit._checks import Notes, listing, refuse_options, suggestion
from whyfit._table.files import numerals
from whyfit._table.files.options import FileOptions

Row = tuple[int, list[str]]  # the row's number as an editor shows it, and its cells

_SEPARATORS = (",", ";", "\t", "|")
_LINES_EXAMINED = 200
_XML_CHUNK, _XML_OVERLAP = 1 << 22, 1 << 14
# A formula whose answer is empty text is marked t="str"; any other has a value once calculated.
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_MERGED_DOWN = re.compile(rb'<mergeCell ref="([A-Z]+(\d+):[A-Z]+(?!\2")\d+)"')


def extra(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise ImportError(
            f"This file needs {package}, which whyfit's '{name}' extra has: pip install {package}"
        ) from None


def _marked_encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PK\x03\x04":
        raise ValueError("it is not text. If it is a spreadsheet, end its name in .xlsx.")
    if start in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return "utf-32"
    return "utf-16" if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"


def _lines(path: Path, options: FileOptions) -> Iterator[str]:
    encoding = options.encoding or _marked_encoding(path)
    try:
        with path.open(encoding=encoding, newline="") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line and number == 1:
                    raise UnicodeError
                if "\0" in line:
                    raise ValueError(
                        f"row {number} holds a NUL character. Remove it, or give --encoding."
                    )
                yield line.lstrip("\ufeff")
    except UnicodeError:
        raise ValueError(
            f"it is not {options.encoding or 'UTF-8'} text. Name its encoding, such as --encoding "
            "cp1252 or --encoding utf-16, or save it as CSV UTF-8."
        ) from None
    except LookupError:
        raise ValueError(
            f"--encoding {encoding} is unknown; try utf-8, cp1252 or utf-16."
        ) from None


def separator(path: Path, options: FileOptions) -> str:
    """The one that cuts the most lines into the same number of cells."""
    if options.sep is not None:
        sep = "\t" if options.sep.lower() in ("tab", r"\t") else options.sep
        if len(sep) != 1:
            raise ValueError(f"--sep must be one character, or 'tab'; got {sep!r}.")
        return sep
    lines = list(itertools.islice(filter(str.strip, _lines(path, options)), _LINES_EXAMINED))
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[\r\n]*', lines[0], re.IGNORECASE)):
        return stated[1]
    agreeing = {}
    for sep in _SEPARATORS:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # reading the rows meets it again, and names the row
            for row in csv.reader(lines, delimiter=sep, skipinitialspace=True):
                widths[len(row)] += 1
        several = sum(count for width, count in widths.items() if width > 1)
        agreeing[sep] = (several, max((n for width, n in widths.items() if width > 1), default=0))
    best = [sep for sep in _SEPARATORS if agreeing[sep] == max(agreeing.values())]
    if len(best) > 1 and agreeing[best[0]][0]:
        raise ValueError(f"its cells could be separated by {listing(best)}; say which with --sep.")
    return best[0]


def text_rows(path: Path, sep: str, options: FileOptions) -> Iterator[Row]:
    refuse_options("to a text file", **{"--sheet": options.sheet})
    reader = csv.reader(_lines(path, options), delimiter=sep, skipinitialspace=sep != " ")
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number and _swallows(cells, sep, reader.line_num - number):
                raise csv.Error("a quoted cell swallows the rows after it")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"row {number}: {error}; look there for an unclosed quote.") from None


def _swallows(cells: list[str], sep: str, breaks: int) -> bool:
    """Whether a cell of several lines holds rows of the table. Prose has a space after a comma."""
    if breaks > 1 and any(cell.count(sep) > len(cells) for cell in cells):
        return True
    bare = (cell.count(sep) - cell.count(sep + " ") for cell in cells if len(cell.splitlines()) > 1)
    return max(bare, default=0) >= max(3, len(cells) - 1)


def sheet_rows(path: Path, options: FileOptions, notes: Notes) -> Iterator[Row]:
    refuse_options("to a spreadsheet", **{"--sep": options.sep, "--encoding": options.encoding})
    openpyxl = extra("openpyxl", "excel")
    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheet = _chosen_sheet(book, options.sheet)
            _note_false_gaps(path, sheet.title, notes)
            width = 0
            for number, cells in enumerate(sheet.iter_rows(min_row=1, values_only=True), 1):
                width = max(width, len(cells))  # a sheet does not store a row's last empty cells
                texts = [_as_text(cell, options.decimal) for cell in cells]
                yield number, texts + [""] * (width - len(texts))
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError):  # the last is from broken XML
        raise ValueError("it is not a whole .xlsx file; save it again as .xlsx or CSV.") from None


def _links(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[dict[str, str], str]]:
    """Each relationship of one file in a workbook, and the file that it leads to."""
    folder, name = posixpath.split(part)
    for link in ElementTree.fromstring(archive.read(posixpath.join(folder, f"_rels/{name}.rels"))):
        target = posixpath.join("/", folder, link.attrib["Target"])
        yield link.attrib, posixpath.normpath(target).lstrip("/")


def _sheet_part(archive: zipfile.ZipFile, title: str) -> str:
    book = {link["Type"].split("/")[-1]: to for link, to in _links(archive, "")}["officeDocument"]
    ids = {
        sheet.get("name"): value
        for sheet in ElementTree.fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    return {link["Id"]: to for link, to in _links(archive, book)}[ids[title]]


def _note_false_gaps(path: Path, title: str, notes: Notes) -> None:
    """Cells that look filled in a spreadsheet, and that openpyxl's streaming gives as empty."""
    formula, merged, text = None, None, b""
    with zipfile.ZipFile(path) as archive, archive.open(_sheet_part(archive, title)) as xml:
        while chunk := xml.read(_XML_CHUNK):
            text = text[-_XML_OVERLAP:] + chunk
            formula = formula or (b"<f" in text and _UNCALCULATED.search(text)) or None
            merged = merged or _MERGED_DOWN.search(text)
    if formula:
        notes.add(
            f"Formulas with no saved value, first in cell {formula[1].decode()}, count as missing. "
            "Open the file in a spreadsheet and save it again."
        )
    if merged:
        notes.add(
            f"Merged cells, such as {merged[1].decode()}, have their value in the first row only, "
            "and are missing below it. Unmerge and fill them if every row should have it."
        )


def _chosen_sheet(book: Any, wanted: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some writers state a size that is too small
    if wanted is not None:
        for title, sheet in sheets.items():
            if title.casefold() == wanted.casefold():
                return sheet
        raise ValueError(f"it has no sheet {wanted!r}. {suggestion(wanted, sheets)}")
    tables = [title for title, sheet in sheets.items() if _has_table(sheet)]
    if len(tables) > 1:
        raise ValueError(f"it has the sheets {listing(tables)}; choose one with --sheet.")
    return sheets[tables[0]] if tables else book.worksheets[0]


def _has_table(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=_LINES_EXAMINED, values_only=True)
    return sum(sum(cell is not None for cell in row) > 1 for row in rows) > 1


def _as_text(cell: Any, decimal: str | None) -> str:
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() else numerals.marked(repr(cell))
        return text.replace(".", decimal or ".")
    return "" if cell is None else str(cell)
