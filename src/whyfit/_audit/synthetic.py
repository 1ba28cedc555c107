"""Made-up rows like those that explainers send to a model, and rows as points to learn from."""

from dataclasses import replace

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._estimates import Embedding, std_of
from whyfit._masking.players import Players
from whyfit._table import Schema, typical_row

_LEVELS = 12


def drawn_by_weight(
    rows: Floats, weights: Floats | None, count: int, generator: np.random.Generator
) -> Floats:
    """With replacement and in no order, so that two such samples pair up at random."""
    return generator.choice(rows, count, p=None if weights is None else weights / weights.sum())


def mixed(rows: Floats, players: Players, count: int, generator: np.random.Generator) -> Floats:
    """``[4, count, columns]``: two real rows, and the same two after they trade some cells.

    Each size of coalition is equally likely.
    """
    first = generator.integers(len(rows), size=count)
    second = (first + generator.integers(1, len(rows), size=count)) % len(rows)
    seats = generator.permuted(np.tile(np.arange(len(players)), (count, 1)), axis=1)
    known = seats < generator.integers(1, max(2, len(players)), size=(count, 1))
    pair = rows[[first, second]]
    return np.concatenate([pair, np.where(known[:, players.of_column], pair, pair[::-1])])


def half_typical(schema: Schema, rows: Floats, generator: np.random.Generator) -> Floats:
    """Rows as they look against a background that was summarised."""
    return np.where(generator.random(rows.shape) < 0.5, rows, typical_row(schema, rows))


def noisy(schema: Schema, rows: Floats, generator: np.random.Generator) -> Floats:
    """Numbers with normal noise of their own spread, as LIME makes them; levels are shuffled."""
    made = generator.permuted(rows, axis=0)
    for at, column in enumerate(schema.columns):
        finite = rows[np.isfinite(rows[:, at]), at]
        if len(finite) and not (column.is_categorical or column.is_temporal):
            made[:, at] = rows[:, at] + std_of(finite) * generator.standard_normal(len(rows))
    return made


def tamed(schema: Schema, real: Floats, rows: Floats) -> Floats:
    """The rows with cells that the columns could hold: within their range, and whole if need be."""
    inside = rows.clip(np.fmin.reduce(real), np.fmax.reduce(real))
    return np.column_stack([c.snap(inside[:, at]) for at, c in enumerate(schema.columns)])


def with_fractions(schema: Schema) -> Schema:
    """A schema whose whole-number columns pass fractions on to the model."""
    fractional = {"kind": "number", "step": 0.0, "dtype": np.dtype(np.float64)}
    columns = (
        replace(column, **fractional) if column.kind == "integer" else column  # type: ignore[arg-type]
        for column in schema.columns
    )
    return replace(schema, columns=tuple(columns))


def as_points(schema: Schema, real: Floats, rows: Floats) -> tuple[Floats, Ints]:
    """The rows as ranks among the `real` ones and flags for levels; and each one's column."""
    embedding = Embedding(schema, real, "rank", levels=_LEVELS, flag=0.5)
    return embedding.of(rows), embedding.owner
