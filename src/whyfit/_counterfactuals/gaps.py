"""How far rows are from a goal, which guides the black-box search.

A *gap* is zero or less where the goal is met, and smaller for rows that are nearer to it.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._masking.background import sample_rows
from whyfit._predictor.bound import BoundModel, Tally, per_predictor
from whyfit._predictor.decisions import decided_classes
from whyfit._predictor.goals import Decision, Goal, Range
from whyfit._predictor.wrappers import is_unaltered

ROWS_TRIED = 500
_TINY = 1e-300


def gaps_from(goal: Goal, rows: Floats) -> Floats:
    """For a decision, the distance from its boundary in the best units that the model offers."""
    model = goal.model
    if isinstance(goal, Range):
        answers = model.predict(rows)
        if goal.leave:
            return np.where(goal.holds(answers), 0.0, 1.0)
        gaps = np.maximum(goal.low - answers, answers - goal.high)
        return np.asarray(gaps + _TINY * ~goal.holds(answers))  # a strict end does not count
    if (side := goal.side()) and (model.given_threshold or is_unaltered(model.adapter.model)):
        return _from_cutoff(goal, side, rows)
    if model.adapter.probability is None:
        return _without_probability(goal, rows)
    shares = model.probabilities(rows)
    lead = shares[:, goal.position] - np.delete(shares, goal.position, axis=1).max(axis=1)
    if model.given_threshold or not _takes_likeliest(model):
        return np.where(goal.met(rows), 0.0, 2 + (lead if goal.leave else -lead))
    met = (shares.argmax(axis=1) == goal.position) != goal.leave
    # In log-odds a saturated model still shows which way to go.
    own = np.log(np.maximum(shares[:, goal.position], 1e-12))
    lead = own - np.log(np.maximum(shares[:, goal.position] - lead, 1e-12))
    return np.asarray(np.where(met, -np.abs(lead), np.abs(lead) + _TINY))


def _from_cutoff(goal: Decision, side: Range, rows: Floats) -> Floats:
    answers = side.model.predict(rows)
    met, cut = side.holds(answers), side.low if np.isfinite(side.low) else side.high
    # Ties and rounding are for the model itself to settle.
    if (tied := np.isclose(answers, cut, rtol=1e-7, atol=1e-12)).any():
        met[tied] = goal.met(rows[tied])
    if side.model.units == "probability":  # in log-odds a saturated model still shows the way
        answers, cut = (special.logit(np.clip(x, 1e-12, 1 - 1e-12)) for x in (answers, cut))
    distance: Floats = np.abs(answers - cut)
    return np.where(met, -distance, distance + _TINY)


def _without_probability(goal: Decision, rows: Floats) -> Floats:
    adapter, met = goal.model.adapter, goal.met(rows)
    if adapter.raw is None:
        return np.where(met, 0.0, 1.0)
    own = goal.model.in_units("raw", adapter.classes[goal.position]).predict(rows)
    if len(adapter.classes) == 2:
        return np.where(met, 0.0, np.abs(own) + _TINY)
    return np.where(met, 0.0, np.logaddexp(0, own if goal.leave else -own) + _TINY)


@per_predictor
def _takes_likeliest(model: BoundModel) -> bool:
    """Whether the model decided on its likeliest class for a sample of the data."""
    if model.adapter.predict is None or model.adapter.outputs > 1:
        return True
    if not is_unaltered(model.adapter.model):  # its own cut-off could lie between any two rows
        return False
    rows, model = sample_rows(model.data, ROWS_TRIED, 0), replace(model, sent=Tally())
    return np.array_equal(model.probabilities(rows).argmax(axis=1), decided_classes(model, rows))
