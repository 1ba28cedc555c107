"""The text by which each row is found."""

from pathlib import Path
from typing import Any

import numpy as np

from whyfit._arrays import Ints
from whyfit._checks import counted
from whyfit._table import make_frame
from whyfit._table.files.cells import as_text

_OTHER_WAY = "or leave --id out to find rows by their numbers"


class Identifiers:
    """They are scanned, not indexed: a million take milliseconds, and no more memory."""

    def __init__(self, name: str | None, cells: Any) -> None:
        """`cells` is a Series, as the file has it. Without a `name` they are the rows' numbers."""
        self.name = name
        if cells.dtype.kind == "f":  # whole numbers that were stored beside a gap
            cells = cells.map(as_text, na_action="ignore")
        self._texts = cells.astype("string").str.strip()

    @classmethod
    def numbered(cls, numbers: Any) -> "Identifiers":
        return cls(None, make_frame({"row": np.asarray(numbers)}, numbers)["row"])

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, position: int) -> str:
        return str(self._texts.iloc[position])

    def find(self, text: str) -> int | None:
        """The position of the row that has just this identifier."""
        found = np.flatnonzero((self._texts == text.strip()).to_numpy(bool))
        return int(found[0]) if len(found) else None

    def search(self, text: str) -> Ints:
        """The positions, in order, of those that hold the text in any letter case."""
        held = self._texts.str.contains(text.strip(), case=False, regex=False)
        return np.flatnonzero(held.to_numpy(bool))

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
