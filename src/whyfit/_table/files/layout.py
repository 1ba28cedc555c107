"""Where the table is among a file's rows: below any title, and above any summary or footnote."""

import itertools
import re
import statistics
from collections.abc import Iterable, Iterator

from whyfit._checks import Notes, counted, listing
from whyfit._table.files import values
from whyfit._table.files.cells import TYPED_GAPS, loosely, tidy
from whyfit._table.files.grid import HEAD, Part, Row
from whyfit._table.files.options import FileOptions
from whyfit._table.files.totals import TOTAL

_TAIL = 1000  # rows held back, so that a footer can be compared with them
_BRACKETED = re.compile(r"[(\[](\D.*|0+)[)\]]")
_FOOTNOTE = re.compile(r"(?i)(sources?|notes?):.*|(#|\*.*) .*|```|\(\d+ rows?.*\)|\x1a")
_SUMMARY = re.compile(rf"(?i)({TOTAL}|average|mean):?")


def same_column(wanted: str, names: Iterable[str]) -> str | None:
    """The name as it is, or else the one name that differs only in letter case or spacing."""
    if wanted in (names := names if isinstance(names, dict) else list(names)):
        return wanted
    key = loosely(wanted.replace("_", " "))
    matches = [name for name in names if loosely(name.replace("_", " ")) == key]
    return matches[0] if len(matches) == 1 else None


def parts(rows: Iterator[Row], size: int, options: FileOptions, notes: Notes) -> Iterator[Part]:
    """The table in parts of about `size` cells."""
    rows = (row for row in rows if "".join(row[1]).strip())
    head = list(itertools.islice(rows, HEAD))
    if head and re.fullmatch(r"(?i)sep=.?", "".join(head[0][1]).strip()):
        del head[0]
    if not head:
        raise ValueError("it is empty. It needs a row of column names, and rows of data below it.")
    if options.header is None:
        header, head = _found_header(head, options, notes)
    else:
        header = _given_header(options.header, head, options)
    used = {at for _, cells in head for at in _filled(cells)}
    names = {at: name or f"column {at + 1}" for at, name in enumerate(header) if name or at in used}
    records = _records(itertools.chain(head, rows), header, names, notes)
    length, block = max(1000, size // len(names)), list(itertools.islice(records, _TAIL))
    if not block:
        raise ValueError("the table is empty: it has column names but no rows.")
    short, last, width = 0, max(names), len(header)
    while block:
        block += itertools.islice(records, length)
        ended = len(block) < length + _TAIL
        while ended and len(block) > 1 and _is_footer(block, len(names), notes):
            block.pop()
        numbers = [number for number, _ in block[: None if ended else length]]
        cells: list[str] = []  # row after row, so that a column is a slice
        for number, row in block[: len(numbers)]:
            if len(row) != width:
                short = short or number * (len(row) <= last)
                row = (row + [""] * width)[:width]
            cells += row
        del block[: len(numbers)]
        run = range(numbers[0], numbers[-1] + 1)
        columns = [(name, cells[at::width]) for at, name in names.items()]
        yield run if len(run) == len(numbers) else numbers, columns
        del cells, columns
    if short:
        notes.add(f"Rows that end early, first row {short}, lack their last cells.")


def _filled(cells: list[str]) -> list[int]:
    return [at for at, cell in enumerate(cells) if cell.strip()]


def _is_value(cell: str) -> bool:
    text = tidy(cell)
    value = values.is_number(text) or values.DATE.fullmatch(text)
    return bool(value) and not _BRACKETED.fullmatch(text)


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in TYPED_GAPS and not _is_value(cell)


def _given_header(given: str, head: list[Row], options: FileOptions) -> list[str]:
    width = max(_filled(cells)[-1] + 1 for _, cells in head)
    if given.lower() == "none":
        names = [f"column {at + 1}" for at in range(width)]
        others = [*options.drop, *options.verbatim, options.target or ""]
        free = [name for name in names if not same_column(name, others)]
        taken = dict(zip(free, options.only, strict=False))
        by_model = len(free) == len(options.only) and not set(options.only) & set(names)
        return [taken.get(name, name) for name in names] if by_model else names
    names = [tidy(name) for name in given.split(",")]
    if not width <= len(names) <= max(len(cells) for _, cells in head):
        raise ValueError(
            f"--header has {counted(len(names), 'name')} for {counted(width, 'column')}. Name "
            "each, with commas between; if the columns are cut wrongly, give --sep."
        )
    return names


def _found_header(
    head: list[Row], options: FileOptions, notes: Notes
) -> tuple[list[str], list[Row]]:
    """The names, and the rows below them."""
    counts = [len(_filled(cells)) for _, cells in head]
    usual = sorted(counts)[len(counts) // 2]
    wide = [at for at, count in enumerate(counts) if 2 * count > usual][:30]
    wanted = options.only or ([options.target] if options.target else [])
    texts = {at: dict.fromkeys(map(tidy, head[at][1])) for at in wide} if wanted else {}
    named = [at for at in texts if all(same_column(name, texts[at]) for name in wanted)]
    # Of the rows of words above the first value, the fullest holds the names; others are titles.
    first_value = next((at for at in wide[1:] if any(map(_is_value, head[at][1]))), 0)
    words = [at for at in wide if at < first_value] or wide[:1]
    start = named[0] if named else max(words, key=lambda at: counts[at] + (not head[at][1][0]))
    header, below = [tidy(cell) for cell in head[start][1]], head[start + 1 :]
    records = [row for _, cells in below[:40] if (row := list(map(tidy, cells))) != header]
    columns = list(itertools.zip_longest(*records, fillvalue=""))
    amounts = [sum(map(_is_value, column)) > sum(map(_is_word, column)) for column in columns]
    if not named and not any(map(_is_word, itertools.compress(header, amounts))):
        _refuse_record(head[start][0], header, columns)
    if records and len(header) > 1 and set("".join(records[0])) == {"-"}:
        raise ValueError(f"row {below[0][0]} is a line of dashes under the names. Delete it.")
    if any(amounts) and not any(map(_is_value, below[0][1])):
        _refuse_units(*below[0], amounts)
    if start:
        notes.add(f"Skipped the title: the column names were taken from row {head[start][0]}.")
    return header, below


def _refuse_record(number: int, header: list[str], columns: list[tuple[str, ...]]) -> None:
    if len(header) == 1 and columns and all(" " in cell for cell in [*header, *columns[0]]):
        raise ValueError("it has one column. If spaces separate its cells, give --sep space.")
    data = [name for name in header if name and not _is_word(name)]
    repeats = [name for name, cells in zip(header, columns, strict=False) if name and name in cells]
    steps = [int(b) - int(a) for a, b in itertools.pairwise(data) if (a + b).isdecimal()]
    counting = len(steps) == len(data) - 1 > (5 if repeats else 1)
    if counting and min(steps) == statistics.median(steps) == 1:  # years, or pandas' 0, 1, 2
        return
    if data or 2 * len(repeats) >= len(header):
        raise ValueError(
            f"row {number} holds data, such as {listing(data or repeats, 3)}, where the column "
            "names should be. Give the names with --header a,b,c or give --header none."
        )


def _refuse_units(number: int, cells: list[str], amounts: list[bool]) -> None:
    words = [(tidy(c), amount) for c, amount in zip(cells, amounts, strict=False) if _is_word(c)]
    units = [text for text, amount in words if amount or _BRACKETED.fullmatch(text)]
    if 2 * len(units) > len(words):
        raise ValueError(
            f"row {number} holds units or more names, such as {units[0]!r}. Delete it."
        )


def _records(
    rows: Iterator[Row], header: list[str], names: dict[int, str], notes: Notes
) -> Iterator[Row]:
    first = min(names)
    for number, cells in rows:
        if len(cells) > len(names) or len(names) < len(header):
            for at in (at for at in _filled(cells) if at not in names):
                raise ValueError(
                    f"row {number} has more cells than there are column names, such as "
                    f"{cells[at]!r}. Name every column, quote any cell that holds the separator, "
                    "or give --sep."
                )
        if cells[first].strip() == header[first] and list(map(tidy, cells)) == header:
            notes.add("Skipped rows that repeat the column names.")
        else:
            yield number, cells


def _is_footer(rows: list[Row], width: int, notes: Notes) -> bool:
    """Whether the last row is plainly no record, by a label that no row above it has."""
    (before, previous), (number, cells) = rows[-2:]
    first, *others = _filled(cells)
    label, above = cells[first].strip(), [row[first] for _, row in rows[:-1] if len(row) > first]
    if label in map(str.strip, above):
        return False
    lone = not others and width > 1
    words = any(cells[at].strip()[0].isalpha() and _is_word(cells[at]) for at in others)
    total = _SUMMARY.fullmatch(label) and not (words and any(map(_is_word, above)))
    if total or (lone and _FOOTNOTE.fullmatch(label)):
        kind = "a totals row" if total else "a footnote"
        notes.add(f"Left out row {number}, {kind} ({label[:40]!r}).")
        return True
    if lone:
        doubt = f"has only {label[:40]!r}. If it is no record, delete it."
        apart = number > before + 1 or len(cells) < width or len(_filled(previous)) == 1
        if apart and label.count(" ") > 1:
            raise ValueError(f"row {number} {doubt} If it is one, move it up.")
        notes.add(f"Row {number} {doubt}")
    return False
