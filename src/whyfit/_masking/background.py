"""The background: the reference rows that stand in for a feature that is unknown.

A quantity such as a Shapley value is defined as a mean over all of them. A method that cannot
afford them all takes a sample, which remembers what it was drawn from and so knows its own error.
That error comes from the draw alone, so it holds however the rows depend on each other, as one
customer's do.
"""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints, differs
from whyfit._checks import Notes, listing, whole_number
from whyfit._estimates import RunningMean, clusters_of, quantiles, standard_error, standardised
from whyfit._masking.players import NOBODY, Players
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._predictor.decisions import decided_for
from whyfit._predictor.thresholds import Threshold
from whyfit._table import Schema, Table

_MOST_HALVINGS = 4
_LARGEST_POOL = 2**16
_ROWS_PER_COLUMN = 4  # with fewer, there are too many means to match
_BORDERLINE_PARTS = 10  # the borderline is one of them


@dataclass(frozen=True)
class Background:
    """Rows and their weights. A sample is drawn by weight, so its own rows count alike."""

    rows: Floats
    weights: Floats | None = None
    is_default: bool = False  # only then may a method thin it
    source: "Background | None" = None  # all the rows, if these are a sample
    borderline: int | None = None  # how many rows the borderline has, if these stand for it
    z_scores: Floats | None = None  # of a balanced sample's cells, among all the rows

    @classmethod
    def of(cls, model: BoundModel) -> "Background":
        """All of the predictor's data."""
        return cls(model.data, model.weights, is_default=True)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_sampled(self) -> bool:
        return self.source is not None

    @property
    def whole(self) -> "Background":
        return self.source or self

    @property
    def population(self) -> float:
        """How many draws would leave no sampling error. Draws by weight are with replacement."""
        return math.inf if self.is_sampled and self.whole.weights is not None else len(self.whole)

    @property
    def shares(self) -> Floats:
        """Each row's part of the whole weight."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return np.asarray(weights / weights.sum())

    def sample(self, count: int, seed: int) -> "Background":
        """At most `count` of the rows, kept in their order."""
        if len(self) <= count:
            return self
        rows = self.rows[sample_positions(len(self), count, seed, self.weights)]
        return Background(rows, source=self.whole, borderline=self.borderline)

    def affordable(self, limit: int, seed: int, notes: Notes) -> "Background":
        """The default background thinned to `limit` rows. One that the user chose is kept whole."""
        sample = self.sample(limit, seed) if self.is_default else self
        if sample is not self:
            sample.note_thinning(notes)
        return sample

    def note_thinning(self, notes: Notes) -> None:
        notes.add(
            f"The background is a random sample of {len(self):,} of the {len(self.whole):,} "
            f"{'borderline' if self.borderline else 'reference'} rows, and the standard errors "
            "count that. Pass background= to choose its size or its rows."
        )

    def balanced(self, schema: Schema, limit: int, seed: int) -> "Background":
        """Like `affordable` with no note, and with the columns' means matched where that can be."""
        sample = self.affordable(limit, seed, Notes())
        if sample is self:
            return sample
        found = balanced_sample(schema, self.rows, limit, seed, self.weights)
        return replace(sample, rows=self.rows[found[0]], z_scores=found[1]) if found else sample

    def mean(self, terms: Floats) -> Floats:
        """The mean over the background of `terms`, ``[rows, ...]``."""
        return np.asarray(np.average(terms, axis=0, weights=self.weights))

    def std_error(self, terms: Floats) -> Floats:
        """The sampling error of `mean`."""
        if not self.is_sampled:
            return np.zeros(terms.shape[1:])
        return standard_error(terms, fraction=len(self) / self.population, widen="tails")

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
            hidden[players.of_column[at]] |= differs(self.whole.rows[:, at], first[at]).any()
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
    """None is all of the predictor's data, and a number or "borderline" some. A table is whole."""
    if background is None:
        return model, Background.of(model)
    if isinstance(background, Background):  # from another method, which has encoded the rows
        return model, background
    if isinstance(background, str):
        if background != "borderline":
            raise ValueError(
                f"background must be a table, a number of rows or 'borderline'; got {background!r}."
            )
        return model, _read_borderline(model)
    if isinstance(background, numbers.Number):
        count = whole_number("background", background, minimum=2)  # one row would show no error
        return model, replace(Background.of(model).sample(count, seed), is_default=False)
    model, table = model.read(background, "background")
    return model, Background(table.values)


def _read_borderline(model: BoundModel) -> Background:
    rule = model.threshold()
    if rule is None or rule.label != model.label:
        labels = model.adapter.labels
        raise ValueError(
            "background='borderline' takes the rows just short of the threshold, and the model has "
            f"none{f' for {model.label!r}' if labels and model.label is not None else ''}. "
            f"Give one: p.replace({'label=..., ' if labels else ''}threshold=...)."
        )
    rows, missing = _borderline(model, rule)
    model.notes.add(
        f"The background is the borderline: of the {missing:,} reference rows that do not have a "
        f"{rule}, the {len(rows):,} that come nearest"
        + ("." if model.weights is None else ", which hold a tenth of their weight.")
    )
    return rows


@per_predictor
def _borderline(model: BoundModel, rule: Threshold) -> tuple[Background, int]:
    """The tenth, by weight, that misses the label most narrowly; and how many rows miss it.

    Rows that tie with the last one are all kept, so that neither their order nor copies matter.
    """
    missing = np.flatnonzero(~decided_for(model, model.data))
    if len(missing) < _BORDERLINE_PARTS:
        raise ValueError(
            f"background='borderline' is a tenth of the reference rows that do not have a {rule}, "
            f"so it needs at least {_BORDERLINE_PARTS} of them; the predictor's data has "
            f"{len(missing)}. Check the label and the threshold, or give the predictor more rows."
        )
    distance = -model.in_units(rule.units).predict(model.data[missing])
    weights = None if model.weights is None else model.weights[missing]
    near = distance <= quantiles(distance, 1 / _BORDERLINE_PARTS, weights)
    weights = None if weights is None or not np.ptp(weights[near]) else weights[near]
    rows = model.data[missing[near]]
    return Background(rows, weights, is_default=True, borderline=len(rows)), len(missing)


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
    schema: Schema, rows: Floats, count: int, seed: int, weights: Floats | None = None
) -> tuple[Ints, Floats] | None:
    """A sample whose column means match the table's, though every row keeps its own chance.

    Most of a random background's error is that its means are off, which can give a small effect
    the wrong sign. A larger pool is halved again and again, keeping one row of each pair so that
    the halves' means stay close. No model is used, so values still add up over models and labels.

    Returns the positions, ascending, and those rows' z-scores; None if the sizes leave no room.
    """
    halvings = min(_MOST_HALVINGS, (min(len(rows), _LARGEST_POOL) // count).bit_length() - 1)
    if halvings < 1 or count < _ROWS_PER_COLUMN * len(schema):
        return None
    random = np.random.default_rng([seed, 7])
    chances = None if weights is None else weights / weights.sum()
    pool = random.choice(len(rows), count << halvings, weights is not None, chances)
    scores = np.empty((len(pool), len(schema)))
    for at, (column, cells) in enumerate(zip(schema.columns, rows.T, strict=True)):
        if column.is_categorical:  # only the share of its commonest level is matched
            counts = np.bincount(cells[np.isfinite(cells)].astype(np.intp), minlength=1)
            cells = 1.0 * (cells == counts.argmax())
        scores[:, at] = standardised(np.ascontiguousarray(cells), weights)[pool]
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
