"""What a user or a model can say about a file, where the file itself is ambiguous."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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
    categorical: Sequence[str] = ()  # columns to keep as labels, exactly as they are written
    verbatim: Sequence[str] = ()  # columns that are used beside the model's, such as identifiers
    drop: Sequence[str] = ()
    held: bool = False  # whether even a large file is parsed only once, and kept in memory
    only: Sequence[str] = ()  # the columns to read, if not all
    known: Mapping[str, Column] = field(default_factory=dict)  # how a fitted model knows a column
