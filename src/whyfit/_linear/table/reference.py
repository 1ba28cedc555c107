"""What explanations need of the training rows: summaries, and rows made up from them.

A Shapley value of a linear score is a column's term less its mean, so the made-up rows first of
all keep each term's mean. They also keep each column's distribution and median, and the terms'
correlations, on which values in probabilities depend.
"""

import bisect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._linear.table.encoding import HOUR, LinearEncoding, LinearFactor, codes_of
from whyfit._linear.table.special_codes import Special, is_code, without_codes
from whyfit._parallel import spans
from whyfit._table import DAY, Column, Schema, Table
from whyfit._table.dummies import dummy_sets
from whyfit._table.privacy import FEWEST_ROWS

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 1_000, 2**21
_BINS = 50
_CELLS_AT_ONCE = 2**16
_MOST_CORRELATED = 50
_CYCLE_STEPS = {"month": 30 * DAY, "weekday": DAY, "hour": HOUR}

Terms = Callable[[Floats], Floats]  # a table's matrix to what each column adds to the score


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """Shares of the whole weight. A level past the column's last stands for those withheld."""

    labels: Floats  # levels, special codes, and NaN for a gap
    label_shares: Floats
    amounts: Floats  # ascending: the mean of each bin of rows
    amount_shares: Floats
    median: float
    step: float  # the amounts were multiples of it; 0 if of nothing

    def share_of(self, label: float) -> float:
        return float(self.label_shares[self.labels == label].sum())


@dataclass(frozen=True, eq=False)
class DummyColumns:
    columns: Ints
    full: bool  # whether every row had one of them on


@dataclass(frozen=True, eq=False)
class LinearReference:
    rows: int  # how many to make up
    columns: tuple[ColumnSummary, ...]
    correlated: Ints  # the columns with the strongest terms
    correlation: Floats
    dummies: tuple[DummyColumns, ...] = ()


def summarise_rows(
    table: Table, weights: Floats, people: Ints | None, encoding: LinearEncoding, terms: Terms
) -> LinearReference:
    """`people` labels each customer's rows, so that no summary is of one customer alone."""
    rows = np.flatnonzero(weights)
    weights, people = weights[rows], None if people is None else people[rows]
    draws = draws_for(len(rows), len(table.schema), bool(np.ptp(weights)))
    picked = rows if draws is None else rows[drawn(weights, draws)]
    columns = summarise_columns(table, rows, weights, people, encoding.special)
    return reference_of(columns, terms(table.values[picked]), len(rows), table)


def draws_for(rows: int, columns: int, weighted: bool) -> Floats | None:
    """Points along the whole weight, from 0 to 1, at which to take rows; None to take them all."""
    count = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // columns))
    return np.random.default_rng(0).random(count) if rows > count or weighted else None


def drawn(weights: Floats, draws: Floats) -> Ints:
    passed = weights.cumsum()
    return np.searchsorted(passed[:-1] / passed[-1], draws, "right")


def reference_of(
    columns: tuple[ColumnSummary, ...], own: Floats, rows: int, table: Table
) -> LinearReference:
    """`own` holds the terms of the rows that were drawn. Dummies are sought in `table`."""
    spreads = own.std(axis=0) * (np.ptp(own, axis=0) > 0)
    strongest = np.argsort(-spreads, kind="stable")[: min(_MOST_CORRELATED, rows // 10)]
    strongest = np.sort(strongest[spreads[strongest] > 0])
    correlation = _correlation(own[:, strongest]).round(3)
    dummies = summarise_dummies(table.schema, table.values)
    return LinearReference(len(own), columns, strongest, correlation, dummies)


def summarise_columns(
    table: Table,
    rows: Ints,
    weights: Floats,
    people: Ints | None,
    special: Special,
    copies: Ints | None = None,
) -> tuple[ColumnSummary, ...]:
    """With `copies`, each cell is distinct, and has so many rows and people: ``[2, rows]``."""
    columns, summaries = table.schema.columns, {}
    for at, column in enumerate(columns):
        if column.is_categorical:
            labels = np.append(np.arange(len(column.levels) + 1.0), np.nan)
            places = np.nan_to_num(table.values[rows, at], nan=len(labels) - 1).astype(np.intp)
            shares: Array = np.bincount(places, weights, len(labels))
            none = np.empty(0)
            held = labels[shares > 0], shares[shares > 0]
            summaries[at] = ColumnSummary(*held, none, none, 0.0, column.step or 1.0)
    measured = [at for at in range(len(columns)) if at not in summaries]
    for span in spans(len(measured), max(1, _CELLS_AT_ONCE // len(rows))):
        some = measured[span]
        cells, codes = (
            table.values.T[np.ix_(np.array(some), rows)],
            [special.get(at, ()) for at in some],
        )
        marked: list[tuple[Floats, Floats]] = [(np.empty(0), np.empty(0))] * len(some)
        labelled = np.isnan(cells).any(axis=1) | np.array([bool(own) for own in codes])
        for place in np.flatnonzero(labelled).tolist():
            labels = np.array([*codes[place], np.nan])
            shares = np.array([weights @ is_code(cells[place], label) for label in labels])
            marked[place] = labels[shares > 0], shares[shares > 0]
            cells[place] = without_codes(cells[place], codes[place])
        fractional = np.asarray((np.floor(cells) < cells).any(axis=1)).tolist()
        binned = _binned(cells, weights, people, codes, copies)
        for place, (means, totals, median) in enumerate(binned):
            step = columns[some[place]].step or float(not fractional[place])
            summaries[some[place]] = ColumnSummary(*marked[place], means, totals, median, step)
    return tuple(summaries[at] for at in range(len(columns)))


def _binned(
    cells: Floats,
    weights: Floats,
    people: Ints | None,
    codes: list[tuple[float, ...]],
    copies: Ints | None,
) -> Iterator[tuple[Floats, Floats, float]]:
    """Microaggregation: each run of neighbouring rows is replaced by its mean.

    For each column of ``cells[column, row]``: the runs' means, their shares, and the median.
    """
    plain = people is None and copies is None
    if plain and not np.ptp(weights):
        cells = np.sort(cells)
    else:
        order = np.argsort(cells)
        cells, weights = np.take_along_axis(cells, order, 1), weights[order]
    known, (count, rows) = ~np.isnan(cells), cells.shape
    shares, firsts = weights * known, known.copy()
    firsts[:, 1:] &= cells[:, 1:] != cells[:, :-1]
    passed = shares.cumsum(axis=1)
    middles = (passed < passed[:, -1:] * (0.5 - 1e-12)).sum(axis=1)
    layouts: dict[object, tuple[Ints, bool]] = {}  # columns with the same ties share their runs
    found = []
    for at, (size, middle) in enumerate(zip(known.sum(axis=1), middles, strict=True)):
        own, splits = firsts[at, :size], [np.searchsorted(cells[at], code) for code in codes[at]]
        key = (own.tobytes(), middle, *splits) if plain else at
        if key not in layouts:
            holders = None if people is None else people[order[at, :size]]
            sizes = None if copies is None else copies[:, order[at, :size]]
            layouts[key] = _runs(own, holders, middle, splits, sizes)
        found.append(layouts[key])
    # The runs of all the columns, end to end. Measured from its first cell, a constant stays exact.
    lengths = np.array([len(starts) for starts, _ in found])
    owner, ends = np.arange(count).repeat(lengths), lengths.cumsum().tolist()
    starts = np.concatenate([starts for starts, _ in found]) + owner * rows
    flat, medians = np.where(known, cells, 0.0).ravel(), cells[np.arange(count), middles]
    totals, means = np.add.reduceat(shares.ravel(), starts), flat[starts]
    flat -= means.repeat(np.diff(starts, append=flat.size))
    means += np.add.reduceat(shares.ravel() * flat, starts) / totals.clip(1e-300)
    squares = np.bincount(owner, totals * (means - medians[owner]) ** 2)
    spreads = np.sqrt(squares / passed[:, -1].clip(1e-300)).tolist()
    for at, (median, first, last) in enumerate(
        zip(medians.tolist(), [0, *ends], ends, strict=False)
    ):
        if last - first == 1:
            median, last = float(means[first]), first + bool(known[at, 0])
        elif found[at][1]:
            # It is one row's cell, perhaps an account number, so its last digits are dropped.
            median = round(median, 4 - math.floor(math.log10(spreads[at] or 1.0)))
        yield means[first:last], totals[first:last], median


def _runs(
    firsts: Bools, people: Ints | None, middle: int, splits: list[Any], copies: Ints | None
) -> tuple[Ints, bool]:
    """Where each run starts among a column's sorted rows, and whether few people have the median.

    `firsts` marks the first row of each value. The median is row `middle`, and a code would be
    sorted in at each row of `splits`.
    """
    if not len(firsts):
        return np.zeros(1, np.intp), False
    below = np.append(np.flatnonzero(firsts), len(firsts))
    heads = counts = np.diff(below)
    if people is not None:
        everyone = people.max() + 1
        heads = np.bincount(np.unique((firsts.cumsum() - 1) * everyone + people) // everyone)
    if copies is not None:
        counts, heads = copies
    ranks = np.append(0, counts.cumsum())
    size, after = max(FEWEST_ROWS, ranks[-1] // _BINS), np.searchsorted(below, middle + 1)
    # A common value, such as 0, is a run by itself, and no run spans the median or a code.
    common = np.flatnonzero(counts >= max(FEWEST_ROWS, size // 2))
    others = np.append(below.searchsorted(splits), ranks.searchsorted(range(0, ranks[-1], size)))
    passed = np.append(0, heads.cumsum())
    edges = [0, int(passed[-1])]
    for edge in passed[np.concatenate(([after], common, common + 1, others))].tolist():
        at = bisect.bisect_left(edges, edge, 1)
        if edges[at - 1] + FEWEST_ROWS <= edge <= edges[at] - FEWEST_ROWS:
            edges.insert(at, edge)
    return below[np.searchsorted(passed, edges[:-1])], bool(heads[after - 1] < FEWEST_ROWS)


def made_up_rows(
    reference: LinearReference, schema: Schema, encoding: LinearEncoding, terms: Terms
) -> Table:
    generator = np.random.default_rng(0)
    values, columns = np.empty((reference.rows, len(schema))), list(schema.columns)
    for at, summary in enumerate(reference.columns):
        cycles = [f for f in encoding.factors if f.position == at and f.part != "level"]
        cells = _cells(summary, reference.rows, columns[at], cycles)
        if columns[at].is_categorical:
            columns[at] = _with_rare_levels(columns[at], cells)
        values[:, at] = generator.permutation(cells)
    _correlate(values, reference, terms, generator)
    for dummies in reference.dummies:
        set_apart(values, dummies)
    if schema.container == "numpy":
        return Table(values, replace(schema, columns=tuple(columns)))
    if schema.container != "pandas":
        columns = [replace(column, dtype=None, gap="nan") for column in columns]
    return Table(values, replace(schema, columns=tuple(columns), container="pandas"))


def _apportion(shares: Floats, total: int) -> Ints:
    """Whole numbers in proportion to the shares, by largest remainders."""
    exact = shares * (total / shares.sum())
    counts: Ints = np.floor(exact).astype(np.intp)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def _cells(summary: ColumnSummary, rows: int, column: Column, cycles: list[LinearFactor]) -> Floats:
    *counts, count = _apportion(np.append(summary.label_shares, summary.amount_shares.sum()), rows)
    labels = summary.labels.repeat(np.array(counts, np.intp))
    if not count:
        return labels
    # Each cell is the mean of its slice of the distribution, which keeps the mean of the whole.
    shares = summary.amount_shares * (count / summary.amount_shares.sum())
    edges, excess = np.append(0, shares.cumsum()), summary.amounts - summary.median
    slices = np.diff(
        np.interp(np.arange(count + 1), edges, np.append(0, np.cumsum(shares * excess)))
    )
    within = np.searchsorted(edges[1:-1], np.arange(count) + 0.5)
    whole = np.isclose(slices, excess[within], rtol=1e-9, atol=1e-11 * np.abs(excess).max())
    amounts = np.where(whole, summary.amounts[within], summary.median + slices)
    middle = (count - 1) // 2
    surplus, amounts[middle] = amounts[middle] - summary.median, summary.median
    if count > 2:  # a neighbour makes up for it, as far as the range allows
        amounts[middle + (1 if surplus > 0 else -1)] += surplus
        ends = np.append(summary.amounts, summary.median)
        amounts = amounts.clip(ends.min(), ends.max())
    if summary.step:
        # Carrying each rounding error on to the next cell keeps the sum.
        steps = np.floor(amounts / summary.step)
        carried = np.diff(np.round(np.cumsum(amounts / summary.step - steps)), prepend=0)
        amounts = (steps + carried) * summary.step
    return np.append(_on_cycles(amounts, column, cycles) if cycles else amounts, labels)


def _on_cycles(times: Floats, column: Column, cycles: list[LinearFactor]) -> Floats:
    """Nearby times with the same mean, whose months, weekdays and hours have the right shares."""
    best, shift = times, 0.0
    for attempt in range(8):
        moved: Floats = times + column.snap(shift * np.linspace(0.5, 1.5, len(times)))
        for factor in reversed(cycles):
            moved = _on_cycle(moved, column, factor)
        miss = float(np.mean(moved - times))
        if not attempt or abs(miss) < abs(np.mean(best - times)):
            best = moved
        shift -= miss
    return best


def _on_cycle(times: Floats, column: Column, factor: LinearFactor) -> Floats:
    codes, month = codes_of(factor.part, column, times), codes_of("month", column, times)
    # The pool's rows go to an hour, day or month that has no indicator.
    spare = np.setdiff1d(np.arange(1, len(factor.codes) + 2), factor.codes)[0]
    offered = np.where(factor.codes > 0, factor.codes, spare)
    wanted = np.empty_like(codes)
    wanted[np.argsort(codes, kind="stable")] = np.sort(
        offered.repeat(_apportion(factor.shares, len(times)))
    )
    moved = times + (wanted - codes) * _CYCLE_STEPS[factor.part]
    if factor.part != "hour":  # a week forward or back undoes a slip into the next month
        month = wanted if factor.part == "month" else month
        moved -= 7 * DAY * ((codes_of("month", column, moved) - month + 6) % 12 - 6)
    return np.asarray(moved)


def _with_rare_levels(column: Column, cells: Floats) -> Column:
    """Spread the cells of withheld levels, in place, over made-up levels that are rare too."""
    rare = np.flatnonzero(cells == len(column.levels))
    if not len(rare):
        return column
    cells[rare] += np.arange(len(rare)) // (FEWEST_ROWS - 1)
    names = (f"(rare {at + 1})" for at in range(int(cells[rare[-1]]) + 1 - len(column.levels)))
    levels = (*column.levels, *names)
    common = np.zeros(len(levels), bool)
    common[: len(column.levels)] = True if column.common is None else column.common
    return replace(column, levels=levels, dtype=np.dtype(object), common=common)


def _correlation(terms: Floats) -> Floats:
    centred = terms - terms.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    return np.asarray(centred.T @ centred)


def _correlate(
    values: Floats, reference: LinearReference, terms: Terms, generator: np.random.Generator
) -> None:
    """Reorder each column by the ranks of correlated normal scores (Iman and Conover, 1982)."""
    columns = reference.correlated
    if len(columns) < 2:
        return
    own = terms(values)[:, columns]
    order = np.argsort(own, axis=0, kind="stable")
    own, cells = (np.take_along_axis(m, order, axis=0) for m in (own, values[:, columns]))
    noise = generator.normal(size=own.shape)
    noise = (noise - noise.mean(axis=0)) @ np.linalg.inv(np.linalg.cholesky(_correlation(noise))).T
    aim = reference.correlation.copy()
    # Terms with few values correlate less than their scores do, so the aim is corrected.
    for _ in range(6):
        variances, axes = np.linalg.eigh(aim)
        scores = noise @ (axes * np.sqrt(variances.clip(1e-6))) @ axes.T
        ranks = scores.argsort(axis=0).argsort(axis=0)
        reached = _correlation(np.take_along_axis(own, ranks, axis=0))
        aim = (aim + reference.correlation - reached).clip(-1, 1)
    values[:, columns] = np.take_along_axis(cells, ranks, axis=0)


def summarise_dummies(schema: Schema, rows: Floats) -> tuple[DummyColumns, ...]:
    return tuple(
        DummyColumns(columns, bool(_are_on(rows[:, columns]).any(axis=1).all()))
        for columns in dummy_sets(schema, rows)
    )


def set_apart(values: Floats, dummies: DummyColumns) -> None:
    """Move each dummy's ones to rows of its own, in place. Its count and most of its rows stay."""
    cells = values[:, dummies.columns]
    on, free = _are_on(cells), np.ones(len(values), bool)
    order = np.argsort(on.sum(axis=0), kind="stable")
    for at in order:
        rows = np.flatnonzero(free)
        # The commonest level of a full set absorbs the rounding of the others' counts.
        count = len(rows) if dummies.full and at == order[-1] else on[:, at].sum()
        claims = np.where(on[rows, at], -len(order), 0) + on[rows].sum(axis=1)
        taken = rows[np.argsort(claims, kind="stable")[:count]]
        values[:, dummies.columns[at]] = np.fmin.reduce(cells[:, at])
        values[taken, dummies.columns[at]], free[taken] = np.fmax.reduce(cells[:, at]), False


def _are_on(cells: Floats) -> Bools:
    return np.asarray(cells > np.fmin.reduce(cells, axis=0))
