"""One pass over a table. Its parts are tallied apart and merged, and no row is needed again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import QuietNotes, suggestion
from whyfit._drift import leaves
from whyfit._drift.errors import Side, contributions
from whyfit._drift.sample import Sample, scrambled
from whyfit._drift.shifts import Counts, level_keys
from whyfit._estimates import totals_by, unit_of
from whyfit._masking.players import Players
from whyfit._parallel import on_threads
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.decisions import decided_for, decides
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Structure
from whyfit._settings import current, settings
from whyfit._shapley.tree_shap.plan import Plan, make_plan
from whyfit._table import (
    Table,
    fingerprints,
    partitions,
    read_vector,
    read_weights,
    warn_if_reordered,
)
from whyfit._table.repeats import is_identifier_name, names_customer

ROWS_KEPT = 2**15
_CELLS_KEPT, _FEWEST_KEPT = 2**23, 2048
_FOLDS = 4096
_MOST_IDENTIFIERS = 4
_TIE = 1e-5  # relatively; so near the threshold, the model's own arithmetic decides


def key_cells(table: Table, identifiers: Floats, columns: Sequence[int]) -> Floats:
    """Of the model's columns and then the identifiers, as every part of any table spells them."""
    cells, width = np.empty((len(table), len(columns))), len(table.schema)
    for place, at in enumerate(columns):
        own = table.values[:, at] if at < width else identifiers[:, at - width]
        if at < width and (column := table.schema.columns[at]).is_categorical:
            own = np.append(level_keys(column) >> np.uint64(11), np.nan)[column.codes(own)]
        cells[:, place] = np.where(np.isnan(own), np.inf, own + 0.0)
    return cells


class Key(NamedTuple):
    """The columns that tell a customer, and the fingerprints of cells that are nobody's."""

    columns: Sequence[int]
    fillers: Array

    def labels(self, table: Table, identifiers: Floats, lots: Array, seed: int) -> Array:
        prints = fingerprints(key_cells(table, identifiers, self.columns))
        return np.where(np.isin(prints, self.fillers), lots, scrambled(prints, seed))


@dataclass(frozen=True, eq=False)
class Job:
    """All that the pass needs, on any machine."""

    p: Predictor
    players: Players
    seed: int
    key: Key | None = None  # once a first pass has shown it

    @property
    def size(self) -> int:
        """How many rows are kept."""
        return min(ROWS_KEPT, max(_FEWEST_KEPT, _CELLS_KEPT // len(self.players.of_column)))


class Source(NamedTuple):
    """A table or a part of one. Weights and groups are a column's name, values, or None."""

    rows: Any
    sample_weight: Any = None
    cv_groups: Any = None


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums over all the rows, by weight."""

    rows: Sample
    # The weight, predictions and decisions of folds, [3, folds]: dealt by group, and row by row.
    folds: Floats
    loose_folds: Floats
    columns: list[Counts]
    for_structure: Floats | None  # what `structure_sums` gives, if it was asked and could
    evaluations: int
    identifiers: list[str]  # the names of the sample's
    customer: str | None  # the column that gave the groups, if only its name spoke for that

    @property
    def weight(self) -> float:
        return float(self.folds[0].sum())

    @property
    def mean(self) -> float:
        return float(self.folds[1].sum()) / self.weight

    @property
    def rate(self) -> float:
        return float(self.folds[2].sum()) / self.weight

    def side(self, size: int) -> Side:
        """The predictions of all rows show how much surer the table is than its sample."""
        rows = self.rows.thinned(size)
        if rows.is_whole:
            return Side(rows, 1.0)
        ours = totals_by(rows.labels, contributions(rows, rows.predictions[:, None]))
        folds = self.loose_folds if rows.groups is None else self.folds
        if self.rows.is_whole:  # its groups may have been found since
            folds = _folds(self.rows, self.rows.labels)
        if not ours.any():
            return Side(rows, float(np.sqrt(len(rows) / rows.seen)))
        whole, unit = (folds[1] - self.mean * folds[0]) / self.weight, unit_of(ours)
        return Side(rows, float(np.linalg.norm(whole / unit) / np.linalg.norm(ours / unit)) or 1.0)


def _folds(rows: Sample, labels: Array) -> Floats:
    fold = (labels % np.uint64(_FOLDS)).astype(np.intp)
    terms = (1.0, rows.predictions, rows.decided)
    return np.array([np.bincount(fold, rows.weights * own, _FOLDS) for own in terms])


def _decided(model: BoundModel, values: Floats, predictions: Floats) -> Floats:
    """Where one number stands for the threshold, the model is not asked about every row again."""
    decided, unsure = np.zeros(len(values)), np.full(len(values), decides(model))
    if (cut := model.threshold_in(model.units)) is not None:
        decided[predictions > cut] = 1
        unsure = np.abs(predictions - cut) <= _TIE * (abs(cut) + np.abs(predictions).mean())
    if unsure.any():
        decided[unsure] = decided_for(model, values[unsure])
    return decided


def leaf_layout(structure: Structure, players: Players) -> tuple[Plan, Ints | None]:
    plan = make_plan(structure.trees, players.of_column[structure.inputs.owner])
    return plan, None if structure.joint else leaves.layout(plan)


def structure_sums(structure: Structure, players: Players, rows: Sample) -> Floats | None:
    """The sum of each player's linear terms, and then the counts at the leaves if they fit."""
    plan, starts = leaf_layout(structure, players)
    if starts is None:
        return None
    values, terms = rows.table.values, np.zeros(len(players))
    if len(structure.weights):
        terms = np.bincount(players.of_column, rows.weights @ structure.terms(values)).astype(float)
    return np.append(terms, leaves.count(plan, starts, structure.inputs, values, rows.weights))


def _column(rows: Any, given: Any, option: str, what: str) -> Any:
    if not isinstance(given, str):
        return given
    if given not in (names := _names(rows)):
        cure = suggestion(given, names) if names else "Pass a pair of arrays instead."
        raise ValueError(f"{option}: {what} has no column {given!r}. {cure}")
    return rows[given]


def _names(rows: Any) -> list[str]:
    names = getattr(rows, "column_names", None) or getattr(rows, "columns", ())
    return [name for name in names if isinstance(name, str)]


def _identifiers(model: BoundModel, source: Source) -> list[str]:
    """Columns outside the model that may show who is who, unless the user has said that."""
    others = (name for name in _names(source.rows) if name not in model.schema.names)
    found = list(filter(is_identifier_name, others)) if source.cv_groups is None else []
    return sorted(found, key=names_customer, reverse=True)[:_MOST_IDENTIFIERS]


def _groups(source: Source, given: Any, lots: Array, seed: int) -> tuple[Array | None, str | None]:
    """Each row's label, and the name of any column that was taken for the customer's.

    Going by the name spares a large table the second pass that `customers` would make.
    """
    if given is not None:
        hashes = partitions.label_hashes(read_vector(given, len(lots), "cv_groups"))
        return scrambled(hashes, seed), None
    if (name := next(filter(names_customer, _names(source.rows)), None)) is None:
        return None, None
    hashes = _hashes(source.rows[name])
    return np.where(hashes == 0, lots, scrambled(hashes, seed)), name


def _tally(job: Job, what: str, source: Source, start: int, large: bool) -> Tally | None:
    """Of rows that have `start` others before them; None if they have no weight."""
    model = bind(job.p)
    model, table = replace(model, notes=QuietNotes()).read(source.rows, what)
    given = _column(source.rows, source.sample_weight, "sample_weight", what)
    labels = _column(source.rows, source.cv_groups, "cv_groups", what)
    warn_if_reordered(table.index, bind(job.p).notes, sample_weight=given, cv_groups=labels)
    if given is not None and (read_vector(given, len(table), "sample_weight") == 0).all():
        return None
    weights = read_weights(given, len(table))
    weights = np.ones(len(table)) if weights is None else weights
    seen: Any = slice(None) if weights.all() else np.flatnonzero(weights)
    lots = scrambled(start + np.arange(len(table)), job.seed)
    names = _identifiers(model, source)
    hashes = np.array([_hashes(source.rows[name]) for name in names], np.uint64)
    identifiers = np.where(hashes == 0, np.nan, hashes >> np.uint64(11))
    identifiers = identifiers.reshape(len(names), len(table)).T
    groups, customer = (
        _groups(source, labels, lots, job.seed)
        if job.key is None
        else (job.key.labels(table, identifiers, lots, job.seed), None)
    )
    values = table.values[seen]
    predictions = model.predict(values)
    rows = Sample(
        Table(values, table.schema),
        weights[seen],
        lots[seen],
        None if groups is None else groups[seen],
        identifiers[seen],
        predictions,
        _decided(model, values, predictions),
        len(values),
    )
    sums = None
    if large or len(rows) > job.size:
        structure = choose_route(model, additive=True, quiet=True).structure
        sums = None if structure is None else structure_sums(structure, job.players, rows)
    columns = on_threads(
        lambda at: Counts.of(table.schema.columns[at], values[:, at], rows.weights),
        range(len(table.schema)),
    )
    folds = _folds(rows, rows.labels), _folds(rows, rows.lots)
    return Tally(rows.thinned(job.size), *folds, columns, sums, model.sent.rows, names, customer)


def _hashes(cells: Any) -> Array:
    try:
        return partitions.label_hashes(cells)
    except TypeError:  # a column that the model does not take may hold anything, such as lists
        return np.zeros(len(cells), np.uint64)


def _merged(size: int, one: Tally | None, other: Tally | None) -> Tally | None:
    if one is None or other is None:
        return one or other
    ours, theirs = one.for_structure, other.for_structure
    return Tally(
        one.rows.followed_by(other.rows).thinned(size),
        one.folds + other.folds,
        one.loose_folds + other.loose_folds,
        [a.plus(b) for a, b in zip(one.columns, other.columns, strict=True)],
        None if ours is None or theirs is None or len(ours) != len(theirs) else ours + theirs,
        one.evaluations + other.evaluations,
        one.identifiers,
        one.customer,
    )


def tally_parts(job: Job, what: str, parts: Iterable[Source], rows: int) -> Tally:
    """Of a table of so many `rows`, which comes a part at a time."""

    def each() -> Iterable[Tally | None]:
        start = 0
        for part in parts:
            yield _tally(job, what, part, start, rows > job.size)
            start += len(part.rows)

    return _required(reduce(partial(_merged, job.size), each()), what)


def tally(job: Job, what: str, source: Source) -> Tally:
    if not partitions.is_dask(source.rows):
        return _required(_tally(job, what, source, 0, large=False), what)
    rows, model = source.rows, bind(job.p)
    if not partitions.is_frame(rows) or rows.ndim != 2:
        raise TypeError(
            f"{what} must be a Dask DataFrame; got a Dask {type(rows).__name__}. "
            "Convert it with dask.dataframe.from_dask_array or to_frame."
        )
    vectors = {
        option: _column(rows, given, option, what)
        for option, given in zip(Source._fields[1:], source[1:], strict=True)
        if given is not None
    }
    taken = partitions.used_columns(rows, model.schema, what, _identifiers(model, source))
    parts = partitions.map_rows(partial(_Partition.of, list(vectors)), {"X": taken, **vectors})
    task, common = partial(_tally_partition, what, current().memory), partitions.shared(job)
    tallies = partitions.map_with_starts(task, parts, common)
    return _required(partitions.reduce_in_order(partial(_merged, job.size), tallies), what)


@dataclass(frozen=True)
class _Partition:
    source: Source

    @classmethod
    def of(cls, options: Sequence[str], rows: Any, *vectors: Any) -> "_Partition":
        partitions.require_same_rows(rows, *vectors)
        return cls(Source(rows, **dict(zip(options, vectors, strict=True))))

    def __len__(self) -> int:
        return len(self.source.rows)


def _tally_partition(
    what: str, memory: int, part: _Partition, start: int, job: Job
) -> Tally | None:
    if not len(part):
        return None
    rows = partitions.undo_string_conversion(part.source.rows, bind(job.p).schema)
    with settings(threads=1, progress=False, memory=memory):  # Dask runs a task on every core
        return _tally(job, what, part.source._replace(rows=rows), start, large=True)


def _required(found: Tally | None, what: str) -> Tally:
    if found is None:
        raise ValueError(
            f"{what} has no rows, or sample_weight is zero for every row of it; it needs a row "
            "with a positive weight."
        )
    return found
