"""A row as the file has it, and as a form has edited it, each with the model's own answer."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyfit._report.plain_words import plain_notes
from whyfit._report.recourse import Recourse, RecourseFinder
from whyfit._server.pages.desk import Desk
from whyfit._server.pages.fields import Field
from whyfit._server.pages.outcome import Outcome
from whyfit._table import ColumnError, Table
from whyfit._table.errors import CellError
from whyfit._table.files.values import number

_FEW_FIELDS = 20  # more are put in the order of their effects


@dataclass
class Entry:
    """One cell of the form."""

    place: int  # among the columns
    field: Field
    original: str
    text: str
    may_change: bool
    is_edited: bool = False  # whether the answer uses another value than the original
    value: Any = None
    error: str = ""

    def read(self) -> None:
        # A browser sends a line break as it likes, and drops it from a box of one line.
        if self.text.splitlines() in (lines := self.original.splitlines(), ["".join(lines)]):
            return
        try:
            self.value = self.field.read(self.text)
        except ColumnError as error:
            self.error = str(error)
        else:
            self.is_edited = self.now != self.original

    @property
    def now(self) -> str:
        return self.field.text(self.value)

    @property
    def remark(self) -> str:
        return self.field.remark(self.value) if self.is_edited else ""


class WhatIf:
    """The form is the whole state: the server keeps no edit, and no address holds one."""

    def __init__(self, desk: Desk, at: int, before: Outcome, form: Mapping[str, str]) -> None:
        self._desk, self.before = desk, before
        originals, typed = self._texts(before.row), _pressed(form)
        self.entries = [
            Entry(place, field, text, typed.get(field.key, text), self._is_ticked(place, form))
            for place, (field, text) in enumerate(zip(desk.fields, originals, strict=True))
        ]
        for entry in self.entries:
            entry.read()
        self.after = self._answer(at)
        self.aim = form.get("aim", "").strip()

    def _texts(self, row: Table) -> list[str]:
        each = zip(self._desk.fields, row.schema.columns, row.values[0], strict=True)
        return [field.text(column.value(cell)) for field, column, cell in each]

    def _is_ticked(self, place: int, form: Mapping[str, str]) -> bool:
        if "ticked" not in form:  # a box that is not ticked sends nothing
            return place in self._desk.free
        return f"may-c{place}" in form and place not in self._desk.locked

    def _answer(self, at: int) -> Outcome:
        """A cell that the model refuses gets its message, and the other edits are tried again."""
        service = self._desk.service
        while edits := {one.field.column.name: one for one in self.edited}:
            cells = service.cells(at) | {name: one.value for name, one in edits.items()}
            try:
                return Outcome(self._desk, service.explain([cells]), self.before)
            except ValueError as error:
                if isinstance(error, CellError) and error.column in edits:
                    blamed, words = [edits[error.column]], _refusal(error, edits[error.column])
                else:
                    blamed, words = list(edits.values()), f"The model refuses this row. {error}"
                [words] = plain_notes(self._desk.brief.discreet([words]))
                for entry in blamed:
                    entry.is_edited, entry.error = False, words
        return self.before

    @property
    def edited(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_edited]

    @property
    def edits(self) -> dict[str, str]:
        return {entry.field.key: entry.now for entry in self.edited}

    @property
    def refused(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.error]

    @property
    def is_turned(self) -> bool:
        return self.after.decided != self.before.decided

    @property
    def starts_afresh(self) -> bool:
        """Whether recourse starts from the row in the file, and not from the edited one.

        The way back to the first decision is of no use to the caller. And with no decision or
        aim, the goal would move on with every change that is tried.
        """
        return self.is_turned or not (self.aim or self._desk.service.decisions)

    @property
    def is_wide(self) -> bool:
        return len(self.entries) > _FEW_FIELDS

    @property
    def in_order(self) -> list[Entry]:
        """By the original's effects, so that no field moves while it is edited."""
        if not self.is_wide:
            return self.entries
        why, sizes = self.before.why, np.zeros(len(self.entries))
        for columns, value in zip(why._columns, why.values[0], strict=True):
            sizes[list(columns)] = abs(value)
        return [self.entries[at] for at in np.argsort(-sizes, kind="stable")]

    def recourse(self) -> tuple[Recourse, dict[str, str] | None]:
        """The cheapest change to the ticked columns, and the `edits` that would try it."""
        desk, start = self._desk, self.before if self.starts_afresh else self.after
        edge = number(self.aim, ".") if self.aim else None
        if self.aim and (edge is None or not np.isfinite(edge)):
            return Recourse("Enter the amount to reach as a number, such as 1200."), None
        if desk.service.options.adverse and not start.is_adverse:
            return Recourse("The decision is not the adverse one, so no change is needed."), None
        if not any(entry.may_change for entry in self.entries):
            return Recourse("Tick at least one column that may change."), None
        fixed = [entry.field.column.name for entry in self.entries if not entry.may_change]
        brief = replace(
            desk.brief, constraints=replace(desk.service.notices.constraints, fixed=fixed)
        )
        try:
            finder = RecourseFinder(brief, desk.subject, desk.rates, np.ones(len(desk.rates)))
            found = finder.recourse(start.row, start.label, start.score, edge)
        except ValueError as error:  # as when a column that may not change is out of its bounds
            return Recourse("No change could be sought.", notes=brief.discreet([str(error)])), None
        if found.row is None:
            return found, None
        changed = zip(self.entries, self._texts(found.row), strict=True)
        return found, {entry.field.key: text for entry, text in changed if text != entry.original}


def _pressed(form: Mapping[str, str]) -> Mapping[str, str]:
    """The cells' texts, after any button that sets them. One that is left out is the original."""
    if "set" in form:
        with suppress(ValueError, AttributeError, RecursionError):
            texts = json.loads(form["set"]).items()  # JSON can hold half of a surrogate pair
            return {key: str(text).encode(errors="replace").decode() for key, text in texts}
    return {key: text for key, text in form.items() if key != form.get("undo")}


def _refusal(error: CellError, entry: Entry) -> str:
    if entry.value is None:
        return "The model cannot do without this value. Enter one."
    if isinstance(entry.value, str) and entry.value not in entry.field.column.levels:
        return f"The model cannot take this value.{entry.field.hint(entry.value)}"
    return error.problem if error.problem[:1].isupper() else f"This cell {error.problem}"
