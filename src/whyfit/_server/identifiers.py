"""The text by which each row is found."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from whyfit._arrays import Array
from whyfit._checks import counted
from whyfit._parallel import spans
from whyfit._table import make_frame
from whyfit._table.files.cells import as_text
from whyfit._table.files.reader import joined

_ROWS_AT_ONCE = 100_000
_OTHER_WAY = "or leave --id out to find rows by their numbers"

SAME, EXACT, START, PART, NONE = range(5)  # how well a row matches a search, best first


def folded(text: str) -> str:
    """Without what a caller cannot say on the phone: case, spaces and a character's width."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


class Identifiers:
    """They are scanned, not indexed: a million take milliseconds."""

    def __init__(self, name: str | None, parts: Iterable[Any]) -> None:
        """Each part is a Series, as the file has it. Without a `name` they are row numbers."""
        both = joined([_with_keys(cells) for cells in parts])
        self.name, self._texts, self._keys = name, both["text"], both["key"]

    @classmethod
    def numbered(cls, numbers: Any) -> "Identifiers":
        cells = make_frame({"row": np.asarray(numbers)}, numbers)["row"]
        return cls(None, (cells.iloc[span] for span in spans(len(cells), _ROWS_AT_ONCE)))

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, position: int) -> str:
        return str(self._texts.iloc[position])

    def find(self, text: str) -> int | None:
        """The position of the row that has just this identifier."""
        found = np.flatnonzero((self._texts == text.strip()).to_numpy(bool))
        return int(found[0]) if len(found) else None

    def search(self, text: str) -> Array:
        """How well each row matches, from `SAME` to `NONE`, whatever the case and spaces."""
        wanted, ranks = folded(text), np.full(len(self), NONE, np.int8)
        hits = np.flatnonzero(self._keys.str.contains(wanted, regex=False).to_numpy(bool))
        keys = self._keys.iloc[hits]
        ranks[hits] = np.where(keys.str.startswith(wanted).to_numpy(bool), START, PART)
        for at in hits[(keys == wanted).to_numpy(bool)]:
            ranks[at] = SAME if self[at] == text.strip() else EXACT
        return ranks

    def require_distinct(self, path: Path) -> None:
        texts, where = self._texts, f"--id: in {path.name}, column {self.name!r}"
        if len(empty := texts.index[(texts.fillna("") == "").to_numpy(bool)]):
            raise ValueError(
                f"{where} is empty in {counted(len(empty), 'row')}, first row {empty[0]}. Give "
                f"every row an identifier, name another column, {_OTHER_WAY}."
            )
        if len(again := texts[texts.duplicated()]):
            first = texts.index[(texts == again.iloc[0]).to_numpy(bool)][0]
            raise ValueError(
                f"{where} repeats an earlier cell in {counted(len(again), 'row')}: first, rows "
                f"{first} and {again.index[0]} are the same. Name a column that tells all rows "
                f"apart, {_OTHER_WAY}."
            )


def _with_keys(cells: Any) -> Any:
    if cells.dtype.kind == "f":  # whole numbers that were stored beside a gap
        cells = cells.map(as_text, na_action="ignore")
    texts = cells.astype("string").str.strip()
    # Folded as one text, which is several times as quick.
    keys = folded("\0".join(texts.fillna("").str.replace("\0", "").tolist())).split("\0")
    return make_frame({"text": texts}).assign(key=keys).astype("string")
