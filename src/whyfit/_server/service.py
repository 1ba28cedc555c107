"""One model and one table, ready for any number of requests."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._checks import Notes
from whyfit._parallel import spans, track
from whyfit._predictor.predictor import bind
from whyfit._results.attribution import Attribution
from whyfit._results.wording import Wording
from whyfit._server.cells import CellReader, Row
from whyfit._server.identifiers import Identifiers
from whyfit._server.notices import Notices, plain_units, with_ids
from whyfit._table import ColumnError, Table
from whyfit._table.errors import CellError
from whyfit._table.files.cells import as_text, loosely
from whyfit._table.files.layout import same_column
from whyfit._table.files.writer import json_records

_ROWS_SCORED_AT_ONCE = 50_000


class Answer(NamedTuple):
    """For some rows. With ``--label all``, `fields` has a line for each row and label."""

    fields: list[dict[str, Any]]  # what `whyfit explain --format json` writes
    attributions: list[Attribution]  # one, or one for each label
    words: list[Wording]  # for each of those
    table: Table  # the rows as the model read them
    gets_label: Bools
    notes: list[str]  # such as that a level is new to the model. They may quote cells.


class Service:
    """Threads can share it. Its methods take time, so call them off the event loop.

    Attributes
    ----------
    notices, predictor, options
        What `whyfit explain` says of a row, through the one `Explainer`.
    columns
        The model's columns, as it knows them.
    identifiers, scores, decided
        For each row of the table. A score is in `score_units`: the label's probability or the
        predicted amount, where the model has one. With ``--label all`` it is the largest.
        `decided` has positions among `decisions`, which are none if the model decides nothing.
    about
        Sentences on the model, and on what the rows are compared with.
    report
        Gives the page of `whyfit report`, which the first call builds.
    """

    def __init__(
        self,
        notices: Notices,
        reader: CellReader,
        frame: Any,
        identifiers: Identifiers,
        *,
        title: str,
        target: str | None = None,
        about: Sequence[str] = (),
        copied: Sequence[str] = (),
        report: Callable[[], str],
    ) -> None:
        """`frame` has the model's columns. Those of `copied` go from a request to its answer."""
        self.notices, self.options = notices, notices.options
        self.predictor, self.decisions = notices.predictor, notices.decisions
        self.columns, self.identifiers, self.copied = reader.columns, identifiers, tuple(copied)
        self.title, self.target, self.about = title, target, tuple(about)
        self._reader, self._frame, self.report = reader, frame, cache(report)
        self.score_units = (plain_units(self.predictor) or ("", bind(self.predictor).units))[1]
        self.scores: Floats = np.empty(len(frame))
        self.decided = np.zeros(len(frame), np.int32)
        with warnings.catch_warnings(action="ignore"):  # they quote cells; a row's page has them
            for span in track(spans(len(frame), _ROWS_SCORED_AT_ONCE), "Scoring"):
                self._score(span)

    def _score(self, span: slice) -> None:
        model, table = bind(self.predictor).read(self._frame.iloc[span])
        plain = model.in_units(self.score_units)
        if self.options.every_label:
            self.scores[span] = plain.predict_all(table.values).max(axis=1)
        else:
            self.scores[span] = plain.predict(table.values)
        if self.decisions:
            self.decided[span] = self.notices.decided(model, table)

    def __len__(self) -> int:
        return len(self._frame)

    def take(self, positions: Sequence[int]) -> Table:
        """Rows of the table. Their index is their numbers in the file."""
        return bind(self.predictor).read(self._frame.iloc[list(positions)])[1]

    def cells(self, position: int) -> dict[str, Any]:
        """A row of the table as a request would give it: numbers, texts, booleans and None."""
        row = json_records(dict(self._frame.iloc[[position]].items()))[0]
        plain = str | int | float | None
        return {name: one if isinstance(one, plain) else as_text(one) for name, one in row.items()}

    def explain_row(self, position: int) -> Answer:
        """A row of the table, under its number in the file."""
        row, name = self._frame.iloc[[position]], self.identifiers.name
        ids = {} if name is None else {name: np.array([self.identifiers[position]], object)}
        return self._answer(row, row.index, ids, Notes())

    def explain(self, rows: Sequence[Row]) -> Answer:
        """Any rows, numbered from 0. A cell may be text, as in a file, where "" is a gap.

        Raises `CellError`, with ``row``, ``column`` and ``problem``, for a cell that is absent,
        unreadable or refused by the model. Any other `ValueError` names no one cell.
        """
        try:
            notes, ids = Notes(), {name: _copies(name, rows) for name in self.copied}
            typed = self._reader.read(rows, notes)
        finally:
            loosely.cache_clear()  # or it would keep 65,536 keys and levels, of any length
        given = {name: cells for name, cells in ids.items() if any(c is not None for c in cells)}
        try:
            return self._answer(typed, range(len(rows)), given, notes)
        except ColumnError as error:
            raise self._first_refused(typed, error) from None

    def _answer(self, rows: Any, numbers: Any, ids: dict[str, Any], notes: Notes) -> Answer:
        each, words, gets_label, columns = self.notices.explain(rows, notes)
        fields = json_records(with_ids(columns, numbers, ids, self.notices.lines_per_row))
        return Answer(fields, each, words, each[0]._rows, gets_label, list(notes))

    def _first_refused(self, rows: list[dict[str, Any]], error: ColumnError) -> CellError:
        """The model names no row, so the rows are halved until one is left."""
        start, stop = 0, len(rows)
        while stop - start > 1:
            middle = (start + stop) // 2
            try:
                self.notices.explain(rows[start:middle], Notes())
                start = middle
            except ColumnError as earlier:
                stop, error = middle, earlier
        return CellError(start, error.column, str(error), ": ")


def _copies(name: str, rows: Sequence[Row]) -> Any:
    cells = np.empty(len(rows), object)
    for at, row in enumerate(rows):
        if isinstance(cell := row.get(same_column(name, row) or name), list | dict):
            raise CellError(at, name, "is a list or an object. Give a text or a number.")
        cells[at] = cell
    return cells
