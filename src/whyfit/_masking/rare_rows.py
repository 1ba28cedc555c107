"""Errors for effects that only rare rows show, and that a sampled background may have missed.

A sample's spread says nothing of rows that it lacks. If a model responds to a column only in its
tail, nearly every sampled row gives the same value, and the spread is small though the value is
wrong. So the model is tried on the data's unusual rows, to see how far such a player can move a
prediction. By the rule of three, a sample of n that holds none of some rows puts their share under
3 / n.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from whyfit._arrays import Bools, Floats, Ints, differs
from whyfit._masking.background import Background, sample_positions
from whyfit._masking.players import NOBODY, Players
from whyfit._predictor.bound import BoundModel, per_output, per_predictor
from whyfit._predictor.structure import Structure

_ROWS_TRIED = 128  # of each kind: random, extreme in any column, and spread over the player's own
_UNSEEN_ROWS = 3 / 1.96  # so that a 95% interval allows for three
_ROUNDING = 1e-9
_FEW_ROWS = 10


def allow_for_unseen_rows(
    error: Floats,
    sizes: Floats,
    model: BoundModel,
    background: Background,
    players: Players,
    structure: Structure | None = None,
) -> None:
    """Raise the errors of values or interactions that are small only because the sample is small.

    `sizes` gives the size of each row's numbers, against which an error counts as 0. A `structure`
    that reproduces the model is asked in its place.
    """
    if not background.is_sampled:
        return
    own = error if error.ndim == 2 else error.diagonal(axis1=1, axis2=2)
    quiet = own <= _ROUNDING * sizes[:, None]
    if structure is not None:  # which can be asked about many players at little cost
        quiet |= _nearly_constant(background, players)
    read = cache(model.columns_read if structure is None else structure.columns_used)
    known = {} if structure is None else _reaches(model)  # a black box may have changed
    predict, reach = (structure or model).predict, np.zeros(len(players))
    for player in np.flatnonzero(quiet.any(axis=0)):
        columns = tuple(np.flatnonzero(players.of_column == player).tolist())
        if columns not in known:
            is_read = np.isin(columns, read()).any()
            known[columns] = _reach(predict, model, columns) if is_read else 0.0
        reach[player] = known[columns]
    quiet &= reach > _ROUNDING * sizes[:, None]
    floor = quiet * reach * _UNSEEN_ROWS / len(background)
    if error.ndim == 3:  # such a player may act together with any other that does anything
        active = quiet | (own > _ROUNDING * sizes[:, None])
        floor = floor[:, :, None] * active[:, None, :]
        floor = np.maximum(floor, floor.swapaxes(1, 2))
    np.maximum(error, floor, out=error)


def _nearly_constant(background: Background, players: Players) -> Bools:
    """The players that vary in so few of the sampled rows that their spread says little."""
    first = np.sort(background.rows[: 2 * _FEW_ROWS + 1], axis=0)
    odd = differs(background.rows, first[len(first) // 2]).sum(axis=0)
    playing = players.of_column != NOBODY
    most = np.zeros(len(players), np.int64)
    np.maximum.at(most, players.of_column[playing], odd[playing])
    return np.asarray(most <= min(_FEW_ROWS, len(background) // 10))


@per_output
def _reaches(model: BoundModel) -> dict[tuple[int, ...], float]:
    return {}


def _reach(
    predict: Callable[[Floats], Floats], model: BoundModel, columns: tuple[int, ...]
) -> float:
    """The most that these columns move a prediction, from their own cells to their ends."""
    firsts = [np.unique(model.data[:, at], return_index=True)[1] for at in columns]
    if all(len(first) == 1 for first in firsts):
        return 0.0
    count = max(3, _ROWS_TRIED // len(columns))
    # A gap sorts last, so the greatest value may be the last but one.
    spread = [np.append(np.linspace(0, len(f) - 1, count).round(), len(f) - 2) for f in firsts]
    own = [first[ranks.astype(np.intp)] for first, ranks in zip(firsts, spread, strict=True)]
    rows = model.data[np.unique(np.concatenate([_unusual_rows(model), *own]))]
    tried = np.stack([rows] * 3)
    for at, first in zip(columns, firsts, strict=True):
        tried[1:, :, at] = model.data[first[[0, -1]], at, None]
    answers = predict(tried.reshape(-1, rows.shape[1])).reshape(3, -1)
    return float(np.ptp(answers, axis=0).max())


@per_predictor
def _unusual_rows(model: BoundModel) -> Ints:
    """Rows at the ends of the columns' ranges, and a few at random."""
    data = model.data
    ends = [(data == extreme.reduce(data)).argmax(axis=0) for extreme in (np.fmin, np.fmax)]
    extremes = np.unique(ends)
    some = extremes[sample_positions(len(extremes), _ROWS_TRIED, 0)]
    return np.union1d(some, sample_positions(len(data), _ROWS_TRIED, 0))
