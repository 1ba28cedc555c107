"""What goes with the real rows on which a model is audited: protected columns, weights, offsets."""

from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import Notes
from whyfit._estimates import by_appearance
from whyfit._losses.observed import Observed, read_observed
from whyfit._masking.players import Players
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor
from whyfit._table.further import column_of, with_columns


def read_rows(
    p: Predictor, X: Any, y: Any, sample_weight: Any, cv_groups: Any, protected: Any, seed: int
) -> tuple[Observed, list[str]]:
    """The rows, and the protected columns' names. The table has those even if unmodelled."""
    effect = "count as one in tests and intervals"
    rows = read_observed(p, X, y, sample_weight, cv_groups, seed, effect, needed=False)
    several, table = np.iterable(protected) and not isinstance(protected, str), rows.table
    names = list(protected) if several else [] if protected is None else [protected]
    for name in names:
        if isinstance(name, str):
            table = with_columns(table, column_of(X, table, name, "protected"))
    positions = dict.fromkeys(table.schema.positions(names, "protected"))
    return rows._replace(table=table), [table.schema.names[at] for at in positions]


def note_weights(model: BoundModel, rows: Observed, notes: Notes) -> None:
    """Weights on only one side are often an oversight, and they change every figure."""
    is_weighted = bool((rows.all_weights != 1).any())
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


def plain_offsets(model: BoundModel) -> list[int]:
    """The offset and the exposure, unless the model also learned from them. They drive nothing."""
    offsets = model.adapter.offsets
    learned = offsets.features if offsets is not None and offsets.added else ()
    return [at for at in model.offsets if at not in learned]


def offset_players(model: BoundModel, players: Players) -> Bools:
    """Those that are nothing but `plain_offsets`."""
    drivers = np.delete(players.of_column, plain_offsets(model))
    return ~np.isin(np.arange(len(players)), drivers)
