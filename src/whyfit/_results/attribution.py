"""Additive feature attributions: each row's prediction, shared among the features."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record, require_cells, require_positions
from whyfit._records.result import Result, beyond_rounding, cells_text, row_positions, show_factor
from whyfit._results.importance import Importance
from whyfit._table import DAY, Table, make_frame, read_weights, show_number

_YEAR = 365.2425 * DAY


@dataclass(frozen=True, eq=False, repr=False)
class LocalExplanation(Result):
    """Each row's prediction as a baseline plus values. Indexing picks rows by position."""

    features: tuple[str, ...]
    values: Floats
    std_error: Floats
    baseline: Floats
    prediction: Floats
    provenance: Provenance
    _rows: Table

    @property
    def data(self) -> Any:
        """The explained rows, in the predictor's container."""
        return self._rows.decode()

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        at = row_positions(rows, len(self))
        return replace(
            self,
            values=self.values[at],
            std_error=self.std_error[at],
            baseline=self.baseline[at],
            prediction=self.prediction[at],
            _rows=self._rows.take(at),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(LocalExplanation):
    """For each row, how far each feature moves the prediction from the baseline.

    ``values.sum(axis=1) + baseline`` is ``prediction``. Indexing picks rows by position, and keeps
    the arrays two-dimensional: ``why[0].values`` has shape ``(1, d)``.

    Attributes
    ----------
    features
        The ``d`` columns, or groups of columns.
    values, std_error
        ``[n, d]``, in the predictor's units. The error is zero where a value is exact.
    baseline, prediction
        ``[n]``: the average prediction over the background, and the model's own for the row.
    """

    _columns: tuple[tuple[int, ...], ...]  # each feature's columns in `_rows`
    _typical: Floats | None = None  # the background's median or commonest cell in each column
    _average: Floats | None = None  # the background's mean in each column
    _special: tuple[tuple[int, float], ...] = ()  # a column's position, and a code among amounts

    def to_frame(self) -> Any:
        """One row per explained row, and one column of values per feature."""
        return make_frame(dict(zip(self.features, self.values.T, strict=True)), self._rows.index)

    def importance(self, *, sample_weight: Any = None) -> Importance:
        """Each feature's mean absolute value over the rows, which `sample_weight` may weight.

        Its standard error is the mean of the rows' own. That is an upper bound, reached when the
        rows err together, as they do on a shared sample of the background.
        """
        measure = f"mean size of the effect on the {self.provenance.quantity}"
        weights = read_weights(sample_weight, len(self))
        sizes = np.average(np.abs(self.values), axis=0, weights=weights)
        errors = np.average(self.std_error, axis=0, weights=weights)
        return Importance(self.features, sizes, errors, self.provenance, measure)

    def to_shap(self) -> Any:
        """The same values as a ``shap.Explanation``, for shap's own plots.

        Its ``data`` has a number as it is, a date in years, a duration in days, and a level as its
        position among those in the rows.
        """
        return _shap_explanation(self)

    def plot(
        self,
        *,
        kind: str | None = None,
        ax: Any = None,
        feature: str | None = None,
        color: str | None = None,
        max_features: int | None = None,
    ) -> Any:
        """Draw the values, and return the matplotlib axes.

        Parameters
        ----------
        kind
            ``"waterfall"`` (one row; its default), ``"beeswarm"`` (the default for several rows),
            ``"bar"``, or ``"dependence"`` (the default when `feature` is given).
        feature, color
            For a dependence plot: the feature to show, by default the most important, and a second
            one to colour the dots by.
        max_features
            How many features the other kinds show; 12 by default.
        """
        from whyfit._results.plot import plot_attribution

        return plot_attribution(self, kind, ax, feature, color, max_features)

    def _trimmed(self) -> dict[str, Any]:
        if self._typical is None:
            return super()._trimmed()
        typical, columns = self._typical.copy(), self._rows.schema.columns
        typical[[not c.is_common(cell) for c, cell in zip(columns, typical, strict=True)]] = np.nan
        for at, column in enumerate(columns):
            typical[at] = column.trimmed(self._rows.values[:, at])[1](typical[at : at + 1])[0]
        return super()._trimmed() | {"_typical": typical}

    def _heading(self) -> str:
        quantity = self.provenance.quantity
        if len(self) != 1:
            return f"Attribution of {counted(len(self), 'row')}; units: {quantity}"
        baseline, prediction = show_number(self.baseline[0]), show_number(self.prediction[0])
        text = f"Attribution of 1 row; {quantity} = {prediction}, from a baseline of {baseline}"
        if self.provenance.in_factors:
            start, end = map(show_factor, (self.baseline[0], self.prediction[0]))
            text += f"\nThe factors multiply the {self.provenance.amount} from {start} to {end}."
        return text

    def _overview(self) -> Mapping[str, Any]:
        values = beyond_rounding(self.values, np.abs(self.values).max(axis=1, keepdims=True))
        sizes = np.abs(values).mean(axis=0)
        order = np.argsort(-sizes, kind="stable")
        overview: dict[str, Any] = {"feature": [self.features[at] for at in order]}
        if len(self) == 1:
            overview["value"] = [cells_text(self._rows, 0, self._columns[at]) for at in order]
            overview["effect"] = values[0, order]
            if self.provenance.in_factors:
                overview["factor"] = [signed(value, True) for value in values[0, order]]
        else:
            overview["mean size"] = sizes[order]
            overview["lowest"] = values.min(axis=0)[order]
            overview["highest"] = values.max(axis=0)[order]
        if self.std_error.any():
            overview["std_error"] = self.std_error.mean(axis=0)[order]
        return overview


class TopEffects(NamedTuple):
    """One row's largest effects, then the sum of the others."""

    labels: list[str]
    values: Floats
    std_error: Floats


def top_effects(
    why: Attribution, row: int, most: int, label: Callable[[str, str], str] = "{} = {}".format
) -> TopEffects:
    values, errors = beyond_rounding(why.values[row]), why.std_error[row]
    order = np.argsort(-np.abs(values), kind="stable")
    top, rest = (order, order[:0]) if len(order) <= most else (order[: most - 1], order[most - 1 :])
    labels = [label(why.features[at], cells_text(why._rows, row, why._columns[at])) for at in top]
    if not rest.size:
        return TopEffects(labels, values[top], errors[top])
    return TopEffects(
        [*labels, counted(len(rest), "other feature")],
        np.append(values[top], values[rest].sum()),
        np.append(errors[top], 0.0),  # no bar: the error of a sum needs covariances
    )


def signed(effect: float, as_factor: bool = False) -> str:
    if as_factor:
        return f"×{show_factor(effect)}"
    return ("+" if effect > 0 else "") + show_number(effect, 3)


class _Labelled(float):
    """A number that prints as a text. Given a real text, shap draws a tick for every value."""

    text = "missing"

    def __str__(self) -> str:
        return self.text


def _shap_explanation(why: Attribution) -> Any:
    try:
        shap = importlib.import_module("shap")
    except ImportError:
        raise ImportError("to_shap() needs the shap package: pip install shap") from None
    data, shown = np.empty(why.values.shape), np.empty(why.values.shape, object)
    for at, positions in enumerate(why._columns):
        data[:, at], shown[:, at] = _shap_feature(why, positions)
    return shap.Explanation(
        np.array(why.values),
        base_values=np.array(why.baseline),
        data=data,
        display_data=shown,
        feature_names=list(why.features),
    )


def _shap_feature(why: Attribution, positions: tuple[int, ...]) -> tuple[Floats, list[Any]]:
    """Where each row stands along the feature's axis, and what is written for it."""
    column, cells = why._rows.schema.columns[positions[0]], why._rows.values[:, positions[0]]
    if len(positions) > 1 or column.is_categorical:
        texts = [cells_text(why._rows, row, positions) for row in range(len(why))]
        if len(positions) > 1:
            return np.full(len(why), np.nan), texts
        return np.unique(cells, return_inverse=True)[1].astype(np.float64), texts
    scale, origin = {"date": (_YEAR, 1970), "duration": (DAY, 0)}.get(column.kind, (1, 0))
    places = cells / scale + origin
    shown = places.tolist()
    for row in np.flatnonzero(np.isnan(cells) | column.is_temporal):
        shown[row] = _Labelled(places[row])
        shown[row].text = column.show(cells[row])
    return places, shown


def _check(why: Attribution) -> None:
    columns = why._rows.schema.columns
    require_positions(chain(*why._columns), len(columns), "_columns")
    require_positions((at for at, _ in why._special), len(columns), "_special")
    if why._typical is not None:
        for column, cell in zip(columns, why._typical, strict=True):
            require_cells(column, [cell])


record(
    Attribution,
    "Attribution",
    check=_check,
    features=Key(Texts, "d>0"),
    values=Key(Floats, "n>0 d"),
    std_error=Key(Floats, "n d"),
    baseline=Key(Floats, "n"),
    prediction=Key(Floats, "n"),
    provenance=Provenance,
    _rows=Key(Table, "n columns"),
    _columns=Key(tuple[tuple[int, ...], ...], "d _>0"),
    _typical=Key(Floats | None, "columns"),
    _average=Key(Floats | None, "columns"),
    _special=tuple[tuple[int, float], ...],
)
