"""Which texts of a table are common enough to name without pointing at a person.

A level is common if five people have it. People are rows, unless the table shows that rows repeat
(see `repeats`). More is asked of a column that looks like a list of people, and less of a table so
short that no level could have five rows.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from whyfit._arrays import Bools, Floats, Ints
from whyfit._table.column import Column
from whyfit._table.repeats import Repeats, find_repeats, names_thing
from whyfit._table.schema import Table

FEWEST_ROWS = 5  # the usual smallest cell in published statistics
_FEW_LEVELS, _MANY_LEVELS = 12, 50
_FEWEST_IN_A_TAIL = 20
_CROWD = 100  # more rows than one person is taken to have, where nothing shows that rows repeat
_SMALL_SHARE, _LARGE_SHARE = 0.05, 0.2

_ADDRESS = re.compile(r"\S@\S+\.\w")
_LONG_NUMBER = re.compile(r"(?:\d[ ()./-]{0,2}){7}")  # a telephone, card, account or birth date
_BAND = re.compile(r"\D*\d*(00|01|99)\D+\d*(00|99)\D*")  # such as "5000-9999"
_PERSONAL_NAME = re.compile(
    r"names?|(.* )?((sur|user|first|last|full|given|family|middle|nick|customer|client|patient"
    r"|person|member|applicant|borrower|holder|employee|contact) ?name|e ?mail|(tele)?phone|mobile"
    r"|address|street|ssn|iban|passport|plate|remark|comment|note|memo)s?"
)
_ANSWERS = 3  # a column "phone" with no more levels says whether there is one


def common_levels(column: Column, cells: Floats) -> Bools:
    """For each level of a categorical column, whether it occurs here and may be named unasked."""
    if column.kind == "boolean":
        return np.ones(len(column.levels), bool)
    common = judge(column, cells) if column.common is None else column.common
    return np.asarray(common & (_counts(column, cells) > 0))


def judged(table: Table, repeats: Callable[[], Repeats | None] | None = None) -> Table:
    """The table with `Column.common` set for each of its categories."""
    repeats = repeats or cache(lambda: find_repeats(table))
    columns = tuple(
        replace(column, common=judge(column, cells, repeats))
        if column.kind == "category"
        else column
        for column, cells in zip(table.schema.columns, table.values.T, strict=True)
    )
    return replace(table, schema=replace(table.schema, columns=columns))


def judge(
    column: Column, cells: Floats, repeats: Callable[[], Repeats | None] = lambda: None
) -> Bools:
    """Which levels are common. `repeats` is slow, and is called only if its answer matters."""

    def people() -> Ints | None:
        return None if (found := repeats()) is None else _people(column, cells, found.groups)

    return judge_counts(column, _counts(column, cells), len(cells), people)


def judge_counts(
    column: Column, counts: Ints, rows: int, count_people: Callable[[], Ints | None]
) -> Bools:
    """As `judge`, from how many rows, and how many people, have each level."""
    if column.levels and isinstance(column.levels[0], pd.Interval):
        return np.ones(len(column.levels), bool)
    shares, seen = counts / max(rows, 1), counts[counts > 0]
    crowded = (counts >= _CROWD) | ((shares >= _LARGE_SHARE) & (counts >= _FEWEST_IN_A_TAIL))
    common = counts >= FEWEST_ROWS
    if len(seen) > _FEW_LEVELS:
        if len(seen) > _MANY_LEVELS or np.median(seen) < FEWEST_ROWS:
            common = counts >= _FEWEST_IN_A_TAIL
    elif 2 * (seen == 1).sum() < len(seen):  # a small vocabulary, used again and again
        common |= shares >= _SMALL_SHARE
        common |= (counts == 0) & (len(counts) <= _FEW_LEVELS)  # the rest of a declared scale
    for at in np.flatnonzero(common):
        text = str(column.levels[at])
        common[at] = not (_ADDRESS.search(text) if crowded[at] else _is_personal(column, text))
    in_doubt = (common & ~crowded).any() or (common.any() and len(seen) > _FEW_LEVELS)
    if in_doubt and (people := count_people()) is not None:
        is_label = 2 * (people == 1).sum() >= len(seen)
        few = (people < FEWEST_ROWS) & (is_label | (people < _SMALL_SHARE * people.sum()))
        common &= ~few | (counts == 0) & (not is_label)
    return common


def personal_texts(column: Column) -> Bools:
    """The rare levels whose form, or whose column's name, marks them as somebody's own."""
    rare = np.zeros(len(column.levels), bool) if column.common is None else ~column.common
    rare[rare] = [_is_personal(column, str(column.levels[at])) for at in np.flatnonzero(rare)]
    return rare


def _is_personal(column: Column, text: str) -> bool:
    if _ADDRESS.search(text):
        return True
    if _LONG_NUMBER.search(text) and not _BAND.fullmatch(text):
        return not names_thing(column.name)
    is_answer = len(column.levels) <= _ANSWERS and " " not in text
    return not is_answer and _is_personal_name(column.name)


@lru_cache(maxsize=1)
def _is_personal_name(name: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name)
    return bool(_PERSONAL_NAME.fullmatch(words.strip().lower()))


def is_vocabulary(levels: tuple[Any, ...]) -> bool:
    """Whether levels look harmless, where their counts are not known."""
    texts = map(str, levels)
    return len(levels) <= _FEW_LEVELS and not any(map(_ADDRESS.search, texts))


def _counts(column: Column, cells: Floats) -> Ints:
    return np.bincount(column.codes(cells), minlength=len(column.levels) + 1)[:-1]


def _people(column: Column, cells: Floats, groups: Ints) -> Ints:
    """How many groups of rows have each level."""
    width = len(column.levels) + 1
    pairs = pd.unique(groups.astype(np.int64) * width + column.codes(cells))
    return np.bincount(pairs % width, minlength=width)[:-1]
