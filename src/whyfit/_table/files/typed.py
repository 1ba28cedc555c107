"""Texts to values, as a column's spelling says. A cell that does not fit is named."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from whyfit._checks import Notes
from whyfit._table.column import Column
from whyfit._table.errors import CellError
from whyfit._table.files import values
from whyfit._table.files.cells import GAPS, TYPED_GAPS, as_text, loosely, tidy
from whyfit._table.files.spelling import MOST_LEVELS, Spelling

_OFFSET = re.compile(r":\d\d.*(Z|[-+]\d\d(:?\d\d)?)$")
_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|#{3,})")
_CASELESS = ("yes", "no", "true", "false")  # the only levels whose letter case cannot matter


class _UnfitError(Exception):
    """A cell's text, and what is wrong with it."""


def typed(cells: list[str], rows: Sequence[int], how: Spelling, notes: Notes) -> Any:
    """The cells as an array for a pandas frame."""
    try:
        return _levels(cells, how, notes) if how.column.kind == "category" else _values(cells, how)
    except _UnfitError as error:
        text, problem = error.args
        row = rows[list(map(tidy, cells)).index(text)]
        raise CellError(row, how.name, f"{text!r} {problem}", ": ") from None


def _values(cells: Sequence[str], how: Spelling) -> Any:
    kind, found, joined = how.column.kind, None, "".join(cells)
    for code in filter(how.twins.__contains__, map(tidy, cells)) if how.twins else ():
        cure = f"--categorical {how.name!r} for codes, or --decimal {how.forms[0]} for amounts"
        raise _UnfitError(code, f"could be {how.twins[code]!r} or another code. Give {cure}")
    mark = how.forms[0] if len(how.forms) == 1 else ""
    plain = kind in ("number", "integer") and re.fullmatch(f"[-+0-9eE {mark}]*", joined)
    if plain and not how.unit:  # the quick way, for digits with a decimal mark that is in no doubt
        pointed = [cell.replace(",", ".") for cell in cells] if mark == "," else cells
        with suppress(ValueError):
            found = np.array([float(cell or "nan") for cell in pointed])
    if found is None:
        codes, distinct = pd.factorize(np.array(cells, object))
        found = _parsed(list(map(tidy, distinct)), how)[codes]
    if kind == "boolean":
        truths = found == 1
        return np.where(np.isnan(found), np.nan, truths.astype(object)) if how.gaps else truths
    if kind == "integer" and not how.gaps and (np.abs(found) < 2**53).all():
        return found if (found % 1).any() else found.astype(np.int64)
    if kind == "date" and how.column.zone and any(map(_OFFSET.search, how.examples)):
        return pd.array(found).tz_localize("UTC").tz_convert(how.column.zone)
    return found


def _parsed(texts: list[str], how: Spelling) -> Any:
    kind = "number" if how.column.kind in ("integer", "category") else how.column.kind
    truths = how.known or kind == "boolean"
    digits = [values.BOOLEANS.get(text.lower(), text) for text in texts] if truths else texts
    found, *rivals = (values.parse(digits, kind, form) for form in how.forms)
    if kind == "number":
        found[(found != 0) & [values.unit(text) != how.unit for text in texts]] = np.nan
    for text in (texts[at] for at in np.flatnonzero(pd.isna(found))):
        if text.lower() not in TYPED_GAPS:
            cure = "Correct or empty the cell, or delete the row if it is no record"
            if how.known:
                raise _UnfitError(text, f"is not a {kind}, which the model takes there. {cure}.")
            flag = f"--categorical {how.name!r} keeps the column as labels"
            raise _UnfitError(text, f"is not a {kind} like the rest. {cure}; {flag}.")
    flag = "--date-format" if kind == "date" else "--decimal"
    for form, rival in zip(how.forms[1:], rivals, strict=True):
        for at in np.flatnonzero(pd.notna(rival) & pd.notna(found) & (rival != found)):
            cure = f"Correct the cell, or give {flag} {how.forms[0]} or {flag} {form}"
            raise _UnfitError(texts[at], f"can be read in two ways. {cure}")
    return found


def _levels(cells: Sequence[str], how: Spelling, notes: Notes) -> Any:
    """A Categorical of the known levels in their order, and then any others."""
    levels = how.column.levels
    written = {tidy(as_text(level)): level for level in levels} | {str(v): v for v in levels}
    numeric = bool(levels) and all(isinstance(level, int | float | np.number) for level in levels)

    def key(text: str, mark: str) -> Any:
        digits = values.BOOLEANS.get(text.lower(), text)
        number = values.number(digits, mark) if len(text) < 16 and how.known else None
        return loosely(text) if number is None else number

    alike = {key(tidy(as_text(level)), "."): level for level in levels}

    def level_of(cell: str) -> Any:
        text = tidy(cell)
        if _ERROR.fullmatch(text) and not how.exact and not (how.known and text in written):
            raise _UnfitError(text, "is a spreadsheet's error. Correct or empty the cell.")
        if cell in written or text in written:
            return written[cell if cell in written else text]
        if not text or (numeric and text.lower() in TYPED_GAPS):
            return None
        if not levels:
            return str(cell if how.known else text)
        near = alike.get(key(text, how.forms[0]))
        if numeric and near is None:
            number = float(_parsed([text], how)[0])
            whole = isinstance(levels[0], int | np.integer) and number.is_integer()
            return int(text if text.isdecimal() else number) if whole else number
        return near if numeric else _other_label(str(text), near, how, notes)

    codes, distinct = pd.factorize(np.array(cells, object))
    found = [level_of(cell) for cell in distinct]
    order, every = pd.factorize(np.array([*levels, *found], object))
    return pd.Categorical.from_codes(order[len(levels) :][codes], list(every))


def _other_label(text: str, near: Any, how: Spelling, notes: Notes) -> Any:
    """A label that is no level as it is written. `near` is a level that it resembles."""
    if how.known and near is None and not how.exact and text.lower() in GAPS:
        notes.add(f"In column {how.name!r}, {text!r} is no level of the model's: read as missing.")
        return None
    if near is None or how.exact or text.lower() in GAPS:
        return text
    if text.removesuffix(".0") == near or loosely(text) == loosely(str(near)) in _CASELESS:
        return near
    if not how.column.withheld and len(how.column.levels) <= MOST_LEVELS:
        cure = f"Spell them alike, or keep them apart with --categorical {how.name!r}."
        raise _UnfitError(text, f"could be the level {near!r} or another one. {cure}")
    notes.add(f"In column {how.name!r}, {text!r} was kept apart from the level {near!r}.")
    return text


def as_known(values: Any, known: Column | None) -> Any:
    """The column in the dtype that the model was fitted on, if that loses nothing."""
    series, dtype = pd.Series(values, dtype=values.dtype, copy=False), known and known.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if series.dtype == "category" and list(series.cat.categories) == list(dtype.categories):
            return series.cat.set_categories(dtype.categories, dtype.ordered, rename=True)
        return series.cat.as_ordered() if dtype.ordered and series.dtype == "category" else series
    if isinstance(dtype, np.dtype | pd.api.extensions.ExtensionDtype) and series.dtype != dtype:
        with suppress(TypeError, ValueError, OverflowError):
            cast, present = series.astype(dtype), series.notna()
            if cast.notna().equals(present) and cast[present].tolist() == series[present].tolist():
                series = cast
    if known is not None and known.gap != "nan" and series.dtype == object:
        return series.where(series.notna(), None if known.gap == "none" else pd.NA)
    return series
