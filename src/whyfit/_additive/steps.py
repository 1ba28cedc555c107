"""The model as step functions of plain numbers, which the `Predictor` turns into trees.

The input of an amount is the amount itself, and a special code is a step of no width at its own
place. So the input only ever rises with its column, which lets a search for counterfactuals find
every cut and prove its answer.
"""

from typing import Any, NamedTuple

import numpy as np

from whyfit._additive.record import AdditiveFit
from whyfit._arrays import Bools, Floats, Ints
from whyfit._linear.table.reading import read_later_rows
from whyfit._linear.table.special_codes import is_code
from whyfit._linear.table.target import LARGEST
from whyfit._predictor.readers.step_tables import StepTable, StepTables

_GAP = 2 * LARGEST  # above any amount that the model takes


class _Side(NamedTuple):
    cuts: Floats
    cells: Ints  # the term's cell in each step
    pinned: Bools  # the cuts around codes: a search may not stop on one, so it must see past it


def step_tables(fit: AdditiveFit) -> StepTables:
    # An input is an axis, and whether it is coarse. The levels of a coarse cell lie scattered.
    inputs: dict[tuple[int, bool], int] = {}
    tables = []
    for term in fit.parts:
        paired = len(term.axes) == 2
        keys = [(at, paired and fit.axes[at].factor is not None) for at in term.axes]
        own = tuple(inputs.setdefault(key, len(inputs)) for key in keys)
        tables.append(_merged(own, [_side(fit, at, paired) for at in term.axes], term.values))

    def encode(X: Any) -> Floats:
        values = read_later_rows(X, fit.schema, fit.text_dates).values
        encoded = np.empty((len(values), len(inputs)))
        for (at, coarse), place in inputs.items():
            if (axis := fit.axes[at]).factor is None:
                encoded[:, place] = np.fmin(own := values[:, axis.position], _GAP)
                for code in fit.encoding.special.get(axis.position, ()):
                    encoded[is_code(own, code), place] = code  # which float32 may have rounded
            else:
                cells = axis.cells(values, fit.encoding, fit.schema)
                encoded[:, place] = axis.coarse[cells] if coarse else cells
        return np.hstack([encoded, fit.offsets.terms(fit.schema, values, "X")])

    owners = [*(fit.axes[at].position for at, _ in inputs), *fit.offsets.columns]
    names = [fit.schema.names[at] for at in owners]
    return StepTables(encode, names, tables, np.arange(len(inputs), len(owners)), fit.intercept)


def _side(fit: AdditiveFit, at: int, paired: bool) -> _Side:
    axis = fit.axes[at]
    if axis.factor is not None:
        cells = np.arange(axis.coarse_size if paired else len(axis.shares))
        return _Side(cells[1:] - 0.5, cells, np.zeros(len(cells) - 1, bool))
    codes = np.array(fit.encoding.special.get(axis.position, ()), np.float64)
    around = np.append(codes, np.nextafter(codes, -np.inf))
    cuts = np.unique(np.concatenate([axis.cuts, around, [LARGEST]]))
    cells = np.append(np.searchsorted(axis.cuts, cuts), axis.steps + len(codes))
    cells[np.searchsorted(cuts, codes)] = axis.steps + np.arange(len(codes))
    return _Side(cuts, axis.coarse[cells] if paired else cells, np.isin(cuts, around))


def _merged(inputs: tuple[int, ...], sides: list[_Side], values: Floats) -> StepTable:
    """Without the cuts that have equal values on both sides, as a monotone curve has many."""
    cuts = []
    for at, side in enumerate(sides):
        slices = np.moveaxis(values, at, 0)[side.cells].reshape(len(side.cells), -1)
        kept = side.pinned | (slices[1:] != slices[:-1]).any(axis=1)
        values = values.take(side.cells[np.append(True, kept)], axis=at)
        cuts.append(side.cuts[kept])
    return StepTable(inputs, tuple(cuts), values)
