"""The options of `fit_linear` that go by column: penalty factors and directions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._checks import listing, warn
from whyfit._linear.selection import checked_numbers
from whyfit._predictor.adapter import Offsets
from whyfit._predictor.decisions import is_event
from whyfit._table import Schema, Table


def read_factors(schema: Schema, penalty_factor: Any, offsets: Offsets) -> Floats:
    """One for each column, from a mapping or a list."""
    factors: Floats = np.ones(len(schema))
    if hasattr(penalty_factor, "items"):
        for at, factor in _by_position(schema, "penalty_factor", penalty_factor, offsets).items():
            factors[at] = checked_numbers("penalty_factor", [factor])[0]
    elif penalty_factor is not None:
        factors = checked_numbers("penalty_factor", penalty_factor)
        if len(factors) != len(schema):
            raise ValueError(
                f"penalty_factor has {len(factors):,} values, but X has {len(schema):,} columns; "
                "give one for each column, or a dict by column name."
            )
    return factors


def read_monotone(schema: Schema, monotone: Any, offsets: Offsets) -> dict[int, float]:
    if not (monotone is None or hasattr(monotone, "items")):
        raise TypeError(
            f"monotone must map columns to 1 or -1, such as {{'income': -1}}; got {monotone!r}."
        )
    signs = {} if monotone is None else _by_position(schema, "monotone", monotone, offsets)
    for at, sign in signs.items():
        column = schema.columns[at]
        if isinstance(sign, bool) or sign not in (1, -1):
            raise ValueError(
                f"monotone[{column.name!r}] must be 1, for a score that never falls as it rises, "
                f"or -1, for one that never rises; got {sign!r}."
            )
        if column.kind == "category":
            raise ValueError(
                f"monotone: {column.name!r} holds levels, which have no direction. Convert them to "
                "numbers in their order, or leave it out of monotone."
            )
    return {at: float(sign) for at, sign in signs.items()}


def warn_if_reversed(table: Table, y: Array, classes: Any, signs: Mapping[int, float]) -> None:
    """Of "bad" and "good", signs are easily meant for the first, and would drop their columns."""
    if not signs or classes is None or len(classes) != 2 or is_event(classes.tolist()):
        return
    support = {}  # in standard errors
    for at, sign in signs.items():
        known = ~np.isnan(cells := table.values[:, at])
        ranks = np.unique(cells[known], return_inverse=True)[1]
        if ranks.any() and np.ptp(second := 1.0 * (y[known] == classes[1])):
            z = np.corrcoef(ranks, second)[0, 1] * len(ranks) ** 0.5
            support[table.schema.names[at]] = sign * z
    if (against := [name for name, z in support.items() if z < -3]) and max(support.values()) < 3:
        warn(
            f"The rows clearly go against the direction that was stated for {listing(against)}. "
            "Check which class the signs were meant for: in Python, monotone= is about "
            f"{classes.tolist()[1]!r}, the second."
        )


def _by_position(
    schema: Schema, option: str, given: Mapping[Any, Any], offsets: Offsets
) -> dict[int, Any]:
    found = {schema.position(name, option): value for name, value in given.items()}
    for at in offsets.columns:
        if at in found:
            raise ValueError(
                f"{option}: {schema.names[at]!r} is the offset or exposure, whose effect is fixed. "
                "To fit an effect as well, add a copy of the column."
            )
    return found
