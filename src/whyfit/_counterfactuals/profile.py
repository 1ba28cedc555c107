"""What the data says of each column: its range, its spread, and how far apart rows lie."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from whyfit._arrays import Floats
from whyfit._model.bound import BoundModel
from whyfit._removal.background import sample_rows
from whyfit._table import Schema

_MARKS = 33
_CELLS_COMPARED = 500_000
_ROWS_MEASURED = 100


class Profile:
    """Infinite cells count as missing. A column with no cells has NaN for its range and centre."""

    def __init__(self, schema: Schema, data: Floats) -> None:
        self.categorical = np.array([column.is_categorical for column in schema.columns])
        self.marks = np.full((_MARKS, len(schema)), np.nan)  # real cells at even ranks
        self.spread = np.array([column.step or 1.0 for column in schema.columns])
        self.whole = np.zeros(len(schema), bool)
        self.levels: dict[int, Floats] = {}
        self._data = data
        for at, column in enumerate(schema.columns):
            cells = np.sort(data[np.isfinite(data[:, at]), at])
            if column.is_categorical:
                self.levels[at] = np.arange(2.0) if column.kind == "boolean" else np.unique(cells)
            elif len(cells):
                self.marks[:, at] = cells[np.arange(_MARKS) * (len(cells) - 1) // (_MARKS - 1)]
                self.whole[at] = not (cells % 1).any()
                self.spread[at] = _robust_spread(cells) or self.spread[at]
        self.low, self.centre, self.high = self.marks[[0, _MARKS // 2, -1]]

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
        both, coded = (rows, self._reference), self.categorical
        centre, spread = self.centre[~coded], self.spread[~coded]
        numbers = (np.nan_to_num((m[:, ~coded] - centre) / spread, False, 0, 0, 0) for m in both)
        distances: Floats = cdist(*numbers, "cityblock")
        if coded.any():
            codes = (np.nan_to_num(m[:, coded], nan=-1) for m in both)
            distances += cdist(*codes, "hamming") * coded.sum()
        return distances


def profile_of(model: BoundModel) -> Profile:
    if "recourse profile" not in model.cache:
        model.cache["recourse profile"] = Profile(model.schema, model.data)
    profile: Profile = model.cache["recourse profile"]
    return profile


def _robust_spread(cells: Floats) -> float:
    """The median absolute deviation; where most cells are equal, that of the other cells."""
    deviations = np.abs(cells - np.median(cells))
    others = deviations[deviations > 0]
    return float(np.median(deviations) or (np.median(others) if len(others) else 0.0))
