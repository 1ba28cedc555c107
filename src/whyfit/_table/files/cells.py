"""One cell as text: what is the same text, and what stands for a gap."""

import functools
import unicodedata
from typing import Any

# What programs write for a missing value, and what people also type among numbers and dates.
MARKS = frozenset(["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "NaT", r"\N"])
GAPS = frozenset(["", *map(str.lower, MARKS)])
TYPED_GAPS = GAPS | {"-", "--", "–", "—", "?", ".", "none", "missing", "n.a.", "nil"}
UNCALCULATED = "#UNCALCULATED!"
_ODD_SPACES = str.maketrans("\xa0\u2007\u2009\u202f", "    ", "\u200b")


class Stored(str):
    """The text of a number that the file holds as a number, so that its point is in no doubt."""


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else Stored(value)
    return str(value).removesuffix(" 00:00:00")


def tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_ODD_SPACES))
    return text if isinstance(text, Stored) else text.strip()


@functools.lru_cache(1 << 16)  # each name of a wide table is compared with every other
def loosely(text: str) -> str:
    """The same for texts that differ only in letter case, width, spacing or a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")
