"""The rows that a model is scored or refitted on, with all that goes with them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._estimates import among, by_appearance, read_clusters
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.refitting.refit import refit
from whyfit._predictor.refitting.reproduction import require_reproduced
from whyfit._table import Table, fingerprints, read_vector, read_weights, warn_if_reordered

_SHARE_BEYOND_CHANCE = 0.5


class Observed(NamedTuple):
    model: BoundModel
    table: Table
    y: Any  # an array; None only where it was not `needed`
    weights: Floats | None
    clusters: Ints | None
    seed: int

    @property
    def seen(self) -> Ints:
        """The positions of the rows that count. One of no weight is no row."""
        return np.arange(len(self.table)) if self.weights is None else np.flatnonzero(self.weights)

    @property
    def all_weights(self) -> Floats:
        """The weights, which are all 1 if none were given."""
        return np.ones(len(self.table)) if self.weights is None else self.weights

    @property
    def uneven(self) -> Floats | None:
        """The weights, or None if the rows count alike."""
        return self.weights if self.weights is not None and np.ptp(self.weights) else None

    @property
    def labels(self) -> Ints:
        """Each row's cluster, which is its own if it stands alone."""
        return np.arange(len(self.table)) if self.clusters is None else self.clusters

    @property
    def people(self) -> int:
        return int(np.count_nonzero(np.bincount(self.labels)))

    def take(self, rows: Ints, weights: Floats | None) -> "Observed":
        y = None if self.y is None else self.y[rows]
        clusters = None if self.clusters is None else by_appearance(self.clusters[rows])
        return Observed(self.model, self.table.take(rows), y, weights, clusters, self.seed)

    def without_weightless(self) -> "Observed":
        rows = self.seen
        return self if len(rows) == len(self.table) else self.take(rows, self.weights_of(rows))

    def for_challenger(self, challenger: Predictor, X: Any) -> tuple[BoundModel, Floats]:
        """A second model, which shares this one's notes, and its own columns of the rows `seen`."""
        model = replace(bind(challenger), notes=self.model.notes, sent=self.model.sent)
        model, table = model.read(X)
        return model, table.values[self.seen]

    def warn_if_reference_rows(self) -> None:
        if are_reference_rows(self.table.values, self.model.data):
            self.model.notes.warn(
                "X holds the predictor's own reference rows. If the model was trained on them, a "
                "feature that it overfits looks important; pass held-out rows."
            )

    def require_reproduced(self, same_rows: bool = False) -> None:
        given = (self.model, self.table.values, self.y, self.weights, self.seed)
        require_reproduced(*given, clusters=self.clusters, same_rows=same_rows)

    def weights_of(self, rows: Ints) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def refit(self, values: Floats, rows: Ints) -> BoundModel:
        """A copy fitted to `values` in place of `rows`."""
        y, weights, own = self.y[rows], self.weights_of(rows), among(self.clusters, rows)
        return refit(self.model, values, y, sample_weight=weights, clusters=own, seed=self.seed)


def read_observed(
    p: Predictor,
    X: Any,
    y: Any,
    sample_weight: Any,
    cv_groups: Any,
    seed: int,
    effect: str | None,
    *,
    needed: bool = True,
) -> Observed:
    """`effect` says what the clusters are used for, to end their note. None looks for none.

    They are also looked for in the columns of `X` that the model does not take.
    Unless it is `needed`, `y` may be None.
    """
    bind(p).require_one_model()
    model, table = bind(p).read(X)
    target = read_vector(y, len(table)) if needed or y is not None else None
    weights = read_weights(sample_weight, len(table))
    warn_if_reordered(
        table.index, model.notes, y=y, sample_weight=sample_weight, cv_groups=cv_groups
    )
    clusters = read_clusters(table, cv_groups, model.notes, effect, X) if effect else None
    if weights is not None and clusters is not None and not np.ptp(clusters[weights > 0]):
        raise ValueError("Only one group of rows has any sample_weight; at least 2 must.")
    return Observed(model, table, target, weights, clusters, seed)


def are_reference_rows(rows: Floats, reference: Floats) -> bool:
    """True if the tables are the same, or either is mostly a part of the other."""
    ours, theirs = np.sort(fingerprints(rows)), np.sort(fingerprints(reference))
    return np.array_equal(ours, theirs) or _mostly_in(ours, theirs) or _mostly_in(theirs, ours)


def _mostly_in(part: Array, whole: Array) -> bool:
    # A fresh row matches about as often as a row of the table has a twin in it (Good and Turing).
    distinct, counts = np.unique(whole, return_counts=True)
    by_chance = counts[counts > 1].sum() / len(whole)
    return bool(np.isin(part, distinct).mean() - by_chance > _SHARE_BEYOND_CHANCE)
