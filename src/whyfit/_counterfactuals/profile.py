"""What the data says of each column: its range, spread and grid, and how far apart rows lie."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from whyfit._arrays import Floats, Ints
from whyfit._counterfactuals.axis import Lattice, lattices_of
from whyfit._estimates import median, quantiles
from whyfit._masking.background import sample_positions
from whyfit._masking.typical import special_codes
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._predictor.readers.labels import label_columns
from whyfit._table.privacy import common_levels

_MARKS = 33
_CELLS_COMPARED = 500_000
_ROWS_MEASURED = 100
_USUAL = 0.99 + 1e-6  # just past it, so that of 100 rows the furthest counts


class Profile:
    """Summaries of the predictor's data, by its weights, one entry per column.

    Infinite cells and special codes count as missing. A column with no cells has NaN for its range
    and centre.
    """

    def __init__(self, model: BoundModel) -> None:
        schema, data, weights = model.schema, model.data, model.weights
        self.offsets = model.offsets
        self.codes: dict[int, tuple[float, ...]] = {}  # such as -8 for "no record"
        for at, code in special_codes(model):
            self.codes[at] = (*self.codes.get(at, ()), code)
        self.categorical = np.array([column.is_categorical for column in schema.columns])
        self.marks = np.full((_MARKS, len(schema)), np.nan)  # real cells at even quantiles
        self.spread = np.array([column.step or 1.0 for column in schema.columns])
        self.levels: dict[int, Floats] = {}  # those that may be proposed unasked; also of labels
        self.withheld: set[int] = set()  # the columns that have others, which could name a person
        self._data, self._weights = data, weights
        self._lattices: dict[int, list[Lattice]] = {}
        self.labelled: set[int] = set()  # the columns of numbers that the model takes as labels
        labelled = label_columns(model)
        for at, column in enumerate(schema.columns):
            cells = np.ascontiguousarray(data[:, at])
            known = np.isfinite(cells) & ~np.isin(cells, self.codes.get(at, ()))
            cells, own = cells[known], None if weights is None else weights[known]
            if column.kind == "boolean":
                self.levels[at] = np.arange(2.0)
            elif column.is_categorical:
                self.levels[at] = np.flatnonzero(common_levels(column, cells)).astype(np.float64)
                if len(self.levels[at]) < len(np.unique(cells)):
                    self.withheld.add(at)
            elif len(cells):
                self.marks[:, at] = quantiles(cells, np.linspace(0, 1, _MARKS), own)
                self.marks[-1, at] = cells.max()  # however little it weighs
                self.spread[at] = _robust_spread(cells, own) or self.spread[at]
                if at in labelled and not column.is_temporal:
                    self.labelled.add(at)
                    held = np.unique(cells)
                    # Where no whole number between them is missing, labels move as numbers do.
                    if (held != np.floor(held[0]) + np.arange(len(held))).any():
                        self.levels[at] = held
            if not column.is_categorical:
                centre = self.marks[_MARKS // 2, at]
                self._lattices[at] = lattices_of(column, cells, centre, self.spread[at])
                if (grid := self.lattice(at)).decimals and not grid.fine:
                    self.marks[:, at] = grid.rounded(self.marks[:, at])
        self.low, self.centre, self.high = self.marks[[0, _MARKS // 2, -1]]

    def lattice(self, at: int, *cells: float) -> Lattice:
        """The coarsest of a column's lattices that holds these cells as well as the data's."""
        *coarser, finest = self._lattices[at]
        return next((one for one in coarser if all(map(one.has, cells))), finest)

    def is_flag(self, at: int) -> bool:
        return bool(self.low[at] == 0 and self.high[at] == self.lattice(at).step == 1)

    def remoteness(self, rows: Floats) -> Floats:
        """Each row's distance from the data, over the distance that 99% of real rows are within."""
        return np.asarray(self._distances(rows).min(axis=1) / self._usual_distance)

    @cached_property
    def _reference(self) -> Ints:
        count = max(_ROWS_MEASURED, _CELLS_COMPARED // len(self.low))
        return sample_positions(len(self._data), count, 0)

    @cached_property
    def _usual_distance(self) -> float:
        some = self._reference[sample_positions(len(self._reference), _ROWS_MEASURED, 1)]
        distances = self._distances(self._data[some])
        nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
        weights = None if self._weights is None else self._weights[some]
        return float(quantiles(nearest, _USUAL, weights))

    @cached_property
    def _points(self) -> tuple[Floats, Floats]:
        return self._scaled(self._data[self._reference])

    def _scaled(self, rows: Floats) -> tuple[Floats, Floats]:
        """The numbers, in spreads from the centre, and the categories."""
        coded = self.categorical
        numbers = (rows[:, ~coded] - self.centre[~coded]) / self.spread[~coded]
        return np.nan_to_num(numbers, False, 0, 0, 0), np.nan_to_num(rows[:, coded], nan=-1)

    def _distances(self, rows: Floats) -> Floats:
        """``[rows, reference]``: spreads apart in numbers, plus 1 for each other category."""
        numbers, codes = zip(self._scaled(rows), self._points, strict=True)
        distances: Floats = cdist(*numbers, "cityblock")
        if self.categorical.any():
            distances += cdist(*codes, "hamming") * self.categorical.sum()
        return distances


@per_predictor
def profile_of(model: BoundModel) -> Profile:
    return Profile(model)


def _robust_spread(cells: Floats, weights: Floats | None) -> float:
    """The median absolute deviation; where most cells are equal, that of the other cells."""
    deviations = np.abs(cells - median(cells, weights))
    if not deviations.any():
        return 0.0
    return median(deviations, weights) or median(np.where(deviations, deviations, np.nan), weights)
