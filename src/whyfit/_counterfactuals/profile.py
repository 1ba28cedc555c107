"""What the data says of each column: its range, its spread, and how far apart rows lie."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from whyfit._arrays import Floats
from whyfit._masking.background import sample_rows
from whyfit._masking.typical import special_codes
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._table import Schema
from whyfit._table.privacy import common_levels

_MARKS = 33
_CELLS_COMPARED = 500_000
_ROWS_MEASURED = 100


class Profile:
    """Summaries of the predictor's data, one entry per column.

    Infinite cells and special codes count as missing. A column with no cells has NaN for its range
    and centre.
    """

    def __init__(self, schema: Schema, data: Floats, special: Iterable[tuple[int, float]]) -> None:
        self.codes: dict[int, tuple[float, ...]] = {}  # such as -8 for "no record"
        for at, code in special:
            self.codes[at] = (*self.codes.get(at, ()), code)
        self.categorical = np.array([column.is_categorical for column in schema.columns])
        self.marks = np.full((_MARKS, len(schema)), np.nan)  # real cells at even ranks
        self.spread = np.array([column.step or 1.0 for column in schema.columns])
        self.whole = np.zeros(len(schema), bool)
        self.levels: dict[int, Floats] = {}  # those that may be proposed unasked
        self.withheld: set[int] = set()  # the columns that have others, which could name a person
        self._data = data
        for at, column in enumerate(schema.columns):
            cells = np.sort(data[np.isfinite(data[:, at]), at])
            if at in self.codes:
                cells = cells[~np.isin(cells, self.codes[at])]
            if column.kind == "boolean":
                self.levels[at] = np.arange(2.0)
            elif column.is_categorical:
                self.levels[at] = np.flatnonzero(common_levels(column, cells)).astype(np.float64)
                if len(self.levels[at]) < len(np.unique(cells)):
                    self.withheld.add(at)
            elif len(cells):
                self.marks[:, at] = cells[np.arange(_MARKS) * (len(cells) - 1) // (_MARKS - 1)]
                self.whole[at] = not (cells % 1).any()
                self.spread[at] = _robust_spread(cells) or self.spread[at]
        self.low, self.centre, self.high = self.marks[[0, _MARKS // 2, -1]]
        self.is_flag = self.whole & (self.low == 0) & (self.high == 1)

    def remoteness(self, rows: Floats) -> Floats:
        """Each row's distance from the data, over the distance that 99% of real rows are within."""
        return np.asarray(self._distances(rows).min(axis=1) / self._usual_distance)

    @cached_property
    def _reference(self) -> Floats:
        return sample_rows(self._data, max(_ROWS_MEASURED, _CELLS_COMPARED // len(self.low)), 0)

    @cached_property
    def _usual_distance(self) -> float:
        distances = self._distances(sample_rows(self._reference, _ROWS_MEASURED, 1))
        nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
        return float(np.quantile(nearest, 0.99, method="higher"))

    def _distances(self, rows: Floats) -> Floats:
        """``[rows, reference]``: spreads apart in numbers, plus 1 for each other category."""
        both, coded = (rows, self._reference), self.categorical
        centre, spread = self.centre[~coded], self.spread[~coded]
        numbers = (np.nan_to_num((m[:, ~coded] - centre) / spread, False, 0, 0, 0) for m in both)
        distances: Floats = cdist(*numbers, "cityblock")
        if coded.any():
            codes = (np.nan_to_num(m[:, coded], nan=-1) for m in both)
            distances += cdist(*codes, "hamming") * coded.sum()
        return distances


@per_predictor
def profile_of(model: BoundModel) -> Profile:
    return Profile(model.schema, model.data, special_codes(model))


def _robust_spread(cells: Floats) -> float:
    """The median absolute deviation; where most cells are equal, that of the other cells."""
    deviations = np.abs(cells - np.median(cells))
    others = deviations[deviations > 0]
    return float(np.median(deviations) or (np.median(others) if len(others) else 0.0))
