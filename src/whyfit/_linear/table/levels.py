"""Which levels a fitted model holds, and what it says of the levels that it does not."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeVar

import numpy as np

from whyfit import _checks
from whyfit._arrays import Bools, Floats, Ints
from whyfit._linear.table.reading import spells_dates
from whyfit._linear.table.record import TableFit
from whyfit._table import Column, Table
from whyfit._table.files.cells import MARKS
from whyfit._table.privacy import common_levels, judge, personal_texts
from whyfit._table.repeats import names_thing

F = TypeVar("F", bound=TableFit)

_FEWEST_CUSTOMERS, _MOST_ROWS_EACH = 15, 50  # few or large groups are places, not people
_MANY_ROWS, _UNLIKELY, _CROWDED = 20, 0.01, 0.05
_FULL_NAME, _LEVELS_READ = re.compile(r"([^\W\d_]|[-'.])+(,? ([^\W\d_]|[-'.])+){1,3}"), 1000


def people_of(groups: Ints | None) -> Ints | None:
    """The groups, if there are enough of them to be customers."""
    return groups if groups is not None and groups.max() + 1 >= _FEWEST_CUSTOMERS else None


def personal_levels(table: Table, people: Ints | None, exempt: list[int]) -> dict[int, Ints]:
    """By column, the levels that are one customer's own, such as an e-mail address."""
    personal: dict[int, Ints] = {}
    for at, column in enumerate(table.schema.columns):
        if column.kind == "category" and at not in exempt:
            own = personal_texts(column) & (not spells_dates(column))
            if column.common is not None and _lists_full_names(column):
                own |= ~column.common
            if people is not None:
                own |= _of_one_group(column, table.values[:, at], people)
            personal[at] = np.flatnonzero(own)
    return personal


def _lists_full_names(column: Column) -> bool:
    """Whether most levels read like "Ann Lee" or "LEE, ANN", whatever the column is called."""
    texts = [str(level) for level in column.levels[:_LEVELS_READ]]
    named = sum(bool(_FULL_NAME.fullmatch(text)) and _has_capitals(text) for text in texts)
    return 4 * named > 3 * len(texts) and not names_thing(column.name)


def _has_capitals(text: str) -> bool:
    return text[0].isupper() and text.split()[-1][0].isupper()


def _of_one_group(column: Column, cells: Floats, groups: Ints) -> Bools:
    codes, holder = column.codes(cells), np.zeros(len(column.levels) + 1, int)
    holder[codes] = groups
    shared = np.bincount(codes, holder[codes] != groups, len(holder)) > 0
    return is_one_customers(np.bincount(codes, minlength=len(holder)), 1 + shared)[:-1]


def is_one_customers(rows: Ints, people: Ints) -> Bools:
    """Which levels are one customer's own, from how many rows and people have each."""
    return np.asarray((rows <= _MOST_ROWS_EACH) & (people <= 1))


def withhold_levels(fit: F, cells: Mapping[int, Floats], copies: Mapping[int, Ints]) -> F:
    """The fit without the levels that have no indicator.

    In each column's `cells`, in place, those become one past the last level. Where there are
    `copies`, each cell stands for so many rows.
    """
    columns, factors = list(fit.schema.columns), list(fit.encoding.factors)
    own = {factor.position: at for at, factor in enumerate(factors)}
    used = fit.columns_kept()
    for at, column in enumerate(columns):
        if column.kind != "category":
            continue
        codes, common = column.codes(cells[at]), common_levels(column, cells[at])
        if at in own:
            kept = np.isin(np.arange(1, 1 + len(common)), factors[own[at]].codes)
        else:  # a constant is nobody's secret
            counts = np.bincount(codes, copies.get(at), len(common) + 1)
            kept = common & (2 * counts[:-1] > counts.sum())
        # Nor is "NA", or "M" beside "m", and a file is read properly only if the model knows them.
        harmless = set(map(_plain, (*compress(column.levels, kept & common), *MARKS)))
        kept |= np.array([_plain(level) in harmless for level in column.levels], bool)
        lookup = np.append(np.where(kept, kept.cumsum() - 1, kept.sum()), np.nan)
        if at in own:
            marks = factors[own[at]].codes
            renumbered = np.where(marks > 0, kept.cumsum()[marks.clip(1) - 1], marks)
            factors[own[at]] = replace(factors[own[at]], codes=renumbered)
        if at not in used:
            column = _unnamed(column, kept & ~common)
        trimmed = replace(column, common=common & kept).trimmed(np.flatnonzero(kept))[0]
        columns[at], cells[at][:] = trimmed, lookup[codes]
    schema = replace(fit.schema, columns=tuple(columns))
    encoding = replace(fit.encoding, factors=tuple(factors))
    return replace(fit, schema=schema, encoding=encoding)


def _unnamed(column: Column, hidden: Bools) -> Column:
    """The model has no need of a text that could point at someone, if its column has no effect."""
    if not hidden.any():
        return column
    levels = list(column.levels)
    for number, at in enumerate(np.flatnonzero(hidden), 1):
        levels[at] = f"(withheld {number})"
    return replace(column, levels=tuple(levels), dtype=None)


def warn_of_unseen_levels(known: Column, given: Column, cells: Floats, withheld: float) -> None:
    """`withheld` is the share of the training rows whose levels the model does not hold.

    It cannot tell those levels from new ones. So if there were any, it speaks only of a known
    level that is spelled another way, and of rows in which no level at all is known.
    """
    unseen = given.levels[len(known.levels) :]
    # A run of rare levels has few rows each; a column that was coded anew has many.
    all_new = not (cells < len(known.levels)).any() and len(cells) >= _MANY_ROWS * len(unseen)
    if withheld and not (all_new and len(unseen) > 1 and withheld ** len(unseen) < _UNLIKELY):
        spellings = {_plain(level) for level in known.levels}
        unseen = tuple(level for level in unseen if _plain(level) in spellings)
    if unseen:
        named = _nameable(known, given, cells, unseen)
        which = f": {_checks.listing(named, 5)}.{known.level_hint(named[0])}" if named else "."
        _checks.warn(
            f"Column {known.name!r} has levels that the model has no effect for{which} "
            "They get the effect of rare levels, or else the average one."
        )


def _nameable(
    known: Column, given: Column, cells: Floats, unseen: Sequence[object]
) -> list[object]:
    """Warnings end up in logs, so they name no text that may be one person's among many rows.

    A count alone would not do, since explanations copy a row's cells into many made-up rows.
    """
    if len(cells) == 1:
        return list(unseen)
    counts = np.bincount(given.codes(cells), minlength=len(given.levels) + 1)[:-1]
    crowded = counts >= max(_MANY_ROWS, _CROWDED * len(cells))
    shown = set(compress(given.levels, crowded & judge(given, cells)))
    usual = known.levels if known.common is None else compress(known.levels, known.common)
    spellings = set(map(_plain, usual))
    return [level for level in unseen if level in shown or _plain(level) in spellings]


def _plain(level: object) -> str:
    return "".join(str(level).casefold().removesuffix(".0").replace("_", " ").split())
