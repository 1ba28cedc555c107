"""Predictions shared among the features."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted
from whyfit._results.attribution_plots import feature_cells, plot_attribution
from whyfit._results.columns import beyond_rounding
from whyfit._results.importance import Importance
from whyfit._results.rows import cells_text
from whyfit._results.saving import savable
from whyfit._results.shared_out import SharedOut
from whyfit._table import make_frame, show_number


@savable
@dataclass(frozen=True, eq=False, repr=False)
class Attribution(SharedOut):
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

    def to_frame(self) -> Any:
        """One row per explained row, and one column of values per feature."""
        return make_frame(dict(zip(self.features, self.values.T, strict=True)), self._rows.index)

    def importance(self) -> Importance:
        """Each feature's mean absolute value over the rows.

        Its standard error is the mean of the rows' own. That is an upper bound, reached when the
        rows err together, as they do on a shared sample of the background.
        """
        measure = f"mean size of the effect on the {self.provenance.quantity}"
        sizes, errors = np.abs(self.values).mean(axis=0), self.std_error.mean(axis=0)
        return Importance(self.features, sizes, errors, self.provenance, measure)

    def to_shap(self) -> Any:
        """The same values as a ``shap.Explanation``, for shap's own plots."""
        try:
            shap = importlib.import_module("shap")
        except ImportError:
            raise ImportError("to_shap() needs the shap package: pip install shap") from None
        cells = [feature_cells(self, at).values for at in range(len(self.features))]
        gaps = np.full(len(self), np.nan)
        texts = [
            [cells_text(self._rows, row, at) for at in self._columns] for row in range(len(self))
        ]
        return shap.Explanation(
            np.array(self.values),
            base_values=np.array(self.baseline),
            data=np.column_stack([gaps if column is None else column for column in cells]),
            display_data=np.array(texts, object),
            feature_names=list(self.features),
        )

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
        return plot_attribution(self, kind, ax, feature, color, max_features)

    def _heading(self) -> str:
        quantity = self.provenance.quantity
        if len(self) != 1:
            return f"Attribution of {counted(len(self), 'row')}; units: {quantity}"
        baseline, prediction = show_number(self.baseline[0]), show_number(self.prediction[0])
        return f"Attribution of 1 row; {quantity} = {prediction}, from a baseline of {baseline}"

    def _overview(self) -> Mapping[str, Any]:
        values = beyond_rounding(self.values, np.abs(self.values).max(axis=1, keepdims=True))
        sizes = np.abs(values).mean(axis=0)
        order = np.argsort(-sizes, kind="stable")
        overview: dict[str, Any] = {"feature": [self.features[at] for at in order]}
        if len(self) == 1:
            overview["value"] = [cells_text(self._rows, 0, self._columns[at]) for at in order]
            overview["effect"] = values[0, order]
        else:
            overview["mean size"] = sizes[order]
            overview["lowest"] = values.min(axis=0)[order]
            overview["highest"] = values.max(axis=0)[order]
        if self.std_error.any():
            overview["std_error"] = self.std_error.mean(axis=0)[order]
        return overview
