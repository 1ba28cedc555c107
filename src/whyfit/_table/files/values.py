"""Texts as numbers, dates, durations or truth values, in the forms that people write them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyfit._table.files.cells import Stored

BOOLEANS = {"true": "1", "false": "0"}
_UNIT = "[$€£¥₹৳%％￥]"
_OUTER_UNIT = re.compile(rf"(?<![\d. ]){_UNIT} ?| ?{_UNIT}(?=\)?$)")
_TYPED_FORMS = str.maketrans("−－＋．，％０１２３４５６７８９’", "--+.,%0123456789'")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ',]\d{2,3})*[ ',]\d{3}(\.\d*)?")
_PLAIN = re.compile(r"(?i)([-+]?(?:\d+\.?\d*|\.\d+))(?:e([-+]?\d{1,9}))?|[-+]?inf(?:inity)?")

ISO = "ISO8601"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?i)(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([T ,]+\d\d?:\d\d.*)?"
)
_STARTS = "%d.%m.|%d/%m/|%d-%m-|%m/%d/|%m-%d-|%d-%b-|%d %b |%d-%B-|%d %B |%b %d, |%b %d |%B %d, "
DAYS = [start + year for start in [*_STARTS.split("|"), "%B %d "] for year in ("%Y", "%y")]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]


def parse(texts: Sequence[str], kind: str, form: str) -> Any:
    """An array with a gap where a text does not fit. `form` is a decimal mark or a date format."""
    if kind == "date":  # pandas 2 refuses a subclass of str
        return _dates(pd.Series([*map(str, texts)], dtype=object), form)
    if kind == "duration":
        spans = [None if is_number(text) else str(text) for text in texts]
        return pd.to_timedelta(spans, errors="coerce").to_numpy("m8[us]")
    numbers = np.array([number(text, form) for text in texts], float)
    return np.where(np.isin(numbers, (0, 1)), numbers, np.nan) if kind == "boolean" else numbers


def number(text: str, mark: str) -> float | None:
    """The number, which may have grouped digits, a currency or a percent sign; else None."""
    digits = text.translate(_TYPED_FORMS).replace("- ", "-")
    if mark == "," and not isinstance(text, Stored):
        digits = digits.translate(str.maketrans(".,", ",."))
    percent, digits = "%" in digits, _OUTER_UNIT.sub("", digits, count=1)
    if digits.startswith("(") and digits.endswith(")"):  # an accountant's minus
        digits = "-" + digits[1:-1]
    if _GROUPED.fullmatch(digits):
        digits = re.sub("[ ',]", "", digits)
    if not (found := _PLAIN.fullmatch(digits)):
        return None
    # Moving the exponent rounds once, where dividing by 100 would round twice.
    return float(f"{found[1]}e{int(found[2] or 0) - 2}" if percent and found[1] else digits)


def unit(text: str) -> str:
    return "".join(re.findall(_UNIT, text))


def is_number(text: str) -> bool:
    return number(text, ".") is not None or number(text, ",") is not None


def periods(texts: Sequence[str]) -> Any:
    """Years, months, quarters or weeks as numbers in their order; NaN for any other text."""

    def order(text: str) -> float:
        if not (year := re.search(r"(?<!\d)(19|20)\d\d", text)):
            return np.nan
        rest = text.replace(year[0], "", 1).strip(" -/._").lower()
        if re.fullmatch(_MONTH, rest):
            rest = str(_MONTH.index(rest[:3]) // 4 + 1)
        part = re.fullmatch(r"[qhmw]?(\d\d?)?", rest)
        return int(year[0]) * 100 + int(part[1] or 0) if part else np.nan

    return np.array(list(map(order, texts)))


def _dates(cells: Any, form: str) -> Any:
    """Times with an offset are moved to UTC."""
    start = r"\d{4}[-/.]\d\d?[-/.]\d|\d{8}" if form == ISO else r".*\d"
    timed = form == ISO or "%H" in form or "%I" in form or not cells.str.contains(":").any()
    cells = cells.where(cells.str.match(start))  # pandas also reads "today", and a lone year
    times = pd.Series(pd.NaT, cells.index, "M8[us]")
    for whole in [form] if timed else [form + time for time in _TIMES]:
        try:
            found = pd.to_datetime(cells, format=whole, errors="coerce", utc=True)
        except (re.error, ValueError) as error:
            raise ValueError(f"--date-format {form}: {error}. Write it like %d/%m/%Y.") from None
        times = times.fillna(found.dt.tz_localize(None).astype("M8[us]"))
    return times.to_numpy()
