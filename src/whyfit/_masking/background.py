"""The background: the reference rows that stand in for a feature that is unknown.

A quantity such as a Shapley value is defined as a mean over all of them. A method that cannot
afford them all takes a sample, which remembers what it was drawn from and so knows its own error.
"""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints, differs
from whyfit._checks import Notes, listing, whole_number
from whyfit._estimates import RunningMean, clusters_of, standard_error, standardised
from whyfit._masking.players import NOBODY, Players
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._table import Schema, Table

_MOST_HALVINGS = 4
_LARGEST_POOL = 2**16
_ROWS_PER_COLUMN = 4  # with fewer, there are too many means to match


@dataclass(frozen=True)
class Background:
    """Rows and their weights. A sample is drawn by weight, so its own rows count alike."""

    rows: Floats
    weights: Floats | None = None
    is_default: bool = False  # only then may a method thin it
    drawn_from: int = 0  # how many rows this is a sample of; 0 if it is none
    with_replacement: bool = False
    z_scores: Floats | None = None  # of a balanced sample's cells, among all the rows

    @classmethod
    def of(cls, model: BoundModel) -> "Background":
        """All of the predictor's data."""
        return cls(model.data, is_default=True)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_sampled(self) -> bool:
        return self.drawn_from > 0

    @property
    def population(self) -> float:
        """How many draws would leave no sampling error."""
        return math.inf if self.with_replacement else self.drawn_from or len(self)

    def sample(self, count: int, seed: int) -> "Background":
        """At most `count` of the rows, kept in their order."""
        if len(self) <= count:
            return self
        return Background(
            self.rows[sample_positions(len(self), count, seed, self.weights)],
            drawn_from=self.drawn_from or len(self),
            with_replacement=self.with_replacement or self.weights is not None,
        )

    def affordable(self, limit: int, seed: int, notes: Notes) -> "Background":
        """The default background thinned to `limit` rows. One that the user chose is kept whole."""
        sample = self.sample(limit, seed) if self.is_default else self
        if sample is not self:
            sample.note_thinning(notes)
        return sample

    def note_thinning(self, notes: Notes) -> None:
        notes.add(
            f"The background is a random sample of {len(self):,} of the {self.drawn_from:,} "
            "reference rows, and the standard errors count that. Pass background= to choose its "
            "size or its rows."
        )

    def balanced(self, schema: Schema, limit: int, seed: int) -> "Background":
        """Like `affordable` with no note, and with the columns' means matched where that can be."""
        sample = self.affordable(limit, seed, Notes())
        if sample is self or self.weights is not None:
            return sample
        found = balanced_sample(schema, self.rows, limit, seed)
        return replace(sample, rows=self.rows[found[0]], z_scores=found[1]) if found else sample

    def mean(self, terms: Floats) -> Floats:
        """The mean over the background of `terms`, ``[rows, ...]``."""
        return np.asarray(np.average(terms, axis=0, weights=self.weights))

    def std_error(self, terms: Floats, sizes: Array | None = None) -> Floats:
        """The sampling error of `mean`. With `sizes`, each term is a mean over so many rows."""
        if not self.is_sampled:
            return np.zeros(terms.shape[1:])
        return standard_error(
            terms, sizes=sizes, fraction=len(self) / self.population, widen="tails"
        )

    def running_mean(self, unit: float | Floats) -> RunningMean:
        """A mean and its error, for terms of equal weight that are too many to keep."""
        return RunningMean(unit, len(self) / self.population)

    def allow_for_rare_values(self, error: Floats, model: BoundModel, players: Players) -> None:
        """Raise the errors of values or interactions where a player varies only outside the sample.

        The sample's spread says nothing of such a player, so it gets the median of the others'
        errors. So do its interactions, whose fellows may have no error at all.
        """
        if not self.is_sampled:
            return
        first, playing = self.rows[0], players.of_column != NOBODY
        varies, hidden = np.zeros((2, len(players)), bool)
        varies[players.of_column[playing & differs(self.rows, first).any(axis=0)]] = True
        for at in np.flatnonzero(playing & ~varies[players.of_column]):
            hidden[players.of_column[at]] |= differs(model.data[:, at], first[at]).any()
        if not hidden.any():
            return
        names = listing(players.names[at] for at in np.flatnonzero(hidden))
        model.notes.add(
            f"The sampled background misses the rare values of {names}, so the standard errors "
            "there are borrowed from the other features. A larger background would show them."
        )
        own, unsure = error, hidden
        if error.ndim == 3:
            own, pairs = error.diagonal(axis1=1, axis2=2), np.outer(hidden, hidden | varies)
            unsure = pairs | pairs.T
        typical = np.median(own[:, varies], axis=1) if varies.any() else np.full(len(own), np.inf)
        error[:, unsure] = np.maximum(error[:, unsure], typical[:, None])


def read_background(model: BoundModel, background: Any, seed: int) -> tuple[BoundModel, Background]:
    """None is all of the predictor's data, a number a sample of them, and a table is used whole."""
    if background is None:
        return model, Background.of(model)
    if isinstance(background, numbers.Number):
        count = whole_number("background", background, minimum=2)  # one row would show no error
        return model, replace(Background.of(model).sample(count, seed), is_default=False)
    model, table = model.read(background, "background")
    return model, Background(table.values)


@per_predictor
def reference_clusters(model: BoundModel) -> Ints:
    """The cluster of each row of the predictor's data."""
    return clusters_of(Table(model.data, model.schema))


def sample_positions(rows: int, count: int, seed: int, weights: Floats | None = None) -> Ints:
    """At most `count` random positions, ascending. Draws by weight are made with replacement."""
    if rows <= count and weights is None:
        return np.arange(rows)
    chances = None if weights is None else weights / weights.sum()
    return np.sort(np.random.default_rng(seed).choice(rows, count, weights is not None, chances))


def sample_rows(rows: Floats, count: int, seed: int) -> Floats:
    """At most `count` rows, to try something on. To average over them, use a `Background`."""
    return rows if len(rows) <= count else rows[sample_positions(len(rows), count, seed)]


def balanced_sample(
    schema: Schema, rows: Floats, count: int, seed: int
) -> tuple[Ints, Floats] | None:
    """A sample whose column means match the table's, though every row is equally likely in it.

    Most of a random background's error is that its means are off, which can give a small effect
    the wrong sign. A larger pool is halved again and again, keeping one row of each pair so that
    the halves' means stay close. No model is used, so values still add up over models and labels.

    Returns the positions, ascending, and those rows' z-scores; None if the sizes leave no room.
    """
    halvings = min(_MOST_HALVINGS, (min(len(rows), _LARGEST_POOL) // count).bit_length() - 1)
    if halvings < 1 or count < _ROWS_PER_COLUMN * len(schema):
        return None
    random = np.random.default_rng([seed, 7])
    pool = random.choice(len(rows), count << halvings, replace=False)
    scores = np.empty((len(pool), len(schema)))
    for at, (column, cells) in enumerate(zip(schema.columns, rows.T, strict=True)):
        if column.is_categorical:  # only the share of its commonest level is matched
            counts = np.bincount(cells[np.isfinite(cells)].astype(np.intp), minlength=1)
            cells = 1.0 * (cells == counts.argmax())
        scores[:, at] = standardised(np.ascontiguousarray(cells))[pool]
    kept = np.arange(len(pool))
    for _ in range(halvings):
        first, second = kept.reshape(2, -1)
        # Either half is as good, and a coin between them gives each row the same chance.
        signs = _cancelling_signs(scores[first] - scores[second]) * random.choice([-1, 1])
        kept = np.where(signs > 0, first, second)
    kept = kept[np.argsort(pool[kept])]
    return pool[kept], scores[kept]


def _cancelling_signs(vectors: Floats) -> Floats:
    """Signs that keep the sum of the vectors short: each in turn opposes the sum so far."""
    signs, total = np.zeros(len(vectors)), np.zeros(vectors.shape[1])
    for at in np.argsort(-np.einsum("ij,ij->i", vectors, vectors), kind="stable").tolist():
        vector = vectors[at]
        signs[at], total = (-1, total - vector) if total.dot(vector) > 0 else (1, total + vector)
    return signs
