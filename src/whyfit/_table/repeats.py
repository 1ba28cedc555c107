"""Rows that belong to one customer, and so are not independent.

Four signs are tried in turn: a column named as a customer's identifier, a column within which
most others stay the same, copies of rows that chance does not explain, and a panel's key.
"""

import functools
import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._table.column import Column
from whyfit._table.schema import Table, fingerprints

_IDENTIFIER = re.compile(r"(.*[\W_])?(?i:id|uuid|key|index|row|rownames|no|number)|.*[a-z]I[Dd]")
_PEOPLE = (
    "customer|cust|client|patient|person|user|member|subject|borrower|applicant|claimant|insured"
    "|(policy|card|account) ?holder|employee|student|participant|respondent|subscriber|individual"
    "|household|account|acct|policy"
)
# Alone, these words often name an amount or a kind.
_HOLDINGS = "loan|card|contract|driver|family|hh|subj|player|donor|buyer|visitor|device|vehicle"
_TAG = "id|uuid|guid|key|no|nr|num|nbr|number|ref|code|hash|name"
_NAMES_CUSTOMER = re.compile(
    rf"(.* )?({_PEOPLE}|{_HOLDINGS}) ?({_TAG})|id ?({_PEOPLE}|{_HOLDINGS})|ssn|iban"
)
_MAY_NAME_CUSTOMER = re.compile(rf"{_PEOPLE}|[cpu]?id|uuid|guid|nr|e ?mail( address)?")
_NAMES_THING = re.compile(
    r"(.* )?(shop|store|branch|outlet|merchant|product|item|sku|article|brand|make|model|category"
    r"|type|class|segment|department|dept|region|area|zone|district|county|state|country|city|town"
    rf"|zip|post|postal) ?({_TAG})?"
)
_NAMES_TIME = re.compile(r"(.* )?(year|quarter|month|week|day|date|time|hour|age)( id| no)?")

_LEAST_SHARE = 0.01  # of rows that repeat an earlier one; fewer change no fold or error
_FEWEST_NAMED, _FEWEST_GROUPS, _FEWEST_PAIRS = 5, 15, 10
_ROWS_EXAMINED, _PAIRS_EXAMINED, _KEYS_EXAMINED = 20_000, 500, 50
_USUAL_ROWS = 20  # of one customer, at most
_STEADY = 0.25  # the distance within a customer, as a share of that between customers
_CLEAR, _FEWEST_NEARER = 4, 3  # standard errors, and columns that must differ by so many
_UNLIKELY = 0.05  # twins that a row may expect by chance
_CELLS_HASHED = 2**16


class Repeats(NamedTuple):
    groups: Ints  # a label from 0 up for each row
    column: str | None  # the identifier that repeats; None if whole rows do, or most of each

    @property
    def alike(self) -> str:
        return (
            "that repeat one another" if self.column is None else f"with the same {self.column!r}"
        )

    @property
    def words(self) -> str:
        """The subject of a note, such as ``Rows with the same 'policy_no' (60 groups)``."""
        return f"Rows {self.alike} ({self.groups.max() + 1:,} groups)"


def is_identifier_name(name: str) -> bool:
    """Whether a column is named like a label of rows or things, such as ``order_id``."""
    return bool(_IDENTIFIER.fullmatch(name) or names_customer(name))


def names_customer(name: str) -> bool:
    """Whether a column is plainly named as a customer's identifier, such as ``policy_no``."""
    return bool(_NAMES_CUSTOMER.fullmatch(_words(name)))


def names_thing(name: str) -> bool:
    """Whether a column is named like a shop, product or place, which is nobody's own."""
    return bool(_NAMES_THING.fullmatch(_words(name)))


def find_repeats(table: Table, sampled: float = 1.0) -> Repeats | None:
    """The rows' groups where an identifier repeats or rows are copies; None if they stand alone.

    `sampled` is the share of a larger table that these rows are. Fewer of them then repeat.
    """
    least = _LEAST_SHARE * sampled
    if len(table) <= _FEWEST_NAMED or not len(table.schema):
        return None
    if named := _by_name(table, least):
        return named
    # A sample of this size holds some hundreds of pairs, even if each customer has just two rows.
    size = min(len(table), max(_ROWS_EXAMINED, 30 * math.isqrt(len(table))))
    picked = np.random.default_rng(0).choice(len(table), size, replace=False)
    cells = np.ascontiguousarray(_comparable(table.values[picked]).T)
    ordered = np.sort(cells)
    distinct = 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1)
    signs = (_by_steady_columns, _by_copies, _by_periods)
    return next(filter(None, (sign(table, cells, distinct, least) for sign in signs)), None)


@functools.lru_cache(2**14)
def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def _comparable(values: Floats) -> Floats:
    """With one spelling of zero, and gaps that equal each other."""
    return np.where(np.isnan(values), np.inf, values + 0.0)


def _is_whole(cells: Floats) -> bool:
    return bool((cells == np.floor(cells))[~np.isnan(cells)].all())


def _grouped(keys: Array, column: str | None, fewest: int, least: float) -> Repeats | None:
    """Rows without a key stand alone, as do those with a filler such as 0 or "unknown"."""
    codes = pd.factorize(keys)[0]
    sizes = np.bincount(codes[codes >= 0])
    if len(sizes) < fewest:
        return None
    alone = (codes < 0) | fillers(sizes, len(keys))[codes]
    codes[alone] = len(sizes) + np.arange(alone.sum())
    groups = pd.factorize(codes)[0].astype(np.intp)
    repeated = len(keys) - groups.max() - 1
    return Repeats(groups, column) if repeated >= least * len(keys) else None


def fillers(sizes: Array, rows: float) -> Bools:
    """Which values of a key have too many rows to be one customer's."""
    return np.asarray(sizes > max(0.05 * rows, 50 * np.median(sizes)))


def _fewest_customers(column: Column, cells: Floats) -> int | None:
    """How many values make the column a customer's identifier; None if its name rules that out."""
    name = _words(column.name)
    sure = _NAMES_CUSTOMER.fullmatch(name)
    if (sure or _MAY_NAME_CUSTOMER.fullmatch(name)) and _is_whole(cells):
        return _FEWEST_NAMED if sure else _FEWEST_GROUPS
    return None


def is_repeated_identifier(column: Column, distinct: Floats, counts: Ints) -> bool:
    """The first of the four signs, from how many rows have each value."""
    fewest, sizes = _fewest_customers(column, distinct), counts[~np.isnan(distinct)]
    if fewest is None or len(sizes) < fewest:
        return False
    rows = int(counts.sum())
    return bool((sizes[~fillers(sizes, rows)] - 1).sum() >= _LEAST_SHARE * rows)


def _by_name(table: Table, least: float) -> Repeats | None:
    """Of several identifiers the widest counts, since one customer may hold several policies."""
    found = []
    for column, cells in zip(table.schema.columns, table.values.T, strict=True):
        if fewest := _fewest_customers(column, cells):
            found.append(_grouped(cells, column.name, fewest, least))
    return min(filter(None, found), key=lambda repeats: repeats.groups.max(), default=None)


def _is_category(column: Column, cells: Floats) -> bool:
    name = _words(column.name)
    if name.split()[-1:] == ["age"] and not _is_whole(cells):  # as good as a date of birth
        return False
    return bool(column.is_temporal or _NAMES_THING.fullmatch(name) or _NAMES_TIME.fullmatch(name))


def _by_steady_columns(table: Table, cells: Floats, distinct: Ints, least: float) -> Repeats | None:
    """A key within which most columns are steady. A fine amount, such as an income, can be one."""
    columns = table.schema.columns
    possible = (distinct >= _FEWEST_GROUPS) & (distinct <= cells.shape[1] - _FEWEST_PAIRS)
    keys = [int(at) for at in np.flatnonzero(possible) if not _is_category(columns[at], cells[at])]
    named = {at: is_identifier_name(columns[at].name) for at in keys}
    keys.sort(key=lambda at: (not named[at], not columns[at].is_categorical, -distinct[at]))
    unordered = np.array([column.is_categorical for column in columns])
    counted = {at: _steady_within(at, cells, unordered) for at in keys[:_KEYS_EXAMINED]}
    signs = [(at, steady, varied) for at, (steady, _, varied) in counted.items()]
    # A person's measurements drift. That weaker sign serves only a fine amount, and comes last.
    signs += [
        (at, nearer, varied)
        for at, (steady, nearer, varied) in counted.items()
        if steady and nearer >= _FEWEST_NEARER and not _is_whole(cells[at])
    ]
    for at, steady, varied in signs:
        # The more a column looks like an identifier, the less evidence it needs.
        small_groups = distinct[at] * _USUAL_ROWS >= cells.shape[1]
        labels = named[at] or unordered[at]
        share = (3 / 4, 1 / 2, 1 / 4)[int(small_groups) + int(labels)]
        if steady >= max(1 if named[at] else 2, share * varied):
            name = columns[at].name if labels else None
            found = _grouped(table.values[:, at], name, _FEWEST_GROUPS, least)
            if found and not _follows_category(table, found.groups):
                return found
    return None


def _steady_within(key: int, cells: Floats, unordered: Bools) -> tuple[int, int, int]:
    """How many other columns are steady within the key's values, clearly nearer, or vary at all."""
    order = np.argsort(cells[key], kind="stable")
    starts, sizes = np.unique(cells[key, order], return_index=True, return_counts=True)[1:]
    rng = np.random.default_rng(0)
    # One pair for each value, so that a common value, such as 0, cannot speak for the others.
    chosen = rng.permutation(np.flatnonzero(sizes[:-1] > 1))[:_PAIRS_EXAMINED]
    if len(chosen) < _FEWEST_PAIRS:
        return 0, 0, 0
    strangers = rng.integers(len(order), size=len(chosen))
    places = np.array([starts[chosen], starts[chosen] + 1, starts[chosen + 1], strangers])
    seen = cells[:, order[places.ravel()]]
    ranks = pd.DataFrame(seen.T).rank().to_numpy().reshape(*places.shape, -1)
    gaps = np.abs(ranks[1:] - ranks[0])
    apart = np.where(unordered, gaps > 0, gaps)
    # Strangers lack the same cells if they filled in the same form, so that is no likeness.
    both_missing = np.isinf(cells[:, order[places[:2]]]).all(axis=1).T
    apart[0] = np.where(both_missing, apart[1], apart[0])
    within, to_next, to_any = apart.mean(axis=1)
    varied = (gaps[2] > 0).sum(axis=0) >= _FEWEST_PAIRS - 2
    varied[key] = False
    # What is computed from the key, such as its square or its band, is alike for the next value.
    own = varied & (to_next >= to_any / 2)
    steady = own & (within <= _STEADY * to_next)
    gain = apart[1] - apart[0]
    nearer = own & (gain.mean(axis=0) > _CLEAR * gain.std(axis=0) / math.sqrt(len(chosen)))
    return int(steady.sum()), int((steady | nearer).sum()), int(varied.sum())


def _follows_category(table: Table, groups: Ints) -> bool:
    """Whether the groups are just the shops or products, found through their own columns."""
    first = np.unique(groups, return_index=True)[1]
    for column, cells in zip(table.schema.columns, table.values.T, strict=True):
        # Customers can each have an age or a date of their own, so those prove nothing.
        if names_thing(column.name) and _is_whole(cells[first]):
            shared = (cells == cells[first][groups]).all()
            if shared and len(np.unique(cells[first])) == len(first):
                return True
    return False


def _by_copies(table: Table, cells: Floats, distinct: Ints, least: float) -> Repeats | None:
    labels_rows = [
        count == len(column) and _is_whole(column)
        for column, count in zip(cells, distinct, strict=True)
    ]
    kept = np.flatnonzero(np.logical_not(labels_rows))
    if not len(kept) or (distinct[kept] == len(table)).any():
        return None
    blocks = np.array_split(table.values, 1 + table.values.size // _CELLS_HASHED)
    prints = [fingerprints(_comparable(block.take(kept, axis=1))) for block in blocks]
    found = _grouped(np.concatenate(prints), None, _FEWEST_NAMED, least)
    if found is None:
        return None
    _, first, sizes = np.unique(found.groups, return_index=True, return_counts=True)
    some = np.random.default_rng(0).permutation(len(first))[:_ROWS_EXAMINED]
    rows, copied = _comparable(table.values[np.ix_(first[some], kept)]), sizes[some] > 1
    twins = _twins_by_chance(rows) * len(first) / len(some)
    unlikely = twins < _UNLIKELY
    # The estimate is rough where columns go together, hence the wide margin.
    needed = max(_FEWEST_NAMED, copied.sum() / 2, 20 * twins[unlikely].sum())
    if (copied & unlikely).sum() < needed or _follows_category(table, found.groups):
        return None
    return found


def _by_periods(table: Table, cells: Floats, distinct: Ints, least: float) -> Repeats | None:
    """A panel's key has each period at most once, where chance would often give it one twice."""
    columns, count = table.schema.columns, cells.shape[1]
    periods = [
        np.unique(cells[at], return_inverse=True)[1]
        for at, column in enumerate(columns)
        if column.is_temporal or _NAMES_TIME.fullmatch(_words(column.name))
    ]
    for at in np.flatnonzero(distinct >= _FEWEST_GROUPS) if periods else ():
        if _is_category(columns[at], cells[at]) or not _is_whole(cells[at]):
            continue
        values, keys = np.unique(cells[at], return_inverse=True)
        # A grid's doses are spread out, and a ranking's places are few.
        counts_up = len(values) >= 2 * _FEWEST_GROUPS and np.median(np.diff(values)) == 1
        if not (columns[at].is_categorical or counts_up):
            continue
        for period in periods:
            by_chance = (_sizes(keys) - 1).sum() / 2 * (_sizes(period) - 1).mean() / count
            if by_chance >= _FEWEST_PAIRS and len(np.unique(keys * count + period)) == count:
                return _grouped(table.values[:, at], columns[at].name, _FEWEST_GROUPS, least)
    return None


def _twins_by_chance(rows: Floats) -> Floats:
    """For each of these distinct rows, how many of as many fresh rows would equal it.

    Columns are read from coarse to fine. About one fresh row would match as far as it takes to tell
    the row from all others, however those columns depend on each other. Each further column must
    then match by chance.
    """
    coded = sorted((np.unique(cells, return_inverse=True)[1] for cells in rows.T), key=np.max)
    count = len(rows)
    twins, prefix, previous = np.ones(count), np.zeros(count, np.intp), np.zeros(count, np.intp)
    for codes in coded:
        both, peers = _sizes(pd.factorize(previous * count + codes)[0]), _sizes(previous)
        chance = np.maximum(_sizes(codes) / count, (both - 1) / np.maximum(peers - 1, 1))
        steps = np.abs(np.diff(codes[np.argsort(previous)]))
        derived = peers.max() == 1 and steps.mean() <= max(1, codes.max() / 9)
        twins *= np.where((_sizes(prefix) == 1) & (not derived), chance, 1.0)
        prefix, previous = pd.factorize(prefix * count + codes)[0], codes
    return twins


def _sizes(codes: Ints) -> Ints:
    return np.asarray(np.bincount(codes)[codes])
