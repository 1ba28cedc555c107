"""How each column of text is written, settled once for the whole file."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd

from whyfit._checks import Notes, listing
from whyfit._table.column import Column, Kind
from whyfit._table.files import values
from whyfit._table.files.cells import GAPS, MARKS, TYPED_GAPS, loosely, tidy
from whyfit._table.files.options import FileOptions

MOST_LEVELS = 100  # beyond it, a column holds names or free text, where near misses are usual
_MOST_TEXTS, _MOST_SHAPES, _MOST_CODES = 200, 2000, 2000
_NINES = str.maketrans("012345678", "9" * 9)
# What the digits can tell: a code, no thousands, a fraction, the day first, and the month first.
_DAY = r"(1[3-9]|[23]\d)[-/]"
_TELLING = (r"0\d", "0[.,]", r"[\d.,]*[.,]0*[1-9]", _DAY, rf"\d\d?[-/]{_DAY}")
_CODE = re.compile(r"0\d\d+|\d{16,}")  # postcodes and account numbers are not amounts
_QUANTITY = re.compile(r"('|[A-Z]{3} |[A-Z]{1,2}\$ ?)?[-+]?\d[\d.,]*( ?[^\d\s]{1,8})?")


class Spelling:
    """One column. Cells that differ only in their digits share an example, which bounds memory."""

    def __init__(self, name: str, known: Column | None, exact: bool) -> None:
        self.name, self.known, self.exact = name, known is not None, exact
        self.column = known or Column(name, "category")
        self.texts, self.examples = Counter[str](), Counter[str]()  # the texts while they are few
        self.gaps: set[str] = set()
        self.forms = ["."]  # decimal marks or date formats; a cell must read the same in all
        self.unit = ""
        self.twins: dict[str, str] = {}  # codes such as 01 or 1.10, each with its 1 or 1.1
        self.distinct: set[str] = set()  # until there are more than a list of codes has
        self._shapes: dict[str, str] = {}
        self._untold = list(_TELLING)

    def add(self, cells: Sequence[str]) -> None:
        counts = Counter(cells if len(self.texts) <= _MOST_TEXTS else ())
        self.distinct.update((counts or cells) if len(self.distinct) <= _MOST_CODES else ())
        for text, count in counts.most_common(_MOST_TEXTS + 1):
            self.texts[tidy(text)] += count
        if 0 < len(counts) <= _MOST_TEXTS:
            cells = list(counts)
        else:
            shapes = "\0".join(cells).translate(_NINES).split("\0")
            example = dict(zip(shapes, cells, strict=False))
            counts = Counter({example.get(shape, ""): n for shape, n in Counter(shapes).items()})
        for cell, count in counts.items():
            text, shape = tidy(cell), cell.translate(_NINES)
            if text.lower() in TYPED_GAPS:
                self.gaps.add(text)
            elif shape in self._shapes or len(self._shapes) < _MOST_SHAPES:
                self.examples[self._shapes.setdefault(shape, text)] += count
        joined = "\0" + "\0".join(cells)
        for start in list(self._untold):
            if match := re.search(rf"\0[-+$€£( ]*{start}", joined):
                self.examples[tidy(cells[joined.count("\0", 1, match.start() + 1)])] += 0
                self._untold.remove(start)

    def mostly(self, test: Callable[[str], object]) -> bool:
        return sum(count if test(text) else -count for text, count in self.examples.items()) > 0

    def fitting(self, kind: str, forms: Sequence[str]) -> list[str]:
        """Those of the forms that read the most cells; none if no form reads any."""
        counts = {**(self.texts if kind == "date" else {}), **self.examples}
        weights = np.array(list(counts.values()), int) + 1
        fits = {f: weights[pd.notna(values.parse(list(counts), kind, f))].sum() for f in forms}
        return [form for form in forms if fits[form] == max(fits.values()) > 0]


def settle(columns: Collection[Spelling], options: FileOptions, sep: str, notes: Notes) -> None:
    dates = [options.date_format, values.ISO] if options.date_format else [values.ISO, *values.DAYS]
    for one in columns:
        if not one.known and not one.exact:
            one.column = Column(one.name, _kind(one, options.date_format))
        if one.column.kind == "date":
            found = one.fitting("date", dates)
            one.forms = found[: 1 if options.date_format else None] or [values.ISO]
            one.column = one.column if found or one.known else Column(one.name, "category")
            if "%y" in one.forms[0]:
                notes.add(f"In column {one.name!r}, two-digit years were read as 1969 to 2068.")
    marks = {one: one.fitting("number", ".,") for one in columns if one.mostly(values.is_number)}
    shown = {m[0] for one, m in marks.items() if len(m) == 1 and one.column.kind != "category"}
    for one in columns:
        if one in marks and one.column.kind != "date":
            found = list(shown) if len(shown) == 1 and len(marks[one]) > 1 else marks[one]
            one.forms = [options.decimal] if options.decimal else _marks(one, found, sep == ";")
        if one.column.kind in ("number", "integer"):
            _settle_numbers(one, notes)
            one.twins = {} if one.known or options.decimal else _twins(one)
        elif one.column.kind == "category" and not one.known:
            _settle_levels(one, one.name == options.target, notes)


def _kind(one: Spelling, date_format: str | None) -> Kind:
    texts, plain_gaps = set(one.examples), all(text.lower() in GAPS for text in one.gaps)
    if all(text.lower() in values.BOOLEANS for text in texts):
        return "category" if not plain_gaps else "boolean" if texts else "number"
    stated = date_format and not pd.isna(values.parse(list(texts), "date", date_format)).any()
    if stated or one.mostly(values.DATE.fullmatch):
        return "date"
    if not one.mostly(values.is_number):
        return "category"
    numbers = set(filter(values.is_number, texts))
    mixed = [t for t in texts - numbers if re.search(r"\d", t) and not _QUANTITY.fullmatch(t)]
    codes = any(map(_CODE.fullmatch, numbers)) or sum(one.examples[t] for t in mixed) > 9
    return "category" if codes and all(map(str.isdigit, numbers)) else "number"


def _marks(one: Spelling, shown: list[str], semicolons: bool) -> list[str]:
    """The decimal mark, and then the other one if a cell such as 1,200 is in doubt."""
    marked = {mark: sum(n for text, n in one.examples.items() if mark in text) for mark in ".,"}
    if len(shown) > 1:
        return shown if marked[","] or semicolons or one.column.kind == "integer" else ["."]
    # Grouped thousands are in doubt beside ungrouped ones, or in one cell among fractions.
    mark, other = shown[0], "." if shown == [","] else ","
    ungrouped = any(re.match(r"\D*\d{4}", text) for text in one.examples)
    doubt = marked[other] and (ungrouped or marked[other] == 1 <= marked[mark])
    return [mark, other] if doubt else [mark]


def _settle_numbers(one: Spelling, notes: Notes) -> None:
    one.unit = statistics.mode(map(values.unit, one.examples or "0"))
    if one.unit:
        how = "as fractions, so 12% is 0.12" if one.unit == "%" else f"as amounts in {one.unit}"
        notes.add(f"Column {one.name!r} was read {how}.")
    if typed := sorted(text for text in one.gaps if text.lower() not in GAPS):
        notes.add(f"Among the numbers of {one.name!r}, {listing(typed)} was read as missing.")
    numbers = values.parse(list(one.examples), "number", one.forms[0])
    if not one.known and len(numbers) and (numbers == numbers.round()).all():
        one.column = Column(one.name, "integer")
        if all(re.fullmatch(r"(3[3-9]|4\d)\d{3}", text) for text in one.texts.keys() - one.gaps):
            notes.add(f"If column {one.name!r} holds dates as serial numbers, save them as dates.")


def _twins(one: Spelling) -> dict[str, str]:
    """Texts that would become one number, though as codes they differ. 1.0 is just 1."""
    texts = list(map(tidy, one.distinct)) if len(one.distinct) <= _MOST_CODES else []
    mark = re.escape(one.forms[0])
    padded = re.compile(rf"0\d[\d{mark}]*|\d+{mark}\d*[1-9]0+")
    codes = list(filter(padded.fullmatch, texts))
    numbers = {text: values.number(text, one.forms[0]) for text in codes and texts}
    shortest = {numbers[text]: text for text in sorted(numbers, key=len, reverse=True)}
    twins = {code: shortest[numbers[code]] for code in codes if numbers[code] is not None}
    return {code: twin for code, twin in twins.items() if len(twin) < len(code)}


def _settle_levels(one: Spelling, is_target: bool, notes: Notes) -> None:
    name, texts, flag = one.name, one.texts, f"--categorical {one.name!r}"
    if one.exact:
        labels = {text for text in [*one.examples, *texts] if text.lower() not in GAPS}
        if all(re.fullmatch(r"0|-?[1-9][0-9]*", text) for text in labels):
            one.column = Column(name, "category", tuple(sorted(map(int, labels))))
        return
    if marks := listing(sorted(one.gaps & MARKS)):
        if is_target:
            cure = f"Empty those cells, or keep the class with {flag}."
            raise ValueError(f"in column {name!r}, {marks} could be a class or a gap. {cure}")
        notes.add(f"Column {name!r} has the level {marks}. For missing, empty the cells.")
    if one.mostly(_QUANTITY.fullmatch):
        example = max(one.examples, key=lambda t: (not values.is_number(t), t[0] == "0", len(t)))
        notes.add(
            f"Column {name!r} was read as labels, because of cells such as {example!r}. If they "
            f"are amounts, write them as plain numbers; if labels, confirm it with {flag}."
        )
    commonest = {loosely(text): text for text, _ in reversed(texts.most_common()) if text}
    if len(texts) <= min(MOST_LEVELS, max(10, texts.total() / 2)):
        one.column = Column(name, "category", tuple(sorted(commonest.values())))
    elif strays := [text for text in texts if text and commonest[loosely(text)] != text]:
        notes.add(f"In column {name!r}, spellings such as {strays[0]!r} stay separate levels.")
