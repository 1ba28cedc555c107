"""`fit_additive` on a Dask DataFrame: the search in memory, on sums that the workers add up.

The frame is read three times: for its types, for its tallies, and for its cells. The cells then
stay on the workers.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._additive.cells import AdditiveAxis
from whyfit._additive.fit import recorded
from whyfit._additive.record import AdditiveFit
from whyfit._additive.rows import Layout, Rows, Sums
from whyfit._additive.search import TermRules, fit_terms
from whyfit._additive.tallies import Learnt, Tally, Whole, learn_column, side_by_side
from whyfit._arrays import Array, Floats, Ints
from whyfit._estimates import among
from whyfit._linear.table.base import ONE_GROUP, TableModel, least_rows, require_suited
from whyfit._linear.table.columns import read_monotone
from whyfit._linear.table.encoding import EncodingRules, LinearEncoding
from whyfit._linear.table.levels import people_of, withhold_levels
from whyfit._linear.table.partitioned import Reader, read_partitions, stand_ins, target_of
from whyfit._linear.table.reference import drawn, draws_for, reference_of
from whyfit._linear.table.special_codes import read_special
from whyfit._linear.table.target import Target
from whyfit._parallel import serial_blas
from whyfit._settings import settings
from whyfit._table import Schema, Table
from whyfit._table.partitions import merged_in_order, reduce_in_order, shared
from whyfit._table.repeats import find_repeats
from whyfit._table.specimens import distinct_labels

_ROWS_EXAMINED, _CELLS_EXAMINED = 50_000, 2**23  # on the client, for repeats and dummies
_THIN = 2  # rows for each one in the sample


class PartitionedRows(Rows):
    """Each sum is the total of those of some `Rows`, whose weights together add up to one."""

    def __init__(
        self, axes: Sequence[AdditiveAxis], parts: list[Any], target: Target, counts: Sequence[int]
    ) -> None:
        self.axes, self.loss, self._parts = axes, target.loss, parts
        self.count, self.cluster_count = counts

    def __sizeof__(self) -> int:
        return object.__sizeof__(self)

    def _total(self, method: str, *arguments: Any) -> Any:
        from dask.delayed import delayed

        ask = delayed(partial(_answer, method, arguments))
        return reduce_in_order(_added, [ask(part) for part in self._parts])

    def sum_of_squares(self) -> float:
        return float(self._total("sum_of_squares"))

    def sums(self, layout: Layout, tables: Floats) -> Sums:
        return Sums(*self._total("sums", layout, tables))

    def gram(self, layout: Layout, tables: Floats, bases: Sequence[Floats]) -> Floats:
        return np.array(self._total("gram", layout, tables, bases))

    def joint_sums(self, layout: Layout, tables: Floats, pairs: Ints) -> Floats:
        return np.array(self._total("joint_sums", layout, tables, pairs))

    def joint_shares(self, pairs: Ints) -> Floats:
        return np.array(self._total("joint_shares", pairs))

    def cluster_squares(self, at: int, basis: Floats) -> Floats:
        return np.array(self._total("cluster_squares", at, basis))


def _answer(method: str, arguments: tuple[Any, ...], coded: list[Any]) -> Any:
    with settings(threads=1), serial_blas():  # Dask already runs a task on every core
        return getattr(coded[0], method)(*arguments)


def _added(first: Any, then: Any) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overshoots is undone
        return tuple(map(operator.add, first, then)) if isinstance(first, tuple) else first + then


class _Totals(NamedTuple):
    """Of one partition."""

    target: tuple[Array, Floats, Floats]
    weight: float
    ends: list[float]  # the least and greatest weight above zero
    rows: int  # that have weight
    clusters: int
    examined: Floats  # its share of a sample of all the rows
    repeats: tuple[str | None, ...]  # as `Whole.repeats`


def fit_partitions(
    model: TableModel[AdditiveFit],
    plan_for: Callable[[Schema, Sequence[AdditiveAxis], EncodingRules], TermRules],
    *arguments: Any,
) -> AdditiveFit:
    """The `arguments` are those of `fit`."""
    reader, parts, sizes = read_partitions(model, *arguments)
    whole, columns, totals = _learn_columns(model, reader, parts, sizes)
    target = target_of(model, reader.power, [own.target for own in totals])
    require_suited(target, whole.rules, reader.offsets)
    named = sorted((own for own in columns if own.customers), key=lambda own: own.customers)
    if arguments[-1] is None and (named or whole.repeats):
        _refuse_repeats(named[0].column.name if named else whole.repeats[0])
    schema = replace(reader.schema, columns=tuple(own.column for own in columns))
    encoding, axes = side_by_side(columns)
    plan = plan_for(schema, axes, whole.rules)
    coder = _Coder(reader, encoding, axes, target, sum(own.weight for own in totals))
    rows, picked = _keep_cells(coder, parts, totals, whole.weighted)
    fit = replace(
        recorded(fit_terms(rows, plan), schema, encoding, target, plan.signs),
        target=reader.name,
        text_dates=reader.text_dates,
        power=target.loss.power,
        offset=reader.offsets.offset,
        exposure=reader.offsets.exposure,
        rows=rows.count,
    )
    return _finish(fit, columns, np.vstack([own.examined for own in totals]), fit.terms(picked))


def _refuse_repeats(column: str | None) -> None:
    alike = "that repeat one another" if column is None else f"with the same {column!r}"
    key, label = column or "group", ""
    if column is None:
        label = "Label them in a column 'group' (exact copies by pandas.util.hash_pandas_object). "
    raise ValueError(
        f"Rows {alike} are not independent, and cannot be matched up across partitions. "
        f"{label}Bring each group into one, with rows = rows.shuffle({key!r}), and pass "
        f"cv_groups=rows[{key!r}]. If the rows are independent, pass a column that numbers them."
    )


def _learn_columns(
    model: TableModel[AdditiveFit], reader: Reader, parts: dict[int, Any], sizes: Ints
) -> tuple[Whole, list[Learnt], list[_Totals]]:
    """One pass. Each column's tallies are merged, and learnt from, on a worker."""
    from dask.base import compute
    from dask.delayed import delayed

    schema, sent = reader.schema, shared(reader)
    special = read_special(model.special, Table(np.empty((0, len(schema))), schema), np.arange(0))
    stated = {schema.position(name) for name in model.special or ()}
    amounts = {at for at, column in enumerate(schema.columns) if not column.is_categorical}
    searched = frozenset(() if model.special is False else amounts - stated)
    signs = read_monotone(schema, model.monotone, reader.offsets)
    rules = EncodingRules(0, special, {}, signs, reader.offsets.columns)
    named = [] if model.categorical is None else schema.positions(model.categorical)
    numbered = zip(parts.values(), parts, _examined(sizes, len(schema)), strict=True)
    tallied = [delayed(_tally)(sent, *own) for own in numbered]
    totals = [own[0] for own in tallied]
    labels = merged_in_order(_kept_apart, [own[1] for own in tallied])
    whole = delayed(partial(_completed, Whole(rules, searched, named), schema))(labels, *totals)
    columns = [
        delayed(partial(learn_column, at, column))(
            whole, merged_in_order(operator.add, [own[2 + at] for own in tallied])
        )
        for at, column in enumerate(schema.columns)
    ]
    whole, *found = compute(whole, *columns, *totals)
    return whole, found[: len(schema)], found[len(schema) :]


def _examined(sizes: Ints, width: int) -> list[Ints]:
    """Each partition's rows in a sample that does not depend on where the frame is cut."""
    starts = np.append(0, sizes.cumsum())
    size = min(starts[-1], _ROWS_EXAMINED, _CELLS_EXAMINED // width)
    places = np.sort(np.random.default_rng(0).choice(starts[-1], size, replace=False))
    parts = np.split(places, np.searchsorted(places, starts[1:-1]))
    return [own - start for own, start in zip(parts, starts, strict=False)]


def _tally(reader: Reader, given: Any, number: int, examined: Ints) -> list[Any]:
    """The partition's totals, the labels of its groups, and then each column's tally."""
    with reader.read(given, number) as part:
        used = np.flatnonzero(weights := part.weights)
        ends = [float(weights[used].min()), float(weights.max())] if len(used) else []
        clusters = len(used if part.clusters is None else np.unique(part.clusters[used]))
        # A thin sample seldom holds two rows of one customer, so its partition is asked as well.
        repeats = _signs(part.table) if len(part.table) >= _THIN * len(examined) else ()
        target, sample = stand_ins(part, reader.power), part.table.values[examined]
        totals = _Totals(target, float(weights.sum()), ends, len(used), clusters, sample, repeats)
        labels = distinct_labels([] if part.clusters is None else given.cv_groups)
        return [totals, labels, *(Tally.of(c, weights, part.clusters) for c in part.table.values.T)]


def _signs(table: Table) -> tuple[str | None, ...]:
    return () if (repeats := find_repeats(table)) is None else (repeats.column,)


def _kept_apart(first: Any, then: Any) -> Any:
    if (labels := first.append(then)).has_duplicates:
        raise ValueError(
            "cv_groups has a label in more than one partition, and a group's rows must be summed "
            "together. Shuffle the frame on that column first: rows = rows.shuffle('customer')."
        )
    return labels


def _completed(whole: Whole, schema: Schema, labels: Any, *totals: _Totals) -> Whole:
    if len(labels) == 1:
        raise ValueError(ONE_GROUP)
    if not (rows := sum(own.rows for own in totals)):
        raise ValueError("sample_weight is zero for every row; give some row a positive weight.")
    signs = _signs(Table(np.vstack([own.examined for own in totals]), schema))
    return whole._replace(
        rules=whole.rules._replace(min_rows=least_rows(rows)),
        weighted=len({end for own in totals for end in own.ends}) > 1,
        has_people=len(labels) > 0 and people_of(np.arange(len(labels))) is not None,
        repeats=sum((own.repeats for own in totals), signs),
    )


@dataclass(frozen=True)
class _Coder:
    reader: Reader
    encoding: LinearEncoding
    axes: list[AdditiveAxis]
    target: Target
    weight: float  # of all the rows

    def code(self, given: Any, number: int, draws: Floats | None) -> list[Any]:
        """The partition's `Rows`, and its share of the rows that are drawn."""
        with self.reader.read(given, number) as part:
            table, used, target = part.table, np.flatnonzero(part.weights), self.target
        values, y, shifts = table.values[used], part.y[used], part.shifts[used]
        if target.classes is not None:
            y = np.searchsorted(target.classes, y).astype(np.float64)
        elif not target.loss.power:
            y = (y - shifts - target.mean) / target.spread
        weights, shifted = part.weights[used] / self.weight, not target.loss.is_quadratic
        offsets = shifts if shifted and self.reader.offsets.columns else None
        loss = replace(target.loss, targets=y, weights=weights, offsets=offsets)
        cells = np.empty((len(self.axes), len(used)), np.uint16)
        for axis, own in zip(self.axes, cells, strict=True):
            own[:] = axis.cells(values, self.encoding, table.schema)
        picked = values if draws is None else values[drawn(weights, draws)]
        return [Rows(self.axes, cells, loss, among(part.clusters, used)), picked]


def _keep_cells(
    coder: _Coder, parts: dict[int, Any], totals: list[_Totals], weighted: bool
) -> tuple[Rows, Floats]:
    """One pass. Also returns the rows that `summarise_rows` would draw."""
    from dask.base import compute, persist
    from dask.delayed import delayed

    counts = sum(own.rows for own in totals), sum(own.clusters for own in totals)
    draws = draws_for(counts[0], len(coder.reader.schema), weighted)
    passed = np.cumsum([0.0, *(own.weight for own in totals)])
    passed /= passed[-1]
    coded, sent = [], shared(coder)
    for at, (number, part) in enumerate(parts.items()):
        if not totals[at].rows:
            continue
        low, high = passed[at : at + 2]
        own = (
            None if draws is None else (draws[(low <= draws) & (draws < high)] - low) / (high - low)
        )
        coded.append(delayed(_Coder.code)(sent, part, number, own))
    kept = list(persist(*coded))
    rows = PartitionedRows(coder.axes, kept, coder.target, counts)
    return rows, np.vstack(compute(*(own[1] for own in kept)))


def _finish(
    fit: AdditiveFit, columns: list[Learnt], examined: Floats, terms: Floats
) -> AdditiveFit:
    """As `TableModel._finish`."""
    tallies = {at: own.summary for at, own in enumerate(columns) if isinstance(own.summary, Tally)}
    # The examined rows go along, as standing for none, so that their levels are renumbered too.
    cells = {at: np.append(own.values, examined[:, at]) for at, own in tallies.items()}
    copies = {at: np.pad(own.counts[0], (0, len(examined))) for at, own in tallies.items()}
    fit, summaries = withhold_levels(fit, cells, copies), []
    for at, (column, own) in enumerate(zip(fit.schema.columns, columns, strict=True)):
        if isinstance(summary := own.summary, Tally):
            values, examined[:, at] = np.split(cells[at], [len(summary.values)])
            summary = replace(summary, values=values).summary(column, {}, has_people=False)
        summaries.append(summary)
    reference = reference_of(tuple(summaries), terms, fit.rows, Table(examined, fit.schema))
    return replace(fit, reference=reference)
