"""From a file to what may be modelled. Every row or column that is left out is reported."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import Notes, counted, listing, one_of
from whyfit._cli import roles
from whyfit._cli.flags import Flags
from whyfit._estimates import deal, hold_out, hold_out_latest, labels_of, one_each
from whyfit._linear.table.target import OF_CLASSES, POWERS
from whyfit._table import Column, Table, holds_classes, read_table
from whyfit._table.files.reader import Reading, TableFile, find_column, joined, same_column
from whyfit._table.further import with_columns
from whyfit._table.repeats import Repeats, find_repeats, is_identifier_name

_FEWEST_ROWS = 20
_FEWEST_PER_CLASS = 5
_MOST_CLASSES = 100
_HELD_OUT_EVERY = 5
# The share of the target's variation that neighbours in a leaking column may still differ by.
_LEAK_SLACK = {"classes": 0.02, "amounts": 0.005}


class Labelled(NamedTuple):
    table: Table
    target: Column
    cells: Floats  # the target's column of the matrix
    has_classes: bool
    repeats: Repeats | None = None
    weights: Floats | None = None
    times: Floats | None = None

    @property
    def customers(self) -> Ints | None:
        """A label for each row; None if no customer has several."""
        return None if self.repeats is None else self.repeats.groups

    @property
    def y(self) -> Array:
        if not self.has_classes:
            return self.cells
        distinct, codes = np.unique(self.cells, return_inverse=True)
        values = [self.target.value(cell) for cell in distinct]
        whole = all(isinstance(value, float) and value.is_integer() for value in values)
        return np.array(values, int if whole else None)[codes]

    @property
    def classes(self) -> list[Any]:
        return list(np.unique(self.y).tolist()) if self.has_classes else []

    def target_table(self) -> Table:
        return Table(self.cells[:, None], replace(self.table.schema, columns=(self.target,)))

    def take(self, rows: Bools) -> "Labelled":
        if rows.all():  # a copy would double the memory
            return self
        repeats = self.repeats and self.repeats._replace(
            groups=np.unique(self.repeats.groups[rows], return_inverse=True)[1]
        )
        weights, times = (None if v is None else v[rows] for v in (self.weights, self.times))
        table, cells = self.table.take(rows), self.cells[rows]
        return Labelled(table, self.target, cells, self.has_classes, repeats, weights, times)


def labelled(
    table: Table, file: TableFile | None, flags: Flags, taken: Collection[str], notes: Notes
) -> Labelled:
    """The rows that have a target, with it and the roles set apart. `taken` stay features too.

    Customers are also sought in the other columns of any `file`.
    """
    names = table.schema.names
    if flags.target is None:
        raise ValueError(f"Name the column to predict with --target: one of {listing(names, 30)}.")
    at = names.index(find_column(flags.target, names, "--target"))
    target, cells = table.schema.columns[at], table.values[:, at]
    if len(names) == 1 or target.is_temporal:
        cause = "is the only column" if len(names) == 1 else f"holds {target.kind}s"
        raise ValueError(f"The target {target.name!r} {cause}; there is nothing to fit.")
    unknown = np.isnan(cells)
    if unknown.all():
        raise ValueError(f"The target {target.name!r} is empty in every row.")
    if unknown.any():
        notes.add(
            f"Left out {counted(int(unknown.sum()), 'row')} with no {target.name!r}, "
            f"first row {table.index[unknown][0]}."
        )
    others = table.select(position for position in range(len(names)) if position != at)
    cells = cells.copy()  # as a view it would keep the whole matrix alive
    del table
    has_classes = holds_classes(cells[~unknown], categorical=target.is_categorical)
    if flags.family or flags.exposure:
        has_classes = flags.family in OF_CLASSES
    data = Labelled(others, target, cells, has_classes).take(~unknown)
    del others
    data = data._replace(**roles.read(data.table, flags)._asdict())
    if data.weights is not None and not data.weights.all():
        notes.add(f"Left out {counted(int((data.weights == 0).sum()), 'row')} of weight 0.")
        data = data.take(data.weights > 0)
    repeats = data.repeats or (repeats_in_file(file, data.table, target.name) if file else None)
    data = data._replace(repeats=repeats or _repeats_of_target(data))
    return data._replace(table=roles.without(data.table, flags, taken))


def _repeats_of_target(data: Labelled) -> Repeats | None:
    """An identifier within which only the target stays the same would be learned by heart."""
    for at, name in enumerate(data.table.schema.names):
        if is_identifier_name(name):
            found = find_repeats(with_columns(data.table.select([at]), data.target_table()))
            if found is not None and found.column == name:
                return found
    return None


def repeats_in_file(file: TableFile, table: Table, target: str = "") -> Repeats | None:
    """The customers, also where the column that tells them apart is not among the table's."""
    read = dict.fromkeys([*table.schema.names, target])
    others = [name for name in file.names if same_column(name, read) is None]
    frame = joined(list(file.written(others))) if others else {}
    # Parquet may hold lists beside the columns that the model takes.
    if plain := [n for n in frame if isinstance(next(iter(frame[n].dropna()), 0), Hashable)]:
        more = read_table(frame[plain].reindex(table.index))
        return find_repeats(with_columns(table, more)) or find_repeats(table)
    return find_repeats(table)


def file_columns(file: TableFile, table: Table, names: list[str]) -> Table:
    """Columns of the same rows that were dropped or not read."""
    return read_table(Reading(file, Notes(), drop=(), only=names).whole().reindex(table.index))


def read_labelled(file: TableFile, flags: Flags, notes: Notes) -> Labelled:
    reading = Reading(file, notes, **roles.typing(flags, {}))
    return labelled(read_table(reading.whole()), file, flags, flags.keep or (), notes)


def opened(flags: Flags, notes: Notes) -> tuple[TableFile, Flags]:
    """DATA, to fit a model to, and the flags in its spelling."""
    one_of("--family", flags.family or "gaussian", (*POWERS, *OF_CLASSES))
    if flags.power is not None and flags.family != "tweedie":
        raise ValueError("--power applies only to --family tweedie; leave it out, or add that.")
    file = TableFile(flags.data, flags.file_options(), notes)
    return file, roles.resolved(flags, file.names)


def screened(data: Labelled, flags: Flags, notes: Notes) -> Labelled:
    """The rows and columns that a model can be fitted to."""
    data = _with_usable_target(data, flags, notes)
    schema = data.table.schema
    kept = {find_column(name, schema.names, "--keep") for name in flags.keep or ()}
    kept |= (offsets := set(roles.named(flags, "offset", "exposure").values()))
    faults: dict[str, list[str]] = {}
    separate = np.arange(len(data.cells)) if data.customers is None else one_each(data.customers)
    if flags.group and len(separate) < _FEWEST_ROWS:  # a few regions, say, are no customers
        separate = np.arange(len(data.cells))
    for column, cells in zip(schema.columns, data.table.values.T, strict=True):
        _refuse_infinity(column, cells, data.table)
        if column.name not in kept and (fault := _fault(column, cells, data, separate)):
            faults.setdefault(fault, []).append(column.name)
    for fault, names in faults.items():
        notes.add(f"Left out {listing(names, 6)}: {fault}")
    left_out = {name for names in faults.values() for name in names}
    if len(left_out | offsets) == len(schema):
        raise ValueError("No column is left to predict from; name one to use with --keep.")
    if not left_out:
        return data
    usable = (at for at, name in enumerate(schema.names) if name not in left_out)
    return data._replace(table=data.table.select(usable))


def held_out(data: Labelled, seed: int) -> Bools:
    """A random fifth of the customers, and of each class; every class keeps rows to fit on."""
    classes = np.unique(data.cells, return_inverse=True)[1] if data.has_classes else None
    return hold_out(labels_of(data.repeats, len(data.cells)), _HELD_OUT_EVERY, seed, classes)


def folds(data: Labelled, count: int, seed: int) -> Iterator[Bools]:
    """The test rows of each fold. Customers stay whole, and every class keeps rows to fit on."""
    classes = np.unique(data.cells, return_inverse=True)[1] if data.has_classes else None
    customers = labels_of(data.repeats, len(data.cells))
    fold = deal(customers, count, seed, classes)
    for aside in (fold == at for at in range(count)):
        if classes is not None:
            aside &= ~np.isin(customers, customers[~np.isin(classes, classes[~aside])])
        if aside.any():
            yield aside


def latest(data: Labelled, flags: Flags, notes: Notes) -> Bools:
    """The latest fifth of the rows. A --group stays whole, and so does a customer if it can."""
    assert data.times is not None
    aside = hold_out_latest(data.times, np.arange(len(data.cells)), _HELD_OUT_EVERY, flags.seed)
    if data.repeats is not None:
        whole = hold_out_latest(data.times, data.repeats.groups, _HELD_OUT_EVERY, flags.seed)
        early = 1 - aside[whole].mean()
        if early > 0.5 and flags.group:
            notes.add(
                f"Each group is held out whole, so {early:.0%} of the held-out rows are not "
                "among the latest. To test on the latest alone, leave --group out."
            )
        elif early > 0.5:
            notes.add(
                f"{data.repeats.words} span much of the time, so one customer can have rows on "
                "both sides of the hold-out. To test on new customers, give --group."
            )
        aside = whole if flags.group or early <= 0.5 else aside
    late = set(data.cells[aside]) - set(data.cells[~aside]) if data.has_classes else ()
    for cell in late:
        raise ValueError(
            f"--time: only the latest rows have the class {data.target.show(cell)!r}, so no model "
            "could learn it. Remove those rows, or leave --time out."
        )
    return aside


def _refuse_infinity(column: Column, cells: Floats, table: Table) -> None:
    if np.isinf(cells).any():
        raise ValueError(
            f"row {table.index[np.isinf(cells)][0]}, column {column.name!r} is infinite; "
            "correct or empty the cell."
        )


def _with_usable_target(data: Labelled, flags: Flags, notes: Notes) -> Labelled:
    target = data.target
    _refuse_infinity(target, data.cells, data.table)
    distinct, codes, counts = np.unique(data.cells, return_inverse=True, return_counts=True)
    if len(distinct) == 1:
        raise ValueError(
            f"The target {target.name!r} has only one value, {target.show(distinct[0])!r}; "
            "a model needs at least two classes or amounts."
        )
    if len(data.cells) < _FEWEST_ROWS:
        raise ValueError(
            f"The table has {counted(len(data.cells), 'usable row')}; "
            f"a model needs at least {_FEWEST_ROWS}."
        )
    if not data.has_classes:
        _require_amounts(data, flags.family or ("poisson" if flags.exposure else "gaussian"))
        if len(distinct) <= 10 and not (flags.family or flags.exposure):
            notes.add(
                f"{target.name!r} has {len(distinct)} values and was taken as an amount. If they "
                f"are classes, give --categorical {target.name!r}; if counts, --family poisson."
            )
        return data
    common: Bools = counts >= _FEWEST_PER_CLASS
    if not 2 <= common.sum() <= _MOST_CLASSES:
        raise ValueError(
            f"Of the {len(distinct):,} classes in {target.name!r}, {common.sum():,} have "
            f"{_FEWEST_PER_CLASS} rows or more; a model needs 2 to {_MOST_CLASSES} such."
        )
    if not common.all():
        rare = [target.show(cell) for cell in distinct[~common]]
        notes.add(
            f"Left out {counted(int(counts[~common].sum()), 'row')} whose class has fewer than "
            f"{_FEWEST_PER_CLASS} rows: {listing(rare, 6)}."
        )
    return data.take(common[codes])


def _require_amounts(data: Labelled, family: str) -> None:
    name, cells = data.target.name, data.cells
    if data.target.kind == "category":
        raise ValueError(f"The {family} family predicts numbers, but {name!r} holds labels.")
    bad = cells <= 0 if family == "gamma" else (cells < 0) & (family != "gaussian")
    if bad.any():
        other = "gaussian" if cells.min() < 0 else "tweedie"
        raise ValueError(
            f"row {data.table.index[bad][0]}, column {name!r} is {cells[bad][0]:g}, which the "
            f"{family} family cannot predict. Correct such rows, or give --family {other}."
        )


def _fault(column: Column, cells: Floats, data: Labelled, separate: Ints) -> str | None:
    if len(np.unique(cells)) == 1:
        return "every row has the same value."
    names_customers = data.repeats is not None and (
        data.repeats.column == column.name
        or (column.kind == "category" and len(np.unique(cells[separate])) == len(separate))
    )
    if names_customers or _is_identifier(column, cells) or _is_identifier(column, cells[separate]):
        return "it looks like an identifier. To model it, name it with --keep."
    if _gives_away(column, cells, data):
        return (
            f"it gives {data.target.name!r} away, so it was probably recorded afterwards or made "
            "from it. If it is known beforehand, name it with --keep."
        )
    return None


def _is_identifier(column: Column, cells: Floats) -> bool:
    present = cells[~np.isnan(cells)]
    if len(present) < _FEWEST_ROWS or column.kind not in ("category", "integer"):
        return False
    distinct = np.unique(present)
    share = len(distinct) / len(present)
    if is_identifier_name(column.name):
        return share > 0.5
    if column.is_categorical:
        return share > 0.9
    return share == 1 and bool(np.ptp(distinct) < 1.1 * len(distinct))


def _gives_away(column: Column, cells: Floats, data: Labelled) -> bool:
    """Whether rows that are neighbours in this column nearly always share their target."""
    # Shuffled first, or the order of a file sorted by its target would decide the ties.
    rows = np.random.default_rng(0).permutation(len(cells))[:20_000]
    rows = rows[np.argsort(cells[rows], kind="stable")]
    x, y = np.nan_to_num(cells[rows], nan=-np.inf), data.cells[rows]
    neighbours = x[1:] == x[:-1] if column.is_categorical else np.ones(len(x) - 1, bool)
    if neighbours.mean() < 0.5:
        return False
    if data.customers is not None:
        # One customer's rows are neighbours in every column, and would make each look like a leak.
        neighbours &= np.diff(data.customers[rows]) != 0
        if neighbours.sum() < _FEWEST_ROWS:
            return False
    if not data.has_classes:
        ranks = rankdata(y)
        steps = np.diff(ranks)[neighbours] ** 2
        return bool(steps.mean() < _LEAK_SLACK["amounts"] * 2 * ranks.var())
    counts = np.unique(y, return_counts=True)[1]
    by_chance = (1 - np.sum((counts / len(y)) ** 2)) * neighbours.sum()
    borders = 0 if column.is_categorical else len(counts) - 1
    changes = np.sum((y[1:] != y[:-1]) & neighbours) - borders
    return bool(by_chance >= 15 and changes <= _LEAK_SLACK["classes"] * by_chance)
