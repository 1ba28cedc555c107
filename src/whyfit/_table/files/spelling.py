"""Columns of text to numbers, dates, booleans or categories, with no silent guess."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import numpy as np
import pandas as pd

from whyfit._checks import Notes, listing
from whyfit._table.files import dates, doubts, numerals
from whyfit._table.files.layout import GAPS, loosely, tidy
from whyfit._table.files.options import FileOptions

# Among words these can be real levels: they are gaps only if the file's numbers use them so.
_GAPS_AMONG_NUMBERS = GAPS | {"-", "--", "–", "—", "?", ".", "none", "missing", "n.a.", "nil"}
_BOOLEANS = {"true": True, "false": False}
_PADDED_CODE = re.compile(r"0\d+")
_DISTINCT_TEXTS_EXAMINED = 2000


class TextColumn:
    """A column's distinct texts, and which of them each row has."""

    def __init__(self, name: str, cells: Any, numbers: Sequence[int]) -> None:
        codes, distinct = pd.factorize(
            np.asarray(cells, object) if isinstance(cells, tuple) else cells
        )
        self.name, self.numbers = name, numbers
        self.texts: list[str] = [tidy(text) for text in distinct] + [""]
        self.codes = codes % len(self.texts)
        self.counts = np.bincount(self.codes, minlength=len(self.texts))
        self.present = [text for text in self.texts if text.lower() not in _GAPS_AMONG_NUMBERS]

    def mostly(self, test: Callable[[str], bool]) -> bool:
        pairs = zip(self.texts[:_DISTINCT_TEXTS_EXAMINED], self.counts, strict=False)
        lead = sum(n if test(t) else -n for t, n in pairs if t.lower() not in _GAPS_AMONG_NUMBERS)
        return bool(lead > 0)

    def place(self, text: str) -> str:
        row = self.numbers[int(np.argmax(self.codes == self.texts.index(text)))]
        return f"row {row}, column {self.name!r}: {text!r}"

    def refuse(self, text: str, problem: str) -> NoReturn:
        raise ValueError(f"{self.place(text)} {problem}")

    def refuse_stray(self, text: str, kind: str) -> NoReturn:
        self.refuse(
            text,
            f"is not a {kind} like the rest of the column. Correct or empty the cell, or keep the "
            f"column as labels with --categorical {self.name!r}.",
        )


@dataclass
class Spelling:
    """How one column is written. It is settled on the first rows and holds for the rest."""

    kind: Literal["number", "date", "boolean", "category"]
    form: str = "."  # the decimal mark, or the date format
    unit: str = ""
    gaps: frozenset[str] = GAPS
    levels: dict[str, Any] = field(default_factory=dict)  # text -> the level that it stands for
    whole_numbers: bool = False  # the levels are integers


def spellings(
    columns: Sequence[TextColumn], options: FileOptions, semicolons: bool, notes: Notes
) -> dict[str, Spelling]:
    kinds = {column.name: _kind(column, options) for column in columns}
    numeric = [column for column in columns if kinds[column.name] == "number"]
    marks = {column.name: numerals.mark_shown_by(column.present) for column in numeric}
    shown = set(marks.values()) - {None}
    usual = shown.pop() if len(shown) == 1 else None
    gaps = GAPS | {t.lower() for c in numeric for t in c.texts if t.lower() in _GAPS_AMONG_NUMBERS}
    found = {}
    for column in columns:
        kind, date_format = kinds[column.name], None
        if kind == "date":
            date_format = dates.spelling_of(column.name, column.present, options.date_format)
        if kind == "number":
            mark = options.decimal or _mark(column, marks[column.name], usual, semicolons)
            found[column.name] = _number_spelling(column, mark, notes)
            if options.decimal is None:
                _note_lone_grouping(column, mark, notes)
        elif date_format is not None or (kind == "date" and column.name in options.known):
            date_format = date_format or options.date_format or dates.ISO
            if "%y" in date_format:
                notes.add(f"In column {column.name!r}, two-digit years were read as 1969 to 2068.")
            found[column.name] = Spelling("date", date_format)
        elif kind == "boolean":
            found[column.name] = Spelling("boolean")
        else:
            found[column.name] = _category_spelling(column, options, gaps, notes)
    return found


def _is_number(text: str) -> bool:
    return numerals.parse(text, ".") is not None or numerals.parse(text, ",") is not None


def _kind(column: TextColumn, options: FileOptions) -> str:
    known = options.known.get(column.name)
    if known is not None:
        return {"integer": "number", "duration": "category"}.get(known.kind, known.kind)
    if column.name in options.categorical:
        return "category"
    if not column.present:
        return "number"
    stated = options.date_format
    if column.mostly(dates.looks_like_date) or (
        stated and dates.parse(column.present[:200], stated).notna().all()
    ):
        return "date"
    if column.mostly(_is_number):
        # Postcodes and account numbers have leading zeros, and are not amounts.
        codes = all(map(str.isdigit, column.present))
        padded = codes and any(len(t) > 2 and _PADDED_CODE.fullmatch(t) for t in column.present)
        return "category" if padded else "number"
    return "boolean" if all(text.lower() in _BOOLEANS for text in column.present) else "category"


def _mark(column: TextColumn, own: str | None, usual: str | None, semicolons: bool) -> str:
    marked = [text for text in column.present if "," in text or "." in text]
    mark = own or usual
    grouping = "." if mark == "," else ","
    grouped = [text for text in marked if grouping in text or (mark is None and semicolons)]
    doubtful = next(filter(numerals.is_ambiguous, grouped), None)
    if doubtful is None:
        return mark or "."
    # Where thousands are grouped at all, they are grouped in every cell.
    if mark is None or any(re.match(r"\D*\d{4}", text) for text in column.present):
        column.refuse(
            doubtful,
            "could have a decimal mark or a thousands separator. Correct the cell, or name the "
            "decimal mark with --decimal . or --decimal ,",
        )
    return mark


def _note_lone_grouping(column: TextColumn, mark: str, notes: Notes) -> None:
    """One cell with a thousands separator may as well be a slip for the decimal mark."""
    grouping = "." if mark == "," else ","
    grouped = [text for text in column.present if grouping in text]
    if len(grouped) == 1 and numerals.is_ambiguous(grouped[0]):
        number = numerals.parse(grouped[0], mark)
        notes.add(f"In {column.place(grouped[0])} was read as {number}.")


def _number_spelling(column: TextColumn, mark: str, notes: Notes) -> Spelling:
    units = Counter(map(numerals.unit, column.present[:_DISTINCT_TEXTS_EXAMINED]))
    unit = units.most_common(1)[0][0] if units else ""
    if unit:
        how = "as fractions, so 12% is 0.12" if unit == "%" else f"as amounts in {unit}"
        notes.add(f"Column {column.name!r} was read {how}.")
    return Spelling("number", mark, unit)


def _category_spelling(
    column: TextColumn, options: FileOptions, gaps: frozenset[str], notes: Notes
) -> Spelling:
    known = options.known.get(column.name)
    if known is not None:
        levels = {tidy(str(level)): level for level in known.levels}
        levels |= {f"{v:.0f}": v for v in known.levels if isinstance(v, float) and v.is_integer()}
        return Spelling("category", gaps=gaps, levels=_in_any_case(levels))
    if column.name in options.categorical:
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in column.present)
        return Spelling("category", gaps=gaps if whole else frozenset([""]), whole_numbers=whole)
    if error := next(filter(doubts.is_formula_error, column.present), None):
        column.refuse(
            error,
            "is a spreadsheet's error. Correct or empty the cell, or keep the column as labels "
            f"with --categorical {column.name!r}.",
        )
    if doubt := doubts.about_labels(column.texts, column.mostly):
        notes.add(
            f"Column {column.name!r} was read as labels{doubt} --categorical {column.name!r}."
        )
    counts: Counter[str] = Counter()
    for text, count in zip(column.texts, column.counts, strict=True):
        counts[text] += int(count) * (text.lower() not in gaps)
    commonest: dict[str, str] = {}
    for text in sorted(+counts, key=lambda text: (-counts[text], text)):
        commonest.setdefault(loosely(text), text)
    merged = [text for text in +counts if commonest[loosely(text)] != text]
    if merged:
        notes.add(
            f"In column {column.name!r}, {listing(merged, 3)} differed from a commoner level only "
            f"in case or spacing and joined it. To stop that, give --categorical {column.name!r}."
        )
    return Spelling("category", gaps=gaps, levels=commonest)


def _in_any_case(levels: Mapping[str, Any]) -> dict[str, Any]:
    return {loosely(text): level for text, level in levels.items()} | dict(levels)


def typed(column: TextColumn, spelling: Spelling) -> Any:
    """The column's cells, as an array for a pandas frame."""
    if spelling.kind == "category":
        levels = [_level(text, spelling) for text in column.texts]
        return pd.Categorical(levels).take(column.codes)
    values: Any
    if spelling.kind == "date":
        values = dates.parse(column.texts, spelling.form).to_numpy()
    elif spelling.kind == "boolean":
        words = _BOOLEANS | {"1": True, "0": False}
        values = np.array([words.get(text.lower(), np.nan) for text in column.texts], object)
    else:
        values = np.array([_number(text, spelling) for text in column.texts], object)
    gaps = pd.isna(values)
    for at in np.flatnonzero(gaps):
        if column.texts[at].lower() not in _GAPS_AMONG_NUMBERS:
            column.refuse_stray(column.texts[at], spelling.kind)
    if spelling.kind == "date" or (spelling.kind == "boolean" and column.counts[gaps].any()):
        return values[column.codes]
    if spelling.kind == "boolean":
        return values.astype(bool)[column.codes]
    exact = all(isinstance(value, int) and abs(value) < 2**63 for value in values[~gaps])
    if not exact:
        values = values.astype(np.float64)
    whole = exact or bool((np.abs(values[~gaps]) < 2**53).all() and not (values[~gaps] % 1).any())
    if whole and not column.counts[gaps].any():
        return np.where(gaps, 0, values).astype(np.int64)[column.codes]
    return values.astype(np.float64)[column.codes]


def _number(text: str, spelling: Spelling) -> int | float:
    number = numerals.parse(text, spelling.form)
    if number is None or (number != 0 and numerals.unit(text) != spelling.unit):
        return np.nan
    return number


def _level(text: str, spelling: Spelling) -> Any:
    text = numerals.unmarked(text)
    if text in spelling.levels:
        return spelling.levels[text]
    if text.lower() in spelling.gaps:
        return None
    if spelling.whole_numbers and text.lstrip("-").isdigit():
        return int(text)
    return spelling.levels.get(loosely(text), text)
