"""Signs that a column of labels was meant as something else."""

import re
from collections.abc import Callable, Sequence

_FORMULA_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|#{3,})")
_QUANTITY = re.compile(
    r"('|[A-Z]{3} |[A-Z]{1,2}\$ ?)?[-+]?\d[\d.,]*([eE][-+]?\d+)?( ?[^\d\s]{1,8})?"
)
_PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_TWO_CAPITALS = re.compile(r"[A-Z]{2}|")


def is_formula_error(text: str) -> bool:
    return _FORMULA_ERROR.fullmatch(text) is not None


def about_labels(texts: Sequence[str], mostly: Callable[[Callable[[str], bool]], bool]) -> str:
    """The middle of a note, between "read as labels" and the flag; empty if nothing is in doubt."""
    if mostly(lambda text: _QUANTITY.fullmatch(text) is not None):
        odd = (t for t in texts if _QUANTITY.fullmatch(t) and not _PLAIN_NUMBER.fullmatch(t))
        example = next(filter(lambda text: len(text) > 1, odd), texts[0])
        return (
            f", because of cells such as {example!r}. If they are amounts, write them as plain "
            "numbers; if labels, confirm it with"
        )
    if "NA" in texts and len(set(texts)) > 2 and all(map(_TWO_CAPITALS.fullmatch, texts)):
        return ", and 'NA' as missing. If it is a code like the others, give"
    return ""
