"""Linear models fitted around rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import counted, one_of, whole_number
from whyfit._records.provenance import Provenance
from whyfit._records.record import (
    Key,
    Texts,
    record,
    require,
)
from whyfit._records.result import Result, beyond_rounding, row_positions, show_factor
from whyfit._table import Table, make_frame, show_number

_SHOWN = {"bar": 12, "widths": 6}
_BY_ROW = (
    "values",
    "std_error",
    "intercept",
    "fidelity",
    "prediction",
    "local_prediction",
    "effective_samples",
    "_by_width",
)


@dataclass(frozen=True, eq=False, repr=False)
class LocalFit(Result):
    """For each row, a linear model that imitates the real one nearby.

    Indexing picks rows by position, and keeps the arrays' dimensions.

    Attributes
    ----------
    features
        The ``d`` columns.
    conditions
        For each row, ``d`` texts that say what the values are the effect of: a condition that the
        row meets (``amount > 2640``), or a step of one standard deviation (``age up by 11``).
    values, std_error
        ``[n, d]``, in the predictor's units. The error is zero where a value is exact or was left
        out by ``max_features``, and infinite where the sample says too little.
    intercept
        ``[n]``: the linear model's answer where every condition fails and no step is taken.
    fidelity
        ``[n]``: the share of the model's variance among the weighted neighbours that it explains.
    prediction, local_prediction
        ``[n]``: the model's answer for the row, and the linear model's.
    effective_samples
        ``[n]``: how many equally weighted neighbours the sample is worth; infinite when exact.
    """

    features: tuple[str, ...]
    values: Floats
    std_error: Floats
    conditions: tuple[tuple[str, ...], ...]
    intercept: Floats
    fidelity: Floats
    prediction: Floats
    local_prediction: Floats
    effective_samples: Floats
    kernel_width: float
    provenance: Provenance
    _rows: Table
    _widths: Floats
    _by_width: Floats  # [n, 2, widths, d]: values, then errors; NaN where they are unknown

    @property
    def data(self) -> Any:
        """The explained rows, in the predictor's container."""
        return self._rows.decode()

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "LocalFit":
        at = row_positions(rows, len(self))
        return replace(
            self,
            conditions=tuple(self.conditions[row] for row in at),
            _rows=self._rows.take(at),
            **{name: getattr(self, name)[at] for name in _BY_ROW},
        )

    def to_frame(self) -> Any:
        """One line for each row and feature, under the row's own label."""
        rows = np.repeat(np.arange(len(self)), len(self.features))
        columns = {
            "feature": list(self.features) * len(self),
            "condition": [text for texts in self.conditions for text in texts],
            "effect": self.values.ravel(),
            "std_error": self.std_error.ravel(),
        }
        return make_frame(columns, rows if self._rows.index is None else self._rows.index[rows])

    def plot(
        self, *, kind: str | None = None, ax: Any = None, max_features: int | None = None
    ) -> Any:
        """Draw one row's values, or the mean sizes of several, and return the matplotlib axes.

        Parameters
        ----------
        kind
            ``"bar"``, the default, or ``"widths"``: the values at kernel widths from a third of the
            chosen one to three times it. Lines that cross mean a ranking that rests on the width.
        max_features
            How many features to show; by default 12 bars or 6 lines.
        """
        from whyfit._lime.plot import widths
        from whyfit._plots.bars import bars
        from whyfit._plots.style import effect_ticks

        kind = one_of("kind", "bar" if kind is None else kind, _SHOWN)
        most = _SHOWN[kind] if max_features is None else whole_number("max_features", max_features)
        single, (values, errors) = len(self) == 1, self._by_width.swapaxes(0, 1)
        values, errors = values[0] if single else abs(values).mean(axis=0), errors.mean(axis=0)
        chosen = int(np.flatnonzero(self._widths == self.kernel_width)[0])
        top = self._order()[:most]
        labels = [(self.conditions[0] if single else self.features)[at] for at in top]
        values, errors = values[:, top], np.where(np.isinf(errors), np.nan, errors)[:, top]
        factors = self.provenance.in_factors
        axis = (
            "" if single else "typical " if factors else "mean size of "
        ) + self.provenance.effect_on
        title = "LIME" if single else f"LIME for {counted(len(self), 'row')}"
        if len(top) < len(self.features):
            title += f", top {len(top)} of {len(self.features):,}"
        if kind == "widths":
            title += ", by kernel width"
            ax = widths(self._widths, chosen, labels, values, errors, axis, title, ax)
            effect_ticks(ax.yaxis, factors)
            return ax
        title += f": {self._fidelity_text()}"
        values, errors = values[chosen], errors[chosen]
        return bars(
            labels,
            values,
            axis=axis,
            std_error=errors,
            signed=single,
            factors=factors,
            title=title,
            ax=ax,
        )

    def _order(self) -> Ints:
        return np.argsort(-np.abs(self.values).mean(axis=0), kind="stable")

    def _fidelity_text(self) -> str:
        return f"{'' if len(self) == 1 else 'median '}fidelity {np.median(self.fidelity):.2f}"

    def _heading(self) -> str:
        quantity, fidelity = self.provenance.quantity, self._fidelity_text()
        if len(self) != 1:
            return f"Local fits of {counted(len(self), 'row')}; units: {quantity}; {fidelity}"
        show = show_factor if self.provenance.in_factors else show_number
        real, local = show(self.prediction[0]), show(self.local_prediction[0])
        amount = self.provenance.amount
        return f"Local fit of 1 row; {amount} = {real}, and the fit gives {local}; {fidelity}"

    def _overview(self) -> Mapping[str, Any]:
        order, values = self._order(), beyond_rounding(self.values)
        overview: dict[str, Any]
        if len(self) == 1:
            texts = [self.conditions[0][at] for at in order]
            overview = {"condition": texts, "effect": values[0, order]}
        else:
            names = [self.features[at] for at in order]
            overview = {"feature": names, "mean size": np.abs(values).mean(axis=0)[order]}
        if self.provenance.in_factors:
            name, logs = ("factor", "effect") if len(self) == 1 else ("typical factor", "mean size")
            overview[name] = [f"×{show_factor(log)}" for log in overview[logs]]
        if self.std_error.any():
            overview["std_error"] = self.std_error.mean(axis=0)[order]
        return overview


def _check(fit: LocalFit) -> None:
    require(fit.kernel_width in fit._widths, "its kernel width is not among its widths")


record(
    LocalFit,
    "LocalFit",
    check=_check,
    features=Key(Texts, "d>0"),
    values=Key(Floats, "n>0 d"),
    std_error=Key(Floats, "n d"),
    conditions=Key(tuple[Texts, ...], "n d"),
    intercept=Key(Floats, "n"),
    fidelity=Key(Floats, "n"),
    prediction=Key(Floats, "n"),
    local_prediction=Key(Floats, "n"),
    effective_samples=Key(Floats, "n"),
    kernel_width=float,
    provenance=Provenance,
    _rows=Key(Table, "n _"),
    _widths=Key(Floats, "widths"),
    _by_width=Key(Floats, "n 2 widths d"),
)
