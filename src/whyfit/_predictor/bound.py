"""A model bound to a schema, units and a label: what every method works with."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes, counted, listing
from whyfit._model import units as units_of
from whyfit._model.adapter import Adapter, Output, Units
from whyfit._model.readers import dispatch, probing
from whyfit._model.structure import Inputs, LinearModel, TreeModel, Unreadable
from whyfit._model.wrappers import is_unaltered
from whyfit._parallel import on_blas_threads, spans
from whyfit._settings import current, rows_per_batch
from whyfit._table import Column, Schema, Table, conform

Structure = TypeVar("Structure", TreeModel, LinearModel)

# A batch exists as our matrix, the decoded container, and the model's own copies of that.
_COPIES_PER_BATCH = 4


@dataclass
class Tally:
    rows: int = 0


@dataclass(frozen=True, eq=False)
class BoundModel:
    """Matrices in, one number per row out. Each call of a method gets its own, with its own notes.

    `cache` is shared by all calls on one predictor, for what is worth keeping between them.
    """

    adapter: Adapter
    schema: Schema
    data: Floats  # the predictor's reference rows
    units: Units
    label: Any
    notes: Notes = field(default_factory=Notes)
    sent: Tally = field(default_factory=Tally)  # rows sent to the model
    cache: dict[Any, Any] = field(default_factory=dict)
    given: list[Floats] = field(default_factory=list)  # the user's rows in this call
    index: Any = None  # the labels of `data`'s rows, if it was a pandas frame
    reordered: bool = False  # whether the model takes the columns in another order than the user

    @property
    def position(self) -> int:
        """Where the label stands among the model's classes or outputs."""
        labels = self.adapter.labels
        if labels and self.label is None:
            kind = "classes" if self.adapter.classes else "outputs"
            raise ValueError(
                f"The model has {len(labels)} {kind}, so say which to explain: "
                f"p.replace(label=...), with one of {listing(labels, 20)}."
            )
        return labels.index(self.label) if labels else 0

    def read(self, rows: Any, what: str = "X") -> tuple["BoundModel", Table]:
        """Encode the user's rows. Go on with the model returned: it knows any unseen levels."""
        table = conform(rows, self.schema, self.notes, what, by_name_only=self.reordered)
        self.given.append(table.values)
        if table.schema is self.schema:
            return self, table
        return replace(self, schema=table.schema, cache={}), table

    def read_row(self, row: Any) -> tuple["BoundModel", Table]:
        """Like `read`, for a method that explains one row."""
        model, table = self.read(row, "row")
        if len(table) != 1:
            raise ValueError(f"row must be one row; got {len(table):,}. Pick one: X.iloc[[0]].")
        return model, table

    def in_units(self, units: Units, label: Any = None) -> "BoundModel":
        """The same model in other units, sharing this one's notes and tally."""
        chosen = units_of.choose_label(self.adapter, self.label if label is None else label)
        return replace(self, units=units_of.choose_units(self.adapter, units), label=chosen)

    def batches(self, rows: int) -> list[slice]:
        at_once = current().threads if self.adapter.shares_threads else 1
        fitting = rows_per_batch(at_once * _COPIES_PER_BATCH * len(self.schema))
        return spans(rows, min(fitting, self.adapter.rows_per_call))

    def predict(self, values: Floats) -> Floats:
        """The model's own answers for a matrix, ``[n]``."""
        output = partial(units_of.evaluate, self.adapter, self.units, self.position)
        return self._answers(output, values, np.empty(len(values)))

    def probabilities(self, values: Floats) -> Floats:
        """A classifier's probability of every class, ``[n, classes]``."""
        units_of.choose_units(self.adapter, "probability")
        classes = len(self.adapter.labels)
        output = partial(units_of.call, self.adapter, self.adapter.probability, width=classes)
        return self._answers(output, values, np.empty((len(values), classes)))

    def _answers(self, output: Output, values: Floats, answers: Floats) -> Floats:
        def answer(batch: slice) -> None:
            answers[batch] = output(self._for_model(values[batch]))

        batches = self.batches(len(values))
        if self.adapter.shares_threads and len(batches) > 1 and current().threads > 1:
            # scikit-learn swaps the warning filters in and out, which threads would leave muddled.
            with warnings.catch_warnings():
                on_blas_threads(answer, batches)
        else:
            for batch in batches:
                answer(batch)
        return self._accepted(answers, values)

    def _for_model(self, values: Floats) -> Any:
        if self.adapter.takes_matrix and all(map(_is_plain_number, self.schema.columns)):
            return np.ascontiguousarray(values)
        return self.schema.decode(values)

    def _accepted(self, answers: Floats, values: Floats) -> Floats:
        self.sent.rows += len(values)
        if np.isfinite(answers).all():
            return answers
        bad = np.flatnonzero(~np.isfinite(answers).reshape(len(values), -1).all(axis=1))
        cells = zip(self.schema.columns[:12], values[bad[0]], strict=False)
        row = ", ".join(f"{column.name}={column.show(cell)}" for column, cell in cells)
        raise ValueError(
            f"The model returned {answers[bad[0]]} for {counted(len(bad), 'row')} of "
            f"{len(values):,}, such as ({row}). It must return a finite number for every row, "
            "missing values and mixed rows included."
        )

    def read_trees(self) -> TreeModel:
        """The model's trees, not yet checked against it. Raises `Unreadable`."""
        return self._read("trees", dispatch.read_trees)

    def read_linear(self) -> LinearModel:
        """The model's linear terms, not yet checked against it. Raises `Unreadable`."""
        return self._read("linear", dispatch.read_linear)

    def _read(self, kind: str, reader: Callable[..., Structure]) -> Structure:
        key = (kind, self.units, self.position)
        if key not in self.cache:
            try:
                structure = reader(self.adapter, self.schema, self.data, *key[1:])
                if not is_unaltered(self.adapter.model):
                    # A subclass may clip or overrule its parent on rows that only mixing makes.
                    self.verify(structure, probing.varied(self.data, seed=0))
                self.cache[key] = structure
            except Unreadable as reason:
                # A copy, since the one that was raised holds on to the reader's frames.
                self.cache[key] = Unreadable(str(reason), expected=reason.expected)
        found: Structure | Unreadable = self.cache[key]
        if isinstance(found, Unreadable):
            raise Unreadable(str(found), expected=found.expected)
        self.verify_mixing(found.inputs, *self.given)
        return found

    def verify(self, structure: TreeModel | LinearModel, values: Floats) -> Floats:
        """The model's own predictions, once the structure has reproduced them."""
        theirs = self.predict(values)
        for batch in structure.inputs.batches(len(values)):
            structure.check(values[batch], theirs[batch])
        if not any(values is tested for tested in (self.data, *self.given)):
            self.verify_mixing(structure.inputs, values)
        return theirs

    def verify_mixing(self, inputs: Inputs, *matrices: Floats) -> None:
        """Raise `Unreadable` if a Pipeline's unknown step lets these rows' columns interact.

        Reading a structure does this for the predictor's data and for the user's rows.
        """
        if inputs.tested is not None:
            for values in matrices:
                probing.require_separate(inputs, values, self.data)
            self.notes.add(
                f"The Pipeline's {inputs.tested} was taken to work column by column, as it did on "
                "every mixed row that was tried."
            )

    def trees(self, *matrices: Floats) -> TreeModel | None:
        """Trees that reproduce the model on these rows; else None, with a note if one is owed."""
        try:
            return self._verified(self.read_trees(), matrices)
        except Unreadable as reason:
            self.note_black_box(reason)
            return None

    def linear(self, *matrices: Floats) -> LinearModel | None:
        """Like `trees`, for linear terms."""
        try:
            return self._verified(self.read_linear(), matrices)
        except Unreadable as reason:
            self.note_black_box(reason)
            return None

    def _verified(self, structure: Structure, matrices: tuple[Floats, ...]) -> Structure:
        for values in matrices:
            self.verify(structure, values)
        return structure

    def note_black_box(self, reason: Unreadable) -> None:
        if not reason.expected:
            self.notes.add(f"The model was treated as a black box, because {reason}.")


def _is_plain_number(column: Column) -> bool:
    """Whether the matrix holds the column's own cells, to float32's precision at least."""
    if column.kind == "number":
        return getattr(column.dtype, "itemsize", 0) >= 4
    return column.kind in ("integer", "boolean")
