"""One number per feature, for the model as a whole."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import one_of, whole_number
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record, require
from whyfit._records.result import Result, beyond_rounding, frozen
from whyfit._table import make_frame, show_number

_BARS_SHOWN = 20
NOTABLE_PSI = 0.1  # the usual line between a stable column and one to look at
_FEWEST_FOR_PSI = 100  # rows; with fewer, chance alone takes even a flag across that line


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Result):
    """How much each feature matters to the model as a whole, by one stated measure.

    Attributes
    ----------
    features
        The ``d`` columns, groups of columns or pairs of columns.
    values, std_error
        ``[d]``, in the order of `features`. The error is zero where a value is exact.
    measure
        What the values are and in which units, in words.
    details
        Further columns of the frame, such as p-values: each name maps to an array ``[d]``.
    figures, summary
        For a method whose values add up to a whole: numbers about that whole, by name, and the
        sentences that say them.
    """

    features: tuple[str, ...]
    values: Floats
    std_error: Floats
    provenance: Provenance
    measure: str
    details: Mapping[str, Array] = field(default_factory=dict)
    _neutral: float = 0.0  # the value of a feature that plays no part: 1 for a ratio
    _printed: tuple[str, ...] = ()  # the frame's columns to print in place of them all
    figures: Mapping[str, float] = field(default_factory=dict)
    summary: tuple[str, ...] = ()
    _title: str = "Importance"
    _signed: bool = False  # whether a value below zero counts as much as one above

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "details", frozen(self.details))

    def __len__(self) -> int:
        return len(self.features)

    def to_frame(self) -> Any:
        """One row per feature, in their order: its name, importance, standard error and details."""
        columns = {"feature": self.features, "importance": self.values, "std_error": self.std_error}
        return make_frame({**columns, **self.details})

    def plot(
        self, *, kind: str | None = None, ax: Any = None, max_features: int | None = None
    ) -> Any:
        """Draw the leading features, with 95% intervals, and return the axes.

        Parameters
        ----------
        kind
            ``"bar"``, the only kind.
        max_features
            How many features are shown; 20 by default.
        """
        from whyfit._results.plot import importance_bars

        one_of("kind", "bar" if kind is None else kind, ("bar",))
        most = _BARS_SHOWN if max_features is None else whole_number("max_features", max_features)
        shown = self._ranking()[:most]
        cut = f", top {len(shown)} of {len(self):,}" if len(shown) < len(self) else ""
        details = {name: cells[shown] for name, cells in self.details.items()}
        remarks = [f"adjusted p = {p:.2g}" for p in details.get("p_adjusted", ())]
        if "psi" in details:
            for psi, finding in zip(self._shown_psi()[shown], details["finding"], strict=True):
                remarks.append(
                    finding if np.isnan(psi) else f"PSI {psi:.2f}: {finding}".strip(": ")
                )
        return importance_bars(
            [self.features[at] for at in shown],
            self.values[shown],
            self.std_error[shown],
            axis=self.measure,
            title=f"{self._title}{cut}",
            signed=self._signed,
            neutral=self._neutral,
            first_order=details.get("first_order"),
            remarks=remarks,
            ax=ax,
        )

    def _shown_psi(self) -> Floats:
        """NaN where it is mostly noise: chance explains it, yet it looks large or has few rows."""
        psi, rows = self.details["psi"], min(self.figures[f"rows_{n}"] for n in ("before", "after"))
        by_chance = self.details["psi_p_value"] >= 0.05 / len(self)
        return np.where(by_chance & ((psi >= NOTABLE_PSI) | (rows < _FEWEST_FOR_PSI)), np.nan, psi)

    def _ranking(self) -> Ints:
        if not self._signed:
            return np.argsort(-self.values, kind="stable")
        # A feature of which there is something to say must not be cut from a long list.
        plain = self.details.get("finding", np.full(len(self), "")) == ""
        return np.lexsort((-np.abs(self.values), plain))

    def _heading(self) -> str:
        return "\n".join([f"{self._title}: {self.measure}", *self.summary])

    def _overview(self) -> Mapping[str, Any]:
        order = self._ranking()
        columns: dict[str, Array] = {"importance": beyond_rounding(self.values)}
        if np.any(self.std_error != 0) or self._printed:
            columns["std_error"] = self.std_error
        columns |= self.details
        if "psi" in columns and np.isnan(psi := self._shown_psi()).any():
            columns["psi"] = np.where(np.isnan(psi), "too few rows", [*map(show_number, psi)])
        if self._printed:
            columns = {name: columns[name] for name in self._printed}
        names = [self.features[at] for at in order]
        return {"feature": names, **{name: cells[order] for name, cells in columns.items()}}


def _check(importance: Importance) -> None:
    columns = {"importance", "std_error", *importance.details}
    require(columns >= set(importance._printed), "a detail is missing")


record(
    Importance,
    "Importance",
    check=_check,
    features=Key(Texts, "d"),
    values=Key(Floats, "d"),
    std_error=Key(Floats, "d"),
    provenance=Provenance,
    measure=str,
    details=Key(Mapping[str, Array], "_ d"),
    _neutral=float,
    _printed=Texts,
    figures=Mapping[str, float],
    summary=Texts,
    _title=str,
    _signed=bool,
)
