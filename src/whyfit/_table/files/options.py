"""What a user or a model can say about a file, where the file itself is ambiguous."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from whyfit._table.column import Column


@dataclass(frozen=True)
class FileOptions:
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_format: str | None = None
    header: str | None = None  # for a file without a row of names: "age,sex,income", or "none"
    target: str | None = None  # a row that holds it is the row of names
    categorical: tuple[str, ...] = ()  # columns to keep as labels, exactly as they are written
    verbatim: tuple[str, ...] = ()  # columns to keep as plain text, such as identifiers
    drop: tuple[str, ...] = ()
    only: tuple[str, ...] = ()  # if the file has all of these columns, its others are not read
    known: Mapping[str, Column] = field(default_factory=dict)  # how a fitted model knows a column
    spellings: Mapping[str, Any] | None = None  # how each column is written, once that is settled
