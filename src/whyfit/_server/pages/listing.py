"""The list of rows: searched, filtered, sorted, and cut into pages."""

import math
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np

from whyfit._arrays import Array, Bools, Ints
from whyfit._server.identifiers import EXACT, NONE, folded
from whyfit._server.pages.desk import Desk
from whyfit._table.files.values import number

ROWS_PER_PAGE = 25
_COLUMNS_SHOWN = 5  # enough to tell one caller from another
_KEYS = ("q", "decision", "low", "high", "sort")


class Line(NamedTuple):
    name: str
    address: str
    is_exact: bool
    score: str
    decided: int
    cells: list[str]


class Listing:
    """Every step is one pass over arrays, so no page costs more than another."""

    def __init__(self, desk: Desk, query: Mapping[str, str]) -> None:
        self._desk, service = desk, desk.service
        self.asked = {key: query.get(key, "").strip() for key in _KEYS}
        self.errors: dict[str, str] = {}
        self.sorts = {"": "File order", "high": "Highest score", "low": "Lowest score"}
        self.sorts |= {"decision": "Decision"} if service.decisions else {}
        kept, order = self._filter(), self._order()
        self._ranks: Array | None = None
        self.filtered_out = 0
        if folded(self.asked["q"]):
            self._ranks = service.identifiers.search(self.asked["q"])
            self.filtered_out = int(np.count_nonzero(~kept & (self._ranks < NONE)))
            kept &= self._ranks < NONE
        self._found = order[kept[order]]
        if self._ranks is not None:
            # A chosen order holds among the partial matches, but the exact ones stay first.
            ranks = self._ranks[self._found]
            ranks = np.minimum(ranks, EXACT + 1) if self.asked["sort"] else ranks
            self._found = self._found[np.argsort(ranks, kind="stable")]
        self.count = len(self._found)
        self.pages = max(math.ceil(self.count / ROWS_PER_PAGE), 1)
        page = query.get("page", "")
        self.page = min(max(int(page), 1), self.pages) if page.isdecimal() and len(page) < 12 else 1
        self.start = (self.page - 1) * ROWS_PER_PAGE
        self.fields = desk.fields[:_COLUMNS_SHOWN]

    @property
    def only_exact(self) -> int | None:
        """The one row that is plainly meant, whatever the filters."""
        if self._ranks is None or (best := self._ranks.min()) > EXACT:
            return None
        rows = np.flatnonzero(self._ranks == best)
        return int(rows[0]) if len(rows) == 1 else None

    def lines(self) -> list[Line]:
        desk, service = self._desk, self._desk.service
        if not (rows := self._found[self.start : self.start + ROWS_PER_PAGE].tolist()):
            return []
        table = service.take(rows)
        return [
            Line(
                desk.name(at),
                desk.address(at),
                self._ranks is not None and self._ranks[at] <= EXACT,
                desk.score(service.scores[at]),
                int(service.decided[at]),
                [
                    field.options.get(text := column.show(cell, 6), text)
                    for field, column, cell in zip(
                        self.fields, table.schema.columns, cells, strict=False
                    )
                ],
            )
            for at, cells in zip(rows, table.values, strict=True)
        ]

    def address(self, **changes: object) -> str:
        given = {key: text for key, text in (self.asked | changes).items() if text}
        return f"/?{urlencode(given)}".removesuffix("?")

    def _filter(self) -> Bools:
        service = self._desk.service
        kept = np.ones(len(service), bool)
        if self.asked["decision"] in service.decisions:
            kept &= service.decided == service.decisions.index(self.asked["decision"])
        if (low := self._edge("low")) is not None:
            kept &= service.scores >= low
        if (high := self._edge("high")) is not None:
            kept &= service.scores <= high
        return kept

    def _edge(self, key: str) -> float | None:
        """A chance is typed as the list shows it, in percent."""
        if not (text := self.asked[key]):
            return None
        is_chance = self._desk.is_chance
        value = number(text.rstrip("% ") + "%" * is_chance, ".")
        if value is None or (is_chance and not 0 <= value <= 1):
            self.errors[key] = "Enter a percentage, 0 to 100." if is_chance else "Enter a number."
            return None
        return value

    def _order(self) -> Ints:
        desk, sort = self._desk, self.asked["sort"]
        if sort == "decision":
            decided = desk.service.decided[desk.falling]
            first = np.where(decided == desk.flagged, -1, decided).astype(np.int16)
            return desk.falling[np.argsort(first, kind="stable")]
        if sort in ("high", "low"):
            return desk.falling if sort == "high" else desk.falling[::-1]
        return np.arange(len(desk.service))
