"""The real rows on which a model is judged, and what goes with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import Notes, suggestion
from whyfit._estimates import by_appearance, labels_of, read_clusters, repeats_in
from whyfit._masking.background import sample_positions
from whyfit._masking.players import Players
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.wrappers import final_step, is_a
from whyfit._table import Table, read_table, read_vector, read_weights, warn_if_reordered


@dataclass(frozen=True, eq=False)
class RealRows:
    table: Table  # it may hold protected columns that the model does not take
    y: Array | None
    customers: Ints  # a label for each row; rows that share one are not independent
    weights: Floats  # all 1 if none were given
    positions: Ints  # among the user's rows
    protected: Sequence[str]

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def people(self) -> int:
        return int(np.count_nonzero(np.bincount(self.customers)))

    @property
    def uneven(self) -> Floats | None:
        """The weights, or None if the rows count alike."""
        return self.weights if np.ptp(self.weights) else None

    def take(self, at: Ints, weights: Floats) -> "RealRows":
        y, table = None if self.y is None else self.y[at], self.table.take(at)
        return RealRows(table, y, self.customers[at], weights, self.positions[at], self.protected)

    def seen(self) -> "RealRows":
        """A row of no weight is no row."""
        at = np.flatnonzero(self.weights)
        return self if len(at) == len(self) else self.take(at, self.weights[at])

    def sample(self, count: int, seed: int) -> "RealRows":
        """At most `count` rows. One that is drawn several times has that number as its weight."""
        if len(self) <= count:
            return self
        drawn = sample_positions(len(self), count, seed, self.uneven)
        at, times = np.unique(drawn, return_counts=True)
        return self.take(at, times.astype(np.float64))


def read_rows(
    model: BoundModel,
    X: Any,
    table: Table,
    y: Any,
    sample_weight: Any,
    cv_groups: Any,
    protected: Any,
) -> RealRows:
    """`table` has the model's columns of `X`."""
    count, weights = len(table), read_weights(sample_weight, len(table))
    warn_if_reordered(
        table.index, model.notes, y=y, sample_weight=sample_weight, cv_groups=cv_groups
    )
    if cv_groups is None:
        customers = labels_of(repeats_in(X, table), count)
    else:
        given = read_clusters(table, cv_groups, Notes(), "")
        customers = np.arange(count) if given is None else given
    table, names = with_protected(X, table, protected)
    target = None if y is None else read_vector(y, count)
    weights = np.ones(count) if weights is None else weights
    return RealRows(table, target, customers, weights, np.arange(count), names)


def note_weights(model: BoundModel, rows: RealRows, notes: Notes) -> None:
    """Weights on only one side are often an oversight, and they change every figure."""
    is_weighted = bool((rows.weights != 1).any())
    if is_weighted:
        notes.add(
            "The rows are weighted, so the figures describe the population that they stand for. "
            "Margins of error count only the rows that were really seen."
        )
    if rows.uneven is not None and model.weights is None:
        notes.add("The reference rows, with which a row is compared, are not weighted.")
    if not is_weighted and model.weights is not None:
        notes.add(
            "The reference rows are weighted, but the rows that are judged here are not. If both "
            "were sampled in the same way, these figures mislead: pass sample_weight too."
        )


def independent(values: Floats, customers: Ints, weights: Floats | None, seed: int) -> Floats:
    """Rows that count alike and stand for the population, with at most one of each customer.

    Copies of a row would make every other row look far from the data, so a heavy customer is not
    drawn twice. The light ones are thinned instead, which leaves about Kish's effective number.
    """
    weights = np.ones(len(values)) if weights is None else weights / weights.max()
    customers = by_appearance(customers)
    # The least of exponential waiting times falls on each row in proportion to its rate.
    order = np.argsort(np.random.default_rng([seed, 7]).exponential(size=len(values)) / weights)
    own = order[np.unique(customers[order], return_index=True)[1]]
    totals = np.bincount(customers, weights)
    chances = totals / np.average(totals, weights=totals)
    return values[own[np.random.default_rng([seed, 8]).random(len(own)) < chances]]


def predicts_y(model: BoundModel) -> bool:
    """A hazard, a rank or an outlier's score is not on y's scale, nor is a censored time."""
    finds_outliers = is_a(final_step(model.adapter.model), "OutlierMixin")
    return model.adapter.family not in ("cox", "aft", "ranking") and not finds_outliers


def exposure_of(model: BoundModel, values: Floats) -> Floats:
    """What each row's prediction is in proportion to: its exposure, or else 1."""
    return np.ones(len(values)) if model.exposure is None else values[:, model.exposure]


def plain_offsets(model: BoundModel) -> list[int]:
    """The offset and the exposure, unless the model also learned from them. They drive nothing."""
    offsets = model.adapter.offsets
    learned = offsets.features if offsets is not None and offsets.added else ()
    return [at for at in model.offsets if at not in learned]


def with_protected(X: Any, table: Table, protected: Any) -> tuple[Table, list[str]]:
    """The table with any protected columns of `X` that it lacks, and all of their names."""
    several = np.iterable(protected) and not isinstance(protected, str)
    names = list(protected) if several else [] if protected is None else [protected]
    for name in names:
        if isinstance(name, str) and name not in table.schema.names:
            whole = read_table(X, what="X")
            if name not in whole.schema.names:
                known = dict.fromkeys([*table.schema.names, *whole.schema.names])
                raise ValueError(f"protected: X has no column {name!r}. {suggestion(name, known)}")
            table = with_columns(table, whole.select([whole.schema.position(name)]))
    positions = dict.fromkeys(table.schema.positions(names, "protected"))
    return table, [table.schema.names[at] for at in positions]


def with_columns(table: Table, other: Table) -> Table:
    """The table, and then those of the other columns that it lacks."""
    names = other.schema.names
    more = other.select(at for at, name in enumerate(names) if name not in table.schema.names)
    if not more.schema.columns:
        return table
    schema = replace(table.schema, columns=table.schema.columns + more.schema.columns)
    return Table(np.hstack([table.values, more.values]), schema, table.index)


def offset_players(model: BoundModel, players: Players) -> Bools:
    """Those that are nothing but `plain_offsets`."""
    drivers = np.delete(players.of_column, plain_offsets(model))
    return ~np.isin(np.arange(len(players)), drivers)
