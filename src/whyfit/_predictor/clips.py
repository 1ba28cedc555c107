"""Whether some rows may reach a calibrator's clip, which a structure of its log-odds leaves out.

The reader leaves it out if it finds no mixture of reference rows that gets there. Other rows still
may, alone or mixed. Each linear term of a mixture of two rows comes from one of them, so it gets no
further than the sum of each term's extreme, nor than the sum of all that raises the two rows. Trees
and joint terms count as one more term, so for them this covers only each row's own score.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.adapters.difference import Side
from whyfit._predictor.bound import BoundModel, per_output
from whyfit._predictor.readers import probing
from whyfit._predictor.structure import Structure, Unreadable
from whyfit._table import Table

_WAYS = np.array([-1.0, 1.0])
_REACHED = "mixtures of these rows may reach its calibrator's clip, which units='raw' leaves out"


class Clip(NamedTuple):
    """Distances from the terms' `centre`: downwards, and then upwards."""

    centre: Floats  # [terms]
    room: Floats  # [2]: to the clip
    by_term: Floats  # [2, terms]: the furthest of each term, in the rows so far
    by_row: Floats  # [2]: the most that one row's terms go that way together

    def with_rows(self, structure: Structure, values: Floats) -> "Clip":
        """Raises `Unreadable` if one of these rows, mixed with an earlier one, may reach it."""
        by_term, by_row = _furthest(structure, values, self.centre)
        by_term = np.maximum(by_term, self.by_term)
        if (np.minimum(by_term.sum(axis=1), by_row + self.by_row) > self.room).any():
            raise Unreadable(_REACHED)
        return self._replace(by_term=by_term, by_row=np.maximum(by_row, self.by_row))


def clips_of(model: BoundModel, structure: Structure) -> list[Clip]:
    """Those left out that some row could reach. Raises `Unreadable` if this call's rows may."""
    if not _has_clip(model):
        return []
    if model.difference is not None:
        return [clip for side in model.difference.sides for clip in _of_side(side, model)]
    kept = _kept(model)
    if structure.n_scores not in kept:
        kept[structure.n_scores] = _of_data(model, structure)
    if (clip := kept[structure.n_scores]) is None:
        return []
    for values in model.given:
        clip = clip.with_rows(structure, values)
    return [clip]


def _has_clip(model: BoundModel) -> bool:
    if model.difference is not None:
        return any(_has_clip(side.model) for side in model.difference.sides)
    return model.units == "log_odds" and model.adapter.log_odds_range is not None


def _of_side(side: Side, model: BoundModel) -> list[Clip]:
    if not _has_clip(own := side.fresh(model.label)):
        return []
    for values in model.given:
        table = side.recoded(Table(values, model.schema), own.schema)
        if table.schema is not own.schema:
            own = replace(own, schema=table.schema, cache={})
        own.given.append(table.values)
    return clips_of(own, own.read_structure())


@per_output
def _kept(model: BoundModel) -> dict[int, Clip | None]:
    return {}


def _of_data(model: BoundModel, structure: Structure) -> Clip | None:
    ends = np.array(model.adapter.log_odds_range)
    ends = ends if model.position or structure.n_scores > 1 else -ends[::-1]
    is_bounded = not (len(structure.weights) or structure.joint)
    if not structure.link.is_identity or (is_bounded and (structure.size < _WAYS * ends).all()):
        return None
    sample = probing.scattered(model.data)
    centre = _terms(structure, sample).mean(axis=0)
    furthest = _furthest(structure, sample if is_bounded else model.data, centre)
    return Clip(centre, _WAYS * (ends - centre.sum()), *furthest)


def _furthest(structure: Structure, values: Floats, centre: Floats) -> tuple[Floats, Floats]:
    by_term, by_row = np.zeros((2, len(centre))), np.zeros(2)
    for batch in structure.inputs.batches(len(values)):
        moves = np.fmax(_WAYS[:, None, None] * (_terms(structure, values[batch]) - centre), 0)
        by_term = np.maximum(by_term, moves.max(axis=1))
        by_row = np.maximum(by_row, moves.sum(axis=2).max(axis=1))
    return by_term, by_row


def _terms(structure: Structure, values: Floats) -> Floats:
    """``[n, terms]`` of the last score: each weighted input, and then all the rest."""
    inputs, weights = structure.inputs.of(values), structure.weights[:, -1]
    used = np.flatnonzero(weights)
    with np.errstate(all="ignore"):  # the model will say what is wrong with such a cell
        terms = inputs[:, used] * weights[used]
        rest = structure.scores_of_inputs(inputs)[:, -1] - terms.sum(axis=1)
    return np.column_stack([terms, rest])
