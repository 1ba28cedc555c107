"""Numbers as people write them: with either decimal mark, grouped digits, a currency or percent."""

import re
from collections.abc import Iterable

_SIGNS = "$€£¥₹৳%"
_WRAPPED = re.compile(rf"(\(?)([-+]?) ?([{_SIGNS}]?) ?([-+]?)(.*?) ?([{_SIGNS}]?)(\)?)")
_TYPED_FORMS = str.maketrans("−－＋．，％￥０１２３４５６７８９", "--+.,%¥0123456789")
_INFINITY = re.compile(r"inf(inity)?", re.IGNORECASE)
_COULD_BE_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def _digits(mark: str) -> re.Pattern[str]:
    group = "[ '’" + ("," if mark == "." else ".") + "]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    return re.compile(rf"({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")


_DIGITS = {mark: _digits(mark) for mark in ".,"}
_PLAIN = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")


def _unwrapped(text: str) -> tuple[str, str, bool]:
    """The digits, the currency or percent sign, and whether the number is negative."""
    parts = _WRAPPED.fullmatch(text.translate(_TYPED_FORMS))
    if parts is None or bool(parts[1]) != bool(parts[7]) or (parts[2] and parts[4]):
        return "", "", False
    return parts[5], parts[3] + parts[6], bool(parts[1]) or "-" in parts[2] + parts[4]


def unit(text: str) -> str:
    return "" if text[0].isdigit() and text[-1].isdigit() else _unwrapped(text)[1]


def parse(text: str, mark: str) -> int | float | None:
    """The number, with `mark` as the decimal mark; None if the text is not one."""
    if mark == "." and (plain := _PLAIN.fullmatch(text)):
        return float(text) if plain.lastindex or len(text) > 19 else int(text)
    digits, sign, negative = _unwrapped(text)
    if _INFINITY.fullmatch(digits):
        return float("-inf" if negative else "inf")
    if not _DIGITS[mark].fullmatch(digits):
        return None
    digits = "-" * negative + re.sub(rf"[^\deE+\-{mark}]", "", digits).replace(",", ".")
    if sign == "%":
        # Moving the exponent rounds once, where dividing by 100 would round twice.
        mantissa, _, exponent = digits.lower().partition("e")
        return float(f"{mantissa}e{int(exponent or 0) - 2}")
    return int(digits) if digits.lstrip("-").isdigit() and len(digits) < 19 else float(digits)


def is_ambiguous(text: str) -> bool:
    """Whether the text is one number with a decimal point, and another with a decimal comma."""
    return bool(_COULD_BE_GROUPED.fullmatch(_unwrapped(text)[0]))


def marked(number: str) -> str:
    """A spreadsheet's number as text. With an exponent, 1.234 cannot be taken for thousands."""
    return number + "e0" if _COULD_BE_GROUPED.fullmatch(number.removeprefix("-")) else number


def unmarked(text: str) -> str:
    """As the spreadsheet shows it, for when the number turns out to be a label."""
    plain = text.removesuffix("e0")
    return plain if plain != text and marked(plain) == text else text


def mark_shown_by(texts: Iterable[str]) -> str | None:
    """The decimal mark that most of the telling cells use, if any cell tells."""
    lead = 0
    for text in texts:
        if "." in text or "," in text:
            lead += (parse(text, ".") is not None) - (parse(text, ",") is not None)
            if abs(lead) > 50:
                break
    return None if lead == 0 else "." if lead > 0 else ","
