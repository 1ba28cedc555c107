"""Rows that explain by example: changed rows, neighbours, prototypes or influential rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whyfit._arrays import Array, Bools, Floats
from whyfit._checks import one_of
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, record, require, require_positions
from whyfit._records.result import Result, frozen, joined
from whyfit._table import Table, make_frame, show_number

Change = tuple[str, str, str]  # a column's name, and its cell as text before and after

_ROWS_SHOWN = 20
_COLUMNS_PRINTED = 5
_CHANGES_PRINTED = 8
# Why a search gives no change, and how a print-out says so.
NO_CHANGE = {
    "already_met": "No change is needed.",
    "impossible": "No allowed change would alter the model's answer.",
    "not_found": "No allowed change was found to alter the model's answer, though one may exist.",
    "out_of_bounds": "No change is possible within the limits that were set.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Examples(Result):
    """Rows that explain by example. ``len()`` counts them; with none, the notes say why.

    Attributes
    ----------
    rows
        The rows, in the container and dtypes of the data. Real rows keep their labels.
    prediction
        The model's own answer for each row, in the predictor's units; None if there is no model.
    scores, measure
        One number per row, and what it is in words: a cost, a distance or an influence.
    optimal
        For each row, whether it was proved that no better one exists.
    changes
        For each row, the ``(column, before, after)`` of every changed cell, as text. Empty for
        methods that change nothing.
    details
        Further columns of `to_frame`, by name.
    reason
        Why a search for one row gives no change: ``"already_met"``, ``"impossible"`` (which was
        proved), ``"not_found"`` (within the budget) or ``"out_of_bounds"`` (the constraints cannot
        hold for this row). Otherwise None.
    """

    _table: Table
    prediction: Floats | None
    scores: Floats
    optimal: Bools
    provenance: Provenance
    measure: str
    changes: tuple[tuple[Change, ...], ...] = ()
    details: Mapping[str, Array] = field(default_factory=dict)
    _title: str = "Examples"
    _score_name: str = "score"  # one word, for a column heading
    _shown: tuple[int, ...] = ()  # the columns that a print-out shows first
    reason: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "details", frozen(self.details))

    def __len__(self) -> int:
        return len(self._table)

    @property
    def rows(self) -> Any:
        return self._table.decode()

    def to_frame(self) -> Any:
        """The rows, then the prediction, the score, and the details.

        An added column whose name the table already uses gets an underscore at the end.
        """
        cells = self._table.trimmed().to_frame()
        added = self._figures()
        if self.changes:
            added |= {"optimal": self.optimal, "changes": [_in_words(c) for c in self.changes]}
        columns = {name: series.reset_index(drop=True) for name, series in cells.items()}
        return make_frame(joined(columns, added), self._table.index)

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the first 20 rows; returns the axes.

        ``"bar"`` shows their scores. ``"changes"``, the default for changed rows, lists what
        changes beside each bar.
        """
        from whyfit._results.plot import example_changes, example_scores, no_examples

        kinds = ("changes", "bar") if self.changes else ("bar",)
        chosen = one_of("kind", kinds[0] if kind is None else kind, kinds)
        title = self._title.partition("\n")[0]
        if not len(self):
            return no_examples(title, " ".join([self._why_none(), *self.provenance.notes]), ax)
        if len(self) > _ROWS_SHOWN:
            title += f" (first {_ROWS_SHOWN} of {len(self):,})"
        names, scores = self._names()[:_ROWS_SHOWN], self.scores[:_ROWS_SHOWN]
        said, axis = [""] * len(names), f"{self._score_name}: {self.measure}"
        if self.prediction is not None:
            said = [f"model: {show_number(value, 3)}" for value in self.prediction[:_ROWS_SHOWN]]
            axis += f"\n(model: its {self.provenance.quantity})"
        if chosen == "changes":
            lines = [[_in_words((change,)) for change in row] for row in self.changes[:_ROWS_SHOWN]]
            return example_changes(names, lines, scores, said, axis, title, ax)
        groups = next((v for v in self.details.values() if np.asarray(v).dtype.kind in "OU"), None)
        if groups is not None:
            names = [f"{name} ({group})" for name, group in zip(names, groups, strict=False)]
        return example_scores(names, scores, said, axis, title, ax)

    def _names(self) -> list[str]:
        if self._table.index is not None:
            return [f"row {label}" for label in self._table.index]
        if "position" in self.details:
            return [f"row {position}" for position in self.details["position"]]
        return [f"{'option' if self.changes else 'example'} {at + 1}" for at in range(len(self))]

    def _proofs(self) -> list[str]:
        """Options for one row compete with each other; rows with positions of their own do not."""
        beaten = (self.scores > self.scores.min(initial=np.inf)) & ("position" not in self.details)
        return [
            "proved" if proved else "no" if dearer else "not proved"
            for proved, dearer in zip(self.optimal, beaten, strict=True)
        ]

    def _figures(self) -> dict[str, Any]:
        said = {} if self.prediction is None else {"prediction": self.prediction}
        return {**said, self._score_name: self.scores, **self.details}

    def _why_none(self) -> str:
        return NO_CHANGE.get(self.reason or "", "None found.")

    def _heading(self) -> str:
        if not len(self):
            return f"{self._title}\n{self._why_none()}"
        measure = f"{self._score_name.capitalize()}: {self.measure}."
        if self.prediction is None or self.provenance.quantity == "prediction":
            return f"{self._title}\n{measure}"
        return f"{self._title}\n{measure} Prediction: {self.provenance.quantity}."

    def _overview(self) -> Mapping[str, Any]:
        figures = {name: cells for name, cells in self._figures().items() if name != "position"}
        overview = {"": self._names(), **figures}
        if self.changes:
            return overview | {
                "optimal": self._proofs(),
                "changes": [_in_words(row, _CHANGES_PRINTED) for row in self.changes],
            }
        columns = self._table.schema.columns
        shown = list(dict.fromkeys([*self._shown, *range(len(columns))]))[:_COLUMNS_PRINTED]
        cells = {
            columns[j].name: list(map(columns[j].show, self._table.values[:, j])) for j in shown
        }
        if len(shown) < len(columns):
            cells[f"+{len(columns) - len(shown):,} more"] = ["…"] * len(self)
        return joined(overview, cells)


def _in_words(changes: tuple[Change, ...], limit: int | None = None) -> str:
    texts = [f"{name}: {before} → {after}" for name, before, after in changes[:limit]]
    if len(texts) < len(changes):
        texts.append(f"and {len(changes) - len(texts):,} more")
    return "; ".join(texts) or "no change"


def _check(examples: Examples) -> None:
    require(len(examples.changes) in (0, len(examples)), "changes has another length than the rows")
    require(examples.reason in (None, *NO_CHANGE), "reason is not a known one")
    require_positions(examples._shown, len(examples._table.schema), "_shown")


record(
    Examples,
    "Examples",
    check=_check,
    _table=Key(Table, "n _>0"),
    prediction=Key(Floats | None, "n"),
    scores=Key(Floats, "n"),
    optimal=Key(Bools, "n"),
    provenance=Provenance,
    measure=str,
    changes=tuple[tuple[Change, ...], ...],
    details=Key(Mapping[str, Array], "_ n"),
    _title=str,
    _score_name=str,
    _shown=tuple[int, ...],
    reason=str | None,
)
